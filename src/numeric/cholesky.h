/* The Cholesky factor of a small block. */
#pragma once

#include "numeric/lane.h"

/* A pivot below this share of its diagonal element is rounding. */
#define RF_WEAK_PIVOT 1e-13

/* Overwrites the upper triangle with U, where A = U'U, but with the inverses of U's diagonal. `diagonal` is
   that of the matrix before any elimination. A weak pivot is raised, and the result is then false. */
RF_KERNEL bool rf_cholesky(double *a, int n, int64_t pitch, const double *diagonal) {
    bool sound = true;
    for (int64_t r = 0; r < n; r++) {
        double *row = a + r * pitch;
        const double least = RF_WEAK_PIVOT * diagonal[r] + 1e-200;
        if (!(row[r] > least && row[r] > 0))
            sound = false, row[r] = fabs(row[r]) + least;
        const double inverse = row[r] = 1 / sqrt(row[r]);
        for (int64_t c = r + 1; c < n; c++)
            row[c] *= inverse;
        for (int64_t q = r + 1; q < n; q++)
            for (int64_t c = q; c < n; c++)
                a[q * pitch + c] -= row[q] * row[c];
    }
    return sound;
}

/* Overwrites b with the x of U'U x = b. */
RF_KERNEL void rf_cholesky_solve(const double *u, int n, int64_t pitch, double *b) {
    for (int64_t r = 0; r < n; r++) {
        b[r] *= u[r * pitch + r];
        for (int64_t c = r + 1; c < n; c++)
            b[c] -= u[r * pitch + c] * b[r];
    }
    for (int64_t r = n - 1; r >= 0; r--) {
        for (int64_t c = r + 1; c < n; c++)
            b[r] -= u[r * pitch + c] * b[c];
        b[r] *= u[r * pitch + r];
    }
}
