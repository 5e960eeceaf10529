/* Projects each view with its derivatives, and sums its information on the host. */
#include "fit/plan/information.h"

#include "base/alloc.h"
#include "base/fpmode.h"
#include "geometry/view.h"
#include "model/view_model.h"
#include "ops/operator.h"
#include "ops/projector_call.h"
#include "rayfit/register.h"
#include "solve/normal_equations.h"

#include <stdlib.h>

enum { POSE = RF_POSE_PARAMETERS, IMAGES = 1 + POSE };
enum { MAX_UNKNOWNS = RF_CURVE_TERMS + RF_SCATTER_TERMS + RF_SHADING_TERMS + POSE };
/* Bands of rows are summed on their own, and then in their order, so that threads change no bit. */
enum { BANDS = 32 };
/* Views are projected together up to about so many pixels, as each pass reads the whole volume. */
enum { GROUP_PIXELS = 1 << 20 };
static const unsigned KNOWN_NUISANCES =
    RF_NUISANCE_AUTO | RF_NUISANCE_GAIN | RF_NUISANCE_OFFSET | RF_NUISANCE_RESPONSE | RF_NUISANCE_SCATTER;

typedef struct view_sums {
    const rf_information_call *call;
    int64_t group_views;
    rf_pose_renderer renderer;
    /* In the back end's memory. */
    void *projector;
    float *backend_images;
    /* On the host. */
    float *images; /* (depth or derivative, view, row, column) */
    double *bands;
    /* Of the view that is being summed. */
    const float *depths;
    int64_t image_pitch;
    rf_view_model model;
    int unknowns;
} view_sums;

static void lay_out(view_sums *s, rf_arena *host, rf_arena *arena) {
    const rf_information_call *call = s->call;
    rf_scene group = call->scene;
    const int64_t pixels = group.geometry.rows * group.geometry.columns;
    s->group_views = call->physics ? 1 : rf_max(rf_min(GROUP_PIXELS / pixels, group.geometry.views), 1);
    group.geometry.views = s->group_views;
    s->projector = rf_arena_take(arena, rf_operator_bytes(call->context, &group, RF_FORWARD), 1);
    s->images = rf_arena_take(host, IMAGES * s->group_views * pixels, sizeof(float));
    s->backend_images = call->context->device
                            ? rf_arena_take(arena, IMAGES * s->group_views * pixels, sizeof(float))
                            : s->images;
    s->bands = rf_arena_take(host, BANDS, sizeof(double[MAX_UNKNOWNS][MAX_UNKNOWNS]));
}

static rf_footprint own_bytes(const rf_information_call *call) {
    rf_arena host = {0}, arena = {0};
    lay_out(&(view_sums){.call = call}, &host, &arena);
    return (rf_footprint){.host = host.used, .backend = arena.used};
}

rf_footprint rf_information_bytes(const rf_information_call *call) {
    rf_footprint bytes = own_bytes(call);
    if (call->physics)
        bytes.backend += rf_pose_renderer_bytes(call->physics, &call->scene);
    return bytes;
}

/* Scatter, and shading in proportion to the transmission. */
static int add_fields(const rf_legendre *down, const rf_legendre *across, double transmission,
                      double *sample) {
    int count = 0;
    for (int degree = 0; degree <= RF_SCATTER_DEGREE; degree++)
        for (int i = 0; i <= degree; i++) {
            const double term = down->of_degree[i] * across->of_degree[degree - i];
            sample[count++] = term;
            if (degree > 0 && degree <= RF_SHADING_DEGREE)
                sample[count++] = term * transmission;
        }
    return count;
}

