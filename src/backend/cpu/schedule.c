/* Finds the box in which each chunk crosses a slab, and orders the chunks by a counting sort. */
#include "backend/cpu/schedule.h"

/* A plane is divided into bands of about so many rows of voxels, and a band into so many cells along u. */
enum { BAND_ROWS = 16, BAND_CELLS = 32 };
enum { TASK_CHUNKS = 256 };
/* In cells. It keeps a position on the far edge inside the last cell. */
static const float EDGE_MARGIN = 0.01F;

/* Rows that two parts of a slab share are copied twice, so a part is at least this many times as high. */
static const float LEAST_HEIGHT_OVER_OVERLAP = 2;

static const rf_plane_box EMPTY = {.low = {FLT_MAX, FLT_MAX}, .high = {-FLT_MAX, -FLT_MAX}};

static void widen(rf_plane_box *box, int n, float low, float high) {
    box->low[n] = low < box->low[n] ? low : box->low[n];
    box->high[n] = high > box->high[n] ? high : box->high[n];
}

static void join(rf_plane_box *box, const rf_plane_box *other) {
    for (int n = 0; n < 2; n++)
        widen(box, n, other->low[n], other->high[n]);
}

static int64_t plane_floats(const rf_plane_box *box) {
    rf_slab slab = {.box = *box};
    rf_slab_fit_box(&slab);
    return rf_slab_plane_floats(slab.columns, slab.rows);
}

typedef struct crossing_search {
    const rf_schedule *schedule;
    const rf_chunk *chunks;
    int64_t count;
    const rf_slab *slab;
    float k[2];        /* of the first plane and the last */
    rf_plane_box held; /* the voxels that are held, with the border's inner half */
} crossing_search;

static float clamp(float x, float low, float high) {
    const float at_most_high = x > high ? high : x;
    return x < low ? low : at_most_high;
}

/* Rounding is monotonic, so bounds that are worked out in the rays' own arithmetic hold exactly. */
static rf_chunk_crossing find_crossing(const crossing_search *p, const rf_ray_bounds *bounds) {
    if (bounds->first_plane >= p->slab->end_plane || bounds->end_plane <= p->slab->first_plane)
        return (rf_chunk_crossing){.key = -1};
    rf_plane_box box = EMPTY;
    int32_t cell[2];
    for (int n = 0; n < 2; n++) {
        for (int corner = 0; corner < 4; corner++) {
            const float slope = (corner & 1 ? bounds->high : bounds->low)[RF_TRACK_DU + n];
            widen(&box, n, fmaf(p->k[corner / 2], slope, bounds->low[n]),
                  fmaf(p->k[corner / 2], slope, bounds->high[n]));
        }
        const float first = p->held.low[n], last = p->held.high[n];
        const float cells = (float)(n ? p->schedule->bands : BAND_CELLS);
        box.low[n] = clamp(box.low[n], first, last);
        box.high[n] = clamp(box.high[n], first, last);
        cell[n] =
            (int32_t)((0.5F * (box.low[n] + box.high[n]) - first) * (cells - EDGE_MARGIN) / (last - first));
    }
    const int32_t band = cell[1];
    const int32_t along_band = band % 2 ? BAND_CELLS - 1 - cell[0] : cell[0];
    return (rf_chunk_crossing){.box = box, .key = band * BAND_CELLS + along_band};
}

static void find_crossings(void *argument, int64_t task) {
    const crossing_search *p = argument;
    for (int64_t i = task * TASK_CHUNKS; i < rf_min((task + 1) * TASK_CHUNKS, p->count); i++)
        p->schedule->crossings[i] = find_crossing(p, &p->chunks[i].bounds[p->slab->axis]);
}

void rf_schedule_make(rf_schedule *s, rf_pool *pool, const rf_chunk *chunks, int64_t count,
                      const rf_slab *slab, const int64_t size[3], int32_t planes) {
    s->bands = (int32_t)rf_min(rf_ceil_div(size[2], BAND_ROWS), RF_MOST_BANDS);
    s->largest_floats = 0;
    const int64_t top = slab->skipped[1];
    const int64_t keys = (int64_t)s->bands * BAND_CELLS;
    crossing_search p = {
        .schedule = s,
        .chunks = chunks,
        .count = count,
        .slab = slab,
        .k = {rf_plane_coordinate(slab->first_plane, planes),
              rf_plane_coordinate(slab->end_plane - 1, planes)},
        .held = {.low = {0, (float)top},
                 .high = {(float)(size[1] + RF_BORDER), (float)(top + size[2] + RF_BORDER)}}};
    rf_pool_run(pool, rf_ceil_div(count, TASK_CHUNKS), find_crossings, &p);

    int32_t starts[RF_MOST_BANDS * BAND_CELLS + 1];
    memset(starts, 0, (size_t)(keys + 1) * sizeof *starts);
    for (int band = 0; band < s->bands; band++)
        s->boxes[band] = EMPTY;
    for (const rf_chunk_crossing *c = s->crossings; c < s->crossings + count; c++)
        if (c->key >= 0) {
            starts[c->key + 1]++;
            s->largest_floats = rf_max(s->largest_floats, plane_floats(&c->box));
            join(&s->boxes[c->key / BAND_CELLS], &c->box);
        }
    for (int64_t key = 0; key < keys; key++)
        starts[key + 1] += starts[key];
    s->count = starts[keys];
    for (int32_t i = 0; i < count; i++)
        if (s->crossings[i].key >= 0)
            s->order[starts[s->crossings[i].key]++] = i;
}

int64_t rf_schedule_next(const rf_schedule *s, rf_range chunks, rf_part_size size, rf_slab *slab) {
    const rf_chunk_crossing *first = &s->crossings[s->order[chunks.first]];
    rf_plane_box *box = &slab->box;
    *box = first->box;
    int32_t band = first->key / BAND_CELLS;
    for (int64_t taken = 1; taken < chunks.count; taken++) {
        const rf_chunk_crossing *next = &s->crossings[s->order[chunks.first + taken]];
        if (next->key / BAND_CELLS != band) {
            band = next->key / BAND_CELLS;
            const float height = box->high[1] - box->low[1], overlap = box->high[1] - s->boxes[band].low[1];
            if (height * (box->high[0] - box->low[0]) >= (float)size.voxels &&
                height >= LEAST_HEIGHT_OVER_OVERLAP * overlap)
                return taken;
        }
        rf_plane_box joined = *box;
        join(&joined, &next->box);
        if (plane_floats(&joined) > size.max_floats)
            return taken;
        *box = joined;
    }
    return chunks.count;
}
