"""Rotations and motions in batches, in PyPose's layouts.

An element of SO3 is a quaternion q (x, y, z, w), one of SE3 is (t, q), of RxSO3 (q, s), and of Sim3 (t, q, s). Their
tangents are phi, (tau, phi), (phi, sigma) and (tau, phi, sigma).
"""

from rayfit._arrays import Array
from rayfit._groups import Group, apply

__all__ = ["SE3", "SO3", "Group", "RxSO3", "Sim3"]

SO3 = Group[Array]("SO3", apply)
SE3 = Group[Array]("SE3", apply)
RxSO3 = Group[Array]("RxSO3", apply)
Sim3 = Group[Array]("Sim3", apply)
