/* A fit of bodies in words, and for --json. */
#pragma once

#include "job/bodies/motion.h"
#include "job/outcome.h"
#include "mesh/mend.h"

void rf_note_mending(rf_scope *scope, const rf_body_input *body, rf_mending mending);

/* The poses are the last frame's. The verdict is that of the first fit that failed. */
rf_status rf_motion_summarise(rf_scope *scope, const rf_body_motion *motion, rf_outcome *outcome);
