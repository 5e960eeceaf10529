/* Looks up what the host needs to know of a map kernel. */
#include "backend/maps.h"

/* Every build has the scalar lane type, and these facts are the same in all. */
#define DECLARE(name) extern const rf_map_kernel rf_map_kernel_##name##_scalar;
RF_MAPS(DECLARE)
#define ADDRESS(name) &rf_map_kernel_##name##_scalar,
static const rf_map_kernel *const kernels[] = {RF_MAPS(ADDRESS)};

int rf_map_terms(rf_map map) {
    return kernels[map]->term_count;
}

size_t rf_map_argument_bytes(rf_map map) {
    return kernels[map]->argument_bytes;
}

int rf_map_site_threads(rf_map map) {
    return kernels[map]->site_threads;
}
