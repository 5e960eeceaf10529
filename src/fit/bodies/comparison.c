#include "fit/bodies/comparison.h"

#include "numeric/exp_log.h"

/* So many blocks span the smallest free body. Fewer would make noisy error bars, and more would miss errors
   that neighbouring patches share. */
static const double BLOCKS_ACROSS = 7;

rf_normal_equations rf_take_equations(int parameters, rf_arena *host) {
    rf_normal_equations equations = {.count = parameters};
    equations.gradient = rf_arena_take(host, parameters, sizeof(double));
    equations.hessian = rf_arena_take(host, (int64_t)parameters * parameters, sizeof(double));
    return equations;
}

void rf_comparer_lay_out(rf_comparer *c, const rf_bodies_problem *problem, rf_arena *host) {
    c->problem = problem;
    c->views = rf_arena_take(host, problem->view_count, sizeof *c->views);
    c->patches = rf_arena_take(host, problem->threads, sizeof *c->patches);
    c->equations = rf_take_equations(rf_bodies_parameters(problem), host);
    for (int64_t i = 0; i < problem->view_count; i++) {
        const rf_normal_equations equations = rf_take_equations(c->equations.count, host);
        if (c->views)
            c->views[i].equations = equations;
    }
}

static void clear_equations(const rf_normal_equations *e) {
    memset(e->gradient, 0, (size_t)e->count * sizeof(double));
    memset(e->hessian, 0, (size_t)e->count * (size_t)e->count * sizeof(double));
}

static void mirror_upper_triangle(const rf_normal_equations *e) {
    for (int64_t i = 0; i < e->count; i++)
        for (int64_t j = 0; j < i; j++)
            e->hessian[i * e->count + j] = e->hessian[j * e->count + i];
}

/* In patches. */
static int64_t block_side(const rf_bodies_problem *p, int level) {
    double radius = INFINITY;
    for (int b = 0; b < p->count; b++)
        if (p->free & rf_body_bit(b))
            radius = vd_min(radius, p->models[b].radius);
    const double pixels = 2 * radius / rf_bodies_pixel(p, level) / BLOCKS_ACROSS;
    return (int64_t)vd_clamp(pixels / RF_PATCH_SIDE + 0.5, 1, BLOCKS_ACROSS);
}

/* A walk over the blocks of one view that hold a layer. */
typedef struct walk {
    const rf_bodies_problem *problem;
    const rf_comparison_call *call;
    int64_t view, side;
    rf_range rows, columns; /* of blocks */
    rf_patch *patch;
} walk;

/* The second lattice lies half a patch before the first, so it needs one more block. */
static rf_range blocks_over(rf_range pixels, int64_t side) {
    const int64_t block = side * RF_PATCH_SIDE;
    return rf_range_between(pixels.first / block,
                            rf_ceil_div(rf_range_end(pixels) + RF_PATCH_SIDE / 2, block));
}

static walk start_walk(const rf_comparer *c, const rf_comparison_call *call, int64_t view, int64_t thread) {
    const rf_bodies_problem *p = c->problem;
    rf_range rows = {0}, columns = {0};
    for (int b = 0; b < p->count; b++)
        if (call->arrangement->present & rf_body_bit(b)) {
            rows = rf_range_hull(rows, p->views[view].layers[b].rows);
            columns = rf_range_hull(columns, p->views[view].layers[b].columns);
        }
    const int64_t side = block_side(p, call->level);
    return (walk){.problem = p,
                  .call = call,
                  .view = view,
                  .side = side,
                  .rows = blocks_over(rows, side),
                  .columns = blocks_over(columns, side),
                  .patch = &c->patches[thread]};
}

static void add_matches(const rf_patch *patch, rf_body_match *matches) {
    const double explained = 1 - rf_exp(-patch->evidence);
    for (int i = 0; i < patch->body_count; i++) {
        rf_body_match *match = &matches[patch->bodies[i].number];
        match->weight += patch->bodies[i].structure;
        match->explained += patch->bodies[i].structure * explained;
    }
}

typedef struct block_contents {
    bool has_structure, has_equations;
} block_contents;

static block_contents add_block(const walk *w, int64_t row, int64_t column, rf_view_sums *sums) {
    rf_patch_place place = {.view = &w->problem->views[w->view],
                            .level = w->call->level,
                            .image_shift = {w->call->image_shift[0], w->call->image_shift[1]}};
    /* Any strides do that keep the blocks of one body apart. */
    double *bin = &sums->evidence.bins[(w->view * 83 + row * 16 + column) % RF_EVIDENCE_BINS];
    block_contents contents = {0};
    for (int64_t i = 0; i < 2 * w->side * w->side; i++) {
        const int64_t stagger = i % 2 * (RF_PATCH_SIDE / 2);
        place.row = (row * w->side + i / 2 / w->side) * RF_PATCH_SIDE - stagger;
        place.column = (column * w->side + i / 2 % w->side) * RF_PATCH_SIDE - stagger;
        if (!rf_patch_compare(w->problem, w->call->arrangement, w->call->free, &place, w->patch))
            continue;
        sums->evidence.total += w->patch->evidence;
        *bin += w->patch->evidence;
        add_matches(w->patch, sums->matches);
        rf_patch_add_equations(w->patch, sums->equations.count, sums->equations.gradient,
                               sums->equations.hessian);
        contents.has_structure = true;
        contents.has_equations = contents.has_equations || w->patch->parameter_count > 0;
    }
    return contents;
}

