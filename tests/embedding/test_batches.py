"""Batches against single calls, prepared volumes, the objectives' further outputs, and SciPy's solvers."""

import numpy as np
import pytest
import rayfit
import scenes
from command import backends
from rayfit import InputError
from scipy.sparse import linalg

pytestmark = pytest.mark.plain_build
SHAPE, DETECTOR = (19, 35, 21), (9, 14)


def projector(beam="cone"):
    return rayfit.Projector(scenes.circle([0, 40, 100], beam, 3, 200, 300), beam, DETECTOR, SHAPE, 1.0)


def random_batch(volumes, poses):
    rng = np.random.default_rng(1)
    matrices = [rayfit.compose_pose(60 * rng.normal(size=3), rng.normal(size=3)) for _ in range(int(np.prod(poses)))]
    return rng.random((*volumes, *SHAPE), "f4"), np.reshape(matrices, (*poses, 4, 4))


def singles(volumes, poses):
    leading = np.broadcast_shapes(volumes.shape[:-3], poses.shape[:-2])
    volumes, poses = np.broadcast_to(volumes, leading + SHAPE), np.broadcast_to(poses, (*leading, 4, 4))
    return [(index, volumes[index], poses[index]) for index in np.ndindex(leading)]


@pytest.fixture(params=backends())
def backend(request):
    rayfit.configure(request.param, 3)
    yield
    rayfit.configure()


SHAPES = [((), (5,)), ((), (1,)), ((2,), ()), ((2,), (3, 1)), ((2,), (3, 2)), ((2, 1), (3,)), ((1, 2), (2, 3, 1))]


@pytest.mark.parametrize(("volumes", "poses"), SHAPES)
@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_each_image_has_the_bits_of_a_single_call(backend, beam, volumes, poses):
    p, (volumes, poses) = projector(beam), random_batch(volumes, poses)
    if beam == "parallel":
        poses.reshape(-1, 4, 4)[0] = np.eye(4)  # which has kernels of its own
    with p.prepare(volumes) as prepared:
        for given in (volumes, prepared, prepared):
            images, (same, jacobian) = p.forward(given, poses), p.derivative(given, poses)
            for index, volume, pose in singles(volumes, poses):
                np.testing.assert_array_equal(images[index], p.forward(volume, pose))
                for found, expected in zip((same, jacobian), p.derivative(volume, pose), strict=True):
                    np.testing.assert_array_equal(found[index], expected)


