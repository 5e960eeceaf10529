"""Line integrals through a volume."""

import ctypes
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from rayfit import _context, _geometry
from rayfit._abi import library
from rayfit._arrays import REAL, SINGLE, Array, Arraylike, Operand, as_operand, as_optional_operand, empty, pack
from rayfit._batches import Batch, PreparedVolume, as_poses, leading_axes
from rayfit._errors import InputError, real, whole
from rayfit._nuisances import VIEW_NUISANCES, nuisance_flags


def _result_type(dtype: DTypeLike) -> DTypeLike:
    with suppress(TypeError, ValueError):
        if np.dtype(dtype) in REAL:
            return dtype
    raise InputError(f"dtype is {dtype!r}, but must be float32 or float64")


class Projector:
    """Projects volumes of one shape (z, y, x) onto fixed views, by Joseph's method.

    `vectors` is (view, 12), `beam` is "cone" or "parallel", and `detector` is (rows, columns). With `curved`, a cone
    beam's columns lie on a cylinder about the source. `affine` is 4 x 4, from a voxel's index (x, y, z, 1) to object
    space; a spacing, one number or (x, y, z), centres the volume on the origin. A pose is a rigid 4 x 4 matrix from
    object space to world space. Voxels are read as float32.

    Volumes (..., z, y, x) and poses (..., 4, 4) may have up to four leading axes. Those broadcast against each other,
    and the images have them before (view, row, column). So channels (C, z, y, x) at poses (N, 1, 4, 4) give images
    (N, C, ...), and so do C bodies at poses (N, C, 4, 4). Each image has the bits of a single call.

    It holds work space until it is closed, left as a context manager, or collected. Threads that share one take turns.
    """

    def __init__(
        self,
        vectors: Arraylike,
        beam: str,
        detector: Sequence[int],
        shape: Sequence[int],
        affine: Arraylike,
        curved: bool = False,
    ) -> None:
        self._beam = beam
        self._curved = curved
        self._grid = _geometry.grid(shape, affine)
        self._geometry = _geometry.geometry(vectors, beam, detector, curved)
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

    def _call(self, function: Any, batch: Batch, *arguments: object, beside: Sequence[Operand] = ()) -> None:
        operands = batch.place, *beside, batch.poses
        with batch.lock():
            self._handle(*operands).call(function, batch.pack(), *arguments, beside=operands)

    def _project(
        self, volume: Arraylike, pose: Arraylike, dtype: DTypeLike, derivative_type: DTypeLike | None
    ) -> tuple[Array, Operand]:
        batch = Batch(volume, pose)
        images = empty(batch.place, (*batch.leading, *self._images), _result_type(dtype))
        jacobian = None if derivative_type is None else empty(batch.place, (*images.shape, 6), derivative_type)
        self._call(library.rf_project_batch, batch, pack(images), pack(jacobian))
        return images, jacobian

    def prepare(self, volume: Arraylike) -> PreparedVolume:
        """Copies a volume for many calls, which then need not reorder it. That is most of a small detector's time.

        A CPU takes the volume's memory once, and twice more for each axis that rays come to run along.
        """
        volume = as_operand("the volume", volume, SINGLE)
        return PreparedVolume(self._handle(volume), volume)

    def forward(self, volume: Arraylike, pose: Arraylike = None, *, dtype: DTypeLike = "float32") -> Array:
        """Returns the line integrals (..., view, row, column) of a volume at a pose."""
        return self._project(volume, pose, dtype, None)[0]

    def derivative(
        self, volume: Arraylike, pose: Arraylike = None, *, dtype: DTypeLike = "float32"
    ) -> tuple[Array, Array]:
        """Returns `forward`, and from the same pass each pixel's pose derivative (..., view, row, column, 6).

        It is with respect to (tx, ty, tz, rx, ry, rz) in mm and radians, in world axes, about the posed centre.
        """
        return self._project(volume, pose, dtype, np.dtype(_result_type(dtype)))

    def adjoint(
        self,
        images: Arraylike,
        pose: Arraylike = None,
        *,
        dtype: DTypeLike = "float32",
        leading: Sequence[int] | None = None,
    ) -> Array:
        """Returns the volume that the exact transpose of `forward` gives.

        `leading` is the shape of the volumes' leading axes. By default, they are summed along the axes on which the
        poses vary. Bodies, which have poses of their own, need it.
        """
        images = as_operand("the array of images", images, REAL)
        poses = as_poses(pose)
        if leading is None:
            leading = _summed_over_poses(images.shape[:-3], leading_axes(poses))
        shape = (*(whole("a length in leading", length) for length in leading), *self._grid.shape)
        volume: Array = empty(images, shape, _result_type(dtype))
        batch, operands = Batch(volume, poses, REAL), (images, poses)
        self._handle(*operands).call(library.rf_backproject_batch, pack(images), batch.pack(), beside=operands)
        return volume

    def gradients(
        self, volume: Arraylike, seeds: Arraylike, pose: Arraylike = None, *, derivative: Arraylike = None
    ) -> tuple[Array, Array]:
        """Backpropagates a loss's derivatives at the pixels of `forward` to the poses and to the vectors.

        The first is (..., 4, 4) as the poses are, and holds for changes that keep them rigid. The second is (view, 12).
        Given the pixels' `derivative`, it needs no pass over the volume.
        """
        batch = Batch(volume, pose)
        seeds = as_operand("the array of seeds", seeds, REAL)
        by_poses = np.empty((*leading_axes(batch.poses), 4, 4))
        by_vectors = np.empty_like(self._geometry.array)
        given = seeds, as_optional_operand("the derivative", derivative, REAL)
        arguments = *map(pack, given), by_poses.ctypes, by_vectors.ctypes
        self._call(library.rf_project_batch_backward, batch, *arguments, beside=given)
        return by_poses, by_vectors

    def information(
        self, volume: Arraylike, pose: Arraylike = None, *, photons: float, nuisance: str | Iterable[str] = "auto"
    ) -> Array:
        """Returns each view's Fisher information about the pose, (view, 6, 6), in the coordinates of `derivative`.

        The counts are Poisson, with the mean `photons` in the open beam. `nuisance` is as for `register`, and is
        marginalised; "auto" is the attenuation's scale. The inverse of the views' sum is the least covariance that a
        fit can have.
        """
        if not 0 < real("photons", photons) < np.inf:
            raise InputError(f"photons is {photons!r}, but must be finite and above 0")
        volume = as_operand("the volume", volume, SINGLE)
        matrix = _geometry.pose_of("the pose", pose)
        found = np.empty((self._images[0], 6, 6))
        arguments = None if matrix is None else matrix.ctypes, nuisance_flags(nuisance, VIEW_NUISANCES), found.ctypes
        self._handle(volume).call(library.rf_pose_information, pack(volume), *arguments, beside=(volume,))
        return found * float(photons)

    def linear_operator(self, pose: Arraylike = None, *, dtype: DTypeLike = "float32") -> Any:
        """Returns a scipy.sparse.linalg.LinearOperator from a flattened volume to its flattened images."""
        from scipy.sparse.linalg import LinearOperator

        poses = None if pose is None else np.array(as_poses(pose))
        volume, images = tuple(self._grid.shape), (*leading_axes(poses), *self._images)
        return LinearOperator(
            (int(np.prod(images)), int(np.prod(volume))),
            matvec=lambda x: self.forward(np.asarray(x).reshape(volume), poses, dtype=dtype).ravel(),
            rmatvec=lambda y: self.adjoint(np.asarray(y).reshape(images), poses, dtype=dtype, leading=()).ravel(),
            dtype=np.dtype(_result_type(dtype)),
        )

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
        shape = tuple(self._grid.shape)
        return Projector, (self._geometry.array, self._beam, self._images[1:], shape, affine, self._curved)


def _summed_over_poses(images: Sequence[int], poses: Sequence[int]) -> list[int]:
    """The images' leading axes, with a length of 1 where the poses have more, and without such axes in front."""
    poses = (*[1] * len(images), *poses)[len(poses) :]
    leading = [length if count == 1 else None for length, count in zip(images, poses, strict=True)]
    while leading and leading[0] is None:
        del leading[0]
    return [1 if length is None else length for length in leading]
