/* The projection and its adjoint, for a volume and images that are divided among ranks as in
   parallel/shard.h. Before each operator a rank fetches its halo: the slices that its rays cross, or the rows
   whose rays cross its slices. A process on its own copies nothing. */
#pragma once

#include "ops/fourier_operator.h"
#include "ops/operator.h"
#include "parallel/shard.h"

/* Planned memory in an arena. If the views move so far that it is too small, an allocation replaces it. */
typedef struct rf_buffer {
    void *memory;
    int64_t bytes;
    bool allocated; /* and so has to be freed */
} rf_buffer;

/* Start from the context and the rank. */
typedef struct rf_distributed_operator {
    const rf_context *context;
    rf_rank rank;
    const rf_fourier_operator *fourier; /* for the scene of the next call, or NULL to trace rays */
    /* In the back end's memory. */
    rf_buffer halo_slices, halo_rows;
    rf_buffer work;         /* of whichever operator runs */
    rf_buffer partial_sums; /* of a map kernel */
    rf_buffer tile_sums;    /* on the host */
    /* The voxels of the last rf_distributed_band, and the slice at which they start. */
    const float *volume;
    int64_t first_slice;
    int64_t fetched_bytes; /* the most that are expected in one projection with its adjoint */
} rf_distributed_operator;

/* Plan for rf_operations on a scene, and for sums over the pixels of so many views; then take the memory. */
void rf_distributed_plan(rf_distributed_operator *op, const rf_scene *whole, bool views_move,
                         unsigned operations);
void rf_distributed_plan_sums(rf_distributed_operator *op, const rf_scene *whole, int64_t views, int terms);
void rf_distributed_lay_out(rf_distributed_operator *op, rf_arena *host, rf_arena *arena);
void rf_distributed_release(rf_distributed_operator *op);

/* Narrows a whole scene to the rank's band, ready to be projected. Its volume has the slices that the band's
   rays cross, and one on each side of the rank's own. Returns false if a rank has failed. */
bool rf_distributed_band(rf_distributed_operator *op, rf_scene *scene, float *own_slices);

/* Runs a map kernel on the rank's pixels of some views. Unless `sums` is NULL, all ranks get the sums of
 * whole views, (view, term), after rf_backend_wait. */
void rf_distributed_map_pixels(const rf_distributed_operator *op, const rf_scene *whole, int64_t views,
                               rf_map map, const void *arguments, double *sums);

/* The same for the RF_MOMENTS of each view's pixels. */
void rf_distributed_moments(const rf_distributed_operator *op, const rf_scene *whole, float *band,
                            double *moments);

/* The adjoint of all ranks' bands, which have those moments. Returns false if the images are not finite. */
bool rf_distributed_adjoint(rf_distributed_operator *op, const rf_scene *whole, float *band,
                            float *own_slices, const double *moments);

/* Gives each rank the slices that it wants of a distributed volume. */
void rf_distributed_fetch_slices(const rf_distributed_operator *op, const int64_t shape[3], float *own_slices,
                                 rf_range wanted, float *to);
