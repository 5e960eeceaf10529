"""A circular cone-beam scan, 256³ voxels and 256 views: RTK."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import rayfit

from races import phantom
from races.race import Array, Race, Timed, alike, time_of

SIDE, PIXEL, TO_AXIS, TO_DETECTOR = 256, 1.6, 800, 1200
ANGLES = np.arange(SIDE) * 360 / SIDE
VECTORS = rayfit.circle_vectors(ANGLES, "cone", PIXEL, TO_AXIS, TO_DETECTOR)
MIDDLE = (slice(SIDE // 6, -SIDE // 6),) * 3  # of the volume, which every view sees


def projector() -> rayfit.Projector:
    return rayfit.Projector(VECTORS, "cone", (SIDE, SIDE), (SIDE,) * 3, 1)


def as_image(values: Array, spacing: float) -> Any:
    import itk

    image = itk.image_from_array(np.ascontiguousarray(values))
    image.SetSpacing([spacing] * 3)
    image.SetOrigin([spacing * (1 - SIDE) / 2] * 3)
    return image


def rtk(name: str, given: Array) -> Timed:
    """Its scan turns about y, which is our z."""
    import itk

    kind, geometry = itk.Image[itk.F, 3], itk.RTK.ThreeDCircularProjectionGeometry.New()
    for angle in ANGLES:
        geometry.AddProjection(TO_AXIS, TO_DETECTOR, angle)
    forward = "Forward" in name
    step = getattr(itk.RTK, name)[kind if name.startswith("FDK") else (kind, kind)].New()
    step.SetInput(0, as_image(np.zeros_like(given), PIXEL if forward else 1))
    step.SetInput(1, as_image(given.swapaxes(0, 1)[::-1], 1) if forward else as_image(given, PIXEL))
    step.SetGeometry(geometry)
    seconds, values = time_of(step.Update).seconds, itk.array_from_image(step.GetOutput())
    return Timed(seconds, values if forward else values[::-1].swapaxes(0, 1))


def fdk() -> Iterator[Race]:
    images = projector().forward(phantom.voxels(SIDE, 1))

    def theirs() -> Timed:
        seconds, volume = rtk("FDKConeBeamReconstructionFilter", images)
        return Timed(seconds, (volume[MIDDLE],))

    def ours() -> tuple[Array]:
        found = rayfit.reconstruct(images, VECTORS, "cone", (SIDE,) * 3, 1, kind="line_integral", method="fbp")
        return (found.volume[MIDDLE],)

    yield Race("FDK, 256³ from 256 cone views", "RTK", 4, theirs, ours, alike(0.03, "volumes"))


def operators() -> Iterator[Race]:
    volume = phantom.voxels(SIDE, 1)

    def theirs() -> Timed:
        forth = rtk("JosephForwardProjectionImageFilter", volume)
        back = rtk("JosephBackProjectionImageFilter", forth.answer)
        return Timed(forth.seconds + back.seconds, (forth.answer, back.answer[MIDDLE]))

    def ours() -> tuple[Array, Array]:
        with projector() as operator:
            images = operator.forward(volume)
            return images, operator.adjoint(images)[MIDDLE]

    yield Race(
        "its projection and adjoint", "RTK's Joseph filters", 4, theirs, ours, alike(0.05, "images", "volumes"), 1
    )
