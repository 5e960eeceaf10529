#include "backend/cpu/map.h"
#include "objectives/factor.h"
#include "pose/lie.h"

RF_GROUP_MAPS(RF_MAP_TASK)
rf_task *const rf_cpu_group_tasks[RF_MAP_COUNT] = {RF_GROUP_MAPS(RF_MAP_LIST)};
