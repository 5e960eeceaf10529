#include "io/images.h"

#include "backend/correlation.h"
#include "io/json.h"
#include "io/selection.h"

#include "base/array.h"

#include <math.h>

cJSON *rf_summarise_masks(const rf_plan *plan, cJSON *summary) {
    static const char *const names[RF_DEFECTS] = {
        "by_mask", "not_finite", "negative", "flat_not_above_dark", "saturated", "dead"};
    cJSON *masked = rf_json_put(plan->scope, summary, "masked", cJSON_CreateObject());
    for (int i = 0; i < RF_DEFECTS; i++)
        rf_json_put_number(plan->scope, masked, names[i], (double)plan->screened.masked[i]);
    return masked;
}

static rf_status settle_kind(rf_plan *plan) {
    rf_job *job = &plan->job;
    rf_scan_file *scan = &plan->scan;
    const bool flats = rf_stack_given(&scan->stacks[RF_FLATS]), photons = rf_job_has(job, RF_KEY_PHOTONS);
    if (!rf_job_has(job, RF_KEY_KIND) && scan->kind < 0 && !flats && !photons)
        return RF_REFUSE(plan->scope->error,
                         "%s has no attribute kind and no flats, so what it holds is not known; give "
                         "\"observations.photons\" "
                         "for counts, or \"observations.kind\": \"transmission\" or \"line_integral\"",
                         scan->stacks[RF_DATA].set.name);
    if (!rf_job_has(job, RF_KEY_KIND))
        RF_TRY(rf_job_set_choice(job, RF_KEY_KIND, scan->kind < 0 ? RF_KIND_COUNTS : scan->kind));
    const char *kind = rf_job_text(job, RF_KEY_KIND);
    if (rf_job_choice(job, RF_KEY_KIND) == RF_KIND_COUNTS) {
        if (flats && photons)
            rf_scope_note(plan->scope, "%s has flats, so \"observations.photons\" is not used", scan->path);
        return flats || photons ? RF_OK
                                : RF_JOB_REFUSE(job,
                                                "the key \"observations.photons\" is missing: %s holds "
                                                "counts, but no flats",
                                                scan->path);
    }
    if (photons)
        return RF_JOB_REFUSE(
            job, "\"observations.photons\" is for counts, but the images' kind is %s; remove it", kind);
    const int loss = rf_job_choice(job, RF_KEY_LOSS);
    if (loss == RF_POISSON || loss == RF_QUASI_POISSON)
        return RF_JOB_REFUSE(
            job, "the loss \"%s\" needs counts, but the images' kind is %s; use \"loss\": \"gaussian\"",
            rf_job_text(job, RF_KEY_LOSS), kind);
    if (flats || rf_stack_given(&scan->stacks[RF_DARKS]))
        rf_scope_note(plan->scope, "%s: the images' kind is %s, so flats and darks are not used", scan->path,
                      kind);
    scan->stacks[RF_FLATS] = scan->stacks[RF_DARKS] = (rf_stack){0};
    return RF_OK;
}

/* The first `frames` of a stack. */
static rf_array frames_of(const rf_stack *stack, int64_t frames) {
    if (!rf_stack_given(stack))
        return (rf_array){0};
    return rf_array_dense(stack->values, RF_F32, 3,
                          (const int64_t[]){frames, stack->shape[1], stack->shape[2]});
}

/* Before the values are read, `auto` is planned for as quasi-Poisson, which takes the same memory as Poisson.
 */
static rf_status describe_observations(rf_plan *plan, const uint8_t *mask) {
    const rf_stack *stacks = plan->scan.stacks;
    const int kind = rf_job_choice(&plan->job, RF_KEY_KIND), loss = rf_job_choice(&plan->job, RF_KEY_LOSS);
    rf_observations *o = &plan->observations;
    *o = rf_observations_default();
    o->loss = loss != RF_LOSS_AUTO ? (rf_loss)loss : kind == RF_KIND_COUNTS ? RF_QUASI_POISSON : RF_GAUSSIAN;
    o->domain = kind == RF_KIND_LINE_INTEGRAL ? RF_LOG : RF_COUNTS;
    o->values = frames_of(&stacks[RF_DATA], stacks[RF_DATA].shape[0]);
    o->weights = frames_of(&stacks[RF_WEIGHTS], stacks[RF_WEIGHTS].shape[0]);
    o->mask = rf_array_dense(mask, RF_U8, 3, stacks[RF_DATA].shape);
    o->photons = frames_of(&stacks[RF_FLATS], 1);
    o->dark = frames_of(&stacks[RF_DARKS], 1);
    if (o->domain == RF_COUNTS && !rf_array_given(&o->photons)) {
        const int64_t bin = rf_max(stacks[RF_DATA].bin, 1);
        double *photons = rf_scope_alloc(plan->scope, 1, sizeof *photons, "the photons");
        RF_NEED(photons);
        *photons =
            kind == RF_KIND_COUNTS ? rf_job_number(&plan->job, RF_KEY_PHOTONS) * (double)(bin * bin) : 1;
        o->photons = rf_array_dense(photons, RF_F64, 0, NULL);
    }
    return RF_OK;
}

