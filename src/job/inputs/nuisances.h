/* The key "objective.nuisance", which two tasks share. Its choices are in the order of the RF_NUISANCE_
 * flags. */
#pragma once

#include "job/job_file.h"
#include "rayfit/fit.h"

/* Refuses a choice that is not among the task's `own` flags. */
static inline rf_status rf_nuisances_read(rf_job *job, unsigned own, unsigned *flags) {
    *flags = RF_NUISANCE_AUTO;
    RF_TRY(rf_job_fill(job, RF_KEY_NUISANCE));
    if (cJSON_IsString(job->value[RF_KEY_NUISANCE]))
        return RF_OK;
    *flags = rf_job_choices(job, RF_KEY_NUISANCE);
    const char *const *names = rf_keys[RF_KEY_NUISANCE].choices;
    for (unsigned i = 0; names[i]; i++)
        if (*flags & ~own & 1U << i)
            return RF_JOB_REFUSE(job, "\"objective.nuisance\" has \"%s\", which the task \"%s\" does not fit",
                                 names[i], rf_job_text(job, RF_KEY_TASK));
    return RF_OK;
}
