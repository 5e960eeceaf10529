"""Bodies made of convex pieces, and their radiographs. Rays are clipped by the pieces' planes, so nothing here is
shared with the product's rasteriser."""

import numpy as np
import scenes
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

PIXELS, PIXEL = 256, 0.8
BIPLANE = scenes.circle([0, 70], "cone", PIXEL, 900, 1200)
# A spectrum of three energies: their shares, and their attenuations relative to the middle one's.
SHARES, HARDNESS = np.array([0.3, 0.45, 0.25]), np.array([1.7, 1, 0.65])

# Measured poses that nobody has published, as rotation vectors and translations. They come from wide searches, and
# are model-labelled, by their outlines. The tibia's is of the knee's frame 100.
TIBIA = ([23, 34, 95], [-3, -44, -189])
ULNA = {
    "0002": ([-65, 84, 88], [115, 159, 96]),
    "0099": ([-68, 90, 84], [113, 160, 113]),
    "0158": ([-68, 90, 83], [112, 160, 114]),
}
METACARPAL = {
    "0002": ([17, -87, -125], [132, 84, 50]),
    "0099": ([-3, -143, -90], [122, 69, 103.5]),
    "0158": ([-13.5, -150.5, -83.5], [115, 67.5, 110]),
}


def rays(vectors, rows, columns, beam="cone"):
    """Origins and unit directions, for places on the detector that count from its centre."""
    source, middle, u, v = np.reshape(vectors, (4, 3))
    pixels = middle + columns[:, None] * u + rows[:, None, None] * v
    directions = pixels - source if beam == "cone" else np.broadcast_to(source, pixels.shape)
    return pixels, directions / np.linalg.norm(directions, axis=-1, keepdims=True)


class Implant:
    def __init__(self, clouds):
        self.hulls = [ConvexHull(cloud) for cloud in clouds]
        corners = []
        for hull in self.hulls:
            own = hull.points[hull.simplices]
            outwards = np.sum(np.cross(own[:, 1] - own[:, 0], own[:, 2] - own[:, 0]) * hull.equations[:, :3], 1) > 0
            corners.append(np.where(outwards[:, None, None], own, own[:, ::-1]))
        self.vertices, triangles = np.unique(np.concatenate(corners).reshape(-1, 3), axis=0, return_inverse=True)
        self.triangles = triangles.reshape(-1, 3)
        self.centre = (self.vertices.min(0) + self.vertices.max(0)) / 2

    @classmethod
    def lumpy(cls, seed, size=1.0, symmetric=False):
        """A plate, a stem and a peg. They may be their own mirror image in x."""
        rng, clouds = np.random.default_rng(seed), []
        for half, place in [((24, 16, 6), (0, 0, 0)), ((6, 7, 12), (0, 4, -19)), ((8, 5, 5), (0, -8, 12))]:
            points = rng.normal(size=(8 if symmetric else 16, 3))
            points = half * points / np.linalg.norm(points, axis=1, keepdims=True)
            if symmetric:
                points = np.r_[points, points * [-1, 1, 1]]
            clouds.append(size * (points + place + ([0, 0, 0] if symmetric else [rng.uniform(-8, 8), 0, 0])))
        return cls(clouds)

    def paths(self, pose, vectors, pixels=PIXELS, fine=1, beam="cone"):
        """In mm, for one view, with `fine` rays along each side of a pixel."""
        places = (np.arange(pixels * fine) + 0.5) / fine - pixels / 2
        source, middle, u, v = np.reshape(vectors, (4, 3))
        total = np.zeros((len(places),) * 2)
        for hull in self.hulls:
            points = hull.points @ pose[:3, :3].T + pose[:3, 3]
            if beam == "cone":
                image = np.linalg.solve(np.c_[u, v, middle - source], (points - source).T)
                image = image[:2] / image[2]
            else:
                image = np.linalg.solve(np.c_[u, v, source], (points - middle).T)[:2]
            columns, rows = (slice(*np.searchsorted(places, [side.min(), side.max()])) for side in image)
            origins, directions = rays(vectors, places[rows], places[columns], beam)
            normals = hull.equations[:, :3] @ pose[:3, :3].T
            slopes = directions @ normals.T
            with np.errstate(divide="ignore", invalid="ignore"):
                crossings = -((origins - pose[:3, 3]) @ normals.T + hull.equations[:, 3]) / slopes
            leaves, enters = np.where(slopes >= 0, crossings, np.inf), np.where(slopes < 0, crossings, -np.inf)
            total[rows, columns] += np.maximum(leaves.min(-1) - enters.max(-1), 0)
        return total

    def write_stl(self, path, triangles=None):
        records = np.zeros(len(self.triangles if triangles is None else triangles), "3f4,(3,3)f4,u2")
        records["f1"] = self.vertices[self.triangles if triangles is None else triangles]
        path.write_bytes(bytes(80) + np.uint32(len(records)).tobytes() + records.tobytes())


