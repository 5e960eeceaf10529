"""The HTML report: what it says, what it draws in a browser, and what it does with odd names and large jobs."""

import base64
import html
import io
import re
import shutil
import subprocess

import clouds
import implants
import numpy as np
import phantoms
import pytest
import scenes
from browser import Browser
from command import ROOT
from PIL import Image
from scipy import ndimage

# Moves each slider in turn. Returns those whose figure did not change.
WORK_THE_CONTROLS = """
const look = (figure) => [...figure.querySelectorAll("canvas")].map((canvas) => canvas.toDataURL()).join();
return [...document.querySelectorAll("input")].filter((input) => input.offsetParent).filter((input) => {
  const figure = input.closest("figure"), before = look(figure);
  input.value = input.valueAsNumber > 0 ? Math.floor(0.6 * input.value) : Math.ceil(0.3 * input.max);
  input.dispatchEvent(new Event("input"));
  return look(figure) === before;
}).map((input) => input.ariaLabel);
"""


@pytest.fixture(scope="module")
def browser():
    opened = Browser()
    yield opened
    opened.driver.quit()


def pictures(page, label):
    """Each as (frame, row, column) with NaN where it is masked, its frames' numbers, and the size of a level."""
    pattern = rf'alt="{label}"[^>]*data-frames="([^"]*)"[^>]* data-range="(.*?)"[^>]*base64,(.*?)"'
    for frames, ends, text in re.findall(pattern, page.read_text()):
        (first, step, count), (low, high) = map(int, frames.split()), map(float, ends.split())
        levels = np.array(Image.open(io.BytesIO(base64.b64decode(text))), float)
        values = np.where(levels, low + (levels - 1) * (high - low) / 254, np.nan)
        yield values.reshape(count, -1, levels.shape[1]), first + step * np.arange(count), (high - low) / 254


def spread(page):
    return float(re.search(r'id="spread">(.*?)<', page.read_text())[1])


def write_example(folder, kind):
    """Returns the job's name."""
    if kind == "calibrate":
        angles = np.linspace(0, 200, 4)
        phantoms.write_calibration(folder, phantoms.strewn(1), angles, phantoms.c_arm(angles, 1), np.eye(4))
        return "job.json"
    if kind == "bodies":
        implants.write_sequence(
            folder, [implants.Implant.lumpy(seed) for seed in (0, 1)], implants.motion(0, 3), fine=1
        )
        folder.edit_job(joints=[{"name": "hinge", "parent": "a", "child": "b"}])
        return "job.json"
    shutil.copytree(ROOT / "configs", folder.path, dirs_exist_ok=True)
    for before in {"register": ["simulate"], "reconstruct": ["scan"], "align": ["clean_scan"]}.get(kind, []):
        folder.call("run", f"{before}.json")
    shutil.copy(folder / f"{kind}.json", folder / "job.json")
    if kind == "reconstruct":
        folder.edit_job(fit={"refine": ["shift", "angle"]}, volume={"size": [32, 32, 6], "spacing": 4.4})
    return "job.json"


@pytest.mark.parametrize(
    ("kind", "words", "controls"),
    [
        ("simulate", ["projected", "the built-in object"], 3),
        ("register", ["converged", "weakest direction", "Loss by iteration", "look like noise", "radiographs.h5"], 3),
        ("reconstruct", ["converged", "Sinogram", "Recovered motion", "noise model", " mm", "scan.h5"], 6),
        ("bodies", ["a: converged", "b: converged", "hinge", "b.stl"], 2),
        ("calibrate", ["calibrated", "Before and after", "noise model", "beads.csv"], 1),
        ("clean_scan", ["cleaned up", "kept", "surface.ply"], 3),
        ("align", ["aligned", "weakest direction", "noise model", "surface.h5"], 3),
        ("plan", ["photons", "the built-in object"], 0),
        ("adjust", ["converged", "Loss by iteration", "noise model", "square.g2o"], 3),
    ],
)
def test_each_kind_in_a_browser(folder, browser, kind, words, controls):
    summary = folder.summary("run", write_example(folder, kind))
    page = folder / summary["report"]
    for width in (1100, 360):
        browser.open(page, width)
        text = browser.text("main")
        assert [word for word in [*words, summary["digest"]] if word not in text] == []
        assert len(browser.all("figure.drawn")) == len(browser.all("figure")) > 0
        assert len([control for control in browser.all("input") if control.is_displayed()]) == controls
        assert browser.run(WORK_THE_CONTROLS) == []
        assert browser.run("return document.documentElement.scrollWidth") <= width
        assert browser.complaints() == []

    first = page.read_bytes()
    page.unlink()
    folder.call("report", "job.json", "--backend", "scalar")
    assert page.read_bytes() == first


