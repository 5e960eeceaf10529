"""Each fault gets exit 2 and a message that names its cause, and leaves an earlier result whole."""

import json
import os

import h5py
import nibabel
import numpy as np
import pytest
from command import backends

SCALED = [[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]]
FLAT_VIEW = [0, -800, 0, 0, 400, 0, 1, 0, 0, 2, 0, 0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"volumes": 1}, ['unknown key "volumes"', 'did you mean "volume"']),
        ({"fit": {"Max_Iterations": 5}}, ['"fit.Max_Iterations"', '"fit.max_iterations"']),
        ({"loss": "poisson"}, ['did you mean "objective.loss"']),
        ({"geometry": {"pixel_size_mm": 1}}, ['the nearest are "geometry.pixel", ', "rayfit schema"]),
        ({"geometry": {"source_detector_distance": 1}}, ['"geometry.source_to_detector"']),
        ({"rayfit": 2}, ['"rayfit" is 2']),
        ({"task": None}, ['"task" is missing']),
        ({"task": "align"}, ['"task" is "align"', '"register"']),
        ({"observations": None}, ['"observations" is missing']),
        ({"simulate": {"photons": 5}}, ['takes no "simulate"']),
        ({"fit": {"max_iterations": "5"}}, ["without quotes"]),
        ({"fit": {"max_iterations": 2.5}}, ["is 2.5", "whole number"]),
        ({"pose": {"translation": [1, 2]}}, ['"pose.translation"', "list of 3"]),
        ({"pose": {"matrix": SCALED}}, ['"pose.matrix"', "not rigid"]),
        ({"pose": {"matrix": SCALED, "translation": [0, 0, 0]}}, ["exclude each other"]),
        ({"geometry": {"vectors": [FLAT_VIEW] * 2}}, ["view 0", "degenerate", "parallel"]),
        ({"geometry": {"angles_deg": [0, 10, 20]}}, ["3 views", "2 images"]),
        ({"geometry": {"rows": 7}}, ['"geometry.rows" is 7', "40"]),
        ({"volume": {"file": "gone.h5"}}, ["gone.h5", "No such file"]),
        ({"volume": {"file": "views.h5"}}, ["views.h5", "/volume/data"]),
        ({"volume": {"file": "job.json"}}, ["its format is not HDF5, NIfTI, TIFF"]),
        ({"volume": {"digest": "00"}}, ["volume.h5", "digest"]),
        ({"observations": {"dataset": "/exchange"}}, ["is a group"]),
        ({"output": "nowhere/result.h5"}, ["no folder"]),
    ],
)
def test_wrong_keys(fit, keys, words):
    fit.edit_job(**keys)
    fit.refuses(*words)


def test_swapped_distances_are_refused(folder):
    geometry = {"beam": "cone", "rows": 8, "columns": 8, "pixel": 1, "angles_deg": [0]}
    geometry |= {"source_to_axis": 900, "source_to_detector": 300}
    folder.write_job("project", volume={"phantom": 8}, geometry=geometry)
    folder.refuses('"geometry.source_to_detector" is 300', "from the source")


def test_hounsfield_units_are_not_taken_for_attenuation(fit):
    with fit.open("volume.h5") as file:
        file["volume/data"][...] = file["volume/data"][...] * 5e4 - 1000
    fit.refuses("volume.h5", "from -1000 to", 'give "volume.units"')


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text[:-1] + b', "task": "register"}', ['"task" is repeated']),
        (lambda text: text[:-1] + b', "fit": {"max_iterations": 1e999}}', ["too large"]),
        (lambda text: text[:-1] + b",}", ["line 1", "comma"]),
        (lambda text: text + b"\n{}", ["line 2", "more text"]),
        (lambda text: text[:-9], ["not valid JSON"]),
        (lambda text: b"// a job\n" + text, ["no comments"]),
        (lambda text: text.decode().encode("utf-16"), ["UTF-8"]),
        (lambda text: text.replace(b"volume.h5", b"C:\\data\\volume.h5"), ["backslash"]),
        (lambda text: b"[" * 100_000, ["nested too deeply"]),
        (lambda text: b"", ["empty"]),
    ],
)
def test_wrong_text(fit, edit, words):
    (fit / "job.json").write_bytes(edit((fit / "job.json").read_bytes()))
    fit.refuses("job.json", *words)


@pytest.mark.parametrize("name", ["volume.h5", "views.h5", "ct.nii", "ct.nii.gz"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.999])
def test_cut_files(fit, name, kept):
    if "nii" in name:
        nibabel.save(nibabel.Nifti1Image(fit.read("volume/data", "volume.h5"), np.eye(4)), fit / name)
        fit.edit_job(volume={"file": name, "units": "per_mm"})
    os.truncate(fit / name, int(kept * (fit / name).stat().st_size))
    fit.refuses(name, "cut short")


