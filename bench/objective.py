"""The Poisson loss and its seed from Python, beside the same formula in NumPy and PyTorch, on one thread."""

import timeit
from functools import partial
from typing import Any

import numpy as np
import rayfit
import rayfit.torch
import torch
from timing import best


def in_numpy(p: Any, y: Any) -> tuple[float, Any]:
    """The same checks, and the same float64 arithmetic."""
    assert np.isfinite(p).all() and np.isfinite(y).all() and p.min() > 0 and y.min() >= 0 and (y == np.floor(y)).all()
    d = np.subtract(p, y, dtype="f8")
    loss = (d - y * np.log(np.divide(p, np.maximum(y, 1), dtype="f8"))).sum()
    seed = (d / p).astype(p.dtype, copy=False)
    assert np.isfinite(loss) and np.isfinite(seed).all()
    return loss, seed


def in_numpy_unchecked(p: Any, y: Any) -> tuple[float, Any]:
    """Checks nothing, and stays in the prediction's type."""
    return (p - y - y * np.log(p / np.maximum(y, 1))).sum(dtype="f8"), 1 - y / p


def in_torch(loss: Any, p: Any, y: Any) -> tuple[float, Any]:
    leaf = torch.from_numpy(p).requires_grad_()
    value = loss(leaf, torch.from_numpy(y))
    value.backward()
    return value.item(), leaf.grad


def formula(p: Any, y: Any) -> Any:
    return (p - y - y * torch.log(p / y.clamp(min=1))).sum()


def main() -> None:
    torch.set_num_threads(1)
    rayfit.configure(threads=1)
    rng = np.random.default_rng(0)
    means = rng.uniform(1, 1000, 1 << 24)
    counts = rng.poisson(means).astype("f4")
    ways: dict[str, Any] = {
        "`rayfit.objective`": rayfit.objective,
        "`rayfit.torch.objective`, with backward": partial(in_torch, rayfit.torch.objective),
        "NumPy, with the same checks and arithmetic": in_numpy,
        "NumPy, unchecked, in the prediction's type": in_numpy_unchecked,
        "PyTorch, likewise, with backward": partial(in_torch, formula),
    }
    cells: list[list[str]] = []
    for p in (means.astype("f4"), means):
        loss, seed = rayfit.objective(p, counts)
        for way in ways.values():
            found = way(p, counts)
            assert abs(found[0] / loss - 1) < 1e-4 and np.abs(np.asarray(found[1]) - seed).max() < 1e-4
        times = best(*(partial(way, p, counts) for way in ways.values()), rounds=5)
        call = min(timeit.repeat(partial(rayfit.objective, p[:256], counts[:256]), number=1000, repeat=20))
        cells.append([*(f"{1e3 * t:.0f} ({t / times[0]:.1f})" for t in times), f"{1e3 * call:.1f} µs"])
    print("| ms (ratio) | a float32 prediction | a float64 one |\n| --- | --- | --- |")
    for row in zip([*ways, "a call on 256 pixels"], *cells, strict=True):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
