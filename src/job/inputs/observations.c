#include "job/inputs/observations.h"

#include "io/readers/observation_file.h"

#include "base/array.h"
#include "job/inputs/field_masks.h"
#include "job/inputs/geometry.h"
#include "job/inputs/open_beam.h"
#include "job/inputs/phase.h"
#include "job/inputs/selection.h"
#include "objectives/loss.h"
#include "ops/objective.h"
#include "parallel/communicator.h"
#include "preprocess/survey.h"
#include "rayfit/reconstruct.h"

#include <math.h>

static bool holds_counts(const rf_job *job) {
    return rf_job_choice(job, RF_KEY_KIND) == RF_KIND_COUNTS;
}

static bool registers(const rf_job *job) {
    return rf_job_choice(job, RF_KEY_TASK) == RF_TASK_REGISTER;
}

static bool reconstructs(const rf_job *job) {
    return rf_job_choice(job, RF_KEY_TASK) == RF_TASK_RECONSTRUCT;
}

/* The Poisson loss needs the counts as they were measured. */
static bool fits_flux(const rf_job *job) {
    if (!reconstructs(job) || rf_job_choice(job, RF_KEY_LOSS) == RF_POISSON)
        return false;
    return !cJSON_IsArray(job->value[RF_KEY_NUISANCE]) ||
           (rf_job_choices(job, RF_KEY_NUISANCE) & RF_NUISANCE_FLUX);
}

/* A registration fits the images' scale and response, unless its list of nuisances is empty. */
static bool fits_response(const rf_job *job) {
    if (!registers(job))
        return false;
    const int loss = rf_job_choice(job, RF_KEY_LOSS);
    if (loss != RF_LOSS_AUTO && rf_loss_correlates((rf_loss)loss))
        return true;
    return !cJSON_IsArray(job->value[RF_KEY_NUISANCE]) || rf_job_length(job, RF_KEY_NUISANCE) > 0;
}

/* Opening. */

static rf_status open_frames(rf_job *job, rf_key key, int index, rf_stack *stack) {
    *stack = (rf_stack){0};
    if (!rf_job_has(job, key))
        return RF_OK;
    const char *path = rf_job_file(job, key);
    RF_NEED(path);
    return rf_frames_open(job->scope, path, index, stack);
}

static rf_status open_files(rf_job *job, rf_observation_file *scan) {
    rf_scope *scope = job->scope;
    const char *path = rf_job_file(job, RF_KEY_OBSERVATIONS_FILE);
    RF_NEED(path);
    /* These come first, so that a folder that holds them too does not give them as images. */
    rf_stack flats, darks, mask;
    RF_TRY(open_frames(job, RF_KEY_FLATS, RF_FLATS, &flats));
    RF_TRY(open_frames(job, RF_KEY_DARKS, RF_DARKS, &darks));
    RF_TRY(open_frames(job, RF_KEY_MASK, RF_MASK, &mask));
    const char *dataset = rf_job_text(job, RF_KEY_DATASET);
    RF_TRY(rf_observation_file_open(scope, path, dataset, scan));
    if (!rf_stack_given(&scan->stacks[RF_DATA]))
        return RF_REFUSE(scope->error,
                         "%s: there is no %s; \"rayfit inspect\" shows what it holds, and "
                         "\"observations.dataset\" says where the images are",
                         path, dataset ? dataset : "/exchange/data, and no NeXus image_key");
    if (rf_stack_given(&flats))
        RF_TRY(rf_observation_file_adopt(scope, scan, RF_FLATS, &flats));
    if (rf_stack_given(&darks))
        RF_TRY(rf_observation_file_adopt(scope, scan, RF_DARKS, &darks));
    if (rf_stack_given(&mask))
        RF_TRY(rf_observation_file_adopt(scope, scan, RF_JOB_MASK, &mask));
    return RF_OK;
}

/* The default is what the file says, or counts if there is a level of photons to compare them with. A scan's
   unsigned whole numbers are counts too. Other images go as they are to a fit that finds their response. */
