/* Every Lie operation on every group, forward and backward. */
#include "numeric/record.h"
#include "pose/lie.h"
#include "selftest/case.h"

/* Tangents from 1e-9 to 20 long, and one that is not finite. */
static void fill(const rf_array *array, uint64_t stream, bool wild) {
    const int64_t length = array->shape[array->rank - 1];
    for (int64_t i = 0; array->data && i < rf_array_count(array); i++) {
        const double sizes[] = {1, 3, 1e-9, 0.1, 0, 12, 1},
                     x = sizes[wild ? i / length % 7 : 0] * (2 * rf_run_uniform(stream, i) - 1);
        rf_places_scatter(&(rf_places){{rf_array_at(array, i)}, 0, array->type}, 0,
                          wild && i == 8 * length ? INFINITY : x);
    }
}

static rf_array described(rf_array room, rf_array like) {
    return rf_array_dense(room.data, room.type, like.rank, like.shape);
}

typedef struct rooms {
    rf_array tangents[2], elements[2], matrices, result, gradient, by[2];
} rooms;

static rf_status both_passes(rf_run *run, rf_group group, rf_lie_operation operation, const rf_array *a,
                             const rf_array *b, const rooms *r, rf_array *result) {
    RF_TRY(rf_lie_result(group, operation, a, b, result, run->error));
    const rf_array gradient = described(r->gradient, *result), by_a = described(r->by[0], *a),
                   by_b = b ? described(r->by[1], *b) : (rf_array){0};
    *result = described(r->result, *result);
    RF_TRY(rf_lie(run->context, group, operation, a, b, result, run->error));
    RF_TRY(rf_lie_backward(run->context, group, operation, a, b, &gradient, &by_a, &by_b, run->error));
    if (!run->timed) {
        rf_run_fold_array(run, result);
        rf_run_fold_array(run, &by_a);
        rf_run_fold_array(run, &by_b);
    }
    return RF_OK;
}

static rf_status check_group(rf_run *run, rf_group group, rooms r) {
    rf_array x[2], elements[2], matrices, unused;
    for (int i = 0; i < 2; i++) {
        x[i] = r.tangents[i];
        x[i].shape[x[i].rank - 1] = rf_group_freedom(group);
        rooms own = r;
        own.result = r.elements[i];
        RF_TRY(both_passes(run, group, RF_LIE_EXP, &x[i], NULL, &own, &elements[i]));
    }
    for (rf_lie_operation op = RF_LIE_LOG; op < RF_LIE_MATRIX; op++) {
        rf_array b = op == RF_LIE_MUL ? elements[1] : x[1];
        b.shape[b.rank - 1] = op == RF_LIE_ACT ? 3 + group % 2 : b.shape[b.rank - 1];
        RF_TRY(both_passes(run, group, op, &elements[0], op < RF_LIE_MUL ? NULL : &b, &r, &unused));
    }
    for (rf_lie_operation op = RF_LIE_TO_PLAIN; op <= RF_LIE_FROM_PLAIN; op++) {
        const rf_array restated = described(r.result, elements[0]),
                       gradient = described(r.gradient, elements[0]);
        RF_TRY(rf_lie(run->context, group, op, &elements[0], &gradient, &restated, run->error));
        rf_run_fold_array(run, &restated);
    }
    rooms own = r;
    own.result = r.matrices;
    RF_TRY(both_passes(run, group, RF_LIE_MATRIX, &elements[1], NULL, &own, &matrices));
    return both_passes(run, group, RF_LIE_FROM_MATRIX, &matrices, NULL, &r, &unused);
}

rf_status rf_case_lie(rf_run *run) {
    const rf_type type = (rf_type)run->variant;
    const int64_t count = run->timed ? 1 << 18 : 37, others = run->timed ? 1 : 2,
                  room = (run->timed ? 7 : 16) * count * others;
    rooms r = {{rf_run_array(run, type, 2, (const int64_t[]){count, 6 + !run->timed}),
                rf_run_array(run, type, 3, (const int64_t[]){others, 1, 7})}};
    rf_array *const flat[] = {&r.elements[0], &r.elements[1], &r.matrices, &r.result,
                              &r.gradient,    &r.by[0],       &r.by[1]};
    for (int i = 0; i < RF_COUNT(flat); i++)
        *flat[i] = rf_run_array(run, type, 1, &room);
    RF_TRY(run->status);
    fill(&r.tangents[0], 1, !run->timed);
    fill(&r.tangents[1], 2, false);
    fill(&r.gradient, 3, false);
    if (!run->timed) {
        for (rf_group group = RF_SO3; group <= RF_SIM3; group++)
            RF_CALL(run, check_group(run, group, r));
        return run->status;
    }
    const rooms staged = {{rf_run_input(run, r.tangents[0])},
                          .result = rf_run_output(run, r.result),
                          rf_run_input(run, r.gradient),
                          {rf_run_output(run, r.by[0])}};
    run->items = (double)count;
    RF_CALL(run, both_passes(run, RF_SE3, RF_LIE_EXP, &staged.tangents[0], NULL, &staged, &(rf_array){0}));
    RF_TRY(rf_run_collect(run));
    rf_run_fold_array(run, &r.result);
    return RF_OK;
}
