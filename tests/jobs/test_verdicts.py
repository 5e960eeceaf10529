"""A scan that contradicts its geometry is no success, the message says what would fit, and a sound one passes."""

import json
import re
import subprocess

import numpy as np
import pytest
import scenes
import solids
import tifffile
from solids import PARALLEL, Solids

HALF, FULL = np.arange(90) * 2.0, np.arange(90) * 4.0
CORE = Solids.core(1, 27)
DEPTH = solids.parallel_scan(CORE, HALF)
CONE = {"beam": "cone", "pixel": 1.5, "source_to_axis": 200, "source_to_detector": 300}


def advice(folder, reason="poor_fit"):
    summary = folder.run("--no-report", status=1)
    assert summary["stop_reason"] == reason and not summary["converged"]
    return summary["advice"]


def number_in(text):
    return float(re.search(r"\d+(\.\d+)?", text)[0])


@pytest.mark.parametrize("method", ["fbp", "statistical"])
def test_a_wrong_axis_is_named_and_the_advice_works(folder, method):
    solids.write_job(folder, DEPTH, {**PARALLEL, "angles_deg": HALF, "axis_column": 33}, method=method)
    column = number_in(advice(folder))
    assert abs(column - 31.5) < 0.1 and solids.error(folder, CORE) > 0.2
    folder.edit_job(geometry={"axis_column": column})
    assert folder.run()["advice"] is None and solids.error(folder, CORE) < 0.1


def test_a_slightly_wrong_axis_on_a_wide_detector_is_only_named(folder):
    depth = solids.parallel_scan(Solids.core(1, 200), FULL, 480)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": FULL, "axis_column": 240.3}, volume={"size": [8, 8, 1]})
    assert abs(number_in(folder.run()["advice"]) - 239.5) < 0.05


def test_the_log_and_the_report_give_the_advice_in_whole_columns(folder):
    solids.write_job(folder, DEPTH.repeat(2, 1), {**PARALLEL, "angles_deg": HALF, "axis_column": 35})
    folder.edit_job(observations={"bin": 2, "crop": [0, 2, 2, 60]})
    log = folder.call("run", "job.json", status=1).stderr
    assert abs(float(re.search(r"axis on column ([\d.]+);", log)[1]) - 31.5) < 0.15
    assert "fits better with the axis on column" in (folder / "result.html").read_text()


@pytest.mark.parametrize("factor", [2, 0.5, 0.9, 1.1])
def test_scaled_angles_get_their_factor(folder, factor):
    depth = solids.parallel_scan(Solids.pebble(2, 27), HALF)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": factor * HALF, "axis_column": 31.5})
    assert number_in(advice(folder)) == pytest.approx(1 / factor, rel=0.02)


@pytest.mark.parametrize("first", [0, -135])
def test_half_a_turn_of_a_round_sample_is_not_taken_for_a_full_one(folder, first):
    angles = np.arange(120) * 1.5
    depth = solids.parallel_scan(Solids.core(24, 27), angles)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": first + 2 * angles})
    assert number_in(advice(folder)) == pytest.approx(0.5, rel=0.04)


def test_radians_are_named(folder):
    solids.write_job(folder, DEPTH, {**PARALLEL, "angles_deg": np.radians(HALF)})
    assert "as radians" in advice(folder)


