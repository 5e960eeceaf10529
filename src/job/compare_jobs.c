/* Finds the inputs and the settings in which two stored jobs differ. */
#include "job/compare.h"
#include "job/keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* In characters, of both sides together. Of longer lists, a message shows only the first element that
 * differs. */
enum { MOST_SHOWN_LENGTH = 120 };

/* The same place in the two jobs. A side is NULL where its job has nothing there. */
typedef struct json_pair {
    const cJSON *side[2];
} json_pair;

/* The jobs are compared in two passes, as a changed input explains more than a changed setting. */
typedef enum pass { DIGESTS, SETTINGS } pass;

static json_pair members_named(json_pair objects, const char *name) {
    return (json_pair){.side = {cJSON_GetObjectItemCaseSensitive(objects.side[0], name),
                                cJSON_GetObjectItemCaseSensitive(objects.side[1], name)}};
}

static json_pair first_elements(json_pair lists) {
    return (json_pair){.side = {lists.side[0]->child, lists.side[1]->child}};
}

static json_pair next_elements(json_pair elements) {
    return (json_pair){.side = {elements.side[0]->next, elements.side[1]->next}};
}

static bool are_lists_of_one_length(json_pair values) {
    return cJSON_IsArray(values.side[0]) && cJSON_IsArray(values.side[1]) &&
           rf_json_length(values.side[0]) == rf_json_length(values.side[1]);
}

/* A value as JSON, or "absent". */
static const char *print_value(rf_scope *scope, const cJSON *value) {
    if (!value)
        return "absent";
    rf_text text = {0};
    rf_json_print(value, false, &text);
    if (rf_scope_add_cleanup(scope, text.data, free) == RF_OK && !text.failed)
        return text.data;
    scope->json_out_of_memory = true;
    return "";
}

typedef struct printed_pair {
    const char *side[2];
} printed_pair;

static printed_pair print_pair(rf_scope *scope, json_pair values) {
    return (printed_pair){.side = {print_value(scope, values.side[0]), print_value(scope, values.side[1])}};
}

/* Values are compared as text, because cJSON's own comparison would let numbers differ by an ulp. */
static bool are_equal(printed_pair texts) {
    return strcmp(texts.side[0], texts.side[1]) == 0;
}

/* Replaces long lists by their first elements that differ, and appends the indices to `key`. */
static printed_pair shorten_lists(rf_scope *scope, json_pair values, printed_pair texts, rf_error *key) {
    while (are_lists_of_one_length(values) &&
           strlen(texts.side[0]) + strlen(texts.side[1]) > MOST_SHOWN_LENGTH) {
        int index = 0;
        values = first_elements(values);
        texts = print_pair(scope, values);
        while (values.side[0]->next && are_equal(texts)) {
            values = next_elements(values);
            texts = print_pair(scope, values);
            index++;
        }
        rf_error_append(key, "[%d]", index);
    }
    return texts;
}

static bool names_input_file(const char *name) {
    for (rf_key key = 0; key < RF_KEYS; key++)
        if (rf_keys[key].input && strcmp(name, rf_key_name(key)) == 0)
            return true;
    return false;
}

static void add_changed_input(rf_comparison *c, const char *section, json_pair objects,
                              printed_pair digests) {
    const cJSON *file = members_named(objects, "file").side[1];
    rf_comparison_add(c, true, "input", section,
                      "the input \"%s\" changed: %s has other values in %s than in %s (digest "
                      "%.13s...\", not %.13s...\")",
                      section, file ? print_value(c->scope, file) : "it", c->names[1], c->names[0],
                      digests.side[1], digests.side[0]);
}

