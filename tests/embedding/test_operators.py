"""The Python operators against closed forms, SciPy and brute force, for every layout of their arrays."""

import copy
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
import rayfit
import scenes
from command import backends
from rayfit import InputError, NumericError, lie, points
from scipy import linalg, special
from scipy.spatial.transform import Rotation

pytestmark = pytest.mark.plain_build
RNG = np.random.default_rng(0)
MEANS = RNG.integers(1, 100, (5, 6, 7)).astype("f8")
COUNTS = RNG.poisson(MEANS).astype("f4")
SHAPE, VECTORS = (20, 24, 28), scenes.circle([0, 40, 100], "cone", 1.5, 200, 300)
BLOBS = scenes.Blobs(1, 10)
VOLUME = BLOBS.sample(SHAPE, scenes.centred(SHAPE))


class Foreign:
    """An array of some other library."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **_):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.device, 0


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "strided": lambda x: np.repeat(x, 3, -1)[..., ::3],
    "read only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "big endian": lambda x: x.astype(x.dtype.newbyteorder()),
    "field": lambda x: np.rec.fromarrays([np.zeros(x.shape, "u1"), x]).f1,
    "dlpack": lambda x: Foreign(np.asfortranarray(x)),
    "memoryview": memoryview,
}


def projector():
    return rayfit.Projector(VECTORS, "cone", (30, 32), SHAPE, scenes.centred(SHAPE))


def everything(layout):
    tangents, cloud = MEANS[..., :6].copy() / 100, VOLUME.reshape(-1, 3)[:300]
    mask, p = (MEANS > 20).astype("u1"), projector()
    pose = layout(scenes.pose([10, 20, 5], [1, 2, 3]))
    images = p.forward(layout(VOLUME), pose)
    return [
        *rayfit.objective(layout(MEANS), layout(COUNTS), weights=layout(COUNTS[0]), mask=layout(mask)),
        *rayfit.depth_objective(layout(MEANS / 50), layout(COUNTS), photons=layout(MEANS[0]), dark=layout(COUNTS[1])),
        images,
        p.adjoint(layout(images), pose),
        lie.SE3.log(layout(lie.SE3.exp(layout(tangents)))),
        *points.nearest(layout(cloud[:50]), layout(cloud), 3),
        points.gather(layout(cloud), layout(mask[0].astype("i4"))),
    ]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_changes_no_bit(name):
    assert_same(everything(LAYOUTS[name]), everything(np.array))


def test_no_back_end_or_thread_count_changes_a_bit():
    try:
        assert rayfit.configure("scalar", 3) == ("scalar", 3)
        scalar = everything(np.array)
    finally:
        rayfit.configure()
    assert_same(everything(np.array), scalar)


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i4", "i8", "u8", "f2", "g"])
def test_any_real_type(kind):
    small = np.minimum(COUNTS, 120)
    found = rayfit.objective(MEANS.astype(kind), small.astype(kind), mask=(MEANS > 9).astype(kind))
    assert_same(found, rayfit.objective(MEANS, small, mask=MEANS > 9))


def test_objectives_against_their_formulas():
    w = RNG.uniform(0, 2, 7).astype("f4")
    loss, seed = rayfit.objective(MEANS, COUNTS, "poisson", w, normalisation=0.5)
    assert loss == pytest.approx(0.5 * np.sum(w * special.kl_div(COUNTS.astype("f8"), MEANS)), rel=1e-12)
    np.testing.assert_allclose(seed, 0.5 * w * (1 - COUNTS / MEANS), rtol=1e-12)
    loss, seed = rayfit.depth_objective(np.log(200 / MEANS), COUNTS, photons=200)
    assert loss == pytest.approx(np.sum(special.kl_div(COUNTS.astype("f8"), MEANS)), rel=1e-12)
    np.testing.assert_allclose(seed, COUNTS - MEANS, atol=1e-11)
    assert_same(rayfit.depth_objective([1, 2], [-3, -2], "gaussian", domain="log"), (2.0, np.array([-2.0, 0])))
    assert_same(rayfit.objective(3, 1, "gaussian"), (2.0, np.array(2.0)))
    assert_same(rayfit.objective([], []), (0.0, np.zeros(0)))
    assert rayfit.objective(MEANS.astype("f4"), COUNTS)[1].dtype == "f4"


def test_arrays_that_fit_are_not_copied():
    big = np.ones((1000, 2000), "f4")[:, ::-2].T
    mask = big > 0
    tracemalloc.start()
    seed = rayfit.objective(big, Foreign(big), weights=big, mask=mask)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seed.nbytes <= peak < 1.05 * seed.nbytes


def test_the_seed_goes_where_it_is_asked():
    room = np.zeros((7, 6, 5)).T
    assert rayfit.objective(MEANS, COUNTS, out=room)[1] is room
    np.testing.assert_array_equal(room, rayfit.objective(MEANS, COUNTS)[1])
    with pytest.raises(InputError, match="overlap"):
        rayfit.objective(room[::-1], COUNTS, out=room)


@pytest.mark.parametrize("loss", ["poisson", "quasi_poisson"])
def test_a_whole_tile_is_checked_as_a_masked_one_is(loss):
    """Tiles with no mask take a shorter way."""

    def outcome(p, y, w, mask):
        arrays = np.full((3, 256), 5.0)
        arrays[:, 77] = p, y, w
        try:
            value, seed = rayfit.objective(*arrays[:2], loss, arrays[2], mask)
        except rayfit.Error as error:
            return repr(error)
        return value, seed.tobytes()

    odd = [-1, -0.0, 0, 5e-324, 1e-300, 0.5, 3, 3e38, 1e308, np.inf, -np.inf, np.nan]
    for values in itertools.product(odd, repeat=3):
        assert outcome(*values, None) == outcome(*values, np.ones(256, "u1")), values


def test_flags_are_exceptions_that_name_the_pixel():
    counts = COUNTS.copy()
    counts[2, 3, 4] = counts[4, 0, 0] = np.nan
    with pytest.raises(InputError, match=r"2, 3, 4") as caught:
        rayfit.objective(np.asfortranarray(MEANS), counts)
    again = pickle.loads(pickle.dumps(caught.value))
    assert (again.pixel, again.count, str(again)) == ((2, 3, 4), 2, str(caught.value))
    assert np.isfinite(rayfit.objective(MEANS, counts, mask=np.isfinite(counts))[0])
    with pytest.raises(NumericError) as caught:
        rayfit.objective([1, 1e200], [1, 1], "gaussian")
    assert caught.value.pixel == (1,)


@pytest.mark.parametrize("value", [256, -1, 0.5, np.nan])
def test_a_mask_is_not_rounded(value):
    with pytest.raises(InputError, match="mask") as caught:
        rayfit.objective([1, 2], [1, 2], mask=[1, value])
    assert caught.value.pixel == (1,)


def test_the_projector_against_closed_forms():
    pose = rayfit.compose_pose([10, -20, 5], [1, 2, -1], [3, 0, 0])
    np.testing.assert_allclose(pose, scenes.pose([10, -20, 5], [1, 2, -1], [3, 0, 0]), atol=1e-14)
    np.testing.assert_allclose(rayfit.circle_vectors([0, 40, 100], "cone", 1.5, 200, 300), VECTORS, atol=1e-12)
    with rayfit.Projector(VECTORS, "cone", (30, 32), SHAPE, 1) as p:
        images, truth = p.forward(VOLUME, pose, dtype="f8"), BLOBS.integrals(VECTORS, "cone", 30, 32, pose)
        assert np.linalg.norm(images - truth) < 0.06 * np.linalg.norm(truth)
        assert np.vdot(images, truth) == pytest.approx(np.vdot(VOLUME.astype("f8"), p.adjoint(truth, pose)), rel=1e-5)
        for other in (copy.copy(p), pickle.loads(pickle.dumps(p))):
            np.testing.assert_array_equal(other.forward(VOLUME), p.forward(VOLUME))
    with pytest.raises(InputError, match="closed"):
        p.forward(VOLUME)
    assert other.forward(VOLUME).dtype == "f4"


@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_the_projectors_gradients_against_differences(beam):
    vectors, affine = (
        scenes.circle([10, 70], beam, 1.5, 60, 90),
        scenes.pose([5, 3, 8], [2, 1, 0]) @ scenes.centred(SHAPE),
    )
    seeds, pose = BLOBS.integrals(vectors, beam, 20, 22), scenes.pose([10, -20, 5], [1, 2, -1])
    by_pose, by_vectors = rayfit.Projector(vectors, beam, (20, 22), SHAPE, affine).gradients(VOLUME, seeds, pose)

    def value(views, at):
        return np.vdot(seeds, rayfit.Projector(views, beam, (20, 22), SHAPE, affine).forward(VOLUME, at, dtype="f8"))

    for step in 1e-4 * np.eye(24).reshape(24, 2, 12):
        change = value(vectors + step, pose) - value(vectors - step, pose)
        assert change / 2e-4 == pytest.approx(1e4 * np.vdot(by_vectors, step), abs=0.003 * np.abs(by_vectors).max())
    for step in np.diag([0.01] * 3 + [0.002] * 3):
        ahead, behind = (scenes.pose(s[:3], s[3:]) @ pose for s in (step, -step))
        assert value(vectors, ahead) - value(vectors, behind) == pytest.approx(
            np.vdot(by_pose, ahead - behind), abs=0.003 * np.abs(by_pose).max() * np.abs(ahead - behind).max()
        )


def test_each_pixels_derivative_by_the_pose():
    projector = rayfit.Projector(scenes.circle([10, 80], "cone", 2, 60, 90), "cone", (20, 22), SHAPE, 1)
    pose = scenes.pose([10, -20, 5], [1, 2, -1])
    images, slopes = projector.derivative(VOLUME, pose)
    assert (images == projector.forward(VOLUME, pose)).all()
    for step, slope in zip(1e-3 * np.eye(6), np.moveaxis(slopes, 3, 0), strict=True):
        moves = (scenes.pose(np.degrees(s[3:]), s[:3], pose[:3, 3]) for s in (step, -step))
        ahead, behind = (projector.forward(VOLUME, move @ pose, dtype="f8") for move in moves)
        assert np.linalg.norm((ahead - behind) / 2e-3 - slope) < 0.05 * np.linalg.norm(slope)


@pytest.mark.parametrize(("name", "kept"), [("SO3", "345"), ("SE3", "012345"), ("RxSO3", "3456"), ("Sim3", "0123456")])
def test_groups_against_matrices(name, kept):
    group, axes = getattr(lie, name), list(map(int, kept))

    def generator(tangent):
        full = np.zeros(7)
        full[axes] = tangent
        matrix = np.zeros((4, 4))
        matrix[:3] = np.c_[np.cross(np.eye(3), full[3:6]) + full[6] * np.eye(3), full[:3]]
        return matrix[:3, :3] if name == "SO3" else matrix

    x, y = np.random.default_rng(1).normal(0, 0.6, (2, len(axes)))
    a, b, first, second = group.exp(x), group.exp(y), linalg.expm(generator(x)), linalg.expm(generator(y))
    for found, expected in [
        (group.matrix(a), first),
        (group.log(a), x),
        (group.from_matrix(first), a),
        (group.matrix(group.inv(a)), linalg.inv(first)),
        (group.matrix(group.mul(a, b)), first @ second),
        (group.matrix(group.retr(a, y)), second @ first),
        (group.act(a, y[:3]), (first @ np.r_[y[:3], 1][: len(first)])[:3]),
        (generator(group.adj(a, y)), first @ generator(y) @ linalg.inv(first)),
        (generator(group.adj_t(a, y)), linalg.inv(first) @ generator(y) @ first),
        (group.jinvp(a, y), (group.log(group.retr(a, 1e-5 * y)) - group.log(group.retr(a, -1e-5 * y))) / 2e-5),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert group.exp(x.astype("f2")).dtype == "f2"
    product = group.mul(np.tile(a.astype("f4"), (2, 1, 1)), np.tile(b, (3, 1)))
    assert (product.shape, product.dtype) == ((2, 3, len(a)), "f8")


def test_the_quaternions_order():
    np.testing.assert_allclose(lie.SO3.exp([0.1, 0.2, 0.3]), Rotation.from_rotvec([0.1, 0.2, 0.3]).as_quat())


def test_neighbours_against_brute_force():
    queries, cloud = RNG.integers(0, 9, (2, 2, 200, 3))
    squared, index = points.nearest(queries, cloud, k=4, radius=[1, 2], point_lengths=[200, 90])
    for n, (length, radius) in enumerate([(200, 1), (90, 2)]):
        table = np.square(queries[n, :, None] - cloud[n, :length]).sum(-1)
        order = np.argsort(table, kind="stable")[:, :4]
        least = np.take_along_axis(table, order, 1)
        np.testing.assert_array_equal([squared[n], index[n]], np.where(least <= radius**2, [least, order], -1))
        np.testing.assert_array_equal(
            points.gather(cloud, index)[n], np.where(index[n, ..., None] < 0, 0, cloud[n][order])
        )
    with points.Grid(cloud[0]) as grid:
        assert_same(grid.nearest(queries[0], 4, 1), (squared[0], index[0]))
    with pytest.raises(InputError, match="closed"):
        grid.nearest(queries[0])
    assert points.nearest(np.zeros((0, 3)), cloud[0], 2)[1].shape == (0, 2)
    assert points.nearest([[0, 0, 0]], np.zeros((0, 3), "f4"))[1].tolist() == [[-1]]


def test_arrays_on_a_device_are_described_as_they_are(monkeypatch):
    """The CPU stands in for the GPU, on memory that claims to be the GPU's."""
    if "cuda" in backends():
        pytest.skip("a real GPU would not take the stand-in's memory")
    with pytest.raises(InputError, match="cuda:0 back end is not available"):
        rayfit.objective(Foreign(MEANS, 2), COUNTS)
    monkeypatch.setitem(rayfit._context._thread_contexts.by_device, 0, rayfit._context.current())
    monkeypatch.setattr(rayfit._abi.library, "rf_context_set_stream", lambda *_: 0)
    for layout in (np.array, LAYOUTS["strided"], LAYOUTS["reversed"], np.asfortranarray):
        found = rayfit.objective(Foreign(layout(MEANS), 2), Foreign(layout(COUNTS), 2))
        assert_same(found, rayfit.objective(MEANS, COUNTS))
    assert_same(projector().forward(Foreign(VOLUME, 2)), projector().forward(VOLUME))
    with pytest.raises(InputError, match="on the device it must be float32"):
        rayfit.objective(MEANS, Foreign(MEANS, 2))
    with pytest.raises(InputError, match="the cloud must be on the same one"):
        points.nearest(Foreign(np.ones((2, 3)), 2), np.ones((2, 3)))
