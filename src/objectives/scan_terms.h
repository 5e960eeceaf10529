/* Map kernels over the pixels (view, row, column) of a reconstruction: the measured optical depths, the loss
   with its seeds, and the loss's derivatives by each view's motion. */
#pragma once

#include "geometry/view_derivative.h"
#include "objectives/observed.h"

/* How one view can move: its detector by a column and by a row, and the object by (tx, ty, tz, rx, ry, rz).
 */
enum { RF_DETECTOR_MOTIONS = 2, RF_MOTIONS = RF_DETECTOR_MOTIONS + 6 };
enum { RF_MOTION_PAIRS = RF_MOTIONS * (RF_MOTIONS + 1) / 2 };

/* The parameters of RF_SCANNER_STAGES. Only those of the `stages` are read. */
typedef struct rf_scanner_arguments {
    rf_chain stages;
    double hardening_scale, soft_fraction, hardening_rate;
    double air;                             /* the optical depth of a ray that meets nothing */
    const float *flux, *positions;          /* optional, for each view; the flux adds to the air */
    const float *offsets, *drifts, *slopes; /* for each pixel of a view: see preprocess/corrections.h */
} rf_scanner_arguments;

typedef struct rf_scan_arguments {
    rf_loss_settings settings;
    rf_observed observed;
    rf_scanner_arguments scanner;
    int64_t first_view, columns; /* of the batch; only for the scanner's stages */
    int64_t first;               /* the batch's first pixel */
    float *images;               /* of the batch */

    /* Only for motions. */
    /* Of the images, (count, pixels): the 6 by the object's pose, or else that by the column and maybe that
       by the row. Those two give the motions that keep a parallel beam's rays. */
    const float *derivative;
    int derivative_count;
    int64_t pixels;                   /* of the batch */
    rf_geometry geometry;             /* the batch's views, with their vectors in the back end's memory */
    double middle_row, middle_column; /* the detector's centre, in the batch's rows and columns */
} rf_scan_arguments;

RF_KERNEL rf_pixel rf_scan_pixel(const rf_scan_arguments *a, rf_site site) {
    return rf_observed_pixels(&a->observed, a->first + site.index, site.count);
}

RF_KERNEL rf_model_parameters rf_scan_parameters(const rf_scan_arguments *a, rf_site site, rf_pixel pixel) {
    const rf_scanner_arguments *scanner = &a->scanner;
    const int64_t view = a->first_view + site.group;
    rf_model_parameters parameters = rf_pixel_parameters(pixel);
    parameters.hardening_scale = vd_set(scanner->hardening_scale);
    parameters.soft_fraction = vd_set(scanner->soft_fraction);
    parameters.hardening_rate = vd_set(scanner->hardening_rate);
    parameters.air = vd_set(scanner->flux ? scanner->air + scanner->flux[view] : scanner->air);
    if (scanner->stages & RF_CHAIN(rings)) {
        site.index = site.row * a->columns + site.column;
        const vd position = vd_set(scanner->positions[view]);
        parameters.ring_offset =
            vd_fma(rf_site_load(scanner->drifts, site), position, rf_site_load(scanner->offsets, site));
        parameters.ring_slope = rf_site_load(scanner->slopes, site);
    }
    return parameters;
}

/* The images become the measured optical depths before the scanner's stages, and NaN where a pixel is not
 * used. */
RF_KERNEL void rf_map_measure(const rf_scan_arguments *a, rf_site site, int pitch, double *terms) {
    (void)pitch, (void)terms;
    rf_pixel_run pixels;
    rf_observed_run(&a->observed, a->first + site.index, site.count, &pixels);
    for (int i = 0; i < site.count; i += RF_D_LANES) {
        const rf_pixel pixel = rf_pixels_in_run(&pixels, i);
        vd depth = rf_measured_depth(a->settings, pixel);
        if (a->scanner.stages)
            depth = rf_chain_inverse(a->scanner.stages & RF_SCANNER_STAGES,
                                     rf_scan_parameters(a, rf_site_in_run(site, i), pixel), depth);
        rf_site_store(a->images, rf_site_in_run(site, i),
                      vd_select(rf_pixel_used(pixel), depth, vd_set(NAN)));
    }
}

/* The images become each pixel's Fisher information at its measured optical depth. The terms are that, and 1
   for each pixel that has any. */
RF_KERNEL void rf_map_information(const rf_scan_arguments *a, rf_site site, int width, vd *terms) {
    (void)width;
    const rf_pixel pixel = rf_scan_pixel(a, site);
    const vd depth = rf_measured_depth(a->settings, pixel);
    const vd information = rf_mask_term(pixel, rf_depth_term(a->settings, pixel, depth)).curvature;
    terms[0] = information;
    terms[1] = rf_indicator(vd_positive(information));
    rf_site_store(a->images, site, information);
}

