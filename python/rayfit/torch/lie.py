"""`rayfit.lie` under autograd.

An element is a plain tensor, and its gradient is the one by its own numbers, with no part along the quaternion. So
these operators chain with any others that keep quaternions at length 1.
"""

from typing import Any

import torch

from rayfit import _context, _groups
from rayfit._abi import library
from rayfit._arrays import Operand, empty, optional, view
from rayfit._groups import EXP, FROM_MATRIX, FROM_PLAIN, INV, MUL, RETR, TO_PLAIN, TYPES, Group
from rayfit.torch._tensors import differentiable, operand, result

__all__ = ["SE3", "SO3", "RxSO3", "Sim3"]


def _apply(group: int, operation: int, first: Any, second: Any) -> Any:
    gives_element = operation in (EXP, INV, MUL, RETR, FROM_MATRIX)
    takes_element = operation not in (EXP, FROM_MATRIX), operation == MUL

    def forward(a: Any, b: Any) -> tuple[Operand, Operand]:
        return _groups.apply(group, operation, operand(a), operand(b)), None

    def backward(gradient: Any, needed: Any, _: Any, *inputs: Any) -> Any:
        seed, a, b = (optional("an argument", operand(x), TYPES) for x in (gradient, *inputs))
        if gives_element:
            seed = _groups.apply(group, FROM_PLAIN, _groups.apply(group, operation, a, b), seed)
        found = [empty(x, x.shape, x.dtype) if need else None for x, need in zip((a, b), needed, strict=True)]
        context = _context.current(a, b, seed)
        context.call(library.rf_lie_backward, group, operation, *map(view, (a, b, seed, *found)))
        for x, by, element in zip((a, b), found, takes_element, strict=True):
            if element and by is not None:
                context.call(library.rf_lie, group, TO_PLAIN, view(x), view(by), view(by))
        return [result(by) for by in found]

    return differentiable(forward, backward, first, second)


SO3 = Group[torch.Tensor]("SO3", _apply)
SE3 = Group[torch.Tensor]("SE3", _apply)
RxSO3 = Group[torch.Tensor]("RxSO3", _apply)
Sim3 = Group[torch.Tensor]("Sim3", _apply)
