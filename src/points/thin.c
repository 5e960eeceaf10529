#include "points/thin.h"

#include "base/size.h"
#include "numeric/lane.h"

typedef struct cube {
    int64_t place[3];
    double sum[3], count;
} cube;

/* A table that is at most half full, and the places that are worked out ahead of their use. */
enum { AHEAD = 64 };

static int table_bits(int64_t count) {
    int bits = 4;
    while (1LL << bits < 2 * count)
        bits++;
    return bits;
}

int64_t rf_thin_bytes(int64_t count) {
    return count * (int64_t)sizeof(cube) + ((int64_t)sizeof(uint32_t) << table_bits(count));
}

/* Past 2^53 every double is whole, and its bits serve as its place. */
RF_KERNEL int64_t place_of(double x) {
    if (!(fabs(x) < 0x1p53))
        return (int64_t)(vd_bits(x) ^ (x < 0 ? 0x4000000000000000U : 0));
    return (int64_t)x - (x < (double)(int64_t)x);
}

int64_t rf_thin(double *points, uint32_t *list, int64_t count, double voxel, void *work) {
    const int bits = table_bits(count);
    uint32_t *table = memset(work, 0, sizeof *table << bits); /* a cube's number from 1, or 0 */
    cube *cubes = (cube *)(table + (1LL << bits));
    uint32_t used = 0;
    for (int64_t first = 0; first < count; first += AHEAD) {
        const int length = (int)rf_min(AHEAD, count - first);
        int64_t places[AHEAD][3];
        uint64_t slots[AHEAD];
        /* A ring's points lie a power of two apart, and would push each other out of the cache. */
        double own[AHEAD][3];
        for (int i = 0; i < length; i++)
            memcpy(own[i], points + 4L * list[first + i], sizeof *own);
        for (int i = 0; i < length; i++) {
            uint64_t hash = 0;
            RF_UNROLL
            for (int axis = 0; axis < 3; axis++) {
                places[i][axis] = place_of(own[i][axis] / voxel);
                hash = ((hash ^ hash >> 32) + (uint64_t)places[i][axis]) * 0x9E3779B97F4A7C15U;
            }
            RF_PREFETCH(table + (slots[i] = hash >> (64 - bits)));
        }
        for (int i = 0; i < length; i++) {
            uint64_t slot = slots[i];
            while (table[slot] && memcmp(cubes[table[slot] - 1].place, places[i], sizeof *places) != 0)
                slot = (slot + 1) & ((1ULL << bits) - 1);
            const double *p = own[i];
            if (table[slot]) {
                cube *c = &cubes[table[slot] - 1];
                c->sum[0] += p[0], c->sum[1] += p[1], c->sum[2] += p[2], c->count++;
            } else {
                cubes[used] = (cube){{places[i][0], places[i][1], places[i][2]}, {p[0], p[1], p[2]}, 1};
                list[used] = list[first + i];
                table[slot] = ++used;
            }
        }
    }
    for (int64_t i = 0; i < used; i++)
        for (int axis = 0; axis < 3; axis++)
            points[4L * list[i] + axis] = cubes[i].sum[axis] / cubes[i].count;
    return used;
}
