"""Losses, and their derivatives with respect to each pixel, which are called seeds."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayfit import _abi, _context
from rayfit._abi import library
from rayfit._arrays import (
    DOUBLE,
    MASK,
    REAL,
    SINGLE,
    Array,
    Arraylike,
    Operand,
    as_operand,
    as_optional_operand,
    empty,
    pack,
)
from rayfit._errors import Error, InputError, choice, real, whole

LOSSES = ("gaussian", "poisson", "quasi_poisson", "ncc", "gradient_ncc")
_ARRAYS_HEAD = struct.Struct("Nq")  # the fields of rf_objective_arrays before its arrays
_HEAD = struct.Struct("Niid")  # the fields of rf_observations before its five arrays
_SIZE = _HEAD.size + 5 * ctypes.sizeof(_abi.rf_array)


def observations(
    loss: str,
    domain: str,
    normalisation: float,
    values: Arraylike,
    weights: Arraylike,
    mask: Arraylike,
    photons: Arraylike = None,
    dark: Arraylike = None,
) -> tuple[bytes, tuple[Operand, ...]]:
    """An rf_observations, and the arrays that it points into."""
    arrays = (
        as_operand("the observation", values, SINGLE),
        as_optional_operand("the array of weights", weights, SINGLE),
        as_optional_operand("the mask", mask, MASK),
        as_optional_operand("photons", photons, REAL),
        as_optional_operand("dark", dark, REAL),
    )
    head = _HEAD.pack(
        _SIZE,
        choice("the loss", loss, LOSSES),
        choice("the domain", domain, ("counts", "log")),
        real("the normalisation", normalisation),
    )
    return b"".join((head, *map(pack, arrays))), arrays


def _output(out: Array, *inputs: Operand) -> Array:
    if not isinstance(out, np.ndarray) or out.dtype not in REAL or not out.flags.writeable:
        raise InputError("out must be a NumPy array of float32 or float64 that can be written")
    if any(isinstance(x, np.ndarray) and np.may_share_memory(out, x) for x in inputs):
        raise InputError("out must not overlap an input")
    if not out.flags.aligned or out.ndim > _abi.MAX_RANK:
        raise InputError("out must be aligned, and have the prediction's shape")
    return out


def _call(observed: tuple[bytes, tuple[Operand, ...]], is_depth: bool, model: Operand, *others: Operand) -> float:
    """`others` are the arrays of rf_objective_arrays that follow the input."""
    head = _ARRAYS_HEAD.pack(ctypes.sizeof(_abi.rf_objective_arrays), is_depth)
    result = _abi.rf_objective_result()
    try:
        _context.current(model, *observed[1]).call(
            library.rf_objective_batch,
            observed[0],
            b"".join((head, *map(pack, (model, *others)))),
            ctypes.byref(result),
        )
    except Error as error:
        faults = result.bad_input if isinstance(error, InputError) else result.bad_result
        if faults.count:
            error.pixel = tuple(map(int, np.unravel_index(faults.first, model.shape))) if model.shape else ()
            error.count = faults.count
        raise
    loss: float = result.loss
    return loss


def _evaluate(
    observed: tuple[bytes, tuple[Operand, ...]], is_depth: bool, model: Operand, out: Array | None, sum_axes: int | None
) -> tuple[Any, Array]:
    seed = empty(model, model.shape, model.dtype) if out is None else _output(out, model, *observed[1])
    losses = None
    if sum_axes is not None:
        losses = empty(model, model.shape[: model.ndim - whole("sum_axes", sum_axes, model.ndim)], np.float64)
    loss = _call(observed, is_depth, model, seed, losses, None, None, None, None)
    return loss if losses is None else losses, seed


def objective(
    prediction: Arraylike,
    observation: Arraylike,
    loss: str = "poisson",
    weights: Arraylike = None,
    mask: Arraylike = None,
    normalisation: float = 1.0,
    *,
    out: Array | None = None,
    sum_axes: int | None = None,
) -> tuple[Any, Array]:
    """Returns the loss, summed over all pixels, and the seed: its derivative with respect to the prediction.

    `loss` is "gaussian", "poisson", "quasi_poisson", "ncc" or "gradient_ncc". The seed is float32 if the prediction
    is, and otherwise float64. The observation and the weights are read as float32. They and the mask broadcast to
    the prediction, and a pixel whose mask is 0 is ignored whatever it holds. `normalisation` multiplies every
    weight. An InputError or a NumericError names the first pixel at fault. `out` receives the seed, which saves
    the system from clearing new memory at every call.

    With `sum_axes`, the loss is an array of sums over so many last axes: 2 gives one for each image. Each has the bits
    of a call on that part alone.
    """
    observed = observations(loss, "counts", normalisation, observation, weights, mask)
    return _evaluate(observed, False, as_operand("the prediction", prediction, REAL), out, sum_axes)


def depth_objective(
    depth: Arraylike,
    observation: Arraylike,
    loss: str = "poisson",
    photons: Arraylike = None,
    dark: Arraylike = None,
    domain: str = "counts",
    weights: Arraylike = None,
    mask: Arraylike = None,
    normalisation: float = 1.0,
    *,
    out: Array | None = None,
    sum_axes: int | None = None,
) -> tuple[Any, Array]:
    """Returns the loss of an optical depth (a line integral), and its float64 derivative with respect to the depth.

    The prediction is `photons * exp(-depth) + dark`. With `domain="log"` it is `-depth`, the loss must be "gaussian",
    and there are no photons. The rest is as in `objective`.
    """
    observed = observations(loss, domain, normalisation, observation, weights, mask, photons, dark)
    return _evaluate(observed, True, as_operand("the depth", depth, DOUBLE), out, sum_axes)


def objective_gradients(
    model: Arraylike,
    observation: Arraylike,
    loss: str = "poisson",
    photons: Arraylike = None,
    dark: Arraylike = None,
    domain: str = "counts",
    weights: Arraylike = None,
    mask: Arraylike = None,
    normalisation: float = 1.0,
    *,
    by: Sequence[str],
    loss_seeds: Arraylike = None,
) -> tuple[Array, ...]:
    """Returns the loss's float64 derivatives `by` some of "photons", "dark" and "weights", each in that array's shape.

    With photons, or in the log domain, `model` is the depth of `depth_objective`. Otherwise it is the prediction of
    `objective`. `loss_seeds` are factors on the losses that `sum_axes` gives there.
    """
    observed = observations(loss, domain, normalisation, observation, weights, mask, photons, dark)
    is_depth = photons is not None or domain == "log"
    model = as_operand("the depth" if is_depth else "the prediction", model, DOUBLE if is_depth else REAL)
    _, weights, _, photons, dark = observed[1]
    given = {"photons": photons, "dark": dark, "weights": weights}
    names = [by] if isinstance(by, str) else list(by)
    found: dict[str, Operand] = dict.fromkeys(given)
    for name in names:
        choice("a name in by", name, tuple(given))
        if given[name] is None:
            raise InputError(f"a gradient by {name} needs {name}")
        found[name] = empty(given[name], given[name].shape, np.float64)
    _call(observed, is_depth, model, None, None, *found.values(), as_optional_operand("loss_seeds", loss_seeds, REAL))
    return tuple(found[name] for name in names)


def simulate_counts(depth: Arraylike, photons: float, seed: int = 0) -> Array:
    """Draws uint32 Poisson counts with the mean `photons * exp(-depth)`, as a job's `simulate` does."""
    depth = as_operand("the depth", depth, REAL)
    counts = np.empty(depth.shape, np.uint32)
    _context.current(depth).call(
        library.rf_simulate_counts,
        pack(depth),
        ctypes.c_double(real("photons", photons)),
        ctypes.c_uint64(whole("the seed", seed, 2**64 - 1)),
        pack(counts),
    )
    return counts
