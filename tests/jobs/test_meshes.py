"""Bodies as the task `project` shows them: mesh files, their mending, materials, and parts of a CT."""

import numpy as np
import pytest
import scenes
from implants import Implant

PIXELS = 48
BODY, POSE = Implant.lumpy(3), scenes.pose([20, -35, 50], [3, -4, 2])
VECTORS = scenes.circle([0, 70], "cone", 2.0, 900, 1200)
CORNERS = np.array([[x, y, z] for x in (-9.0, 9) for y in (-7.0, 7) for z in (-12.0, 12)])
SIDES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


def write_job(folder, bodies, vectors=VECTORS, beam="cone", **keys):
    geometry = {"beam": beam, "rows": PIXELS, "columns": PIXELS, "vectors": vectors.tolist()}
    folder.write_job("project", bodies=bodies, geometry=geometry, **keys)


def mesh(name, **keys):
    return {"name": name.split(".")[0], "mesh": name, "attenuation": 0.1, "pose": {"matrix": POSE.tolist()}, **keys}


def projected(folder, *bodies, **keys):
    write_job(folder, bodies, **keys)
    folder.run()
    return folder.read("exchange/data")


def paths(body, pose=POSE, vectors=VECTORS, beam="cone"):
    return np.array([body.paths(pose, view, PIXELS, beam=beam) for view in vectors])


def obj_text(vertices, faces):
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in np.asarray(vertices, float).tolist()]
    return "\n".join(lines + ["f " + " ".join(str(corner + 1) for corner in face) for face in faces]) + "\n"


@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_two_meshes_add_up_to_the_chords_of_another_renderer(folder, beam):
    other, vectors = Implant.lumpy(4), scenes.circle([0, 70], beam, 2.0, 900, 1200)
    BODY.write_stl(folder / "a.stl")
    other.write_stl(folder / "b.stl")
    second = mesh("b.stl", attenuation=0.03, pose={"rotation_deg": [0, 40, 0], "translation": [1, 2, 3]})
    found = projected(folder, mesh("a.stl"), second, vectors=vectors, beam=beam)
    turned = scenes.pose([0, 40, 0], [1, 2, 3], other.centre)
    truth = 0.1 * paths(BODY, POSE, vectors, beam) + 0.03 * paths(other, turned, vectors, beam)
    assert truth.max() > 2 and np.abs(found - truth).max() < 1e-3


def test_rays_through_edges_and_corners_count_each_face_once(folder):
    (folder / "a.obj").write_text(obj_text(CORNERS, SIDES))
    found = projected(folder, mesh("a.obj", pose={}), vectors=scenes.circle([0], "parallel", 2.0), beam="parallel")
    assert set(np.round(found, 5).ravel().tolist()) == {0, np.float32(1.4).item()}
    assert np.count_nonzero(found) == 9 * 12


def ascii_stl(vertices):
    facets = ["".join(f"  vertex {x!r} {y!r} {z!r}\n" for x, y, z in own) for own in vertices[BODY.triangles].tolist()]
    return (
        "solid a\n"
        + "".join(f"facet normal 0 0 0\nouter loop\n{own}endloop\nendfacet\n" for own in facets)
        + "endsolid"
    )


def ply(vertices, kind):
    head = f"ply\nformat {kind} 1.0\nelement vertex {len(vertices)}\n"
    head += "".join(f"property float {axis}\n" for axis in "xyz")
    head += f"element face {len(BODY.triangles)}\nproperty list uchar int vertex_indices\nend_header\n"
    if kind == "ascii":
        rows = vertices.tolist() + [[3, *face] for face in BODY.triangles.tolist()]
        return (head + "".join(" ".join(map(repr, row)) + "\n" for row in rows)).encode()
    order = "<" if "little" in kind else ">"
    faces = b"".join(b"\3" + face.astype(order + "i4").tobytes() for face in BODY.triangles)
    return head.encode() + vertices.astype(order + "f4").tobytes() + faces


