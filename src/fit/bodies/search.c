#include "fit/bodies/search.h"

#include "fit/bodies/verdict.h"
#include "pose/spread.h"

/* The spacing of starts, in radians and in radii. A descent finds a minimum from about half as far. */
static const double TURN_SPACING = 0.4, SHIFT_SPACING = 0.3;
/* The near starts lie so far from the given one, in those spacings. */
static const double NEAR_DISTANCE = 0.6;
/* The limit bounds a search's time. */
enum { NEAR_STARTS = 13, MAX_FAR_STARTS = 4000 };
/* The minima that go on from the first level of a wide search and of the usual one. Each level then keeps
   half of them, but at least a winner and a rival. */
enum { MAX_KEPT = 48, KEPT_NEAR = 6, MIN_KEPT = 2, MAX_FINALISTS = 5 };
enum { FIRST_STEPS = 14, LATER_STEPS = 10, FINEST_STEPS = 15 };
/* A slide goes so many radii each way, in so many steps, and is also
   tilted by so many radians each way. */
static const double SLIDE_RANGE = 0.6, SLIDE_TILT = 0.17;
enum { SLIDE_STEPS = 8 };
/* In pixels. */
static const double COARSE_TOLERANCE = 0.08, FINEST_TOLERANCE = 0.02;
/* The fractions of the best one's evidence that a minimum needs to go on, to go on to the finest level, to be
   a rival there, and to be tied. */
static const double KEPT_FRACTION = 0.5, FINALIST_FRACTION = 0.7, RIVAL_FRACTION = 0.8, TIE_FRACTION = 0.9;
/* Two placements are one answer if they move the image by less than this fraction of the radius. At a coarse
   level they are also if they move it by less than a pixel. */
static const double SAME_ANSWER = 0.04;
/* In radians: a start is taken to be no further than this from the answer, unless the search is wider. */
static const double USUAL_TURN = 1;

typedef struct candidate {
    rf_body_state state;
    double blur;
    double evidence; /* that the body adds */
} candidate;

typedef struct searcher {
    rf_body_solver *solver;
    rf_body_search search;
    rf_arrangement arrangement;
    int level;
    double evidence_without; /* at that level */
    int count, capacity;
    candidate best[MAX_KEPT]; /* first */
} searcher;

static double motion_between(const rf_bodies_problem *problem, int body, rf_se3 a, rf_se3 b) {
    double step[RF_POSE_PARAMETERS];
    rf_placement_difference(a, b, step);
    return rf_body_image_motion(problem, body, a, step);
}

bool rf_placements_differ(const rf_bodies_problem *problem, int body, rf_se3 a, rf_se3 b) {
    return motion_between(problem, body, a, b) > SAME_ANSWER * problem->models[body].radius;
}

static bool is_same_minimum(const searcher *s, const candidate *a, const candidate *b) {
    const rf_bodies_problem *p = s->solver->comparer.problem;
    const int body = s->search.body;
    return !rf_placements_differ(p, body, a->state.placement, b->state.placement) ||
           motion_between(p, body, a->state.placement, b->state.placement) < rf_bodies_pixel(p, s->level);
}

static double turn_from_start(const searcher *s, rf_se3 placement) {
    double least = INFINITY, step[RF_POSE_PARAMETERS];
    for (int i = 0; i < s->search.start_count; i++) {
        rf_placement_difference(s->search.starts[i], placement, step);
        least = vd_min(least, v3_norm(v3_set(step + 3)));
    }
    return least;
}

static void keep(searcher *s, candidate found) {
    if (turn_from_start(s, found.state.placement) > s->search.turn + USUAL_TURN)
        return;
    int at = 0;
    while (at < s->count && !is_same_minimum(s, &s->best[at], &found))
        at++;
    if (at == s->count && s->count < s->capacity)
        s->count++;
    else if (at == s->count)
        at = found.evidence > s->best[at - 1].evidence ? at - 1 : -1;
    else if (!(found.evidence > s->best[at].evidence))
        at = -1;
    if (at < 0)
        return;
    for (; at > 0 && found.evidence > s->best[at - 1].evidence; at--)
        s->best[at] = s->best[at - 1];
    s->best[at] = found;
}

static void arrange(searcher *s, const candidate *c) {
    s->arrangement.bodies[s->search.body] = c->state;
    s->arrangement.blur = c->blur;
}

static const rf_evidence *evidence_of(searcher *s, const rf_arrangement *arrangement) {
    rf_compare_bodies(&s->solver->comparer,
                      (rf_comparison_call){.arrangement = arrangement, .level = s->level});
    return &s->solver->comparer.evidence;
}

static void start_level(searcher *s, int level, int capacity) {
    rf_arrangement without = s->arrangement;
    without.present &= ~rf_body_bit(s->search.body);
    s->level = level;
    s->evidence_without = evidence_of(s, &without)->total;
    s->count = 0;
    s->capacity = capacity;
}

