#include "io/keys.h"

#include "rayfit/geometry.h"
#include "rayfit/objective.h"

#include <string.h>

enum {
    PROJECT = 1 << RF_TASK_PROJECT,
    REGISTER = 1 << RF_TASK_REGISTER,
    RECONSTRUCT = 1 << RF_TASK_RECONSTRUCT,
    CALIBRATE = 1 << RF_TASK_CALIBRATE,
    ADJUST = 1 << RF_TASK_ADJUST,
    POSING = PROJECT | REGISTER,
    FITTING = REGISTER | RECONSTRUCT,
    IMAGING = POSING | RECONSTRUCT | CALIBRATE,
    EVERY = IMAGING | ADJUST
};

#define SIGNED .low = -1e15, .high = 1e15
#define POSITIVE .above = true, .high = 1e15
#define DIGEST                                                                                              \
    RF_TEXT, "Optional. The run is refused unless the values read have this digest. A result's /job holds " \
             "it."

const rf_key_facts rf_keys[RF_KEYS] = {
    [RF_KEY_RAYFIT] = {"rayfit", RF_WHOLE, "The version of the job format.", .required = EVERY, .low = 1,
                       .high = 1},
    [RF_KEY_TASK] = {"task", RF_CHOICE, "What to do.", .required = EVERY,
                     .choices = {"project", "register", "reconstruct", "calibrate", "adjust"}},

    [RF_KEY_VOLUME] = {"volume", RF_SECTION,
                       "The CT: a file, or the built-in object. To reconstruct: the grid.",
                       .tasks = POSING | RECONSTRUCT, .required = POSING},
    [RF_KEY_VOLUME_FILE] =
        {"volume.file", RF_TEXT,
         "An HDF5, NIfTI, MRC or TIFF file; or a folder or pattern of DICOM or TIFF slices.",
         .tasks = POSING},
    [RF_KEY_PHANTOM] =
        {"volume.phantom", RF_WHOLE,
         "In place of a file: the built-in object, 128 mm wide, with this many voxels along each axis.",
         .low = 1, .high = 2048, .tasks = POSING},
    [RF_KEY_UNITS] =
        {"volume.units", RF_CHOICE,
         "What the voxels hold. HDF5 defaults to per_mm and DICOM to hounsfield; other formats must say.",
         .choices = {"per_mm", "hounsfield"}, .tasks = POSING},
    [RF_KEY_WATER] = {"volume.water", RF_NUMBER,
                      "For hounsfield: water's attenuation per mm. Values below -1000 are air.", POSITIVE,
                      .fallback = "0.02", .tasks = POSING},
    [RF_KEY_SERIES] = {"volume.series", RF_TEXT,
                       "Where a DICOM folder has several: the series' UID, or its number in quotes.",
                       .tasks = POSING},
    [RF_KEY_VOLUME_DIGEST] = {"volume.digest", DIGEST, .tasks = POSING},
    [RF_KEY_SIZE] = {"volume.size", RF_LIST,
                     "To reconstruct: the voxels along x, y and z, centred on the origin. Default: columns, "
                     "columns, rows.",
                     .tasks = RECONSTRUCT, .low = 1, .high = RF_MAX_SIDE, .columns = 3, .whole = true},
    [RF_KEY_SPACING] = {"volume.spacing", RF_LIST,
                        "A voxel's sides in mm, or one number for all: for TIFF and MRC, and to reconstruct "
                        "(default: a pixel at the axis).",
                        POSITIVE, .columns = 3, .or_one = true},

    [RF_KEY_OBSERVATIONS] = {"observations", RF_SECTION, "The radiographs.", .tasks = FITTING | CALIBRATE,
                             .required = FITTING | CALIBRATE},
    [RF_KEY_OBSERVATIONS_FILE] =
        {"observations.file", RF_TEXT,
         "A Data Exchange, NeXus, TIFF, MRC or DICOM file; or a folder or pattern of images.",
         .required = EVERY},
    [RF_KEY_DATASET] =
        {"observations.dataset", RF_TEXT,
         "Where in the file the images are. Default: /exchange/data, or beside a NeXus image_key."},
    [RF_KEY_FLATS] = {"observations.flats", RF_TEXT,
                      "Images with nothing in the beam: a file, folder or pattern."},
    [RF_KEY_DARKS] = {"observations.darks", RF_TEXT, "Images with no beam."},
    [RF_KEY_KIND] =
        {"observations.kind", RF_CHOICE,
         "What the images hold. Default: their attribute kind, or counts where there are flats or photons.",
         .choices = {"counts", "transmission", "line_integral"}},
    [RF_KEY_PHOTONS] =
        {"observations.photons", RF_NUMBER,
         "Where there are no flats: the count in a pixel with nothing in the beam, above the dark.",
         POSITIVE},
    [RF_KEY_VIEWS] = {"observations.views", RF_LIST,
                      "Read only these views, in rising order, counted from 0.", .high = RF_MAX_VIEWS,
                      .whole = true},
    [RF_KEY_EVERY] = {"observations.every", RF_WHOLE, "Read only every so-manyth view.", .low = 1,
                      .high = RF_MAX_VIEWS},
    [RF_KEY_CROP] = {"observations.crop", RF_LIST,
                     "Read only this window: first row, rows, first column, columns.", .tasks = FITTING,
                     .high = RF_MAX_SIDE, .columns = 4, .whole = true},
    [RF_KEY_BIN] = {"observations.bin", RF_WHOLE,
                    "Merge squares of this many pixels a side. The geometry keys and photons still describe "
                    "the whole detector.",
                    .tasks = FITTING, .low = 1, .high = 256},
    [RF_KEY_OBSERVATIONS_DIGEST] = {"observations.digest", DIGEST},

    [RF_KEY_GEOMETRY] = {"geometry", RF_SECTION,
                         "The views. These keys complete and override the observation file's. To calibrate: "
                         "as they are meant to be.",
                         .tasks = IMAGING, .required = PROJECT},
    [RF_KEY_GEOMETRY_FILE] = {"geometry.file", RF_TEXT, "An observation file to take the geometry from."},
    [RF_KEY_BEAM] = {"geometry.beam", RF_CHOICE, "The shape of the beam.", .choices = {"cone", "parallel"}},
    [RF_KEY_ROWS] = {"geometry.rows", RF_WHOLE, "The detector's rows.", .low = 1, .high = RF_MAX_SIDE},
    [RF_KEY_COLUMNS] = {"geometry.columns", RF_WHOLE, "The detector's columns.", .low = 1,
                        .high = RF_MAX_SIDE},
    [RF_KEY_VECTORS] = {"geometry.vectors", RF_TABLE,
                        "For each view: the source or the ray direction, the detector's centre, u and v. In "
                        "place of the circular keys below.",
                        SIGNED, .columns = 12},
    [RF_KEY_MATRICES] =
        {"geometry.matrices", RF_TABLES,
         "For each view, from world space to (column, row, 1). The origin must be in front of the source.",
         SIGNED, .rows = 3, .columns = 4},
    [RF_KEY_CAMERAS] =
        {"geometry.cameras", RF_TEXT,
         "A file, or a pattern of files, with each view's K, R and t as XMALab and Autoscoper write them."},
    [RF_KEY_INTRINSICS] = {"geometry.intrinsics", RF_TABLES,
                           "For each view, K of the camera K (R x + t), in pixels.", SIGNED, .rows = 3,
                           .columns = 3},
    [RF_KEY_ROTATIONS] = {"geometry.rotations", RF_TABLES, "For each view, its R.", SIGNED, .rows = 3,
                          .columns = 3},
    [RF_KEY_TRANSLATIONS] = {"geometry.translations", RF_TABLE, "For each view, its t, in mm.", SIGNED,
                             .columns = 3},
    [RF_KEY_PIXEL] = {"geometry.pixel", RF_NUMBER, "The side of a pixel on the detector, in mm.", POSITIVE},
    [RF_KEY_ANGLES] = {"geometry.angles_deg", RF_LIST,
                       "Each view's angle about z. Default: the file's /exchange/theta.", SIGNED},
    [RF_KEY_ANGLES_FILE] = {"geometry.angles_file", RF_TEXT, "A text file with one angle in degrees a line."},
    [RF_KEY_ANGLES_LINE] = {"geometry.angles_line", RF_WHOLE,
                            "The line, from 1, of the first image's angle, where that file has more angles "
                            "than there are images.",
                            .low = 1, .high = 1e9},
    [RF_KEY_SOURCE_TO_AXIS] = {"geometry.source_to_axis", RF_NUMBER, "For a cone beam, in mm.", POSITIVE},
    [RF_KEY_SOURCE_TO_DETECTOR] = {"geometry.source_to_detector", RF_NUMBER, "For a cone beam, in mm.",
                                   POSITIVE},
    [RF_KEY_AXIS_COLUMN] = {"geometry.axis_column", RF_NUMBER,
                            "The column on which the axis falls. Default: (columns - 1) / 2.", SIGNED},
    [RF_KEY_GEOMETRY_DIGEST] = {"geometry.digest", DIGEST},

    [RF_KEY_POSE] =
        {"pose", RF_SECTION,
         "The pose to project at or to start from: a matrix, a rotation with a translation, or a file.",
         .tasks = POSING | CALIBRATE},
    [RF_KEY_MATRIX] = {"pose.matrix", RF_TABLE, "From object space to world space.", SIGNED, .rows = 4,
                       .columns = 4},
    [RF_KEY_ROTATION] = {"pose.rotation_deg", RF_LIST, "A rotation vector, about the volume's centre.",
                         .low = -1e6, .high = 1e6, .columns = 3, .fallback = "[0, 0, 0]"},
    [RF_KEY_TRANSLATION] = {"pose.translation", RF_LIST, "In mm, after the rotation.", SIGNED, .columns = 3,
                            .fallback = "[0, 0, 0]"},
    [RF_KEY_POSE_FILE] = {"pose.file", RF_TEXT, "An earlier result, whose /pose/matrix is taken."},
    [RF_KEY_POSE_DIGEST] = {"pose.digest", DIGEST},
    [RF_KEY_SIGMA_TRANSLATION] =
        {"pose.sigma_translation", RF_LIST,
         "A prior: the standard deviations in mm of the start along x, y and z, or one for all.",
         .tasks = REGISTER, .low = 1e-9, .high = 1e9, .columns = 3, .or_one = true},
    [RF_KEY_SIGMA_ROTATION] = {"pose.sigma_rotation_deg", RF_LIST, "The same for turns about those axes.",
                               .tasks = REGISTER, .low = 1e-9, .high = 1e9, .columns = 3, .or_one = true},

    [RF_KEY_BEADS] = {"beads", RF_SECTION, "The phantom.", .tasks = CALIBRATE, .required = CALIBRATE},
    [RF_KEY_BEADS_FILE] = {"beads.file", RF_TEXT,
                           "A CSV file with x, y and z of each bead in mm, and maybe its diameter.",
                           .required = EVERY},
    [RF_KEY_DIAMETER] = {"beads.diameter", RF_NUMBER, "In mm, where the file has none.", POSITIVE},
    [RF_KEY_BEADS_SIGMA] =
        {"beads.sigma", RF_NUMBER,
         "Refines the beads' positions, which the file gives with this standard deviation in mm.",
         .low = 1e-9, .high = 1e9},
    [RF_KEY_BEADS_DIGEST] = {"beads.digest", DIGEST},

    [RF_KEY_GRAPH] = {"graph", RF_SECTION, "The least-squares problem.", .tasks = ADJUST, .required = ADJUST},
    [RF_KEY_GRAPH_FILE] = {"graph.file", RF_TEXT,
                           "A bundle adjustment in BAL's format, or a pose graph in g2o's.",
                           .required = EVERY},
    [RF_KEY_GRAPH_LOSS] = {"graph.loss", RF_CHOICE, "The last two give less weight to outliers.",
                           .choices = {"squared", "huber", "cauchy"}, .fallback = "\"squared\""},
    [RF_KEY_GRAPH_SCALE] = {"graph.scale", RF_NUMBER,
                            "Where those two set in: in pixels for BAL, and in standard deviations for g2o.",
                            .low = 1e-15, .high = 1e15, .fallback = "1"},
    [RF_KEY_GRAPH_DIGEST] = {"graph.digest", DIGEST},

    [RF_KEY_SEQUENCE] =
        {"sequence", RF_SECTION,
         "The images are frames of a moving object. Each fit starts from the last that converged.",
         .tasks = REGISTER},
    [RF_KEY_FRAMES] = {"sequence.frames", RF_WHOLE,
                       "How many. It may be left out if the geometry has the views of just one frame.",
                       .low = 1, .high = RF_MAX_VIEWS},
    [RF_KEY_ORDER] = {"sequence.order", RF_CHOICE,
                      "Whether the images come frame after frame, or camera after camera.",
                      .choices = {"by_frame", "by_camera"}, .fallback = "\"by_frame\""},

    [RF_KEY_OBJECTIVE] = {"objective", RF_SECTION, "What the fit minimises.", .tasks = FITTING},
    [RF_KEY_LOSS] = {"objective.loss", RF_CHOICE,
                     "auto is poisson for whole counts without darks, quasi_poisson for other counts, and "
                     "otherwise gaussian. The two correlations are for registration.",
                     .choices = {"gaussian", "poisson", "quasi_poisson", "ncc", "gradient_ncc", "auto"},
                     .fallback = "\"auto\""},

    [RF_KEY_NUISANCE] = {"objective.nuisance", RF_CHOICES,
                         "What to fit for each view beside the pose. The correlations imply both.",
                         .tasks = REGISTER, .choices = {"gain", "offset"}, .fallback = "[]"},
    [RF_KEY_ROBUST] = {"objective.robust", RF_CHOICE,
                       "To register: auto gives less weight to pixels that the fitted pose cannot explain, "
                       "if there are such; on, for tools and implants, does so from the start.",
                       .choices = {"auto", "off", "on"}, .tasks = REGISTER, .fallback = "\"auto\""},

    [RF_KEY_FIT] = {"fit", RF_SECTION, "The optimiser.", .tasks = FITTING | CALIBRATE | ADJUST},
    [RF_KEY_MAX_ITERATIONS] = {"fit.max_iterations", RF_WHOLE,
                               "Over all levels of the pyramid together. Default: 200 to register, 2000 to "
                               "reconstruct, and otherwise 500.",
                               .low = 1, .high = 1e9},
    [RF_KEY_SEARCH_TURN] = {"fit.search_deg", RF_NUMBER,
                            "Widens the search to turns of this size from the start; 180 is any orientation.",
                            .tasks = REGISTER, .low = 1e-9, .high = 360},
    [RF_KEY_SEARCH_SHIFT] = {"fit.search_mm", RF_NUMBER, "Widens the search to shifts of this size.",
                             .tasks = REGISTER, .low = 1e-9, .high = 1e15},
    [RF_KEY_METHOD] = {"fit.method", RF_CHOICE, "How to reconstruct.", .tasks = RECONSTRUCT,
                       .choices = {"statistical", "fbp"}, .fallback = "\"statistical\""},
    [RF_KEY_PRIOR] =
        {"fit.prior", RF_NUMBER,
         "A factor on the prior's strength, which is set from the data: 0.5 is sharper, 2 smoother, 0 none.",
         .tasks = RECONSTRUCT, .high = 1e6, .fallback = "1"},
    [RF_KEY_FILTER] = {"fit.filter", RF_CHOICE, "For fbp, from the sharpest to the smoothest.",
                       .tasks = RECONSTRUCT, .choices = {"ramp", "shepp_logan", "cosine", "hamming", "hann"},
                       .fallback = "\"ramp\""},
    [RF_KEY_REFINE] = {"fit.refine", RF_CHOICES, "The geometry to fit with the volume.", .tasks = RECONSTRUCT,
                       .choices = {"axis", "shift", "angle", "rigid"}, .fallback = "[]"},
    [RF_KEY_MODEL] = {"fit.model", RF_CHOICE,
                      "Each view has its own source and detector, or all are one circular scan.",
                      .tasks = CALIBRATE, .choices = {"views", "circle"}, .fallback = "\"views\""},
    [RF_KEY_TOLERANCE] = {"fit.tolerance", RF_NUMBER,
                          "Converged when a step gains less than this share of the loss.", .tasks = ADJUST,
                          .high = 0.1, .fallback = "1e-6"},
    [RF_KEY_SOLVER] = {"fit.solver", RF_CHOICE,
                       "auto is direct, unless the Cholesky factor would take too long.", .tasks = ADJUST,
                       .choices = {"auto", "direct", "pcg"}, .fallback = "\"auto\""},
    [RF_KEY_COVARIANCE] = {"fit.covariance", RF_CHOICE, "Whether to store each vertex's marginal covariance.",
                           .tasks = ADJUST, .choices = {"off", "on"}, .fallback = "\"off\""},

    [RF_KEY_SIMULATE] = {"simulate", RF_SECTION, "Write Poisson counts in place of line integrals.",
                         .tasks = PROJECT},
    [RF_KEY_SIMULATE_PHOTONS] = {"simulate.photons", RF_NUMBER,
                                 "The mean count in a pixel with nothing in the beam.", .required = EVERY,
                                 .above = true, .high = RF_MAX_PHOTONS},
    /* Past 2^53, two seeds could parse as one double. */
    [RF_KEY_SEED] = {"simulate.seed", RF_WHOLE, "Chooses the noise.", .high = 0x1p53 - 1, .fallback = "0"},

    [RF_KEY_OUTPUT] = {"output", RF_TEXT, "The result file.", .fallback = "\"result.h5\""},
    [RF_KEY_EXPORT] = {"export", RF_TEXT,
                       "To reconstruct: a second file for the volume, ending in .nii, .nii.gz, .tif or "
                       ".tiff. To register: the pose as an ITK transform, ending in .tfm. To adjust: the "
                       "solved problem; by default NAME.adjusted.g2o or NAME.adjusted.txt.",
                       .tasks = FITTING | ADJUST},
};

rf_key rf_key_section(rf_key key) {
    if (!strchr(rf_keys[key].path, '.'))
        return RF_KEYS;
    while (rf_keys[key].type != RF_SECTION)
        key--;
    return key;
}

const char *rf_key_name(rf_key key) {
    const char *dot = strchr(rf_keys[key].path, '.');
    return dot ? dot + 1 : rf_keys[key].path;
}

int rf_key_choice(rf_key key, const char *word) {
    for (int i = 0; rf_keys[key].choices[i]; i++)
        if (strcmp(word, rf_keys[key].choices[i]) == 0)
            return i;
    return -1;
}