@pytest.mark.parametrize(("volumes", "poses"), SHAPES)
def test_backward_passes_sum_over_what_is_shared(volumes, poses):
    p, (volumes, poses) = projector(), random_batch(volumes, poses)
    images = p.forward(volumes, poses, dtype="f8")
    seeds = np.random.default_rng(2).random(images.shape)
    back = p.adjoint(seeds, poses, dtype="f8", leading=volumes.shape[:-3])
    assert np.vdot(back, volumes) == pytest.approx(np.vdot(seeds, images), rel=1e-5)

    by_poses, by_vectors = p.gradients(volumes, seeds, poses)
    given = p.derivative(volumes, poses, dtype="f8")
    np.testing.assert_array_equal(given[0], images)
    np.testing.assert_equal(p.gradients(volumes, seeds, poses, derivative=given[1]), (by_poses, by_vectors))
    each = [p.gradients(volume, seeds[index], pose) for index, volume, pose in singles(volumes, poses)]
    np.testing.assert_allclose(by_vectors, sum(pair[1] for pair in each), rtol=1e-9, atol=1e-9)
    numbers = np.broadcast_to(np.arange(poses.size // 16).reshape(poses.shape[:-2]), images.shape[:-3])
    expected = np.zeros((poses.size // 16, 4, 4))
    np.add.at(expected, numbers.ravel(), np.array([pair[0] for pair in each]))
    np.testing.assert_allclose(by_poses, expected.reshape(poses.shape), rtol=1e-9, atol=1e-9)


def test_the_adjoint_sums_along_the_poses_by_default():
    p, (_, poses) = projector(), random_batch((), (3, 1))
    assert p.adjoint(np.ones((3, 2, 3, *DETECTOR)), poses).shape == (2, *SHAPE)
    assert p.adjoint(np.ones((3, 2, 3, *DETECTOR))).shape == (3, 2, *SHAPE)
    assert not p.adjoint(np.ones((0, 3, *DETECTOR)), np.ones((0, 4, 4))).any()
    assert p.forward(np.ones(SHAPE), np.ones((0, 4, 4))).shape == (0, 3, *DETECTOR)


def test_no_image_is_stale():
    p, (volume, poses) = projector(), random_batch((), (2,))
    prepared, before = p.prepare(volume), p.forward(volume, poses)
    volume *= 2
    np.testing.assert_array_equal(p.forward(volume, poses), 2 * before)
    p.close()
    np.testing.assert_array_equal(projector().forward(prepared, poses), before)
    prepared.close()
    with pytest.raises(InputError, match="prepared volume has been closed"):
        projector().forward(prepared)


def test_a_bad_batch_is_named():
    p, (volumes, poses) = projector(), random_batch((2,), (3,))
    with pytest.raises(InputError, match=r"\(2\).*\(3\).*axis of length 1"):
        p.forward(volumes, poses)
    with pytest.raises(InputError, match="at most 4"):
        p.forward(volumes[0], poses[None, None, None, None])
    poses[2, 0, 0] = 3
    with pytest.raises(InputError, match=r"poses\[2, 0\]"):
        p.forward(volumes, poses[:, None])
    with pytest.raises(InputError, match="shape"):
        p.forward(
            rayfit.Projector(scenes.circle([0], "cone", 3, 200, 300), "cone", (2, 2), (2, 2, 2), 1).prepare(
                np.ones((2, 2, 2))
            )
        )


@pytest.mark.parametrize("loss", ["gaussian", "poisson", "ncc", "gradient_ncc"])
@pytest.mark.parametrize("sum_axes", [2, 3])
@pytest.mark.parametrize("side", [5, 263])
def test_each_loss_has_the_bits_of_a_single_call(backend, loss, sum_axes, side):
    rng = np.random.default_rng(3)
    prediction, counts = 1 + 9 * rng.random((3, 2, side, side)), rng.poisson(5, (2, side, side))
    rest = loss, rng.random(side), rng.random((side, side)) < 0.9
    losses, seed = rayfit.objective(prediction, counts, *rest, sum_axes=sum_axes)
    assert losses.shape == prediction.shape[:-sum_axes]
    for index in np.ndindex(losses.shape):
        expected = rayfit.objective(prediction[index], counts[index[1:]], *rest)
        assert losses[index] == expected[0]
        np.testing.assert_array_equal(seed[index], expected[1])


@pytest.mark.parametrize("shape", [(), (7,), (2, 1, 1), (300, 1), (300, 7), (2, 300, 7)])
def test_gradients_by_the_photons_the_dark_and_the_weights(shape):
    rng = np.random.default_rng(4)
    depth, counts = rng.random((2, 300, 7)), rng.poisson(9, (2, 300, 7)) + 1.0
    photons, dark, weights = 10 + rng.random(shape), rng.random(shape), np.float32(rng.random(shape))
    found = rayfit.objective_gradients(
        depth, counts, "poisson", photons, dark, weights=weights, by=["photons", "dark", "weights"], loss_seeds=[2, -3]
    )
    mean, factors = photons * np.exp(-depth) + dark, np.reshape([2, -3], (2, 1, 1))
    by_mean = factors * weights * (1 - counts / mean)
    by_pixel = by_mean * np.exp(-depth), by_mean, factors * (mean - counts - counts * np.log(mean / counts))
    axes = tuple(axis for axis, length in enumerate((1, 1, 1, *shape)[-3:]) if length == 1)
    for gradient, expected in zip(found, by_pixel, strict=True):
        np.testing.assert_allclose(gradient, expected.sum(axes).reshape(shape), rtol=1e-9, atol=1e-11)
    with pytest.raises(InputError, match="correlation has none"):
        rayfit.objective_gradients(depth, counts, "ncc", weights=weights, by=["weights"])


def test_scipys_solvers_take_the_projector():
    shape, vectors = (4, 12, 12), scenes.circle(range(0, 360, 9), "cone", 1, 200, 300)
    operator = rayfit.Projector(vectors, "cone", (8, 28), shape, 1.0).linear_operator()
    truth = np.random.default_rng(5).random(operator.shape[1])
    assert np.abs(linalg.lsqr(operator, operator @ truth, atol=1e-8, btol=1e-8)[0] - truth).max() < 0.01
    assert (operator @ np.stack([truth, truth], 1)).shape == (40 * 8 * 28, 2)