static rf_status fill_kind(rf_job *job, const rf_observation_file *scan) {
    const bool says_line_integral =
        rf_job_has(job, RF_KEY_KIND) && rf_job_choice(job, RF_KEY_KIND) == RF_KIND_LINE_INTEGRAL;
    if (scan->is_logarithmic && !says_line_integral && !fits_response(job))
        return RF_REFUSE(job->scope->error,
                         "%s: its PixelIntensityRelationship is LOG, or its values fall as the beam rises, "
                         "and no table gives counts. So it holds "
                         "line integrals of an unknown scale; give \"observations.kind\": \"line_integral\"",
                         scan->path);
    if (rf_job_has(job, RF_KEY_KIND))
        return RF_OK;
    if (scan->is_logarithmic)
        return rf_job_set_choice(job, RF_KEY_KIND, RF_KIND_LINE_INTEGRAL);
    if (scan->kind >= 0)
        return rf_job_set_choice(job, RF_KEY_KIND, scan->kind);
    if (rf_stack_given(&scan->stacks[RF_FLATS]) || rf_job_has(job, RF_KEY_PHOTONS))
        return rf_job_set_choice(job, RF_KEY_KIND, RF_KIND_COUNTS);
    if (reconstructs(job) && rf_stack_is_unsigned(&scan->stacks[RF_DATA]))
        return rf_job_set_choice(job, RF_KEY_KIND, RF_KIND_COUNTS);
    if (fits_response(job))
        return rf_job_set_choice(job, RF_KEY_KIND, RF_KIND_TRANSMISSION);
    return RF_REFUSE(job->scope->error,
                     "%s has no attribute kind and no flats, so what it holds is not known; give "
                     "\"observations.photons\" for counts, or \"observations.kind\": \"transmission\" or "
                     "\"line_integral\"",
                     scan->stacks[RF_DATA].set.name);
}

static rf_status check_counts(rf_job *job, const rf_observation_file *scan) {
    const bool has_flats = rf_stack_given(&scan->stacks[RF_FLATS]);
    const bool has_photons = rf_job_has(job, RF_KEY_PHOTONS);
    if (!has_flats && !has_photons && !fits_response(job) && (!reconstructs(job) || scan->has_unusable_flats))
        return RF_JOB_REFUSE(
            job, "the key \"observations.photons\" is missing: %s holds counts, but no flats", scan->path);
    if (has_flats && has_photons)
        rf_scope_note(job->scope, "%s has flats, so \"observations.photons\" is not used", scan->path);
    return RF_OK;
}

/* Transmissions and line integrals are normalised already, so this drops any flats and darks. */
static rf_status check_normalised(rf_job *job, rf_observation_file *scan) {
    const char *kind = rf_job_text(job, RF_KEY_KIND);
    if (rf_job_has(job, RF_KEY_PHOTONS))
        return RF_JOB_REFUSE(
            job, "\"observations.photons\" is for counts, but the images' kind is %s; remove it", kind);
    const int loss = rf_job_choice(job, RF_KEY_LOSS);
    if (loss == RF_POISSON || loss == RF_QUASI_POISSON)
        return RF_JOB_REFUSE(
            job, "the loss \"%s\" needs counts, but the images' kind is %s; use \"loss\": \"gaussian\"",
            rf_job_text(job, RF_KEY_LOSS), kind);
    if (rf_stack_given(&scan->stacks[RF_FLATS]) || rf_stack_given(&scan->stacks[RF_DARKS]))
        rf_scope_note(job->scope, "%s: the images' kind is %s, so flats and darks are not used", scan->path,
                      kind);
    scan->stacks[RF_FLATS] = (rf_stack){0};
    scan->stacks[RF_DARKS] = (rf_stack){0};
    return RF_OK;
}

/* An absent stack gives an absent array. */
static rf_array first_frames(const rf_stack *stack, int64_t frames) {
    if (!rf_stack_given(stack))
        return (rf_array){0};
    return rf_array_dense(stack->values, RF_F32, 3,
                          (const int64_t[]){frames, stack->shape[1], stack->shape[2]});
}

