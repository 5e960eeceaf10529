"""Times `adjust` beside Ceres on the BAL and g2o files in RAYFIT_DATA, on one thread. Run it through bench/run."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
CERES = ROOT / "build" / "ceres"
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def measure(*words: object) -> tuple[str, float, float]:
    """The output, the seconds from start to exit, and the peak memory in MB."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, text=True, env=ONE_THREAD) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return output, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def compare(path: Path, solvers: list[str], tolerance: float, folder: Path) -> None:
    (folder / "job.json").write_text(json.dumps({"rayfit": 1, "task": "adjust", "graph": {"file": str(path)}}))
    rows: dict[str, list[tuple[float, ...]]] = {}
    for _ in range(7):
        for solver in solvers:
            output, seconds, memory = measure(CERES, path, solver, tolerance)
            loss, iterations, solving = map(float, output.split())
            rows.setdefault(f"Ceres, {solver}", []).append((loss, iterations, solving, seconds, memory))
        output, seconds, memory = measure(
            ROOT / "build" / "rayfit", "run", folder / "job.json", "--threads", 1, "--json", "--quiet"
        )
        summary = json.loads(output)
        rows.setdefault("rayfit", []).append(
            (summary["loss"], summary["iterations"], summary["seconds"]["compute"], seconds, memory)
        )
    for name, runs in rows.items():
        loss, iterations, solving, seconds, memory = map(min, zip(*runs, strict=True))
        print(
            f"| {path.name} | {name} | {loss:.9g} | {iterations:.0f} | {solving:.2f} | {seconds:.2f} | {memory:.0f} |"
        )


def main() -> None:
    flags = ["-O3", "-DNDEBUG", "-std=c++17", "-I/usr/include/eigen3", "-lceres", "-lglog"]
    subprocess.run(["g++", str(ROOT / "bench" / "ceres.cpp"), "-o", str(CERES), *flags], check=True)
    graphs = Path(os.environ["RAYFIT_DATA"]).resolve() / "graphs"
    print("| problem | solver | loss | iterations | s, solving | s, with files | MB |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        compare(
            graphs / "problem-16-22106-pre.txt", ["DENSE_SCHUR", "SPARSE_SCHUR", "ITERATIVE_SCHUR"], 1e-6, Path(folder)
        )
        # At its default of 1e-6, Ceres stops 0.02% above the minimum.
        compare(graphs / "parking-garage.g2o", ["SPARSE_NORMAL_CHOLESKY"], 1e-7, Path(folder))


if __name__ == "__main__":
    main()
