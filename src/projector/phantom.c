#include "projector/phantom.h"

#include "base/size.h"
#include "numeric/philox.h"

static const double WIDTH = 128;
enum { PARTS = 25 };

/* In units of the box's half-width, along (z, y, x). */
typedef struct part {
    double centre[3], radius[3], value;
} part;

static part part_number(int number) {
    if (number == 0)
        return (part){{0, 0, 0}, {0.78, 0.66, 0.86}, 0.01};
    part p = {.value = number % 4 ? 0.02 : -0.005};
    for (uint32_t axis = 0; axis < 3; axis++) {
        double uniform[2];
        rf_uniform_pair(1895, (uint64_t)number, axis, uniform);
        p.centre[axis] = 0.84 * (uniform[0] - 0.5);
        p.radius[axis] = 0.06 + 0.16 * uniform[1];
    }
    return p;
}

void rf_phantom_grid(const int64_t shape[3], rf_grid *grid) {
    const double spacing[3] = {WIDTH / (double)shape[2], WIDTH / (double)shape[1], WIDTH / (double)shape[0]};
    rf_grid_centred(shape, spacing, grid);
}

/* The squared distance of a voxel from the part's centre along one axis, in radii. */
static double square_along(const part *p, const int64_t shape[3], int axis, int64_t index) {
    const double distance =
        ((double)(2 * index + 1) / (double)shape[axis] - 1 - p->centre[axis]) / p->radius[axis];
    return distance * distance;
}

static void add_part(const part *p, const int64_t shape[3], float *volume) {
    /* The edge fades over a fixed 0.04 half-widths, so that every resolution samples the same object. */
    const double sharpness = (p->radius[0] + p->radius[1] + p->radius[2]) / (3 * 2 * 0.04);
    for (int64_t z = 0; z < shape[0]; z++)
        for (int64_t y = 0; y < shape[1]; y++) {
            const double room = 1 - square_along(p, shape, 0, z) - square_along(p, shape, 1, y);
            float *row = volume + (z * shape[1] + y) * shape[2];
            for (int64_t x = 0; room > 0 && x < shape[2]; x++) {
                const double t = vd_clamp((room - square_along(p, shape, 2, x)) * sharpness, 0, 1);
                row[x] = (float)vd_max(row[x] + p->value * (t * t * (3 - 2 * t)), 0);
            }
        }
}

void rf_phantom_fill(const int64_t shape[3], float *volume) {
    memset(volume, 0, (size_t)rf_size_product(shape, 3) * sizeof *volume);
    for (int number = 0; number < PARTS; number++) {
        const part p = part_number(number);
        add_part(&p, shape, volume);
    }
}
