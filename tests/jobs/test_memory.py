"""Jobs that are large in their lists and not in their images: they keep to their plan, and mean what they say."""

import json
import subprocess
import sys

import implants
import numpy as np
import pytest
import scenes
from command import RAYFIT


def measure(folder, command, *words, status=0):
    """The peak memory and the messages. Through a small process, as a child's peak starts at its parent's."""
    code = (
        "import os, sys; _, how, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0);"
        "print(os.WEXITSTATUS(how), used.ru_maxrss)"
    )
    line = [sys.executable, "-S", "-c", code, RAYFIT, command, "job.json", "--quiet", "--threads", "2", *words]
    done = subprocess.run(line, cwd=folder.path, capture_output=True, text=True, check=True)
    ended, kibibytes = map(int, done.stdout.split()[-2:])
    assert ended == status, done.stderr
    return 1024 * kibibytes, done.stderr


def planned(folder, *words):
    return folder.summary("check", "job.json", "--threads", 2, *words)["peak_bytes"]


def write_views(folder, count):
    vectors = np.resize(scenes.circle(np.arange(250) * 1.44 + 0.1, "cone", 1), (count, 12)).tolist()
    geometry = {"beam": "cone", "rows": 2, "columns": 4, "vectors": vectors}
    folder.write_job("project", volume={"phantom": 4}, geometry=geometry)
    return vectors


def write_scans(folder, count, points, **keys):
    header = f"FIELDS x y z intensity\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS {points}\nDATA binary\n"
    (folder / "scan.pcd").write_bytes(header.encode() + np.random.default_rng(0).random((points, 4), "f4").tobytes())
    scans = [{"file": "scan.pcd", "mount": np.eye(4).tolist()}] * count
    folder.write_job("prepare_scan", scans=scans, stages=[{"stage": "concatenate"}], **keys)


@pytest.mark.plain_build
def test_fifty_thousand_vectors_fit_in_sixty_megabytes(folder):
    vectors = write_views(folder, 50_000)
    limit = ("--memory", "60MB")
    plan = planned(folder, *limit)
    for command in ("run", "verify"):
        assert 0.6 * plan < measure(folder, command, *limit)[0] < plan <= 60e6
    assert json.loads(folder.read("job"))["geometry"]["vectors"] == vectors
    peak, message = measure(folder, "run", "--memory", "30MB", status=3)
    assert peak < 30e6 and "job.json: its JSON would take" in message


@pytest.mark.plain_build
@pytest.mark.parametrize(("count", "points", "encoding"), [(3000, 10, "binary"), (10, 60_000, "compressed")])
def test_scans_take_what_was_planned(folder, count, points, encoding):
    write_scans(folder, count, points, encoding=encoding)
    plan = planned(folder)
    assert 0.6 * plan < measure(folder, "run")[0] < plan


@pytest.mark.plain_build
@pytest.mark.parametrize(("count", "words"), [(400, "its scans would take"), (100, "of its 100 scans, scan.pcd")])
def test_scans_that_do_not_fit_are_refused_within_the_limit(folder, count, words):
    write_scans(folder, count, 10_000)
    peak, message = measure(folder, "run", "--memory", "45MB", status=3)
    assert peak < 45e6 and words in message


def test_a_long_list_is_kept_and_compared_in_full(folder):
    vectors = write_views(folder, 300)
    assert folder.summary("check", "job.json")["settings"]["geometry"]["vectors"] == vectors
    folder.run()
    assert folder.read("geometry/vectors").tolist() == json.loads(folder.read("job"))["geometry"]["vectors"] == vectors
    vectors[287][4] += 1e-9
    folder.edit_job(geometry={"vectors": vectors})
    assert folder.summary("verify", "job.json", status=1)["findings"][0]["where"] == "geometry.vectors[287][4]"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (", 1e999]]}}", '"geometry.vectors"[299][11] is too large'),
        (', "1"]]}}', '"geometry.vectors"[299][11] is "1"'),
        ("]]}}", '"geometry.vectors"[299] is a list of 11'),
        (", 1]],\n\n  oops}}", "line 3, column 4"),
        (',1]]}, "pose": {"translation": [' + "0, " * 299 + "0]}}", '"pose.translation" is a list of 300'),
    ],
    ids=["infinite", "text", "short", "syntax", "misplaced"],
)
def test_a_fault_in_or_after_a_long_list_is_named(folder, ending, words):
    write_views(folder, 300)
    (folder / "job.json").write_text((folder / "job.json").read_text().rpartition(",")[0] + ending)
    folder.refuses(words)


@pytest.mark.plain_build
def test_bodies_read_their_frames_as_they_need_them(folder):
    body, poses, peaks = implants.Implant.lumpy(0), implants.motion(0, 1), []
    images = implants.radiographs([body], poses[0], np.random.default_rng(0)).astype("u2")
    for frames in (20, 200):
        implants.write_sequence(folder, [body], poses, images=[images] * frames)
        peaks.append(measure(folder, "run")[0])
        assert peaks[-1] < planned(folder)
    assert peaks[1] - peaks[0] < 0.2 * 180 * images.nbytes
