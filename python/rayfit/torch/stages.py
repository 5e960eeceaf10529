"""`rayfit.stages` under autograd, with gradients by their inputs and their parameters."""

from typing import Any

import torch

from rayfit import _stages
from rayfit.torch._tensors import differentiable, linear, operand

__all__ = ["blur", "expected_counts", "materials", "response", "scatter", "spectrum"]


def _real(value: Any) -> Any:
    is_other = value is not None and value.dtype not in (torch.float32, torch.float64)
    return operand(value, torch.float64 if is_other else None)


def _apply(stage: int, *arguments: Any) -> Any:
    def forward(*inputs: Any) -> Any:
        return _stages.forward(stage, *map(_real, inputs)), None

    def backward(gradient: Any, needed: Any, _: Any, *inputs: Any) -> Any:
        return _stages.backward(stage, _real(gradient), needed, *map(_real, inputs))

    if stage == _stages.BLUR:  # it is linear, and its own transpose
        return linear(
            lambda _transposed, _like, *inputs: forward(*inputs),
            lambda _, images, seeds, sigma: backward(seeds, (False, True), None, images, sigma)[1:],
            *arguments,
        )
    return differentiable(forward, backward, *arguments)


_on_tensors = _stages.Stages[torch.Tensor](_apply)
materials = _on_tensors.materials
spectrum = _on_tensors.spectrum
scatter = _on_tensors.scatter
blur = _on_tensors.blur
response = _on_tensors.response
expected_counts = _on_tensors.expected_counts
