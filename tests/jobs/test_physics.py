"""`project` with a spectrum, blur, several rays and scatter, against NIST's tables, closed forms and SciPy."""

import json
import shutil

import numpy as np
import pytest
from scipy import ndimage
from test_memory import measure, planned
from test_ranks import assert_equal_on
from test_slabs import tightest

KEV = np.array([20.0, 30, 40, 60, 80, 100])
PHOTONS = np.array([1.0, 4, 6, 5, 3, 1])
SPECTRUM = {"energies_kev": list(KEV), "weights": list(PHOTONS), "reference_kev": 60}
# Per mm, from Hubbell and Seltzer, NISTIR 5632.
WATER = np.array([0.8096, 0.3756, 0.2683, 0.2059, 0.1837, 0.1707]) / 10
ALUMINIUM = np.array([3.441, 1.128, 0.5685, 0.2778, 0.2018, 0.1704]) * 0.2699
MATERIALS = [{"name": "Al", "density": 2.699}, {"name": "Water, Liquid"}]
THICKNESS = 40


def write_layers(folder, values, physics, **keys):
    """Pixel (row, column) looks through THICKNESS mm that hold values[row, column]. Pixels are 1 mm wide."""
    rows, columns = np.shape(values)
    voxels = np.repeat(np.asarray(values, "f4")[:, None], 2, axis=1)
    folder.put("volume.h5", "volume/data", voxels, {"spacing": [1, THICKNESS / 2, 1]})
    geometry = {"beam": "parallel", "rows": rows, "columns": columns, "vectors": [[0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]]}
    folder.write_job("project", volume={"file": "volume.h5"}, geometry=geometry, physics=physics, **keys)


def image(folder, **physics):
    folder.edit_job(physics=physics)
    folder.run("--no-report", "--threads", 1)
    return folder.read("exchange/data")[0].astype(float)


def transmissions(water, aluminium):
    """By energy, for these fractions of the thickness."""
    return np.exp(-THICKNESS * (np.multiply.outer(water, WATER) + np.multiply.outer(aluminium, ALUMINIUM)))


@pytest.mark.parametrize("detector", ["counting", "integrating"])
def test_mixtures_harden_the_beam(folder, detector):
    water, aluminium = np.array([[0, 0.3, 1, 0.6, 0, 0], [0, 0, 0, 0.4, 1, 1.5]])
    write_layers(folder, [water * WATER[3] + aluminium * ALUMINIUM[3]], {**SPECTRUM, "materials": MATERIALS})
    shares = PHOTONS * (KEV if detector == "integrating" else 1)
    truth = -np.log(transmissions(water, aluminium) @ shares / shares.sum())
    np.testing.assert_allclose(image(folder, detector=detector)[0], truth, rtol=1e-3, atol=1e-15)


def test_hounsfield_units_are_water_and_bone(folder):
    # By SpekPy's copy of NIST's tables, ICRP's cortical bone has 0.3102 cm^2/g at 60 keV and 1.280 at 30.
    write_layers(folder, [[-3024, -500, 0, 1000 * (1.85 * 0.3102 / 0.2059 - 1)]], {"energies_kev": [30]})
    folder.edit_job(volume={"units": "hounsfield"})
    np.testing.assert_allclose(image(folder)[0] / THICKNESS, [0, WATER[1] / 2, WATER[1], 0.185 * 1.280], rtol=1e-3)
    stored = json.loads(folder.read("job"))
    assert [material["density"] for material in stored["physics"]["materials"]] == [1, 1.85]
    digest = folder.run()["digest"]
    (folder / "job.json").write_text(json.dumps(stored))
    assert folder.run()["digest"] == digest


