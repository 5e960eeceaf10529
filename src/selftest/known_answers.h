/* A short check of a back end, before a job relies on it. */
#pragma once

#include "rayfit/context.h"

/* Runs a few of the self-test's cases. RF_BAD_RESULT if one gives other bits. */
rf_status rf_check_known_answers(rf_context *context, rf_error *error);
