/* Reads NXtomo. Beamlines place its fields differently, so each is looked for by name, near the images. */
#include "io/formats/nexus.h"

#include "base/alloc.h"
#include "io/formats/nexus_fields.h"
#include "io/hdf_stack.h"
#include "io/names.h"
#include "io/paths.h"
#include "rayfit/geometry.h"

#include <inttypes.h>
#include <stdlib.h>

/* The values of image_key. Any other marks an invalid frame. */
enum { KEY_PROJECTION = 0, KEY_FLAT = 1, KEY_DARK = 2 };
/* In image_key_control: a projection that was only taken for alignment. */
enum { CONTROL_ALIGNMENT = -1 };

/* The `data` that lies beside an image_key and can be read. Links to other detectors are often broken. */
static rf_status find_images(rf_nexus_entry *nexus, rf_stack *data) {
    rf_scope *scope = nexus->scope;
    rf_error broken = {.message = ""};
    for (int i = 0; i < nexus->link_count; i++) {
        if (!rf_ends_in(nexus->links[i], "/image_key"))
            continue;
        const char *path = rf_path_beside(scope, nexus->links[i], "data");
        RF_NEED(path);
        rf_dataset set;
        RF_TRY(rf_nexus_try_find(nexus, path, &set, &broken));
        if (!set.id || set.rank != 3)
            continue;
        if (!nexus->images) {
            nexus->images = path;
            RF_TRY(rf_stack_find(scope, nexus->file, path, data));
        } else if (!rf_hdf_same(set.id, data->set.id)) {
            return RF_REFUSE(scope->error,
                             "%s: both %s and %s hold a scan; choose one with \"observations.dataset\"",
                             nexus->file.path, nexus->images, path);
        }
    }
    if (!nexus->images && *broken.message)
        return RF_REFUSE(scope->error, "%s", broken.message);
    return RF_OK;
}

/* The same images are mostly linked into both their detector's group and the entry's NXdata, which may name
   their axes. */
static rf_status find_groups(rf_nexus_entry *nexus, rf_stack *data) {
    static const char INSTRUMENT[] = "/instrument/";
    rf_scope *scope = nexus->scope;
    const char *in_detector = strstr(nexus->images, INSTRUMENT) ? nexus->images : NULL;
    for (int i = 0; i < nexus->link_count; i++) {
        const char *link = nexus->links[i];
        rf_dataset set = {0};
        if (rf_ends_in(link, "/data"))
            RF_TRY(rf_nexus_try_find(nexus, link, &set, NULL));
        if (!set.id || !rf_hdf_same(set.id, data->set.id))
            continue;
        const bool is_nearer = !in_detector || rf_path_common_length(link, nexus->images) >
                                                   rf_path_common_length(in_detector, nexus->images);
        if (strstr(link, INSTRUMENT) && is_nearer)
            in_detector = link;
        if (rf_stack_is_in_order(data))
            RF_TRY(rf_stack_take_group_axes(scope, nexus->file, link, data));
    }
    RF_NEED(nexus->detector = rf_path_folder(scope, in_detector ? in_detector : nexus->images));
    const char *end = in_detector ? strstr(in_detector, INSTRUMENT) : strrchr(nexus->detector, '/');
    const char *start = in_detector ? in_detector : nexus->detector;
    RF_NEED(nexus->root = rf_scope_format(scope, "%.*s", end ? (int)(end - start) : 0, start));
    if (in_detector)
        return RF_OK;
    const char *usual = rf_scope_format(scope, "%s%sdetector", nexus->root, INSTRUMENT);
    RF_NEED(usual);
    RF_HANDLE group = H5Oopen(nexus->file.id, usual, H5P_DEFAULT);
    if (group > 0)
        nexus->detector = usual;
    return RF_OK;
}

typedef enum name_rule { WHOLE_NAME, PART_OF_NAME } name_rule;

/* A name that ends in _set is a motor's set point, and not a measurement. */
static bool name_matches(const char *name, const char *wanted, name_rule rule) {
    if (rule == WHOLE_NAME)
        return strcmp(name, wanted) == 0;
    return strstr(name, wanted) && !rf_ends_in(name, "_set");
}

/* The numeric list of this name whose path has the most in common with the images'. It must be in their
   entry. A `length` of 0 stands for any. If there is none, `found` is unchanged. */
static rf_status find_nearest(const rf_nexus_entry *nexus, const char *name, name_rule rule, int64_t length,
                              rf_dataset *found) {
    size_t longest = strcspn(nexus->images + 1, "/") + 1;
    for (int i = 0; i < nexus->link_count; i++) {
        const char *link = nexus->links[i];
        const size_t common = rf_path_common_length(link, nexus->images);
        if (common <= longest || !name_matches(rf_path_name(link), name, rule))
            continue;
        rf_dataset set;
        RF_TRY(rf_nexus_try_find(nexus, link, &set, NULL));
        const bool is_list = set.id && set.kind && set.kind != 'S' && set.rank <= 1;
        if (is_list && (length == 0 || rf_size_product(set.shape, set.rank) == length)) {
            *found = set;
            longest = common;
        }
    }
    return RF_OK;
}