def test_fractional_counts_under_the_poisson_loss(fit):
    counts = fit.read("exchange/data", "views.h5").astype("f4")
    counts[1, 17, 24:26] = 812.5
    fit.put("views.h5", "exchange/data", counts)
    fit.edit_job(objective={"loss": "poisson"})
    fit.refuses("views.h5: /exchange/data[1, 17, 24] is 812.5", "2 such pixels", "quasi_poisson")


@pytest.mark.parametrize(
    ("name", "path", "values", "words"),
    [
        ("views.h5", "exchange/data_white", np.ones((1, 4, 4)), ["data_white", "does not fit"]),
        ("views.h5", "exchange/data", np.full((2, 40, 41), np.nan), ["every pixel is masked"]),
        ("views.h5", "exchange/data", np.ones((2, 40, 41), complex), ["integers or real numbers"]),
        ("views.h5", "exchange/mask", np.full((40, 41), 255), ["mask[0, 0, 0] is 255"]),
        ("views.h5", "exchange/weights", np.full((40, 41), -1), ["weights[0, 0, 0] is -1"]),
        ("volume.h5", "volume/data", np.full((3, 3, 3), np.inf), ["voxel [0, 0, 0]", "finite"]),
    ],
)
def test_wrong_arrays(fit, name, path, values, words):
    fit.put(name, path, values)
    fit.refuses(name, *words)


def test_angles_that_may_be_radians(fit):
    fit.put("views.h5", "geometry/vectors", None)
    fit.put("views.h5", "exchange/theta", [0, np.pi / 2])
    fit.edit_job(geometry={"beam": "cone", "pixel": 1.5, "source_to_axis": 800, "source_to_detector": 1200})
    fit.refuses("theta", "radians")
    fit.put("views.h5", "exchange/theta", [0, np.pi / 2], {"units": "rad"})
    assert fit.run()["converged"]


@pytest.mark.parametrize("fault", ["link", "virtual", "chunks", "contiguous", "filter"])
def test_values_that_hdf5_would_invent(fit, fault):
    shape, path = (2, 40, 41), "exchange/data"
    with fit.open("views.h5") as file:
        del file[path]
        if fault == "link":
            file[path] = h5py.ExternalLink("gone.h5", "/frames")
        elif fault == "virtual":
            layout = h5py.VirtualLayout(shape, "u2")
            layout[:] = h5py.VirtualSource("gone.h5", "frames", shape)
            file.create_virtual_dataset(path, layout)
        elif fault == "filter":
            made = file.create_dataset(path, shape, "u2", chunks=shape, compression=32008, allow_unknown_filter=True)
            made.id.write_direct_chunk((0, 0, 0), b"packed")
        elif fault == "chunks":
            file.create_dataset(path, shape, "u2", chunks=(1, 40, 41))[0] = 5
        else:
            file.create_dataset(path, shape, "u2")
    words = {"link": ["gone.h5"], "virtual": ["gone.h5"], "filter": ["bitshuffle", "package bitshuffle"]}
    fit.refuses(*words.get(fault, ["never written"]))


@pytest.mark.parametrize("name", ["views.h5", "./volume.h5", "job.json", "alias.h5"])
def test_the_output_may_not_be_an_input(fit, name):
    (fit / "alias.h5").symlink_to("views.h5")
    before = (fit / name).read_bytes()
    assert "would replace the input" in fit.call("run", "job.json", "--out", name, status=2).stderr
    assert (fit / name).read_bytes() == before


def test_a_job_too_large_for_memory_is_refused_with_the_figure(fit):
    with fit.open("volume.h5", "w") as file:
        file.create_dataset("volume/data", (30_000,) * 3, "f4", chunks=(8, 8, 8)).attrs["spacing"] = 1
    fit.refuses("needs", "TB of memory", status=3)


@pytest.mark.parametrize(
    "words", [[], ["fit"], ["run"], ["run", "job.json", "--threads", "0"], ["run", "job.json", "--fast"]]
)
def test_wrong_command_lines(fit, words):
    assert fit.summary(*words, status=2)["error"]


def test_a_missing_back_end_is_no_silent_fallback(fit):
    for name in {"avx2", "avx512", "neon", "cuda"} - set(backends()):
        assert "not available" in fit.call("run", "job.json", "--backend", name, status=3).stderr
    assert not (fit / "result.h5").exists()


def test_a_users_text_stays_text(fit):
    key = '\x1b[2J"\\'
    fit.edit_job(**{key: 1})
    done = fit.call("run", "job.json", "--json", status=2)
    assert "\x1b" not in done.stderr and key in json.loads(done.stdout)["error"]
