"""`adjust` against SciPy's least squares, and against Ceres's figures on real problems."""

import numpy as np
import pytest
from command import backends
from graphs import Bundle, Ring
from scipy.optimize import least_squares
from test_cuda import CUDA, SIMULATED


def write(folder, text, **keys):
    (folder / "graph.txt").write_text(text)
    folder.write_job("adjust", graph={"file": "graph.txt"}, fit={"tolerance": 1e-12, **keys})


def solve(residuals, start, free):
    """The minimum over some of the numbers, its loss, and the covariance of all."""

    def filled(x):
        numbers = start.copy()
        numbers[free] = x
        return numbers

    fit = least_squares(
        lambda x: residuals(filled(x)).ravel(), start[free], "3-point", x_scale="jac", ftol=1e-14, xtol=1e-14
    )
    covariance = np.zeros((len(start), len(start)))
    covariance[np.ix_(free, free)] = np.linalg.inv(fit.jac.T @ fit.jac)
    return filled(fit.x), fit.cost, covariance, 2 * fit.cost / (len(fit.fun) - len(fit.x))


def test_a_bundle_reaches_scipys_minimum_in_its_stated_gauge(folder):
    problem = Bundle(1)
    write(folder, problem.text(), covariance="on")
    summary = folder.run()
    *_, camera, _, axis, _, _, _ = summary["gauge"].split()
    start = np.r_[problem.cameras.ravel(), problem.points.ravel()]
    free = np.setdiff1d(np.arange(6, len(start)), 9 * int(camera) + 3 + "xyz".index(axis))
    best, loss, covariance, dispersion = solve(
        lambda x: problem.residuals(x[:45].reshape(-1, 9), x[45:].reshape(-1, 3)), start, free
    )
    assert summary["loss"] == pytest.approx(loss, 1e-9)
    assert np.allclose(
        np.r_[folder.read("graph/cameras").ravel(), folder.read("graph/points").ravel()], best, 1e-5, 1e-5
    )
    assert np.allclose(folder.read("graph/camera_covariance")[2], dispersion * covariance[18:27, 18:27], 1e-3, 1e-9)
    assert np.allclose(folder.read("graph/point_covariance")[-1], dispersion * covariance[-3:, -3:], 1e-3)


@pytest.mark.parametrize("solver", ["direct", "pcg"])
@pytest.mark.parametrize("flat", [True, False])
def test_a_pose_graph_reaches_scipys_minimum(folder, flat, solver):
    problem = Ring(2, flat)
    write(folder, problem.text(), solver=solver)
    summary = folder.run()
    assert summary["solver"] == solver and "lowest id, 67" in summary["gauge"]
    free = [6 * i + n for i in range(11) for n in problem.free]
    best, loss, _, _ = solve(lambda x: problem.residuals(x.reshape(-1, 6)), problem.poses.ravel(), free)
    assert summary["initial_loss"] == pytest.approx(np.square(problem.residuals(problem.poses)).sum() / 2, 1e-12)
    assert summary["loss"] == pytest.approx(loss, 1e-9)
    assert np.allclose(folder.read("graph/poses")[:, :2], best.reshape(-1, 6)[:, :2], 0, 1e-5)
    assert list(folder.read("graph/ids")) == list(problem.ids)


@pytest.mark.parametrize("problem", [Bundle(3), Ring(3, True), Ring(3, False)], ids=["bal", "se2", "se3"])
def test_the_export_is_the_solved_problem_and_every_back_end_writes_it(folder, problem):
    write(folder, problem.text())
    summary = folder.run()
    solved = (folder / summary["export"]).read_text()
    (folder / "graph.txt").write_text(
        "\ufeff# a note\r\n\r\n" + problem.text().replace("\n", " \r\n").replace(" ", "\t")
    )
    digests = {folder.run("--backend", name, "--threads", 1 + i)["digest"] for i, name in enumerate(backends())}
    folder.command = SIMULATED
    assert digests == {summary["digest"], folder.run(*CUDA)["digest"]} and len(digests) == 1
    write(folder, solved)
    assert folder.run()["initial_loss"] == pytest.approx(summary["loss"], 1e-9)


def test_fixed_vertices_stay_and_a_false_edge_is_outvoted(folder):
    problem = Ring(4, True)
    write(folder, problem.text() + "FIX 100 97\n")
    folder.edit_job(graph={"loss": "cauchy", "scale": 5})
    folder.run()
    clean = folder.read("graph/poses")
    assert np.array_equal(clean[:2], problem.numbers(problem.poses)[:2])
    write(folder, problem.text() + "FIX 100 97\nEDGE_SE2 94 70 9 9 1 400 0 0 400 0 400\n")
    folder.edit_job(graph={"loss": "cauchy", "scale": 5})
    folder.run()
    assert np.abs(folder.read("graph/poses") - clean).max() < 0.05 and folder.read("graph/squares").argmax() == 24


def test_a_point_seen_once_is_undetermined_and_a_cut_fit_is_no_success(folder):
    problem = Bundle(5)
    problem.pairs, problem.seen = problem.pairs[3:], problem.seen[3:]
    write(folder, problem.text(), covariance="on")
    assert folder.run(status=1)["stop_reason"] == "undetermined"
    variances = np.trace(folder.read("graph/point_covariance"), axis1=1, axis2=2)
    assert variances[0] > 1e6 * variances[1:].max()
    write(folder, problem.text(), max_iterations=2)
    assert folder.run(status=1)["stop_reason"] == "max_iterations"


