#include "mesh/raster.h"

/* The loops over vertices and rays avoid vec3.h, whose fused operations are library calls on some hosts. */
static double dot(v3 a, v3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

bool rf_mesh_image_project(rf_mesh_image *image, const rf_view *view, rf_se3 placement) {
    const rf_view_projection projection = rf_view_projection_of(view);
    const m3 matrix = m3_multiply(projection.matrix, rf_so3_matrix(placement.q));
    const v3 origin = rf_projection_of_point(&projection, placement.t);
    image->perspective = projection.perspective;
    image->origin_w = origin.z;
    image->handedness = m3_determinant(projection.matrix) > 0 ? 1 : -1;
    rf_pixel_offset low = {INFINITY, INFINITY}, high = {-INFINITY, -INFINITY};
    for (int64_t i = 0; i < image->mesh->vertex_count; i++) {
        const v3 vertex = image->mesh->vertices[i];
        const double depth = dot(matrix.row[2], vertex);
        const double w = projection.perspective ? origin.z + depth : 1;
        if (!(w > 0))
            return false;
        const double magnification = 1 / w;
        const rf_projected_vertex made = {.column = (origin.x + dot(matrix.row[0], vertex)) * magnification,
                                          .row = (origin.y + dot(matrix.row[1], vertex)) * magnification,
                                          .level = projection.perspective ? magnification : depth};
        image->vertices[i] = made;
        low = (rf_pixel_offset){vd_min(low.column, made.column), vd_min(low.row, made.row)};
        high = (rf_pixel_offset){vd_max(high.column, made.column), vd_max(high.row, made.row)};
    }
    image->bounds = (rf_pixel_bounds){.low = low, .high = high};
    return isfinite(low.column + low.row + high.column + high.row);
}

/* The first ray at or after a position, from 0 to `count`. */
static int64_t next_ray(double position, int64_t count) {
    const double inside = vd_clamp(position, 0, (double)count);
    const int64_t whole = (int64_t)inside;
    return whole + ((double)whole < inside);
}

/* An edge always starts at the end with the lower row, so both of its triangles get the same bits from it. */
typedef struct edge {
    const rf_projected_vertex *top;
    double column_a_row, level_a_row;
} edge;

static edge edge_between(const rf_projected_vertex *top, const rf_projected_vertex *bottom) {
    const double per_row = 1 / (bottom->row - top->row);
    return (edge){.top = top,
                  .column_a_row = (bottom->column - top->column) * per_row,
                  .level_a_row = (bottom->level - top->level) * per_row};
}

static rf_projected_vertex crossing(edge e, int64_t row) {
    const double down = (double)row - e.top->row;
    return (rf_projected_vertex){.column = e.top->column + down * e.column_a_row,
                                 .level = e.top->level + down * e.level_a_row};
}

/* `sign` is 1 if rays leave the solid where the second crossing lies to the right of the first. */
static void add_span(const rf_mesh_image *image, rf_projected_vertex first, rf_projected_vertex second,
                     double sign, int64_t columns, rf_ray_moments *row) {
    const int64_t from = next_ray(first.column, columns), to = next_ray(second.column, columns);
    if (from == to)
        return;
    const double slope = (second.level - first.level) / (second.column - first.column);
    const double weight = from < to ? sign : -sign;
    for (int64_t column = rf_min(from, to); column < rf_max(from, to); column++) {
        const double level = first.level + slope * ((double)column - first.column);
        const double depth = image->perspective ? 1 / level - image->origin_w : level;
        row[column].length += weight * depth;
        row[column].moment += 0.5 * weight * depth * depth;
    }
}

/* Orders two corners by their rows. A swap reverses the triangle's sense. */
static void order_corners(const rf_projected_vertex **upper, const rf_projected_vertex **lower,
                          double *sign) {
    const rf_projected_vertex *a = *upper, *b = *lower;
    const bool swaps = b->row < a->row;
    *upper = swaps ? b : a;
    *lower = swaps ? a : b;
    *sign = swaps ? -*sign : *sign;
}

void rf_mesh_image_rasterise(rf_mesh_image *image, rf_ray_lattice lattice, rf_ray_moments *rays) {
    const rf_mesh *mesh = image->mesh;
    memset(rays, 0, (size_t)(lattice.rows * lattice.columns) * sizeof *rays);
    for (rf_projected_vertex *v = image->vertices; v < image->vertices + mesh->vertex_count; v++) {
        v->column = (v->column - lattice.first.column) * lattice.rays_a_pixel;
        v->row = (v->row - lattice.first.row) * lattice.rays_a_pixel;
        v->next_row = next_ray(v->row, lattice.rows);
    }
    for (int64_t t = 0; t < mesh->triangle_count; t++) {
        const rf_projected_vertex *top = &image->vertices[mesh->triangles[t][0]];
        const rf_projected_vertex *middle = &image->vertices[mesh->triangles[t][1]];
        const rf_projected_vertex *bottom = &image->vertices[mesh->triangles[t][2]];
        double sign = image->handedness;
        order_corners(&top, &middle, &sign);
        order_corners(&middle, &bottom, &sign);
        order_corners(&top, &middle, &sign);
        if (top->next_row == bottom->next_row)
            continue;
        const edge longest = edge_between(top, bottom);
        const edge shorter[2] = {edge_between(top, middle), edge_between(middle, bottom)};
        for (int64_t row = top->next_row; row < bottom->next_row; row++)
            add_span(image, crossing(longest, row), crossing(shorter[row >= middle->next_row], row), sign,
                     lattice.columns, rays + row * lattice.columns);
    }
}
