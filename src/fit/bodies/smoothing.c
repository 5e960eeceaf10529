#include "fit/bodies/smoothing.h"

#include "fit/bodies/verdict.h"
#include "numeric/cholesky.h"

/* The unknowns are a step of each frame's placement. A second difference joins a component to itself two
   frames on, so a row of the band holds the diagonal and so many elements after it. */
enum { DOF = RF_POSE_PARAMETERS, REACH = 2 * DOF, BAND = REACH + 1 };

typedef struct banded_system {
    int64_t count;
    double (*matrix)[BAND], (*inverse)[BAND];
    double *vector;
} banded_system;

int64_t rf_smoothing_doubles(int64_t frames) {
    return frames * DOF * (2 * BAND + 1);
}

static int64_t reach_of(const banded_system *s, int64_t row) {
    return rf_min(REACH, s->count - 1 - row);
}

/* Leaves D on the diagonal and L' beside it, where the matrix was L D L'; and the solution in the vector. */
static void solve(const banded_system *s) {
    for (int64_t row = 0; row < s->count; row++)
        for (int64_t i = 1; i <= reach_of(s, row); i++) {
            const double factor = s->matrix[row][i] / s->matrix[row][0];
            for (int64_t j = i; j <= reach_of(s, row); j++)
                s->matrix[row + i][j - i] -= factor * s->matrix[row][j];
            s->vector[row + i] -= factor * s->vector[row];
            s->matrix[row][i] = factor;
        }
    for (int64_t row = s->count - 1; row >= 0; row--) {
        s->vector[row] /= s->matrix[row][0];
        for (int64_t i = 1; i <= reach_of(s, row); i++)
            s->vector[row] -= s->matrix[row][i] * s->vector[row + i];
    }
}

static double inverse_at(const banded_system *s, int64_t a, int64_t b) {
    return s->inverse[rf_min(a, b)][rf_max(a, b) - rf_min(a, b)];
}

/* The band of the inverse, by Takahashi's recurrence. */
static void invert(const banded_system *s) {
    for (int64_t row = s->count - 1; row >= 0; row--)
        for (int64_t j = reach_of(s, row); j >= 0; j--) {
            double sum = j == 0 ? 1 / s->matrix[row][0] : 0;
            for (int64_t i = 1; i <= reach_of(s, row); i++)
                sum -= s->matrix[row][i] * inverse_at(s, row + i, row + j);
            s->inverse[row][j] = sum;
        }
}

static void add_measurement(const banded_system *s, int64_t frame, const double covariance[DOF * DOF]) {
    double factor[DOF * DOF], diagonal[DOF];
    memcpy(factor, covariance, sizeof factor);
    for (long i = 0; i < DOF; i++)
        diagonal[i] = covariance[i * (DOF + 1)];
    (void)rf_cholesky(factor, DOF, DOF, diagonal);
    for (int i = 0; i < DOF; i++) {
        double information[DOF] = {0};
        information[i] = 1;
        rf_cholesky_solve(factor, DOF, DOF, information);
        for (int j = i; j < DOF; j++)
            s->matrix[frame * DOF + i][j - i] += information[j];
    }
}

static void add_acceleration(const banded_system *s, const rf_tracker *t, int body, int64_t first_frame) {
    static const double weights[3] = {1, -2, 1};
    double steps[2][DOF];
    for (int k = 0; k < 2; k++)
        rf_placement_difference(rf_fit_placement(&rf_tracker_fits(t, first_frame + k)[body]),
                                rf_fit_placement(&rf_tracker_fits(t, first_frame + k + 1)[body]), steps[k]);
    for (int i = 0; i < DOF; i++) {
        const double sigma = i < 3 ? t->options->acceleration : t->options->angular_acceleration;
        for (int64_t k = 0; k < 3; k++) {
            const int64_t row = (first_frame + k) * DOF + i;
            s->vector[row] -= weights[k] * (steps[1][i] - steps[0][i]) / (sigma * sigma);
            for (int64_t later = k; later < 3; later++)
                s->matrix[row][(later - k) * DOF] += weights[k] * weights[later] / (sigma * sigma);
        }
    }
}

/* A lost frame starts from the pose of the last that was found, or of the first. Returns false if too few
 * were. */
static bool fill_lost_frames(const rf_tracker *t, int body) {
    const rf_body_fit *known = NULL;
    int64_t found = 0;
    for (int64_t frame = t->options->frames - 1; frame >= 0; frame--)
        if (rf_body_is_found(rf_tracker_fits(t, frame)[body].stop)) {
            known = &rf_tracker_fits(t, frame)[body];
            found++;
        }
    for (int64_t frame = 0; found >= 2 && frame < t->options->frames; frame++) {
        rf_body_fit *fit = &rf_tracker_fits(t, frame)[body];
        if (rf_body_is_found(fit->stop))
            known = fit;
        else
            memcpy(fit->pose, known->pose, sizeof fit->pose);
    }
    return found >= 2;
}

static void write_frame(const banded_system *s, const rf_tracker *t, int body, int64_t frame) {
    const int64_t side = (int64_t)DOF * t->problem.count;
    rf_body_fit *fit = &rf_tracker_fits(t, frame)[body];
    double *joint = rf_tracker_covariance(t, frame);
    rf_placement_to_pose(rf_placement_step(rf_fit_placement(fit), s->vector + frame * DOF),
                         v3_set(fit->centre), fit->pose);
    for (int64_t i = 0; i < DOF; i++) {
        const int64_t row = (int64_t)DOF * body + i;
        for (int64_t other = 0; other < side; other++)
            joint[row * side + other] = joint[other * side + row] = 0;
    }
    for (int64_t i = 0; i < DOF; i++)
        for (int64_t j = 0; j < DOF; j++)
            joint[(side + 1) * DOF * body + i * side + j] = fit->covariance[i * DOF + j] =
                inverse_at(s, frame * DOF + i, frame * DOF + j);
}

void rf_smooth_poses(const rf_tracker *t) {
    const int64_t frames = t->options->frames;
    banded_system s = {.count = frames * DOF, .matrix = (double(*)[BAND])t->smoothing_work};
    s.inverse = s.matrix + s.count;
    s.vector = s.inverse[s.count];
    for (int body = 0; body < t->problem.count; body++) {
        if (!(t->problem.free & rf_body_bit(body)) || !fill_lost_frames(t, body))
            continue;
        memset(t->smoothing_work, 0, (size_t)rf_smoothing_doubles(frames) * sizeof(double));
        for (int64_t frame = 0; frame < frames; frame++) {
            const rf_body_fit *fit = &rf_tracker_fits(t, frame)[body];
            if (rf_body_is_found(fit->stop))
                add_measurement(&s, frame, fit->covariance);
            if (frame + 2 < frames)
                add_acceleration(&s, t, body, frame);
        }
        solve(&s);
        invert(&s);
        for (int64_t frame = 0; frame < frames; frame++)
            write_frame(&s, t, body, frame);
    }
}
