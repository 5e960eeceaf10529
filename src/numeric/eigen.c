/* Cyclic Jacobi rotations: a fixed order of basic operations, and accurate small eigenvalues. */
#include "numeric/eigen.h"

#include <math.h>
#include <stdbool.h>

static void rotate(double *a, double *b, int n, long stride, double cosine, double sine) {
    for (long i = 0; i < n * stride; i += stride) {
        const double first = a[i], second = b[i];
        a[i] = cosine * first - sine * second;
        b[i] = sine * first + cosine * second;
    }
}

/* Clears element (p, q), unless it is already too small to change an eigenvalue. */
static bool annihilate(int n, double *matrix, double *vectors, long p, long q) {
    const double off = matrix[p * n + q], pp = matrix[p * n + p], qq = matrix[q * n + q];
    if (!(fabs(off) > 1e-17 * sqrt(fabs(pp)) * sqrt(fabs(qq))))
        return false;
    const double cotangent = (qq - pp) / (2 * off);
    const double tangent = copysign(1, cotangent) / (fabs(cotangent) + sqrt(cotangent * cotangent + 1));
    const double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine;
    rotate(matrix + p * n, matrix + q * n, n, 1, cosine, sine);
    rotate(matrix + p, matrix + q, n, n, cosine, sine);
    rotate(vectors + p * n, vectors + q * n, n, 1, cosine, sine);
    matrix[p * n + q] = matrix[q * n + p] = 0;
    return true;
}

static void swap(double *a, double *b) {
    const double kept = *a;
    *a = *b;
    *b = kept;
}

void rf_eigen_symmetric(int n, double *matrix, double *values, double *vectors) {
    for (int i = 0; i < n * n; i++)
        vectors[i] = i % (n + 1) == 0;
    bool moved = true;
    for (int sweep = 0; moved && sweep < 50; sweep++) {
        moved = false;
        for (int p = 0; p < n; p++)
            for (int q = p + 1; q < n; q++)
                moved |= annihilate(n, matrix, vectors, p, q);
    }
    for (int i = 0; i < n; i++) {
        values[i] = matrix[i * n + i];
        for (int j = i; j > 0 && values[j] < values[j - 1]; j--) {
            swap(&values[j], &values[j - 1]);
            for (int k = 0; k < n; k++)
                swap(&vectors[j * n + k], &vectors[(j - 1) * n + k]);
        }
    }
}
