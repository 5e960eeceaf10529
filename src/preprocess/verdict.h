/* Whether a scan agrees with its geometry, and if not, what would agree better. book/src/reconstruction.md
   has the rules. */
#pragma once

#include "preprocess/axis_search.h"
#include "rayfit/fit.h"

typedef enum rf_misfit {
    RF_MISFIT_NONE,
    RF_MISFIT_NO_BEAM,
    RF_MISFIT_ONE_SIDE,     /* `value` is the angle that the views span, in degrees */
    RF_MISFIT_UNEXPLAINED,  /* and no better geometry was found */
    RF_MISFIT_AXIS,         /* `value` is how many columns it should move */
    RF_MISFIT_SLIGHT_AXIS,  /* the same, by so little that the run succeeds */
    RF_MISFIT_STRAYED_AXIS, /* the same, from before a refinement that has gone elsewhere */
    RF_MISFIT_UNSEEN_AXIS,  /* it was to be refined, but the images do not show it */
    RF_MISFIT_DIRECTION,
    RF_MISFIT_FAN,         /* the beam is said to be parallel */
    RF_MISFIT_ANGLE_SCALE, /* `value` is the factor that the angles need */
    RF_MISFIT_ORDER,
    RF_MISFIT_TRANSPOSED
} rf_misfit;

typedef struct rf_verdict {
    rf_misfit misfit;
    double value;
    double unexplained; /* the fraction of the structure; NaN where it could not be measured */
    bool is_circle;     /* and so was tested against alternative geometries */
} rf_verdict;

/* Before the reconstruction. `tests` is NULL unless they have started. What the fit will `refine` is allowed
   to be wrong. */
rf_verdict rf_check_scan_geometry(const rf_scan *scan, rf_circle_tests *tests, unsigned refine);

/* After a statistical fit, from the fraction of the line integrals' variance that is left in its residuals.
   `wide`: the object runs past the detector. `tolerance_factor` scales what may be left. */
void rf_check_fit_residuals(rf_verdict *verdict, double unexplained, bool wide, double tolerance_factor);

/* RF_CONVERGED if nothing is wrong. */
rf_stop rf_verdict_stop(const rf_verdict *verdict);

/* Where the axis is wrong: the column that fits better. */
double rf_verdict_better_axis(const rf_verdict *verdict, const rf_geometry *geometry);

/* Says what is wrong and what to try. `better_axis` is the column to name for a wrong axis. */
void rf_verdict_explain(const rf_verdict *verdict, double better_axis, rf_error *text);
