"""The volumes and the poses of a projector's call, whose leading axes broadcast against each other."""

import ctypes
import struct
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from rayfit import _abi, _context
from rayfit._abi import library
from rayfit._arrays import REAL, SINGLE, Arraylike, Operand, as_operand, as_optional_operand, pack
from rayfit._dlpack import Place
from rayfit._errors import InputError

_POINTER = struct.Struct("P")
_SIZE = _POINTER.pack(ctypes.sizeof(_abi.rf_batch))


class PreparedVolume:
    """A copy of volumes, in the orders that rays read fastest. `Projector.prepare` makes one.

    It takes the volumes' place in the calls of any projector for their shape. Later changes to the array do not show.
    It holds its memory until it is closed, left as a context manager, or collected.
    """

    def __init__(self, projector: _context.Handle, volume: Operand) -> None:
        self.shape: tuple[int, ...] = volume.shape
        self._place = Place(volume.device_id, volume.stream, volume.allocate) if isinstance(volume, Place) else None
        self._lock = threading.RLock()
        self._handle = projector.make(
            library.rf_volumes_prepare, library.rf_prepared_volumes_destroy, pack(volume), beside=(volume,)
        )

    def _current_place(self) -> Place | None:
        return self._place

    def close(self) -> None:
        """Frees the copies. Any later use is an InputError."""
        with self._lock:
            self._handle.close()

    def __enter__(self) -> "PreparedVolume":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_poses(pose: Arraylike) -> Operand:
    poses = as_optional_operand("the pose", pose, REAL)
    if poses is not None and poses.shape[-2:] != (4, 4):
        raise InputError(f"the pose has the shape {poses.shape}, but must have (4, 4) or (..., 4, 4)")
    return poses


def leading_axes(poses: Operand) -> tuple[int, ...]:
    return () if poses is None else tuple(poses.shape[:-2])


def broadcast(volumes: Sequence[int], poses: Sequence[int]) -> tuple[int, ...]:
    """The leading axes of the images. If they do not broadcast, there are none, and the library says why."""
    try:
        shape = np.broadcast_shapes(tuple(volumes), tuple(poses)) if volumes or poses else ()
    except ValueError:
        return ()
    return shape if len(shape) <= _abi.MAX_BATCH_RANK else ()


class Batch:
    """An rf_batch, and the arrays that it points into."""

    def __init__(self, volume: Arraylike, pose: Arraylike, types: Any = SINGLE) -> None:
        self._prepared = volume if isinstance(volume, PreparedVolume) else None
        volumes = volume if self._prepared else as_operand("the volume", volume, types)
        self._volumes = None if self._prepared else volumes
        self.poses = as_poses(pose)
        self.leading = broadcast(volumes.shape[:-3], leading_axes(self.poses))
        self.place: Operand = self._prepared._current_place() if self._prepared else volumes

    def lock(self) -> AbstractContextManager[Any]:
        """Prepared volumes serve one call at a time."""
        return self._prepared._lock if self._prepared else nullcontext()

    def pack(self) -> bytes:
        """Call it under that lock."""
        prepared = self._prepared._handle.address("the prepared volume") if self._prepared else 0
        return b"".join((_SIZE, pack(self._volumes), _POINTER.pack(prepared), pack(self.poses)))