rf_status rf_images_open(rf_plan *plan) {
    rf_job *job = &plan->job;
    const char *path = rf_job_file(job, RF_KEY_OBSERVATIONS_FILE);
    RF_NEED(path);
    RF_TRY(rf_job_fill(job, RF_KEY_LOSS));
    if (rf_plan_reconstructs(plan) && rf_loss_correlates((rf_loss)rf_job_choice(job, RF_KEY_LOSS)))
        return RF_JOB_REFUSE(
            job, "the loss \"%s\" leaves the scale of a volume open, so it cannot reconstruct one",
            rf_job_text(job, RF_KEY_LOSS));
    /* Flats and darks come first, so that a folder that holds them too does not give them as images. */
    rf_stack own[2] = {0}, *stacks = plan->scan.stacks;
    for (int i = 0; i < 2; i++)
        if (rf_job_has(job, RF_KEY_FLATS + i)) {
            const char *name = rf_job_file(job, RF_KEY_FLATS + i);
            RF_NEED(name);
            RF_TRY(rf_scan_open_frames(plan->scope, name, &own[i]));
        }
    const char *dataset = rf_job_text(job, RF_KEY_DATASET);
    RF_TRY(rf_scan_open(plan->scope, path, dataset, &plan->scan));
    if (!rf_stack_given(&stacks[RF_DATA]))
        return RF_REFUSE(plan->scope->error,
                         "%s: there is no %s; \"rayfit inspect\" shows what it holds, and "
                         "\"observations.dataset\" says where the images are",
                         path, dataset ? dataset : "/exchange/data, and no NeXus image_key");
    for (int i = 0; i < 2; i++) {
        stacks[RF_FLATS + i] = rf_stack_given(&own[i]) ? own[i] : stacks[RF_FLATS + i];
        RF_TRY(rf_scan_check_shape(plan->scope, &plan->scan, RF_FLATS + i));
    }
    return settle_kind(plan);
}

rf_status rf_images_plan(rf_plan *plan) {
    RF_TRY(rf_selection_apply(plan));
    const rf_stack *stacks = plan->scan.stacks;
    int64_t bytes = rf_stack_count(&stacks[RF_DATA]); /* the mask */
    for (int i = 0; i < RF_SCAN_STACKS; i++)
        bytes = rf_size_add(rf_size_add(bytes, rf_stack_reading_bytes(&stacks[i])),
                            rf_size_mul(rf_stack_count(&stacks[i]), sizeof(float)));
    plan->input_bytes = rf_size_add(plan->input_bytes, bytes);
    return describe_observations(plan, NULL);
}

static rf_status check_mask(rf_scope *scope, const rf_stack *mask) {
    for (int64_t i = 0; i < rf_stack_count(mask); i++)
        if (mask->values[i] != 0 && mask->values[i] != 1)
            return RF_REFUSE(scope->error,
                             "%s%s is %g, but must be 1 to use a pixel or 0 to ignore it; other factors "
                             "belong in /exchange/weights",
                             mask->set.name, rf_index_label(mask->shape, 3, i).text, mask->values[i]);
    return RF_OK;
}

