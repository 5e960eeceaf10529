/* The search for a start. One moving sample, the anchor, is laid on many fixed ones, both ways up and at many
   rolls. That finds a part in a whole. Other trials lay middle on middle. All take a few steps on a few
   pairs, and ever fewer go on with more. */
#include "fit/align/align.h"

#include <stdlib.h>

enum { ROLLS = 12, DIRECTIONS = 32, MOST_PLACES = 3000, PASS_PAIRS = 1 << 16 };

/* In sizes of the moving cloud: the coarse surfaces' voxel, and the distance between the anchor's places. */
static const double COARSE = 1.0 / 8, APART = 0.35;

static const struct round {
    int pairs, steps, survivors;
    double across, apart; /* the distance at which surfaces half agree, and within which two poses are one */
    bool fine;
} rounds[] = {{32, 3, 1024, 0.08, 0, false},
              {64, 6, 128, 0.04, 0.1, false},
              {256, 10, 16, 0.01, 0.05, true},
              {1024, 16, 1, 0, 0, true}};

typedef struct trial {
    rf_sim3 pose;
    double score;
    int64_t number;
} trial;

/* Turns the unit vector `from` to `to`, and then about that. */
static rf_so3 turn_onto(v3 from, v3 to, int roll) {
    rf_so3 shortest = {v3_cross(from, to), 1 + v3_dot(from, to)};
    if (shortest.w < 1e-6)
        shortest = (rf_so3){v3_cross(from, fabs(from.x) < 0.6 ? (v3){1, 0, 0} : (v3){0, 1, 0}), 0};
    return rf_so3_normalise(rf_so3_mul(rf_so3_exp(v3_scale(2 * RF_PI * roll / ROLLS, to)), shortest));
}

static v3 v3_of(const float *x) {
    return (v3){x[0], x[1], x[2]};
}

/* Near the middle, and where the surface is smooth enough to have a normal. */
static const rf_sample *choose_anchor(const rf_surface *s) {
    const rf_sample *best = s->samples;
    double least = INFINITY;
    for (const rf_sample *own = s->samples; own < s->samples + s->count; own++) {
        const double cost = v3_norm(v3_of(own->point)) + 2 * own->roughness / (own->area + 1e-30) +
                            0.1 * own->area / (s->area + 1e-30);
        if (cost < least)
            least = cost, best = own;
    }
    return best;
}

static int64_t count_places(const rf_surface *fixed) {
    return rf_min(rf_min(fixed->count, MOST_PLACES),
                  (int64_t)((double)fixed->count * vd_min(fixed->area / (APART * APART), 1)) + 64);
}

static int64_t lay_trials(const rf_surface *moving, const rf_surface *fixed, rf_sim3 start, trial *trials) {
    const rf_sample *anchor = choose_anchor(moving);
    const v3 point = v3_of(anchor->point), normal = v3_of(anchor->normal);
    const int64_t places = count_places(fixed);
    int64_t count = 0;
    trials[count++].pose = start;
    for (int64_t i = 0; i < places * 2 * ROLLS; i++) {
        const rf_sample *place = fixed->samples + (2 * (i / (2L * ROLLS)) + 1) * fixed->count / (2 * places);
        const rf_so3 q =
            turn_onto(normal, v3_scale(i / ROLLS % 2 ? -1 : 1, v3_of(place->normal)), (int)(i % ROLLS));
        trials[count++].pose =
            (rf_sim3){v3_fma(-start.s, rf_so3_act(q, point), v3_of(place->point)), q, start.s};
    }
    for (int i = 0; i < DIRECTIONS * ROLLS; i++) {
        const int direction = i / ROLLS;
        const double z = (2 * direction + 1.0) / DIRECTIONS - 1, r = sqrt(1 - z * z);
        const rf_sine_cosine around = rf_sincos(2.399963229728653 * direction);
        trials[count++].pose = (rf_sim3){
            v3_zero(), turn_onto(normal, (v3){r * around.cos, r * around.sin, z}, i % ROLLS), start.s};
    }
    for (int64_t i = 0; i < count; i++)
        trials[i].number = i;
    return count;
}

