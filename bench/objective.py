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
    print("| prediction | rayfit, ms | NumPy, ms | `rayfit.torch`, ms | PyTorch, ms | 256 pixels, µs |")
    print("| --- " * 6 + "|")
    for kind in ("float32", "float64"):
        p = means.astype(kind)
        ways: list[Any] = [
            rayfit.objective,
            in_numpy,
            *(partial(in_torch, f) for f in (rayfit.torch.objective, formula)),
        ]
        loss, seed = rayfit.objective(p, counts)
        for way in ways:
            found = way(p, counts)
            assert abs(found[0] / loss - 1) < 1e-4 and np.abs(np.asarray(found[1]) - seed).max() < 1e-4
        own, numpy, wrapped, peer = (1e3 * t for t in best(*(partial(way, p, counts) for way in ways), rounds=5))
        call = min(timeit.repeat(partial(rayfit.objective, p[:256], counts[:256]), number=1000))
        print(
            f"| {kind} | {own:.1f} | {numpy:.0f} ({numpy / own:.1f} times) | {wrapped:.1f} | {peer:.0f} ({peer / own:.1f} times)"
            f" | {1e3 * call:.1f} |"
        )


if __name__ == "__main__":
    main()
