"""The CUDA back end: jobs on a simulated GPU, the PTX that a GPU would run, and a real GPU if there is one."""

import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from command import RAYFIT, ROOT, backends

BUILD = Path(RAYFIT).parent
SIMULATED = str(BUILD / "tests" / "rayfit_simulated")
PTX = sorted((BUILD / "ptx").glob("*.ptx"))
CUDA = ("--backend", "cuda")
needs_nvcc = pytest.mark.skipif(not PTX, reason="this build has no CUDA code")


def device(**settings):
    return {**os.environ, **{f"RAYFIT_DEVICE_{name.upper()}": str(value) for name, value in settings.items()}}


def counts_of(folder, *words, status=0):
    folder.command = SIMULATED
    folder.call("run", "job.json", *CUDA, *words, status=status, env=device(counts="counts.json"))
    return json.loads((folder / "counts.json").read_text())


def write_small_job(folder, task):
    geometry = {"beam": "cone", "rows": 17, "columns": 19, "pixel": 12, "angles_deg": list(range(5, 360, 45))}
    geometry |= {"source_to_axis": 800, "source_to_detector": 1200}
    keys = {"volume": {"phantom": 9}, "pose": {"translation": [3, 2, 1]}}
    folder.write_job("project", **keys, geometry=geometry, simulate={"photons": 1e4})
    if task in ("register", "reconstruct", "bodies"):
        folder.run("--out", "views.h5")
        observations = {"file": "views.h5", **({} if task == "reconstruct" else {"every": 3})}
        own = {
            "register": {"volume": keys["volume"], "fit": {"max_iterations": 3}},
            "reconstruct": {"volume": {"size": [9] * 3, "spacing": 15}, "fit": {"max_iterations": 3}},
            "bodies": {"bodies": [{"name": "a", **keys}]},
        }
        folder.write_job(task.replace("bodies", "register"), observations=observations, **own[task])
    elif task == "plan":
        folder.write_job(task, **keys, geometry=geometry, plan={"photons": 1e4})
    elif task != "project":
        shutil.copytree(ROOT / "configs", folder.path, dirs_exist_ok=True)
        if task == "align":
            folder.call("run", "clean_scan.json")
        shutil.copy(folder / f"{task}.json", folder / "job.json")


@pytest.mark.parametrize(
    "task", ["project", "register", "reconstruct", "bodies", "adjust", "clean_scan", "align", "plan"]
)
@pytest.mark.parametrize("command", [SIMULATED, RAYFIT], ids=["simulated", "real"])
def test_cuda_writes_the_cpus_file(folder, command, task):
    if command == RAYFIT and "cuda" not in backends():
        pytest.skip("there is no GPU")
    write_small_job(folder, task)
    expected, folder.command = folder.run("--backend", "scalar", "--no-report", status=None), command
    found = folder.run(*CUDA, "--no-report", status=None)
    assert (found["backend"], found["digest"]) == ("cuda", expected["digest"])


def test_a_fit_stays_on_the_device(fit):
    traffic = []
    for iterations in (2, 6):
        fit.edit_job(fit={"max_iterations": iterations})
        traffic.append(counts_of(fit, status=1))
    inputs = 4 * (32**3 + 3 * 40 * 41)
    assert inputs < traffic[0]["up"] < 1.25 * inputs
    assert 0 < traffic[1]["down"] - traffic[0]["down"] <= 4 * 13 * 31 * 8


