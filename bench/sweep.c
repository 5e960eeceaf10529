/* The clean-up of a stream of sweeps, as a library for bench/points.py. */
#include <rayfit/rayfit.h>

/* As that script lays them out. */
typedef struct row {
    float xyz[3], azimuth, distance;
    uint32_t time;
    uint16_t ring;
} row;

rf_preparer *start(const double *mount, const double *boxes, double voxel);
int64_t clean(rf_preparer *preparer, row *rows, int64_t count, const double *twist);

rf_preparer *start(const double *mount, const double *boxes, double voxel) {
    static const rf_prepare_kind kinds[] = {RF_PREPARE_ORGANISE, RF_PREPARE_TRANSFORM, RF_PREPARE_CROP,
                                            RF_PREPARE_CROP,     RF_PREPARE_UNDISTORT, RF_PREPARE_RING_FILTER,
                                            RF_PREPARE_THIN};
    rf_prepare_stage stages[7];
    for (int i = 0; i < 7; i++)
        stages[i] = rf_prepare_default(kinds[i]);
    for (int i = 0; i < 16; i++)
        stages[1].matrix[i] = mount[i];
    for (int i = 0; i < 12; i++)
        (i % 6 < 3 ? stages[2 + i / 6].low : stages[2 + i / 6].high)[i % 3] = boxes[i];
    stages[3].outside = 1;
    stages[6].voxel = voxel;
    rf_context *context = NULL;
    rf_preparer *preparer = NULL;
    rf_context_create("auto", 1, &context, NULL);
    rf_preparer_create(context, stages, voxel > 0 ? 7 : 6, &preparer, NULL);
    return preparer;
}

/* Returns the count of points that are kept. */
int64_t clean(rf_preparer *preparer, row *rows, int64_t count, const double *twist) {
    const rf_sensor_scan scan = {sizeof scan,
                                 {rows->xyz, RF_F32, 2, {count, 3}, {sizeof *rows, sizeof(float)}},
                                 {&rows->ring, RF_U16, 1, {count}, {sizeof *rows}},
                                 {&rows->azimuth, RF_F32, 1, {count}, {sizeof *rows}},
                                 {&rows->distance, RF_F32, 1, {count}, {sizeof *rows}},
                                 {&rows->time, RF_U32, 1, {count}, {sizeof *rows}}};
    const rf_odometry odometry = {sizeof odometry, rf_array_dense(twist, RF_F64, 2, (const int64_t[]){1, 7})};
    rf_prepared result = {sizeof result};
    return rf_prepare(preparer, &scan, 1, &odometry, &result, NULL) == RF_OK ? result.source.shape[0] : -1;
}
