#include "selftest/known_answers.h"

#include "selftest/case.h"

/* Between them they have the FP32 and FP64 arithmetic, the summation tree and the atomics. */
static const char *const NAMES[] = {"depth_poisson", "project_derivative", "adjoint"};

static rf_status check_case(const rf_case *c, rf_context *context, rf_error *error) {
    rf_run run = {.context = context, .error = error, .variant = c->variant, .copies = {.context = context}};
    const rf_status status = c->run(&run);
    rf_run_release(&run);
    if (status == RF_OK && run.checksum != c->checksum)
        return RF_FAIL(error, RF_BAD_RESULT, "it gives wrong bits in the self-test's case %s", c->name);
    return status;
}

rf_status rf_check_known_answers(rf_context *context, rf_error *error) {
    for (const rf_case *c = rf_cases; c < rf_cases + rf_case_count; c++)
        for (int i = 0; i < RF_COUNT(NAMES); i++)
            if (strcmp(c->name, NAMES[i]) == 0)
                RF_TRY(check_case(c, context, error));
    return RF_OK;
}
