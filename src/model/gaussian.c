#include "model/gaussian.h"

#include "numeric/exp_log.h"

/* In standard deviations. The tails beyond hold 6e-5 of a Gaussian. */
static const double CUT_OFF = 4;
/* In pixels. The samples of a narrower Gaussian have too small a variance: a tenth of the true one at 0.3. */
static const double WELL_SAMPLED = 1;
enum { BISECTIONS = 50 };

int64_t rf_gaussian_halo(double sigma) {
    return (int64_t)(CUT_OFF * vd_max(sigma, WELL_SAMPLED) + 0.5);
}

static double sample(int64_t distance, double width) {
    const double x = (double)distance / width;
    return rf_exp(-0.5 * x * x);
}

typedef struct moments {
    double sum, variance, fourth_moment;
} moments;

static moments moments_of(double width, int64_t halo) {
    double sum = 1, squares = 0, fourth_powers = 0;
    for (int64_t k = 1; k <= halo; k++) {
        const double both_sides = 2 * sample(k, width);
        sum += both_sides;
        squares += both_sides * (double)(k * k);
        fourth_powers += both_sides * (double)(k * k) * (double)(k * k);
    }
    return (moments){.sum = sum, .variance = squares / sum, .fourth_moment = fourth_powers / sum};
}

/* The width of the Gaussian whose samples have this standard deviation. */
static double width_to_sample(double sigma) {
    if (sigma >= WELL_SAMPLED)
        return sigma;
    double low = 0, high = WELL_SAMPLED;
    for (int i = 0; i < BISECTIONS; i++) {
        const double middle = 0.5 * (low + high);
        if (moments_of(middle, rf_gaussian_halo(sigma)).variance < sigma * sigma)
            low = middle;
        else
            high = middle;
    }
    return high;
}

void rf_gaussian_weights(double sigma, double *weights) {
    const double width = width_to_sample(sigma);
    const double sum = moments_of(width, rf_gaussian_halo(sigma)).sum;
    for (int64_t k = 0; k <= rf_gaussian_halo(sigma); k++)
        weights[k] = sample(k, width) / sum;
}

/* By the width, a weight w changes as w (k^2 - variance) / width^3, and the variance as the variance of k^2
   over the same. A narrow kernel's width follows from its variance. */
void rf_gaussian_weight_slopes(double sigma, double *slopes) {
    const moments m = moments_of(width_to_sample(sigma), rf_gaussian_halo(sigma));
    const double variance_of_squares = m.fourth_moment - m.variance * m.variance;
    double factor = variance_of_squares > 0 ? 2 * sigma / variance_of_squares : 0;
    if (sigma >= WELL_SAMPLED)
        factor = 1 / (sigma * sigma * sigma);
    rf_gaussian_weights(sigma, slopes);
    for (int64_t k = 0; k <= rf_gaussian_halo(sigma); k++)
        slopes[k] *= factor * ((double)(k * k) - m.variance);
}
