"""Registration and reconstruction from arrays."""

import math
from collections.abc import Iterable, Sequence
from ctypes import byref
from dataclasses import dataclass

import numpy as np

from rayfit import _abi, _context, _geometry
from rayfit._abi import library
from rayfit._arrays import (
    MASK,
    SINGLE,
    Array,
    Arraylike,
    Operand,
    address,
    as_operand,
    as_optional_operand,
    pack,
    small,
)
from rayfit._errors import InputError, choice, flags, real, whole
from rayfit._nuisances import VIEW_NUISANCES, nuisance_flags
from rayfit._objectives import LOSSES, observations
from rayfit._progress import OnIteration, guarded

KINDS = ("counts", "transmission", "line_integral")
NUISANCE_RINGS = 16  # RF_NUISANCE_RINGS


@dataclass(frozen=True)
class Fit:
    stop_reason: str
    iterations: int
    loss: float

    @property
    def converged(self) -> bool:
        """Trust the result only if this holds; otherwise `stop_reason` says why not."""
        return self.stop_reason == "converged"


@dataclass(frozen=True)
class Registration(Fit):
    """What `register` found."""

    pose: Array
    covariance: Array  #: over (tx, ty, tz, rx, ry, rz) in mm and radians, in world axes, about the posed centre
    undetermined: Array  #: the directions that the images leave free, as rows in the same coordinates
    gain_and_offset: Array  #: (view, 2)
    dispersion: float  #: the residuals' variance over the noise model's
    unexplained: float  #: from 0 to 1: how poorly the worst view confirms the volume
    second_pose: Array | None = None  #: if the fit is "ambiguous", the other pose that fits as well


@dataclass(frozen=True)
class Reconstruction(Fit):
    """What `reconstruct` found."""

    volume: Array
    affine: Array
    vectors: Array  #: refined, where that was asked for
    motions: Array  #: (view, 8): the image's shift along columns and rows, and the object's (tx, ty, tz, rx, ry, rz)
    motion_sigmas: Array
    axis: Array  #: its move in columns, and its tilt in radians
    axis_sigma: Array
    air: float  #: the line integral of air, which was subtracted
    masked: int  #: pixels that were left out as bright spots or stripes
    blank_views: int  #: that had no beam, and were left out
    unexplained: float  #: the fraction of the scan's structure that no volume explains; NaN if unknown
    advice: str  #: where the scan contradicts its geometry: what would fit better


def _whole_counts(images: Array, mask: Operand) -> bool:
    try:
        return bool(np.all(images == np.rint(images), where=True if mask is None else mask.view(bool)))
    except ValueError:
        return True  # the mask does not fit, and the library will say so


def _observed(
    images: Arraylike, kind: str, loss: str, photons: Arraylike, dark: Arraylike, weights: Arraylike, mask: Arraylike
) -> tuple[bytes, tuple[Operand, ...]]:
    """Reads `kind` and the loss "auto" as a job does."""
    images = as_operand("the array of images", images, SINGLE)
    mask = as_optional_operand("the mask", mask, MASK)
    if images.ndim != 3:
        raise InputError(f"the images have the shape {images.shape}, but must be (view, row, column)")
    choice("the kind", kind, KINDS)
    choice("the loss", loss, ("auto", *LOSSES))
    if (kind == "counts") != (photons is not None):
        raise InputError('counts need `photons`, and the kinds "transmission" and "line_integral" take none')
    on_host = isinstance(images, np.ndarray) and isinstance(mask, np.ndarray | None)
    if not on_host and (kind == "line_integral" or (kind, loss) == ("counts", "auto")):
        raise InputError("images on the device must be a transmission, or counts with a named loss")
    if loss == "auto":
        loss = "gaussian"
        if kind == "counts":
            loss = "poisson" if dark is None and _whole_counts(images, mask) else "quasi_poisson"
    if kind == "line_integral":
        return observations(loss, "log", 1, -images, weights, mask, None, dark)
    return observations(loss, "counts", 1, images, weights, mask, 1 if photons is None else photons, dark)


