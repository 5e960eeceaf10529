#include "fit/align/covariance.h"

#include "numeric/eigen.h"
#include "solve/covariance.h"

#include <stdlib.h>

enum { MAX_DOF = RF_SIMILARITY_DOF };

/* Fewer patches allow for correlation over longer distances, and make B itself noisier. */
enum { PATCHES = 96, MIN_PATCH_PAIRS = 4 };

/* A direction is determined if its curvature exceeds what chance could give. That is this fraction of the
   pairs' total weight, plus this many standard deviations of what noise in the normals gives. */
static const double MIN_CURVATURE = 1e-5, CHANCE_SIGMAS = 2;
/* A second test, which only confirms the first, needs just this fraction of that. */
static const double CONFIRMING_FRACTION = 0.5;

/* New matches are taken to leave at least this fraction of the curvature, which limits how far they can widen
   the covariance. */
static const double MIN_CURVATURE_RATIO = 0.05;

/* The variance that stands for "unknown", in normalised lengths. */
static const double UNDETERMINED_VARIANCE = 1e6;
/* The variance of a sample's position from rounding to FP32, in normalised lengths. */
static const double ROUNDING_VARIANCE = 1e-15;

typedef struct patch_sums {
    int dof;
    double hessian[MAX_DOF * MAX_DOF];          /* H, dof x dof */
    double gradient_scatter[MAX_DOF * MAX_DOF]; /* B, dof x dof */
    double weight;                              /* of all pairs, along their normals */
    double normal_mismatch;                     /* the weighted squared sines between the pairs' normals */
    double pairs;
} patch_sums;

/* H multiplies the derivative along one cloud's normal by that along the other's. Noise in the normals is
   independent, and so adds no curvature on average. */
static void add_pair(const rf_pairs *pair, double squared_scale, patch_sums *sums, double *patch_gradient) {
    const int n = sums->dof;
    const double cosine = v3_dot(pair->moving_normal, pair->fixed_normal);
    const double weight =
        pair->weight * v3_dot(pair->fixed_normal, m3_apply(pair->metric, pair->fixed_normal));
    const v3 by_gap =
        v3_scale(pair->weight, m3_apply(pair->metric, pair->residual)); /* the loss's derivative */
    const double by_distance = v3_dot(by_gap, pair->fixed_normal);
    /* The second derivative of Cauchy's loss. It is halved, as H adds the product and its transpose. */
    const double curvature = weight - 2 * by_distance * by_distance / squared_scale;
    const double half_curvature = (cosine < 0 ? -0.5 : 0.5) * curvature;

    double along_moving[MAX_DOF], along_fixed[MAX_DOF];
    for (int i = 0; i < n; i++) {
        patch_gradient[i] += v3_dot(by_gap, pair->columns[i]);
        along_moving[i] = half_curvature * v3_dot(pair->moving_normal, pair->columns[i]);
        along_fixed[i] = v3_dot(pair->fixed_normal, pair->columns[i]);
    }
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++)
            sums->hessian[row * n + column] +=
                along_moving[row] * along_fixed[column] + along_moving[column] * along_fixed[row];
    sums->weight += weight;
    sums->normal_mismatch += weight * (1 - cosine * cosine);
    sums->pairs++;
}

/* A patch is a run of matched pairs, as samples are in spatial order. `matches` are on the host. */
static patch_sums sum_patches(const rf_matcher *matcher, const int32_t *matches, int dof, bool point_to_plane,
                              double squared_scale) {
    rf_trial_similarity trial = matcher->trials[0];
    trial.cauchy_scale_squared = squared_scale;
    rf_pair_arguments on_host = matcher->kernel;
    on_host.moving = matcher->settings.moving->samples;
    on_host.fixed = matcher->settings.fixed->samples;
    on_host.chosen = matcher->chosen;
    on_host.trials = &trial;
    on_host.matches = matches;
    on_host.planar = point_to_plane;

    const double patch_pairs = vd_max(matcher->sums[0].terms[RF_PAIR_FOUND] / PATCHES, MIN_PATCH_PAIRS);
    patch_sums sums = {.dof = dof};
    double patches = 0;
    int64_t next = 0;
    while (next < matcher->pair_count) {
        double gradient[MAX_DOF] = {0};
        const double patch_end = sums.pairs + patch_pairs;
        for (; next < matcher->pair_count && sums.pairs < patch_end; next++) {
            if (matches[next] < 0)
                continue;
            const rf_pairs pair = rf_pairs_at(&on_host, (rf_site){.column = next, .index = next, .count = 1});
            add_pair(&pair, squared_scale, &sums, gradient);
        }
        rf_outer_product_add(dof, gradient, 1, sums.gradient_scatter);
        patches++;
    }
    const double correction = rf_sandwich_small_sample_factor(patches, dof);
    for (int i = 0; i < dof * dof; i++)
        sums.gradient_scatter[i] *= correction;
    return sums;
}

/* Whether the curvature along a unit vector is over a fraction of what chance could give. The samples that
   give one normal count as one draw. */
static bool is_curved(const patch_sums *sums, const double *direction, double fraction) {
    const double relative_sigma = sqrt(RF_NORMAL_NEIGHBOURS / vd_max(sums->pairs, RF_NORMAL_NEIGHBOURS));
    const double chance =
        MIN_CURVATURE * sums->weight + CHANCE_SIGMAS * sums->normal_mismatch * relative_sigma;
    double curvature = 0;
    for (int row = 0; row < sums->dof; row++)
        for (int column = 0; column < sums->dof; column++)
            curvature += direction[row] * sums->hessian[row * sums->dof + column] * direction[column];
    return curvature > fraction * chance;
}

