"""The C library, and its structs under their C names. A test holds these to the headers."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

library = ctypes.CDLL(str(Path(__file__).with_name("librayfit.so")))
for _name in ("rf_version", "rf_context_backend", "rf_stop_name", "rf_report_json", "rf_report_text"):
    getattr(library, _name).restype = c_char_p

MAX_RANK = 8
MAX_BATCH_RANK = 4
MAX_SIDE = 65536
TYPES = [None, "u1", "u4", "f4", "f8", "f2", "u2", "i4", "i8", "i1", "i2", "u8"]
rf_error = ctypes.c_char * 2048


def _struct(name: str, **fields: Any) -> Any:
    return type(name, (Structure,), {"_fields_": list(fields.items())})


def sized(struct: Any, **fields: object) -> Any:
    return struct(size=ctypes.sizeof(struct), **fields)


rf_array = _struct(
    "rf_array", data=c_void_p, type=c_int, rank=c_int, shape=c_int64 * MAX_RANK, strides=c_int64 * MAX_RANK
)
rf_faults = _struct("rf_faults", count=c_int64, first=c_int64)
rf_objective_result = _struct(
    "rf_objective_result", loss=c_double, flags=c_int, bad_input=rf_faults, bad_result=rf_faults
)
rf_objective_arrays = _struct(
    "rf_objective_arrays",
    size=c_size_t,
    is_depth=c_int64,
    input=rf_array,
    seed=rf_array,
    losses=rf_array,
    photons_gradient=rf_array,
    dark_gradient=rf_array,
    weights_gradient=rf_array,
    loss_seeds=rf_array,
)
rf_batch = _struct("rf_batch", size=c_size_t, volumes=rf_array, prepared=c_void_p, poses=rf_array)
rf_grid = _struct("rf_grid", shape=c_int64 * 3, affine=c_double * 16)
rf_geometry = _struct(
    "rf_geometry", beam=c_int, views=c_int64, rows=c_int64, columns=c_int64, vectors=c_void_p, detector=c_int
)
rf_circle = _struct(
    "rf_circle",
    beam=c_int,
    pixel=c_double,
    source_to_axis=c_double,
    source_to_detector=c_double,
    axis_offset=c_double,
    detector=c_int,
)
rf_iteration = _struct(
    "rf_iteration",
    number=c_int64,
    level=c_int64,
    loss=c_double,
    pose=c_double * 16,
    checksum=c_uint64,
    progress=c_double,
    state=c_void_p,
    state_bytes=c_size_t,
)

ON_ITERATION = CFUNCTYPE(c_int, c_void_p, POINTER(rf_iteration))
READ_FRAME = CFUNCTYPE(c_int, c_void_p, c_int64, POINTER(ctypes.c_float))
ON_FRAME = CFUNCTYPE(c_int, c_void_p, c_int64)
ON_NOTE = CFUNCTYPE(None, c_void_p, c_char_p)
ON_PROGRESS = CFUNCTYPE(c_int, c_void_p, c_double)
RESULT_TAKER = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_char_p, c_char_p, POINTER(rf_array))

rf_job_options = _struct(
    "rf_job_options",
    size=c_size_t,
    result=c_char_p,
    resume=c_int,
    tolerance=c_double,
    on_note=ON_NOTE,
    on_progress=ON_PROGRESS,
    user=c_void_p,
    text=c_char_p,
    no_page=c_int64,
    memory=c_int64,
    ranks=c_void_p,
    force=c_int64,
)
rf_register_options = _struct(
    "rf_register_options",
    size=c_size_t,
    start=c_void_p,
    max_iterations=c_int64,
    robust=c_int,
    nuisance=ctypes.c_uint32,
    gain_and_offset=c_void_p,
    search_turn=c_double,
    search_shift=c_double,
    prior=c_double * 6,
    prior_covariance=c_void_p,
    geometry_sigma=c_double * 6,
    on_iteration=ON_ITERATION,
    user=c_void_p,
    state=c_void_p,
    state_bytes=c_size_t,
)
rf_registration = _struct(
    "rf_registration",
    size=c_size_t,
    stop=c_int,
    undetermined_count=c_int,
    iterations=c_int64,
    from_residuals=c_int64,
    loss=c_double,
    pose=c_double * 4 * 4,
    covariance=c_double * 6 * 6,
    undetermined=c_double * 6 * 6,
    dispersion=c_double,
    robust_scale=c_double,
    unexplained=c_double,
    second_pose=c_double * 4 * 4,
)
rf_body = _struct(
    "rf_body",
    size=c_size_t,
    vertices=rf_array,
    triangles=rf_array,
    attenuation=c_double,
    grid=rf_grid,
    volume=rf_array,
    pose=c_void_p,
    fixed=c_int64,
    landmarks=c_void_p,
    landmark_count=c_int64,
    search_turn=c_double,
    search_shift=c_double,
)
rf_body_fit = _struct(
    "rf_body_fit",
    stop=c_int,
    iterations=c_int,
    pose=c_double * 4 * 4,
    centre=c_double * 3,
    covariance=c_double * 6 * 6,
    second_pose=c_double * 4 * 4,
    unexplained=c_double,
    opacity=c_double,
    opacity_sigma=c_double,
    blur=c_double,
    blur_sigma=c_double,
    loss=c_double,
    polarity=c_int64,
)
rf_track_options = _struct(
    "rf_track_options",
    size=c_size_t,
    frames=c_int64,
    views=c_int64,
    read_frame=READ_FRAME,
    on_frame=ON_FRAME,
    user=c_void_p,
    polarity=c_int64,
    geometry_sigma=c_double * 6,
    acceleration=c_double,
    angular_acceleration=c_double,
    frames_done=c_int64,
)
rf_joint = _struct(
    "rf_joint", size=c_size_t, parent=c_int, child=c_int, parent_axes=c_void_p, child_axes=c_void_p, order=c_int * 3
)
rf_joint_pose = _struct(
    "rf_joint_pose",
    matrix=c_double * 4 * 4,
    covariance=c_double * 6 * 6,
    angles=c_double * 3,
    angle_covariance=c_double * 3 * 3,
)
rf_reconstruct_options = _struct(
    "rf_reconstruct_options",
    size=c_size_t,
    method=c_int,
    filter=c_int,
    prior=c_double,
    max_iterations=c_int64,
    refine=c_uint64,
    vectors=c_void_p,
    motions=c_void_p,
    motion_sigmas=c_void_p,
    on_iteration=ON_ITERATION,
    user=c_void_p,
    nuisance=c_uint64,
    sample_diameter=c_double,
)
rf_reconstruct_result = _struct(
    "rf_reconstruct_result",
    size=c_size_t,
    stop=c_int,
    iterations=c_int64,
    masked=c_int64,
    loss=c_double,
    air=c_double,
    axis=c_double * 2,
    axis_sigma=c_double * 2,
    blank_views=c_int64,
    unexplained=c_double,
    advice=c_char * 256,
)
rf_align_options = _struct(
    "rf_align_options",
    size=c_size_t,
    start=c_void_p,
    radius=c_double,
    voxel=c_double,
    method=c_int,
    search=c_int,
    scale=c_int64,
    max_iterations=c_int64,
    on_iteration=ON_ITERATION,
    user=c_void_p,
)
rf_alignment = _struct(
    "rf_alignment",
    size=c_size_t,
    stop=c_int,
    undetermined_count=c_int,
    iterations=c_int64,
    searched=c_int64,
    dropped=c_int64,
    loss=c_double,
    pose=c_double * 4 * 4,
    scale=c_double,
    centre=c_double * 3,
    covariance=c_double * 7 * 7,
    undetermined=c_double * 7 * 7,
    residual=c_double,
    matched=c_double,
    agreeing=c_double,
)
