#pragma once

#include "base/array.h"

/* The bytes that this process may still take: the least that the machine, its control groups and its limit on
   address space allow. */
int64_t rf_memory_available(void);

/* "1.5 GB" */
rf_label rf_bytes_label(int64_t bytes);
