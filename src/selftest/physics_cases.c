/* The case of the known physics: rendering, and the derivatives and adjoints of its stages. */
#include "base/fpmode.h"
#include "model/tube.h"
#include "ops/pose_renderer.h"
#include "ops/projector.h"
#include "ops/render.h"
#include "selftest/fixture.h"

enum { MATERIALS = 3, ENERGY_STEP = 8, ENERGIES = RF_TUBE_ENERGIES / ENERGY_STEP };
enum { COLUMNS = RF_SPECTRUM_RATIOS + MATERIALS };

/* Rows that are shorter and longer than a register, and than the kernels. The last has room for coarse rows.
 */
static const rf_layout LAYOUTS[] = {{.volume = {2, 3, 1}, .images = {2, 1, 3}, .source = 400},
                                    {.volume = {9, 8, 7}, .images = {2, 5, 19}, .source = 400},
                                    {.volume = {4, 3, 5}, .images = {2, 53, 3}, .source = 400}};

/* A few energies of a tube, and attenuations that fall with the energy at a different rate for each material.
 */
static rf_physics make_physics(bool integrating, double table[ENERGIES * COLUMNS]) {
    const rf_tube tube = {.kvp = 110, .anode_angle_deg = 12};
    double kev[RF_TUBE_ENERGIES], tungsten[RF_TUBE_ENERGIES], photons[RF_TUBE_ENERGIES];
    rf_tube_energies(tube, kev);
    for (int i = 0; i < RF_TUBE_ENERGIES; i++)
        tungsten[i] = 2e4 / (kev[i] * kev[i]);
    rf_tube_photons(tube, tungsten, photons);
    for (int64_t e = 0; e < ENERGIES; e++) {
        double *row = table + e * COLUMNS;
        const double relative = kev[e * ENERGY_STEP] / 60;
        row[RF_SPECTRUM_SHARE] = photons[e * ENERGY_STEP];
        row[RF_SPECTRUM_GAIN] = integrating ? relative : 1;
        for (int m = 0; m < MATERIALS; m++)
            row[RF_SPECTRUM_RATIOS + m] = (1 + m / (relative * relative)) / (1 + m);
    }
    return (rf_physics){.materials = {.count = MATERIALS, .attenuation = {0.004, 0.011, 0.017}},
                        .spectrum = rf_spectrum_of(table, ENERGIES, MATERIALS),
                        .integrating = integrating,
                        .rays = 2,
                        .blur = {.rows = 0.4, .columns = 1.3},
                        .scatter = {.rows = 10, .columns = 3},
                        .scatter_amplitude = 0.3};
}

static rf_array random_array(rf_run *run, rf_type type, int64_t count, uint64_t stream, double low,
                             double high) {
    const rf_array array = rf_run_array(run, type, 1, &count);
    for (int64_t i = 0; array.data && i < count; i++)
        rf_array_store(&array, i, low + (high - low) * rf_run_uniform(stream, i));
    return array;
}

/* Hashes an array in the back end's memory. `host` has its size. */
static void hash_from_device(rf_run *run, const rf_array *host, const void *values) {
    if (values != host->data)
        rf_backend_copy(run->context, host->data, values, rf_array_count(host) * rf_type_bytes(host->type));
    rf_run_hash_array(run, host);
}

static rf_status render_pose_derivatives(rf_run *run, const rf_physics *physics, rf_scene scene,
                                         rf_trial_pose trial) {
    scene.geometry.views = 1;
    const int64_t count = (1 + RF_POSE_PARAMETERS) * rf_geometry_pixels(&scene.geometry);
    const rf_array images = rf_run_array(run, RF_F32, 1, &count);
    RF_TRY(run->status);
    rf_device_copies copies = {.context = run->context};
    rf_array output = images;
    rf_copy_input_to_device(&copies, &scene.volume);
    rf_copy_output_from_device(&copies, &output);
    void *work = rf_backend_alloc(run->context, run->context->backend->work_bytes(run->context, &scene, 1));
    rf_pose_renderer renderer = {0};
    rf_status status =
        work ? rf_device_copies_status(&copies, run->error) : RF_OUT_OF_MEMORY(run->error, "the projector");
    if (status == RF_OK)
        status = rf_pose_renderer_create(run->context, physics, &scene, &renderer, run->error);
    if (status == RF_OK)
        rf_pose_renderer_run(&renderer, work, &scene, trial, output.data);
    rf_pose_renderer_destroy(&renderer);
    rf_backend_free(run->context, work);
    RF_TRY(rf_device_copies_finish(&copies, status, run->error));
    rf_run_hash_array(run, &images);
    return RF_OK;
}