def register(
    volume: Arraylike,
    affine: Arraylike,
    images: Arraylike,
    vectors: Arraylike,
    beam: str,
    *,
    curved: bool = False,
    kind: str = "counts",
    photons: Arraylike = None,
    dark: Arraylike = None,
    weights: Arraylike = None,
    mask: Arraylike = None,
    loss: str = "auto",
    start: Arraylike = None,
    prior_covariance: Arraylike = None,
    geometry_sigma: Arraylike = None,
    nuisance: str | Iterable[str] = "auto",
    robust: str = "auto",
    search_deg: float = 0.0,
    search_mm: float = 0.0,
    max_iterations: int = 200,
    on_iteration: OnIteration = None,
) -> Registration:
    """Finds the pose of a volume (z, y, x), in attenuation per mm, in images (view, row, column).

    `affine`, `vectors`, `beam` and `curved` are as for `Projector`. `kind` is "counts", with the mean `photons *
    exp(-t) + dark`, "transmission" or "line_integral". `photons`, `dark`, `weights` and `mask` broadcast to the images;
    a job masks bad pixels by itself, but here one is an InputError unless `mask` is 0 there.

    Where the response is fitted, counts need no `photons`, and a "transmission" may be on any scale.

    `start` is a pose, and `prior_covariance` a 6 x 6 Gaussian prior about it. `search_deg` and `search_mm` say how far
    off it may be, if that is further than usual. `geometry_sigma` is how uncertain each view is: six standard
    deviations in mm and radians, along and about its u, its v and its normal. `nuisance` is "auto", or any of "gain",
    "offset", "response" and "scatter". `robust` is "auto", "off" or "on". A fit that fails to converge is returned all
    the same.
    """
    nuisances = nuisance_flags(nuisance, VIEW_NUISANCES)
    if photons is None and nuisances and KINDS[choice("the kind", kind, KINDS)] == "counts":
        kind = "transmission"
    volume = as_operand("the volume", volume, SINGLE)
    observed, arrays = _observed(images, kind, loss, photons, dark, weights, mask)
    grid = _geometry.grid(volume.shape, affine)
    geometry = _geometry.geometry(vectors, beam, arrays[0].shape[1:], curved)
    start = _geometry.pose_of("the start", start)
    prior = None if prior_covariance is None else small("prior_covariance", prior_covariance, (6, 6))
    gains = np.tile([1.0, 0.0], (geometry.views, 1))
    found = _abi.sized(_abi.rf_registration)
    options = _abi.sized(
        _abi.rf_register_options,
        start=address(start),
        max_iterations=whole("max_iterations", max_iterations),
        robust=choice("robust", robust, ("auto", "off", "on")),
        nuisance=nuisances,
        gain_and_offset=address(gains),
        search_turn=math.radians(real("search_deg", search_deg)),
        search_shift=real("search_mm", search_mm),
        prior_covariance=address(prior),
    )
    if geometry_sigma is not None:
        options.geometry_sigma[:] = small("geometry_sigma", geometry_sigma, (6,)).tolist()
    with guarded() as guard:
        options.on_iteration = guard.on_iteration(on_iteration)
        _context.current(volume, *arrays).call(
            library.rf_register, byref(grid), pack(volume), byref(geometry), observed, byref(options), byref(found)
        )
    stop_reason = library.rf_stop_name(found.stop).decode()
    return Registration(
        stop_reason=stop_reason,
        iterations=found.iterations,
        loss=found.loss,
        pose=np.array(found.pose),
        covariance=np.array(found.covariance),
        undetermined=np.array(found.undetermined)[: found.undetermined_count],
        gain_and_offset=gains,
        dispersion=found.dispersion,
        unexplained=found.unexplained,
        second_pose=np.array(found.second_pose) if stop_reason == "ambiguous" else None,
    )


def reconstruct(
    images: Arraylike,
    vectors: Arraylike,
    beam: str,
    shape: Sequence[int],
    spacing: Arraylike,
    *,
    curved: bool = False,
    kind: str = "counts",
    photons: Arraylike = None,
    dark: Arraylike = None,
    weights: Arraylike = None,
    mask: Arraylike = None,
    loss: str = "auto",
    method: str = "statistical",
    filter: str = "ramp",
    prior: float = 1.0,
    refine: str | Iterable[str] = (),
    max_iterations: int = 2000,
    on_iteration: OnIteration = None,
    centre: Arraylike = (0, 0, 0),
    nuisance: str | Iterable[str] = "auto",
    sample_diameter: float = 0.0,
) -> Reconstruction:
    """Finds a volume of `shape` (z, y, x), with its `centre` at (x, y, z), from images (view, row, column).

    `spacing` is one number or (x, y, z). The images are described as for `register`. `method` is "statistical", with
    `prior` as a factor on the prior's strength, or "fbp", with the `filter` "ramp", "shepp_logan", "cosine", "hamming"
    or "hann". `refine` is any of "axis", "shift", "angle" and "rigid". `nuisance` is any of "rings", "flux" and
    "hardening"; "auto" is the first two. `sample_diameter` is that of a round sample that is wider than the detector.
    A scan that contradicts its geometry is returned all the same: see `converged` and `advice`.
    """
    observed, arrays = _observed(images, kind, loss, photons, dark, weights, mask)
    grid = _geometry.grid(shape, spacing)
    geometry = _geometry.geometry(vectors, beam, arrays[0].shape[1:], curved)
    for axis, shift in enumerate(small("the centre", centre, (3,))):
        grid.affine[4 * axis + 3] += shift
    volume = np.empty(tuple(grid.shape), np.float32)
    refined = geometry.array.copy()
    motions, sigmas = np.empty((2, geometry.views, 8))
    found = _abi.sized(_abi.rf_reconstruct_result)
    options = _abi.sized(
        _abi.rf_reconstruct_options,
        method=choice("the method", method, ("statistical", "fbp")),
        filter=choice("the filter", filter, ("ramp", "shepp_logan", "cosine", "hamming", "hann")),
        prior=real("the prior", prior),
        max_iterations=whole("max_iterations", max_iterations),
        refine=flags("a refinement", refine, ("axis", "shift", "angle", "rigid")),
        vectors=address(refined),
        motions=address(motions),
        motion_sigmas=address(sigmas),
        nuisance=nuisance_flags(nuisance, ("rings", "flux", "hardening"), NUISANCE_RINGS),
        sample_diameter=real("the sample's diameter", sample_diameter),
    )
    with guarded() as guard:
        options.on_iteration = guard.on_iteration(on_iteration)
        _context.current(*arrays).call(
            library.rf_reconstruct, byref(geometry), observed, byref(grid), pack(volume), byref(options), byref(found)
        )
    return Reconstruction(
        stop_reason=library.rf_stop_name(found.stop).decode(),
        iterations=found.iterations,
        loss=found.loss,
        volume=volume,
        affine=np.reshape(grid.affine, (4, 4)),
        vectors=refined,
        motions=motions,
        motion_sigmas=sigmas,
        axis=np.array(found.axis),
        axis_sigma=np.array(found.axis_sigma),
        air=found.air,
        masked=found.masked,
        blank_views=found.blank_views,
        unexplained=found.unexplained,
        advice=found.advice.decode(),
    )
