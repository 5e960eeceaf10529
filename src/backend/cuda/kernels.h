/* Every kernel that a device can launch: rf_block_NAME, with the type of its arguments. */
#pragma once

#include "backend/cuda/pixel_kernels.h"
#include "backend/cuda/ray_kernels.h"

#define RF_BLOCK_KERNELS(DO)                \
    DO(fold_level, rf_fold_arguments)       \
    DO(objective, rf_objective_arguments)   \
    DO(simulate, rf_simulate_arguments)     \
    DO(shrink, rf_shrink_call)              \
    DO(bin, rf_bin_call)                    \
    DO(exchange, rf_exchange_arguments)     \
    DO(project, rf_project_arguments)       \
    DO(differentiate, rf_project_arguments) \
    DO(pose_pass, rf_pose_arguments)

#define RF_KERNEL_NUMBER(name, type) RF_LAUNCH_##name,
enum { RF_BLOCK_KERNELS(RF_KERNEL_NUMBER) RF_LAUNCHES };
