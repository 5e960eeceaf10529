"""The projector under autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import rayfit
from rayfit._arrays import SINGLE, Arraylike, as_operand
from rayfit._batches import PreparedVolume
from rayfit._dlpack import Place
from rayfit._errors import InputError
from rayfit.torch._tensors import differentiable, host, linear, operand, place_of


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

    def _apply_linear(
        self, transposed: bool, values: Arraylike, pose: Arraylike, dtype: torch.dtype, leading: Sequence[int] | None
    ) -> Any:
        projector, first_type = self._projector(), _numpy_type(dtype)

        def apply(transpose: bool, like: Any, x: Any, poses: Any, _vectors: Any) -> Any:
            kind = _numpy_type(torch.promote_types(like[1], torch.float32)) if like else first_type
            if transpose:
                return projector.adjoint(operand(x), host(poses), dtype=kind, leading=like[0][:-3] if like else leading)
            return projector.forward(operand(x, torch.float32), host(poses), dtype=kind)

        def by_geometry(volume: Any, seeds: Any, poses: Any, _vectors: Any) -> Any:
            return projector.gradients(operand(volume, torch.float32), operand(seeds), host(poses))

        return linear(apply, by_geometry, values, pose, self.vectors, transposed=transposed)

    def _apply_prepared(self, volume: PreparedVolume, pose: Arraylike, dtype: torch.dtype) -> Any:
        projector, kind = self._projector(), _numpy_type(dtype)
        return differentiable(
            lambda poses, _vectors: (projector.forward(volume, host(poses), dtype=kind), None),
            lambda seeds, _needed, _, poses, _vectors: projector.gradients(volume, operand(seeds), host(poses)),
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
        if isinstance(volume, PreparedVolume):
            return self._apply_prepared(volume, pose, dtype)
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