/* `section` is NULL at the top level. */
static void compare_setting(rf_comparison *c, const char *section, json_pair objects, const char *name) {
    /* That key decides whether a job runs, but nothing in its result. */
    if (strcmp(name, rf_key_name(RF_KEY_ALLOW_UNCONVERGED)) == 0)
        return;
    json_pair values = members_named(objects, name);
    const int64_t packed_index = rf_json_narrow_to_difference(c->scope, values.side);
    printed_pair texts = print_pair(c->scope, values);
    if (are_equal(texts))
        return;
    const bool both_have_it = values.side[0] && values.side[1];
    if (section && both_have_it && strcmp(name, "digest") == 0) {
        add_changed_input(c, section, objects, texts);
        return;
    }

    rf_error key = {""};
    if (section)
        rf_error_append(&key, "%s.", section);
    rf_error_append(&key, "%s", name);
    if (packed_index >= 0)
        rf_error_append(&key, "[%" PRId64 "]", packed_index);
    texts = shorten_lists(c->scope, values, texts, &key);
    /* Where the values are the same, it does not matter what their file is called. */
    const bool renamed = both_have_it && names_input_file(name);
    /* A reconstruction of 0.1.0 does not state its nuisances. Its values show whether the default has changed
     * it. */
    const bool unstated = !both_have_it && strcmp(name, rf_key_name(RF_KEY_NUISANCE)) == 0 &&
                          cJSON_IsString(values.side[values.side[1] != NULL]);
    const char *cause = renamed ? "name" : "setting";
    rf_comparison_add(c, !renamed && !unstated, cause, key.message,
                      "the %s \"%s\" is %.200s in %s, but %.200s in %s", cause, key.message, texts.side[0],
                      c->names[0], texts.side[1], c->names[1]);
}

static void compare_objects(rf_comparison *c, const char *section, json_pair objects, pass which);

static void compare_lists_of_sections(rf_comparison *c, const char *name, json_pair lists, pass which) {
    int index = 0;
    for (json_pair items = first_elements(lists); items.side[0] && items.side[1];
         items = next_elements(items)) {
        rf_error section;
        rf_error_write(&section, "%.64s[%d]", name, index++);
        compare_objects(c, section.message, items, which);
    }
}

static void compare_member(rf_comparison *c, const char *section, json_pair objects, const cJSON *member,
                           pass which) {
    const char *name = member->string;
    const json_pair values = members_named(objects, name);
    const pass own_pass = strcmp(name, "digest") == 0 ? DIGESTS : SETTINGS;
    rf_error inner;
    rf_error_write(&inner, "%s%s%.64s", section ? section : "", section ? "." : "", name);
    /* An item of a list may have sections of its own. */
    if (cJSON_IsObject(member) && (!section || section[strlen(section) - 1] == ']'))
        compare_objects(c, inner.message, values, which);
    else if (!section && are_lists_of_one_length(values) && cJSON_IsObject(values.side[0]->child))
        compare_lists_of_sections(c, name, values, which);
    else if (which == own_pass)
        compare_setting(c, section, objects, name);
}

/* Takes each key that either object has, once. */
static void compare_objects(rf_comparison *c, const char *section, json_pair objects, pass which) {
    for (int side = 0; side < 2; side++) {
        if (!cJSON_IsObject(objects.side[side]))
            continue;
        for (const cJSON *member = objects.side[side]->child; member; member = member->next) {
            const bool seen = side == 1 && members_named(objects, member->string).side[0];
            if (!seen)
                compare_member(c, section, objects, member, which);
        }
    }
}

rf_status rf_compare_jobs(rf_comparison *c, const char *first, const char *second) {
    if (*first == '{' && strcmp(first, second) == 0)
        return RF_OK; /* without the memory of two trees */
    const char *texts[2] = {first, second};
    json_pair jobs;
    for (int side = 0; side < 2; side++) {
        cJSON *job;
        const rf_status status = rf_json_parse(c->scope, texts[side], strlen(texts[side]), &job);
        if (status == RF_BAD_INPUT || (status == RF_OK && !cJSON_IsObject(job))) {
            rf_comparison_add(c, true, "damaged", "/job",
                              "the /job of %s is damaged: it is not a JSON object", c->names[side]);
            return RF_OK;
        }
        RF_TRY(status);
        jobs.side[side] = job;
    }
    compare_objects(c, NULL, jobs, DIGESTS);
    compare_objects(c, NULL, jobs, SETTINGS);
    return RF_OK;
}
