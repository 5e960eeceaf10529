/* What both methods of FBP do to a row of line integrals before they backproject it. The formulas are those
   of Kak and Slaney, Principles of Computerized Tomographic Imaging, chapter 3. */
#pragma once

#include "fit/fbp/call.h"
#include "ops/filter.h"

/* Some line integrals of one row, as the survey has corrected them. Threads may call it at once. */
void rf_fbp_read(const rf_fbp_call *call, int64_t view, int64_t row, rf_range columns, float *to);

/* Makes a whole row of those ready for the filter: fills its gaps, smooths starved rays, and takes out the
   hardening. */
void rf_fbp_complete_row(const rf_fbp_call *call, float *row);

/* An object that runs past the detector must be continued, or the filter would see an edge there. It is taken
   to be a cylinder about the axis if its diameter is known, and otherwise to fade out. The first function
   gives the most columns that the second writes beyond each end of a row. */
int64_t rf_extrapolated_columns(const rf_fbp_call *call);
void rf_extrapolate_row(const rf_fbp_call *call, const rf_view *view, float *row);

/* Fills the filter's response, and uploads it. `work` has 2 filter->size doubles. */
void rf_design_ramp(const rf_fbp_call *call, const rf_filter *filter, double *work);
