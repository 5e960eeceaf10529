/* Filtered backprojection (FBP) for a parallel beam, and FDK for a cone beam (Feldkamp, Davis and Kress,
   J. Opt. Soc. Am. A 1, 1984), for views of a flat detector on a circle about z. */
#pragma once

#include "fit/fbp/call.h"

/* Refuses a geometry to which the formulas do not apply. */
rf_status rf_fbp_check(const rf_geometry *geometry, rf_error *error);
/* The memory that rf_fbp allocates, and the detector's rows that it reads. */
rf_footprint rf_fbp_bytes(const rf_fbp_call *call);
rf_range rf_fbp_rows(const rf_fbp_call *call);
rf_status rf_fbp(const rf_fbp_call *call, rf_error *error);
