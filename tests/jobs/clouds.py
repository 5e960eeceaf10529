"""Point clouds as structured arrays: their files, their clean-up rules and their sensors. Nothing here uses rayfit."""

import itertools
import struct

import imagecodecs
import nibabel
import numpy as np
import scenes
from numpy.lib import recfunctions
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation

PLY_TYPES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}


def cloud(points, kind="f4", **fields):
    columns = dict(zip("xyz", np.asarray(points, kind).reshape(-1, 3).T, strict=True)) | fields
    return np.rec.fromarrays(columns.values(), [(name, x.dtype, x.shape[1:]) for name, x in columns.items()])


def xyz(rows):
    return np.c_[rows["x"], rows["y"], rows["z"]].astype(float)


def text_rows(rows):
    flat = zip(*(column for name in rows.dtype.names for column in np.atleast_2d(rows[name].T)), strict=True)
    return "".join(" ".join(map(str, row)) + "\n" for row in flat).encode()


def pcd(rows, encoding="binary"):
    types = [rows.dtype[name] for name in rows.dtype.names]
    lines = {
        "VERSION": [0.7],
        "FIELDS": rows.dtype.names,
        "SIZE": [t.base.itemsize for t in types],
        "TYPE": [t.base.kind.upper() for t in types],
        "COUNT": [t.itemsize // t.base.itemsize for t in types],
        "WIDTH": [len(rows)],
        "HEIGHT": [1],
        "POINTS": [len(rows)],
        "DATA": [encoding],
    }
    header = "".join(f"{key} {' '.join(map(str, words))}\n" for key, words in lines.items()).encode()
    if encoding != "binary_compressed":
        return header + (text_rows(rows) if encoding == "ascii" else rows.tobytes())
    columns = b"".join(rows[name].tobytes() for name in rows.dtype.names)
    packed = imagecodecs.lzf_encode(columns) if columns else b""
    return header + struct.pack("<II", len(packed), len(columns)) + packed


def ply(rows, encoding="binary_little_endian"):
    properties = "".join(f"property {PLY_TYPES[rows.dtype[name].str[1:]]} {name}\n" for name in rows.dtype.names)
    header = f"ply\nformat {encoding} 1.0\ncomment #1\nelement vertex {len(rows)}\n{properties}end_header\n".encode()
    return header + (
        text_rows(rows) if encoding == "ascii" else (rows.byteswap() if "big" in encoding else rows).tobytes()
    )


def read(path):
    with open(path, "rb") as file:
        lines = []
        while not lines or lines[-1][0] not in ("DATA", "end_header"):
            lines.append(file.readline().decode().split())
        body, keys = file.read(), {line[0]: line[1:] for line in lines}
    if "ply" in keys:
        kinds = {word: kind for kind, word in PLY_TYPES.items()}
        types, encoding = (
            np.dtype([(line[2], kinds[line[1]]) for line in lines if line[0] == "property"]),
            keys["format"][0],
        )
    else:
        columns = zip(keys["FIELDS"], keys["TYPE"], keys["SIZE"], keys["COUNT"], strict=True)
        types = np.dtype(
            [(name, kind.lower() + size, () if n == "1" else (int(n),)) for name, kind, size, n in columns]
        )
        encoding = keys["DATA"][0]
    if encoding == "ascii":
        return recfunctions.unstructured_to_structured(np.loadtxt(body.decode().splitlines(), ndmin=2), types)
    if encoding != "binary_compressed":
        return np.frombuffer(body, types)
    rows = np.zeros(int(keys["POINTS"][0]), types)
    body = imagecodecs.lzf_decode(body[8:], out=rows.nbytes)
    for name in types.names:
        rows[name], body = np.frombuffer(body, types[name], len(rows)), body[rows[name].nbytes :]
    return rows


def moved(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def ring_rule(rows, ratio=1.03, length=0.05, last_point=True):
    """The indices that are kept, by ring. Autoware never keeps a ring's last point, nor ends a walk with it."""
    order = np.argsort(rows["channel"], kind="stable")
    ring = rows["channel"][order]
    order = order if last_point else order[:-1][ring[1:] == ring[:-1]]
    ring, d, turn = (
        rows["channel"][order],
        rows["distance"][order],
        np.diff(rows["azimuth"][order].astype(float)),
    )
    linked = (ring[1:] == ring[:-1]) & (np.maximum(d[1:], d[:-1]) < ratio * np.minimum(d[1:], d[:-1]))
    linked &= np.where(turn < 0, turn + 2 * np.pi, turn) < np.radians(1)
    first, last = np.flatnonzero(np.r_[True, ~linked]), np.flatnonzero(np.r_[~linked, True])
    long = np.square(xyz(rows[order[last]]) - xyz(rows[order[first]])).sum(1) >= length**2
    return order[np.repeat(long, last - first + 1)]


def thinned(points, voxel):
    """The centroids, and their first points, in the order of those."""
    _, first, cube = np.unique(np.floor(points / voxel), axis=0, return_index=True, return_inverse=True)
    means = np.stack([np.bincount(cube, column) for column in points.T], 1) / np.bincount(cube)[:, None]
    return means[np.argsort(first)], np.sort(first)


def path_of(twist, times):
    """The frame at each time, from that at 0. A time takes the first sample at or after it."""
    knots, poses = np.unique(np.r_[0, times, twist[:, 0]]), [np.eye(4)]
    for start, end in itertools.pairwise(knots):
        _, *v, x, y, z = twist[min(np.searchsorted(twist[:, 0], end), len(twist) - 1)]
        generator = np.array([[0, -z, y, v[0]], [z, 0, -x, v[1]], [-y, x, 0, v[2]], [0, 0, 0, 0]])
        poses.append(poses[-1] @ linalg.expm((end - start) * generator))
    return np.linalg.inv(poses[np.searchsorted(knots, 0)]) @ np.array(poses)[np.searchsorted(knots, times)]


ROOM = np.array([[-21, -12, -1.8], [30, 9, 4]])


def sweep(frames, times, rings=8):
    """A spinning sensor in ROOM, with one column of rays from each frame. Returns its rows, and the true points."""
    azimuth, elevation = np.meshgrid(
        np.linspace(0, 2 * np.pi, len(times), False), np.linspace(-0.3, 0.2, rings), indexing="ij"
    )
    rays = np.stack([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1)
    turned, origin = np.einsum("tij,trj->tri", frames[:, :3, :3], rays), frames[:, None, :3, 3]
    with np.errstate(divide="ignore"):
        distance = np.abs((np.where(turned > 0, ROOM[1], ROOM[0]) - origin) / turned).min(-1, keepdims=True)
    fields = {
        "channel": np.tile(np.arange(rings, dtype="u2"), len(times)),
        "azimuth": azimuth.ravel().astype("f4"),
        "distance": distance.ravel().astype("f4"),
        "time_stamp": np.repeat(np.round(1e9 * times), rings).astype("u4"),
    }
    return cloud(distance * rays, **fields), (origin + distance * turned).reshape(-1, 3)


def lump(rng, count, noise=0.0):
    """Fresh samples of one closed surface with no symmetry, about 100 across."""
    shape, directions = np.random.default_rng(5), rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radius = 45 + 3.5 * np.sin(directions @ shape.normal(0, 2.5, (3, 8)) + shape.uniform(0, 6, 8)).sum(1)
    return directions * radius[:, None] * [1.2, 1, 0.8] + rng.normal(0, noise, (count, 3))


def depth_image(path, pose, rng, noise=1.0):
    """The skin of a posed CT, as a camera sees it from some side of the body, in a window of 30 by 22 cm."""
    image = nibabel.load(path)
    volume, centre = np.asarray(image.dataobj, "f4"), moved(image.affine, (np.array(image.shape) - 1) / 2)
    side = Rotation.from_euler("xz", [rng.uniform(-0.2, 0.2), rng.uniform(0, 2 * np.pi)])
    u, v = (x.ravel() for x in np.mgrid[-150:150:2.5, -110:110:2.5])
    along = np.arange(-300, 0, 1.5)
    places = centre + side.apply(np.c_[u, 0 * u, v])[:, None] + along[:, None] * side.apply([0, 1, 0])
    values = ndimage.map_coordinates(volume, moved(np.linalg.inv(image.affine), places).T, order=1, cval=np.nan).T
    first = (values > -500).argmax(1)
    outside, inside = values[np.arange(len(u)), first - 1], values[np.arange(len(u)), first]
    depth = along[first] - 1.5 * (inside + 500) / (inside - outside) + rng.normal(0, noise, len(u))
    return moved(pose, centre + side.apply(np.c_[u, depth, v]))[(first > 0) & np.isfinite(depth)]


def errors(found, truth, centre):
    """The shift at a point, and the turn in degrees."""
    turn = found[:3, :3] @ np.linalg.inv(truth[:3, :3])
    angle = Rotation.from_matrix(turn / np.cbrt(np.linalg.det(turn))).magnitude()
    return np.linalg.norm(moved(found, centre) - moved(truth, centre)), np.degrees(angle)


def any_pose(rng, reach):
    return scenes.pose(Rotation.random(random_state=rng).as_rotvec(degrees=True), rng.uniform(-reach, reach, 3))
