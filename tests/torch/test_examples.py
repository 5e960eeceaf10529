"""The examples for PyTorch run, and reach what they set out to."""

import runpy
from pathlib import Path


def run(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")


def test_the_filtration_is_found():
    names = run("step_wedge")
    assert abs(names["thickness"].item() / names["TRUE_FILTER_MM"] - 1) < 0.03


def test_the_network_learns_poses():
    names = run("learn_poses")
    assert names["error_after"] < 0.3 * names["error_before"]


def test_the_users_prior_beats_none():
    errors = run("own_prior")["errors"]
    assert errors["with the prior"] < 0.7 * errors["with none"]
