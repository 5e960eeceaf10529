#include "io/json.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void release(void *root) {
    cJSON_Delete(root);
}

/* What people most often did to get a syntax error here. */
static const char *likely_cause(const char *text, const char *at) {
    const char *before = at;
    while (before > text && strchr(" \t\r\n", before[-1]))
        before--;
    const char last = (char)(before > text ? before[-1] : ' ');
    if (!*at && last != '}')
        return "the text ends too soon";
    if (strspn(at, "[{") && at - text >= CJSON_NESTING_LIMIT && strchr("[:", last))
        return "it is nested too deeply";
    if (*at == '\\')
        return "a backslash in a string must be doubled; paths can use /";
    if (strspn(at, "/#") || strchr("/#", last))
        return "JSON has no comments";
    if (*at == '\'' || last == '\'' || (unsigned char)*at == 0xE2 || (unsigned char)last == 0xE2)
        return "JSON strings need plain double quotes";
    if ((strspn(at, "]}") && last == ',') || (strchr("]}", last) && *at != '"'))
        return "look for a comma or a bracket too many";
    return "look for a missing comma, quote or bracket";
}

static rf_status refuse_at(rf_scope *scope, const char *text, const char *at, const char *cause) {
    long line = 1, column = 1;
    for (const char *c = text; c < at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + (((unsigned char)*c & 0xC0) != 0x80);
    }
    return RF_REFUSE(scope->error, "not valid JSON at line %ld, column %ld: %s", line, column, cause);
}

rf_status rf_json_parse(rf_scope *scope, const char *text, size_t length, cJSON **root) {
    if (strlen(text) < length)
        return RF_REFUSE(scope->error,
                         "not UTF-8 text; a job is JSON, saved as UTF-8 (not as UTF-16 or \"Unicode\")");
    if (strspn(text, " \t\r\n") == length)
        return RF_REFUSE(scope->error, "it is empty");
    /* cJSON would end a string there without a word. */
    for (const char *at = strchr(text, '\\'); at && at[1]; at = strchr(at + 2, '\\'))
        if (strncmp(at, "\\u0000", 6) == 0)
            return refuse_at(scope, text, at, "a string may not hold \\u0000");
    const char *end = text;
    errno = 0;
    *root = cJSON_ParseWithLengthOpts(text, length + 1, &end, false);
    if (!*root && errno == ENOMEM)
        return RF_OUT_OF_MEMORY(scope->error, "the job's JSON");
    if (!*root)
        return refuse_at(scope, text, end, likely_cause(text, end));
    RF_TRY(rf_scope_hold(scope, *root, release));
    end += strspn(end, " \t\r\n");
    return *end ? refuse_at(scope, text, end, "there is more text after the closing bracket") : RF_OK;
}

cJSON *rf_json_root(rf_scope *scope) {
    cJSON *root = cJSON_CreateObject();
    if (root && rf_scope_hold(scope, root, release) == RF_OK)
        return root;
    scope->starved = true;
    return NULL;
}

cJSON *rf_json_put(rf_scope *scope, cJSON *parent, const char *key, cJSON *item) {
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    scope->starved = true;
    return NULL;
}

void rf_json_put_text(rf_scope *scope, cJSON *parent, const char *key, const char *text) {
    rf_json_put(scope, parent, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void rf_json_put_number(rf_scope *scope, cJSON *parent, const char *key, double number) {
    rf_json_put(scope, parent, key, isfinite(number) ? cJSON_CreateNumber(number) : cJSON_CreateNull());
}

cJSON *rf_json_numbers(rf_scope *scope, const double *numbers, int64_t rows, int64_t columns) {
    cJSON *list = cJSON_CreateArray();
    for (int64_t row = 0; row < (rows ? rows : 1); row++) {
        cJSON *line = rows ? rf_json_put(scope, list, NULL, cJSON_CreateArray()) : list;
        for (int64_t i = 0; i < columns; i++)
            rf_json_put_number(scope, line, NULL, numbers[row * columns + i]);
    }
    return list;
}

double rf_rounded(double number, int digits) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, number);
    return strtod(text, NULL);
}

rf_digits rf_digits_of(double number) {
    rf_digits digits;
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits.text, sizeof digits.text, "%.*g", precision, number);
        if (strtod(digits.text, NULL) == number)
            break;
    }
    return digits;
}

/* cJSON prints one double in six so that it reads back as another, but prints raw items as they are. The
 * parser's limit bounds the depth. */
static bool spell_numbers(cJSON *item) {
    if (cJSON_IsNumber(item)) {
        const rf_digits digits = rf_digits_of(item->valuedouble);
        item->type = cJSON_Raw;
        item->valuestring = cJSON_malloc(sizeof digits.text);
        return item->valuestring && memcpy(item->valuestring, digits.text, sizeof digits.text);
    }
    for (cJSON *child = item->child; child; child = child->next)
        if (!spell_numbers(child))
            return false;
    return true;
}

void rf_json_print(const cJSON *item, bool indented, rf_text *text) {
    cJSON *copy = cJSON_Duplicate(item, true);
    char *printed = copy && spell_numbers(copy) ? cJSON_PrintBuffered(copy, 4096, indented) : NULL;
    if (printed)
        rf_text_add(text, "%s", printed);
    else
        text->failed = true;
    cJSON_free(printed);
    cJSON_Delete(copy);
}

rf_status rf_json_write(rf_scope *scope, const cJSON *item, rf_output *output) {
    rf_text text = {0};
    rf_json_print(item, true, &text);
    rf_text_add(&text, "\n");
    rf_output_write(output, text.data, text.length, 0);
    free(text.data);
    rf_output_sync(output);
    return text.failed || scope->starved ? RF_OUT_OF_MEMORY(scope->error, output->path)
                                         : rf_output_status(scope, output);
}
