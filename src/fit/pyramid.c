#include "fit/pyramid.h"

#include "geometry/view.h"

/* No level has fewer cells across the extent, nor is an axis halved to fewer elements. Coarser levels cost
   less, and hold less to fit. */
static const double MIN_CELLS_ACROSS = 10;
enum { MIN_AXIS_LENGTH = 4 };
/* The root of 2. On a logarithmic scale, a doubled length is the nearer to the cell up to this many cells. */
static const double MAX_DOUBLED_CELLS = 1.4142;
/* For its magnification, the object counts as no nearer to a source than this fraction of its longest side.
   That keeps a pixel's size above 0 where a source is at the object's centre. */
static const double MIN_SOURCE_DISTANCE = 0.25;

/* In mm at the object: of a voxel along (z, y, x), and of the smallest pixel along (row, column). */
typedef struct element_sizes {
    double voxel[3], pixel[2];
} element_sizes;

static element_sizes sizes_at_object(const rf_scene *scene, v3 centre) {
    const m3 steps = m3_transpose(m3_set(scene->grid.affine, 4));
    element_sizes sizes = {.pixel = {DBL_MAX, DBL_MAX}};
    double min_distance = 0;
    for (int i = 0; i < 3; i++) {
        sizes.voxel[i] = v3_norm(steps.row[2 - i]);
        min_distance =
            vd_max(min_distance, MIN_SOURCE_DISTANCE * sizes.voxel[i] * (double)scene->grid.shape[i]);
    }
    for (int64_t i = 0; i < scene->geometry.views; i++) {
        const rf_view view = rf_view_at(&scene->geometry, i);
        const double demagnification = rf_view_demagnification_near(&view, centre, min_distance);
        sizes.pixel[0] = vd_min(sizes.pixel[0], demagnification * v3_norm(view.v));
        sizes.pixel[1] = vd_min(sizes.pixel[1], demagnification * v3_norm(view.u));
    }
    return sizes;
}

static void set_shortest_sides(rf_level *level, const element_sizes *sizes) {
    level->voxel = vd_min(sizes->voxel[0], vd_min(sizes->voxel[1], sizes->voxel[2]));
    level->pixel = vd_min(sizes->pixel[0], sizes->pixel[1]);
}

/* The volume's median side, or the detector's longer side if that is less. */
static double common_extent(const rf_scene *scene, const element_sizes *sizes) {
    double side[3];
    for (int i = 0; i < 3; i++)
        side[i] = sizes->voxel[i] * (double)scene->grid.shape[i];
    const double median = vd_max(vd_min(side[0], side[1]), vd_min(vd_max(side[0], side[1]), side[2]));
    const double detector = vd_max(sizes->pixel[0] * (double)scene->geometry.rows,
                                   sizes->pixel[1] * (double)scene->geometry.columns);
    return vd_min(median, detector);
}

/* 2 if doubling an element's length brings it nearer to the cell and leaves enough of its axis; else 1. */
static int binning_factor(double length, int64_t count, double cell) {
    return 2 * length > MAX_DOUBLED_CELLS * cell || count / 2 < MIN_AXIS_LENGTH ? 1 : 2;
}

/* The level starts as a copy of the finer one. Sets its factors, and scales the sizes by them. */
static void choose_factors(rf_level *level, double cell, element_sizes *sizes) {
    const int64_t pixels[2] = {level->scene.geometry.rows, level->scene.geometry.columns};
    for (int i = 0; i < 3; i++) {
        level->voxel_factor[i] = binning_factor(sizes->voxel[i], level->scene.grid.shape[i], cell);
        sizes->voxel[i] *= level->voxel_factor[i];
    }
    for (int i = 0; i < 2; i++) {
        level->pixel_factor[i] = binning_factor(sizes->pixel[i], pixels[i], cell);
        sizes->pixel[i] *= level->pixel_factor[i];
    }
}

/* The first new voxel lies at the mean of those that it averages. */
static void coarsen_grid(rf_grid *grid, const int factors[3]) {
    for (int axis = 0; axis < 3; axis++) {
        const int factor = factors[2 - axis];
        grid->shape[2 - axis] = rf_ceil_div(grid->shape[2 - axis], factor);
        for (long i = 0; i < 3; i++) {
            grid->affine[4 * i + 3] += 0.5 * (factor - 1) * grid->affine[4 * i + axis];
            grid->affine[4 * i + axis] *= factor;
        }
    }
}

static void lay_out_volume(rf_level *level, const rf_level *full, rf_arena *arena) {
    rf_grid *grid = &level->scene.grid;
    coarsen_grid(grid, level->voxel_factor);
    if (!rf_array_given(&full->scene.volume)) {
        const double spacing[3] = {grid->affine[0], grid->affine[5], grid->affine[10]};
        rf_grid_centred(grid->shape, spacing, grid);
        return;
    }
    double centre[3], full_centre[3];
    rf_grid_centre(grid, centre);
    rf_grid_centre(&full->scene.grid, full_centre);
    v3_store(level->offset, v3_sub(v3_set(centre), v3_set(full_centre)));
    float *voxels = rf_arena_take(arena, rf_size_product(grid->shape, 3), sizeof(float));
    level->scene.volume = rf_array_dense(voxels, RF_F32, 3, grid->shape);
}

