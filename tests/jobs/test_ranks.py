"""Jobs under mpirun, on one machine: the same file from any count of ranks, and failures that end cleanly."""

import json
import os
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import scenes
from command import EARLIER_RESULT, ROOT
from test_slabs import tightest, write_half_acquisition, write_scan

pytestmark = [pytest.mark.plain_build, pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")]
LAUNCH = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--quiet"]
LAUNCH += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "1"]


def launch(folder, *words, status=0, **options):
    done = subprocess.run(
        [*LAUNCH, *map(str, words)], cwd=folder.path, capture_output=True, text=True, timeout=200, **options
    )
    assert done.returncode == status, done.stderr
    return done


def on(folder, ranks, *words, **options):
    return launch(folder, "-n", ranks, folder.command, *words, **options)


def write(folder, task, beam):
    """Three views to project or register, so that some ranks have none."""
    scenes.write_registration(folder, 1, 24, beam, angles=(0, 60, 120))
    if task == "project":
        geometry = {"file": "views.h5"}
        folder.write_job("project", volume={"file": "volume.h5"}, geometry=geometry, simulate={"photons": 100})
    elif task != "register":
        write_scan(folder, beam, 9)
        fit = {"fbp": {}, "refine": {"method": None, "refine": ["shift"]}, "both": {"refine": ["axis"]}}[task]
        folder.edit_job(volume={"size": [22, 22, 5], "spacing": 2}, fit=fit, export="volume.tif")


@pytest.mark.parametrize("beam", ["parallel", "cone"])
@pytest.mark.parametrize("task", ["project", "register", "fbp", "refine", "both"])
def test_equal_files(folder, task, beam):
    write(folder, task, beam)
    alone = folder.call("run", "job.json", "--json")
    files = {path: path.read_bytes() for path in [folder / "result.h5", *folder.path.glob("*.tif")]}
    for ranks in (2, 3, 5) if task != "both" else (3,):
        for path in files:
            path.unlink()
        done = on(folder, ranks, "run", "job.json", "--json")
        assert json.loads(done.stdout)["ranks"] == ranks and done.stderr == alone.stderr
        assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize("objective", [{"robust": "on"}, {"nuisance": ["gain"]}, {"loss": "gradient_ncc"}], ids=str)
def test_fits_of_a_response_divide_the_views(folder, objective):
    scenes.write_registration(folder, 1, 24, angles=(0, 60, 120))
    folder.edit_job(objective=objective)
    assert assert_equal_on(folder, (2, 4))["converged"]


def assert_equal_on(folder, counts, *words):
    """Whether or not a fit converges. Returns the last summary."""
    alone = [folder.command, "run", "job.json", "--out", "whole.h5", "--no-report", "--quiet"]
    status = min(subprocess.run(alone, cwd=folder.path, check=False).returncode, 1)
    for ranks in counts:
        done = on(folder, ranks, "run", "job.json", "--json", "--no-report", *words, status=status)
        assert (folder / "result.h5").read_bytes() == (folder / "whole.h5").read_bytes()
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("beam", "axes", "refine", "loss"),
    [
        ("parallel", "xyz", [], "auto"),
        ("parallel", "xyz", ["shift"], "gaussian"),
        ("parallel", "xzy", ["axis"], "auto"),
        ("cone", "xyz", ["rigid"], "auto"),
        ("cone", "zyx", [], "gaussian"),
        ("cone", "xyZ", ["shift"], "auto"),
    ],
)
def test_fits_in_bands_and_slabs(folder, beam, axes, refine, loss):
    """Tall enough for halos and three levels, odd in every way, and about each axis. Z is z turned over."""
    rng, pixel = np.random.default_rng(1), 1.5 if beam == "cone" else 1
    vectors = scenes.circle(np.arange(14) * 180 / 7 + 3, beam, pixel, 120, 180).reshape(-1, 4, 3)
    vectors = (vectors[..., ["xyz".index(a) for a in axes.lower()]] * [1, 1, -1 if "Z" in axes else 1]).reshape(-1, 12)
    moved = vectors.copy()
    moved[::5, 3:6] += 9 * vectors[::5, 9:] * bool(refine)  # further than the planned halo
    scenes.write_counts(folder, scenes.Blobs(2, 22, 9).integrals(moved, beam, 59, 53), vectors, beam, rng)
    folder.put("views.h5", "exchange/weights", rng.choice([0, 0.5, 1, 1, 1, 2], (14 if refine else 1, 59, 53)))
    if beam == "cone":
        folder.put("views.h5", "exchange/data_dark", rng.poisson(5, (2, 59, 53)))
    fit = {"refine": refine, "max_iterations": 200 if refine == ["shift"] else 40}
    keys = {"observations": {"file": "views.h5"}, "volume": {"size": [49, 47, 51]}, "objective": {"loss": loss}}
    folder.write_job("reconstruct", **keys, fit=fit)
    assert_equal_on(folder, (2, 5))