static void descend_from(searcher *s, candidate c, int max_steps) {
    const bool is_finest = s->level == s->solver->comparer.problem->finest;
    const rf_descent descent = {.level = s->level,
                                .free = rf_body_bit(s->search.body),
                                .max_steps = is_finest ? FINEST_STEPS : max_steps,
                                .tolerance = is_finest ? FINEST_TOLERANCE : COARSE_TOLERANCE};
    arrange(s, &c);
    (void)rf_descend(s->solver, &s->arrangement, descent, NULL);
    keep(s, (candidate){.state = s->arrangement.bodies[s->search.body],
                        .blur = s->arrangement.blur,
                        .evidence = s->solver->comparer.evidence.total - s->evidence_without});
}

/* Starts. */

static double cells_in(double range, double spacing) {
    return vd_max(range * range * range / (spacing * spacing * spacing), 1);
}

static int64_t far_starts(const searcher *s, double radius) {
    const double cells = cells_in(vd_min(s->search.turn, RF_PI), TURN_SPACING) *
                         cells_in(s->search.shift, SHIFT_SPACING * radius);
    return cells > 1 ? (int64_t)vd_min(cells + NEAR_STARTS, MAX_FAR_STARTS) : 0;
}

static void try_starts(searcher *s, candidate c) {
    const rf_body_model *model = &s->solver->comparer.problem->models[s->search.body];
    const rf_motion_range near = {.rotation = NEAR_DISTANCE * TURN_SPACING,
                                  .translation = NEAR_DISTANCE * SHIFT_SPACING * model->radius};
    const rf_motion_range far = {.rotation = s->search.turn, .translation = s->search.shift};
    for (const rf_se3 *start = s->search.starts; start < s->search.starts + s->search.start_count; start++)
        for (int64_t i = 0; i < NEAR_STARTS + far_starts(s, model->radius); i++) {
            c.state.placement = *start;
            if (i > 0)
                c.state.placement =
                    rf_move_about(*start, model->centroid,
                                  i < NEAR_STARTS ? rf_axial_motion(near, i - 1) : rf_spread_motion(far, i));
            descend_from(s, c, FIRST_STEPS);
        }
}

/* A parallel beam cannot tell a body from its mirror image in a plane across the rays, and a cone hardly can.
   For a body with a plane of symmetry, that image is the body itself in another pose. Such a plane is normal
   to a principal axis. Two reflections are two half turns about their normals. */
static void try_mirror_images(searcher *s, candidate c) {
    const rf_bodies_problem *p = s->solver->comparer.problem;
    const rf_body_model *model = &p->models[s->search.body];
    const rf_se3 placement = c.state.placement;
    const v3 ray = rf_view_direction_to(&p->views[0].levels[0], rf_se3_act(placement, model->centroid));
    const rf_so3 about_ray = rf_so3_exp(v3_scale(RF_PI / v3_norm(ray), ray));
    for (int axis = 0; axis < 3; axis++) {
        const v3 normal = rf_so3_act(placement.q, model->principal_axes.row[axis]);
        const rf_se3 turn = {.q = rf_so3_mul(about_ray, rf_so3_exp(v3_scale(RF_PI, normal)))};
        c.state.placement = rf_move_about(placement, model->centroid, turn);
        if (turn_from_start(s, c.state.placement) <= s->search.turn + USUAL_TURN)
            descend_from(s, c, LATER_STEPS);
    }
}

static void go_to_finer_level(searcher *s) {
    candidate coarse[MAX_KEPT];
    const int count = s->count;
    memcpy(coarse, s->best, sizeof coarse);
    start_level(s, s->level - 1, (int)rf_max(s->capacity / 2, MIN_KEPT));
    const bool is_finest = s->level == s->solver->comparer.problem->finest;
    for (int i = 0; i < count && (!is_finest || i < MAX_FINALISTS); i++)
        if (i == 0 ||
            coarse[i].evidence >= (is_finest ? FINALIST_FRACTION : KEPT_FRACTION) * coarse[0].evidence)
            descend_from(s, coarse[i], LATER_STEPS);
}

/* Ends a second search: takes its minima to the finest level, where they compete with those of the first. */
static void merge_with_earlier(searcher *s, const searcher *earlier) {
    while (s->level > s->solver->comparer.problem->finest)
        go_to_finer_level(s);
    for (int i = 0; i < earlier->count; i++)
        keep(s, earlier->best[i]);
}

static rf_body_fit verdict_on(searcher *s, const candidate *c) {
    rf_body_fit verdicts[RF_MAX_BODIES];
    arrange(s, c);
    (void)evidence_of(s, &s->arrangement);
    rf_judge_bodies(&s->solver->comparer, &s->arrangement, verdicts);
    return verdicts[s->search.body];
}