/* Until the values are known, "auto" stands for quasi-Poisson, which takes the same memory as Poisson. */
static rf_loss provisional_loss(const rf_job *job) {
    const int loss = rf_job_choice(job, RF_KEY_LOSS);
    if (loss != RF_LOSS_AUTO)
        return (rf_loss)loss;
    return holds_counts(job) ? RF_QUASI_POISSON : RF_GAUSSIAN;
}

/* Points the observations at the stacks, whose values may not have been read yet. */
static rf_status set_observations(const rf_job *job, const uint8_t *mask, rf_observations_input *input) {
    const rf_stack *stacks = input->file.stacks;
    rf_observations *o = &input->observations;
    *o = rf_observations_default();
    o->loss = provisional_loss(job);
    o->domain = rf_job_choice(job, RF_KEY_KIND) == RF_KIND_LINE_INTEGRAL ? RF_LOG : RF_COUNTS;
    o->values = first_frames(&stacks[RF_DATA], stacks[RF_DATA].shape[0]);
    o->weights = first_frames(&stacks[RF_WEIGHTS], stacks[RF_WEIGHTS].shape[0]);
    o->mask = rf_array_dense(mask, RF_U8, 3, stacks[RF_DATA].shape);
    o->photons = first_frames(&stacks[RF_FLATS], 1);
    o->dark = first_frames(&stacks[RF_DARKS], 1);
    if (o->domain == RF_LOG || rf_array_given(&o->photons))
        return RF_OK;

    /* With no flats, one number serves all pixels. Binning sums counts. */
    const int64_t bin = rf_max(stacks[RF_DATA].bin, 1);
    double *photons = rf_scope_alloc(job->scope, 1, sizeof *photons, "the photons");
    RF_NEED(photons);
    *photons = holds_counts(job) ? rf_job_number_or(job, RF_KEY_PHOTONS, 1) * (double)(bin * bin) : 1;
    o->photons = rf_array_dense(photons, RF_F64, 0, NULL);
    return RF_OK;
}

rf_status rf_observations_input_open(rf_job *job, rf_observations_input *input, rf_views *views) {
    *input = (rf_observations_input){0};
    rf_observation_file *scan = &input->file;
    RF_TRY(rf_job_fill(job, RF_KEY_LOSS));
    RF_TRY(open_files(job, scan));
    RF_TRY(fill_kind(job, scan));
    RF_TRY(holds_counts(job) ? check_counts(job, scan) : check_normalised(job, scan));
    RF_TRY(rf_geometry_input_open(job, scan, views));
    RF_TRY(rf_selection_apply(job, views, scan));
    RF_TRY(rf_phase_input_read(job, scan, &views->geometry, &input->phase));
    return set_observations(job, NULL, input);
}

int64_t rf_observations_input_bytes(const rf_observations_input *input, rf_image_storage storage) {
    const rf_stack *stacks = input->file.stacks;
    const rf_stack *images = &stacks[RF_DATA];
    const bool spilled = rf_is_spilled(storage);
    const int64_t view_pixels = images->shape[1] * images->shape[2], all_pixels = rf_stack_count(images);
    const int64_t mask_bytes = storage == RF_IMAGES_IN_MEMORY ? all_pixels : view_pixels;
    int64_t bytes = rf_size_add(rf_size_mul(spilled ? view_pixels : all_pixels, sizeof(float)), mask_bytes);
    bytes = rf_size_add(bytes, spilled ? rf_stack_streaming_bytes(images) : rf_stack_reading_bytes(images));
    if (rf_flats_surround_scan(&input->file))
        bytes = rf_size_add(bytes, rf_size_mul(view_pixels, sizeof(float)));
    bytes = rf_size_add(bytes, rf_size_mul(rf_phase_filter_work(&input->phase), sizeof(double)));
    for (int i = RF_FLATS; i < RF_OBSERVATION_STACKS; i++) {
        bytes = rf_size_add(bytes, rf_stack_reading_bytes(&stacks[i]));
        bytes = rf_size_add(bytes, rf_size_mul(rf_stack_count(&stacks[i]), sizeof(float)));
    }
    return bytes;
}

