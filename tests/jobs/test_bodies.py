"""Fits of several bodies, to radiographs from the renderer in implants.py and to measured ones."""

import csv
import functools
import itertools

import implants
import numpy as np
import pytest
import radiographs
import scenes
import SimpleITK
from command import backends
from implants import Implant, gaps, miss, nudged, write_sequence
from scipy import linalg, stats
from scipy.spatial.transform import Rotation

PAIR, POSES = [Implant.lumpy(20), Implant.lumpy(21)], implants.motion(10, 10)


@functools.cache
def images():
    rng = np.random.default_rng(1)
    return np.array([implants.radiographs(PAIR, poses, rng) for poses in POSES])


@pytest.fixture
def frame(folder):
    """A job of one frame. `frame.bodies` are its bodies."""
    folder.bodies = write_sequence(folder, PAIR, POSES, images=images()[:1])
    return folder


@pytest.fixture
def sequence(folder):
    folder.bodies = write_sequence(folder, PAIR, POSES, images=images())
    return folder


def errors(folder, name, truth, centre):
    """(frame, 2): in mm and in degrees."""
    found = folder.read(f"bodies/{name}/{'poses' if len(truth) > 1 else 'pose'}/matrix").reshape(-1, 4, 4)
    return np.array([gaps(*poses, centre) for poses in zip(found, truth, strict=True)])


def assert_found(folder, frames=1):
    assert (errors(folder, "a", POSES[:frames, 0], PAIR[0].centre) < [0.1, 0.25]).all()
    assert (errors(folder, "b", POSES[:frames, 1], PAIR[1].centre) < [0.2, 0.8]).all()


def verdicts(folder, name):
    with open(folder / "motion.csv") as file:
        return [row[f"{name}_verdict"] for row in csv.DictReader(file)]


def test_two_bodies_are_followed_with_error_bars_that_hold(sequence):
    assert sequence.run()["frames_converged"] == len(POSES)
    assert_found(sequence, len(POSES))
    misses = np.array(
        [
            [miss(found, truth, body.centre) for found, truth in zip(matrices, POSES[:, b], strict=True)]
            for b, body in enumerate(PAIR)
            for matrices in [sequence.read(f"bodies/{'ab'[b]}/poses/matrix")]
        ]
    )
    both, covariance = np.concatenate(misses, 1), sequence.read("covariance")
    assert np.array_equal(covariance[:, 6:, 6:], sequence.read("bodies/b/poses/covariance"))
    squares = np.einsum("fi,fij,fj->f", both, np.linalg.inv(covariance), both)
    assert 0.4 < np.median(squares) / stats.chi2(12).median() < 1.6
    assert sequence.summary("verify", "job.json")["passed"]


def test_all_back_ends_and_thread_counts_give_one_file(frame):
    files = set()
    for number, backend in enumerate([*backends(), "auto"]):
        frame.run("--backend", backend, "--threads", 1 + 2 * number)
        files.add((frame / "result.h5").read_bytes())
    assert len(files) == 1


def test_the_images_may_be_inverted_and_on_any_scale(frame):
    frame.put("views.h5", "exchange/data", np.round(255 - 200 * images()[0] / images().max()).astype("u1"))
    frame.run()
    assert_found(frame)
    assert frame.read("nuisance/polarity") == [-1]


def test_a_fixed_body_stays_and_explains_its_shadow(frame):
    frame.bodies[0] |= {"fixed": "on", "pose": {"matrix": POSES[0, 0].tolist()}}
    frame.edit_job(bodies=frame.bodies)
    frame.run()
    assert_found(frame)
    assert np.allclose(frame.read("bodies/a/pose/matrix"), POSES[0, 0], rtol=0, atol=1e-12)
    assert not frame.read("bodies/a/pose/covariance").any()


def landmarks(body, pose, views):
    """The corners that lie furthest along each axis, where the views show them to the nearest 3 pixels."""
    rows = []
    for point in body.vertices[[*body.vertices.argmax(0), body.vertices[:, 2].argmin()]]:
        for view in views:
            source, middle, u, v = implants.BIPLANE[view].reshape(4, 3)
            place = np.linalg.solve(np.c_[u, v, middle - source], (pose @ [*point, 1])[:3] - source)
            rows.append([*point, view, *3 * np.round((place[:2] / place[2] + (implants.PIXELS - 1) / 2) / 3)])
    return rows


