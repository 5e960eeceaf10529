#include "job/key_checks.h"

#include "base/size.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* Unknown keys. */

enum {
    LONGEST_NAME = 32,
    MOST_SUGGESTED_EDITS = 2,
    NEAREST_KEYS = 3,
    /* A shorter text is a part of too many names to suggest one. */
    SHORTEST_ABBREVIATION = 4,
    NOT_SUGGESTED = INT32_MAX
};

/* Levenshtein's distance, without regard to case. */
static int64_t edit_distance(const char *typed, const char *name) {
    const int length = (int)strlen(name);
    int64_t row[LONGEST_NAME + 1];
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; typed[i] && i < 2 * LONGEST_NAME; i++) {
        int64_t diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            const bool same = tolower((unsigned char)typed[i]) == name[j - 1];
            const int64_t replaced = same ? diagonal : diagonal + 1;
            diagonal = row[j];
            row[j] = rf_min(replaced, rf_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static bool task_takes(unsigned task_bit, rf_key key) {
    if (task_bit && rf_keys[key].tasks && !(rf_keys[key].tasks & task_bit))
        return false;
    const rf_key section = rf_key_section(key);
    return section == RF_KEYS || task_takes(task_bit, section);
}

/* Lower is nearer. The right name in another section costs 1, and a misspelling in this one 2 an edit. */
static int64_t suggestion_cost(rf_key key, rf_key section, const char *typed, unsigned task_bit) {
    const char *name = rf_key_name(key);
    if (rf_key_section(key) != section)
        return edit_distance(typed, name) == 0 && task_takes(task_bit, key) ? 1 : NOT_SUGGESTED;
    const bool abbreviated = strlen(typed) >= SHORTEST_ABBREVIATION && strstr(name, typed);
    const int64_t edits = abbreviated ? 1 : edit_distance(typed, name);
    const int64_t most_edits = rf_min(MOST_SUGGESTED_EDITS, (int64_t)strlen(name) / 2);
    return edits <= most_edits ? 2 * edits : NOT_SUGGESTED;
}

/* How unlike two names are, from 0 to 1. It is 0 where one is a part of the other, as in "pixel_size". */
static double dissimilarity(const char *typed, const char *name) {
    if (strstr(typed, name) || strstr(name, typed))
        return 0;
    return (double)edit_distance(typed, name) / (double)rf_max((int64_t)strlen(typed), (int64_t)strlen(name));
}

/* For a name that is no mere misspelling. */
static void append_nearest_keys(rf_key section, const char *typed, unsigned task_bit, rf_error *error) {
    bool listed[RF_KEYS] = {false};
    for (int count = 0; count < NEAREST_KEYS; count++) {
        rf_key nearest = RF_KEYS;
        double least = INFINITY;
        for (rf_key key = 0; key < RF_KEYS; key++) {
            if (listed[key] || rf_key_section(key) != section || !task_takes(task_bit, key))
                continue;
            const double distance = dissimilarity(typed, rf_key_name(key));
            if (distance < least) {
                least = distance;
                nearest = key;
            }
        }
        if (nearest == RF_KEYS)
            break;
        listed[nearest] = true;
        rf_error_append(error, "%s \"%s\"", count ? "," : "; the nearest are", rf_keys[nearest].path);
    }
    rf_error_append(error, "; \"rayfit schema\" lists all keys");
}

rf_status rf_key_refuse_unknown(rf_key section, const char *typed, unsigned task_bit, rf_error *error) {
    if (section == RF_KEYS)
        rf_error_write(error, "unknown key \"%.100s\"", typed);
    else
        rf_error_write(error, "unknown key \"%s.%.100s\"", rf_keys[section].path, typed);
    rf_key nearest = RF_KEYS;
    int64_t least_cost = NOT_SUGGESTED;
    for (rf_key key = 0; key < RF_KEYS; key++) {
        const int64_t cost = suggestion_cost(key, section, typed, task_bit);
        if (cost < least_cost) {
            least_cost = cost;
            nearest = key;
        }
    }
    if (nearest != RF_KEYS) {
        rf_error_append(error, "; did you mean \"%s\"?", rf_keys[nearest].path);
        return RF_BAD_INPUT;
    }
    append_nearest_keys(section, typed, task_bit, error);
    return RF_BAD_INPUT;
}

/* Values. */

enum {
    MOST_SECTIONS_IN_LIST = 4096,
    NO_INDEX = -1 /* for a row or a column that does not apply */
};

static void append_value(rf_error *error, const cJSON *value) {
    if (cJSON_IsString(value))
        rf_error_append(error, "\"%.100s\"", value->valuestring);
    else if (cJSON_IsNumber(value) && isfinite(value->valuedouble))
        rf_error_append(error, "%s", rf_digits_of(value->valuedouble).text);
    else if (cJSON_IsNumber(value))
        rf_error_append(error, "too large for a number");
    else if (cJSON_IsArray(value))
        rf_error_append(error, "a list of %lld", (long long)rf_json_length(value));
    else if (cJSON_IsObject(value))
        rf_error_append(error, "an object");
    else if (cJSON_IsNull(value))
        rf_error_append(error, "null");
    else
        rf_error_append(error, "%s", cJSON_IsTrue(value) ? "true" : "false");
}

/* Writes `"key"[row][column] is VALUE, but must be `. */
static void start_refusal(const rf_key_spec *facts, long row, long column, const cJSON *value,
                          rf_error *error) {
    rf_error_write(error, "\"%s\"", facts->path);
    if (row != NO_INDEX)
        rf_error_append(error, "[%ld]", row);
    if (column != NO_INDEX)
        rf_error_append(error, "[%ld]", column);
    rf_error_append(error, " is ");
    append_value(error, value);
    rf_error_append(error, ", but must be ");
}

static rf_status check_number(const rf_key_spec *facts, long row, long column, const cJSON *value,
                              rf_error *error) {
    const double x = cJSON_GetNumberValue(value); /* NaN if it is no number */
    const bool in_range = (facts->above ? x > facts->low : x >= facts->low) && x <= facts->high;
    if (in_range && (!rf_key_is_whole(facts) || x == floor(x)))
        return RF_OK;
    start_refusal(facts, row, column, value, error);
    if (facts->low == facts->high)
        rf_error_append(error, "%g, the only one that this version knows", facts->low);
    else
        rf_error_append(error, "a %snumber %s %s %s %s", rf_key_is_whole(facts) ? "whole " : "",
                        facts->above ? "above" : "from", rf_digits_of(facts->low).text,
                        facts->above ? "and at most" : "to", rf_digits_of(facts->high).text);
    if (cJSON_IsString(value))
        rf_error_append(error, ", without quotes");
    return RF_BAD_INPUT;
}

/* A length of 0 allows any list that is not empty. */
static bool is_list(const cJSON *value, int length) {
    if (!cJSON_IsArray(value))
        return false;
    return length ? rf_json_length(value) == length : value->child != NULL;
}

static rf_status check_list(const rf_key_spec *facts, long row, const cJSON *list, rf_error *error) {
    if (!is_list(list, facts->columns)) {
        start_refusal(facts, row, NO_INDEX, list, error);
        if (facts->columns)
            rf_error_append(error, "a list of %d numbers", facts->columns);
        else
            rf_error_append(error, "a list of one or more numbers");
        return RF_BAD_INPUT;
    }
    long column = 0;
    for (const cJSON *item = list->child; item; item = item->next)
        RF_TRY(check_number(facts, row, column++, item, error));
    return RF_OK;
}

static rf_status refuse_table(const rf_key_spec *facts, const cJSON *value, rf_error *error) {
    start_refusal(facts, NO_INDEX, NO_INDEX, value, error);
    if (facts->type == RF_TABLES)
        rf_error_append(error, "a list with a matrix for each view: ");
    rf_error_append(error, "a list of %s rows of %d numbers",
                    facts->rows ? rf_digits_of(facts->rows).text : "one or more", facts->columns);
    return RF_BAD_INPUT;
}

static rf_status check_table(const rf_key_spec *facts, const cJSON *table, rf_error *error) {
    if (!is_list(table, facts->rows))
        return refuse_table(facts, table, error);
    long row = 0;
    for (const cJSON *list = table->child; list; list = list->next)
        RF_TRY(check_list(facts, row++, list, error));
    return RF_OK;
}

static rf_status check_tables(const rf_key_spec *facts, const cJSON *tables, rf_error *error) {
    if (!is_list(tables, 0))
        return refuse_table(facts, tables, error);
    for (const cJSON *table = tables->child; table; table = table->next)
        RF_TRY(check_table(facts, table, error));
    return RF_OK;
}

/* `lead` goes before the description of an object. */
static rf_status refuse_section(rf_key key, long index, const cJSON *value, const char *lead,
                                rf_error *error) {
    const rf_key first_member = (rf_keys[key].like ? rf_keys[key].like : key) + 1;
    start_refusal(&rf_keys[key], index, NO_INDEX, value, error);
    rf_error_append(error, "%san object, such as {\"%s\": ...}", lead, rf_key_name(first_member));
    return RF_BAD_INPUT;
}

static rf_status check_sections(rf_key key, const cJSON *list, rf_error *error) {
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MOST_SECTIONS_IN_LIST) {
        rf_error lead;
        rf_error_write(&lead, "a list in brackets of at most %d, each ", MOST_SECTIONS_IN_LIST);
        return refuse_section(key, NO_INDEX, list, lead.message, error);
    }
    long index = 0;
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!cJSON_IsObject(item))
            return refuse_section(key, index, item, "", error);
        index++;
    }
    return RF_OK;
}

