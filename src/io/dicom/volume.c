#include "io/dicom/volume.h"

#include "numeric/vec3.h"

#include <stdlib.h>

/* In Hounsfield units: what a volume's padding becomes. */
static const double AIR = -1000;

/* Headers hold rounded decimals, so each test of the geometry has a tolerance. A looser one accepts coarser
   rounding, and a larger error in placement. */

/* In slices: how far one may lie from an even grid before the series is interpolated. */
static const double MAX_UNEVENNESS = 0.02;
/* The sum of the changes in the direction cosines and, relatively, in the pixel spacing, within a series. */
static const double MAX_ORIENTATION_CHANGE = 1e-3;
/* In the same measure: one image that differs from all others by more is a localiser. */
static const double MIN_LOCALISER_CHANGE = 0.1;
/* In pixels: slices that are closer are at one place. */
static const double MIN_SLICE_GAP = 1e-3;
/* In pixels: how far a slice may lie to one side of the line from the first to the last. */
static const double MAX_SIDEWAYS_SHIFT = 0.25;

/* The most slices that interpolation makes for each image, which bounds the memory that one small gap can
 * claim. */
static const double MAX_UPSAMPLING = 8;

static int by_series_and_height(const void *first, const void *second) {
    const rf_dicom_image *a = first, *b = second;
    const int order = strcmp(a->series_uid, b->series_uid);
    if (order)
        return order;
    if (a->height != b->height)
        return a->height > b->height ? 1 : -1;
    if (a->path == b->path)
        return (a->frame > b->frame) - (a->frame < b->frame);
    return strcmp(a->path, b->path);
}

/* `wanted` is a series' UID or number, or NULL for any. */
static bool is_wanted(const rf_dicom_image *image, const char *wanted) {
    if (!wanted || strcmp(wanted, image->series_uid) == 0)
        return true;
    char *rest;
    return strtod(wanted, &rest) == image->series_number && !*rest;
}

/* Keeps the images of the one series that is wanted. */
static rf_status choose_series(rf_scope *scope, const char *name, const char *wanted,
                               rf_dicom_series *series) {
    rf_dicom_image *all = series->images;
    const int count = series->count;
    qsort(all, (size_t)count, sizeof *all, by_series_and_height);
    rf_error list = {.message = ""};
    int matches = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        const rf_dicom_image *image = &all[first];
        while (end < count && strcmp(all[end].series_uid, image->series_uid) == 0)
            end++;
        rf_error_append(&list, "\n  \"%s\": number %g, %d images, %s", image->series_uid,
                        image->series_number, end - first, image->description);
        if (is_wanted(image, wanted)) {
            series->images = all + first;
            series->count = end - first;
            matches++;
        }
    }
    if (matches == 1)
        return RF_OK;
    return RF_REFUSE(scope->error, "%s: give \"volume.series\" the UID or the number of one of its series:%s",
                     name, list.message);
}

static double direction_change(const rf_dicom_image *image, const rf_dicom_image *other) {
    double change = 0;
    for (int i = 0; i < 6; i++)
        change += fabs(image->orientation[i] - other->orientation[i]);
    return change;
}

static double orientation_change(const rf_dicom_image *image, const rf_dicom_image *other) {
    return direction_change(image, other) + fabs(image->spacing[0] / other->spacing[0] - 1) +
           fabs(image->spacing[1] / other->spacing[1] - 1);
}

/* A reformatted series often starts with a picture of where its slices lie, which nothing marks as such. */
static void mark_odd_one_out(rf_dicom_series *series) {
    enum { MIN_OTHERS = 3 };
    rf_dicom_image *images = series->images;
    if (series->count <= MIN_OTHERS)
        return;
    const bool first_two_agree = orientation_change(&images[0], &images[1]) < MAX_ORIENTATION_CHANGE;
    const rf_dicom_image *usual = &images[first_two_agree ? 0 : 2];
    rf_dicom_image *odd = NULL;
    for (rf_dicom_image *image = images; image < images + series->count; image++) {
        if (orientation_change(image, usual) < MAX_ORIENTATION_CHANGE)
            continue;
        if (odd)
            return;
        odd = image;
    }
    if (odd && !odd->refusal && direction_change(odd, usual) > MIN_LOCALISER_CHANGE)
        odd->is_localiser = true;
}

