"""Several rigid bodies in a sequence of radiographs."""

import math
from collections.abc import Callable, Sequence
from ctypes import byref, c_int
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from rayfit import _abi, _context, _geometry
from rayfit._abi import library
from rayfit._arrays import INDEX, REAL, SINGLE, Array, Arraylike, address, as_optional_operand, pack, small
from rayfit._errors import InputError, checked, choice, real, whole
from rayfit._progress import guarded

_POLARITIES = ("dark", "auto", "bright")
_ORDERS = ("xyz", "xzy", "yxz", "yzx", "zxy", "zyx")


@dataclass(frozen=True)
class Body:
    """A mesh, given by its `vertices` and `triangles`, or a `volume` with its `affine` as for `Projector`."""

    _: KW_ONLY
    vertices: Arraylike = None  #: (vertex, 3), in mm
    triangles: Arraylike = None  #: (triangle, 3)
    attenuation: float = 0.0  #: of a mesh, per mm. With 0 it is as opaque as the images show
    volume: Arraylike = None
    affine: Arraylike = None
    pose: Arraylike = None  #: in the first frame
    landmarks: Arraylike = None  #: in place of that, three or more rows of x, y, z, view, column and row
    fixed: bool = False
    search_deg: float = 0.0  #: how far off the start may be, if that is further than usual
    search_mm: float = 0.0


@dataclass(frozen=True)
class JointMotion:
    """One body's axes in another's. The first axis of each array is the frame."""

    matrices: Array
    covariances: Array  #: over (tx, ty, tz, rx, ry, rz) in mm and radians, in the parent's axes
    angles_deg: Array
    angles_sigma_deg: Array


@dataclass(frozen=True)
class Track:
    """What `track` found. The first two axes of each array are the frame and the body."""

    poses: Array
    covariances: Array  #: as for `Registration`
    stop_reasons: Array
    unexplained: Array  #: from 0 to 1: how poorly the images confirm the body
    opacities: Array  #: a mesh's attenuation per mm as the images show it, or a factor on a volume's
    second_poses: Array  #: another pose that fits nearly as well; NaN where there is none
    joint_covariances: Array  #: (frame, 6 bodies, 6 bodies)
    _fits: Array = field(repr=False)

    @property
    def converged(self) -> bool:
        """Whether all poses can be trusted; otherwise `stop_reasons` says which cannot."""
        return bool(np.all(self.stop_reasons == "converged"))

    def joint(
        self, parent: int, child: int, parent_axes: Arraylike = None, child_axes: Arraylike = None, order: str = "xyz"
    ) -> JointMotion:
        """The motion of one body relative to another, by their indices.

        The axes are 4 x 4 matrices from the joint's axes to each body's own frame. `order` is that of the angles.
        """
        choice("the order", order, _ORDERS)
        axes = _geometry.pose_of("parent_axes", parent_axes), _geometry.pose_of("child_axes", child_axes)
        joint = _abi.sized(
            _abi.rf_joint,
            parent=whole("the parent", parent, 2**31 - 1),
            child=whole("the child", child, 2**31 - 1),
            parent_axes=address(axes[0]),
            child_axes=address(axes[1]),
            order=tuple("xyz".index(axis) for axis in order),
        )
        poses = np.zeros(len(self._fits), _abi.rf_joint_pose)
        for frame, fits in enumerate(self._fits):
            covariance = self.joint_covariances[frame]
            checked(
                library.rf_joint_measure, byref(joint), fits.ctypes, len(fits), covariance.ctypes, poses[frame:].ctypes
            )
        return JointMotion(
            matrices=poses["matrix"],
            covariances=poses["covariance"],
            angles_deg=np.degrees(poses["angles"]),
            angles_sigma_deg=np.degrees(np.sqrt(np.einsum("fii->fi", poses["angle_covariance"]))),
        )


def _packed(body: Body, keep: list[Any]) -> Any:
    """An rf_body. The arrays that it points to go in `keep`."""
    if not isinstance(body, Body):
        raise InputError(f"a body is {type(body).__name__}, but must be a rayfit.Body")
    arrays = {
        "vertices": as_optional_operand("the array of vertices", body.vertices, REAL),
        "triangles": as_optional_operand("the array of triangles", body.triangles, INDEX),
        "volume": as_optional_operand("the volume", body.volume, SINGLE),
    }
    pose = _geometry.pose_of("the pose", body.pose)
    landmarks = None if body.landmarks is None else small("the array of landmarks", body.landmarks, (-1, 6))
    keep += [*arrays.values(), pose, landmarks]
    made = _abi.sized(
        _abi.rf_body,
        attenuation=real("the attenuation", body.attenuation),
        pose=address(pose),
        fixed=bool(body.fixed),
        landmarks=address(landmarks),
        landmark_count=0 if landmarks is None else len(landmarks),
        search_turn=math.radians(real("search_deg", body.search_deg)),
        search_shift=real("search_mm", body.search_mm),
        **{name: _abi.rf_array.from_buffer_copy(pack(array)) for name, array in arrays.items()},
    )
    if body.volume is not None:
        made.grid = _geometry.grid(arrays["volume"].shape, body.affine)
    return made


