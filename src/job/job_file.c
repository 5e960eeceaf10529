/* Reads a job's text, and finds the key of each of its members. */
#include "job/job_file.h"

#include "base/alloc.h"
#include "base/size.h"
#include "io/memory.h"
#include "job/key_checks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Room for the vectors of 100,000 views. More belong in a file. */
enum { MOST_JOB_BYTES = 32 << 20 };

/* The caller frees the text. */
static rf_status read_text(rf_scope *scope, const char *path, char **text, size_t *length) {
    /* A pipe has no size. Only the pages that it fills are ever touched. */
    struct stat facts;
    const bool sized = stat(path, &facts) == 0 && facts.st_size > 0 && S_ISREG(facts.st_mode);
    /* One byte more shows that a job is too long. */
    const int64_t capacity = 1 + (sized ? rf_min(facts.st_size, MOST_JOB_BYTES) : MOST_JOB_BYTES);
    if (sized && capacity > RF_SMALL_BYTES)
        RF_TRY(rf_memory_check_limit(scope, capacity, rf_memory_before_plan(scope), "its text"));
    *text = rf_alloc(capacity + 1, 1);
    if (!*text)
        return RF_OUT_OF_MEMORY(scope->error, "the job's text");
    FILE *file = fopen(path, "rbe");
    if (!file)
        return RF_REFUSE(scope->error, "cannot read it: %s", strerror(errno));
    *length = fread(*text, 1, (size_t)capacity, file);
    const int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return RF_FAIL(scope->error, RF_SYSTEM, "cannot read it: %s", strerror(failure));
    if (*length >= 4 && memcmp(*text, "\x89HDF", 4) == 0)
        return RF_REFUSE(scope->error,
                         "it is an HDF5 file, but a job is JSON; \"rayfit inspect\" shows what it holds");
    if (*length > MOST_JOB_BYTES)
        return RF_REFUSE(scope->error, "a job may have at most %d MiB; put long lists in a geometry file",
                         MOST_JOB_BYTES >> 20);
    (*text)[*length] = 0;
    return RF_OK;
}

/* RF_KEYS if there is none. */
static rf_key find_key(rf_key section, const char *name) {
    for (rf_key key = 0; key < RF_KEYS; key++)
        if (rf_key_section(key) == section && strcmp(name, rf_key_name(key)) == 0)
            return key;
    return RF_KEYS;
}

/* `section` is RF_KEYS for the top level. */
static rf_status read_members(rf_job *job, rf_key section, const cJSON *object) {
    rf_error *error = job->scope->error;
    for (const cJSON *member = object->child; member; member = member->next) {
        const rf_key key = find_key(section, member->string);
        if (key == RF_KEYS)
            return rf_key_refuse_unknown(section, member->string, job->task_bit, error);
        if (job->value[key])
            return RF_REFUSE(error, "the key \"%s\" is repeated; keep one", rf_keys[key].path);
        RF_TRY(rf_key_check_value(key, member, error));
        job->value[key] = member;
    }
    return RF_OK;
}

/* Refuses a key that the task does not take, or one that it needs in a section that is there. */
static rf_status check_presence(const rf_job *job, rf_key key, bool section_is_given) {
    const rf_key_spec *facts = &rf_keys[key];
    if (job->value[key] && facts->tasks && !(facts->tasks & job->task_bit))
        return RF_REFUSE(job->scope->error, "the task \"%s\" takes no \"%s\"; remove it",
                         rf_job_text(job, RF_KEY_TASK), facts->path);
    if (job->value[key] && facts->needs && !job->is_item && !job->value[facts->needs])
        return RF_REFUSE(job->scope->error, "\"%s\" has no meaning without \"%s\"", facts->path,
                         rf_keys[facts->needs].path);
    const bool is_replaced = facts->unless && job->value[facts->unless];
    if (!job->value[key] && (facts->required & job->task_bit) && section_is_given && !is_replaced)
        return RF_REFUSE(job->scope->error, "the key \"%s\" is missing. %s", facts->path, facts->help);
    return RF_OK;
}

static rf_status read_item(const rf_job *job, rf_key list, cJSON *object, rf_job *item) {
    *item = (rf_job){
        .scope = job->scope, .path = job->path, .task_bit = job->task_bit, .filled = object, .is_item = true};
    item->value[RF_KEY_TASK] = job->value[RF_KEY_TASK];
    RF_TRY(read_members(item, list, object));
    for (rf_key key = list + 1; key < RF_KEYS && rf_key_section(key) == list; key++)
        RF_TRY(check_presence(item, key, true));
    return RF_OK;
}