def test_outlines_lie_on_the_edges_that_the_picture_shows(folder):
    body, poses = implants.Implant.lumpy(2), implants.motion(2, 1)
    implants.write_sequence(folder, [body], poses, attenuations=[5])
    folder.run()
    page = (folder / "result.html").read_text()
    shown = next(pictures(folder / "result.html", "view 0"))[0][0]
    points = np.frombuffer(base64.b64decode(re.search(r'data-points="(.*?)"', page)[1])).reshape(-1, 2)
    slope = ndimage.gaussian_gradient_magnitude(shown, 1)
    on, beside = (ndimage.map_coordinates(slope, (points + shift).T[::-1], order=1).mean() for shift in (0, [3, 2]))
    assert shown.size < 0.5 * implants.PIXELS**2 and len(points) > 50 and on > 2 * beside


def test_the_browser_would_complain(folder, browser):
    (folder / "bad.html").write_text('<img src="gone.png"><script>gone()</script>')
    browser.open(folder / "bad.html")
    assert len(browser.complaints()) == 3


@pytest.mark.parametrize("kind", ["counts", "gain", "line_integral"])
def test_a_registrations_pictures_hold_its_data(fit, kind):
    counts = fit.read("exchange/data", "views.h5").astype("f4")
    counts[1, 5, 7] = np.nan
    depth = np.log(1e4 / counts)
    fit.put("views.h5", "exchange/data", {"counts": counts, "gain": 1.5 * counts}.get(kind, depth))
    if kind == "gain":
        fit.edit_job(objective={"nuisance": ["gain", "offset"]})
    if kind == "line_integral":
        fit.put("views.h5", "exchange/data_white", None)
        fit.edit_job(observations={"kind": kind})
    fit.run()
    page, depth = fit / "result.html", depth - (kind == "gain") * np.log(1.5)
    (observed, _, level), (predicted, _, _) = next(pictures(page, "observed")), next(pictures(page, "predicted"))
    np.testing.assert_allclose(observed, depth, atol=0.51 * level)
    assert np.nanstd(predicted - depth) < 0.015
    assert np.isnan(next(pictures(page, "residual"))[0][1, 5, 7])
    assert spread(page) == pytest.approx({"counts": 1, "gain": 1.5**0.5}.get(kind, 0.011), rel=0.15)
    assert "masked" in re.search(r'id="warnings">(.*?)</ul>', page.read_text(), re.S)[1]


def write_images(fit, kind, counts):
    """The same measurement as counts, as transmissions or as line integrals."""
    images = {"counts": counts, "transmission": counts / 1e4, "line_integral": np.log(1e4 / counts)}
    fit.put("views.h5", "exchange/data", images[kind].astype("f4"))
    if kind != "counts":
        fit.put("views.h5", "exchange/data_white", None)
        fit.edit_job(observations={"kind": kind})


def true_depth(fit):
    vectors, shape = fit.read("geometry/vectors", "views.h5"), fit.read("exchange/data", "views.h5").shape
    return scenes.Blobs(1, 16).integrals(vectors, "cone", *shape[1:], fit.truth)


@pytest.mark.parametrize("kind", ["counts", "transmission", "line_integral"])
@pytest.mark.parametrize("loss", ["ncc", "gradient_ncc", "gaussian"])
def test_the_residuals_are_the_noise_whatever_the_gain_and_offset(fit, loss, kind):
    """A correlation's line, and any in a line integral, is one of logarithms."""
    depth, gain = true_depth(fit), np.array([0.7, 1.6])[:, None, None]
    logged = loss != "gaussian" or kind == "line_integral"
    mean = 1e4 * gain * (np.exp(-1.5 * depth) if logged else np.exp(-depth) + 0.1)
    counts = np.random.default_rng(0).poisson(mean)
    write_images(fit, kind, counts)
    fit.edit_job(objective={"loss": loss} | ({"nuisance": ["gain", "offset"]} if loss == "gaussian" else {}))
    fit.run()
    page = fit / "result.html"
    noise = np.log(mean / counts) if logged else (mean - counts) / (1 if kind == "counts" else 1e4)
    assert np.std(next(pictures(page, "predicted"))[0] - np.log(1e4 / mean)) < 0.01
    assert np.sqrt(np.mean(np.square(next(pictures(page, "residual"))[0] - noise))) < 0.5 * noise.std()
    assert spread(page) == pytest.approx(noise.std(), rel=0.15)


