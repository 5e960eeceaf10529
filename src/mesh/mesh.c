#include "mesh/mesh.h"

#include "mesh/index_map.h"

enum { CELL_BITS = 21 };

rf_box rf_mesh_box(const rf_mesh *mesh) {
    rf_box box = rf_box_empty();
    for (int64_t t = 0; t < mesh->triangle_count; t++)
        for (int corner = 0; corner < 3; corner++)
            rf_box_include(&box, mesh->vertices[mesh->triangles[t][corner]]);
    return box;
}

v3 rf_triangle_normal(const rf_mesh *mesh, int64_t triangle) {
    const int32_t *corners = mesh->triangles[triangle];
    const v3 a = mesh->vertices[corners[0]], b = mesh->vertices[corners[1]], c = mesh->vertices[corners[2]];
    return v3_scale(0.5, v3_cross(v3_sub(b, a), v3_sub(c, a)));
}

double rf_triangle_volume(const rf_mesh *mesh, int64_t triangle, v3 apex) {
    const v3 corner = mesh->vertices[mesh->triangles[triangle][0]];
    return v3_dot(rf_triangle_normal(mesh, triangle), v3_sub(corner, apex)) / 3;
}

/* The lattice is set off by an irrational part of a cell, so that round coordinates do not lie on its walls.
 */
static uint64_t cell_of(v3 offset, double cell) {
    const double lattice_shift = 0.3819660112501051;
    const uint64_t x = (uint64_t)(offset.x / cell + lattice_shift);
    const uint64_t y = (uint64_t)(offset.y / cell + lattice_shift);
    const uint64_t z = (uint64_t)(offset.z / cell + lattice_shift);
    return (x << CELL_BITS | y) << CELL_BITS | z;
}

static bool has_collapsed(const int32_t *corners, const int32_t *cluster_of) {
    const int32_t a = cluster_of[corners[0]], b = cluster_of[corners[1]], c = cluster_of[corners[2]];
    return a == b || b == c || c == a;
}

rf_mesh rf_mesh_cluster(const rf_mesh *mesh, double cell, rf_heap *work, rf_heap *heap) {
    rf_index_map cells = rf_index_map_create(mesh->vertex_count, work);
    int32_t *cluster_of = rf_heap_take(work, mesh->vertex_count, sizeof *cluster_of);
    int32_t *members = rf_heap_take(work, mesh->vertex_count, sizeof *members);
    if (work->failed)
        return (rf_mesh){0};
    const rf_box box = rf_mesh_box(mesh);
    memset(cluster_of, -1, (size_t)mesh->vertex_count * sizeof *cluster_of);
    rf_mesh made = {0};
    for (int64_t t = 0; t < mesh->triangle_count; t++) {
        for (int corner = 0; corner < 3; corner++) {
            const int32_t vertex = mesh->triangles[t][corner];
            if (cluster_of[vertex] < 0)
                cluster_of[vertex] =
                    rf_index_map_number(&cells, cell_of(v3_sub(mesh->vertices[vertex], box.low), cell));
        }
        made.triangle_count += !has_collapsed(mesh->triangles[t], cluster_of);
    }
    made.vertex_count = cells.count;
    made.vertices = rf_heap_take(heap, made.vertex_count, sizeof *made.vertices);
    made.triangles = rf_heap_take(heap, made.triangle_count, sizeof *made.triangles);
    if (heap->failed)
        return (rf_mesh){0};

    /* A running mean, which leaves equal vertices exactly where they are. */
    for (int64_t vertex = 0; vertex < mesh->vertex_count; vertex++) {
        const int32_t cluster = cluster_of[vertex];
        if (cluster < 0)
            continue;
        v3 *mean = &made.vertices[cluster];
        *mean = v3_fma(1.0 / ++members[cluster], v3_sub(mesh->vertices[vertex], *mean), *mean);
    }
    for (int64_t t = 0, kept = 0; t < mesh->triangle_count; t++) {
        if (has_collapsed(mesh->triangles[t], cluster_of))
            continue;
        for (int corner = 0; corner < 3; corner++)
            made.triangles[kept][corner] = cluster_of[mesh->triangles[t][corner]];
        kept++;
    }
    return made;
}
