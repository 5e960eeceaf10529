/* Copies a volume into the stack of an aligned scan, and back. */
#pragma once

#include "projector/aligned.h"

/* Transposes a square of RF_CHUNK_SLICES lines. */
RF_KERNEL void rf_transpose_square(const float *from, float *to) {
    int32_t offsets[RF_F_LANES];
    for (int lane = 0; lane < RF_F_LANES; lane++)
        offsets[lane] = lane * RF_CHUNK_SLICES;
    for (long i = 0; i < RF_CHUNK_SLICES; i += RF_F_LANES)
        for (long j = 0; j < RF_CHUNK_SLICES; j += 4) {
            vf transposed[4];
            vf_load_quads(from + i * RF_CHUNK_SLICES + j, offsets, transposed);
            for (long n = 0; n < 4; n++)
                vf_store(to + (j + n) * RF_CHUNK_SLICES + i, transposed[n]);
        }
}

/* Over (chunk, y and run of x, depth): from the volume to a zeroed stack, or back. A run is a cache line. */
RF_KERNEL void rf_restack(const rf_aligned_arguments *a, rf_site s, bool back) {
    const int32_t runs = (int32_t)rf_ceil_div(a->size[0], RF_CHUNK_SLICES);
    const int32_t x = (int32_t)s.row % runs * RF_CHUNK_SLICES;
    const int32_t y = (int32_t)s.row / runs;
    const int32_t z = (int32_t)(s.group * RF_CHUNK_SLICES + s.column);
    const int64_t count = rf_min(RF_CHUNK_SLICES, a->size[0] - x);
    const int64_t slices = rf_min(s.count, a->size[2] - z);
    const int64_t stride = a->volume.strides[a->volume.rank - 1];
    float *at = rf_stack_at(a, s.group, y, x) + s.column;
    float square[RF_ALIGNED_SITE_VALUES];
    const bool transposed = slices == RF_CHUNK_SLICES && count == RF_CHUNK_SLICES &&
                            a->volume.type == RF_F32 && stride == sizeof(float);
    if (transposed && back)
        rf_transpose_square(at, square);
    for (int64_t n = 0; n < slices; n++) {
        char *row = rf_array_at(&a->volume, ((z + n) * a->size[1] + y) * a->size[0] + x);
        if (transposed)
            RF_COPY(float, back ? (void *)row : square + n * RF_CHUNK_SLICES,
                    back ? square + n * RF_CHUNK_SLICES : (void *)row, RF_CHUNK_SLICES);
        else if (back && a->volume.type != RF_F32)
            for (int64_t i = 0; i < count; i++)
                rf_store_value(row + i * stride, a->volume.type, at[i * RF_CHUNK_SLICES + n]);
        else
            for (int64_t i = 0; i < count; i++)
                RF_COPY(float, back ? (void *)(row + i * stride) : &at[i * RF_CHUNK_SLICES + n],
                        back ? (void *)&at[i * RF_CHUNK_SLICES + n] : row + i * stride, 1);
    }
    if (transposed && !back)
        rf_transpose_square(square, at);
}

RF_KERNEL void rf_map_stack(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    (void)terms;
    rf_restack(a, s, false);
}

RF_KERNEL void rf_map_unstack(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    (void)terms;
    rf_restack(a, s, true);
}