static rf_screened screen(rf_plan *plan, uint8_t *mask) {
    const rf_stack *stacks = plan->scan.stacks, *data = &stacks[RF_DATA];
    const int64_t pixels = data->shape[1] * data->shape[2];
    float *flat = stacks[RF_FLATS].values, *dark = stacks[RF_DARKS].values;
    for (int i = RF_FLATS; i <= RF_DARKS; i++)
        if (stacks[i].values)
            rf_mean_frames(stacks[i].values, stacks[i].shape[0], pixels);
    if (dark)
        rf_subtract_dark(flat, dark, pixels);

    const rf_screening images = {.values = data->values,
                                 .views = data->shape[0],
                                 .rows = data->shape[1],
                                 .columns = data->shape[2],
                                 .counts = rf_job_choice(&plan->job, RF_KEY_KIND) == RF_KIND_COUNTS,
                                 .photons = flat,
                                 .dark = dark,
                                 .saturation = data->bin > 1 ? INFINITY : rf_stack_saturation(data),
                                 .user_mask = stacks[RF_MASK].values,
                                 .user_mask_views = stacks[RF_MASK].shape[0]};
    return rf_screen(&images, mask);
}

static void note_screening(const rf_plan *plan) {
    static const char *const causes[RF_DEFECTS] = {
        "by /exchange/mask",  "as NaN or infinite",
        "as negative counts", "as their flat is not above their dark",
        "as saturated",       "as dead"};
    const rf_screened *found = &plan->screened;
    for (int i = 0; i < RF_DEFECTS; i++)
        if (found->masked[i])
            rf_scope_note(plan->scope, "%s: %s pixel%s masked %s", plan->scan.path,
                          rf_count_label(found->masked[i]).text, found->masked[i] == 1 ? "" : "s", causes[i]);
    if (found->below_dark)
        rf_scope_note(plan->scope, "%s: %s pixel%s below the dark level, kept as noise", plan->scan.path,
                      rf_count_label(found->below_dark).text, found->below_dark == 1 ? "" : "s");
}

static rf_status settle_loss(rf_plan *plan) {
    const rf_stack *data = &plan->scan.stacks[RF_DATA];
    const rf_screened *found = &plan->screened;
    rf_observations *o = &plan->observations;
    if (o->loss == RF_POISSON && found->fractional)
        return RF_REFUSE(plan->scope->error,
                         "%s%s is %.9g, but the Poisson loss needs whole counts (%s such pixel%s); use "
                         "\"loss\": \"quasi_poisson\"",
                         data->set.name, rf_index_label(data->shape, 3, found->first_fractional).text,
                         data->values[found->first_fractional], rf_count_label(found->fractional).text,
                         found->fractional == 1 ? "" : "s");
    if (rf_job_choice(&plan->job, RF_KEY_LOSS) != RF_LOSS_AUTO)
        return RF_OK;
    if (o->loss == RF_QUASI_POISSON && !found->fractional && !rf_array_given(&o->dark))
        o->loss = RF_POISSON;
    return rf_job_set_choice(&plan->job, RF_KEY_LOSS, (int)o->loss);
}

rf_status rf_images_load(rf_plan *plan) {
    rf_scope *scope = plan->scope;
    rf_stack *stacks = plan->scan.stacks;
    const int64_t pixels = rf_stack_count(&stacks[RF_DATA]);
    rf_scope_clock(scope, RF_READING);
    for (int i = 0; i < RF_SCAN_STACKS; i++)
        RF_TRY(rf_stack_read(scope, &stacks[i]));
    rf_scope_clock(scope, RF_COMPUTING);
    rf_sha sha = rf_sha_start(scope);
    rf_scan_digest(&sha, &plan->scan);
    RF_TRY(rf_job_pin(&plan->job, RF_KEY_OBSERVATIONS_DIGEST, plan->scan.path, &sha));
    RF_TRY(check_mask(scope, &stacks[RF_MASK]));

    uint8_t *mask = rf_scope_alloc(scope, pixels, 1, "the mask");
    RF_NEED(mask);
    plan->screened = screen(plan, mask);
    note_screening(plan);
    if (plan->screened.used == 0)
        return RF_REFUSE(scope->error, "%s: every pixel is masked, so there is nothing to fit",
                         plan->scan.path);
    RF_TRY(describe_observations(plan, mask));
    /* A reconstruction may yet mask more. */
    if (plan->screened.used == pixels && !rf_plan_reconstructs(plan))
        plan->observations.mask = (rf_array){0};
    RF_TRY(settle_loss(plan));
    /* The log domain predicts minus the line integral. */
    for (int64_t i = 0; plan->observations.domain == RF_LOG && i < pixels; i++)
        stacks[RF_DATA].values[i] = -stacks[RF_DATA].values[i];
    rf_context host = rf_context_on_host(plan->context);
    return rf_scope_blame(scope, rf_observations_validate(&host, &plan->observations, NULL, scope->error),
                          plan->scan.path);
}
