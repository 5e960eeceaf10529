/* The page of `rayfit preview`: a stack of single slices under one slider. */
#pragma once

#include "rayfit/geometry.h"
#include "report/page.h"

enum { RF_MAX_PREVIEW_FRAMES = 13 };

/* Start from zeros and the first two. */
typedef struct rf_preview {
    const char *frame_name; /* what the frames' numbers are */
    int capacity;
    double numbers[RF_MAX_PREVIEW_FRAMES];
    rf_picture picture;
} rf_preview;

/* Every slice must have the first one's size. `slice` is one of the grid's. */
rf_status rf_preview_add(rf_scope *scope, rf_preview *preview, int frame, double number, const rf_grid *grid,
                         const float *slice);
rf_status rf_preview_draw(rf_scope *scope, const rf_preview *preview, const char *job_path, const char *path);
