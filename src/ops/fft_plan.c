/* Splits a transform into passes, and computes its twiddle factors and its order of positions. */
#include "ops/fft_plan.h"

#include "numeric/trig.h"

/* In the order of the passes. A large radix saves passes, and the first needs no twiddle factors. */
static const int RADICES[] = {8, 4, 5, 3, 2};

int64_t rf_fft_size(int64_t least) {
    int64_t best = INT64_MAX;
    for (int64_t fives = 1; fives < 5 * rf_max(least, 1); fives *= 5)
        for (int64_t odd = fives; odd < best; odd *= 3) {
            int64_t size = odd;
            while (size < least)
                size *= 2;
            best = rf_min(best, size);
        }
    return best;
}

/* The passes' factors come first, and then those of a real line. */
static int64_t twiddle_floats(int64_t size) {
    return 2 * (size + size / 2 + 1);
}

void rf_fft_plan_lay_out(rf_fft_plan *plan, int64_t size, rf_arena *host, rf_arena *arena) {
    rf_fft *fft = &plan->fft;
    *fft = (rf_fft){.size = (int32_t)size};
    int64_t rest = size;
    for (int i = 0; i < RF_COUNT(RADICES); i++)
        for (; rest % RADICES[i] == 0; rest /= RADICES[i])
            fft->radices[fft->passes++] = (uint8_t)RADICES[i];
    plan->host_twiddles = rf_arena_take(host, twiddle_floats(size), sizeof(float));
    plan->host_places = rf_arena_take(host, size, sizeof(int32_t));
    fft->twiddles = rf_arena_take(arena, twiddle_floats(size), sizeof(float));
    fft->real_twiddles = fft->twiddles ? fft->twiddles + 2 * size : NULL;
    fft->places = rf_arena_take(arena, size, sizeof(int32_t));
}

/* Writes magnitude exp(-2 pi i turns), and returns the place after it. */
static float *put_factor(float *to, double magnitude, double turns) {
    const rf_sine_cosine angle = rf_sincos_degrees(-360 * turns);
    to[0] = (float)(magnitude * angle.cos);
    to[1] = (float)(magnitude * angle.sin);
    return to + 2;
}

static int32_t digit_reversed(const rf_fft *fft, int32_t position) {
    int32_t place = 0;
    for (int pass = fft->passes - 1; pass >= 0; pass--) {
        const int32_t radix = (int32_t)rf_max(fft->radices[pass], 2);
        place = place * radix + position % radix;
        position /= radix;
    }
    return place;
}

void rf_fft_plan_make(const rf_context *context, const rf_fft_plan *plan, int64_t origin) {
    const rf_fft *fft = &plan->fft;
    const int64_t size = fft->size;
    float *next = plan->host_twiddles;
    for (int64_t pass = 0, span = 1; pass < fft->passes; span *= fft->radices[pass++])
        for (int64_t k = 0; k < span; k++)
            for (int64_t q = 1; q < fft->radices[pass]; q++)
                next = put_factor(next, 1, (double)(k * q) / (double)(span * fft->radices[pass]));
    next = put_factor(next, 0, 0); /* fills the passes' part up to `size` */
    for (int64_t k = 0; 2 * k <= size; k++)
        next = put_factor(next, 0.5, 0.25 + 0.5 * (double)k / (double)size);
    for (int64_t i = 0; i < size; i++)
        plan->host_places[i] = digit_reversed(fft, (int32_t)((i + size - origin) % size));
    rf_backend_copy(context, (void *)fft->twiddles, plan->host_twiddles,
                    twiddle_floats(size) * (int64_t)sizeof(float));
    rf_backend_copy(context, (void *)fft->places, plan->host_places, size * (int64_t)sizeof(int32_t));
}

/* A CPU's batch is small, so that its blocks stay in the cache, but not so small that starting it counts. */
int64_t rf_lines_to_fill(const rf_context *context, int64_t size) {
    enum { LINES_A_THREAD = 4 * RF_MAX_FFT_LINES, SAMPLES_A_THREAD = 1 << 15, LINES_ON_GPU = 1 << 14 };
    return context->device ? LINES_ON_GPU
                           : context->threads * rf_max(LINES_A_THREAD, SAMPLES_A_THREAD / size);
}

/* A line is much work, so a CPU's threads take them in small groups. */
void rf_map_lines(const rf_context *context, rf_map map, const void *arguments, int64_t lines) {
    const int64_t group = context->device ? lines : RF_MAX_FFT_LINES;
    rf_map_run(context, map, arguments, lines / group, 1, group);
}
