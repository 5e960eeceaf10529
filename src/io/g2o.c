/* g2o's pose graphs, in the plane or in space. Lines may come in any order. */
#include "base/array.h"
#include "io/graph_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef enum tag { VERTEX, EDGE, VERTEX_SOLID, EDGE_SOLID, FIX, TAGS } tag;
static const char *const TAG_NAMES[TAGS] = {"VERTEX_SE2", "EDGE_SE2", "VERTEX_SE3:QUAT", "EDGE_SE3:QUAT",
                                            "FIX"};

static tag tag_of(rf_word word) {
    tag t = VERTEX;
    while (t < TAGS && !rf_word_is(word, TAG_NAMES[t]))
        t++;
    return t;
}

static bool is_vertex(tag t) {
    return t == VERTEX || t == VERTEX_SOLID;
}

typedef struct entry {
    int64_t id, index, line;
} entry;

static int by_id(const void *a, const void *b) {
    const int64_t x = ((const entry *)a)->id, y = ((const entry *)b)->id;
    return (x > y) - (x < y);
}

static rf_status count_lines(rf_words w, int64_t counts[TAGS]) {
    do {
        const rf_word word = rf_words_take(&w);
        const tag t = tag_of(word);
        if (t == TAGS)
            return rf_words_refuse_word(&w, word, "the first word",
                                        "VERTEX_SE2, EDGE_SE2, VERTEX_SE3:QUAT, EDGE_SE3:QUAT or FIX in a "
                                        "g2o file, or a count in a BAL file");
        counts[t]++;
        if (counts[VERTEX] + counts[EDGE] && counts[VERTEX_SOLID] + counts[EDGE_SOLID])
            return RF_WORDS_REFUSE(&w, "SE2 and SE3 are mixed; give each its own file");
    } while (rf_words_next_line(&w));
    return counts[EDGE] + counts[EDGE_SOLID]
               ? RF_OK
               : RF_WORDS_REFUSE(&w, "the file ends with no edge; is it cut short?");
}

static rf_status read_numbers(rf_words *w, const char *what, const rf_array *table, int64_t row) {
    for (int64_t i = 0; i < table->shape[1]; i++)
        RF_TRY(rf_words_finite(w, what, (double *)table->data + row * table->shape[1] + i));
    return RF_OK;
}

static rf_status expect_end(rf_words *w) {
    return rf_words_ended(w) ? RF_OK : RF_WORDS_REFUSE(w, "it has more numbers than its kind takes");
}

static rf_status read_vertices(rf_graph_file *file, rf_words w, entry *entries) {
    int64_t count = 0;
    do {
        if (!is_vertex(tag_of(rf_words_take(&w))))
            continue;
        RF_TRY(rf_words_whole(&w, "the vertex's id", INT64_MIN, INT64_MAX, &file->ids[count]));
        RF_TRY(read_numbers(&w, "a number of the vertex", &file->vertices[0].values, count));
        RF_TRY(expect_end(&w));
        entries[count] = (entry){file->ids[count], count, w.line};
        count++;
    } while (rf_words_next_line(&w));
    qsort(entries, (size_t)count, sizeof *entries, by_id);
    for (const entry *e = entries + 1; e < entries + count; e++)
        if (e->id == e[-1].id) {
            w.line = rf_max(e->line, e[-1].line);
            return RF_WORDS_REFUSE(&w, "the vertex %" PRId64 " is already on line %" PRId64, e->id,
                                   rf_min(e->line, e[-1].line));
        }
    return RF_OK;
}

static rf_status find_vertex(rf_graph_file *file, const entry *entries, uint32_t *index) {
    entry key;
    RF_TRY(rf_words_whole(&file->words, "a vertex's id", INT64_MIN, INT64_MAX, &key.id));
    const entry *found = bsearch(&key, entries, (size_t)file->vertices[0].values.shape[0], sizeof key, by_id);
    if (!found)
        return RF_WORDS_REFUSE(&file->words, "there is no vertex %" PRId64 " in the file", key.id);
    *index = (uint32_t)found->index;
    return RF_OK;
}

static rf_status read_edge(rf_graph_file *file, const entry *entries, int64_t edge) {
    rf_words *w = &file->words;
    const rf_factors *f = &file->factors;
    file->lines[edge] = w->line;
    for (int end = 0; end < 2; end++)
        RF_TRY(find_vertex(file, entries, (uint32_t *)f->indices.data + 2 * edge + end));
    RF_TRY(read_numbers(w, "a number of the measurement", &f->measurements, edge));
    const int64_t n = f->information.shape[1];
    double *p = (double *)f->information.data + edge * n * n;
    for (int64_t r = 0; r < n; r++)
        for (int64_t c = r; c < n; c++) {
            RF_TRY(rf_words_finite(w, "a number of the information matrix", &p[r * n + c]));
            p[c * n + r] = p[r * n + c];
        }
    return expect_end(w);
}

static rf_status read_fixed(rf_graph_file *file, const entry *entries) {
    const rf_array *fixed = &file->vertices[0].fixed;
    do {
        uint32_t index = 0;
        RF_TRY(find_vertex(file, entries, &index));
        memset((char *)fixed->data + index * fixed->shape[1], 1, (size_t)fixed->shape[1]);
    } while (!rf_words_ended(&file->words));
    return RF_OK;
}

rf_status rf_g2o_read(rf_graph_file *file) {
    rf_words *w = &file->words;
    int64_t counts[TAGS] = {0}, edges = 0;
    RF_TRY(count_lines(*w, counts));
    const int64_t vertices[2] = {counts[VERTEX] + counts[VERTEX_SOLID]};
    file->factors.kind = counts[EDGE] ? RF_FACTOR_G2O_SE2 : RF_FACTOR_G2O_SE3;
    RF_TRY(rf_graph_file_allocate(file, vertices, counts[EDGE] + counts[EDGE_SOLID]));
    entry *entries = rf_scope_alloc(w->scope, vertices[0], sizeof *entries, "the graph");
    RF_NEED(entries && (file->ids = rf_scope_alloc(w->scope, vertices[0], sizeof *file->ids, "the graph")));
    RF_TRY(read_vertices(file, *w, entries));
    do {
        const tag t = tag_of(rf_words_take(w));
        RF_TRY(t == FIX       ? read_fixed(file, entries)
               : is_vertex(t) ? RF_OK
                              : read_edge(file, entries, edges++));
    } while (rf_words_next_line(w));
    return RF_OK;
}

void rf_g2o_write(const rf_graph_file *file, rf_output *output) {
    const rf_array *values = &file->vertices[0].values;
    const double *next = values->data;
    rf_words w = file->words;
    const char *written = w.at = w.text;
    for (w.line = 0; rf_words_next_line(&w);) {
        if (!is_vertex(tag_of(rf_words_take(&w))))
            continue;
        rf_words_take(&w);
        rf_output_add(output, written, (size_t)(w.at - written));
        for (int64_t i = 0; i < values->shape[1]; i++) {
            rf_words_take(&w);
            rf_output_print(output, " %.17g", *next++);
        }
        written = w.at;
    }
    rf_output_add(output, written, (size_t)(w.end - written));
}
