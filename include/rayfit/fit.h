/* What all iterative fits have in common. */
#ifndef RAYFIT_FIT_H
#define RAYFIT_FIT_H

#include "rayfit/status.h"

#include <stddef.h>
#include <stdint.h>

/* Among a fit's flags for what to fit of the scanner: its own choice. */
enum { RF_NUISANCE_AUTO = 256 };

/* What a fit reports after each iteration. Its pointers last until the callback returns. */
typedef struct rf_iteration {
    int64_t number;        /* from 1 */
    int64_t level;         /* of the pyramid; 0 is the full resolution. Losses compare only within a level */
    double loss, pose[16]; /* of the best candidate; a fit with no pose leaves that 0 */
    uint64_t checksum;     /* of the numbers that the iteration computed */
    double progress;       /* roughly how much of the work is done, from 0 to 1 */
    const void *state;     /* for the fit's options, to resume from here */
    size_t state_bytes;
} rf_iteration;

/* Results store these numbers in /poses/stop, so new reasons go at the end. */
typedef enum rf_stop {
    RF_CONVERGED = 0,
    RF_MAX_ITERATIONS,
    RF_NO_OVERLAP,   /* at the start, no ray of a used pixel meets the object */
    RF_BLANK_IMAGES, /* the images hold nothing but noise */
    RF_POOR_FIT,     /* the answer leaves much of the data unexplained */
    RF_UNDETERMINED, /* the data leave some direction free; the others are fitted */
    RF_STALLED,      /* no step lowers the loss, though the gradient says that one should */
    RF_AMBIGUOUS     /* a second answer fits as well */
} rf_stop;

/* "converged", "max_iterations", "no_overlap", "blank_images", "poor_fit", "undetermined", "stalled" or
   "ambiguous". */
RF_API const char *rf_stop_name(rf_stop stop);

#endif
