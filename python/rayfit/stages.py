"""The stages of the image model, from a volume's materials to a detector's counts, and the tables that they need.

`gradients` is their backward pass. `rayfit.torch.stages` has the same stages under autograd.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from rayfit import _stages
from rayfit._abi import library
from rayfit._arrays import DOUBLE, Array, Arraylike, as_operand, small
from rayfit._errors import InputError, checked, real

__all__ = [
    "attenuation",
    "blur",
    "expected_counts",
    "gradients",
    "materials",
    "response",
    "scatter",
    "spectrum",
    "tube_spectrum",
]

_TUBE_ENERGIES = 136  # RF_TUBE_SPECTRUM_LENGTH
_on_arrays = _stages.Stages[Array](_stages.forward)
materials = _on_arrays.materials
spectrum = _on_arrays.spectrum
scatter = _on_arrays.scatter
blur = _on_arrays.blur
response = _on_arrays.response
expected_counts = _on_arrays.expected_counts


def gradients(stage: Callable[..., Array], seed: Arraylike, *arguments: Any, **keywords: Any) -> dict[str, Array]:
    """Backpropagates `seed`, a loss's derivative by `stage(*arguments, **keywords)`.

    Returns the gradient by the "input", and by each parameter that was given, under its name.
    """

    def backward(number: int, values: Arraylike, *parameters: Arraylike) -> dict[str, Array]:
        names = ("input", *_stages.PARAMETERS[number])
        needed = [x is not None and name != "knots" for name, x in zip(names, (values, *parameters), strict=True)]
        found = _stages.backward(number, seed, needed, values, *parameters)
        return {name: x for name, x in zip(names, found, strict=True) if x is not None}

    if getattr(stage, "__self__", None) is not _on_arrays:
        raise InputError(f"the stage is {stage!r}, but must be one of rayfit.stages, such as rayfit.stages.blur")
    found: dict[str, Array] = getattr(_stages.Stages[Any](backward), stage.__name__)(*arguments, **keywords)
    return found


def attenuation(material: str, kev: Arraylike, density: float | None = None) -> Array:
    """The attenuation per mm of a formula, such as "Al", or of a NIST compound, at energies from 1 to 800 keV.

    `density` is in g/cm^3. An element and a NIST compound have one of their own.
    """
    if not isinstance(material, str) or "\0" in material:
        raise InputError(f"the material is {material!r}, but must be a formula or a name")
    if density is not None and not real("the density", density) > 0:
        raise InputError(f"the density is {density!r}, but must be above 0")
    energies = as_operand("the energies", kev, DOUBLE)
    energies = small("the energies", energies, energies.shape)
    found = np.empty(energies.shape)
    name, count = material.encode(errors="backslashreplace"), ctypes.c_int64(energies.size)
    checked(library.rf_attenuation, name, ctypes.c_double(float(density or 0)), energies.ctypes, count, found.ctypes)
    return found


def tube_spectrum(kvp: float, anode_angle_deg: float = 12.0) -> tuple[Array, Array]:
    """The energies in keV of a tube with a tungsten anode, and its photons before any filter, which sum to 1."""
    kev, photons = np.empty(_TUBE_ENERGIES), np.empty(_TUBE_ENERGIES)
    tube = ctypes.c_double(real("kvp", kvp)), ctypes.c_double(real("the anode's angle", anode_angle_deg))
    checked(library.rf_tube_spectrum, *tube, kev.ctypes, photons.ctypes)
    return kev, photons
