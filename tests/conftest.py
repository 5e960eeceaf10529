"""Fixtures for tests that use the command as a user does. RAYFIT names another build of it."""

import os
import re
import subprocess
from pathlib import Path

# The tests already fill the cores, and the idle threads of NumPy's BLAS would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
import scenes
from command import ROOT, Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def fit(folder):
    """A folder with a small registration job; `fit.truth` is its answer."""
    folder.truth = scenes.write_registration(folder, seed=1, size=32)
    return folder


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RAYFIT_DATA"):
        pytest.skip("RAYFIT_DATA does not name the folder of real data")
    return Path(os.environ["RAYFIT_DATA"])


@pytest.fixture(scope="session")
def book_digest():
    """The function that the book gives to its readers."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "book" / "src" / "files.md").read_text(), re.S)[1], names)
    return names["digest"]


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The manual and the examples of 0.1.0, from the history."""
    words = ["git", "archive", "08dd4e3", "book/src", "configs", "examples"]
    archive = subprocess.run(words, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history of 0.1.0")
    place = tmp_path_factory.mktemp("first_release")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=place, check=True)
    return place
