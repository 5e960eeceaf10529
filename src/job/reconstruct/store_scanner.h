/* Writes /nuisance: what a reconstruction has found of its scanner, with the standard deviations. */
#pragma once

#include "job/result.h"
#include "preprocess/corrections.h"

/* `air` is the survey's. */
rf_status rf_store_scanner(const rf_corrections *corrections, const rf_geometry *geometry, double air,
                           rf_result *result);
