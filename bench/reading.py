"""Times the reading of a scan beside h5py and tifffile, and prints the book's table. Run it through bench/run.

The peers make the same float32 array as rayfit does. The files are in the page cache.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tifffile

RAYFIT = Path(__file__).parents[1] / "build" / "rayfit"


def from_hdf5(path: Path) -> Any:
    with h5py.File(path) as file:
        return file["exchange/data"][()].astype("f4", copy=False)


def from_tiff(path: Path) -> Any:
    return np.asarray(tifffile.imread(sorted(path.iterdir()) if path.is_dir() else path, maxworkers=1), "f4")


def compare(label: str, path: Path, peer: Callable[[Path], Any]) -> None:
    geometry = {"beam": "parallel", "pixel": 1, "angles_deg": list(range(180))}
    job = {"rayfit": 1, "task": "reconstruct", "geometry": geometry, "fit": {"method": "fbp"}}
    job |= {"observations": {"file": path.name, "photons": 10_000}, "volume": {"size": [8, 8, 1]}}
    (path.parent / "job.json").write_text(json.dumps(job))
    theirs, ours = [], []
    for _ in range(5):
        started = time.perf_counter()
        peer(path)
        theirs.append(time.perf_counter() - started)
        words = [str(RAYFIT), "run", "job.json", "--json", "--threads", "1"]
        done = subprocess.run(words, cwd=path.parent, capture_output=True, check=True)
        ours.append(json.loads(done.stdout)["seconds"]["read"])
    print(f"| {label} | {min(theirs):.3f} | {min(ours):.3f} | {min(ours) / min(theirs):.2f} |", flush=True)


def main(folder: Path) -> None:
    counts = np.random.default_rng(0).poisson(5000, (180, 384, 512)).astype("u2")
    print("| file | peer, s | rayfit, s | ratio |\n| --- | --- | --- | --- |")
    for label, options in [("HDF5", {}), ("HDF5, gzip", {"chunks": (1, 384, 512), "compression": "gzip"})]:
        with h5py.File(folder / "scan.h5", "w") as file:
            file.create_dataset("exchange/data", data=counts, **options)
        compare(label, folder / "scan.h5", from_hdf5)
    for label, compression in [("TIFF pages", None), ("TIFF pages, deflate", "zlib")]:
        tifffile.imwrite(folder / "scan.tif", counts, compression=compression)
        compare(label, folder / "scan.tif", from_tiff)
    (folder / "views").mkdir()
    for number, image in enumerate(counts):
        tifffile.imwrite(folder / "views" / f"{number:03}.tif", image)
    compare("a folder of TIFFs", folder / "views", from_tiff)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
