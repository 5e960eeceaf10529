"""Radiographs of a tube with beads in its wall, from closed forms. Nothing here uses rayfit."""

import numpy as np
import scenes
from scipy.spatial.transform import Rotation

ROWS, COLUMNS = 200, 240
NOMINAL = {"beam": "cone", "pixel": 1.2, "source_to_axis": 600, "source_to_detector": 1000}


def helix(count=24, turns=2.3):
    share = np.linspace(-0.5, 0.5, count)
    return np.c_[50 * np.cos(2 * np.pi * turns * share), 50 * np.sin(2 * np.pi * turns * share), 90 * share]


def strewn(seed, count=24):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, count)
    return np.c_[50 * np.cos(angles), 50 * np.sin(angles), np.linspace(-45, 45, count)]


def c_arm(angles, seed, wobble=1.0):
    """A scanner that is not as drawn, and sags and shakes by `wobble` times a few mm and a few tenths of a degree."""
    rng = np.random.default_rng(seed)
    views = scenes.circle(angles, "cone", 1.2, 612, 985, offset=6.3).reshape(-1, 4, 3)
    for view, angle in zip(views, angles, strict=True):
        frame = Rotation.from_euler("z", angle, degrees=True)
        sag = wobble * np.sin(np.radians(angle))
        view[0] += frame.apply(sag * np.array([1.5, 1, -2]) + wobble * rng.normal(0, 0.5, 3))
        view[1] += frame.apply(sag * np.array([-3, 2, 3]) + wobble * rng.normal(0, 0.8, 3) + [0, 0, -5])
        view[2:] = Rotation.from_rotvec(
            frame.apply([0.8, 0.5, -1] + wobble * rng.normal(0, 0.2, 3)), degrees=True
        ).apply(view[2:])
    return views.reshape(-1, 12)


def images_of(points, vectors):
    """(view, point, column and row)"""
    source, middle, u, v = np.reshape(vectors, (-1, 4, 3)).swapaxes(0, 1)
    h = np.linalg.solve(np.stack([u, v, middle - source], -1), (points - source[:, None]).swapaxes(1, 2)).swapaxes(1, 2)
    return h[..., :2] / h[..., 2:] + [(COLUMNS - 1) / 2, (ROWS - 1) / 2]


def moved(points, pose):
    return points @ pose[:3, :3].T + pose[:3, 3]


def carried(vectors, pose):
    views = np.reshape(vectors, (-1, 4, 3)) @ pose[:3, :3].T
    views[:, :2] += pose[:3, 3]
    return views.reshape(-1, 12)


def tube(source, rays, radius):
    """The chord through an endless cylinder about z."""
    flat = np.square(rays[..., :2]).sum(-1)
    miss = np.square(source[0] * rays[..., 1] - source[1] * rays[..., 0]) / flat
    return 2 * np.sqrt(np.maximum(radius**2 - miss, 0) / flat)


def transmission(beads, diameters, vectors, wall=0.02):
    """In the phantom's own space. Each pixel is the mean of 3 x 3 rays."""
    down, across = ((np.arange(3 * n) - 1) / 3 - (n - 1) / 2 for n in (ROWS, COLUMNS))
    out = []
    for view, places in zip(vectors, images_of(beads, vectors), strict=True):
        source, middle, u, v = view.reshape(4, 3)
        rays = (middle - source + across[:, None] * u + down[:, None, None] * v).astype("f4")
        rays /= np.sqrt(np.einsum("...i,...i", rays, rays))[..., None]
        depth = wall * (tube(source, rays, 54) - tube(source, rays, 46))
        for bead, diameter, place in zip(beads, np.broadcast_to(diameters, len(beads)), places, strict=True):
            near = tuple(slice(max(0, int(3 * x) - 24), max(0, int(3 * x) + 27)) for x in place[::-1])
            miss = np.square(np.cross(bead - source, rays[near])).sum(-1)
            depth[near] += 0.6 * 2 * np.sqrt(np.maximum(diameter**2 / 4 - miss, 0))
        out.append(np.exp(-depth).reshape(ROWS, 3, COLUMNS, 3).mean((1, 3)))
    return np.array(out)


def write_calibration(folder, beads, angles, vectors, pose, diameters=3.5, drawn=None, photons=2e4, wall=0.02):
    through = transmission(beads, diameters, carried(vectors, np.linalg.inv(pose)), wall)
    folder.put("views.h5", "exchange/data", np.random.default_rng(3).poisson(photons * through).astype("u4"))
    table = np.c_[beads if drawn is None else drawn, np.broadcast_to(diameters, len(beads))]
    np.savetxt(folder / "beads.csv", table, delimiter=",", header="x,y,z,diameter", comments="")
    geometry = {**NOMINAL, "angles_deg": list(map(float, angles))}
    folder.write_job(
        "calibrate",
        observations={"file": "views.h5", "photons": photons},
        geometry=geometry,
        beads={"file": "beads.csv"},
    )
