"""Writes the files that the manual's guides start from: practice_data.py synchrotron|laboratory|radiographs|joint.

The objects are ellipsoids, whose line integrals have a closed form. It needs NumPy, SciPy, h5py, nibabel and tifffile.
"""

import sys
from pathlib import Path

import h5py
import nibabel
import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]
Triple = list[float] | Array
Ellipsoid = tuple[Triple, Triple, float]  # its centre and radii in mm, and its attenuation per mm

rng = np.random.default_rng(0)
BONE: list[Ellipsoid] = [
    ([0, 0, 34], [11, 13, 38], 0.03),
    ([-13, 3, 0], [12, 19, 14], 0.02),
    ([15, -2, 2], [11, 15, 12], 0.03),
    ([4, -15, 22], [6, 7, 9], 0.04),
]


def turn(*degrees: float) -> Array:
    return np.array(Rotation.from_rotvec(np.radians(degrees)).as_matrix())


def line_integrals(ellipsoids: list[Ellipsoid], origins: Array, directions: Array) -> Array:
    total = np.zeros(np.broadcast_shapes(origins.shape, directions.shape)[:-1])
    for centre, radii, attenuation in ellipsoids:
        start, step = (origins - np.array(centre)) / np.array(radii), directions / np.array(radii)
        a, b, c = (step * step).sum(-1), (start * step).sum(-1), (start * start).sum(-1) - 1
        total += attenuation * 2 * np.sqrt(np.maximum(b * b - a * c, 0)) / a
    return np.array(total * np.linalg.norm(directions, axis=-1))


def through_a_spectrum(depth: Array) -> Array:
    return 0.3 * np.exp(-1.8 * depth) + 0.4 * np.exp(-depth) + 0.3 * np.exp(-0.6 * depth)


def porous_rod(radius: float, attenuation: float, height: float) -> list[Ellipsoid]:
    pores: list[Ellipsoid] = []
    for x, y in np.mgrid[-3:4, -3:4].reshape(2, -1).T * radius / 4:
        if np.hypot(x, y) < 0.76 * radius and rng.random() < 0.7:
            centre = np.array([x, y, 0]) + rng.uniform(-0.04, 0.04, 3) * [radius, radius, 8 * height]
            pores.append((centre, [rng.uniform(0.03, 0.08) * radius] * 3, -attenuation))
    return [([0.03 * radius, 0, 0], [radius, 0.92 * radius, 1e3], attenuation), *pores]


def synchrotron() -> None:
    """Pixels of 5 um, with the axis on column 131.4. The gains have changed since the flats were taken."""
    rod, angles = porous_rod(0.52, 1.2, 0.04), np.arange(300) * 0.6
    z, x = 0.005 * (np.indices((8, 256)) - np.array([3.5, 131.4])[:, None, None])
    pixels = np.stack([x, 0 * x, z], -1)
    depth = np.array([line_integrals(rod, pixels @ turn(0, 0, a).T, turn(0, 0, a)[:, 1]) for a in angles])
    flat, gains = 4000 * (1 - x**2), rng.normal(1, 0.02, x.shape)
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"] = (100 + rng.poisson(flat * gains * np.exp(-depth))).astype("u2")
        file["exchange/data_white"] = (100 + rng.poisson(flat, (10, *x.shape))).astype("u2")
        file["exchange/data_dark"] = np.full((10, *x.shape), 100, "u2")
        file["exchange/theta"] = angles


def laboratory() -> None:
    """One metal through a tube's spectrum. The table turns clockwise, and the axis is on column 65.2."""
    rod = porous_rod(12, 0.09, 3)
    z, x = 0.4 * (np.indices((12, 128)) - np.array([5.5, 65.2])[:, None, None])
    rays = np.stack([x, np.full_like(x, 200), z], -1)
    Path("images").mkdir(exist_ok=True)
    tifffile.imwrite("images/flat.tif", np.full(x.shape, 20_000, "u2"))
    for view in range(120):
        scanner = turn(0, 0, -3 * view)
        depth = line_integrals(rod, scanner @ [0, -120, 0], rays @ scanner.T)
        tifffile.imwrite(f"images/view{view:03}.tif", rng.poisson(20_000 * through_a_spectrum(depth)).astype("u2"))


