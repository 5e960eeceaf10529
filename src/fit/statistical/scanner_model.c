/* Bins the corrections for each level, adds the sample's cylinder, and sends them to the back end. */
#include "fit/statistical/scanner_model.h"

#include "preprocess/arc.h"

/* The volume's prior would rather have a tube about the axis explained by gains, and pulls on them in
   proportion to the root of a pixel's information. A curvature of this many times that root, over the gains'
   spread, holds their bias to a small fraction of the spread at any dose. A thin tube then loses about 1%. */
static const double RESISTANCE = 4;

enum { MEASURED, PER_VIEW, OFFSETS, PRECISIONS, GAIN_ARRAYS };

static rf_range band_rows(const rf_pyramid *pyramid, int64_t level) {
    return rf_shard_of(pyramid->rank, &pyramid->levels[level].scene).rows;
}

static int64_t band_pixels(const rf_pyramid *pyramid, int64_t level) {
    return band_rows(pyramid, level).count * pyramid->levels[level].scene.geometry.columns;
}

static rf_range own_slices(const rf_pyramid *pyramid, int64_t level) {
    return rf_rank_range(pyramid->rank, pyramid->levels[level].scene.grid.shape[0]);
}

void rf_scanner_model_lay_out(rf_scanner_model *m, const rf_pyramid *pyramid, rf_arena *host,
                              rf_arena *arena) {
    const rf_correction_summary *found = m->corrections ? m->corrections->summary : NULL;
    const int64_t views = pyramid->levels[0].scene.geometry.views;
    m->stages = RF_CHAIN(air);
    if (!found)
        return;
    const bool has_cylinder = m->sample_diameter > 0, has_offsets = found->has_rings || has_cylinder;
    m->stages |= (has_offsets ? RF_CHAIN(rings) : 0) | (found->has_hardening ? RF_CHAIN(hardening) : 0);
    m->refines_gains = found->has_rings && m->may_refine_gains;
    m->flux = rf_arena_take(arena, views, sizeof(float));
    m->positions = rf_arena_take(arena, views, sizeof(float));
    int64_t staged = 0;
    for (int level = 0; has_offsets && level < pyramid->count; level++) {
        const int64_t floats = RF_RING_TERMS * band_pixels(pyramid, level),
                      slices = own_slices(pyramid, level).count;
        m->rings[level] = rf_arena_take(arena, floats, sizeof(float));
        m->cylinders[level] = has_cylinder ? rf_arena_take(arena, slices, sizeof(float)) : NULL;
        staged = rf_max(staged, rf_max(floats, slices));
    }
    m->gains =
        rf_arena_take(arena, m->refines_gains ? GAIN_ARRAYS * band_pixels(pyramid, 0) : 0, sizeof(float));
    m->staging = rf_arena_take(host, staged, sizeof(float));
}

/* The sample as a cylinder about the axis, seen by the full detector. */
typedef struct cylinder {
    double radius, axis; /* in columns */
    double pixel;        /* at the axis, in mm */
    double mean_chord;   /* over the columns, in mm */
} cylinder;

static double chord_at(const cylinder *c, int64_t column) {
    return 2 * c->pixel * rf_half_chord(c->radius, (double)column - c->axis);
}

static cylinder cylinder_of(const rf_scanner_model *m, const rf_geometry *g) {
    const rf_view view = rf_view_at(g, 0);
    cylinder c = {.pixel = rf_view_demagnification(&view) * v3_norm(view.u),
                  .axis = rf_view_axis_column(&view) + 0.5 * (double)(g->columns - 1)};
    c.radius = 0.5 * m->sample_diameter / c.pixel;
    for (int64_t column = 0; column < g->columns; column++)
        c.mean_chord += chord_at(&c, column) / (double)g->columns;
    return c;
}

static double attenuation_in_row(const rf_scanner_model *m, const cylinder *c, int64_t row) {
    return c->mean_chord > 0 ? m->corrections->row_means[m->first_row + row] / c->mean_chord : 0;
}

static void stage_rings(const rf_scanner_model *m, const rf_pyramid *pyramid, const cylinder *c, int level) {
    int64_t bin[2] = {1, 1};
    for (int i = 1; i <= level; i++)
        for (int axis = 0; axis < 2; axis++)
            bin[axis] *= pyramid->levels[i].pixel_factor[axis];
    const rf_range rows = band_rows(pyramid, level);
    const int64_t pixels = band_pixels(pyramid, level), columns = pixels / rows.count;
    const int64_t full_columns = pyramid->levels[0].scene.geometry.columns;
    const float weight = 1 / (float)(bin[0] * bin[1]);
    memset(m->staging, 0, (size_t)(RF_RING_TERMS * pixels) * sizeof(float));
    for (int64_t row = rows.first * bin[0]; row < rf_range_end(rows) * bin[0]; row++)
        for (int64_t column = 0; column < columns * bin[1]; column++) {
            const int64_t from = (m->first_row + row) * full_columns + column;
            float *to = m->staging + (row / bin[0] - rows.first) * columns + column / bin[1];
            for (int term = 0; term < RF_RING_TERMS; term++)
                to[term * pixels] += weight * m->corrections->rings[term][from];
            const double outside = attenuation_in_row(m, c, row) * chord_at(c, column);
            to[RF_RING_OFFSET * pixels] +=
                weight * (float)((1 + m->corrections->rings[RF_RING_SLOPE][from]) * outside);
        }
}