/* Loading. */

rf_observations rf_observations_of_views(const rf_observations *all, rf_range views, float *values,
                                         uint8_t *mask) {
    rf_observations part = *all;
    const int64_t shape[3] = {views.count, all->values.shape[1], all->values.shape[2]};
    part.values = rf_array_dense(values, RF_F32, 3, shape);
    part.mask = rf_array_dense(mask, RF_U8, 3, shape);
    if (all->weights.shape[0] > 1)
        part.weights =
            rf_array_dense((float *)all->weights.data + views.first * shape[1] * shape[2], RF_F32, 3, shape);
    return part;
}

/* Image editors write white for a pixel to use, so any whole number will do. */
static rf_status check_job_mask(rf_scope *scope, const rf_stack *mask) {
    for (int64_t i = 0; i < rf_stack_count(mask); i++) {
        const float value = mask->values[i];
        if (!isfinite(value) || value < 0 || value != floor((double)value))
            return RF_REFUSE(
                scope->error,
                "%s%s is %g, but \"observations.mask\" must hold 0 to ignore a pixel, or a whole "
                "number above 0 to use it",
                mask->set.name, rf_index_label(mask->shape, 3, i).text, value);
    }
    return RF_OK;
}

static rf_status check_file_mask(rf_scope *scope, const rf_stack *mask) {
    for (int64_t i = 0; i < rf_stack_count(mask); i++)
        if (mask->values[i] != 0 && mask->values[i] != 1)
            return RF_REFUSE(scope->error,
                             "%s%s is %g, but must be 1 to use a pixel or 0 to ignore it; other factors "
                             "belong in /exchange/weights",
                             mask->set.name, rf_index_label(mask->shape, 3, i).text, mask->values[i]);
    return RF_OK;
}

/* Reads all stacks that have no values yet. Spilled images go into the digest as they pass, if there is one.
 */
static rf_status read_stacks(rf_scope *scope, rf_image_loading loading, rf_sha *sha,
                             rf_observations_input *input) {
    rf_stack *stacks = input->file.stacks;
    rf_scope_start_timing(scope, RF_READING);
    if (rf_is_spilled(loading.storage)) {
        const int copies = loading.storage == RF_SPILL_LINE_INTEGRALS_AND_VALUES ? 2 : 1;
        RF_TRY(rf_spill_open(scope, loading.spill_beside, copies * rf_stack_count(&stacks[RF_DATA]),
                             &input->spill));
        input->stored = &input->spill->store;
        RF_TRY(rf_stack_stream(scope, &stacks[RF_DATA], rf_observation_stack_names[RF_DATA], sha,
                               input->stored));
    } else {
        RF_TRY(rf_stack_read(scope, &stacks[RF_DATA]));
    }
    if (loading.storage == RF_LINE_INTEGRALS_IN_MEMORY) {
        rf_store *store = rf_scope_alloc(scope, 1, sizeof *store, "the job's records");
        RF_NEED(input->stored = store);
        *store = (rf_store){.values = stacks[RF_DATA].values};
    }
    for (int i = RF_FLATS; i < RF_OBSERVATION_STACKS; i++)
        if (!stacks[i].values)
            RF_TRY(rf_stack_read(scope, &stacks[i]));
    rf_scope_start_timing(scope, RF_COMPUTING);
    return RF_OK;
}

/* It guards against another file, and not against malice, so a sum of each row's bits will do. */
static void checksum_rows(const rf_observations_input *input, const float *values, int64_t views) {
    const int64_t *shape = input->file.stacks[RF_DATA].shape;
    for (int64_t line = 0; input->row_checksums && line < views * shape[1]; line++) {
        uint64_t sum = 0;
        for (int64_t column = 0; column < shape[2]; column++) {
            uint32_t bits;
            memcpy(&bits, values + line * shape[2] + column, sizeof bits);
            sum += bits;
        }
        uint64_t *checksum = &input->row_checksums[line % shape[1]];
        *checksum = rf_checksum_word(*checksum, sum);
    }
}

