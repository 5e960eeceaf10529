/* Finds where two results differ: in their numerics version, in the first iteration, and in each array. */
#include "base/array.h"
#include "job/compare.h"
#include "job/distance.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

rf_status rf_compare_intact(rf_comparison *c, const rf_result *stored) {
    bool intact;
    RF_TRY(rf_result_intact(stored, &intact));
    if (!intact)
        rf_comparison_add(c, true, "damaged", stored->name,
                          "the stored result %s is damaged: its values no longer give its own digest",
                          stored->name);
    return RF_OK;
}

static void compare_numerics(rf_comparison *c, const rf_result *first, const rf_result *second) {
    const int64_t versions[2] = {rf_result_version(first, "numerics"), rf_result_version(second, "numerics")};
    if (versions[0] == versions[1])
        return;
    c->uses_tolerance = c->scope->options.tolerance > 0;
    c->later_side = versions[1] > versions[0];
    const char *consequence = "";
    if (c->digests_differ)
        consequence = c->uses_tolerance ? ", so values are compared by the tolerance"
                                        : ", so bits may differ; compare with --tolerance";
    rf_comparison_add(c, c->digests_differ && !c->uses_tolerance, "numerics", "/@numerics",
                      "the numerics version is %" PRId64 " in %s, but %" PRId64 " in %s%s", versions[0],
                      c->names[0], versions[1], c->names[1], consequence);
}

static bool is_in_history(const rf_entry *entry) {
    return strncmp(entry->path, "/history/", strlen("/history/")) == 0;
}

static bool is_history_digest(const rf_entry *entry) {
    return strcmp(entry->path, "/history/digest") == 0;
}

static void find_first_differing_iteration(rf_comparison *c, const rf_result *second,
                                           const rf_distance *distances) {
    const rf_entry *earliest = NULL;
    int64_t earliest_row = INT64_MAX;
    for (int i = 0; i < second->count; i++) {
        const rf_entry *entry = &second->entries[i];
        if (!is_in_history(entry) || entry->attribute || !distances[i].count)
            continue;
        const int64_t values_per_row = rf_entry_slice_bytes(entry) / entry->set.bytes;
        const int64_t row = distances[i].first / values_per_row;
        /* The digests come first by name, but any other array says more. */
        if (!earliest || row < earliest_row || (row == earliest_row && is_history_digest(earliest))) {
            earliest_row = row;
            earliest = entry;
        }
    }
    if (!earliest)
        return;
    const int64_t iteration = earliest_row + 1;
    cJSON *finding =
        rf_comparison_add(c, true, "iteration", earliest->path,
                          "the histories part at iteration %" PRId64 ", in %s", iteration, earliest->path);
    rf_json_put_number(c->scope, finding, "iteration", (double)iteration);
}

/* "/path", or "/path@attribute". */
static rf_error name_of(const rf_entry *entry) {
    rf_error name;
    rf_error_write(&name, "%s", entry->path);
    if (entry->attribute)
        rf_error_append(&name, "@%s", entry->attribute);
    return name;
}

/* The relative L2 error. A pose's matrix mixes millimetres with cosines, and its small elements are no less
   exact than its large ones, so it has the largest absolute error. */
static double error_of(const rf_entry *entry, const rf_distance *d) {
    if (strcmp(entry->path, "/pose/matrix") == 0)
        return d->largest_difference;
    return sqrt(d->sum_of_squared_differences / d->sum_of_squares);
}

static cJSON *add_differing_numbers(rf_comparison *c, const rf_entry *entry, const rf_distance *d) {
    const rf_dataset *set = &entry->set;
    const rf_error name = name_of(entry);
    if (is_history_digest(entry))
        return rf_comparison_add(c, true, "array", name.message, "%s differs from index %" PRId64 " on",
                                 name.message, d->first);
    const double error = error_of(entry, d);
    const bool tolerated = c->uses_tolerance && error <= c->scope->options.tolerance;
    const char *unit = "";
    if (set->kind == 'f')
        unit = d->first_ulps == 1 ? " ulp" : " ulps";
    return rf_comparison_add(
        c, !tolerated, "array", name.message,
        "%s%s is %s in %s, but %s in %s: %" PRIu64 "%s apart (%s of %s values differ, by at most %" PRIu64
        "; error %.2g)",
        name.message, set->rank ? rf_index_label(set->shape, set->rank, d->first).text : "",
        rf_digits_of(d->first_values[0]).text, c->names[0], rf_digits_of(d->first_values[1]).text,
        c->names[1], d->first_ulps, unit, rf_count_label(d->count).text,
        rf_count_label(rf_size_product(set->shape, set->rank)).text, d->most_ulps, error);
}

