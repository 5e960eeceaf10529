/* A map kernel is a function that is applied all over a domain of (group, row, column). It handles one site
   at a time, and each back end has a driver that does the looping. A site is `count` adjacent columns of one
   row: at most the kernel's `width` on a CPU, and one on a GPU. The terms that a kernel returns are summed
   over each group in the order of tree.h. Lanes past `count` are ignored. */
#pragma once

#include "base/array.h"
#include "base/size.h"
#include "numeric/lane.h"

typedef struct rf_site {
    int64_t group, row, column;
    int64_t index; /* in C order, over the whole domain */
    int count;
} rf_site;

/* The most columns of a site that a kernel loops over itself. A CPU can overlap the passes of a short loop,
   but not those of one long formula, so such a kernel takes a run through several loops in turn. */
#ifdef RF_FOR_DEVICE
enum { RF_RUN = 1 };
#else
enum { RF_RUN = 128 };
#endif

/* The lanes from `low` up to `high`; the others read as 0, and their memory is not touched. */
RF_KERNEL vd vd_load_lanes(const float *base, int64_t index, int low, int high) {
    if (low <= 0 && high >= RF_D_LANES)
        return vd_load_floats(base + index);
    float lanes[RF_D_LANES] = {0};
    for (int i = low; i < high && i < RF_D_LANES; i++)
        lanes[i] = base[index + i];
    return vd_load_floats(lanes);
}

RF_KERNEL vd rf_site_load(const float *base, rf_site s) {
    return vd_load_lanes(base, s.index, 0, s.count);
}

RF_KERNEL void rf_site_store(float *base, rf_site s, vd x) {
    float lanes[RF_D_LANES];
    vd_store_floats(s.count == RF_D_LANES ? base + s.index : lanes, x);
    for (int i = 0; s.count < RF_D_LANES && i < s.count; i++)
        base[s.index + i] = lanes[i];
}

RF_KERNEL vf vf_load_first(const float *from, int count) {
    float lanes[RF_F_LANES] = {0};
    for (int i = 0; count < RF_F_LANES && i < count; i++)
        lanes[i] = from[i];
    return vf_load(count < RF_F_LANES ? lanes : from);
}

RF_KERNEL void vf_store_first(float *to, int count, vf x) {
    float lanes[RF_F_LANES];
    vf_store(count < RF_F_LANES ? lanes : to, x);
    for (int i = 0; count < RF_F_LANES && i < count; i++)
        to[i] = lanes[i];
}

RF_ROUTINE vd rf_load_any(const char *at, rf_type type, int64_t stride, int count) {
    if (stride == 0)
        return vd_set(rf_load_value(at, type));
    /* A mask is mostly ones, so that case is tested first. */
    bool ones = type == RF_U8 && stride == 1 && count == RF_D_LANES;
    for (int i = 0; ones && i < RF_D_LANES; i++)
        ones = at[i] == 1;
    if (ones)
        return vd_set(1);
    double lanes[RF_D_LANES] = {0};
    for (int i = 0; i < count && i < RF_D_LANES; i++)
        lanes[i] = rf_load_value(at + i * stride, type);
    return vd_load(lanes);
}

RF_ROUTINE void rf_store_any(char *at, rf_type type, int64_t stride, int count, vd x) {
    double lanes[RF_D_LANES];
    vd_store(lanes, x);
    for (int i = 0; i < count && i < RF_D_LANES; i++)
        rf_store_value(at + i * stride, type, lanes[i]);
}

/* Loads from an array that rf_array_broadcast gave, of any type. The elements must lie within one of its
 * rows. */
RF_KERNEL vd rf_broadcast_load(const rf_array *array, int64_t index, int count, double otherwise) {
    if (!rf_array_given(array))
        return vd_set(otherwise);
    const char *at = rf_array_at(array, index);
    const int64_t stride = array->strides[array->rank - 1];
    if (array->type == RF_F32 && stride == sizeof(float) && count == RF_D_LANES)
        return vd_load_floats((const float *)at);
    return rf_load_any(at, array->type, stride, count);
}

/* The same for a run. It writes whole vectors. */
RF_KERNEL void rf_broadcast_load_run(const rf_array *array, int64_t index, int count, double otherwise,
                                     double to[RF_RUN]) {
    if (!rf_array_given(array) || array->strides[array->rank - 1] == 0) {
        const vd all = rf_broadcast_load(array, index, 1, otherwise);
        for (int i = 0; i < count; i += RF_D_LANES)
            vd_store(to + i, all);
        return;
    }
    const char *at = rf_array_at(array, index);
    const int64_t stride = array->strides[array->rank - 1];
    int done = 0;
    if (array->type == RF_F32 && stride == sizeof(float))
        for (; done + RF_D_LANES <= count; done += RF_D_LANES)
            vd_store(to + done, vd_load_floats((const float *)at + done));
    if (array->type == RF_U8 && stride == 1)
        for (; done < count / RF_D_LANES * RF_D_LANES; done++)
            to[done] = ((const uint8_t *)at)[done];
    for (; done < count; done += RF_D_LANES)
        vd_store(to + done,
                 rf_load_any(at + done * stride, array->type, stride, (int)rf_min(count - done, RF_D_LANES)));
}

/* The vector of a run that starts at its column i. */
RF_KERNEL rf_site rf_site_in_run(rf_site run, int i) {
    run.column += i;
    run.index += i;
    run.count = (int)rf_min(run.count - i, RF_D_LANES);
    return run;
}

RF_KERNEL void rf_broadcast_store(const rf_array *array, int64_t index, int count, vd x) {
    char *at = rf_array_at(array, index);
    const int64_t stride = array->strides[array->rank - 1];
    if (array->type == RF_F32 && stride == sizeof(float) && count == RF_D_LANES &&
        !md_any(md_not(vd_eq(x, x))))
        vd_store_floats((float *)at, x);
    else
        rf_store_any(at, array->type, stride, count, x);
}

RF_KERNEL vd rf_site_columns(rf_site s) {
    return vd_lane_numbers() + (double)s.column;
}
