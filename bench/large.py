"""Two ranks of one thread beside one, the memory of four ranks, and what the report costs."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from command import RAYFIT, Folder
from timing import best

LAUNCH = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
PEAK += "sys.stdout.write(f'{r.getrusage(-1).ru_maxrss} ')"


def simulate(folder: Folder, beam: str, side: int, views: int, **keys: Any) -> None:
    geometry = {"beam": beam, "rows": side, "columns": side, "pixel": 130 / side}
    if beam == "cone":
        geometry |= {"pixel": 200 / side, "source_to_axis": 800, "source_to_detector": 1200}
    geometry["angles_deg"] = [i * 360 / views + 10 * (i == 1) for i in range(views)]
    volume, simulated = {"phantom": min(side, 256)}, {"photons": 1e4}
    folder.write_job("project", volume=volume, geometry=geometry, simulate=simulated, **keys)
    folder.run("--out", "views.h5")


def run(folder: Folder, ranks: int, *before: str) -> str:
    launch = [*LAUNCH, "-n", str(ranks)] if ranks > 1 else []
    words = [*launch, *before, RAYFIT, "run", "job.json", "--threads", "1", "--no-report", "--quiet"]
    return subprocess.run(words, cwd=folder.path, capture_output=True, text=True, check=True).stdout


def seconds_of(folder: Folder) -> float:
    """By the last job's own clock, which leaves out the start of MPI."""
    return float(sum(json.loads((folder / "result.run.json").read_text())["seconds"].values()))


def compare(folder: Folder, name: str) -> None:
    def seconds(ranks: int) -> float:
        run(folder, ranks)
        return seconds_of(folder)

    one, two = map(min, zip(*((seconds(1), seconds(2)) for _ in range(2)), strict=True))
    print(f"| {name} | {one:.2f} | {two:.2f} | {one / two:.2f} |", flush=True)


def main() -> None:
    print("| job | one rank, s | two, s | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as work:
        folder, views = Folder(Path(work)), {"file": "views.h5"}
        simulate(folder, "cone", 256, 256)
        compare(folder, "project 256³ to 256 cone views")
        folder.write_job("reconstruct", observations=views, fit={"method": "fbp"})
        compare(folder, "FDK of those")
        simulate(folder, "cone", 512, 8, pose={"rotation_deg": [5, 3, 0]})
        folder.write_job("register", volume={"phantom": 256}, observations=views)
        compare(folder, "register 256³ to 8 views of 512²")
        simulate(folder, "parallel", 128, 128)
        folder.write_job("reconstruct", observations=views)
        compare(folder, "statistical, 128³ from 128 parallel views")
        simulate(folder, "cone", 128, 128)
        folder.write_job("reconstruct", observations=views)
        compare(folder, "the same from cone views")

        simulate(folder, "parallel", 384, 192)
        for method in ("statistical", "fbp"):
            folder.write_job("reconstruct", observations=views, fit={"method": method, "prior": 10})
            one, four = (max(map(int, run(folder, n, sys.executable, "-c", PEAK).split())) / 977 for n in (1, 4))
            print(f"\n{method}, 384³: {one:.0f} MB alone, and at most {four:.0f} MB on each of four ranks")
        report, whole = best(partial(folder.call, "report", "job.json"), folder.run, rounds=1)
        print(f"`rayfit report` takes {report:.2f} s, with its reading and its survey, and the run {whole:.1f} s")


if __name__ == "__main__":
    main()
