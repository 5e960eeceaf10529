#include "io/cloud_file.h"

#include "io/hdf.h"
#include "io/names.h"

static const int64_t MOST_BYTES = 32LL << 30;

static rf_status find_in_result(rf_scope *scope, const char *path, rf_set *set) {
    rf_hdf_file file;
    RF_TRY(rf_hdf_open(scope, path, &file));
    return rf_hdf_find(scope, file, "/points/xyz", set);
}

bool rf_cloud_file_is_named(const char *path) {
    return rf_ends_in_any(path, (const char *const[]){".pcd", ".ply", NULL});
}

rf_status rf_cloud_file_is(rf_scope *scope, const char *path, bool *is) {
    rf_set set = {0};
    *is = rf_cloud_file_is_named(path);
    RF_TRY(!*is && rf_hdf_is(path) ? find_in_result(scope, path, &set) : RF_OK);
    *is = *is || set.id;
    return RF_OK;
}

const rf_point_field *rf_cloud_field(const rf_cloud_file *file, const char *const *names) {
    for (; *names; names++)
        for (const rf_point_field *f = file->fields; f < file->fields + file->field_count; f++)
            if (strcasecmp(f->name, *names) == 0)
                return f;
    return NULL;
}

void rf_cloud_list_fields(const rf_cloud_file *file, rf_error *text) {
    for (int i = 0; i < file->field_count; i++)
        rf_error_append(text, " %s", file->fields[i].name);
}

static void convert(const rf_point_field *f, int64_t count, double *to, int64_t pitch) {
    for (int64_t i = 0; i < count; i++)
        to[i * pitch] = rf_field_number(f->kind, f->bytes, f->values + i * rf_field_bytes(f));
}

rf_status rf_field_array(rf_cloud_file *file, const rf_point_field *f, rf_array *array) {
    *array = (rf_array){f->values, rf_type_of(f->kind, f->bytes), 1, {file->count}, {rf_field_bytes(f)}};
    if (array->type <= RF_I64)
        return RF_OK;
    *array = rf_array_dense(rf_scope_alloc(file->words.scope, file->count, sizeof(double), "the points"),
                            RF_F64, 1, &file->count);
    RF_NEED(array->data);
    file->bytes += file->count * (int64_t)sizeof(double);
    convert(f, file->count, array->data, 1);
    return RF_OK;
}

/* The three coordinates leave the fields. */
static rf_status take_points(rf_cloud_file *file) {
    rf_scope *scope = file->words.scope;
    rf_point_field own[3];
    bool narrow = true;
    for (int axis = 0; axis < 3; axis++) {
        const char name[] = {"xyz"[axis], 0};
        const rf_point_field *f = rf_cloud_field(file, (const char *const[]){name, NULL});
        if (!f || f->count != 1) {
            rf_error_write(scope->error, "%s: it has no field \"%s\" of one number a point; its fields are",
                           file->words.path, name);
            rf_cloud_list_fields(file, scope->error);
            return RF_BAD_INPUT;
        }
        own[axis] = *f;
        narrow = narrow && f->kind == 'f' && f->bytes == 4;
    }
    file->points = rf_array_dense(NULL, narrow ? RF_F32 : RF_F64, 2, (const int64_t[]){file->count, 3});
    RF_NEED(file->points.data =
                rf_scope_alloc(scope, file->count, (size_t)file->points.strides[0], "the points"));
    file->bytes += file->count * file->points.strides[0];
    for (int axis = 0; axis < 3; axis++) {
        for (int64_t i = 0; narrow && i < file->count; i++)
            ((float *)file->points.data)[3 * i + axis] = ((const float *)own[axis].values)[i];
        if (!narrow)
            convert(&own[axis], file->count, (double *)file->points.data + axis, 3);
        const int64_t at = rf_cloud_field(file, (const char *const[]){own[axis].name, NULL}) - file->fields;
        memmove(file->fields + at, file->fields + at + 1, (size_t)(--file->field_count - at) * sizeof *own);
    }
    return RF_OK;
}

static rf_status read_result(rf_scope *scope, const char *path, rf_cloud_file *file) {
    rf_set set;
    double *points;
    RF_TRY(find_in_result(scope, path, &set));
    if (!set.id || set.rank != 2 || set.shape[1] != 3)
        return RF_REFUSE(scope->error, "%s: there is no /points/xyz of three columns to take a cloud from",
                         path);
    RF_TRY(rf_hdf_doubles(scope, &set, &points));
    *file = (rf_cloud_file){{scope, path},
                            set.shape[0],
                            .points = rf_array_dense(points, RF_F64, 2, set.shape),
                            24 * set.shape[0]};
    return RF_OK;
}

rf_status rf_cloud_file_read(rf_scope *scope, const char *path, rf_cloud_file **made) {
    rf_cloud_file *file = *made = rf_scope_alloc(scope, 1, sizeof *file, "the cloud's fields");
    RF_NEED(file);
    if (!rf_cloud_file_is_named(path) && rf_hdf_is(path))
        return read_result(scope, path, file);
    *file = (rf_cloud_file){0};
    rf_words *w = &file->words;
    RF_TRY(rf_words_open(scope, path, MOST_BYTES, w));
    file->bytes = w->end - w->text;
    if (!rf_words_next_line(w))
        return RF_REFUSE(scope->error, "%s: it is empty or cut short, but must hold a PCD or PLY cloud",
                         path);
    rf_words first = *w;
    RF_TRY(rf_word_is(rf_words_take(&first), "ply") ? rf_ply_read(file) : rf_pcd_read(file));
    return take_points(file);
}

void rf_cloud_file_digest(rf_sha *sha, const rf_cloud_file *file) {
    rf_sha_array(sha, "xyz", &file->points);
    for (const rf_point_field *f = file->fields; f < file->fields + file->field_count; f++) {
        rf_sha_heading(sha, f->name, f->kind, f->bytes, 2, (const int64_t[]){file->count, f->count});
        rf_sha_add(sha, f->values, (size_t)(file->count * rf_field_bytes(f)));
    }
}
