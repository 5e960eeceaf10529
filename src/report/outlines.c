#include "report/outlines.h"

#include "fit/bodies/projection.h"
#include "model/attenuation.h"
#include "numeric/quantile.h"

#include <inttypes.h>

enum {
    MAX_FRAMES = 24,
    MAX_VIEWS = 4,
    MAX_OUTLINE_POINTS = 400,
    MAX_ALL_POINTS = 40000,
    RANGE_SAMPLES = 4096
};
/* The images and their predictions, which take less space, get this part of the page's pixels. */
static const double PIXEL_SHARE = 0.6;
/* The crop is so many times as wide as the bodies' shadow. */
static const double CROP_MARGIN = 1.2;
/* The least width of a crop over its height, so that it fills its panel. */
static const double MIN_ASPECT = 0.6;
/* A volume's outline lies at this fraction of its typical line integral. */
static const double OUTLINE_DEPTH = 0.08;
/* The grey levels span these quantiles of the pixels in and near the shadow. Near is this fraction of the
 * crop. */
static const double LOW_QUANTILE = 0.005, HIGH_QUANTILE = 0.97, NEAR_SHADOW = 0.03;

typedef struct drawing {
    rf_page *page;
    rf_track_figure_inputs inputs;
    const rf_stored_track *tracks;
    int count;
    rf_body_projector *projector;
    int64_t frame_count, view_count;
    int64_t frames[MAX_FRAMES];
    int64_t rows, columns, bin; /* of a crop, in bins */
    float *image;               /* a whole one */
    float *shadow;              /* of one body in a crop */
    double *points;
} drawing;

static rf_view view_of(const drawing *d, int64_t frame, int64_t view) {
    return rf_view_at(d->inputs.geometry, frame * d->inputs.reader->frames.views + view);
}

/* Evenly spaced ones, but a frame that failed takes the place of the one before it. */
static void choose_frames(drawing *d) {
    const int64_t all = d->inputs.reader->frames.count;
    d->frame_count = rf_min(all, MAX_FRAMES);
    for (int64_t i = 0; i < d->frame_count; i++) {
        d->frames[i] = i * all / d->frame_count;
        for (int64_t frame = (i + 1) * all / d->frame_count - 1; frame >= i * all / d->frame_count; frame--)
            for (int b = 0; b < d->count; b++)
                if (d->tracks[b].stops[frame] != RF_CONVERGED)
                    d->frames[i] = frame;
    }
}

/* In pixels from the detector's first. With no shadow there, it is the whole detector. */
static rf_pixel_bounds shadow_of(const drawing *d, int64_t frame, int64_t index) {
    const rf_view view = view_of(d, frame, index);
    const rf_pixel_offset size = {(double)view.columns, (double)view.rows};
    rf_pixel_bounds all = {.low = size};
    for (int b = 0; b < d->count; b++) {
        const rf_body_model *model = rf_body_projector_model(d->projector, b);
        rf_pixel_bounds own;
        if (!rf_body_shadow(&model->whole,
                            rf_placement_from_pose(d->tracks[b].poses + 16 * frame, model->centre), &view,
                            &own))
            continue;
        all.low.column = vd_clamp(own.low.column + size.column / 2, 0, all.low.column);
        all.low.row = vd_clamp(own.low.row + size.row / 2, 0, all.low.row);
        all.high.column = vd_clamp(own.high.column + size.column / 2, all.high.column, size.column);
        all.high.row = vd_clamp(own.high.row + size.row / 2, all.high.row, size.row);
    }
    return all.high.column > all.low.column && all.high.row > all.low.row ? all
                                                                          : (rf_pixel_bounds){.high = size};
}

static void choose_crop(drawing *d) {
    const rf_geometry *g = d->inputs.geometry;
    double rows = 1, columns = 1;
    for (int64_t i = 0; i < d->frame_count * d->view_count; i++) {
        const rf_pixel_bounds shadow = shadow_of(d, d->frames[i / d->view_count], i % d->view_count);
        rows = vd_clamp(CROP_MARGIN * (shadow.high.row - shadow.low.row), rows, (double)g->rows);
        columns =
            vd_clamp(CROP_MARGIN * (shadow.high.column - shadow.low.column), columns, (double)g->columns);
    }
    columns = vd_clamp(MIN_ASPECT * rows, columns, (double)g->columns);
    const double pixels = rows * columns * (double)(d->frame_count * d->view_count);
    d->bin = rf_min((int64_t)sqrt(pixels / (PIXEL_SHARE * RF_PAGE_PIXELS)) + 1, rf_min(g->rows, g->columns));
    d->rows = rf_max((int64_t)rows / d->bin, 1);
    d->columns = rf_max((int64_t)columns / d->bin, 1);
}

