/* Reads an HDF5 stack in blocks of whole chunks, so that no chunk is decompressed twice. */
#include "io/hdf_stack.h"

#include "base/alloc.h"
#include "base/array.h"
#include "io/paths.h"

#include <ctype.h>
#include <stdlib.h>

/* Values in a block, unless one chunk has more. Larger blocks take fewer calls to HDF5, and more memory. */
enum { BLOCK_VALUES = 1 << 18 };

/* Along the file's axes. */
typedef struct hyperslab {
    hsize_t start[3], count[3];
} hyperslab;

static int64_t file_axis_length(const rf_stack *stack, int file_axis) {
    return stack->shape[stack->axis_order[file_axis]];
}

/* These two give a shape along the file's axes, and return its count of values. */

static int64_t chunk_shape(const rf_stack *stack, hsize_t chunk[3]) {
    RF_HANDLE layout = H5Dget_create_plist(stack->set.id);
    chunk[0] = chunk[1] = chunk[2] = 1;
    if (H5Pget_layout(layout) == H5D_CHUNKED)
        H5Pget_chunk(layout, stack->set.rank, chunk + 3 - stack->set.rank);
    return (int64_t)(chunk[0] * chunk[1] * chunk[2]);
}

static int64_t block_shape(const rf_stack *stack, hsize_t block[3]) {
    int64_t values = chunk_shape(stack, block);
    for (int i = 2; i >= 0; i--) {
        const int64_t chunk = (int64_t)block[i];
        block[i] = (hsize_t)rf_min(chunk * rf_max(BLOCK_VALUES / values, 1), file_axis_length(stack, i));
        values = values / chunk * (int64_t)block[i];
    }
    return values;
}

/* The slab counts from the stack's first frame, which is the file's frame `first`, and from its first row. */
static bool read_block(rf_stack *stack, int64_t first, const hyperslab *slab, double *buffer) {
    hsize_t start[3];
    const int64_t corner[3] = {first, stack->first_row, 0};
    for (int i = 0; i < 3; i++)
        start[i] = slab->start[i] + (hsize_t)corner[stack->axis_order[i]];
    const int absent_axes = 3 - stack->set.rank;
    const hsize_t *count = slab->count + absent_axes;
    RF_HANDLE in_file = H5Dget_space(stack->set.id);
    RF_HANDLE in_memory = H5Screate_simple(stack->set.rank, count, NULL);
    if (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start + absent_axes, NULL, count, NULL) < 0 ||
        H5Dread(stack->set.id, H5T_NATIVE_DOUBLE, in_memory, in_file, H5P_DEFAULT, buffer) < 0)
        return false;
    const int64_t strides[3] = {stack->shape[1] * stack->shape[2], stack->shape[2], 1};
    int64_t step[3], begin[3], end[3];
    for (int i = 0; i < 3; i++) {
        step[i] = strides[stack->axis_order[i]];
        begin[i] = (int64_t)slab->start[i];
        end[i] = begin[i] + (int64_t)slab->count[i];
    }
    for (int64_t i = begin[0]; i < end[0]; i++)
        for (int64_t j = begin[1]; j < end[1]; j++)
            for (int64_t k = begin[2]; k < end[2]; k++)
                rf_stack_put(stack, i * step[0] + j * step[1] + k * step[2], *buffer++);
    return true;
}

static rf_status read_in_blocks(rf_scope *scope, const rf_stack *stack, int64_t first, rf_stack *to) {
    hsize_t block[3];
    double *buffer = rf_alloc(block_shape(to, block), sizeof *buffer);
    if (!buffer)
        return RF_OUT_OF_MEMORY(scope->error, "a file's chunks");
    int64_t blocks[3];
    for (int i = 0; i < 3; i++)
        blocks[i] = rf_ceil_div(file_axis_length(to, i), (int64_t)block[i]);
    bool read = true;
    for (int64_t n = 0; read && n < rf_size_product(blocks, 3); n++) {
        const int64_t index[3] = {n / (blocks[1] * blocks[2]), n / blocks[2] % blocks[1], n % blocks[2]};
        hyperslab slab;
        for (int i = 0; i < 3; i++) {
            slab.start[i] = (hsize_t)index[i] * block[i];
            slab.count[i] =
                (hsize_t)rf_min((int64_t)block[i], file_axis_length(to, i) - (int64_t)slab.start[i]);
        }
        read = read_block(to, first, &slab, buffer);
    }
    free(buffer);
    if (!read)
        return RF_REFUSE(scope->error, "%s: cannot read it; the file is cut short or damaged",
                         stack->set.name);
    return RF_OK;
}

