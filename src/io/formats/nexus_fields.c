/* Writers fill fields that they do not know with NaN, zeros or text, so those count as absent. */
#include "io/formats/nexus_fields.h"

#include "io/json.h"
#include "io/lengths.h"
#include "numeric/trig.h"
#include "rayfit/geometry.h"

#include <math.h>

/* A displacement of fewer pixels than this is not seen in a reconstruction. */
static const double UNSEEN_PIXELS = 0.5;

/* Rounding to fewer digits than a type holds recovers the decimal number that was meant. */
enum { F32_DIGITS = 6, F64_DIGITS = 12 };

rf_status rf_nexus_try_find(const rf_nexus_entry *nexus, const char *path, rf_dataset *set,
                            rf_error *broken) {
    const rf_status status = rf_hdf_find(nexus->scope, nexus->file, path, set);
    if (status != RF_BAD_INPUT)
        return status;
    if (broken)
        *broken = *nexus->scope->error;
    return RF_OK;
}

rf_status rf_nexus_find_field(const rf_nexus_entry *nexus, const char *group, const char *name,
                              rf_dataset *set) {
    const char *path = rf_scope_format(nexus->scope, "%s/%s", group, name);
    RF_NEED(path);
    RF_TRY(rf_nexus_try_find(nexus, path, set, NULL));
    if (!set->kind || set->kind == 'S' || rf_size_product(set->shape, set->rank) == 0)
        set->id = 0;
    return RF_OK;
}

static bool is_short_list(const rf_dataset *set) {
    return set->id && rf_size_product(set->shape, set->rank) <= RF_MAX_VIEWS;
}

/* The first value, or NaN. */
static rf_status first_number(const rf_nexus_entry *nexus, const rf_dataset *set, double *number) {
    *number = NAN;
    if (!is_short_list(set))
        return RF_OK;
    double *values;
    RF_TRY(rf_hdf_doubles(nexus->scope, set, &values));
    *number = *values;
    return RF_OK;
}

static rf_status read_number(const rf_nexus_entry *nexus, const char *group, const char *name,
                             double *number) {
    rf_dataset set;
    RF_TRY(rf_nexus_find_field(nexus, group, name, &set));
    return first_number(nexus, &set, number);
}

/* The attribute is `units`, but some writers leave out its last letter. "" if there is none. */
static rf_status read_units(const rf_nexus_entry *nexus, const rf_dataset *set, const char **units) {
    RF_TRY(rf_hdf_text(nexus->scope, set, "units", units));
    if (!*units)
        RF_TRY(rf_hdf_text(nexus->scope, set, "unit", units));
    if (!*units)
        *units = "";
    return RF_OK;
}

/* The magnitude in mm: 0 if the field is absent, and NaN if its unit is not known. */
static rf_status length_of(const rf_nexus_entry *nexus, const rf_dataset *set, double *mm) {
    double number;
    *mm = 0;
    RF_TRY(first_number(nexus, set, &number));
    if (!isfinite(number) || number == 0)
        return RF_OK;
    const char *units;
    RF_TRY(read_units(nexus, set, &units));
    const double unit = rf_unit_length(units);
    *mm = unit > 0 ? rf_rounded(fabs(number) * unit, set->bytes == 4 ? F32_DIGITS : F64_DIGITS) : NAN;
    if (unit == 0)
        rf_scope_note(nexus->scope,
                      "%s: its units are \"%.50s\", which is no known length, so it is not used", set->name,
                      units);
    return RF_OK;
}

static rf_status read_length(const rf_nexus_entry *nexus, const char *group, const char *name, double *mm) {
    rf_dataset set;
    RF_TRY(rf_nexus_find_field(nexus, group, name, &set));
    return length_of(nexus, &set, mm);
}

rf_status rf_nexus_range(const rf_nexus_entry *nexus, const rf_dataset *set, const rf_stack *stack,
                         double *low, double *high) {
    *low = INFINITY;
    *high = -INFINITY;
    const int64_t stored_frames = stack->frames ? stack->stored_shape[0] : stack->shape[0];
    if (!set->id || rf_size_product(set->shape, set->rank) != stored_frames)
        return RF_OK;
    double *values;
    RF_TRY(rf_hdf_doubles(nexus->scope, set, &values));
    for (int64_t i = 0; i < stack->shape[0]; i++) {
        const double value = values[stack->frames ? stack->frames[i] : i];
        *low = value < *low ? value : *low;
        *high = value > *high ? value : *high;
    }
    return RF_OK;
}

