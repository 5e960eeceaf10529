/* Pads a grid until it holds the outermost rays of every view, where they cross the object. */
#include "fit/statistical/padded_grid.h"

#include "fit/statistical/motion.h"
#include "geometry/field_of_view.h"
#include "geometry/view.h"

/* An object that runs past the detector's sides is taken to be so many times as wide as the field of view. A
   larger factor suits wider objects, and its square is the cost in voxels. */
static const double TRUNCATED_WIDTH_FACTOR = 1.4;
/* How far views may shift along the axis, in widths of the detector. */
static const double EXPECTED_SHIFT = 0.07;
/* A ray may pass so many voxels outside the outermost voxels' centres without causing another layer. */
static const double TOLERATED_OVERHANG = 0.25;

static rf_geometry translate_views(const rf_geometry *geometry, double sign, const double by[3],
                                   double *vectors) {
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_translate(rf_view_at(geometry, i), sign, v3_set(by));
        rf_view_store(&view, vectors, i);
    }
    rf_geometry translated = *geometry;
    translated.vectors = vectors;
    return translated;
}

rf_geometry rf_views_from_world(const rf_padded_grid *padded, const rf_geometry *geometry, double *vectors) {
    return translate_views(geometry, -1, padded->centre, vectors);
}

rf_geometry rf_views_to_world(const rf_padded_grid *padded, const rf_geometry *geometry, double *vectors) {
    return translate_views(geometry, 1, padded->centre, vectors);
}

typedef struct ray_near_origin {
    v3 point;     /* the nearest */
    v3 direction; /* of length 1 */
} ray_near_origin;

static ray_near_origin ray_of(const rf_view *view, double column, double row) {
    const rf_world_ray ray = rf_view_pixel_to_ray(view, column, row);
    const v3 direction = v3_scale(1 / v3_norm(ray.direction), ray.direction);
    return (ray_near_origin){.point = v3_fma(-v3_dot(ray.pixel, direction), direction, ray.pixel),
                             .direction = direction};
}

static void include_point(double half_size[3], v3 point) {
    double at[3];
    v3_store(at, point);
    for (int i = 0; i < 3; i++)
        half_size[i] = vd_max(half_size[i], fabs(at[i]));
}

/* Of the box about `centre` in which the rays meet the object, along x, y and z. */
static void find_half_size(const rf_geometry *g, const double centre[3], const rf_survey *survey,
                           bool views_shift, double half_size[3]) {
    const double last_column = 0.5 * (double)(g->columns - 1);
    double last_row = 0.5 * (double)(g->rows - 1);
    if (views_shift && survey->tall && g->rows >= RF_ROWS_FOR_VERTICAL_SHIFT)
        last_row += vd_min(EXPECTED_SHIFT * (double)g->columns, (double)g->rows);
    const double width_factor = survey->wide ? TRUNCATED_WIDTH_FACTOR : 1;
    const double radius = width_factor * last_column * rf_pixel_width_at_axis(g);
    for (int64_t i = 0; i < g->views; i++) {
        const rf_view view = rf_view_translate(rf_view_at(g, i), -1, v3_set(centre));
        for (int side = -1; side <= 1; side += 2) {
            include_point(half_size, v3_scale(width_factor, ray_of(&view, side * last_column, 0).point));
            const ray_near_origin end = ray_of(&view, 0, side * last_row);
            include_point(half_size, end.point);
            /* The top and bottom rays rise or fall all the way through an object that is there. */
            if (survey->tall) {
                include_point(half_size, (v3){0, 0, end.point.z - radius * end.direction.z});
                include_point(half_size, (v3){0, 0, end.point.z + radius * end.direction.z});
                /* A rolled detector's corners reach further. */
                const double rise = last_column * rf_view_demagnification(&view) * fabs(view.u.z);
                if (rf_rows_are_horizontal(&view))
                    include_point(half_size, (v3){0, 0, fabs(end.point.z) + rise});
            }
        }
    }
}

rf_padded_grid rf_pad_grid(const rf_grid *wanted, const rf_geometry *g, const rf_survey *survey,
                           bool views_shift) {
    const rf_field_of_view field = rf_scanned_field(g, survey->wide);
    rf_padded_grid padded;
    double spacing[3];
    double offset[3]; /* in whole voxels, from the padded grid's centre to the wanted one's */
    for (int i = 0; i < 3; i++) {
        spacing[i] = rf_grid_spacing(wanted, i);
        const double centre =
            wanted->affine[4 * i + 3] + 0.5 * spacing[i] * (double)(wanted->shape[2 - i] - 1);
        offset[i] = vd_clamp(floor((centre - field.centre[i]) / spacing[i] + 0.5), -RF_MAX_SIDE, RF_MAX_SIDE);
        padded.centre[i] = centre - offset[i] * spacing[i];
    }
    double half_size[3] = {0};
    find_half_size(g, padded.centre, survey, views_shift, half_size);
    int64_t shape[3];
    for (int i = 0; i < 3; i++) {
        const double missing = half_size[i] / spacing[i] - 0.5 * (double)(wanted->shape[2 - i] - 1);
        const int64_t added =
            (int64_t)vd_clamp(missing + (1 - TOLERATED_OVERHANG), fabs(offset[i]), RF_MAX_SIDE);
        shape[2 - i] = wanted->shape[2 - i] + 2 * added;
        padded.corner[2 - i] = added + (int64_t)offset[i];
    }
    rf_grid_centred(shape, spacing, &padded.grid);
    return padded;
}
