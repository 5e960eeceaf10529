/* Structure is the energy of an image's slopes: an outline that is roughly in place explains most of an
   image's variance, but not of its edges. Of four pixels in a line, the outer two and the inner two give
   slopes with independent noise, so the mean of their product is free of it; their third difference measures
   the noise. */
#include "fit/structure.h"

#include "backend/objective.h"
#include "fit/match.h"

/* Standard deviations of the noise that an energy must clear to count. */
static const double SIGNIFICANT = 5;

enum { PATCH = 12 };
static const double PATCH_GAINS[] = {0.3, 0.45, 0.67, 1, 1.5, 2.25};

typedef struct energy {
    double structure, roughness, lines;
} energy;

/* Masked pixels are NaN. */
static void add_line(energy *e, const float *pixel, int64_t step) {
    const double outer = (double)pixel[3 * step] - pixel[0], inner = (double)pixel[2 * step] - pixel[step];
    const double third = outer - 3 * inner;
    if (!isfinite(third))
        return;
    e->structure += outer * inner;
    e->roughness += third * third;
    e->lines++;
}

static energy energy_of(const float *image, int64_t rows, int64_t columns) {
    energy e = {0};
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            if (column + 3 < columns)
                add_line(&e, image + row * columns + column, 1);
            if (row + 3 < rows)
                add_line(&e, image + row * columns + column, columns);
        }
    return e;
}

/* The standard deviation that white noise gives to `structure`. With a variance s a pixel, a third difference
   has the variance 20 s, and the sum, whose terms overlap, 8 s^2 a line. */
static double deviation(energy e) {
    return e.lines > 0 ? e.roughness / (20 * e.lines) * sqrt(8 * e.lines) : 0;
}

/* Fills the observed image and the residual, on a scale with even noise: line integrals as they are, and
   counts as the root of the transmission. */
static void compare_view(const rf_pose_problem *problem, rf_se3 placement, int64_t view, float *observed,
                         float *residual) {
    const rf_level *level = &problem->pyramid.levels[problem->judging_level];
    const int64_t pixels = level->scene.geometry.rows * level->scene.geometry.columns;
    const bool counts = problem->pyramid.model.domain == RF_COUNTS;
    double line[2] = {[RF_MATCH_GAIN] = 1};
    const rf_region region = rf_region_around(&problem->pyramid.levels[0].scene.grid, &placement, 1, 0);
    if (rf_matching_any(problem->matching))
        rf_match_line(problem, problem->judging_level, &region,
                      rf_pose_trial(problem, problem->judging_level, placement, placement), view, line);
    rf_pose_project(problem, placement, view, residual);
    for (int64_t i = 0; i < pixels; i++) {
        const rf_pixel pixel = rf_observed_pixel(&problem->judged, view * pixels + i);
        const double seen = counts ? sqrt(vd_max((pixel.y - pixel.dark) / pixel.photons, 0)) : pixel.y;
        const double e = !counts            ? -residual[i]
                         : residual[i] == 0 ? 1
                                            : rf_exp(-residual[i]),
                     fitted = line[RF_MATCH_GAIN] * e + line[RF_MATCH_OFFSET];
        const double predicted = counts ? sqrt(vd_max(fitted, 0)) : fitted;
        const bool used = rf_pixel_active(pixel) && pixel.weight > 0;
        observed[i] = used ? (float)seen : NAN;
        residual[i] = used ? (float)(seen - predicted) : NAN;
    }
}

typedef struct slopes {
    double seen[2], model[2];
} slopes;

/* 0 at masked pixels and beyond the image. */
static slopes slopes_at(const rf_pose_problem *problem, int64_t row, int64_t column) {
    const rf_geometry *g = &problem->pyramid.levels[problem->judging_level].scene.geometry;
    const float *observed = problem->judging_images[0], *residual = problem->judging_images[1];
    slopes s = {0};
    for (int64_t down = 0; down < 2; down++) {
        if (row + 2 * down >= g->rows || column + 2 - 2 * down >= g->columns)
            continue;
        const int64_t i = row * g->columns + column, far = i + (down ? 2 * g->columns : 2);
        const double seen = (double)observed[far] - observed[i], gap = (double)residual[far] - residual[i];
        s.seen[down] = isfinite(gap) ? seen : 0;
        s.model[down] = isfinite(gap) ? seen - gap : 0;
    }
    return s;
}

/* Adds the strength of the model's edges in a patch, and the share of it that the image does not confirm.
 * Scatter and beam hardening change the contrast from place to place, so a patch has a gain of its own. */
static void confirm_patch(const rf_pose_problem *problem, int64_t top, int64_t left, double *edges,
                          double *missed) {
    slopes patch[PATCH * PATCH];
    double energies[PATCH * PATCH], total = 0, least = INFINITY;
    for (int i = 0; i < PATCH * PATCH; i++) {
        patch[i] = slopes_at(problem, top + i / PATCH, left + i % PATCH);
        energies[i] = patch[i].model[0] * patch[i].model[0] + patch[i].model[1] * patch[i].model[1];
        total += energies[i];
    }
    if (!(total > 0))
        return;
    for (int n = 0; n < RF_COUNT(PATCH_GAINS); n++) {
        double sum = 0;
        for (int i = 0; i < PATCH * PATCH; i++) {
            const double across = patch[i].seen[0] / PATCH_GAINS[n] - patch[i].model[0],
                         down = patch[i].seen[1] / PATCH_GAINS[n] - patch[i].model[1];
            sum += vd_min(across * across + down * down, energies[i]);
        }
        least = vd_min(least, sum);
    }
    *edges += sqrt(total);
    *missed += least / sqrt(total);
}

/* Images with a nuisance may show much that the volume lacks, so a matching is judged by the model's edges
 * alone. */
static double unconfirmed(const rf_pose_problem *problem, const rf_geometry *g) {
    double edges = 0, missed = 0;
    for (int64_t top = 0; top < g->rows; top += PATCH)
        for (int64_t left = 0; left < g->columns; left += PATCH)
            confirm_patch(problem, top, left, &edges, &missed);
    return edges > 0 ? missed / edges : 1;
}

rf_structure rf_structure_at(const rf_pose_problem *problem, rf_se3 placement) {
    const rf_geometry *g = &problem->pyramid.levels[problem->judging_level].scene.geometry;
    float *observed = problem->judging_images[0], *residual = problem->judging_images[1];
    double total = 0, variance = 0, unexplained = 0;
    bool any_view = false;
    for (int64_t view = 0; view < g->views; view++) {
        compare_view(problem, placement, view, observed, residual);
        const energy image = energy_of(observed, g->rows, g->columns),
                     left = energy_of(residual, g->rows, g->columns);
        total += image.structure;
        variance += deviation(image) * deviation(image);
        any_view = any_view || image.structure > SIGNIFICANT * deviation(image);
        const double excess = left.structure - SIGNIFICANT * deviation(left);
        if (rf_matching_any(problem->matching) && image.structure > SIGNIFICANT * deviation(image))
            unexplained = vd_max(unexplained, unconfirmed(problem, g));
        else if (excess > 0)
            unexplained = vd_max(unexplained, excess / vd_max(image.structure, excess));
    }
    return (rf_structure){!any_view && !(total > SIGNIFICANT * sqrt(variance)), unexplained};
}