@pytest.mark.parametrize("views", [[0, 1], [1]])
def test_landmarks_give_the_first_pose(frame, views):
    for entry, body, pose in zip(frame.bodies, PAIR, POSES[0], strict=True):
        entry["landmarks"] = landmarks(body, pose, views)
        del entry["pose"]
    frame.edit_job(bodies=frame.bodies, observations={"crop": [6, 244, 10, 246]})
    frame.run()
    assert_found(frame)


@pytest.mark.plain_build
def test_a_search_of_all_orientations_finds_a_body_that_starts_upside_down(frame):
    start = nudged(np.random.default_rng(2), POSES[0, 0], PAIR[0].centre, 150, 4)
    frame.bodies[0]["pose"] = {"matrix": start.tolist()}
    frame.edit_job(bodies=frame.bodies[:1])
    assert frame.run(status=1)["stop_reason"] == "poor_fit"
    frame.edit_job(fit={"search_deg": 180})
    frame.run()
    assert (errors(frame, "a", POSES[:1, 0], PAIR[0].centre) < [0.1, 0.25]).all()


def test_the_wrong_mesh_and_a_body_outside_the_images_are_no_success(frame):
    Implant.lumpy(5).write_stl(frame / "a.stl")
    frame.bodies[1]["pose"] = {"translation": [0, 0, 900]}
    frame.edit_job(bodies=frame.bodies)
    found = frame.run(status=1)["bodies"]
    assert [found[name]["stop_reason"] for name in "ab"] == ["poor_fit", "no_overlap"]


@pytest.mark.parametrize("seed", range(3))
def test_one_view_of_noise_confirms_nothing(folder, seed):
    noise = np.random.default_rng(seed).normal(900, 30, (1, 1, implants.PIXELS, implants.PIXELS))
    write_sequence(folder, PAIR[:1], POSES, images=noise, vectors=implants.BIPLANE[:1])
    assert folder.run(status=1)["stop_reason"] == "poor_fit"


def test_a_ball_has_a_place_but_no_orientation(folder):
    height, turn = np.linspace(-1, 1, 400), np.arange(400) * 2.39996
    ball = Implant([12 * np.c_[np.sqrt(1 - height**2)[:, None] * np.c_[np.cos(turn), np.sin(turn)], height]])
    write_sequence(folder, [ball], POSES[:1, :1], fine=2)
    assert folder.run(status=1)["stop_reason"] == "undetermined"
    assert errors(folder, "a", POSES[:1, 0], ball.centre)[0, 0] < 0.1


@pytest.mark.plain_build
def test_one_view_of_a_symmetric_implant_has_two_poses_and_a_sequence_chooses(folder):
    body, far = Implant.lumpy(7, symmetric=True), scenes.circle([90], "cone", 0.5, 40_000, 40_300)
    poses = np.array([[scenes.pose([10, 4 + number, 14 + number], [0, number, 0])] for number in range(8)])
    write_sequence(folder, [body], poses[:1], vectors=far)
    assert folder.run(status=1)["stop_reason"] == "ambiguous"
    both = [folder.read(f"bodies/a/pose/{name}") for name in ["matrix", "second_matrix"]]
    mirror = np.diag([-1, 1, 1, 1])
    for found, truth in zip(both, [poses[0, 0], mirror @ poses[0, 0] @ mirror], strict=True):
        assert gaps(found, truth, body.centre)[1] < 1
    near = scenes.circle([90], "cone", 0.6, 900, 1200)
    entries = write_sequence(folder, [body], poses, vectors=near)
    folder.edit_job(bodies=[entries[0] | {"pose": {"matrix": (mirror @ poses[0, 0] @ mirror).tolist()}}])
    folder.run()
    assert errors(folder, "a", poses[:, 0], body.centre)[:, 1].max() < 1


@pytest.mark.plain_build
def test_bodies_are_found_again_after_lost_frames_and_smoothing_bridges_those(sequence):
    spoilt = images().copy()
    spoilt[3], spoilt[4] = np.random.default_rng(0).poisson(900, spoilt[3].shape), 0
    sequence.put("views.h5", "exchange/data", np.concatenate(spoilt))
    sequence.edit_job(export="motion.csv")
    assert sequence.run(status=1)["frames_converged"] == 8
    assert verdicts(sequence, "a")[2:6] == ["converged", "poor_fit", "blank_images", "converged"]
    plain, widths = errors(sequence, "b", POSES[:, 1], PAIR[1].centre), sequence.read("bodies/b/poses/covariance")
    sequence.edit_job(sequence={"acceleration_mm": 0.1, "acceleration_deg": 0.2})
    sequence.run(status=1)
    smooth, kept = errors(sequence, "b", POSES[:, 1], PAIR[1].centre), np.r_[0:3, 5:10]
    assert (plain[kept] < [0.2, 0.8]).all() and (smooth < [0.3, 0.8]).all()
    assert (np.einsum("fii->fi", sequence.read("bodies/b/poses/covariance") - widths)[kept] < 0).all()


