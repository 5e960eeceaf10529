/* From a pixel's derivatives by the object's pose to those by its view. Any change of one ray is a rigid
   motion of it, and moving the ray is moving the object the other way. In this file a gradient by a
   translation is called a force, and one by a rotation a torque. */
#pragma once

#include "geometry/view.h"

/* The gradient by the end of a ray that turns about its start, from the torque about that start. */
RF_KERNEL v3 rf_gradient_by_ray_end(v3 torque, v3 ray) {
    return v3_scale(1.0 / v3_dot(ray, ray), v3_cross(torque, ray));
}

/* The derivatives by the column and the row of rf_view_shift, from those by the object's translation and by
   its rotation about the world's origin. A parallel ray moves with its pixel, and a cone's ray turns about
   the source. */
RF_KERNEL rf_pixel_offset rf_view_shift_derivative(const rf_view *view, vd column, vd row, v3 by_translation,
                                                   v3 by_rotation) {
    v3 force = by_translation;
    v3 column_step = view->u;
    if (view->beam == RF_CONE) {
        v3 ray = v3_fma(column, view->u, v3_fma(row, view->v, v3_sub(view->centre, view->source)));
        if (view->detector == RF_CURVED_DETECTOR) {
            const rf_cylinder cylinder = rf_view_cylinder(view);
            const rf_cylinder_column at = rf_cylinder_column_at(&cylinder, column);
            ray = v3_fma(row, view->v, at.ray);
            column_step = at.step;
        }
        force = rf_gradient_by_ray_end(v3_sub(by_rotation, v3_cross(view->source, by_translation)), ray);
    }
    return (rf_pixel_offset){.column = -v3_dot(force, column_step), .row = -v3_dot(force, view->v)};
}

typedef struct rf_detector_gradient {
    v3 by_centre, by_u, by_v;
} rf_detector_gradient;

/* The chain rule, backwards through rf_cylinder_column_at and rf_cylinder_of. */
RF_KERNEL rf_detector_gradient rf_curved_detector_gradient(const rf_view *view, vd column, vd row,
                                                           v3 by_pixel) {
    const rf_cylinder c = rf_view_cylinder(view);
    const rf_cylinder_column at = rf_cylinder_column_at(&c, column);
    /* The angle is column |u| / radius, so this is the derivative by log |u|, and by -log radius. */
    const vd by_log_angle = column * v3_dot(by_pixel, at.step);
    const vd sine = c.sense * at.angle.sin;

    v3 by_radial = v3_fma(sine, v3_cross(by_pixel, c.axis), v3_scale(at.angle.cos, by_pixel));
    by_radial = v3_fma(-by_log_angle / (c.radius * c.radius), c.radial, by_radial);
    const v3 by_axial_part = v3_sub(by_pixel, by_radial);
    const vd by_height = v3_dot(by_axial_part, c.axis);

    v3 by_axis = v3_fma(sine, v3_cross(c.radial, by_pixel), v3_scale(c.height, by_axial_part));
    by_axis = v3_fma(by_height, c.radial, by_axis);
    by_axis = v3_fma(-v3_dot(by_axis, c.axis), c.axis, by_axis); /* it stays a unit vector */
    return (rf_detector_gradient){.by_centre = v3_fma(by_height, c.axis, by_radial),
                                  .by_u = v3_scale(by_log_angle / v3_dot(view->u, view->u), view->u),
                                  .by_v = v3_fma(1.0 / v3_norm(view->v), by_axis, v3_scale(row, by_pixel))};
}

/* For a parallel beam: the derivative by the object's rotation about the origin, from those by the pixel's
   place. Only its component along the rays is whole, since the others depend on the depth too. */
RF_KERNEL v3 rf_view_roll_derivative(const rf_view *view, vd column, vd row, rf_pixel_offset by_shift) {
    const v3 across_v = v3_cross(view->v, view->direction), across_u = v3_cross(view->direction, view->u);
    const vd per_volume = 1.0 / v3_dot(view->u, across_v);
    const v3 gradient =
        v3_fma(by_shift.column * per_volume, across_v, v3_scale(by_shift.row * per_volume, across_u));
    return v3_cross(gradient, rf_view_pixel_position(view, column, row));
}

/* The gradient by the view's stored numbers, from those by the object's translation and by its rotation about
   `centre`. A cone's ray turns about the source as its pixel moves, and a parallel ray about its pixel as the
   direction changes. */
RF_KERNEL void rf_view_gradient(const rf_view *view, vd column, vd row, v3 by_translation, v3 by_rotation,
                                v3 centre, vd gradient[RF_VIEW_NUMBERS]) {
    const bool cone = view->beam == RF_CONE;
    const rf_world_ray ray = rf_view_pixel_to_ray(view, column, row);
    const v3 pivot = cone ? view->source : ray.pixel;
    const v3 force = v3_neg(by_translation);
    const v3 torque = v3_sub(v3_cross(force, v3_sub(pivot, centre)), by_rotation);
    const v3 by_direction = rf_gradient_by_ray_end(torque, ray.direction);
    const v3 by_pixel = cone ? by_direction : force;

    rf_detector_gradient detector = {
        .by_centre = by_pixel, .by_u = v3_scale(column, by_pixel), .by_v = v3_scale(row, by_pixel)};
    if (view->detector == RF_CURVED_DETECTOR)
        detector = rf_curved_detector_gradient(view, column, row, by_pixel);
    v3_pack(cone ? v3_sub(force, detector.by_centre) : by_direction, gradient);
    v3_pack(detector.by_centre, gradient + 3);
    v3_pack(detector.by_u, gradient + 6);
    v3_pack(detector.by_v, gradient + 9);
}
