"""What a reconstruction finds of its scanner: gains, flux, hardening, phase contrast, and its alignment."""

import shutil

import numpy as np
import pytest
import scenes
import solids
from scipy import fft, ndimage
from test_ranks import assert_equal_on

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
METHODS = ["fbp", pytest.param("statistical", marks=pytest.mark.plain_build)]
COLUMNS, ANGLES = 96, np.arange(120) * 1.5
GEOMETRY = {**solids.PARALLEL, "angles_deg": ANGLES, "axis_column": 47.5}
CORE = solids.Solids.core(1, 34)
GAINS = np.random.default_rng(2).normal(0, 0.015, COLUMNS)


def scan_of(thing, rows=1):
    return solids.parallel_scan(thing, ANGLES, COLUMNS).repeat(rows, 1)


def error_of(folder, thing, depth, method, radius=30, **keys):
    solids.write_job(folder, depth, GEOMETRY, 1e5, method, **keys)
    folder.run("--no-report")
    return solids.error(folder, thing, radius)


def paths_in(folder):
    with folder.open("result.h5", "r") as file:
        return set(file.get("nuisance", {}))


@pytest.mark.parametrize("method", METHODS)
def test_a_clean_scan_is_left_alone(folder, method):
    error_of(folder, CORE, scan_of(CORE), method, objective={"nuisance": []})
    plain = folder.read("volume/data")
    error_of(folder, CORE, scan_of(CORE), method)
    assert not paths_in(folder) and np.array_equal(folder.read("volume/data"), plain)


@pytest.mark.parametrize("method", METHODS)
def test_rings_go_and_a_tube_about_the_axis_stays(folder, method):
    tube = solids.Solids.rods([(0, 0, 42, 0.04), (0, 0, 39, -0.04)])
    depth = scan_of(CORE) + scan_of(tube) + GAINS
    raw = error_of(folder, CORE, depth, method, objective={"nuisance": []})
    assert error_of(folder, CORE, depth, method) < 0.6 * raw
    wall = abs(np.hypot(*(np.indices((COLUMNS, COLUMNS)) - 47.5)) - 40.5) < 4
    assert folder.read("volume/data")[0][wall].sum() == pytest.approx(0.04 * np.pi * (42**2 - 39**2), rel=0.05)
    assert np.corrcoef(folder.read("nuisance/ring_offset")[0], GAINS)[0, 1] > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_a_fading_beam_is_followed(folder, method):
    fading = np.linspace(0, 0.2, len(ANGLES))
    steady = error_of(folder, CORE, scan_of(CORE), method, 46)
    assert error_of(folder, CORE, scan_of(CORE) + fading[:, None, None], method, 46) < 1.15 * steady
    misses = (folder.read("nuisance/flux") - fading) / folder.read("nuisance/flux_sigma")
    assert abs(folder.read("nuisance/flux") - fading).max() < 0.01 and np.sqrt(np.mean(misses**2)) < 2


@pytest.mark.plain_build
def test_noise_that_the_detector_has_blurred_gets_its_due_prior(folder):
    """The blur keeps the noise's power at the object's frequencies, and takes it from between neighbours."""
    noise = np.random.default_rng(3).normal(0, 0.1, scan_of(CORE).shape)
    white = error_of(folder, CORE, scan_of(CORE) + noise, "statistical", objective={"loss": "quasi_poisson"})
    blurred = ndimage.gaussian_filter1d(noise, 0.8)
    assert (
        error_of(folder, CORE, scan_of(CORE) + blurred, "statistical", objective={"loss": "quasi_poisson"})
        < 1.3 * white
    )


def test_rays_that_metal_has_starved_streak_less_than_in_a_plain_fbp(folder):
    depth = scan_of(CORE) + scan_of(solids.Solids.rods([(-20, 3, 4, 0.5), (21, -2, 4, 0.5)]))
    counts = np.random.default_rng(4).poisson(3000 * np.exp(-depth))
    far = abs(np.indices((COLUMNS, COLUMNS))[0] - 47.5) > 10

    def volume_of(images, **observations):
        folder.put("scan.h5", "exchange/data", images)
        folder.write_job(
            "reconstruct",
            observations={"file": "scan.h5", **observations},
            geometry={**GEOMETRY, "angles_deg": ANGLES.tolist()},
            fit={"method": "fbp"},
        )
        folder.run("--no-report")
        return folder.read("volume/data")[0][far]

    clean = volume_of(depth, kind="line_integral")
    plain = volume_of(-np.log(counts.clip(0.5) / 3000), kind="line_integral")
    assert np.std(volume_of(counts, photons=3000) - clean) < 0.9 * np.std(plain - clean)