/* `lead` goes before the list of choices. */
static rf_status refuse_choice(const rf_key_spec *facts, long index, const cJSON *value, const char *lead,
                               rf_error *error) {
    start_refusal(facts, index, NO_INDEX, value, error);
    rf_error_append(error, "%s\"%s\"", lead, facts->choices[0]);
    for (int i = 1; facts->choices[i]; i++)
        rf_error_append(error, "%s\"%s\"", facts->choices[i + 1] ? ", " : " or ", facts->choices[i]);
    return RF_BAD_INPUT;
}

static rf_status check_choice(rf_key key, long index, const cJSON *value, rf_error *error) {
    if (cJSON_IsString(value) && rf_key_choice(key, value->valuestring) >= 0)
        return RF_OK;
    return refuse_choice(&rf_keys[key], index, value, "", error);
}

static rf_status check_choices(rf_key key, const cJSON *list, rf_error *error) {
    const rf_key_spec *facts = &rf_keys[key];
    if (facts->or_auto && cJSON_IsString(list) && strcmp(list->valuestring, "auto") == 0)
        return RF_OK;
    if (!cJSON_IsArray(list)) {
        rf_error lead;
        rf_error_write(&lead, "%sa list in brackets, of any of ", facts->or_auto ? "\"auto\", or " : "");
        return refuse_choice(facts, NO_INDEX, list, lead.message, error);
    }
    long index = 0;
    for (const cJSON *item = list->child; item; item = item->next)
        RF_TRY(check_choice(key, index++, item, error));
    return RF_OK;
}

