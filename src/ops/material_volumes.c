#include "ops/material_volumes.h"

static int64_t volume_bytes(const rf_scene *scene) {
    return rf_size_mul(rf_scene_voxels(scene), sizeof(float));
}

/* The part of the only material is the volume itself. */
static int first_allocated_part(const rf_materials *materials, rf_volume_use use) {
    return use == RF_OVERWRITE_VOLUME || materials->count == 1 ? 1 : 0;
}

int64_t rf_material_volumes_bytes(const rf_materials *materials, const rf_scene *scene, rf_volume_use use) {
    const int allocated = materials->count - first_allocated_part(materials, use);
    return scene->ray_buffer_bytes ? 0 : rf_size_mul(allocated, volume_bytes(scene));
}

/* An rf_store's `move`. A projection only reads. */
static void read_part(void *owner, int64_t first, int64_t count, float *part, bool write) {
    (void)write;
    const struct rf_material_volume *volume = owner;
    const rf_material_ramp ramp = volume->ramp;
    const float *values = rf_store_read(volume->whole, first, count, part);
    for (int64_t i = 0; i < count; i++)
        part[i] = (float)rf_material_part(&ramp, values[i]);
}

rf_status rf_material_volumes_create(const rf_physics_model *model, const rf_scene *scene, rf_volume_use use,
                                     rf_material_volumes *volumes, rf_error *error) {
    const rf_context *context = model->context;
    const rf_materials *materials = &model->physics.materials;
    *volumes = (rf_material_volumes){.context = context,
                                     .count = materials->count,
                                     .first_allocated = first_allocated_part(materials, use)};
    int64_t shape[3];
    rf_scene_shape(scene, shape);
    for (int m = materials->count - 1; m >= 0; m--) {
        struct rf_material_volume *part = &volumes->parts[m];
        part->ramp = rf_material_ramp_of(materials, m);
        if (scene->volume_on_disk) {
            part->whole = scene->volume_on_disk;
            part->store = (rf_store){.move = read_part, .owner = part};
            continue;
        }
        part->values = m < volumes->first_allocated ? scene->volume.data
                                                    : rf_backend_alloc(context, volume_bytes(scene));
        if (!part->values)
            return rf_context_finish(context, RF_OUT_OF_MEMORY(error, "a material's volume"), error);
        const rf_material_arguments arguments = {
            .ramp = part->ramp, .volume = scene->volume.data, .part = part->values};
        if (materials->count > 1)
            rf_map_run(context, RF_MAP_material_part, &arguments, shape[0], shape[1], shape[2]);
    }
    return rf_context_finish(context, RF_OK, error);
}

void rf_material_volumes_destroy(rf_material_volumes *volumes) {
    for (int m = volumes->first_allocated; m < volumes->count; m++)
        rf_backend_free(volumes->context, volumes->parts[m].values);
    volumes->count = 0;
}

rf_scene rf_scene_of_material(rf_scene scene, const rf_material_volumes *volumes, int material) {
    const struct rf_material_volume *part = &volumes->parts[material];
    if (part->values)
        scene.volume.data = part->values;
    else
        scene.volume_on_disk = &part->store;
    scene.layouts = NULL; /* they are the whole volume's */
    return scene;
}
