/* A sparse symmetric matrix of blocks, or its Cholesky factor, in the host's memory. Its upper triangle is
   stored as panels: one dense strip for each row of blocks, the diagonal block first. What that block holds
   below its diagonal means nothing. */
#pragma once

#include "base/size.h"
#include "rayfit/graph.h"

#include <stdbool.h>

/* A block: the panel whose columns it has, and its first column within its own panel. */
typedef struct rf_link {
    int32_t panel, at;
} rf_link;

typedef struct rf_panel {
    int64_t offset, unknown; /* of its numbers in the matrix, and of its part of a vector */
    const rf_link *links;    /* in rising order */
    int32_t link_count, size, pitch;
} rf_panel;

typedef struct rf_blocks {
    int32_t count;
    int32_t eliminated; /* the first so many panels are those of the Schur complement's vertices */
    rf_panel *panels;
    int64_t unknowns, numbers;
    double *values;
} rf_blocks;

/* The place of a block that is there, at or after the place `from`. In a dense panel the first guess is
 * right. */
static inline int32_t rf_panel_find(const rf_panel *p, int32_t from, int32_t panel) {
    int32_t to = (int32_t)rf_min(p->link_count - 1, from + (panel - p->links[from].panel));
    if (p->links[to].panel == panel)
        return to;
    while (from < to) {
        const int32_t middle = from + (to - from) / 2;
        if (p->links[middle].panel < panel)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

/* Adds J'J to the matrix and -J'r to `descent`, factor after factor. */
typedef struct rf_assemble_call {
    const rf_blocks *matrix;
    double *descent;
    int64_t count;
    int32_t arity, rows, width;
    const int32_t *columns; /* where each vertex starts in a Jacobian */
    const int32_t *panels;  /* (factor, arity); -1 for a fixed vertex */
    const double *jacobians, *residuals;
} rf_assemble_call;

/* Turns the first `count` panels into those of the Cholesky factor, and takes what they account for from the
   later ones; or, if `preconditioner` is given, from its diagonal blocks alone. */
typedef struct rf_eliminate_call {
    const rf_blocks *matrix, *preconditioner;
    int32_t count;
    const double *diagonal; /* for the test of the pivots */
} rf_eliminate_call;
