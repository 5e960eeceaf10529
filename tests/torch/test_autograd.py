"""The operators under autograd: gradcheck, and the bits of the NumPy functions."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rayfit
import rayfit.torch as rt
import scenes
import torch
from torch.autograd import gradcheck, gradgradcheck

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
SHAPE = (10, 11, 12)


@pytest.fixture(params=DEVICES)
def leaf(request):
    torch.manual_seed(0)
    return lambda x: torch.as_tensor(x, dtype=torch.float64).to(request.param).requires_grad_()


@pytest.mark.parametrize("loss", ["gaussian", "poisson", "quasi_poisson", "ncc", "gradient_ncc"])
def test_objective(leaf, loss):
    prediction, counts = leaf(5 + torch.rand(2, 4, 5)), torch.poisson(5 * torch.ones(2, 4, 5))
    rest = counts, loss, torch.rand(5), counts < 8, 0.5
    assert gradcheck(lambda x: 3 * rt.objective(x, *rest), prediction)
    value = rt.objective(prediction, *rest)
    value.backward()
    expected = rayfit.objective(prediction.detach().cpu(), *rest[:3], rest[3].numpy(), 0.5)
    assert value.item() == expected[0]
    np.testing.assert_array_equal(prediction.grad.cpu(), expected[1])


@pytest.mark.parametrize("keys", [{"photons": 20}, {"photons": 20, "dark": 1}, {"loss": "gaussian", "domain": "log"}])
def test_depth_objective(leaf, keys):
    counts = torch.poisson(9 * torch.ones(3, 4))
    assert gradcheck(lambda x: rt.depth_objective(x, counts, **keys), leaf(torch.rand(3, 4)))


@pytest.mark.parametrize(("name", "size"), [("SO3", 3), ("SE3", 6), ("RxSO3", 4), ("Sim3", 7)])
def test_groups(leaf, name, size):
    g, x, y = getattr(rt.lie, name), leaf(0.6 * torch.randn(2, 1, size)), leaf(0.6 * torch.randn(3, size))
    first = 3 if size > 4 else 0

    def unit(element):
        q = element[..., first : first + 4]
        return torch.cat([element[..., :first], q / q.norm(dim=-1, keepdim=True), element[..., first + 4 :]], -1)

    a, b = leaf(g.exp(x).detach()), leaf(g.exp(y).detach())
    np.testing.assert_array_equal(a.detach().cpu(), getattr(rayfit.lie, name).exp(x.detach().cpu()))
    assert gradcheck(g.exp, x)
    for unary in (g.log, g.inv, g.matrix, lambda e: g.from_matrix(g.matrix(e))):
        assert gradcheck(lambda e, f=unary: f(unit(e)), a)
    for binary, other in [(g.adj, y), (g.adj_t, y), (g.jinvp, y), (g.retr, y), (g.act, leaf(torch.randn(3, 3)))]:
        assert gradcheck(lambda e, z, f=binary: f(unit(e), z), (a, other))
    assert gradcheck(lambda e, f: g.mul(unit(e), unit(f)), (a, b))


def scene(beam):
    affine = scenes.centred(SHAPE)
    return scenes.circle([10, 70], beam, 1.5, 40, 60), affine, scenes.Blobs(1, 9, 6).sample(SHAPE, affine)


@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_projector_by_volume_and_images(leaf, beam):
    """It is linear, so long steps hide the rounding of float32."""
    p, pose = rt.Projector(scene(beam)[0], beam, (3, 4), (3, 4, 5), 1), scenes.pose([10, 20, 5], [0.3, 0, 0])
    assert gradcheck(partial(p, pose=pose), leaf(torch.rand(3, 4, 5)), eps=0.5, atol=1e-5)
    assert gradcheck(partial(p.adjoint, pose=pose), leaf(torch.rand(2, 3, 4)), eps=0.5, atol=1e-5)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_projector_by_pose_and_geometry(leaf, beam, adjoint):
    """The interpolation has kinks, so the check is on a smooth sum over the pixels."""
    vectors, affine, volume = scene(beam)
    volume, images = leaf(volume).detach(), leaf(scenes.Blobs(2, 14).integrals(vectors, beam, 12, 13)).detach()

    def value(tangent, views):
        p, pose = rt.Projector(views, beam, (12, 13), SHAPE, affine), rt.lie.SE3.matrix(rt.lie.SE3.exp(tangent))
        return (p.adjoint(images, pose) * volume if adjoint else p(volume, pose) * images).sum()

    assert gradcheck(value, (leaf([0.3, -0.2, 0.1, 0.1, 0.2, -0.1]), leaf(vectors)), eps=1e-3, atol=0.02, rtol=0.01)


@pytest.mark.parametrize("loss", ["gaussian", "poisson"])
@pytest.mark.parametrize("sum_axes", [None, 2])
def test_objective_by_what_a_lab_calibrates(leaf, loss, sum_axes):
    counts, depth = torch.poisson(9 * torch.ones(3, 4)), leaf(torch.rand(2, 3, 4))
    photons, dark, weights = leaf(10 + torch.rand(3, 4)), leaf(torch.rand(2, 1, 1)), leaf(0.5 + torch.rand(4))
    value = partial(rt.depth_objective, observation=counts, loss=loss, mask=counts < 12, sum_axes=sum_axes)
    assert gradcheck(lambda x, p, d: value(x, photons=p, dark=d, weights=weights.detach()), (depth, photons, dark))
    # Weights are read as float32, and the loss is linear in them.
    assert gradcheck(lambda w: value(depth.detach(), photons=9, weights=w), weights, eps=0.25)
    assert gradcheck(lambda w: rt.objective(depth.detach(), counts, loss, w, sum_axes=sum_axes), weights, eps=0.25)


STAGES = {
    "materials": lambda: (4 * torch.rand(3, 5) - 0.5, [0.5, 1.5, 3]),
    "spectrum": lambda: (torch.rand(2, 3, 4) - 0.2, torch.rand(18), 0.5 + torch.rand(18, 2)),
    "scatter": lambda: (0.1 + torch.rand(2, 5, 6), 0.4, [0.6, 2.2]),
    "wide scatter": lambda: (0.1 + 0.8 * torch.rand(53, 2), 0.4, 10.1),
    "blur": lambda: (torch.rand(2, 5, 6), [1.3, 0.4]),
    "expected_counts": lambda: (
        *(torch.rand(2, 3, 4) - 0.2, 5 + torch.rand(3, 4), torch.rand(4), 1 + torch.rand(2, 1, 1), 0.1),
        *(0.1 * torch.rand(2, 1, 1), 0.1 * torch.rand(4), 0.1 * torch.rand(3, 1), 1.1, 0.3, 0.7),
    ),
}


@pytest.mark.parametrize("name", STAGES)
def test_stages(leaf, name):
    arguments = [leaf(x) for x in STAGES[name]()]
    stage = getattr(rt.stages, name.split()[-1])
    assert gradcheck(stage, arguments)
    expected = getattr(rayfit.stages, stage.__name__)(*(x.detach().cpu() for x in arguments))
    np.testing.assert_array_equal(stage(*arguments).detach().cpu(), expected)


def test_the_response(leaf):
    arguments = leaf(4 * torch.rand(4, 5) - 0.5), leaf(torch.rand(13))
    assert gradcheck(partial(rt.stages.response, knots=[1.5, 0, 3]), arguments)


@pytest.mark.parametrize(
    ("volumes", "poses"), [((), (2,)), ((2,), (3, 1)), ((2,), (3, 2)), ((2, 1), (3,)), ((2,), ()), ((), ())]
)
def test_batches_and_second_derivatives(leaf, volumes, poses):
    p = rt.Projector(scene("cone")[0], "cone", (2, 2), (2, 2, 3), 1)
    pose = rt.lie.SE3.matrix(rt.lie.SE3.exp(0.3 * torch.randn(*poses, 6, dtype=torch.float64)))
    volume = leaf(torch.rand(*volumes, 2, 2, 3))
    images = leaf(p(volume, pose).detach())
    for function, x in [(partial(p, pose=pose), volume), (partial(p.adjoint, pose=pose, leading=volumes), images)]:
        assert gradcheck(function, x, eps=0.5, atol=1e-5)
        # The square is there to give a second derivative that is not 0, and central differences are exact for it.
        assert gradgradcheck(lambda x, f=function: f(x, dtype=torch.float64).square(), x, eps=0.5, atol=1e-4)


def test_the_blurs_second_derivatives(leaf):
    assert gradgradcheck(lambda x: rt.stages.blur(x, 0.8).square(), leaf(torch.rand(3, 4)))


@pytest.mark.parametrize("prepares", [False, True])
def test_batches_by_their_poses(leaf, prepares):
    """Fine voxels keep the interpolation's kinks small."""
    vectors, shape = scene("cone")[0], (40, 44, 48)
    volume = scenes.Blobs(1, 9, 6).sample(shape, scenes.centred(shape, 0.25))
    p = rt.Projector(vectors, "cone", (12, 13), shape, 0.25)
    volumes = leaf(np.stack([volume, volume[::-1]])).detach()
    volumes = p.prepare(volumes) if prepares else volumes
    images = leaf(scenes.Blobs(2, 14).integrals(vectors, "cone", 12, 13)).detach()

    def value(tangents):
        return (p(volumes, rt.lie.SE3.matrix(rt.lie.SE3.exp(tangents))) * images).sum((-3, -2, -1))

    assert gradcheck(value, leaf(0.15 * torch.randn(2, 1, 6)), eps=1e-3, atol=0.02, rtol=0.01)


