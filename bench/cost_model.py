"""Fits the book's model of a statistical reconstruction's cost to small runs, and applies it to 2048³ voxels."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import h5py
import numpy as np
from command import Folder
from large import run, seconds_of, simulate
from scipy.optimize import nnls

SIDE, THREADS, NETWORK_BYTES_A_SECOND = 2048, 16, 5e9


def terms(side: int, views: int, iterations: float, ranks: int) -> Any:
    """A rank's samples, its voxels, and the samples of one more slice, for its halo and its padding."""
    return iterations * side**2 * np.array([views * side / ranks, side / ranks, views * (ranks > 1)])


def main(folder: Folder) -> None:
    rows, seconds, iterations, serial = [], [], [], []
    for side, views in ((96, 32), (96, 384), (128, 128), (160, 40), (160, 160)):
        simulate(folder, "parallel", side, views)
        folder.write_job("reconstruct", observations={"file": "views.h5"}, fit={"max_iterations": 1})
        with suppress(CalledProcessError):  # it does not converge
            run(folder, 2)
        around = seconds_of(folder)
        serial.append(1e9 * around / (views * side**2 + side**3))
        folder.write_job("reconstruct", observations={"file": "views.h5"})
        for ranks in (1, 2):
            run(folder, ranks)
            with h5py.File(folder / "result.h5") as file:
                iterations.append(float((0.125 ** file["history/level"][()]).sum()))
            rows.append(terms(side, views, iterations[-1], ranks))
            seconds.append(seconds_of(folder) - around)
    relative = 1e-9 * np.array(rows) / np.array(seconds)[:, None]
    costs, each = nnls(relative, np.ones(len(rows)))[0], float(np.median(serial))
    print(
        f"a = {each:.0f} ns; b, c, d = {costs.round(2)} ns, which fit within {np.abs(relative @ costs - 1).max():.0%}."
    )
    print(f"They took {min(iterations):.0f} to {max(iterations):.0f} iterations' worth.\n")

    with h5py.File(folder / "views.h5", "w") as file:
        file.create_dataset("exchange/data", (SIDE,) * 3, "u2", chunks=(1, SIDE, SIDE))
        file["exchange/theta"] = np.arange(SIDE) * 180 / SIDE
    geometry = {"beam": "parallel", "pixel": 1}
    folder.write_job("reconstruct", observations={"file": "views.h5", "photons": 1e4}, geometry=geometry)
    print("| ranks | memory of each | rank 0 alone, min | computing, min | exchanging, min |\n" + "| --- " * 5 + "|")
    for ranks in (16, 128):
        refusal = folder.call("check", "job.json", "--ranks", ranks, "--memory", "1M", status=3).stderr
        alone = 1e-9 * each * 2 * SIDE**3 / 60
        shared = 1e-9 * costs @ terms(SIDE, SIDE, max(iterations), ranks) / THREADS / 60
        halos = max(iterations) * 2 * 4 * SIDE**2 * 4 / NETWORK_BYTES_A_SECOND / 60  # four slices and four rows
        memory = re.findall(r"needs (.*?) of", refusal)[0]
        print(f"| {ranks} | {memory} | {alone:.0f} | {shared:.0f} | {halos:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Folder(Path(work)))
