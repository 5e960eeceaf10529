/* The interface of a file format. Each file of src/io/formats defines one rf_reader, and has one row in the
   table of src/io/readers/table.c. A format of plain images needs only its names, `open` and `read_frame`. */
#pragma once

#include "io/contents/cloud.h"
#include "io/contents/graph.h"
#include "io/contents/mesh.h"
#include "io/contents/observations.h"
#include "io/contents/volume.h"
#include "io/file_series.h"
#include "io/json.h"

/* What a file can be used as. Sets of these are unsigned masks. */
typedef enum rf_content {
    RF_CONTENT_FRAMES = 1 << 0,       /* bare images: flats, darks, or a volume's slices */
    RF_CONTENT_OBSERVATIONS = 1 << 1, /* images, with whatever flats and geometry the file has */
    RF_CONTENT_VOLUME = 1 << 2,
    RF_CONTENT_CLOUD = 1 << 3,
    RF_CONTENT_GRAPH = 1 << 4,
    RF_CONTENT_ANGLES = 1 << 5,
    RF_CONTENT_BEADS = 1 << 6,
    RF_CONTENT_RESULT = 1 << 7, /* of a rayfit job */
    RF_CONTENT_CAMERA = 1 << 8,
    RF_CONTENT_MESH = 1 << 9,
    RF_CONTENT_ANY = (1 << 10) - 1
} rf_content;

/* Of a format of plain images, which serve as all three. */
enum { RF_CONTENT_IMAGES = RF_CONTENT_FRAMES | RF_CONTENT_OBSERVATIONS | RF_CONTENT_VOLUME };

/* How well a file matches a format. The best match wins, and among equal ones the earlier row. */
typedef enum rf_format_match {
    RF_NO_MATCH,
    RF_MATCH_FALLBACK, /* only if a job asks for this content, and no other format matches */
    RF_MATCH_NAME,
    RF_MATCH_SIGNATURE
} rf_format_match;

/* What a probe sees. A file that is missing, or is not an ordinary one, has no bytes. */
typedef struct rf_file_head {
    const char *path;
    size_t length;
    char bytes[4096]; /* the first ones, and then zeros, of which there is at least one */
} rf_file_head;

static inline bool rf_head_has(const rf_file_head *head, size_t offset, const char *signature) {
    const size_t length = strlen(signature);
    return offset + length <= head->length && memcmp(head->bytes + offset, signature, length) == 0;
}

/* For text formats: a cursor on the first line that is not blank or a comment. It cannot report errors. */
static inline rf_words rf_head_words(const rf_file_head *head) {
    const char *text = head->bytes + rf_byte_order_mark_length(head->bytes);
    rf_words words = {.path = head->path, .text = text, .end = head->bytes + head->length, .at = text};
    rf_words_next_line(&words);
    return words;
}

typedef struct rf_reader {
    const char *name;  /* for programs, as in "tiff" */
    const char *title; /* for messages, as in "TIFF" */
    unsigned contents; /* all that the format can hold */

    /* A name with one of these endings matches, so that a damaged file is refused and not skipped. The list
       ends with NULL. */
    const char *const *suffixes;
    /* Optional: recognises a file by its first bytes. */
    rf_format_match (*probe)(const rf_file_head *head);
    /* Optional: what these files are by their own account. Without it, images are observations. */
    rf_status (*find_contents)(rf_scope *scope, const rf_files *files, unsigned *contents);
    /* Previews are often saved in this format, so its files are skipped in a folder that has other images. */
    bool is_preview_format;

    /* For RF_CONTENT_FRAMES: reads the headers of all frames. The stack arrives empty but for its name and
       its read_frame. A folder or pattern is a series of the files of such a format. */
    rf_status (*open)(rf_scope *scope, const rf_files *files, rf_stack *stack);
    /* Goes into the stacks that are opened, unless the format gives a stack another. */
    rf_frame_reader *read_frame;

    /* Optional, in place of `open`, for a format with metadata: flats and geometry, or a volume's placement
       and units. `dataset` and `series` choose among several, and may be NULL. */
    rf_status (*open_observations)(rf_scope *scope, const rf_files *files, const char *dataset,
                                   rf_observation_file *observations);
    rf_status (*open_volume)(rf_scope *scope, const rf_files *files, const char *series,
                             rf_volume_file *volume);
    /* Optional, for a format that has no `open`: flats, darks or a mask, by their index among the
     * observations. */
    rf_status (*open_frames_as)(rf_scope *scope, const rf_files *files, int index, rf_stack *stack);
    /* Optional: starts the text and the summary of `rayfit inspect` with the format's own metadata. */
    rf_status (*describe)(rf_scope *scope, const rf_files *files, rf_text *text, cJSON *summary);
    /* Optional: what `rayfit inspect` advises if it finds neither images nor a volume. */
    const char *advice_if_empty;

    /* For RF_CONTENT_CLOUD and RF_CONTENT_GRAPH. A graph's text arrives open, on its first line. */
    rf_status (*read_cloud)(rf_cloud_file *cloud);
    rf_status (*read_graph)(rf_graph_file *graph);
    /* For RF_CONTENT_MESH, and for a format of clouds that can also hold faces. */
    rf_status (*read_mesh)(rf_mesh_file *mesh);
} rf_reader;
