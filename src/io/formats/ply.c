/* PLY, Stanford's polygon format. A cloud is its vertices, and a mesh also has its faces. */
#include "io/formats/ply.h"

#include "io/contents/reader.h"
#include "io/memory.h"
#include "rayfit/points.h"

#include <inttypes.h>

/* Items in one list property of a text file. A longer list is taken for damage. */
enum { MAX_LIST_LENGTH = 1 << 20 };

typedef struct number_type {
    const char *name, *alias;
    char kind;
    int bytes;
} number_type;

/* The two 64-bit integers are no part of the format, but some programs write them. */
static const number_type TYPES[] = {{.name = "char", .alias = "int8", .kind = 'i', .bytes = 1},
                                    {.name = "uchar", .alias = "uint8", .kind = 'u', .bytes = 1},
                                    {.name = "short", .alias = "int16", .kind = 'i', .bytes = 2},
                                    {.name = "ushort", .alias = "uint16", .kind = 'u', .bytes = 2},
                                    {.name = "int", .alias = "int32", .kind = 'i', .bytes = 4},
                                    {.name = "uint", .alias = "uint32", .kind = 'u', .bytes = 4},
                                    {.name = "float", .alias = "float32", .kind = 'f', .bytes = 4},
                                    {.name = "double", .alias = "float64", .kind = 'f', .bytes = 8},
                                    {.name = "int64", .alias = "long", .kind = 'i', .bytes = 8},
                                    {.name = "uint64", .alias = "ulong", .kind = 'u', .bytes = 8}};

typedef struct property {
    const number_type *type;
    const number_type *length_type; /* NULL unless it is a list */
    const rf_point_field *field;    /* NULL for one that is skipped */
    rf_mesh_file *corners_of;       /* NULL unless it is the faces' list of vertices, and those are wanted */
} property;

typedef struct element {
    int64_t count;
    const property *first, *end;
} element;

/* For a cloud, it keeps only the elements up to the vertices. */
typedef struct header {
    rf_mesh_file *mesh; /* NULL for a cloud */
    bool has_format, ascii, big_endian;
    const element *vertices, *faces;
    bool past_vertices; /* elements that it does not keep follow them */
    int element_count, property_count;
    element elements[RF_MAX_FIELDS];
    property properties[2 * RF_MAX_FIELDS];
} header;

static rf_format_match probe(const rf_file_head *head) {
    rf_words words = rf_head_words(head);
    return rf_word_is(rf_words_take(&words), "ply") ? RF_MATCH_SIGNATURE : RF_NO_MATCH;
}

static rf_status find_type(rf_words *words, rf_word word, const number_type **type) {
    for (int i = 0; i < RF_COUNT(TYPES); i++)
        if (rf_word_is(word, TYPES[i].name) || rf_word_is(word, TYPES[i].alias)) {
            *type = &TYPES[i];
            return RF_OK;
        }
    (void)rf_words_refuse_word(words, word, "a property's type", "one such as float, double, uchar or int");
    return RF_BAD_INPUT;
}

static rf_status read_property(rf_cloud_file *file, header *h) {
    rf_words *words = &file->words;
    if (h->past_vertices)
        return RF_OK;
    if (!h->element_count || h->property_count == RF_COUNT(h->properties))
        return RF_WORDS_REFUSE(words, "a property must follow an element, and there may be at most %d",
                               RF_COUNT(h->properties));
    property *p = &h->properties[h->property_count++];
    element *e = &h->elements[h->element_count - 1];
    e->end = p + 1;
    rf_word word = rf_words_take(words);
    if (rf_word_is(word, "list")) {
        RF_TRY(find_type(words, rf_words_take(words), &p->length_type));
        word = rf_words_take(words);
    }
    RF_TRY(find_type(words, word, &p->type));
    const rf_word name = rf_words_take(words);
    if (e == h->faces && p->length_type &&
        (rf_word_is(name, "vertex_indices") || rf_word_is(name, "vertex_index")))
        p->corners_of = h->mesh;
    if (e != h->vertices || p->length_type)
        return RF_OK;
    RF_TRY(rf_cloud_add_field(file, name));
    rf_point_field *field = &file->fields[file->field_count - 1];
    field->kind = p->type->kind;
    field->bytes = p->type->bytes;
    p->field = field;
    return RF_OK;
}

static rf_status read_element(rf_words *words, header *h) {
    if (h->vertices && !h->mesh) {
        h->past_vertices = true;
        return RF_OK;
    }
    if (h->element_count == RF_COUNT(h->elements))
        return RF_WORDS_REFUSE(words, "at most %d elements may come before the vertices",
                               RF_COUNT(h->elements) - 1);
    element *e = &h->elements[h->element_count++];
    const rf_word name = rf_words_take(words);
    if (rf_word_is(name, "vertex") && !h->vertices)
        h->vertices = e;
    else if (rf_word_is(name, "face"))
        h->faces = e;
    e->first = e->end = h->properties + h->property_count;
    return rf_words_integer(words, "the element's count", 0, RF_MAX_POINTS, &e->count);
}