def test_a_gradient_by_a_pose_refuses_a_derivative(leaf):
    vectors, affine, volume = scene("cone")
    pose, volume = leaf(np.eye(4)), leaf(volume)
    images = rt.Projector(vectors, "cone", (12, 13), SHAPE, affine)(volume, pose)
    (gradient,) = torch.autograd.grad(images.sum(), pose, create_graph=True)
    with pytest.raises(RuntimeError, match="no derivative"):
        torch.autograd.grad(gradient.sum(), volume)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_side_stream_is_waited_for():
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1 << 28)
        prediction = torch.full((1000,), 3.0, device="cuda", requires_grad=True)
        loss = rt.objective(prediction, torch.ones(1000, device="cuda"), "gaussian")
        loss.backward()
        assert loss.is_cuda and loss.item() == 2000 and (prediction.grad == 2).all()


def test_an_optimiser_moves_the_geometry():
    vectors, affine, volume = scene("parallel")
    volume = torch.from_numpy(volume)
    target = rt.Projector(vectors, "parallel", (12, 13), SHAPE, affine)(volume)
    p = rt.Projector(
        torch.nn.Parameter(torch.tensor(vectors + 0.5 * np.eye(12)[5])), "parallel", (12, 13), SHAPE, affine
    )
    optimiser, first = torch.optim.LBFGS(p.parameters(), line_search_fn="strong_wolfe"), (p(volume) - target).norm()

    def step():
        optimiser.zero_grad()
        loss = rt.objective(p(volume), target, "gaussian")
        loss.backward()
        return loss

    optimiser.step(step)
    assert (p(volume) - target).norm() < 0.05 * first


