#include "backend/cuda/adjoint_kernel.h"

RF_BLOCK_KERNEL(exchange, rf_exchange_arguments)
RF_BLOCK_KERNEL(project, rf_project_arguments)
RF_BLOCK_KERNEL(differentiate, rf_project_arguments)
RF_BLOCK_KERNEL(pose_pass, rf_pose_arguments)
RF_BLOCK_KERNEL(adjoint, rf_adjoint_arguments)
