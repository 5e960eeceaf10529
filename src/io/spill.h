/* Floats that do not fit the memory, in a scratch file. It is unlinked, and so vanishes when the call ends or
 * is killed.
 */
#pragma once

#include "base/store.h"
#include "io/scope.h"

typedef struct rf_spill {
    rf_store store;
    const char *folder;
    int64_t bytes;
    int descriptor;
    _Atomic int failure; /* the first errno, or 0 */
} rf_spill;

/* It goes in TMPDIR if that is set, and otherwise beside the file `near`: /tmp is often memory itself. */
rf_status rf_spill_open(rf_scope *scope, const char *near, int64_t floats, rf_spill **opened);

/* The first failure to read or write. `spill` may be NULL. */
rf_status rf_spill_status(rf_scope *scope, const rf_spill *spill);
