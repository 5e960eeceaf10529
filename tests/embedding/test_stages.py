"""The image model's stages against their formulas, SciPy and the task `project`. tests/torch checks their gradients."""

import numpy as np
import pytest
import rayfit
import scenes
from rayfit import InputError, NumericError, stages
from scipy import interpolate, ndimage

pytestmark = pytest.mark.plain_build
IMAGES = 0.05 + 0.9 * np.random.default_rng(0).random((2, 23, 31))


def test_the_stages_follow_their_formulas():
    parts = stages.materials([-1, 0.5, 1, 2, 3, 6], [1, 3])
    np.testing.assert_allclose(parts, [[-1, 0.5, 1, 0.5, 0, 0], [0, 0, 0, 1.5, 3, 6]])
    weights, ratios = np.array([1, 0, 3]), np.array([[1, 2], [3, 4], [0.5, 0.25]])
    expected = np.tensordot(weights / 4, np.exp(-np.tensordot(ratios, IMAGES, 1)), 1)
    np.testing.assert_allclose(stages.spectrum(IMAGES, weights, ratios), expected, rtol=1e-13)
    expected = ndimage.gaussian_filter(IMAGES, (0, 1.5, 3), mode="reflect")
    np.testing.assert_allclose(stages.blur(IMAGES, (1.5, 3)), expected, rtol=1e-12)
    np.testing.assert_array_equal(stages.blur(IMAGES, 0), IMAGES)
    spread = ndimage.gaussian_filter(-IMAGES * np.log(IMAGES), (0, 2, 2), mode="constant")
    np.testing.assert_allclose(stages.scatter(IMAGES, 0.3, 2), IMAGES + 0.3 * spread, rtol=1e-12)

    coefficients, ends = np.random.default_rng(1).random(13), np.array([0, 1]) / (np.array([0, 1]) + 2)
    spline = interpolate.BSpline(ends[0] + np.arange(-3, 14) * np.diff(ends) / 10, coefficients, 3)
    np.testing.assert_allclose(stages.response(IMAGES, coefficients, (2, 0, 1)), spline(IMAGES / (IMAGES + 2)))
    hardened = 1.1 * (0.7 * IMAGES + 0.3 * np.log1p(2 * IMAGES) / 2)
    expected = 100 * (0.9 * np.exp(-(1.05 * (hardened + 0.2) - 0.1)) + 0.02) + 5
    found = stages.expected_counts(IMAGES, 100, 5, 0.9, 0.02, 0.2, -0.1, 0.05, 1.1, 0.3, 2)
    np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_a_chain_of_them_is_the_task_project(folder):
    shape, vectors = (12, 14, 16), scenes.circle([10, 70], "cone", 2.0, 200, 300)
    volume = 0.06 * np.random.default_rng(2).random(shape, "f4")
    folder.put("volume.h5", "volume/data", volume, {"affine": scenes.centred(shape)})
    physics = {"kvp": 90, "filters": [{"name": "Cu", "thickness": 0.2}], "reference_kev": 60, "blur": 3}
    physics |= {"materials": [{"name": "H2O", "density": 1}, {"name": "Al"}], "scatter": {"amplitude": 0.4, "sigma": 8}}
    geometry = {"beam": "cone", "rows": 15, "columns": 17, "vectors": vectors.tolist()}
    folder.write_job("project", volume={"file": "volume.h5"}, geometry=geometry, physics=physics)
    folder.run()

    kev, photons = stages.tube_spectrum(90)
    tables = np.stack([stages.attenuation("H2O", [60, *kev], 1), stages.attenuation("Al", [60, *kev])], 1)
    depths = rayfit.Projector(vectors, "cone", (15, 17), shape, 1.0).forward(stages.materials(volume, tables[0]))
    signal = stages.spectrum(depths, photons * np.exp(-0.2 * stages.attenuation("Cu", kev)), tables[1:] / tables[0])
    signal = stages.blur(stages.scatter(signal, 0.4, 4), 1.5)
    np.testing.assert_allclose(-np.log(signal), folder.read("exchange/data"), atol=1e-6)


def test_gradients_come_by_name_in_any_layout():
    seed = np.random.default_rng(3).random(IMAGES.shape)
    found = stages.gradients(stages.expected_counts, seed, IMAGES, dark=np.ones(31), photons=7)
    assert sorted(found) == ["dark", "input", "photons"]
    np.testing.assert_allclose(found["input"], -7 * np.exp(-IMAGES) * seed)
    np.testing.assert_allclose(found["photons"], np.vdot(np.exp(-IMAGES), seed))
    np.testing.assert_allclose(found["dark"], seed.sum((0, 1)))
    for stage, parameters in [(stages.scatter, (0.2, 3)), (stages.response, (np.arange(13), (1, 0, 1)))]:
        expected = stages.gradients(stage, seed, IMAGES, *parameters)
        found = stages.gradients(stage, np.asfortranarray(seed), np.flip(np.flip(IMAGES).copy()), *parameters)
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("stage", "arguments", "words"),
    [
        (stages.materials, (IMAGES, [2, 1]), "attenuations.1. is 1"),
        (stages.materials, (IMAGES, range(1, 10)), "9 materials"),
        (stages.materials, (IMAGES, None), "0 materials|missing|shape"),
        (stages.spectrum, (IMAGES, [1, 1], np.ones((2, 3))), r"ratios has the shape \(2, 3\).*\(2, 2\)"),
        (stages.spectrum, (IMAGES, [0], [[1, 1]]), "all zero"),
        (stages.spectrum, (1.0, [1], [[1]]), "first axis"),
        (stages.blur, (IMAGES, -1), "sigma is -1"),
        (stages.blur, (IMAGES, np.nan), "sigma is nan"),
        (stages.blur, (IMAGES[0, 0], 1), "two axes"),
        (stages.response, (IMAGES, np.ones(12), (1, 0, 1)), "coefficients"),
        (stages.response, (IMAGES, np.ones(13), (1, 2, 1)), "knots"),
        (stages.expected_counts, (IMAGES, np.ones(5)), "photons.*broadcast"),
        (stages.attenuation, ("CaCO3", 50), "density"),
        (stages.attenuation, ("Al", 0.5), "1 to 800"),
        (stages.tube_spectrum, (5,), "20 to 300"),
        (stages.gradients, (np.exp, IMAGES), "one of rayfit.stages"),
    ],
)
def test_a_bad_argument_is_named(stage, arguments, words):
    with pytest.raises(InputError, match=words):
        stage(*arguments)


def test_what_is_not_finite_is_refused_and_nothing_is_taken():
    arguments = {
        stages.materials: ([1, 2],),
        stages.spectrum: ([1], [[1, 1]]),
        stages.scatter: (1, 1),
        stages.blur: (1,),
        stages.response: (np.ones(13), (1, 0, 1)),
        stages.expected_counts: (),
    }
    for stage, parameters in arguments.items():
        with pytest.raises(NumericError, match="not finite"):
            stage(np.where(IMAGES < 0.1, np.nan, IMAGES), *parameters)
        nothing = stage(IMAGES[:, :0], *parameters)
        assert nothing.size == 0
        assert not any(x.any() for x in stages.gradients(stage, nothing, IMAGES[:, :0], *parameters).values())
