#include "fit/bodies/problem.h"

#include "ops/operator.h"

/* Pixels across a body at the finest level. More would cost time, and add little, as detectors blur. */
static const double MAX_MESH_PIXELS = 224, MAX_VOLUME_PIXELS = 352;
/* A small body takes a large one to a finer level, but only up to so many pixels. */
static const double MAX_PIXELS_OF_ANY = 700;
/* In voxels: finer pixels would show only what a volume cannot hold. But a volume keeps at least so many
   pixels across, as each patch loses some to its own gain and plane. */
static const double MIN_PIXEL = 0.55, MIN_VOLUME_PIXELS = 100;
/* The pixels across a body where its search starts, at least, and those of a level's shorter side. */
static const double MIN_SEARCH_PIXELS = 28;
enum { MIN_LEVEL_SIDE = 12 };
/* A layer holds a shadow so many times as wide as in the first frame. */
static const double SHADOW_GROWTH = 1.4;
/* A mesh's pixel averages at least so many rays along each side. At the finest level it has more, while the
   body is at most so many rays across. */
enum { MIN_RAYS_A_SIDE = 2, MAX_RAYS_A_SIDE = 4, AMPLE_RAYS_ACROSS = 450 };
/* A coarse level's layers get this much more blur, in its squared pixels. It widens the basin of a minimum.
 */
static const double COARSE_BLUR = 0.3;
/* A turn moves a typical point of an outline as it moves one at this fraction of the radius. */
static const double TYPICAL_LEVER = 0.6;

/* In mm at the body. */
static double pixel_at(const rf_view *view, const rf_body_model *model, rf_se3 placement) {
    const double side = vd_min(v3_norm(view->u), v3_norm(view->v));
    return side * rf_view_demagnification_near(view, placement.t, 2 * model->radius);
}

/* In pixels of level 0, at most the detector's. */
static double width_in(const rf_view *view, const rf_body_model *model, rf_se3 placement) {
    return vd_min(2 * model->radius / pixel_at(view, model, placement),
                  (double)rf_max(view->rows, view->columns));
}

static int level_within(double width, double max_width) {
    int level = 0;
    while (level < RF_BODY_LEVELS - 1 && width > max_width * (double)(1L << level))
        level++;
    return level;
}

void rf_bodies_problem_plan(rf_bodies_problem *p, const rf_geometry *geometry, const rf_se3 *placements) {
    double widths[RF_MAX_BODIES] = {0}, widest_mesh = 0;
    int wanted = RF_BODY_LEVELS, affordable = 0;
    p->pixel = 0;
    for (int b = 0; b < p->count; b++) {
        const rf_body_model *model = &p->models[b];
        double pixel = 0;
        for (int64_t i = 0; i < geometry->views; i++) {
            const rf_view view = rf_view_at(geometry, i);
            widths[b] = vd_max(widths[b], width_in(&view, model, placements[b]));
            pixel += pixel_at(&view, model, placements[b]) / (double)geometry->views;
        }
        p->pixel += pixel / p->count;
        int level = level_within(widths[b], model->is_mesh ? MAX_MESH_PIXELS : MAX_VOLUME_PIXELS);
        const int for_voxels = level_within(MIN_PIXEL * model->voxel, pixel);
        level = (int)rf_max(level, rf_min(for_voxels, level_within(widths[b], 2 * MIN_VOLUME_PIXELS)));
        wanted = (int)rf_min(wanted, level);
        affordable = (int)rf_max(affordable, level_within(widths[b], MAX_PIXELS_OF_ANY));
        if (model->is_mesh)
            widest_mesh = vd_max(widest_mesh, widths[b]);
    }
    const int last = level_within((double)rf_min(geometry->rows, geometry->columns), 2 * MIN_LEVEL_SIDE);
    p->coarsest = p->finest = (int)rf_min(rf_max(wanted, affordable), last);
    for (int b = 0; b < p->count; b++) {
        p->search_levels[b] =
            (int)rf_max(p->finest, rf_min(level_within(widths[b], 2 * MIN_SEARCH_PIXELS), last));
        p->coarsest = (int)rf_max(p->coarsest, p->search_levels[b]);
    }
    const double rays_a_side = AMPLE_RAYS_ACROSS * (double)(1L << p->finest) / widest_mesh;
    p->finest_rays_a_side = (int64_t)vd_clamp(rays_a_side, MIN_RAYS_A_SIDE, MAX_RAYS_A_SIDE);
    p->threads = (int)rf_min(p->context->threads, geometry->views);
}

