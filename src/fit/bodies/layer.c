#include "fit/bodies/layer.h"

#include "ops/operator.h"

/* A 3-tap filter of this variance has no negative response. */
static const double MAX_PASS_VARIANCE = 0.5;
/* Below this difference in line integrals, the slope of the transmission is taken for its chord. */
static const double SMALL_DEPTH_STEP = 1e-3;

/* exp(-depth) within 0.2%, as (1 + depth / 256)^-256. It is several times as fast as rf_exp on the host. */
static float transmission_of(double depth) {
    double power = 1 + vd_clamp(depth, -8, 60) * (1.0 / 256);
    for (int i = 0; i < 8; i++)
        power *= power;
    return (float)(1 / power);
}

/* `low` and `high` count from the middle of a detector's side. */
static rf_range window_side(double low, double high, int64_t side, int64_t max_count) {
    const double size = (double)side, middle = 0.5 * size;
    if (!(high + middle > 0 && low + middle < size))
        return (rf_range){0};
    const int64_t first = (int64_t)vd_max(low + middle - RF_LAYER_MARGIN, 0);
    const int64_t end = (int64_t)vd_min(high + middle + RF_LAYER_MARGIN + 1, size);
    const int64_t excess = rf_max(end - first - max_count, 0);
    return (rf_range){.first = first + excess / 2, .count = end - first - excess};
}

/* Returns false if it is empty. */
static bool set_window(rf_layer *layer, const rf_view *view, const rf_pixel_bounds *shadow) {
    layer->rows = layer->columns = (rf_range){0};
    layer->contrast = 0;
    if (!shadow)
        return false;
    const rf_range rows = window_side(shadow->low.row, shadow->high.row, view->rows, layer->max_rows);
    const rf_range columns =
        window_side(shadow->low.column, shadow->high.column, view->columns, layer->max_columns);
    if (!rows.count || !columns.count)
        return false;
    layer->rows = rows;
    layer->columns = columns;
    memset(layer->pixels, 0, (size_t)(rows.count * columns.count * RF_LAYER_CHANNELS) * sizeof(float));
    return true;
}

static v3 plain_sum(double a, v3 x, double b, v3 y) {
    return (v3){a * x.x + b * y.x, a * x.y + b * y.y, a * x.z + b * y.z};
}

static void store_pose_derivative(float *pixel, v3 by_shift, v3 by_turn) {
    const double numbers[RF_POSE_PARAMETERS] = {by_shift.x, by_shift.y, by_shift.z,
                                                by_turn.x,  by_turn.y,  by_turn.z};
    for (int i = 0; i < RF_POSE_PARAMETERS; i++)
        pixel[RF_LAYER_BY_POSE + i] = (float)numbers[i];
}

/* Meshes. A path length has no derivative at an outline, so the pose's comes from the image's own gradient,
   as in optical flow. A rigid step moves the matter at each depth by a flow that is linear in the depth, so
   the length and its first moment say all that is needed. */

typedef struct mesh_drawing {
    const rf_layer_work *work;
    rf_ray_lattice lattice;
    int64_t rays_a_side;
    rf_view_projection projection;
    double origin_w;
} mesh_drawing;

/* The change in the transmission between two rays, and that times the depth at which it happens. */
typedef struct gradient {
    double plain, by_depth;
} gradient;

static void add_difference(const mesh_drawing *d, double attenuation, int64_t from, int64_t to,
                           gradient *sum) {
    const rf_ray_moments *rays = d->work->rays;
    const double change = d->work->transmissions[to] - d->work->transmissions[from];
    const double lengthening = rays[to].length - rays[from].length;
    const double slope = fabs(attenuation * lengthening) > SMALL_DEPTH_STEP
                             ? change / lengthening
                             : -attenuation * d->work->transmissions[to];
    sum->plain += change;
    sum->by_depth += slope * (rays[to].moment - rays[from].moment);
}

/* The gradient in space of an image's value, which has these gradients along the columns and the rows. */
static v3 gradient_in_space(const mesh_drawing *d, rf_pixel_offset place, double by_column, double by_row) {
    const v3 *rows = d->projection.matrix.row;
    const v3 across = plain_sum(by_column, rows[0], by_row, rows[1]);
    if (!d->projection.perspective)
        return across;
    const double magnification = 1 / d->origin_w;
    return plain_sum(magnification, across, -magnification * (by_column * place.column + by_row * place.row),
                     rows[2]);
}

typedef struct pixel_ray {
    rf_pixel_offset place;
    v3 step;            /* for a depth of 1 */
    v3 arm;             /* from the body's centre to where the ray has the depth 0 */
    double attenuation; /* for a depth of 1 */
} pixel_ray;

