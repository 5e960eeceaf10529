/* The driver of every map kernel. */
#include "backend/cpu/drivers.h"
#include "backend/cpu/tile.h"

typedef struct job {
    const rf_map_call *call;
    int64_t group_tiles, tiles, task_tiles;
} job;

/* A short site writes past its terms, where the next one, or the padding, then writes. */
typedef double term_row[RF_TILE + RF_D_LANES];

typedef struct stretch {
    rf_site site;
    int length;
} stretch;

static stretch start_tile(const job *j, int64_t tile) {
    const int64_t columns = j->call->shape[2], size = j->call->shape[1] * columns;
    const int64_t group = tile / j->group_tiles, first = tile % j->group_tiles * RF_TILE;
    return (stretch){{group, first / columns, first % columns, group * size + first},
                     rf_tile_length(first, size)};
}

RF_KERNEL void advance(rf_site *s, int64_t columns) {
    s->index += s->count;
    s->column += s->count;
    if (s->column == columns)
        s->column = 0, s->row++;
}

static void fold_tile(term_row *rows, int terms, int length, double *partials) {
    for (int n = 0; n < terms; n++) {
        memset(rows[n] + length, 0, (size_t)(RF_TILE - length) * sizeof(double));
        partials[n] = rf_tree_fold(rows[n], RF_TILE);
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type
#define RUN(name, function, type, width, terms)                                                        \
    static void run_##name(void *argument, int64_t task) {                                             \
        const job *j = argument;                                                                       \
        const type a = *(const type *)j->call->arguments;                                              \
        const int64_t columns = j->call->shape[2], end = rf_min((task + 1) * j->task_tiles, j->tiles); \
        RF_ALIGNED term_row rows[(terms) + 1];                                                         \
        for (int64_t tile = task * j->task_tiles; tile < end; tile++) {                                \
            stretch t = start_tile(j, tile);                                                           \
            for (int at = 0; at < t.length; at += t.site.count, advance(&t.site, columns)) {           \
                vd values[(terms) + 1];                                                                \
                t.site.count = (int)rf_min(rf_min(width, t.length - at), columns - t.site.column);     \
                rf_map_##function(&a, t.site, width, values);                                          \
                for (int n = 0; n < (terms); n++)                                                      \
                    vd_store(rows[n] + at, values[n]);                                                 \
            }                                                                                          \
            if ((terms) > 0 && j->call->sums)                                                          \
                fold_tile(rows, terms, t.length, j->call->work + tile * (terms));                      \
        }                                                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)
RF_MAPS(RUN)

void rf_cpu_map(const rf_context *context, const rf_map_call *call) {
#define LIST(name, function, type, width, terms) run_##name,
    static rf_task *const tasks[] = {RF_MAPS(LIST)};
    job j = {call, rf_ceil_div(call->shape[1] * call->shape[2], RF_TILE)};
    j.tiles = call->shape[0] * j.group_tiles;
    j.task_tiles = rf_min(j.tiles / (16L * context->threads) + 1, 64);
    rf_pool_run(context->pool, rf_ceil_div(j.tiles, j.task_tiles), tasks[call->map], &j);
    const int terms = rf_map_terms(call->map);
    for (int64_t group = 0; call->sums && group < call->shape[0]; group++)
        for (int n = 0; n < terms; n++)
            call->sums[group * terms + n] =
                rf_tree_sum(call->work + group * j.group_tiles * terms + n, j.group_tiles, terms);
}
