"""Losses under autograd."""

from typing import Any

import numpy as np
import torch

import rayfit
from rayfit._arrays import Arraylike, Operand
from rayfit._errors import InputError
from rayfit.torch._tensors import differentiable, operand


def _loss(model: Arraylike, is_depth: bool, observation: Arraylike, arrays: dict[str, Any], **rest: Any) -> Any:
    """`arrays` are those that have gradients, and `rest` the other keywords of the NumPy functions."""
    if getattr(observation, "requires_grad", False) and torch.is_grad_enabled():
        raise InputError("there is no derivative by the observation; detach it, or make it part of the prediction")
    sum_axes = rest.pop("sum_axes")
    constants = {"observation": operand(observation, torch.float32), **rest, "mask": operand(rest["mask"])}

    def arguments(x: Any, given: Any) -> tuple[Operand, dict[str, Any]]:
        types = {"weights": torch.float32}
        named = {name: operand(array, types.get(name)) for name, array in zip(arrays, given, strict=True)}
        return operand(x, torch.float64 if is_depth else None), constants | named

    def forward(x: Any, *given: Any) -> tuple[Operand, Operand]:
        values, keywords = arguments(x, given)
        loss, seed = (rayfit.depth_objective if is_depth else rayfit.objective)(values, **keywords, sum_axes=sum_axes)
        return x.new_full((), loss, dtype=torch.float64) if sum_axes is None else loss, seed

    def backward(gradient: Any, needed: Any, seed: Any, x: Any, *given: Any) -> Any:
        by = [name for name, need in zip(arrays, needed[1:], strict=True) if need]
        found = {}
        if by:
            values, keywords = arguments(x, given)
            gradients = rayfit.objective_gradients(values, **keywords, by=by, loss_seeds=operand(gradient))
            found = dict(zip(by, gradients, strict=True))
        return _scaled(seed, gradient) if needed[0] else None, *map(found.get, arrays)

    return differentiable(forward, backward, model, *arrays.values())


def _scaled(seed: Any, gradient: Any) -> Any:
    factors = gradient.to(seed.dtype).reshape(gradient.shape + (1,) * (seed.ndim - gradient.ndim))
    if seed.is_cuda:
        return seed * factors
    # NumPy allocates the product in huge pages, which saves more than the multiplication costs.
    return torch.from_numpy(np.asarray(seed.numpy() * factors.numpy()))


def objective(
    prediction: torch.Tensor,
    observation: Arraylike,
    loss: str = "poisson",
    weights: Arraylike = None,
    mask: Arraylike = None,
    normalisation: float = 1.0,
    *,
    sum_axes: int | None = None,
) -> torch.Tensor:
    """The float64 loss of `rayfit.objective`, with gradients by the prediction and the weights."""
    rest = {"loss": loss, "mask": mask, "normalisation": normalisation, "sum_axes": sum_axes}
    return _loss(prediction, False, observation, {"weights": weights}, **rest)


def depth_objective(
    depth: torch.Tensor,
    observation: Arraylike,
    loss: str = "poisson",
    photons: Arraylike = None,
    dark: Arraylike = None,
    domain: str = "counts",
    weights: Arraylike = None,
    mask: Arraylike = None,
    normalisation: float = 1.0,
    *,
    sum_axes: int | None = None,
) -> torch.Tensor:
    """The float64 loss of `rayfit.depth_objective`, with gradients by the depth, photons, dark and weights."""
    rest = {"loss": loss, "domain": domain, "mask": mask, "normalisation": normalisation, "sum_axes": sum_axes}
    return _loss(depth, True, observation, {"photons": photons, "dark": dark, "weights": weights}, **rest)
