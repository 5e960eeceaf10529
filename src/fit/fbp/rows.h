/* What both methods of FBP do to a row of line integrals before they backproject it. The formulas are those
   of Kak and Slaney, Principles of Computerized Tomographic Imaging, chapter 3. */
#pragma once

#include "fit/fbp/call.h"
#include "ops/filter.h"

/* Some line integrals of one row, as the survey has corrected them. Threads may call it at once. */
void rf_fbp_read(const rf_fbp_call *call, int64_t view, int64_t row, rf_range columns, float *to);

/* Interpolates linearly across a row's NaNs. A gap at an end is filled level. */
void rf_fill_gaps(float *row, int64_t columns);

/* An object that runs past the detector is taken to fade out, or the filter would see an edge there. This
   writes so many columns beyond each end of a row. */
static inline int64_t rf_extrapolated_columns(int64_t columns) {
    return columns / 4;
}
void rf_extrapolate_row(float *row, int64_t columns);

/* Fills the filter's response, and uploads it. `work` has 2 filter->size doubles. */
void rf_design_ramp(const rf_fbp_call *call, const rf_filter *filter, double *work);