/* If FP32 holds the stored type exactly and the axes are in order, no buffer is needed. */
static bool can_read_in_place(const rf_stack *stack) {
    return rf_stack_is_exact(stack) && rf_stack_is_in_order(stack);
}

static hid_t small_integer_type(const rf_dataset *set) {
    if (set->bytes == 1)
        return set->kind == 'i' ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8;
    return set->kind == 'i' ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16;
}

/* HDF5 widens integers slowly. So they are read as they are into the end of the array, and widened from its
   start, which never overtakes them. */
static rf_status read_in_place(rf_scope *scope, int64_t first_frame, rf_stack *stack) {
    const bool integers = stack->set.kind != 'f';
    const int64_t count = rf_stack_count(stack);
    const int64_t item_bytes = integers ? stack->set.bytes : (int64_t)sizeof(float);
    const hid_t type = integers ? small_integer_type(&stack->set) : H5T_NATIVE_FLOAT;
    char *stored = (char *)stack->values + count * ((int64_t)sizeof(float) - item_bytes);
    const int absent_axes = 3 - stack->set.rank;
    const hsize_t start[3] = {(hsize_t)first_frame, (hsize_t)stack->first_row, 0};
    const hsize_t shape[3] = {(hsize_t)stack->shape[0], (hsize_t)stack->shape[1], (hsize_t)stack->shape[2]};
    RF_HANDLE in_file = H5Dget_space(stack->set.id);
    RF_HANDLE in_memory = H5Screate_simple(stack->set.rank, shape + absent_axes, NULL);
    if (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start + absent_axes, NULL, shape + absent_axes, NULL) <
            0 ||
        H5Dread(stack->set.id, type, in_memory, in_file, H5P_DEFAULT, stored) < 0)
        return rf_hdf_unreadable(scope, stack->set.name);
    char run[8192];
    const int64_t run_items = (int64_t)sizeof run / item_bytes;
    for (int64_t first = 0; integers && first < count; first += run_items) {
        const int64_t length = rf_min(count - first, run_items);
        memcpy(run, stored + first * item_bytes, (size_t)(length * item_bytes));
        rf_stack_put_run(stack, first, run, length);
    }
    return RF_OK;
}

static rf_status read_frames(rf_scope *scope, const rf_stack *stack, int64_t first, rf_stack *to) {
    return can_read_in_place(to) ? read_in_place(scope, first, to) : read_in_blocks(scope, stack, first, to);
}

static rf_status read_all(rf_scope *scope, rf_stack *stack) {
    return read_frames(scope, stack, 0, stack);
}

static rf_status check_values(rf_scope *scope, const rf_stack *stack) {
    return rf_hdf_check_values(scope, &stack->set);
}

static int64_t frames_per_chunk(const rf_stack *stack) {
    hsize_t chunk[3];
    chunk_shape(stack, chunk);
    int file_axis = 0;
    while (file_axis < 2 && stack->axis_order[file_axis] != 0)
        file_axis++;
    return (int64_t)chunk[file_axis];
}

static int64_t buffer_bytes(const rf_stack *to) {
    hsize_t shape[3];
    const int64_t chunk_bytes = 2 * chunk_shape(to, shape) * to->set.bytes; /* compressed and decompressed */
    if (can_read_in_place(to))
        return chunk_bytes;
    return chunk_bytes + block_shape(to, shape) * (int64_t)sizeof(double);
}

static const rf_chunk_access CHUNK_ACCESS = {.reads_rows = true,
                                             .check = check_values,
                                             .frames_per_chunk = frames_per_chunk,
                                             .read_all = read_all,
                                             .buffer_bytes = buffer_bytes};

enum { FRAME_AXIS, ROW_AXIS, COLUMN_AXIS, UNNAMED_AXIS };

/* By any of the name's words, as in detector_y. */
static int axis_named(const char *name, size_t length) {
    static const char *const WORDS[] = {
        [FRAME_AXIS] = " z theta angle angles omega phi rotation frame frames view views ",
        [ROW_AXIS] = " y row rows ",
        [COLUMN_AXIS] = " x column columns col cols "};
    for (const char *word = name; word < name + length;) {
        char padded[16] = " ";
        size_t letters = 0;
        for (; word < name + length && *word != '_'; word++)
            if (++letters < sizeof padded - 2)
                padded[letters] = (char)tolower((unsigned char)*word);
        padded[strlen(padded)] = ' ';
        word++;
        for (int axis = 0; axis < UNNAMED_AXIS; axis++)
            if (strstr(WORDS[axis], padded))
                return axis;
    }
    return UNNAMED_AXIS;
}

/* Axes whose names say nothing take the places that are left, in order. False unless each axis has one name.
 */
