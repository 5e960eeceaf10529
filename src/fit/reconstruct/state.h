/* What the phases of a reconstruction have in common: its inputs, its callbacks and its results. */
#pragma once

#include "fit/fbp/fbp.h"
#include "fit/reconstruct/blocks.h"
#include "fit/statistical/refined_geometry.h"

typedef enum rf_reconstruction_phase {
    RF_PHASE_SURVEY, /* finds what is wrong with the images and where the axis is, and tests the geometry */
    RF_PHASE_AXIS,   /* refines the axis on a few rows */
    RF_PHASE_WHOLE_FIT, /* the statistical fit of the whole scan, for the volume or for the geometry */
    RF_PHASE_PARTS,     /* makes the volume in parts: by FBP in slabs, or by the statistical fit in blocks */
    RF_PHASE_VERDICT,   /* decides whether the result can be trusted */
    RF_PHASE_COUNT
} rf_reconstruction_phase;

typedef struct rf_reconstruction_settings {
    rf_method method;
    rf_fbp_filter filter;
    unsigned nuisance;        /* RF_NUISANCE_ flags, without RF_NUISANCE_AUTO */
    bool noise_is_correlated; /* between a view's pixels, as after phase retrieval */
    rf_fit_settings fit;
} rf_reconstruction_settings;

enum { RF_SCANNER_NUISANCES = RF_NUISANCE_RINGS | RF_NUISANCE_FLUX | RF_NUISANCE_HARDENING };

static inline unsigned rf_scanner_nuisances(unsigned flags) {
    return (flags & RF_SCANNER_NUISANCES) |
           (flags & RF_NUISANCE_AUTO ? RF_NUISANCE_RINGS | RF_NUISANCE_FLUX : 0);
}

/* FBP needs a fit too, if the geometry is to be refined. */
static inline bool rf_reconstruction_has_fit(const rf_reconstruction_settings *settings) {
    return settings->method == RF_METHOD_STATISTICAL || settings->fit.refine;
}

/* Which phases have work to do. It depends on the settings, the geometry and the grid alone. */
typedef struct rf_route {
    bool axis_by_band, whole_fit, blocks, fbp;
} rf_route;

/* A failure stops the reconstruction. All are optional but `place_volume`, and with several ranks
 * `load_rows`. */
typedef struct rf_reconstruction_callbacks {
    void *user;
    /* Give it only if nobody has stated the axis. On rank 0, it must move the axis of the geometry's own
       vectors by so many columns. The other ranks' vectors must follow before the next phase. */
    void (*move_axis)(void *user, double columns);
    /* The same for the roll, as in rf_survey_call, and for the row that a cone's central ray meets. Give
       these only with move_axis. */
    void (*roll_detector)(void *user, double slope);
    void (*move_central_row)(void *user, double rows);
    /* For a fit of the whole scan, as in rf_fit_callbacks. */
    rf_status (*on_fit_start)(void *user, rf_statistical_fit *fit, rf_error *error);
    rf_status (*on_iteration)(void *user, const rf_statistical_fit *fit, const rf_iteration *iteration,
                              rf_error *error);
    /* For all other work. In FBP the iteration has only its `progress`. */
    rf_status (*on_progress)(void *user, const rf_iteration *iteration, rf_error *error);
    /* Gives a place for so many voxels: those of the rank's own slices. */
    rf_status (*place_volume)(void *user, int64_t voxels, rf_store *store, rf_error *error);
    /* All ranks call it together. Each reads at least these rows for itself, which may be none. */
    rf_status (*load_rows)(void *user, rf_range rows, rf_scan_images *images, rf_error *error);
    /* Before the first block, when it may mark blocks as done and fill their slices; and after each rank has
       fitted one more. `last`: rank 0 has been told to stop. All ranks call them together. */
    rf_status (*on_blocks_start)(void *user, const rf_slice_blocks *blocks, const rf_own_slices *own,
                                 rf_error *error);
    rf_status (*on_blocks_round)(void *user, const rf_slice_blocks *blocks, const rf_own_slices *own,
                                 bool last, rf_error *error);
} rf_reconstruction_callbacks;

/* Start from zeros and the inputs, and choose the route. Do not move it once it has run, and destroy it in
   any case. */
typedef struct rf_reconstruction {
    /* Inputs, which the caller has checked. */
    const rf_context *context;
    rf_reconstruction_settings settings;
    rf_reconstruction_callbacks callbacks;
    rf_geometry geometry;
    rf_scan_images images; /* all rows. With several ranks they are stored, and only rank 0 has them */
    /* These two may still change after the survey. */
    rf_grid grid;
    int64_t slab_slices; /* FBP makes so many slices at a time, if their place is not in memory */
    rf_route route;

    /* Results, from the phase that gives them until rf_reconstruction_destroy. */
    rf_survey survey; /* its verdict is final after RF_PHASE_VERDICT */
    rf_corrections corrections;
    double row_change, row_sigma; /* of a central row that was looked for; on rank 0 */
    rf_fit_summary fit_summary;
    rf_slice_blocks blocks;
    rf_refined_geometry refined; /* if nothing is refined, the input's geometry and zeros */
    rf_stop stop;
    double better_axis; /* the column for rf_verdict_explain */

    /* The driver's own. */
    rf_reconstruction_phase next_phase;
    rf_heap results, work;
    float *line_integrals;
    rf_fit_run whole_fit;
    rf_own_slices own;
    double progress, step_start, step_length; /* fractions of all the work: done, and of the current step */
} rf_reconstruction;

/* For the phases, and for planning memory. Before the survey and the refinement these are provisional. */

const rf_geometry *rf_reconstruction_geometry(const rf_reconstruction *reconstruction);
/* Of all rows, on rank 0, until the fit no longer needs them. */
rf_store rf_reconstruction_line_integrals(const rf_reconstruction *reconstruction);
/* At most so many rows of the detector, about the middle of the object. */
rf_range rf_reconstruction_band(const rf_reconstruction *reconstruction, int64_t max_rows);
/* The inputs of a fit of the whole scan in this context. */
rf_fit_run rf_reconstruction_fit(const rf_reconstruction *reconstruction, const rf_context *context);
/* With the line integrals of all rows, and no place for its volume yet. */
rf_fbp_call rf_reconstruction_fbp(const rf_reconstruction *reconstruction, const rf_context *context,
                                  rf_range slab);