rf_job rf_job_item(const rf_job *job, rf_key key, int index) {
    rf_job item;
    (void)read_item(job, key, cJSON_GetArrayItem(job->value[key], index), &item); /* it has passed once */
    return item;
}

static rf_status read_inner_section(const rf_job *item, rf_key key, rf_job *section) {
    /* Defaults are filled into the item's own tree. */
    return read_item(item, rf_keys[key].like,
                     cJSON_GetObjectItemCaseSensitive(item->filled, rf_key_name(key)), section);
}

rf_job rf_job_inner_section(const rf_job *item, rf_key key) {
    rf_job section;
    (void)read_inner_section(item, key, &section); /* it has passed once */
    return section;
}

static rf_status check_item(const rf_job *job, rf_key list, cJSON *object) {
    rf_job item, section;
    RF_TRY(read_item(job, list, object, &item));
    for (rf_key key = list + 1; key < RF_KEYS && rf_key_section(key) == list; key++)
        if (item.value[key] && rf_keys[key].like)
            RF_TRY(read_inner_section(&item, key, &section));
    return RF_OK;
}

static rf_status check_items(const rf_job *job, rf_key list) {
    int index = 0;
    for (cJSON *object = job->value[list]->child; object; object = object->next) {
        if (check_item(job, list, object) != RF_OK) {
            rf_error_prepend(job->scope->error, "%s[%d]: ", rf_keys[list].path, index);
            return RF_BAD_INPUT;
        }
        index++;
    }
    return RF_OK;
}

/* In a job for a later version, these two explain all that is unknown, so they are checked first. */
static rf_status read_version_and_task(rf_job *job, const cJSON *root) {
    const cJSON *version = cJSON_GetObjectItemCaseSensitive(root, rf_keys[RF_KEY_RAYFIT].path);
    const cJSON *task = cJSON_GetObjectItemCaseSensitive(root, rf_keys[RF_KEY_TASK].path);
    if (version)
        RF_TRY(rf_key_check_value(RF_KEY_RAYFIT, version, job->scope->error));
    if (task) {
        RF_TRY(rf_key_check_value(RF_KEY_TASK, task, job->scope->error));
        job->task_bit = 1U << (unsigned)rf_max(rf_key_choice(RF_KEY_TASK, task->valuestring), 0);
    }
    return RF_OK;
}

static rf_status read_keys(rf_job *job, const cJSON *root) {
    rf_error *error = job->scope->error;
    if (!cJSON_IsObject(root))
        return RF_REFUSE(error,
                         "a job is a JSON object, such as {\"rayfit\": 1, \"task\": \"register\", ...}");
    RF_TRY(read_version_and_task(job, root));
    RF_TRY(read_members(job, RF_KEYS, root));
    if (!rf_job_has(job, RF_KEY_RAYFIT) || !rf_job_has(job, RF_KEY_TASK))
        return RF_REFUSE(error, "the key \"%s\" is missing; a job starts {\"rayfit\": 1, \"task\": ...",
                         rf_job_has(job, RF_KEY_RAYFIT) ? "task" : "rayfit");
    for (rf_key key = 0; key < RF_KEYS; key++) {
        const rf_key_spec *facts = &rf_keys[key];
        const rf_key section = rf_key_section(key);
        RF_TRY(check_presence(job, key, section == RF_KEYS || cJSON_IsObject(job->value[section])));
        if (job->value[key] && facts->type == RF_SECTIONS)
            RF_TRY(check_items(job, key));
        if (job->value[key] && facts->type == RF_SECTION)
            RF_TRY(read_members(job, key, job->value[key]));
    }
    return RF_OK;
}

static rf_status parse_job(rf_job *job) {
    const char *given = job->scope->options.text;
    char *text = NULL;
    size_t length = given ? strlen(given) : 0;
    cJSON *root = NULL;
    rf_status status = given ? RF_OK : read_text(job->scope, job->path, &text, &length);
    if (status == RF_OK)
        status = rf_json_parse(job->scope, given ? given : text, length, &root);
    free(text);
    RF_TRY(status);
    job->given = root;
    job->text_bytes = (int64_t)length;
    return read_keys(job, root);
}

rf_status rf_job_read(rf_scope *scope, const char *path, rf_job *job) {
    *job = (rf_job){.scope = scope, .path = path, .filled = rf_json_root(scope)};
    RF_NEED(job->filled);
    /* With the text in the options, the path only names the job. */
    if (!path || !scope->options.text)
        RF_TRY(rf_scope_add_source(scope, path));
    return rf_scope_prefix_error(scope, parse_job(job), path);
}
