"""Parallel scans of 128³ voxels: ASTRA and svmbir."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import rayfit

from races import phantom
from races.race import Array, Race, alike, gap, require

SIDE, PHOTONS = 128, 1e4
SHAPE = (SIDE,) * 3


def circle(views: int) -> Array:
    return rayfit.circle_vectors(np.arange(views) * 180 / views, "parallel", 1)


def astra_pair(volume: Array) -> tuple[Array, Array]:
    """Slice by slice. An image's first row is its top."""
    import astra

    geometry = astra.create_proj_geom("parallel", 1, SIDE, np.arange(SIDE) * np.pi / SIDE)
    operator = astra.OpTomo(astra.create_projector("linear", geometry, astra.create_vol_geom(SIDE, SIDE)))
    sinograms = [operator.FP(plane[::-1]) for plane in volume]
    return np.stack(sinograms, 1), np.array([operator.BP(sinogram)[::-1] for sinogram in sinograms])


def operators() -> Iterator[Race]:
    volume = np.random.default_rng(0).random(SHAPE, "f4")

    def ours() -> tuple[Array, Array]:
        with rayfit.Projector(circle(SIDE), "parallel", SHAPE[1:], SHAPE, 1) as operator:
            images = operator.forward(volume)
            return images, operator.adjoint(images)

    work = "projection and adjoint, 128³ and 128 parallel views"
    yield Race(work, "ASTRA `linear`", 10, partial(astra_pair, volume), ours, alike(0.01, "images", "volumes"), 3)


def fewest(side: Callable[[int], Array], enough: Callable[[Array], bool], high: int) -> Callable[[], Array]:
    """With the fewest iterations that are enough, to a twentieth."""
    low = 0
    while high - low > max(1, high // 20):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(side(middle)) else (middle, high)
    return partial(side, high)


def sparse() -> Iterator[Race]:
    """The error to reach is 5% above the worse of those that the two end with."""
    import svmbir

    views = 24
    truth, counts = phantom.voxels(SIDE), phantom.counts(SIDE, circle(views), "parallel", PHOTONS)
    depth, angles = -np.log(counts / PHOTONS), np.arange(views) * np.pi / views

    def ours(limit: int) -> Array:
        return rayfit.reconstruct(
            counts, circle(views), "parallel", SHAPE, 1, photons=PHOTONS, max_iterations=limit
        ).volume

    with tempfile.TemporaryDirectory() as cache:

        def theirs(limit: int) -> Array:
            keys = {"weight_type": "transmission", "p": 1.0, "max_iterations": limit}
            return np.asarray(svmbir.recon(depth, angles, **keys, svmbir_lib_path=cache, verbose=0)).swapaxes(1, 2)[
                :, ::-1
            ]

        # Of the priors tried (p 1 and 1.2, sharpness -1 to 1), this suits the object best. The first call also makes
        # the system matrix, which is then kept.
        ends = gap(theirs(100), truth), gap(ours(2000), truth)

        def enough(volume: Array) -> bool:
            return gap(volume, truth) <= 1.05 * max(ends)

        def compare(*volumes: Array) -> str:
            verdict = f"to an error of {1.05 * max(ends):.1%}; it ends at {ends[0]:.1%}, and ours at {ends[1]:.1%}"
            return require(all(map(enough, volumes)) and max(ends) < 0.2, verdict)

        sides = fewest(theirs, enough, 32), fewest(ours, enough, 256)
        yield Race(f"128³ from {views} noisy views", "svmbir", 2, *sides, compare)


def alignment() -> Iterator[Race]:
    """From shifts of 3 pixels RMS. Shifts that move the whole object are free, and are taken out."""
    nominal, truth, volume = circle(SIDE), circle(SIDE), phantom.voxels(SIDE)
    shifts, u, v = np.random.default_rng(1).normal(0, 3, (SIDE, 2)), nominal[:, 6:9], nominal[:, 9:]
    truth[:, 3:6] += shifts[:, :1] * u + shifts[:, 1:] * v
    counts = phantom.counts(SIDE, truth, "parallel", PHOTONS)

    def compare(_: object, vectors: Array) -> str:
        off = vectors[:, 3:6] - truth[:, 3:6]
        across = (off * u).sum(1)
        error = max(np.std(across - u @ np.linalg.lstsq(u, across, rcond=None)[0]), np.std(off[:, 2]))
        return require(error < 0.03, f"shifts within {error:.3f} pixel")

    yield Race(
        "joint alignment of such a scan, to its end",
        "ASTRA's pair, as a unit",
        0.2,
        partial(astra_pair, volume),
        lambda: rayfit.reconstruct(counts, nominal, "parallel", SHAPE, 1, photons=PHOTONS, refine="shift").vectors,
        compare,
        1,
    )
