"""Arrays in a GPU's memory, which come in by DLPack."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rayfit._errors import InputError

CUDA_MEMORY = (2, 13)  # kDLCUDA and kDLCUDAManaged
_LEGACY_STREAM = 1
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}  # from DLDataTypeCode to NumPy's kind
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


Allocate: TypeAlias = Callable[[tuple[int, ...], Any], "DeviceArray"]


class Place:
    """A GPU, and the cudaStream_t for calls on it. `allocate(shape, dtype)`, if it is given, makes results there."""

    def __init__(self, device_id: int, stream: int, allocate: Allocate | None) -> None:
        self.device_id = device_id
        self.stream = stream
        self.allocate = allocate


class DeviceArray(Place):
    """Borrows `owner`'s memory."""

    def __init__(self, owner: Any, allocate: Allocate | None = None, stream: int = 0) -> None:
        self.owner = owner
        # The producer makes this stream wait for its own. The capsule stays unconsumed, so it frees itself.
        self._capsule = owner.__dlpack__(stream=stream or _LEGACY_STREAM)
        tensor = _Tensor.from_address(_capsule_pointer(self._capsule, b"dltensor"))
        if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits < 8:
            raise InputError(f"an array on the device has the DLPack type {tensor.code}, of {tensor.bits} bits")
        super().__init__(tensor.device_id, stream, allocate)
        self.address: int = tensor.data + tensor.byte_offset
        self.dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
        self.ndim: int = tensor.ndim
        self.shape = tuple(tensor.shape[axis] for axis in range(self.ndim))
        self.strides = tuple(
            self.dtype.itemsize * (tensor.strides[axis] if tensor.strides else math.prod(self.shape[axis + 1 :]))
            for axis in range(self.ndim)
        )
