/* Reads a surface mesh through the table of formats. */
#pragma once

#include "io/contents/mesh.h"

/* The scope owns it. It has at least one triangle, but need not be closed. */
rf_status rf_mesh_file_read(rf_scope *scope, const char *path, rf_mesh_file **made);