@pytest.mark.parametrize(("beam", "turn", "name"), [("parallel", 0, "h5"), ("cone", 0, "h5"), ("cone", 6, "nii")])
def test_projections_in_bands(folder, beam, turn, name):
    voxels = np.random.default_rng(0).random((90, 17, 21), "f4") / 50
    folder.put("volume.h5", "volume/data", voxels, {"affine": scenes.centred(voxels.shape)})
    nibabel.save(nibabel.Nifti1Image(voxels.T, scenes.centred(voxels.shape)), folder / "volume.nii")
    geometry = {"beam": beam, "rows": 67, "columns": 30, "pixel": 1.3, "angles_deg": [0, 45, 100]}
    geometry |= {"source_to_axis": 90, "source_to_detector": 110} if beam == "cone" else {}
    keys = {"volume": {"file": f"volume.{name}", "units": "per_mm"}, "pose": {"rotation_deg": [turn, 0, 0]}}
    folder.write_job("project", geometry=geometry, **keys, **({"simulate": {"photons": 1e4}} if turn else {}))
    assert assert_equal_on(folder, (2, 5))["scratch_bytes"] == voxels.nbytes


def test_slabs_in_several_rounds(folder):
    write_scan(folder, "cone", 36)
    assert_equal_on(folder, [3], *tightest(folder, "--ranks", "3")[:2])


@pytest.mark.parametrize("method", ["fbp", "statistical"])
def test_all_ranks_take_the_axis_the_grid_and_the_blank_views_that_the_first_finds(folder, method):
    write_half_acquisition(folder)
    folder.edit_job(observations={"crop": [40, 6, 0, 80]}, fit={"method": method, "max_iterations": 8})
    assert abs(assert_equal_on(folder, [3])["axis_column"] - 66.3) < 0.1


def test_more_ranks_are_planned_less_memory(folder):
    """The rays rise a little, so that the volume is fitted as a whole."""
    vectors = scenes.circle(np.arange(8) * 22.5, "parallel", 1)
    vectors[:, 2] = 1e-3
    scenes.write_counts(folder, np.zeros((8, 256, 256)), vectors, "parallel", np.random.default_rng(0))
    folder.write_job("reconstruct", observations={"file": "views.h5"})
    one, eight = (folder.summary("check", "job.json", "--ranks", n) for n in (1, 8))
    assert eight["peak_bytes"] < 0.2 * one["peak_bytes"]
    assert 2 * 4 * 256**2 <= eight["exchange_bytes"] < 8 * 4 * 256**2


@pytest.mark.parametrize("task", ["project", "register", "refine"])
def test_the_cuda_drivers_exchange_through_the_host(folder, task):
    write(folder, task, "cone")
    status = int(task != "project")
    if status:
        folder.edit_job(fit={"max_iterations": 2})
    expected, folder.command = folder.run(status=status)["digest"], ROOT / "build/tests/rayfit_simulated"
    done = on(
        folder,
        2,
        "run",
        "job.json",
        "--json",
        "--backend",
        "cuda",
        status=status,
        env=os.environ | {"LD_LIBRARY_PATH": str(ROOT / "build")},
    )
    assert json.loads(done.stdout)["digest"] == expected


def test_other_commands_and_tasks_speak_once(folder):
    write(folder, "project", "cone")
    folder.run()
    assert on(folder, 3, "verify", "job.json").stdout.count("equal, bit for bit") == 1
    assert on(folder, 2, "--version").stdout.count("rayfit") == 1
    planned = folder.summary("check", "job.json", "--ranks", 16)
    assert (planned["ranks"], planned["exchange_bytes"]) == (16, 4 * 3 * 30 * 31)
    (folder / "result.h5").write_bytes(b"damaged")
    assert on(folder, 2, "verify", "job.json", status=1).stderr.count("MISMATCH") == 1
    (folder / "result.h5").unlink()
    folder.write_job("adjust", graph={"file": str(ROOT / "configs/square.g2o")})
    assert json.loads(on(folder, 2, "run", "job.json", "--json").stdout)["digest"] == folder.run()["digest"]


