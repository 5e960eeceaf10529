"""What is wrong with the images is left out, and nothing of the object is."""

import numpy as np
import pytest
import scenes
import solids
from scipy.spatial.transform import Rotation
from solids import PARALLEL, Solids

HALF = np.arange(90) * 2.0
GEOMETRY = {**PARALLEL, "angles_deg": HALF}


@pytest.mark.parametrize("method", ["fbp", "statistical"])
@pytest.mark.parametrize("axis", [32, 27.6])
def test_a_wire_on_the_axis_keeps_its_mass(folder, axis, method):
    thing = Solids.rods([(0, 0, 24, 0.01), (0.1, -0.15, 1.1, 0.3)])
    solids.write_job(folder, solids.parallel_scan(thing, HALF, 65, axis=axis), GEOMETRY, method=method)
    assert not any(folder.run()["masked"].values())
    mass = (folder.read("volume/data")[0, 27:38, 27:38] - 0.01).sum()
    assert mass == pytest.approx(0.3 * np.pi * 1.1**2, rel=0.05)


def test_a_tube_about_the_axis_stays_and_a_stripe_goes(folder):
    depth = solids.parallel_scan(Solids.rods([(0, 0, 20.5, 0.2), (0, 0, 20, -0.2)]), HALF)
    solids.write_job(folder, depth, GEOMETRY)
    assert not any(folder.run()["masked"].values())
    depth[:, 0, 40] += 0.3
    solids.write_job(folder, depth, GEOMETRY)
    assert folder.run()["masked"]["striped"] == 90


def test_a_pixel_with_a_bent_response_is_a_stripe(folder):
    depth = solids.parallel_scan(Solids.rods([(0, 0, 28, 0.005), (0, 14, 10, 0.05)]), 2 * HALF)
    depth[:, 0, 42] = 2.5 * depth[:, 0, 42] - 0.9
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": 2 * HALF, "axis_column": 31.5}, 1e6)
    assert folder.run()["masked"]["striped"] == 90


@pytest.mark.parametrize("seed", range(4))
def test_few_coarse_views_have_nothing_masked_and_their_order_changes_nothing(folder, seed):
    angles = np.arange(20) * 9.0
    depth = Solids.pebble(seed, 13, 40).integrals(scenes.circle(angles, "parallel", 1), "parallel", 28, 28)
    solids.write_job(folder, depth + 0.05, {**PARALLEL, "angles_deg": angles})
    assert not any(folder.run()["masked"].values())
    volume, order = folder.read("volume/data"), np.random.default_rng(seed).permutation(20)
    folder.put("views.h5", "exchange/data", folder.read("exchange/data", "views.h5")[order])
    folder.edit_job(geometry={"angles_deg": angles[order].tolist()})
    folder.run()
    np.testing.assert_array_equal(folder.read("volume/data"), volume)


def test_a_pore_stays_and_a_zinger_as_deep_goes(folder):
    thing = Solids([[0, 0, 0], [6, 3, 0]], [np.diag([1 / 12, 1 / 12, 1e-6]), np.eye(3) / 0.7], [0.04, -0.2])
    depth = thing.integrals(scenes.circle(HALF[::2], "parallel", 1), "parallel", 7, 32)
    depth[20, 1, 15] -= 0.28
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": HALF[::2]})
    assert {name: count for name, count in folder.run()["masked"].items() if count} == {"bright": 1}


def test_a_zinger_of_two_pixels_is_found_in_a_single_row(folder):
    angles = np.arange(180.0)
    depth = solids.parallel_scan(Solids.core(1, 27), angles)
    depth[50, 0, 20:22] -= 0.8
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": angles})
    assert folder.run()["masked"]["bright"] == 2


def test_gaps_between_grains_as_fine_as_the_pixels_are_no_zingers(folder):
    rng, angles = np.random.default_rng(1), HALF[::4]
    grains = Solids(rng.uniform(-16, 16, (900, 3)), np.eye(3) / rng.uniform(0.8, 1.6, (900, 1, 1)), [0.1] * 900)
    depth = grains.integrals(scenes.circle(angles, "parallel", 1), "parallel", 32, 48)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": angles})
    assert folder.run()["masked"]["bright"] == 0


