/* A job's section "bodies": from meshes, volumes and parts of the job's volume to rf_body. */
#pragma once

#include "io/contents/mesh.h"
#include "job/inputs/views.h"
#include "job/inputs/volume.h"
#include "rayfit/bodies.h"

typedef struct rf_body_input {
    const char *name;
    const rf_mesh_file *mesh; /* or NULL */
    rf_volume_input own;      /* with no voxels unless it has a volume of its own */
    /* The file in whose frame it lies: its own or the job's; NULL for a mesh. */
    const rf_volume_file *volume_file;
    double centre[3];
    double pose[16];
} rf_body_input;

typedef struct rf_bodies_input {
    int count;
    rf_body_input items[RF_MAX_BODIES];
    rf_body bodies[RF_MAX_BODIES]; /* complete once they are loaded */
    rf_volume_input volume;        /* the job's, with no voxels unless a body is a part of it */
    rf_volume_file labels;
} rf_bodies_input;

/* Reads the meshes, and the shapes of the volumes. */
rf_status rf_bodies_input_open(rf_job *job, rf_bodies_input *input);
/* What loading takes, with the meshes. */
int64_t rf_bodies_input_bytes(const rf_bodies_input *input);
/* Reads the volumes, cuts the parts out, pins the digests, and reads the poses and the landmarks. */
rf_status rf_bodies_input_load(rf_job *job, const rf_views *views, rf_bodies_input *input);

/* Refuses a name that could not stand in a path, a file's name and a table's heading alike, or that an
   earlier item of the list has. */
rf_status rf_check_item_name(rf_job *job, rf_key list, rf_key key, int index);

/* Takes a failure of a call on the bodies, and puts the job and the body's name and file into its message. */
rf_status rf_bodies_explain(const rf_job *job, const rf_bodies_input *input, rf_status status);

void rf_describe_bodies(const rf_bodies_input *input, rf_text *text);