def write_scan(folder, beam, side, views, **keys):
    geometry = {"beam": beam, "rows": side // 4, "columns": side, "pixel": 160 / side, "axis_column": (side - 1) / 2}
    geometry["angles_deg"] = [360 * view / views for view in range(views)]
    if beam == "cone":
        geometry |= {"source_to_axis": 800, "source_to_detector": 1000}
    folder.write_job("project", volume={"phantom": 16}, geometry=geometry, simulate={"photons": 1e4})
    folder.run("--out", "views.h5")
    folder.write_job("reconstruct", observations={"file": "views.h5"}, **keys)


@needs_nvcc
def test_a_registration_waits_once_and_transposes_nothing_in_an_iteration(folder):
    write_small_job(folder, "register")
    runs = []
    for iterations in (2, 5):
        folder.edit_job(fit={"max_iterations": iterations})
        runs.append(counts_of(folder, "--no-report", status=1))
    assert 0 < runs[1]["waits"] - runs[0]["waits"] <= 3
    assert runs[1]["rf_kernel_exchange"]["launches"] == runs[0]["rf_kernel_exchange"]["launches"]


@needs_nvcc
@pytest.mark.parametrize(
    ("beam", "kernels"),
    [("cone", ["filter"]), ("parallel", ["sinogram_to_spectra", "spectra_to_grid", "grid_to_image"])],
)
def test_a_block_transforms_a_few_lines_together(folder, beam, kernels):
    write_scan(folder, beam, 64, 32, fit={"method": "fbp"})
    counts = counts_of(folder, "--no-report", status=None)
    for name in kernels:
        kernel = counts[f"rf_kernel_{name}"]
        assert kernel["blocks"] >= 16 * kernel["launches"] and kernel["lines"] < 4.5 * kernel["loads"], name


def test_slabs_follow_the_devices_memory(folder):
    write_scan(folder, "cone", 32, 8, fit={"method": "fbp"}, volume={"size": [96, 96, 24], "spacing": 1.5})
    expected = folder.run("--no-report", status=None)["digest"]
    folder.command = SIMULATED
    whole = folder.summary("check", "job.json", *CUDA)["device_bytes"]
    smaller = device(bytes=whole - 96 * 96 * 4 * 12)
    done = folder.call("run", "job.json", *CUDA, "--no-report", "--json", env=smaller, status=None)
    assert json.loads(done.stdout)["digest"] == expected


def test_device_memory_is_planned(folder):
    write_small_job(folder, "register")
    folder.command = SIMULATED
    planned = folder.summary("check", "job.json", *CUDA)["device_bytes"]
    folder.call("run", "job.json", *CUDA, status=None, env=device(bytes=planned))
    message = folder.call("run", "job.json", *CUDA, status=3, env=device(bytes=planned - 1)).stderr
    assert "GPU memory" in message and "CPU back end" in message


@needs_nvcc
def test_auto_starts_cuda_only_to_run_a_large_job(folder):
    write_small_job(folder, "project")
    folder.command, watched = SIMULATED, device(counts="counts.json")
    folder.call("run", "job.json", env=watched)
    for command in ("check", "report"):
        folder.call(command, "job.json", env=watched | {"RAYFIT_GPU_SAMPLES": "0"})
    assert not (folder / "counts.json").exists()
    done = folder.call("verify", "job.json", "--json", env=watched | {"RAYFIT_GPU_SAMPLES": "0"})
    assert json.loads(done.stdout)["backend"] == "cuda"


@pytest.mark.plain_build
@pytest.mark.parametrize(("trouble", "words"), [({"fault": 5}, "GPU failed"), ({"bytes": 3_000_000}, "GPU memory")])
def test_auto_goes_on_with_the_cpu_if_the_gpu_fails_or_is_too_small(folder, trouble, words):
    write_small_job(folder, "project")
    folder.edit_job(volume={"phantom": 90})
    expected, folder.command = folder.run()["digest"], SIMULATED
    done = folder.call("run", "job.json", "--json", env=device(**trouble) | {"RAYFIT_GPU_SAMPLES": "0"})
    assert "the GPU is not used" in done.stderr and words in done.stderr
    assert json.loads(done.stdout)["digest"] == expected


@pytest.mark.plain_build
def test_any_call_to_the_device_may_fail(folder):
    geometry = {"beam": "parallel", "rows": 12, "columns": 12, "pixel": 12, "angles_deg": [0, 90]}
    folder.write_job("project", volume={"phantom": 12}, geometry=geometry, simulate={"photons": 1e4})
    folder.run("--out", "views.h5")
    folder.write_job("register", volume={"phantom": 12}, observations={"file": "views.h5"})
    for call in itertools.count(1):
        done = subprocess.run(
            [SIMULATED, "run", "job.json", *CUDA],
            cwd=folder.path,
            capture_output=True,
            text=True,
            env=device(fault=call),
        )
        if done.returncode == 0:
            break
        assert done.returncode == 3 and "the GPU failed" in done.stderr and not (folder / "result.h5").exists()
    assert call > 30
    folder.call("verify", "job.json")


# Instructions on floats that give the same bits as a CPU: IEEE 754's rounded to nearest, and those that do not round.
FLOAT = r"\.f(32|64)"
EXACT = re.compile(
    rf"(add|sub|mul|fma|div|rcp|sqrt)\.rn{FLOAT}|(mov|neg|abs|copysign|selp|setp\.\w+|(ld|st)[.\w]*){FLOAT}"
    rf"|cvt\.f64\.f32|cvt\.rn{FLOAT}\.\w+|cvt\.r[zmp]i\.\w+{FLOAT}"
)


def suspects(ptx):
    instructions = set(re.findall(r"^\s+(?:@!?%p\d+\s+)?([a-z][\w.]*)[\s;]", ptx, re.M))
    odd = re.compile(r"\.b?f\d|\.ftz|\.approx|^(tex|tld4|suld|sust)\b")
    return sorted(name for name in instructions if odd.search(name) and not EXACT.fullmatch(name))


def test_the_audit_catches_what_could_differ():
    wrong = ["add.f32", "div.approx.f32", "mul.rn.ftz.f32", "atom.global.add.f64", "tex.3d.v4.f32.f32", "min.f64"]
    assert suspects("".join(f"\t@%p1 {name} %f1;\n" for name in [*wrong, "fma.rn.f64"])) == sorted(wrong)


@needs_nvcc
@pytest.mark.plain_build
def test_the_ptx_holds_every_kernel_and_only_exact_arithmetic():
    lists = "".join((ROOT / "src" / "backend" / name).read_text() for name in ("maps.h", "cuda/kernel_list.h"))
    kernels = set(re.findall(r"\bDO\((\w+)\)", lists))
    assert {"project", "adjoint"} <= kernels and len(kernels) > 40
    ptx = "".join(path.read_text() for path in PTX)
    assert kernels == set(re.findall(r"\.entry rf_kernel_(\w+)", ptx))
    assert suspects(ptx) == []
    assert re.findall(r"(?:ld|st)\.(?:global\.)?u8.*\+3\]", ptx) == [], "a float is moved by its bytes"


@needs_nvcc
@pytest.mark.plain_build
def test_register_spills_are_reported_and_slight(tmp_path):
    words = [shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas", "-v", "-arch=sm_90", "-o", tmp_path / "out"]
    newest = {path.name.split(".")[0]: path for path in PTX}.values()
    log = "".join(subprocess.run([*words, path], capture_output=True, text=True, check=True).stderr for path in newest)
    spills = dict(re.findall(r"properties for (\w+)\s+\d+ bytes stack frame, (\d+) bytes spill stores", log))
    (BUILD / "ptx" / "registers.txt").write_text(log)
    assert spills and {name: size for name, size in spills.items() if int(size) > 64} == {}
