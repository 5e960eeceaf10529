/* What the simulator counts of each kernel. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kernel_counts {
    int64_t launches, blocks;
    int64_t instructions;   /* of threads */
    int64_t issues;         /* of an instruction to a warp, however many of its threads take part */
    int64_t loads, lines;   /* of warps from global memory, and the 128-byte lines that those have touched */
    int64_t global_atomics; /* of threads */
} kernel_counts;

/* Since the program started. The name is that of the kernel's entry. */
kernel_counts simulated_counts(const char *name);
/* Of the host for a stream. */
int64_t simulated_waits(void);

#ifdef __cplusplus
}
#endif