static void add_counts(rf_bad_pixels *total, const rf_bad_pixels *more) {
    for (int i = 0; i < RF_DEFECTS; i++)
        total->masked[i] += more->masked[i];
    total->used += more->used;
    total->below_dark += more->below_dark;
    total->fractional += more->fractional;
}

static rf_user_mask user_mask_from(const rf_stack *mask, int64_t first_pixel) {
    return (rf_user_mask){.values = mask->shape[0] > 1 ? mask->values + first_pixel : mask->values,
                          .views = mask->shape[0]};
}

/* Binning has already turned a sum with a saturated pixel into NaN. Transmissions that are stored as integers
   are a detector's or a screen's levels. */
static double saturation_of(const rf_job *job, const rf_stack *images) {
    if (holds_counts(job))
        return images->bin > 1 ? INFINITY : rf_stack_saturation(images);
    const bool holds_levels = fits_response(job) && rf_job_choice(job, RF_KEY_KIND) == RF_KIND_TRANSMISSION;
    return holds_levels ? rf_stack_saturation(images) : INFINITY;
}

static rf_status mask_bad_pixels(const rf_job *job, rf_observations_input *input, rf_range views,
                                 const float *values, uint8_t *mask) {
    const rf_stack *stacks = input->file.stacks;
    const rf_stack *images = &stacks[RF_DATA];
    const int64_t first_pixel = views.first * images->shape[1] * images->shape[2];
    const rf_bad_pixel_rules rules = {.values = values,
                                      .views = views.count,
                                      .rows = images->shape[1],
                                      .columns = images->shape[2],
                                      .counts = holds_counts(job),
                                      .photons = stacks[RF_FLATS].values,
                                      .dark = stacks[RF_DARKS].values,
                                      .saturation = saturation_of(job, images),
                                      .user_masks = {user_mask_from(&stacks[RF_MASK], first_pixel),
                                                     user_mask_from(&stacks[RF_JOB_MASK], first_pixel)}};
    rf_bad_pixels found = rf_mask_bad_pixels(&rules, mask);
    RF_TRY(rf_field_masks_apply(job, images, &rules, mask, &found));
    add_counts(&input->bad_pixels, &found);
    if (input->observations.loss != RF_POISSON || !found.fractional)
        return RF_OK;
    return RF_REFUSE(job->scope->error,
                     "%s%s is %.9g, but the Poisson loss needs whole counts (%s such pixel%s%s); use "
                     "\"loss\": \"quasi_poisson\"",
                     images->set.name,
                     rf_index_label(images->shape, 3, first_pixel + found.first_fractional).text,
                     values[found.first_fractional], rf_count_label(found.fractional).text,
                     found.fractional == 1 ? "" : "s", input->stored ? " in that view" : "");
}

/* Masks the bad pixels of some views, gives their values the sign that the loss takes, validates them, and
 * retrieves their phase. */
static rf_status prepare_views(const rf_job *job, rf_context *host, rf_observations_input *input,
                               rf_range views, float *values, uint8_t *mask) {
    checksum_rows(input, values, views.count);
    RF_TRY(mask_bad_pixels(job, input, views, values, mask));
    const rf_observations part = rf_observations_of_views(&input->observations, views, values, mask);
    /* The log domain predicts minus the line integral. */
    if (part.domain == RF_LOG) {
        const int64_t count = rf_array_count(&part.values);
        for (int64_t i = 0; i < count; i++)
            values[i] = -values[i];
    }
    const rf_status status = rf_observations_validate(host, &part, NULL, job->scope->error);
    if (input->flat_drift.slopes)
        rf_undo_flat_drift(&input->flat_drift, &input->file, views, values);
    if (status == RF_OK && input->phase.rows)
        rf_retrieve_views(&input->phase, host->pool, &part, input->phase_work);
    if (status != RF_OK && views.first)
        rf_error_prepend(job->scope->error, "counting from view %s, ", rf_count_label(views.first).text);
    return rf_scope_prefix_error(job->scope, status, input->file.path);
}

