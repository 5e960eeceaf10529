"""Jobs and fits from Python: the command's bits, callbacks, Ctrl-C, threads and forks."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import clouds
import numpy as np
import pytest
import rayfit
import scenes
from command import ROOT

pytestmark = pytest.mark.plain_build


def arguments(fit):
    views = [fit.read(path, "views.h5") for path in ("exchange/data", "geometry/vectors")]
    return fit.read("volume/data", "volume.h5"), scenes.centred((32,) * 3), *views, "cone"


def test_a_job_as_a_file_or_a_dict(fit, monkeypatch, caplog):
    expected, stored = fit.run(), (fit / "result.h5").read_bytes()
    monkeypatch.chdir(fit.path)
    job = json.loads((fit / "job.json").read_text())
    with caplog.at_level(logging.INFO, "rayfit"):
        summary, arrays = rayfit.run(fit / "job.json", out="100% é.h5")
    assert caplog.records
    assert summary["digest"] == arrays["/@digest"] == expected["digest"]
    assert (fit / "100% é.h5").read_bytes() == stored
    with fit.open("result.h5", "r") as file:
        for path in ("/pose/matrix", "/pose/covariance", "/history/loss", "/geometry/vectors"):
            np.testing.assert_array_equal(arrays[path], file[path][()], strict=True)
        assert json.loads(arrays["/job"])["task"] == "register" and arrays["/@format"] == 1
        job |= {"volume": {"file": fit / "volume.h5"}, "pose": {"translation": np.zeros(3)}}
        assert rayfit.run(job).summary["digest"] == expected["digest"]


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("nowhere.json", "nowhere.json"),
        ("a\0b", "no path"),
        (None, "no path"),
        ({"rayfit": 1, "task": "register", "volum": {}}, "volum"),
        ({"rayfit": float("nan")}, "JSON"),
        ({"rayfit": object()}, "object"),
    ],
)
def test_bad_jobs(job, words):
    with pytest.raises(rayfit.InputError, match=words):
        rayfit.run(job)


@pytest.mark.parametrize("kind", ["counts", "line_integral", "transmission", "gain"])
def test_registration_from_arrays_is_the_commands(fit, kind):
    volume, affine, counts, *views = arguments(fit)
    images = {"line_integral": np.log(1e4 / counts), "transmission": counts / 1e4, "gain": 1.01 * counts}.get(
        kind, counts
    )
    keys = {"photons": np.float32(1e4), "nuisance": "gain" if kind == "gain" else "auto"}
    if kind not in ("counts", "gain"):
        keys = {"kind": kind}
        fit.put("views.h5", "exchange/data_white", None)
    fit.put("views.h5", "exchange/data", images, {"kind": keys.get("kind", "counts")})
    start, seen = scenes.pose([3, 0, 1], [1, 0, 0]), []
    fit.edit_job(pose={"matrix": start.tolist()}, objective={"nuisance": ["gain"] if kind == "gain" else None})
    summary = fit.run()
    found = rayfit.register(volume, affine, images, *views, start=start, on_iteration=seen.append, **keys)
    assert found.converged and scenes.corner_error(found.pose, fit.truth) < 0.3
    np.testing.assert_array_equal(found.pose, fit.read("pose/matrix"))
    np.testing.assert_array_equal(found.covariance, fit.read("pose/covariance"))
    assert (found.loss, found.iterations) == (summary["loss"], summary["iterations"])
    assert [step.loss for step in seen] == fit.read("history/loss").tolist()
    np.testing.assert_array_equal(seen[-1].pose, found.pose)


@pytest.mark.parametrize("keys", [{"prior": 2}, {"method": "fbp", "filter": "hann"}, {"refine": ["axis", "shift"]}])
def test_reconstruction_from_arrays_is_the_commands(folder, keys):
    angles, blobs, shape = np.arange(30) * 6, scenes.Blobs(5, 14), (20, 28, 28)
    vectors, actual = (scenes.circle(angles, "parallel", 1, offset=x) for x in (0, 0.8 * ("refine" in keys)))
    scenes.write_counts(
        folder, blobs.integrals(actual, "parallel", 20, 28), vectors, "parallel", np.random.default_rng(0)
    )
    folder.write_job("reconstruct", observations={"file": "views.h5"}, volume={"spacing": 1}, fit=keys)
    folder.run()
    counts = folder.read("exchange/data", "views.h5")
    found = rayfit.reconstruct(counts, vectors, "parallel", shape, 1, photons=np.float32(1e4), **keys)
    truth = blobs.sample(shape, found.affine)
    assert found.converged and np.linalg.norm(found.volume - truth) < 0.25 * np.linalg.norm(truth)
    np.testing.assert_array_equal(found.volume, folder.read("volume/data"))
    np.testing.assert_array_equal(found.vectors, folder.read("geometry/vectors"))
    if "refine" in keys:
        np.testing.assert_array_equal(found.axis, folder.read("geometry/axis"))
        np.testing.assert_array_equal(found.motions[:, :2], folder.read("geometry/shift"))


@pytest.mark.parametrize("release", ["this", "first"])
def test_the_books_examples(fit, monkeypatch, release, request):
    root = ROOT if release == "this" else request.getfixturevalue("first_release")
    monkeypatch.chdir(fit.path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (root / "book/src/python.md").read_text(), re.S):
        exec("" if "torch" in block else block, names)
    assert names["found"].converged and scenes.corner_error(names["found"].pose, names["truth"]) < 0.1
    assert np.abs(names["scan"].volume - names["volume"]).mean() < 0.05 * names["volume"].mean()


def test_alignment():
    rng = np.random.default_rng(2)
    truth = clouds.any_pose(rng, 50)
    found = rayfit.points.align(clouds.lump(rng, 3000, 0.1), clouds.moved(truth, clouds.lump(rng, 3000, 0.1)))
    assert found.converged and max(clouds.errors(found.pose, truth, np.zeros(3))) < 0.1
    assert scenes.mahalanobis_square(found.pose, truth, found.covariance) < 40


def test_a_callback_stops_a_fit_and_may_call_the_library(fit):
    seen = []

    def third(step):
        seen.append(rayfit.objective([step.number], [0], "gaussian")[0])
        if step.number == 3:
            raise ZeroDivisionError("enough")

    with pytest.raises(ZeroDivisionError, match="enough"):
        rayfit.register(*arguments(fit), photons=1e4, on_iteration=third)
    assert seen == [0.5, 2, 4.5]


@pytest.fixture
def ctrl_c():
    """A shell starts background jobs with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_leaves_a_checkpoint(fit, ctrl_c):
    expected, before, fractions = fit.run()["digest"], signal.getsignal(signal.SIGINT), []
    (fit / "result.h5").unlink()

    def interrupt(fraction):
        fractions.append(fraction)
        if len(fractions) == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        rayfit.run(fit / "job.json", on_progress=interrupt)
    assert signal.getsignal(signal.SIGINT) is before
    assert len(fractions) == 3 and list(fit.path.glob("*.checkpoint")) and not (fit / "result.h5").exists()
    assert rayfit.run(fit / "job.json", resume=True).summary["digest"] == expected


