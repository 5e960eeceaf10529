"""Tall scans: the statistical fit in blocks of slices, and the axis from a few rows."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import scenes
import solids
from command import RAYFIT
from test_memory import measure
from test_ranks import assert_equal_on
from test_resume import interrupt, resume

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
PEBBLE = solids.Solids.pebble(3, 21, 12)


def write_tall_scan(folder, **fit):
    """Its grid has five blocks, of which the outer two hold only air. One pixel is dead, and one a zinger."""
    angles = np.arange(40) * 4.5
    depth = solids.parallel_scan(PEBBLE, angles, 48, 80)
    solids.write_job(folder, depth, {"beam": "parallel", "pixel": 1, "angles_deg": angles}, method="statistical")
    counts = folder.read("exchange/data", "views.h5")
    counts[3, 31, 9], counts[20, 48, 30] = 0, 90_000
    folder.put("views.h5", "exchange/data", counts)
    folder.edit_job(volume={"size": [116, 116, 160], "spacing": [0.42, 0.42, 0.5]}, fit=fit)


@pytest.mark.plain_build
def test_blocks_leave_no_seam(folder):
    write_tall_scan(folder)
    done = folder.call("run", "job.json", "--no-report")
    volume, affine = solids.read_volume(folder)
    assert len(folder.read("history/loss")) == 5 and "negative" not in done.stderr
    truth = PEBBLE.sample((40, 116, 116), affine + np.outer(affine[:, 2], [0, 0, 0, 60]))
    errors = np.linalg.norm(volume[60:100] - truth, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2))
    seams = np.array([63, 64, 95, 96]) - 60
    assert errors.max() < 0.2 and errors[seams].mean() < 1.1 * errors[seams + np.array([-2, 2, -2, 2])].mean()
    assert abs(volume[:30]).max() < 0.01 * volume.max()


@pytest.mark.plain_build
def test_a_fit_that_does_not_fit_the_memory_has_the_same_bits(folder):
    write_tall_scan(folder, max_iterations=14)
    whole = folder.run("--no-report", "--threads", 2, "--out", "whole.h5", status=1)
    limit = whole["peak_bytes"] - folder.read("volume/data", "whole.h5").nbytes // 4
    resident, _ = measure(folder, "run", "--memory", f"{limit // 1000}kB", "--no-report", status=1)
    parts = json.loads((folder / "result.run.json").read_text())
    assert (whole["scratch_bytes"], parts["scratch_bytes"] > 0) == (0, True) and resident <= limit
    assert (folder / "result.h5").read_bytes() == (folder / "whole.h5").read_bytes()


@needs_mpi
@pytest.mark.plain_build
@pytest.mark.parametrize("refine", [[], ["axis"]], ids=str)
def test_ranks_take_blocks_and_read_their_own_rows(folder, refine):
    write_tall_scan(folder, max_iterations=14, refine=refine)
    masked = assert_equal_on(folder, [2, 7] if refine else [3], "--threads", 1)["masked"]
    assert (masked["dead"], masked["bright"]) == (1, 1)


@pytest.mark.plain_build
def test_a_stopped_fit_goes_on_from_its_finished_blocks(folder):
    write_tall_scan(folder, prior=0.5)
    folder.run("--out", "whole.h5", "--no-report")
    interrupt(folder, signal.SIGTERM, "auto")
    assert re.search(r"going on after \d+ slices", resume(folder))


def test_a_thin_grid_takes_only_the_rows_that_see_it(folder):
    write_tall_scan(folder)
    folder.edit_job(volume={"size": [48, 48, 2], "spacing": 1, "centre": [0, 0, 5]})
    summary = folder.run()
    assert solids.error(folder, PEBBLE) < 0.12 and 2 * summary["loss"] < 3 * 40 * 6 * 48


@pytest.mark.parametrize("method", ["fbp", pytest.param("statistical", marks=pytest.mark.plain_build)])
@pytest.mark.parametrize(("beam", "rows"), [("parallel", 40), pytest.param("cone", 70, marks=pytest.mark.plain_build)])
def test_a_few_rows_give_the_axis_and_its_tilt(folder, beam, rows, method):
    """The detector is rolled by 1.5 degrees, and lies above the origin, about which the tilt turns."""
    angles, roll, rise = np.arange(90) * (2 if beam == "parallel" else 4), np.radians(1.5), 6
    vectors = scenes.circle(angles, beam, 1, 400, 400.001, offset=1.7)
    vectors[:, 5] += rise
    u, v = vectors[:, 6:9].copy(), vectors[:, 9:].copy()
    true = vectors.copy()
    true[:, 6:9], true[:, 9:] = np.cos(roll) * u + np.sin(roll) * v, np.cos(roll) * v - np.sin(roll) * u
    thing = solids.Solids.pebble(5, 27)
    scenes.write_counts(
        folder, thing.integrals(true, beam, rows, 64, 2), vectors, beam, np.random.default_rng(0), 100_000
    )
    folder.write_job("reconstruct", observations={"file": "views.h5"}, fit={"method": method, "refine": ["axis"]})
    folder.run("--no-report")
    found = folder.read("geometry/vectors")
    assert abs(found[:, 8] - true[:, 8]).max() < 0.002
    assert abs(np.einsum("vi,vi->v", found[:, 3:6] - true[:, 3:6], u)).max() < 0.05
    assert solids.error(folder, thing, 30) < 0.13


@pytest.mark.plain_build
def test_a_long_run_shows_the_time_that_is_left(folder):
    write_tall_scan(folder)
    ours, theirs = pty.openpty()
    words = [RAYFIT, "run", "job.json", "--backend", "scalar", "--threads", "1"]
    with subprocess.Popen(words, cwd=folder.path, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while not re.search(rb"about \d+ (s|min) left", shown):
            shown += os.read(ours, 4096)  # fails once the run has ended
        process.kill()
    os.close(ours)