def test_a_fit_of_gradients_is_judged_by_them(fit):
    depth = true_depth(fit)
    mean = 1e4 * np.exp(-1.5 * depth - np.linspace(0, 1, depth.shape[2]))
    counts = np.random.default_rng(0).poisson(mean)
    write_images(fit, "counts", counts)
    fit.edit_job(objective={"loss": "gradient_ncc"})
    fit.run()
    page, noise = fit / "result.html", np.log(mean / counts)
    gradient = (noise[..., 2:] - noise[..., :-2]) / np.sqrt(2)
    assert np.std(next(pictures(page, "gradient residual"))[0][..., 1:-1] - gradient) < 0.5 * noise.std()
    assert spread(page) == pytest.approx(noise.std(), rel=0.15)


@pytest.mark.parametrize(("robust", "compensated"), [("auto", True), ("off", False)])
def test_the_gradient_residuals_have_the_fits_term_for_scatter(fit, robust, compensated):
    """Uniform scatter S flattens a gradient of the logarithm by 1 - S / T, which is that term exactly."""
    mean = 4e4 * (np.exp(-4 * true_depth(fit)) + 0.2)
    counts = np.random.default_rng(0).poisson(mean)
    write_images(fit, "line_integral", counts)
    fit.edit_job(objective={"loss": "gradient_ncc", "robust": robust})
    fit.run()
    ratio = spread(fit / "result.html") / np.log(mean / counts).std()
    assert ratio < 1.5 if compensated else ratio > 3


def test_what_lies_outside_the_fits_window_is_no_residual(fit):
    depth = np.pad(true_depth(fit), [(0, 0), (60, 60), (60, 60)])
    depth[:, :12] = 2
    write_images(fit, "line_integral", np.random.default_rng(0).poisson(1e4 * np.exp(-depth)))
    fit.edit_job(objective={"loss": "ncc"})
    fit.run()
    residuals = next(pictures(fit / "result.html", "residual"))[0]
    assert np.isnan(residuals[:, :12]).all() and np.isfinite(residuals[:, 12:][depth[:, 12:] > 0.01]).all()
    assert spread(fit / "result.html") == pytest.approx(0.01, rel=0.15)


@pytest.mark.plain_build
def test_a_large_reconstructions_slices_and_residuals(folder):
    """The volume is read in several slabs, and its slices are binned."""
    vectors, blobs = scenes.circle(np.arange(90) * 2, "parallel", 1), scenes.Blobs(1, 60, 5)
    scenes.write_counts(
        folder, blobs.integrals(vectors, "parallel", 21, 129) + 0.1, vectors, "parallel", np.random.default_rng(0)
    )
    volume = {"size": [512, 500, 21], "spacing": [0.25, 0.25, 1]}
    folder.write_job("reconstruct", observations={"file": "views.h5"}, volume=volume, fit={"method": "fbp"})
    folder.run()
    page, voxels = folder / "result.html", folder.read("volume/data")
    for label, axis in [("x across, y down", 0), ("x across, z down", 1), ("y across, z down", 2)]:
        found, chosen, level = next(pictures(page, label))
        expected = np.moveaxis(voxels, axis, 0)[chosen]
        expected = expected if axis else expected.reshape(-1, 250, 2, 256, 2).mean((2, 4))
        assert len(chosen) > 5 and np.quantile(np.abs(found - expected), 0.995) <= 0.51 * level
    assert 0.3 < spread(page) < 1.3


@pytest.mark.plain_build
@pytest.mark.parametrize("task", ["register", "reconstruct"])
def test_noise_that_does_not_compress_stays_under_5_mb(folder, task):
    rng, views = np.random.default_rng(0), 64 if task == "register" else 180
    folder.put(
        "views.h5",
        "exchange/data",
        rng.random((views, 108, 108 if task == "register" else 400), "f4"),
        {"kind": "line_integral"},
    )
    folder.put("views.h5", "geometry/vectors", scenes.circle(np.arange(views), "parallel", 1), {"beam": "parallel"})
    folder.put("volume.h5", "volume/data", rng.random((20, 20, 20), "f4"), {"spacing": [20, 20, 6]})
    keys = (
        {"volume": {"file": "volume.h5"}, "fit": {"max_iterations": 1}}
        if task == "register"
        else {"fit": {"method": "fbp"}}
    )
    folder.write_job(task, observations={"file": "views.h5"}, **keys)
    folder.run(status=int(task == "register"))
    assert 1.5e6 < (folder / "result.html").stat().st_size < 5e6


