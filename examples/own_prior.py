"""Reconstructs a slice from few views, by rayfit's Poisson likelihood and a prior that is written in PyTorch."""

import rayfit
import rayfit.torch as rt
import torch

SIDE, PHOTONS = 48, 2000

y, x = torch.meshgrid(*[torch.linspace(-1, 1, SIDE)] * 2, indexing="ij")
truth = (0.02 * (x**2 + y**2 < 0.7) + 0.02 * ((x - 0.3).abs() + y.abs() < 0.3))[None]  # (z, y, x), per mm
vectors = rayfit.circle_vectors(range(0, 180, 9), "parallel", pixel=1.0)
project = rt.Projector(vectors, "parallel", (1, SIDE), truth.shape, 1.0)
counts = rayfit.simulate_counts(project(truth), PHOTONS)


def prior(volume: torch.Tensor) -> torch.Tensor:
    """A smoothed total variation. A network could stand here."""
    across, down = volume.diff(dim=2)[:, 1:], volume.diff(dim=1)[:, :, 1:]
    return (across**2 + down**2 + 1e-7).sqrt().sum()


def reconstruct(strength: float) -> torch.Tensor:
    volume = torch.zeros_like(truth, requires_grad=True)
    optimiser = torch.optim.Adam([volume], lr=1e-3)
    for _ in range(300):
        optimiser.zero_grad()
        (rt.depth_objective(project(volume), counts, "poisson", PHOTONS) + strength * prior(volume)).backward()
        optimiser.step()
        with torch.no_grad():
            volume.clamp_(min=0)
    return volume.detach()


strengths = {"with none": 0, "with the prior": 200}
errors = {name: float((reconstruct(strength) - truth).norm() / truth.norm()) for name, strength in strengths.items()}
print(", ".join(f"{error:.1%} off {name}" for name, error in errors.items()))