static rf_range crop_side(double low, double high, int64_t count, int64_t side) {
    return (rf_range){.first =
                          (int64_t)vd_clamp(0.5 * (low + high - (double)count), 0, (double)(side - count)),
                      .count = count};
}

/* The places between neighbouring pixels where the shadow passes a level. Returns their count. */
static int64_t trace_outline(const drawing *d, float level, int64_t every, double *points) {
    int64_t seen = 0;
    for (int64_t i = 0; i < d->rows * d->columns; i++)
        for (int down = 0; down < 2; down++) {
            const int64_t row = i / d->columns, column = i % d->columns;
            if (down ? row + 1 == d->rows : column + 1 == d->columns)
                continue;
            const float here = d->shadow[i], next = d->shadow[i + (down ? d->columns : 1)];
            if ((here > level) == (next > level) || seen++ % every != 0 || !points)
                continue;
            /* A mesh's shadow ends abruptly, somewhere between the two. */
            const double part = level > 0 ? (level - here) / (next - here) : 0.5;
            *points++ = (double)column + (down ? 0 : part);
            *points++ = (double)row + (down ? part : 0);
        }
    return rf_ceil_div(seen, every);
}

static void add_outline(const drawing *d, int body, int64_t shown, int64_t view) {
    const rf_body_model *model = rf_body_projector_model(d->projector, body);
    const float level = model->is_mesh ? 0 : (float)(OUTLINE_DEPTH * model->typical_depth);
    const int64_t most =
        rf_min(MAX_OUTLINE_POINTS, MAX_ALL_POINTS / (d->frame_count * d->view_count * d->count));
    const int64_t every = rf_max(rf_ceil_div(trace_outline(d, level, 1, NULL), most), 1);
    RF_HTML(d->page, "<span data-place=\"%" PRId64 " %" PRId64 " %d\" data-verdict=\"%s\"", shown, view, body,
            rf_stop_name((rf_stop)d->tracks[body].stops[d->frames[shown]]));
    rf_page_numbers(d->page, "points", d->points, 2 * trace_outline(d, level, every, d->points), 1);
    RF_HTML(d->page, "></span>\n");
}

/* Leaves the line integrals in `predicted`. A body behind the source has no outline. */
static void draw_bodies(const drawing *d, const rf_view *crop, int64_t shown, int64_t view,
                        float *predicted) {
    const int64_t pixels = d->rows * d->columns, frame = d->frames[shown];
    memset(predicted, 0, (size_t)pixels * sizeof *predicted);
    for (int b = 0; b < d->count; b++) {
        memset(d->shadow, 0, (size_t)pixels * sizeof *d->shadow);
        (void)rf_body_projector_add(d->projector, b, d->tracks[b].poses + 16 * frame, 1, crop, d->shadow,
                                    NULL);
        add_outline(d, b, shown, view);
        for (int64_t i = 0; i < pixels; i++)
            predicted[i] += (float)(d->tracks[b].opacities[frame] * d->shadow[i]);
    }
}

static void crop_image(const drawing *d, rf_range rows, rf_range columns, double polarity, float *observed) {
    memset(observed, 0, (size_t)(d->rows * d->columns) * sizeof *observed);
    for (int64_t row = 0; row < rows.count; row++)
        for (int64_t column = 0; column < columns.count; column++)
            observed[row / d->bin * d->columns + column / d->bin] +=
                (float)polarity *
                d->image[(rows.first + row) * d->inputs.geometry->columns + columns.first + column];
}

static bool is_near_shadow(const drawing *d, const float *depths, int64_t pixel) {
    const int64_t reach = (int64_t)(NEAR_SHADOW * (double)rf_max(d->rows, d->columns));
    for (int i = 0; i < 9; i++) {
        const int64_t row = pixel / d->columns + (i / 3 - 1) * reach,
                      column = pixel % d->columns + (i % 3 - 1) * reach;
        if (row >= 0 && row < d->rows && column >= 0 && column < d->columns &&
            depths[row * d->columns + column] != 0)
            return true;
    }
    return false;
}

/* Scales an image so that the bodies and what is beside them span 0 to 1, as each frame has its own exposure.
 */
static void window_on_bodies(const drawing *d, const float *depths, float *observed) {
    const int64_t pixels = d->rows * d->columns;
    double samples[RANGE_SAMPLES];
    int64_t count = 0;
    for (int everywhere = 0; everywhere < 2 && count == 0; everywhere++)
        for (int64_t i = 0; i < RANGE_SAMPLES; i++)
            if (everywhere || is_near_shadow(d, depths, i * RF_SAMPLE_HASH % pixels))
                samples[count++] = observed[i * RF_SAMPLE_HASH % pixels];
    const double low = rf_quantile(samples, count, LOW_QUANTILE),
                 high = rf_quantile(samples, count, HIGH_QUANTILE);
    for (int64_t i = 0; i < pixels; i++)
        observed[i] = (float)((observed[i] - low) / (high > low ? high - low : 1));
}

