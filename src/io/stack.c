#include "io/stack.h"

#include "base/alloc.h"
#include "base/array.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { BLOCK_VALUES = 1 << 18 };

/* Data Exchange names a stack's axes, as in "theta:y:x". */
static rf_status read_axes(rf_scope *scope, rf_stack *stack) {
    const char *axes;
    RF_TRY(rf_hdf_text(scope, &stack->set, "axes", &axes));
    if (!axes)
        return RF_OK;
    const int missing = 3 - stack->set.rank;
    int count = missing, seen = missing;
    for (const char *word = axes; *(word += strspn(word, ":, ")) && count <= 3; count++) {
        const size_t length = strcspn(word, ":, ");
        const int place = length == 1 && (*word | ' ') == 'x'   ? 2
                          : length == 1 && (*word | ' ') == 'y' ? 1
                                                                : 0;
        stack->place[count % 3] = place;
        seen |= 1 << place;
        word += length;
    }
    if (count == 3 && seen == 7)
        return RF_OK;
    return RF_REFUSE(scope->error,
                     "%s: the attribute axes is \"%.100s\", but must name each axis once, in the manner of "
                     "\"theta:y:x\" or \"z:y:x\"",
                     stack->set.name, axes);
}

rf_status rf_stack_find(rf_scope *scope, rf_hdf_file file, const char *path, rf_stack *stack) {
    *stack = (rf_stack){.place = {0, 1, 2}};
    const rf_set *set = &stack->set;
    RF_TRY(rf_hdf_find(scope, file, path, &stack->set));
    if (!rf_stack_given(stack))
        return RF_OK;
    if ((set->rank != 2 && set->rank != 3) || rf_size_product(set->shape, set->rank) == 0)
        return RF_REFUSE(scope->error, "%s has the shape %s, but must be an image or a stack of images",
                         set->name, rf_shape_label(set->shape, set->rank).text);
    RF_TRY(read_axes(scope, stack));
    for (int i = 0, own = set->rank - 3; i < 3; i++, own++)
        stack->shape[stack->place[i]] = own < 0 ? 1 : set->shape[own];
    return RF_OK;
}

/* Along the file's axes. */
typedef struct box {
    hsize_t start[3], count[3];
} box;

static int64_t chunk_of(const rf_stack *stack, hsize_t chunk[3]) {
    RF_HANDLE layout = H5Dget_create_plist(stack->set.id);
    chunk[0] = chunk[1] = chunk[2] = 1;
    if (H5Pget_layout(layout) == H5D_CHUNKED)
        H5Pget_chunk(layout, stack->set.rank, chunk + 3 - stack->set.rank);
    return (int64_t)(chunk[0] * chunk[1] * chunk[2]);
}

/* Whole chunks, so that none is decompressed twice. Returns the count of values. */
static int64_t block_of(const rf_stack *stack, hsize_t block[3]) {
    int64_t values = chunk_of(stack, block);
    for (int i = 2; i >= 0; i--) {
        const int64_t chunk = (int64_t)block[i];
        block[i] = (hsize_t)rf_min(chunk * rf_max(BLOCK_VALUES / values, 1), stack->shape[stack->place[i]]);
        values = values / chunk * (int64_t)block[i];
    }
    return values;
}

static bool reads_in_place(const rf_stack *stack) {
    const bool exact = stack->set.bytes <= (stack->set.kind == 'f' ? 4 : 2);
    return exact && stack->place[0] == 0 && stack->place[1] == 1;
}

/* A stack for as many of the file's whole frames as are best read together. */
static rf_stack piece_of(const rf_stack *stack) {
    const int64_t *stored = stack->bin ? stack->stored : stack->shape;
    rf_stack piece = {
        stack->set, {1, stored[1], stored[2]}, {stack->place[0], stack->place[1], stack->place[2]}};
    hsize_t chunk[3];
    for (int i = 0; !stack->read_frame && i < 3; i++)
        if (stack->place[i] == 0 && chunk_of(stack, chunk))
            piece.shape[0] = rf_min((int64_t)chunk[i], stored[0]);
    return piece;
}

