/* STL, as text or binary. Each triangle has vertices of its own, and its stored normal is not used. */
#include "io/contents/reader.h"

#include <strings.h>

/* A binary file is a header that ends in the count of its triangles, and then those: a normal, three corners,
   and two spare bytes. */
enum { COUNT_OFFSET = 80, HEADER_BYTES = 84, NORMAL_BYTES = 12, TRIANGLE_BYTES = 50 };

static int64_t stated_triangles(const char *header) {
    uint32_t count;
    memcpy(&count, header + COUNT_OFFSET, sizeof count);
    return count;
}

static bool has_binary_length(const char *header, int64_t bytes) {
    return bytes >= HEADER_BYTES && bytes == HEADER_BYTES + TRIANGLE_BYTES * stated_triangles(header);
}

static bool is_keyword(rf_word word, const char *keyword) {
    return (size_t)word.length == strlen(keyword) && strncasecmp(word.text, keyword, strlen(keyword)) == 0;
}

static rf_format_match probe(const rf_file_head *head) {
    struct stat info;
    rf_words words = rf_head_words(head);
    const bool is_text =
        is_keyword(rf_words_take(&words), "solid") && strcasestr(head->bytes, "facet normal");
    const bool is_binary = head->length > HEADER_BYTES && stat(head->path, &info) == 0 &&
                           has_binary_length(head->bytes, info.st_size);
    return is_text || is_binary ? RF_MATCH_SIGNATURE : RF_NO_MATCH;
}

static rf_status read_binary(rf_mesh_file *mesh) {
    const rf_words *words = &mesh->words;
    const int64_t bytes = words->end - words->text;
    /* Some programs pad the file, but by less than a triangle. */
    if (bytes < HEADER_BYTES || (bytes - HEADER_BYTES) / TRIANGLE_BYTES != stated_triangles(words->text))
        return RF_REFUSE(
            words->scope->error,
            "%s: its %s bytes are not those of the triangles that its header counts; is the file cut short?",
            words->path, rf_count_label(bytes).text);
    for (int64_t t = 0; t < stated_triangles(words->text); t++) {
        float corners[3][3];
        memcpy(corners, words->text + HEADER_BYTES + t * TRIANGLE_BYTES + NORMAL_BYTES, sizeof corners);
        rf_mesh_start_polygon(mesh);
        for (int i = 0; i < 3; i++) {
            RF_TRY(rf_mesh_add_corner(mesh, (double)mesh->vertices.count));
            RF_TRY(rf_mesh_add_vertex(mesh, (const double[]){corners[i][0], corners[i][1], corners[i][2]}));
        }
    }
    return RF_OK;
}

/* A file may hold several solids. */
static rf_status read_text(rf_mesh_file *mesh) {
    rf_words *words = &mesh->words;
    bool has_ended = false;
    while (rf_words_next_line(words)) {
        const rf_word key = rf_words_take(words);
        has_ended = is_keyword(key, "endsolid");
        if (is_keyword(key, "outer"))
            rf_mesh_start_polygon(mesh);
        if (!is_keyword(key, "vertex"))
            continue;
        RF_TRY(rf_mesh_add_corner(mesh, (double)mesh->vertices.count));
        RF_TRY(rf_mesh_parse_vertex(mesh));
    }
    return has_ended ? RF_OK
                     : RF_WORDS_REFUSE(words, "it does not end with endsolid; is the file cut short?");
}

/* A binary file's header may start with "solid" too, but its count has a zero byte. */
static rf_status read_mesh(rf_mesh_file *mesh) {
    RF_TRY(rf_mesh_open_text(mesh));
    rf_words first = mesh->words;
    const int64_t bytes = first.end - first.text;
    const bool is_text = !has_binary_length(first.text, bytes) &&
                         !memchr(first.text, 0, (size_t)rf_min(bytes, HEADER_BYTES)) &&
                         rf_words_next_line(&first) && is_keyword(rf_words_take(&first), "solid");
    return is_text ? read_text(mesh) : read_binary(mesh);
}

const rf_reader rf_stl_reader = {
    .name = "stl",
    .title = "STL",
    .contents = RF_CONTENT_MESH,
    .suffixes = (const char *const[]){".stl", NULL},
    .probe = probe,
    .read_mesh = read_mesh,
};
