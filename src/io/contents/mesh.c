#include "io/contents/mesh.h"

#include "base/alloc.h"
#include "io/memory.h"
#include "rayfit/bodies.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 1024, VERTEX_BYTES = sizeof(double[3]), TRIANGLE_BYTES = sizeof(int32_t[3]) };
/* A text file of the most triangles is smaller. */
static const int64_t MAX_FILE_BYTES = INT64_C(8) << 30;

int64_t rf_mesh_file_bytes(const rf_mesh_file *mesh) {
    return (mesh->words.end - mesh->words.text) + mesh->vertices.capacity * VERTEX_BYTES +
           mesh->triangles.capacity * TRIANGLE_BYTES;
}

rf_status rf_mesh_open_text(rf_mesh_file *mesh) {
    rf_scope *scope = mesh->words.scope;
    return rf_words_open(scope, mesh->words.path, rf_min(MAX_FILE_BYTES, rf_memory_before_plan(scope)),
                         &mesh->words);
}

static void release(void *triples) {
    free(((rf_triples *)triples)->values);
}

static rf_status append(rf_mesh_file *mesh, rf_triples *list, const void *item, size_t bytes) {
    rf_scope *scope = mesh->words.scope;
    if (list->count == 0)
        RF_TRY(rf_scope_add_cleanup(scope, list, release));
    if (list->count == list->capacity) {
        const int64_t capacity = list->capacity + list->capacity / 2 + FIRST_CAPACITY;
        void *larger = rf_alloc(capacity, bytes);
        if (!larger)
            return RF_OUT_OF_MEMORY(scope->error, mesh->words.path);
        if (list->count)
            memcpy(larger, list->values, (size_t)list->count * bytes);
        free(list->values);
        list->values = larger;
        list->capacity = capacity;
    }
    memcpy((char *)list->values + (size_t)list->count++ * bytes, item, bytes);
    return RF_OK;
}

static rf_status refuse_size(const rf_mesh_file *mesh) {
    return RF_REFUSE(mesh->words.scope->error, "%s: a mesh may have at most %s triangles; decimate it",
                     mesh->words.path, rf_count_label(RF_MAX_TRIANGLES).text);
}

rf_status rf_mesh_add_vertex(rf_mesh_file *mesh, const double point[3]) {
    if (mesh->vertices.count == 3 * (int64_t)RF_MAX_TRIANGLES)
        return refuse_size(mesh);
    return append(mesh, &mesh->vertices, point, VERTEX_BYTES);
}

rf_status rf_mesh_parse_vertex(rf_mesh_file *mesh) {
    double point[3];
    for (int axis = 0; axis < 3; axis++)
        RF_TRY(rf_words_finite(&mesh->words, "a vertex's coordinate", &point[axis]));
    return rf_mesh_add_vertex(mesh, point);
}

rf_status rf_mesh_add_corner(rf_mesh_file *mesh, double vertex) {
    if (!(vertex >= 0 && vertex <= INT32_MAX) || vertex != floor(vertex))
        return RF_REFUSE(mesh->words.scope->error, "%s: a face has the vertex %g, which is no index",
                         mesh->words.path, vertex);
    const int32_t triangle[3] = {mesh->first_corner, mesh->last_corner, (int32_t)vertex};
    if (mesh->corners == 0)
        mesh->first_corner = triangle[2];
    mesh->last_corner = triangle[2];
    if (++mesh->corners < 3)
        return RF_OK;
    if (mesh->triangles.count == RF_MAX_TRIANGLES)
        return refuse_size(mesh);
    return append(mesh, &mesh->triangles, triangle, TRIANGLE_BYTES);
}
