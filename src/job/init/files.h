/* Tells what each of the files that are given to `rayfit init` is: by its contents, and then by its name. */
#pragma once

#include "io/scope.h"
#include "rayfit/bodies.h"

typedef enum rf_file_role {
    RF_ROLE_VIEWS,
    RF_ROLE_FLATS,
    RF_ROLE_DARKS,
    RF_ROLE_VOLUME,
    RF_ROLE_CAMERAS,
    RF_ROLE_ANGLES,
    RF_ROLE_BEADS,
    RF_ROLE_GRAPH,
    RF_ROLE_FIRST_CLOUD,
    RF_ROLE_SECOND_CLOUD,
    RF_FILE_ROLES,
    RF_ROLE_MESH /* each is a body, so they are listed one by one */
} rf_file_role;

/* For messages, as in "flats". */
extern const char *const rf_file_role_names[RF_FILE_ROLES];

typedef struct rf_sorted_files {
    /* For each role a file, a folder, a pattern or a list, from the root; or NULL. */
    const char *names[RF_FILE_ROLES];
    int cameras;
    const char *meshes[RF_MAX_BODIES];
    int mesh_count;
} rf_sorted_files;

/* Adds a line to the report for each mesh that it leaves out. */
rf_status rf_files_sort(rf_scope *scope, const char *const *names, int count, rf_sorted_files *sorted);
