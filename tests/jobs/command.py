"""Runs the command in a folder, and reads and edits the files there."""

import json
import os
import subprocess
from pathlib import Path

import h5py

ROOT = Path(__file__).parents[2]
RAYFIT = os.environ.get("RAYFIT", str(ROOT / "build" / "rayfit"))
EARLIER_RESULT = (ROOT / "tests" / "fixtures" / "0.1.0" / "register.h5").read_bytes()


class Folder:
    def __init__(self, path):
        self.path = path
        self.command = RAYFIT

    def __truediv__(self, name):
        return self.path / name

    def call(self, *words, status=0, **options):
        done = subprocess.run(
            [self.command, *map(str, words)], cwd=self.path, capture_output=True, text=True, timeout=600, **options
        )
        assert done.returncode in ((0, 1) if status is None else (status,)), done.stderr
        return done

    def summary(self, *words, status=0):
        return json.loads(self.call(*words, "--json", status=status).stdout)

    def run(self, *words, status=0):
        return self.summary("run", "job.json", *words, status=status)

    def write_job(self, task, name="job.json", **keys):
        (self / name).write_text(json.dumps({"rayfit": 1, "task": task, **keys}))

    def edit_job(self, **keys):
        """Merges sections into the job. None removes a key."""
        job = json.loads((self / "job.json").read_text())
        for key, value in keys.items():
            if isinstance(value, dict):
                value = {k: v for k, v in {**job.get(key, {}), **value}.items() if v is not None}
            job[key] = value
        (self / "job.json").write_text(json.dumps({k: v for k, v in job.items() if v is not None}))

    def open(self, name, mode="r+"):
        return h5py.File(self / name, mode)

    def read(self, path, name="result.h5"):
        with self.open(name, "r") as file:
            return file[path][()]

    def put(self, name, path, values, attrs=None, **options):
        """Replaces a data set, and keeps its attributes. None removes it."""
        with self.open(name, "a") as file:
            kept = dict(file[path].attrs) if path in file else {}
            file.pop(path, None)
            if values is not None:
                file.create_dataset(path, data=values, **options).attrs.update({**kept, **(attrs or {})})

    def refuses(self, *words, status=2, **options):
        """The job must fail with these words, and leave an earlier result alone."""
        (self / "result.h5").write_bytes(EARLIER_RESULT)
        message = self.call("run", "job.json", status=status, **options).stderr
        assert all(word in message for word in words), message
        assert "HDF5-DIAG" not in message
        assert (self / "result.h5").read_bytes() == EARLIER_RESULT
        assert not list(self.path.glob("*.part"))


def backends():
    """Those that run here."""
    found = []
    for name in ["scalar", "avx2", "avx512", "neon", "cuda"]:
        done = subprocess.run([RAYFIT, "check", "/", "--backend", name], capture_output=True, text=True)
        found += [] if "not available" in done.stderr else [name]
    return found
