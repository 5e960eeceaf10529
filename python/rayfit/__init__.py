"""Fits models to X-ray images, with the same bits on every machine.

Arrays may have any strides and any real type, or be anything with `__dlpack__`. Those that already fit are not copied.
Results are NumPy arrays; `rayfit.torch` has the same operators under autograd. Every call releases the GIL.
"""

import importlib
from types import ModuleType

from rayfit import _abi, convert, lie, points, stages
from rayfit._batches import PreparedVolume
from rayfit._bodies import Body, JointMotion, Track, project_bodies, track
from rayfit._context import configure
from rayfit._errors import Error, InputError, NumericError
from rayfit._fits import Reconstruction, Registration, reconstruct, register
from rayfit._geometry import circle_vectors, compose_pose
from rayfit._jobs import Result, run
from rayfit._objectives import depth_objective, objective, objective_gradients, simulate_counts
from rayfit._progress import Iteration
from rayfit._projector import Projector

__version__: str = _abi.library.rf_version().decode()
__all__ = [
    "Body",
    "Error",
    "InputError",
    "Iteration",
    "JointMotion",
    "NumericError",
    "PreparedVolume",
    "Projector",
    "Reconstruction",
    "Registration",
    "Result",
    "Track",
    "circle_vectors",
    "compose_pose",
    "configure",
    "convert",
    "depth_objective",
    "lie",
    "objective",
    "objective_gradients",
    "points",
    "project_bodies",
    "reconstruct",
    "register",
    "run",
    "simulate_counts",
    "stages",
    "track",
]


def __getattr__(name: str) -> ModuleType:
    if name == "torch":
        return importlib.import_module("rayfit.torch")
    raise AttributeError(f"module 'rayfit' has no attribute {name!r}")