/* The largest needs of any layer. */
typedef struct layer_needs {
    int64_t pixels, rays, vertices, projector_bytes, projected_pixels;
} layer_needs;

static rf_layer lay_out_layer(const rf_bodies_problem *p, const rf_view *view, int body, rf_se3 placement,
                              layer_needs *needs, rf_arena *host) {
    const rf_body_model *model = &p->models[body];
    /* The shadow of a volume's box is wider than that of its contents. */
    const double growth = model->is_mesh ? SHADOW_GROWTH : SHADOW_GROWTH * SHADOW_GROWTH;
    const int64_t side =
        ((int64_t)(growth * width_in(view, model, placement)) >> p->finest) + 2 * (RF_LAYER_MARGIN + 1L);
    rf_layer layer = {.setting = {.level = -1},
                      .max_rows = rf_min(side, view->rows >> p->finest),
                      .max_columns = rf_min(side, view->columns >> p->finest)};
    const int64_t pixels = layer.max_rows * layer.max_columns;
    layer.pixels = rf_arena_take(host, pixels, sizeof(float[RF_LAYER_CHANNELS]));
    needs->pixels = rf_max(needs->pixels, pixels);
    if (model->is_mesh) {
        needs->rays =
            rf_max(needs->rays, rf_layer_rays(layer.max_rows, layer.max_columns, p->finest_rays_a_side));
        needs->vertices = rf_max(needs->vertices, model->whole.mesh.vertex_count);
        return layer;
    }
    const rf_view window =
        rf_view_crop(*view, (rf_range){.count = layer.max_rows}, (rf_range){.count = layer.max_columns});
    double vectors[RF_VIEW_NUMBERS];
    const rf_scene scene = rf_body_volume_view(&model->whole, placement, &window, vectors).scene;
    needs->projector_bytes =
        rf_max(needs->projector_bytes, rf_operator_bytes(p->context, &scene, RF_FORWARD));
    needs->projected_pixels = rf_max(needs->projected_pixels, pixels);
    return layer;
}

void rf_bodies_problem_lay_out(rf_bodies_problem *p, const rf_geometry *geometry, const rf_se3 *placements,
                               rf_arena *host, rf_arena *arena) {
    const int64_t view_pixels = geometry->rows * geometry->columns;
    layer_needs needs = {0};
    p->views = rf_arena_take(host, geometry->views, sizeof *p->views);
    p->images = rf_arena_take(host, rf_size_mul(geometry->views, view_pixels), sizeof(float));
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view whole = rf_view_at(geometry, i);
        rf_frame_view view = {.layers = rf_arena_take(host, p->count, sizeof(rf_layer))};
        for (int level = 1; level <= p->coarsest; level++)
            view.images[level] = rf_arena_take(host, view_pixels >> 2 * level, sizeof(float));
        for (int b = 0; b < p->count; b++) {
            const rf_layer layer = lay_out_layer(p, &whole, b, placements[b], &needs, host);
            if (view.layers)
                view.layers[b] = layer;
        }
        if (p->views) {
            view.images[0] = p->images + i * view_pixels;
            p->views[i] = view;
        }
    }
    p->work = rf_arena_take(host, p->threads, sizeof *p->work);
    for (int thread = 0; thread < p->threads; thread++) {
        rf_layer_work work;
        work.vertices = rf_arena_take(host, needs.vertices, sizeof *work.vertices);
        work.rays = rf_arena_take(host, needs.rays, sizeof *work.rays);
        work.transmissions = rf_arena_take(host, needs.rays, sizeof *work.transmissions);
        work.scratch = rf_arena_take(host, needs.pixels, sizeof(float[RF_LAYER_CHANNELS]));
        if (p->work)
            p->work[thread] = work;
    }
    p->projection.projector = rf_arena_take(arena, needs.projector_bytes, 1);
    p->projection.images =
        rf_arena_take(arena, needs.projected_pixels, sizeof(float[1 + RF_POSE_PARAMETERS]));
}

/* Images. */

static void bin_image(const float *restrict from, const rf_view *finer, float *restrict to) {
    const int64_t pitch = finer->columns, columns = pitch / 2;
    for (int64_t row = 0; row < finer->rows / 2; row++, from += 2 * pitch, to += columns)
        for (int64_t c = 0; c < columns; c++)
            to[c] = (0.25F * from[2 * c] + 0.25F * from[2 * c + 1]) +
                    (0.25F * from[pitch + 2 * c] + 0.25F * from[pitch + 2 * c + 1]);
}

