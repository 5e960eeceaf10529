#include "numeric/quantile.h"

#include <math.h>
#include <stdlib.h>

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double rf_quantile(double *values, int64_t count, double share) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[kept++] = values[i] + 0.0;
    qsort(values, (size_t)kept, sizeof *values, by_value);
    return kept ? values[(int64_t)(share * (double)(kept - 1) + 0.5)] : NAN;
}
