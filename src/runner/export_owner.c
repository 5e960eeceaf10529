#include "runner/export_owner.h"

#include "io/file_series.h"
#include "io/json.h"
#include "io/paths.h"
#include "job/export_match.h"
#include "job/record.h"

#include <string.h>

static const cJSON *first_export(const cJSON *record) {
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(record, "exports");
    return cJSON_IsArray(list) ? list->child : NULL;
}

/* Whether one of the record's exports has this text under this key. */
static bool lists_export(const cJSON *record, const char *key, const char *text) {
    for (const cJSON *export = first_export(record); export; export = export->next)
        if (rf_record_says(export, key, text))
            return true;
    return false;
}

/* NULL too where the record is another job's. */
static rf_status read_own_record(const rf_run_outputs *outputs, const char *path, const cJSON **record) {
    const char *other;
    RF_TRY(rf_record_read(outputs->job->scope, path, record));
    RF_TRY(rf_other_job(outputs->job, path, rf_record_text(*record, "job_file"), &other));
    if (other)
        *record = NULL;
    return RF_OK;
}

typedef struct search {
    const rf_run_outputs *outputs;
    const char *pattern, *sha256;
    bool found;
} search;

static rf_status search_records(rf_scope *scope, void *argument) {
    search *s = argument;
    rf_files records;
    RF_TRY(rf_files_match(scope, s->pattern, &records));
    for (int i = 0; i < records.count && !s->found; i++) {
        const cJSON *record;
        const char *other;
        RF_TRY(rf_record_read(scope, records.paths[i], &record));
        if (!lists_export(record, "sha256", s->sha256))
            continue;
        RF_TRY(rf_other_job(s->outputs->job, records.paths[i], rf_record_text(record, "job_file"), &other));
        s->found = !other;
    }
    return RF_OK;
}

/* An export keeps its name when the result gets another, and is then in the record of the earlier result. */
static rf_status find_in_nearby_records(const rf_run_outputs *outputs, const char *sha256, bool *found) {
    const char *const nearby_files[] = {outputs->result, outputs->export, outputs->job->path};
    search s = {.outputs = outputs, .sha256 = sha256};
    for (int i = 0; i < RF_COUNT(nearby_files) && !s.found; i++) {
        const char *folder = rf_path_folder(outputs->job->scope, nearby_files[i]);
        RF_NEED(folder);
        RF_NEED(s.pattern = rf_scope_format(outputs->job->scope, "%s/*.run.json", folder));
        RF_TRY(rf_scope_try_reading(outputs->job->scope, search_records, &s));
    }
    *found = s.found;
    return RF_OK;
}

static rf_status check_export_is_ours(const rf_run_outputs *outputs, const char *sha256) {
    rf_scope *scope = outputs->job->scope;
    const char *name = rf_path_from(scope, outputs->record, outputs->export);
    const cJSON *record;
    RF_NEED(name);
    RF_TRY(read_own_record(outputs, outputs->record, &record));
    bool ours = lists_export(record, "sha256", sha256);
    if (!ours)
        RF_TRY(find_in_nearby_records(outputs, sha256, &ours));
    if (ours)
        return RF_OK;
    if (lists_export(record, "file", name))
        return rf_output_refuse(scope, outputs->export, "it has changed since rayfit exported it");
    RF_TRY(rf_export_matches(outputs->job, outputs->export, outputs->result, &ours));
    return ours ? RF_OK : rf_output_refuse(scope, outputs->export, "it is not an export of this job");
}

