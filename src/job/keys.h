/* The keys of a job. This one table feeds the parser, the defaults, the JSON Schema and, through that, the
   manual. */
#pragma once

#include "io/quantities.h"

#include <stdbool.h>

typedef enum rf_key {
    RF_KEY_RAYFIT,
    RF_KEY_TASK,
    RF_KEY_VOLUME,
    RF_KEY_VOLUME_FILE,
    RF_KEY_PHANTOM,
    RF_KEY_UNITS,
    RF_KEY_WATER,
    RF_KEY_SERIES,
    RF_KEY_VOLUME_DIGEST,
    RF_KEY_SIZE,
    RF_KEY_SPACING,
    RF_KEY_LABEL_MAP,
    RF_KEY_CENTRE,
    RF_KEY_SAMPLE_DIAMETER,
    RF_KEY_OBSERVATIONS,
    RF_KEY_OBSERVATIONS_FILE,
    RF_KEY_DATASET,
    RF_KEY_FLATS,
    RF_KEY_DARKS,
    RF_KEY_MASK,
    RF_KEY_AUTO_MASK,
    RF_KEY_KIND,
    RF_KEY_PHOTONS,
    RF_KEY_TRANSPOSE,
    RF_KEY_VIEWS,
    RF_KEY_EVERY,
    RF_KEY_CROP,
    RF_KEY_BIN,
    RF_KEY_OBSERVATIONS_DIGEST,
    RF_KEY_GEOMETRY,
    RF_KEY_GEOMETRY_FILE,
    RF_KEY_BEAM,
    RF_KEY_DETECTOR,
    RF_KEY_ROWS,
    RF_KEY_COLUMNS,
    RF_KEY_VECTORS,
    RF_KEY_MATRICES,
    RF_KEY_CAMERAS,
    RF_KEY_INTRINSICS,
    RF_KEY_ROTATIONS,
    RF_KEY_TRANSLATIONS,
    RF_KEY_PIXEL, /* the circular keys run from here */
    RF_KEY_ANGLES,
    RF_KEY_ANGLE_RANGE,
    RF_KEY_ANGLES_FILE,
    RF_KEY_ANGLES_LINE,
    RF_KEY_SOURCE_TO_AXIS,
    RF_KEY_SOURCE_TO_DETECTOR,
    RF_KEY_AXIS_COLUMN,
    RF_KEY_CENTRAL_ROW,
    RF_KEY_ROLL, /* to here */
    RF_KEY_GEOMETRY_SIGMA_TRANSLATION,
    RF_KEY_GEOMETRY_SIGMA_ROTATION,
    RF_KEY_GEOMETRY_DIGEST,
    RF_KEY_POSE,
    RF_KEY_MATRIX,
    RF_KEY_ROTATION,
    RF_KEY_TRANSLATION,
    RF_KEY_POSE_FILE,
    RF_KEY_INVERT,
    RF_KEY_POSE_PRIOR,
    RF_KEY_POSE_DIGEST,
    RF_KEY_SIGMA_TRANSLATION,
    RF_KEY_SIGMA_ROTATION,
    RF_KEY_BODIES,
    RF_KEY_BODY_NAME,
    RF_KEY_BODY_MESH,
    RF_KEY_BODY_MATERIAL,
    RF_KEY_BODY_DENSITY,
    RF_KEY_BODY_ATTENUATION,
    RF_KEY_BODY_VOLUME,
    RF_KEY_BODY_LABELS,
    RF_KEY_BODY_HOUNSFIELD,
    RF_KEY_BODY_POSE,
    RF_KEY_LANDMARKS,
    RF_KEY_BODY_SEARCH_TURN,
    RF_KEY_BODY_SEARCH_SHIFT,
    RF_KEY_BODY_FIXED,
    RF_KEY_BODY_DIGEST,
    RF_KEY_JOINTS,
    RF_KEY_JOINT_NAME,
    RF_KEY_JOINT_PARENT,
    RF_KEY_JOINT_CHILD,
    RF_KEY_JOINT_PARENT_AXES,
    RF_KEY_JOINT_CHILD_AXES,
    RF_KEY_JOINT_ORDER,
    RF_KEY_BEADS,
    RF_KEY_BEADS_FILE,
    RF_KEY_DIAMETER,
    RF_KEY_BEADS_SIGMA,
    RF_KEY_BEADS_DIGEST,
    RF_KEY_GRAPH,
    RF_KEY_GRAPH_FILE,
    RF_KEY_GRAPH_LOSS,
    RF_KEY_GRAPH_SCALE,
    RF_KEY_GRAPH_DIGEST,
    RF_KEY_POINTS,
    RF_KEY_MOVING,
    RF_KEY_FIXED,
    RF_KEY_LEVEL,
    RF_KEY_RADIUS,
    RF_KEY_VOXEL,
    RF_KEY_POINTS_METHOD,
    RF_KEY_POINTS_SCALE,
    RF_KEY_POINTS_SEARCH,
    RF_KEY_POINTS_DIGEST,
    RF_KEY_SCANS,
    RF_KEY_SCAN_FILE,
    RF_KEY_STAMP,
    RF_KEY_TIME_UNIT,
    RF_KEY_MOUNT,
    RF_KEY_SCAN_DIGEST,
    RF_KEY_MOTION,
    RF_KEY_TWIST,
    RF_KEY_TWIST_FILE,
    RF_KEY_IMU,
    RF_KEY_IMU_FILE,
    RF_KEY_IMU_MOUNT,
    RF_KEY_MOTION_DIGEST,
    RF_KEY_STAGES,
    RF_KEY_STAGE,
    RF_KEY_STAGE_MATRIX,
    RF_KEY_LOW,
    RF_KEY_HIGH,
    RF_KEY_KEEP,
    RF_KEY_MOVEMENT,
    RF_KEY_DISTANCE_RATIO,
    RF_KEY_OBJECT_LENGTH,
    RF_KEY_STAGE_VOXEL,
    RF_KEY_SEQUENCE,
    RF_KEY_FRAMES,
    RF_KEY_ORDER,
    RF_KEY_ACCELERATION,
    RF_KEY_ANGULAR_ACCELERATION,
    RF_KEY_OBJECTIVE,
    RF_KEY_LOSS,
    RF_KEY_NUISANCE,
    RF_KEY_ROBUST,
    RF_KEY_FIT,
    RF_KEY_MAX_ITERATIONS,
    RF_KEY_SEARCH_TURN,
    RF_KEY_SEARCH_SHIFT,
    RF_KEY_METHOD,
    RF_KEY_PRIOR,
    RF_KEY_FILTER,
    RF_KEY_REFINE,
    RF_KEY_MODEL,
    RF_KEY_TOLERANCE,
    RF_KEY_SOLVER,
    RF_KEY_COVARIANCE,
    RF_KEY_PHYSICS,
    RF_KEY_ENERGIES,
    RF_KEY_WEIGHTS,
    RF_KEY_SPECTRUM_FILE,
    RF_KEY_KVP,
    RF_KEY_ANODE_ANGLE,
    RF_KEY_FILTERS,
    RF_KEY_FILTER_NAME,
    RF_KEY_FILTER_THICKNESS,
    RF_KEY_FILTER_DENSITY,
    RF_KEY_PHYSICS_DETECTOR,
    RF_KEY_MATERIALS,
    RF_KEY_MATERIAL_NAME,
    RF_KEY_MATERIAL_DENSITY,
    RF_KEY_REFERENCE_ENERGY,
    RF_KEY_RAYS,
    RF_KEY_BLUR,
    RF_KEY_SCATTER,
    RF_KEY_SCATTER_AMPLITUDE,
    RF_KEY_SCATTER_SIGMA,
    RF_KEY_PROPAGATION,
    RF_KEY_DELTA_BETA,
    RF_KEY_PHYSICS_DIGEST,
    RF_KEY_SIMULATE,
    RF_KEY_SIMULATE_PHOTONS,
    RF_KEY_SEED,
    RF_KEY_PLAN,
    RF_KEY_PLAN_PHOTONS,
    RF_KEY_PLAN_VIEWS,
    RF_KEY_TARGETS,
    RF_KEY_TAKEN,
    RF_KEY_ALLOW_UNCONVERGED,
    RF_KEY_OUTPUT, /* a result does not store the keys from here on */
    RF_KEY_EXPORT,
    RF_KEY_EXPORT_SLICES,
    RF_KEY_EXPORT_TRANSFORMS,
    RF_KEY_EXPORT_BITS,
    RF_KEY_EXPORT_WINDOW,
    RF_KEY_ENCODING,
    RF_KEY_SCHEMA,
    RF_KEYS
} rf_key;

