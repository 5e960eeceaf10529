"""The task prepare_scan, and the files of clouds."""

import itertools
import json

import clouds
import numpy as np
import pytest
import scenes
from clouds import cloud, xyz
from command import backends

ORGANISE, RINGS, UNDISTORT, JOIN = ({"stage": x} for x in ["organise", "ring_filter", "undistort", "concatenate"])
TIMES = np.arange(900) / 9000
MOUNT = scenes.pose([3, -8, 100], [1.2, 0.3, 1.7])


def prepare(folder, rows, *stages, name="scan.pcd", **keys):
    (folder / name).write_bytes(rows if isinstance(rows, bytes) else clouds.pcd(rows))
    folder.write_job("prepare_scan", **{"scans": [{"file": name}], "stages": stages, **keys})
    return folder


def kept(folder):
    folder.summary_of_run = folder.run()
    return folder.read("points/xyz"), folder.read("points/source")


def twists(seed, start=-0.03):
    """A car in a hard turn on a bumpy road, at 100 Hz."""
    rng = np.random.default_rng(seed)
    return np.c_[
        start + np.arange(25) / 100, rng.normal([25, 0.5, 0, 0, 0, 0.8], [1, 0.3, 0.3, 0.3, 0.3, 0.2], (25, 6))
    ]


def mixed_rows(count=300):
    rng = np.random.default_rng(1)
    fields = {kind + "_field": rng.integers(0, 100, count).astype(kind) for kind in clouds.PLY_TYPES}
    rows = cloud(rng.normal(0, 20, (count, 3)), signed=rng.integers(-100, 0, count, "i2"), **fields)
    return clouds.recfunctions.repack_fields(
        rows[["u1_field", "z", "signed", "x", "y", *sorted(set(fields) - {"u1_field"})]]
    )


FORMATS = [(clouds.pcd, x) for x in ["ascii", "binary", "binary_compressed"]] + [
    (clouds.ply, x) for x in ["ascii", "binary_little_endian", "binary_big_endian"]
]


@pytest.mark.parametrize("write, encoding", FORMATS)
def test_every_format_is_read_by_its_fields_names(folder, write, encoding):
    rows = mixed_rows()
    assert np.array_equal(kept(prepare(folder, write(rows, encoding), name=f"a.{write.__name__}"))[0], xyz(rows))
    for name in set(rows.dtype.names) - set("xyz"):
        found = folder.read(f"points/fields/{name}")
        assert found.dtype == rows[name].dtype and np.array_equal(found, rows[name])
    assert len(kept(prepare(folder, write(rows[:0], encoding), ORGANISE | {"stage": "thin", "voxel": 1}))[0]) == 0


@pytest.mark.parametrize(
    "name, encoding", [*itertools.product(["a.pcd", "a.ply"], ["binary", "ascii"]), ("a.pcd", "compressed")]
)
def test_every_format_is_written(folder, name, encoding):
    rows = mixed_rows()
    prepare(folder, rows, export=name, encoding=encoding).run()
    found = clouds.read(folder / name)
    assert sorted(found.dtype.descr) == sorted(rows.dtype.descr)
    assert all(np.array_equal(found[field], rows[field]) for field in rows.dtype.names)


