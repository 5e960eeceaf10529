"""What an earlier release stored still opens, and what its manual says still runs."""

import shutil

import numpy as np
import pictures
import pytest
import scenes
from command import RAYFIT, ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "0.1.0"
TASKS = ["project", "register", "reconstruct", "calibrate", "adjust", "align_points", "prepare_scan"]


@pytest.fixture
def stored(folder):
    shutil.copytree(FIXTURES, folder.path, dirs_exist_ok=True)
    return folder


@pytest.mark.parametrize("task", TASKS)
def test_a_result_opens_and_draws_its_report(stored, task):
    assert stored.summary("inspect", f"{task}.h5")["result"]["intact"]
    digest = stored.summary("report", f"{task}.json")["digest"]
    page = (stored / f"{task}.html").read_text()
    assert digest in page and "<figure" in page
    assert (stored / f"{task}.h5").read_bytes() == (FIXTURES / f"{task}.h5").read_bytes()


@pytest.mark.parametrize("task", [task for task in TASKS if task != "register"])
def test_a_result_agrees_within_a_tolerance(stored, task):
    assert stored.summary("verify", f"{task}.json", "--tolerance", 0.02)["passed"]


def test_a_registration_keeps_its_answer(stored):
    """Its defaults and its error bars have changed, so it does not verify."""
    stored.call("run", "register.json", "--out", "result.h5")
    assert scenes.corner_error(stored.read("pose/matrix"), stored.read("pose/matrix", "register.h5")) < 0.005


@pytest.mark.parametrize("task", ["register", "align_points"])
def test_results_give_a_volume_a_pose_and_a_geometry(stored, task):
    geometry = {"file": "calibrate.h5", "rows": 160, "columns": 160}
    stored.write_job("project", volume={"file": "reconstruct.h5"}, pose={"file": f"{task}.h5"}, geometry=geometry)
    stored.run()
    np.testing.assert_array_equal(stored.read("geometry/vectors"), stored.read("geometry/vectors", "calibrate.h5"))
    pose = stored.read("pose/matrix", f"{task}.h5")  # an alignment's leads into the volume
    np.testing.assert_allclose(
        stored.read("pose/matrix"), pose if task == "register" else np.linalg.inv(pose), atol=1e-12
    )
    assert stored.read("exchange/data").max() > 0.5


def test_the_first_tutorial_runs(folder, first_release):
    pictures.run_page("start", folder.path, RAYFIT, first_release)
    assert (
        scenes.corner_error(folder.read("pose/matrix", "pose.h5"), folder.read("pose/matrix", "radiographs.h5")) < 0.05
    )
