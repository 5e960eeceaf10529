"""Between tensors and the arrays that the library takes."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from rayfit._arrays import INDEX, REAL, Arraylike, Operand, as_operand
from rayfit._dlpack import DeviceArray, Place
from rayfit._errors import InputError


def tensor(value: Arraylike) -> Any:
    if value is None or isinstance(value, torch.Tensor):
        return value
    return torch.from_numpy(np.array(as_operand("an argument", value, (*REAL, *INDEX))))


def operand(value: Arraylike, dtype: Any = None) -> Operand:
    """A tensor as the library takes it. `dtype` is for a GPU, where the library converts nothing."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided or value.device.type not in ("cpu", "cuda"):
        raise InputError(f"a tensor must be dense and on the CPU or CUDA, but this is {value.layout} on {value.device}")
    data = value.detach().resolve_neg()
    if data.dtype == torch.bfloat16:
        data = data.float()
    if not data.is_cuda:
        return data.numpy()

    place = place_of(data.device)
    data = data.view(torch.uint8) if data.dtype == torch.bool else data.to(dtype or data.dtype)
    return DeviceArray(data, place.allocate, place.stream)


def place_of(device: Any) -> Place:
    """A GPU, with its current stream."""

    def allocate(shape: tuple[int, ...], kind: Any) -> Operand:
        return operand(torch.empty(shape, dtype=getattr(torch, np.dtype(kind).name), device=device))

    return Place(device.index, torch.cuda.current_stream(device).cuda_stream, allocate)


def host(value: Arraylike) -> Operand:
    return operand(value.cpu() if isinstance(value, torch.Tensor) else value)


def result(value: Operand) -> Any:
    if isinstance(value, DeviceArray):
        return value.owner
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _on_device_of(tensors: tuple[Any, ...]) -> Any:
    return next((torch.cuda.device_of(x) for x in tensors if x is not None and x.is_cuda), nullcontext())


class _Operator(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, *inputs: Any) -> Any:
        with _on_device_of(inputs):
            output, kept = map(result, forward(*inputs))
        ctx.rule = backward
        ctx.save_for_backward(kept, *inputs)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Any) -> Any:
        kept, *inputs = ctx.saved_tensors
        needed = ctx.needs_input_grad[2:]
        with _on_device_of((gradient, *inputs)):
            found = ctx.rule(gradient, needed, kept, *inputs)
        return (
            None,
            None,
            *(tensor(result(g)).to(x) if need else None for g, x, need in zip(found, inputs, needed, strict=True)),
        )


def differentiable(forward: Callable[..., tuple[Operand, Operand]], backward: Callable[..., Any], *inputs: Any) -> Any:
    """Runs `forward(*inputs)`, which returns its output and an array to keep, or None.

    `backward(gradient, needed, kept, *inputs)` returns a gradient for each input that `needed` marks.
    """
    return _Operator.apply(forward, backward, *map(tensor, inputs))


def _no_derivative(*_: Any) -> Any:
    raise RuntimeError("rayfit has no derivative of a gradient by a pose, by the vectors or by a blur's sigma")


class _Final(torch.autograd.Function):
    """A value that depends on some tensors, and refuses to be differentiated by them."""

    @staticmethod
    def forward(_ctx: Any, value: Any, *_inputs: Any) -> Any:
        return value.clone()

    backward = staticmethod(_no_derivative)


class _LinearOperator(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rules: Any, transposed: bool, like: Any, *inputs: Any) -> Any:
        ctx.rules = rules
        ctx.transposed = transposed
        with _on_device_of(inputs):
            output, kept = map(result, rules[0](transposed, like, *inputs))
        ctx.save_for_backward(kept, *inputs)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        kept, x, *parameters = ctx.saved_tensors
        x_is_needed, *needed = ctx.needs_input_grad[3:]
        found = [None] * (1 + len(parameters))
        if x_is_needed:
            like = x.shape, x.dtype
            found[0] = _LinearOperator.apply(ctx.rules, not ctx.transposed, like, gradient, *parameters).to(x)
        if any(needed):
            pair = (gradient, x) if ctx.transposed else (x, gradient)
            with _on_device_of((*pair, *parameters)):
                by_parameters = ctx.rules[1](kept, *pair, *parameters)
            for i, (value, parameter, need) in enumerate(zip(by_parameters, parameters, needed, strict=True), 1):
                found[i] = _Final.apply(tensor(result(value)).to(parameter), *pair, *parameters) if need else None
        return None, None, None, *found


def linear(
    apply: Callable[..., Operand], by_parameters: Callable[..., Any], x: Any, *parameters: Any, transposed: bool = False
) -> Any:
    """An operator that is linear in `x`. It and its transpose are each other's backward pass.

    `apply(transposed, like, x, *parameters)` runs either, and returns its output and an array to keep, or None. `like`
    is the shape and the type that the output should have in a backward pass, and otherwise None.
    `by_parameters(kept, x, seeds, *parameters)` returns the gradients of `(seeds * operator(x)).sum()`.
    """
    return _LinearOperator.apply((apply, by_parameters), transposed, None, *map(tensor, (x, *parameters)))
