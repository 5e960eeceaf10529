"""What the corrections do: to measured scans beside Algotom, to clean scans, and to the axis's error bar.

With a folder's name, it also saves the measured slices there, side by side."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import solids
import tifffile
from algotom.prep import removal
from algotom.rec import reconstruction
from command import Folder
from PIL import Image
from races.race import Array
from scipy import ndimage


def ring_strength(image: Array) -> float:
    """The RMS of what is narrow in the median over angles, over the image's own RMS. It leaves out the field's rim."""
    radius = np.rint(np.hypot(*(np.indices(image.shape) - (len(image) - 1) / 2))).astype(int)
    last = int(0.4 * len(image))
    profile = np.array([np.median(image[radius == r]) for r in range(8, last)])
    narrow = profile - ndimage.median_filter(profile, 31, mode="nearest")
    return float(np.std(narrow) / np.sqrt(np.mean(image[radius < last] ** 2)))


def measured(folder: Folder, pictures: Path | None) -> None:
    scans = Path(os.environ["RAYFIT_DATA"]) / "scans"
    with h5py.File(scans / "dendrites.h5") as file:
        dendrites = file["exchange/data"][:, 0], file["exchange/theta"][()]
    counts = tifffile.imread(scans / "neutron_rods.tif").astype("f4")
    rods = -np.log(np.maximum(counts, 1) / counts[:, :20].mean()), np.linspace(0, 360, len(counts))
    cases: dict[str, Any] = {"dendrites.h5": (dendrites, {}), "neutron_rods.tif": (rods, {"angle_range_deg": [0, 360]})}
    print("| ring strength | plain FBP | Algotom | rayfit, FBP | rayfit, default |\n" + "| --- " * 5 + "|")
    for name, ((sinogram, degrees), geometry) in cases.items():
        images, side = [], sinogram.shape[1]
        for method in ("fbp", "statistical"):
            keys = {"geometry": {**solids.PARALLEL, **geometry}, "volume": {"size": [side, side, 1]}}
            folder.write_job("reconstruct", observations={"file": str(scans / name)}, fit={"method": method}, **keys)
            axis = folder.run("--no-report")["axis_column"]
            images.append(folder.read("volume/data")[0])
        for values in (removal.remove_all_stripe(sinogram), sinogram):
            options = {"filter_name": None, "apply_log": False, "gpu": False}
            images.insert(0, reconstruction.fbp_reconstruction(values, axis, np.radians(degrees), **options)[::-1])
        print(f"| {name} | " + " | ".join(f"{ring_strength(image):.4f}" for image in images) + " |")
        if pictures:
            middle = slice(side // 4, 3 * side // 4)
            windows = [np.percentile(image[middle, middle], [0.2, 99.8]) for image in images]
            tiles = [np.interp(image, window, [0, 255]) for image, window in zip(images, windows, strict=True)]
            Image.fromarray(np.block([tiles[:2], tiles[2:]]).astype("u1")).save(pictures / f"{name}.png")


def clean(folder: Folder) -> None:
    angles, ratios = np.arange(150) * 1.2, []
    for seed in range(20):
        thing = (solids.Solids.core if seed % 2 else solids.Solids.pebble)(seed, 55)
        depth, errors = solids.parallel_scan(thing, angles, 128), []
        for objective in ({}, {"nuisance": ()}):
            geometry = {**solids.PARALLEL, "angles_deg": angles, "axis_column": 63.5}
            method = "fbp" if seed % 4 < 2 else "statistical"
            solids.write_job(folder, depth, geometry, 10 ** (3 + seed % 3), method, objective=objective)
            folder.run("--no-report")
            errors.append(solids.error(folder, thing))
        ratios.append(errors[0] / errors[1])
    print(f"On {len(ratios)} clean scans, the error with `auto` is at most {max(ratios):.3f} times that without.")


def axis_case(seed: int, kind: str) -> tuple[Array, Array, float]:
    """Line integrals, angles and the axis. Every second scan has rings, and every third a fading beam."""
    rng, half_turn, full_turn = np.random.default_rng(seed), np.arange(200) * 0.9, np.arange(300) * 1.2
    radius, angles, axis = {
        "half turn": (55, half_turn, 79.5 + rng.uniform(-20, 20)),
        "full turn": (60, full_turn, 79.5 + rng.uniform(-15, 15)),
        "half acquisition": (120, full_turn, 79.5 + rng.choice([-1, 1]) * rng.uniform(50, 62)),
        "interior, half turn": (200, half_turn, 79.5 + rng.uniform(-8, 8)),
        "interior, full turn": (200, full_turn, 79.5 + rng.uniform(-8, 8)),
    }[kind]
    thing = solids.Solids.core(seed, radius, 80) if seed % 4 < 2 else solids.Solids.pebble(seed, radius, 60)
    depth = solids.parallel_scan(thing, angles, 160, 2, axis) + seed % 2 * rng.normal(0, 0.01, (2, 160))
    return depth + (seed % 3 == 0) * np.linspace(0, 0.1, len(angles))[:, None, None], angles, axis


def axes(folder: Folder) -> None:
    print("| 20 scans | cannot tell | within 3 sigma | median error | median sigma |\n" + "| --- " * 5 + "|")
    kinds = ["half turn", "full turn", "half acquisition", "interior, half turn", "interior, full turn"]
    for index, kind in enumerate(kinds):
        found = []
        for seed in range(20 * index, 20 * index + 20):
            depth, angles, axis = axis_case(seed, kind)
            solids.write_job(folder, depth, {**solids.PARALLEL, "angles_deg": angles})
            summary = folder.summary("run", "job.json", "--no-report", status=None)
            found.append((abs(summary["axis_column"] - axis), summary["axis_sigma"] or np.inf))
        errors, sigmas = np.array(found).T
        told = np.isfinite(sigmas)
        medians = f"{np.median(errors[told]):.2g} | {np.median(sigmas[told]):.2g}"
        print(f"| {kind} | {sum(~told)} | {sum(told & (errors <= 3 * sigmas))} | {medians} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        if "RAYFIT_DATA" in os.environ:
            measured(Folder(Path(work)), Path(sys.argv[1]) if sys.argv[1:] else None)
        clean(Folder(Path(work)))
        axes(Folder(Path(work)))
