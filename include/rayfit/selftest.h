/* Built-in cases for every kernel. They need no files. */
#ifndef RAYFIT_SELFTEST_H
#define RAYFIT_SELFTEST_H

#include "rayfit/report.h"

/* `backend` and `threads` are as for rf_context_create, but "auto" stands for every back end that runs here.
 */

/* Compares each case's bits with the scalar back end's and with those stored in the library. */
RF_API rf_status rf_selftest(const char *backend, int threads, rf_report **report, rf_error *error);

/* Times the cases, at sizes that fill the caches. */
RF_API rf_status rf_bench(const char *backend, int threads, rf_report **report, rf_error *error);

#endif
