/* Finds a circular scan's centre of rotation: the column of its axis. Opposite views search all columns, and
   are sharp where there are many views. The coarse slice is better where the views are few or noisy, or cover
   less than half a turn. Where both are rough, the junction of half a turn is tried too. */
#pragma once

#include "preprocess/coarse_slice.h"
#include "preprocess/junction_axis.h"
#include "preprocess/mirror_axis.h"

/* A sinogram, with the ways to test a guess of its geometry. */
typedef struct rf_circle_tests {
    rf_sinogram sinogram;
    rf_view_pairs pairs;
    rf_mirror_search mirror;
    rf_coarse_slice slice;
    rf_junction_search junction;
} rf_circle_tests;

void rf_circle_tests_lay_out(rf_circle_tests *tests, const rf_geometry *geometry, rf_arena *arena);
/* Returns false if the scan is not on a circle about z, or is too small to be tested. `direction` is as for
   rf_sinogram_sample. */
bool rf_circle_tests_start(rf_circle_tests *tests, const rf_scan *scan, int direction);

rf_axis_estimate rf_axis_search(rf_circle_tests *tests, rf_circle_guess guess);

/* The best column within about a cell of the one that the slice was last fitted for. It updates the fit's
   residual to that column's. */
rf_axis_estimate rf_refine_axis_by_slice(rf_coarse_slice *slice, rf_slice_fit *fit);

/* The search moves the axis along a flat, virtual detector. Where the real one's pixels do not all move
   alike, as on an arc, that gives only a first estimate of the `shift`, in the detector's columns. This
   improves it by sampling the sinogram again at the shifted axis, after which the tests must be started
   afresh. */
double rf_correct_axis_shift(rf_circle_tests *tests, const rf_scan *scan, double shift);

/* Whether an estimate rules a column out. */
bool rf_axis_differs(const rf_sinogram *sinogram, rf_axis_estimate estimate, double column);
