/* Makes a mesh the closed surface of a solid, where there is only one way to do so. */
#pragma once

#include "mesh/mesh.h"
#include "rayfit/status.h"

typedef struct rf_mending {
    int64_t flipped;  /* triangles that faced inwards */
    int64_t repeated; /* triangles that were there twice */
    int64_t holes;
} rf_mending;

/* The mesh's indices are in range, and its vertices finite. The result lies in `heap`. */
rf_status rf_mesh_mend(const rf_mesh *mesh, rf_heap *heap, rf_mesh *mended, rf_mending *mending,
                       rf_error *error);

/* The most memory that this takes for a while. */
static inline int64_t rf_mesh_mend_bytes(int64_t vertices, int64_t triangles) {
    enum { VERTEX_BYTES = 50, TRIANGLE_BYTES = 260 };
    return VERTEX_BYTES * vertices + TRIANGLE_BYTES * triangles;
}
