/* The table of keys as a JSON Schema, for editors and for the manual. */
#include "io/json.h"
#include "job/keys.h"

static void describe_number(rf_scope *scope, cJSON *node, const rf_key_spec *facts) {
    rf_json_put_text(scope, node, "type", rf_key_is_whole(facts) ? "integer" : "number");
    rf_json_put_number(scope, node, facts->above ? "exclusiveMinimum" : "minimum", facts->low);
    rf_json_put_number(scope, node, "maximum", facts->high);
}

/* Returns the node for the items. */
static cJSON *describe_list(rf_scope *scope, cJSON *node, int length) {
    rf_json_put_text(scope, node, "type", "array");
    rf_json_put_number(scope, node, "minItems", length ? length : 1);
    if (length)
        rf_json_put_number(scope, node, "maxItems", length);
    return rf_json_put(scope, node, "items", cJSON_CreateObject());
}

static void describe_object(rf_scope *scope, cJSON *node) {
    rf_json_put_text(scope, node, "type", "object");
    rf_json_put(scope, node, "additionalProperties", cJSON_CreateFalse());
    rf_json_put(scope, node, "required", cJSON_CreateArray());
    rf_json_put(scope, node, "properties", cJSON_CreateObject());
}

static void describe_choices(rf_scope *scope, cJSON *node, const rf_key_spec *facts) {
    cJSON *choices = rf_json_put(scope, node, "enum", cJSON_CreateArray());
    for (int i = 0; facts->choices[i]; i++)
        rf_json_put_text(scope, choices, NULL, facts->choices[i]);
}

/* A number, or lists of them nested one to three deep. */
static void describe_numbers(rf_scope *scope, cJSON *node, const rf_key_spec *facts) {
    const bool has_rows = facts->type == RF_TABLE || facts->type == RF_TABLES;
    cJSON *item = node;
    if (facts->type == RF_TABLES)
        item = describe_list(scope, item, 0);
    if (has_rows)
        item = describe_list(scope, item, facts->rows);
    if (has_rows || facts->type == RF_LIST)
        item = describe_list(scope, item, facts->columns);
    describe_number(scope, item, facts);
    if (facts->or_one) {
        cJSON_DeleteItemFromObject(node, "type");
        rf_json_put(scope, node, "type", cJSON_Parse("[\"array\", \"number\"]"));
    }
}

/* For a section, returns the node that holds its keys. */
static cJSON *describe(rf_scope *scope, cJSON *node, const rf_key_spec *facts) {
    rf_json_put_text(scope, node, "description", facts->help);
    if (facts->fallback)
        rf_json_put(scope, node, "default", cJSON_Parse(facts->fallback));
    if (facts->type == RF_SECTIONS || facts->type == RF_CHOICES) {
        if (facts->or_auto) {
            rf_json_put(scope, node, "type", cJSON_Parse("[\"array\", \"string\"]"));
            rf_json_put_text(scope, node, "pattern", "^auto$");
        } else {
            rf_json_put_text(scope, node, "type", "array");
        }
        node = rf_json_put(scope, node, "items", cJSON_CreateObject());
    }
    if (facts->like)
        rf_json_put_text(scope, node, "$ref",
                         rf_scope_format(scope, "#/properties/%s", rf_keys[facts->like].path));
    else if (facts->type == RF_SECTION || facts->type == RF_SECTIONS)
        describe_object(scope, node);
    else if (facts->type == RF_TEXT)
        rf_json_put_text(scope, node, "type", "string");
    else if (facts->type == RF_CHOICE || facts->type == RF_CHOICES)
        describe_choices(scope, node, facts);
    else
        describe_numbers(scope, node, facts);
    return node;
}

static cJSON *put_object(rf_scope *scope, cJSON *parent, const char *key) {
    return rf_json_put(scope, parent, key, cJSON_CreateObject());
}

static void require_either(rf_scope *scope, cJSON *rule, rf_key one, rf_key other) {
    cJSON *cases = rf_json_put(scope, rule, "anyOf", cJSON_CreateArray());
    for (int i = 0; i < 2; i++) {
        cJSON *required = rf_json_put(scope, put_object(scope, cases, NULL), "required", cJSON_CreateArray());
        rf_json_put_text(scope, required, NULL, rf_keys[i ? other : one].path);
    }
}

/* If the task is this one, then these sections are needed and those are forbidden. */
static void describe_task(rf_scope *scope, cJSON *rule, int task) {
    cJSON *condition = put_object(scope, put_object(scope, rule, "if"), "properties");
    rf_json_put_text(scope, put_object(scope, condition, "task"), "const",
                     rf_keys[RF_KEY_TASK].choices[task]);
    cJSON *then = put_object(scope, rule, "then");
    cJSON *forbidden = put_object(scope, then, "properties");
    cJSON *required = rf_json_put(scope, then, "required", cJSON_CreateArray());
    for (rf_key key = 0; key < RF_KEYS; key++) {
        const rf_key_spec *facts = &rf_keys[key];
        const bool is_required = rf_key_has_members(key) && facts->required >> task & 1;
        if (is_required && facts->unless)
            require_either(scope, then, key, facts->unless);
        else if (is_required)
            rf_json_put_text(scope, required, NULL, facts->path);
        if (rf_key_has_members(key) && facts->tasks && !(facts->tasks >> task & 1))
            rf_json_put(scope, forbidden, facts->path, cJSON_CreateFalse());
    }
}

static void write_schema(rf_scope *scope) {
    cJSON *root = rf_json_root(scope);
    cJSON *nodes[RF_KEYS + 1]; /* the last is the section of the top-level keys */
    nodes[RF_KEYS] = root;
    rf_json_put_text(scope, root, "$schema", "http://json-schema.org/draft-07/schema#");
    rf_json_put_text(scope, root, "title", "rayfit job");
    describe_object(scope, root);
    for (rf_key key = 0; key < RF_KEYS; key++) {
        const cJSON *parent = nodes[rf_key_section(key)];
        nodes[key] =
            describe(scope, put_object(scope, cJSON_GetObjectItem(parent, "properties"), rf_key_name(key)),
                     &rf_keys[key]);
        if (rf_keys[key].required && !rf_key_has_members(key))
            rf_json_put_text(scope, cJSON_GetObjectItem(parent, "required"), NULL, rf_key_name(key));
    }
    cJSON *rules = rf_json_put(scope, root, "allOf", cJSON_CreateArray());
    for (int task = 0; rf_keys[RF_KEY_TASK].choices[task]; task++)
        describe_task(scope, put_object(scope, rules, NULL), task);
    scope->report.passed = true;
    rf_json_print(root, false, &scope->report.json);
    rf_json_print(root, true, &scope->report.text);
    rf_text_add(&scope->report.text, "\n");
}

rf_status rf_job_schema(rf_report **report, rf_error *error) {
    rf_scope scope;
    const rf_status status = rf_scope_enter(&scope, NULL, error);
    if (status == RF_OK)
        write_schema(&scope);
    return rf_scope_leave(&scope, status, report);
}
