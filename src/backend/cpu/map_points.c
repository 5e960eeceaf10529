#include "backend/cpu/map.h"
#include "points/gather.h"
#include "points/nearest.h"
#include "points/scan.h"
#include "points/surface.h"

_Static_assert(RF_PAIR_TERMS == 39, "the list of maps gives this count");

RF_POINT_MAPS(RF_MAP_TASK)
rf_task *const rf_cpu_point_tasks[RF_MAP_COUNT] = {RF_POINT_MAPS(RF_MAP_LIST)};