static rf_status check_text(const rf_key_spec *facts, const cJSON *value, rf_error *error) {
    if (cJSON_IsString(value) && *value->valuestring)
        return RF_OK;
    start_refusal(facts, NO_INDEX, NO_INDEX, value, error);
    rf_error_append(error, "a string that is not empty");
    return RF_BAD_INPUT;
}

static rf_status check_by_type(rf_key key, const cJSON *value, rf_error *error) {
    const rf_key_spec *facts = &rf_keys[key];
    if (facts->or_one && !cJSON_IsArray(value))
        return check_number(facts, NO_INDEX, NO_INDEX, value, error);
    switch (facts->type) {
    case RF_SECTION: return cJSON_IsObject(value) ? RF_OK : refuse_section(key, NO_INDEX, value, "", error);
    case RF_SECTIONS: return check_sections(key, value, error);
    case RF_TEXT: return check_text(facts, value, error);
    case RF_CHOICE: return check_choice(key, NO_INDEX, value, error);
    case RF_CHOICES: return check_choices(key, value, error);
    case RF_LIST: return check_list(facts, NO_INDEX, value, error);
    case RF_TABLE: return check_table(facts, value, error);
    case RF_TABLES: return check_tables(facts, value, error);
    case RF_NUMBER:
    case RF_WHOLE: break;
    }
    return check_number(facts, NO_INDEX, NO_INDEX, value, error);
}

/* The tree of a packed list holds only its first element, which has the shape of all. This sees every number.
 */
static rf_status check_packed_numbers(const rf_key_spec *facts, const cJSON *value, rf_error *error) {
    rf_number_list list;
    const double *numbers = rf_json_packed(value, &list);
    if (!numbers)
        return RF_OK;
    const int64_t columns = list.shape[list.axes - 1];
    for (int64_t i = 0; i < list.count; i++) {
        const int64_t row = list.axes == 1 ? NO_INDEX : i / columns % list.shape[list.axes - 2];
        const cJSON number = {.type = cJSON_Number, .valuedouble = numbers[i]};
        RF_TRY(check_number(facts, row, i % columns, &number, error));
    }
    return RF_OK;
}

rf_status rf_key_check_value(rf_key key, const cJSON *value, rf_error *error) {
    RF_TRY(check_by_type(key, value, error));
    return check_packed_numbers(&rf_keys[key], value, error);
}
