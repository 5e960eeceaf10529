/* Work that a context's team splits by views. */
#pragma once

#include "backend/backend.h"

/* rf_team_share and rf_team_add, for the back end's memory. */
void rf_backend_share(const rf_context *context, void *data, int64_t items, int64_t item_bytes);
void rf_backend_add(const rf_context *context, int64_t *values, int64_t count);

/* Some of a scene's views, and a flow over all of its pixels as one over theirs. */
static inline rf_scene rf_scene_part(rf_scene scene, rf_share views) {
    scene.geometry.vectors += 12 * views.first;
    scene.geometry.views = views.count;
    return scene;
}
static inline rf_array rf_flow_from(rf_array flow, const rf_geometry *g, int64_t view) {
    flow.data = rf_array_given(&flow) ? rf_array_at(&flow, view * g->rows * g->columns) : NULL;
    return flow;
}

/* The back end's pose pass. The views' totals form its last tree, so it may be split there. */
void rf_pose_pass(const rf_context *context, void *work, const rf_pose_call *call);
