#include "io/readers/mesh_file.h"

#include "io/readers/identify.h"

rf_status rf_mesh_file_read(rf_scope *scope, const char *path, rf_mesh_file **made) {
    RF_TRY(rf_scope_add_source(scope, path));
    const rf_reader *reader = rf_reader_of(path, RF_CONTENT_MESH | RF_CONTENT_CLOUD, RF_MATCH_NAME);
    if (!reader || !reader->read_mesh)
        return RF_REFUSE(scope->error, "%s: it is no mesh in STL, PLY or OBJ", path);
    rf_mesh_file *mesh = *made = rf_scope_alloc(scope, 1, sizeof *mesh, "a mesh");
    RF_NEED(mesh);
    *mesh = (rf_mesh_file){.words = {.scope = scope, .path = path}};
    RF_TRY(reader->read_mesh(mesh));
    if (!mesh->triangles.count || !mesh->vertices.count)
        return RF_REFUSE(scope->error, "%s: it has no faces, so it is no surface mesh", path);
    const int32_t *corners = mesh->triangles.values;
    for (int64_t i = 0; i < 3 * mesh->triangles.count; i++)
        if (corners[i] >= mesh->vertices.count)
            return RF_REFUSE(scope->error, "%s: a face needs %s vertices, but there are only %s", path,
                             rf_count_label(corners[i] + INT64_C(1)).text,
                             rf_count_label(mesh->vertices.count).text);
    return RF_OK;
}