@pytest.mark.parametrize("method", ["fbp", "statistical"])
def test_views_with_no_beam_are_left_out_and_named(folder, method):
    thing, rng = Solids.core(1, 27), np.random.default_rng(1)
    solids.write_job(folder, solids.parallel_scan(thing, HALF), GEOMETRY, method=method)
    counts = folder.read("exchange/data", "views.h5") + rng.poisson(100, (90, 1, 64))
    folder.put("views.h5", "exchange/data", counts)
    folder.put("views.h5", "exchange/data_white", np.full((1, 1, 64), 20_100))
    folder.put("views.h5", "exchange/data_dark", rng.poisson(100, (8, 1, 64)))
    assert folder.run()["blank_views"] == []
    clean = solids.error(folder, thing, 30)
    counts[[0, 40, 41]] = rng.poisson(100, (3, 1, 64))
    folder.put("views.h5", "exchange/data", counts)
    assert "views 0, 40, 41" in folder.call("run", "job.json").stderr
    assert solids.error(folder, thing, 30) < 1.15 * clean
    folder.edit_job(observations={"every": 2})
    assert folder.run()["blank_views"] == [0, 40]


def test_fbp_does_not_take_a_masked_view_for_air(folder):
    thing, mask = Solids.core(1, 27), np.ones((90, 1, 64), "u1")
    mask[::3] = 0
    solids.write_job(folder, solids.parallel_scan(thing, HALF), GEOMETRY)
    folder.put("views.h5", "exchange/mask", mask)
    folder.run()
    assert solids.error(folder, thing, 30) < 0.1


@pytest.mark.parametrize("radius", [27, 70])
def test_line_integrals_at_any_scale_have_no_blank_views(folder, radius):
    depth = solids.parallel_scan(Solids.pebble(1, radius), HALF) + np.random.default_rng(0).normal(0, 0.01, (90, 1, 64))
    folder.put("views.h5", "exchange/data", 3000 * depth, {"kind": "line_integral"})
    geometry = {**PARALLEL, "angles_deg": HALF.tolist()}
    folder.write_job("reconstruct", observations={"file": "views.h5"}, geometry=geometry, fit={"method": "fbp"})
    assert folder.run()["blank_views"] == []


def test_a_negative_grain_is_no_zinger(folder):
    thing = Solids([[0, 0, 0], [6, 3, 0]], [np.eye(3) / 14, np.eye(3) / 1.5], [0.002, -0.1])
    depth = thing.integrals(scenes.circle(HALF[::2], "parallel", 1), "parallel", 32, 32)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": HALF[::2]}, 1e6)
    assert not any(folder.run()["masked"].values())


def test_a_plate_seen_edge_on_is_dark_but_not_blank(folder):
    plate = Solids([[0, 0, 0]], [np.diag([1 / 300, 1 / 45, 1e-6])], [0.01])
    solids.write_job(folder, solids.parallel_scan(plate, HALF), GEOMETRY, 1e6)
    assert folder.run()["blank_views"] == []


def test_a_laminography_plate_is_not_taken_for_air(folder):
    tilted = Rotation.from_euler("x", 30, degrees=True).apply(scenes.circle([0], "parallel", 1).reshape(4, 3))
    vectors = np.array([Rotation.from_euler("z", a, degrees=True).apply(tilted).ravel() for a in HALF[::4] * 2])
    depth = Solids.pebble(1, 3, 4).integrals(vectors, "parallel", 20, 20) + 0.16 / np.sin(np.radians(30))
    solids.write_job(folder, depth, {"beam": "parallel", "vectors": vectors}, method="statistical")
    assert folder.run()["air"] == 0
    assert folder.read("volume/data").sum(0)[2:5, 2:5].mean() > 0.12
