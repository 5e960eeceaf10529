import shutil
from xml.etree import ElementTree

import numpy as np
import pytest


@pytest.fixture
def stored(fit):
    fit.run()
    return fit


def nudge(folder, name, path, index):
    with folder.open(name) as file:
        value = file[path][index]
        file[path][index] = np.nextafter(value, np.inf) if value.dtype.kind == "f" else value + 1


def causes(summary):
    return [(finding["cause"], finding["where"]) for finding in summary["findings"] if finding["fatal"]]


def test_an_unchanged_job_passes_and_nothing_is_written(stored):
    before = {path: path.stat().st_mtime_ns for path in stored.path.iterdir()}
    assert "equal, bit for bit" in stored.call("verify", "job.json", "--backend", "scalar").stdout
    assert {path: path.stat().st_mtime_ns for path in stored.path.iterdir()} == before


def test_repacking_or_renaming_an_input_passes(stored):
    stored.put("volume.h5", "volume/data", stored.read("volume/data", "volume.h5").astype(">f8"), compression="gzip")
    (stored / "volume.h5").rename(stored / "moved.h5")
    stored.edit_job(volume={"file": "moved.h5"})
    assert [finding["cause"] for finding in stored.summary("verify", "job.json")["findings"]] == ["name"]


@pytest.mark.parametrize(
    ("name", "path", "index", "section"),
    [
        ("volume.h5", "volume/data", (0, 0, 0), "volume"),
        ("views.h5", "exchange/data", (1, 20, 20), "observations"),
        ("views.h5", "geometry/vectors", (0, 1), "observations"),
    ],
)
def test_one_ulp_in_an_input_is_named(stored, name, path, index, section):
    nudge(stored, name, path, index)
    assert causes(stored.summary("verify", "job.json", status=1))[0] == ("input", section)


def test_one_ulp_in_the_result_is_named(stored):
    nudge(stored, "result.h5", "pose/matrix", (1, 3))
    summary = stored.summary("verify", "job.json", status=1)
    assert causes(summary) == [("damaged", "result.h5"), ("array", "/pose/matrix")]
    assert (summary["findings"][1]["index"], summary["findings"][1]["ulps"]) == (7, 1)


def test_the_first_iteration_that_differs_is_named(stored):
    nudge(stored, "result.h5", "history/loss", 3)
    nudge(stored, "result.h5", "history/pose", (5, 0, 0))
    assert "iteration 4, in /history/loss" in stored.call("verify", "job.json", status=1).stderr


def test_a_cut_result_is_damaged(stored):
    (stored / "result.h5").write_bytes((stored / "result.h5").read_bytes()[:3000])
    assert causes(stored.summary("verify", "job.json", status=1)) == [("damaged", "result.h5")]


def test_a_changed_setting_is_named_by_verify_and_by_diff(stored):
    stored.edit_job(pose={"translation": [0, 0.5, 0]})
    assert causes(stored.summary("verify", "job.json", status=1))[0] == ("setting", "pose.translation")
    stored.run("--out", "other.h5")
    found = causes(stored.summary("diff", "result.h5", "other.h5", status=1))
    assert found[0] == ("setting", "pose.translation") and found[1][0] == "iteration"
    assert stored.summary("diff", "other.h5", "other.h5")["passed"]


def test_a_tolerance_holds_only_across_numerics_versions(stored, book_digest):
    with stored.open("result.h5") as file:
        file["pose/matrix"][0, 3] += 1e-6
    digest = book_digest(stored / "result.h5")
    with stored.open("result.h5") as file:
        file.attrs["digest"] = digest
    assert causes(stored.summary("verify", "job.json", "--tolerance", 1e-4, status=1)) == [("array", "/pose/matrix")]
    with stored.open("result.h5") as file:
        file.attrs["numerics"] = 0
    assert causes(stored.summary("verify", "job.json", status=1))[0][0] == "numerics"
    assert stored.summary("verify", "job.json", "--tolerance", 1e-4)["passed"]
    assert not stored.summary("verify", "job.json", "--tolerance", 1e-8, status=1)["passed"]


def test_many_jobs_and_junit(stored):
    odd = "<a & 'b'>.json"
    shutil.copy(stored / "job.json", stored / odd)
    shutil.copy(stored / "result.h5", stored / "wrong.h5")
    nudge(stored, "wrong.h5", "pose/matrix", (0, 0))
    words = ["verify", "job.json", odd, "wrong.h5", "--junit", "report.xml"]
    assert [job["passed"] for job in stored.summary(*words, status=1)["jobs"]] == [True, False]
    stored.call(*words, "gone.json", status=2)
    cases = ElementTree.parse(stored / "report.xml").findall(".//testcase")
    expected = [("job.json", "system-out"), (odd, "failure"), ("gone.json", "error")]
    assert [(case.get("name"), case[0].tag) for case in cases] == expected


def test_a_pattern_of_jobs_may_match_their_records(stored):
    assert stored.summary("verify", "job.json", "result.run.json")["passed"]
    stored.call("verify", "result.run.json", status=2)
    shutil.copy(stored / "job.json", stored / "second.run.json")
    assert len(stored.summary("verify", "job.json", "second.run.json")["jobs"]) == 2
