#include "io/cameras.h"

#include "base/size.h"
#include "numeric/vec3.h"

#include <stdio.h>
#include <stdlib.h>

static rf_status read_table(rf_job *job, rf_key key, int64_t views, int each, double **numbers) {
    if (!rf_job_has(job, key) || rf_job_length(job, key) != views)
        return RF_JOB_REFUSE(job,
                             "\"%s\" must have one entry for each view, as \"geometry.intrinsics\", "
                             "\"rotations\" and \"translations\" go together",
                             rf_keys[key].path);
    RF_NEED(*numbers = rf_scope_alloc(job->scope, views, (size_t)each * sizeof(double), "the cameras"));
    rf_job_numbers(job, key, *numbers);
    return RF_OK;
}

/* K [R | t] */
static rf_status compose(rf_job *job, int64_t views, double **matrices) {
    double *k = NULL, *r = NULL, *t = NULL;
    RF_TRY(read_table(job, RF_KEY_INTRINSICS, views, 9, &k));
    RF_TRY(read_table(job, RF_KEY_ROTATIONS, views, 9, &r));
    RF_TRY(read_table(job, RF_KEY_TRANSLATIONS, views, 3, &t));
    RF_NEED(*matrices = rf_scope_alloc(job->scope, views, sizeof(double[12]), "the cameras"));
    for (int64_t row = 0; row < 3 * views; row++) {
        const v3 own = v3_set(k + 3 * row);
        v3_store(*matrices + 4 * row, m3_apply(m3_transpose(m3_set(r + row / 3 * 9, 3)), own));
        (*matrices)[4 * row + 3] = v3_dot(own, v3_set(t + row / 3 * 3));
    }
    return RF_OK;
}

/* A matrix leaves the detector's distance open. It is put through the origin, or where a pixel has the job's
   size. With `signed_depth`, the third coordinate is positive in front of the source; otherwise the origin is
   in front. */
static void view_of(const double *p, const rf_geometry *g, double pixel, bool signed_depth, double *view) {
    m3 m = m3_set(p, 4);
    const v3 last = {p[3], p[7], p[11]},
             middle = {0.5 * (double)(g->columns - 1), 0.5 * (double)(g->rows - 1), 1};
    if (g->beam == RF_PARALLEL) {
        const v3 ray = v3_cross(m.row[1], m.row[0]);
        m.row[2] = v3_scale(1 / v3_norm(ray), ray);
        const m3 back = m3_inverse(m), steps = m3_transpose(back);
        v3_store(view, m.row[2]);
        v3_store(view + 3, m3_apply(back, v3_sub(v3_scale(p[11], middle), last)));
        v3_store(view + 6, v3_scale(p[11], steps.row[0]));
        v3_store(view + 9, v3_scale(p[11], steps.row[1]));
        return;
    }
    const m3 back = m3_inverse(m), steps = m3_transpose(back);
    const bool far_origin = fabs(p[11]) > v3_norm(m.row[2]);
    const double size = pixel > 0    ? pixel / v3_norm(steps.row[0])
                        : far_origin ? fabs(p[11])
                                     : 1000 * v3_norm(m.row[2]);
    const double depth = copysign(size, signed_depth ? 1 : far_origin ? p[11] : m3_determinant(m));
    const v3 source = v3_neg(m3_apply(back, last));
    v3_store(view, source);
    v3_store(view + 3, v3_fma(depth, m3_apply(back, middle), source));
    v3_store(view + 6, v3_scale(depth, steps.row[0]));
    v3_store(view + 9, v3_scale(depth, steps.row[1]));
}

