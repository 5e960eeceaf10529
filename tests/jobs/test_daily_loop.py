"""Previews of a scan, and exports with few bits or one file a slice."""

import base64
import io
import re

import nibabel
import numpy as np
import pytest
import solids
import tifffile
from PIL import Image

ANGLES, AXIS = np.arange(60) * 3.0, 25.2
PEBBLE = solids.Solids.pebble(2, 18, 10)


def write_scan(folder, rows=24, **keys):
    depth = solids.parallel_scan(PEBBLE, ANGLES, 48, rows, AXIS)
    solids.write_job(folder, depth, {**solids.PARALLEL, "angles_deg": ANGLES}, 1e5, **keys)


def frames_on_page(folder, count):
    png = re.search(r'base64,([^"]+)"', (folder / "result.preview.html").read_text())[1]
    return np.array(Image.open(io.BytesIO(base64.b64decode(png))), float).reshape(count, -1)


def test_a_preview_shows_the_slices_of_the_run(folder):
    write_scan(folder)
    rows = folder.summary("preview", "job.json")["row"]
    assert rows == [6, 12, 18] and not (folder / "result.h5").exists()
    folder.run("--no-report")
    for frame, row in zip(frames_on_page(folder, 3), rows, strict=True):
        likeness = [np.corrcoef(frame, image.ravel())[0, 1] for image in folder.read("volume/data")]
        assert np.argmax(likeness) == row and max(likeness) > 0.99


def test_a_folder_of_images_has_the_same_preview(folder):
    write_scan(folder)
    folder.call("preview", "job.json")
    expected = frames_on_page(folder, 3)
    (folder / "images").mkdir()
    for number, view in enumerate(folder.read("exchange/data", "views.h5")):
        tifffile.imwrite(folder / f"images/{number}.tif", view)
    folder.edit_job(observations={"file": "images", "photons": 1e5})
    folder.call("preview", "job.json")
    np.testing.assert_array_equal(frames_on_page(folder, 3), expected)


@pytest.mark.parametrize("command", ["check", "preview", "run"])
def test_a_wrong_axis_is_named_once_and_before_any_fit(folder, command):
    write_scan(folder)
    folder.edit_job(geometry={"axis_column": AXIS - 4})
    assert folder.call(command, "job.json", status=None).stderr.count("the axis on column 25.2") == 1


def test_a_sweep_of_the_axis_is_right_at_the_true_column(folder):
    write_scan(folder)
    folder.edit_job(geometry={"axis_column": AXIS - 2}, volume={"size": [48, 48, 24]})
    columns = folder.summary("preview", "job.json", "--sweep", "axis")["axis_column"]
    frames = frames_on_page(folder, len(columns))
    side = int(np.sqrt(frames.shape[1]))
    affine = np.eye(4)
    affine[:3, 3] = -(side - 1) / 2, -(side - 1) / 2, 0.5
    truth = PEBBLE.sample((1, side, side), affine).ravel()
    assert columns[np.argmax([np.corrcoef(frame, truth)[0, 1] for frame in frames])] == pytest.approx(AXIS)


@pytest.mark.plain_build
def test_a_sweep_of_the_prior_grows_smoother(folder):
    write_scan(folder)
    assert folder.summary("preview", "job.json", "--sweep", "prior")["prior"] == [0.25, 0.5, 1, 2, 4]
    roughness = abs(np.diff(frames_on_page(folder, 5))).sum(1)
    assert all(np.diff(roughness) < 0)


def test_a_preview_replaces_only_a_preview(folder):
    write_scan(folder, 2)
    folder.run()
    for _ in range(2):
        folder.call("preview", "job.json")
    assert "not a page that" in folder.call("preview", "job.json", "--out", "result.html", status=2).stderr
    assert 'must be "axis" or "prior"' in folder.call("preview", "job.json", "--sweep", "roll", status=2).stderr


@pytest.mark.parametrize(("name", "bits"), [("volume.tif", 8), ("volume.nii.gz", 16)])
def test_few_bits_hold_the_window(folder, name, bits):
    write_scan(folder, 4, export=name, export_bits=bits, export_window=[0.01, 0.06])
    folder.run("--no-report")
    if name.endswith(".tif"):
        with tifffile.TiffFile(folder / name) as file:
            levels = file.asarray()
            values = file.imagej_metadata["c0"] + file.imagej_metadata["c1"] * levels
    else:
        image = nibabel.load(folder / name)
        levels, values = image.dataobj.get_unscaled(), image.get_fdata().T
    assert levels.dtype == f"uint{bits}" and (levels.min(), levels.max()) == (0, 2**bits - 1)
    assert abs(values - folder.read("volume/data").clip(0.01, 0.06)).max() < 0.51 * 0.05 / (2**bits - 1)
    (folder / "result.run.json").unlink()
    folder.call("verify", "job.json")


def test_each_slice_gets_a_file_and_none_is_replaced_unasked(folder):
    write_scan(folder, 4, export_slices="slices/")
    folder.run("--no-report")
    stack = np.array([tifffile.imread(path) for path in sorted((folder / "slices").iterdir())])
    assert np.array_equal(stack, folder.read("volume/data"))
    folder.edit_job(observations={"crop": [0, 2, 0, 48]})
    assert "replaces no files" in folder.call("run", "job.json", status=2).stderr
    folder.run("--no-report", "--force")
    assert sorted(path.name for path in (folder / "slices").iterdir()) == ["slice_00000.tif", "slice_00001.tif"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"export_bits": 16}, "no meaning without"),
        ({"export": "a.tif", "export_bits": 12}, "must be 8, 16 or 32"),
        ({"export": "a.tif", "export_bits": 8}, 'need "export_window"'),
        ({"export": "a.tif", "export_bits": 8, "export_window": [1, 0]}, "and then a higher one"),
        ({"export": "a.tif", "export_window": [0, 1]}, "of 8 or 16"),
    ],
)
def test_an_export_needs_its_window(folder, keys, words):
    write_scan(folder, 1, **keys)
    folder.refuses(words)