def test_the_books_example():
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "book/src/python.md").read_text(), re.S
    ):
        exec("" if "job.json" in block else block, names)
    assert scenes.corner_error(names["pose"].detach().numpy(), names["truth"]) < 0.2


def test_neighbours(leaf):
    queries, points = leaf(torch.rand(2, 6, 3)), leaf(torch.rand(2, 9, 3))
    find = partial(rt.points.nearest, k=3, radius=0.5, point_lengths=torch.tensor([9, 5]))
    index = find(queries, points)[1]
    assert (index < 0).any() and (index >= 0).any()
    assert gradcheck(lambda a, b: find(a, b)[0], (queries, points))
    assert gradcheck(lambda values: rt.points.gather(values, index), points)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_narrow_types_get_gradients_of_their_own(dtype):
    def gradient(kind):
        x = (1 + torch.arange(12) / 8).reshape(4, 3).to(kind).requires_grad_()
        moved = rt.lie.SO3.act(rt.lie.SO3.exp(x[0]), x)
        total = rt.objective(x, torch.ones(4, 3)) + rt.depth_objective(x, torch.ones(4, 3), photons=3) + moved.sum()
        total = total + rt.points.nearest(x[:1], x[1:], 2)[0].sum() + rt.points.gather(x, torch.tensor([[1]])).sum()
        return torch.autograd.grad(total, x)[0]

    torch.testing.assert_close(gradient(dtype), gradient(torch.float64).to(dtype), rtol=0.03, atol=0.03)


def test_what_has_no_derivative_is_refused():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(rayfit.InputError, match="observation"):
        rt.depth_objective(x, x, photons=2)
    with pytest.raises(rayfit.InputError, match="prediction"):
        rayfit.objective(x, torch.ones(3))
    with pytest.raises(rayfit.InputError, match="dense"):
        rt.objective(x.to_sparse(), torch.ones(3))
    with pytest.raises(RuntimeError):
        torch.autograd.grad(torch.autograd.grad(rt.objective(x, x.detach()), x, create_graph=True)[0].sum(), x)