static rf_status read_angles(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    const int64_t frames = observations->stacks[RF_DATA].shape[0];
    rf_dataset angles = {0};
    RF_TRY(find_nearest(nexus, "rotation_angle", WHOLE_NAME, frames, &angles));
    if (!angles.id)
        RF_TRY(find_nearest(nexus, "theta", PART_OF_NAME, frames, &angles));
    if (!angles.id)
        RF_TRY(find_nearest(nexus, "angle", PART_OF_NAME, frames, &angles));
    if (!angles.id)
        return RF_OK;
    RF_TRY(rf_observation_file_read_theta(nexus->scope, &angles, observations));
    rf_scope_note(nexus->scope, "%s: taken as the angles", angles.name);
    return RF_OK;
}

/* One key for each frame, with those of alignment frames made invalid. */
static rf_status read_keys(const rf_nexus_entry *nexus, const rf_dataset *set, int64_t frames,
                           double **keys) {
    const int64_t count = rf_size_product(set->shape, set->rank);
    if (count != frames)
        return RF_REFUSE(nexus->scope->error, "%s has %" PRId64 " keys, but there are %" PRId64 " frames",
                         set->name, count, frames);
    RF_TRY(rf_hdf_doubles(nexus->scope, set, keys));
    rf_dataset control_set = {0};
    RF_TRY(find_nearest(nexus, "image_key_control", WHOLE_NAME, frames, &control_set));
    if (!control_set.id)
        return RF_OK;
    double *control;
    RF_TRY(rf_hdf_doubles(nexus->scope, &control_set, &control));
    for (int64_t i = 0; i < frames; i++)
        if (control[i] == CONTROL_ALIGNMENT)
            (*keys)[i] = CONTROL_ALIGNMENT;
    return RF_OK;
}

/* If no frame has the key, `selected` is unchanged. */
static rf_status select_frames(rf_scope *scope, const rf_stack *all, const double *keys, int key,
                               rf_stack *selected) {
    int64_t *frames = rf_scope_alloc(scope, all->shape[0], sizeof *frames, "the frames");
    RF_NEED(frames);
    int64_t count = 0;
    for (int64_t i = 0; i < all->shape[0]; i++)
        if (keys[i] == key)
            frames[count++] = i;
    if (count) {
        *selected = *all;
        rf_stack_select_frames(selected, frames, count);
    }
    return RF_OK;
}

static rf_status split_frames(const rf_nexus_entry *nexus, const rf_dataset *key_set, bool needs_projections,
                              rf_observation_file *observations) {
    rf_scope *scope = nexus->scope;
    rf_stack *data = &observations->stacks[RF_DATA];
    const rf_stack all = *data;
    double *keys = NULL;
    RF_TRY(read_keys(nexus, key_set, all.shape[0], &keys));
    RF_TRY(select_frames(scope, &all, keys, KEY_PROJECTION, data));
    if (!data->frames && needs_projections)
        return RF_REFUSE(scope->error, "%s marks no frame as a projection (key 0)", key_set->name);
    if (data->frames && observations->theta && observations->theta_count == all.shape[0]) {
        observations->theta_count = data->shape[0];
        for (int64_t i = 0; i < data->shape[0]; i++)
            observations->theta[i] = observations->theta[data->frames[i]];
    }
    RF_TRY(select_frames(scope, &all, keys, KEY_FLAT, &observations->stacks[RF_FLATS]));
    return select_frames(scope, &all, keys, KEY_DARK, &observations->stacks[RF_DARKS]);
}

/* Flats of another exposure would shift every line integral. */
static rf_status check_exposures(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    static const double MOST_RATIO = 1.02; /* a timer's jitter is less */
    rf_stack *flats = &observations->stacks[RF_FLATS];
    rf_dataset set;
    double low, high, flats_low, flats_high;
    RF_TRY(rf_nexus_find_field(nexus, nexus->detector, "count_time", &set));
    RF_TRY(rf_nexus_range(nexus, &set, &observations->stacks[RF_DATA], &low, &high));
    RF_TRY(rf_nexus_range(nexus, &set, flats, &flats_low, &flats_high));
    if (!(flats_high > 0 && high > 0) || (flats_low <= MOST_RATIO * high && low <= MOST_RATIO * flats_high))
        return RF_OK;
    rf_scope_note(nexus->scope,
                  "%s is %g for the flats, but %g for the projections, so those flats are not used", set.name,
                  flats_high, high);
    *flats = (rf_stack){0};
    observations->has_unusable_flats = true;
    return RF_OK;
}

/* A detector may have pixel_mask, pixel_mask_2, and so on. */
enum { MAX_MASKS = 8 };

typedef struct pixel_masks {
    rf_dataset sets[MAX_MASKS];
    int count;
} pixel_masks;

