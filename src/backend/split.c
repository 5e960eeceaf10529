#include "backend/split.h"

#include "backend/memory.h"
#include "base/alloc.h"
#include "numeric/tree.h"

#include <stdlib.h>

/* A rank that has no memory for it leaves the team. */
static void *take(const rf_context *context, int64_t bytes) {
    rf_error error;
    void *memory = rf_alloc_zero(bytes, 1);
    if (!memory)
        rf_team_leave(context->team, RF_OUT_OF_MEMORY(&error, "an exchange between ranks"), &error);
    return memory;
}

/* With no `item_bytes`, the items are integers to be added. */
static void exchange(const rf_context *context, void *data, int64_t items, int64_t item_bytes) {
    const int64_t bytes = items * (item_bytes ? item_bytes : (int64_t)sizeof(int64_t));
    void *host = context->device ? take(context, bytes) : data;
    if (!host)
        return;
    if (host != data)
        rf_backend_copy(context, host, data, bytes);
    if (item_bytes)
        rf_team_share(context->team, host, items, item_bytes);
    else
        rf_team_add(context->team, host, items);
    if (host != data) {
        rf_backend_copy(context, data, host, bytes);
        free(host);
    }
}

void rf_backend_share(const rf_context *context, void *data, int64_t items, int64_t item_bytes) {
    if (context->team)
        exchange(context, data, items, item_bytes);
}

void rf_backend_add(const rf_context *context, int64_t *values, int64_t count) {
    if (context->team)
        exchange(context, values, count, 0);
}

void rf_pose_pass(const rf_context *context, void *work, const rf_pose_call *call) {
    const rf_geometry *g = &call->scene->geometry;
    const int64_t each = (int64_t)call->trial_count * RF_POSE_TERMS;
    const rf_share own = rf_team_part(context->team, g->views);
    double *totals =
        context->team ? take(context, (g->views + own.count) * each * (int64_t)sizeof *totals) : NULL;
    if (!totals) {
        context->backend->pose_pass(context, work, call);
        return;
    }
    double(*rows)[RF_POSE_TERMS] = (double(*)[RF_POSE_TERMS])(totals + g->views * each);
    const rf_scene scene = rf_scene_part(*call->scene, own);
    rf_observed o = *call->observed;
    rf_array *const flows[] = {&o.values, &o.weights, &o.mask, &o.photons, &o.dark};
    for (int i = 0; i < RF_COUNT(flows); i++)
        *flows[i] = rf_flow_from(*flows[i], g, own.first);
    if (own.count)
        context->backend->pose_pass(
            context, work,
            &(rf_pose_call){&scene, call->model, &o, call->trials, call->trial_count, rows, true});
    for (int64_t view = 0; view < own.count; view++)
        for (int64_t trial = 0; trial < call->trial_count; trial++)
            memcpy(totals + (own.first + view) * each + trial * RF_POSE_TERMS, rows[trial * own.count + view],
                   sizeof *rows);
    rf_team_share(context->team, totals, g->views, each * (int64_t)sizeof *totals);
    for (int64_t i = 0; i < each; i++) {
        const double sum = rf_tree_sum(totals + i, g->views, each);
        call->sums[i / RF_POSE_TERMS][i % RF_POSE_TERMS] = sum == sum ? sum : NAN;
    }
    free(totals);
}
