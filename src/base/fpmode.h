/* A host program may have changed the rounding mode, set subnormals to flush, or unmasked traps. Every public
   call that computes runs between these two, and reads its inputs from memory after the first. */
#pragma once

#include <fenv.h>

static inline fenv_t rf_fp_enter(void) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void rf_fp_leave(const fenv_t *callers) {
    fesetenv(callers);
}