/* The choices of some keys, in the table's order. The others follow the enums of the code that takes them. */
typedef enum rf_task_name {
    RF_TASK_PROJECT,
    RF_TASK_REGISTER,
    RF_TASK_RECONSTRUCT,
    RF_TASK_CALIBRATE,
    RF_TASK_ADJUST,
    RF_TASK_ALIGN,
    RF_TASK_PREPARE,
    RF_TASK_PLAN
} rf_task_name;
enum { RF_LOSS_AUTO = 5 };

typedef enum rf_key_type {
    RF_SECTION,
    RF_SECTIONS, /* a list of them */
    RF_TEXT,
    RF_CHOICE,
    RF_CHOICES, /* a list of any of them */
    RF_NUMBER,
    RF_WHOLE,
    RF_LIST,
    RF_TABLE,
    RF_TABLES /* a list of tables */
} rf_key_type;

/* Of the names of bodies and joints. */
#define RF_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
enum { RF_MAX_NAME_LENGTH = 48 };

enum { RF_BY_FRAME, RF_BY_CAMERA };

typedef struct rf_key_spec {
    const char *path; /* "section.name"; a section may lie in another */
    rf_key_type type;
    const char *help;
    unsigned tasks;    /* a bit for each task that takes it; 0 for all. A section's hold for its keys */
    unsigned required; /* the tasks that need it, where its section is there */
    const char *choices[10];
    double low, high;     /* of every number */
    bool above;           /* `low` itself is excluded */
    int rows, columns;    /* of a list or table; 0 for any length */
    const char *fallback; /* the default as JSON, where it is a constant */
    bool whole;           /* of a list: its numbers are whole */
    bool or_one;          /* of a list: one number may replace all */
    bool or_auto;         /* of a list of choices: the string "auto" may replace it */
    bool input;           /* it names files, whose values are under their section's digest */
    rf_key like;          /* of a section in a list's item: the job's section whose keys it takes; or 0 */
    rf_key unless;        /* of a required key: another that may take its place; or 0 */
    rf_key needs;         /* a key of the job without which it has no meaning; or 0 */
} rf_key_spec;

static inline bool rf_key_is_whole(const rf_key_spec *facts) {
    return facts->type == RF_WHOLE || facts->whole;
}

extern const rf_key_spec rf_keys[RF_KEYS];

static inline bool rf_key_has_members(rf_key key) {
    return rf_keys[key].type <= RF_SECTIONS;
}

/* The section that holds a key, or RF_KEYS at the top; and the key's own name. */
rf_key rf_key_section(rf_key key);
const char *rf_key_name(rf_key key);

/* The index of a word among a key's choices, or -1. */
int rf_key_choice(rf_key key, const char *word);
