"""Writes beads.csv, and beads.h5 with radiographs of those beads from a scanner that is not quite as it was drawn."""

import h5py
import numpy as np

SIDE, PIXEL, TO_AXIS, TO_DETECTOR, AXIS_COLUMN = 160, 1.2, 604.0, 1000.0, 81.7

rng = np.random.default_rng(0)
turns = np.linspace(0, 13, 20)
beads = np.c_[40 * np.cos(turns), 40 * np.sin(turns), np.linspace(-42, 42, 20)] + rng.uniform(-3, 3, (20, 3))
np.savetxt("beads.csv", np.c_[beads, np.full(20, 4)], delimiter=",", header="x,y,z,diameter", comments="")

angles, views = np.arange(0, 360, 30), []
fine = (np.arange(3 * SIDE) - 1) / 3  # three rays across each pixel
across, down = np.meshgrid(PIXEL * (fine - AXIS_COLUMN), PIXEL * (fine - (SIDE - 1) / 2))
rays = np.stack([across, np.full_like(across, TO_DETECTOR), down], -1)
rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
for a in np.radians(angles):
    seen = beads @ np.array([[np.cos(a), -np.sin(a), 0], [np.sin(a), np.cos(a), 0], [0, 0, 1]]) + [0, TO_AXIS, 0]
    chords = 2 * np.sqrt(np.maximum(2**2 - np.square(seen).sum(1) + np.square(rays @ seen.T), 0))
    views.append(np.exp(-0.5 * chords.sum(-1)).reshape(SIDE, 3, SIDE, 3).mean((1, 3)))

with h5py.File("beads.h5", "w") as file:
    file["exchange/data"] = rng.poisson(20_000 * np.array(views)).astype("u2")
    file["exchange/data_white"] = np.full((1, SIDE, SIDE), 20_000, "u2")
    file["exchange/theta"] = angles
