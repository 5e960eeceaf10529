#define RF_MAP_FULL_SITES true
#include "backend/cpu/map.h"

RF_VOLUME_MAPS(RF_MAP_TASK)
rf_task *const rf_cpu_volume_tasks[RF_MAP_COUNT] = {RF_VOLUME_MAPS(RF_MAP_LIST)};
