"""FBP and projection within a limit on memory write the files that they write without one."""

import os
import resource
import signal

import numpy as np
import pytest
import scenes
import solids
import tifffile

BLOBS = scenes.Blobs(5, 20, 6)


def tightest(folder, *words):
    """Nearly the least memory that the job accepts, which gives the thinnest slabs."""
    whole = folder.summary("check", "job.json", *words)["peak_bytes"]
    low, high = 0, whole - 1
    while high - low > 20_000:
        middle = (low + high) // 2
        try:
            folder.call("check", "job.json", "--memory", f"{middle / 1000}kB", *words)
            high = middle
        except AssertionError:
            low = middle
    return "--memory", f"{high / 1000}kB", *words


def write_scan(folder, beam, rows, tilt=0, **keys):
    """With all that the survey looks for."""
    rng = np.random.default_rng(0)
    vectors = scenes.circle(rng.permutation(30) * 12, beam, 1.5 if beam == "cone" else 1, 70, 105, offset=2.3)
    vectors[:, 8] += tilt
    counts = rng.poisson(1e4 * np.exp(-BLOBS.integrals(vectors, beam, rows, 44) - 0.05) + 20).astype("f4")
    counts[:, rows // 2, 9] *= 0.7
    counts[4, 0, 20], counts[7, -1, 3], counts[29, 0, 5], counts[3, 0, 1] = 9e4, np.inf, np.nan, -0.0
    folder.put("views.h5", "exchange/data", counts, chunks=(4, rows, 11), compression="gzip")
    folder.put("views.h5", "exchange/data_white", rng.poisson(1e4 + 20, (3, rows, 44)))
    folder.put("views.h5", "exchange/data_dark", rng.poisson(20, (2, rows, 44)))
    folder.put("views.h5", "geometry/vectors", vectors, {"beam": beam})
    volume = {"size": [130, 110, 41], "spacing": [0.35, 0.35, 1.1 * rows / 41]}
    folder.write_job("reconstruct", observations={"file": "views.h5"}, volume=volume, fit={"method": "fbp"}, **keys)
    return counts, vectors


def assert_same(folder, *words):
    whole = folder.run("--out", "whole.h5")
    limit = tightest(folder, "--no-report")
    parts = folder.run(*limit, *words)
    assert (whole["scratch_bytes"], parts["scratch_bytes"] > 0) == (0, True)
    assert (folder / "result.h5").read_bytes() == (folder / "whole.h5").read_bytes()
    assert (parts["masked"], parts["air"]) == (whole["masked"], whole["air"])
    assert not list(folder.path.glob("rayfit-*"))
    return whole


@pytest.mark.parametrize(
    ("beam", "rows", "tilt"), [("cone", 36, 0), ("cone", 33, 0.1), ("parallel", 35, 0), ("cone", 1, 0)]
)
def test_equal_files(folder, beam, rows, tilt):
    write_scan(folder, beam, rows, tilt)
    whole = assert_same(folder, "--backend", "scalar", "--threads", 1)
    assert whole["masked"]["not_finite"] == 2 and whole["air"] != 0
    assert rows == 1 or (whole["masked"]["bright"] > 0 and whole["masked"]["striped"] > 0)


@pytest.mark.parametrize("kind", ["mask and weights", "binned", "tiff", "line integrals"])
def test_equal_files_from_other_inputs(folder, kind):
    counts, _ = write_scan(folder, "cone", 24)
    if kind == "mask and weights":
        for name, most in [("mask", 1), ("weights", 3)]:
            folder.put(
                "views.h5",
                f"exchange/{name}",
                np.minimum(np.random.default_rng(most).integers(0, 30, counts.shape), most),
            )
    elif kind == "binned":
        folder.edit_job(observations={"bin": 2, "every": 2, "crop": [2, 20, 0, 44]})
    elif kind == "tiff":
        tifffile.imwrite(folder / "views.tif", counts)
        folder.edit_job(observations={"file": "views.tif", "photons": 1e4}, geometry={"file": "views.h5"})
    else:
        folder.put(
            "views.h5",
            "exchange/data",
            (np.clip(counts, 1, 1e5).astype("f8") / -1e4).swapaxes(0, 1),
            {"axes": "y:theta:x"},
        )
        folder.edit_job(observations={"kind": "line_integral"})
    assert_same(folder)


@pytest.mark.parametrize("kind", ["cone", "aligned", "hounsfield tiff"])
def test_equal_projections(folder, kind):
    """The cone's views have rays along each of the three axes."""
    voxels, vectors = (
        np.random.default_rng(0).random((101, 150, 170), "f4"),
        scenes.circle(range(0, 180, 20), "cone", 6),
    )
    vectors[-1] = vectors[0].reshape(4, 3)[:, [0, 2, 1]].ravel()
    folder.put("volume.h5", "volume/data", voxels / 100, {"spacing": [1, 1.2, 1.5]}, chunks=(8, 50, 50))
    geometry = {"beam": "cone", "rows": 45, "columns": 50, "vectors": vectors.tolist()}
    folder.write_job("project", volume={"file": "volume.h5"}, geometry=geometry, pose={"rotation_deg": [9, 5, 30]})
    if kind == "aligned":
        views = scenes.circle(range(0, 180, 2), "parallel", 4).tolist()
        folder.edit_job(
            geometry={"beam": "parallel", "vectors": views}, pose={"rotation_deg": [0, 0, 30]}, simulate={"photons": 99}
        )
    elif kind != "cone":
        tifffile.imwrite(folder / "volume.tif", (2000 * voxels - 1200).astype("i2"))
        folder.edit_job(volume={"file": "volume.tif", "units": "hounsfield", "spacing": 1})
    whole = folder.run("--out", "whole.h5")
    limit = tightest(folder, "--no-report")
    assert (whole["scratch_bytes"], folder.run(*limit)["scratch_bytes"]) == (0, 2 * voxels.nbytes)
    assert (folder / "result.h5").read_bytes() == (folder / "whole.h5").read_bytes()
    if kind == "cone":
        with folder.open("volume.h5") as file:
            file["volume/data"][70, 3, 4] = np.nan
        assert "[70, 3, 4]" in folder.call("run", "job.json", *limit, status=2).stderr


def test_verify_export_and_report(folder):
    write_scan(folder, "cone", 24, export="volume.tif")
    folder.run()
    exported, page = (folder / "volume.tif").read_bytes(), (folder / "result.html").read_text()
    limit = tightest(folder)
    assert folder.summary("verify", "job.json", *limit)["scratch_bytes"] > 0
    folder.run(*limit)
    assert (folder / "volume.tif").read_bytes() == exported
    spreads = [text.split('id="spread">')[1][:3] for text in (page, (folder / "result.html").read_text())]
    assert spreads[0] == spreads[1]


def test_what_cannot_fit_or_be_spilled_is_named(folder):
    write_scan(folder, "cone", 24)
    limit = tightest(folder)

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert "scratch file" in folder.call("run", "job.json", *limit, status=3, preexec_fn=small_disk).stderr
    assert "gone" in folder.call("run", "job.json", *limit, status=3, env=os.environ | {"TMPDIR": "gone"}).stderr
    assert "1 MB is available" in folder.call("run", "job.json", "--memory", "1MB", status=3).stderr
    assert "1.05 MB is available" in folder.call("run", "job.json", "--memory", "1m", status=3).stderr
    for size in ("2", "-1G", "G", "2Gx", "nanG"):
        assert "unit" in folder.call("run", "job.json", "--memory", size, status=2).stderr
    assert not (folder / "result.h5").exists()


@pytest.mark.plain_build
@pytest.mark.parametrize(("side", "views", "limit"), [(320, 90, 220 << 20), (1024, 256, 2 << 30)])
def test_within_a_limit_on_address_space(folder, side, views, limit):
    """A uniform rod off the axis, whose volume alone takes 0.6 of the small limit, and twice the large one."""
    if side > 320 and not os.environ.get("RAYFIT_LARGE_TESTS"):
        pytest.skip("RAYFIT_LARGE_TESTS is not set")
    angles = np.arange(views) * 180 / views
    with folder.open("views.h5", "w") as file:
        data = file.create_dataset("exchange/data", (views, side, side), "u2")
        for view, angle in enumerate(np.radians(angles)):
            across = np.arange(side) - (side - 1) / 2 - side / 8 * np.cos(angle)
            data[view] = np.tile(5e4 * np.exp(-4 / side * np.sqrt(np.maximum(side**2 / 16 - across**2, 0))), (side, 1))
    geometry = {"beam": "parallel", "pixel": 1, "angles_deg": angles.tolist()}
    folder.write_job(
        "reconstruct", observations={"file": "views.h5", "photons": 5e4}, geometry=geometry, fit={"method": "fbp"}
    )
    done = folder.call(
        "run", "job.json", "--threads", 2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    )
    assert "not its report" not in done.stderr and '"scratch_bytes":\t0' not in (folder / "result.run.json").read_text()
    with folder.open("result.h5", "r") as file:
        inside = file["volume/data"][:, side // 2 - 8 : side // 2 + 8, side * 5 // 8]
    np.testing.assert_allclose(inside.mean(1), 2 / side, rtol=0.02)


def write_half_acquisition(folder):
    """Its axis is not stated, so its grid grows once the images are read. One view had no beam."""
    angles = np.arange(60) * 6.0
    depth = solids.parallel_scan(solids.Solids.core(1, 56, 40), angles, 80, axis=66.3).repeat(60, 1)
    depth[7] = 99
    solids.write_job(folder, depth, {**solids.PARALLEL, "angles_deg": angles})


def test_an_axis_is_found_beyond_the_memory(folder):
    write_half_acquisition(folder)
    whole = assert_same(folder)
    assert abs(whole["axis_column"] - 66.3) < 0.1 and whole["blank_views"] == [7]


@pytest.mark.plain_build
def test_a_grid_that_outgrows_the_memory_is_made_in_slabs(folder):
    write_half_acquisition(folder)
    folder.edit_job(volume={"spacing": [0.3, 0.3, 1]})
    whole = folder.run("--out", "whole.h5", "--no-report")
    parts = folder.run("--memory", f"{whole['peak_bytes'] // 1000 - 500}kB", "--no-report")
    assert parts["scratch_bytes"] == folder.read("volume/data").nbytes and parts["digest"] == whole["digest"]