typedef struct comparison {
    const rf_comparer *comparer;
    const rf_comparison_call *call;
} comparison;

static void compare_views(void *argument, int64_t thread) {
    const comparison *task = argument;
    const rf_bodies_problem *p = task->comparer->problem;
    for (int64_t view = thread; view < p->view_count; view += p->threads) {
        rf_view_sums *sums = &task->comparer->views[view];
        *sums = (rf_view_sums){.equations = sums->equations};
        clear_equations(&sums->equations);
        const walk w = start_walk(task->comparer, task->call, view, thread);
        for (int64_t row = w.rows.first; row < rf_range_end(w.rows); row++)
            for (int64_t column = w.columns.first; column < rf_range_end(w.columns); column++)
                (void)add_block(&w, row, column, sums);
        mirror_upper_triangle(&sums->equations);
    }
}

void rf_compare_bodies(rf_comparer *c, rf_comparison_call call) {
    const rf_bodies_problem *p = c->problem;
    rf_bodies_draw(p, call.arrangement, call.level);
    rf_pool_run(p->context->pool, p->threads, compare_views, &(comparison){.comparer = c, .call = &call});
    c->evidence = (rf_evidence){0};
    clear_equations(&c->equations);
    for (const rf_view_sums *view = c->views; view < c->views + p->view_count; view++) {
        c->evidence.total += view->evidence.total;
        for (int i = 0; i < RF_EVIDENCE_BINS; i++)
            c->evidence.bins[i] += view->evidence.bins[i];
        for (int i = 0; i < c->equations.count; i++)
            c->equations.gradient[i] += view->equations.gradient[i];
        for (int i = 0; i < c->equations.count * c->equations.count; i++)
            c->equations.hessian[i] += view->equations.hessian[i];
    }
}

void rf_visit_blocks(const rf_comparer *c, rf_comparison_call call, rf_normal_equations block,
                     rf_block_equations_visitor *visit, void *argument) {
    rf_view_sums sums = {.equations = block};
    clear_equations(&block);
    for (int64_t view = 0; view < c->problem->view_count; view++) {
        const walk w = start_walk(c, &call, view, 0);
        for (int64_t row = w.rows.first; row < rf_range_end(w.rows); row++)
            for (int64_t column = w.columns.first; column < rf_range_end(w.columns); column++) {
                if (!add_block(&w, row, column, &sums).has_equations)
                    continue;
                mirror_upper_triangle(&block);
                visit(argument, &block);
                clear_equations(&block);
            }
    }
}

typedef struct shifted_walk {
    const rf_comparer *comparer;
    rf_comparison_call call;
    int64_t shift;
    rf_block_matches_visitor *visit;
    void *argument;
} shifted_walk;

static void visit_shifted_block(const shifted_walk *task, walk w, int64_t row, int64_t column) {
    static const int directions[RF_IMAGE_SHIFTS][2] = {{0, 0}, {1, 0}, {-1, 0}, {0, 1}, {0, -1}};
    rf_view_sums shifted[RF_IMAGE_SHIFTS];
    rf_comparison_call call = task->call;
    w.call = &call;
    for (int i = 0; i < RF_IMAGE_SHIFTS; i++) {
        shifted[i] = (rf_view_sums){0};
        call.image_shift[0] = task->shift * directions[i][0];
        call.image_shift[1] = task->shift * directions[i][1];
        if (!add_block(&w, row, column, &shifted[i]).has_structure && i == 0)
            return;
    }
    task->visit(task->argument, w.view, shifted);
}

static void visit_shifted_views(void *argument, int64_t thread) {
    const shifted_walk *task = argument;
    const rf_bodies_problem *p = task->comparer->problem;
    for (int64_t view = thread; view < p->view_count; view += p->threads) {
        const walk w = start_walk(task->comparer, &task->call, view, thread);
        for (int64_t row = w.rows.first; row < rf_range_end(w.rows); row++)
            for (int64_t column = w.columns.first; column < rf_range_end(w.columns); column++)
                visit_shifted_block(task, w, row, column);
    }
}

void rf_visit_shifted_blocks(const rf_comparer *c, rf_comparison_call call, int64_t shift,
                             rf_block_matches_visitor *visit, void *argument) {
    shifted_walk task = {.comparer = c, .call = call, .shift = shift, .visit = visit, .argument = argument};
    rf_pool_run(c->problem->context->pool, c->problem->threads, visit_shifted_views, &task);
}

void rf_lead_add(rf_lead *lead, const rf_evidence *first, const rf_evidence *second) {
    double sum = 0, squares = 0, count = 0;
    for (int i = 0; i < RF_EVIDENCE_BINS; i++) {
        const double difference = first->bins[i] - second->bins[i];
        sum += difference;
        squares += difference * difference;
        count += difference != 0;
    }
    lead->sum += sum;
    if (count > 1)
        lead->variance += (squares - sum * sum / count) * count / (count - 1);
}
