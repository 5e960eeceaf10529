/* The kernels of point-to-plane and generalised ICP (Segal, Haehnel and Thrun, 2009): normals, and the normal
 * equations of matched pairs. A sample of a surface is a record of eight floats. */
#pragma once

#include "numeric/exp_log.h"
#include "numeric/record.h"
#include "numeric/vec3.h"

typedef struct rf_sample {
    float point[3];
    float area;      /* about the square of the distance to the next samples */
    float normal[3]; /* of length 1, with either sign */
    float roughness; /* the neighbours' variance along the normal */
} rf_sample;

/* One sample in each lane. */
typedef struct rf_samples {
    v3 point, normal;
} rf_samples;

/* A negative index loads sample 0. */
RF_KERNEL rf_samples rf_samples_load(const rf_sample *samples, const int32_t *index, int64_t step,
                                     int count) {
    rf_addresses addresses = {.at = {0}, .step = sizeof(float), .type = RF_F32};
    RF_UNROLL
    for (int i = 0; i < RF_D_LANES; i++)
        addresses.at[i] = (char *)(samples + rf_max(index[(i < count ? i : count - 1) * step], 0));
    vd n[8];
    rf_packed_load(&addresses, 0, true, 7, n);
    return (rf_samples){.point = v3_unpack(n), .normal = v3_unpack(n + 4)};
}

RF_KERNEL md rf_are_found(const int32_t *index, int64_t step, int count) {
    double found[RF_D_LANES];
    RF_UNROLL
    for (int i = 0; i < RF_D_LANES; i++)
        found[i] = index[(i < count ? i : count - 1) * step];
    return md_not(vd_negative(vd_load(found)));
}

/* Added to a covariance of trace 1, so that a line or a single point still gets some normal. */
#define RF_NORMAL_RIDGE 1e-6

/* The power method's squarings. Five raise the ratios of the eigenvalues to the 32nd power. */
enum { RF_NORMAL_SQUARINGS = 5 };

/* The eigenvector of a covariance's smallest eigenvalue, by the power method on its inverse. */
RF_KERNEL v3 rf_smallest_eigenvector(m3 c) {
    const vd unit = 1.0 / (c.row[0].x + c.row[1].y + c.row[2].z + 1e-300);
    m3 m = m3_diagonal(vd_set(RF_NORMAL_RIDGE));
    RF_UNROLL
    for (int i = 0; i < 3; i++)
        m.row[i] = v3_fma(unit, c.row[i], m.row[i]);
    m = m3_inverse(m);
    for (int round = 0; round < RF_NORMAL_SQUARINGS; round++)
        m = m3_multiply(m, m);
    const v3 first = v3_select(vd_lt(m.row[0].x, m.row[1].y), m.row[1], m.row[0]);
    const md last = vd_lt(vd_max(m.row[0].x, m.row[1].y), m.row[2].z);
    const v3 longest =
        v3_scale(1.0 / (m.row[0].x + m.row[1].y + m.row[2].z), v3_select(last, m.row[2], first));
    return v3_scale(1.0 / v3_norm(longest), longest);
}

enum { RF_NORMAL_NEIGHBOURS = 16 };

/* Estimates each sample's normal, area and roughness from its neighbours' covariance. The domain is (1, 1,
 * sample). */
typedef struct rf_normal_arguments {
    const rf_sample *points;
    const int32_t *neighbours; /* (sample, RF_NORMAL_NEIGHBOURS); the first coincides with the sample */
    rf_sample *samples;
} rf_normal_arguments;