static bool read_mask_bits(const rf_dataset *set, int64_t frame, const rf_stack *to, int64_t *bits) {
    const hsize_t start[3] = {(hsize_t)frame, 0, 0},
                  count[3] = {1, (hsize_t)to->shape[1], (hsize_t)to->shape[2]};
    const int absent_axes = 3 - set->rank;
    RF_HANDLE in_file = H5Dget_space(set->id);
    RF_HANDLE in_memory = H5Screate_simple(3, count, NULL);
    return H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start + absent_axes, NULL, count + absent_axes,
                               NULL) >= 0 &&
           H5Dread(set->id, H5T_NATIVE_INT64, in_memory, in_file, H5P_DEFAULT, bits) >= 0;
}

/* Gives 1 for a pixel that is used. */
static rf_status read_mask(rf_scope *scope, const rf_stack *stack, int64_t frame, rf_stack *to) {
    enum { REJECTING_BITS = 0xFFFF }; /* the higher ones only describe a pixel */
    const pixel_masks *masks = stack->reader_state;
    const int64_t pixels = to->shape[1] * to->shape[2];
    int64_t *bits = rf_alloc(pixels, sizeof *bits);
    if (!bits)
        return RF_OUT_OF_MEMORY(scope->error, stack->set.name);
    rf_status status = RF_OK;
    for (int i = 0; i < masks->count && status == RF_OK; i++) {
        if (!read_mask_bits(&masks->sets[i], frame, to, bits))
            status = RF_REFUSE(scope->error, "%s: cannot read it; the file is damaged", masks->sets[i].name);
        for (int64_t k = 0; k < pixels && status == RF_OK; k++)
            to->values[k] = (i == 0 || to->values[k] != 0) && !((uint64_t)bits[k] & REJECTING_BITS) ? 1 : 0;
    }
    free(bits);
    return status;
}

static rf_status open_mask(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    rf_scope *scope = nexus->scope;
    const rf_stack *data = &observations->stacks[RF_DATA];
    const int64_t *stored = data->frames ? data->stored_shape : data->shape;
    pixel_masks *masks = rf_scope_alloc(scope, 1, sizeof *masks, "the masks");
    RF_NEED(masks);
    masks->count = 0;
    int64_t frames = 1;
    for (int number = 0; number < MAX_MASKS; number++) {
        const char *name = number ? rf_scope_format(scope, "pixel_mask_%d", number) : "pixel_mask";
        RF_NEED(name);
        rf_dataset *set = &masks->sets[masks->count];
        RF_TRY(rf_nexus_find_field(nexus, nexus->detector, name, set));
        if (!set->id)
            continue;
        if (set->rank < 2 || set->rank > 3 ||
            memcmp(set->shape, stored + 3 - set->rank, (size_t)set->rank * sizeof *stored) != 0)
            return RF_REFUSE(scope->error, "%s has the shape %s, which does not fit the images' %s",
                             set->name, rf_shape_label(set->shape, set->rank).text,
                             rf_shape_label(stored, 3).text);
        RF_TRY(rf_hdf_check_values(scope, set));
        frames = set->rank == 3 ? stored[0] : frames;
        masks->count++;
    }
    if (!masks->count)
        return RF_OK;
    rf_stack *mask = &observations->stacks[RF_MASK];
    *mask = (rf_stack){.set = {.name = masks->sets[0].name, .kind = 'u', .bytes = 1},
                       .shape = {frames, stored[1], stored[2]},
                       .read_frame = read_mask,
                       .reader_state = masks};
    if (frames > 1 && data->frames)
        rf_stack_select_frames(mask, data->frames, data->shape[0]);
    return RF_OK;
}

rf_status rf_nexus_open(rf_scope *scope, rf_hdf_file file, const char *dataset, bool needs_projections,
                        rf_observation_file *observations) {
    rf_nexus_entry nexus = {.scope = scope, .file = file, .images = dataset};
    rf_stack *data = &observations->stacks[RF_DATA];
    if (dataset && *dataset != '/')
        RF_NEED(nexus.images = rf_scope_format(scope, "/%s", dataset));
    RF_TRY(rf_hdf_list(scope, file, true, &nexus.links, &nexus.link_count));
    if (!dataset)
        RF_TRY(find_images(&nexus, data));
    if (!nexus.images || !rf_stack_given(data))
        return RF_OK;
    RF_TRY(find_groups(&nexus, data));
    if (!observations->theta)
        RF_TRY(read_angles(&nexus, observations));
    rf_dataset keys = {0}, pixel = {0};
    RF_TRY(find_nearest(&nexus, "image_key", WHOLE_NAME, 0, &keys));
    if (keys.id) {
        if (observations->beam < 0)
            observations->beam = RF_PARALLEL;
        RF_TRY(split_frames(&nexus, &keys, needs_projections, observations));
        RF_TRY(check_exposures(&nexus, observations));
    }
    RF_TRY(open_mask(&nexus, observations));
    RF_TRY(find_nearest(&nexus, "x_pixel_size", WHOLE_NAME, 1, &pixel));
    RF_TRY(rf_nexus_read_fields(&nexus, &pixel, observations));
    for (int i = RF_FLATS; i <= RF_WEIGHTS; i++) {
        observations->stacks[i].rows_reversed = data->rows_reversed;
        observations->stacks[i].columns_reversed = data->columns_reversed;
    }
    return RF_OK;
}
