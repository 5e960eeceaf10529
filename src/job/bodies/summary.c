#include "job/bodies/summary.h"

#include "job/pose_summary.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const ADVICE[] = {
    [RF_CONVERGED] = "",
    [RF_MAX_ITERATIONS] = "its fit had not settled; look at its outline in the report",
    [RF_NO_OVERLAP] =
        "it casts no shadow on the images; check the geometry and its units, or give it a nearer "
        "\"pose\" or \"landmarks\"",
    [RF_BLANK_IMAGES] = "the images are blank",
    [RF_POOR_FIT] =
        "the images do not show it there; look at its outline in the report, check that it is in mm and "
        "of the right side, and give it a nearer \"pose\", \"landmarks\", or a wider \"search_deg\" and "
        "\"search_mm\"",
    [RF_UNDETERMINED] =
        "the images leave a shift or a turn of it free, as for a round body or one parallel view; "
        "the rest is fitted",
    [RF_AMBIGUOUS] = "a second pose fits as well; add a view from another side, or more frames"};

void rf_note_mending(rf_scope *scope, const rf_body_input *body, rf_mending mending) {
    if (mending.holes || mending.flipped || mending.repeated)
        rf_scope_note(scope,
                      "%s: the mesh was mended; holes closed: %s; triangles turned: %s; repeats dropped: %s",
                      body->mesh->words.path, rf_count_label(mending.holes).text,
                      rf_count_label(mending.flipped).text, rf_count_label(mending.repeated).text);
}

static void summarise_body(rf_scope *scope, const rf_body_motion *motion, int body, cJSON *summaries,
                           rf_text *text) {
    const char *name = motion->bodies->items[body].name;
    const rf_body_fit *fit = rf_motion_fit(motion, motion->frames - 1, body);
    cJSON *summary = rf_json_put(scope, summaries, name, cJSON_CreateObject());
    rf_error lines = {""};
    rf_summarise_pose(
        scope,
        (rf_fitted_pose){
            .matrix = fit->pose, .rigid = fit->pose, .centre = fit->centre, .covariance = fit->covariance},
        summary, &lines);
    if (fit->second_pose[15] != 0)
        rf_say_second_pose(fit->second_pose, fit->centre, &lines);
    rf_json_put_text(scope, summary, "stop_reason", rf_stop_name(fit->stop));
    rf_json_put_number(scope, summary, "unexplained", fit->unexplained);
    rf_text_add(text, "%s%s: %s, with %.0f%% of its structure unconfirmed\n%s", name,
                motion->frames > 1 ? " in the last frame" : "",
                motion->bodies->bodies[body].fixed ? "fixed" : rf_stop_name(fit->stop),
                100 * fit->unexplained, lines.message);
}

static void summarise_joint(const rf_joint_input *joint, int64_t frame, rf_text *text) {
    double angles[3], sigmas[3];
    rf_joint_angles(&joint->poses[frame], angles, sigmas);
    rf_text_add(text, "%s:\n  angles_deg    [%.4f, %.4f, %.4f] +- [%.2g, %.2g, %.2g]\n", joint->name,
                angles[0], angles[1], angles[2], sigmas[0], sigmas[1], sigmas[2]);
}

static void say_verdict(rf_scope *scope, const rf_body_motion *motion, rf_outcome *outcome, rf_text *text) {
    const int count = motion->bodies->count;
    int64_t converged = 0, failure = -1; /* among all fits */
    for (int64_t frame = 0; frame < motion->frames; frame++) {
        int body = 0;
        while (body < count && rf_motion_fit(motion, frame, body)->stop == RF_CONVERGED)
            body++;
        converged += body == count;
        if (body < count && failure < 0)
            failure = frame * count + body;
        outcome->iterations += rf_motion_fit(motion, frame, 0)->iterations;
        outcome->loss += rf_motion_fit(motion, frame, 0)->loss;
    }
    rf_json_put_number(scope, outcome->summary, "frames", (double)motion->frames);
    rf_json_put_number(scope, outcome->summary, "frames_converged", (double)converged);
    const rf_stop stop = failure < 0 ? RF_CONVERGED : motion->fits[failure].stop;
    rf_outcome_set_stop(outcome, stop);
    rf_error advice = {""}, line = {""};
    if (failure >= 0)
        rf_error_write(&advice, "%s, in frame %" PRId64 ": %s", motion->bodies->items[failure % count].name,
                       failure / count, ADVICE[stop]);
    if (motion->frames > 1)
        rf_error_write(&line, "%" PRId64 " of %" PRId64 " frames converged; the sequence ", converged,
                       motion->frames);
    rf_say_stop(stop, outcome->iterations, advice.message, &line);
    rf_text_add(text, "%s", line.message);
}

rf_status rf_motion_summarise(rf_scope *scope, const rf_body_motion *motion, rf_outcome *outcome) {
    rf_text text = {0};
    say_verdict(scope, motion, outcome, &text);
    cJSON *bodies = rf_json_put(scope, outcome->summary, "bodies", cJSON_CreateObject());
    for (int body = 0; body < motion->bodies->count; body++)
        summarise_body(scope, motion, body, bodies, &text);
    for (int i = 0; i < motion->joint_count; i++)
        summarise_joint(&motion->joints[i], motion->frames - 1, &text);
    RF_TRY(rf_scope_add_cleanup(scope, text.data, free));
    outcome->text = text.data;
    return text.failed ? RF_OUT_OF_MEMORY(scope->error, "the summary") : RF_OK;
}
