"""Each form of one scan gives the same volume, and nothing that is missing is read as zeros."""

import json
import os

import h5py
import mrcfile
import nibabel
import numpy as np
import pydicom
import pytest
import scenes
import tifffile
from pydicom.dataset import Dataset
from test_slabs import tightest

ANGLES = np.arange(12) * 15.0
BLOBS = scenes.Blobs(2, 12)
DEPTH = BLOBS.integrals(scenes.circle(ANGLES, "parallel", 1), "parallel", 18, 24)
COUNTS = np.random.default_rng(0).poisson(20_000 * np.exp(-DEPTH) + 50).astype("u2")
FLATS, DARKS = np.full((2, 18, 24), 20_050, "u2"), np.full((1, 18, 24), 50, "u2")
GEOMETRY = {"beam": "parallel", "pixel": 1, "angles_deg": ANGLES.tolist()}


def reconstruct(folder, geometry=GEOMETRY, **observations):
    folder.write_job("reconstruct", observations=observations, geometry=geometry, fit={"method": "fbp"})
    folder.run()
    return folder.read("volume/data")


@pytest.fixture
def plain(folder):
    for name, values in {"data": COUNTS, "data_white": FLATS, "data_dark": DARKS}.items():
        folder.put("plain.h5", f"exchange/{name}", values)
    tifffile.imwrite(folder / "flat.tif", FLATS, photometric="minisblack")
    tifffile.imwrite(folder / "dark.tif", DARKS[0])
    return reconstruct(folder, file="plain.h5")


def write_dicom(path, pixels, **facts):
    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.CTImageStorage, pydicom.uid.generate_uid()
    data.set_pixel_data(pixels, "MONOCHROME2", 16)
    for name, value in {"SeriesInstanceUID": "1.2.3", **facts}.items():
        setattr(data, name, value)
    data.save_as(path, enforce_file_format=True)


def write_images(folder, form):
    """Returns the name for the job."""
    options = {"pages": {}, "bigtiff": {"bigtiff": True, "byteorder": ">"}, "tiles": {"tile": (16, 16)}}
    options["strips"] = {"compression": "zlib", "rowsperstrip": 5}
    if form in options:
        tifffile.imwrite(folder / "scan.tif", COUNTS, **options[form])
        return "scan.tif"
    if form == "mrc":
        mrcfile.write(folder / "scan.mrc", COUNTS.astype(">f4"))
        return "scan.mrc"
    if form == "frames":
        write_dicom(folder / "scan.dcm", COUNTS)
        return "scan.dcm"
    (folder / "Röntgen [1]").mkdir()
    (folder / "Röntgen [1]" / "notes.txt").write_text("not an image")
    for i, image in enumerate(COUNTS):
        write = write_dicom if form == "dicom" else tifffile.imwrite
        write(folder / "Röntgen [1]" / (f"I{i}" if form == "dicom" else f"view_{i}.TIF"), image)
    return "Röntgen [1]/view_*" if form == "pattern" else "Röntgen [1]"


FORMS = ["pages", "bigtiff", "tiles", "strips", "mrc", "frames", "folder", "pattern", "dicom"]


@pytest.mark.parametrize("form", FORMS)
def test_image_files_whole_and_cut(folder, plain, form):
    name = write_images(folder, form)
    np.testing.assert_array_equal(reconstruct(folder, file=name, flats="flat.tif", darks="dark.tif"), plain)
    victim = folder / name if (folder / name).is_file() else min(folder.path.glob("Röntgen*/[Iv]*"))
    os.truncate(victim, int(0.7 * victim.stat().st_size))
    folder.refuses(victim.name, "cut short")


def test_flats_and_darks_in_the_images_folder(folder, plain):
    name = write_images(folder, "folder")
    for own in ("flat.tif", "dark.tif"):
        (folder / own).rename(folder / name / own)
    found = reconstruct(folder, file=name, flats=f"{name}/flat*", darks=f"{name}/dark.tif")
    np.testing.assert_array_equal(found, plain)


