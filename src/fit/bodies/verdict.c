#include "fit/bodies/verdict.h"

#include "numeric/eigen.h"
#include "numeric/trig.h"

/* By so many rows and columns the image is moved aside, to see what the layers explain by chance. */
enum { CHANCE_SHIFT = 3 };
/* What a block must explain, over the best and over the mean of the moved images. */
static const double MIN_OVER_BEST_SHIFT = 0.9, MIN_OVER_MEAN_SHIFT = 1.25;
/* It must also explain this much more than their mean. A search can find as much in plain noise. */
static const double MIN_MARGIN = 0.025;
/* A smooth feature fits well even when moved, so it is enough to leave this fraction of what those leave. */
static const double MAX_OF_MEAN_MISFIT = 0.5;
/* A view says nothing of a body if it has less than this fraction of the structure in the body's best view.
 */
static const double MIN_VIEW_WEIGHT = 0.1;
/* On a measured knee and wrist, right poses had at most 0.32, and most wrong minima 0.48 or more. */
static const double MAX_UNEXPLAINED = 0.42;
/* A shift is free if its standard deviation is this fraction of the radius. */
static const double FREE_SHIFT = 0.25;
/* A turn is free if, after so many radians, the body still explains this fraction of what it did. */
static const double PROBING_TURN = 0.6, KEPT_WHEN_FREE = 0.95;
/* In radii, as for a volume. */
static const double UNKNOWN_SHIFT = 1000;

static double explained_in(const rf_body_match *match) {
    return match->weight > 0 ? match->explained / match->weight : 0;
}

static rf_body_match match_in_all_views(const rf_comparer *c, int body) {
    rf_body_match sum = {0};
    for (int64_t view = 0; view < c->problem->view_count; view++) {
        sum.weight += c->views[view].matches[body].weight;
        sum.explained += c->views[view].matches[body].explained;
    }
    return sum;
}

/* A block confirms a body if no shift of the image fits it clearly better, and most fit it clearly worse. A
   shift along a straight edge changes nothing. */
static void judge_block(void *argument, int64_t view, const rf_view_sums shifted[RF_IMAGE_SHIFTS]) {
    const rf_comparer *c = argument;
    for (int b = 0; b < c->problem->count; b++) {
        double best = 0, mean = 0;
        for (int i = 1; i < RF_IMAGE_SHIFTS; i++) {
            best = vd_max(best, explained_in(&shifted[i].matches[b]));
            mean += explained_in(&shifted[i].matches[b]) / (RF_IMAGE_SHIFTS - 1);
        }
        const double own = explained_in(&shifted[0].matches[b]);
        const bool stands_out = own > MIN_OVER_MEAN_SHIFT * mean || 1 - own < MAX_OF_MEAN_MISFIT * (1 - mean);
        const bool confirms = own > MIN_OVER_BEST_SHIFT * best && own > mean + MIN_MARGIN && stands_out;
        rf_votes_add(&c->views[view].votes[b],
                     (rf_block_vote){.weight = shifted[0].matches[b].weight, .confirms = confirms});
    }
}

static void judge_body(const rf_comparer *c, int body, rf_body_fit *fit) {
    const rf_bodies_problem *p = c->problem;
    double most_weight = 0;
    bool is_blank = true, casts_shadow = false;
    for (int64_t view = 0; view < p->view_count; view++) {
        most_weight = vd_max(most_weight, c->views[view].matches[body].weight);
        is_blank = is_blank && !(p->views[view].range > 0);
        casts_shadow = casts_shadow || p->views[view].layers[body].contrast > 0;
    }
    fit->unexplained = most_weight > 0 ? 0 : 1;
    for (const rf_view_sums *view = c->views; view < c->views + p->view_count; view++)
        if (view->matches[body].weight > MIN_VIEW_WEIGHT * most_weight)
            fit->unexplained = vd_max(fit->unexplained, rf_votes_against(&view->votes[body]));
    fit->stop = fit->unexplained > MAX_UNEXPLAINED ? RF_POOR_FIT : RF_CONVERGED;
    if (!casts_shadow)
        fit->stop = RF_NO_OVERLAP;
    else if (is_blank)
        fit->stop = RF_BLANK_IMAGES;
}

void rf_judge_bodies(rf_comparer *c, const rf_arrangement *arrangement, rf_body_fit *fits) {
    const rf_bodies_problem *p = c->problem;
    rf_visit_shifted_blocks(c, (rf_comparison_call){.arrangement = arrangement, .level = p->finest},
                            CHANCE_SHIFT, judge_block, c);
    for (int b = 0; b < p->count; b++)
        if (arrangement->present & rf_body_bit(b))
            judge_body(c, b, &fits[b]);
}

int64_t rf_best_confirming_view(const rf_comparer *c, int body) {
    int64_t best = 0;
    for (int64_t view = 1; view < c->problem->view_count; view++)
        if (explained_in(&c->views[view].matches[body]) > explained_in(&c->views[best].matches[body]))
            best = view;
    return best;
}

/* The direction in which the covariance of the shift (first 0) or of the turn (first 3) is widest, as a unit
   vector with the other three components that go with it. Returns the variance. */
static double widest_direction(const double covariance[36], int first, double step[6]) {
    double block[3][3], variances[3], axes[3][3];
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            block[i][j] = covariance[RF_POSE_PARAMETERS * (first + i) + first + j];
    rf_eigen_symmetric(3, block[0], variances, axes[0]);
    for (long i = 0; i < RF_POSE_PARAMETERS; i++)
        step[i] = v3_dot(v3_set(covariance + RF_POSE_PARAMETERS * i + first), v3_set(axes[2])) / variances[2];
    return variances[2];
}

static void scale_step(double step[6], double factor) {
    for (int i = 0; i < RF_POSE_PARAMETERS; i++)
        step[i] *= factor;
}

static double explained_at(rf_comparer *c, const rf_arrangement *arrangement, int body) {
    rf_compare_bodies(c, (rf_comparison_call){.arrangement = arrangement, .level = c->problem->finest});
    const rf_body_match match = match_in_all_views(c, body);
    return explained_in(&match);
}

rf_freedom rf_find_free_direction(rf_comparer *c, const rf_arrangement *arrangement, int body,
                                  const double covariance[36], bool tries_turn, double step[6]) {
    const double radius = c->problem->models[body].radius;
    if (sqrt(widest_direction(covariance, 0, step)) > FREE_SHIFT * radius) {
        scale_step(step, UNKNOWN_SHIFT * radius);
        v3_store(step + 3, v3_zero());
        return RF_SHIFT_FREE;
    }
    /* A mesh's facets and a volume's voxels give a round body some false curvature, so it takes a long turn.
     */
    if (!tries_turn || !(widest_direction(covariance, 3, step) > 0))
        return RF_NOTHING_FREE;
    const double before = explained_at(c, arrangement, body);
    rf_arrangement turned = *arrangement;
    scale_step(step, PROBING_TURN);
    turned.bodies[body].placement = rf_placement_step(arrangement->bodies[body].placement, step);
    scale_step(step, RF_PI / PROBING_TURN);
    return explained_at(c, &turned, body) > KEPT_WHEN_FREE * before ? RF_TURN_FREE : RF_NOTHING_FREE;
}
