"""Trains a small network to read a pose from two radiographs, on batches that are projected as it goes."""

import rayfit
import rayfit.torch as rt
import torch

BATCH, STEPS, PIXELS = 32, 300, 16
# The poses' standard deviations: (x, y, z) in mm, and then the turns about them in radians.
SPREAD = torch.tensor([3, 3, 3, 0.15, 0.15, 0.15])

volume = torch.zeros(24, 24, 24)  # (z, y, x), of 2 mm voxels, in attenuation per mm
volume[4:16, 5:12, 6:19] = 0.02
volume[12:21, 10:20, 4:10] += 0.03
volume[3:8, 15:21, 14:20] += 0.05

vectors = rayfit.circle_vectors([0, 90], "cone", pixel=6, source_to_axis=800, source_to_detector=1200)
project = rt.Projector(vectors, "cone", (PIXELS, PIXELS), volume.shape, 2.0)
prepared = project.prepare(volume)

torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Flatten(), torch.nn.Linear(2 * PIXELS**2, 128), torch.nn.GELU(), torch.nn.Linear(128, 6)
)


def radiographs(scaled: torch.Tensor) -> torch.Tensor:
    """From (pose, 6), in units of the spread, to (pose, view, row, column)."""
    return project(prepared, rt.lie.SE3.matrix(rt.lie.SE3.exp((scaled * SPREAD).double())))


def test_error() -> float:
    truth = torch.randn(256, 6)
    return float((network(radiographs(truth)) - truth).square().mean().sqrt())


error_before = test_error()
optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
for _ in range(STEPS):
    truth = torch.randn(BATCH, 6)
    images = radiographs(truth)
    guess = network(images)
    # The second term needs no true pose: it projects the guess, and compares that with the images.
    mismatch = rt.objective(radiographs(guess), images, "ncc", sum_axes=3)
    optimiser.zero_grad()
    ((guess - truth).square().mean() + mismatch.mean()).backward()
    optimiser.step()
error_after = test_error()
print(f"The error fell from {error_before:.2f} to {error_after:.2f} of the poses' spread.")