int64_t rf_stack_reading_bytes(const rf_stack *stack) {
    if (!rf_stack_given(stack))
        return 0;
    rf_stack piece = piece_of(stack);
    const int64_t piece_bytes = rf_size_mul(
        rf_stack_count(&piece), stack->read_frame ? sizeof(float) + sizeof(double) : sizeof(float));
    if (stack->read_frame)
        return piece_bytes;
    hsize_t sides[3];
    const int64_t chunk_bytes = 2 * chunk_of(stack, sides) * stack->set.bytes; /* packed and unpacked */
    if (stack->bin)
        return rf_size_add(piece_bytes, chunk_bytes + block_of(&piece, sides) * (int64_t)sizeof(double));
    return chunk_bytes + (reads_in_place(stack) ? 0 : block_of(stack, sides) * (int64_t)sizeof(double));
}

/* The stack starts at the file's frame `first`. */
static bool read_box(rf_stack *stack, int64_t first, const box *b, double *buffer) {
    hsize_t start[3];
    for (int i = 0; i < 3; i++)
        start[i] = b->start[i] + (hsize_t)(stack->place[i] == 0 ? first : 0);
    const int skipped = 3 - stack->set.rank;
    RF_HANDLE in_file = H5Dget_space(stack->set.id),
              in_memory = H5Screate_simple(stack->set.rank, b->count + skipped, NULL);
    if (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start + skipped, NULL, b->count + skipped, NULL) < 0 ||
        H5Dread(stack->set.id, H5T_NATIVE_DOUBLE, in_memory, in_file, H5P_DEFAULT, buffer) < 0)
        return false;
    const int64_t strides[3] = {stack->shape[1] * stack->shape[2], stack->shape[2], 1};
    const int64_t step[3] = {strides[stack->place[0]], strides[stack->place[1]], strides[stack->place[2]]};
    for (int64_t i = (int64_t)b->start[0]; i < (int64_t)(b->start[0] + b->count[0]); i++)
        for (int64_t j = (int64_t)b->start[1]; j < (int64_t)(b->start[1] + b->count[1]); j++)
            for (int64_t k = (int64_t)b->start[2]; k < (int64_t)(b->start[2] + b->count[2]); k++)
                rf_stack_put(stack, i * step[0] + j * step[1] + k * step[2], *buffer++);
    return true;
}

static rf_status read_blocks(rf_scope *scope, rf_stack *stack, int64_t first) {
    hsize_t block[3];
    double *buffer = rf_alloc(block_of(stack, block), sizeof *buffer);
    if (!buffer)
        return RF_OUT_OF_MEMORY(scope->error, "a file's chunks");
    int64_t blocks[3];
    for (int i = 0; i < 3; i++)
        blocks[i] = rf_ceil_div(stack->shape[stack->place[i]], (int64_t)block[i]);
    bool read = true;
    for (int64_t n = 0; read && n < rf_size_product(blocks, 3); n++) {
        const int64_t at[3] = {n / (blocks[1] * blocks[2]), n / blocks[2] % blocks[1], n % blocks[2]};
        box b;
        for (int i = 0; i < 3; i++) {
            b.start[i] = (hsize_t)at[i] * block[i];
            b.count[i] =
                (hsize_t)rf_min((int64_t)block[i], stack->shape[stack->place[i]] - (int64_t)b.start[i]);
        }
        read = read_box(stack, first, &b, buffer);
    }
    free(buffer);
    return read ? RF_OK
                : RF_REFUSE(scope->error, "%s: cannot read it; the file is cut short or damaged",
                            stack->set.name);
}

