/* Aligns two clouds: ICP from the start, a global search if that fits badly, the covariance and a verdict.
   Where the surfaces can slide on each other, the pose stays at the start. */
#include "fit/align/align.h"

#include "base/fpmode.h"
#include "fit/align/covariance.h"
#include "fit/align/global_search.h"
#include "fit/align/icp.h"
#include "pose/placement.h"
#include "rayfit/pose.h"

/* A fit is poor if less than this fraction of the matched points agree with the fixed surface. */
static const double MIN_AGREEING_OF_MATCHED = 0.4;
/* It is also poor if less than this fraction of all points agree. */
static const double MIN_AGREEING_OF_ALL = 0.1;
/* Below this fraction of all points, the global search may do better. */
static const double SEARCH_BELOW_AGREEING = 0.6;
/* Its pose wins only if this many times as many points agree. Between equals, the start decides. */
static const double SEARCH_MARGIN = 1.02;

/* A refit may find other directions undetermined, and is then repeated, at most so often. */
enum { MAX_SLIDING_REFITS = 3 };

/* A scale this near to 1 is that of a rotation which was typed with few decimals. */
static const double RIGID_SCALE_TOLERANCE = 1e-4;
/* Outside this range, a matrix is not taken as scaled, and so is refused as not rigid. */
static const double MIN_SCALE = 1e-15, MAX_SCALE = 1e15;

/* The defaults. The smaller cloud's size is so many radii, and at least so many voxels, and a radius is at
   least so many voxels. Smaller voxels keep more detail, and take longer. */
static const double RADII_PER_SIZE = 2, VOXELS_PER_SIZE = 20, VOXELS_PER_RADIUS = 4;
/* Clouds of up to so many points are quick anyway, and get a voxel that only removes repeated points. */
enum { SMALL_CLOUD_POINTS = 10000 };
static const double SMALL_CLOUD_VOXELS_PER_SIZE = 4096;

rf_status rf_similarity_read(const double *matrix, rf_sim3 *pose, rf_error *error) {
    *pose = (rf_sim3){.q = {.w = 1}, .s = 1};
    if (!matrix)
        return RF_OK;
    const m3 block = m3_set(matrix, 4);
    double sum_of_squares = 0;
    for (int row = 0; row < 3; row++)
        sum_of_squares += v3_dot(block.row[row], block.row[row]);
    double scale = sqrt(sum_of_squares / 3);
    if (!(fabs(scale - 1) > RIGID_SCALE_TOLERANCE && scale > MIN_SCALE && scale < MAX_SCALE))
        scale = 1;

    double rigid[16];
    memcpy(rigid, matrix, sizeof rigid);
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            rigid[4 * row + column] /= scale;
    RF_TRY(rf_pose_check(rigid, error));
    const rf_se3 motion = rf_placement_from_pose(rigid, v3_zero());
    *pose = (rf_sim3){.t = motion.t, .q = motion.q, .s = scale};
    return RF_OK;
}

/* Keeps three bits of the mantissa, so that a default reads well in a stored job. */
static double round_down(double x) {
    return vd_from_bits(vd_bits(x) & 0xFFFE000000000000U);
}

void rf_align_choose_defaults(const rf_cloud *moving, const rf_cloud *fixed, rf_align_options *options) {
    const double start_scale = options->start ? v3_norm(v3_set(options->start)) : 1;
    const double size = vd_min(moving->spread * start_scale, fixed->spread);
    if (options->radius == 0)
        options->radius = round_down(size / RADII_PER_SIZE);
    if (options->voxel != 0)
        return;
    if (rf_max(moving->finite_count, fixed->finite_count) <= SMALL_CLOUD_POINTS)
        options->voxel = round_down(size / SMALL_CLOUD_VOXELS_PER_SIZE);
    else
        options->voxel = round_down(vd_min(options->radius / VOXELS_PER_RADIUS, size / VOXELS_PER_SIZE));
}

int64_t rf_align_bytes(int64_t moving_count, int64_t fixed_count) {
    const int64_t unthinned_surfaces = 128 * (moving_count + fixed_count);
    const int64_t neighbours = 176 * rf_max(moving_count, fixed_count);
    const int64_t global_search = 12 << 20;
    return unthinned_surfaces + neighbours + global_search;
}

typedef struct alignment {
    rf_context *context;
    const rf_align_options *options;
    rf_normalisation normalisation;
    rf_surface moving, fixed;
    rf_icp icp;
} alignment;

static rf_status prepare(alignment *fit, rf_error *error) {
    const rf_normalisation *normalisation = &fit->normalisation;
    const double voxel = fit->options->voxel;
    RF_TRY(rf_surface_create(fit->context, normalisation->moving, normalisation->moving->spread,
                             voxel / normalisation->start_scale, &fit->moving, error));
    RF_TRY(rf_surface_create(fit->context, normalisation->fixed, normalisation->unit, voxel, &fit->fixed,
                             error));
    return rf_icp_create(fit->context, fit->options, normalisation, &fit->moving, &fit->fixed, &fit->icp,
                         error);
}

