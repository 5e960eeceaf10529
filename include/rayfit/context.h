/* A context chooses the back end and owns the threads. Neither changes a bit of any result.
   Use a context, and whatever was made from it, from one thread at a time. Contexts are independent. */
#ifndef RAYFIT_CONTEXT_H
#define RAYFIT_CONTEXT_H

#include "rayfit/status.h"

#define RF_MAX_THREADS 1024

typedef struct rf_context rf_context;

/* `backend` is "auto" (or NULL), or one of "scalar", "avx2", "avx512", "neon", "cuda" and "cuda:N"; one that
   cannot run here gives RF_UNAVAILABLE. "auto" is the fastest CPU back end, and does not start CUDA, except
   that rf_job_run and rf_job_verify take a GPU for a large job. `threads` 0 uses every CPU in the affinity
   mask. */
RF_API rf_status rf_context_create(const char *backend, int threads, rf_context **context, rf_error *error);
RF_API void rf_context_destroy(rf_context *context);

/* A "cuda" context belongs to device N, or to the one that was current when it was made. No call changes
   which is current. Its calls take arrays in that device's memory as they are, and copy those in the host's.
   They run on this cudaStream_t (by default NULL, the legacy default stream), and wait for it before they
   return. The stream may be destroyed once another has been set, or just before. Structs and view vectors are
   always the host's. */
RF_API rf_status rf_context_set_stream(rf_context *context, void *stream, rf_error *error);

/* Makes a GPU current for this thread, for programs that do not call CUDA themselves. It is number `turn`,
   modulo the count of GPUs. With no GPU, it does nothing. */
RF_API void rf_gpu_choose(unsigned turn);

RF_API const char *rf_context_backend(const rf_context *context);
RF_API int rf_context_threads(const rf_context *context);

#endif