static void improve(rf_matcher *m, const struct round *r, int freedom, trial *trials, int64_t count) {
    for (int step = 0; step <= r->steps; step++) {
        const double scale = sqrt(m->k.across) * (1 + 3.0 * (r->steps - step) / r->steps);
        for (int64_t i = 0; i < count; i++)
            rf_matcher_set(m, i, trials[i].pose, scale * scale);
        rf_matcher_run(m, count, true);
        for (int64_t i = 0; i < count; i++)
            if (step < r->steps)
                trials[i].pose =
                    rf_align_step_from(trials[i].pose, &m->sums[i], freedom, r->fine ? 1e-4 : 1e-2).pose;
            else
                trials[i].score = m->sums[i].terms[RF_PAIR_AGREEMENT];
    }
}

static int by_score(const void *a, const void *b) {
    const trial *x = a, *y = b;
    return x->score != y->score ? (x->score < y->score) - (x->score > y->score)
                                : (x->number > y->number) - (x->number < y->number);
}

static int64_t keep_best(const struct round *r, trial *trials, int64_t count) {
    qsort(trials, (size_t)count, sizeof *trials, by_score);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < r->survivors; i++) {
        bool fresh = true;
        for (int64_t k = 0; fresh && r->apart > 0 && k < kept; k++)
            fresh = v3_norm(v3_sub(trials[i].pose.t, trials[k].pose.t)) +
                        2 * v3_norm(rf_so3_mul(trials[i].pose.q, rf_so3_inv(trials[k].pose.q)).v) >
                    r->apart;
        if (fresh)
            trials[kept++] = trials[i];
    }
    return kept;
}

static rf_status run_rounds(const rf_coarse *c, const rf_surface coarse[2], double low, double high,
                            trial *trials, int64_t count, rf_error *error) {
    for (const struct round *r = rounds; r < rounds + RF_COUNT(rounds); r++) {
        rf_matcher m = {c->context, r->fine ? c->moving : &coarse[0], r->fine ? c->fixed : &coarse[1],
                        .radius = r->fine ? 0.25 : 0.5, .k.planar = 1};
        rf_matcher_tolerate(&m, r->across);
        const rf_status status = rf_matcher_start(&m, r->pairs, rf_min(count, PASS_PAIRS / r->pairs), error);
        for (int64_t first = 0; status == RF_OK && first < count; first += m.room)
            improve(&m, r, c->scales && r > rounds ? 7 : 6, trials + first, rf_min(m.room, count - first));
        rf_matcher_release(&m);
        RF_TRY(status);
        /* Shrunk far enough, any cloud lies on any surface. */
        for (int64_t i = 0; i < count; i++)
            trials[i].score = trials[i].pose.s >= low && trials[i].pose.s <= high ? trials[i].score : 0;
        count = keep_best(r, trials, count);
    }
    return RF_OK;
}

rf_status rf_align_coarsely(const rf_coarse *c, rf_sim3 *pose, rf_error *error) {
    rf_surface coarse[2] = {0};
    const double voxel = vd_max(c->voxel, COARSE * vd_min(c->unit, c->fixed_cloud->spread));
    rf_status status = rf_surface_make(c->context, c->moving_cloud, c->moving_cloud->spread,
                                       voxel * c->moving_cloud->spread / c->unit, &coarse[0], error);
    if (status == RF_OK)
        status = rf_surface_make(c->context, c->fixed_cloud, c->unit, voxel, &coarse[1], error);
    trial *trials = NULL;
    if (status == RF_OK &&
        !(trials = rf_alloc(1 + ROLLS * (2 * count_places(&coarse[1]) + DIRECTIONS), sizeof *trials)))
        status = RF_OUT_OF_MEMORY(error, "the search");
    if (status == RF_OK) {
        const int64_t count = lay_trials(&coarse[0], &coarse[1], *pose, trials);
        /* Two whole clouds have sizes in the ratio of the scale. */
        const double ratio = c->scales ? c->fixed_cloud->spread / c->unit : 1;
        for (int64_t i = count - (int64_t)DIRECTIONS * ROLLS; i < count; i++)
            trials[i].pose.s = ratio;
        status = run_rounds(c, coarse, 0.7 * vd_min(ratio, 1), 1.4 * vd_max(ratio, 1), trials, count, error);
    }
    *pose = status == RF_OK ? trials[0].pose : *pose;
    free(trials);
    for (int i = 0; i < 2; i++)
        rf_surface_release(c->context, &coarse[i]);
    return status;
}
