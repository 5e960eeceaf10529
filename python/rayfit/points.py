"""Nearest neighbours, and the alignment of clouds.

A cloud is (point, coordinate), and a batch is (cloud, point, coordinate). An index of -1 is no point.
"""

import math
from ctypes import byref, c_double
from dataclasses import dataclass

import numpy as np

from rayfit import _abi, _context, _geometry
from rayfit._abi import library
from rayfit._arrays import INDEX, REAL, Array, Arraylike, address, as_operand, as_optional_operand, empty, pack
from rayfit._errors import InputError, choice, real, whole
from rayfit._fits import Fit
from rayfit._progress import OnIteration, guarded

__all__ = ["Alignment", "Grid", "align", "gather", "nearest"]


class Grid:
    """A sorted copy of some points, to be searched many times. It is closed as a `Projector` is.

    `radius` is one number, or one for each cloud, and `lengths` says how many points of each cloud count. The cells'
    edge is `radius / cell_ratio`, which changes only the speed. The arithmetic is float32 if the points are, and
    otherwise float64.
    """

    def __init__(
        self, points: Arraylike, radius: Arraylike = math.inf, *, lengths: Arraylike = None, cell_ratio: float = 2.0
    ) -> None:
        points = as_operand("the cloud", points, REAL)
        radius = as_operand("the radius", radius, REAL)
        lengths = as_optional_operand("the array of lengths", lengths, INDEX)
        self._type = points.dtype
        self._device = _context.device_of(points, radius, lengths)
        self._handle = _context.Handle(
            _context.current(points, radius, lengths),
            library.rf_point_grid_create,
            library.rf_point_grid_destroy,
            pack(points),
            pack(lengths),
            pack(radius),
            c_double(real("cell_ratio", cell_ratio)),
        )

    def nearest(
        self, queries: Arraylike, k: int = 1, radius: Arraylike = None, *, lengths: Arraylike = None
    ) -> tuple[Array, Array]:
        """As `rayfit.points.nearest`, with the queries rounded to the grid's type. `radius` replaces the grid's."""
        queries = as_operand("the array of queries", queries, (self._type,))
        lengths = as_optional_operand("the array of lengths", lengths, INDEX)
        radius = as_optional_operand("the radius", radius, REAL)
        if _context.device_of(queries, lengths, radius) not in (None, self._device):
            raise InputError("the queries are on a GPU, so the cloud must be on the same one")
        shape = (*queries.shape[:-1], whole("k", k, 2**31 - 1))
        squared = empty(queries, shape, self._type)
        index = empty(queries, shape, np.int64)
        arrays = queries, lengths, radius, squared, index
        self._handle.call(library.rf_nearest, *map(pack, arrays), beside=arrays)
        return squared, index

    def close(self) -> None:
        """Frees the copy. Any later use is an InputError."""
        self._handle.close()

    def __enter__(self) -> "Grid":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def nearest(
    queries: Arraylike,
    points: Arraylike,
    k: int = 1,
    radius: Arraylike = math.inf,
    *,
    query_lengths: Arraylike = None,
    point_lengths: Arraylike = None,
) -> tuple[Array, Array]:
    """Returns the squared distances and the indices, both (query, k), of the k nearest points within the radius.

    They rise by distance and then by index, and both hold -1 where there are fewer. The answer is that of brute force,
    in float32 if both clouds are, and otherwise in float64. In a batch, each cloud may have its own radius and lengths.
    """
    queries = as_operand("the array of queries", queries, REAL)
    points = as_operand("the cloud", points, REAL)
    points = as_operand("the cloud", points, (max(queries.dtype, points.dtype),))
    with Grid(points, radius, lengths=point_lengths) as grid:
        return grid.nearest(queries, k, lengths=query_lengths)


def gather(values: Arraylike, index: Arraylike) -> Array:
    """Returns (query, k, channel): the rows of `values` (point, channel) that `index` names, and zeros for -1."""
    values = as_operand("the array of values", values, REAL)
    index = as_operand("the index", index, INDEX)
    result: Array = empty(values, (*index.shape[:3], *values.shape[-1:]), values.dtype)
    _context.current(values, index).call(library.rf_gather, pack(values), pack(index), pack(result))
    return result


@dataclass(frozen=True)
class Alignment(Fit):
    """What `align` found."""

    pose: Array  #: from the moving cloud to the fixed one, with the scale
    scale: float
    centre: Array  #: the moved centroid
    covariance: Array  #: over (tx, ty, tz, rx, ry, rz), about the centre, and then log(scale) if that was fitted
    undetermined: Array  #: the directions that the clouds leave free, as rows in the same coordinates
    residual: float  #: the typical distance between the surfaces
    matched: float  #: the fraction of the moving points that have a match within the radius
    agreeing: float  #: the fraction that lie on the fixed surface
    dropped: int  #: points that were not finite


def align(
    moving: Arraylike,
    fixed: Arraylike,
    *,
    start: Arraylike = None,
    radius: float = 0.0,
    voxel: float = 0.0,
    method: str = "gicp",
    search: str = "auto",
    scale: bool = False,
    max_iterations: int = 100,
    on_iteration: OnIteration = None,
) -> Alignment:
    """Finds the motion that lays one cloud (point, 3) on another, from the 4 x 4 matrix `start`.

    `radius` is the largest distance of a match, and the clouds are thinned to `voxel`; 0 chooses either. `method` is
    "gicp" or "plane". `search` is "auto", "off" or "on": whether all orientations are tried.
    """
    moving = as_operand("the moving cloud", moving, REAL)
    fixed = as_operand("the fixed cloud", fixed, REAL)
    start = _geometry.pose_of("the start", start)
    found = _abi.sized(_abi.rf_alignment)
    options = _abi.sized(
        _abi.rf_align_options,
        start=address(start),
        radius=real("the radius", radius),
        voxel=real("the voxel", voxel),
        method=choice("the method", method, ("gicp", "plane")),
        search=choice("the search", search, ("auto", "off", "on")),
        scale=bool(scale),
        max_iterations=whole("max_iterations", max_iterations),
    )
    with guarded() as guard:
        options.on_iteration = guard.on_iteration(on_iteration)
        _context.current(moving, fixed).call(library.rf_align, pack(moving), pack(fixed), byref(options), byref(found))
    dof = 7 if scale else 6
    return Alignment(
        stop_reason=library.rf_stop_name(found.stop).decode(),
        iterations=found.iterations,
        loss=found.loss,
        pose=np.array(found.pose),
        scale=found.scale,
        centre=np.array(found.centre),
        covariance=np.array(found.covariance)[:dof, :dof],
        undetermined=np.array(found.undetermined)[: found.undetermined_count, :dof],
        residual=found.residual,
        matched=found.matched,
        agreeing=found.agreeing,
        dropped=found.dropped,
    )