def test_init_and_inspect_know_both_formats(folder):
    for name, problem, counts in [("a.txt", Bundle(1), (45, 160)), ("b.g2o", Ring(1, True), (12, 24))]:
        (folder / name).write_text(problem.text())
        seen = folder.summary("inspect", name)
        assert (seen["vertices"], seen["factors"]) == counts
        assert folder.summary("run", folder.summary("init", name, "--out", f"{name}.json")["job"])["task"] == "adjust"


PAIR = "VERTEX_SE2 1 0 0 0\nVERTEX_SE2 2 1 0 0\nEDGE_SE2 1 2 1 0 0 1 0 0 1 0 1\n"
CAMERA = "0 0 0 0 0 -5 100 0 0\n"
FAULTS = {
    "line 4: there is no vertex 9": PAIR + "FIX 9\n",
    "line 5: the vertex 9 is fixed, but no line says where": PAIR + "EDGE_SE2 1 9 1 0 0 1 0 0 1 0 1\nFIX 9\n",
    "line 2: the vertex 2 is fixed, but no line says where": "EDGE_SE2 1 2 1 0 0 1 0 0 1 0 1\nFIX 1 2\n",
    "vertex 3 is in a part of 2 vertices": PAIR + "EDGE_SE2 3 4 1 0 0 1 0 0 1 0 1\n",
    "line 4: a number of the information matrix is missing; is the file cut": PAIR + "EDGE_SE2 1 2 1 0 0 1 0",
    'line 4: a number of the vertex is "nan"': PAIR + "VERTEX_SE2 3 nan 0 0\n",
    'is "1e999"': PAIR + "VERTEX_SE2 3 1e999 0 0\n",
    "edge on line 4 has an information matrix that is not positive": PAIR + "EDGE_SE2 1 2 1 0 0 1 2 0 1 0 1\n",
    "vertex 3 is in a part of 2 vertices that is cut off": PAIR
    + PAIR.replace("SE2 1 2", "SE2 3 4").replace("SE2 1", "SE2 3").replace("SE2 2", "SE2 4"),
    "vertex 0 is in a part of 1 vertex": PAIR + "VERTEX_SE2 0 0 0 0\n",
    "line 4: the vertex 2 is already on line 2": PAIR + "VERTEX_SE2 2 0 0 0\n",
    "edge on line 4 joins the vertex 1 to itself": PAIR + "EDGE_SE2 1 1 1 0 0 1 0 0 1 0 1\n",
    "line 4: it has more numbers": PAIR + "VERTEX_SE2 3 0 0 0 0\n",
    'line 4: the first word is "EDGE_BEARING_SE2_XY"': PAIR + "EDGE_BEARING_SE2_XY 1 3 0 1\n",
    "vertex 3 is in a part of 1 vertex": PAIR + "VERTEX_XY 3 0 0\n",
    "line 4: the vertex 2 must be a landmark here, but is a pose on line 2": PAIR + "EDGE_SE2_XY 1 2 1 0 1 0 1\n",
    "line 4: there is no offset 5": PAIR + "EDGE_SE2_POINTXY_OFFSET 1 3 5 1 0 1 0 1\n",
    "line 4: SE2 and SE3 are mixed": PAIR + "VERTEX_SE3:QUAT 3 0 0 0 0 0 0 1\n",
    "vertex 100 has a quaternion": "VERTEX_SE3:QUAT 100 0 0 0 0 0 0 0\n" + Ring(1, False).text().split("\n", 1)[1],
    'line 2: the point\'s index is "1", but must be a whole number from 0 to 0': "1 1 1\n0 1 5 5\n"
    + CAMERA
    + "1 1 1\n",
    "line 4: the file ends after 0 of its 1 points": "1 1 1\n0 0 5 5\n" + CAMERA + "1 1\n",
    "line 5: there is more": "1 1 1\n0 0 5 5\n" + CAMERA + "1 1 1\n1\n",
    "point 1 is in a part of 1 vertex": "1 2 1\n0 0 5 5\n" + CAMERA + "1 1 1\n2 2 2\n",
    "observation on line 2 is not finite": "1 1 1\n0 0 5 5\n" + CAMERA + "1 1 5\n",
    "far more than the file holds": "2000000000 2000000000 2000000000\n",
    "not plain text": "BZh91AY&SY\x01\x00\x02",
    "it is empty": "\n# nothing\n",
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_refused_with_its_line_or_vertex(folder, words):
    write(folder, FAULTS[words])
    folder.refuses("graph.txt", words)


@pytest.mark.plain_build
@pytest.mark.parametrize(
    ("name", "solver", "initial", "final"),
    [
        ("problem-16-22106-pre.txt", "auto", 4185659.5182, 18033.9035),
        ("problem-16-22106-pre.txt", "pcg", 4185659.5182, 18033.9035),
        ("parking-garage.g2o", "auto", 16720.018 / 2, 0.6193453),
    ],
)
def test_real_problems_reach_ceress_loss(folder, data, name, solver, initial, final):
    folder.write_job("adjust", graph={"file": str(data / "graphs" / name)}, fit={"solver": solver})
    summary = folder.run("--threads", 2)
    assert (summary["initial_loss"], summary["loss"]) == pytest.approx((initial, final), 1e-6)
    assert folder.run("--threads", 1)["digest"] == summary["digest"]