@pytest.mark.parametrize(("unit", "size"), [("m", 1e-3), ("mm", 1), ("um", 1000)])
def test_nxtomo(folder, plain, unit, size):
    junk = np.zeros((1, 18, 24), "u2")
    frames = np.concatenate([DARKS, FLATS[:1], COUNTS[:5], junk, FLATS[1:], COUNTS[5:], junk])
    keys = np.array([2, 1, *[0] * 5, 3, 1, *[0] * 7, 0])
    angles = np.zeros(len(keys))
    angles[np.flatnonzero(keys == 0)[:-1]] = ANGLES
    folder.put("frames.h5", "frames", frames, chunks=(4, 6, 24), compression="gzip")
    with folder.open("scan.nxs", "w") as file:
        detector = file.create_group("entry0007/instrument/detector")
        detector["data"] = file["entry0007/data/data"] = h5py.ExternalLink("frames.h5", "/frames")
        detector["image_key"] = keys
        detector["image_key_control"] = [*keys[:-1], -1]
        file["entry0007/data/image_key"] = h5py.SoftLink("/entry0007/instrument/detector/image_key")
        detector.create_dataset("x_pixel_size", data=size).attrs["units"] = unit
        file.create_dataset("entry0007/sample/rotation_angle", data=angles).attrs["units"] = "degree"
    np.testing.assert_array_equal(reconstruct(folder, {}, file="scan.nxs"), plain)
    (folder / "frames.h5").unlink()
    folder.refuses("frames.h5", "missing")


def test_angles_from_a_text_file(folder, plain):
    (folder / "angles.txt").write_text("# degrees\r\n" + "".join(f" {a}\r\n" for a in ANGLES) + "\r\n", "utf-8-sig")
    geometry = {"beam": "parallel", "pixel": 1, "angles_file": "angles.txt"}
    np.testing.assert_array_equal(reconstruct(folder, geometry, file="plain.h5"), plain)
    for text, words in [("0\n7,5\n", 'line 2 is "7,5"'), ("0\n90\n", "2 angles for 12 images")]:
        (folder / "angles.txt").write_text(text)
        folder.refuses("angles.txt", words)


def test_a_part_of_a_scan(folder, plain):
    part = reconstruct(folder, file="plain.h5", every=2, crop=[3, 9, 2, 20], bin=2)
    vectors = scenes.circle(ANGLES[::2], "parallel", 2)
    vectors[:, 5] = -2
    np.testing.assert_allclose(folder.read("geometry/vectors"), vectors, atol=1e-12)
    for name, values in {"data": COUNTS[::2], "data_white": FLATS, "data_dark": DARKS}.items():
        folder.put("part.h5", f"exchange/{name}", values[:, 3:11, 2:22].reshape(-1, 4, 2, 10, 2).sum((2, 4)))
    whole = reconstruct(folder, {"beam": "parallel", "vectors": vectors.tolist()}, file="part.h5")
    np.testing.assert_allclose(part, whole, atol=1e-7)
    folder.edit_job(observations={"views": [3, 1]})
    folder.refuses("must rise")


@pytest.mark.parametrize("form", ["matrices", "negated", "cameras", "files", "parallel"])
def test_views_from_cameras(folder, form):
    beam = "parallel" if form == "parallel" else "cone"
    vectors = scenes.circle([10, 80], beam, 7, offset=1.5)
    keys = {"volume": {"phantom": 16}, "geometry": {"rows": 20, "columns": 25}}
    folder.write_job("project", **keys)
    folder.edit_job(geometry={"beam": beam, "vectors": vectors.tolist()})
    folder.run("--out", "expected.h5")
    source, middle, u, v = vectors.reshape(-1, 4, 3).swapaxes(0, 1)
    corner = middle - 12 * u - 9.5 * v
    inverse = np.linalg.inv(np.stack([u, v, source if form == "parallel" else corner - source], 2))
    matrices = np.concatenate([inverse, -inverse @ (corner if form == "parallel" else source)[..., None]], 2)
    if form == "parallel":
        matrices[:, 2] = [0, 0, 0, 1]
    geometry = {"matrices": (matrices * (-3 if form == "negated" else 1)).tolist()}
    if form in ("cameras", "files"):
        turns = np.stack([u / 7, v / 7, -source / 800], 1)
        geometry = {"intrinsics": (inverse @ turns.swapaxes(1, 2)).tolist(), "rotations": turns.tolist()}
        geometry["translations"] = (-turns @ source[..., None])[..., 0].tolist()
    if form == "files":
        for view, parts in enumerate(zip(*geometry.values(), strict=True)):
            with open(folder / f"camera {view + 9}.txt", "w", newline="\r\n") as file:
                for heading, numbers in zip(["camera matrix", "rotation", "translation"], parts, strict=True):
                    np.savetxt(file, numbers, delimiter=",", header=heading, footer=" ", comments="")
        geometry = {"cameras": "camera *.txt"}
    folder.write_job("project", **keys)
    folder.edit_job(geometry=geometry)
    folder.run()
    np.testing.assert_allclose(folder.read("exchange/data"), folder.read("exchange/data", "expected.h5"), atol=1e-5)


