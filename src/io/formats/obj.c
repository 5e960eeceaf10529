/* Wavefront's OBJ. Only its vertices and its polygons are read. */
#include "io/contents/reader.h"

/* After any lines that name materials and groups, a file starts with a vertex. */
static rf_format_match probe(const rf_file_head *head) {
    rf_words line = rf_head_words(head);
    rf_word key = rf_words_take(&line);
    while ((rf_word_is(key, "mtllib") || rf_word_is(key, "usemtl") || rf_word_is(key, "o") ||
            rf_word_is(key, "g")) &&
           rf_words_next_line(&line))
        key = rf_words_take(&line);
    bool is_vertex = rf_word_is(key, "v") || rf_word_is(key, "vn");
    for (int i = 0; i < 3 && is_vertex; i++)
        is_vertex = rf_word_number(rf_words_take(&line), &(double){0});
    return is_vertex ? RF_MATCH_SIGNATURE : RF_NO_MATCH;
}

/* A corner is a vertex's number, from 1 or back from the latest, and then those of a texture and a normal
   after slashes. A backslash continues a line. */
static rf_status read_face(rf_mesh_file *mesh) {
    rf_words *words = &mesh->words;
    rf_mesh_start_polygon(mesh);
    while (!rf_words_ended(words)) {
        rf_word word = rf_words_take(words);
        if (rf_word_is(word, "\\") && rf_words_next_line(words))
            continue;
        const char *slash = memchr(word.text, '/', (size_t)word.length);
        if (slash)
            word.length = (int)(slash - word.text);
        double number;
        if (!rf_word_number(word, &number) || number == 0)
            return rf_words_refuse_word(words, word, "a face's corner", "a vertex's number, from 1");
        RF_TRY(rf_mesh_add_corner(mesh, number < 0 ? (double)mesh->vertices.count + number : number - 1));
    }
    return mesh->corners < 3 ? RF_WORDS_REFUSE(words, "a face needs three corners; is the file cut short?")
                             : RF_OK;
}

static rf_status read_mesh(rf_mesh_file *mesh) {
    RF_TRY(rf_mesh_open_text(mesh));
    while (rf_words_next_line(&mesh->words)) {
        const rf_word key = rf_words_take(&mesh->words);
        if (rf_word_is(key, "v"))
            RF_TRY(rf_mesh_parse_vertex(mesh));
        else if (rf_word_is(key, "f"))
            RF_TRY(read_face(mesh));
        else if (rf_word_is(key, "surf"))
            return RF_WORDS_REFUSE(&mesh->words, "it has a free-form surface; export it as polygons");
    }
    return RF_OK;
}

const rf_reader rf_obj_reader = {
    .name = "obj",
    .title = "OBJ",
    .contents = RF_CONTENT_MESH,
    .suffixes = (const char *const[]){".obj", NULL},
    .probe = probe,
    .read_mesh = read_mesh,
};
