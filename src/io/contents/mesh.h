/* What a file of a surface mesh holds: vertices, and the triangles between them. */
#pragma once

#include "base/array.h"
#include "io/words.h"
#include "mesh/mesh.h"

/* Items of three numbers, in memory that grows. */
typedef struct rf_triples {
    void *values;
    int64_t count, capacity;
} rf_triples;

typedef struct rf_mesh_file {
    rf_words words;       /* its scope and path are always set */
    rf_triples vertices;  /* doubles */
    rf_triples triangles; /* int32_t, counting the vertices from 0 */
    /* Of the polygon that is being read. */
    int64_t corners;
    int32_t first_corner, last_corner;
} rf_mesh_file;

static inline rf_array rf_mesh_file_vertices(const rf_mesh_file *mesh) {
    return rf_array_dense(mesh->vertices.values, RF_F64, 2, (const int64_t[]){mesh->vertices.count, 3});
}
static inline rf_array rf_mesh_file_triangles(const rf_mesh_file *mesh) {
    return rf_array_dense(mesh->triangles.values, RF_I32, 2, (const int64_t[]){mesh->triangles.count, 3});
}

static inline rf_box rf_mesh_file_box(const rf_mesh_file *mesh) {
    return rf_mesh_box(&(rf_mesh){.triangle_count = mesh->triangles.count,
                                  .vertices = mesh->vertices.values,
                                  .triangles = mesh->triangles.values});
}

/* The most that reading has taken. */
int64_t rf_mesh_file_bytes(const rf_mesh_file *mesh);

/* The rest is for the formats. */

/* Loads the file into its words. */
rf_status rf_mesh_open_text(rf_mesh_file *mesh);
rf_status rf_mesh_add_vertex(rf_mesh_file *mesh, const double point[3]);
/* From the line's next three words. */
rf_status rf_mesh_parse_vertex(rf_mesh_file *mesh);

/* A polygon becomes a fan of triangles. That is right even if it is not convex, as the parts of the fan that
   lie outside it cancel. */
static inline void rf_mesh_start_polygon(rf_mesh_file *mesh) {
    mesh->corners = 0;
}
rf_status rf_mesh_add_corner(rf_mesh_file *mesh, double vertex);