static bool parse_axes(const char *axes, int rank, int order[3]) {
    static const char SEPARATORS[] = ":, []";
    bool taken[UNNAMED_AXIS + 1] = {rank == 2};
    int count = rank == 2 ? 1 : 0;
    order[0] = FRAME_AXIS;
    const char *name = axes + strspn(axes, SEPARATORS);
    for (; *name && count < 3; count++) {
        const size_t length = strcspn(name, SEPARATORS);
        int axis = axis_named(name, length);
        if (rank == 2 && axis == FRAME_AXIS) /* of a sinogram, whose rows are its views */
            axis = ROW_AXIS;
        if (axis != UNNAMED_AXIS && taken[axis])
            return false;
        order[count] = axis;
        taken[axis] = true;
        name += length + strspn(name + length, SEPARATORS);
    }
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < UNNAMED_AXIS && order[i] == UNNAMED_AXIS; axis++)
            if (!taken[axis]) {
                order[i] = axis;
                taken[axis] = true;
            }
    return count == 3 && !*name;
}

static void set_axis_order(rf_stack *stack, const int order[3]) {
    const int absent_axes = 3 - stack->set.rank;
    for (int i = 0; i < 3; i++) {
        stack->axis_order[i] = order[i];
        stack->shape[order[i]] = i < absent_axes ? 1 : stack->set.shape[i - absent_axes];
    }
}

/* A group's axes are those of its signal, so they are passed over if they do not fit. */
rf_status rf_stack_take_group_axes(rf_scope *scope, rf_hdf_file file, const char *path, rf_stack *stack) {
    const char *group_path = rf_path_folder(scope, path), *axes;
    RF_NEED(group_path);
    RF_HANDLE group = H5Oopen(file.id, group_path, H5P_DEFAULT);
    RF_TRY(rf_hdf_names(scope, &(rf_dataset){.id = group, .name = stack->set.name}, "axes", &axes));
    int order[3];
    if (axes && parse_axes(axes, stack->set.rank, order))
        set_axis_order(stack, order);
    return RF_OK;
}

/* Data Exchange names a stack's axes in its own attribute, as in "theta:y:x", and NeXus in its group's. */
static rf_status read_axis_order(rf_scope *scope, rf_hdf_file file, const char *path, rf_stack *stack) {
    const char *axes;
    int order[3] = {FRAME_AXIS, ROW_AXIS, COLUMN_AXIS};
    RF_TRY(rf_hdf_names(scope, &stack->set, "axes", &axes));
    if (axes && !parse_axes(axes, stack->set.rank, order))
        return RF_REFUSE(
            scope->error,
            "%s: the attribute axes is \"%.100s\", but must name each axis once, in the manner of "
            "\"theta:y:x\" or \"z:y:x\"",
            stack->set.name, axes);
    set_axis_order(stack, order);
    return axes ? RF_OK : rf_stack_take_group_axes(scope, file, path, stack);
}

/* netCDF and NeXus pack real numbers into integers with these. */
static rf_status refuse_packed(rf_scope *scope, const rf_dataset *set) {
    static const struct {
        const char *name;
        double neutral;
    } attributes[] = {{.name = "scale_factor", .neutral = 1},
                      {.name = "scaling_factor", .neutral = 1},
                      {.name = "add_offset", .neutral = 0}};
    for (int i = 0; i < RF_COUNT(attributes); i++) {
        double value = attributes[i].neutral;
        int count;
        RF_TRY(rf_hdf_numbers(scope, set, attributes[i].name, 1, &value, &count));
        if (value != attributes[i].neutral)
            return RF_REFUSE(scope->error,
                             "%s: the attribute %s is %g, so it does not hold the values themselves; "
                             "save it with that applied",
                             set->name, attributes[i].name, value);
    }
    return RF_OK;
}

rf_status rf_stack_find(rf_scope *scope, rf_hdf_file file, const char *path, rf_stack *stack) {
    *stack = (rf_stack){.axis_order = {0, 1, 2}};
    const rf_dataset *set = &stack->set;
    RF_TRY(rf_hdf_find(scope, file, path, &stack->set));
    if (!set->id)
        return RF_OK;
    if ((set->rank != 2 && set->rank != 3) || rf_size_product(set->shape, set->rank) == 0)
        return RF_REFUSE(scope->error, "%s has the shape %s, but must be an image or a stack of images",
                         set->name, rf_shape_label(set->shape, set->rank).text);
    RF_TRY(read_axis_order(scope, file, path, stack));
    RF_TRY(refuse_packed(scope, set));
    stack->gap_value = (float)rf_hdf_gap_value(set);
    stack->read_frame = read_frames;
    stack->chunks = &CHUNK_ACCESS;
    return RF_OK;
}
