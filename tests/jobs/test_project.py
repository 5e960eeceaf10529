import nibabel
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

BLOBS = scenes.Blobs(3, 32)
SHAPE = (56, 60, 64)
GEOMETRY = {"beam": "parallel", "rows": 20, "columns": 23, "pixel": 3, "angles_deg": [0, 45, 100]}


def relative(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.parametrize("beam", ["cone", "parallel"])
def test_circular_keys_and_the_pose_follow_the_conventions(folder, beam):
    centre = np.array([1000.0, -20, 5])
    affine = scenes.centred(SHAPE, 0.9)
    voxels = BLOBS.sample(SHAPE, affine)
    affine[:3, 3] += centre
    folder.put("volume.h5", "volume/data", voxels, {"affine": affine})
    distances = {"source_to_axis": 300, "source_to_detector": 450} if beam == "cone" else {}
    folder.write_job(
        "project",
        volume={"file": "volume.h5"},
        geometry={**GEOMETRY, "beam": beam, "axis_column": 13.5, **distances},
        pose={"rotation_deg": [30, 20, 10], "translation": list([3, -2, 1] - centre)},
    )
    folder.run()
    vectors = scenes.circle(GEOMETRY["angles_deg"], beam, 3, 300, 450, offset=2.5)
    np.testing.assert_allclose(folder.read("geometry/vectors"), vectors, atol=1e-12)
    truth = BLOBS.integrals(vectors, beam, 20, 23, scenes.pose([30, 20, 10], [3, -2, 1]))
    assert relative(folder.read("exchange/data"), truth) < 0.01


@pytest.mark.parametrize("form", ["sform", "qform", "metres", "scaled", "big-endian", "nifti2", "pair"])
def test_nifti_volumes_are_placed_and_converted(folder, form):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.2, -0.3, 0.1]).as_matrix() * [-0.9, 0.8, 1]
    affine[:3, 3] = -affine[:3, :3] @ (np.array(SHAPE[::-1]) - 1) / 2
    hounsfield = BLOBS.sample(SHAPE, affine).T / 0.025 * 1000 - 1000
    hounsfield[:2] = -3024  # padding
    kind = {"nifti2": nibabel.Nifti2Image, "pair": nibabel.Nifti1Pair}.get(form, nibabel.Nifti1Image)
    image = kind(hounsfield, None, kind.header_class(endianness=">" if form == "big-endian" else "<"))
    (image.set_qform if form == "qform" else image.set_sform)(
        np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine if form == "metres" else affine, 1
    )
    image.header.set_xyzt_units("meter" if form == "metres" else "mm")
    image.set_data_dtype("i2" if form in ("scaled", "big-endian") else "f4")
    name = "ct.hdr" if form == "pair" else "ct.nii.gz"
    nibabel.save(image, folder / name)
    folder.write_job("project", volume={"file": name, "units": "hounsfield", "water": 0.025}, geometry=GEOMETRY)
    folder.run()
    truth = BLOBS.integrals(scenes.circle([0, 45, 100], "parallel", 3), "parallel", 20, 23)
    assert relative(folder.read("exchange/data"), truth) < 0.012


def test_counts_are_poisson_draws_of_the_projection(folder):
    folder.write_job("project", volume={"phantom": 24}, geometry={**GEOMETRY, "rows": 60, "columns": 60})
    folder.run()
    mean = 500 * np.exp(-folder.read("exchange/data").astype(float))
    scores = []
    for seed in (1, 2):
        folder.edit_job(simulate={"photons": 500, "seed": seed})
        folder.run()
        scores.append(((folder.read("exchange/data") - mean) / np.sqrt(mean)).ravel())
        assert abs(scores[-1].mean()) < 0.04 and abs(scores[-1].std() - 1) < 0.03
    assert abs(np.corrcoef(*scores)[0, 1]) < 0.04
    assert (folder.read("exchange/data_white") == 500).all()


@pytest.mark.parametrize("kind", ["u1", "i1", "<u2", ">i2", "i4"])
def test_whole_voxels_give_what_their_floats_do(folder, kind):
    limits = np.iinfo("i2" if kind == "i4" else kind)
    voxels = np.random.default_rng(0).integers(limits.min, limits.max, (21, 23, 29), endpoint=True)
    folder.write_job("project", volume={"file": "volume.h5", "units": "per_mm"}, geometry=GEOMETRY)
    images = []
    for stored in ("f4", kind):
        folder.put("volume.h5", "volume/data", voxels.astype(stored), {"spacing": 2})
        folder.run()
        images.append(folder.read("exchange/data"))
    assert images[0].any() and np.array_equal(*images)
