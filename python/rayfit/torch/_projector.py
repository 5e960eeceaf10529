"""The projector under autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import rayfit
from rayfit._arrays import Arraylike
from rayfit._errors import InputError
from rayfit.torch._tensors import differentiable, host, operand, result


class Projector(torch.nn.Module):
    """`rayfit.Projector`, with gradients by the volume or the images, by the pose, and by the vectors.

    `vectors` is read at each call, so it may be a Parameter, or be replaced. The gradient by a pose holds for changes
    that keep it rigid, such as those of `lie.SE3.matrix(lie.SE3.exp(tangent))`.
    """

    def __init__(
        self, vectors: Arraylike, beam: str, detector: Sequence[int], shape: Sequence[int], affine: Arraylike
    ) -> None:
        super().__init__()
        self.vectors, self._rest = vectors, (beam, tuple(detector), tuple(shape), np.array(host(affine)))
        self._made: tuple[Any, rayfit.Projector] | None = None
        self._plain()

    def _plain(self) -> rayfit.Projector:
        made, vectors = self._made, host(self.vectors)
        if made is None or not np.array_equal(made[0], vectors):
            made = self._made = np.array(vectors), rayfit.Projector(vectors, *self._rest)
        return made[1]

    def _apply_linear(self, transposed: bool, values: Arraylike, pose: Arraylike, dtype: torch.dtype) -> Any:
        if dtype not in (torch.float32, torch.float64):
            raise InputError(f"dtype is {dtype!r}, but must be torch.float32 or torch.float64")
        plain = self._plain()

        def project(transpose: bool, x: Any, at: Any, kind: torch.dtype) -> Any:
            call, taken = (plain.adjoint, None) if transpose else (plain.forward, torch.float32)
            return call(operand(x, taken), host(at), dtype="f8" if kind == torch.float64 else "f4")

        def backward(gradient: Any, needed: Any, _: Any, x: Any, at: Any, _vectors: Any) -> Any:
            volume, seeds = (gradient, x) if transposed else (x, gradient)
            by_values = result(project(not transposed, gradient, at, x.dtype)) if needed[0] else None
            if not any(needed[1:]):
                return by_values, None, None
            return by_values, *plain.gradients(operand(volume, torch.float32), operand(seeds), host(at))

        return differentiable(
            lambda x, at, _: (project(transposed, x, at, dtype), None), backward, values, pose, self.vectors
        )

    def forward(
        self, volume: torch.Tensor, pose: Arraylike = None, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """Returns the line integrals (view, row, column) of a volume at a pose."""
        return self._apply_linear(False, volume, pose, dtype)

    def adjoint(
        self, images: torch.Tensor, pose: Arraylike = None, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """Returns the volume that the exact transpose of `forward` gives."""
        return self._apply_linear(True, images, pose, dtype)
