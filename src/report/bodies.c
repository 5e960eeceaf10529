/* The figures of a fit of bodies: their outlines on the images, their poses, and the joints' angles. */
#include "report/figures.h"
#include "report/outlines.h"

/* All charts together have about so many frames, which bounds the page's size. */
enum { CHARTED_FRAMES = 6000 };

/* Names have no letter that HTML would take for markup. */
static const char *path_of(rf_page *page, const char *group, const char *name, const char *rest) {
    const char *path = rf_scope_format(page->scope, "/%s/%s%s", group, name, rest);
    (void)rf_page_ok(page, path ? RF_OK : RF_NO_MEMORY);
    return path ? path : "";
}

static rf_stored_track read_track(rf_page *page, const char *name, int64_t frames) {
    const char *poses = path_of(page, "bodies", name, frames > 1 ? "/poses/matrix" : "/pose/matrix");
    return (rf_stored_track){
        .poses = rf_page_require(page, poses, 16 * frames),
        .opacities = rf_page_require(page, path_of(page, "nuisance/bodies", name, "/opacity"), frames),
        .stops = rf_page_require(page, path_of(page, "bodies", name, "/stop"), frames)};
}

static void add_joint(rf_page *page, const rf_joint_input *joint, int64_t max_frames) {
    static const char *const labels[3] = {"degrees about x", "degrees about y", "degrees about z"};
    const rf_rows angles =
        rf_page_rows(page, path_of(page, "joints", joint->name, "/angles_deg"), 3, max_frames);
    const rf_rows sigmas =
        rf_page_rows(page, path_of(page, "joints", joint->name, "/angles_sigma_deg"), 3, max_frames);
    if (!angles.count || sigmas.count != angles.count)
        return;
    RF_HTML(page, "<section><h2>Joint %s</h2>\n<p>Cardan angles, with one standard deviation.</p>\n",
            joint->name);
    for (int i = 0; i < 3; i++) {
        const char *label = labels[joint->joint.order[i]];
        if (angles.count > 1)
            rf_page_error_bars(
                page, (rf_error_bar_chart){.x_name = "frame", .y_name = label, .labels = {label}, .first = i},
                angles, sigmas.values);
        else
            RF_HTML(page, "<p>%.3f &plusmn; %.2g %s</p>\n", angles.values[i], sigmas.values[i], label);
    }
    RF_HTML(page, "</section>\n");
}

static void add_mismatches(rf_page *page, const rf_bodies_input *bodies, int64_t max_frames) {
    RF_HTML(page, "<section><h2>Confirmation</h2>\n<p>The fraction of each body's structure that its worst "
                  "view does not confirm.</p>\n");
    rf_page_chart(page, "frame", "unconfirmed", "dots");
    for (const rf_body_input *body = bodies->items; body < bodies->items + bodies->count; body++) {
        const rf_rows table =
            rf_page_rows(page, path_of(page, "bodies", body->name, "/unexplained"), 1, max_frames);
        rf_page_series(page, (rf_series){.label = body->name, .table = table, .x_step = (double)table.step});
    }
    rf_page_end_chart(page);
    RF_HTML(page, "</section>\n");
}

static double half_size(const rf_body_input *input, const rf_body *body) {
    if (!input->mesh)
        return rf_half_mean_side(&body->grid);
    double squares = 0;
    for (int64_t i = 0; i < input->mesh->vertices.count; i++) {
        const v3 offset =
            v3_sub(v3_set((const double *)input->mesh->vertices.values + 3 * i), v3_set(input->centre));
        squares += v3_dot(offset, offset);
    }
    return sqrt(squares / (double)input->mesh->vertices.count);
}

void rf_draw_bodies(rf_page *page, rf_track_figure_inputs inputs) {
    const rf_body_motion *motion = inputs.motion;
    const rf_bodies_input *bodies = motion->bodies;
    const int64_t max_frames =
        rf_min(CHARTED_FRAMES / (bodies->count + motion->joint_count), RF_MAX_CHART_POINTS);
    rf_stored_track tracks[RF_MAX_BODIES];
    for (int b = 0; b < bodies->count; b++)
        tracks[b] = read_track(page, bodies->items[b].name, motion->frames);
    if (page->status != RF_OK)
        return;
    rf_page_outlines(page, inputs, tracks);
    for (int i = 0; i < motion->joint_count; i++)
        add_joint(page, &motion->joints[i], max_frames);
    for (int b = 0; b < bodies->count; b++)
        if (!bodies->bodies[b].fixed)
            rf_page_pose(page, (rf_posed_thing){.body = bodies->items[b].name,
                                                .centre = bodies->items[b].centre,
                                                .radius = half_size(&bodies->items[b], &bodies->bodies[b]),
                                                .unit = "mm",
                                                .max_frames = max_frames});
    if (motion->frames > 1)
        add_mismatches(page, bodies, max_frames);
}