def tissue(rng, pixels=PIXELS):
    """Line integrals that no body accounts for: a limb, smooth lumps and the sharp edges of two bones."""
    y, x = np.indices((pixels, pixels)) / pixels - 0.5
    lumps = ndimage.gaussian_filter(rng.normal(size=(pixels, pixels)), pixels / 30)
    depth = 1.5 * np.sqrt(np.maximum(1 - (x / 0.45) ** 2, 0)) + 0.08 * lumps / lumps.std()
    for slope, offset in rng.uniform(-0.25, 0.25, (2, 2)):
        depth += 0.4 * np.sqrt(np.maximum(1 - ((x - slope * y - offset) / 0.08) ** 2, 0))
    return depth


def radiographs(bodies, poses, rng, attenuations=(0.5, 0.08), vectors=BIPLANE, photons=5000, pixels=PIXELS, fine=3):
    """Counts, with a spectrum, tissue, scatter and blur."""
    images, placed = [], list(zip(bodies, poses, attenuations, strict=False))
    for view in vectors:
        depth = sum(mu * body.paths(pose, view, pixels, fine) for body, pose, mu in placed)
        seen = sum(share * np.exp(-ratio * depth) for share, ratio in zip(SHARES, HARDNESS, strict=True))
        seen = seen.reshape(pixels, fine, pixels, fine).mean((1, 3)) * np.exp(-tissue(rng, pixels))
        seen = ndimage.gaussian_filter(seen, 0.7) + 0.3 * ndimage.gaussian_filter(seen, pixels / 8)
        images.append(rng.poisson(photons * seen))
    return np.array(images, np.float32)


def motion(seed, frames):
    """Two bodies at a joint that bends while it moves: (frame, body, 4, 4)."""
    rng = np.random.default_rng(seed)
    phases, tilt = rng.uniform(0, 6, (2, 6)), rng.normal(0, 20, (2, 3))
    waves = np.sin(np.arange(frames)[:, None, None] / 8 + phases)
    return np.array(
        [[scenes.pose(tilt[b] + 12 * w[b, :3], [0, 0, 25 - 45 * b] + 6 * w[b, 3:]) for b in range(2)] for w in waves]
    )


def miss(found, truth, centre):
    """A pose's error in the covariance's coordinates."""
    turn = Rotation.from_matrix(found[:3, :3] @ truth[:3, :3].T).as_rotvec()
    return np.r_[((found - truth) @ [*centre, 1])[:3], turn]


def gaps(found, truth, centre):
    """In mm and degrees."""
    error = miss(found, truth, centre)
    return np.linalg.norm(error[:3]), np.degrees(np.linalg.norm(error[3:]))


def nudged(rng, pose, centre, degrees, mm):
    away, moved = scenes.pose_at_distance(rng, degrees, mm), np.eye(4)
    moved[:3, :3] = away[:3, :3] @ pose[:3, :3]
    moved[:3, 3] = (pose @ [*centre, 1])[:3] + away[:3, 3] - moved[:3, :3] @ centre
    return moved


def write_sequence(folder, bodies, poses, seed=0, images=None, vectors=BIPLANE, **options):
    """Writes a.stl, b.stl, views.h5 and job.json. The starts are 4 degrees and 3 mm off. Returns the job's bodies."""
    rng = np.random.default_rng(seed)
    if images is None:
        images = np.array([radiographs(bodies, own, rng, vectors=vectors, **options) for own in poses])
    folder.put("views.h5", "exchange/data", np.concatenate(images))
    folder.put("views.h5", "geometry/vectors", np.tile(vectors, (len(images), 1)), {"beam": "cone"})
    entries = []
    for name, body, pose in zip("ab", bodies, poses[0], strict=False):
        body.write_stl(folder / f"{name}.stl")
        start = nudged(rng, pose, body.centre, 4, 3)
        entries.append({"name": name, "mesh": f"{name}.stl", "pose": {"matrix": start.tolist()}})
    sequence = {"sequence": {"frames": len(images)}} if len(images) > 1 else {}
    folder.write_job("register", bodies=entries, observations={"file": "views.h5"}, **sequence)
    return entries


def read_stl(path):
    """The corners of a binary file's triangles, as (corner, 3)."""
    return np.frombuffer(path.read_bytes(), "3f4,(3,3)f4,u2", offset=84)["f1"].reshape(-1, 3).astype(float)


def knee_reference(source):
    """The femur's published poses, by frame."""
    rows = np.loadtxt(source / "femur_poses.csv", delimiter=",", skiprows=1)
    return {int(row[0]): row[1:].reshape(4, 4) for row in rows}


def knee_job(source, frames, bodies):
    """`frames` is a pattern for their numbers, and `bodies` has each one's first pose."""
    return {
        "bodies": [
            {"name": name, "mesh": str(source / f"{name}.stl"), "pose": {"matrix": pose.tolist()}}
            for name, pose in bodies.items()
        ],
        "observations": {"file": str(source / f"frame{frames}_camera?.tif")},
        "geometry": {"cameras": str(source / "camera?.txt")},
        "sequence": {"frames": 1} if frames.isdigit() else {},
    }
