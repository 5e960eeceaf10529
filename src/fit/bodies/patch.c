#include "fit/bodies/patch.h"

#include "numeric/exp_log.h"

/* The plane and the gain. */
enum { PLANE_TERMS = 3, FITTED_TERMS = PLANE_TERMS + 1 };
enum { MIN_USED_PIXELS = RF_PATCH_PIXELS / 3 };
/* The gain may be so many times that at which a layer's contrast fills the image's range. A larger one would
   let a layer's faint tail explain any edge. */
static const double MAX_GAIN = 3;
/* A layer holds its transmission less 1, so a smaller one has few digits left. */
static const double MIN_EXPOSED_CONTRAST = 1e-4;
/* No model explains more than all but this fraction of a patch's variance. It bounds a patch's weight. */
static const double LEAST_MISFIT = 0.004;
/* A sum of squares below this, as a fraction of the squared range, is rounding. */
static const double NO_STRUCTURE = 1e-11;
/* Each pixel lies in so many patches. */
static const double OVERLAP = 2;
/* Noise raises the square of a fitted gain. At least this part of it counts as real. */
static const double MIN_REAL_GAIN_SQUARE = 0.25;

typedef float patch_image[RF_PATCH_PIXELS];

/* A row at a time, which compilers can keep in vector registers without changing the order. */
static double dot(const float *a, const float *b) {
    float sums[RF_PATCH_SIDE] = {0};
    for (int row = 0; row < RF_PATCH_PIXELS; row += RF_PATCH_SIDE)
        for (int i = 0; i < RF_PATCH_SIDE; i++)
            sums[i] += a[row + i] * b[row + i];
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

static void add_multiple(float *restrict to, double factor, const float *restrict x) {
    for (int i = 0; i < RF_PATCH_PIXELS; i++)
        to[i] += (float)factor * x[i];
}

static void multiply(float *restrict to, const float *restrict x) {
    for (int i = 0; i < RF_PATCH_PIXELS; i++)
        to[i] *= x[i];
}

/* Orthonormal over the pixels that are used. */
typedef struct basis {
    patch_image used; /* 1 or 0 */
    patch_image terms[FITTED_TERMS];
    int count;
} basis;

/* Takes the basis out of an image. */
static void project_out(const basis *b, float *image) {
    multiply(image, b->used);
    for (int term = 0; term < b->count; term++)
        add_multiple(image, -dot(image, b->terms[term]), b->terms[term]);
}

/* The image is already orthogonal to the basis, and has this sum of squares. */
static void add_term(basis *b, const float *image, double squares) {
    const float scale = (float)(1 / sqrt(squares));
    for (int i = 0; i < RF_PATCH_PIXELS; i++)
        b->terms[b->count][i] = scale * image[i];
    b->count++;
}

/* More pixels are used than a line has, so the three terms are independent. */
static void add_plane(basis *b) {
    for (int term = 0; term < PLANE_TERMS; term++) {
        patch_image image;
        for (int i = 0; i < RF_PATCH_PIXELS; i++) {
            const int values[PLANE_TERMS] = {1, i % RF_PATCH_SIDE, i / RF_PATCH_SIDE};
            image[i] = (float)values[term];
        }
        project_out(b, image);
        add_term(b, image, dot(image, image));
    }
}

/* In units of the image's range, less its first value. Returns how many pixels are used. */
static int read_image(const rf_patch_place *place, double polarity, float *used, float *values) {
    const rf_view *view = &place->view->levels[place->level];
    const int64_t top = place->row + place->image_shift[0], left = place->column + place->image_shift[1];
    const double scale = polarity / place->view->range;
    double first = 0;
    int count = 0;
    for (int i = 0; i < RF_PATCH_PIXELS; i++) {
        const int64_t row = top + i / RF_PATCH_SIDE, column = left + i % RF_PATCH_SIDE;
        const bool is_inside = row >= 0 && row < view->rows && column >= 0 && column < view->columns;
        const double value =
            is_inside ? place->view->images[place->level][row * view->columns + column] : NAN;
        used[i] = values[i] = 0;
        if (!isfinite(value))
            continue;
        if (count++ == 0)
            first = value;
        used[i] = 1;
        values[i] = (float)(scale * (value - first));
    }
    return count;
}

/* Returns false, with nothing read, if the layer's window misses the patch. */
static bool read_channel(const rf_layer *layer, const rf_patch_place *place, int channel, float *to) {
    const rf_range rows =
        rf_range_intersection(layer->rows, (rf_range){.first = place->row, .count = RF_PATCH_SIDE});
    const rf_range columns =
        rf_range_intersection(layer->columns, (rf_range){.first = place->column, .count = RF_PATCH_SIDE});
    if (!rows.count || !columns.count)
        return false;
    memset(to, 0, sizeof(patch_image));
    for (int64_t row = rows.first; row < rf_range_end(rows); row++) {
        const int64_t first =
            (row - layer->rows.first) * layer->columns.count + columns.first - layer->columns.first;
        const float *from = layer->pixels + first * RF_LAYER_CHANNELS + channel;
        float *line = to + (row - place->row) * RF_PATCH_SIDE + (columns.first - place->column);
        for (int64_t i = 0; i < columns.count; i++)
            line[i] = from[i * RF_LAYER_CHANNELS];
    }
    return true;
}

/* The layers that are not clear in a patch. */
typedef struct stack {
    int count;
    int bodies[RF_MAX_BODIES];
    patch_image transmissions[RF_MAX_BODIES];
    double contrast; /* the largest layer's */
    bool has_mesh;
} stack;

static void read_stack(const rf_bodies_problem *problem, rf_body_set present, const rf_patch_place *place,
                       stack *s) {
    s->count = 0;
    s->contrast = 0;
    s->has_mesh = false;
    for (int b = 0; b < problem->count; b++) {
        const rf_layer *layer = &place->view->layers[b];
        float *transmission = s->transmissions[s->count];
        if (!(present & rf_body_bit(b)) || !read_channel(layer, place, RF_LAYER_VALUE, transmission) ||
            !(dot(transmission, transmission) > 0))
            continue;
        for (int i = 0; i < RF_PATCH_PIXELS; i++)
            transmission[i] += 1;
        s->contrast = vd_max(s->contrast, layer->contrast);
        s->has_mesh = s->has_mesh || problem->models[b].is_mesh;
        s->bodies[s->count++] = b;
    }
}

/* Multiplies an image by all layers but one, or by all with -1. */
static void attenuate(const stack *s, int except, float *image) {
    for (int i = 0; i < s->count; i++)
        if (i != except)
            multiply(image, s->transmissions[i]);
}

/* A body's structure is what is left of its layer, beyond a plane, in the light that the others let through.
 */
static void measure_structures(const stack *s, const basis *plane, double model_squares, rf_patch *patch) {
    patch->body_count = s->count;
    for (int i = 0; i < s->count; i++) {
        patch->bodies[i].number = s->bodies[i];
        patch->bodies[i].structure = sqrt(model_squares);
        if (s->count == 1)
            return;
        patch_image own;
        memcpy(own, s->transmissions[i], sizeof own);
        project_out(plane, own);
        attenuate(s, i, own);
        patch->bodies[i].structure = sqrt(dot(own, own));
    }
}

static void differentiate(const rf_bodies_problem *problem, rf_body_set free, const rf_patch_place *place,
                          const stack *s, const basis *fitted, rf_patch *patch) {
    patch_image by_blur = {0}, part;
    int count = 0;
    for (int i = 0; i < s->count; i++) {
        const rf_layer *layer = &place->view->layers[s->bodies[i]];
        for (int n = 0; free & rf_body_bit(s->bodies[i]) && n < RF_BODY_PARAMETERS; n++) {
            read_channel(layer, place, RF_LAYER_BY_POSE + n, patch->derivatives[count]);
            attenuate(s, i, patch->derivatives[count]);
            patch->parameters[count++] = RF_BODY_PARAMETERS * s->bodies[i] + n;
        }
        if (free && read_channel(layer, place, RF_LAYER_BY_BLUR, part)) {
            attenuate(s, i, part);
            add_multiple(by_blur, 1, part);
        }
    }
    if (count) {
        memcpy(patch->derivatives[count], by_blur, sizeof by_blur);
        patch->parameters[count++] = rf_bodies_parameters(problem) - 1;
    }
    for (int i = 0; i < count; i++)
        project_out(fitted, patch->derivatives[i]);
    patch->parameter_count = count;
}

/* The part of the transmission that can have filled the image's range. Behind a thick volume, such as a
   trunk, the image may show no air at all, and the exposure is for what comes through. */
static double exposed_contrast(const stack *s, const float *model) {
    float brightest = 0;
    for (int i = 0; i < RF_PATCH_PIXELS; i++)
        brightest = vf_max(brightest, model[i]);
    return s->has_mesh ? s->contrast : vd_clamp(brightest, MIN_EXPOSED_CONTRAST * s->contrast, s->contrast);
}

bool rf_patch_compare(const rf_bodies_problem *problem, const rf_arrangement *arrangement, rf_body_set free,
                      const rf_patch_place *place, rf_patch *patch) {
    stack s;
    read_stack(problem, arrangement->present, place, &s);
    if (!s.count || !(place->view->range > 0) || !(s.contrast > 0))
        return false;
    basis fitted;
    fitted.count = 0;
    float *image = patch->residual;
    const int pixels = read_image(place, arrangement->polarity, fitted.used, image);
    if (pixels < MIN_USED_PIXELS)
        return false;
    add_plane(&fitted);
    patch_image model;
    memcpy(model, fitted.used, sizeof model);
    attenuate(&s, -1, model);
    const double contrast = exposed_contrast(&s, model);
    project_out(&fitted, model);
    project_out(&fitted, image);
    const double model_squares = dot(model, model), image_squares = dot(image, image);
    if (!(model_squares > NO_STRUCTURE * s.contrast * s.contrast) || !(image_squares > NO_STRUCTURE))
        return false;
    measure_structures(&s, &fitted, model_squares, patch);
    for (int i = 0; i < s.count; i++)
        patch->bodies[i].structure *= s.contrast / contrast;

    const double gain = vd_clamp(dot(model, image) / model_squares, 0, MAX_GAIN / contrast);
    add_multiple(image, -gain, model);
    const double misfit = dot(image, image) + LEAST_MISFIT * image_squares;
    patch->evidence = gain > 0 ? rf_log((1 + LEAST_MISFIT) * image_squares / misfit) : 0;
    patch->parameter_count = 0;
    if (!(gain > 0) || !free)
        return true;

    const double variance = misfit / (pixels - FITTED_TERMS);
    const double real_gain_square =
        vd_max(gain * gain - variance / model_squares, MIN_REAL_GAIN_SQUARE * gain * gain);
    patch->gradient_weight = -gain / (OVERLAP * variance);
    patch->hessian_weight = real_gain_square / (OVERLAP * variance);
    add_term(&fitted, model, model_squares);
    differentiate(problem, free, place, &s, &fitted, patch);
    return true;
}

void rf_patch_add_equations(const rf_patch *patch, int parameters, double *gradient, double *hessian) {
    for (int i = 0; i < patch->parameter_count; i++) {
        double *row = hessian + (int64_t)patch->parameters[i] * parameters;
        gradient[patch->parameters[i]] +=
            patch->gradient_weight * dot(patch->derivatives[i], patch->residual);
        for (int j = i; j < patch->parameter_count; j++)
            row[patch->parameters[j]] +=
                patch->hessian_weight * dot(patch->derivatives[i], patch->derivatives[j]);
    }
}
