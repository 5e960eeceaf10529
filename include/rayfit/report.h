/* What a job, a comparison or a self-test found, for people and for programs. */
#ifndef RAYFIT_REPORT_H
#define RAYFIT_REPORT_H

#include "rayfit/status.h"

/* Calls that make one take `rf_report **`, and leave NULL there when they fail. */
typedef struct rf_report rf_report;

/* 0 for a fit that did not converge, or for a mismatch. */
RF_API int rf_report_passed(const rf_report *report);

/* Lines of text, whose wording may change, and one JSON object, whose keys stay. The report owns both. */
RF_API const char *rf_report_text(const rf_report *report);
RF_API const char *rf_report_json(const rf_report *report);

RF_API void rf_report_destroy(rf_report *report);

#endif
