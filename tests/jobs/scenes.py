"""Objects whose line integrals have a closed form, and jobs made from them. Nothing here uses rayfit."""

import numpy as np
from scipy.spatial.transform import Rotation


class Blobs:
    """Ellipsoidal Gaussians, strewn over a ball."""

    def __init__(self, seed, radius, count=24):
        rng = np.random.default_rng(seed)
        self.centres = rng.uniform(-0.42, 0.42, (count, 3)) * radius
        sigmas = rng.uniform(0.07, 0.14, (count, 3)) * radius
        self.shapes = np.einsum("ni,nij->nij", 1 / sigmas, Rotation.random(count, rng).as_matrix())
        self.peaks = rng.uniform(0.5, 1.3, count) / radius

    def sample(self, shape, affine):
        z, y, x = np.indices(shape).reshape(3, -1)
        points = np.c_[x, y, z] @ affine[:3, :3].T + affine[:3, 3]
        total = np.zeros(len(points))
        for centre, form, peak in zip(self.centres, self.shapes, self.peaks, strict=True):
            total += peak * np.exp(-0.5 * np.square((points - centre) @ form.T).sum(1))
        return total.reshape(shape).astype("f4")

    def integrals(self, vectors, beam, rows, columns, pose=None):
        back = np.eye(4) if pose is None else np.linalg.inv(pose)
        first, middle, u, v = np.asarray(vectors, float).reshape(-1, 4, 1, 1, 3).swapaxes(0, 1)
        down, across = (np.arange(n) - (n - 1) / 2 for n in (rows, columns))
        pixels = middle + across[:, None] * u + down[:, None, None] * v
        rays = (pixels - first if beam == "cone" else first + 0 * pixels) @ back[:3, :3].T
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        pixels = pixels @ back[:3, :3].T + back[:3, 3]
        total = 0
        for centre, form, peak in zip(self.centres, self.shapes, self.peaks, strict=True):
            speed = np.linalg.norm(rays @ form.T, axis=-1)
            miss = np.linalg.norm(np.cross((pixels - centre) @ form.T, rays @ form.T), axis=-1) / speed
            total = total + peak * np.sqrt(2 * np.pi) * np.exp(-0.5 * miss**2) / speed
        return total


def circle(angles_deg, beam, pixel, to_axis=800, to_detector=1200, offset=0):
    """`offset` is the axis's column less the detector's middle one."""
    ahead = [[0, -to_axis, 0], [0, to_detector - to_axis, 0]] if beam == "cone" else [[0, 1, 0], [0, 0, 0]]
    view = np.array([*ahead, [pixel, 0, 0], [0, 0, pixel]], float)
    view[1, 0] = -offset * pixel
    return np.array([Rotation.from_euler("z", a, degrees=True).apply(view).ravel() for a in angles_deg])


def centred(shape, spacing=1.0):
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = spacing * (1 - np.array(shape[::-1])) / 2
    return affine


def pose(rotation_deg, translation, centre=(0, 0, 0)):
    turn = Rotation.from_rotvec(rotation_deg, degrees=True)
    return np.r_[np.c_[turn.as_matrix(), np.add(centre, translation) - turn.apply(centre)], [[0, 0, 0, 1]]]


def pose_at_distance(rng, degrees, mm):
    turn, shift = Rotation.random(2, rng).apply([1, 0, 0])
    return pose(degrees * turn, mm * shift)


def corner_error(found, truth, side=48, centre=(0, 0, 0)):
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) * side / 2 + centre
    gap = np.subtract(found, truth)
    return np.linalg.norm(corners @ gap[:3, :3].T + gap[:3, 3], axis=1).mean()


def mahalanobis_square(found, truth, covariance, centre=(0, 0, 0)):
    turn = Rotation.from_matrix(found[:3, :3] @ truth[:3, :3].T).as_rotvec()
    gap = np.r_[((found - truth) @ np.r_[centre, 1])[:3], turn]
    return gap @ np.linalg.solve(covariance, gap)


def write_counts(folder, depth, vectors, beam, rng, photons=10_000):
    folder.put("views.h5", "exchange/data", rng.poisson(photons * np.exp(-depth)).astype("u4"))
    folder.put("views.h5", "exchange/data_white", np.full((1, *depth.shape[1:]), photons, "f4"))
    folder.put("views.h5", "geometry/vectors", vectors, {"beam": beam})


def write_registration(folder, seed, size, beam="cone", angles=(0, 90), degrees=15):
    """Writes volume.h5, views.h5 and job.json, and returns the true pose."""
    rng, blobs, shape, pixels = np.random.default_rng(seed), Blobs(seed, size / 2), (size,) * 3, size * 5 // 4
    truth, vectors = pose_at_distance(rng, degrees, size / 6), circle(angles, beam, 1.5 if beam == "cone" else 1)
    folder.put("volume.h5", "volume/data", blobs.sample(shape, centred(shape)), {"affine": centred(shape)})
    write_counts(folder, blobs.integrals(vectors, beam, pixels, pixels + 1, truth), vectors, beam, rng)
    folder.write_job("register", volume={"file": "volume.h5"}, observations={"file": "views.h5"})
    return truth
