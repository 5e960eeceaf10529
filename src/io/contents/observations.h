/* What a file of observations holds: the images, and whatever flats, darks and geometry come with them. */
#pragma once

#include "io/contents/scanner.h"
#include "io/quantities.h"
#include "io/stack.h"

/* RF_MASK is the file's own mask. RF_JOB_MASK is one that a job adds, and no reader fills it. */
enum { RF_DATA, RF_FLATS, RF_DARKS, RF_MASK, RF_WEIGHTS, RF_JOB_MASK, RF_OBSERVATION_STACKS };

/* A view is stored as four vectors: the source or the rays' direction, and the detector's centre and steps.
 */
enum { RF_STORED_VIEW_NUMBERS = 12 };

/* In degrees or radians. A larger value is taken for damage. */
#define RF_MAX_STORED_ANGLE 1e12

typedef struct rf_observation_file {
    const char *path; /* NULL for no file */
    rf_stack stacks[RF_OBSERVATION_STACKS];
    int kind; /* an rf_kind, or -1 if the file does not say */
    int beam; /* an rf_beam, or -1 */

    double *theta; /* the angles as stored, or NULL */
    int64_t theta_count;
    const char *theta_units; /* as stored, or NULL */
    const char *theta_name;  /* for messages */
    double pixel;            /* in mm, or 0 */
    rf_scanner_record scanner;

    double *vectors; /* as stored, or NULL */
    int64_t vector_count;
    double detector[2];   /* the rows and columns that a calibration holds for, or 0 */
    bool curved_detector; /* the file says that its vectors are for one */

    /* Of clinical radiographs. */
    bool about_isocentre;     /* the vectors are in the patient's LPS axes, with the isocentre at 0 */
    const char *why_no_views; /* a message that names the field that it lacks for them, or NULL */
    bool has_unusable_flats;  /* which were dropped, with a note */
    bool is_logarithmic;      /* the values are line integrals, but for a gain and an offset */
} rf_observation_file;

/* As in Data Exchange: "data", "data_white", ... */
extern const char *const rf_observation_stack_names[RF_OBSERVATION_STACKS];

/* Refuses the stack of this index if its shape does not fit the images'. Beside one image, its rows are left
 * for rf_observation_file_settle_sinogram to check. */
rf_status rf_observation_file_check_shape(rf_scope *scope, const rf_observation_file *file, int index);

/* Gives the file flats, darks or a mask from another file, and checks their shape. They are taken to be
   stored as the images are, so they are mirrored with them. */
rf_status rf_observation_file_adopt(rf_scope *scope, rf_observation_file *file, int index,
                                    const rf_stack *stack);

/* One image with a row for each of `angles` is a sinogram: its rows become views, and those of its flats,
   darks, mask and weights become frames. Any other file stays as it is. `angles` is 0 if their number is not
   known. */
rf_status rf_observation_file_settle_sinogram(rf_scope *scope, rf_observation_file *file, int64_t angles);

/* Takes theta and its units from an HDF5 data set. */
rf_status rf_observation_file_read_theta(rf_scope *scope, const rf_dataset *set, rf_observation_file *file);

/* Theta in degrees, in new memory that the scope owns. */
rf_status rf_observation_file_angles(rf_scope *scope, const rf_observation_file *file, double **degrees);

/* Adds the geometry, and the stacks that have been read. */
void rf_observation_file_digest(rf_sha *sha, const rf_observation_file *file);
