/* The endings of files' names, without regard to case. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <strings.h>

static inline bool rf_ends_in(const char *path, const char *ending) {
    return strlen(path) > strlen(ending) && strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

/* The list ends with NULL. */
static inline bool rf_ends_in_any(const char *path, const char *const *endings) {
    while (*endings && !rf_ends_in(path, *endings))
        endings++;
    return *endings;
}
