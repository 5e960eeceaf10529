/* Places the whole volume's slabs in their memory, and fills them. */
#include "backend/cpu/layout.h"

#include "backend/cpu/drivers.h"
#include "projector/joseph.h"

/* Across x, a task then reads whole cache lines. */
enum { TASK_PLANES = 16 };

/* Its box holds every position that rays sample. `size` is along k, u and v. */
static rf_slab whole_slab(const rf_scene *scene, int axis, int64_t size[3]) {
    rf_slab slab = rf_slab_start(scene, axis, size);
    const int64_t top = slab.skipped[1];
    slab.box = (rf_plane_box){.low = {0, (float)top},
                              .high = {(float)(size[1] + RF_BORDER), (float)(top + size[2] + RF_BORDER)}};
    rf_slab_fit_box(&slab);
    slab.plane_pitch = rf_slab_plane_floats(slab.columns, slab.rows);
    return slab;
}

static int64_t floats_before(const rf_scene *scene, int axis) {
    int64_t floats = 0;
    for (int earlier = 0; earlier < axis && earlier < 3; earlier++) {
        int64_t size[3];
        const rf_slab slab = whole_slab(scene, earlier, size);
        floats += size[0] * slab.plane_pitch;
    }
    return floats;
}

int64_t rf_cpu_layout_bytes(const rf_scene *scene) {
    return rf_size_mul(floats_before(scene, 3), sizeof(float));
}

static float *buffer_of(const rf_scene *scene, const rf_slab *slab) {
    return (float *)scene->layouts->memory + floats_before(scene, slab->axis) +
           (slab->first_plane - slab->skipped[0]) * slab->plane_pitch;
}

rf_slab rf_layout_slab(const rf_scene *scene, const rf_slab *wanted) {
    int64_t size[3];
    rf_slab slab = whole_slab(scene, wanted->axis, size);
    slab.first_plane = wanted->first_plane;
    slab.end_plane = wanted->end_plane;
    slab.data = rf_slab_data(buffer_of(scene, &slab), RF_BORDER);
    return slab;
}

typedef struct filling {
    const rf_scene *scene;
    int axis;
} filling;

static void fill_planes(void *argument, int64_t task) {
    const filling *f = argument;
    int64_t size[3];
    rf_slab slab = whole_slab(f->scene, f->axis, size);
    slab.end_plane += (int32_t)(task * TASK_PLANES);
    if (rf_slab_next(&slab, size, TASK_PLANES))
        rf_slab_fill(&f->scene->volume, slab.skipped[0], buffer_of(f->scene, &slab), &slab);
}

void rf_layout_make(rf_pool *pool, const rf_scene *scene, int axis) {
    if (!scene->layouts->is_made[axis])
        rf_pool_run(pool, rf_ceil_div(scene->grid.shape[2 - axis], TASK_PLANES), fill_planes,
                    &(filling){.scene = scene, .axis = axis});
    scene->layouts->is_made[axis] = true;
}
