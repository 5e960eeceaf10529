"""The Lie operations beside PyPose: equal answers, and the time of a forward and a backward pass on one thread."""

import ctypes
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import best

# PyPose decorates its sparse matrices with this, which recent versions of PyTorch have dropped.
vars(torch.jit).setdefault("script", lambda function: function)

import pypose  # noqa: E402

GROUPS = ["SO3", "SE3", "RxSO3", "Sim3"]
OPERATIONS = ["Exp", "Log", "Inv", "Mul", "Act", "Adj", "AdjT", "Jinvp", "Retr", "matrix", "from_matrix"]
LIBRARY = ctypes.CDLL(str(Path(__file__).parents[1] / "build" / "librayfit.so"))
CONTEXT = ctypes.c_void_p()


class Array(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    ]


def view(x: Any) -> Any:
    if x is None:
        return None
    size = x.element_size()
    return ctypes.byref(
        Array(x.data_ptr(), {4: 3, 8: 4, 2: 5}[size], x.ndim, tuple(x.shape), tuple(size * s for s in x.stride()))
    )


def ours(group: str, name: str, a: Any, b: Any, gradient: Any) -> list[Any]:
    which = CONTEXT, GROUPS.index(group), OPERATIONS.index(name), view(a), view(b)
    out = [None if x is None else torch.empty_like(x) for x in (gradient, a, b)]
    assert LIBRARY.rf_lie(*which, view(out[0]), None) == 0
    assert LIBRARY.rf_lie_backward(*which, view(gradient), view(out[1]), view(out[2]), None) == 0
    return [x for x in out if x is not None]


def theirs(group: str, name: str, a: Any, b: Any, gradient: Any) -> list[Any]:
    leaves = [x.detach().requires_grad_() for x in (a, b) if x is not None]
    element, tangent = getattr(pypose, group), getattr(pypose, group.lower())
    if name == "from_matrix":
        out = getattr(pypose, f"mat2{group}")(leaves[0], check=False)
    elif name == "Mul":
        out = element(leaves[0]) * element(leaves[1])
    else:
        rest = [x if name == "Act" else tangent(x) for x in leaves[1:]]
        out = getattr((tangent if name == "Exp" else element)(leaves[0]), name)(*rest)
    out = out.tensor() if isinstance(out, pypose.LieTensor) else out
    return [out, *torch.autograd.grad(out, leaves, torch.ones_like(out) if gradient is None else gradient)]


def inputs(group: str, name: str, shapes: list[tuple[int, ...]], kind: Any, spread: float = 1) -> list[Any]:
    x, y = (spread * torch.randn(*shape, [3, 6, 4, 7][GROUPS.index(group)], dtype=kind) for shape in shapes)
    first, second = (getattr(pypose, group.lower())(z).Exp() for z in (x, y))
    a = x if name == "Exp" else first.matrix() if name == "from_matrix" else first.tensor()
    others = {"Mul": second.tensor(), "Act": y[..., :3].contiguous(), "Adj": y, "AdjT": y, "Jinvp": y, "Retr": y}
    a, b = a.contiguous(), others.get(name)
    return [a, b, torch.randn(theirs(group, name, a, b, None)[0].shape, dtype=kind)]


def compare(group: str, name: str) -> None:
    """PyPose cuts Sim3's series short, so that group is compared near the identity."""
    shapes: list[tuple[int, ...]] = [(200,) if name == "from_matrix" else (2, 1, 3, 5), (4, 3, 1)]
    arguments = inputs(group, name, shapes, torch.float64, 0.02 if group == "Sim3" else 0.7)
    found, expected = ours(group, name, *arguments), theirs(group, name, *arguments)
    # PyPose's gradients of from_matrix are in another convention than its others, and those of AdjT hold for
    # rotations alone.
    compared = 1 if name == "from_matrix" or (name == "AdjT" and group in ("SE3", "Sim3")) else 3
    for x, y in list(zip(found, expected, strict=True))[:compared]:
        torch.testing.assert_close(
            x, y, rtol=0, atol=1e-6 if group == "Sim3" else 1e-9, msg=lambda text: f"{group} {name}: {text}"
        )


def ratio(group: str, name: str, count: int, kind: Any) -> tuple[float, float]:
    if name == "from_matrix" and group in ("RxSO3", "Sim3"):
        count = min(count, 10_000)  # PyPose needs the square of the count in bytes
    arguments = inputs(group, name, [(count,), (count,)], kind)
    calls = [partial(call, group, name, *arguments) for call in (ours, theirs)]
    own, peer = best(*calls, rounds=2 if count > 100_000 else 10)
    return own / count, peer / own


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(1)
    assert LIBRARY.rf_context_create(None, 1, ctypes.byref(CONTEXT), None) == 0
    for name in OPERATIONS:
        for group in GROUPS:
            compare(group, name)
    print(
        "| FP32: ns an element (times as fast as PyPose) |",
        " | ".join(GROUPS),
        "| least ratio at 1, 100 and 10,000 |",
    )
    print("| --- " * 6 + "|")
    for name in OPERATIONS:
        cells = [ratio(group, name, 1_000_000, torch.float32) for group in GROUPS]
        small = [
            ratio(group, name, count, kind)[1]
            for group in GROUPS
            for count in (1, 100, 10_000)
            for kind in (torch.float32, torch.float64)
        ]
        print(
            f"| {name} |",
            " | ".join(f"{1e9 * own:.0f} ({times:.1f})" for own, times in cells),
            f"| {min(small):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