static rf_status read_format(rf_words *words, header *h) {
    const rf_word format = rf_words_take(words);
    h->ascii = rf_word_is(format, "ascii");
    h->big_endian = rf_word_is(format, "binary_big_endian");
    h->has_format = h->ascii || h->big_endian || rf_word_is(format, "binary_little_endian");
    if (!h->has_format)
        return rf_words_refuse_word(words, format, "the format",
                                    "ascii, binary_little_endian or binary_big_endian");
    return RF_OK;
}

static rf_status check_header(const rf_cloud_file *file, const header *h) {
    if (!h->has_format)
        return RF_WORDS_REFUSE(&file->words, "the header ends without a format");
    if (!h->vertices || !file->field_count)
        return RF_WORDS_REFUSE(&file->words,
                               "the header ends without an element \"vertex\" and its properties");
    return RF_OK;
}

static rf_status read_header(rf_cloud_file *file, header *h) {
    rf_words *words = &file->words;
    const rf_word signature = rf_words_take(words);
    if (!rf_word_is(signature, "ply")) {
        (void)rf_words_refuse_word(words, signature, "its first word", "ply; is the file cut short?");
        return RF_BAD_INPUT;
    }
    while (rf_words_next_line(words)) {
        const rf_word key = rf_words_take(words);
        if (rf_word_is(key, "end_header"))
            return check_header(file, h);
        if (rf_word_is(key, "format"))
            RF_TRY(read_format(words, h));
        else if (rf_word_is(key, "element"))
            RF_TRY(read_element(words, h));
        else if (rf_word_is(key, "property"))
            RF_TRY(read_property(file, h));
        else if (!rf_word_is(key, "comment") && !rf_word_is(key, "obj_info"))
            RF_TRY(rf_words_refuse_word(words, key, "its first word",
                                        "one of a PLY header's, up to end_header"));
    }
    return RF_WORDS_REFUSE(words, "the header has no end_header; is the file cut short?");
}

static rf_status read_ascii_list(rf_words *words, const property *p) {
    int64_t length = 1;
    if (p->length_type)
        RF_TRY(rf_words_integer(words, "a list's length", 0, MAX_LIST_LENGTH, &length));
    if (p->corners_of)
        rf_mesh_start_polygon(p->corners_of);
    for (; length > 0; length--) {
        if (rf_words_ended(words))
            return rf_words_refuse_word(words, (rf_word){0}, "a property", "");
        double vertex;
        if (!p->corners_of) {
            rf_words_take(words);
            continue;
        }
        RF_TRY(rf_words_finite(words, "a face's vertex", &vertex));
        RF_TRY(rf_mesh_add_corner(p->corners_of, vertex));
    }
    return RF_OK;
}

static rf_status read_ascii_row(rf_words *words, const element *e, int64_t row) {
    for (const property *p = e->first; p < e->end; p++)
        RF_TRY(p->field ? rf_field_parse(words, p->field, row) : read_ascii_list(words, p));
    if (!rf_words_ended(words))
        return RF_WORDS_REFUSE(words, "it has more numbers than the header has properties");
    return RF_OK;
}

/* Returns false if the file ends too soon. */
static bool read_binary_number(rf_words *words, int bytes, bool big_endian, char *to) {
    if (words->end - words->at < bytes)
        return false;
    if (big_endian)
        for (int i = 0; i < bytes; i++)
            to[i] = words->at[bytes - 1 - i];
    else
        rf_field_copy(to, words->at, bytes);
    words->at += bytes;
    return true;
}

/* The file is long enough. */
static rf_status read_binary_corners(rf_words *words, const property *p, int64_t length, bool big_endian) {
    rf_mesh_start_polygon(p->corners_of);
    for (char number[8] = {0}; length > 0; length--) {
        (void)read_binary_number(words, p->type->bytes, big_endian, number);
        RF_TRY(rf_mesh_add_corner(p->corners_of, rf_field_number(p->type->kind, p->type->bytes, number)));
    }
    return RF_OK;
}

