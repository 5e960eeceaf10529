"""64 poses of a large CT onto a small detector, with gradients: as a batch, as the views of a call, and in nanodrr."""

from typing import Any

import numpy as np
import rayfit
import rayfit.torch as rt
import scenes
import torch
import torchio
from nanodrr.data import Subject
from nanodrr.drr import render
from races import radiographs
from timing import best

SHAPE, SPACING, PIXELS, POSES = (300, 512, 512), 0.8, 64, 64
VIEW = rayfit.circle_vectors([0], "cone", 8, 800, 1200)


def main() -> None:
    rayfit.configure(threads=1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    volume = torch.from_numpy(0.02 * rng.random(SHAPE, "f4"))
    poses = torch.tensor(
        np.array([rayfit.compose_pose(*(rng.normal(size=(2, 3)) * [[15], [10]])) for _ in range(POSES)])
    )
    project = rt.Projector(VIEW, "cone", (PIXELS, PIXELS), SHAPE, SPACING)
    prepared = project.prepare(volume)

    back = poses.inverse().numpy()
    is_point = np.array([1, 1, 0, 0])[:, None]
    views = VIEW.reshape(4, 3) @ back[:, :3, :3].swapaxes(1, 2) + is_point * back[:, None, :3, 3]
    as_views = rt.Projector(torch.tensor(views.reshape(-1, 12)).requires_grad_(), "cone", (PIXELS,) * 2, SHAPE, SPACING)

    image = torchio.ScalarImage(
        tensor=volume.permute(2, 1, 0)[None].contiguous(), affine=scenes.centred(SHAPE, SPACING)
    )
    subject = Subject.from_images(image, convert_to_mu=False)
    sources, targets = (x.expand(POSES, -1, -1) for x in radiographs.ends_of_rays(VIEW, PIXELS))

    def nanodrr(at: Any) -> Any:
        return render(subject, None, at.inverse().float(), None, PIXELS, PIXELS, SHAPE[2], src=sources, tgt=targets)

    ways = {
        "one batch": lambda at: project(volume, at),
        "one batch, of a prepared volume": lambda at: project(prepared, at),
        "the same rays as one call's views": lambda _: as_views(volume),
        "a loop over the poses": lambda at: torch.stack([project(volume, one) for one in at]),
        "that loop, with a prepared volume": lambda at: torch.stack([project(prepared, one) for one in at]),
        "nanodrr's batch": nanodrr,
    }
    expected = project(volume, poses).flatten()
    for name, way in ways.items():
        if (way(poses).detach().flatten() - expected).norm() > 0.03 * expected.norm():
            raise RuntimeError(f"{name} gives other images")
    times = best(
        *(lambda way=way: way(poses.clone().requires_grad_()).square().sum().backward() for way in ways.values())
    )
    print("| 64 poses of 512 x 512 x 300 voxels onto 64² pixels | seconds | batches |\n| --- | --- | --- |")
    for name, seconds in zip(ways, times, strict=True):
        print(f"| {name} | {seconds:.3f} | {seconds / times[0]:.2f} |")


if __name__ == "__main__":
    main()
