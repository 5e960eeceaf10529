"""Whatever is passed in place of an argument, the answer is a result or an error."""

import contextlib
import ctypes

import numpy as np
import pytest
import rayfit
import scenes
import surface
from rayfit import _abi, _context, _errors, lie, points

pytestmark = pytest.mark.plain_build
SHAPE, VECTORS = (6, 6, 6), scenes.circle([0, 60, 120], "parallel", 1)
VOLUME, IMAGES = np.random.default_rng(0).random(SHAPE) / 9, np.random.default_rng(1).integers(50, 99, (3, 6, 6))
CLOUD, SETUP = VOLUME.reshape(-1, 3), {"vectors": VECTORS, "beam": "parallel"}
NOISE = {"photons": 100, "dark": 1, "weights": 1, "mask": 1, "loss": "gaussian"}
FIT = {"images": IMAGES, "kind": "counts", "max_iterations": 2, **SETUP, **NOISE}


def project(method):
    return lambda **keys: getattr(rayfit.Projector(VECTORS, "parallel", (6, 6), SHAPE, 1), method)(**keys)


CALLS = {
    "objective": (
        rayfit.objective,
        {"prediction": IMAGES, "observation": IMAGES, "normalisation": 1, "out": 1.0 * IMAGES},
    ),
    "depth": (rayfit.depth_objective, {"depth": IMAGES / 99, "observation": IMAGES, "domain": "counts", **NOISE}),
    "counts": (rayfit.simulate_counts, {"depth": VOLUME, "photons": 10, "seed": 1}),
    "projector": (rayfit.Projector, {"detector": (6, 6), "shape": SHAPE, "affine": 1, **SETUP}),
    "forward": (project("forward"), {"volume": VOLUME, "pose": np.eye(4), "dtype": "f4"}),
    "adjoint": (project("adjoint"), {"images": IMAGES, "pose": np.eye(4)}),
    "gradients": (project("gradients"), {"volume": VOLUME, "seeds": IMAGES, "pose": np.eye(4)}),
    "circle": (rayfit.circle_vectors, {"angles_deg": [0], "beam": "parallel", "pixel": 1, "axis_offset": 0}),
    "pose": (rayfit.compose_pose, {"rotation_deg": CLOUD[0], "translation": CLOUD[1], "centre": CLOUD[2]}),
    "register": (
        rayfit.register,
        {"volume": VOLUME, "affine": 1, "start": np.eye(4), "prior_covariance": np.eye(6), "nuisance": "gain", **FIT},
    ),
    "reconstruct": (rayfit.reconstruct, {"shape": SHAPE, "spacing": 1, "prior": 1, "refine": (), **FIT}),
    "act": (lie.SE3.act, {"element": np.eye(7)[6], "points": CLOUD}),
    "from_matrix": (lie.Sim3.from_matrix, {"matrix": np.eye(4)}),
    "nearest": (points.nearest, {"queries": CLOUD, "points": CLOUD, "k": 2, "radius": 1, "point_lengths": 9}),
    "gather": (points.gather, {"values": CLOUD, "index": IMAGES[0] // 2}),
    "align": (points.align, {"moving": CLOUD, "fixed": CLOUD, "start": np.eye(4), "voxel": 0, "search": "off"}),
}
NEVER_RIGHT = ["text", object(), [[1], [1, 2]], 1j, np.zeros((1,) * 9), np.zeros((2, 5, 1, 3)), np.ma.ones(3), {1: 2}]
SELDOM_RIGHT = [
    None,
    -1,
    0,
    2**70,
    np.nan,
    np.inf,
    1e300,
    [],
    (0, 0, 0),
    (2**40,) * 3,
    np.zeros((0, 3)),
    np.zeros((4, 4)),
]


@pytest.mark.parametrize("name", CALLS)
def test_wrong_arguments(name):
    function, keys = CALLS[name]
    function(**keys)
    for key in keys:
        for value in SELDOM_RIGHT:
            with contextlib.suppress(rayfit.Error):
                function(**keys | {key: value})
        for value in NEVER_RIGHT:
            if (name, key, np.size(value) if isinstance(value, np.ndarray) else 0) in [
                ("counts", "depth", 30),
                ("act", "points", 30),
            ]:
                continue
            with pytest.raises(rayfit.InputError):
                function(**keys | {key: value})
                pytest.fail(f"{key} = {value!r} was taken")


@pytest.mark.parametrize("name", CALLS)
def test_a_null_for_each_pointer_of_a_c_call(name, monkeypatch):
    refused = []

    def replay(function, *arguments):
        for place, argument in enumerate(arguments):
            if not isinstance(argument, int | ctypes.c_double | ctypes.c_uint64):
                refused.append(function(*arguments[:place], None, *arguments[place + 1 :], None))
        _errors.checked(function, *arguments)

    _context.current()
    monkeypatch.setattr(_context, "checked", replay)
    CALLS[name][0](**CALLS[name][1])
    assert set(refused) <= {0, 1} and (1 in refused or name in ("circle", "pose"))


def test_every_c_function_takes_nulls_throughout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in surface.recorded():
        name = line.split()[2].rstrip(":") if line.startswith("c function") else "_default"
        if not name.endswith(("_default", "rf_selftest", "rf_bench", "rf_array_dense")):
            status = getattr(_abi.library, name)(*[None] * (line.count(",") + 1))
            assert ": rf_status" not in line or status == (name != "rf_job_schema"), name