def _packed_list(bodies: Sequence[Body]) -> Any:
    if not isinstance(bodies, Sequence):
        raise InputError("the bodies must be a list of rayfit.Body")
    keep: list[Any] = []
    made = (_abi.rf_body * len(bodies))(*(_packed(body, keep) for body in bodies))
    made.arrays = [array for array in keep if array is not None]
    return made


def project_bodies(
    bodies: Sequence[Body], vectors: Arraylike, beam: str, detector: Sequence[int], *, curved: bool = False
) -> Array:
    """The line integrals (view, row, column) through the bodies at their poses. `detector` is (rows, columns)."""
    packed = _packed_list(bodies)
    geometry = _geometry.geometry(vectors, beam, detector, curved)
    images = np.empty((geometry.views, geometry.rows, geometry.columns), np.float32)
    _context.current(*packed.arrays).call(
        library.rf_project_bodies, packed, c_int(len(packed)), byref(geometry), pack(images)
    )
    return images


def _frame(frames: Any, number: int, shape: tuple[int, ...] | None = None) -> Array:
    images = as_optional_operand(f"frame {number}", frames[number], SINGLE)
    if not isinstance(images, np.ndarray) or images.ndim != 3 or images.shape != (shape or images.shape):
        raise InputError(f"frame {number} must be on the host, with the shape {shape or '(view, row, column)'}")
    return images


def track(
    bodies: Sequence[Body],
    frames: Any,
    vectors: Arraylike,
    beam: str,
    *,
    curved: bool = False,
    air: str = "auto",
    geometry_sigma: Arraylike = None,
    acceleration_mm: float = 0.0,
    acceleration_deg: float = 0.0,
    on_frame: Callable[[int], object] | None = None,
) -> Track:
    """Finds the poses of some bodies together, in each of a sequence of frames.

    `frames[i]` is one frame's images (view, row, column), on any scale, with NaN for pixels to leave out. Frames are
    taken as they are needed, so an HDF5 data set serves as well as a list. `vectors` has one frame's views, or those of
    all frames. `air` is "bright", "dark" or "auto". `geometry_sigma` is as for `register`. The two accelerations, per
    frame squared, are the standard deviations of a prior that smooths the poses. `on_frame` gets the number of each
    frame that is done.
    """
    packed = _packed_list(bodies)
    if not hasattr(frames, "__len__") or len(frames) == 0:
        raise InputError("the frames must be a list or an array of one or more")
    shape = _frame(frames, 0).shape
    geometry = _geometry.geometry(vectors, beam, shape[1:], curved)
    fits = np.zeros((len(frames), len(packed)), _abi.rf_body_fit)
    covariances = np.zeros((len(frames), 6 * len(packed), 6 * len(packed)))
    options = _abi.sized(
        _abi.rf_track_options,
        frames=len(frames),
        views=shape[0],
        polarity=choice("air", air, _POLARITIES) - 1,
        acceleration=real("acceleration_mm", acceleration_mm),
        angular_acceleration=math.radians(real("acceleration_deg", acceleration_deg)),
    )
    if geometry_sigma is not None:
        options.geometry_sigma[:] = small("geometry_sigma", geometry_sigma, (6,)).tolist()

    def read(number: int, images: Any) -> None:
        np.ctypeslib.as_array(images, shape)[...] = _frame(frames, number, shape)

    with guarded() as guard:
        options.read_frame = _abi.READ_FRAME(lambda _, number, images: guard.call(read, number, images))
        options.on_frame = _abi.ON_FRAME(lambda _, number: guard.call(on_frame, number))
        _context.current(*packed.arrays).call(
            library.rf_track_bodies,
            packed,
            c_int(len(packed)),
            byref(geometry),
            byref(options),
            fits.ctypes,
            covariances.ctypes,
        )
    return Track(
        poses=fits["pose"].copy(),
        covariances=fits["covariance"].copy(),
        stop_reasons=np.array([[library.rf_stop_name(int(stop)).decode() for stop in row] for row in fits["stop"]]),
        unexplained=fits["unexplained"].copy(),
        opacities=fits["opacity"].copy(),
        second_poses=np.where(fits["second_pose"][..., 3:, 3:] == 1, fits["second_pose"], np.nan),
        joint_covariances=covariances,
        _fits=fits,
    )
