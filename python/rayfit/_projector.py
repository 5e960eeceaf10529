"""Line integrals through a volume."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from rayfit import _context, _geometry
from rayfit._abi import library
from rayfit._arrays import REAL, SINGLE, Array, Arraylike, Operand, empty, take, view
from rayfit._errors import InputError


def _result_type(dtype: DTypeLike) -> DTypeLike:
    with suppress(TypeError, ValueError):
        if np.dtype(dtype) in REAL:
            return dtype
    raise InputError(f"dtype is {dtype!r}, but must be float32 or float64")


class Projector:
    """Projects volumes of one shape (z, y, x) onto fixed views, by Joseph's method.

    `vectors` is (view, 12), `beam` is "cone" or "parallel", and `detector` is (rows, columns). `affine` is 4 x 4, from
    a voxel's index (x, y, z, 1) to object space; a spacing, one number or (x, y, z), centres the volume on the origin.
    A pose is a rigid 4 x 4 matrix from object space to world space. Voxels are read as float32.

    It holds work space until it is closed, left as a context manager, or collected. Threads that share one take turns.
    """

    def __init__(
        self, vectors: Arraylike, beam: str, detector: Sequence[int], shape: Sequence[int], affine: Arraylike
    ) -> None:
        self._beam, self._grid = beam, _geometry.grid(shape, affine)
        self._geometry = _geometry.geometry(vectors, beam, detector)
        self._images = self._geometry.views, self._geometry.rows, self._geometry.columns
        self._handles: dict[int | None, _context.Handle] = {}
        self._closed = False
        self._handle()

    def _handle(self, *operands: Operand) -> _context.Handle:
        if self._closed:
            raise InputError("the projector has been closed")
        device = _context.device_of(*operands)
        if device not in self._handles:
            self._handles[device] = _context.Handle(
                _context.current(*operands),
                library.rf_projector_create,
                library.rf_projector_destroy,
                ctypes.byref(self._grid),
                ctypes.byref(self._geometry),
            )
        return self._handles[device]

    def forward(self, volume: Arraylike, pose: Arraylike = None, *, dtype: DTypeLike = "float32") -> Array:
        """Returns the line integrals (view, row, column) of a volume at a pose."""
        volume = take("the volume", volume, SINGLE)
        images: Array = empty(volume, self._images, _result_type(dtype))
        self._handle(volume).call(library.rf_project, view(volume), _pose(pose), view(images), None)
        return images

    def derivative(
        self, volume: Arraylike, pose: Arraylike = None, *, dtype: DTypeLike = "float32"
    ) -> tuple[Array, Array]:
        """Returns `forward`, and from the same pass each pixel's derivative (view, row, column, 6) by the pose.

        That is by (tx, ty, tz, rx, ry, rz) in mm and radians, in world axes, about the posed volume's centre.
        """
        volume = take("the volume", volume, SINGLE)
        images: Array = empty(volume, self._images, _result_type(dtype))
        slopes: Array = empty(volume, (*self._images, 6), dtype)
        self._handle(volume).call(library.rf_project, view(volume), _pose(pose), view(images), view(slopes))
        return images, slopes

    def adjoint(self, images: Arraylike, pose: Arraylike = None, *, dtype: DTypeLike = "float32") -> Array:
        """Returns the volume that the exact transpose of `forward` gives."""
        images = take("the array of images", images, REAL)
        volume: Array = empty(images, tuple(self._grid.shape), _result_type(dtype))
        self._handle(images).call(library.rf_backproject, view(images), _pose(pose), view(volume))
        return volume

    def gradients(self, volume: Arraylike, seeds: Arraylike, pose: Arraylike = None) -> tuple[Array, Array]:
        """From a loss's derivative by each pixel of `forward`, returns those by the pose and by the vectors.

        The first is 4 x 4, and holds for changes that keep the pose rigid. The second is (view, 12).
        """
        volume, seeds = take("the volume", volume, SINGLE), take("the array of seeds", seeds, REAL)
        by_pose, by_vectors = np.empty((4, 4)), np.empty_like(self._geometry.array)
        self._handle(volume, seeds).call(
            library.rf_project_backward, view(volume), _pose(pose), view(seeds), by_pose.ctypes, by_vectors.ctypes
        )
        return by_pose, by_vectors

    def close(self) -> None:
        """Frees the work space. Any later use is an InputError."""
        self._closed = True
        for handle in list(self._handles.values()):
            handle.close()

    def __enter__(self) -> "Projector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        affine = np.reshape(self._grid.affine, (4, 4))
        return Projector, (self._geometry.array, self._beam, self._images[1:], tuple(self._grid.shape), affine)


def _pose(pose: Arraylike) -> bytes | None:
    matrix = _geometry.pose_of("the pose", pose)
    return None if matrix is None else matrix.tobytes()