def test_smoothing_is_the_gaussian_posterior(sequence):
    """The same prior, solved densely for small steps from the fitted poses."""
    sequence.edit_job(bodies=sequence.bodies[1:])
    sequence.run()
    poses, covariances = (sequence.read(f"bodies/b/poses/{name}") for name in ["matrix", "covariance"])
    sequence.edit_job(sequence={"acceleration_mm": 0.05, "acceleration_deg": 0.1})
    sequence.run()
    centre, count = PAIR[1].centre, len(poses)
    velocities = np.array([miss(later, earlier, centre) for earlier, later in itertools.pairwise(poses)])
    weights = np.tile(1 / np.repeat([0.05, np.radians(0.1)], 3), count - 2)
    second = weights[:, None] * np.kron(np.diff(np.eye(count), 2, axis=0), np.eye(6))
    posterior = np.linalg.inv(second.T @ second + linalg.block_diag(*np.linalg.inv(covariances)))
    steps = -posterior @ second.T @ (weights * np.diff(velocities, axis=0).ravel())
    found = [miss(*pair, centre) for pair in zip(sequence.read("bodies/b/poses/matrix"), poses, strict=True)]
    sigmas = np.sqrt(np.diag(posterior))
    assert np.abs(steps / sigmas).max() > 1 and np.abs((np.ravel(found) - steps) / sigmas).max() < 0.15
    variances = np.einsum("fii->fi", sequence.read("bodies/b/poses/covariance"))
    assert np.allclose(variances.ravel(), sigmas**2, rtol=0.05, atol=0)


@pytest.mark.parametrize("order", ["xyz", "zxy", "yxz"])
def test_a_joint_has_scipys_angles_and_the_covariance_of_finite_differences(frame, order):
    axes = [scenes.pose([10, 50, -20], [3, 1, -9]), scenes.pose([-5, 30, 15], [0, 4, 12])]
    joint = {"name": "j", "parent": "b", "child": "a", "order": order}
    frame.edit_job(joints=[joint | {"parent_axes": axes[0].tolist(), "child_axes": axes[1].tolist()}])
    frame.run()
    poses = [frame.read(f"bodies/{name}/pose/matrix") for name in "ab"]

    def relative(steps):
        a, b = (
            scenes.pose(np.degrees(step[3:]), step[:3], (pose @ [*body.centre, 1])[:3]) @ pose
            for step, pose, body in zip(steps.reshape(2, 6), poses, PAIR, strict=True)
        )
        return np.linalg.inv(b @ axes[0]) @ a @ axes[1]

    def measures(steps):
        angles = Rotation.from_matrix(relative(steps)[:3, :3]).as_euler(order.upper(), degrees=True)
        return np.r_[miss(relative(steps), relative(0 * steps), np.zeros(3)), angles]

    jacobian = np.array([measures(step) - measures(-step) for step in 1e-5 * np.eye(12)]).T / 2e-5
    covariance = jacobian @ frame.read("covariance")[0] @ jacobian.T
    assert np.allclose(frame.read("joints/j/matrix")[0], relative(np.zeros(12)))
    assert np.allclose(frame.read("joints/j/angles_deg")[0], measures(np.zeros(12))[6:])
    assert np.allclose(frame.read("joints/j/covariance")[0], covariance[:6, :6], rtol=1e-4, atol=1e-11)
    assert np.allclose(frame.read("joints/j/angles_sigma_deg")[0], np.sqrt(np.diag(covariance)[6:]), rtol=1e-4)