def write_nexus_scan(folder, change, rows=4):
    """Two flats before the scan and two after it. The beam's profile tilts by `change` between them."""
    keys = np.array([1, 1, *[0] * len(ANGLES), 1, 1])
    beam = 1e5 * (1 + np.linspace(-0.5, 0.5, len(keys))[:, None, None] * change * np.cos(np.arange(COLUMNS) / 6))
    depth = np.pad(scan_of(CORE, rows), ((2, 2), (0, 0), (0, 0)))
    counts = np.random.default_rng(0).poisson(beam * np.exp(-depth)).astype("u4")
    folder.put("scan.nxs", "entry/instrument/detector/data", counts)
    folder.put("scan.nxs", "entry/instrument/detector/image_key", keys)
    geometry = {**GEOMETRY, "angles_deg": ANGLES.tolist()}
    folder.write_job("reconstruct", observations={"file": "scan.nxs"}, geometry=geometry, fit={"method": "fbp"})


def test_flats_before_and_after_are_interpolated(folder):
    write_nexus_scan(folder, 0)
    assert "interpolated" not in folder.call("run", "job.json", "--no-report").stderr
    steady = solids.error(folder, CORE, 46)
    write_nexus_scan(folder, 0.2)
    assert "interpolated" in folder.call("run", "job.json", "--no-report").stderr
    interpolated = solids.error(folder, CORE, 46)
    folder.edit_job(objective={"nuisance": []})
    folder.run("--no-report")
    assert interpolated - steady < 0.2 * (solids.error(folder, CORE, 46) - steady)


def test_counts_need_no_flats(folder):
    with_flats = error_of(folder, CORE, scan_of(CORE), "fbp", 46)
    folder.put("views.h5", "exchange/data_white", None)
    assert "brightest parts" in folder.call("run", "job.json", "--no-report").stderr
    assert solids.error(folder, CORE, 46) < 1.05 * with_flats
    folder.call("verify", "job.json")


CASTING = solids.Solids.rods([(1, -2, 38, 1), (12, 8, 6, -1), (-15, -5, 8, -1)])
SPECTRUM = {"energies_kev": [30, 40, 60, 80], "weights": [1, 2, 2, 1]}


def aluminium(kev):
    """Per mm, from NIST's table."""
    return {30: 1.128, 40: 0.5685, 60: 0.2778, 80: 0.2018}[kev] * 0.2699


def write_casting(folder, method, **keys):
    """Pixels of 0.4 mm."""
    weights = np.array(SPECTRUM["weights"]) / sum(SPECTRUM["weights"])
    paths = 0.4 * scan_of(CASTING)[..., None]
    depth = -np.log(np.exp(-paths * [aluminium(kev) for kev in SPECTRUM["energies_kev"]]) @ weights)
    solids.write_job(folder, depth, {**GEOMETRY, "pixel": 0.4}, 1e6, method, **keys)


def core_and_rim(folder):
    radius = np.hypot(*(np.indices((COLUMNS, COLUMNS)) - np.array([45.5, 48.5])[:, None, None]))
    volume = folder.read("volume/data")[0]
    return np.median(volume[radius < 6]), np.median(volume[abs(radius - 33) < 2])


@pytest.mark.parametrize("method", METHODS)
def test_a_known_spectrum_gives_the_attenuation_at_its_reference(folder, method):
    write_casting(folder, method, physics={**SPECTRUM, "materials": [{"name": "Al"}], "reference_kev": 60})
    folder.run("--no-report")
    assert core_and_rim(folder) == pytest.approx([aluminium(60)] * 2, rel=0.015)


@pytest.mark.parametrize("method", METHODS)
def test_cupping_is_named_and_hardening_removes_it(folder, method):
    write_casting(folder, method)
    assert '"hardening"' in folder.call("run", "job.json", "--no-report").stderr
    core, rim = core_and_rim(folder)
    assert rim > 1.08 * core
    folder.edit_job(objective={"nuisance": ["hardening"]})
    folder.run()
    core, rim = core_and_rim(folder)
    assert rim == pytest.approx(core, rel=0.015) and paths_in(folder) == {"hardening", "hardening_sigma"}
    assert "before, by FBP" in (folder / "result.html").read_text()


PHASE = {"energies_kev": [20], "propagation": 2e5, "delta_beta": 5000}


def write_fringes(folder, thing, rows, method="fbp"):
    """By the transport of intensity, with the Laplacian of the pixels' grid taken in the cosine basis."""
    contact = np.exp(-solids.parallel_scan(thing, ANGLES, COLUMNS, rows))
    down, across = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in contact.shape[1:])
    length_squared = 5000 * 1.23984e-6 / 20 * 2e5 / (4 * np.pi)
    image = fft.idctn(fft.dctn(contact, axes=(1, 2)) * (1 + length_squared * (down[:, None] + across)), axes=(1, 2))
    solids.write_job(folder, -np.log(image), GEOMETRY, 1e7, method, physics=PHASE, objective={"nuisance": []})
    return contact


