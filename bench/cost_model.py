"""Measures the book's model of a statistical reconstruction's cost at 1,024 columns, and applies it to 2048³ voxels."""

import re
import tempfile
from pathlib import Path

import h5py
import numpy as np
from command import Folder
from races import slices

COLUMNS, VIEWS, SIDE, THREADS = 1024, 900, 2048, 16
OVERLAP = 20 / 16  # of the slices that a block fits, to those that it keeps


def write_scan(folder: Folder, counts: np.ndarray, degrees: np.ndarray, method: str) -> None:
    folder.put("views.h5", "exchange/data", counts)
    folder.put("views.h5", "exchange/theta", degrees)
    observations, geometry = {"file": "views.h5", "photons": slices.PHOTONS}, {"beam": "parallel", "pixel": 1}
    folder.write_job("reconstruct", observations=observations, geometry=geometry, fit={"method": method})


def measure(folder: Folder) -> tuple[float, float, float]:
    """Seconds: to read and survey a pixel through a scratch file, to write a voxel, and to fit one."""
    scan, rows = slices.scan(COLUMNS, VIEWS, 4), 128
    write_scan(folder, np.tile(scan.counts, (1, rows // 4, 1)), scan.degrees, "fbp")
    survey = folder.summary("check", "job.json", "--ranks", 2, "--threads", 1)["seconds"]
    writing = folder.run("--no-report", "--threads", 1)["seconds"]["write"]
    write_scan(folder, scan.counts, scan.degrees, "statistical")
    fitting = folder.run("--no-report", "--threads", 1)["seconds"]["compute"]
    reading = (survey["read"] + survey["compute"]) / (VIEWS * rows * COLUMNS)
    return reading, writing / (rows * COLUMNS**2), fitting / (4 * COLUMNS**2)


def main(folder: Folder) -> None:
    a, b, c = measure(folder)
    print(f"a = {1e9 * a:.0f} ns, b = {1e9 * b:.0f} ns, c = {1e9 * c:.0f} ns.\n")
    with h5py.File(folder / "views.h5", "w") as file:
        file.create_dataset("exchange/data", (SIDE,) * 3, "u2", chunks=(1, SIDE, SIDE))
        file["exchange/theta"] = np.arange(SIDE) * 180 / SIDE
    print("| ranks | least memory of each | rank 0 alone, min | computing, min |\n" + "| --- " * 4 + "|")
    for ranks in (1, 16, 128):
        refusal = folder.call("check", "job.json", "--ranks", ranks, "--memory", "1M", status=3).stderr
        memory = re.findall(r"needs (.*?) of", refusal)[0]
        shared = OVERLAP * c * SIDE**3 / (ranks * THREADS)
        print(f"| {ranks} | {memory} | {(a + b) * SIDE**3 / 60:.1f} | {shared / 60:.2g} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Folder(Path(work)))
