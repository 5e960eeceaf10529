"""Radiographs with what measured ones have: an unknown gain, scatter, and a tool that the volume lacks."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

SCATTER = ["blurred primary", "of the mean", "of the open beam"]


def rod(vectors, rows, columns, point, axis, radius):
    """The chords of an endless cylinder, in a cone beam."""
    source, middle, u, v = np.asarray(vectors, float).reshape(-1, 4, 1, 1, 3).swapaxes(0, 1)
    down, across = (np.arange(n) - (n - 1) / 2 for n in (rows, columns))
    rays = middle + across[:, None] * u + down[:, None, None] * v - source
    normal = np.cross(rays / np.linalg.norm(rays, axis=-1, keepdims=True), axis)
    sine = np.linalg.norm(normal, axis=-1)
    miss = ((source - point) * normal).sum(-1) / sine
    return 2 * np.sqrt(np.maximum(radius**2 - miss**2, 0)) / sine


def scatter(primary, kind, rng):
    """A fifth: of the primary image, widely blurred, or of its mean or the open beam times a smooth field."""
    side = primary.shape[-1]
    if kind == "blurred primary":
        return 0.2 * ndimage.gaussian_filter(primary, (0, side / 8, side / 8), mode="nearest")
    field = ndimage.gaussian_filter(rng.normal(size=primary.shape), (0, side / 6, side / 6))
    field = 1 + 0.25 * (field - field.mean((1, 2), keepdims=True)) / field.std((1, 2), keepdims=True)
    return 0.2 * np.maximum(field, 0) * (primary.mean((1, 2), keepdims=True) if kind == "of the mean" else 1)


def spoil(depth, vectors, kind, rng, photons=100_000):
    """Counts, through a steel rod 8 mm thick."""
    axis = Rotation.random(random_state=rng).apply([1, 0, 0])
    primary = np.exp(-depth - 0.5 * rod(vectors, *depth.shape[1:], rng.uniform(-30, 30, 3), axis, 4))
    gain = rng.uniform(0.5, 2, (len(depth), 1, 1))
    return rng.poisson(gain * photons * (primary + scatter(primary, kind, rng))).astype("u4")