static void to_transmission(float *depths, int64_t pixels) {
    double deepest = 0;
    for (int64_t i = 0; i < pixels; i++)
        deepest = vd_max(deepest, depths[i]);
    const double least = rf_transmission(deepest);
    for (int64_t i = 0; i < pixels; i++)
        depths[i] = (float)(least < 1 ? (rf_transmission(depths[i]) - least) / (1 - least) : 1);
}

static void add_view(const drawing *d, int64_t view, const double *polarities, float *observed,
                     float *predicted) {
    const int64_t pixels = d->rows * d->columns;
    double numbers[MAX_FRAMES];
    for (int64_t shown = 0; shown < d->frame_count; shown++) {
        const int64_t frame = d->frames[shown];
        const rf_view whole = view_of(d, frame, view);
        const rf_pixel_bounds shadow = shadow_of(d, frame, view);
        const rf_range rows = crop_side(shadow.low.row, shadow.high.row, d->rows * d->bin, whole.rows);
        const rf_range columns =
            crop_side(shadow.low.column, shadow.high.column, d->columns * d->bin, whole.columns);
        const rf_view crop = rf_view_bin(rf_view_crop(whole, rows, columns), d->bin, d->bin);
        if (!rf_page_ok(d->page, rf_sequence_reader_read(d->inputs.reader, frame, view, d->image)))
            return;
        draw_bodies(d, &crop, shown, view, predicted + shown * pixels);
        crop_image(d, rows, columns, polarities[frame], observed + shown * pixels);
        window_on_bodies(d, predicted + shown * pixels, observed + shown * pixels);
        to_transmission(predicted + shown * pixels, pixels);
        numbers[shown] = (double)frame;
    }
    const rf_view first = view_of(d, 0, view);
    const int64_t shape[3] = {d->frame_count, d->rows, d->columns};
    for (int i = 0; i < 2; i++) {
        rf_error label;
        rf_error_write(&label, i ? "bodies alone, view %" PRId64 : "view %" PRId64, view);
        rf_page_picture(d->page,
                        (rf_picture){.label = label.message,
                                     .frame_name = "frame",
                                     .values = rf_array_dense(i ? predicted : observed, RF_F32, 3, shape),
                                     .frame_numbers = numbers,
                                     .high = 1,
                                     .pixel_width = v3_norm(first.u),
                                     .pixel_height = v3_norm(first.v)});
    }
}

static void add_figure(drawing *d) {
    rf_page *page = d->page;
    const rf_geometry *g = d->inputs.geometry;
    choose_frames(d);
    choose_crop(d);
    const double *polarities = rf_page_require(page, "/nuisance/polarity", d->inputs.reader->frames.count);
    d->image = rf_page_alloc(page, g->rows * g->columns, sizeof(float));
    d->shadow = rf_page_alloc(page, d->rows * d->columns, sizeof(float));
    d->points = rf_page_alloc(page, MAX_OUTLINE_POINTS, sizeof(double[2]));
    float *observed = rf_page_alloc(page, d->frame_count * d->rows * d->columns, sizeof(float));
    float *predicted = rf_page_alloc(page, d->frame_count * d->rows * d->columns, sizeof(float));
    if (page->status != RF_OK)
        return;
    RF_HTML(
        page,
        "<section><h2>Outlines</h2>\n<p>Each body's outline at its fitted pose, on the measured image. It "
        "should lie on the body's edge all the way round, in every view.</p>\n"
        "<figure data-kind=\"outlines\" data-names=\"");
    for (int b = 0; b < d->count; b++)
        RF_HTML(page, "%s%s", b ? " " : "",
                d->inputs.motion->bodies->items[b].name); /* they need no escapes */
    RF_HTML(page, "\">\n");
    for (int64_t view = 0; view < d->view_count; view++)
        add_view(d, view, polarities, observed, predicted);
    RF_HTML(page, "</figure></section>\n");
}

void rf_page_outlines(rf_page *page, rf_track_figure_inputs inputs, const rf_stored_track *tracks) {
    const rf_bodies_input *bodies = inputs.motion->bodies;
    const rf_context host = rf_context_on_host(page->context);
    drawing d = {.page = page,
                 .inputs = inputs,
                 .tracks = tracks,
                 .count = bodies->count,
                 .view_count = rf_min(inputs.reader->frames.views, MAX_VIEWS)};
    if (rf_page_ok(page, rf_body_projector_create(&host, bodies->bodies, bodies->count, inputs.geometry,
                                                  &d.projector, page->scope->error)))
        add_figure(&d);
    rf_body_projector_destroy(d.projector);
}