def test_a_failure_says_what_to_try_even_without_the_record(fit, browser):
    fit.edit_job(fit={"max_iterations": 1})
    fit.run(status=1)
    (fit / "result.run.json").write_text("{")
    fit.call("report", "job.json")
    browser.open(fit / "result.html")
    assert "ran out of iterations" in browser.text("header.bad h1")
    assert "fit.max_iterations" in browser.text("#warnings")
    assert browser.complaints() == []


def test_a_free_direction_is_named(folder):
    scenes.write_registration(folder, 1, 32, "parallel", angles=[0], degrees=3)
    folder.run(status=1)
    assert re.search(
        r"nearly a <strong>shift along y</strong>, which the data leave free", (folder / "result.html").read_text()
    )


def test_names_stay_text(fit, browser):
    name = "-<img src=x onerror=alert(1)> '$(touch made)' \"{{script}}\" %s &amp; <!--é"
    (fit / "views.h5").rename(fit / f"{name}.h5")
    fit.put(f"{name}.h5", "exchange/data_white", np.where(np.arange(41), 1e4, 0) * np.ones((1, 40, 1)))
    fit.edit_job(observations={"file": f"{name}.h5"}, output=f"{name} out.h5")
    (fit / "job.json").rename(fit / f"{name}.json")
    fit.call("run", "--", f"{name}.json")
    browser.open(fit / f"{name} out.html")
    assert f"{name}.h5" in browser.text(".inputs") and name in browser.text("#warnings")
    assert browser.driver.title.startswith(name) and browser.complaints() == []
    assert f"{name}.h5" in html.unescape((fit / f"{name} out.html").read_text())
    command = browser.text(".command").replace("rayfit", fit.command, 1)
    assert (
        "equal, bit for bit" in subprocess.run(command, shell=True, cwd=fit.path, capture_output=True, text=True).stdout
    )
    assert not (fit / "made").exists()


def test_it_can_be_switched_off_and_refuses_other_inputs(fit):
    assert "result.h5" in fit.call("report", "job.json", status=2).stderr
    assert fit.run("--no-report")["report"] is None and not (fit / "result.html").exists()
    (fit / "result.h5").rename(fit / "kept.h5")
    assert fit.summary("report", "job.json", "kept.h5")["report"] == "kept.html"
    fit.put("volume.h5", "volume/data", 2 * fit.read("volume/data", "volume.h5"))
    assert '"volume" changed' in fit.call("report", "job.json", "kept.h5", status=2).stderr


def test_an_empty_cloud(folder, browser):
    (folder / "none.pcd").write_bytes(clouds.pcd(clouds.cloud(np.full((2, 3), np.nan))))
    folder.write_job("prepare_scan", scans=[{"file": "none.pcd"}], stages=[])
    folder.run()
    browser.open(folder / "result.html")
    assert browser.all("figure.drawn") and browser.complaints() == []


def test_diff_draws_where_results_differ(folder, browser):
    geometry = {"beam": "parallel", "rows": 8, "columns": 8, "pixel": 1, "angles_deg": [0, 0]}
    folder.write_job("project", volume={"file": "volume.h5"}, geometry=geometry)
    for name, value in [("a.h5", 0), ("b.h5", 0.5)]:
        folder.put("volume.h5", "volume/data", value * (np.arange(512) == 2 * 64 + 5).reshape(8, 8, 8), {"spacing": 1})
        folder.run("--out", name)
    folder.call("diff", "a.h5", "b.h5", "--out", "gaps.html", status=1)
    gaps = next(pictures(folder / "gaps.html", "the largest gap over the first axis"))[0][0]
    np.testing.assert_allclose(gaps, 0.5 * (np.arange(64) == 2 * 8 + 5).reshape(8, 8))
    browser.open(folder / "gaps.html")
    assert "differ" in browser.text("h1") and "/exchange/data" in browser.text("h2") and browser.complaints() == []
    assert ".html" in folder.call("diff", "a.h5", "b.h5", "--out", "a.h5", status=2).stderr


@pytest.mark.plain_build
def test_from_a_real_scan_to_its_report(folder, data):
    folder.call("init", data / "scans" / "tooth.h5")
    summary = folder.run()
    pixels = 181 * 2 * 640
    assert spread(folder / "result.html") == pytest.approx(np.sqrt(2 * summary["loss"] / pixels), rel=0.1)
