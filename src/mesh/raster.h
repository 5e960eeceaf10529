/* The paths of a flat detector's rays through a closed mesh. Each triangle adds its depth to the rays that
   leave through it, and takes it from those that enter, so no ray needs its crossings sorted. Two triangles
   compute their common edge alike, so every ray crosses a surface exactly once. */
#pragma once

#include "geometry/view.h"
#include "mesh/mesh.h"

/* The depth is the coordinate w of rf_view_projection, less that of the mesh's origin. */
typedef struct rf_projected_vertex {
    double column, row;
    /* What is linear across a triangle's image: 1 / w for a cone beam, and otherwise the depth. */
    double level;
    int64_t next_row; /* of rays, at or after it */
} rf_projected_vertex;

typedef struct rf_mesh_image {
    const rf_mesh *mesh;
    rf_projected_vertex
        *vertices; /* space for the mesh's; columns and rows count from the detector's centre */
    rf_pixel_bounds bounds;
    bool perspective;
    double origin_w;
    double handedness; /* 1 if the columns, the rows and the depth are right-handed axes, and otherwise -1 */
} rf_mesh_image;

/* Fills in all but the mesh and the space. Returns false unless all of it is in front of the source. */
bool rf_mesh_image_project(rf_mesh_image *image, const rf_view *view, rf_se3 placement);

/* Integrals along a ray, over the depths that are inside the mesh. */
typedef struct rf_ray_moments {
    double length; /* of 1 */
    double moment; /* of the depth */
} rf_ray_moments;

/* A lattice of rays. The first one's column and row count from the detector's centre. */
typedef struct rf_ray_lattice {
    rf_pixel_offset first;
    double rays_a_pixel; /* along each side */
    int64_t rows, columns;
} rf_ray_lattice;

/* Overwrites `rays`, which is (row, column). It spoils the image's vertices. */
void rf_mesh_image_rasterise(rf_mesh_image *image, rf_ray_lattice lattice, rf_ray_moments *rays);

/* The step along a pixel's ray that raises the depth by 1. */
static inline v3 rf_depth_step(const rf_view *view, double column, double row) {
    return rf_view_pixel_to_ray(view, column, row).direction;
}
