"""Times the projector and the pose fit beside plastimatch's exact DRR, interleaved, and prints the book's table.

Run it through bench/run. Each figure is the best of all rounds, which is the least disturbed by other load.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import numpy.typing as npt
from scipy.spatial.transform import Rotation

RAYFIT = str(Path(__file__).parents[1] / "build" / "rayfit")
SIDE, PIXEL, TO_AXIS, TO_DETECTOR = 256, 1.6, 800, 1200
TURN_DEG = [30, 20, 10]
ANGLES_DEG = [45 * view for view in range(8)]
Image = npt.NDArray[np.float32]


def output(*words: object, cwd: Path | None = None) -> str:
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    return subprocess.run(
        list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True, check=True
    ).stdout


def write_inputs(folder: Path) -> None:
    voxels = np.random.default_rng(0).uniform(0, 0.02, (SIDE,) * 3).astype("<f4")
    corner = " ".join([str((1 - SIDE) / 2)] * 3)
    header = (
        f"ObjectType = Image\nNDims = 3\nBinaryData = True\nDimSize = {SIDE} {SIDE} {SIDE}\nElementSpacing = 1 1 1\n"
        f"Offset = {corner}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    (folder / "volume.mha").write_bytes(header.encode() + voxels.tobytes())
    with h5py.File(folder / "volume.h5", "w") as file:
        file.create_dataset("volume/data", data=voxels).attrs["spacing"] = 1
    geometry = {"beam": "cone", "rows": SIDE, "columns": SIDE, "pixel": PIXEL, "angles_deg": ANGLES_DEG}
    geometry |= {"source_to_axis": TO_AXIS, "source_to_detector": TO_DETECTOR}
    job = {"volume": {"file": "volume.h5"}, "geometry": geometry, "pose": {"rotation_deg": TURN_DEG}}
    (folder / "job.json").write_text(json.dumps({"rayfit": 1, "task": "project", **job}))


def run_peer(folder: Path, angle: float) -> tuple[float, Image]:
    """The seconds of compute, and the image. The peer has no pose, so its camera is turned the other way."""
    camera = Rotation.from_rotvec(TURN_DEG, degrees=True).inv() * Rotation.from_euler("z", angle, degrees=True)
    to_source, up = (" ".join(map(str, camera.apply(axis))) for axis in ([0, -1, 0], [0, 0, 1]))
    words = ["-r", f"{SIDE} {SIDE}", "-z", f"{SIDE * PIXEL} {SIDE * PIXEL}", "--sad", TO_AXIS, "--sid", TO_DETECTOR]
    words += ["-n", to_source, "--vup", up, "-i", "exact", "-P", "none", "-t", "raw", "-O", "peer", "volume.mha"]
    log = output("plastimatch", "drr", *words, cwd=folder)
    seconds = {name: float(value) for name, value in re.findall(r"(Total|I/O) time: (\S+)", log)}
    # Its rows run downwards, and its lengths are in centimetres.
    image = 10 * np.fromfile(folder / "peer0000.raw", "f4").reshape(SIDE, SIDE)[::-1]
    return seconds["Total"] - seconds["I/O"], image


def run_own(backend: str, threads: int) -> dict[str, float]:
    runs = json.loads(output(RAYFIT, "bench", "--json", "--backend", backend, "--threads", threads))["runs"]
    return {
        f"{run['case']}/{threads}": run["nanoseconds"] / run["items"] / 1e9 for run in runs
    }  # the fastest back end comes last


def main(folder: Path, rounds: int) -> None:
    write_inputs(folder)
    backend = json.loads(output(RAYFIT, "run", "job.json", "--json", cwd=folder))["backend"]
    with h5py.File(folder / "result.h5") as file:
        own_images = file["exchange/data"][()]
    best: dict[str, float] = {}
    for _ in range(rounds):
        seconds, images = zip(*(run_peer(folder, angle) for angle in ANGLES_DEG), strict=True)
        times = (
            {f"peer {view}": value for view, value in enumerate(seconds)} | run_own(backend, 1) | run_own(backend, 2)
        )
        best = {name: min(value, best.get(name, value)) for name, value in times.items()}
    gap = np.linalg.norm(np.array(images) - own_images) / np.linalg.norm(own_images)
    if gap > 0.03:
        sys.exit(f"the two projections differ by {gap:.1%}, so they are not the same work")
    peer, own = float(np.mean([best[f"peer {view}"] for view in range(len(ANGLES_DEG))])), best["project/1"]
    two, fused = best["project/2"], best["pose_pass/1"]
    print(f"| work ({backend}) | ms | ratio |\n| --- | --- | --- |")
    for work, time, ratio in [
        ("plastimatch `drr -i exact`, a view, one thread", peer, f"images {gap:.1%} apart"),
        ("projection, a view, one thread", own, f"{peer / own:.1f} times as fast"),
        ("the same, two threads", two, f"{own / two:.2f} times one thread"),
        ("loss, gradient and information, a view, one thread", fused, f"{fused / own:.2f} projections"),
        ("registering 128³ to two 128² views, one thread", best["register/1"], ""),
    ]:
        print(f"| {work} | {1e3 * time:.1f} | {ratio} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), rounds=3)