def test_other_commands_leave_mpi_to_the_run(fit):
    script = 'set -e; "$0" --version; "$0" check job.json --json > "check$OMPI_COMM_WORLD_RANK"; "$0" run job.json'
    done = launch(fit, "-n", 2, "sh", "-c", script + '; "$0" report job.json', fit.command)
    assert done.stdout.count("numerics") == done.stdout.count("drawn from") == 1
    assert json.loads((fit / "check0").read_text())["ranks"] == 2 and not (fit / "check1").read_text()
    assert json.loads((fit / "result.run.json").read_text())["ranks"] == 2


BATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"}
STEP = BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "8"}


@pytest.mark.parametrize("task", ["0", "5"])
def test_tasks_of_srun_without_pmi_are_refused(fit, task):
    environment = os.environ | STEP | {"SLURM_PROCID": task}
    fit.refuses("8 tasks", "srun --mpi=pmix", env=environment)
    assert "8 tasks" in fit.call("init", "views.h5", status=2, env=environment).stderr
    assert "views" in fit.call("inspect", "views.h5", env=environment).stdout


@pytest.mark.parametrize(
    "variables",
    [
        BATCH,
        BATCH | {"SLURM_ARRAY_TASK_ID": "3", "SLURM_ARRAY_TASK_COUNT": "9"},
        STEP | {"SLURM_STEP_NUM_TASKS": "1"},
        STEP | {"SLURM_PTY_PORT": "40000"},
        STEP | {"OMPI_COMM_WORLD_SIZE": "1"},
    ],
    ids=["sbatch", "array", "one task", "interactive", "mpirun of one"],
)
def test_one_process_under_slurm_runs(fit, variables):
    assert json.loads(fit.call("run", "job.json", "--json", env=os.environ | variables).stdout)["ranks"] == 1


def test_the_launcher_of_another_mpi_is_refused(fit):
    mpich = {"PMI_SIZE": "2", "PMI_RANK": "1", "OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self"}
    environment = os.environ | mpich | {"OMPI_MCA_pml": "ob1"}
    fit.refuses("2 ranks were started, but MPI connects none", status=3, env=environment)


@pytest.mark.parametrize(
    ("second", "status", "words"),
    [
        (["gone.json"], 2, "rank 1: gone.json"),
        (["other.json"], 2, "out of step"),
        (["job.json", "--memory", "1M"], 3, "rank 1: job.json: this job needs"),
        (["job.json", "--backend", "gone"], 2, "rank 1: there is no back end"),
    ],
)
def test_one_rank_fails(fit, second, status, words):
    (fit / "result.h5").write_bytes(EARLIER_RESULT)
    (fit / "other.json").write_text((fit / "job.json").read_text()[:-1] + ', "fit": {"max_iterations": 9}}')
    done = launch(
        fit, "-n", 1, fit.command, "run", "job.json", ":", "-n", 1, fit.command, "run", *second, status=status
    )
    assert words in done.stderr and done.stderr.count("rayfit:") == 1
    assert (fit / "result.h5").read_bytes() == EARLIER_RESULT and not list(fit.path.glob("*.part"))


def test_a_rank_is_killed_and_another_count_resumes(folder):
    vectors = scenes.circle(np.arange(40) * 4.5, "parallel", 1)
    scenes.write_counts(
        folder,
        scenes.Blobs(5, 30, 6).integrals(vectors, "parallel", 32, 64),
        vectors,
        "parallel",
        np.random.default_rng(0),
    )
    folder.write_job("reconstruct", observations={"file": "views.h5"}, fit={"refine": ["shift"]})
    expected = folder.run("--out", "whole.h5")["digest"]
    (folder / "result.h5").write_bytes(EARLIER_RESULT)
    # The pauses make the run long enough to save a checkpoint on any machine.
    pause = "kill -STOP $! || exit 8; sleep 0.05; kill -CONT $!; sleep 0.01"
    doomed = f'"$0" run job.json & until [ -e result.checkpoint ]; do {pause}; done; kill -9 $!; exit 9'
    launch(
        folder, "-n", 1, folder.command, "run", "job.json", ":", "-n", 1, "sh", "-c", doomed, folder.command, status=9
    )
    assert (folder / "result.h5").read_bytes() == EARLIER_RESULT
    done = on(folder, 3, "run", "job.json", "--resume", "--json")
    assert done.stderr.count("going on after iteration") == 1 and json.loads(done.stdout)["digest"] == expected
