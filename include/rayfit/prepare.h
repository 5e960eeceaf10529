/* The clean-up of a laser or depth scan: a list of stages, run on one scan after another. book/src/scans.md
   has each stage's rule. Lengths are in the scan's own unit, times in seconds and angles in radians. */
#ifndef RAYFIT_PREPARE_H
#define RAYFIT_PREPARE_H

#include "rayfit/array.h"
#include "rayfit/context.h"

#include <stddef.h>

typedef enum rf_prepare_kind {
    RF_PREPARE_ORGANISE = 0,
    RF_PREPARE_TRANSFORM,
    RF_PREPARE_CROP,
    RF_PREPARE_UNDISTORT,
    RF_PREPARE_RING_FILTER,
    RF_PREPARE_CONCATENATE,
    RF_PREPARE_THIN
} rf_prepare_kind;

/* RF_MOVES_2D takes only the speed along x and the turn about z. */
typedef enum rf_movement { RF_MOVES_3D = 0, RF_MOVES_2D, RF_MOVES_NOT } rf_movement;

/* A stage reads only the fields of its kind. */
typedef struct rf_prepare_stage {
    size_t size; /* set by rf_prepare_default() */
    rf_prepare_kind kind;
    rf_movement movement;                 /* undistort, concatenate */
    double matrix[16];                    /* transform: affine, by rows */
    double low[3], high[3];               /* crop; they may be infinite */
    int64_t outside;                      /* crop: 1 keeps the outside, and 0 the inside */
    double distance_ratio, object_length; /* ring filter */
    double voxel;                         /* thin */
} rf_prepare_stage;

static inline rf_prepare_stage rf_prepare_default(rf_prepare_kind kind) {
    static rf_prepare_stage zero;
    rf_prepare_stage stage = zero;
    stage.size = sizeof stage;
    stage.kind = kind;
    stage.matrix[0] = stage.matrix[5] = stage.matrix[10] = stage.matrix[15] = 1;
    stage.distance_ratio = 1.03;
    stage.object_length = 0.05;
    return stage;
}

/* What one sensor gave. The arrays after `points` have one number a point, of any type but RF_F16, and may be
   left out where no stage needs them. */
typedef struct rf_sensor_scan {
    size_t size;     /* set it to sizeof(rf_sensor_scan) */
    rf_array points; /* (point, 3), FP32 or FP64 */
    rf_array ring;
    rf_array azimuth, distance; /* default: those of the points, before the mount */
    rf_array time;              /* after the stamp */
    double time_unit;           /* in seconds; 0 for 1e-9 if the times are integers, and otherwise 1 */
    double stamp;
    const double *mount; /* optional, 4 x 4 and affine: applied before the first stage */
} rf_sensor_scan;

/* Velocities in the moving frame, on the stamps' clock, in rising order of time. Either may be left out. */
typedef struct rf_odometry {
    size_t size;             /* set it to sizeof(rf_odometry) */
    rf_array twist;          /* (sample, 7): t, vx, vy, vz, wx, wy, wz */
    rf_array imu;            /* (sample, 4): t, wx, wy, wz */
    const double *imu_mount; /* optional, 4 x 4 and rigid: from the IMU's frame */
} rf_odometry;

/* The arrays are the preparer's, on the host, and last until its next run. */
typedef struct rf_prepared {
    size_t size;     /* set it to sizeof(rf_prepared) */
    rf_array points; /* (point, 3), FP64 */
    rf_array source; /* RF_U32: where each was, counting through all the scans; of a voxel, its first point */
    int64_t dropped; /* points that were not finite, or whose time was needed and was not */
    double stamp;    /* the oldest */
    double uncovered; /* seconds of motion for which no twist was within 0.1 s, summed over the scans */
    double duration;  /* all seconds of motion, likewise */
} rf_prepared;

typedef struct rf_preparer rf_preparer;

/* It must be destroyed before its context. */
RF_API rf_status rf_preparer_create(rf_context *context, const rf_prepare_stage *stages, int count,
                                    rf_preparer **preparer, rf_error *error);
RF_API void rf_preparer_destroy(rf_preparer *preparer);

/* Several scans need a stage that concatenates. `odometry` may be NULL. With arrays on the host, a run
   allocates only if it is larger than all before it. */
RF_API rf_status rf_prepare(rf_preparer *preparer, const rf_sensor_scan *scans, int count,
                            const rf_odometry *odometry, rf_prepared *result, rf_error *error);

#endif