/* A pixel is the mean of its rays, so its gradient is the difference between its borders. */
static void draw_mesh_pixel(const mesh_drawing *d, const pixel_ray *ray, int64_t corner, float *pixel) {
    const int64_t side = d->rays_a_side, pitch = d->lattice.columns;
    double absorbed = 0, by_opacity = 0;
    gradient along = {0}, down = {0};
    for (int64_t i = 0; i < side; i++) {
        const int64_t left = corner + i * pitch, top = corner + i;
        for (int64_t at = left; at < left + side; at++) {
            absorbed += 1 - d->work->transmissions[at];
            by_opacity -= d->work->transmissions[at] * d->work->rays[at].length;
        }
        for (int64_t beyond = 0; beyond < 2; beyond++) {
            add_difference(d, ray->attenuation, left - 1 + beyond, left + side - 1 + beyond, &along);
            add_difference(d, ray->attenuation, top + (beyond - 1) * pitch, top + (side - 1 + beyond) * pitch,
                           &down);
        }
    }
    const double mean = 1 / (double)(side * side), difference = -0.5 / (double)side;
    pixel[RF_LAYER_VALUE] = (float)(-mean * absorbed);
    pixel[RF_LAYER_BY_OPACITY] = (float)(mean * ray->attenuation * by_opacity);
    const v3 by_depth =
        gradient_in_space(d, ray->place, difference * along.by_depth, difference * down.by_depth);
    v3 by_shift = gradient_in_space(d, ray->place, difference * along.plain, difference * down.plain);
    if (d->projection.perspective)
        by_shift = plain_sum(1, by_shift, -1 / d->origin_w, by_depth);
    store_pose_derivative(pixel, by_shift,
                          v3_add(v3_cross(ray->arm, by_shift), v3_cross(ray->step, by_depth)));
}

/* Of a pixel's rays and those around them. */
static bool is_in_shadow(const mesh_drawing *d, int64_t corner) {
    const int64_t pitch = d->lattice.columns;
    bool any = false;
    for (int64_t row = -1; row <= d->rays_a_side; row++)
        for (int64_t column = -1; column <= d->rays_a_side; column++)
            any |= d->work->transmissions[corner + row * pitch + column] != 1;
    return any;
}

static void draw_mesh_pixels(rf_layer *layer, const mesh_drawing *d, const rf_view *view,
                             double attenuation) {
    const rf_pixel_offset first = {.column = (double)layer->columns.first - 0.5 * (double)(view->columns - 1),
                                   .row = (double)layer->rows.first - 0.5 * (double)(view->rows - 1)};
    /* At the depth 0, a cone's rays have come this part of the way to the detector. */
    const double spread = d->projection.perspective ? d->origin_w : 1;
    const v3 step = rf_depth_step(view, 0, 0);
    const v3 centre = layer->setting.placement.t;
    const v3 to_middle = v3_sub(d->projection.origin, centre);
    const v3 arm = v3_fma(-v3_dot(d->projection.matrix.row[2], to_middle), step, to_middle);
    float *pixel = layer->pixels;
    for (int64_t row = 0; row < layer->rows.count; row++)
        for (int64_t column = 0; column < layer->columns.count; column++, pixel += RF_LAYER_CHANNELS) {
            const int64_t corner =
                (1 + row * d->rays_a_side) * d->lattice.columns + 1 + column * d->rays_a_side;
            if (!is_in_shadow(d, corner))
                continue;
            pixel_ray ray = {.place = {first.column + (double)column, first.row + (double)row},
                             .attenuation = attenuation};
            const v3 across = plain_sum(ray.place.column, view->u, ray.place.row, view->v);
            ray.step = d->projection.perspective ? v3_add(step, across) : step;
            ray.arm = plain_sum(1, arm, spread, across);
            draw_mesh_pixel(d, &ray, corner, pixel);
            layer->contrast = vd_max(layer->contrast, -pixel[RF_LAYER_VALUE]);
        }
}

void rf_layer_draw_mesh(rf_layer *layer, const rf_mesh *mesh, const rf_view *view,
                        const rf_layer_work *work) {
    rf_mesh_image image = {.mesh = mesh, .vertices = work->vertices};
    const bool is_in_front = rf_mesh_image_project(&image, view, layer->setting.placement);
    if (!set_window(layer, view, is_in_front ? &image.bounds : NULL))
        return;
    const int64_t side = layer->setting.rays_a_side;
    const double first_ray = -0.5 - 0.5 / (double)side;
    const mesh_drawing d = {
        .work = work,
        .lattice = {.first = {.column = (double)layer->columns.first - 0.5 * (double)(view->columns - 1) +
                                        first_ray,
                              .row = (double)layer->rows.first - 0.5 * (double)(view->rows - 1) + first_ray},
                    .rays_a_pixel = (double)side,
                    .rows = layer->rows.count * side + 2,
                    .columns = layer->columns.count * side + 2},
        .rays_a_side = side,
        .projection = rf_view_projection_of(view),
        .origin_w = image.origin_w};
    rf_mesh_image_rasterise(&image, d.lattice, work->rays);

    /* All rays count as long as the one through the body's centre, which is true within its angular size. */
    const v3 centre = rf_projection_of_point(&d.projection, layer->setting.placement.t);
    const double attenuation =
        layer->setting.opacity * v3_norm(rf_depth_step(view, centre.x / centre.z, centre.y / centre.z));
    for (int64_t i = 0; i < d.lattice.rows * d.lattice.columns; i++)
        work->transmissions[i] =
            work->rays[i].length > 0 ? transmission_of(attenuation * work->rays[i].length) : 1;
    draw_mesh_pixels(layer, &d, view, attenuation);
}