@pytest.mark.parametrize("write, encoding", FORMATS)
def test_a_cut_file_is_named(folder, write, encoding):
    whole = write(mixed_rows(), encoding)
    for length in [0, 30, len(whole) // 2, len(whole) - 20]:
        prepare(folder, whole[:length]).refuses("scan.pcd")
    folder.refuses("cut short")


def test_files_as_programs_write_them(folder):
    rows = cloud([[1, 2, 3], [4, 5, 6.5]], "f8", histogram=np.arange(6, dtype="u8").reshape(2, 3) + 2**63)
    windows = b"\xef\xbb\xbf# made by hand\r\n" + clouds.pcd(rows, "ascii").replace(b"\n", b" \r\n\r\n")
    assert np.array_equal(kept(prepare(folder, windows))[0], xyz(rows))
    assert np.array_equal(folder.read("points/fields/histogram"), rows["histogram"])
    assert clouds.read(folder / "result.prepared.pcd").tobytes() == rows.tobytes()

    padded = clouds.pcd(cloud(xyz(rows), a=np.zeros((2, 4), "u1"), b=np.zeros(2, "u1"))).replace(b"z a b", b"z _ _")
    assert np.array_equal(kept(prepare(folder, padded + bytes(4000)))[0], xyz(rows))

    faces = b"element face 2\nproperty list uchar int vertex_indices\n"
    for encoding, lists in [
        ("ascii", b"3 0 1 0\n1 1\n"),
        ("binary_little_endian", b"\x03" + bytes(12) + b"\x01" + bytes(4)),
    ]:
        plain = clouds.ply(cloud(xyz(rows)), encoding)
        after = plain.replace(b"end_header", faces + b"end_header") + lists
        before = plain.replace(b"element", faces + b"element").replace(b"end_header\n", b"end_header\n" + lists)
        for mesh in after, before:
            assert np.array_equal(kept(prepare(folder, mesh, name="mesh.ply"))[0], xyz(rows))


@pytest.mark.parametrize(
    "old, new, words",
    [
        (b"FIELDS x y z", b"FIELDS x y depth", ['no field "z"', "x y depth"]),
        (b"FIELDS x y z", b"FIELDS x y y", ['"y" is repeated']),
        (b"SIZE 4 4 4", b"SIZE 4 4 2", ['"z"', "SIZE"]),
        (b"POINTS 2", b"POINTS 3", ["WIDTH"]),
        (b"2\nHEIGHT 1\nPOINTS 2", b"1\nHEIGHT 1\nPOINTS 1", ["more points"]),
        (b"2\nHEIGHT 1\nPOINTS 2", b"999999999", ["cut short"]),
        (b"5.0", b"5,0", ["line 11", '"y"', "5,0"]),
        (b" 7\n", b" 256\n", ['"ring"', "256"]),
    ],
)
def test_bad_files(folder, old, new, words):
    text = clouds.pcd(cloud([[1, 2, 3], [4, 5, 6]], ring=np.uint8([0, 7])), "ascii")
    prepare(folder, text.replace(old, new)).refuses("scan.pcd", *words)


@pytest.mark.parametrize(
    "stages, keys, words",
    [
        ([RINGS], {}, ["scan.pcd", '"channel"', "ring_filter"]),
        ([UNDISTORT], {}, ["scan.pcd", '"time_stamp"']),
        ([JOIN, {"stage": "crop", "low": [0, 0, 0]}], {}, ["stages[1]", 'needs "high"']),
        ([{"stage": "crop", "low": [0, 2, 0], "high": [1, 1, 1]}], {}, ["stages[0]", "in y"]),
        ([{"stage": "thin", "voxel": 1, "keep": "inside"}], {}, ['takes no "keep"']),
        ([{"stage": "thin", "voxle": 1}], {}, ["stages[0]", 'did you mean "stages.voxel"']),
        (["thin"], {}, ['"stages"[0]', "an object"]),
        ([{"stage": "transform", "matrix": MOUNT.T.tolist()}], {}, ["last column"]),
        ([], {"scans": [{"file": "scan.pcd"}] * 2}, ["concatenate"]),
        ([], {"scans": []}, ["empty"]),
        ([], {"motion": {"imu": [[1, 0, 0, 0], [0, 0, 0, 0]]}}, ["imu[1, 0]", "sort"]),
        ([], {"export": "a.ply", "encoding": "compressed"}, ["only a PCD"]),
        ([], {"export": "scan.pcd"}, ["scan.pcd"]),
    ],
)
def test_bad_jobs(folder, stages, keys, words):
    prepare(folder, cloud([[1, 2, 3]]), *stages, **keys).refuses(*words)
    folder.call("check", "job.json", status=2)


@pytest.mark.parametrize("name, count", [("nebula_vlp32c_sweep", 23_336), ("nebula_vlp16_1673400472138016708", 11_159)])
def test_the_ring_filter_on_real_sweeps(folder, data, name, count):
    rows = clouds.read(data / "points" / f"{name}.pcd")
    source = kept(prepare(folder, rows, ORGANISE, RINGS))[1]
    assert np.array_equal(source, clouds.ring_rule(rows))
    autoware = clouds.ring_rule(rows, last_point=False)
    assert len(autoware) == count
    last = [np.flatnonzero(rows["channel"] == ring)[-1] for ring in np.unique(rows["channel"])]
    assert np.array_equal(
        np.delete(np.arange(len(rows)), last)[kept(prepare(folder, np.delete(rows, last), ORGANISE, RINGS))[1]],
        autoware,
    )


def test_any_ring_numbers_and_either_spin(folder):
    rows, rng = clouds.sweep(clouds.path_of(twists(0) * 0, TIMES), TIMES)[0], np.random.default_rng(0)
    spikes = np.where(rng.random(len(rows)) < 0.1, 0.5, 1).astype("f4")
    rings = np.uint32([7, 2**32 - 1, 0, 2048, 5_000_000, 1, 70_000, 2047])[rows["channel"]]
    rows = cloud(
        xyz(rows) * spikes[:, None], channel=rings, azimuth=rows["azimuth"], distance=rows["distance"] * spikes
    )
    expected = clouds.ring_rule(rows, 1.02, 0.3)
    stage = RINGS | {"distance_ratio": 1.02, "object_length": 0.3}
    assert 0.2 < len(expected) / len(rows) < 0.9
    assert np.array_equal(kept(prepare(folder, rows, stage, ORGANISE))[1], expected)
    for mirror in 1, -1:
        assert np.array_equal(
            kept(prepare(folder, cloud(xyz(rows) * [1, mirror, 1], ring=rings), stage))[1], np.sort(expected)
        )


def test_stages_run_in_any_order(folder):
    rng = np.random.default_rng(2)
    points = rng.integers(-16, 17, (4000, 3)) / 4
    points[::50, 1] = np.tile([np.nan, np.inf], 40)
    shift = scenes.pose([0, 0, 0], [0.5, -1, 0.25]) @ np.diag([2, 1, -1, 1])

    def crop(low, high, inside):
        def rule(p):
            keep = ((p > low) & (p < high)).all(1) == inside
            return p[keep], keep

        return {"stage": "crop", "low": low, "high": high, "keep": "inside" if inside else "outside"}, rule

    stages = [
        crop([-3, -3, -2], [3, 2.5, 3], True),
        crop([-1, -1, -1], [1, 1, 9], False),
        ({"stage": "transform", "matrix": shift.tolist()}, lambda p: (clouds.moved(shift, p), slice(None))),
        ({"stage": "thin", "voxel": 0.75}, lambda p: clouds.thinned(p, 0.75)),
    ]
    for order in list(itertools.permutations(stages))[::3]:
        source = np.flatnonzero(np.isfinite(points).all(1))
        expected = points[source]
        for _, rule in order:
            expected, taken = rule(expected)
            source = source[taken]
        found = kept(prepare(folder, cloud(points), *(stage for stage, _ in order)))
        assert np.array_equal(found[0], expected) and np.array_equal(found[1], source)
        assert folder.summary_of_run["dropped"] == 80


@pytest.mark.parametrize("movement", ["3d", "2d"])
@pytest.mark.parametrize("imu", [False, True])
def test_motion_correction_restores_the_scene(folder, movement, imu):
    twist, stamp = twists(3), 1_700_000_000.25
    true = twist * ([1, 1, 0, 0, 0, 0, 1] if movement == "2d" else 1)
    rows, truth = clouds.sweep(clouds.path_of(true, TIMES) @ MOUNT, TIMES)
    twist[:, 0] += stamp
    motion = {"twist": twist.tolist()}
    if imu:
        rates = np.c_[twist[:, 0], twist[:, 4:] @ MOUNT[:3, :3]]
        np.savetxt(
            folder / "imu.csv",
            rates[:, ::-1],
            "%.17g",
            ";",
            "\r\n",
            "wz;wy;WX;time",
            comments="\ufeff",
            encoding="utf-8",
        )
        np.savetxt(folder / "twist.txt", twist * [1, 1, 1, 1, 0.5, 0, 3])
        motion = {"twist_file": "twist.txt", "imu_file": "imu.csv", "imu_mount": MOUNT.tolist()}
    scans = [{"file": "scan.pcd", "stamp": stamp, "mount": MOUNT.tolist()}]
    assert np.abs(clouds.moved(MOUNT, xyz(rows)) - truth).max() > 2
    found = kept(prepare(folder, rows, UNDISTORT | {"movement": movement}, scans=scans, motion=motion))[0]
    assert np.abs(found - truth).max() < 2e-5

    # The first point sets the frame, whatever its time.
    order = np.roll(np.random.default_rng(0).permutation(len(rows)), 1)
    frame = clouds.path_of(true, rows["time_stamp"][order[:1]] / 1e9)[0]
    found = kept(prepare(folder, rows[order], UNDISTORT | {"movement": movement}, scans=scans, motion=motion))[0]
    assert np.abs(clouds.moved(frame, found) - truth[order]).max() < 2e-5


@pytest.mark.parametrize(("text", "words"), [("", "no samples"), ("0,1,0,0,0,0,0\n#DIV/0!,1,0,0,0,0,0\n", "#DIV/0!")])
def test_a_failed_export_of_the_motion_is_refused(folder, text, words):
    (folder / "twist.csv").write_text(text)
    (folder / "scan.pcd").write_bytes(clouds.pcd(clouds.cloud([1, 2, 3], time=np.zeros(1))))
    folder.write_job("prepare_scan", scans=[{"file": "scan.pcd"}], motion={"twist_file": "twist.csv"}, stages=[])
    folder.refuses("twist.csv", words)


def test_stale_samples_are_ignored_and_reported(folder):
    rows = cloud(np.zeros((5, 3)), time=np.array([0, 0.1, 0.25, 0.35, 0.6]))
    found = kept(prepare(folder, rows, UNDISTORT, motion={"twist": [[0.3, 10, 0, 0, 0, 0, 0]]}))[0]
    assert np.allclose(found[:, 0], [0, 0, 0.5, 1.5, 2], atol=1e-12)
    assert abs(folder.summary_of_run["uncovered_seconds"] - 0.4) < 1e-12
    assert "no twist" in folder.call("run", "job.json").stderr
    assert not kept(prepare(folder, rows, UNDISTORT))[0].any()


def test_motion_on_another_clock_is_refused(folder):
    prepare(folder, cloud(np.zeros((2, 3)), time=np.array([0, 0.1])), UNDISTORT)
    folder.edit_job(motion={"twist": [[1.7e9, 10, 0, 0, 0, 0, 0]]})
    folder.refuses("1700000000.000 s", "clock")


def write_sensors(folder):
    twist, scans, truths = twists(4), [], []
    for number, (stamp, count) in enumerate([(0.043, 900), (0, 500), (0.02, 0), (0.071, 700)]):
        mount = np.linalg.matrix_power(MOUNT, number % 2)
        rows, truth = clouds.sweep(clouds.path_of(twist, stamp + TIMES) @ mount, TIMES, 3 + number)
        (folder / f"{number}.pcd").write_bytes(clouds.pcd(rows[:count]))
        scans.append({"file": f"{number}.pcd", "stamp": stamp, "mount": mount.tolist()})
        truths.append(truth[:count])
    folder.write_job("prepare_scan", scans=scans, motion={"twist": twist.tolist()}, stages=[])
    return np.concatenate(truths)


@pytest.mark.parametrize("stages", [[UNDISTORT, JOIN], [JOIN, UNDISTORT], [JOIN, ORGANISE, UNDISTORT]])
def test_sensors_are_joined_at_the_oldest_stamp(folder, stages):
    truth = write_sensors(folder)
    folder.edit_job(stages=stages)
    found, source = kept(folder)
    assert len(found) == len(truth) and np.abs(found - truth[source]).max() < 2e-5
    rings = np.concatenate([clouds.read(folder / f"{number}.pcd")["channel"] for number in range(4)])
    assert np.array_equal(folder.read("points/fields/channel"), rings[source])
    folder.edit_job(stages=[*stages, {"stage": "thin", "voxel": 2}])
    thin, first = kept(folder)
    assert np.array_equal(thin, clouds.thinned(found, 2)[0]) and np.array_equal(
        folder.read("points/fields/channel"), rings[first]
    )


def test_equal_files_the_stored_job_and_a_changed_input(folder):
    write_sensors(folder)
    crop = {"stage": "crop", "low": [-5, -5, -5], "high": [5, 5, 5], "keep": "outside"}
    folder.edit_job(stages=[ORGANISE, crop, UNDISTORT, RINGS, JOIN, {"voxel": 0.2, "stage": "thin"}])
    files = set()
    for backend, threads in itertools.product(backends(), (1, 3)):
        folder.run("--backend", backend, "--threads", threads)
        files.add((folder / "result.h5").read_bytes() + (folder / "result.prepared.pcd").read_bytes())
    assert len(files) == 1
    (folder / "again.json").write_text(json.dumps(json.loads(folder.read("job"))))
    folder.call("verify", "again.json")
    (folder / "3.pcd").write_bytes((folder / "1.pcd").read_bytes())
    assert 'the input "scans[3]" changed' in folder.call("verify", "job.json", status=1).stderr


def test_inspect_and_init(folder):
    (folder / "a.ply").write_bytes(clouds.ply(cloud([[1, 2, 3], [np.nan, 0, 0]], nx=np.zeros(2, "f4"))))
    assert folder.summary("inspect", "a.ply").items() >= {"points": 2, "not_finite": 1, "fields": "x y z nx"}.items()
    folder.call("init", "a.ply")
    folder.run()
    assert clouds.read(folder / "result.prepared.ply").tolist() == [(1, 2, 3, 0)]
    folder.edit_job(stages=[{"stage": "transform", "matrix": MOUNT.tolist()}])
    assert '"nx" is left out' in folder.call("run", "job.json").stderr


def test_an_export_keeps_the_viewpoint_while_the_points_keep_their_frame(folder):
    viewpoint = b"VIEWPOINT 1.5 -2 3 0 0.6 0 0.8\n"
    scan = clouds.pcd(mixed_rows()).replace(b"POINTS", viewpoint + b"POINTS", 1)
    prepare(folder, scan, export="kept.pcd").run()
    assert viewpoint in (folder / "kept.pcd").read_bytes()
    prepare(folder, scan, {"stage": "transform", "matrix": MOUNT.tolist()}, export="kept.pcd").run()
    assert b"VIEWPOINT 0 0 0 1 0 0 0\n" in (folder / "kept.pcd").read_bytes()
