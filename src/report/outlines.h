/* The section "Outlines": the images of some frames, cropped to the bodies, with each body's outline on them.
 */
#pragma once

#include "job/tasks/figure_inputs.h"
#include "report/page.h"

/* One body's fits, as they are stored. */
typedef struct rf_stored_track {
    const double *poses, *opacities, *stops; /* for each frame */
} rf_stored_track;

void rf_page_outlines(rf_page *page, rf_track_figure_inputs inputs, const rf_stored_track *tracks);
