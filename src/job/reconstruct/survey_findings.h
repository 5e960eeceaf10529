/* What a reconstruction has found out about its scan, for the log and for a run's summary. Views and columns
   count as in the file, before any selection. */
#pragma once

#include "fit/reconstruct/reconstruction.h"
#include "job/inputs/observations.h"

/* After the survey. `path` names the scan. */
void rf_note_survey(rf_scope *scope, const char *path, const rf_views *views,
                    const rf_reconstruction *reconstruction);

/* What would fit the scan better than its geometry does. It is empty if nothing would. */
rf_error rf_advice_of(const rf_views *views, const rf_reconstruction *r);

void rf_summarise_survey(rf_scope *scope, const rf_observations_input *images, const rf_views *views,
                         const rf_reconstruction *reconstruction, cJSON *summary);