/* The values. */

/* NXdata may pack real numbers into integers. */
static rf_status refuse_packed(const rf_nexus_entry *nexus) {
    static const struct {
        const char *name;
        double neutral;
    } FIELDS[] = {{.name = "data/data_scaling_factor", .neutral = 1},
                  {.name = "data/scaling_factor", .neutral = 1},
                  {.name = "data/data_offset", .neutral = 0},
                  {.name = "data/offset", .neutral = 0}};
    for (int i = 0; i < RF_COUNT(FIELDS); i++) {
        double value;
        RF_TRY(read_number(nexus, nexus->root, FIELDS[i].name, &value));
        if (isfinite(value) && value != 0 && value != FIELDS[i].neutral)
            return RF_REFUSE(
                nexus->scope->error,
                "%s: %s/%s is %g, so it does not hold the values themselves; save it with that applied",
                nexus->file.path, nexus->root, FIELDS[i].name, value);
    }
    return RF_OK;
}

static rf_status read_saturation(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    double level;
    RF_TRY(read_number(nexus, nexus->detector, "saturation_value", &level));
    for (int i = RF_DATA; i <= RF_FLATS; i++) {
        rf_stack *stack = &observations->stacks[i];
        if (rf_stack_given(stack) && level > 0 && level < rf_stack_saturation(stack))
            stack->saturation = level;
    }
    return RF_OK;
}

/* The pixel and the beam. */

typedef struct pixel_size {
    double width, height; /* as length_of gives them */
} pixel_size;

static rf_status read_pixel(const rf_nexus_entry *nexus, const char *group, const char *width,
                            const char *height, pixel_size *size) {
    RF_TRY(read_length(nexus, group, width, &size->width));
    return read_length(nexus, group, height, &size->height);
}

/* The size at the sample allows for both the optics and the beam's divergence. */
static rf_status read_pixels(const rf_nexus_entry *nexus, const rf_dataset *nearest, pixel_size *at_sample,
                             pixel_size *at_detector) {
    RF_TRY(read_pixel(nexus, nexus->root, "sample/x_pixel_size", "sample/y_pixel_size", at_sample));
    if (at_sample->width == 0)
        RF_TRY(read_pixel(nexus, nexus->detector, "x_magnified_pixel_size", "y_magnified_pixel_size",
                          at_sample));
    RF_TRY(read_pixel(nexus, nexus->detector, "x_pixel_size", "y_pixel_size", at_detector));
    return at_detector->width == 0 ? length_of(nexus, nearest, &at_detector->width) : RF_OK;
}

static rf_status read_beam(const rf_nexus_entry *nexus, const rf_dataset *nearest_pixel,
                           rf_observation_file *observations) {
    pixel_size at_sample, at_detector;
    double to_source, to_detector;
    RF_TRY(read_pixels(nexus, nearest_pixel, &at_sample, &at_detector));
    RF_TRY(read_length(nexus, nexus->root, "instrument/source/distance", &to_source));
    RF_TRY(read_length(nexus, nexus->detector, "distance", &to_detector));
    observations->scanner.axis_to_detector = to_detector;
    const bool has_distances = to_source > 0 && to_detector > 0;
    const double magnification = has_distances ? (to_source + to_detector) / to_source : 1;
    const pixel_size size = at_sample.width == 0 ? at_detector : at_sample;
    if (!(size.width > 0))
        return RF_OK;
    if (size.height > 0 && size.height != size.width)
        observations->scanner.pixel_aspect = size.height / size.width;
    observations->pixel = at_sample.width == 0 ? size.width / magnification : size.width;

    /* In pixels: how far the outermost ray strays from a parallel one, between the axis and the field's edge.
     */
    const int64_t *shape = observations->stacks[RF_DATA].shape;
    const double radius = 0.5 * (double)rf_max(shape[1], shape[2]);
    if (!has_distances || radius * radius * observations->pixel / to_source < UNSEEN_PIXELS)
        return RF_OK;
    observations->beam = RF_CONE;
    observations->pixel = at_sample.width == 0 ? size.width : size.width * magnification;
    observations->scanner.source_to_axis = to_source;
    observations->scanner.source_to_detector = to_source + to_detector;
    return RF_OK;
}

