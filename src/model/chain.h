/* The table of the image model's stages, and chains of them. A chain is a subset of the table, which runs in
   the table's order. Its derivative is by forward-mode, and its adjoint by reverse-mode differentiation.

   To add a stage, write it as model/stage.h says and name it in the table. tests/c/test_model.c then checks
   it, alone and in every chain. */
#pragma once

#include "model/attenuation.h"
#include "model/detector.h"
#include "model/hardening.h"
#include "model/scatter.h"

/* In the order in which they act on the beam. */
// clang-format off
#define RF_MODEL_STAGES(DO)                 \
    DO(hardening) DO(air) DO(rings)         \
    DO(beer) DO(log_transmission)           \
    DO(gradient_contrast)                   \
    DO(gain) DO(offset) DO(flat) DO(dark)
// clang-format on

#define RF_STAGE_NUMBER(name) RF_STAGE_##name,
enum { RF_MODEL_STAGES(RF_STAGE_NUMBER) RF_STAGE_COUNT };

extern const rf_stage_info *const rf_model_stages[RF_STAGE_COUNT];

/* One bit for each stage: RF_CHAIN(beer) | RF_CHAIN(flat). Kernels pass constants, so that the compiler
   removes the other stages. */
typedef unsigned rf_chain;
#define RF_CHAIN(name) (1U << RF_STAGE_##name)

/* In pixels: how far around an expected image the chain needs its input. */
int rf_chain_halo(rf_chain chain);

/* A forward pass at one pixel, with all that the derivative and the adjoint need. */
typedef struct rf_chain_pass {
    rf_chain chain;
    rf_model_parameters parameters;
    vd signal[RF_STAGE_COUNT + 1]; /* before each stage of the table, and after the last */
} rf_chain_pass;

RF_KERNEL rf_chain_pass rf_chain_run(rf_chain chain, rf_model_parameters parameters, vd input) {
    rf_chain_pass pass = {.chain = chain, .parameters = parameters, .signal = {input}};
    vd x = input;
#define RF_FORWARD_STEP(name)                    \
    if (chain & RF_CHAIN(name))                  \
        x = rf_##name##_forward(&parameters, x); \
    pass.signal[RF_STAGE_##name + 1] = x;
    RF_MODEL_STAGES(RF_FORWARD_STEP)
#undef RF_FORWARD_STEP
    return pass;
}

RF_KERNEL vd rf_chain_output(const rf_chain_pass *pass) {
    return pass->signal[RF_STAGE_COUNT];
}

RF_KERNEL vd rf_chain_forward(rf_chain chain, rf_model_parameters parameters, vd input) {
    const rf_chain_pass pass = rf_chain_run(chain, parameters, input);
    return rf_chain_output(&pass);
}

RF_KERNEL rf_stage_point rf_chain_point(const rf_chain_pass *pass, int stage) {
    return (rf_stage_point){
        .parameters = &pass->parameters, .input = pass->signal[stage], .output = pass->signal[stage + 1]};
}

/* The change of the output for a change of the input and, unless `dp` is NULL, of the parameters. */
RF_KERNEL vd rf_chain_derivative(const rf_chain_pass *pass, vd dx, const rf_model_parameters *dp) {
#define RF_DERIVATIVE_STEP(name)      \
    if (pass->chain & RF_CHAIN(name)) \
        dx = rf_##name##_derivative(rf_chain_point(pass, RF_STAGE_##name), dx, dp);
    RF_MODEL_STAGES(RF_DERIVATIVE_STEP)
#undef RF_DERIVATIVE_STEP
    return dx;
}

/* From the derivative of a loss by the output, returns that by the input, and writes those by the chain's
   parameters. A seed of 1 gives the output's own partial derivatives. */
RF_KERNEL vd rf_chain_adjoint(const rf_chain_pass *pass, vd seed, rf_model_parameters *gradient) {
#define RF_ADJOINT_STEP(name)                                       \
    if (stage == RF_STAGE_##name && (pass->chain & RF_CHAIN(name))) \
        seed = rf_##name##_adjoint(rf_chain_point(pass, RF_STAGE_##name), seed, gradient);
    RF_UNROLL
    for (int stage = RF_STAGE_COUNT - 1; stage >= 0; stage--) {
        RF_MODEL_STAGES(RF_ADJOINT_STEP)
    }
#undef RF_ADJOINT_STEP
    return seed;
}

/* The input that gives this output. */
RF_KERNEL vd rf_chain_inverse(rf_chain chain, rf_model_parameters parameters, vd y) {
#define RF_INVERSE_STEP(name)                                 \
    if (stage == RF_STAGE_##name && (chain & RF_CHAIN(name))) \
        y = rf_##name##_inverse(&parameters, y);
    RF_UNROLL
    for (int stage = RF_STAGE_COUNT - 1; stage >= 0; stage--) {
        RF_MODEL_STAGES(RF_INVERSE_STEP)
    }
#undef RF_INVERSE_STEP
    return y;
}