static double agreeing_points(const rf_icp_estimate *estimate) {
    return estimate->sums.terms[RF_PAIR_AGREEMENT];
}

static bool needs_search(const alignment *fit, const rf_icp_estimate *estimate) {
    if (fit->options->search == RF_SEARCH_AUTO)
        return agreeing_points(estimate) < SEARCH_BELOW_AGREEING * (double)fit->moving.count;
    return fit->options->search == RF_SEARCH_ON;
}

/* Replaces `best` by the fit from the global search's pose, if that is clearly better. */
static rf_status try_global_search(alignment *fit, rf_icp_estimate *best, bool *replaced, rf_error *error) {
    const rf_global_search search = {.context = fit->context,
                                     .normalisation = &fit->normalisation,
                                     .moving = &fit->moving,
                                     .fixed = &fit->fixed,
                                     .voxel = fit->options->voxel,
                                     .fits_scale = fit->icp.dof == RF_SIMILARITY_DOF};
    rf_sim3 pose = {.t = best->pose.t, .q = best->pose.q, .s = 1};
    RF_TRY(rf_global_search_run(&search, &pose, error));
    rf_icp_estimate found = rf_icp_start_near(&fit->icp, pose);
    RF_TRY(rf_icp_run(&fit->icp, &found, error));
    *replaced = agreeing_points(&found) > SEARCH_MARGIN * agreeing_points(best);
    if (*replaced) {
        *best = found;
        return RF_OK;
    }
    /* The covariance needs the answer's matches, and the history ends with the answer. */
    rf_icp_match(&fit->icp, best);
    return rf_icp_report(&fit->icp, RF_ICP_ALL_PAIRS, best, error);
}

static rf_stop verdict(const rf_icp_estimate *estimate, const rf_alignment *result) {
    const double matched_points = estimate->sums.terms[RF_PAIR_FOUND];
    if (matched_points == 0)
        return RF_NO_OVERLAP;
    if (agreeing_points(estimate) / matched_points < MIN_AGREEING_OF_MATCHED ||
        result->agreeing < MIN_AGREEING_OF_ALL)
        return RF_POOR_FIT;
    if (result->undetermined_count > 0)
        return RF_UNDETERMINED;
    return estimate->converged ? RF_CONVERGED : RF_MAX_ITERATIONS;
}

/* The covariance, the figures and the verdict of the estimate that ICP matched last. The covariance and the
   undetermined directions are still in normalised coordinates. */
static rf_status assess(alignment *fit, const rf_icp_estimate *estimate, rf_alignment *result,
                        rf_error *error) {
    const double *terms = estimate->sums.terms;
    const double unit = fit->normalisation.unit;
    *result = (rf_alignment){.size = sizeof *result,
                             .loss = terms[RF_PAIR_LOSS] * unit * unit,
                             .matched = terms[RF_PAIR_FOUND] / (double)fit->moving.count,
                             .agreeing = agreeing_points(estimate) / (double)fit->moving.count};
    if (terms[RF_PAIR_FOUND] > 0)
        result->residual = rf_icp_residual_sigma(&fit->icp, &estimate->sums) * unit;
    RF_TRY(rf_align_covariance(&fit->icp.matchers[RF_ICP_ALL_PAIRS], estimate->pose, fit->icp.dof, result,
                               error));
    result->stop = verdict(estimate, result);
    return RF_OK;
}

/* Noise in the normals pushes a fit along its undetermined directions, and the global search picks any place
   along them. So the pose slides back towards the start, and is fitted again in the other directions. That is
   the answer if the surfaces still agree and slide there. */
static rf_status undo_sliding(alignment *fit, rf_sim3 start, rf_icp_estimate *best, rf_alignment *result,
                              rf_error *error) {
    rf_icp *icp = &fit->icp;
    for (int i = 0; i < MAX_SLIDING_REFITS && result->undetermined_count != icp->forbidden.count; i++) {
        icp->forbidden = (rf_sliding){.count = result->undetermined_count, .pivot = best->pose.t};
        memcpy(icp->forbidden.twists, result->undetermined, sizeof icp->forbidden.twists);
        rf_icp_estimate refit = rf_icp_start_far(icp, rf_sliding_return(&icp->forbidden, best->pose, start));
        RF_TRY(rf_icp_run(icp, &refit, error));
        rf_alignment refit_result;
        RF_TRY(assess(fit, &refit, &refit_result, error));
        if (refit_result.stop != RF_UNDETERMINED)
            return rf_icp_report(icp, RF_ICP_ALL_PAIRS, best, error); /* the history ends with the answer */
        *best = refit;
        *result = refit_result;
    }
    return RF_OK;
}

