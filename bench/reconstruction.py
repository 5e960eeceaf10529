"""Times the operators and a joint alignment beside ASTRA's CPU projector, and prints the book's table."""

import json
import tempfile
import time
from pathlib import Path

import astra
import h5py
import numpy as np
from plastimatch import RAYFIT, output, run_own

SIDE = VIEWS = 128
ANGLES = np.arange(VIEWS) * np.pi / VIEWS


def astra_pair() -> float:
    """Seconds for a projection and its adjoint, slice by slice."""
    geometry = astra.create_proj_geom("parallel", 1, SIDE, ANGLES)
    operator = astra.OpTomo(astra.create_projector("linear", geometry, astra.create_vol_geom(SIDE, SIDE)))
    volume = np.random.default_rng(0).random((SIDE,) * 3, "f4")
    start = time.perf_counter()
    for plane in volume:
        operator.BP(operator.FP(plane))
    return time.perf_counter() - start


def run(folder: Path, **job: object) -> float:
    (folder / "job.json").write_text(json.dumps({"rayfit": 1, **job}))
    return float(
        json.loads(output(RAYFIT, "run", "job.json", "--json", "--threads", 1, cwd=folder))["seconds"]["compute"]
    )


def align(folder: Path) -> tuple[float, float]:
    """Seconds, and the shifts' error in pixels, from 3 pixels RMS. The images come from a grid twice as fine."""
    zero = 0 * ANGLES
    u, v = np.c_[np.cos(ANGLES), np.sin(ANGLES), zero], np.c_[zero, zero, zero + 1]
    shifts = np.random.default_rng(1).normal(0, 3, (VIEWS, 2))
    vectors = np.c_[np.cross(v, u), shifts[:, :1] * u + shifts[:, 1:] * v, u, v]
    geometry = {"beam": "parallel", "rows": SIDE, "columns": SIDE, "vectors": vectors.tolist()}
    run(
        folder,
        task="project",
        volume={"phantom": 2 * SIDE},
        geometry=geometry,
        simulate={"photons": 1e4},
        output="scan.h5",
    )
    geometry["vectors"] = np.c_[vectors[:, :3], 0 * u, u, v].tolist()
    seconds = run(
        folder, task="reconstruct", observations={"file": "scan.h5"}, geometry=geometry, fit={"refine": ["shift"]}
    )
    with h5py.File(folder / "result.h5") as file:
        gap = file["geometry/vectors"][:, 3:6] - vectors[:, 3:6]
    across = (gap * u).sum(1)
    return seconds, float(max(np.std(across - u @ np.linalg.lstsq(u, across, rcond=None)[0]), np.std(gap[:, 2])))


def main(folder: Path) -> None:
    best: dict[str, float] = {}
    for _ in range(2):
        seconds, error = align(folder)
        times = {"peer": astra_pair(), "align": seconds} | run_own("auto", 1)
        best = {name: min(value, best.get(name, value)) for name, value in times.items()}
    peer, pair = best["peer"], VIEWS * (best["project_aligned/1"] + best["adjoint_aligned/1"])
    print("| work, one thread | seconds | ratio |\n| --- | --- | --- |")
    for work, seconds, ratio in [
        ("ASTRA's `linear` projection and adjoint", peer, ""),
        ("projection and adjoint", pair, f"{peer / pair:.0f} times as fast"),
        (f"joint alignment, to {error:.3f} pixel", best["align"], f"{best['align'] / peer:.1f} of ASTRA's pairs"),
        ("FDK, from 128 cone views", best["fdk/1"], ""),
        (
            "the adjoint of the oblique cone work above, a view",
            best["adjoint/1"],
            f"{best['adjoint/1'] / best['project/1']:.1f} projections",
        ),
    ]:
        print(f"| {work} | {seconds:.3f} | {ratio} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
