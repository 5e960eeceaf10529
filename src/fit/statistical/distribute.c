/* Sends each rank its band of the observations, at all levels of a pyramid. */
#include "fit/statistical/distribute.h"

#include "ops/objective.h"
#include "parallel/split.h"

/* The arrays of an rf_observations or an rf_observed, as an initialiser. */
#define ARRAYS_OF(o) \
    { &(o)->values, &(o)->weights, &(o)->mask, &(o)->photons, &(o)->dark }
enum { ARRAYS = 5 };

/* A bound on rank 0's copy of one view at all levels, in floats for each of its pixels. */
enum { FLOATS_A_PIXEL = 3 };

/* Returns the band's bytes. With no `heap` it only counts them. */
static int64_t lay_out_band(const rf_pyramid *pyramid, const rf_observations *whole, rf_heap *heap,
                            rf_observations *band) {
    const int64_t rows = rf_shard_of(pyramid->rank, &pyramid->levels[0].scene).rows.count;
    *band = *whole;
    band->mask = rf_array_dense(NULL, RF_U8, 3, band->values.shape);
    rf_array *const arrays[ARRAYS] = ARRAYS_OF(band);
    int64_t total = 0;
    for (int i = 0; i < ARRAYS; i++) {
        rf_array *array = arrays[i];
        if (array->rank != 3)
            continue;
        const int64_t shape[3] = {array->shape[0], rows, array->shape[2]};
        const int64_t bytes = rf_size_mul(rf_size_product(shape, 3), rf_type_bytes(array->type));
        *array = rf_array_dense(heap ? rf_heap_take(heap, bytes, 1) : NULL, array->type, 3, shape);
        total = rf_size_add(total, bytes);
    }
    return total;
}

int64_t rf_band_bytes(const rf_pyramid *pyramid, const rf_observations *whole) {
    const rf_geometry *g = &pyramid->levels[0].scene.geometry;
    rf_observations band;
    return rf_size_add(lay_out_band(pyramid, whole, NULL, &band),
                       FLOATS_A_PIXEL * g->rows * g->columns * (int64_t)sizeof(float));
}

rf_status rf_band_allocate(const rf_pyramid *pyramid, const rf_observations *whole, rf_heap *heap,
                           rf_observations *band, rf_error *error) {
    lay_out_band(pyramid, whole, heap, band);
    return heap->failed ? RF_OUT_OF_MEMORY(error, "a rank's images") : RF_OK;
}

/* One whole view on the host, at all levels. Only rank 0 has memory for it. */
typedef struct view_buffer {
    float *values;
    uint8_t *mask;
    rf_observations observations; /* at level 0, as dense arrays */
    rf_pyramid pyramid;
} view_buffer;

static view_buffer allocate_view(const rf_pyramid *pyramid, bool is_root, rf_heap *heap) {
    const rf_geometry *g = &pyramid->levels[0].scene.geometry;
    rf_arena arena = {0};
    view_buffer buffer = {.pyramid = rf_pyramid_of_view(pyramid, &arena)};
    if (is_root) {
        buffer.values = rf_heap_take(heap, g->rows * g->columns, sizeof *buffer.values);
        buffer.mask = rf_heap_take(heap, g->rows * g->columns, sizeof *buffer.mask);
        buffer.pyramid = rf_pyramid_of_view(pyramid, &(rf_arena){.base = rf_heap_take(heap, arena.used, 1)});
    }
    return buffer;
}

static void read_view(const rf_observations *whole, const rf_store *stored, int64_t view,
                      view_buffer *buffer) {
    const int64_t views = whole->values.shape[0];
    const int64_t shape[3] = {1, whole->values.shape[1], whole->values.shape[2]};
    const int64_t pixels = shape[1] * shape[2];
    const float *line_integrals = rf_store_read(stored, view * pixels, pixels, buffer->values);
    for (int64_t i = 0; i < pixels; i++)
        buffer->mask[i] = !isnan(line_integrals[i]);
    float *values = rf_store_read(stored, (views + view) * pixels, pixels, buffer->values);

    rf_observations *one = &buffer->observations;
    *one = *whole;
    one->values = rf_array_dense(values, RF_F32, 3, shape);
    one->mask = rf_array_dense(buffer->mask, RF_U8, 3, shape);
    if (whole->weights.shape[0] > 1)
        one->weights = rf_array_dense((float *)whole->weights.data + view * pixels, RF_F32, 3, shape);
}

