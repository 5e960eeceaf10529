"""A few cone views of a posed volume: plastimatch, nanodrr and DiffDRR."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rayfit
import scenes

from races import phantom
from races.race import Array, Race, Timed, alike, require

SIDE, PIXEL, TO_AXIS, TO_DETECTOR = 256, 1.6, 800, 1200
VECTORS = rayfit.circle_vectors(np.arange(16) * 22.5, "cone", PIXEL, TO_AXIS, TO_DETECTOR)
POSE = rayfit.compose_pose((30, 20, 10))
Render = Callable[[Any, int], Any]  # from the inverse of a pose and a view's number


def dense_volume() -> Array:
    return np.random.default_rng(0).uniform(0, 0.02, (SIDE,) * 3).astype("<f4")


def projector() -> rayfit.Projector:
    return rayfit.Projector(VECTORS, "cone", (SIDE, SIDE), (SIDE,) * 3, 1)


def plastimatch(folder: Path) -> Timed:
    """It has no pose, so its camera is turned the other way."""
    seconds, images = 0.0, []
    for view in VECTORS:
        to_source, up = (" ".join(map(str, axis @ POSE[:3, :3])) for axis in (view[:3] / TO_AXIS, np.eye(3)[2]))
        words = ["plastimatch", "drr", "-r", f"{SIDE} {SIDE}", "-z", f"{SIDE * PIXEL} {SIDE * PIXEL}"]
        words += ["--sad", str(TO_AXIS), "--sid", str(TO_DETECTOR), "-n", to_source, "--vup", up]
        words += ["-i", "exact", "-P", "none", "-t", "raw", "-O", "peer", "volume.mha"]
        log = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
        times = {name: float(value) for name, value in re.findall(r"(Total|I/O) time: (\S+)", log)}
        seconds += times["Total"] - times["I/O"]
        # Its rows run downwards, and its lengths are in centimetres.
        images.append(10 * np.fromfile(folder / "peer0000.raw", "f4").reshape(SIDE, SIDE)[::-1])
    return Timed(seconds, (np.array(images),))


def projection() -> Iterator[Race]:
    volume, corner = dense_volume(), " ".join([str((1 - SIDE) / 2)] * 3)
    header = (
        f"ObjectType = Image\nNDims = 3\nBinaryData = True\nDimSize = {SIDE} {SIDE} {SIDE}\nElementSpacing = 1 1 1\n"
        f"Offset = {corner}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "volume.mha").write_bytes(header.encode() + volume.tobytes())
        yield Race(
            "256³ random voxels to 16 oblique cone views of 256²",
            "plastimatch `-i exact`",
            8,
            partial(plastimatch, Path(folder)),
            lambda: (projector().forward(volume, POSE),),
            alike(0.03, "images"),
            3,
        )


def ends_of_rays(vectors: Array, side: int) -> tuple[Any, Any]:
    import torch

    return torch.tensor(vectors[:, None, :3]).float(), torch.tensor(phantom.pixels(vectors, side)).float().flatten(1, 2)


def nanodrr(volume: Array, vectors: Array) -> Render:
    """With its rays clipped to the volume, and a sample for each voxel of the side."""
    import torch
    import torchio
    from nanodrr.data import Subject
    from nanodrr.drr import render

    side = len(volume)
    image = torchio.ScalarImage(tensor=torch.tensor(volume.T[None].copy()), affine=scenes.centred(volume.shape))
    subject, (sources, targets) = Subject.from_images(image, convert_to_mu=False), ends_of_rays(vectors, side)
    return lambda back, view: render(
        subject, None, back[None], None, side, side, side, src=sources[view, None], tgt=targets[view, None]
    )[0, 0]


def diffdrr(volume: Array, vectors: Array) -> Render:
    """Its trilinear renderer, which is faster than its default."""
    import torch
    from diffdrr.renderers import Trilinear

    side, voxels = len(volume), torch.tensor(volume.T.copy())
    renderer, (sources, targets) = Trilinear(), ends_of_rays(vectors, side)

    def render(back: Any, view: int) -> Any:
        ends = (points[view, None] @ back[:3, :3].T + back[:3, 3] + (side - 1) / 2 for points in (sources, targets))
        lengths = (targets[view] - sources[view]).norm(dim=-1)[None, None]
        return renderer(voxels, *ends, lengths, n_points=side).reshape(side, side)

    return render


def inverse_of(twist: Any, pose: Array) -> Any:
    """Of the pose, moved by (tx, ty, tz, rx, ry, rz) about the origin."""
    import torch

    tx, ty, tz, rx, ry, rz = twist
    zero = 0 * tx
    generator = torch.stack([zero, -rz, ry, tx, rz, zero, -rx, ty, -ry, rx, zero, tz, *[zero] * 4]).reshape(4, 4)
    return torch.tensor(np.linalg.inv(pose)).float() @ torch.matrix_exp(-generator)


def gradient() -> Iterator[Race]:
    volume = dense_volume()
    observed = projector().forward(volume, rayfit.compose_pose((34, 17, 12), (3, -5, 4)))

    def theirs(make: Callable[[Array, Array], Render]) -> Timed:
        import torch

        render, twist, total = make(volume, VECTORS), torch.zeros(6, requires_grad=True), 0.0
        start = time.perf_counter()
        for view, image in enumerate(torch.tensor(observed)):
            loss = 0.5 * (render(inverse_of(twist, POSE), view) - image).square().sum()
            loss.backward()
            total += loss.item()
        return Timed(time.perf_counter() - start, (np.array(total), twist.grad.numpy()))

    def ours() -> tuple[Array, Array]:
        images, derivative = projector().derivative(volume, POSE)
        loss, seeds = rayfit.objective(images, observed, "gaussian")
        return np.array(loss), seeds.ravel().astype("f4") @ derivative.reshape(-1, 6)

    for name, make in (("nanodrr", nanodrr), ("DiffDRR", diffdrr)):
        work = "the same, with a loss and its pose gradient"
        yield Race(work, name, 60, partial(theirs, make), ours, alike(0.1, "losses", "gradients"), 1)


def registration() -> Iterator[Race]:
    side, photons = 128, 1e4
    vectors = rayfit.circle_vectors([0, 90], "cone", PIXEL, TO_AXIS, TO_DETECTOR)
    truth = scenes.pose_at_distance(np.random.default_rng(3), 5, 10)
    volume, counts = phantom.voxels(side), phantom.counts(side, vectors, "cone", photons, truth)

    def theirs() -> Timed:
        import torch

        render, depth = nanodrr(volume, vectors), torch.tensor(-np.log(counts / photons))
        # A turn is measured by how far it moves the object's edge.
        steps, scale = torch.zeros(6, requires_grad=True), torch.tensor([1, 1, 1, 0.03, 0.03, 0.03])
        search = torch.optim.LBFGS([steps], max_iter=100, tolerance_change=1e-3, line_search_fn="strong_wolfe")

        def evaluate() -> Any:
            search.zero_grad()
            back = inverse_of(steps * scale, np.eye(4))
            loss: Any = sum((render(back, view) - depth[view]).square().sum() for view in range(2))
            loss.backward()
            return loss

        start = time.perf_counter()
        search.step(evaluate)
        return Timed(time.perf_counter() - start, inverse_of(steps * scale, np.eye(4)).inverse().detach().numpy())

    def compare(*poses: Array) -> str:
        peer, own = (scenes.corner_error(pose, truth, side) for pose in poses)
        return require(peer < 1 and own <= peer, f"corners off by {peer:.3f} mm, and ours by {own:.3f}")

    yield Race(
        "register 128³ to two 128² views, from 5° and 10 mm",
        "nanodrr with L-BFGS",
        60,
        theirs,
        lambda: rayfit.register(volume, 1, counts, vectors, "cone", photons=photons).pose,
        compare,
        3,
    )