def photograph(name: str, camera: int, placed: list[tuple[list[Ellipsoid], Array, Array]]) -> None:
    """Writes one camera's calibration, and its image of bodies that each have a rotation and a translation."""
    side, inner = 200, np.array([[1200, 0, 99.5], [0, 1200, 99.5], [0, 0, 1]])
    rotation, translation = turn(90, 0, 0) @ turn(0, 0, 80 * (camera - 1)), np.array([0, 0, 900.0])
    parts = {"image size": [[side, side]], "camera matrix": inner, "rotation": rotation, "translation": translation}
    with Path(f"camera{camera}.txt").open("w") as file:
        for title, numbers in parts.items():
            np.savetxt(file, np.array(numbers), "%.12g", ",", header=title, footer="\n", comments="")
    rows, columns = np.indices((side, side))
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(inner).T @ rotation
    source = -translation @ rotation
    depth = sum(line_integrals(body, (source - shift) @ spin, rays @ spin) for body, spin, shift in placed)
    primary = through_a_spectrum(np.array(depth))
    seen = gaussian_filter(primary, 0.7) + 0.2 * gaussian_filter(primary, 25)
    tifffile.imwrite(f"{name}camera{camera}.tif", rng.poisson(8000 * seen).astype("u2"))


def radiographs() -> None:
    """A CT of a bone in its limb, and two radiographs with scatter and no flats."""
    limb: list[Ellipsoid] = [([0, 0, 0], [42, 38, 62], 0.02)]
    limb += [(np.array(centre) - [0, 0, 22], radii, attenuation) for centre, radii, attenuation in BONE]
    places = np.moveaxis(np.indices((192, 176, 272)), 0, -1) / 2 - [47.75, 43.75, 67.75]
    fine = sum(value * (np.square((places - centre) / radii).sum(-1) < 1) for centre, radii, value in limb)
    hounsfield = np.reshape(fine, (96, 2, 88, 2, 136, 2)).mean((1, 3, 5)) / 0.02 * 1000 - 1000
    affine = np.array([[1, 0, 0, -47.5], [0, 1, 0, -43.5], [0, 0, 1, -67.5], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(hounsfield.astype("i2"), affine), "ct.nii.gz")
    for camera in (1, 2):
        photograph("", camera, [(limb, turn(6, -4, 9), np.array([5.0, -3, 4]))])


def write_mesh(name: str, ellipsoids: list[Ellipsoid]) -> None:
    heights, turns = np.linspace(-1, 1, 1500), np.arange(1500) * np.pi * (3 - np.sqrt(5))
    sphere = np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)], heights]
    corners = np.concatenate(
        [(sphere * radii + centre)[ConvexHull(sphere).simplices] for centre, radii, _ in ellipsoids]
    )
    records = np.zeros(len(corners), "3f4,(3,3)f4,u2")
    records["f1"] = corners
    Path(name).write_bytes(bytes(80) + np.uint32(len(records)).tobytes() + records.tobytes())


def joint() -> None:
    """Two metal parts in ten frames of two cameras. The lower one bends about x by 4 degrees a frame."""
    upper: list[Ellipsoid] = [(0.7 * np.array(centre), 0.7 * np.array(radii), 0.2) for centre, radii, _ in BONE]
    lower: list[Ellipsoid] = [
        ([0, 0, -20], [21, 15, 5], 0.2),
        ([2, 3, -38], [5, 6, 18], 0.2),
        ([-12, -5, -28], [4, 4, 7], 0.2),
    ]
    write_mesh("femur.stl", upper)
    write_mesh("tibia.stl", lower)
    for frame, camera in np.ndindex(10, 2):
        shift = np.array([2, frame - 5.0, 3])
        placed = [(upper, turn(0, 0, 0), shift), (lower, turn(4 * frame, 0, 0), shift)]
        photograph(f"frame{frame}_", camera + 1, placed)


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (synchrotron, laboratory, radiographs, joint)}
    if len(sys.argv) != 2 or sys.argv[1] not in makers:
        sys.exit(__doc__)
    makers[sys.argv[1]]()
