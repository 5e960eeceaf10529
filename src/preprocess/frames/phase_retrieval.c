/* By alternating directions (Peaceman and Rachford, J. SIAM 3, 1955). The operator is H + V, where each half
   acts along one axis, and each step solves one of them plus a shift. Those are tridiagonal systems, so the
   image needs no padding. */
#include "preprocess/frames/phase_retrieval.h"

#include "base/size.h"
#include "numeric/trig.h"

#include <math.h>
#include <string.h>

/* A photon's wavelength in mm, times its energy in keV. */
static const double WAVELENGTH_MM_KEV = 1.23984198e-6;
/* Of one shift to the next. With shifts that span the halves' eigenvalues, the error falls to under 1e-4. */
static const double SHIFT_RATIO = 2;
/* A task solves so many lines side by side, as each alone is one chain of dependent steps. */
enum { ROWS_A_TASK = 8, COLUMNS_A_TASK = 256 };

double rf_paganin_length(double energy_kev, double distance, double delta_over_beta) {
    return sqrt(delta_over_beta * WAVELENGTH_MM_KEV / energy_kev * distance / (4 * RF_PI));
}

int64_t rf_phase_filter_work(const rf_phase_filter *filter) {
    return 3 * filter->rows * filter->columns + rf_max(filter->rows, filter->columns);
}

/* One half of the operator: 1/2 - coupling (the second difference along its lines). */
typedef struct half_operator {
    int64_t length, step, lines, line_step, lines_a_task;
    double coupling;
} half_operator;

typedef struct half_step {
    half_operator half;
    double shift_sum; /* of this step's shift and the next one's */
    const double *image, *inverse_pivots;
    double *right_side, *solution;
} half_step;

static void factorise(half_operator half, double shift, double *inverse_pivots) {
    for (int64_t i = 0; i < half.length; i++) {
        const int neighbours = (i > 0) + (i + 1 < half.length);
        const double eliminated = i ? half.coupling * half.coupling * inverse_pivots[i - 1] : 0;
        inverse_pivots[i] = 1 / (shift + 0.5 + neighbours * half.coupling - eliminated);
    }
}

/* Solves some lines, and makes the next step's right side: (next shift - this half) solution + image. */
static void solve_lines(void *argument, int64_t task) {
    const half_step *s = argument;
    const half_operator half = s->half;
    const int64_t first = task * half.lines_a_task, end = rf_min(first + half.lines_a_task, half.lines);
    double *x = s->solution;
    for (int64_t i = 0; i < half.length; i++)
        for (int64_t line = first; line < end; line++) {
            const int64_t at = line * half.line_step + i * half.step;
            const double carried = i ? half.coupling * x[at - half.step] : 0;
            x[at] = (s->right_side[at] + carried) * s->inverse_pivots[i];
        }
    for (int64_t i = half.length - 1; i >= 0; i--)
        for (int64_t line = first; line < end; line++) {
            const int64_t at = line * half.line_step + i * half.step;
            if (i + 1 < half.length)
                x[at] += half.coupling * s->inverse_pivots[i] * x[at + half.step];
            s->right_side[at] = s->shift_sum * x[at] - s->right_side[at] + s->image[at];
        }
}

/* From the left, or at the start of a row from the right. A row with no value takes the last one's, or air.
 */
static void fill_gaps(const rf_phase_filter *filter, double *image) {
    for (int64_t row = 0; row < filter->rows; row++) {
        double *values = image + row * filter->columns;
        int64_t known = 0;
        while (known < filter->columns && isnan(values[known]))
            known++;
        for (int64_t i = 0; i < filter->columns; i++) {
            if (known == filter->columns)
                values[i] = row ? values[i - filter->columns] : 1;
            else if (isnan(values[i]))
                values[i] = values[known];
            else
                known = i;
        }
    }
}

void rf_retrieve_phase(const rf_phase_filter *filter, rf_pool *pool, double *work) {
    const int64_t rows = filter->rows, columns = filter->columns, pixels = rows * columns;
    const half_operator halves[2] = {{.length = columns,
                                      .step = 1,
                                      .lines = rows,
                                      .line_step = columns,
                                      .lines_a_task = ROWS_A_TASK,
                                      .coupling = filter->column_length * filter->column_length},
                                     {.length = rows,
                                      .step = columns,
                                      .lines = columns,
                                      .line_step = 1,
                                      .lines_a_task = COLUMNS_A_TASK,
                                      .coupling = filter->row_length * filter->row_length}};
    fill_gaps(filter, work);
    double *image = work + pixels, *right_side = image + pixels, *inverse_pivots = right_side + pixels;
    memcpy(image, work, (size_t)pixels * sizeof *work);
    memcpy(right_side, work, (size_t)pixels * sizeof *work);
    half_step step = {
        .image = image, .inverse_pivots = inverse_pivots, .right_side = right_side, .solution = work};

    /* The first shift is the least eigenvalue, so a constant image is solved exactly. */
    const double highest =
        0.5 + 4 * (halves[0].coupling > halves[1].coupling ? halves[0].coupling : halves[1].coupling);
    double shift = 0.5;
    while (shift < SHIFT_RATIO * highest) {
        for (int axis = 0; axis < 2; axis++) {
            step.half = halves[axis];
            step.shift_sum = shift + (axis ? SHIFT_RATIO * shift : shift);
            factorise(step.half, shift, inverse_pivots);
            rf_pool_run(pool, (step.half.lines + step.half.lines_a_task - 1) / step.half.lines_a_task,
                        solve_lines, &step);
        }
        shift *= SHIFT_RATIO;
    }
}
