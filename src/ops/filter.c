/* Prepares the tables of the FFT filter, and runs it on batches of lines. */
#include "ops/filter.h"

void rf_filter_lay_out(rf_filter *filter, const rf_context *context, int64_t length, int64_t lines,
                       rf_arena *host, rf_arena *arena) {
    const int64_t half = rf_fft_size(rf_ceil_div(length, 2));
    filter->size = (int32_t)(2 * half);
    rf_fft_plan_lay_out(&filter->plan, half, host, arena);
    filter->response = rf_arena_take(host, half + 1, sizeof(float));
    filter->backend_response = rf_arena_take(arena, half + 1, sizeof(float));
    filter->batch_lines = rf_padded_lines(rf_min(rf_max(lines, 1), rf_lines_to_fill(context, half)));
    filter->scratch_bytes = filter->batch_lines * (half + 1) * (int64_t)sizeof(float[2]);
}

void rf_filter_upload(const rf_context *context, const rf_filter *filter) {
    const rf_fft *fft = &filter->plan.fft;
    rf_fft_plan_make(context, &filter->plan, 0);
    for (int64_t k = 0; k <= fft->size; k++)
        filter->response[k] *= rf_real_fft_weight(fft, k);
    rf_backend_copy(context, filter->backend_response, filter->response,
                    (fft->size + 1) * (int64_t)sizeof(float));
}

void rf_filter_apply(const rf_context *context, const rf_filter *filter, rf_filter_lines lines,
                     void *scratch) {
    const int64_t count = rf_padded_lines(lines.outer * rf_filter_inner_lines(&lines));
    rf_filter_arguments a = {
        .lines = lines, .fft = filter->plan.fft, .response = filter->backend_response, .scratch = scratch};
    for (; a.first_line < count; a.first_line += filter->batch_lines)
        rf_map_lines(context, RF_MAP_filter, &a, rf_min(filter->batch_lines, count - a.first_line));
}
