/* A mesh and a volume: projected together, tracked through three frames, smoothed, and measured as a joint.
 */
#include "rayfit/rayfit.h"
#include "selftest/case.h"

enum { BODIES = 2, FRAMES = 3, VIEWS = 2, SIDE = 64, FRAME_PIXELS = VIEWS * SIDE * SIDE, VOXELS = 12 };

static const double VERTICES[][3] = {{15, 2, 1},  {-11, -3, 2}, {1, 12, -2},
                                     {-2, -9, 0}, {3, 1, 10},   {0, -2, -8}};
static const int32_t TRIANGLES[][3] = {{0, 2, 4}, {2, 1, 4}, {1, 3, 4}, {3, 0, 4},
                                       {2, 0, 5}, {1, 2, 5}, {3, 1, 5}, {0, 3, 5}};
static const double VECTORS[VIEWS][RF_VIEW_NUMBERS] = {{0, -400, 0, 0, 100, 0, 1, 0, 0, 0, 0, 1},
                                                       {400, 0, 0, -100, 0, 0, 0, 1, 0, 0, 0, 1}};

static int read_frame(void *all, int64_t frame, float *images) {
    memcpy(images, (const float *)all + frame * FRAME_PIXELS, sizeof(float[FRAME_PIXELS]));
    return 0;
}

static void place_bodies(double time, double poses[BODIES][16]) {
    for (int b = 0; b < BODIES; b++)
        rf_pose_compose((const double[]){0.2 + 0.03 * time, 0.1 * b, -0.3},
                        (const double[]){0.5 * time, 1, b ? -10 : 9}, (const double[]){0, 0, 0}, poses[b]);
}

static void hash_fit(rf_run *run, const rf_body_fit *fit) {
    const double numbers[] = {fit->stop, fit->unexplained, fit->opacity, fit->blur, fit->loss};
    rf_run_hash(run, numbers, sizeof numbers);
    rf_run_hash(run, fit->pose, sizeof fit->pose);
}

static rf_status track(rf_run *run, const rf_body *bodies, const rf_geometry *geometry, float *images) {
    const rf_track_options options = {.size = sizeof options,
                                      .frames = FRAMES,
                                      .views = VIEWS,
                                      .read_frame = read_frame,
                                      .user = images,
                                      .polarity = 1,
                                      .acceleration = 0.5,
                                      .angular_acceleration = 0.01};
    rf_body_fit fits[FRAMES * BODIES];
    double covariances[FRAMES * 36 * BODIES * BODIES];
    RF_CALL(run,
            rf_track_bodies(run->context, bodies, BODIES, geometry, &options, fits, covariances, run->error));
    RF_TRY(run->status);
    for (int i = 0; i < RF_COUNT(fits); i++)
        hash_fit(run, &fits[i]);
    rf_run_hash(run, covariances, sizeof covariances);
    const rf_joint joint = {.size = sizeof joint, .child = 1, .order = {2, 0, 1}};
    rf_joint_pose relative;
    RF_CALL(run, rf_joint_measure(&joint, fits, BODIES, covariances, &relative, run->error));
    RF_TRY(run->status);
    rf_run_hash(run, &relative, sizeof relative);
    return RF_OK;
}

rf_status rf_case_bodies(rf_run *run) {
    const int64_t shape[3] = {VOXELS, VOXELS, VOXELS};
    const rf_array volume = rf_run_array(run, RF_F32, 3, shape);
    const rf_array all = rf_run_array(run, RF_F32, 1, (const int64_t[]){(int64_t)FRAMES * FRAME_PIXELS});
    RF_TRY(run->status);
    for (int64_t i = 0; i < rf_array_count(&volume); i++)
        rf_array_store(&volume, i, rf_run_uniform(1, i / 4) < 0.5 ? 0.0625 : 0);
    double poses[BODIES][16];
    rf_body bodies[BODIES] = {{.size = sizeof *bodies,
                               .vertices = rf_array_dense(VERTICES, RF_F64, 2, (const int64_t[]){6, 3}),
                               .triangles = rf_array_dense(TRIANGLES, RF_I32, 2, (const int64_t[]){8, 3}),
                               .attenuation = 0.1,
                               .pose = poses[0]},
                              {.size = sizeof *bodies, .volume = volume, .pose = poses[1]}};
    rf_grid_centred(shape, (const double[]){1.5, 1.5, 1.5}, &bodies[1].grid);
    const rf_geometry geometry = {
        .beam = RF_CONE, .views = VIEWS, .rows = SIDE, .columns = SIDE, .vectors = VECTORS[0]};
    float *images = all.data;
    for (int64_t frame = 0; frame < FRAMES && run->status == RF_OK; frame++) {
        const rf_array own =
            rf_array_dense(images + frame * FRAME_PIXELS, RF_F32, 3, (const int64_t[]){VIEWS, SIDE, SIDE});
        place_bodies((double)frame, poses);
        RF_CALL(run, rf_project_bodies(run->context, bodies, BODIES, &geometry, &own, run->error));
    }
    RF_TRY(run->status);
    rf_run_hash_array(run, &all);
    for (int64_t i = 0; i < rf_array_count(&all); i++)
        images[i] = (float)(1 / (1 + images[i]) + 0.02 * rf_run_uniform(2, i));
    place_bodies(-2, poses);
    return track(run, bodies, &geometry, images);
}