static rf_status read_energy(const rf_nexus_entry *nexus, double *kev) {
    static const char *const PLACES[] = {"instrument/beam/incident_energy", "beam/incident_energy",
                                         "instrument/monochromator/energy"};
    for (int i = 0; i < RF_COUNT(PLACES) && *kev == 0; i++) {
        rf_dataset set;
        double number;
        const char *units;
        RF_TRY(rf_nexus_find_field(nexus, nexus->root, PLACES[i], &set));
        RF_TRY(first_number(nexus, &set, &number));
        if (!(number > 0 && isfinite(number)))
            continue;
        RF_TRY(read_units(nexus, &set, &units));
        if (strcasecmp(units, "keV") == 0)
            *kev = number;
        else if (strcasecmp(units, "eV") == 0)
            *kev = number / 1000;
    }
    return RF_OK;
}

/* The detector's orientation. */

typedef enum direction { ACROSS, UP, ALONG_BEAM, OBLIQUE } direction;

/* NeXus has x across, y up and z along the beam. Before its version 2, the nxtomo package has x along the
   beam, y across and z up. */
static rf_status uses_esrf_axes(const rf_nexus_entry *nexus, bool *uses) {
    RF_HANDLE group = H5Oopen(nexus->file.id, *nexus->root ? nexus->root : "/", H5P_DEFAULT);
    const rf_dataset entry = {.id = group, .name = nexus->file.path};
    double version = 0;
    int count = 0;
    if (!rf_hdf_attribute_is_text(&entry, "version"))
        RF_TRY(rf_hdf_numbers(nexus->scope, &entry, "version", 1, &version, &count));
    *uses = count && version < 2 && H5Aexists(group, "NeXus_Coordinate_System") <= 0;
    return RF_OK;
}

static rf_status read_direction(const rf_nexus_entry *nexus, const rf_dataset *set, direction *found) {
    static const direction NEXUS[3] = {ACROSS, UP, ALONG_BEAM}, ESRF[3] = {ALONG_BEAM, ACROSS, UP};
    double vector[3] = {0};
    int count;
    bool esrf;
    RF_TRY(rf_hdf_numbers(nexus->scope, set, "vector", 3, vector, &count));
    RF_TRY(uses_esrf_axes(nexus, &esrf));
    *found = OBLIQUE;
    for (int i = 0; i < 3; i++)
        if (vector[i] != 0 && vector[(i + 1) % 3] == 0 && vector[(i + 2) % 3] == 0)
            *found = esrf ? ESRF[i] : NEXUS[i];
    return RF_OK;
}

/* Half a turn about one of the axes is a flip. Shifts of the detector are found with the axis. */
static rf_status apply_transformation(const rf_nexus_entry *nexus, const rf_dataset *set,
                                      rf_observation_file *observations) {
    const char *type, *units;
    double angle;
    RF_TRY(rf_hdf_text(nexus->scope, set, "transformation_type", &type));
    if (!type || strcasecmp(type, "rotation") != 0)
        return RF_OK;
    RF_TRY(first_number(nexus, set, &angle));
    RF_TRY(read_units(nexus, set, &units));
    const double radians = fabs(strncasecmp(units, "rad", 3) == 0 ? angle : angle / 180 * RF_PI);
    rf_stack *data = &observations->stacks[RF_DATA];
    const double unseen = UNSEEN_PIXELS / (double)rf_max(data->shape[1], data->shape[2]);
    if (!(radians > unseen) || fabs(radians - 2 * RF_PI) < unseen)
        return RF_OK;
    direction axis;
    RF_TRY(read_direction(nexus, set, &axis));
    if (axis == OBLIQUE || fabs(radians - RF_PI) > unseen) {
        RF_NEED(observations->scanner.why_not_circular =
                    rf_scope_format(nexus->scope, "%s turns the detector by %g %.20s, which is no flip",
                                    set->name, angle, units));
        return RF_OK;
    }
    data->rows_reversed ^= axis != UP;
    data->columns_reversed ^= axis != ACROSS;
    return RF_OK;
}

