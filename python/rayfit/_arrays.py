"""Converts the caller's arrays to the types that the library takes, and packs them as rf_array."""

import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rayfit import _abi
from rayfit._dlpack import CUDA_MEMORY, DeviceArray, Place
from rayfit._errors import InputError

Array: TypeAlias = NDArray[Any]
Arraylike: TypeAlias = Any  # whatever numpy.asarray or DLPack takes
Operand: TypeAlias = Any  # an Array or a DeviceArray
Types: TypeAlias = tuple[np.dtype[Any], ...]  # the accepted types; any other is converted to the first

F16, F32, F64 = np.dtype("f2"), np.dtype("f4"), np.dtype("f8")
SINGLE: Types = (F32,)
DOUBLE: Types = (F64,)
REAL: Types = (F64, F32)
INDEX: Types = (np.dtype("i8"), np.dtype("i4"))
MASK: Types = (np.dtype("u1"), np.dtype("?"))

_TYPE_CODES = {np.dtype(name): code for code, name in enumerate(_abi.TYPES) if name}
_TYPE_CODES[np.dtype("?")] = _TYPE_CODES[np.dtype("u1")]
# For each rank: the data, the type and the rank, and then the shape and the strides, each padded to MAX_RANK.
_PACKERS: list[Callable[..., bytes]] = [
    struct.Struct("Pii" + f"{n}q{8 * (_abi.MAX_RANK - n)}x" * 2).pack for n in range(_abi.MAX_RANK + 1)
]
_ABSENT = _PACKERS[0](0, 0, 0)


def as_operand(name: str, value: Arraylike, types: Types) -> Operand:
    """`value` itself if the library can read it, and otherwise a copy. The caller keeps it alive during the call."""
    if type(value) is not np.ndarray:
        value = _import_array(name, value)
    if value.ndim > _abi.MAX_RANK:
        raise InputError(f"{name} has {value.ndim} axes, and the limit is {_abi.MAX_RANK}")
    if type(value) is DeviceArray:
        if value.dtype not in types:
            raise InputError(f"{name} is {value.dtype}, but on the device it must be {' or '.join(map(str, types))}")
        return value
    return value if value.dtype in types and value.flags.aligned else _convert(name, value, types)


def as_optional_operand(name: str, value: Arraylike, types: Types) -> Operand:
    return None if value is None else as_operand(name, value, types)


def _import_array(name: str, value: Arraylike) -> Operand:
    if type(value) is DeviceArray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array; give its data, and a mask that is 1 where it counts")
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        return DeviceArray(value) if value.__dlpack_device__()[0] in CUDA_MEMORY else np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be used as an array: {error}") from error


def _convert(name: str, value: Array, types: Types) -> Array:
    if value.dtype.kind not in ("iu" if types is INDEX else "biuf"):
        raise InputError(f"{name} holds {value.dtype}, but must hold {'whole' if types is INDEX else 'real'} numbers")
    # A value that is out of range must stay out of range, so that the library can report it.
    if types is MASK:
        value = np.where((value == 0) | (value == 1), value, np.uint8(2))
    elif types is INDEX and value.dtype.kind == "u":
        value = np.asarray(np.minimum(value, np.uint64(2**63 - 1)))
    native = value.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):
        return value.astype(native if native in types else types[0])


def small(name: str, value: Arraylike, *shapes: tuple[int, ...]) -> Array:
    """A dense float64 array on the host, of one of these shapes. A length of -1 matches any."""
    array = as_operand(name, value, DOUBLE)
    if type(array) is DeviceArray:
        raise InputError(f"{name} must be in the host's memory")
    if not any(
        len(shape) == array.ndim and all(n in (-1, m) for n, m in zip(shape, array.shape, strict=True))
        for shape in shapes
    ):
        wanted = " or ".join(map(str, shapes)).replace("-1", "any")
        raise InputError(f"{name} has the shape {array.shape}, but must have {wanted}")
    return np.asarray(array, order="C")


def address(array: Array | None) -> int | None:
    return None if array is None else array.ctypes.data


def pack(array: Operand) -> bytes:
    """The bytes of an rf_array. Packing them is faster than filling a ctypes struct."""
    if array is None:
        return _ABSENT
    data = array.address if type(array) is DeviceArray else array.ctypes.data
    rank: int = array.ndim
    return _PACKERS[rank](data, _TYPE_CODES[array.dtype], rank, *array.shape, *array.strides)


def empty(beside: Operand, shape: tuple[int, ...], dtype: Any) -> Operand:
    """A new array on the same device as `beside`."""
    if isinstance(beside, Place) and beside.allocate:
        return beside.allocate(shape, dtype)
    return np.empty(shape, dtype)
