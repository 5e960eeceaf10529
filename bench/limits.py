"""This machine's rates, each kernel's share of them, and how the time depends on orientation and size. One thread."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import sleep

import numpy as np
import rayfit
from command import RAYFIT, ROOT, Folder
from races.race import Array
from scipy.spatial.transform import Rotation
from side_by_side import keep_freed_memory
from timing import best, seconds


def build_rates(backend: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        words = ["cc", "-O2", "-march=native", "-shared", "-fPIC", "-pthread", f"-DRF_LANE_{backend}", f"-I{ROOT}/src"]
        subprocess.run([*words, ROOT / "bench/rates.c", "-o", f"{folder}/rates.so"], check=True)
        return ctypes.CDLL(f"{folder}/rates.so")


def line_passes(library: ctypes.CDLL) -> list[float]:
    """Nanoseconds, over half a minute, in which a virtual machine's cores may be moved."""
    count, times = 100_000, []
    for _ in range(100):
        times.append(1e9 * seconds(partial(library.pass_line, ctypes.c_int64(count))) / count)
        sleep(0.3)
    return times


def measure_rates(library: ctypes.CDLL) -> dict[str, float]:
    """Items a second."""
    data, rates = np.ones(2**28 + 16, "f4"), {}
    start = ctypes.c_void_p(data.ctypes.data + -data.ctypes.data % 64)
    for name, function, size, count in [
        ("multiply-adds", library.multiply_add, 64, 2**31),
        ("floats loaded from 16 kB", library.load, 2**14, 2**31),
        ("floats loaded from 256 kB", library.load, 2**18, 2**30),
        ("floats loaded from 1 GB", library.load, 2**30, 2**28),
        ("gathers from 16 kB", library.gather, 2**14, 2**28),
        ("gathers from 256 kB", library.gather, 2**18, 2**27),
        ("gathers from 4 MB", library.gather, 2**22, 2**26),
    ]:
        rates[name] = (
            count / best(partial(function, start, ctypes.c_int64(size // 4), ctypes.c_int64(count)), rounds=8)[0]
        )
    return rates


def oblique(side: int, views: int = 16) -> tuple[rayfit.Projector, Array]:
    vectors = rayfit.circle_vectors(np.arange(views) * 360 / views, "cone", 1.6, 800 / 256 * side, 1200 / 256 * side)
    volume = np.random.default_rng(0).random((side,) * 3, "f4")
    return rayfit.Projector(vectors, "cone", (side, side), volume.shape, 1), volume


def samples(projector: rayfit.Projector, volume: Array, pose: Array | None) -> float:
    """A ray takes one in each plane that it crosses, and a step is about 1.2 voxels long."""
    return float(projector.forward(np.ones_like(volume), pose).sum(dtype="f8")) / 1.2


def main() -> None:
    keep_freed_memory()
    library = build_rates(rayfit.configure("auto", 1)[0])
    rates = measure_rates(library)
    print("| rate of one core | billions a second |\n| --- | --- |")
    print(*(f"| {name} | {rate / 1e9:.2f} |" for name, rate in rates.items()), sep="\n")

    if len(os.sched_getaffinity(0)) > 1:
        low, high = np.percentile(line_passes(library), [5, 95])
        print(f"\nA cache line passes between two cores in {low:.0f} to {high:.0f} ns.")

    (projector, volume), pose, side = oblique(256), rayfit.compose_pose((30, 20, 10)), 256
    images, count = projector.forward(volume, pose), samples(projector, volume, pose)
    cone = rayfit.circle_vectors(np.arange(64) * 360 / 64, "cone", 1.6, 800, 1200)
    flat = rayfit.Projector(
        rayfit.circle_vectors(np.arange(64) * 180 / 64, "parallel", 1), "parallel", (side, side), volume.shape, 1
    )
    scan = flat.forward(volume)
    fdk = partial(rayfit.reconstruct, scan, cone, "cone", volume.shape, 1, kind="line_integral", method="fbp")
    print("\n| kernel, 256³ | billion samples a second | bound by | share of that |\n| --- | --- | --- | --- |")
    kernels: list[tuple[str, Callable[[], object], float, str, int]] = [
        ("projection", partial(projector.forward, volume, pose), count, "gathers from 256 kB", 1),
        ("with derivatives", partial(projector.derivative, volume, pose), count, "gathers from 256 kB", 1),
        ("adjoint", partial(projector.adjoint, images, pose), count, "gathers from 256 kB", 4),
        ("FDK, all of it", fdk, 64 * volume.size, "gathers from 16 kB", 1),
        ("aligned projection", partial(flat.forward, volume), 0.9 * 64 * volume.size, "floats loaded from 256 kB", 2),
        ("aligned adjoint", partial(flat.adjoint, scan), 64 * volume.size, "floats loaded from 256 kB", 2),
    ]
    times = best(*(kernel[1] for kernel in kernels), rounds=12)
    for (name, _, items, bound, each), time in zip(kernels, times, strict=True):
        rate = items / time
        print(f"| {name} | {rate / 1e9:.2f} | {bound}, {each} a sample | {each * rate / rates[bound]:.0%} |")

    turns = [[0, 0, 0], *(90 * np.eye(3)), *(45 * np.eye(3)), *Rotation.random(9, 0).as_rotvec(degrees=True)]
    for views in (16, 1):
        projector, volume = oblique(256, views)
        times = best(*(partial(projector.forward, volume, rayfit.compose_pose(turn)) for turn in turns), rounds=8)
        worst = max(times) / np.median(times)
        print(f"\nViews: {views}. The slowest of {len(turns)} orientations takes {worst:.2f} medians.")
    scenes = oblique(128), oblique(512)
    times = best(*(partial(projector.forward, volume, pose) for projector, volume in scenes))
    small, large = (1e9 * time / samples(*scene, pose) for time, scene in zip(times, scenes, strict=True))
    print(f"A sample takes {small:.2f} ns at 128³, and {large:.2f} ns at 512³: {large / small:.2f} times that.")
    with tempfile.TemporaryDirectory() as work:
        geometry = {"beam": "parallel", "rows": 2, "columns": 2, "pixel": 64, "angles_deg": [0]}
        Folder(Path(work)).write_job("project", volume={"phantom": 8}, geometry=geometry)
        run = partial(subprocess.run, cwd=work, check=True, capture_output=True)
        times = best(*(partial(run, [RAYFIT, "run", "job.json", *more]) for more in ([], ["--no-report"])), rounds=30)
    print(f"A tiny job takes {1e3 * times[0]:.0f} ms, and {1e3 * times[1]:.0f} ms with no report.")


if __name__ == "__main__":
    main()