def project_blobs(folder, **volume):
    folder.write_job("project", volume=volume, geometry={**GEOMETRY, "rows": 18, "columns": 24})
    folder.run()
    return np.linalg.norm(folder.read("exchange/data") - DEPTH) / np.linalg.norm(DEPTH)


def test_plain_stacks_as_volumes(folder):
    voxels = BLOBS.sample((60,) * 3, scenes.centred((60,) * 3, 0.35))
    tifffile.imwrite(folder / "ct.tif", voxels)
    mrcfile.write(folder / "ct.mrc", voxels, voxel_size=0.35e7)
    assert project_blobs(folder, file="ct.mrc", units="per_mm") < 0.02
    assert project_blobs(folder, file="ct.tif", units="per_mm", spacing=0.35) < 0.02
    folder.edit_job(volume={"spacing": None})
    folder.refuses('"volume.spacing" is missing')


def test_a_compressed_nifti_volume_can_be_spilled_to_disk(folder):
    voxels = np.random.default_rng(0).random((170, 150, 101)) / 100
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / "ct.nii.gz")
    folder.put("ct.h5", "volume/data", voxels.T, {"affine": np.eye(4)})
    geometry = {"beam": "parallel", "rows": 18, "columns": 24, "pixel": 9, "angles_deg": [10, 70]}
    folder.write_job("project", volume={"file": "ct.h5", "units": "per_mm"}, geometry=geometry)
    expected = folder.run()["digest"]
    folder.edit_job(volume={"file": "ct.nii.gz"})
    spilled = folder.run(*tightest(folder, "--no-report"))
    assert spilled["scratch_bytes"] > 0 and spilled["digest"] == expected


def test_a_file_in_the_wrong_place_is_told_apart_from_a_damaged_one(folder, plain):
    (folder / "cloud.pcd").write_text("# .PCD v0.7\n")
    folder.edit_job(observations={"flats": "cloud.pcd"})
    folder.refuses("cloud.pcd: its format is PCD, but here it must be TIFF, PNG, MRC")


def test_a_files_first_bytes_count_for_more_than_its_name(folder):
    write_dicom(folder / "frames.img", COUNTS)
    (folder / "edges.txt").write_text("# a pose graph\nEDGE_SE2 1 2 1 0 0 1 0 0 1 0 1\n")
    assert [folder.summary("inspect", name)["reader"] for name in ("frames.img", "edges.txt")] == ["dicom", "g2o"]


def test_the_detectors_shape_in_a_file(folder, plain):
    vectors = scenes.circle(ANGLES, "cone", 1)
    for shape, seen in [("curved", "curved"), ("flat", None), ([18, 24], None)]:
        folder.put("plain.h5", "geometry/vectors", vectors, {"beam": "cone", "detector": shape})
        assert folder.summary("inspect", "plain.h5")["observations"].get("detector") == seen
    folder.put("plain.h5", "geometry/vectors", vectors, {"detector": "bent"})
    folder.refuses('detector is "bent", but must be flat or curved')


@pytest.mark.parametrize("uneven", [False, True])
def test_a_tilted_and_padded_series_among_others(folder, uneven):
    (folder / "ct").mkdir()
    down = [0, np.cos(0.3), np.sin(0.3)]
    for i, z in enumerate(np.cumsum(np.resize([0.25, 0.25, 0.45 if uneven else 0.25], 110)) - 19):
        affine = np.c_[[0.3, 0, 0, 0], [*np.multiply(0.35, down), 0], [0, 0, 1, 0], [-10, -11, z, 1]]
        pixels = np.round(BLOBS.sample((1, 66, 68), affine)[0] / 0.02 * 500).astype("i2")
        pixels[:3] = 30_000
        facts = {"ImageOrientationPatient": np.round([1, 0, 0, *down], 7).tolist(), "PixelSpacing": [0.35, 0.3]}
        facts |= {"RescaleSlope": 2, "RescaleIntercept": -1000, "PixelPaddingValue": 30_000, "SeriesNumber": 4}
        write_dicom(folder / "ct" / str(i * 37 % 110), pixels, ImagePositionPatient=[-10, -11, round(z, 4)], **facts)
    write_dicom(folder / "ct" / "scout", pixels, SeriesInstanceUID="1.2.9", SeriesDescription="Scout", SeriesNumber=1)
    assert project_blobs(folder, file="ct", series="4") < 0.025
    folder.edit_job(volume={"series": None})
    folder.refuses("volume.series", '"1.2.3": number 4, 110 images', "Scout")