static int64_t dropped_points(const rf_cloud *cloud) {
    return cloud->points.shape[0] - cloud->finite_count;
}

static rf_status run(alignment *fit, rf_sim3 start, rf_alignment *result, rf_error *error) {
    RF_TRY(prepare(fit, error));
    rf_icp_estimate best = rf_icp_start_far(&fit->icp, start);
    RF_TRY(rf_icp_run(&fit->icp, &best, error));
    bool from_search = false;
    if (needs_search(fit, &best))
        RF_TRY(try_global_search(fit, &best, &from_search, error));

    rf_alignment answer;
    RF_TRY(assess(fit, &best, &answer, error));
    if (answer.stop != RF_NO_OVERLAP)
        RF_TRY(undo_sliding(fit, start, &best, &answer, error));
    answer.iterations = fit->icp.iterations;
    answer.searched = from_search;
    answer.dropped = dropped_points(fit->normalisation.moving) + dropped_points(fit->normalisation.fixed);
    rf_denormalise_result(&fit->normalisation, best.pose, &answer);
    *result = answer;
    return RF_OK;
}

rf_status rf_align_clouds(rf_context *context, const rf_cloud *moving, const rf_cloud *fixed,
                          rf_align_options options, rf_alignment *result, rf_error *error) {
    rf_sim3 start;
    RF_TRY(rf_similarity_read(options.start, &start, error));
    rf_align_choose_defaults(moving, fixed, &options);
    alignment fit = {
        .context = context, .options = &options, .normalisation = rf_normalisation_of(moving, fixed, start)};
    const rf_status status = run(&fit, rf_normalise_start(&fit.normalisation, start), result, error);
    rf_icp_destroy(&fit.icp);
    rf_surface_destroy(context, &fit.moving);
    rf_surface_destroy(context, &fit.fixed);
    return rf_context_finish(context, status, error);
}

static const char MOVING_NAME[] = "the moving cloud", FIXED_NAME[] = "the fixed cloud";

static rf_status check_options(const rf_align_options *options, rf_error *error) {
    if (options->size != sizeof *options || (unsigned)options->method > RF_ALIGN_PLANE ||
        (unsigned)options->search > RF_SEARCH_ON || options->max_iterations < 1)
        return RF_REFUSE(error, "start the options from rf_align_default, and give a known method and "
                                "search, and 1 or more iterations");
    if (!(options->radius >= 0 && options->voxel >= 0 && isfinite(options->voxel)))
        return RF_REFUSE(
            error, "the radius is %g and the voxel %g, but they must be positive, or 0 to have them chosen",
            options->radius, options->voxel);
    return RF_OK;
}

static rf_status check_points(const rf_array *points, const char *name, rf_error *error) {
    RF_TRY(rf_check_cloud(points, name, RF_REAL_TYPES, RF_INPUT, error));
    const rf_array shape = {.rank = 2, .shape = {points->shape[0], 3}};
    return rf_array_check(points, name, RF_REAL_TYPES, RF_INPUT, &shape, error);
}

static rf_status read_cloud(rf_device_copies *copies, rf_array points, const char *name, rf_cloud *cloud,
                            rf_error *error) {
    rf_copy_input_to_host(copies, &points);
    RF_TRY(rf_device_copies_status(copies, error));
    return rf_cloud_measure(&points, name, cloud, error);
}

static rf_status align_arrays(rf_context *context, rf_array moving_points, rf_array fixed_points,
                              const rf_align_options *options, rf_alignment *result, rf_error *error) {
    if (!context || !result || result->size != sizeof *result)
        return RF_REFUSE(error,
                         "an alignment needs a context, and a result whose size is sizeof(rf_alignment)");
    RF_TRY(check_options(options, error));
    RF_TRY(check_points(&moving_points, MOVING_NAME, error));
    RF_TRY(check_points(&fixed_points, FIXED_NAME, error));

    rf_device_copies copies = {.context = context};
    rf_cloud moving, fixed;
    rf_status status = read_cloud(&copies, moving_points, MOVING_NAME, &moving, error);
    if (status == RF_OK)
        status = read_cloud(&copies, fixed_points, FIXED_NAME, &fixed, error);
    if (status == RF_OK)
        status = rf_align_clouds(context, &moving, &fixed, *options, result, error);
    return rf_device_copies_finish(&copies, status, error);
}

rf_status rf_align(rf_context *context, const rf_array *moving, const rf_array *fixed,
                   const rf_align_options *options, rf_alignment *result, rf_error *error) {
    const rf_align_options defaults = rf_align_default();
    const rf_array missing = {0};
    const fenv_t mode = rf_fp_enter();
    const rf_status status = align_arrays(context, moving ? *moving : missing, fixed ? *fixed : missing,
                                          options ? options : &defaults, result, error);
    rf_fp_leave(&mode);
    return status;
}