static rf_status render(rf_run *run, const rf_physics_model *model, const rf_fixture *s,
                        rf_trial_pose trial) {
    const int64_t pixels = rf_geometry_pixels(&s->scene.geometry);
    const rf_array depths = rf_run_array(run, RF_F32, 1, &pixels);
    const rf_array counts = rf_run_array(run, model->physics.integrating ? RF_F32 : RF_U32, 1, &pixels);
    RF_TRY(run->status);
    rf_device_copies copies = {.context = run->context};
    rf_scene scene = s->scene;
    rf_array outputs[2] = {depths, counts};
    rf_copy_input_to_device(&copies, &scene.volume);
    rf_copy_output_from_device(&copies, &outputs[0]);
    rf_copy_output_from_device(&copies, &outputs[1]);
    rf_material_volumes volumes = {.count = 0};
    rf_status status = rf_device_copies_status(&copies, run->error);
    if (status == RF_OK)
        status = rf_material_volumes_create(model, &scene, RF_KEEP_VOLUME, &volumes, run->error);
    for (int i = 0; i < 2 && status == RF_OK; i++) {
        const rf_render_call call = {.scene = &scene,
                                     .volumes = &volumes,
                                     .trial = trial,
                                     .photons = i == 0 ? 0 : 40,
                                     .seed = 5,
                                     .first_view = 2,
                                     .images = outputs[i]};
        int64_t bad_view;
        status = rf_render(model, &call, &bad_view, run->error);
        rf_run_hash(run, &bad_view, sizeof bad_view);
    }
    rf_material_volumes_destroy(&volumes);
    RF_TRY(rf_device_copies_finish(&copies, status, run->error));
    rf_run_hash_array(run, &depths);
    rf_run_hash_array(run, &counts);
    return RF_OK;
}

/* Takes a change of the depths forward through the spectrum and the scatter, and back. Then takes it through
 * a material's slope. */
static rf_status differentiate(rf_run *run, const rf_physics_model *model, const int64_t shape[3]) {
    enum { DEPTHS, CHANGES, PRIMARY, VALUES, SCRATCH, ARRAYS };
    const int64_t pixels = rf_size_product(shape, 3);
    const rf_array host[ARRAYS] = {[DEPTHS] = random_array(run, RF_F32, MATERIALS * pixels, 31, -0.2, 2),
                                   [CHANGES] = random_array(run, RF_F32, MATERIALS * pixels, 32, -1, 1),
                                   [PRIMARY] = random_array(run, RF_F64, pixels, 33, 0.01, 1.1),
                                   [VALUES] = random_array(run, RF_F64, pixels, 34, -1, 1),
                                   [SCRATCH] = rf_run_array(run, RF_F64, 2, (const int64_t[]){2, pixels})};
    RF_TRY(run->status);
    rf_device_copies copies = {.context = run->context};
    void *data[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) {
        rf_array copy = host[i];
        rf_copy_input_to_device(&copies, &copy);
        data[i] = copy.data;
    }
    if (copies.status == RF_OK) {
        const rf_spectrum_arguments arguments = {.spectrum = model->physics.spectrum,
                                                 .pixels = pixels,
                                                 .depths = data[DEPTHS],
                                                 .weight = 0.25,
                                                 .signal = data[PRIMARY],
                                                 .directions = 1,
                                                 .depth_changes = data[CHANGES],
                                                 .signal_changes = data[VALUES]};
        const rf_material_arguments slope = {
            .ramp = rf_material_ramp_of(&(rf_materials){.count = 3, .attenuation = {0.3, 0.8, 1.5}}, 1),
            .volume = data[DEPTHS],
            .change = data[CHANGES],
            .part = data[CHANGES]};
        const rf_stage_images images = {.views = shape[0],
                                        .rows = shape[1],
                                        .columns = shape[2],
                                        .values = data[VALUES],
                                        .scratch = {data[SCRATCH], (double *)data[SCRATCH] + pixels}};
        rf_map_run(run->context, RF_MAP_spectrum_derivative, &arguments, shape[0], shape[1], shape[2]);
        rf_physics_scatter_derivative(model, data[PRIMARY], images);
        rf_physics_scatter_adjoint(model, data[PRIMARY], images);
        rf_map_run(run->context, RF_MAP_spectrum_adjoint, &arguments, shape[0], shape[1], shape[2]);
        rf_map_run(run->context, RF_MAP_material_part, &slope, shape[0], shape[1], shape[2]);
        hash_from_device(run, &host[VALUES], data[VALUES]);
        hash_from_device(run, &host[CHANGES], data[CHANGES]);
    }
    return rf_device_copies_finish(&copies, RF_OK, run->error);
}

static rf_status run_layout(rf_run *run, const rf_layout *layout, bool integrating) {
    rf_fixture s;
    RF_TRY(rf_fixture_make(run, layout, false, &s));
    const fenv_t mode = rf_fp_enter();
    double table[ENERGIES * COLUMNS];
    const rf_physics physics = make_physics(integrating, table);
    rf_physics_model model = {0};
    rf_se3 placement = {0};
    rf_status status = rf_placement_read(&s.scene.grid, s.pose, &placement, run->error);
    const rf_rigid_transform pose = rf_rigid_transform_of(placement);
    const rf_trial_pose trial = {.pose = pose, .anchor = pose};
    if (status == RF_OK)
        status = rf_physics_model_create(run->context, &physics, &model, run->error);
    if (status == RF_OK)
        status = render(run, &model, &s, trial);
    if (status == RF_OK)
        status = render_pose_derivatives(run, &physics, s.scene, trial);
    if (status == RF_OK)
        status = differentiate(run, &model, layout->images);
    rf_physics_model_destroy(&model);
    rf_fp_leave(&mode);
    return status;
}

rf_status rf_case_physics(rf_run *run) {
    for (int n = 0; n < 2 * RF_COUNT(LAYOUTS); n++) {
        RF_TRY(run_layout(run, &LAYOUTS[n / 2], n % 2 == 1));
        rf_run_release(run);
    }
    return RF_OK;
}
