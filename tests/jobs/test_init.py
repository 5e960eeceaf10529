"""`rayfit init` on the sets of files that people have."""

import json
import os
import struct

import nibabel
import numpy as np
import pytest
import tifffile
from command import EARLIER_RESULT

CAMERA = "camera matrix\n900,0,2\n0,900,1\n0,0,1\nrotation\n1,0,0\n0,1,0\n0,0,1\ntranslation\n{}\n0\n800\n"
TRIANGLE = bytes(80) + struct.pack("<I12fH", 1, *range(12), 0)


def images(folder, *names, shape=(3, 4), value=100):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, np.full(shape, value, np.uint16), photometric="minisblack")


def volume(folder, name="ct.nii"):
    nibabel.save(nibabel.Nifti1Image(np.full((4, 4, 4), -1000, np.int16), np.eye(4)), folder / name)


def init(folder, *names):
    missing = folder.summary("init", *names, "--force")["missing"]
    return json.loads((folder / "job.json").read_text()), missing


@pytest.mark.parametrize(
    ("views", "flats", "darks"),
    [
        ("tomo_{}", ["ob_1", "ob_2"], ["dc_1"]),
        ("inflated{}", ["FlatBefore1", "FlatAfter1"], ["scanDark"]),
        ("dark_chocolate_{}", ["dark_chocolate_flat"], ["dark_1", "dark_2"]),
        ("white_oak_{}", [f"ref{i}" for i in range(5)], ["white_oak_dark"]),
        ("raw/{}", ["flats/1", "flats/2"], ["Dark fields/1"]),
    ],
)
def test_a_folder_with_flats_and_darks_inside(folder, views, flats, darks):
    images(folder, *(f"scan/{views.format(i)}.tif" for i in range(6)), value=600)
    images(folder, *(f"scan/{name}.tif" for name in flats), value=1100)
    images(folder, *(f"scan/{name}.tif" for name in darks), value=100)
    (folder / "scan/angles.txt").write_text("0\n30\n60\n90\n120\n150\n")
    (folder / "scan/notes.txt").write_text("1\n2\n")
    job, missing = init(folder, "scan/")
    assert missing == []
    assert job["geometry"]["angles_file"] == "scan/angles.txt"
    for key, names in [("flats", flats), ("darks", darks)]:
        found = folder.summary("inspect", job["observations"][key])["observations"]["shape"]
        assert found[0] == len(names)
    assert "6 of 3 rows" in folder.call("check", "job.json").stdout


def test_a_name_counts_after_the_contents(folder):
    volume(folder, "flat_foot.nii")
    images(folder, "white.tif")
    job, _ = init(folder, "flat_foot.nii", "white.tif")
    assert (job["volume"]["file"], job["observations"]["file"]) == ("flat_foot.nii", "white.tif")
    (folder / "angles.txt").write_text("".join(f"{i} {i * i} 2\n" for i in range(6)))
    job, _ = init(folder, "white.tif", "angles.txt")
    assert (job["task"], job["beads"]) == ("calibrate", {"file": "angles.txt"})
    (folder / "readme.txt").write_text("Scanned on Monday\n")
    assert "readme.txt: line 1" in folder.call("init", "white.tif", "readme.txt", "--force", status=2).stderr


def test_radiographs_keep_the_order_of_their_cameras(folder):
    images(folder, "side.tif", "front.tif")
    images(folder, "bone.tif", shape=(5, 6, 7))
    for number in (1, 2):
        (folder / f"cam{number}.txt").write_text(CAMERA.format(number))
    job, missing = init(folder, "side.tif", "bone.tif", "front.tif", "cam2.txt", "cam1.txt")
    assert job["volume"] == {"file": "bone.tif"}
    assert job["observations"]["file"] == "{side.tif,front.tif}"
    assert job["geometry"] == {"cameras": "{cam2.txt,cam1.txt}"}
    assert set(missing) == {"volume.spacing", "volume.units", "pose"}
    assert "1 images for 2 cameras" in folder.call("init", "side.tif", "cam?.txt", "--force", status=2).stderr

    volume(folder)
    init(folder, "ct.nii", "cam2.txt", "cam1.txt")
    folder.edit_job(geometry={"rows": 3, "columns": 4})
    folder.run("--no-report")
    np.testing.assert_allclose(folder.read("geometry/vectors")[:, 0], [-2, -1])
    (folder / "cam1.txt").unlink()
    folder.refuses("cam1.txt", "no such file")