@pytest.mark.parametrize("name", ["philips_axial", "siemens_jpeg2000"])
def test_real_series_match_pydicom(folder, data, name):
    files = filter(pydicom.misc.is_dicom, (data / "ct" / name).iterdir())
    slices = [one for one in map(pydicom.dcmread, files) if "PixelData" in one]
    slices.sort(key=lambda one: one.ImagePositionPatient[2])
    first, last = (np.array(one.ImagePositionPatient, float) for one in (slices[0], slices[-1]))
    affine = np.diag([*map(float, slices[0].PixelSpacing), 0, 1])
    affine[:3, 2:] = np.c_[(last - first) / (len(slices) - 1), first]
    np.testing.assert_allclose(folder.summary("inspect", data / "ct" / name)["volume"]["affine"], affine, atol=1e-12)
    # Equal values and an equal affine give an equal digest.
    voxels = np.array([one.pixel_array * one.RescaleSlope + one.RescaleIntercept for one in slices], "f4")
    ours = folder.summary("inspect", data / "ct" / name)["volume"]["affine"]
    folder.put("ct.h5", "volume/data", voxels, {"affine": np.array(ours, float)})
    digests = set()
    for file in ("ct.h5", str(data / "ct" / name)):
        volume = {"file": file, "units": "hounsfield"}
        folder.write_job("project", volume=volume, geometry={**GEOMETRY, "rows": 1, "columns": 1})
        digests.add(folder.summary("check", "job.json")["settings"]["volume"]["digest"])
    assert len(digests) == 1


@pytest.mark.plain_build
@pytest.mark.parametrize("form", ["tiffs", "projections.mrc"])
def test_the_pin_finds_its_axis(folder, data, form):
    pin = data / "scans" / "pin"
    extra = [pin / "flat_00001.tiff", pin / "dark_00001.tiff"] if form == "tiffs" else []
    missing = folder.summary("init", pin / form, pin / "angles.txt", *extra)["missing"]
    assert missing == [*([] if extra else ["observations.kind"]), "geometry.angles_line"]
    observations = {"crop": [60, 12, 0, 160], "kind": None if extra else "transmission"}
    folder.edit_job(geometry={"angles_line": 11}, observations=observations)
    assert abs(folder.run()["axis_column"] - 85.8) < 0.5


def test_real_nexus_files(folder, data):
    assert folder.summary("inspect", data / "scans" / "k11" / "k11-18014.nxs")["observations"]["shape"] == [
        3001,
        22,
        26,
    ]
    assert folder.summary("init", data / "scans" / "k11" / "k11-18014.nxs")["missing"] == []
    assert "3001 of 22 rows" in folder.call("check", "job.json").stdout
    folder.edit_job(observations={"file": str(data / "scans" / "24888.nxs")})
    folder.refuses("pco1-24888.hdf", "missing")


def test_init_writes_a_job_that_runs_and_replaces_none(fit):
    expected = fit.run()["digest"]
    assert "already" in fit.call("init", "views.h5", "volume.h5", status=2).stderr
    fit.call("init", "views.h5", "volume.h5", "--out", "new.json")
    assert json.loads((fit / "new.json").read_text())["volume"] == {"file": "volume.h5"}
    assert fit.summary("run", "new.json")["digest"] == expected


def test_a_pose_as_an_itk_transform(fit):
    fit.edit_job(export="pose.tfm")
    fit.run()
    numbers = np.array((fit / "pose.tfm").read_text().splitlines()[3].split()[1:], float)
    to_lps = np.diag([-1, -1, 1, 1])
    expected = to_lps @ np.linalg.inv(fit.read("pose/matrix")) @ to_lps
    np.testing.assert_allclose(np.c_[numbers[:9].reshape(3, 3), numbers[9:]], expected[:3], atol=1e-12)