def test_ctrl_c_from_another_thread_stops_a_fit(ctrl_c):
    """That thread can run only if the fit releases the GIL."""
    vectors, seen, started = scenes.circle(np.arange(90) * 2, "parallel", 1), [], threading.Event()
    images = scenes.Blobs(5, 30, 6).integrals(vectors, "parallel", 48, 64)
    sender = threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT))
    interval = sys.getswitchinterval()
    sender.start()
    sys.setswitchinterval(100)
    try:
        with pytest.raises(KeyboardInterrupt):
            rayfit.reconstruct(
                *(images, vectors, "parallel", (48, 64, 64), 1),
                kind="line_integral",
                refine="rigid",
                on_iteration=lambda step: (started.set(), seen.append(step)),
            )
    finally:
        sys.setswitchinterval(interval)
        started.set()
        sender.join()
    assert seen[-1].progress < 0.9


def test_fbp_can_be_stopped():
    vectors = scenes.circle(np.arange(20) * 9, "parallel", 1)
    with pytest.raises(ZeroDivisionError):
        rayfit.reconstruct(
            np.ones((20, 8, 8)),
            vectors,
            "parallel",
            (8, 8, 8),
            1,
            kind="line_integral",
            method="fbp",
            on_iteration=lambda step: 1 / step.number,
        )


def test_threads_agree(fit):
    given = arguments(fit)
    shared = rayfit.Projector(given[3], "cone", (40, 41), given[0].shape, 1)

    def work(n):
        pose = rayfit.register(*given, photons=1e4).pose
        return shared.forward(given[0], pose).tobytes(), rayfit.run(fit / "job.json", out=fit / f"{n}.h5").summary[
            "digest"
        ]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(8))) == {work(8)}


def test_after_a_fork_and_beside_h5py(fit):
    """The child uses what the parent made, while a thread of the parent's is inside it."""
    program = """
import os, sys, threading, rayfit, h5py, numpy as np
rayfit.configure("scalar", 3)
volume = h5py.File("volume.h5")["volume/data"]
p = rayfit.Projector(rayfit.circle_vectors(range(9), "parallel", 1), "parallel", (32, 32), volume.shape, 1)
answer = lambda: (p.forward(volume).tobytes(), rayfit.run("job.json").summary["digest"])
expected, copy, stop = answer(), volume[()], False
def busy():
    while not stop:
        p.forward(copy)
threading.Thread(target=busy).start()
if os.fork() == 0:
    same = answer() == expected
    p.close()
    os._exit(0 if same else 1)
stop = True
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    environment = os.environ | {"PYTHONPATH": os.path.dirname(rayfit.__path__[0])}
    assert subprocess.run([sys.executable, "-c", program], cwd=fit.path, env=environment, timeout=120).returncode == 0


@pytest.mark.parametrize("method", ["fbp", "statistical"])
def test_a_reconstruction_from_arrays_has_a_verdict_and_a_centre(method):
    blobs, angles, centre = scenes.Blobs(5, 18), np.arange(30) * 6.0, (2.5, -1.25, 0.5)
    vectors = scenes.circle(angles, "parallel", 1)
    images = blobs.integrals(vectors, "parallel", 4, 32).astype("f4")
    images[4] = 30
    keys = {"kind": "line_integral", "method": method, "centre": centre}
    found = rayfit.reconstruct(images, vectors, "parallel", (1, 12, 12), 1, **keys)
    assert (found.converged, found.advice, found.blank_views) == (True, "", 1)
    np.testing.assert_allclose(found.affine @ [5.5, 5.5, 0, 1], [*centre, 1])
    truth = blobs.sample((1, 12, 12), found.affine)
    assert np.linalg.norm(found.volume - truth) < 0.06 * np.linalg.norm(truth)
    found = rayfit.reconstruct(
        images, scenes.circle(angles, "parallel", 1, offset=2), "parallel", (1, 12, 12), 1, **keys
    )
    assert found.stop_reason == "poor_fit" and "column 15.5" in found.advice