/* The transmission's derivatives by the nuisances of model/view_model.h. Returns their count. */
static int sample_nuisances(const view_sums *s, int64_t row, int64_t column, double depth,
                            double transmission, double *sample) {
    const unsigned flags = s->call->nuisance;
    int count = 0;
    if (flags & RF_NUISANCE_RESPONSE) {
        const rf_curve_basis basis = rf_curve_basis_at(&s->model.knots, depth);
        count = RF_CURVE_TERMS;
        memset(sample, 0, sizeof(double[RF_CURVE_TERMS]));
        memcpy(sample + basis.first_term, basis.weights, sizeof basis.weights);
    } else if (flags) {
        sample[count++] = depth * transmission;
        if (flags & (RF_NUISANCE_GAIN | RF_NUISANCE_SCATTER))
            sample[count++] = transmission;
        if (flags & RF_NUISANCE_OFFSET)
            sample[count++] = 1;
    }
    if (!(flags & RF_NUISANCE_SCATTER))
        return count;
    const rf_legendre down = rf_view_legendre(&s->model, RF_DOWN, (double)row + 0.5);
    const rf_legendre across = rf_view_legendre(&s->model, RF_ACROSS, (double)column + 0.5);
    return count + add_fields(&down, &across, transmission, sample + count);
}

/* The lower triangle. A ray that passes fewer photons than any source gives has no say. */
static void sum_band(void *argument, int64_t band) {
    static const double OPAQUE = 1e-15;
    const view_sums *s = argument;
    const rf_geometry *g = &s->call->scene.geometry;
    const int64_t count = s->unknowns;
    double *sums = s->bands + band * count * count;
    memset(sums, 0, (size_t)(count * count) * sizeof *sums);
    for (int64_t i = g->rows * band / BANDS * g->columns; i < g->rows * (band + 1) / BANDS * g->columns;
         i++) {
        const double transmission = rf_transmission(s->depths[i]);
        if (transmission < OPAQUE)
            continue;
        double sample[MAX_UNKNOWNS];
        const int nuisances =
            sample_nuisances(s, i / g->columns, i % g->columns, s->depths[i], transmission, sample);
        for (int n = 0; n < POSE; n++)
            sample[nuisances + n] = -transmission * s->depths[(1 + n) * s->image_pitch + i];
        for (int64_t row = 0; row < nuisances + POSE; row++) {
            const double weighted = sample[row] / transmission;
            for (int64_t k = 0; k <= row; k++)
                sums[row * count + k] += weighted * sample[k];
        }
    }
}

static void sum_view(view_sums *s, double information[POSE * POSE]) {
    const rf_geometry *g = &s->call->scene.geometry;
    s->model = rf_view_model_plain(g->rows, g->columns);
    s->model.knots = rf_curve_knots_for(s->depths, g->rows * g->columns);
    const int nuisances = sample_nuisances(s, 0, 0, 0, 1, (double[MAX_UNKNOWNS]){0});
    const int64_t count = s->unknowns = nuisances + POSE;
    rf_pool_run(s->call->context->pool, BANDS, sum_band, s);
    double *total = s->bands;
    for (int64_t row = 0; row < count; row++)
        for (int64_t k = 0; k <= row; k++) {
            for (int64_t band = 1; band < BANDS; band++)
                total[row * count + k] += s->bands[(band * count + row) * count + k];
            total[k * count + row] = total[row * count + k];
        }
    bool is_free[MAX_UNKNOWNS];
    for (int k = 0; k < MAX_UNKNOWNS; k++)
        is_free[k] = true;
    double gradient[MAX_UNKNOWNS] = {0}, work[MAX_UNKNOWNS];
    (void)rf_normal_equations_eliminate(
        &(rf_normal_equations){.count = s->unknowns, .gradient = gradient, .hessian = total}, nuisances,
        is_free, work);
    /* An integrating detector's variance is larger by its photons' mean gain. */
    const double variance = s->call->physics ? s->call->physics->spectrum.mean_gain : 1;
    for (int64_t row = 0; row < POSE; row++)
        for (int64_t k = 0; k <= row; k++)
            information[row * POSE + k] = information[k * POSE + row] =
                total[(nuisances + row) * count + nuisances + k] / variance;
}

