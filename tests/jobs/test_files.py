"""Files as users save them, and what a run leaves on the disk."""

import os
import pty
import resource
import subprocess
import sys

import numpy as np
import pytest
import scenes
from command import RAYFIT


@pytest.mark.parametrize("form", ["u2", ">i4", "f8", "gzip", "sinograms", "fixed strings", "bom and crlf"])
def test_the_form_of_a_file_changes_nothing(fit, form):
    fit.run("--out", "plain.h5")
    counts = fit.read("exchange/data", "views.h5")
    if form == "gzip":
        fit.put("views.h5", "exchange/data", counts, chunks=(2, 7, 9), compression="gzip", shuffle=True)
    elif form == "sinograms":
        fit.put("views.h5", "exchange/data", counts.swapaxes(0, 1), {"axes": "y:theta:x"})
    elif form == "fixed strings":
        with fit.open("views.h5") as file:
            file["geometry/vectors"].attrs["beam"] = np.bytes_("cone")
    elif form == "bom and crlf":
        (fit / "job.json").write_text((fit / "job.json").read_text().replace(",", ",\r\n"), "utf-8-sig")
    else:
        fit.put("views.h5", "exchange/data", counts.astype(form))
    fit.run()
    assert (fit / "result.h5").read_bytes() == (fit / "plain.h5").read_bytes()


def test_paths_start_from_the_job(fit):
    (fit / "elsewhere").mkdir()
    subprocess.run([RAYFIT, "run", "../job.json"], cwd=fit / "elsewhere", check=True, capture_output=True)
    assert (fit / "result.h5").exists() and not list((fit / "elsewhere").iterdir())


def test_a_result_that_is_open_in_a_viewer_stays_whole(fit):
    first = fit.run()
    fit.edit_job(objective={"loss": "gaussian"})
    with fit.open("result.h5", "r") as viewer:
        second = fit.run()
        assert viewer["history/loss"][-1] == first["loss"]
    assert fit.read("history/loss")[-1] == second["loss"] != first["loss"]


def test_a_write_that_the_system_refuses(fit):
    fit.run()
    before = {path: path.read_bytes() for path in fit.path.iterdir()}
    done = fit.call(
        "run", "job.json", status=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096,) * 2)
    )
    assert "cannot write" in done.stderr
    assert {path: path.read_bytes() for path in fit.path.iterdir()} == before


def test_check_and_inspect_write_nothing(fit):
    before = sorted(fit.path.iterdir())
    assert "poisson loss" in fit.call("check", "job.json").stdout
    assert fit.summary("inspect", "volume.h5")["volume"]["shape"] == [32, 32, 32]
    assert fit.summary("inspect", "views.h5")["observations"] == {
        "shape": [2, 40, 41],
        "kind": "counts",
        "beam": "cone",
    }
    assert sorted(fit.path.iterdir()) == before


def test_the_progress_bar_is_only_for_a_terminal(fit):
    assert fit.call("run", "job.json").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([RAYFIT, "run", "job.json"], cwd=fit.path, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    assert b"%" in os.read(ours, 4096)


def peak_bytes(folder):
    """Through a small process, as a child's peak starts at its parent's."""
    code = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    words = [sys.executable, "-S", "-c", code, RAYFIT, "run", "job.json", "--quiet", "--threads", "2"]
    return 1024 * int(subprocess.run(words, cwd=folder.path, capture_output=True, check=True).stdout)


@pytest.mark.plain_build
@pytest.mark.parametrize(("side", "pixels"), [(256, 256), (48, 1500)])
def test_peak_memory_is_small_and_as_planned(folder, side, pixels):
    small = scenes.Blobs(1, 8).sample((16,) * 3, scenes.centred((16,) * 3))
    folder.put("volume.h5", "volume/data", np.kron(small, np.ones((side // 16,) * 3, "f4")), {"spacing": 16 / side})
    geometry = {"beam": "parallel", "rows": pixels, "columns": pixels, "pixel": 20 / pixels, "angles_deg": [5, 80]}
    folder.write_job("project", volume={"file": "volume.h5"}, geometry=geometry, simulate={"photons": 1e4})
    folder.run("--out", "views.h5")
    folder.write_job("register", volume={"file": "volume.h5"}, observations={"file": "views.h5"})
    peak, planned = peak_bytes(folder), folder.summary("check", "job.json", "--threads", 2)["peak_bytes"]
    assert (folder / "result.run.json").exists()
    assert peak < 2.5 * 4 * (side**3 + 2 * pixels**2) + 50e6
    assert 0.6 * planned < peak < 1.1 * planned


@pytest.mark.plain_build
@pytest.mark.parametrize("fit", [{"max_iterations": 2000}, {"method": "fbp"}], ids=str)
def test_a_reconstruction_takes_the_memory_that_was_planned(folder, fit):
    geometry = {"beam": "parallel", "rows": 128, "columns": 128, "pixel": 1, "angles_deg": list(range(0, 180, 3))}
    folder.write_job("project", volume={"phantom": 64}, geometry=geometry, simulate={"photons": 1e4})
    folder.run("--out", "views.h5")
    folder.write_job("reconstruct", observations={"file": "views.h5"}, fit=fit)
    peak, planned = peak_bytes(folder), folder.summary("check", "job.json", "--threads", 2)["peak_bytes"]
    assert (folder / "result.run.json").exists()
    assert peak < 4 * 128**2 * (16 * 128 + 3 * 60) + 50e6 and abs(peak / planned - 1) < 0.2
