#include "job/inputs/volume.h"

#include "base/array.h"
#include "geometry/geometry.h"
#include "numeric/lane.h"
#include "projector/phantom.h"

/* Hounsfield units are 0 for water and this for air. */
static const double HOUNSFIELD_OF_AIR = -1000;
/* Attenuation per mm is never near this, but the air in a CT in Hounsfield units is below it. */
static const float LOOKS_LIKE_HOUNSFIELD = -500;

/* Opening. */

static rf_status settle_spacing(rf_job *job, rf_volume_file *file) {
    if (!rf_job_has(job, RF_KEY_SPACING)) {
        if (file->placed_by)
            return RF_OK;
        return RF_JOB_REFUSE(
            job, "the key \"volume.spacing\" is missing, and %s does not give its voxels' size", file->path);
    }
    if (!file->takes_spacing)
        return RF_JOB_REFUSE(job, "%s is placed by %s, so \"volume.spacing\" has no meaning; remove it",
                             file->path, file->placed_by);
    double spacing[3];
    rf_job_numbers(job, RF_KEY_SPACING, spacing);
    rf_grid_centred(file->voxels.shape, spacing, &file->grid);
    return rf_scope_prefix_error(job->scope, rf_grid_check(&file->grid, job->scope->error), job->path);
}

static rf_status open_file(rf_job *job, rf_key file_key, rf_volume_file *file) {
    if (!rf_job_has(job, file_key))
        return RF_JOB_REFUSE(job, "the key \"volume.file\" is missing");
    const char *path = rf_job_file(job, file_key);
    RF_NEED(path);
    RF_TRY(rf_volume_open(job->scope, path, rf_job_text(job, RF_KEY_SERIES), file));
    return settle_spacing(job, file);
}

static rf_status open_phantom(rf_job *job, rf_grid *grid) {
    for (rf_key key = RF_KEY_UNITS; key <= RF_KEY_SPACING; key++)
        RF_TRY(rf_job_refuse_without(job, key, RF_KEY_VOLUME_FILE));
    const int64_t side = (int64_t)rf_job_number(job, RF_KEY_PHANTOM);
    rf_phantom_grid((const int64_t[]){side, side, side}, grid);
    return RF_OK;
}

rf_status rf_volume_input_open(rf_job *job, rf_key file_key, rf_volume_input *volume) {
    *volume = (rf_volume_input){0};
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_VOLUME_FILE, RF_KEY_PHANTOM));
    if (rf_job_has(job, RF_KEY_PHANTOM))
        RF_TRY(open_phantom(job, &volume->file.grid));
    else
        RF_TRY(open_file(job, file_key, &volume->file));
    rf_grid_centre(&volume->file.grid, volume->centre);
    volume->voxels = rf_array_dense(NULL, RF_F32, 3, volume->file.grid.shape);
    return RF_OK;
}

static rf_status settle_units(rf_job *job, rf_volume_input *volume) {
    const rf_volume_file *file = &volume->file;
    volume->units_are_assumed = !rf_job_has(job, RF_KEY_UNITS);
    if (volume->units_are_assumed) {
        if (file->units < 0)
            return RF_JOB_REFUSE(job,
                                 "the key \"volume.units\" is missing, and this format does not say what "
                                 "its voxels hold; it is \"hounsfield\" for a clinical CT, or \"per_mm\"");
        RF_TRY(rf_job_set_choice(job, RF_KEY_UNITS, file->units));
    }
    if (rf_job_choice(job, RF_KEY_UNITS) != RF_HOUNSFIELD && rf_job_has(job, RF_KEY_WATER))
        return RF_JOB_REFUSE(job,
                             "\"volume.water\" has no meaning unless \"volume.units\" is \"hounsfield\"");
    return RF_OK;
}

rf_status rf_volume_input_open_with_units(rf_job *job, rf_volume_input *volume) {
    RF_TRY(rf_volume_input_open(job, RF_KEY_VOLUME_FILE, volume));
    return volume->file.path ? settle_units(job, volume) : RF_OK;
}

bool rf_volume_is_in_hounsfield_units(const rf_job *job) {
    return rf_job_has(job, RF_KEY_UNITS) && rf_job_choice(job, RF_KEY_UNITS) == RF_HOUNSFIELD;
}

