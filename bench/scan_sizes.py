"""Times reconstructions at the sizes that people scan, on one thread, in turns with their peers.

rayfit's time is a job's whole `compute`, from counts, with default keys and a stated axis."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false --xla_force_host_platform_device_count=1"

import h5py
import numpy as np
import rayfit
from races import phantom, slices
from races.parallel import fewest
from races.race import Array, Timed, gap, time_of

COMMAND = Path(__file__).resolve().parents[1] / "build/rayfit"
ROUNDS = 3


def run_job(folder: Path, command: Path = COMMAND) -> dict[str, Any]:
    words = [str(command), "run", "job.json", "--json", "--no-report", "--threads", "1"]
    return dict(json.loads(subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout))


def reconstruct(counts: Array, degrees: Array, geometry: dict[str, Any], **keys: Any) -> Timed:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with h5py.File(folder / "scan.h5", "w") as file:
            file["exchange/data"], file["exchange/theta"] = counts, degrees
            file["exchange/data_white"] = np.full((1, *counts.shape[1:]), slices.PHOTONS, "u2")
        geometry = {**geometry, "axis_column": (counts.shape[2] - 1) / 2}
        job = {"rayfit": 1, "task": "reconstruct", "observations": {"file": "scan.h5"}, "geometry": geometry, **keys}
        (folder / "job.json").write_text(json.dumps({**job, "output": "result.h5"}))
        seconds = run_job(folder)["seconds"]["compute"]
        with h5py.File(folder / "result.h5") as file:
            return Timed(seconds, file["volume/data"][()])


def parallel(scan: slices.Scan, method: str) -> Timed:
    return reconstruct(scan.counts, scan.degrees, {"beam": "parallel", "pixel": 1}, fit={"method": method})


def fastest(runs: list[Timed]) -> Timed:
    return min(runs, key=lambda run: run.seconds)


def units() -> None:
    print(
        "| columns x views x rows | finufft, s | rayfit, s | units (target) | its error | ours |\n" + "| --- " * 6 + "|"
    )
    cases = [("fbp", 2048, 1500, 32, 0.7), ("fbp", 1024, 900, 32, 0.7), ("fbp", 2048, 1500, 1, 1)]
    for method, columns, views, rows, target in [*cases, ("statistical", 1024, 900, 16, 50)]:
        scan = slices.scan(columns, views, rows)
        unit = slices.finufft_fbp(scan)
        turns = [(time_of(unit), parallel(scan, method)) for _ in range(ROUNDS if method == "fbp" else 1)]
        theirs, ours = fastest([turn[0] for turn in turns] + [time_of(unit)]), fastest([turn[1] for turn in turns])
        figures = f"{theirs.seconds:.3g} | {ours.seconds:.3g} | {ours.seconds / theirs.seconds:.3g} ({target})"
        errors = f"{scan.error(theirs.answer):.3g} | {scan.error(ours.answer):.3g}"
        print(f"| {method}, {columns} x {views} x {rows} | {figures} | {errors} |", flush=True)


def growth() -> None:
    print("| columns N, with 3N/4 views | ms a slice | ns for each N² log2 N |\n| --- | --- | --- |")
    for columns in (512, 1024, 2048, 4096):
        one = slices.scan(columns, columns * 3 // 4, 1)
        scan = slices.Scan(one.counts.repeat(8, 1), one.degrees, one.truth)
        seconds = fastest([parallel(scan, "fbp") for _ in range(2)]).seconds / 8
        print(
            f"| {columns} | {1e3 * seconds:.3g} | {1e9 * seconds / (columns**2 * np.log2(columns)):.2f} |", flush=True
        )


def fdk() -> None:
    """A disc on the axis. The larger volume has a quarter of its slices, so that it takes minutes and not hours."""
    print("| FDK from 256 views of | voxels | s | ns a sample |\n" + "| --- " * 4 + "|")
    for side, rows in ((256, 256), (1024, 256)):
        x = (np.arange(side) - (side - 1) / 2) / side
        row = slices.PHOTONS * np.exp(-2 * np.sqrt(np.maximum(0.16 - x * x, 0)))
        counts = np.broadcast_to(row.astype("u2"), (256, side, side))
        geometry = {"beam": "cone", "pixel": 1.5, "source_to_axis": 3 * side, "source_to_detector": 4.5 * side}
        keys = {"volume": {"size": [side, side, rows]}, "fit": {"method": "fbp"}}
        seconds = reconstruct(counts, np.arange(256) * 360 / 256, geometry, **keys).seconds
        print(
            f"| {side}² | {side}² x {rows} | {seconds:.3g} | {1e9 * seconds / (256 * side**2 * rows):.2f} |", flush=True
        )


def mbirjax_fit(depth: Array, degrees: Array, side: int, sharpness: float) -> Timed:
    import mbirjax

    model = mbirjax.ConeBeamModel(
        depth.shape, np.radians(degrees), source_detector_dist=4.5 * side, source_iso_dist=3 * side
    )
    model.set_params(delta_det_channel=1.5, delta_det_row=1.5, sharpness=sharpness, verbose=0)
    model.set_params(recon_shape=(side,) * 3, delta_voxel=1.0)
    weights = mbirjax.gen_weights(depth, weight_type="transmission")
    seconds, volume = time_of(
        lambda: np.asarray(model.recon(depth, weights=weights, print_logs=False, logfile_path=None)[0])
    )
    return Timed(seconds, volume.transpose(2, 0, 1))


def seconds_to_reach(error: float, counts: Array, vectors: Array, truth: Array) -> float:
    def fit(limit: int) -> Array:
        return rayfit.reconstruct(
            counts, vectors, "cone", truth.shape, 1, photons=slices.PHOTONS, max_iterations=limit
        ).volume

    return time_of(fewest(fit, lambda volume: gap(volume, truth) <= error, 48)).seconds


def cone() -> None:
    """JAX takes all cores that it may, so the process keeps to one."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(
        "| cone fit | mbirjax, s | rayfit, s | times as fast (target) | its error | ours | to its error |\n"
        + "| --- " * 7
        + "|"
    )
    rayfit.configure("auto", 1)
    for side in (64, 128):
        degrees, truth = np.arange(48) * 7.5, phantom.voxels(side)
        vectors = rayfit.circle_vectors(degrees, "cone", 1.5, 3 * side, 4.5 * side)
        counts = phantom.counts(side, vectors, "cone", slices.PHOTONS)
        depth = -np.log(counts / np.float32(slices.PHOTONS))

        def error(run: Timed, truth: Array = truth) -> float:
            """Whichever way its axes run in a slice."""
            turns = (np.rot90(volume, k, (1, 2)) for volume in (run.answer, run.answer[:, ::-1]) for k in range(4))
            return min(gap(volume, truth) for volume in turns)

        tried = {sharpness: mbirjax_fit(depth, degrees, side, sharpness) for sharpness in (0.0, 1.0, 2.0)}
        theirs = mbirjax_fit(depth, degrees, side, min(tried, key=lambda sharpness: error(tried[sharpness])))
        geometry = {"beam": "cone", "pixel": 1.5, "source_to_axis": 3 * side, "source_to_detector": 4.5 * side}
        ours = fastest(
            [reconstruct(counts.astype("u2"), degrees, geometry, volume={"size": [side] * 3}) for _ in range(2)]
        )
        figures = f"{theirs.seconds:.3g} | {ours.seconds:.3g} | {theirs.seconds / ours.seconds:.3g} (30)"
        errors = f"{error(theirs):.3g} | {gap(ours.answer, truth):.3g}"
        sooner = seconds_to_reach(error(theirs), counts, vectors, truth)
        print(f"| {side}³ | {figures} | {errors} | {theirs.seconds / sooner:.3g} |", flush=True)


def tooth(older: Path | None) -> None:
    """Each command runs the job that its own `init` writes."""
    print("| tooth.h5 from `init` | s | axis |\n| --- | --- | --- |")
    for name, command in (("this build", COMMAND), ("the older one", older)):
        if not command or "RAYFIT_DATA" not in os.environ:
            continue
        with tempfile.TemporaryDirectory() as folder:
            words = [str(command), "init", os.environ["RAYFIT_DATA"] + "/scans/tooth.h5"]
            subprocess.run(words, cwd=folder, capture_output=True, check=True)
            seconds = run_job(Path(folder), command)["seconds"]["compute"]
            with h5py.File(next(Path(folder).glob("*.h5"))) as file:
                print(f"| {name} | {seconds:.3g} | {file['geometry/vectors'].attrs['axis_column']:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the tables to print; all by default")
    parser.add_argument("--older", type=Path, help="the command of an earlier release, for tooth.h5")
    asked = parser.parse_args()
    tables = {"units": units, "growth": growth, "fdk": fdk, "tooth": lambda: tooth(asked.older), "cone": cone}
    for name in asked.names or tables:
        tables[name]()
        print()


if __name__ == "__main__":
    main()
