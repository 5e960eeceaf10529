/* The cases, with the checksum that every back end on every machine must give. A change that moves one of
   these must raise RF_NUMERICS. They guard against change; tests/ shows that the values are right. */
#include "selftest/case.h"

const rf_case rf_cases[] = {
    {"copy", rf_case_copy, 0, "float", 0xcb0ed52ea995ee74U},
    {"gaussian_f32", rf_case_objective, RF_GAUSSIAN, "pixel", 0x8ee3b7c9aea43fe9U},
    {"gaussian_f64", rf_case_objective, RF_GAUSSIAN | RF_CASE_WIDE, "pixel", 0xa07a515c3e797fdfU},
    {"poisson_f32", rf_case_objective, RF_POISSON, "pixel", 0x28df8c5b6ed0ae5dU},
    {"quasi_poisson_f64", rf_case_objective, RF_QUASI_POISSON | RF_CASE_WIDE, NULL, 0x5206ab2be53bf19aU},
    {"depth_gaussian", rf_case_objective, RF_GAUSSIAN | RF_CASE_DEPTH | RF_CASE_DARK, NULL,
     0xdb73c94c8e112187U},
    {"depth_log", rf_case_objective, RF_GAUSSIAN | RF_CASE_DEPTH | RF_CASE_LOG, NULL, 0xfc2c9d410a8226a5U},
    {"depth_poisson", rf_case_objective, RF_POISSON | RF_CASE_DEPTH, "pixel", 0xc52c917ea9658daeU},
    {"depth_dark", rf_case_objective, RF_QUASI_POISSON | RF_CASE_DEPTH | RF_CASE_DARK, NULL,
     0x996738803c8e1797U},
    {"status_flags", rf_case_flags, RF_POISSON | RF_CASE_DEPTH | RF_CASE_DARK, NULL, 0x66b3f4a15d0305bcU},
    {"counts", rf_case_counts, 0, "pixel", 0x26fcd53336568e4fU},
    {"poses", rf_case_poses, 0, NULL, 0xebc0d95a6793a9f8U},
    {"project", rf_case_project, 0, "view", 0x30f5b95ca9984f17U},
    {"project_parallel", rf_case_project, RF_CASE_PARALLEL | RF_CASE_DERIVATIVE, NULL, 0x9a2b4a8f27c9eaa4U},
    {"project_derivative", rf_case_project, RF_CASE_DERIVATIVE, NULL, 0x98573f7b1b7e9abeU},
    {"project_aligned", rf_case_project, RF_CASE_PARALLEL | RF_CASE_ALIGNED, "view", 0xd355f8e248a6f530U},
    {"adjoint", rf_case_project, RF_CASE_ADJOINT, "view", 0xb4db270d216f48f4U},
    {"adjoint_aligned", rf_case_project, RF_CASE_PARALLEL | RF_CASE_ALIGNED | RF_CASE_ADJOINT, "view",
     0x10465b5cee442ce4U},
    {"pose_pass", rf_case_pose_pass, RF_POISSON, "view", 0xbf98ca5cb4f0a53aU},
    {"pose_pass_dark", rf_case_pose_pass, RF_QUASI_POISSON | RF_CASE_DARK, NULL, 0x8d5bfa3d3e94012fU},
    {"pose_pass_gaussian", rf_case_pose_pass, RF_GAUSSIAN | RF_CASE_DARK | RF_CASE_PARALLEL, NULL,
     0x4d85c73e8200e8f7U},
    {"register", rf_case_register, RF_POISSON, "fit", 0xb5db94ef480192a5U},
    {"register_log", rf_case_register, RF_GAUSSIAN | RF_CASE_LOG | RF_CASE_PARALLEL, NULL,
     0xe551726ff4c1601bU},
};

const int rf_case_count = RF_COUNT(rf_cases);
