/* Triangle meshes. A closed one bounds a solid, and its triangles turn anticlockwise as seen from outside. */
#pragma once

#include "base/alloc.h"
#include "numeric/vec3.h"

typedef struct rf_mesh {
    int64_t vertex_count, triangle_count;
    v3 *vertices;
    int32_t (*triangles)[3];
} rf_mesh;

typedef struct rf_box {
    v3 low, high;
} rf_box;

static inline rf_box rf_box_empty(void) {
    return (rf_box){.low = {INFINITY, INFINITY, INFINITY}, .high = {-INFINITY, -INFINITY, -INFINITY}};
}

static inline void rf_box_include(rf_box *box, v3 p) {
    box->low = (v3){vd_min(box->low.x, p.x), vd_min(box->low.y, p.y), vd_min(box->low.z, p.z)};
    box->high = (v3){vd_max(box->high.x, p.x), vd_max(box->high.y, p.y), vd_max(box->high.z, p.z)};
}

static inline v3 rf_box_centre(rf_box box) {
    return v3_scale(0.5, v3_add(box.low, box.high));
}

/* Of the vertices that triangles use. */
rf_box rf_mesh_box(const rf_mesh *mesh);

/* Its length is the triangle's area. */
v3 rf_triangle_normal(const rf_mesh *mesh, int64_t triangle);
/* Of the pyramid between a triangle and a point; negative if the triangle faces the point. */
double rf_triangle_volume(const rf_mesh *mesh, int64_t triangle, v3 apex);

/* Vertex clustering (Rossignac and Borrel, 1993): the vertices in each cube of a lattice become their mean,
   and triangles that collapse are dropped. A closed mesh stays closed. `cell` is at least 2^-20 of the mesh's
   size. The result lies in `heap`, and is empty if that or `work` has failed. */
rf_mesh rf_mesh_cluster(const rf_mesh *mesh, double cell, rf_heap *work, rf_heap *heap);
