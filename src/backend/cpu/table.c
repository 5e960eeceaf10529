/* The table of a CPU back end, under the symbol of its lane type. */
#include "backend/cpu/drivers.h"

const rf_backend RF_LANE_SYMBOL(rf_backend) = {
    .name = RF_LANE_NAME,
    .objective = rf_cpu_objective,
    .simulate = rf_cpu_simulate,
    .work_bytes = rf_cpu_work_bytes,
    .layout_bytes = rf_cpu_layout_bytes,
    .project = rf_cpu_project,
    .pose_pass = rf_cpu_pose_pass,
    .adjoint_bytes = rf_cpu_adjoint_bytes,
    .adjoint = rf_cpu_adjoint,
    .map = rf_cpu_map,
    .shrink = rf_cpu_shrink,
    .bin = rf_cpu_bin,
    .assemble = rf_cpu_assemble,
    .eliminate = rf_cpu_eliminate,
};
