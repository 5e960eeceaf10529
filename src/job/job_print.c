/* A job with its defaults, as the JSON that a result stores. */
#include "base/size.h"
#include "job/job_file.h"

#include <stdlib.h>

static void put_reference(rf_scope *scope, cJSON *object, const char *name, const cJSON *item) {
    /* cJSON_AddItemReferenceToObject would leak where memory runs out. */
    cJSON *reference = cJSON_CreateNull();
    if (reference)
        *reference = (cJSON){.child = item->child,
                             .type = item->type | cJSON_IsReference,
                             .valuestring = item->valuestring,
                             .valueint = item->valueint,
                             .valuedouble = item->valuedouble};
    rf_json_put(scope, object, name, reference);
}

/* An item's keys come in the table's order too. */
static void put_members(rf_scope *scope, rf_key section, const cJSON *object, cJSON *to) {
    for (rf_key key = section + 1; key < RF_KEYS && rf_key_section(key) == section; key++) {
        const cJSON *value = cJSON_GetObjectItem(object, rf_key_name(key));
        if (value && rf_keys[key].like)
            put_members(scope, rf_keys[key].like, value,
                        rf_json_put(scope, to, rf_key_name(key), cJSON_CreateObject()));
        else if (value)
            put_reference(scope, to, rf_key_name(key), value);
    }
}

static void put_items(const rf_job *job, rf_key list, cJSON *to) {
    for (const cJSON *object = job->value[list]->child; object; object = object->next)
        put_members(job->scope, list, object, rf_json_put(job->scope, to, NULL, cJSON_CreateObject()));
}

/* Makes a section's object, and those around it, unless they are there. */
static void open_section(rf_scope *scope, cJSON **sections, rf_key section) {
    if (section == RF_KEYS || sections[section])
        return;
    const rf_key parent = rf_key_section(section);
    open_section(scope, sections, parent);
    sections[section] = rf_json_put(scope, sections[parent], rf_key_name(section), cJSON_CreateObject());
}

cJSON *rf_job_settings(const rf_job *job) {
    rf_scope *scope = job->scope;
    /* By the key of each section, with the top level at RF_KEYS. */
    cJSON *sections[RF_KEYS + 1] = {[RF_KEYS] = cJSON_CreateObject()};
    for (rf_key key = 0; key < RF_KEYS; key++) {
        const rf_key section = rf_key_section(key);
        const bool is_about_outputs = key >= RF_KEY_OUTPUT;
        if (!job->value[key] || rf_keys[key].type == RF_SECTION || is_about_outputs)
            continue;
        open_section(scope, sections, section);
        if (rf_keys[key].type == RF_SECTIONS)
            put_items(job, key, rf_json_put(scope, sections[section], rf_key_name(key), cJSON_CreateArray()));
        else
            put_reference(scope, sections[section], rf_key_name(key), job->value[key]);
    }
    return sections[RF_KEYS];
}

rf_status rf_job_print(const rf_job *job, const char **text) {
    rf_scope *scope = job->scope;
    rf_text printed = {0};
    cJSON *settings = rf_job_settings(job);
    rf_json_print(settings, true, &printed);
    cJSON_Delete(settings);
    RF_TRY(rf_scope_add_cleanup(scope, printed.data, free));
    *text = printed.data;
    return printed.failed || scope->json_out_of_memory ? RF_OUT_OF_MEMORY(scope->error, "the job's text")
                                                       : RF_OK;
}

int64_t rf_job_bytes(const rf_job *job, int texts) {
    /* The job's own, and a copy: first the one that is printed, and then the report's from the stored text.
     */
    enum { TREES = 2 };
    rf_json_size size = {0};
    rf_json_measure(job->given, &size);
    return TREES * size.items + size.numbers + rf_max(texts * size.text, job->text_bytes);
}
