"""Bodies from Python: the command's bits, frames on demand, and misuse."""

import implants
import numpy as np
import pytest
import rayfit
import scenes
from implants import BIPLANE, Implant

pytestmark = pytest.mark.plain_build
PAIR, POSES = [Implant.lumpy(30), Implant.lumpy(31)], implants.motion(15, 3)


@pytest.fixture(scope="module")
def frames():
    return [implants.radiographs(PAIR, poses, np.random.default_rng(0)) for poses in POSES]


def mesh(index=0, **keys):
    body = PAIR[index]
    given = {"vertices": body.vertices.astype("f4"), "triangles": body.triangles, "pose": POSES[0, index]}
    return rayfit.Body(**given | keys)


def test_a_track_has_the_bits_of_the_job(folder, frames):
    entries = implants.write_sequence(folder, PAIR, POSES, images=frames)
    folder.edit_job(joints=[{"name": "j", "parent": "a", "child": "b", "order": "zyx"}])
    folder.run()
    bodies, done = [mesh(index, pose=entry["pose"]["matrix"]) for index, entry in enumerate(entries)], []
    track = rayfit.track(bodies, frames, BIPLANE, "cone", on_frame=done.append)
    assert track.converged and done == [0, 1, 2] and np.isnan(track.second_poses).all()
    assert np.array_equal(track.poses[:, 1], folder.read("bodies/b/poses/matrix"))
    assert np.array_equal(track.joint_covariances, folder.read("covariance"))
    assert np.allclose(track.joint(0, 1, order="zyx").angles_sigma_deg, folder.read("joints/j/angles_sigma_deg"))


def test_an_uncertain_geometry_widens_the_error_bars(frames):
    plain, wide = (
        rayfit.track([mesh()], frames[:1], BIPLANE, "cone", geometry_sigma=sigma)
        for sigma in (None, [1, 1, 1, 0, 0, 0])
    )
    assert np.array_equal(plain.poses, wide.poses)
    assert np.allclose(np.sqrt(np.diag((wide.covariances - plain.covariances)[0, 0]))[2], 0.7, atol=0.35)


def test_a_mesh_and_a_volume_are_projected_together():
    volume, pose = np.random.default_rng(0).random((6, 7, 8), "f4") / 50, scenes.pose([9, 20, 30], [1, 2, 3])
    bodies = [mesh(attenuation=0.2), rayfit.Body(volume=volume, affine=[4, 4, 4], pose=pose)]
    alone = rayfit.Projector(BIPLANE, "cone", (96, 96), volume.shape, [4, 4, 4]).forward(volume, pose)
    chords = np.array([PAIR[0].paths(POSES[0, 0], view, 96) for view in BIPLANE])
    assert np.abs(rayfit.project_bodies(bodies, BIPLANE, "cone", (96, 96)) - alone - 0.2 * chords).max() < 2e-3


def test_an_error_in_reading_a_frame_reaches_the_caller(frames):
    with pytest.raises(rayfit.InputError, match="frame 1"):
        rayfit.track([mesh()], [frames[0], frames[1][:, 1:]], BIPLANE, "cone")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"triangles": PAIR[0].triangles + 1}, "there are only"),
        ({"triangles": None}, "triangles"),
        ({"vertices": PAIR[0].vertices * np.nan}, "finite"),
        ({"volume": np.ones((2, 2, 2), "f4"), "affine": [1, 1, 1]}, "either a mesh or a volume"),
        ({"pose": 2 * np.eye(4)}, "pose"),
        ({"fixed": True}, "nothing to fit"),
        ({"search_deg": -1}, "search range"),
    ],
)
def test_a_bad_body_is_refused(frames, keys, words):
    with pytest.raises(rayfit.InputError, match=words):
        rayfit.track([mesh(**keys)], frames, BIPLANE, "cone")
