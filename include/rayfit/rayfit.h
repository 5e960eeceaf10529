/* All of rayfit's public API. */
#ifndef RAYFIT_RAYFIT_H
#define RAYFIT_RAYFIT_H

#include "rayfit/align.h"
#include "rayfit/graph.h"
#include "rayfit/job.h"
#include "rayfit/lie.h"
#include "rayfit/objective.h"
#include "rayfit/points.h"
#include "rayfit/pose.h"
#include "rayfit/prepare.h"
#include "rayfit/projector.h"
#include "rayfit/register.h"
#include "rayfit/selftest.h"

#endif