/* Replaces the projected optical depths in the images by their seeds, and gives the pixels' losses and, if
   that is not NULL, their curvatures. */
RF_ROUTINE void rf_depths_to_seeds(const rf_scan_arguments *a, rf_site site, double *losses,
                                   double *curvatures) {
    rf_pixel_run pixels;
    rf_expectation expected[RF_RUN / RF_D_LANES];
    const rf_loss_settings settings = a->settings;
    rf_observed_run(&a->observed, a->first + site.index, site.count, &pixels);
    for (int i = 0; i < site.count; i += RF_D_LANES) {
        const rf_model_parameters parameters =
            rf_scan_parameters(a, rf_site_in_run(site, i), rf_pixels_in_run(&pixels, i));
        const vd depth = rf_site_load(a->images, rf_site_in_run(site, i));
        expected[i / RF_D_LANES] =
            rf_expect(settings.domain, a->scanner.stages & RF_SCANNER_STAGES, parameters, depth);
    }
    for (int i = 0; i < site.count; i += RF_D_LANES) {
        const rf_pixel pixel = rf_pixels_in_run(&pixels, i);
        const rf_loss_term term =
            rf_mask_term(pixel, rf_expectation_term(settings, pixel, expected[i / RF_D_LANES]));
        rf_site_store(a->images, rf_site_in_run(site, i), term.seed);
        vd_store(losses + i, term.loss);
        if (curvatures)
            vd_store(curvatures + i, term.curvature);
    }
}

/* The term is the loss. */
RF_KERNEL void rf_map_seed(const rf_scan_arguments *a, rf_site site, int pitch, double *terms) {
    (void)pitch;
    rf_depths_to_seeds(a, site, terms, NULL);
}

/* The optical depth's derivatives by the motions. */
RF_KERNEL void rf_motion_derivative(const rf_scan_arguments *a, const rf_view *view, rf_site site,
                                    vd jacobian[RF_MOTIONS]) {
    const vd column = rf_site_columns(site) - a->middle_column;
    const vd row = vd_set((double)site.row - a->middle_row);
    vd *by_pose = jacobian + RF_DETECTOR_MOTIONS;
    rf_pixel_offset by_shift;
    if (a->derivative_count > RF_DETECTOR_MOTIONS) {
        RF_UNROLL
        for (int n = 0; n < RF_MOTIONS - RF_DETECTOR_MOTIONS; n++)
            by_pose[n] = rf_site_load(a->derivative + n * a->pixels, site);
        by_shift = rf_view_shift_derivative(view, column, row, v3_unpack(by_pose), v3_unpack(by_pose + 3));
    } else {
        by_shift.column = rf_site_load(a->derivative, site);
        by_shift.row = a->derivative_count > 1 ? rf_site_load(a->derivative + a->pixels, site) : vd_set(0);
        v3_pack(v3_zero(), by_pose);
        v3_pack(a->derivative_count > 1 ? rf_view_roll_derivative(view, column, row, by_shift) : v3_zero(),
                by_pose + 3);
    }
    jacobian[0] = by_shift.column;
    jacobian[1] = by_shift.row;
}

/* As rf_map_seed; the loss is followed by its derivatives by the motions. */
RF_KERNEL void rf_map_seed_and_motion(const rf_scan_arguments *a, rf_site site, int pitch, double *terms) {
    rf_depths_to_seeds(a, site, terms, NULL);
    const rf_view view = rf_view_at(&a->geometry, site.group);
    for (int i = 0; i < site.count; i += RF_D_LANES) {
        const vd seed = rf_site_load(a->images, rf_site_in_run(site, i));
        vd jacobian[RF_MOTIONS];
        rf_motion_derivative(a, &view, rf_site_in_run(site, i), jacobian);
        RF_UNROLL
        for (int n = 0; n < RF_MOTIONS; n++)
            vd_store(terms + (int64_t)(1 + n) * pitch + i, jacobian[n] * seed);
    }
}

/* The terms are the upper triangle of the motions' Fisher information, by rows. */
RF_KERNEL void rf_map_motion_information(const rf_scan_arguments *a, rf_site site, int pitch, double *terms) {
    double losses[RF_RUN], curvatures[RF_RUN];
    rf_depths_to_seeds(a, site, losses, curvatures);
    const rf_view view = rf_view_at(&a->geometry, site.group);
    for (int i = 0; i < site.count; i += RF_D_LANES) {
        const vd curvature = vd_load(curvatures + i);
        vd jacobian[RF_MOTIONS];
        rf_motion_derivative(a, &view, rf_site_in_run(site, i), jacobian);
        double *term = terms + i;
        RF_UNROLL
        for (int m = 0; m < RF_MOTIONS; m++) {
            RF_UNROLL
            for (int n = m; n < RF_MOTIONS; n++, term += pitch)
                vd_store(term, (curvature * jacobian[m]) * jacobian[n]);
        }
    }
}
