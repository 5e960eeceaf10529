"""The objectives, the projector, the image model, the Lie groups and the neighbours under autograd.

Values have the bits that the NumPy functions give. Tensors on a GPU stay there, and calls run on its current stream.
The projector, its adjoint and the blur have derivatives of any order by what they are linear in. All others are first
derivatives, and there is none by an observation.
"""

from rayfit.torch import lie, points, stages
from rayfit.torch._objectives import depth_objective, objective
from rayfit.torch._projector import Projector

__all__ = ["Projector", "depth_objective", "lie", "objective", "points", "stages"]
