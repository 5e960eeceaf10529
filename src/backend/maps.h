/* The table of all map kernels, and how one is called. A map kernel applies one function to every site of a
   3-D domain and sums the terms that it gives: see numeric/site.h. */
#pragma once

#include "base/range.h"
#include "numeric/tree.h"

/* Some lines for each file in backend/kernels, which defines them for every back end. */
// clang-format off
#define RF_MAPS(DO) \
    DO(coefficient) DO(combine) DO(multiply) DO(add_levels) DO(moments) DO(rectify) DO(unfix) \
    DO(convert) DO(add_up) \
    DO(filter) \
    DO(prior) DO(prior_gradient) \
    DO(stack) DO(unstack) DO(slice_sums) DO(slices_to_rows) \
    DO(rows_to_slices) DO(smear) \
    DO(image_to_grid) DO(transform_grid) DO(grid_to_sinogram) DO(sinogram_slopes) \
    DO(sinograms_to_rows) DO(rows_to_sinograms) \
    DO(sinogram_to_spectra) DO(spectra_to_grid) DO(grid_to_image) \
    DO(enlarge) DO(pair_rows) DO(backproject) \
    DO(measure) DO(information) DO(seed) DO(seed_and_motion) DO(motion_information) \
    DO(ring_start) DO(ring_offsets) DO(ring_seeds) \
    DO(view_gradient) \
    DO(logarithm) DO(response) DO(response_and_pose) \
    DO(correlate) DO(correlation_seed) DO(correlation_store) \
    DO(material_part) DO(spectrum) DO(spectrum_derivative) DO(spectrum_adjoint) DO(spectrum_depth) \
    DO(convolve) DO(to_coarse_rows) DO(from_coarse_rows) DO(scatter) \
    DO(photon_noise) DO(record) DO(signal_depth) \
    DO(materials_stage) DO(materials_backward) DO(spectrum_stage) DO(spectrum_gradient) \
    DO(response_stage) DO(counts_stage) \
    DO(pixel_gradients) \
    DO(lie) DO(lie_from_matrix) DO(lie_backward) DO(sum_records) \
    DO(factor) DO(factor_loss) DO(factor_weigh) \
    DO(nearest) DO(wide_nearest) \
    DO(gather) DO(pull_queries) DO(pull_points) \
    DO(pointwise) DO(link) \
    DO(normals) DO(move) DO(pairs)
// clang-format on

#define RF_MAP_NUMBER(name) RF_MAP_##name,
typedef enum rf_map { RF_MAPS(RF_MAP_NUMBER) RF_MAP_COUNT } rf_map;

/* A kernel as it was compiled for one lane type. */
typedef struct rf_map_kernel {
    void (*run_task)(void *job, int64_t task);
    int term_count;
    size_t argument_bytes;
    int site_threads; /* that share a site on a GPU */
} rf_map_kernel;

int rf_map_terms(rf_map map);
size_t rf_map_argument_bytes(rf_map map);
int rf_map_site_threads(rf_map map);

typedef struct rf_map_call {
    rf_map map;
    const void *arguments;
    int64_t shape[3]; /* (group, row, column) */
    double *work;     /* for a kernel with terms: rf_map_doubles in the back end's memory */
    double *sums;     /* out, on the host: (group, term), or NULL if they are not wanted */
    /* For a rank's part: only these sites of each group run, and their tiles' sums are given as (group, tile,
     * term). */
    rf_range sites;
    bool defers; /* `sums` need not be there before rf_backend_wait, and must stay valid until then */
    /* Optional, for a kernel with one term: where in the back end's memory the sum over all groups goes.
       Then `sums` is only work space, and `work` must have room for one more term. */
    double *total;
} rf_map_call;

static inline rf_range rf_map_sites(const rf_map_call *call) {
    return call->sites.count ? call->sites : (rf_range){.first = 0, .count = call->shape[1] * call->shape[2]};
}

/* The summation tree of any count that fits in 64 bits has no more levels. */
enum { RF_MAX_TREE_LEVELS = 8 };

/* The doubles that hold (series, count, terms) partial sums, and every level of their summation trees. */
static inline int64_t rf_tree_doubles(int64_t series, int64_t count, int64_t terms) {
    /* The levels form a geometric series, and each may round up by one. */
    const int64_t upper_levels = count > 1 ? rf_ceil_div(count, RF_TILE - 1) + RF_MAX_TREE_LEVELS : 0;
    return series * terms * (count + upper_levels);
}

static inline int64_t rf_map_doubles(const int64_t shape[3], int terms) {
    return rf_tree_doubles(shape[0], rf_ceil_div(shape[1] * shape[2], RF_TILE), terms);
}