/* `is_whole` stays false if the file ends too soon. */
static rf_status read_binary_row(rf_words *words, const element *e, int64_t row, bool big_endian,
                                 bool *is_whole) {
    for (const property *p = e->first; p < e->end; p++) {
        char scratch[8] = {0};
        const number_type *type = p->length_type ? p->length_type : p->type;
        char *to = p->field ? p->field->values + row * type->bytes : scratch;
        if (!read_binary_number(words, type->bytes, big_endian, to))
            return RF_OK;
        if (!p->length_type)
            continue;
        const double length = rf_field_number(type->kind, type->bytes, scratch);
        if (!(length >= 0 && length * p->type->bytes <= (double)(words->end - words->at)))
            return RF_OK;
        if (p->corners_of)
            RF_TRY(read_binary_corners(words, p, (int64_t)length, big_endian));
        else
            words->at += (int64_t)length * p->type->bytes;
    }
    *is_whole = true;
    return RF_OK;
}

static rf_status read_rows(rf_cloud_file *file, const header *h, const element *e) {
    rf_words *words = &file->words;
    if (e->first == e->end)
        return RF_OK;
    for (int64_t row = 0; row < e->count; row++) {
        bool is_whole = h->ascii && rf_words_next_line(words);
        if (!h->ascii)
            RF_TRY(read_binary_row(words, e, row, h->big_endian, &is_whole));
        if (!is_whole && e > h->vertices)
            return RF_REFUSE(words->scope->error, "%s: it ends before its last face; is the file cut short?",
                             words->path);
        if (!is_whole)
            return rf_cloud_refuse_truncated(file, e == h->vertices ? row : 0);
        if (h->ascii)
            RF_TRY(read_ascii_row(words, e, row));
    }
    return RF_OK;
}

static rf_status read_elements(rf_cloud_file *file, rf_mesh_file *mesh) {
    enum { MIN_ASCII_NUMBER_BYTES = 2 }; /* a digit and a blank */
    header h = {.mesh = mesh};
    RF_TRY(rf_cloud_open_text(file));
    RF_TRY(read_header(file, &h));
    file->count = h.vertices->count;
    double min_row_bytes = 0;
    for (int i = 0; i < file->field_count; i++)
        min_row_bytes += h.ascii ? MIN_ASCII_NUMBER_BYTES : file->fields[i].bytes;
    if (!h.ascii)
        rf_cloud_start_binary(file);
    RF_TRY(rf_cloud_check_length(file, min_row_bytes));
    RF_TRY(rf_cloud_allocate_fields(file));
    for (int i = 0; i < h.element_count; i++)
        RF_TRY(read_rows(file, &h, &h.elements[i]));
    if (h.ascii && !h.past_vertices && rf_words_next_line(&file->words))
        return RF_WORDS_REFUSE(&file->words, "more points follow than the header's %s",
                               rf_count_label(file->count).text);
    return rf_cloud_extract_points(file);
}

static rf_status read_cloud(rf_cloud_file *file) {
    return read_elements(file, NULL);
}

static rf_status read_mesh(rf_mesh_file *mesh) {
    rf_point_field fields[RF_MAX_FIELDS];
    rf_cloud_file cloud = {
        .words = mesh->words, .fields = fields, .byte_limit = rf_memory_before_plan(mesh->words.scope)};
    RF_TRY(read_elements(&cloud, mesh));
    mesh->words = cloud.words;
    for (int64_t i = 0; i < 3 * cloud.count; i += 3) {
        const rf_array *p = &cloud.points;
        RF_TRY(rf_mesh_add_vertex(mesh, (const double[]){rf_array_value(p, i), rf_array_value(p, i + 1),
                                                         rf_array_value(p, i + 2)}));
    }
    return RF_OK;
}

const rf_reader rf_ply_reader = {
    .name = "ply",
    .title = "PLY",
    .contents = RF_CONTENT_CLOUD,
    .suffixes = (const char *const[]){".ply", NULL},
    .probe = probe,
    .read_cloud = read_cloud,
    .read_mesh = read_mesh,
};

/* A field of several numbers becomes the properties NAME_0, NAME_1, ... */
static void write_properties(const rf_point_field *field, rf_output *output) {
    const number_type *type = TYPES;
    while (type->kind != field->kind || type->bytes != field->bytes)
        type++;
    if (field->count == 1) {
        rf_output_print(output, "property %s %s\n", type->name, field->name);
        return;
    }
    for (int i = 0; i < field->count; i++)
        rf_output_print(output, "property %s %s_%d\n", type->name, field->name, i);
}

rf_status rf_ply_write(const rf_cloud_file *file, rf_encoding encoding, rf_output *output) {
    rf_output_print(output, "ply\nformat %s 1.0\nelement vertex %" PRId64 "\n",
                    encoding == RF_ASCII ? "ascii" : "binary_little_endian", file->count);
    for (int i = 0; i < file->field_count; i++)
        write_properties(&file->fields[i], output);
    rf_output_print(output, "end_header\n");
    rf_cloud_write_rows(file, encoding == RF_ASCII, output);
    return RF_OK;
}
