"""Neighbours, a sweep's clean-up and the alignment of two scans, beside their peers, on one thread."""

import ctypes
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import clouds
import numpy as np
import rayfit
import small_gicp
from command import ROOT, Folder
from scipy.spatial import cKDTree
from timing import best, seconds

K, RADIUS, COUNT = 8, 0.02, 1_000_000
TWIST = np.array([0.05, 15, 0.3, 0.1, 0.02, 0.03, 0.5])
MOUNT = np.array([[0.8, -0.6, 0, 0.9], [0.6, 0.8, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]])
BOXES = [([-40, -40, -2], [40, 40, 5.5], "inside"), ([-1, -1, -1], [4, 1, 2.5], "outside")]


def build(work: Path, name: str) -> Any:
    made, flags = work / f"{name}.so", ["-O3", "-march=native", "-shared", "-fPIC", "-I", ROOT / "include"]
    links = ["-lstdc++", ROOT / "build" / "librayfit.so", f"-Wl,-rpath,{ROOT}/build"]
    if not made.exists():
        subprocess.run(["gcc", *map(str, [*flags, ROOT / "bench" / name, "-o", made, *links])], check=True)
    return ctypes.CDLL(str(made))


def in_cells(points: Any) -> Any:
    return points[np.lexsort(np.floor(points / RADIUS).T)]


def with_scipy(queries: Any, points: Any) -> Any:
    return cKDTree(points, balanced_tree=False).query(queries, K, distance_upper_bound=RADIUS)


