"""The commands of the tutorial and the guides run, and reach what the pages say."""

import csv

import numpy as np
import pictures
import pytest
import scenes
import tifffile
from command import RAYFIT, ROOT

pytestmark = pytest.mark.plain_build


def follow(page, folder):
    log = pictures.run_page(page, folder.path, RAYFIT)
    for name, (report, _) in pictures.PICTURES.get(page, {}).items():
        assert (folder / report).exists() and f"pictures/{name}.png" in (ROOT / f"book/src/{page}.md").read_text()
    return log


def median_between(image, inner, outer):
    radius = np.hypot(*(np.indices(image.shape) - (len(image) - 1) / 2))
    return np.median(image[(radius > inner) & (radius < outer)])


def test_the_tutorial(folder):
    follow("start", folder)
    with folder.open("geometry.h5", "r") as found:
        assert np.abs(found["geometry/vectors"].attrs["axis_column"] - 81.7) < 0.05


def test_a_synchrotron_scan(folder):
    assert "the axis was found on column 131." in follow("synchrotron", folder)
    image = tifffile.imread(folder / "synchrotron/slices.tif")[4]
    assert [median_between(image, r, r + 2) for r in range(10, 90, 2)] == pytest.approx([1.2] * 40, rel=0.06)


def test_a_laboratory_scan(folder):
    assert follow("laboratory", folder).count("the other direction") == 1
    image = folder.read("volume/data", "laboratory/result.h5")[6]
    assert median_between(image, 38, 42) == pytest.approx(median_between(image, 0, 20), rel=0.02)


def test_radiographs(folder):
    follow("register", folder)
    found = folder.read("pose/matrix", "radiographs/result.h5")
    assert scenes.corner_error(found, scenes.pose([6, -4, 9], [5, -3, 4])) < 0.2


def test_a_joint(folder):
    follow("joint", folder)
    with (folder / "joint/motion.csv").open() as file:
        flexion = [float(row["knee_angle1_deg"]) for row in csv.DictReader(file)]
    assert flexion == pytest.approx(range(0, 40, 4), abs=0.3)


def test_a_guard(folder):
    log = follow("guard", folder)
    assert log.count("equal, bit for bit") == 2 and log.count("exit status 1") == 2
    assert (folder / "guard/verify.xml").exists() and (folder / "guard/diff.html").exists()