def test_images_that_a_shell_lists_are_in_the_order_of_their_numbers(folder):
    names = [f"p_{i}.tif" for i in (8, 9, 10, 11, 12, 13)]
    images(folder, *names)
    assert init(folder, *sorted(names))[0]["observations"]["file"] == "p_*.tif"
    assert init(folder, *sorted(names[:5]))[0]["observations"]["file"] == "{" + ",".join(names[:5]) + "}"


def test_a_folder_with_a_volume_and_a_few_radiographs(folder):
    images(folder, "case/front.tif", "case/side.tif")
    volume(folder, "case/ct.nii")
    job, _ = init(folder, "case")
    assert (job["task"], job["volume"]["file"]) == ("register", "case/ct.nii")
    images(folder, *(f"case/{i}.tif" for i in range(20)))
    assert init(folder, "case")[0]["task"] == "reconstruct"


def test_a_folder_with_a_series_of_slices_and_two_radiographs(folder, data):
    images(folder, "case/front.tif", "case/side.tif")
    (folder / "case/ct").symlink_to(data / "ct/philips_axial")
    job, _ = init(folder, "case")
    assert (job["volume"]["file"], job["observations"]["file"]) == ("case/ct", "case")


def test_two_volumes_are_named_as_such(folder):
    images(folder, "front.tif")
    images(folder, "radius.tif", shape=(5, 6, 7))
    images(folder, "ulna.tif", shape=(6, 7, 8))
    message = folder.call("init", ".", status=2).stderr
    assert "ulna.tif: the job has its volume from" in message and "radius.tif" in message


def test_a_folder_of_hdf5_files(folder):
    (folder / "scan").mkdir()
    folder.put("scan/sample.h5", "exchange/data", np.full((6, 3, 4), 500, "u2"))
    folder.put("scan/flats.h5", "frames", np.full((2, 3, 4), 1000, "u2"))
    folder.put("scan/motors.h5", "positions", np.arange(6))
    (folder / "scan/result.h5").write_bytes(EARLIER_RESULT)
    (folder / "scan/angles.txt").write_text("0\n0\n0\n30\n60\n90\n120\n150\n")
    job, missing = init(folder, "scan")
    assert job["observations"] == {"file": "scan/sample.h5", "flats": "scan/flats.h5"}
    assert missing == ["geometry.angles_line"]
    folder.edit_job(geometry={"angles_line": 3})
    folder.call("check", "job.json")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a part", TRIANGLE),
        ("a part.txt", b"solid a\nfacet normal 0 0 1\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendsolid\n"),
        ("a part.dat", b"# a\no part\nv 1 2 3\nv 0 2 3\nv 1 0 3\nf 1 2 3\n"),
    ],
)
def test_a_mesh_becomes_a_body_whatever_its_name(folder, name, content):
    images(folder, "a.tif")
    (folder / name).write_bytes(content)
    job, missing = init(folder, name, "a.tif")
    assert job["task"] == "register" and job["bodies"] == [{"name": "a_part", "mesh": name}]
    assert "bodies.pose" in missing
    assert folder.summary("inspect", name)["triangles"] == 1


def test_a_name_that_is_not_utf8_gives_valid_json(folder):
    name, job = os.fsdecode(b"caf\xe9.nii"), os.fsdecode(b"\xe9t\xe9.json")
    volume(folder, name)
    assert folder.summary("init", name, "--out", job)["job"] == "\uefe9t\uefe9.json"
    assert json.loads((folder / job).read_bytes())["volume"]["file"] == "caf\uefe9.nii"
    for _ in range(2):  # the second run must know the first one's files
        assert folder.summary("run", job, "--no-report")["converged"]
