"""A body with 30 sharp ellipsoids in it, whose line integrals have a closed form, so that no projector is favoured."""

import numpy as np
from scipy.spatial.transform import Rotation

from races.race import Array

_rng = np.random.default_rng(7)
# In half-widths of the volume.
_CENTRES = np.r_[[[0, 0, 0]], _rng.uniform(-0.36, 0.36, (30, 3))]
_RADII = np.r_[[[0.85, 0.72, 0.8]], _rng.uniform(0.04, 0.2, (30, 3))]
_FORMS = np.r_[[np.eye(3)], Rotation.random(30, _rng).as_matrix()] / _RADII[:, :, None]
_VALUES = np.r_[0.8, _rng.choice([-0.2, 0.4, 1.2], 30)]


def voxels(side: int, fine: int = 2) -> Array:
    """Of 1 mm, each the mean of fine³ points."""
    places = ((2 * np.arange(fine * side) + 1) / (fine * side) - 1).astype("f4")
    total = np.zeros((fine * side,) * 3, "f4")
    for centre, radii, form, value in zip(_CENTRES, _RADII, _FORMS.astype("f4"), _VALUES, strict=True):
        near = [slice(*np.searchsorted(places, [c - radii.max(), c + radii.max()])) for c in centre]
        x, y, z = (places[part] - np.float32(c) for part, c in zip(near, centre, strict=True))
        square = sum((a * x + b * y[:, None] + c * z[:, None, None]) ** 2 for a, b, c in form)
        total[near[2], near[1], near[0]] += (square < 1) * np.float32(2 * value / side)
    return np.asarray(total.reshape((side, fine) * 3).mean((1, 3, 5)))


def pixels(vectors: Array, size: int) -> Array:
    """The centres (view, row, column, 3) of a square detector's."""
    _, middle, u, v = vectors.reshape(-1, 4, 1, 1, 3).swapaxes(0, 1)
    steps = np.arange(size) - (size - 1) / 2
    return np.asarray(middle + steps[:, None] * u + steps[:, None, None] * v)


def counts(side: int, vectors: Array, beam: str, photons: float, pose: Array | None = None) -> Array:
    """Poisson counts on detectors of side² pixels, each of which takes the mean of four rays."""
    back, depth = np.linalg.inv(np.eye(4) if pose is None else pose), []
    for view in vectors:
        points = pixels(view * np.repeat([1, 0.5], 6), 2 * side)[0]
        rays = (points - view[:3] if beam == "cone" else view[:3]) @ back[:3, :3].T
        rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        points, total = (points @ back[:3, :3].T + back[:3, 3]) * 2 / side, np.zeros((2 * side,) * 2)
        for centre, form, value in zip(_CENTRES, _FORMS, _VALUES, strict=True):
            start, step = (points - centre) @ form.T, rays @ form.T
            speed, along = np.einsum("...i,...i", step, step), np.einsum("...i,...i", start, step)
            inside = along**2 - speed * (np.einsum("...i,...i", start, start) - 1)
            total += 2 * value * np.sqrt(np.maximum(inside, 0)) / speed
        depth.append(total.reshape(side, 2, side, 2).mean((1, 3)))
    return np.asarray(np.random.default_rng(0).poisson(photons * np.exp(-np.array(depth))), "f4")
