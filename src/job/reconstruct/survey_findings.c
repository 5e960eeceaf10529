/* Puts the survey's findings and the verdict's advice into words and into JSON. */
#include "job/reconstruct/survey_findings.h"

#include "io/json.h"
#include "job/inputs/describe.h"
#include "job/reconstruct/found_geometry.h"

#include "numeric/trig.h"

#include <inttypes.h>

/* So that a note stays about one line long. The summary lists all. */
enum { MAX_NAMED_VIEWS = 20 };

static int64_t view_in_file(const rf_views *views, int64_t view) {
    return views->selection.views ? views->selection.views[view] : view;
}

static void note_blank_views(rf_scope *scope, const char *path, const rf_views *views,
                             const rf_reconstruction *r) {
    const int64_t blank = r->survey.blank;
    rf_error list = {.message = ""};
    int64_t named = 0;
    for (int64_t view = 0; view < views->geometry.views && named < MAX_NAMED_VIEWS; view++) {
        if (r->corrections.left_out[view] != RF_VIEW_BLANK)
            continue;
        rf_error_append(&list, "%s%" PRId64, named ? ", " : "", view_in_file(views, view));
        named++;
    }
    if (blank > MAX_NAMED_VIEWS)
        rf_error_append(&list, " and %s more", rf_count_label(blank - MAX_NAMED_VIEWS).text);
    rf_scope_note(scope, "%s: left out as they had no beam, counting from 0: view%s %s", path,
                  blank > 1 ? "s" : "", list.message);
}

static double flux_range(const rf_reconstruction *r) {
    double least = 0, most = 0;
    for (int64_t view = 0; view < r->geometry.views; view++) {
        least = vd_min(least, r->corrections.flux[view]);
        most = vd_max(most, r->corrections.flux[view]);
    }
    return most - least;
}

/* The root mean square. */
static double typical_gain_error(const rf_reconstruction *r) {
    const int64_t pixels = r->geometry.rows * r->geometry.columns;
    const float *offsets = r->corrections.rings[RF_RING_OFFSET];
    double squares = 0;
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        squares += (double)offsets[pixel] * offsets[pixel];
    return sqrt(squares / (double)pixels);
}

static void note_corrections(rf_scope *scope, const char *path, const rf_reconstruction *r) {
    const rf_correction_summary *summary = r->corrections.summary;
    if (summary->has_flux)
        rf_scope_note(scope, "%s: the beam's level changes by %.3g%% during the scan, which is corrected",
                      path, 100 * flux_range(r));
    if (summary->has_rings)
        rf_scope_note(scope, "%s: the pixels' gains are off by %.2g%% RMS, which is corrected", path,
                      100 * typical_gain_error(r));
    if (summary->has_hardening)
        rf_scope_note(scope, "%s: beam hardening is corrected, as for one material", path);
    else if (r->settings.nuisance & RF_NUISANCE_HARDENING)
        rf_scope_note(scope, "%s: no beam hardening was found", path);
    if (summary->cupping > 0)
        rf_scope_note(scope,
                      "%s: the object's rim reads %.2f times its core, as in beam hardening. If it is of one "
                      "material, give \"objective.nuisance\": [\"rings\", \"flux\", \"hardening\"]",
                      path, summary->cupping);
}

static void note_geometry(rf_scope *scope, const char *path, const rf_views *views,
                          const rf_reconstruction *r) {
    const rf_survey *survey = &r->survey;
    const double bin = (double)rf_max(views->selection.bin, 1);
    if (survey->axis_shift != 0)
        rf_scope_note(scope, "%s: the axis was found on column %.2f +- %.2g", path,
                      views->unknown_axis.column, bin * survey->axis_sigma);
    else if (views->unknown_axis.angles_deg && !isfinite(survey->axis_sigma))
        rf_scope_note(scope,
                      "%s: the images do not show where the axis is, so it is taken to be on column %.2f; "
                      "give \"geometry.axis_column\" if it is not",
                      path, views->unknown_axis.column);
    if (survey->slope_change != 0)
        rf_scope_note(scope, "%s: the detector was found to be rolled by %.3f +- %.2g degrees", path,
                      views->scanner.roll_deg, survey->slope_sigma * 180 / RF_PI);
    if (r->row_change != 0)
        rf_scope_note(scope, "%s: the central ray was found on row %.1f +- %.2g", path,
                      rf_views_central_row(views), bin * r->row_sigma);
}

void rf_note_survey(rf_scope *scope, const char *path, const rf_views *views, const rf_reconstruction *r) {
    const rf_survey *survey = &r->survey;
    if (survey->blank)
        note_blank_views(scope, path, views, r);
    if (survey->zingers || survey->striped)
        rf_scope_note(scope, "%s: pixels masked as bright spots: %s; as stripes: %s", path,
                      rf_count_label(survey->zingers).text, rf_count_label(survey->striped).text);
    if (survey->air != 0)
        rf_scope_note(scope, "%s: air has a line integral of %.3g, which is taken off", path, survey->air);
    note_corrections(scope, path, r);
    if (survey->wide && !(r->settings.fit.sample_diameter > 0))
        rf_scope_note(scope,
                      "%s: the object is wider than the detector, so the level of the attenuation is "
                      "uncertain; \"volume.sample_diameter\" can set it",
                      path);
    note_geometry(scope, path, views, r);
}

rf_error rf_advice_of(const rf_views *views, const rf_reconstruction *r) {
    rf_error advice;
    /* A job states the central ray's column. On a rolled detector, the axis meets the middle row elsewhere.
     */
    const double better_axis =
        views->circular ? views->axis_column + r->survey.verdict.value : r->better_axis;
    rf_verdict_explain(&r->survey.verdict, rf_views_whole_column(views, better_axis), &advice);
    return advice;
}

void rf_summarise_survey(rf_scope *scope, const rf_observations_input *images, const rf_views *views,
                         const rf_reconstruction *r, cJSON *summary) {
    const rf_survey *survey = &r->survey;
    cJSON *masked = rf_summarise_bad_pixels(scope, &images->bad_pixels, summary);
    rf_json_put_number(scope, masked, "bright", (double)survey->zingers);
    rf_json_put_number(scope, masked, "striped", (double)survey->striped);
    rf_json_put_number(scope, summary, "air", survey->air);
    rf_json_put_number(scope, summary, "unexplained", survey->verdict.unexplained);
    if (views->circular)
        rf_json_put_number(scope, summary, "axis_column", rf_views_whole_column(views, views->axis_column));
    if (views->unknown_axis.angles_deg)
        rf_json_put_number(scope, summary, "axis_sigma",
                           (double)rf_max(views->selection.bin, 1) * survey->axis_sigma);
    cJSON *blank = rf_json_put(scope, summary, "blank_views", cJSON_CreateArray());
    for (int64_t view = 0; view < views->geometry.views; view++)
        if (r->corrections.left_out[view] == RF_VIEW_BLANK)
            rf_json_put(scope, blank, NULL, cJSON_CreateNumber((double)view_in_file(views, view)));
}
