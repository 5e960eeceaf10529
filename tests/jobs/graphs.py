"""Small BAL and g2o problems, with their residuals in NumPy. Nothing here uses rayfit."""

import numpy as np
from scipy.spatial.transform import Rotation


def line(*words):
    return " ".join(map(str, words)) + "\n"


class Bundle:
    def __init__(self, seed, cameras=5, points=40):
        rng = np.random.default_rng(seed)
        self.pairs = np.array([(c, p) for p in range(points) for c in sorted(rng.permutation(cameras)[:4])])
        self.cameras = rng.normal([0, 0, 0, 0, 0, -8, 500, 0, 0], [0.4, 0.4, 0.4, 1, 1, 1, 20, 0.01, 0], (cameras, 9))
        self.points, self.seen = rng.uniform(-3, 3, (points, 3)), 0
        self.seen = self.residuals(self.cameras, self.points) + rng.normal(0, 0.3, (len(self.pairs), 2))
        self.cameras[:, :6] += rng.normal(0, 0.02, (cameras, 6))
        self.points += rng.normal(0, 0.1, self.points.shape)

    def residuals(self, cameras, points):
        c = cameras[self.pairs[:, 0]]
        seen = Rotation.from_rotvec(c[:, :3]).apply(points[self.pairs[:, 1]]) + c[:, 3:6]
        p = -seen[:, :2] / seen[:, 2:]
        square = np.square(p).sum(1, keepdims=True)
        return c[:, 6:7] * (1 + c[:, 7:8] * square + c[:, 8:] * square**2) * p - self.seen

    def text(self):
        rows = [line(*pair, *seen) for pair, seen in zip(self.pairs, self.seen, strict=True)]
        return line(len(self.cameras), len(self.points), len(rows)) + "".join(
            [*rows, *map(line, [*self.cameras.flat, *self.points.flat])]
        )


class Ring:
    """Poses round a circle, joined to their neighbours and across.

    A pose is (t, rotation vector), and stays in the plane if `flat`.
    """

    def __init__(self, seed, flat, count=12):
        rng = np.random.default_rng(seed)
        self.flat, self.ids = flat, 100 - 3 * np.arange(count)
        self.free = [0, 1, 5] if flat else list(range(6))
        keep, angles = np.isin(range(6), self.free), np.linspace(0.1, 6, count)
        truth = np.c_[5 * np.cos(angles), 5 * np.sin(angles), rng.normal(0, 0.2, (count, 3)), angles - 3] * keep
        self.pairs = np.array([(i, (i + step) % count) for i in range(count) for step in (1, 5)])
        self.measured = self.between(truth[self.pairs[:, 0]], truth[self.pairs[:, 1]])
        self.measured += rng.normal(0, 0.03, self.measured.shape) * keep
        self.poses = truth + rng.normal(0, 0.1, truth.shape) * keep
        self.roots = rng.normal(0, 3, (len(self.pairs), len(self.free), len(self.free))) + 20 * np.eye(len(self.free))

    @staticmethod
    def between(a, b):
        back = Rotation.from_rotvec(a[:, 3:]).inv()
        return np.c_[back.apply(b[:, :3] - a[:, :3]), (back * Rotation.from_rotvec(b[:, 3:])).as_rotvec()]

    def numbers(self, poses):
        return poses[:, self.free] if self.flat else np.c_[poses[:, :3], Rotation.from_rotvec(poses[:, 3:]).as_quat()]

    def residuals(self, poses):
        error = self.between(self.measured, self.between(poses[self.pairs[:, 0]], poses[self.pairs[:, 1]]))
        return np.einsum("nij,nj->ni", self.roots, self.numbers(error)[:, :6])

    def text(self):
        kind, upper = "SE2" if self.flat else "SE3:QUAT", np.triu_indices(len(self.free))
        vertices = [line(f"VERTEX_{kind}", i, *x) for i, x in zip(self.ids, self.numbers(self.poses), strict=True)]
        edges = zip(self.ids[self.pairs], self.numbers(self.measured), self.roots, strict=True)
        return "".join(vertices + [line(f"EDGE_{kind}", *pair, *z, *(u.T @ u)[upper]) for pair, z, u in edges])
