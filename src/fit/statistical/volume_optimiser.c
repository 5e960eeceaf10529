/* The callbacks of solve/lbfgs.h, for vectors that are rf_unknowns. */
#include "fit/statistical/volume_optimiser.h"

#include "numeric/vector.h"

static double combine(void *user, const rf_lbfgs_combination *c) {
    const rf_volume_optimiser *optimiser = user;
    const rf_unknowns *out = c->out, *x = c->x, *y = c->y, *z = c->z;
    const rf_combine_arguments voxels = {.a = c->a,
                                         .b = c->b,
                                         .x = x->voxels,
                                         .y = y ? y->voxels : NULL,
                                         .z = z ? z->voxels : NULL,
                                         .out = out->voxels};
    double dot = 0;
    rf_volume_map_flat(optimiser->problem, optimiser->subproblem, RF_MAP_combine, &voxels, z ? &dot : NULL);
    for (int64_t i = 0; i < optimiser->problem->motion.count; i++) {
        out->parameters[i] = c->a * x->parameters[i] + (y ? c->b * y->parameters[i] : 0);
        if (z)
            dot += out->parameters[i] * z->parameters[i];
    }
    return dot;
}

static double evaluate(void *user, const void *x, void *gradient) {
    rf_volume_optimiser *optimiser = user;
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