rf_status rf_volume_input_fill_water(rf_job *job) {
    return rf_volume_is_in_hounsfield_units(job) ? rf_job_fill(job, RF_KEY_WATER) : RF_OK;
}

bool rf_volume_input_can_spill(const rf_volume_input *volume) {
    return volume->file.path != NULL;
}

int64_t rf_volume_input_bytes(const rf_volume_input *volume, bool spilled) {
    const int64_t *shape = volume->file.grid.shape;
    const int64_t slice_bytes = shape[1] * shape[2] * (int64_t)sizeof(float);
    /* Spilling holds a slice and its transpose. */
    if (spilled)
        return 2 * slice_bytes + rf_stack_streaming_bytes(&volume->file.voxels);
    return shape[0] * slice_bytes + rf_stack_reading_bytes(&volume->file.voxels);
}

/* Conversion to attenuation. */

typedef struct value_range {
    float least, most;
    bool finite;
} value_range;

static value_range range_of(const float *values, int64_t count) {
    /* Several running bounds, which the compiler can keep in one register. */
    enum { WIDTH = 16 };
    float least[WIDTH], most[WIDTH];
    float zero_or_nan[WIDTH] = {0}; /* 0 times a value is NaN unless the value is finite */
    for (int n = 0; n < WIDTH; n++)
        least[n] = most[n] = values[0];
    for (int64_t first = 0; first < count; first += WIDTH) {
        const int length = (int)rf_min(WIDTH, count - first);
        for (int n = 0; n < length; n++) {
            least[n] = vf_min(values[first + n], least[n]);
            most[n] = vf_max(values[first + n], most[n]);
            zero_or_nan[n] += 0 * values[first + n];
        }
    }
    value_range range = {.least = values[0], .most = values[0], .finite = true};
    for (int n = 0; n < WIDTH; n++) {
        range.least = vf_min(least[n], range.least);
        range.most = vf_max(most[n], range.most);
        range.finite = range.finite && zero_or_nan[n] == 0;
    }
    return range;
}

static rf_status refuse_not_finite(rf_scope *scope, const rf_volume_input *volume, const float *values,
                                   rf_range voxels) {
    const rf_stack *stack = &volume->file.voxels;
    int64_t first = 0, count = 0;
    for (int64_t i = voxels.count - 1; i >= 0; i--)
        if (!isfinite(values[i])) {
            first = i;
            count++;
        }
    return RF_REFUSE(
        scope->error,
        "%s: the voxel %s (z, y, x) is %g, but must be finite (%s such voxels%s); replace them with air",
        stack->set.name, rf_index_label(stack->shape, 3, voxels.first + first).text, values[first],
        rf_count_label(count).text, volume->spill ? " in that slice" : "");
}

float rf_attenuation_of_hounsfield(double water, double value) {
    return (float)(water / -HOUNSFIELD_OF_AIR * vd_max(value - HOUNSFIELD_OF_AIR, 0));
}

/* Converts some voxels in place, and widens `seen` by the range that they had. */
static rf_status convert_voxels(const rf_job *job, const rf_volume_input *volume, float *values,
                                rf_range voxels, value_range *seen) {
    const value_range range = range_of(values, voxels.count);
    if (!range.finite)
        return refuse_not_finite(job->scope, volume, values, voxels);
    seen->least = vf_min(range.least, seen->least);
    seen->most = vf_max(range.most, seen->most);
    if (rf_job_choice(job, RF_KEY_UNITS) == RF_HOUNSFIELD) {
        const double water = rf_job_number(job, RF_KEY_WATER);
        for (int64_t i = 0; i < voxels.count; i++)
            values[i] = rf_attenuation_of_hounsfield(water, values[i]);
    }
    return RF_OK;
}

static rf_status check_units(const rf_job *job, const rf_volume_input *volume, value_range range) {
    const bool looks_like_per_mm = range.least > -1 && range.most < 1;
    const bool looks_like_hounsfield = range.least < LOOKS_LIKE_HOUNSFIELD;
    if (!(rf_job_choice(job, RF_KEY_UNITS) == RF_HOUNSFIELD ? looks_like_per_mm : looks_like_hounsfield))
        return RF_OK;
    const char *finding =
        rf_scope_format(job->scope, "%s: its values run from %g to %g, which is odd for \"%s\"",
                        volume->file.path, range.least, range.most, rf_job_text(job, RF_KEY_UNITS));
    RF_NEED(finding);
    if (volume->units_are_assumed)
        return RF_REFUSE(job->scope->error, "%s; give \"volume.units\"", finding);
    rf_scope_note(job->scope, "%s; check \"volume.units\"", finding);
    return RF_OK;
}

