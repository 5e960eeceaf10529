"""The converters, against ASTRA and DiffDRR where those are installed, and against closed forms everywhere."""

import numpy as np
import pytest
import rayfit
import scenes
from rayfit import convert

pytestmark = pytest.mark.plain_build
ANGLES = np.linspace(0.1, 6, 17)


def gap(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_to_astra_and_back():
    affine = np.array([[0.5, 0, 0, 3], [0, 2, 0, -1], [0, 0, 1, 7], [0, 0, 0, 1]])
    setup = convert.Setup(scenes.circle([0, 30], "cone", 1.5), "cone", (7, 9), (3, 4, 5), affine)
    views, volume = convert.to_astra(*setup)
    assert (volume["GridColCount"], volume["option"]["WindowMinX"], volume["option"]["WindowMaxY"]) == (5, 2.75, 6)
    np.testing.assert_equal(convert.from_astra(views, volume), setup)
    with pytest.raises(rayfit.InputError, match="mirrored"):
        convert.to_astra(*setup._replace(affine=np.diag([1, -1, 1, 1])))
    with pytest.raises(rayfit.InputError, match="DetectorRowCount"):
        convert.from_astra({"type": "cone"}, volume)


def test_a_cameras_pose_is_the_inverse_of_the_volumes():
    pose = scenes.pose([10, 50, -120], [1, 800, 3])
    np.testing.assert_allclose(convert.pose_from_diffdrr(pose[None].astype("f4")) @ pose, np.eye(4), atol=1e-4)
    np.testing.assert_allclose(convert.pose_to_diffdrr(pose) @ pose, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("as_vectors", [False, True])
@pytest.mark.parametrize(("kind", "rest"), [("parallel", ()), ("fanflat", (150, 60))])
def test_astras_sinograms(kind, rest, as_vectors):
    astra = pytest.importorskip("astra")
    views, volume = (
        astra.create_proj_geom(kind, 0.8, 121, ANGLES, *rest),
        astra.create_vol_geom(96, 80, -15, 25, -28, 20),
    )
    views = astra.geom_postalignment(views, 3.5) if as_vectors else views
    image = scenes.Blobs(1, 50).sample((1, 96, 80), scenes.centred((1, 96, 80)))[0]
    peer = astra.create_projector("linear" if kind == "parallel" else "line_fanflat", views, volume)
    found = rayfit.Projector(*convert.from_astra(views, volume)).forward(image[None])[:, 0]
    assert gap(found, astra.create_sino(image, peer)[1]) < (1e-4 if kind == "parallel" else 0.01)


@pytest.mark.parametrize(("kind", "rest"), [("parallel3d", ()), ("cone", (150, 60))])
def test_astras_vectors(kind, rest):
    astra = pytest.importorskip("astra")
    views, volume = astra.create_proj_geom(kind, 0.8, 1.1, 5, 7, ANGLES, *rest), astra.create_vol_geom(4, 5, 3)
    setup = convert.from_astra(views, volume)
    np.testing.assert_allclose(setup.vectors, astra.geom_2vec(views)["Vectors"], atol=1e-12)
    np.testing.assert_array_equal(setup.affine, scenes.centred(astra.geom_size(volume)))
    back = convert.to_astra(*setup)
    assert back[1] == volume
    assert astra.data3d.get(astra.data3d.create("-sino", back[0])).swapaxes(0, 1).shape == (17, *setup.detector)


@pytest.mark.parametrize(("orientation", "reverse", "shift"), [("AP", True, 0.5), ("PA", False, 0.5), ("AP", False, 0)])
def test_diffdrrs_images(orientation, reverse, shift):
    drr = pytest.importorskip("diffdrr.drr")
    import diffdrr.data
    import diffdrr.pose
    import torch
    import torchio

    shape, affine = (56, 64, 60), np.diag([-1.5, 1.4, 1.6, 1])
    voxels = scenes.Blobs(1, 30).sample(shape, scenes.centred(shape))
    image = torchio.ScalarImage(tensor=torch.from_numpy(3e4 * voxels.T[None].copy() - 790), affine=affine)
    subject = diffdrr.data.read(image, orientation=orientation)
    peer = drr.DRR(subject, 900.0, 61, 2.0, 70, 2.2, 5.0, -8.0, reverse_x_axis=reverse, voxel_shift=shift)
    turn, move = torch.tensor([[0.3, -0.2, 0.5]]), torch.tensor([[4.0, 600 if orientation == "AP" else -600, -6]])
    camera = diffdrr.pose.convert(turn, move, parameterization="euler_angles", convention="ZXY")
    volume = peer.density.permute(2, 1, 0)
    volume -= volume.min()
    pose = convert.pose_from_diffdrr(camera)
    found = rayfit.Projector(*convert.from_diffdrr(peer)).forward(volume, pose)
    assert gap(found, peer(camera)[0].numpy()) < 0.03
    np.testing.assert_allclose(convert.pose_to_diffdrr(pose), camera.matrix[0], atol=1e-4)
