/* The callbacks of solve/lbfgs.h, for vectors that are rf_unknowns. */
#include "fit/statistical/volume_optimiser.h"

#include "numeric/vector.h"

/* Otherwise the dot products stay in the back end's memory until the solver asks for one. */
static bool host_adds_to_dots(const rf_volume_optimiser *optimiser) {
    return optimiser->subproblem->views_are_free || optimiser->problem->context->communicator;
}

static void combine_with_host(rf_volume_optimiser *optimiser, const rf_lbfgs_combination *c,
                              rf_combine_arguments voxels) {
    const rf_unknowns *out = c->out, *x = c->x, *y = c->y, *z = c->z;
    const double b = voxels.b = rf_coefficient_value(c->b, optimiser->dots);
    double *dot = z ? &optimiser->dots[c->dot] : NULL;
    rf_volume_map_flat(optimiser->problem, optimiser->subproblem, RF_MAP_combine, &voxels, dot);
    for (int64_t i = 0; optimiser->subproblem->views_are_free && i < optimiser->problem->motion.count; i++) {
        out->parameters[i] = c->a * x->parameters[i] + (y && b != 0 ? b * y->parameters[i] : 0);
        if (z)
            *dot += out->parameters[i] * z->parameters[i];
    }
}

static void combine_on_backend(rf_volume_optimiser *optimiser, const rf_lbfgs_combination *c,
                               rf_combine_arguments voxels) {
    const rf_volume_problem *problem = optimiser->problem;
    double *dots = optimiser->backend_dots;
    voxels.b = c->b.value;
    if (c->b.kind != RF_CONSTANT) {
        const rf_coefficient_arguments b = {.formula = c->b, .dots = dots, .value = dots + RF_LBFGS_DOTS};
        rf_map_run(problem->context, RF_MAP_coefficient, &b, 1, 1, 1);
        voxels.stored_b = b.value;
    }
    rf_volume_map_to_backend(problem, optimiser->subproblem, RF_MAP_combine, &voxels,
                             c->z ? dots + c->dot : NULL);
    optimiser->dots_are_stale = optimiser->dots_are_stale || c->z;
}

static void combine(void *user, const rf_lbfgs_combination *c) {
    const rf_unknowns *out = c->out, *x = c->x, *y = c->y, *z = c->z;
    const rf_combine_arguments voxels = {
        .a = c->a, .x = x->voxels, .y = y ? y->voxels : NULL, .z = z ? z->voxels : NULL, .out = out->voxels};
    rf_volume_optimiser *optimiser = user;
    (host_adds_to_dots(optimiser) ? combine_with_host : combine_on_backend)(optimiser, c, voxels);
    /* While the views are fixed, the parameters of every y and z are zeros. */
    for (int64_t i = 0; !optimiser->subproblem->views_are_free && i < optimiser->problem->motion.count; i++)
        out->parameters[i] = c->a * x->parameters[i];
}

static void fetch_dots_later(rf_volume_optimiser *optimiser) {
    if (optimiser->dots_are_stale)
        rf_backend_fetch_later(optimiser->problem->context, optimiser->dots, optimiser->backend_dots,
                               sizeof optimiser->dots);
    optimiser->dots_are_stale = false;
}

static double dot(void *user, int place) {
    rf_volume_optimiser *optimiser = user;
    fetch_dots_later(optimiser);
    rf_backend_wait(optimiser->problem->context);
    return optimiser->dots[place];
}

static double evaluate(void *user, const void *x, void *gradient) {
    rf_volume_optimiser *optimiser = user;
    fetch_dots_later(optimiser);
    const rf_objective_value value = rf_subproblem_value(optimiser->problem, optimiser->subproblem,
                                                         *(const rf_unknowns *)x, *(rf_unknowns *)gradient);
    optimiser->trial_loss = value.loss;
    return value.total;
}

static bool complete_gradient(void *user, const void *x, void *gradient) {
    const rf_volume_optimiser *optimiser = user;
    return rf_subproblem_gradient(optimiser->problem, optimiser->subproblem, *(const rf_unknowns *)x,
                                  *(rf_unknowns *)gradient);
}

static const void *precondition(void *user, void *x) {
    rf_volume_optimiser *optimiser = user;
    optimiser->preconditioned =
        rf_subproblem_precondition(optimiser->problem, optimiser->subproblem, *(rf_unknowns *)x);
    return &optimiser->preconditioned;
}

static void record_iterate(void *user, const void *step_or_null) {
    const rf_volume_optimiser *optimiser = user;
    const rf_unknowns *step = step_or_null;
    optimiser->state->loss = optimiser->trial_loss;
    optimiser->state->view_movement = step ? rf_motion_rms(&optimiser->problem->motion, step->parameters) : 0;
}

rf_lbfgs rf_volume_optimiser_solver(rf_volume_optimiser *optimiser) {
    static const rf_lbfgs_callbacks callbacks = {.combine = combine,
                                                 .dot = dot,
                                                 .value = evaluate,
                                                 .gradient = complete_gradient,
                                                 .precondition = precondition,
                                                 .accept = record_iterate};
    rf_lbfgs solver = {.callbacks = &callbacks,
                       .user = optimiser,
                       .state = &optimiser->state->lbfgs,
                       .x = &optimiser->at,
                       .gradient = &optimiser->gradient,
                       .slots = optimiser->slots};
    for (int i = 0; i < optimiser->slots; i++) {
        solver.steps[i] = &optimiser->steps[i];
        solver.gradient_changes[i] = &optimiser->gradient_changes[i];
    }
    return solver;
}