static void bin_view(const rf_context *host, view_buffer *buffer) {
    rf_observed observed;
    /* The same arrays were checked when they were loaded. */
    (void)rf_observations_prepare(&buffer->observations, RF_FORM_DEPTH, &buffer->pyramid.settings, &observed,
                                  NULL);
    rf_pyramid_set_observations(&buffer->pyramid, observed);
    rf_pyramid_fill(&buffer->pyramid, host);
}

/* From rank 0's `image` to one view of every rank's `band`. */
static void send_rows(const rf_context *context, const rf_scene *scene, rf_rank rank, int64_t view,
                      void *image, const rf_array *band) {
    const rf_range rows = rf_shard_of(rank, scene).rows;
    const rf_range columns = {.count = scene->geometry.columns};
    const int64_t bytes = rf_type_bytes(band->type);
    const rf_array_block has = {
        .data = image, .lines = {.count = rank.index == 0 ? scene->geometry.rows : 0}, .items = columns};
    const rf_array_block wants = {.data = (char *)band->data + view * rows.count * columns.count * bytes,
                                  .lines = rows,
                                  .items = columns};
    rf_backend_fetch(context, has, wants, bytes);
}

/* Level 0 stays on the host. An array with a single frame, such as the flat field, is sent with view 0. */
static void send_full_level(const rf_context *host, const rf_pyramid *pyramid, int64_t view,
                            const view_buffer *buffer, const rf_observations *band) {
    const rf_array *const from[ARRAYS] = ARRAYS_OF(&buffer->observations);
    const rf_array *const to[ARRAYS] = ARRAYS_OF(band);
    for (int i = 0; i < ARRAYS; i++)
        if (to[i]->rank == 3 && view < to[i]->shape[0])
            send_rows(host, &pyramid->levels[0].scene, pyramid->rank, view, from[i]->data, to[i]);
}

/* The binned levels lie in the back end's memory. */
static void send_binned_levels(const rf_context *context, const rf_pyramid *pyramid, int64_t view,
                               const view_buffer *buffer) {
    for (int index = 1; index < pyramid->count; index++) {
        const rf_level *level = &pyramid->levels[index];
        if (!rf_level_is_binned(level))
            continue;
        const rf_array *const from[ARRAYS] = ARRAYS_OF(&buffer->pyramid.levels[index].observed);
        const rf_array *const to[ARRAYS] = ARRAYS_OF(&level->observed);
        for (int i = 0; i < ARRAYS; i++)
            if (rf_array_given(to[i]))
                send_rows(context, &level->scene, pyramid->rank, view, from[i]->data, to[i]);
    }
}

rf_status rf_band_distribute(const rf_context *context, const rf_pyramid *pyramid,
                             const rf_observations *whole, const rf_store *stored, rf_heap *heap,
                             const rf_observations *band, rf_error *error) {
    const rf_context host = rf_context_with_communicator(rf_context_on_host(context), context->communicator);
    const bool is_root = rf_communicator_is_root(context->communicator);
    view_buffer buffer = allocate_view(pyramid, is_root, heap);
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "a view");
    for (int64_t view = 0; view < pyramid->levels[0].scene.geometry.views; view++) {
        if (is_root) {
            read_view(whole, stored, view, &buffer);
            bin_view(&host, &buffer);
        }
        send_full_level(&host, pyramid, view, &buffer, band);
        send_binned_levels(context, pyramid, view, &buffer);
        RF_TRY(rf_communicator_status(context->communicator, error));
    }
    return RF_OK;
}