/* A bin with a saturated pixel in it becomes NaN, and so is masked. */
static void bin_frame(const rf_stack *stack, const float *frame, float *to) {
    const int64_t bin = stack->bin, pitch = stack->stored[2];
    if (stack->binning == RF_BIN_NONE) {
        memcpy(to, frame, (size_t)(stack->shape[1] * pitch) * sizeof *to);
        return;
    }
    const double saturation = bin > 1 && stack->binning == RF_BIN_SUM ? rf_stack_saturation(stack) : INFINITY;
    for (int64_t row = 0; row < stack->shape[1]; row++)
        for (int64_t column = 0; column < stack->shape[2]; column++) {
            const float *first =
                frame + (stack->corner[0] + row * bin) * pitch + stack->corner[1] + column * bin;
            double sum = 0, least = *first;
            for (int64_t down = 0; down < bin; down++)
                for (const float *x = first + down * pitch; x < first + down * pitch + bin; x++) {
                    sum += *x < saturation ? *x : NAN;
                    least = *x < least ? *x : least;
                }
            *to++ = (float)(stack->binning == RF_BIN_LEAST  ? least
                            : stack->binning == RF_BIN_MEAN ? sum / (double)(bin * bin)
                                                            : sum);
        }
}

/* With a store, `values` has room for one frame, which goes there and into the digest. */
static rf_status read_frames(rf_scope *scope, rf_stack *stack, rf_sha *sha, const rf_store *store) {
    rf_stack piece = piece_of(stack);
    const int64_t group = piece.shape[0], pixels = stack->shape[1] * stack->shape[2];
    float *buffer = stack->bin ? rf_alloc(rf_stack_count(&piece), sizeof *buffer) : NULL;
    rf_status status = buffer || !stack->bin ? RF_OK : RF_OUT_OF_MEMORY(scope->error, "a file's frames");
    for (int64_t i = 0, loaded = -1; status == RF_OK && i < stack->shape[0]; i++) {
        const int64_t frame = stack->frames ? stack->frames[i] : i, first = frame / group * group;
        float *to = stack->values + (store ? 0 : i * pixels);
        piece.values = buffer ? buffer : to;
        piece.shape[0] = buffer ? rf_min(group, stack->stored[0] - first) : 1;
        piece.origin = first * piece.shape[1] * piece.shape[2];
        if (first != loaded)
            status = stack->read_frame ? stack->read_frame(scope, stack, frame, &piece)
                                       : read_blocks(scope, &piece, first);
        loaded = first;
        if (buffer && status == RF_OK)
            bin_frame(stack, buffer + (frame - first) * piece.shape[1] * piece.shape[2], to);
        if (store && status == RF_OK) {
            rf_sha_add(sha, to, (size_t)pixels * sizeof *to);
            rf_store_write(store, i * pixels, pixels, to);
            status = rf_scope_progress(scope, 0);
        }
    }
    stack->residue = piece.residue;
    free(buffer);
    return status;
}

/* HDF5 widens integers slowly. So they are read as they are into the end of the array, and widened from its
   start, which never overtakes them. */
static rf_status read_in_place(rf_scope *scope, rf_stack *stack) {
    const bool whole = stack->set.kind != 'f', sign = stack->set.kind == 'i';
    const int64_t count = rf_stack_count(stack), item = whole ? stack->set.bytes : 4;
    const hid_t type = !whole      ? H5T_NATIVE_FLOAT
                       : item == 1 ? (sign ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8)
                                   : (sign ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16);
    char *numbers = (char *)stack->values + count * (4 - item), run[8192];
    if (H5Dread(stack->set.id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers) < 0)
        return rf_hdf_unreadable(scope, stack->set.name);
    for (int64_t first = 0, length; whole && first < count; first += length) {
        length = rf_min(count - first, (int64_t)sizeof run / item);
        rf_stack_put_run(stack, first, memcpy(run, numbers + first * item, (size_t)(length * item)), length);
    }
    return RF_OK;
}

rf_status rf_stack_read(rf_scope *scope, rf_stack *stack) {
    if (!rf_stack_given(stack))
        return RF_OK;
    RF_TRY(stack->read_frame ? RF_OK : rf_hdf_check_values(scope, &stack->set));
    RF_NEED(stack->values = rf_scope_alloc(scope, rf_stack_count(stack), sizeof(float), stack->set.name));
    if (stack->read_frame || stack->bin)
        return read_frames(scope, stack, NULL, NULL);
    return reads_in_place(stack) ? read_in_place(scope, stack) : read_blocks(scope, stack, 0);
}