@pytest.mark.parametrize(("radius", "step"), [(27, 1), (27, 5), (70, 1)], ids=["many", "few", "interior"])
@pytest.mark.parametrize("what", ["angles", "images"])
def test_shuffled_views(folder, what, radius, step):
    angles, order = HALF[::step], np.random.default_rng(0).permutation(90 // step)
    depth = solids.parallel_scan(Solids.pebble(3, radius), angles)
    depth, angles = (depth, angles[order]) if what == "angles" else (depth[order], angles)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": angles})
    assert ("order" if what == "angles" or step == 1 else "no volume explains") in advice(folder)


@pytest.mark.parametrize(("radius", "angles"), [(27, FULL), (27, np.arange(80) * 2.6), (60, FULL)])
def test_a_cone_scan_that_turns_the_other_way(folder, radius, angles):
    depth = Solids.core(4, radius).integrals(scenes.circle(angles, "cone", 1.5, 200, 300), "cone", 1, 64, 3)
    solids.write_job(folder, depth, {**CONE, "angles_deg": -angles})
    assert "other direction" in advice(folder)
    folder.edit_job(geometry={"angles_deg": angles.tolist()})
    folder.run()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fan_that_is_taken_as_parallel(folder, sign):
    depth = Solids.core(4, 27).integrals(scenes.circle(sign * FULL, "cone", 1.5, 200, 300), "cone", 1, 64, 3)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": FULL})
    assert "a fan or a cone" in advice(folder)


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_transposed_images(folder, beam):
    geometry, angles = PARALLEL if beam == "parallel" else CONE, FULL[::3]
    depth = Solids.pebble(5, 14).integrals(scenes.circle(angles, beam, geometry["pixel"], 200, 300), beam, 32, 32)
    solids.write_job(folder, depth.swapaxes(1, 2), {**geometry, "angles_deg": angles})
    assert "transpose" in advice(folder)


@pytest.mark.parametrize("method", ["fbp", "statistical"])
def test_equal_angles_and_no_beam(folder, method):
    solids.write_job(folder, DEPTH[::5], {**PARALLEL, "angles_deg": 0 * HALF[::5]}, method=method)
    assert "span only 0 degrees" in advice(folder, "undetermined")
    solids.write_job(folder, DEPTH[::5] + 99, {**PARALLEL, "angles_deg": HALF[::5]}, method=method)
    assert "no beam" in advice(folder, "blank_images")


def test_views_off_a_circle_are_judged_by_the_fits_residuals(folder):
    vectors = scenes.circle(np.arange(48) * 22.0, "cone", 1.5, 100, 150)
    vectors[:, [2, 5]] += np.linspace(-10, 10, 48)[:, None]
    depth = Solids.pebble(6, 9).integrals(vectors, "cone", 8, 24)
    solids.write_job(folder, depth, {"beam": "cone", "vectors": vectors}, method="statistical")
    assert folder.run()["unexplained"] < 0.01
    folder.edit_job(geometry={"vectors": np.random.default_rng(0).permutation(vectors).tolist()})
    assert "no volume explains" in advice(folder)


def test_a_failed_line_search_is_not_convergence(folder):
    """Transmissions of up to 10^14 put the loss so far above its slope that no step can be seen to lower it."""
    folder.put("views.h5", "exchange/data", np.exp(20 * DEPTH[::5]), {"kind": "transmission"})
    geometry = {**PARALLEL, "angles_deg": HALF[::5].tolist(), "axis_column": 31.5}
    folder.write_job("reconstruct", observations={"file": "views.h5"}, geometry=geometry)
    assert folder.run(status=1)["stop_reason"] == "stalled"


SOUND = {
    "few views": (CORE, HALF[::6], 2e4),
    "few photons": (CORE, HALF, 100),
    "interior": (Solids.core(7, 80, 60), HALF, 2e4),
    "limited angle": (Solids.pebble(8, 27), HALF[:45], 1e6),
    "mirror plane along the middle view": (
        Solids.rods([(0, 0, 25, 0.02), (-12, 8, 4, 0.03), (12, 8, 4, 0.03), (0, -14, 3, 0.04)]),
        np.linspace(-60, 60, 61),
        1e6,
    ),
    "fourfold": (Solids.rods([(x, y, 5, 0.05) for x in (-15, 15) for y in (-15, 15)]), FULL[::2], 1e6),
    "round": (Solids.rods([(0, 0, 25, 0.02)]), FULL, 1e6),
    "two turns": (CORE, np.arange(90) * 8.1, 2e4),
    "golden angle": (Solids.pebble(8, 27), np.arange(200) * 137.50776, 2e4),
    "one photon": (CORE, np.arange(720) / 4, 1),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_scans_succeed_with_nothing_masked_and_the_axis_in_the_middle(folder, name):
    thing, angles, photons = SOUND[name]
    solids.write_job(folder, solids.parallel_scan(thing, angles), {**PARALLEL, "angles_deg": angles}, photons)
    summary = folder.run("--no-report")
    assert not any(summary["masked"].values()) and summary["axis_column"] == 31.5


def test_masked_rows_change_neither_the_axis_nor_the_verdict(folder):
    depth, mask = solids.parallel_scan(Solids.pebble(2, 24), HALF, rows=8, axis=35), np.ones((8, 64), "u1")
    mask[[0, 4, 7]] = 0
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": HALF})
    folder.put("views.h5", "exchange/mask", mask)
    assert abs(folder.run()["axis_column"] - 35) < 0.05
    folder.edit_job(geometry={"angles_deg": (1.15 * HALF).tolist()})
    assert "multiplied" in advice(folder)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_small_object_is_judged_too(folder, noise):
    bead = Solids([[9, 4, 0]], [np.eye(3) / 2], [0.3])
    depth = bead.integrals(scenes.circle(FULL[::2], "parallel", 1, offset=4), "parallel", 48, 48)
    depth += np.random.default_rng(0).normal(0, noise, depth.shape)
    folder.put("views.h5", "exchange/data", depth, {"kind": "line_integral"})
    geometry = {**PARALLEL, "angles_deg": FULL[::2].tolist()}
    folder.write_job("reconstruct", observations={"file": "views.h5"}, geometry=geometry, fit={"method": "fbp"})
    assert abs(folder.run()["axis_column"] - 27.5) < 0.1


def test_a_full_turn_that_is_said_to_be_longer(folder):
    solids.write_job(folder, solids.parallel_scan(Solids.pebble(2, 27), FULL), {**PARALLEL, "angles_deg": 1.06 * FULL})
    assert number_in(advice(folder)) == pytest.approx(1 / 1.06, rel=0.01)


def test_a_parallel_helix_is_no_circle(folder):
    vectors, thing = scenes.circle(np.arange(96) * 11.0, "parallel", 1), Solids.pebble(6, 9)
    vectors[:, 5] += np.linspace(-10, 10, 96)
    solids.write_job(folder, thing.integrals(vectors, "parallel", 8, 24), {"beam": "parallel", "vectors": vectors})
    folder.refuses("travel 20 mm", "statistical")
    folder.edit_job(fit={"method": None})
    folder.run()
    assert solids.error(folder, thing) < 0.2


def test_a_scanners_small_faults_are_no_misfit(folder):
    """Hardening, rings, a fading beam that drifts up and down, and a twentieth of a pixel of jitter."""
    rng, vectors = np.random.default_rng(0), scenes.circle(HALF, "parallel", 1)
    vectors[:, 3:6] += rng.normal(0, 0.05, (90, 1)) * vectors[:, 6:9]
    depth = CORE.integrals(vectors, "parallel", 1, 64, 3).repeat(16, 1)
    depth = depth - 0.1 * depth**2 + rng.normal(0, 0.003, (16, 64)) + np.linspace(0, 0.1, 90)[:, None, None]
    depth += 0.05 * np.sin(np.arange(16) / 2 + HALF[:, None] / 20)[..., None]
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": HALF, "axis_column": 31.6})
    folder.run("--no-report")


@pytest.mark.parametrize(
    ("radius", "angles", "axis", "tolerance"),
    [
        (14, HALF, 46.3, 0.05),
        (22, HALF[::6], 27.2, 0.1),
        (45, FULL, 54.4, 0.1),
        (45, FULL, 9.7, 0.1),
        (70, HALF, 36.6, 0.5),
    ],
    ids=["far", "few views", "half acquisition", "the other half", "interior"],
)
def test_an_unstated_axis_is_found(folder, radius, angles, axis, tolerance):
    depth = solids.parallel_scan(Solids.core(9, radius, 60), angles, axis=axis)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": angles}, 1e5)
    found = folder.run("--no-report")
    assert abs(found["axis_column"] - axis) < tolerance
    (folder / "again.json").write_bytes(folder.read("job"))
    assert folder.summary("run", "again.json", "--out", "again.h5", "--no-report")["digest"] == found["digest"]


def test_a_fans_axis_is_found_in_a_crop_that_leaves_the_middle_out(folder):
    vectors = scenes.circle(FULL, "cone", 1.5, 200, 300, offset=38.4)
    thing = Solids.core(10, 16)
    solids.write_job(folder, thing.integrals(vectors, "cone", 1, 128, 3), {**CONE, "angles_deg": FULL})
    folder.edit_job(observations={"crop": [0, 1, 80, 48]})
    assert abs(folder.run()["axis_column"] - (63.5 + 38.4)) < 0.05 and solids.error(folder, thing, 20) < 0.12


@pytest.mark.plain_build
@pytest.mark.parametrize("seed", range(3))
def test_a_refined_axis_of_an_interior_scan_is_right_or_no_success(folder, seed):
    angles = np.arange(120) * 1.5
    depth = solids.parallel_scan(Solids.core(seed, 140, 150), angles, 96, axis=49.3)
    solids.write_job(folder, depth, {**PARALLEL, "angles_deg": angles}, 1e6)
    folder.edit_job(fit={"refine": ["axis"]})
    done = subprocess.run([folder.command, "run", "job.json", "--json"], cwd=folder.path, capture_output=True)
    summary = json.loads(done.stdout)
    assert abs((number_in(summary["advice"]) if done.returncode else summary["axis_column"]) - 49.3) < 1.5


def test_an_axis_that_does_not_show_is_said_so(folder):
    solids.write_job(folder, 0 * DEPTH, {**PARALLEL, "angles_deg": HALF})
    assert "do not show where the axis is" in folder.call("run", "job.json").stderr


def test_signed_line_integrals_keep_their_negative_part(folder):
    thing = Solids.rods([(0, 0, 25, 0.01), (8, 3, 7, -0.03), (-10, -6, 5, 0.02)])
    depth = solids.parallel_scan(thing, HALF[::2]) + np.random.default_rng(0).normal(0, 0.005, (45, 1, 64))
    folder.put("views.h5", "exchange/data", depth, {"kind": "line_integral"})
    geometry = {**PARALLEL, "angles_deg": HALF[::2].tolist()}
    folder.write_job("reconstruct", observations={"file": "views.h5"}, geometry=geometry)
    assert "negative attenuation" in folder.call("run", "job.json").stderr
    assert solids.error(folder, thing) < 0.08


@pytest.mark.plain_build
@pytest.mark.parametrize("name", ["tooth", "dendrites", "casting", "disc", "pin", "neutron", "tube"])
def test_measured_scans_succeed_and_a_wrong_axis_does_not(folder, data, name):
    scans, pin = data / "scans", data / "scans" / "pin"
    tifffile.imwrite(
        folder / "neutron.tif", tifffile.imread(scans / "neutron_rods.tif")[:, None], photometric="minisblack"
    )
    fan = {"beam": "cone", "pixel": 1, "source_to_axis": 8696, "source_to_detector": 8696}
    observations, geometry, axis, tolerance = {
        "tooth": ({"file": f"{scans}/tooth.h5"}, PARALLEL, 296, 0.4),
        "dendrites": ({"file": f"{scans}/dendrites.h5"}, PARALLEL, 628.5, 1.01),
        "casting": ({"file": f"{scans}/casting.h5"}, fan, 689.5, 0.5),
        "disc": ({"file": f"{scans}/htc2022_ta.h5"}, {}, 279.35, 0.2),
        "pin": (
            {"file": f"{pin}/tiffs", "flats": f"{pin}/flat_00001.tiff", "darks": f"{pin}/dark_00001.tiff"},
            {**PARALLEL, "angles_file": f"{pin}/angles.txt", "angles_line": 11},
            85.8,
            0.2,
        ),
        "neutron": (
            {"file": "neutron.tif", "kind": "transmission"},
            {**PARALLEL, "angles_deg": np.linspace(0, 360, 459).tolist()},
            244.88,  # where opposite views match best, by NumPy; Algotom has 245.75
            0.4,
        ),
        "tube": (
            {"file": f"{scans}/mm.nxs", "dataset": "/entry1/stxm_entry/data/data", "kind": "transmission"},
            PARALLEL,
            44.8,
            2,
        ),
    }[name]
    keys = {"observations": observations, "fit": {"method": "fbp"}, "volume": {"size": [8, 8, 1]}}
    folder.write_job("reconstruct", geometry=geometry, **keys)
    assert abs(folder.run("--no-report")["axis_column"] - axis) < tolerance
    folder.edit_job(geometry={"axis_column": axis})
    folder.run("--no-report")
    folder.edit_job(geometry={"axis_column": axis + 12})
    assert abs(number_in(advice(folder)) - axis) < max(2 * tolerance, 1)


def test_a_curved_detectors_axis_and_direction(folder):
    """Each pixel is simulated as a view of its own, on an arc of 48 degrees."""
    vectors = scenes.circle(FULL, "cone", 1.5, 80, 120)
    source, centre, u, v = vectors.reshape(-1, 4, 1, 3).swapaxes(0, 1)
    turns = ((np.arange(67) - 36.5) * 1.5 / 120)[:, None]
    pixels = source + np.cos(turns) * (centre - source) + np.sin(turns) * u * 120 / 1.5
    rays = np.stack(np.broadcast_arrays(source, pixels, u, v), axis=2)
    depth = Solids.core(4, 27).integrals(rays, "cone", 1, 1, 3).reshape(len(FULL), 1, 67)
    geometry = {**CONE, "detector": "curved", "source_to_axis": 80, "source_to_detector": 120, "angles_deg": FULL}

    solids.write_job(folder, depth, geometry, method="statistical")
    assert folder.run()["advice"] is None
    with folder.open("result.h5", "r") as file:
        assert file["geometry/vectors"].attrs["axis_column"] == pytest.approx(36.5, abs=0.1)
    spread = re.search(r'id="spread">(.*?)<', (folder / "result.html").read_text())[1]
    assert float(spread) < 2

    folder.edit_job(geometry={"axis_column": 38})
    assert number_in(advice(folder)) == pytest.approx(36.5, abs=0.1)
    folder.edit_job(geometry={"axis_column": 36.5, "angles_deg": (-FULL).tolist()})
    assert "other direction" in advice(folder)