FAINT = solids.Solids.pebble(4, 16, 6)
FAINT.values *= 0.2


def test_phase_retrieval_gives_the_scan_in_contact(folder):
    contact = write_fringes(folder, FAINT, 12)
    folder.run("--no-report", "--out", "retrieved.h5")
    solids.write_job(folder, -np.log(contact), GEOMETRY, 1e9, objective={"nuisance": []})
    folder.run("--no-report")
    retrieved, expected = folder.read("volume/data", "retrieved.h5"), folder.read("volume/data")
    assert np.linalg.norm(retrieved - expected) < 0.01 * np.linalg.norm(expected)


def test_the_smooth_noise_of_phase_retrieval_is_no_misfit(folder):
    faint = solids.Solids.core(5, 34)
    faint.values *= 0.02
    solids.write_job(folder, scan_of(faint), GEOMETRY, 2e4, physics={**PHASE, "propagation": 2e6})
    assert folder.run("--no-report")["advice"] is None


@needs_mpi
@pytest.mark.plain_build
@pytest.mark.parametrize("case", ["rings", "spectrum", "phase", "drift"])
def test_ranks_agree(folder, case):
    if case == "rings":
        depth = scan_of(CORE, 6) + GAINS + np.linspace(0, 0.1, len(ANGLES))[:, None, None]
        solids.write_job(folder, depth, {**solids.PARALLEL, "angles_deg": ANGLES}, 1e5, "statistical")
        folder.put("views.h5", "exchange/data_white", None)
    elif case == "spectrum":
        write_casting(folder, "statistical", physics={**SPECTRUM, "reference_kev": 60})
    elif case == "phase":
        write_fringes(folder, FAINT, 20)
    else:
        write_nexus_scan(folder, 0.2, 20)
    folder.edit_job(fit={"max_iterations": 30})
    assert_equal_on(folder, [2], "--threads", 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_samples_diameter_sets_the_level_of_an_interior_scan(folder, method):
    wide = solids.Solids.core(3, 120, 60)
    unknown = error_of(folder, wide, scan_of(wide), method, 40)
    assert error_of(folder, wide, scan_of(wide), method, 40, volume={"sample_diameter": 240}) < min(0.12, unknown / 2)


@pytest.mark.plain_build
def test_a_cones_roll_and_central_row_are_found(folder):
    angles, roll, rise = np.arange(60) * 6.0, np.radians(1.2), 12
    vectors = scenes.circle(angles, "cone", 2, 120, 240, offset=2.3)
    u, v = vectors[:, 6:9].copy(), vectors[:, 9:].copy()
    central = vectors[:, 3:6] + 2.3 * u
    vectors[:, 6:9], vectors[:, 9:] = np.cos(roll) * u + np.sin(roll) * v, np.cos(roll) * v - np.sin(roll) * u
    vectors[:, 3:6] = central - 2.3 * vectors[:, 6:9] + rise * vectors[:, 9:]
    thing = solids.Solids.pebble(5, 30)
    geometry = {"beam": "cone", "pixel": 2, "source_to_axis": 120, "source_to_detector": 240, "angles_deg": angles}
    solids.write_job(folder, thing.integrals(vectors, "cone", 96, 96), geometry, 1e5)
    folder.run("--no-report")
    found = folder.read("geometry/vectors")
    assert abs(found[:, 8] - vectors[:, 8]).max() < 0.004 and abs(found[:, 5] - vectors[:, 5]).max() < 2 * 2.5
    folder.call("verify", "job.json")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"objective": {"nuisance": ["gain"]}}, 'has "gain", which the task "reconstruct" does not fit'),
        ({"physics": {"delta_beta": 100, "propagation": 5}}, "needs one energy"),
        ({"physics": {"delta_beta": 100, "energies_kev": [20]}}, '"physics.propagation" is missing'),
        ({"physics": {"propagation": 5}}, 'no meaning without "physics.delta_beta"'),
        ({"physics": {**PHASE, "propagation": 1e14}}, "in mm?"),
        ({"physics": {"blur": 1}}, "takes no"),
        ({"physics": {**SPECTRUM, "reference_kev": 60}, "objective": {"nuisance": ["hardening"]}}, "remove either"),
        ({"volume": {"sample_diameter": 1e6}}, "widths of the field"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(folder, keys, words):
    solids.write_job(folder, scan_of(CORE), GEOMETRY, **keys)
    folder.refuses(words)