RF_KERNEL void rf_map_normals(const rf_normal_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int32_t *neighbours = a->neighbours + s.index * RF_NORMAL_NEIGHBOURS;
    const v3 centre = rf_samples_load(a->points, neighbours, RF_NORMAL_NEIGHBOURS, s.count).point;
    v3 sum = v3_zero();
    m3 c = m3_diagonal(vd_set(0));
    vd count = vd_set(1);
    for (int k = 1; k < RF_NORMAL_NEIGHBOURS; k++) {
        const vd found =
            vd_select(rf_are_found(neighbours + k, RF_NORMAL_NEIGHBOURS, s.count), vd_set(1), vd_set(0));
        const v3 d =
            v3_sub(rf_samples_load(a->points, neighbours + k, RF_NORMAL_NEIGHBOURS, s.count).point, centre);
        sum = v3_fma(found, d, sum);
        c = m3_add_outer(c, found, d);
        count += found;
    }
    c = m3_add_outer(c, -1.0 / count, sum);
    const v3 normal = rf_smallest_eigenvector(c);
    /* n samples of the area a fill a disc whose squared radii sum to n^2 a / (2 pi). */
    const vd area = 6.28 * (c.row[0].x + c.row[1].y + c.row[2].z) / (count * count);
    /* The fitted plane takes three degrees of freedom. */
    const vd roughness =
        vd_max(v3_dot(normal, m3_apply(c, normal)) / vd_max(count - 3.0, vd_set(1)), vd_set(0));
    vd n[8] = {centre.x, centre.y, centre.z, area, normal.x, normal.y, normal.z, roughness};
    const rf_addresses out =
        rf_addresses_strided(a->samples + s.index, sizeof(rf_sample), s.count, RF_F32, sizeof(float));
    rf_packed_store(&out, 0, true, 8, n);
}

/* A trial pose p -> scale rotation p + shift, and the square of the scale of its Cauchy loss. */
typedef struct rf_trial_similarity {
    double rotation[9], translation[3], scale, cauchy_scale_squared;
} rf_trial_similarity;

/* The domain is (trial, 1, pair). Pair i takes the moving sample chosen[i]. */
typedef struct rf_pair_arguments {
    const rf_sample *moving, *fixed;
    const int32_t *chosen;
    const rf_trial_similarity *trials;
    float *queries;         /* out of the first kernel, as sorted points */
    const int32_t *matches; /* into the second */
    int64_t planar;         /* point to plane, rather than generalised ICP */
    double across, along;   /* the squares of the distances at which a pair half agrees */
} rf_pair_arguments;

/* The moving samples after the trial's rotation and scale, but before its shift. */
RF_KERNEL rf_samples rf_rotated_samples(const rf_pair_arguments *a, rf_site s) {
    const rf_trial_similarity *t = a->trials + s.group;
    const m3 rotation = m3_set(t->rotation, 3);
    const rf_samples centre = rf_samples_load(a->moving, a->chosen + s.column, 1, s.count);
    return (rf_samples){.point = v3_scale(vd_set(t->scale), m3_apply(rotation, centre.point)),
                        .normal = m3_apply(rotation, centre.normal)};
}

/* Transformed coordinates are clamped to this, so that their squared distances stay finite in FP32. */
#define RF_MAX_QUERY_COORDINATE 1e18

/* Transforms the moving samples into queries for the nearest-neighbour search. */
RF_KERNEL void rf_map_move(const rf_pair_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const v3 p = v3_add(rf_rotated_samples(a, s).point, v3_set(a->trials[s.group].translation));
    vd n[RF_D_LANES + 3];
    v3_pack(p, n);
    for (int axis = 0; axis < 3; axis++)
        n[axis] = vd_clamp(n[axis], vd_set(-RF_MAX_QUERY_COORDINATE), vd_set(RF_MAX_QUERY_COORDINATE));
    const rf_addresses out =
        rf_addresses_strided(a->queries + 4 * s.index, sizeof(float[4]), s.count, RF_F32, sizeof(float));
    rf_packed_store(&out, 0, true, 3, n);
    for (int i = 0; i < s.count; i++) {
        const uint32_t index = (uint32_t)(s.index + i);
        RF_COPY(uint32_t, a->queries + 4 * (s.index + i) + 3, &index, 1);
    }
}

/* Generalised ICP's variance across a surface, relative to that along it. */
#define RF_GICP_FLATNESS 1e-3

/* One matched pair in each lane. */
typedef struct rf_pairs {
    v3 residual; /* the residual: the moving point minus the fixed one */
    v3 moving_normal, fixed_normal;
    v3 columns[7];     /* of the gap's Jacobian: translation, rotation, and the logarithm of the scale */
    m3 metric;         /* the gap's information matrix */
    vd square, weight; /* gap' metric gap, and the loss's derivative; 0 without a match */
    vd found;          /* 1 with a match, and otherwise 0 */
    vd agreement;      /* from 0 to 1: how well the positions and the normals agree */
} rf_pairs;

