"""How well and how fast bodies are tracked. Needs RAYFIT_DATA.

bodies.py [starts] [jitter] [simulated] [speed] [memory] prints the figures of book/src/bodies.md.
"""

import functools
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timing
from scipy import stats

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "jobs"))
command, implants, scenes, test_memory = map(importlib.import_module, ["command", "implants", "scenes", "test_memory"])
KNEE = Path(os.environ["RAYFIT_DATA"]) / "radiographs" / "knee"
REFERENCE, FEMUR = implants.knee_reference(KNEE), implants.read_stl(KNEE / "femur.stl")
CENTRE = (FEMUR.min(0) + FEMUR.max(0)) / 2
CONSECUTIVE = range(100, 112)
RELEASE = "08dd4e3"


def track_femur(folder: Any, frames: str, start: Any) -> tuple[Any, Any]:
    folder.write_job("register", **implants.knee_job(KNEE, frames, {"femur": start}))
    folder.run("--no-report")
    return folder.read("bodies/femur/poses/matrix"), folder.read("bodies/femur/poses/covariance")


def starts(folder: Any) -> None:
    print("| frame | the widest gap between 20 fits | from the reference |\n| --- | --- | --- |")
    rng = np.random.default_rng(0)
    for frame in (0, 50, 100, 200, 250):
        nudged = [implants.nudged(rng, REFERENCE[frame], CENTRE, 8, 8) for _ in range(20)]
        found = [track_femur(folder, f"{frame:03}", start)[0][0] for start in nudged]
        widest = np.max([implants.gaps(a, b, CENTRE) for a in found for b in found], axis=0)
        away = implants.gaps(found[0], REFERENCE[frame], CENTRE)
        print(f"| {frame} | {widest[0]:.3f} mm, {widest[1]:.3f}° | {away[0]:.2f} mm, {away[1]:.2f}° |", flush=True)


def lengths(variances: Any) -> str:
    return f"{np.sqrt(variances[:3].sum()):.3f} mm, {np.degrees(np.sqrt(variances[3:].sum())):.3f}°"


def jitter_of(poses: Any) -> Any:
    """The variances of independent errors that would give these third differences."""
    steps = [implants.miss(later, earlier, CENTRE) for earlier, later in itertools.pairwise(poses)]
    return np.mean(np.diff(steps, 2, axis=0) ** 2, axis=0) / 20


def jitter(folder: Any) -> None:
    poses, covariances = track_femur(folder, "1[01]?", REFERENCE[100])
    print("jitter of the reference:", lengths(jitter_of([REFERENCE[frame] for frame in CONSECUTIVE])))
    print("jitter of the fit:", lengths(jitter_of(poses)))
    print("its error bars:", lengths(np.einsum("fii->i", covariances) / len(poses)))


def simulated(folder: Any) -> None:
    vectors, rows = scenes.circle([0, 70], "cone", 0.4, 900, 1200), []
    for seed in range(100, 110):
        pair, truth = [implants.Implant.lumpy(2 * seed + i, 1.5) for i in range(2)], implants.motion(seed, 20)
        implants.write_sequence(folder, pair, truth, seed, vectors=vectors, pixels=512, fine=2)
        folder.run("--no-report")
        for index, (name, body) in enumerate(zip("ab", pair, strict=True)):
            poses, covariances = (folder.read(f"bodies/{name}/poses/{what}") for what in ("matrix", "covariance"))
            for found, right, covariance in zip(poses, truth[:, index], covariances, strict=True):
                square = scenes.mahalanobis_square(found, right, covariance, body.centre)
                rows.append([index, *implants.gaps(found, right, body.centre), square < stats.chi2(6).ppf(0.95)])
    print("| body | RMS error | largest | in the 95% region |\n| --- | --- | --- | --- |")
    for index, name in enumerate(["like metal", "like bone"]):
        own = np.array([row[1:] for row in rows if row[0] == index])
        typical, most = np.sqrt(np.mean(own**2, axis=0)), own.max(0)
        errors = f"{typical[0]:.3f} mm, {typical[1]:.3f}° | {most[0]:.3f} mm, {most[1]:.3f}°"
        print(f"| {name} | {errors} | {own[:, 2].mean():.1%} of {len(own)} |")


