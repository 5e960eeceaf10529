/* A job's keys, read from JSON and checked against the table. Defaults are filled in as they are used, so
   that what a result stores is exactly what decided it. */
#pragma once

#include "io/json.h"
#include "io/sha.h"
#include "job/keys.h"

#include <string.h>

typedef struct rf_job {
    rf_scope *scope;
    const char *path;
    const cJSON *value[RF_KEYS]; /* NULL where there is none */
    unsigned task_bit;           /* as in rf_key_spec.tasks; 0 until the task is known */
    cJSON *filled;               /* owns the values that were set after reading */
    bool is_item;                /* of a list of sections; `filled` is then that item itself */
    const cJSON *given;          /* the whole job as it was read */
    int64_t text_bytes;          /* of the text that it was read from */
} rf_job;

/* job_file.c */

rf_status rf_job_read(rf_scope *scope, const char *path, rf_job *job);

/* One of a list of sections, as a job that has its keys alone. What is set there is set in the whole. */
rf_job rf_job_item(const rf_job *job, rf_key key, int index);

/* A section in such an item, as a job that has the keys of the section that it is like. */
rf_job rf_job_inner_section(const rf_job *item, rf_key key);

/* job_values.c */

static inline bool rf_job_has(const rf_job *job, rf_key key) {
    return job->value[key];
}

/* For keys that have a value. */
static inline double rf_job_number(const rf_job *job, rf_key key) {
    return cJSON_GetNumberValue(job->value[key]);
}
static inline const char *rf_job_text(const rf_job *job, rf_key key) {
    return cJSON_GetStringValue(job->value[key]);
}
static inline int rf_job_choice(const rf_job *job, rf_key key) {
    return rf_key_choice(key, rf_job_text(job, key));
}
/* A bit for each choice in a list of them. */
unsigned rf_job_choices(const rf_job *job, rf_key key);
static inline int64_t rf_job_length(const rf_job *job, rf_key key) {
    return rf_json_length(job->value[key]);
}
/* Copies a list, or a table by rows. One number that stands for a list is repeated. */
void rf_job_numbers(const rf_job *job, rf_key key, double *numbers);
/* A file's name from the job's folder; NULL when out of memory. */
const char *rf_job_file(const rf_job *job, rf_key key);

/* For keys that may have none. */
static inline double rf_job_number_or(const rf_job *job, rf_key key, double fallback) {
    return rf_job_has(job, key) ? rf_job_number(job, key) : fallback;
}
static inline void rf_job_numbers_if_given(const rf_job *job, rf_key key, double *numbers) {
    if (rf_job_has(job, key))
        rf_job_numbers(job, key, numbers);
}
static inline bool rf_job_is_on(const rf_job *job, rf_key key) {
    return rf_job_has(job, key) && strcmp(rf_job_text(job, key), "on") == 0;
}

/* These give a key with no value the table's default, or this one. */
rf_status rf_job_fill(rf_job *job, rf_key key);
rf_status rf_job_fill_number(rf_job *job, rf_key key, double number);

rf_status rf_job_set_number(rf_job *job, rf_key key, double number);
rf_status rf_job_set_numbers(rf_job *job, rf_key key, const double *numbers, int count);
rf_status rf_job_set_text(rf_job *job, rf_key key, const char *text);
static inline rf_status rf_job_set_choice(rf_job *job, rf_key key, int choice) {
    return rf_job_set_text(job, key, rf_keys[key].choices[choice]);
}
/* Leaves a key with no value, so that the result does not store it. */
static inline void rf_job_forget(rf_job *job, rf_key key) {
    job->value[key] = NULL;
}

/* Pins an input: stores its digest under a key, or refuses it if the job has another digest there. */
rf_status rf_job_pin(rf_job *job, rf_key key, const char *file, rf_sha *sha);

/* Refuses two keys that exclude each other. */
rf_status rf_job_refuse_pair(rf_job *job, rf_key a, rf_key b);
/* Refuses a key that has no meaning without another. */
rf_status rf_job_refuse_without(rf_job *job, rf_key key, rf_key needed);

#define RF_JOB_REFUSE(job, ...) \
    rf_scope_prefix_error((job)->scope, RF_REFUSE((job)->scope->error, __VA_ARGS__), (job)->path)

/* job_print.c */

/* The job as a result stores it: in the table's order, without the names of its outputs. The caller owns the
   tree, which refers to the job's values, and the scope owns the text. */
cJSON *rf_job_settings(const rf_job *job);
rf_status rf_job_print(const rf_job *job, const char **text);

/* The most memory that the job's JSON takes, with so many printed copies. It leaves out the few defaults that
   are filled in outside lists, so that it does not grow after a plan has relied on it. */
int64_t rf_job_bytes(const rf_job *job, int texts);
