/* The figures of the tasks on point clouds: `align_points` and `prepare_scan`. */
#include "backend/backend.h"
#include "numeric/eigen.h"
#include "numeric/vec3.h"
#include "rayfit/points.h"
#include "report/figures.h"

enum {
    PLANE_POINTS = 10, /* that a local plane is fitted to; more average the noise, but span more curvature */
    DISTANCE_STEP = 4, /* one in so many of the shown points has its distance measured, to save time */
    WEAK_HASH_BITS = 7 /* the hash's lowest bits repeat too soon */
};

static v3 point_at(const rf_array *cloud, int64_t index) {
    return (v3){rf_array_value(cloud, 3 * index), rf_array_value(cloud, 3 * index + 1),
                rf_array_value(cloud, 3 * index + 2)};
}

/* One point from each of equal spans, moved by an optional 4 x 4 matrix. A sensor's points come in rings, so
   even steps could line up with those. */
static rf_rows sample_points(rf_page *page, const rf_array *cloud, int64_t max_points, const double *matrix) {
    const int64_t total = cloud->shape[0];
    const int64_t count = rf_min(total, max_points);
    double *values = rf_page_alloc(page, count, sizeof(double[3]));
    if (!values)
        return (rf_rows){0};
    for (int64_t i = 0; i < count; i++) {
        const int64_t jitter = (i * RF_SAMPLE_HASH >> WEAK_HASH_BITS) % (total / count);
        v3 point = point_at(cloud, i * total / count + jitter);
        if (matrix)
            point = v3_add(m3_apply(m3_set(matrix, 4), point), (v3){matrix[3], matrix[7], matrix[11]});
        v3_store(values + 3 * i, point);
    }
    return (rf_rows){.values = values, .count = count, .width = 3};
}

/* From the least-squares plane through some of a cloud's points. */
static double distance_from_plane(v3 point, const rf_array *cloud, const int32_t neighbours[PLANE_POINTS]) {
    v3 offsets[PLANE_POINTS];
    v3 mean = v3_zero();
    for (int i = 0; i < PLANE_POINTS; i++) {
        offsets[i] = v3_sub(point_at(cloud, neighbours[i]), point);
        mean = v3_fma(1.0 / PLANE_POINTS, offsets[i], mean);
    }
    m3 scatter = {0};
    for (int i = 0; i < PLANE_POINTS; i++)
        scatter = m3_add_outer(scatter, 1, v3_sub(offsets[i], mean));
    double matrix[3][3], variances[3], axes[3][3];
    for (int row = 0; row < 3; row++)
        v3_store(matrix[row], scatter.row[row]);
    rf_eigen_symmetric(3, matrix[0], variances, axes[0]);
    const v3 normal = v3_set(axes[0]);
    return fabs(v3_dot(normal, mean));
}

/* Space for a matrix of any type up to FP64. */
static rf_array allocate_matrix(rf_page *page, rf_type type, int64_t rows, int64_t columns) {
    return rf_array_dense(rf_page_alloc(page, rows * columns, sizeof(double)), type, 2,
                          (const int64_t[]){rows, columns});
}

/* Returns (query, PLANE_POINTS), with -1 where there are too few within the radius; or NULL on failure. */
static const int32_t *find_neighbours(rf_page *page, const rf_array *cloud, const rf_array *queries,
                                      double radius) {
    const rf_array squared_distances = allocate_matrix(page, cloud->type, queries->shape[0], PLANE_POINTS);
    const rf_array indices = allocate_matrix(page, RF_I32, queries->shape[0], PLANE_POINTS);
    if (page->status != RF_OK)
        return NULL;
    const rf_array radius_array = rf_array_dense(&radius, RF_F64, 0, NULL);
    rf_context host = rf_context_on_host(page->context);
    rf_error *error = page->scope->error;
    rf_point_grid *grid = NULL;
    if (rf_page_ok(page, rf_point_grid_create(&host, cloud, NULL, &radius_array, 0, &grid, error)))
        page->status = rf_nearest(grid, queries, NULL, NULL, &squared_distances, &indices, error);
    rf_point_grid_destroy(grid);
    return page->status == RF_OK ? indices.data : NULL;
}

static void add_distances(rf_page *page, rf_rows moved, const rf_array *fixed, double radius) {
    const int64_t count = rf_ceil_div(moved.count, DISTANCE_STEP);
    const rf_array queries = allocate_matrix(page, fixed->type, count, 3);
    double *distances = rf_page_alloc(page, count, sizeof *distances);
    if (!distances)
        return;
    for (int64_t i = 0; i < count; i++)
        for (int axis = 0; axis < 3; axis++)
            rf_array_store(&queries, 3 * i + axis, moved.values[3 * i * DISTANCE_STEP + axis]);
    const int32_t *all_neighbours = find_neighbours(page, fixed, &queries, radius);
    if (!all_neighbours)
        return;
    for (int64_t i = 0; i < count; i++) {
        const int32_t *neighbours = all_neighbours + i * PLANE_POINTS;
        const v3 point = v3_set(moved.values + 3 * i * DISTANCE_STEP);
        distances[i] = neighbours[PLANE_POINTS - 1] < 0 ? NAN : distance_from_plane(point, fixed, neighbours);
    }
    rf_page_residuals(page,
                      (rf_residuals){.meaning = "Each is a moved point's distance from the fixed surface, "
                                                "where that is near. The fit itself allows for outliers.",
                                     .values = distances,
                                     .count = count,
                                     .components = 1});
}

void rf_draw_alignment(rf_page *page, rf_align_figure_inputs inputs) {
    const double *pose = rf_page_require(page, "/pose/matrix", 16);
    const rf_rows fixed = sample_points(page, inputs.fixed, RF_MAX_SHOWN_POINTS, NULL);
    const rf_rows at_start = sample_points(page, inputs.moving, RF_MAX_SHOWN_POINTS, inputs.start->matrix);
    const rf_rows moved = sample_points(page, inputs.moving, RF_MAX_SHOWN_POINTS, pose);
    rf_page_start_layers(page, "Some points of both clouds, at the start pose and at the fitted one.");
    rf_page_layer(page, "fixed", "before after", fixed);
    rf_page_layer(page, "moving", "before", at_start);
    rf_page_layer(page, "moving", "after", moved);
    rf_page_end_layers(page);
    rf_page_pose(page, (rf_posed_thing){.centre = inputs.start->centre,
                                        .radius = inputs.moving_radius,
                                        .unit = "units",
                                        .max_frames = RF_MAX_CHART_POINTS});
    rf_page_history(page);
    add_distances(page, moved, inputs.fixed, inputs.match_radius);
}

void rf_draw_preparation(rf_page *page, rf_prepare_figure_inputs inputs) {
    /* Each side shows one cloud, where an alignment's shows two. */
    const int64_t max_points = 2L * RF_MAX_SHOWN_POINTS;
    rf_page_start_layers(
        page, "Some of the points as they were read and mounted, and some of those that were kept.");
    for (int i = 0; i < inputs.count; i++) {
        const rf_sensor_scan *scan = &inputs.scans[i];
        rf_page_layer(page, "read", "before",
                      sample_points(page, &scan->points, max_points / inputs.count, scan->mount));
    }
    rf_page_layer(page, "kept", "after", rf_page_rows(page, "/points/xyz", 3, max_points));
    rf_page_end_layers(page);
}