static rf_status read_flips(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    const char *group = rf_scope_format(nexus->scope, "%s/transformations/", nexus->detector);
    RF_NEED(group);
    for (int i = 0; i < nexus->link_count; i++) {
        rf_dataset set = {0};
        if (strncmp(nexus->links[i], group, strlen(group)) == 0)
            RF_TRY(rf_nexus_find_field(nexus, "", nexus->links[i] + 1, &set));
        if (set.id)
            RF_TRY(apply_transformation(nexus, &set, observations));
    }
    /* Older files have these in place of transformations, and some have both. */
    double x_flipped, y_flipped;
    RF_TRY(read_number(nexus, nexus->detector, "x_flipped", &x_flipped));
    RF_TRY(read_number(nexus, nexus->detector, "y_flipped", &y_flipped));
    rf_stack *data = &observations->stacks[RF_DATA];
    data->columns_reversed |= x_flipped > 0;
    data->rows_reversed |= y_flipped > 0;
    return RF_OK;
}

/* The axis and the sample. */

/* NeXus counts the position from the first column. But ESRF's converter writes an estimate, counted from the
   middle, and so a value that may be such is left to the search. */
static rf_status read_axis(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    static const double LEAST_SHARE_OF_WIDTH = 0.25;
    rf_dataset set, converted_from;
    double column;
    RF_TRY(rf_nexus_find_field(nexus, nexus->detector, "x_rotation_axis_pixel_position", &set));
    RF_TRY(first_number(nexus, &set, &column));
    if (isnan(column))
        return RF_OK;
    const char *path = rf_scope_format(nexus->scope, "%s/bliss_original_files", nexus->root);
    RF_NEED(path);
    RF_TRY(rf_nexus_try_find(nexus, path, &converted_from, NULL));
    const rf_stack *data = &observations->stacks[RF_DATA];
    const double last = (double)(data->shape[2] - 1);
    if (converted_from.id || column < LEAST_SHARE_OF_WIDTH * last || column > last) {
        rf_scope_note(nexus->scope, "%s is %g, which may count from the middle, so it is not used", set.name,
                      column);
        return RF_OK;
    }
    observations->scanner.has_axis_column = true;
    observations->scanner.axis_column = data->columns_reversed ? last - column : column;
    return RF_OK;
}

static rf_status check_sample_stays(const rf_nexus_entry *nexus, rf_observation_file *observations) {
    static const char *const FIELDS[] = {"sample/x_translation", "sample/y_translation",
                                         "sample/z_translation"};
    const rf_scanner_record *scanner = &observations->scanner;
    double pixel = observations->pixel;
    if (scanner->source_to_axis > 0)
        pixel *= scanner->source_to_axis / scanner->source_to_detector;
    for (int i = 0; i < RF_COUNT(FIELDS) && pixel > 0; i++) {
        rf_dataset set;
        double low, high;
        const char *units;
        RF_TRY(rf_nexus_find_field(nexus, nexus->root, FIELDS[i], &set));
        RF_TRY(rf_nexus_range(nexus, &set, &observations->stacks[RF_DATA], &low, &high));
        if (!(high > low))
            continue;
        RF_TRY(read_units(nexus, &set, &units));
        const double reach_mm = 0.5 * (high - low) * rf_unit_length(units);
        if (reach_mm > UNSEEN_PIXELS * pixel)
            RF_NEED(observations->scanner.why_not_circular = rf_scope_format(
                        nexus->scope, "%s moves the sample from %g to %g %.20s during the scan", set.name,
                        low, high, units));
    }
    return RF_OK;
}

rf_status rf_nexus_read_fields(const rf_nexus_entry *nexus, const rf_dataset *nearest_pixel,
                               rf_observation_file *observations) {
    RF_TRY(refuse_packed(nexus));
    RF_TRY(read_saturation(nexus, observations));
    RF_TRY(read_beam(nexus, nearest_pixel, observations));
    RF_TRY(read_energy(nexus, &observations->scanner.energy_kev));
    RF_TRY(read_flips(nexus, observations));
    RF_TRY(read_axis(nexus, observations));
    return check_sample_stays(nexus, observations);
}
