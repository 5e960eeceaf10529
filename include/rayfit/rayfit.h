/* All of rayfit's public API. These rules hold for every header:

   Ownership. The caller owns every array, and the library keeps no pointer to one past the call. A handle
   from a _create call is freed by its _destroy, which takes NULL too; do so before its context is destroyed.

   Threads. Use a context, with all that was made from it, from one thread at a time. Callbacks run on the
   caller's thread, and may find the default floating-point mode there. After a fork, the child's copy of a
   CPU context works, on one thread.

   Errors. A call that can fail returns an rf_status, and writes its reason into an optional rf_error. A null
   pointer or a wrong shape or type is RF_BAD_INPUT. The library never prints and never exits.

   Sizes. Start a struct that has a `size` from its _default function, or zero it and set `size` to its
   sizeof. Layouts may change in a minor release, so compile a program against the headers of the library that
   it uses.
 */
#ifndef RAYFIT_RAYFIT_H
#define RAYFIT_RAYFIT_H

#include "rayfit/align.h"
#include "rayfit/bodies.h"
#include "rayfit/graph.h"
#include "rayfit/job.h"
#include "rayfit/lie.h"
#include "rayfit/objective.h"
#include "rayfit/points.h"
#include "rayfit/pose.h"
#include "rayfit/prepare.h"
#include "rayfit/projector.h"
#include "rayfit/reconstruct.h"
#include "rayfit/register.h"
#include "rayfit/selftest.h"
#include "rayfit/stages.h"

#endif
