/* Minimises the points' distances from their rays by Gauss-Newton steps, from orientations all round. */
#include "fit/bodies/landmarks.h"

#include "pose/spread.h"
#include "solve/normal_equations.h"

#include <inttypes.h>

enum { MAX_LANDMARKS = 10000, ORIENTATIONS = 64, STEPS = 40 };
/* In radians: the longest step, and the turn within which two solutions are one. */
static const double MAX_TURN = 0.5, SAME_TURN = 0.1;
/* In radii. A click is off by about the first, so solutions that are worse by less are as good. A miss of the
   second means a wrong point, and so does a triangle of the points that is lower than the first. */
static const double CLICK_ERROR = 0.03, GROSS_ERROR = 0.3;
/* Keeps a direction that the rays leave free where it is. */
static const double RIDGE = 1e-9;

typedef struct landmarks {
    const rf_body_model *model;
    const rf_geometry *geometry;
    const rf_landmark *items;
    int64_t count;
} landmarks;

static rf_world_ray ray_of(const landmarks *l, const rf_landmark *item) {
    const rf_view view = rf_view_at(l->geometry, (int64_t)item->view);
    rf_world_ray ray = rf_view_pixel_to_ray(&view, item->column - 0.5 * (double)(view.columns - 1),
                                            item->row - 0.5 * (double)(view.rows - 1));
    ray.direction = v3_scale(1 / v3_norm(ray.direction), ray.direction);
    return ray;
}

static v3 across(v3 offset, v3 direction) {
    return v3_fma(-v3_dot(offset, direction), direction, offset);
}

/* Returns the root mean square distance. */
static double sum_equations(const landmarks *l, rf_se3 placement, const rf_normal_equations *e) {
    double squares = 0;
    for (const rf_landmark *item = l->items; item < l->items + l->count; item++) {
        const rf_world_ray ray = ray_of(l, item);
        const v3 arm = rf_so3_act(placement.q, v3_sub(v3_set(item->point), l->model->centre));
        const v3 miss = across(v3_sub(v3_add(placement.t, arm), ray.pixel), ray.direction);
        const m3 axes = m3_diagonal(1);
        v3 derivatives[RF_POSE_PARAMETERS];
        for (int i = 0; i < RF_POSE_PARAMETERS; i++)
            derivatives[i] = across(i < 3 ? axes.row[i] : v3_cross(axes.row[i - 3], arm), ray.direction);
        for (int i = 0; i < e->count; i++) {
            e->gradient[i] += v3_dot(derivatives[i], miss);
            for (int j = 0; j < e->count; j++)
                e->hessian[i * e->count + j] += v3_dot(derivatives[i], derivatives[j]);
        }
        squares += v3_dot(miss, miss);
    }
    return sqrt(squares / (double)l->count);
}

static bool is_in_front(const landmarks *l, rf_se3 placement) {
    for (const rf_landmark *item = l->items; item < l->items + l->count; item++) {
        const rf_view view = rf_view_at(l->geometry, (int64_t)item->view);
        const v3 point = rf_se3_act(placement, v3_sub(v3_set(item->point), l->model->centre));
        if (!rf_view_point_to_pixel(&view, point, &(rf_pixel_offset){0}))
            return false;
    }
    return true;
}

/* The first step only shifts. Returns the distance that is left, or infinity behind a source. */
static double descend(const landmarks *l, rf_se3 *placement) {
    double distance = INFINITY;
    for (int number = 0; number < STEPS; number++) {
        double gradient[RF_POSE_PARAMETERS] = {0}, hessian[RF_POSE_PARAMETERS * RF_POSE_PARAMETERS] = {0};
        double step[RF_POSE_PARAMETERS] = {0}, work[RF_POSE_PARAMETERS];
        const rf_normal_equations e = {
            .count = number ? RF_POSE_PARAMETERS : 3, .gradient = gradient, .hessian = hessian};
        distance = sum_equations(l, *placement, &e);
        rf_normal_equations_solve(&e, RIDGE, step, work);
        const double turn = v3_norm(v3_set(step + 3));
        for (int i = 0; turn > MAX_TURN && i < RF_POSE_PARAMETERS; i++)
            step[i] *= MAX_TURN / turn;
        *placement = rf_placement_step(*placement, step);
    }
    return isfinite(distance) && is_in_front(l, *placement) ? distance : INFINITY;
}

static rf_status check_landmarks(const landmarks *l, rf_error *error) {
    if (!l->items || l->count < 3 || l->count > MAX_LANDMARKS)
        return RF_REFUSE(error, "it has %" PRId64 " landmarks, but needs from 3 to %d", l->count,
                         MAX_LANDMARKS);
    const v3 first = v3_set(l->items[0].point);
    v3 longest = v3_zero();
    for (int64_t i = 0; i < l->count; i++) {
        const rf_landmark *item = &l->items[i];
        if (!(item->view >= 0 && item->view < (double)l->geometry->views) || item->view != floor(item->view))
            return RF_REFUSE(error,
                             "landmark %" PRId64 " is in view %g, but a frame has the views 0 to %" PRId64, i,
                             item->view, l->geometry->views - 1);
        const v3 side = v3_sub(v3_set(item->point), first);
        if (!isfinite(v3_norm(side) + item->column + item->row))
            return RF_REFUSE(error, "landmark %" PRId64 " is not finite", i);
        if (v3_norm(side) > v3_norm(longest))
            longest = side;
    }
    for (int64_t i = 0; i < l->count; i++)
        if (v3_norm(v3_cross(v3_sub(v3_set(l->items[i].point), first), longest)) >
            CLICK_ERROR * l->model->radius * v3_norm(longest))
            return RF_OK;
    return RF_REFUSE(error,
                     "its landmarks lie on one line, which leaves a turn free; add a point beside that");
}

rf_status rf_solve_landmarks(const rf_body_model *model, const rf_geometry *geometry,
                             rf_landmark_poses *poses, rf_error *error) {
    const landmarks l = {.model = model,
                         .geometry = geometry,
                         .items = model->given->landmarks,
                         .count = model->given->landmark_count};
    RF_TRY(check_landmarks(&l, error));
    rf_se3 found[ORIENTATIONS];
    double distances[ORIENTATIONS], least = INFINITY;
    for (int i = 0; i < ORIENTATIONS; i++) {
        found[i] = rf_spread_motion((rf_motion_range){.rotation = RF_PI}, i + 1);
        distances[i] = descend(&l, &found[i]);
        least = vd_min(least, distances[i]);
    }
    if (!(least < GROSS_ERROR * model->radius))
        return RF_REFUSE(
            error,
            "no pose puts its landmarks nearer to their rays than %.3g mm; each is x, y and z in the "
            "body's own frame, and then a view, a column and a row, counted from 0",
            least);
    for (poses->count = 0; poses->count < RF_MAX_LANDMARK_POSES; poses->count++) {
        int best = 0;
        for (int i = 1; i < ORIENTATIONS; i++)
            if (distances[i] < distances[best])
                best = i;
        if (!(distances[best] <= least + CLICK_ERROR * model->radius))
            break;
        poses->placements[poses->count] = found[best];
        for (int i = 0; i < ORIENTATIONS; i++)
            if (v3_norm(rf_so3_log(rf_so3_mul(found[i].q, rf_so3_inv(found[best].q)))) < SAME_TURN)
                distances[i] = INFINITY;
    }
    return RF_OK;
}