/* Dividing the gap by the root of the scale treats both clouds alike, so that shrinking gains nothing. */
RF_KERNEL rf_pairs rf_pairs_at(const rf_pair_arguments *a, rf_site s) {
    const rf_trial_similarity *t = a->trials + s.group;
    const rf_samples moving = rf_rotated_samples(a, s);
    const rf_samples fixed = rf_samples_load(a->fixed, a->matches + s.index, 1, s.count);
    const md found = rf_are_found(a->matches + s.index, 1, s.count);
    const vd unit = vd_set(1 / sqrt(t->scale));
    const vd zero = vd_set(0);
    const v3 gap =
        v3_select(found, v3_sub(v3_add(moving.point, v3_set(t->translation)), fixed.point), v3_zero());
    const v3 y = v3_scale(unit, moving.point);
    rf_pairs p = {.residual = v3_scale(unit, gap),
                  .moving_normal = moving.normal,
                  .fixed_normal = fixed.normal,
                  .columns = {{unit, zero, zero},
                              {zero, unit, zero},
                              {zero, zero, unit},
                              {zero, -y.z, y.y},
                              {y.z, zero, -y.x},
                              {-y.y, y.x, zero},
                              y}};
    p.columns[6] = v3_fma(vd_set(-0.5), p.residual, y);
    const vd cosine = v3_dot(moving.normal, fixed.normal);
    if (a->planar) {
        /* A chord of a curved surface is at right angles to the mean of its ends' normals. */
        const v3 mean = v3_fma(cosine * cosine * cosine, moving.normal, fixed.normal);
        p.metric = m3_add_outer(m3_diagonal(zero), 1.0 / v3_dot(mean, mean), mean);
    } else {
        const vd flat = vd_set(0.5 - 0.5 / RF_GICP_FLATNESS);
        p.metric = m3_inverse(
            m3_add_outer(m3_add_outer(m3_diagonal(vd_set(1 / RF_GICP_FLATNESS)), flat, fixed.normal), flat,
                         moving.normal));
    }
    p.square = v3_dot(p.residual, m3_apply(p.metric, p.residual));
    p.found = vd_select(found, vd_set(1), zero);
    p.weight = p.found * t->cauchy_scale_squared / (t->cauchy_scale_squared + p.square);
    const vd across = v3_dot(gap, fixed.normal);
    const vd miss = across * across / a->across + v3_dot(gap, gap) / a->along;
    p.agreement = p.found * cosine * cosine / vd_fma(miss, miss, vd_set(1));
    return p;
}

/* The sums over the pairs: the Hessian's upper triangle by rows, and then these. */
enum {
    RF_PAIR_GRADIENT = 28,
    RF_PAIR_LOSS = 35,
    RF_PAIR_FOUND,
    RF_PAIR_SQUARES,
    RF_PAIR_AGREEMENT,
    RF_PAIR_TERMS
};

RF_KERNEL void rf_map_pairs(const rf_pair_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    const rf_pairs p = rf_pairs_at(a, s);
    int n = 0;
    RF_UNROLL
    for (int row = 0; row < 7; row++) {
        const v3 weighted = v3_scale(p.weight, m3_apply(p.metric, p.columns[row]));
        terms[RF_PAIR_GRADIENT + row] = v3_dot(weighted, p.residual);
        RF_UNROLL
        for (int column = row; column < 7; column++)
            terms[n++] = v3_dot(weighted, p.columns[column]);
    }
    const double tolerance = a->trials[s.group].cauchy_scale_squared;
    terms[RF_PAIR_LOSS] = 0.5 * tolerance * rf_log1p(p.square / tolerance);
    terms[RF_PAIR_FOUND] = p.found;
    terms[RF_PAIR_SQUARES] = p.weight * p.square;
    terms[RF_PAIR_AGREEMENT] = p.agreement;
}