static void project_group(view_sums *s, int64_t first, int64_t count) {
    const rf_information_call *call = s->call;
    rf_scene scene = call->scene;
    scene.geometry = rf_geometry_part(scene.geometry, first, count);
    const int64_t pixels = s->image_pitch = rf_geometry_pixels(&scene.geometry);
    if (call->physics) {
        rf_pose_renderer_run(&s->renderer, s->projector, &scene, call->trial, s->backend_images);
    } else {
        rf_project_call pass = {.scene = &scene,
                                .batch = rf_batch_of_one(&call->trial),
                                .ignores_faults = true,
                                .images = rf_array_dense(s->backend_images, RF_F32, 1, &pixels)};
        for (int n = 0; n < POSE; n++)
            pass.derivative[n] = rf_array_dense(s->backend_images + (1 + n) * pixels, RF_F32, 1, &pixels);
        (void)rf_operator_forward(call->context, s->projector, &pass);
    }
    if (call->context->device)
        rf_backend_copy(call->context, s->images, s->backend_images,
                        IMAGES * pixels * (int64_t)sizeof(float));
}

static rf_status sum_views(view_sums *s, double *informations, rf_error *error) {
    const rf_information_call *call = s->call;
    const rf_geometry *g = &call->scene.geometry;
    if (call->physics)
        RF_TRY(rf_pose_renderer_create(call->context, call->physics, &call->scene, &s->renderer, error));
    for (int64_t view = 0; view < g->views; view++) {
        if (view % s->group_views == 0)
            project_group(s, view, rf_min(s->group_views, g->views - view));
        s->depths = s->images + view % s->group_views * g->rows * g->columns;
        double *information = informations + view * POSE * POSE;
        sum_view(s, information);
        for (int i = 0; i < POSE * POSE; i++)
            if (!isfinite(information[i]))
                return RF_FAIL(error, RF_BAD_RESULT,
                               "the information of view %s is not finite: the volume holds NaN, infinity or "
                               "values far below 0",
                               rf_count_label(view).text);
        if (call->report)
            RF_TRY(call->report(call->user, (double)(view + 1) / (double)g->views));
    }
    return RF_OK;
}

rf_status rf_view_informations(const rf_information_call *call, double *informations, rf_error *error) {
    const rf_footprint bytes = own_bytes(call);
    rf_arena host = {.base = rf_alloc(bytes.host, 1)},
             arena = {.base = rf_backend_alloc(call->context, bytes.backend)};
    view_sums s = {.call = call};
    lay_out(&s, &host, &arena);
    const rf_status status = host.base && arena.base ? sum_views(&s, informations, error)
                                                     : RF_OUT_OF_MEMORY(error, "the views' information");
    rf_pose_renderer_destroy(&s.renderer);
    free(host.base);
    rf_backend_free(call->context, arena.base);
    return status;
}

static rf_status run_public_call(rf_projector_call *c, uint32_t nuisance, double *information,
                                 rf_error *error) {
    if (!information || c->batch.rank > 0)
        return RF_REFUSE(error, "the information needs a place, and one volume at one pose");
    if (nuisance & ~KNOWN_NUISANCES)
        return RF_REFUSE(error, "the nuisances must be those of a registration");
    RF_TRY(rf_projector_call_select(c, 0, error));
    const rf_information_call call = {
        .context = c->projector->context, .scene = c->scene, .trial = c->trials[0], .nuisance = nuisance};
    return rf_view_informations(&call, information, error);
}

rf_status rf_pose_information(rf_projector *projector, const rf_array *volume, const double *pose,
                              uint32_t nuisance, double *information, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_batch batch = rf_single_batch(volume, pose);
    rf_projector_call call;
    rf_status status = rf_projector_call_start(&call, projector, &batch, RF_INPUT, error);
    if (status == RF_OK)
        status = run_public_call(&call, nuisance, information, error);
    status = rf_projector_call_finish(&call, status, error);
    rf_fp_leave(&mode);
    return status;
}