/* Reading. */

/* `sha` has taken the voxels. */
static rf_status pin_digest(rf_job *job, const rf_volume_file *file, rf_sha *sha) {
    rf_sha_doubles(sha, "affine", file->grid.affine, 16);
    return rf_job_pin(job, RF_KEY_VOLUME_DIGEST, file->path, sha);
}

rf_status rf_volume_input_read(rf_job *job, rf_volume_input *volume) {
    rf_scope *scope = job->scope;
    rf_volume_file *file = &volume->file;
    if (!file->path) {
        rf_scope_start_timing(scope, RF_COMPUTING);
        RF_NEED(volume->voxels.data =
                    rf_scope_alloc(scope, rf_array_count(&volume->voxels), sizeof(float), "the volume"));
        rf_phantom_fill(file->grid.shape, volume->voxels.data);
        return RF_OK;
    }
    RF_TRY(rf_volume_read(scope, file));
    rf_scope_start_timing(scope, RF_COMPUTING);
    volume->voxels.data = file->voxels.values;
    rf_sha sha = rf_sha_start(scope);
    rf_stack_digest(&sha, "data", &file->voxels);
    return pin_digest(job, file, &sha);
}

rf_status rf_volume_input_read_attenuation(rf_job *job, rf_volume_input *volume) {
    RF_TRY(rf_volume_input_read(job, volume));
    if (!volume->file.path)
        return RF_OK;
    const rf_range all = {.first = 0, .count = rf_array_count(&volume->voxels)};
    value_range seen = {.least = INFINITY, .most = -INFINITY};
    RF_TRY(convert_voxels(job, volume, volume->voxels.data, all, &seen));
    return check_units(job, volume, seen);
}

static void transpose(const float *from, int64_t rows, int64_t columns, float *to) {
    enum { BLOCK_ROWS = 16 }; /* a cache line of the output */
    for (int64_t top = 0; top < rows; top += BLOCK_ROWS)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t row = top; row < rf_min(top + BLOCK_ROWS, rows); row++)
                to[column * rows + row] = from[row * columns + column];
}

rf_status rf_volume_input_spill(rf_job *job, const char *beside, bool with_transpose,
                                rf_volume_input *volume) {
    rf_scope *scope = job->scope;
    const int64_t *shape = volume->file.grid.shape;
    const int64_t slice_voxels = shape[1] * shape[2];
    float *slice = rf_scope_alloc(scope, 2 * slice_voxels, sizeof *slice, "a slice");
    RF_NEED(slice);
    float *transposed = slice + slice_voxels;

    rf_sha sha = rf_sha_start(scope);
    rf_scope_start_timing(scope, RF_READING);
    RF_TRY(rf_spill_open(scope, beside, (with_transpose ? 2 : 1) * shape[0] * slice_voxels, &volume->spill));
    const rf_store *store = &volume->spill->store;
    RF_TRY(rf_stack_stream(scope, &volume->file.voxels, "data", &sha, store));
    rf_scope_start_timing(scope, RF_COMPUTING);
    RF_TRY(pin_digest(job, &volume->file, &sha));

    value_range seen = {.least = INFINITY, .most = -INFINITY};
    for (int64_t z = 0; z < shape[0]; z++) {
        const rf_range voxels = {.first = z * slice_voxels, .count = slice_voxels};
        RF_TRY(convert_voxels(job, volume, rf_store_read(store, voxels.first, voxels.count, slice), voxels,
                              &seen));
        rf_store_write(store, voxels.first, voxels.count, slice);
        if (with_transpose) {
            transpose(slice, shape[1], shape[2], transposed);
            rf_store_write(store, (shape[0] + z) * slice_voxels, slice_voxels, transposed);
        }
        RF_TRY(rf_spill_status(scope, volume->spill));
        RF_TRY(rf_scope_progress(scope, 0));
    }
    return check_units(job, volume, seen);
}