static void compare_numbers(rf_comparison *c, const rf_entry *entry, const rf_distance *d) {
    if (!d->count)
        return;
    cJSON *finding = add_differing_numbers(c, entry, d);
    rf_json_put_number(c->scope, finding, "index", (double)d->first);
    rf_json_put_number(c->scope, finding, "count", (double)d->count);
    rf_json_put_number(c->scope, finding, "ulps", (double)d->first_ulps);
    rf_json_put_number(c->scope, finding, "most_ulps", (double)d->most_ulps);
    rf_json_put_number(c->scope, finding, "error", error_of(entry, d));
}

static void compare_entries(rf_comparison *c, const rf_entry *first, const rf_entry *second,
                            const rf_distance *distance) {
    const rf_error name = name_of(first);
    const rf_dataset *a = &first->set, *b = &second->set;
    if (a->kind == 'S' && b->kind == 'S') {
        if (strcmp(first->values, second->values) != 0)
            rf_comparison_add(c, true, "array", name.message, "%s is \"%.100s\" in %s, but \"%.100s\" in %s",
                              name.message, (const char *)first->values, c->names[0],
                              (const char *)second->values, c->names[1]);
        return;
    }
    if (!rf_same_slices(a, b) || rf_entry_slices(first) != rf_entry_slices(second))
        rf_comparison_add(c, true, "array", name.message, "%s is %c%d %s in %s, but %c%d %s in %s",
                          name.message, a->kind, a->bytes, rf_shape_label(a->shape, a->rank).text,
                          c->names[0], b->kind, b->bytes, rf_shape_label(b->shape, b->rank).text,
                          c->names[1]);
    compare_numbers(c, second, distance);
}

/* A later version may store more. Under a tolerance, that is only a note. */
static void add_one_sided_entry(rf_comparison *c, const rf_entry *entry, int side) {
    const rf_error name = name_of(entry);
    const bool is_addition = c->uses_tolerance && side == c->later_side;
    rf_comparison_add(c, !is_addition, "array", name.message, "%s is only in %s", name.message,
                      c->names[side]);
}

/* The versions, the job and the digest have findings of their own. Under a tolerance, only the answer counts,
   and not the way to it. */
static bool is_compared(const rf_comparison *c, const rf_entry *entry) {
    if (strcmp(entry->path, "/") == 0)
        return strcmp(entry->attribute, "stop_reason") == 0;
    return strcmp(entry->path, "/job") != 0 && !(c->uses_tolerance && is_in_history(entry));
}

rf_status rf_compare_results(rf_comparison *c, const rf_result *first, const rf_result *second,
                             rf_digest *digest) {
    rf_distance *distances;
    RF_TRY(rf_results_distance(first, second, &distances, digest));
    c->digests_differ = strcmp(digest->hex, rf_result_text(first, "/", "digest")) != 0;
    compare_numerics(c, first, second);
    RF_TRY(rf_compare_jobs(c, rf_result_text(first, "/job", NULL), rf_result_text(second, "/job", NULL)));
    if (!c->uses_tolerance)
        find_first_differing_iteration(c, second, distances);
    for (int i = 0; i < second->count; i++) {
        const rf_entry *entry = &second->entries[i];
        if (!is_compared(c, entry))
            continue;
        const rf_entry *partner = rf_result_find(first, entry->path, entry->attribute);
        if (partner)
            compare_entries(c, partner, entry, &distances[i]);
        else
            add_one_sided_entry(c, entry, 1);
    }
    for (int i = 0; i < first->count; i++) {
        const rf_entry *entry = &first->entries[i];
        if (is_compared(c, entry) && !rf_result_find(second, entry->path, entry->attribute))
            add_one_sided_entry(c, entry, 0);
    }
    return RF_OK;
}