def test_a_spectrum_file_is_read_filtered_and_pinned(folder):
    """SpekPy's third column is the part of the second that is in characteristic lines."""
    header = "Header Begin\nspekpy version: 2.5.4\nFiltration: [('Al', 1)] [mm]; \n[keV], [Photons keV^-1 cm^-2]"
    table = np.transpose([[0.75, *KEV], [0, *1e5 * PHOTONS], np.arange(7)])
    np.savetxt(folder / "tube.spk", table, "%.8e", ";", header=header)
    write_layers(folder, [[WATER[3]]], {"spectrum_file": "tube.spk", "reference_kev": 60})
    shares = PHOTONS * np.exp(-2 * ALUMINIUM)
    found = image(folder, filters=[{"name": "Al", "thickness": 2}])
    np.testing.assert_allclose(found, -np.log(transmissions(1, 0) @ shares / shares.sum()), rtol=1e-3)

    folder.edit_job(physics={"digest": json.loads(folder.read("job"))["physics"]["digest"]})
    for line, words in [("9;1;0", "physics.digest"), ("9;-1;0", "line 5: the photons are -1"), ("9e3;1;0", "800 keV")]:
        (folder / "tube.spk").write_text(f"#\n#\n7;1;0\n8;1;0\n{line}\n")
        folder.refuses("tube.spk", words)


@pytest.mark.parametrize(("kvp", "aluminium", "depths"), [(50, 1, [0.785, 4.277]), (120, 2.5, [0.262, 1.811])])
def test_a_tube_is_as_hard_as_spekpy_says(folder, kvp, aluminium, depths):
    """The depths are those that SpekPy 2.5.4 gives for the photons behind 2 and 20 mm of aluminium."""
    write_layers(folder, [np.array([2, 20]) / THICKNESS * ALUMINIUM[3]], {"materials": MATERIALS[:1]})
    found = image(folder, kvp=kvp, filters=[{"name": "Al", "thickness": aluminium}], reference_kev=60)
    np.testing.assert_allclose(found[0], depths, rtol=0.05)


@pytest.mark.parametrize("detector", ["counting", "integrating"])
def test_noise_has_the_mean_and_the_variance_of_its_photons(folder, detector):
    physics = {**SPECTRUM, "materials": MATERIALS, "detector": detector}
    write_layers(folder, np.full((150, 200), ALUMINIUM[3]), physics, simulate={"photons": 2000})
    gains = KEV / np.average(KEV, weights=PHOTONS) if detector == "integrating" else np.ones(6)
    arriving = 2000 * PHOTONS / PHOTONS.sum() * transmissions(0, 1)
    counts = image(folder)
    assert folder.read("exchange/data").dtype == ("f4" if detector == "integrating" else "u4")
    assert counts.mean() == pytest.approx(arriving @ gains, rel=5e-3)
    assert counts.var() == pytest.approx(arriving @ gains**2, rel=0.03)

    # Counted photons stay independent. Light that spreads shares its noise among neighbours.
    blurred = image(folder, blur=1)
    spread = detector == "integrating"
    assert blurred.var() / counts.var() == pytest.approx(1 / (4 * np.pi) if spread else 1, rel=0.08)
    correlation = np.corrcoef(blurred[:, 1:].ravel(), blurred[:, :-1].ravel())[0, 1]
    assert correlation == pytest.approx(np.exp(-1 / 4) if spread else 0, abs=0.02)


def test_blur_and_scatter_are_the_convolutions_of_scipy(folder):
    write_layers(folder, np.random.default_rng(0).uniform(0, 0.1, (26, 37)), {})
    folder.edit_job(geometry={"rows": 13, "vectors": [[0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 2]]})
    depth = image(folder)
    primary = np.exp(-depth)
    signal = primary + 0.4 * ndimage.gaussian_filter(primary * depth, (6, 12), mode="constant")
    np.testing.assert_allclose(np.exp(-image(folder, scatter={"amplitude": 0.4, "sigma": 12})), signal, rtol=1e-6)
    blurred = ndimage.gaussian_filter(signal, (1.25, 2.5), mode="reflect")
    np.testing.assert_allclose(np.exp(-image(folder, blur=2.5)), blurred, rtol=1e-6)


@pytest.mark.parametrize("detector", ["flat", "curved"])
def test_rays_average_the_transmissions_of_smaller_pixels(folder, detector):
    geometry = {"beam": "cone", "detector": detector, "source_to_axis": 200, "source_to_detector": 300}
    fine = {**geometry, "rows": 18, "columns": 21, "pixel": 10, "angles_deg": [20]}
    folder.write_job("project", volume={"phantom": 16}, geometry=fine, physics=SPECTRUM)
    truth = -np.log(np.exp(-image(folder)).reshape(6, 3, 7, 3).mean((1, 3)))
    folder.edit_job(geometry={"rows": 6, "columns": 7, "pixel": 30})
    np.testing.assert_allclose(image(folder, rays=3), truth, atol=1e-5)