static rf_array take_array(rf_arena *arena, rf_type type, int64_t count) {
    return rf_array_dense(rf_arena_take(arena, count, (size_t)rf_type_bytes(type)), type, 1, &count);
}

/* Replaces the finer level's observations by the arrays that a bin has: see objectives/binning.h. */
static void take_binned_arrays(rf_level *level, rf_loss loss, int64_t pixels, rf_arena *arena) {
    rf_observed binned = {.values = take_array(arena, RF_F32, pixels)};
    binned.mask = take_array(arena, RF_U8, pixels);
    if (loss == RF_GAUSSIAN) {
        binned.weights = take_array(arena, RF_F32, pixels);
    } else {
        binned.photons = take_array(arena, RF_F32, pixels);
        if (rf_array_given(&level->observed.dark))
            binned.dark = take_array(arena, RF_F32, pixels);
    }
    level->observed = binned;
}

static void lay_out_views(rf_level *level, const rf_pyramid *pyramid, rf_arena *host, rf_arena *arena) {
    rf_geometry *geometry = &level->scene.geometry;
    const rf_geometry finer = *geometry;
    const int down = level->pixel_factor[0];
    const int across = level->pixel_factor[1];
    double *vectors = rf_arena_take(host, finer.views, sizeof(double[RF_VIEW_NUMBERS]));
    for (int64_t i = 0; vectors && i < finer.views; i++) {
        const rf_view binned = rf_view_bin(rf_view_at(&finer, i), down, across);
        rf_view_store(&binned, vectors, i);
    }
    geometry->vectors = vectors;
    geometry->rows /= down;
    geometry->columns /= across;
    const int64_t own_rows = rf_shard_of(pyramid->rank, &level->scene).rows.count;
    take_binned_arrays(level, pyramid->settings.loss, geometry->views * own_rows * geometry->columns, arena);
}

void rf_pyramid_lay_out(rf_pyramid *pyramid, const double centre[3], rf_arena *host, rf_arena *arena) {
    rf_level *full = &pyramid->levels[0];
    element_sizes sizes = sizes_at_object(&full->scene, v3_set(centre));
    pyramid->extent = common_extent(&full->scene, &sizes);
    pyramid->count = 1;
    set_shortest_sides(full, &sizes);
    full->cell = vd_max(full->voxel, full->pixel);

    double cell = vd_min(full->voxel, full->pixel);
    while (pyramid->count < RF_MAX_LEVELS && pyramid->extent >= MIN_CELLS_ACROSS * 2 * cell) {
        cell *= 2;
        rf_level next = pyramid->levels[pyramid->count - 1];
        choose_factors(&next, cell, &sizes);
        if (!rf_level_averages_voxels(&next) && !rf_level_is_binned(&next))
            continue;
        next.cell = vd_max(cell, full->cell);
        set_shortest_sides(&next, &sizes);
        if (rf_level_averages_voxels(&next))
            lay_out_volume(&next, full, arena);
        if (rf_level_is_binned(&next))
            lay_out_views(&next, pyramid, host, arena);
        pyramid->levels[pyramid->count++] = next;
    }
}

void rf_pyramid_fill(const rf_pyramid *pyramid, const rf_context *context) {
    for (int i = 1; i < pyramid->count; i++) {
        const rf_level *finer = &pyramid->levels[i - 1];
        const rf_level *level = &pyramid->levels[i];
        if (rf_level_averages_voxels(level) && rf_array_given(&level->scene.volume)) {
            const int *factor = level->voxel_factor;
            const rf_shrink_call call = {.volume = finer->scene.volume,
                                         .factor = {factor[0], factor[1], factor[2]},
                                         .smaller = level->scene.volume};
            context->backend->shrink(context, &call);
        }
        if (rf_level_is_binned(level)) {
            const rf_bin_call call = {.settings = pyramid->settings,
                                      .observed = finer->observed,
                                      .views = finer->scene.geometry.views,
                                      .rows = finer->scene.geometry.rows,
                                      .columns = finer->scene.geometry.columns,
                                      .factor = {level->pixel_factor[0], level->pixel_factor[1]},
                                      .binned = level->observed};
            context->backend->bin(context, &call);
        }
    }
}

void rf_pyramid_set_observations(rf_pyramid *pyramid, rf_observed observed) {
    for (int i = 0; i < pyramid->count && !rf_level_is_binned(&pyramid->levels[i]); i++)
        pyramid->levels[i].observed = observed;
}

rf_pyramid rf_pyramid_of_view(const rf_pyramid *pyramid, rf_arena *host) {
    rf_pyramid one_view = *pyramid;
    for (int i = 0; i < one_view.count; i++) {
        rf_level *level = &one_view.levels[i];
        level->scene.geometry.views = 1;
        if (rf_level_is_binned(level))
            take_binned_arrays(level, one_view.settings.loss, rf_geometry_pixels(&level->scene.geometry),
                               host);
        else if (i > 0)
            level->observed = one_view.levels[i - 1].observed;
    }
    return one_view;
}

int rf_pyramid_level(const rf_pyramid *pyramid, double length, double cells) {
    int level = pyramid->count - 1;
    while (level > 0 && pyramid->levels[level].cell * cells > length)
        level--;
    return level;
}
