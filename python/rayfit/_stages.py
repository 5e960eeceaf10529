"""The stages of the image model, for arrays and for tensors."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from rayfit import _context
from rayfit._abi import library
from rayfit._arrays import REAL, Arraylike, Operand, as_operand, as_optional_operand, empty, pack

MATERIALS, SPECTRUM, SCATTER, BLUR, RESPONSE, EXPECTED_COUNTS = range(6)
# In the order of the C enums.
PARAMETERS = {
    MATERIALS: ("attenuations",),
    SPECTRUM: ("weights", "ratios"),
    SCATTER: ("amplitude", "sigma"),
    BLUR: ("sigma",),
    RESPONSE: ("coefficients", "knots"),
    EXPECTED_COUNTS: (
        *("photons", "dark", "gain", "offset", "air", "ring_offset", "ring_slope"),
        *("hardening_scale", "soft_fraction", "hardening_rate"),
    ),
}
MAX_PARAMETERS = len(PARAMETERS[EXPECTED_COUNTS])
Result = TypeVar("Result")


def _operands(stage: int, values: Arraylike, parameters: Sequence[Arraylike]) -> list[Operand]:
    named = zip(PARAMETERS[stage], parameters, strict=True)
    return [as_operand("the input", values, REAL), *(as_optional_operand(name, x, REAL) for name, x in named)]


def _pack_parameters(parameters: Sequence[Operand]) -> bytes:
    return b"".join(map(pack, [*parameters, *[None] * (MAX_PARAMETERS - len(parameters))]))


def forward(stage: int, values: Arraylike, *parameters: Arraylike) -> Operand:
    values, *given = _operands(stage, values, parameters)
    shape = values.shape[1:] if stage == SPECTRUM else values.shape
    if stage == MATERIALS:
        shape = (int(np.prod(() if given[0] is None else given[0].shape)), *shape)
    output = empty(values, shape, values.dtype)
    arguments = stage, pack(values), _pack_parameters(given), pack(as_operand("the output", output, REAL))
    _context.current(values, *given).call(library.rf_stage_forward, *arguments)
    return output


def backward(
    stage: int, seed: Arraylike, needed: Sequence[bool], values: Arraylike, *parameters: Arraylike
) -> list[Operand]:
    """The gradients by the input and by the parameters, with None for those that are not needed."""
    given = _operands(stage, values, parameters)
    seed = as_operand("the seed", seed, REAL)
    found = [empty(x, x.shape, x.dtype) if need else None for x, need in zip(given, needed, strict=True)]
    _context.current(seed, *given).call(
        library.rf_stage_backward,
        stage,
        pack(given[0]),
        _pack_parameters(given[1:]),
        pack(seed),
        pack(found[0]),
        _pack_parameters(found[1:]),
    )
    return found


class Stages(Generic[Result]):
    """The arithmetic is float64. A result is float32 if the input is, and otherwise float64."""

    def __init__(self, applier: Callable[..., Any]) -> None:
        self._apply: Callable[..., Result] = applier

    def materials(self, volume: Arraylike, attenuations: Arraylike) -> Result:
        """Splits attenuations (...) into each material's part (M, ...). The parts sum to the volume.

        `attenuations` (M) are those of up to 8 materials, per mm and rising. A voxel is a mixture of the two nearest,
        counting air.
        """
        return self._apply(MATERIALS, volume, attenuations)

    def spectrum(self, depths: Arraylike, weights: Arraylike, ratios: Arraylike) -> Result:
        """The signal (...) behind the line integrals of M materials (M, ...). It is 1 in the open beam.

        `weights` (E) are the open beam's signal at each energy, at any scale. `ratios` (E, M) are the materials'
        attenuations there, over those in the line integrals. For lengths in mm, they are the attenuations themselves.
        """
        return self._apply(SPECTRUM, depths, weights, ratios)

    def scatter(self, signal: Arraylike, amplitude: Arraylike, sigma: Arraylike) -> Result:
        """Adds `amplitude * signal * -log(signal)`, spread by a Gaussian, to positive images (..., row, column).

        `sigma` is in pixels: one number, or (rows, columns).
        """
        return self._apply(SCATTER, signal, amplitude, sigma)

    def blur(self, images: Arraylike, sigma: Arraylike) -> Result:
        """Blurs images (..., row, column) by a Gaussian, with mirrored edges. `sigma` is as for `scatter`."""
        return self._apply(BLUR, images, sigma)

    def response(self, depth: Arraylike, coefficients: Arraylike, knots: Arraylike) -> Result:
        """A cubic spline of the optical depth, with 13 coefficients. It is monotone if they are.

        `knots` are the knee, the first depth and the last, as in a registration's /nuisance/response_knots. The knots
        are even in `depth / (abs(depth) + knee)`, and have no gradient.
        """
        return self._apply(RESPONSE, depth, coefficients, knots)

    def expected_counts(
        self,
        depth: Arraylike,
        photons: Arraylike = None,
        dark: Arraylike = None,
        gain: Arraylike = None,
        offset: Arraylike = None,
        air: Arraylike = None,
        ring_offset: Arraylike = None,
        ring_slope: Arraylike = None,
        hardening_scale: Arraylike = None,
        soft_fraction: Arraylike = None,
        hardening_rate: Arraylike = None,
    ) -> Result:
        """`photons * (gain * exp(-t) + offset) + dark`, with `t = (1 + ring_slope) * (h + air) + ring_offset`.

        With x the depth, `h = hardening_scale * ((1 - soft_fraction) * x + soft_fraction * log(1 + hardening_rate * x)
        / hardening_rate)`. Every parameter broadcasts to the depth, and one that is left out has no effect.
        """
        detector = photons, dark, gain, offset
        scanner = air, ring_offset, ring_slope, hardening_scale, soft_fraction, hardening_rate
        return self._apply(EXPECTED_COUNTS, depth, *detector, *scanner)
