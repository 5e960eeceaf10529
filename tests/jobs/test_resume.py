import functools
import signal
import subprocess
import time

import implants
import numpy as np
import pytest
from command import RAYFIT, backends
from graphs import Bundle


@pytest.fixture(params=["register", "reconstruct", "adjust", "bodies"])
def slow(folder, request):
    """A fit that takes the scalar back end a second or more. `whole.h5` is from an unbroken run."""
    geometry = {"beam": "parallel", "rows": 160, "columns": 160, "pixel": 0.9, "angles_deg": [0, 60, 120]}
    keys = {"volume": {"phantom": 96}}
    folder.write_job("project", **keys, geometry=geometry, pose={"rotation_deg": [9, 5, -7]}, simulate={"photons": 1e4})
    folder.run("--out", "views.h5")
    folder.write_job("register", **keys, observations={"file": "views.h5"})
    if request.param == "reconstruct":
        geometry |= {"rows": 6, "columns": 32, "pixel": 4.5, "angles_deg": list(range(0, 180, 3))}
        folder.write_job("project", **keys, geometry=geometry, simulate={"photons": 1e4})
        folder.run("--out", "views.h5")
        folder.write_job("reconstruct", observations={"file": "views.h5"}, fit={"refine": ["shift"]})
    if request.param == "adjust":
        (folder / "graph.txt").write_text(Bundle(1, 30, 4000).text())
        folder.write_job("adjust", graph={"file": "graph.txt"}, fit={"tolerance": 1e-12})
    if request.param == "bodies":
        (folder / "views.h5").unlink()
        body, poses = implants.Implant.lumpy(0), implants.motion(0, 1)
        images = implants.radiographs([body], poses[0], np.random.default_rng(0))
        implants.write_sequence(folder, [body], poses, images=[images] * 60)
        folder.edit_job(sequence={"acceleration_mm": 1, "acceleration_deg": 1})
    folder.run("--out", "whole.h5")
    return folder


def interrupt(folder, number, backend="scalar"):
    """Sends the signal as soon as there is a checkpoint."""
    words = [RAYFIT, "run", "job.json", "--backend", backend, "--threads", "1"]
    # A shell's background jobs inherit an ignored SIGINT, which the command respects.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, cwd=folder.path, stderr=subprocess.DEVNULL, preexec_fn=heed) as process:
        while not (folder / "result.checkpoint").exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(number)
    assert process.returncode == -number and not (folder / "result.h5").exists()


def resume(folder, *options):
    done = folder.call("run", "job.json", *options, "--backend", backends()[-1], "--threads", 3)
    assert (folder / "result.h5").read_bytes() == (folder / "whole.h5").read_bytes()
    assert not list(folder.path.glob("result.checkpoint*"))
    return done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_stopped_run_goes_on_to_the_same_file(slow, number):
    interrupt(slow, number)
    assert "going on after iteration" in resume(slow)


def test_with_no_checkpoint_or_a_damaged_one_it_starts_afresh(slow):
    assert "no such checkpoint" in resume(slow, "--resume")
    (slow / "result.checkpoint").write_bytes((slow / "whole.h5").read_bytes()[:2000])
    assert "damaged" in resume(slow)


def test_a_checkpoint_from_other_inputs_is_refused(slow):
    interrupt(slow, signal.SIGTERM)
    with slow.open("views.h5") as file:
        file["exchange/data"][0, 0, 0] += 1
    (slow / "graph.txt").write_text(Bundle(2).text())
    assert '" changed' in slow.call("run", "job.json", "--resume", status=2).stderr
    assert (slow / "result.checkpoint").exists()
    (slow / "whole.h5").unlink()
    slow.call("run", "job.json", "--out", "whole.h5")
    assert "not its own" in resume(slow)