def test_every_format_gives_the_same_bits(folder):
    BODY.write_stl(folder / "a.stl")
    first, vertices = projected(folder, mesh("a.stl")), BODY.vertices.astype("f4").astype(float)
    relative = "".join("f {}/1/1 {}//1 {}/2\n".format(*face - len(vertices)) for face in BODY.triangles)
    files = {
        "solid.stl": b"solid, says this binary file".ljust(80) + (folder / "a.stl").read_bytes()[80:],
        "text.STL": ascii_stl(vertices).encode(),
        "windows.stl": ascii_stl(vertices).upper().replace("\n", "\r\n").encode("utf-8-sig"),
        "a.obj": obj_text(vertices, BODY.triangles).encode(),
        "relative.obj": ("# made by hand\nmtllib a.mtl\n" + obj_text(vertices, []) + "vn 0 0 1\n" + relative).encode(),
        **{f"{kind}.ply": ply(vertices, kind) for kind in ["ascii", "binary_little_endian", "binary_big_endian"]},
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
        assert np.array_equal(projected(folder, mesh(name)), first), name


@pytest.mark.parametrize("fault", ["inside out", "some flipped", "a hole", "repeats"])
def test_a_mesh_is_mended_where_there_is_one_way(folder, fault):
    triangles = BODY.triangles.copy()
    if fault in ("inside out", "some flipped"):
        step = 1 if fault == "inside out" else 3
        triangles[::step] = triangles[::step, ::-1]
    triangles = {"a hole": triangles[1:], "repeats": np.r_[triangles, triangles[:5]]}.get(fault, triangles)
    BODY.write_stl(folder / "a.stl", triangles)
    write_job(folder, [mesh("a.stl")])
    assert "a.stl: the mesh was mended" in folder.call("run", "job.json").stderr
    assert np.abs(folder.read("exchange/data") - 0.1 * paths(BODY)).max() < 1e-3


def test_an_open_end_is_capped_and_a_cavity_stays_empty(folder):
    cavity = [[corner + 8 for corner in side[::-1]] for side in SIDES]
    (folder / "a.obj").write_text(obj_text(np.r_[CORNERS, CORNERS / 2], SIDES[1:] + cavity))
    truth = paths(Implant([CORNERS])) - paths(Implant([CORNERS / 2]))
    assert np.abs(projected(folder, mesh("a.obj")) - 0.1 * truth).max() < 1e-3


BAD_MESHES = {
    "not flat": obj_text(CORNERS, SIDES[1:2] + SIDES[3:]),
    "no solid": obj_text(CORNERS, SIDES[:1]),
    "no faces": obj_text(CORNERS, []),
    "only 8": obj_text(CORNERS, [[0, 1, 8]]),
    "nan": obj_text(CORNERS * [1, np.nan, 1], SIDES),
}


@pytest.mark.parametrize("words", BAD_MESHES)
def test_a_mesh_that_cannot_be_mended_is_named_with_its_fault(folder, words):
    (folder / "a.obj").write_text(BAD_MESHES[words])
    write_job(folder, [mesh("a.obj")])
    folder.refuses("a.obj", words)


def test_a_file_that_is_cut_short_is_refused(folder):
    BODY.write_stl(folder / "whole.stl")
    text = ascii_stl(BODY.vertices).encode()
    for content in [(folder / "whole.stl").read_bytes()[:-60], text[: text.rindex(b"facet normal")]]:
        (folder / "a.stl").write_bytes(content)
        write_job(folder, [mesh("a.stl")])
        folder.refuses("a.stl", "cut short")


def test_a_material_has_its_tabulated_attenuation(folder):
    """NIST gives 0.766 cm^2/g for titanium at 60 keV, and 1.213 at 50."""
    BODY.write_stl(folder / "a.stl")
    body = {key: value for key, value in mesh("a.stl", material="Ti", density=4.5).items() if key != "attenuation"}
    assert np.allclose(projected(folder, body), 0.766 * 0.45 * paths(BODY), rtol=0.01, atol=1e-3)
    physics = {"energies_kev": [50], "reference_kev": 60, "materials": [{"name": "Ti", "density": 4.5}]}
    assert np.allclose(projected(folder, body, physics=physics), 1.213 * 0.45 * paths(BODY), rtol=0.01, atol=1e-3)
    del body["material"], body["density"]
    write_job(folder, [body])
    folder.refuses('"a"', '"material"')


@pytest.mark.parametrize("by", ["labels", "hounsfield"])
def test_the_parts_of_a_ct_move_on_their_own(folder, by):
    labels = np.zeros((20, 20, 20), "u1")
    labels[2:8, 4:15, 5:11], labels[10:18, 6:12, 3:17] = 1, 2
    values = np.choose(labels, [0, 500, 1500]).astype("i2")
    folder.put("labels.h5", "volume/data", labels, {"spacing": [2, 2, 2]})
    volume = {"file": "ct.h5", "units": "hounsfield"}
    truth = 0
    for label, pose in [(1, POSE), (2, np.eye(4))]:
        folder.put("ct.h5", "volume/data", np.where(labels == label, values, -1000), {"spacing": [2, 2, 2]})
        write_job(folder, None, volume=volume, pose={"matrix": pose.tolist()})
        folder.edit_job(bodies=None)
        folder.run()
        truth = truth + folder.read("exchange/data")
    folder.put("ct.h5", "volume/data", values)
    rules = {"labels": [[1], [2]], "hounsfield": [[300, 900], [1000, 3000]]}[by]
    bodies = [{"name": "a", by: rules[0], "pose": {"matrix": POSE.tolist()}}, {"name": "b", by: rules[1]}]
    volume |= {"labels": "labels.h5"} if by == "labels" else {}
    assert truth.max() > 1 and np.abs(projected(folder, *bodies, volume=volume) - truth).max() < 1e-3
    write_job(folder, [bodies[0], {**bodies[1], by: rules[0]}], volume=volume)
    folder.refuses("both have the voxel")
