"""The projector under autograd."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import rayfit
from rayfit._arrays import SINGLE, Arraylike, as_operand
from rayfit._batches import PreparedVolume, broadcast
from rayfit._dlpack import Place
from rayfit._errors import InputError
from rayfit.torch._tensors import differentiable, host, linear, operand, place_of

_MAX_KEPT_PIXELS = 1 << 22  # whose derivatives take 200 MB


def _numpy_type(dtype: torch.dtype) -> str:
    if dtype not in (torch.float32, torch.float64):
        raise InputError(f"dtype is {dtype!r}, but must be torch.float32 or torch.float64")
    return "f8" if dtype == torch.float64 else "f4"


class _PreparedTensor(PreparedVolume):
    """Its calls run on the stream that is current when they are made."""

    def _current_place(self) -> Place | None:
        return self._place and place_of(torch.device("cuda", self._place.device_id))


class Projector(torch.nn.Module):
    """`rayfit.Projector`, with gradients for the volume or the images, the poses, and the vectors.

    `vectors` is read at each call, so it may be a Parameter, or be replaced. A pose's gradient holds for changes
    that keep it rigid, such as those of `lie.SE3.matrix(lie.SE3.exp(tangent))`.
    """

    def __init__(
        self,
        vectors: Arraylike,
        beam: str,
        detector: Sequence[int],
        shape: Sequence[int],
        affine: Arraylike,
        curved: bool = False,
    ) -> None:
        super().__init__()
        self.vectors = vectors
        self._fixed_arguments = (beam, tuple(detector), tuple(shape), np.array(host(affine)), curved)
        self._cached: tuple[Any, rayfit.Projector] | None = None
        self._projector()

    def _projector(self) -> rayfit.Projector:
        """The NumPy projector for the present vectors."""
        vectors = host(self.vectors)
        cached = self._cached
        if cached is None or not np.array_equal(cached[0], vectors):
            cached = self._cached = np.array(vectors), rayfit.Projector(vectors, *self._fixed_arguments)
        return cached[1]

    def _keeps_derivative(self, volume: Any, pose: Arraylike) -> bool:
        """Whether to take the pixels' derivatives in the forward pass, which spares the backward one its own.

        A parallel beam may take other kernels there, whose bits differ.
        """
        moves = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in (pose, self.vectors))
        leading = broadcast(np.shape(volume)[:-3], np.shape(pose)[:-2])
        pixels = math.prod((*leading, *self._projector()._images))
        return bool(moves) and self._fixed_arguments[0] == "cone" and pixels <= _MAX_KEPT_PIXELS

    def _apply_linear(
        self, transposed: bool, values: Arraylike, pose: Arraylike, dtype: torch.dtype, leading: Sequence[int] | None
    ) -> Any:
        projector, first_type = self._projector(), _numpy_type(dtype)
        kept_type = "f8" if not transposed and self._keeps_derivative(values, pose) else None

        def apply(transpose: bool, like: Any, x: Any, poses: Any, _vectors: Any) -> Any:
            kind = _numpy_type(torch.promote_types(like[1], torch.float32)) if like else first_type
            if not transpose:
                return projector._project(operand(x, torch.float32), host(poses), kind, None if like else kept_type)
            shape = like[0][:-3] if like else leading
            return projector.adjoint(operand(x), host(poses), dtype=kind, leading=shape), None

        def by_geometry(kept: Any, volume: Any, seeds: Any, poses: Any, _vectors: Any) -> Any:
            volume = operand(volume, torch.float32)
            return projector.gradients(volume, operand(seeds), host(poses), derivative=operand(kept))

        if transposed or not isinstance(values, PreparedVolume):
            return linear(apply, by_geometry, values, pose, self.vectors, transposed=transposed)
        return differentiable(
            lambda *geometry: apply(False, None, values, *geometry),
            lambda seeds, _needed, kept, *geometry: by_geometry(kept, values, seeds, *geometry),
            pose,
            self.vectors,
        )

    def prepare(self, volume: torch.Tensor) -> PreparedVolume:
        """As `rayfit.Projector.prepare`. The copy is a constant, so it gives no gradient to the volume."""
        if getattr(volume, "requires_grad", False) and torch.is_grad_enabled():
            raise InputError("a prepared volume has no gradient; detach the volume, or project it as it is")
        values = as_operand("the volume", operand(volume, torch.float32), SINGLE)
        return _PreparedTensor(self._projector()._handle(values), values)

    def forward(
        self, volume: torch.Tensor | PreparedVolume, pose: Arraylike = None, *, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """Returns the line integrals (..., view, row, column) of volumes (..., z, y, x) at poses (..., 4, 4)."""
        return self._apply_linear(False, volume, pose, dtype, None)

    def adjoint(
        self,
        images: torch.Tensor,
        pose: Arraylike = None,
        *,
        dtype: torch.dtype = torch.float32,
        leading: Sequence[int] | None = None,
    ) -> torch.Tensor:
        """Returns the volume that the exact transpose of `forward` gives. See `rayfit.Projector.adjoint`."""
        return self._apply_linear(True, images, pose, dtype, leading)
