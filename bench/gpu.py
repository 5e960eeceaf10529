"""Prints the GPU table: `rayfit bench` beside the copy bandwidth and, where PyTorch is installed, grid_sample.

Run it through scripts/gpu. `--check` only compares the baseline with a closed form, on any device.
"""

import importlib.util
import json
import math
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

SIDE, PIXELS, VIEWS, DETECTOR, TO_AXIS, TO_DETECTOR = 256, 512, 360, 409.6, 800, 1200


def project(volume: Any, twist: Any, angle: float, pixels: int) -> Any:
    """One cone view of 1 mm voxels at the pose exp(twist), with a trilinear sample for each plane of the volume."""
    import torch

    side, zero = volume.shape[0], twist.new_zeros(())
    x, y, z = twist[3:]
    turn = torch.linalg.matrix_exp(torch.stack([zero, -z, y, z, zero, -x, -y, x, zero]).view(3, 3))
    sine, cosine = math.sin(angle), math.cos(angle)
    ahead, u, v = twist.new_tensor([[-sine, cosine, 0], [cosine, sine, 0], [0, 0, 1]])
    places = (torch.arange(pixels, device=volume.device) - (pixels - 1) / 2) * DETECTOR / pixels
    rays = (TO_DETECTOR * ahead + places[None, :, None] * u + places[:, None, None] * v) @ turn
    rays, source = rays / rays.norm(dim=-1, keepdim=True), (-TO_AXIS * ahead - twist[:3]) @ turn
    with torch.no_grad():
        ends = (twist.new_tensor([-0.5, 0.5]).view(2, 1, 1, 1) * (side + 1) - source) / rays
        near = ends.amin(0).amax(-1).clamp(0, 1e4)
        length = (ends.amax(0).amin(-1) - near).clamp(0, 1e4)
        along = near[..., None] + length[..., None] * (torch.arange(side, device=volume.device) + 0.5) / side
    points = (source + along[..., None] * rays[:, :, None]) * (2 / side)
    samples = torch.nn.functional.grid_sample(volume[None, None], points[None], align_corners=False)
    return samples[0, 0].mean(-1) * length


def seconds(work: Callable[[], object], repeats: int) -> float:
    import torch

    best = math.inf
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        best = min(best, time.perf_counter() - start)
    return best


def time_baseline() -> dict[str, float]:
    """Seconds for all views, from every tenth."""
    import torch

    volume = 0.02 * torch.rand((SIDE,) * 3, device="cuda")
    twist = torch.tensor([0, 0, 0, *map(math.radians, (30, 20, 10))], device="cuda", requires_grad=True)
    angles = [2 * math.pi * view / VIEWS for view in range(0, VIEWS, 10)]

    def gradient() -> None:
        for angle in angles:
            project(volume, twist, angle, PIXELS).square().sum().backward()

    forward = seconds(lambda: [project(volume, twist.detach(), angle, PIXELS) for angle in angles], 2)
    return {"project": 10 * forward, "pose_pass": 10 * seconds(gradient, 2)}


def check_baseline() -> None:
    import torch

    twist = torch.zeros(6, requires_grad=True)
    image = project(torch.ones(32, 32, 32), twist, 0, 65)
    image.sum().backward()
    assert abs(image[32, 32].item() - 32) < 0.1 and image[0, 0] == 0 and twist.grad is not None
    print("the baseline gives a cube's thickness")


def main(rayfit: str) -> None:
    printed = subprocess.run([rayfit, "bench", "--backend", "cuda", "--json"], capture_output=True, check=True).stdout
    runs = {run["case"]: run for run in json.loads(printed)["runs"]}
    baseline = time_baseline() if importlib.util.find_spec("torch") else {}
    # The copy, like a plain FP32 objective with its seed, counts the bytes read and the bytes written.
    copy_rate = 8 * runs["copy"]["items"] / runs["copy"]["nanoseconds"]
    print("| work | ms | ratio |\n| --- | --- | --- |")
    for name, run in runs.items():
        ratio = f"{1e9 * baseline[name] / run['nanoseconds']:.1f} times grid_sample" if name in baseline else ""
        if name.endswith("_f32"):
            ratio = f"{12 * run['items'] / run['nanoseconds'] / copy_rate:.0%} of the copy's {copy_rate:.0f} GB/s"
        print(f"| {name}, {run['items']:,} x {run['unit']} | {run['nanoseconds'] / 1e6:.3f} | {ratio} |")


if __name__ == "__main__":
    if sys.argv[1] == "--check":
        check_baseline()
    else:
        main(sys.argv[1])