static bool is_untouched(const struct stat *now, const struct stat *before) {
    return now->st_ino == before->st_ino && now->st_size == before->st_size &&
           now->st_mtim.tv_sec == before->st_mtim.tv_sec && now->st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

rf_status rf_export_check_owner(rf_run_outputs *outputs) {
    struct stat now;
    /* A large export is read only once. */
    if (stat(outputs->export, &now) != 0 || now.st_size == 0 || is_untouched(&now, &outputs->old_export))
        return RF_OK;
    RF_TRY(rf_sha_file(outputs->job->scope, outputs->export, &outputs->old_export_sha));
    RF_TRY(check_export_is_ours(outputs, outputs->old_export_sha.hex));
    outputs->old_export = now;
    return RF_OK;
}

static void put_export(rf_scope *scope, cJSON *list, const char *name, const char *sha256,
                       const char *result) {
    cJSON *export = rf_json_put(scope, list, NULL, cJSON_CreateObject());
    rf_json_put_text(scope, export, "file", name);
    rf_json_put_text(scope, export, "sha256", sha256);
    rf_json_put_text(scope, export, "result", result);
}

rf_status rf_exports_list(const rf_run_outputs *outputs, const rf_output *export, const char *digest,
                          cJSON *list) {
    rf_scope *scope = outputs->job->scope;
    const char *name = "";
    if (export) {
        rf_digest sha;
        RF_NEED(name = rf_path_from(scope, outputs->record, outputs->export));
        RF_TRY(rf_sha_file(scope, export->part, &sha));
        put_export(scope, list, name, sha.hex, digest);
        /* The record is replaced first, so a kill can leave it beside the export before. */
        if (*outputs->old_export_sha.hex && strcmp(outputs->old_export_sha.hex, sha.hex) != 0)
            put_export(scope, list, name, outputs->old_export_sha.hex, NULL);
    }
    /* An edited job may return to a name that it had before. */
    const cJSON *record;
    RF_TRY(read_own_record(outputs, outputs->record, &record));
    for (const cJSON *earlier = first_export(record); earlier; earlier = earlier->next) {
        const char *file = rf_record_text(earlier, "file");
        if (!file || strcmp(file, name) == 0)
            continue;
        RF_NEED(file = rf_path_beside(scope, outputs->record, file));
        if (rf_file_has_contents(file))
            rf_json_put(scope, list, NULL, cJSON_Duplicate(earlier, true));
    }
    return RF_OK;
}

static rf_status is_export_of(const rf_run_outputs *outputs, const char *digest, const char *sha256,
                              bool *matches) {
    rf_scope *scope = outputs->job->scope;
    const char *name = rf_path_from(scope, outputs->record, outputs->export);
    const cJSON *record;
    RF_NEED(name);
    RF_TRY(rf_record_read(scope, outputs->record, &record));
    for (const cJSON *export = first_export(record); export; export = export->next)
        if (rf_record_says(export, "file", name) && rf_record_says(export, "result", digest)) {
            *matches = rf_record_says(export, "sha256", sha256);
            return RF_OK;
        }
    return rf_export_matches(outputs->job, outputs->export, outputs->result, matches);
}

rf_status rf_export_verify(const rf_run_outputs *outputs, const rf_result *stored,
                           rf_comparison *comparison) {
    struct stat file;
    /* A result may be kept without its export. */
    if (stat(outputs->export, &file) != 0 || !S_ISREG(file.st_mode))
        return RF_OK;
    rf_digest sha;
    bool of_this_result = false, of_another = false;
    RF_TRY(rf_sha_file(outputs->job->scope, outputs->export, &sha));
    RF_TRY(is_export_of(outputs, rf_result_text(stored, "/", "digest"), sha.hex, &of_this_result));
    if (of_this_result)
        return RF_OK;
    RF_TRY(find_in_nearby_records(outputs, sha.hex, &of_another));
    if (of_another)
        rf_comparison_add(comparison, false, "export", outputs->export,
                          "the export %s comes from another run of this job", outputs->export);
    else
        rf_comparison_add(comparison, true, "export", outputs->export,
                          "the export %s %s; move it away, and run the job again", outputs->export,
                          file.st_size ? "was edited, or is not of the stored result" : "is empty");
    return RF_OK;
}
