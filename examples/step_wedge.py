"""Fits a tube's aluminium filtration, and its photons, to the counts behind a step wedge."""

import numpy as np
import rayfit.torch as rt
import torch
from rayfit import stages

TRUE_FILTER_MM, TRUE_PHOTONS, PIXELS_A_STEP = 2.5, 50_000, 400
STEPS_MM = np.array([0.0, 1, 2, 4, 8, 16, 32])

kev, unfiltered = stages.tube_spectrum(kvp=80)
aluminium = stages.attenuation("Al", kev)  # per mm, at each energy

# In the place of a measurement.
passed = unfiltered * np.exp(-np.outer(TRUE_FILTER_MM + STEPS_MM, aluminium))
means = TRUE_PHOTONS * passed.sum(axis=1) / passed[0].sum()
counts = np.random.default_rng(0).poisson(means, (PIXELS_A_STEP, len(STEPS_MM)))

# Logarithms keep both unknowns positive.
logarithms = torch.tensor([1.0, counts.max()], dtype=torch.float64).log().requires_grad_()
optimiser = torch.optim.LBFGS([logarithms], max_iter=100, line_search_fn="strong_wolfe")


def evaluate() -> torch.Tensor:
    optimiser.zero_grad()
    thickness, photons = logarithms.exp()
    weights = torch.from_numpy(unfiltered) * torch.exp(-thickness * torch.from_numpy(aluminium))
    signal = rt.stages.spectrum(STEPS_MM[None], weights, aluminium[:, None])  # one material
    loss = rt.objective((photons * signal).expand(counts.shape), counts, "poisson", normalisation=1 / counts.sum())
    loss.backward()
    return loss


optimiser.step(evaluate)
thickness, photons = logarithms.detach().exp()
print(f"{thickness:.3f} mm of aluminium (truly {TRUE_FILTER_MM}), and {photons:.0f} photons (truly {TRUE_PHOTONS})")