static double range_of(const float *image, int64_t pixels) {
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < pixels; i++)
        if (isfinite(image[i])) {
            least = vd_min(least, image[i]);
            most = vd_max(most, image[i]);
        }
    return most > least ? most - least : 0;
}

static void prepare_view(void *argument, int64_t index) {
    const rf_bodies_problem *p = argument;
    rf_frame_view *view = &p->views[index];
    for (int level = 1; level <= p->coarsest; level++) {
        view->levels[level] = rf_view_bin(view->levels[level - 1], 2, 2);
        bin_image(view->images[level - 1], &view->levels[level - 1], view->images[level]);
    }
    const int level = (int)rf_min(p->finest + 1, p->coarsest);
    view->range = range_of(view->images[level], view->levels[level].rows * view->levels[level].columns);
}

void rf_bodies_problem_start_frame(rf_bodies_problem *p, int64_t frame, const rf_geometry *geometry) {
    p->frame = frame;
    for (int64_t i = 0; i < p->view_count; i++)
        p->views[i].levels[0] = rf_view_at(geometry, i);
    rf_pool_run(p->context->pool, p->view_count, prepare_view, p);
}

/* Layers. */

typedef struct drawing {
    const rf_bodies_problem *problem;
    const rf_arrangement *arrangement;
    int level;
} drawing;

/* Gives a layer the setting that it should have. Returns whether it must be drawn for that. */
static bool renew_setting(const drawing *d, int body, rf_layer *layer) {
    const rf_bodies_problem *p = d->problem;
    if (!(d->arrangement->present & rf_body_bit(body)))
        return false;
    const int coarser = d->level - p->finest;
    const double blur = d->arrangement->blur / (double)(1L << 2 * coarser);
    const rf_layer_setting setting = {.placement = d->arrangement->bodies[body].placement,
                                      .opacity = d->arrangement->bodies[body].opacity,
                                      .blur = coarser ? blur + COARSE_BLUR : blur,
                                      .level = d->level,
                                      .frame = p->frame,
                                      .rays_a_side = coarser ? MIN_RAYS_A_SIDE : p->finest_rays_a_side};
    const bool differs =
        memcmp(&setting, &layer->setting, sizeof setting) != 0; // NOLINT: equal bits are meant
    layer->setting = setting;
    return differs;
}

static void draw_meshes(void *argument, int64_t thread) {
    const drawing *d = argument;
    const rf_bodies_problem *p = d->problem;
    for (rf_frame_view *view = p->views + thread; view < p->views + p->view_count; view += p->threads)
        for (int b = 0; b < p->count; b++) {
            if (!p->models[b].is_mesh || !renew_setting(d, b, &view->layers[b]))
                continue;
            rf_layer_draw_mesh(&view->layers[b], &p->models[b].levels[d->level].mesh, &view->levels[d->level],
                               &p->work[thread]);
            rf_layer_blur(&view->layers[b], &p->work[thread]);
        }
}

void rf_bodies_draw(const rf_bodies_problem *p, const rf_arrangement *arrangement, int level) {
    drawing d = {.problem = p, .arrangement = arrangement, .level = level};
    rf_pool_run(p->context->pool, p->threads, draw_meshes, &d);
    for (rf_frame_view *view = p->views; view < p->views + p->view_count; view++)
        for (int b = 0; b < p->count; b++) {
            if (p->models[b].is_mesh || !renew_setting(&d, b, &view->layers[b]))
                continue;
            rf_layer_draw_volume(&view->layers[b], p->context, &p->models[b].levels[level],
                                 &view->levels[level], p->projection, p->work);
            rf_layer_blur(&view->layers[b], p->work);
        }
}

double rf_body_image_motion(const rf_bodies_problem *p, int body, rf_se3 placement, const double step[6]) {
    const double lever = TYPICAL_LEVER * p->models[body].radius;
    double largest = 0;
    for (int64_t i = 0; i < p->view_count; i++) {
        const rf_view *view = &p->views[i].levels[0];
        const v3 ray = rf_view_direction_to(view, placement.t);
        const double distance = v3_norm(ray);
        const double across = v3_norm(v3_cross(ray, v3_set(step))) / distance;
        const double along = fabs(v3_dot(ray, v3_set(step))) / distance;
        largest = vd_max(largest, rf_view_projection_of(view).perspective ? across + along * lever / distance
                                                                          : across);
    }
    return largest + lever * v3_norm(v3_set(step + 3));
}
