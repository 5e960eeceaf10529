/* Why two results differ. Findings come in the order in which they explain one another: damage, numerics,
   inputs, settings, the first iteration, and then the arrays. */
#pragma once

#include "io/json.h"
#include "job/result.h"

typedef struct rf_comparison {
    rf_scope *scope;
    const char *names[2]; /* of the two sides, for messages */
    cJSON *findings;      /* objects with at least cause, where, message and fatal */
    bool failed;          /* some finding is fatal */
    bool digests_differ;
    bool uses_tolerance; /* the numerics versions differ, and the caller has given a tolerance */
    int later_side;      /* then, the one with the higher version */
} rf_comparison;

/* compare.c */

rf_status rf_comparison_start(rf_scope *scope, const char *first, const char *second,
                              rf_comparison *comparison);

/* Adds a finding and returns it, for more keys; or NULL when out of memory. One that is not fatal is a note.
 */
cJSON *rf_comparison_add(rf_comparison *comparison, bool fatal, const char *cause, const char *where,
                         const char *format, ...) RF_PRINTF(5, 6);

const char *rf_finding_cause(const cJSON *finding);
const char *rf_finding_message(const cJSON *finding);
bool rf_finding_is_fatal(const cJSON *finding);

/* Writes the verdict and the findings into the scope's report, and into `summary`. */
void rf_comparison_report(const rf_comparison *comparison, const char *subject, cJSON *summary);

/* compare_jobs.c */

/* Takes two texts as /job holds them. */
rf_status rf_compare_jobs(rf_comparison *comparison, const char *first, const char *second);

/* compare_results.c */

/* Finds damage. */
rf_status rf_compare_intact(rf_comparison *comparison, const rf_result *stored);
/* Finds all else. The first must be stored; the digest is the second's. */
rf_status rf_compare_results(rf_comparison *comparison, const rf_result *first, const rf_result *second,
                             rf_digest *digest);