static void drop_localisers(rf_scope *scope, rf_dicom_series *series) {
    int kept = 0;
    for (int i = 0; i < series->count; i++) {
        if (series->images[i].is_localiser)
            rf_scope_note(scope, "%s: it is a localiser, so it is left out of the volume",
                          series->images[i].path);
        else
            series->images[kept++] = series->images[i];
    }
    series->count = kept;
}

/* Sorts the slices along their normal. */
static rf_status sort_slices(rf_scope *scope, const char *name, rf_dicom_series *series) {
    const rf_dicom_image *first = series->images;
    const v3 normal = v3_cross(v3_set(first->orientation), v3_set(first->orientation + 3));
    for (rf_dicom_image *image = series->images; image < series->images + series->count; image++) {
        if (image->refusal)
            return RF_REFUSE(scope->error, "%s, so it is no slice of a volume", image->refusal);
        image->height = v3_dot(normal, v3_set(image->position));
        if (!(orientation_change(image, first) < MAX_ORIENTATION_CHANGE))
            return RF_REFUSE(
                scope->error,
                "%s: its ImageOrientationPatient or PixelSpacing is not that of %s, in the same series",
                image->path, first->path);
        if (image->is_hounsfield != first->is_hounsfield)
            return RF_REFUSE(scope->error, "%s: its RescaleType is not that of %s, in the same series",
                             image->path, first->path);
    }
    if (series->count < 2)
        return RF_REFUSE(scope->error, "%s: a volume needs two or more slices; name the folder that has them",
                         name);
    qsort(series->images, (size_t)series->count, sizeof *series->images, by_series_and_height);
    return RF_OK;
}

/* In mm, between sorted slices. */
static rf_status find_smallest_gap(rf_scope *scope, const rf_dicom_series *series, double *gap) {
    *gap = DBL_MAX;
    for (const rf_dicom_image *image = series->images + 1; image < series->images + series->count; image++) {
        *gap = vd_min(image->height - image[-1].height, *gap);
        if (*gap < MIN_SLICE_GAP * series->images->spacing[0])
            return RF_REFUSE(scope->error,
                             "%s and %s are slices at one place; keep one acquisition of the series",
                             image[-1].path, image->path);
    }
    return RF_OK;
}

/* These two go from the first slice to the last, in mm. */

static double series_height(const rf_dicom_series *series) {
    return series->images[series->count - 1].height - series->images->height;
}

static v3 series_displacement(const rf_dicom_series *series) {
    return v3_sub(v3_set(series->images[series->count - 1].position), v3_set(series->images->position));
}

static rf_status check_collinear(rf_scope *scope, const rf_dicom_series *series) {
    const rf_dicom_image *first = series->images;
    for (const rf_dicom_image *image = first; image < first + series->count; image++) {
        const double fraction = (image->height - first->height) / series_height(series);
        const v3 expected = v3_fma(fraction, series_displacement(series), v3_set(first->position));
        if (v3_norm(v3_sub(v3_set(image->position), expected)) > MAX_SIDEWAYS_SHIFT * first->spacing[0])
            return RF_REFUSE(scope->error, "%s: this slice lies to one side of the others of its series",
                             image->path);
    }
    return RF_OK;
}

static bool is_evenly_spaced(const rf_dicom_series *series) {
    const double mean_gap = series_height(series) / (series->count - 1);
    for (int i = 0; i < series->count; i++) {
        const double error = series->images[i].height - series->images->height - mean_gap * (double)i;
        if (!(fabs(error) <= MAX_UNEVENNESS * mean_gap))
            return false;
    }
    return true;
}

/* Where both the positions and the numbers skip a step, files are missing. */
static rf_status refuse_missing_slices(rf_scope *scope, const rf_dicom_series *series, double smallest_gap) {
    const double skip = 1.5; /* in steps: half way to a missing slice */
    const rf_dicom_image *second = series->images + 1, *end = series->images + series->count;
    double smallest_step = INFINITY;
    for (const rf_dicom_image *image = second; image < end; image++) {
        const double step = fabs(image->instance_number - image[-1].instance_number);
        if (step > 0 && step < smallest_step)
            smallest_step = step;
    }
    for (const rf_dicom_image *image = second; image < end; image++) {
        const double steps = fabs(image->instance_number - image[-1].instance_number) / smallest_step;
        const double gaps = (image->height - image[-1].height) / smallest_gap;
        if (steps > skip && gaps > skip)
            return RF_REFUSE(
                scope->error,
                "slices are missing between %s and %s, whose InstanceNumber is %g and %g; restore them, "
                "or keep only those on one side of the gap",
                image[-1].path, image->path, image[-1].instance_number, image->instance_number);
    }
    return RF_OK;
}