rf_status rf_cameras_resolve(rf_job *job, rf_geometry *g) {
    const bool whole = rf_job_has(job, RF_KEY_MATRICES);
    for (rf_key key = RF_KEY_VECTORS; key < RF_KEY_GEOMETRY_DIGEST; key++)
        if (rf_job_has(job, key) && key != RF_KEY_PIXEL &&
            (whole ? key != RF_KEY_MATRICES : key < RF_KEY_INTRINSICS || key > RF_KEY_TRANSLATIONS))
            return RF_JOB_REFUSE(job, "\"%s\" and \"%s\" both describe the views; keep one",
                                 rf_keys[whole ? RF_KEY_MATRICES : RF_KEY_INTRINSICS].path,
                                 rf_keys[key].path);
    double *matrices = NULL;
    g->views = rf_job_length(job, whole ? RF_KEY_MATRICES : RF_KEY_INTRINSICS);
    RF_TRY(whole ? read_table(job, RF_KEY_MATRICES, g->views, 12, &matrices)
                 : compose(job, g->views, &matrices));
    g->beam = v3_norm(v3_set(matrices + 8)) > 0 ? RF_CONE : RF_PARALLEL;
    if (rf_job_has(job, RF_KEY_BEAM) && rf_job_choice(job, RF_KEY_BEAM) != (int)g->beam)
        return RF_JOB_REFUSE(job, "\"geometry.beam\" does not fit the matrices: those of a parallel beam, "
                                  "and only those, end in a row [0, 0, 0, 1]");
    RF_TRY(rf_job_has(job, RF_KEY_BEAM) ? RF_OK : rf_job_set_choice(job, RF_KEY_BEAM, (int)g->beam));
    double *vectors = rf_scope_alloc(job->scope, g->views, sizeof(double[12]), "the views");
    RF_NEED(g->vectors = vectors);
    for (int64_t i = 0; i < 12 * g->views; i += 12)
        view_of(matrices + i, g, rf_job_has(job, RF_KEY_PIXEL) ? rf_job_number(job, RF_KEY_PIXEL) : 0, !whole,
                vectors + i);
    return RF_OK;
}

static void release_file(void *file) {
    fclose(file);
}

static rf_status read_lines(rf_scope *scope, FILE *file, int64_t first_line, int64_t most, double *degrees,
                            int64_t *count) {
    char line[1024];
    for (int64_t number = 1; *count < most && fgets(line, sizeof line, file); number++) {
        char *text = line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0), *end;
        text += strspn(text, " \t\r\n");
        if (number < first_line || (!*text && *line) || *text == '#')
            continue;
        degrees[*count] = strtod(text, &end);
        const char *rest = end + strspn(end, " \t\r\n");
        if (end == text || (*rest && *rest != '#') || !(fabs(degrees[(*count)++]) <= 1e12))
            return RF_REFUSE(
                scope->error,
                "line %lld is \"%.*s\", but must be one angle, with a point for decimals, in UTF-8",
                (long long)number, (int)rf_min((int64_t)strcspn(text, "\r\n"), 60), text);
    }
    return RF_OK;
}

rf_status rf_angles_read(rf_job *job, int64_t wanted, double **degrees, int64_t *count) {
    rf_scope *scope = job->scope;
    const char *path = rf_job_file(job, RF_KEY_ANGLES_FILE);
    RF_NEED(path);
    RF_TRY(rf_scope_add_source(scope, path));
    FILE *file = fopen(path, "re");
    if (!file)
        return RF_FAIL(scope->error, RF_SYSTEM, "%s: cannot open it", path);
    RF_TRY(rf_scope_hold(scope, file, release_file));
    const bool part = rf_job_has(job, RF_KEY_ANGLES_LINE);
    RF_NEED(*degrees = rf_scope_alloc(scope, RF_MAX_VIEWS + 1, sizeof(double), "the angles"));
    *count = 0;
    RF_TRY(rf_scope_blame(scope,
                          read_lines(scope, file, part ? (int64_t)rf_job_number(job, RF_KEY_ANGLES_LINE) : 1,
                                     part && wanted ? wanted : RF_MAX_VIEWS + 1, *degrees, count),
                          path));
    if (*count == 0 || (wanted && *count != wanted))
        return RF_REFUSE(
            scope->error,
            "%s: it has %lld angles for %lld images; \"geometry.angles_line\" takes them from a line on",
            path, (long long)*count, (long long)wanted);
    double span = 0;
    for (int64_t i = 0; i < *count; i++)
        span = vd_max(span, fabs((*degrees)[i] - **degrees));
    return span >= 7 || span == 0 ? RF_OK
                                  : RF_REFUSE(scope->error,
                                              "%s: its angles span %g, which may be radians; give degrees, "
                                              "or use \"geometry.angles_deg\"",
                                              path, span);
}