ALL_STAGES = {"rays": 2, "blur": 1, "scatter": {"amplitude": 0.2, "sigma": 9}, "detector": "integrating"}


def write_scan(folder, beam, shape, **physics):
    folder.put("volume.h5", "volume/data", np.random.default_rng(0).random(shape, "f4") * 0.08, {"spacing": 0.5})
    distances = {"source_to_axis": 400, "source_to_detector": 440} if beam == "cone" else {}
    geometry = {"beam": beam, "rows": 24, "columns": 19, "pixel": 1, "angles_deg": [0, 50, 100], **distances}
    keys = {"volume": {"file": "volume.h5"}, "geometry": geometry, "simulate": {"photons": 500}}
    folder.write_job("project", physics={**SPECTRUM, **physics}, **keys)


@pytest.mark.plain_build
@pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
@pytest.mark.parametrize("physics", [{}, ALL_STAGES], ids=["bands", "views"])
def test_ranks_write_the_same_file(folder, physics):
    write_scan(folder, "cone", (48, 20, 20), **physics)
    assert_equal_on(folder, [2], "--threads", 1)


@pytest.mark.plain_build
@pytest.mark.parametrize(("beam", "physics"), [("parallel", {}), ("cone", ALL_STAGES)])
def test_a_volume_on_disk_gives_the_same_file(folder, beam, physics):
    write_scan(folder, beam, (48, 120, 120), **physics)
    whole = folder.run("--no-report")
    parts = folder.run(*tightest(folder, "--no-report"))
    assert parts["scratch_bytes"] > 0 and parts["digest"] == whole["digest"]


@pytest.mark.plain_build
def test_the_plan_counts_the_materials_and_the_images(folder):
    write_scan(folder, "cone", (2, 2, 2), **{**ALL_STAGES, "rays": 1, "energies_kev": [50], "weights": [1]})
    folder.put("volume.h5", "volume/data", np.zeros((100, 200, 200), "f4"))
    folder.edit_job(geometry={"rows": 500, "columns": 600, "pixel": 8})
    plan = planned(folder, "--no-report")
    assert 0.7 * plan < measure(folder, "run", "--no-report")[0] < plan


@pytest.mark.parametrize(
    ("physics", "words"),
    [
        ({"materials": [{"name": "water"}]}, ['materials[0]: the material "water" is unknown', '"Water, Liquid"']),
        ({"materials": [{"name": "SiO2"}]}, ['no density for "SiO2"']),
        ({"materials": [{"name": "Al"}, {"name": "Al"}]}, ["cannot tell them apart"]),
        ({"materials": []}, ["from 1 to 8"]),
        ({"weights": [1, 1, -1, 1, 1, 1]}, ['"physics.weights"[2] is -1']),
        ({"weights": [0] * 6}, ["all zero"]),
        ({"weights": [1]}, ["one for each of the 6"]),
        ({"weights": None}, ['"physics.weights" is missing']),
        ({"energies_kev": list(KEV * 10)}, ['"physics.energies_kev"[5] is 1000', "1 to 800 keV"]),
        ({"energies_kev": list(KEV / 1000)}, ['"physics.energies_kev"[0] is 0.02']),
        ({"reference_kev": None}, ['"physics.reference_kev" is missing']),
        ({"kvp": 80}, ["exclude each other"]),
        ({"kvp": 80, "energies_kev": None, "weights": None}, ['needs "physics.filters"']),
        ({"filters": [{"name": "Pb", "thickness": 1000}]}, ["stops the whole beam"]),
        ({"energies_kev": None, "weights": None}, ["no meaning without a spectrum"]),
        ({"blur": 101}, ["at most 100 pixels"]),
    ],
)
def test_bad_physics_is_refused_with_its_cause(folder, physics, words):
    write_layers(folder, [[0.02]], SPECTRUM)
    folder.edit_job(physics=physics)
    folder.refuses("job.json", *words)


def test_a_signal_that_overflows_is_no_result(folder):
    write_layers(folder, [[0, -1000]], SPECTRUM)
    folder.edit_job(volume={"units": "per_mm"})
    folder.refuses("view 0 is not finite", "volume.units")
