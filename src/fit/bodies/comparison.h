/* Sums the patches of a frame. They lie on two lattices, half a patch apart. Blocks of patches serve as the
   independent samples from which error bars and tests are made. */
#pragma once

#include "fit/bodies/patch.h"
#include "fit/bodies/votes.h"
#include "solve/normal_equations.h"

/* Blocks are hashed to so many bins, the same for any arrangement. */
enum { RF_EVIDENCE_BINS = 251 };

typedef struct rf_evidence {
    double total;
    double bins[RF_EVIDENCE_BINS];
} rf_evidence;

/* How well a view shows a body: a mean over the patches, weighted by the body's structure. */
typedef struct rf_body_match {
    double weight;
    double explained; /* the sum of the weights times the fractions of the patches' variances that are */
} rf_body_match;

typedef struct rf_view_sums {
    rf_evidence evidence;
    rf_body_match matches[RF_MAX_BODIES];
    rf_normal_equations equations;
    rf_block_votes votes[RF_MAX_BODIES]; /* for the verdict */
} rf_view_sums;

typedef struct rf_comparer {
    const rf_bodies_problem *problem;
    rf_view_sums *views;
    rf_patch *patches; /* one for each thread */
    /* Of all views. */
    rf_evidence evidence;
    rf_normal_equations equations;
} rf_comparer;

void rf_comparer_lay_out(rf_comparer *comparer, const rf_bodies_problem *problem, rf_arena *host);
rf_normal_equations rf_take_equations(int parameters, rf_arena *host);

typedef struct rf_comparison_call {
    const rf_arrangement *arrangement;
    int level;
    rf_body_set free;       /* with none, there are no equations */
    int64_t image_shift[2]; /* as in rf_patch_place */
} rf_comparison_call;

/* Draws the layers, and fills the comparer's sums. */
void rf_compare_bodies(rf_comparer *comparer, rf_comparison_call call);

/* After that: gives each block's own equations to `visit`, with both triangles. */
typedef void rf_block_equations_visitor(void *argument, const rf_normal_equations *block);
void rf_visit_blocks(const rf_comparer *comparer, rf_comparison_call call, rf_normal_equations block,
                     rf_block_equations_visitor *visit, void *argument);

/* Likewise: gives each block's matches with the image where it is, and then moved aside in four directions.
   It runs on several threads, but takes a view's blocks in order. */
enum { RF_IMAGE_SHIFTS = 5 };
typedef void rf_block_matches_visitor(void *argument, int64_t view,
                                      const rf_view_sums shifted[RF_IMAGE_SHIFTS]);
void rf_visit_shifted_blocks(const rf_comparer *comparer, rf_comparison_call call, int64_t shift,
                             rf_block_matches_visitor *visit, void *argument);

/* Vuong's statistic for the first fitting better than the second, in standard deviations. */
typedef struct rf_lead {
    double sum, variance;
} rf_lead;
void rf_lead_add(rf_lead *lead, const rf_evidence *first, const rf_evidence *second);