void rf_stack_digest(rf_sha *sha, const char *name, const rf_stack *stack) {
    if (!stack->values)
        return;
    rf_sha_heading(sha, name, 'f', sizeof(float), 3, stack->shape);
    rf_sha_add(sha, stack->values, (size_t)rf_stack_count(stack) * sizeof(float));
    rf_sha_add(sha, &stack->residue, sizeof stack->residue);
}

static void start_narrowing(rf_stack *stack) {
    if (!stack->bin)
        memcpy(stack->stored, stack->shape, sizeof stack->stored);
    stack->bin = rf_max(stack->bin, 1);
}

int64_t rf_stack_streaming_bytes(const rf_stack *stack) {
    rf_stack narrowed = *stack;
    start_narrowing(&narrowed);
    return rf_size_add(rf_stack_reading_bytes(&narrowed),
                       stack->shape[1] * stack->shape[2] * (int64_t)sizeof(float));
}

rf_status rf_stack_stream(rf_scope *scope, rf_stack *stack, const char *name, rf_sha *sha,
                          const rf_store *store) {
    rf_stack own = *stack;
    RF_TRY(own.read_frame ? RF_OK : rf_hdf_check_values(scope, &own.set));
    if (!own.read_frame && !own.bin)
        start_narrowing(&own), own.binning = RF_BIN_NONE;
    RF_NEED(own.values = rf_scope_alloc(scope, own.shape[1] * own.shape[2], sizeof(float), own.set.name));
    rf_sha_heading(sha, name, 'f', sizeof(float), 3, own.shape);
    RF_TRY(read_frames(scope, &own, sha, store));
    rf_sha_add(sha, &own.residue, sizeof own.residue);
    return RF_OK;
}

void rf_stack_choose(rf_stack *stack, const int64_t *frames, int64_t count) {
    start_narrowing(stack);
    stack->frames = frames;
    stack->shape[0] = count;
}

void rf_stack_crop(rf_stack *stack, const int64_t window[4], int64_t bin, rf_binning binning) {
    start_narrowing(stack);
    for (long i = 0; i < 2; i++) {
        stack->corner[i] = window[2 * i];
        stack->shape[1 + i] = window[2 * i + 1] / bin;
    }
    stack->bin = bin;
    stack->binning = binning;
}

double rf_stack_saturation(const rf_stack *stack) {
    const int bits = 8 * stack->set.bytes - (stack->set.kind == 'i');
    return stack->set.kind == 'f' || bits > 32 ? INFINITY : (double)((INT64_C(1) << bits) - 1);
}

static double from_half(uint16_t half) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? (1024 + fraction) * 0x1p-25 * (1U << exponent)
                                       : fraction * 0x1p-24;
    return half >> 15 ? -size : size;
}

void rf_stack_put_run(rf_stack *stack, int64_t index, const void *numbers, int64_t count) {
#define PUT(own_kind, type, value)                                               \
    if (stack->set.kind == (own_kind) && stack->set.bytes == sizeof(type))       \
        for (int64_t i = 0; i < count; i++) {                                    \
            type x;                                                              \
            memcpy(&x, (const char *)numbers + i * (int64_t)sizeof x, sizeof x); \
            if (sizeof x <= ((own_kind) == 'f' ? 4 : 2))                         \
                values[i] = (float)(value);                                      \
            else                                                                 \
                rf_stack_put(stack, index + i, (double)(value));                 \
        }
    float *values = stack->values + index;
    PUT('u', uint8_t, x)
    PUT('u', uint16_t, x)
    PUT('u', uint32_t, x)
    PUT('u', uint64_t, x)
    PUT('i', int8_t, x)
    PUT('i', int16_t, x)
    PUT('i', int32_t, x)
    PUT('i', int64_t, x)
    PUT('f', uint16_t, from_half(x))
    PUT('f', float, x)
    PUT('f', double, x)
}