def released_command() -> Path:
    source = ROOT / "build" / RELEASE
    if not (source / "build" / "rayfit").exists():
        source.mkdir(exist_ok=True)
        steps = f"git -C ../.. archive {RELEASE} | tar x && cmake -B build && cmake --build build -j2 -t rayfit_command"
        subprocess.run(steps, shell=True, cwd=source, check=True, capture_output=True)
    return source / "build" / "rayfit"


def voxelised_femur(spacing: float) -> Any:
    """Each face that a column of voxels meets takes those behind it in or out."""
    size = (np.ptp(FEMUR, axis=0) / spacing).astype(int) + 5
    crossings = np.zeros(size[::-1])
    for corners in ((FEMUR - CENTRE) / spacing + (size - 1) / 2).reshape(-1, 3, 3):
        low, high = np.ceil(corners.min(0)).astype(int), corners.max(0).astype(int) + 1
        x, y = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1)
        plane = np.r_[corners.T[:2], [[1, 1, 1]]]
        if abs(np.linalg.det(plane)) > 1e-12:
            weights = np.linalg.solve(plane, [x, y, np.ones(len(x))])
            z, met = np.ceil(corners[:, 2] @ weights).astype(int), (weights >= 0).all(0)
            crossings[z[met], y[met], x[met]] += np.sign(np.linalg.det(plane))
    return (crossings.cumsum(0) != 0).astype("f4")


def speed(folder: Any) -> None:
    old, spacing, words = command.Folder(folder.path), 0.5, ("--threads", 1, "--no-report", "--force")
    old.command = released_command()
    jobs = {"all": implants.knee_job(KNEE, "1[01]?", {"femur": REFERENCE[100]})}
    jobs["first"] = implants.knee_job(KNEE, "100", {"femur": REFERENCE[100]})
    jobs["both"] = implants.knee_job(KNEE, "1[01]?", {"femur": REFERENCE[100], "tibia": scenes.pose(*implants.TIBIA)})
    jobs["both first"] = jobs["both"] | {key: jobs["first"][key] for key in ("observations", "sequence")}
    folder.put("femur.h5", "volume/data", 0.1 * voxelised_femur(spacing), {"spacing": [spacing] * 3})
    observations = jobs["all"]["observations"] | {"bin": 4, "kind": "counts", "photons": 255}
    start = REFERENCE[100] @ scenes.pose([0, 0, 0], CENTRE)
    keys = {"volume": {"file": "femur.h5", "units": "per_mm"}, "pose": {"matrix": start.tolist()}}
    keys |= {"observations": observations, "geometry": jobs["all"]["geometry"], "sequence": {}}
    old.write_job("register", "old.json", **keys, objective={"loss": "gradient_ncc"}, output="old.h5")
    for name, job in jobs.items():
        folder.write_job("register", f"{name}.json", **job)
    calls = [functools.partial(folder.call, "run", f"{name}.json", *words) for name in jobs]
    calls.append(functools.partial(old.call, "run", "old.json", *words[:3], status=None))
    every, first, both, both_first, before = timing.best(*calls)
    later = len(CONSECUTIVE) - 1
    print(f"the femur's first frame: {first:.2f} s; each later one: {(every - first) / later:.3f} s")
    print(f"with the tibia: {both_first:.2f} s and {(both - both_first) / later:.3f} s")
    print(f"{RELEASE}, binned by 4: {before / len(CONSECUTIVE):.2f} s a frame")
    print(f"ratio: {before / len(CONSECUTIVE) / ((every - first) / later):.0f}")


def memory(folder: Any) -> None:
    """The knee's 12 frames, forwards and backwards."""
    order, peaks = [*CONSECUTIVE[:-1], *CONSECUTIVE[:0:-1]], []
    job = implants.knee_job(KNEE, "", {"femur": REFERENCE[100]})
    for frames in (200, 2000):
        (folder / str(frames)).mkdir()
        for number, camera in np.ndindex(frames, 2):
            source = KNEE / f"frame{order[number % len(order)]}_camera{camera + 1}.tif"
            (folder / f"{frames}/frame{number:04}_camera{camera + 1}.tif").symlink_to(source)
        folder.write_job("register", **job | {"observations": {"file": f"{frames}/*.tif"}})
        peaks.append(test_memory.measure(folder, "run")[0])
    print(f"200 frames: {peaks[0] / 1e6:.0f} MB; 2,000: {peaks[1] / 1e6:.0f} MB; ratio {peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    for part in (starts, jitter, simulated, speed, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as temporary:
                part(command.Folder(Path(temporary)))
