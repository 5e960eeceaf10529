"""How often `reconstruct` is right about random scans: sound ones, and ones that contradict their geometry.

Usage: verdicts.py [FIRST_SEED [COUNT]]. The thresholds were set on other objects and seeds.
"""

import importlib
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "jobs"))
command, scenes, solids = map(importlib.import_module, ["command", "scenes", "solids"])

FAULTS = {
    "a wrong axis": "axis on column",
    "shuffled angles": "order",
    "scaled angles": "angles",
    "transposed images": "transpose",
    "the other direction": "other direction",
    "a fan taken as parallel": "a fan or a cone",
}


@dataclass
class Scan:
    thing: Any
    depth: Any
    geometry: dict[str, Any]
    photons: float
    method: str
    is_interior: bool


def draw(rng: np.random.Generator, fault: str = "") -> Scan:
    """16 to 400 views, 100 to a million photons, 32 to 128 columns, and a fifth of them interior scans."""
    beam = "cone" if fault in ("the other direction", "a fan taken as parallel") or rng.random() < 0.5 else "parallel"
    columns = int(rng.choice([32, 40] if fault == "transposed images" else [48, 64, 96, 128]))
    rows = columns if fault == "transposed images" else int(rng.choice([1, 2, 8]))
    is_interior = rng.random() < 0.2
    radius = columns / 2 * (rng.uniform(1.3, 3) if is_interior else rng.uniform(0.6, 0.95))
    distance = max(columns * rng.choice([2, 3, 5, 8, 16]), 2.2 * radius)
    shortest = 180 if beam == "parallel" else 185 + 2 * np.degrees(np.arctan(columns / 2 / distance))
    views = int(16 * 25 ** rng.random())
    angles = np.arange(views) / views * (shortest if rng.random() < (0.7 if beam == "parallel" else 0.25) else 360)
    offset = rng.choice([0, rng.uniform(-1, 1) * max(2, columns / 12 if is_interior else 0.8 * (columns / 2 - radius))])
    is_core = fault != "transposed images" and rng.random() < 0.5
    thing = (solids.Solids.core if is_core else solids.Solids.pebble)(rng.integers(1 << 30), radius)
    geometry = {"beam": beam, "pixel": 1, "angles_deg": angles, "axis_column": (columns - 1) / 2 + offset}
    if beam == "cone":
        geometry |= {"pixel": 1.5, "source_to_axis": float(distance), "source_to_detector": 1.5 * distance}
    vectors = scenes.circle(angles, beam, geometry["pixel"], distance, 1.5 * distance, offset)
    depth = thing.integrals(vectors, beam, rows, columns, 1 if rows > 2 else 3)
    return Scan(thing, depth, geometry, 10 ** rng.uniform(2, 6), str(rng.choice(["fbp", "statistical"])), is_interior)


def spoil(scan: Scan, fault: str, rng: np.random.Generator) -> None:
    angles = scan.geometry["angles_deg"]
    if fault == "a wrong axis":
        scan.geometry["axis_column"] += rng.choice([-0.4, 0.4]) * 25 ** rng.random()
    elif fault == "shuffled angles":
        scan.geometry["angles_deg"] = rng.permutation(angles)
    elif fault == "scaled angles":
        factors = [np.pi / 180, 0.5, 2, rng.uniform(0.7, 0.97), rng.uniform(1.03, 1.4)]
        scan.geometry["angles_deg"] = angles * rng.choice(factors)
    elif fault == "transposed images":
        scan.depth = scan.depth.swapaxes(1, 2)
    elif fault == "a fan taken as parallel":
        scan.geometry = {"beam": "parallel", "pixel": 1, "angles_deg": angles}
    else:
        scan.geometry["angles_deg"] = -angles


def reconstruct(scan: Scan) -> tuple[Any, float]:
    """The summary, and the volume's error within the field."""
    with tempfile.TemporaryDirectory() as name:
        folder = command.Folder(Path(name))
        solids.write_job(folder, scan.depth, scan.geometry, scan.photons, scan.method)
        words = [folder.command, "run", "job.json", "--json", "--no-report", "--threads", "1"]
        summary = json.loads(subprocess.run(words, cwd=name, capture_output=True, check=False).stdout)
        return summary, solids.error(folder, scan.thing, scan.depth.shape[2] / 2)


def try_sound(seed: int) -> list[str]:
    scan = draw(np.random.default_rng([seed, 0]))
    axis = scan.geometry["axis_column"] if seed % 2 else scan.geometry.pop("axis_column")
    summary = reconstruct(scan)[0]
    findings = {
        "scans": True,
        "rejected": not summary["converged"],
        "with something masked": any(summary["masked"].values()) or summary["blank_views"],
    }
    if seed % 2 == 0:
        kind, off = "interior" if scan.is_interior else "whole", abs(summary["axis_column"] - axis)
        findings |= {f"{kind}, axis unstated": True, f"{kind}, axis over 0.5 column off": off > 0.5}
    return [name for name, holds in findings.items() if holds]


def try_wrong(seed: int, fault: str) -> tuple[str, list[str]]:
    """Draws scans until the fault at least doubles the error of one."""
    rng = np.random.default_rng([seed, 1])
    while True:
        scan = draw(rng, fault)
        sound_error = reconstruct(scan)[1]
        spoil(scan, fault, rng)
        summary, error = reconstruct(scan)
        if error >= 2 * sound_error:
            break
    if summary["converged"]:
        print(f"seed {seed}: {fault}, {scan.depth.shape}, {scan.photons:.0f} photons, interior: {scan.is_interior}")
        return fault, ["scans", "succeeded"]
    return fault, ["scans", "named"] if FAULTS[fault] in (summary["advice"] or "") else ["scans"]


def main(first: int = 6000, count: int = 200) -> None:
    seeds = range(first, first + count)
    *usual, fan = FAULTS
    faults = [usual[seed % len(usual)] for seed in seeds] + [fan] * (count // len(usual))
    with ProcessPoolExecutor() as pool:
        print("sound:", dict(Counter(name for names in pool.map(try_sound, seeds) for name in names)), flush=True)
        findings = pool.map(try_wrong, range(first, first + len(faults)), faults)
        counts = Counter((fault, name) for fault, names in findings for name in names)
    print("| fault | scans | succeeded | the fault is named |\n| --- | --- | --- | --- |")
    for fault in FAULTS:
        print(f"| {fault} |", *(f"{counts[fault, name]} |" for name in ("scans", "succeeded", "named")))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
