"""Parallel scans at a beamline's sizes: a cylinder with 60 spheres in it, and its FBP by finufft."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft

from races.race import Array, gap

PHOTONS = 1e4
DISTINCT_ROWS = 16  #: further rows repeat these, mirrored


class Scan(NamedTuple):
    counts: Array  #: (view, row, column)
    degrees: Array
    truth: Array  #: per pixel

    def error(self, volume: Array) -> float:
        """Within the circle that every view sees."""
        x = np.arange(self.truth.shape[-1]) - (self.truth.shape[-1] - 1) / 2
        seen = np.hypot(x, x[:, None]) < x[-1] - 1.5
        return gap(volume[: len(self.truth), seen], self.truth[:, seen])


def discs(columns: int, z: float) -> list[tuple[float, float, float, float]]:
    """(x, y, radius, attenuation) in the slice at this height."""
    rng, host = np.random.default_rng(1), 0.45 * columns
    found = [(0.02 * columns, -0.01 * columns, host, 1 / host)]
    for _ in range(60):
        radius, angle = host * rng.uniform(0.01, 0.1), rng.uniform(0, 6.3)
        distance, height = 0.85 * (host - radius) * np.sqrt(rng.random()), rng.uniform(-0.8, 0.8) * radius
        value, square = rng.uniform(-0.3, 0.8) / host, radius**2 - (z - height) ** 2
        if square > 0:
            found.append((distance * np.cos(angle), distance * np.sin(angle), np.sqrt(square), value))
    return found


def scan(columns: int, views: int, rows: int) -> Scan:
    """Each pixel is the mean of two exact line integrals."""
    degrees, distinct = np.arange(views) * 180 / views, min(rows, DISTINCT_ROWS)
    angles, x = np.radians(degrees)[:, None], np.arange(columns, dtype="f4") - (columns - 1) / 2
    rays = ((np.arange(2 * columns) + 0.5) / 2 - columns / 2).astype("f4")
    counts, truth = np.empty((views, distinct, columns), "u2"), np.zeros((distinct, columns, columns), "f4")
    rng = np.random.default_rng(1)
    for row in range(distinct):
        depth = np.zeros((views, 2 * columns), "f4")
        for a, b, radius, value in discs(columns, row - (distinct - 1) / 2):
            centre, width = a * np.cos(angles) + b * np.sin(angles), int(4 * radius) + 4
            near = np.clip((2 * (centre - radius - rays[0])).astype(int) - 1, 0, 2 * columns - width) + np.arange(width)
            chords = 2 * np.sqrt(np.maximum(radius**2 - (rays[near] - centre) ** 2, 0))
            depth[np.arange(views)[:, None], near] += value * chords
            down, across = abs(x - b) < radius + 1, abs(x - a) < radius + 1
            inside = np.clip(radius + 0.5 - np.hypot(x[across] - a, x[down, None] - b), 0, 1)
            truth[row][np.ix_(down, across)] += value * inside
        counts[:, row] = rng.poisson(PHOTONS * np.exp(-depth.reshape(views, columns, 2).mean(-1)))
    order = np.pad(np.arange(distinct), (0, rows - distinct), mode="symmetric")
    return Scan(counts[:, order], degrees, truth[order])


def finufft_fbp(given: Scan) -> Callable[[], Array]:
    """Makes the plan. Rows are padded to twice their length, and two slices share one type-1 transform."""
    import finufft

    depth, angles = -np.log(given.counts.astype("f4") / np.float32(PHOTONS)), np.radians(given.degrees)[:, None]
    views, rows, columns = depth.shape
    k, n = np.fft.fftfreq(2 * columns), np.fft.fftfreq(2 * columns, 1 / (2 * columns))
    ramp = np.fft.fft(np.where(n % 2, -1 / (np.pi * np.maximum(abs(n), 1)) ** 2, 0.25 * (n == 0))).real
    centre = (columns - 1 + np.cos(angles) + np.sin(angles)) / 2
    response = (ramp * np.sinc(k) ** 2 * np.pi / (views * 2 * columns) * np.exp(2j * np.pi * k * centre)).astype("c8")
    plan = finufft.Plan(1, (columns, columns), eps=1e-3, dtype="complex64", upsampfac=1.25, nthreads=1, isign=1)
    plan.setpts(*((2 * np.pi * k * part(angles)).astype("f4").ravel() for part in (np.sin, np.cos)))

    def run() -> Array:
        volume = np.empty((rows + rows % 2, columns, columns), "f4")
        for row in range(0, rows, 2):
            pair = depth[:, row] + 1j * depth[:, min(row + 1, rows - 1)]
            both = plan.execute((scipy.fft.fft(pair, 2 * columns) * response).ravel())
            volume[row], volume[row + 1] = both.real, both.imag
        return volume

    return run
