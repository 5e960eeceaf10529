/* Gives the fits and FBP their inputs. */
#include "fit/reconstruct/state.h"

const rf_geometry *rf_reconstruction_geometry(const rf_reconstruction *r) {
    return r->refined.geometry.vectors ? &r->refined.geometry : &r->geometry;
}

rf_store rf_reconstruction_line_integrals(const rf_reconstruction *r) {
    return r->images.stored ? *r->images.stored : (rf_store){.values = r->line_integrals};
}

rf_range rf_reconstruction_band(const rf_reconstruction *r, int64_t max_rows) {
    const int64_t all = r->geometry.rows, rows = rf_min(max_rows, all);
    return (rf_range){.first = rf_min(rf_max(r->survey.object_rows.middle - rows / 2, 0), all - rows),
                      .count = rows};
}

rf_fit_run rf_reconstruction_fit(const rf_reconstruction *r, const rf_context *context) {
    rf_fit_run run = {.context = context,
                      .survey = &r->survey,
                      .corrections = r->corrections.summary ? &r->corrections : NULL,
                      .geometry = *rf_reconstruction_geometry(r),
                      .grid = r->grid,
                      .settings = r->settings.fit,
                      .observations = r->images.observations,
                      .stored = r->images.stored};
    if (r->route.axis_by_band)
        run.settings.refine = 0;
    return run;
}

rf_fbp_call rf_reconstruction_fbp(const rf_reconstruction *r, const rf_context *context, rf_range slab) {
    return (rf_fbp_call){.context = context,
                         .grid = r->grid,
                         .geometry = *rf_reconstruction_geometry(r),
                         .filter = r->settings.filter,
                         .survey = &r->survey,
                         .corrections = &r->corrections,
                         .sample_diameter = r->settings.fit.sample_diameter,
                         .left_out = r->corrections.left_out,
                         .line_integrals = rf_reconstruction_line_integrals(r),
                         .rows = r->images.rows,
                         .slab = slab};
}