def test_every_frame_is_exported(sequence):
    sequence.edit_job(export="motion.csv", export_transforms="itk", joints=[{"name": "j", "parent": "a", "child": "b"}])
    sequence.run()
    poses = np.stack([sequence.read(f"bodies/{name}/poses/matrix") for name in "ab"], 1)
    table = np.genfromtxt(sequence / "motion.csv", delimiter=",", names=True)
    for row, pose in zip(table, poses[:, 1], strict=True):
        assert [row[f"b_m{i // 4}{i % 4}"] for i in range(12)] == pose[:3].ravel().tolist()
        turn, shift = [row[f"b_r{axis}_deg"] for axis in "xyz"], [row[f"b_t{axis}"] for axis in "xyz"]
        assert np.allclose(scenes.pose(turn, shift, PAIR[1].centre), pose, atol=1e-5)
    assert np.array_equal(table["j_angle2_deg"], sequence.read("joints/j/angles_deg")[:, 1])
    assert len(list((sequence / "itk").glob("?_0000?.tfm"))) == 2 * len(POSES)
    itk = SimpleITK.ReadTransform(str(sequence / "itk" / "b_00007.tfm"))
    assert np.allclose(itk.TransformPoint((poses[7, 1] @ [1, 2, 3, 1])[:3]), [1, 2, 3])
    sequence.edit_job(export="motion.tra", export_transforms=None)
    sequence.run()
    assert np.array_equal(np.loadtxt(sequence / "motion.tra", delimiter=",").reshape(poses.shape), poses)


BAD_JOBS = [
    ({"name": "A"}, {}, ["both named"]),
    ({"name": "../b"}, {}, ["a name is"]),
    ({"labels": [1]}, {}, ['"b"', "just one of"]),
    ({"mesh": "job.json"}, {}, ["job.json", "no mesh"]),
    ({"pose": None, "landmarks": [[0, 0, i, 0, 99, 99 + i] for i in range(3)]}, {}, ['"b"', "one line"]),
    ({"pose": {"sigma_translation": 1}}, {}, ["no prior"]),
    ({}, {"joints": [{"name": "j", "parent": "a", "child": "c"}]}, ["no body has that name"]),
    ({}, {"export": "motion.tfm"}, ["export_transforms"]),
    ({}, {"volume": {"phantom": 8}}, ["not used"]),
    ({}, {"sequence": {"frames": 1, "acceleration_mm": 1}}, ["acceleration_deg"]),
]


@pytest.mark.parametrize(("body", "keys", "words"), BAD_JOBS)
def test_a_bad_job_is_refused_with_its_cause(frame, body, keys, words):
    changed = {key: value for key, value in (frame.bodies[1] | body).items() if value is not None}
    frame.edit_job(bodies=[frame.bodies[0], changed], **keys)
    frame.refuses(*words)


@pytest.mark.plain_build
def test_the_femur_and_the_tibia_are_followed_through_a_measured_knee(folder, data):
    source = data / "radiographs" / "knee"
    reference, corners = implants.knee_reference(source), implants.read_stl(source / "femur.stl")
    starts = {"femur": reference[100], "tibia": scenes.pose(*implants.TIBIA)}
    folder.write_job("register", **implants.knee_job(source, "1[01]?", starts))
    assert folder.run()["frames_converged"] == 12
    truth = [reference[number] for number in range(100, 112)]
    assert (errors(folder, "femur", truth, (corners.min(0) + corners.max(0)) / 2) < 1.5).all()


@pytest.mark.plain_build
def test_the_tibia_is_found_from_the_femurs_pose(folder, data):
    source = data / "radiographs" / "knee"
    femur = implants.knee_reference(source)[100]
    job = implants.knee_job(source, "100", {"femur": femur, "tibia": femur})
    job["bodies"][1] |= {"search_deg": 180, "search_mm": 60}
    folder.write_job("register", **job)
    found = np.array(folder.run()["bodies"]["tibia"]["pose"]["matrix"])
    assert max(implants.gaps(found, scenes.pose(*implants.TIBIA), np.zeros(3))) < 3


@pytest.mark.plain_build
@pytest.mark.parametrize("number", radiographs.WRIST)
def test_three_bones_of_a_measured_wrist_are_fitted_together(folder, data, number):
    source = data / "radiographs" / "wrist"
    poses = {"rad": radiographs.WRIST[number], "uln": implants.ULNA[number], "mc3": implants.METACARPAL[number]}
    rng, grid = np.random.default_rng(0), {"units": "per_mm", "spacing": [0.39625, 0.39625, 0.625]}
    bodies = [
        {
            "name": name,
            "volume": {"file": str(source / f"{name}_dcm_cropped.tif"), **grid},
            "pose": {"matrix": nudged(rng, scenes.pose(*pose), np.zeros(3), 4, 3).tolist()},
        }
        for name, pose in poses.items()
    ]
    observations = {"file": str(source / f"*_UND.{number}.tif")}
    folder.write_job("register", bodies=bodies, observations=observations, geometry={"cameras": str(source / "*.txt")})
    folder.run()
    for name, pose in poses.items():
        assert (errors(folder, name, [scenes.pose(*pose)], np.zeros(3)) < [1.5, 3]).all(), name