static void stage_cylinder(const rf_scanner_model *m, const rf_pyramid *pyramid, const cylinder *c,
                           int level) {
    const rf_view view = rf_view_at(&pyramid->levels[0].scene.geometry, 0);
    const double *affine = pyramid->levels[level].scene.grid.affine, last_row = (double)(view.rows - 1);
    const rf_range slices = own_slices(pyramid, level);
    for (int64_t i = 0; i < slices.count; i++) {
        rf_pixel_offset pixel = {0};
        (void)rf_view_point_to_pixel(&view, (v3){0, 0, affine[11] + affine[10] * (double)(slices.first + i)},
                                     &pixel);
        m->staging[i] =
            (float)attenuation_in_row(m, c, (int64_t)vd_clamp(pixel.row + 0.5 * last_row + 0.5, 0, last_row));
    }
}

static void upload(const rf_context *context, float *to, const float *from, int64_t count) {
    rf_backend_copy(context, to, from, count * (int64_t)sizeof(float));
}

void rf_scanner_model_upload(const rf_scanner_model *m, const rf_context *context,
                             const rf_pyramid *pyramid) {
    const rf_geometry *g = &pyramid->levels[0].scene.geometry;
    if (!m->flux)
        return;
    upload(context, m->flux, m->corrections->flux, g->views);
    upload(context, m->positions, m->corrections->positions, g->views);
    const cylinder c = cylinder_of(m, g);
    for (int level = 0; (m->stages & RF_CHAIN(rings)) && level < pyramid->count; level++) {
        stage_rings(m, pyramid, &c, level);
        upload(context, m->rings[level], m->staging, RF_RING_TERMS * band_pixels(pyramid, level));
        if (!m->cylinders[level])
            continue;
        stage_cylinder(m, pyramid, &c, level);
        upload(context, m->cylinders[level], m->staging, own_slices(pyramid, level).count);
    }
}

rf_scanner_arguments rf_scanner_arguments_of(const rf_scanner_model *m, const rf_pyramid *pyramid,
                                             int64_t level) {
    rf_scanner_arguments a = {.stages = m->stages, .air = m->air, .flux = m->flux, .positions = m->positions};
    if (m->stages & RF_CHAIN(hardening)) {
        const rf_hardening hardening = m->corrections->summary->hardening;
        a.hardening_scale = hardening.scale;
        a.soft_fraction = hardening.soft_fraction;
        a.hardening_rate = hardening.rate;
    }
    if (m->stages & RF_CHAIN(rings)) {
        const int64_t pixels = band_pixels(pyramid, level);
        a.offsets = m->rings[level] + RF_RING_OFFSET * pixels;
        a.drifts = m->rings[level] + RF_RING_DRIFT * pixels;
        a.slopes = m->rings[level] + RF_RING_SLOPE * pixels;
    }
    return a;
}

double rf_gain_precision(double spread, double noise, double information) {
    return spread > 0 ? noise / (spread * spread) + RESISTANCE * sqrt(noise * information) / spread : 0;
}

void rf_scanner_model_set_gain_prior(const rf_scanner_model *m, const rf_context *context,
                                     const rf_pyramid *pyramid, double noise, double information) {
    const double views = (double)pyramid->levels[0].scene.geometry.views;
    const rf_range rows = band_rows(pyramid, 0);
    const int64_t pixels = band_pixels(pyramid, 0), columns = pixels / rows.count;
    for (int64_t i = 0; i < pixels; i++) {
        const double spread = m->corrections->gain_spreads[m->first_row + rows.first + i / columns];
        m->staging[i] = (float)vd_min(rf_gain_precision(spread, noise, information * views), FLT_MAX);
    }
    upload(context, m->gains + PRECISIONS * pixels, m->staging, pixels);
}

rf_ring_arguments rf_ring_arguments_of(const rf_scanner_model *m, const rf_pyramid *pyramid, float *images) {
    const int64_t pixels = band_pixels(pyramid, 0);
    return (rf_ring_arguments){.observed = pyramid->levels[0].observed,
                               .images = images,
                               .views = pyramid->levels[0].scene.geometry.views,
                               .pixels = pixels,
                               .measured = m->gains + MEASURED * pixels,
                               .per_view = m->gains + PER_VIEW * pixels,
                               .offsets = m->gains + OFFSETS * pixels,
                               .precisions = m->gains + PRECISIONS * pixels};
}