/* Volumes. */

void rf_layer_draw_volume(rf_layer *layer, const rf_context *context, const rf_body_level *level,
                          const rf_view *view, rf_projection_work projection, const rf_layer_work *work) {
    const rf_se3 placement = layer->setting.placement;
    rf_pixel_bounds shadow;
    if (!set_window(layer, view, rf_body_shadow(level, placement, view, &shadow) ? &shadow : NULL))
        return;
    const int64_t pixels = layer->rows.count * layer->columns.count;
    const rf_view window = rf_view_crop(*view, layer->rows, layer->columns);
    double vectors[RF_VIEW_NUMBERS];
    const rf_volume_view seen = rf_body_volume_view(level, placement, &window, vectors);
    rf_project_call call = {.scene = &seen.scene,
                            .trial = seen.trial,
                            .images = rf_array_dense(projection.images, RF_F32, 1, &pixels)};
    for (int i = 0; i < RF_POSE_PARAMETERS; i++)
        call.derivative[i] = rf_array_dense(projection.images + (1 + i) * pixels, RF_F32, 1, &pixels);
    if (rf_operator_forward(context, projection.projector, &call).count)
        return;
    const float *images = work->scratch;
    rf_backend_copy(context, work->scratch, projection.images,
                    (1 + RF_POSE_PARAMETERS) * pixels * (int64_t)sizeof(float));

    /* The projector turns about the level's centre, and a step about the body's. */
    const v3 arm = rf_so3_act(placement.q, level->offset);
    for (int64_t i = 0; i < pixels; i++) {
        if (images[i] == 0)
            continue;
        const double depth = layer->setting.opacity * images[i];
        const double transmission = transmission_of(depth), slope = -layer->setting.opacity * transmission;
        double by_pose[RF_POSE_PARAMETERS];
        for (int n = 0; n < RF_POSE_PARAMETERS; n++)
            by_pose[n] = slope * images[(1 + n) * pixels + i];
        float *pixel = layer->pixels + i * RF_LAYER_CHANNELS;
        pixel[RF_LAYER_VALUE] = (float)(transmission - 1);
        pixel[RF_LAYER_BY_OPACITY] = (float)(-depth * transmission);
        store_pose_derivative(pixel, v3_set(by_pose),
                              v3_add(v3_set(by_pose + 3), v3_cross(arm, v3_set(by_pose))));
        layer->contrast = vd_max(layer->contrast, fabs(transmission - 1));
    }
}

/* Blur. */

/* Adds half the variance times the second difference. The first and last `stride` values stay. */
static void blur_pass(const float *restrict from, int64_t count, int64_t stride, float variance,
                      float *restrict to) {
    const int64_t edge = rf_min(stride, count);
    memcpy(to, from, (size_t)edge * sizeof *to);
    memcpy(to + count - edge, from + count - edge, (size_t)edge * sizeof *to);
    for (int64_t i = stride; i < count - stride; i++)
        to[i] = from[i] + 0.5F * variance * ((from[i - stride] + from[i + stride]) - 2 * from[i]);
}

void rf_layer_blur(const rf_layer *layer, const rf_layer_work *work) {
    const int64_t rows = layer->rows.count, pitch = layer->columns.count * RF_LAYER_CHANNELS;
    /* Whole passes and then the rest, so that the image is continuous in the variance. */
    for (double left = layer->setting.blur; left != 0;) {
        const double variance = vd_min(left, MAX_PASS_VARIANCE);
        for (int64_t row = 0; row < rows; row++)
            blur_pass(layer->pixels + row * pitch, pitch, RF_LAYER_CHANNELS, (float)variance,
                      work->scratch + row * pitch);
        blur_pass(work->scratch, rows * pitch, pitch, (float)variance, layer->pixels);
        left -= variance;
    }
    /* By the heat equation, the derivative by the variance is half the Laplacian. */
    for (int64_t row = 1; row < rows - 1; row++)
        for (int64_t at = row * pitch + RF_LAYER_CHANNELS; at < (row + 1) * pitch - RF_LAYER_CHANNELS;
             at += RF_LAYER_CHANNELS) {
            float *pixel = layer->pixels + at;
            const float around =
                (pixel[-RF_LAYER_CHANNELS] + pixel[RF_LAYER_CHANNELS]) + (pixel[-pitch] + pixel[pitch]);
            pixel[RF_LAYER_BY_BLUR] = 0.5F * around - 2 * *pixel;
        }
}