def neighbours(work: Path) -> None:
    rng, flann = np.random.default_rng(0), build(work, "nanoflann.cpp").nearest
    centres, sizes = rng.random((100, 3)), rng.uniform(0.005, 0.1, (100, 1))
    uneven = (centres + sizes * rng.normal(size=(2, COUNT // 100, 100, 3))).reshape(2, COUNT, 3)
    for name, (queries, points) in {"uniform": rng.random((2, COUNT, 3), "f4"), "uneven": uneven.astype("f4")}.items():
        arrays = in_cells(queries), in_cells(points), np.empty((COUNT, K), "f4"), np.empty((COUNT, K), "u4")
        sized = ctypes.c_int64(COUNT), ctypes.c_int64(K), ctypes.c_float(RADIUS)
        own, scipy, nano = best(
            partial(rayfit.points.nearest, queries, points, K, RADIUS),
            partial(with_scipy, queries, points),
            partial(flann, arrays[0].ctypes, arrays[1].ctypes, *sized, arrays[2].ctypes, arrays[3].ctypes),
        )
        squared, index = rayfit.points.nearest(*arrays[:2], K, RADIUS)
        assert np.abs(squared - arrays[2])[index >= 0].max() < 1e-9
        print(f"| neighbours, {name} | {1e3 * own:.0f} | cKDTree | {1e3 * scipy:.0f} | {scipy / own:.1f} |")
        print(f"| | | nanoflann, on sorted clouds | {1e3 * nano:.0f} | {nano / own:.1f} |", flush=True)


def clean_in_numpy(rows: Any, voxel: float) -> Any:
    rows = rows[np.argsort(rows["channel"], kind="stable")]
    points = clouds.moved(MOUNT, clouds.xyz(rows))
    kept = np.all([((points > low) & (points < high)).all(1) == (keep == "inside") for low, high, keep in BOXES], 0)
    rows, points = rows[kept], points[kept]
    t, v, w = 1e-9 * rows["time_stamp"][:, None], TWIST[1:4], TWIST[4:]
    rate = np.linalg.norm(w)
    sine, versine = np.sin(rate * t) / rate, (1 - np.cos(rate * t)) / rate**2
    once = np.cross(w, points)
    points += sine * once + versine * (np.cross(w, once) + np.cross(w, v)) + t * v
    points += (t - sine) / rate**2 * np.cross(w, np.cross(w, v))
    moved = clouds.cloud(points, "f8", **{name: rows[name] for name in ("channel", "azimuth", "distance")})
    points = points[clouds.ring_rule(moved)]
    if not voxel:
        return points
    cube = np.unique(np.floor(points / voxel).astype("i8") @ [1 << 40, 1 << 20, 1], return_inverse=True)[1]
    return np.stack([np.bincount(cube, column) for column in points.T], 1) / np.bincount(cube)[:, None]


def clean_up(folder: Folder, voxel: float) -> None:
    times = np.linspace(0, 0.1, 1954)
    rows = clouds.sweep(np.tile(np.eye(4), (len(times), 1, 1)), times, 128)[0].view(np.ndarray)
    (folder / "sweep.pcd").write_bytes(clouds.pcd(rows))
    np.savetxt(folder / "twist.csv", [TWIST], delimiter=",")
    stages: list[dict[str, Any]] = [{"stage": "organise"}, {"stage": "transform", "matrix": MOUNT.tolist()}]
    stages += [{"stage": "crop", "low": low, "high": high, "keep": keep} for low, high, keep in BOXES]
    stages += [{"stage": "undistort"}, {"stage": "ring_filter"}, *[{"stage": "thin", "voxel": voxel}] * bool(voxel)]
    folder.write_job("prepare_scan", scans=[{"file": "sweep.pcd"}], motion={"twist_file": "twist.csv"}, stages=stages)
    clean = partial(clean_in_numpy, rows, voxel)
    own, peer = np.min([(folder.run("--threads", 1)["seconds"]["compute"], seconds(clean)) for _ in range(7)], 0)
    found, expected = folder.read("points/xyz"), clean()
    assert len(found) == len(expected) and cKDTree(found).query(expected)[0].max() < 1e-6

    library, boxes = build(folder.path, "sweep.c"), np.array([box[:2] for box in BOXES], float)
    library.start.restype = ctypes.c_void_p
    preparer = ctypes.c_void_p(library.start(MOUNT.ctypes, boxes.ctypes, ctypes.c_double(voxel)))
    names = ["x", "y", "z", "azimuth", "distance", "time_stamp", "channel"]
    laid = rows[names].astype(np.dtype([(name, rows.dtype[name]) for name in names], align=True))
    stream = partial(library.clean, preparer, laid.ctypes, ctypes.c_int64(len(laid)), TWIST.ctypes)
    assert stream() == len(expected)
    warm, again = best(stream, clean, rounds=7)
    name = "a sweep in a stream" + ", with thinning" * bool(voxel)
    print(f"| {name} | {1e3 * warm:.1f} | NumPy | {1e3 * again:.0f} | {again / warm:.1f} |")
    print(f"| the same as a job, cold and with a digest | {1e3 * own:.1f} | | {1e3 * peer:.0f} | {peer / own:.1f} |")


def alignment(data: Path) -> None:
    moving, fixed = (clouds.xyz(clouds.read(next(data.rglob(f"*{name}.ply")))) for name in ("source", "target"))
    calls = partial(rayfit.points.align, moving, fixed), partial(small_gicp.align, fixed, moving, num_threads=1)
    assert clouds.errors(calls[0]().pose, calls[1]().T_target_source, np.zeros(3))[0] < 0.05
    own, peer = best(*calls, rounds=7)
    print(f"| aligning two real scans | {1e3 * own:.0f} | small_gicp | {1e3 * peer:.0f} | {peer / own:.1f} |")


def main() -> None:
    rayfit.configure(threads=1)
    print("| work | rayfit, ms | peer | ms | ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as work:
        neighbours(Path(work))
        for voxel in (0, 0.1):
            clean_up(Folder(Path(work)), voxel)
    if os.environ.get("RAYFIT_DATA"):
        alignment(Path(os.environ["RAYFIT_DATA"], "points"))


if __name__ == "__main__":
    main()
