#include "job/inputs/flats.h"

#include "base/array.h"
#include "preprocess/frames/bad_pixels.h"
#include "preprocess/frames/flat_drift.h"

#include <inttypes.h>

/* So that a note stays one readable line. */
enum { MOST_NAMED_FRAMES = 20 };

static rf_status frame_stack_of(rf_scope *scope, const rf_stack *stack, rf_frame_stack *frames) {
    *frames = (rf_frame_stack){.count = 0};
    if (!stack->values)
        return RF_OK;
    const int64_t count = stack->shape[0];
    *frames = (rf_frame_stack){
        .values = stack->values, .count = count, .rows = stack->shape[1], .columns = stack->shape[2]};
    RF_NEED(frames->frames = rf_scope_alloc(scope, count, sizeof(rf_frame_statistics), "the frames' levels"));
    RF_NEED(frames->scratch = rf_scope_alloc(scope, count, sizeof(double), "the frames' levels"));
    return RF_OK;
}

static void note_left_out(rf_scope *scope, const char *file, const char *kind, const rf_frame_stack *stack,
                          rf_frame_verdict verdict, const char *cause) {
    rf_error numbers = {""};
    int64_t count = 0;
    for (int64_t frame = 0; frame < stack->count; frame++) {
        if (stack->frames[frame].verdict != verdict)
            continue;
        if (count < MOST_NAMED_FRAMES)
            rf_error_append(&numbers, "%s%" PRId64, count ? ", " : "", frame);
        count++;
    }
    if (count > MOST_NAMED_FRAMES)
        rf_error_append(&numbers, " and %" PRId64 " more", count - MOST_NAMED_FRAMES);
    if (count)
        rf_scope_note(scope, "%s: %s%s %s (of %" PRId64 ", counting from 0) left out as %s", file, kind,
                      count > 1 ? "s" : "", numbers.message, stack->count, cause);
}

static void clean(rf_scope *scope, rf_pool *pool, const char *file, const char *kind,
                  const rf_frame_stack *stack) {
    note_left_out(scope, file, kind, stack, RF_FRAME_TOO_BRIGHT, "far brighter than the others");
    note_left_out(scope, file, kind, stack, RF_FRAME_TOO_DIM, "far dimmer than the others");
    const int64_t replaced = rf_remove_frame_zingers(pool, stack);
    if (replaced)
        rf_scope_note(scope, "%s: %s zinger%s left out of the %ss", file, rf_count_label(replaced).text,
                      replaced == 1 ? " or dropout" : "s or dropouts", kind);
}

/* Places compare only within one data set. */
bool rf_flats_surround_scan(const rf_observation_file *file) {
    const rf_stack *flats = &file->stacks[RF_FLATS], *images = &file->stacks[RF_DATA];
    return flats->frames && images->frames && flats->set.id == images->set.id &&
           flats->frames[0] < images->frames[0] &&
           flats->frames[flats->shape[0] - 1] > images->frames[images->shape[0] - 1];
}

rf_status rf_flats_combine(rf_scope *scope, rf_pool *pool, const rf_observation_file *file,
                           rf_flat_drift *drift) {
    const rf_stack *flat_stack = &file->stacks[RF_FLATS], *dark_stack = &file->stacks[RF_DARKS];
    rf_frame_stack flats, darks;
    RF_TRY(frame_stack_of(scope, flat_stack, &flats));
    RF_TRY(frame_stack_of(scope, dark_stack, &darks));
    rf_check_frame_levels(&flats, &darks);
    const bool may_drift = drift && rf_flats_surround_scan(file);
    if (flats.count)
        clean(scope, pool, flat_stack->set.name, "flat", &flats);
    if (may_drift) {
        RF_NEED(drift->slopes =
                    rf_scope_alloc(scope, rf_frame_pixels(&flats), sizeof(float), "the flats' drift"));
        drift->place = rf_flat_slopes(&flats, flat_stack->frames, drift->slopes);
    }
    if (flats.count)
        rf_mean_frames(pool, &flats);
    if (darks.count) {
        clean(scope, pool, dark_stack->set.name, "dark", &darks);
        rf_mean_frames(pool, &darks);
        rf_subtract_dark(flats.values, darks.values, rf_frame_pixels(&darks));
    }
    if (!may_drift)
        return RF_OK;
    const double span = (double)(flat_stack->frames[flats.count - 1] - flat_stack->frames[0]);
    if (rf_settle_flat_drift(flats.values, rf_frame_pixels(&flats), span, drift->slopes))
        rf_scope_note(scope, "%s: the flats before and after the scan differ, and are interpolated",
                      file->path);
    else
        drift->slopes = NULL;
    return RF_OK;
}

void rf_undo_flat_drift(const rf_flat_drift *drift, const rf_observation_file *file, rf_range views,
                        float *values) {
    const rf_stack *images = &file->stacks[RF_DATA];
    const float *dark = file->stacks[RF_DARKS].values;
    const int64_t pixels = images->shape[1] * images->shape[2];
    for (int64_t view = 0; view < views.count; view++) {
        const float distance = (float)((double)images->frames[views.first + view] - drift->place);
        float *counts = values + view * pixels;
        for (int64_t i = 0; i < pixels; i++) {
            const float level = dark ? dark[i] : 0;
            counts[i] = level + (counts[i] - level) / (1 + drift->slopes[i] * distance);
        }
    }
}
