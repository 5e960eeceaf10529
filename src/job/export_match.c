#include "job/export_match.h"

#include "io/names.h"
#include "io/readers/cloud_file.h"
#include "io/readers/graph_file.h"
#include "job/export.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

typedef struct match {
    const char *export, *result;
    rf_export_levels levels;
    bool equal;
} match;

/* NULL unless it has real numbers of this size and rank. */
static const rf_entry *find_reals(const rf_result *result, const char *path, int bytes, int rank) {
    const rf_entry *entry = rf_result_find(result, path, NULL);
    if (entry && entry->set.kind == 'f' && entry->set.bytes == bytes && entry->set.rank == rank)
        return entry;
    return NULL;
}

/* Leaves `values` NULL unless there is a table of this shape. */
static rf_status fetch_table(const rf_result *result, const char *path, const int64_t shape[2],
                             double **values) {
    const rf_entry *entry = find_reals(result, path, sizeof(double), 2);
    *values = NULL;
    if (!entry || entry->set.shape[0] != shape[0] || entry->set.shape[1] != shape[1])
        return RF_OK;
    RF_NEED(*values = rf_scope_alloc(result->scope, shape[0] * shape[1], sizeof(double), path));
    return rf_entry_fetch(entry, 0, shape[0], *values);
}

static void close_stream(void *stream) {
    gzclose(stream);
}

static void close_tiff(void *tiff) {
    TIFFClose(tiff);
}

/* Compares the slices that `read_slice` gives. That returns false if the file has no such slice. */
static rf_status compare_slices(const rf_volume_exporter *e, void *file,
                                bool (*read_slice)(void *file, int64_t z, void *to, int64_t bytes),
                                bool *equal) {
    char *exported = rf_scope_alloc(e->scope, e->slice_bytes, 1, "a slice");
    RF_NEED(exported);
    for (int64_t z = 0; z < rf_entry_slices(e->volume); z++) {
        RF_TRY(rf_volume_exporter_fetch(e, z));
        if (!read_slice(file, z, exported, e->slice_bytes) ||
            memcmp(e->slice, exported, (size_t)e->slice_bytes) != 0)
            return RF_OK;
    }
    *equal = true;
    return RF_OK;
}

static bool read_nifti_slice(void *stream, int64_t z, void *to, int64_t bytes) {
    (void)z;
    return gzfread(to, (size_t)bytes, 1, stream) == 1;
}

static bool read_tiff_slice(void *tiff, int64_t z, void *to, int64_t bytes) {
    return (z == 0 || TIFFReadDirectory(tiff)) && TIFFReadEncodedStrip(tiff, 0, to, bytes) == bytes;
}

static rf_status match_nifti(const rf_volume_exporter *e, match *m) {
    const rf_nifti_start expected = rf_export_nifti_start(e);
    char found[sizeof expected];
    gzFile stream = gzopen(m->export, "rbe");
    if (!stream)
        return RF_OK;
    RF_TRY(rf_scope_add_cleanup(e->scope, stream, close_stream));
    if (gzfread(found, sizeof found, 1, stream) != 1 || memcmp(found, expected.bytes, sizeof found) != 0)
        return RF_OK;
    RF_TRY(compare_slices(e, stream, read_nifti_slice, &m->equal));
    m->equal = m->equal && gzgetc(stream) < 0;
    return RF_OK;
}

static rf_status match_tiff(const rf_volume_exporter *e, match *m) {
    const char *expected = rf_export_tiff_description(e, rf_entry_slices(e->volume));
    const char *found;
    RF_NEED(expected);
    /* Not mapped into memory, and each slice as the one strip that it was written as. */
    TIFF *tiff = TIFFOpen(m->export, "rmc");
    if (!tiff)
        return RF_OK;
    RF_TRY(rf_scope_add_cleanup(e->scope, tiff, close_tiff));
    if (!TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &found) || strcmp(found, expected) != 0)
        return RF_OK;
    RF_TRY(compare_slices(e, tiff, read_tiff_slice, &m->equal));
    m->equal = m->equal && TIFFLastDirectory(tiff);
    return RF_OK;
}