/* The eigenvectors of H, dof x dof. */
typedef struct principal_axes {
    double directions[MAX_DOF * MAX_DOF];
    double curvatures[MAX_DOF];
    bool determined[MAX_DOF];
    int determined_count;
} principal_axes;

static principal_axes find_axes(const patch_sums *sums, const patch_sums *confirming) {
    principal_axes axes = {0};
    double hessian[MAX_DOF * MAX_DOF];
    memcpy(hessian, sums->hessian, sizeof hessian);
    rf_eigen_symmetric(sums->dof, hessian, axes.curvatures, axes.directions);
    for (long k = 0; k < sums->dof; k++) {
        const double *direction = axes.directions + k * sums->dof;
        axes.determined[k] =
            is_curved(sums, direction, 1) && is_curved(confirming, direction, CONFIRMING_FRACTION);
        if (axes.determined[k])
            axes.determined_count++;
    }
    return axes;
}

/* Where the noise is as large as the gaps between samples, a point finds a nearer match as it moves, and the
   loss is flatter than H says. This measures the ratio, by a central difference of the gradient with new
   matches. Its step mixes all determined directions, and moves the points by about half the scale of the
   loss. */
static double measure_curvature_ratio(rf_matcher *matcher, rf_sim3 pose, const patch_sums *sums,
                                      const principal_axes *axes) {
    if (axes->determined_count == 0)
        return 1;
    const int n = sums->dof;
    const double squared_scale = matcher->trials[0].cauchy_scale_squared;
    const double predicted = sums->weight * squared_scale / 4; /* step' H step */
    double step[MAX_DOF] = {0};
    for (long k = 0; k < n; k++) {
        if (!axes->determined[k])
            continue;
        const double length = sqrt(predicted / axes->curvatures[k] / axes->determined_count);
        for (int i = 0; i < n; i++)
            step[i] += axes->directions[k * n + i] * length;
    }
    double measured = 0;
    for (int side = 0; side < 2; side++) {
        rf_matcher_set_trial(matcher, 0, rf_similarity_step(pose, step), squared_scale);
        rf_matcher_run(matcher, 1, RF_FIND_MATCHES);
        for (int i = 0; i < n; i++) {
            measured += step[i] * matcher->sums[0].terms[RF_PAIR_GRADIENT + i] / 2;
            step[i] = -step[i];
        }
    }
    return vd_clamp(measured / predicted, MIN_CURVATURE_RATIO, 1);
}

static void store_covariance(const patch_sums *sums, const principal_axes *axes, double curvature_ratio,
                             rf_alignment *result) {
    const int n = sums->dof;
    double covariance[MAX_DOF * MAX_DOF] = {0};
    double determined_axes[MAX_DOF * MAX_DOF] = {0};
    double curvatures[MAX_DOF];
    for (long k = 0; k < n; k++) {
        const double *direction = axes->directions + k * n;
        if (axes->determined[k]) {
            memcpy(determined_axes + k * n, direction, (size_t)n * sizeof *direction);
            curvatures[k] = curvature_ratio * axes->curvatures[k];
        } else {
            memcpy(result->undetermined[result->undetermined_count++], direction,
                   (size_t)n * sizeof *direction);
            rf_outer_product_add(n, direction, UNDETERMINED_VARIANCE, covariance);
            curvatures[k] = 1;
        }
    }
    const rf_sandwich sandwich = {.count = n,
                                  .axes = determined_axes,
                                  .curvatures = curvatures,
                                  .gradient_scatter = sums->gradient_scatter};
    double work[RF_SANDWICH_WORK_DOUBLES(MAX_DOF)];
    rf_sandwich_add(&sandwich, 0, covariance, work);

    for (long row = 0; row < n; row++) {
        memcpy(result->covariance[row], covariance + row * n, (size_t)n * sizeof *covariance);
        result->covariance[row][row] += ROUNDING_VARIANCE;
    }
}

rf_status rf_align_covariance(rf_matcher *matcher, rf_sim3 pose, int dof, rf_alignment *result,
                              rf_error *error) {
    int32_t *matches = rf_alloc(matcher->pair_count, sizeof *matches);
    if (!matches)
        return RF_OUT_OF_MEMORY(error, "the matches");
    rf_backend_copy(matcher->context, matches, matcher->kernel.matches,
                    matcher->pair_count * (int64_t)sizeof *matches);
    const bool point_to_plane = matcher->settings.point_to_plane;
    const patch_sums sums =
        sum_patches(matcher, matches, dof, point_to_plane, matcher->trials[0].cauchy_scale_squared);
    /* Generalised ICP favours pairs whose normals agree, also by chance, and so sees shape in a noisy plane.
       The point-to-plane metric does not. */
    const patch_sums confirming =
        point_to_plane ? sums : sum_patches(matcher, matches, dof, true, matcher->kernel.across);
    free(matches);

    const principal_axes axes = find_axes(&sums, &confirming);
    store_covariance(&sums, &axes, measure_curvature_ratio(matcher, pose, &sums, &axes), result);
    return RF_OK;
}
