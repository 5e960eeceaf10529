"""Fits the book's model of a statistical reconstruction's cost to small runs, and applies it to 2048³ voxels."""

import json
import re
import tempfile
from pathlib import Path

import h5py
import numpy as np
from command import Folder
from large import run, simulate
from scipy.optimize import nnls

SIDE, THREADS, NETWORK_BYTES_A_SECOND = 2048, 16, 5e9


def terms(side: int, views: int, iterations: float, cores: int) -> list[float]:
    """Rank 0's pixels and voxels, and each core's samples and voxels."""
    return [views * side**2 + side**3, iterations * views * side**3 / cores, iterations * side**3 / cores]


def main(folder: Folder) -> None:
    rows, seconds, iterations = [], [], []
    for side, views in ((96, 32), (96, 384), (128, 128), (160, 40), (160, 160)):
        simulate(folder, "parallel", side, views)
        folder.write_job("reconstruct", observations={"file": "views.h5"})
        for ranks in (1, 2):
            run(folder, ranks)
            with h5py.File(folder / "result.h5") as file:
                iterations.append(float((0.125 ** file["history/level"][()]).sum()))
            rows.append(terms(side, views, iterations[-1], ranks))
            seconds.append(sum(json.loads((folder / "result.run.json").read_text())["seconds"].values()))
    relative = np.array(rows) / np.array(seconds)[:, None]
    costs = nnls(1e-9 * relative, np.ones(len(rows)))[0]
    print(
        f"a, b, c = {costs.round(2)} ns; the runs are within {np.abs(1e-9 * relative @ costs - 1).max():.0%} of that."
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
        alone, *shared = 1e-9 * costs * terms(SIDE, SIDE, max(iterations), ranks * THREADS) / 60
        halos = max(iterations) * 2 * 4 * SIDE**2 * 4 / NETWORK_BYTES_A_SECOND / 60  # four slices and four rows
        memory = re.findall(r"needs (.*?) of", refusal)[0]
        print(f"| {ranks} | {memory} | {alone:.1f} | {sum(shared):.1f} | {halos:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Folder(Path(work)))
