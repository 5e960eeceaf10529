"""A pose's information, and the task `plan`, against NumPy and against the errors that registrations make."""

import itertools

import numpy as np
import pytest
import rayfit
import scenes

SHAPE, DETECTOR, ANGLES = (24, 24, 24), (32, 32), list(range(0, 180, 15))
VECTORS, AFFINE = scenes.circle(ANGLES, "cone", 1.5, 200, 300), scenes.centred(SHAPE)
VOLUME = scenes.Blobs(1, 10).sample(SHAPE, AFFINE)
POSE, TARGETS = scenes.pose([20, -10, 30], [1, 2, -1]), np.array([[8.0, 0, 3], [-5, 6, 0]])
pytestmark = pytest.mark.plain_build


def projector(views=slice(None)):
    return rayfit.Projector(VECTORS[views], "cone", DETECTOR, SHAPE, AFFINE)


@pytest.mark.parametrize("nuisance", [[], "auto", ["gain", "offset"], ["scatter"]])
def test_the_information_is_a_schur_complement(nuisance):
    depth, jacobian = (x[3].reshape(32 * 32, -1) for x in projector().derivative(VOLUME, POSE, dtype="f8"))
    t, (y, x) = np.exp(-depth), (np.indices(DETECTOR).reshape(2, -1, 1) - 15.5) / 16
    columns = [depth * t] if nuisance else []
    if nuisance == ["gain", "offset"]:
        columns += [t, t**0]
    if nuisance == ["scatter"]:
        columns += [
            x**i * y ** (n - i) * f for f, degree in [(1, 7), (t, 2)] for n in range(degree + 1) for i in range(n + 1)
        ]
    whitened = t * jacobian / np.sqrt(t)
    if columns:
        others = np.hstack(columns) / np.sqrt(t)
        whitened -= others @ np.linalg.lstsq(others, whitened, rcond=None)[0]
    expected = 500 * whitened.T @ whitened
    found = projector().information(VOLUME, POSE, photons=500, nuisance=nuisance)[3]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6 * expected.max())


def run_plan(folder, status=0, keys=None, **plan):
    folder.put("volume.h5", "volume/data", VOLUME, {"affine": AFFINE})
    geometry = {"beam": "cone", "rows": 32, "columns": 32, "vectors": VECTORS.tolist()}
    sections = {"volume": {"file": "volume.h5"}, "geometry": geometry, "pose": {"matrix": POSE.tolist()}} | (keys or {})
    folder.write_job("plan", **sections, plan={"targets": TARGETS.tolist(), **plan})
    return folder.run(status=status)


def target_error(information):
    moves = [np.hstack([np.eye(3), np.cross(np.eye(3), POSE[:3, :3] @ target).T]) for target in TARGETS]
    return np.sqrt(np.mean([np.trace(m @ np.linalg.solve(information, m.T)) for m in moves]))


def test_the_choice_is_that_of_an_exhaustive_search(folder):
    summary = run_plan(folder, photons=2e4)
    each = projector().information(VOLUME, POSE, photons=2e4)
    errors = [target_error(one) for one in each]
    np.testing.assert_allclose(folder.read("plan/view_errors"), errors, rtol=1e-6)
    assert list(folder.read("plan/ranking")) == list(np.argsort(errors))
    pairs = itertools.product(itertools.combinations(each, 2), np.linspace(0.05, 0.95, 19))
    assert summary["target_error"] == pytest.approx(
        min(target_error(w * a + (1 - w) * b) for (a, b), w in pairs), rel=0.01
    )
    assert sum(summary["photons"]) == pytest.approx(2e4)
    folder.call("verify", "job.json")


def error_made(views, photons, draws=100):
    depth, squares = projector(views).forward(VOLUME, POSE), []
    for seed in range(draws):
        counts = rayfit.simulate_counts(depth, photons, seed)
        fit = rayfit.register(VOLUME, AFFINE, counts, VECTORS[views], "cone", photons=photons, start=POSE)
        squares.append(np.square((fit.pose - POSE)[:3] @ np.c_[TARGETS, [1, 1]].T).sum(0))
    return np.sqrt(np.mean(squares))


def test_the_predicted_error_is_made_and_a_right_angle_is_no_better(folder):
    summary = run_plan(folder, photons=1e4, views=1, taken=[[0, 1e4]])
    made, at_right_angles = (error_made([0, view], 1e4) for view in (summary["views"][0], ANGLES.index(90)))
    assert summary["target_error"] == pytest.approx(made, rel=0.25)
    assert summary["target_error"] <= folder.read("plan/view_errors")[ANGLES.index(90)] * (1 + 1e-9)
    assert made < 1.15 * at_right_angles  # 100 draws measure each to about 5%


def test_a_prior_and_a_spectrum_count(folder):
    plain = run_plan(folder, photons=1e3)["target_error"]
    pose = {"matrix": POSE.tolist(), "sigma_translation": 1e-3, "sigma_rotation_deg": 1e-6}
    assert run_plan(folder, photons=1e3, keys={"pose": pose})["target_error"] == pytest.approx(3**0.5 * 1e-3, rel=0.01)
    assert run_plan(folder, photons=1e3, keys={"physics": {"blur": 3}})["target_error"] > 1.1 * plain


def test_one_parallel_view_is_undetermined(folder):
    geometry = {"beam": "parallel", "rows": 32, "columns": 32, "pixel": 1, "angles_deg": [0, 90]}
    assert run_plan(folder, 1, {"geometry": geometry}, photons=1e4, views=1)["stop_reason"] == "undetermined"
    assert run_plan(folder, 0, {"geometry": geometry}, photons=1e4, views=2)["views"] == [0, 1]
    folder.edit_job(plan={"photons": 1e4, "taken": [[2, 100]]})
    assert "names view 2" in folder.call("run", "job.json", status=2).stderr
