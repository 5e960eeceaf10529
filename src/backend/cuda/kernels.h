/* Every kernel that a device can launch: rf_block_NAME, with the type of its arguments. */
#pragma once

#include "backend/cuda/map_kernels.h"
#include "backend/cuda/pixel_kernels.h"
#include "backend/cuda/ray_kernels.h"

/* Define RF_BLOCK_KERNEL(name, type), and RF_BLOCK_KERNELS applies it to each. The map kernels come first, in
   their own order. */
// clang-format off
#define RF_MAP_AS_BLOCK(name, function, type, width, terms) RF_BLOCK_KERNEL(name, rf_##name##_launch)
#define RF_BLOCK_KERNELS                                  \
    RF_MAPS(RF_MAP_AS_BLOCK)                              \
    RF_BLOCK_KERNEL(fold_level, rf_fold_arguments)        \
    RF_BLOCK_KERNEL(objective, rf_objective_arguments)    \
    RF_BLOCK_KERNEL(simulate, rf_simulate_arguments)      \
    RF_BLOCK_KERNEL(shrink, rf_shrink_call)               \
    RF_BLOCK_KERNEL(bin, rf_bin_call)                     \
    RF_BLOCK_KERNEL(exchange, rf_exchange_arguments)      \
    RF_BLOCK_KERNEL(project, rf_project_arguments)        \
    RF_BLOCK_KERNEL(differentiate, rf_project_arguments)  \
    RF_BLOCK_KERNEL(pose_pass, rf_pose_arguments)         \
    RF_BLOCK_KERNEL(adjoint, rf_adjoint_arguments)
// clang-format on

#define RF_BLOCK_KERNEL(name, type) RF_LAUNCH_##name,
enum { RF_BLOCK_KERNELS RF_LAUNCHES };
#undef RF_BLOCK_KERNEL