rf_status rf_observations_to_line_integrals(const rf_context *host, const rf_observations *observations,
                                            rf_error *error) {
    rf_loss_settings model;
    rf_observed observed;
    RF_TRY(rf_observations_prepare(observations, RF_FORM_DEPTH, &model, &observed, error));
    rf_measure_depth(host, observations->values.shape, model, &observed, observations->values.data);
    return RF_OK;
}

/* Prepares one view at a time, and replaces it in the store by its line integrals. */
static rf_status prepare_stored_views(const rf_job *job, rf_context *host, rf_image_storage storage,
                                      rf_observations_input *input, uint8_t *mask) {
    rf_scope *scope = job->scope;
    const rf_store *store = input->stored;
    const int64_t *shape = input->file.stacks[RF_DATA].shape;
    const int64_t pixels = shape[1] * shape[2];
    float *buffer = rf_scope_alloc(scope, input->spill ? pixels : 0, sizeof *buffer, "a view");
    RF_NEED(buffer);
    for (int64_t view = 0; view < shape[0]; view++) {
        const rf_range one_view = {.first = view, .count = 1};
        float *values = rf_store_read(store, view * pixels, pixels, buffer);
        RF_TRY(rf_spill_status(scope, input->spill));
        RF_TRY(prepare_views(job, host, input, one_view, values, mask));
        if (storage == RF_SPILL_LINE_INTEGRALS_AND_VALUES)
            rf_store_write(store, (shape[0] + view) * pixels, pixels, values);
        const rf_observations part = rf_observations_of_views(&input->observations, one_view, values, mask);
        RF_TRY(rf_observations_to_line_integrals(host, &part, scope->error));
        rf_store_write(store, view * pixels, pixels, values);
        RF_TRY(rf_scope_progress(scope, 0));
    }
    return rf_spill_status(scope, input->spill);
}

static void note_bad_pixels(rf_scope *scope, const char *path, const rf_bad_pixels *found) {
    static const char *const causes[RF_DEFECTS] = {[RF_DEFECT_USER_MASK] = "by the given mask",
                                                   [RF_DEFECT_NOT_FINITE] = "as NaN or infinite",
                                                   [RF_DEFECT_NEGATIVE] = "as negative counts",
                                                   [RF_DEFECT_FLAT] = "as their flat is not above their dark",
                                                   [RF_DEFECT_SATURATED] = "as saturated",
                                                   [RF_DEFECT_DEAD] = "as dead",
                                                   [RF_DEFECT_OUTSIDE_FIELD] =
                                                       "as outside the field of the beam"};
    for (int i = 0; i < RF_DEFECTS; i++)
        if (found->masked[i])
            rf_scope_note(scope, "%s: %s pixel%s masked %s", path, rf_count_label(found->masked[i]).text,
                          found->masked[i] == 1 ? "" : "s", causes[i]);
    if (found->below_dark)
        rf_scope_note(scope, "%s: %s pixel%s below the dark level, kept as noise", path,
                      rf_count_label(found->below_dark).text, found->below_dark == 1 ? "" : "s");
}

/* Whole counts with a known open beam and no dark level are taken to be photons. */
static rf_status choose_loss(rf_job *job, bool knows_beam, rf_observations_input *input) {
    rf_observations *o = &input->observations;
    if (rf_job_choice(job, RF_KEY_LOSS) != RF_LOSS_AUTO)
        return RF_OK;
    if (o->loss == RF_QUASI_POISSON && knows_beam && !input->bad_pixels.fractional &&
        !rf_array_given(&o->dark) && !input->phase.rows && !input->flat_drift.slopes)
        o->loss = RF_POISSON;
    return rf_job_set_choice(job, RF_KEY_LOSS, (int)o->loss);
}