static void slide_along(searcher *s, candidate c, const rf_view *view) {
    const rf_body_model *model = &s->solver->comparer.problem->models[s->search.body];
    const rf_se3 placement = c.state.placement;
    v3 ray = rf_view_direction_to(view, placement.t);
    ray = v3_scale(1 / v3_norm(ray), ray);
    const v3 tilt = v3_cross(ray, rf_so3_act(placement.q, model->principal_axes.row[2]));
    for (int step = -SLIDE_STEPS; step <= SLIDE_STEPS; step++)
        for (int side = -1; side <= 1; side++) {
            const rf_se3 motion = {.t = v3_scale(step * SLIDE_RANGE * model->radius / SLIDE_STEPS, ray),
                                   .q = rf_so3_exp(v3_scale(side * SLIDE_TILT, tilt))};
            c.state.placement = rf_move_about(placement, model->centroid, motion);
            descend_from(s, c, LATER_STEPS);
        }
}

/* One view can hold a body well while another has taken a neighbour for it. So a doubtful body slides along
   the ray of the view that confirms it best, with its long axis at several tilts. */
static void try_other_depths(searcher *s) {
    const rf_comparer *comparer = &s->solver->comparer;
    const rf_bodies_problem *p = comparer->problem;
    if (p->view_count < 2 || !(verdict_on(s, &s->best[0]).unexplained > RF_DOUBTFUL_MISMATCH))
        return;
    const searcher before = *s;
    const int64_t view = rf_best_confirming_view(comparer, s->search.body);
    start_level(s, (int)rf_min(p->finest + 1, p->coarsest), KEPT_NEAR);
    slide_along(s, before.best[0], &p->views[view].levels[0]);
    merge_with_earlier(s, &before);
}

/* A search over turns and shifts together may have had too few starts. Its best minimum then often has the
   right place but the wrong orientation. So a doubtful body is turned in that place. */
static void try_turns_in_place(searcher *s) {
    const rf_bodies_problem *p = s->solver->comparer.problem;
    const rf_body_model *model = &p->models[s->search.body];
    if (far_starts(s, model->radius) < MAX_FAR_STARTS ||
        !(verdict_on(s, &s->best[0]).unexplained > RF_DOUBTFUL_MISMATCH))
        return;
    const searcher before = *s;
    const rf_motion_range turns = {.rotation = s->search.turn};
    start_level(s, p->search_levels[s->search.body], MAX_KEPT);
    for (int64_t i = 0; i < (int64_t)cells_in(vd_min(turns.rotation, RF_PI), TURN_SPACING); i++) {
        candidate c = before.best[0];
        c.state.placement = rf_move_about(c.state.placement, model->centroid, rf_spread_motion(turns, i));
        descend_from(s, c, FIRST_STEPS);
    }
    merge_with_earlier(s, &before);
}

/* Of two that are tied, the one nearer to the start comes first. */
static rf_body_rival find_rival(searcher *s) {
    if (s->count < 2 || !(s->best[1].evidence > RIVAL_FRACTION * s->best[0].evidence))
        return (rf_body_rival){0};
    arrange(s, &s->best[0]);
    const rf_evidence first = *evidence_of(s, &s->arrangement);
    if (verdict_on(s, &s->best[1]).stop != RF_CONVERGED)
        return (rf_body_rival){0};
    rf_lead lead = {0};
    rf_lead_add(&lead, &first, &s->solver->comparer.evidence);
    const bool is_tied = s->best[1].evidence > TIE_FRACTION * s->best[0].evidence && !rf_lead_is_clear(lead);
    if (is_tied &&
        turn_from_start(s, s->best[1].state.placement) < turn_from_start(s, s->best[0].state.placement)) {
        const candidate nearer = s->best[1];
        s->best[1] = s->best[0];
        s->best[0] = nearer;
    }
    return (rf_body_rival){.exists = true, .is_tied = is_tied, .state = s->best[1].state};
}

rf_body_finding rf_search_body(rf_body_solver *solver, rf_body_search search, rf_arrangement *arrangement,
                               rf_body_rival *rival) {
    const rf_bodies_problem *p = solver->comparer.problem;
    arrangement->present |= rf_body_bit(search.body);
    searcher s = {.solver = solver, .search = search, .arrangement = *arrangement};
    const candidate first = {.state = arrangement->bodies[search.body], .blur = arrangement->blur};
    const bool is_wide = far_starts(&s, p->models[search.body].radius) > 0 || search.start_count > 1;
    start_level(&s, p->search_levels[search.body], is_wide ? MAX_KEPT : KEPT_NEAR);
    try_starts(&s, first);
    while (s.count) {
        if (p->view_count == 1 && s.level == rf_min(p->finest + 1, p->search_levels[search.body]))
            try_mirror_images(&s, s.best[0]);
        if (s.level == p->finest)
            break;
        go_to_finer_level(&s);
    }
    if (s.count) {
        try_turns_in_place(&s);
        try_other_depths(&s);
    }
    *rival = find_rival(&s);
    if (!s.count) {
        arrangement->bodies[search.body].placement = search.starts[0];
        return (rf_body_finding){.unexplained = 1};
    }
    const double unexplained = verdict_on(&s, &s.best[0]).unexplained;
    *arrangement = s.arrangement;
    return (rf_body_finding){.evidence = s.best[0].evidence, .unexplained = unexplained};
}
