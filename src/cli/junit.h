#pragma once

#include "cli/console.h"

/* One test case for each job. Refuses, in `junit_check`, to replace a file that is not XML. */
rf_status junit_check(const char *path, rf_error *error);
rf_status junit_write(const char *path, const outcome *outcomes, int count, rf_error *error);