static rf_status match_volume(const rf_result *result, match *m) {
    const rf_entry *volume = find_reals(result, "/volume/data", sizeof(float), 3);
    const rf_entry *affine = rf_result_find(result, "/volume/data", "affine");
    if (!volume || !affine || affine->set.kind != 'f' ||
        rf_entry_slices(affine) * rf_entry_slice_bytes(affine) != sizeof(double[16]))
        return RF_OK;
    rf_volume_exporter e;
    RF_TRY(rf_volume_exporter_start(result, m->levels, &e));
    return rf_export_is_tiff(m->export) ? match_tiff(&e, m) : match_nifti(&e, m);
}

/* The result does not say whether its volume was in LPS. */
static rf_status match_transform(const rf_result *result, match *m) {
    double *pose;
    rf_words words;
    RF_TRY(fetch_table(result, "/pose/matrix", (const int64_t[]){4, 4}, &pose));
    if (!pose)
        return RF_OK;
    RF_TRY(rf_words_open(result->scope, m->export, sizeof(rf_error), &words));
    double placement[12];
    char *listed = strstr(words.text, RF_TRANSFORM_PLACEMENT);
    if (listed)
        listed += strlen(RF_TRANSFORM_PLACEMENT);
    for (int i = 0; listed && i < 12; i++)
        placement[i] = strtod(listed, &listed);
    m->equal =
        strcmp(words.text, rf_export_transform_text(pose, false, listed ? placement : NULL).message) == 0 ||
        strcmp(words.text, rf_export_transform_text(pose, true, NULL).message) == 0;
    return RF_OK;
}

static rf_status match_cloud(const rf_result *result, match *m) {
    rf_cloud_file *cloud;
    double *stored;
    RF_TRY(rf_cloud_file_read(result->scope, m->export, &cloud));
    RF_TRY(fetch_table(result, "/points/xyz", cloud->points.shape, &stored));
    m->equal = stored != NULL;
    for (int64_t i = 0; m->equal && i < 3 * cloud->count; i++)
        if (cloud->points.type == RF_F32)
            m->equal = ((const float *)cloud->points.data)[i] == (float)stored[i];
        else
            m->equal = ((const double *)cloud->points.data)[i] == stored[i];
    return RF_OK;
}

static rf_status match_graph(const rf_result *result, match *m) {
    rf_graph_file graph;
    RF_TRY(rf_graph_file_read(result->scope, m->export, &graph));
    if (rf_entry_slices(rf_result_find(result, "/graph/squares", NULL)) != graph.factors.indices.shape[0])
        return RF_OK;
    const char *const paths[] = {graph.sets == 1 ? "/graph/poses" : "/graph/cameras", "/graph/points"};
    for (int set = 0; set < graph.sets && set < RF_COUNT(paths); set++) {
        const rf_array *values = &graph.vertices[set].values;
        double *stored;
        RF_TRY(fetch_table(result, paths[set], values->shape, &stored));
        if (!stored || memcmp(stored, values->data, (size_t)rf_array_count(values) * sizeof *stored) != 0)
            return RF_OK;
    }
    m->equal = true;
    return RF_OK;
}

static rf_status match_any(rf_scope *scope, void *argument) {
    match *m = argument;
    rf_result result;
    RF_TRY(rf_result_open(scope, m->result, &result));
    if (rf_result_find(&result, "/graph/squares", NULL))
        return match_graph(&result, m);
    if (rf_ends_in(m->export, ".tfm"))
        return match_transform(&result, m);
    if (rf_cloud_file_is_named(m->export))
        return match_cloud(&result, m);
    return match_volume(&result, m);
}

rf_status rf_export_matches(const rf_job *job, const char *export, const char *result, bool *matches) {
    match m = {.export = export, .result = result, .levels = rf_export_levels_of(job)};
    if (rf_file_has_contents(result))
        RF_TRY(rf_scope_try_reading(job->scope, match_any, &m));
    *matches = m.equal;
    return RF_OK;
}