/* Gives the stack even slices that are about as close as the closest two images. */
static rf_status plan_interpolation(rf_scope *scope, double smallest_gap, rf_stack *stack) {
    rf_dicom_series *series = stack->reader_state;
    const double height = series_height(series);
    stack->shape[0] = 1 + (int64_t)vd_min(height / smallest_gap + 0.5, MAX_UPSAMPLING * series->count);
    series->slice_step = height / (double)(stack->shape[0] - 1);
    RF_NEED(series->upper_slice =
                rf_scope_alloc(scope, stack->shape[1] * stack->shape[2], sizeof(float), "a slice"));
    rf_scope_note(scope, "%s: its slices are unevenly spaced, so they are interpolated %.4g mm apart",
                  stack->set.name, series->slice_step);
    return RF_OK;
}

/* A tilted gantry shears the grid, and the affine keeps that shear. */
static void place_volume(const rf_dicom_series *series, rf_volume_file *volume) {
    const int64_t *shape = volume->voxels.shape;
    const rf_dicom_image *first = series->images;
    double slice_step[3];
    v3_store(slice_step, v3_scale(1 / (double)(shape[0] - 1), series_displacement(series)));
    volume->grid = (rf_grid){.shape = {shape[0], shape[1], shape[2]}, .affine = {[15] = 1}};
    for (long i = 0; i < 3; i++) {
        double *row = volume->grid.affine + 4 * i;
        /* Adding 0 turns -0 into 0, which a digest tells apart. */
        row[0] = first->spacing[1] * first->orientation[i] + 0.0;
        row[1] = first->spacing[0] * first->orientation[3 + i] + 0.0;
        row[2] = slice_step[i] + 0.0;
        row[3] = first->position[i];
    }
    volume->placed_by = "its slices' positions";
    volume->lps = true;
}

rf_status rf_dicom_open_volume(rf_scope *scope, const rf_files *files, const char *wanted,
                               rf_volume_file *volume) {
    rf_stack *stack = &volume->voxels;
    RF_TRY(rf_dicom_read_headers(scope, files, true, stack));
    rf_dicom_series *series = stack->reader_state;
    double smallest_gap;
    RF_TRY(choose_series(scope, files->name, wanted, series));
    RF_TRY(rf_dicom_list_frames(scope, files->name, series));
    drop_localisers(scope, series);
    mark_odd_one_out(series);
    drop_localisers(scope, series);
    RF_TRY(sort_slices(scope, files->name, series));
    RF_TRY(find_smallest_gap(scope, series, &smallest_gap));
    RF_TRY(rf_dicom_add_frames(scope, stack));
    RF_TRY(check_collinear(scope, series));
    if (!is_evenly_spaced(series)) {
        RF_TRY(refuse_missing_slices(scope, series, smallest_gap));
        RF_TRY(plan_interpolation(scope, smallest_gap, stack));
    }
    place_volume(series, volume);
    series->padding_value = series->images->is_hounsfield ? AIR : 0;
    if (series->images->is_hounsfield)
        volume->units = RF_HOUNSFIELD;
    return RF_OK;
}

rf_status rf_dicom_interpolate_slice(rf_scope *scope, rf_dicom_series *series, int64_t slice, rf_stack *to) {
    const rf_dicom_image *lower = series->images, *last = series->images + series->count - 1;
    const double height = lower->height + (double)slice * series->slice_step;
    while (lower + 1 < last && lower[1].height <= height)
        lower++;
    const double weight = vd_clamp((height - lower->height) / (lower[1].height - lower->height), 0, 1);
    rf_stack upper = *to;
    upper.values = series->upper_slice;
    RF_TRY(rf_dicom_read_image(scope, series, lower, to));
    RF_TRY(rf_dicom_read_image(scope, series, lower + 1, &upper));
    for (int64_t i = 0; i < to->shape[1] * to->shape[2]; i++)
        to->values[i] = (float)(to->values[i] + weight * ((double)upper.values[i] - to->values[i]));
    return RF_OK;
}