static rf_status prepare_all_views(rf_job *job, const rf_context *context, rf_image_loading loading,
                                   rf_observations_input *input) {
    rf_scope *scope = job->scope;
    const rf_stack *images = &input->file.stacks[RF_DATA];
    const int64_t *shape = images->shape;
    uint8_t *mask =
        rf_scope_alloc(scope, (input->stored ? 1 : shape[0]) * shape[1] * shape[2], 1, "the mask");
    RF_NEED(mask);
    if (loading.checksums_rows) {
        RF_NEED(input->row_checksums =
                    rf_scope_alloc(scope, shape[1], sizeof(uint64_t), "the rows' checksums"));
        memset(input->row_checksums, 0, (size_t)shape[1] * sizeof(uint64_t));
    }
    RF_NEED(input->phase_work = rf_scope_alloc(scope, rf_phase_filter_work(&input->phase), sizeof(double),
                                               "phase retrieval"));
    RF_TRY(set_observations(job, mask, input));
    rf_context host = rf_context_on_host(context);
    if (!input->stored)
        return prepare_views(job, &host, input, (rf_range){.count = shape[0]}, images->values, mask);
    RF_TRY(prepare_stored_views(job, &host, loading.storage, input, mask));
    input->observations.values.data = NULL;
    input->observations.mask = (rf_array){0};
    return RF_OK;
}

rf_status rf_observations_input_load(rf_job *job, const rf_context *context, rf_image_loading loading,
                                     rf_observations_input *input) {
    rf_scope *scope = job->scope;
    const rf_stack *stacks = input->file.stacks;
    rf_sha sha = rf_sha_start(scope);
    RF_TRY(read_stacks(scope, loading, &sha, input));
    rf_observation_file_digest(&sha, &input->file);
    RF_TRY(rf_job_pin(job, RF_KEY_OBSERVATIONS_DIGEST, input->file.path, &sha));
    RF_TRY(check_job_mask(scope, &stacks[RF_JOB_MASK]));
    RF_TRY(check_file_mask(scope, &stacks[RF_MASK]));
    RF_TRY(rf_flats_combine(scope, context->pool, &input->file, fits_flux(job) ? &input->flat_drift : NULL));
    const bool knows_beam = rf_stack_given(&stacks[RF_FLATS]) || rf_job_has(job, RF_KEY_PHOTONS);
    if (reconstructs(job) && holds_counts(job) && !knows_beam)
        RF_TRY(rf_estimate_photons(job, &input->file, input->stored));
    RF_TRY(prepare_all_views(job, context, loading, input));

    note_bad_pixels(scope, input->file.path, &input->bad_pixels);
    if (input->bad_pixels.used == 0)
        return RF_REFUSE(scope->error, "%s: every pixel is masked, so there is nothing to fit",
                         input->file.path);
    if (!loading.keep_mask && input->bad_pixels.used == rf_stack_count(&stacks[RF_DATA]))
        input->observations.mask = (rf_array){0};
    return choose_loss(job, knows_beam, input);
}

rf_status rf_observations_input_share(rf_job *job, rf_observations_input *input) {
    rf_scope *scope = job->scope;
    double photons = rf_job_number_or(job, RF_KEY_PHOTONS, 0);
    rf_communicator_broadcast(scope->communicator, &input->observations.loss, sizeof(rf_loss));
    rf_communicator_broadcast(scope->communicator, &photons, sizeof photons);
    const rf_array *level = &input->observations.photons;
    if (rf_array_given(level) && level->rank == 0)
        rf_communicator_broadcast(scope->communicator, level->data, sizeof(double));
    RF_TRY(rf_communicator_status(scope->communicator, scope->error));
    return photons > 0 ? rf_job_fill_number(job, RF_KEY_PHOTONS, photons) : RF_OK;
}

rf_status rf_observations_input_load_part(rf_job *job, const rf_context *context, rf_image_loading loading,
                                          rf_observations_input *input) {
    RF_TRY(read_stacks(job->scope, loading, NULL, input));
    return prepare_all_views(job, context, loading, input);
}
