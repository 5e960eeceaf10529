"""Jobs, and their results as arrays."""

import ctypes
import json
import logging
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rayfit import _abi, _context
from rayfit._abi import library
from rayfit._arrays import address
from rayfit._errors import InputError, checked, whole
from rayfit._progress import Guard, guarded

Path: TypeAlias = str | bytes | os.PathLike[str]
_log = logging.getLogger("rayfit")
_lock = threading.RLock()  # the file libraries' error handlers are global


class Result(NamedTuple):
    """What `run` returns."""

    summary: dict[str, Any]  #: as `rayfit run --json` prints it
    arrays: dict[str, Any]  #: the result file: "/pose/matrix" is a data set, and "/volume/data@affine" an attribute


def _encode_path(name: str, path: Path) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike) or b"\0" in os.fsencode(path):
        raise InputError(f"{name} is {path!r}, which is no path")
    return os.fsencode(path)


def _json_default(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _encode_job(job: Mapping[str, Any]) -> bytes:
    try:
        return os.fsencode(json.dumps(job, default=_json_default, allow_nan=False, ensure_ascii=False, indent=1))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the job cannot be written as JSON: {error}") from error


def _read_result(file: str, guard: Guard) -> dict[str, Any]:
    entries: dict[str, Any] = {}

    def add_entry(key: str, text: bytes | None, described: Any) -> None:
        if described:
            array = described.contents
            entries[key] = np.empty(array.shape[: array.rank], _abi.TYPES[array.type])
        else:
            entries[key] = os.fsdecode(text or b"")

    def on_entry(_: object, path: bytes, attribute: bytes | None, text: bytes | None, described: Any) -> int | None:
        """Returns the address that the library is to read an array into."""
        key = (path + b"@" + attribute if attribute else path).decode()
        failed = guard.call(add_entry, key, text, described)
        return address(entries[key]) if described and not failed else None

    checked(library.rf_result_read, os.fsencode(file), _abi.RESULT_TAKER(on_entry), None)
    return entries


def run(
    job: Path | Mapping[str, Any],
    *,
    out: Path | None = None,
    resume: bool = False,
    report: bool = True,
    force: bool = False,
    memory: int = 0,
    on_progress: Callable[[float], object] | None = None,
) -> Result:
    """Runs a job as the command does, writes its result, and returns the summary and the arrays.

    `job` is a file, or a dict whose paths are relative to the working directory. `out` replaces its `output`, and
    `report` says whether the HTML report is written beside that. `memory` limits the plan, in bytes; 0 is what is free.
    A file that rayfit did not write for this job is replaced only with `force`, and an input never.
    `on_progress` gets the fraction that is done. Ctrl-C, or an exception in `on_progress`, saves a checkpoint that
    the next run goes on from; with `resume`, one of other inputs or settings is an error.
    What the command prints goes to the logger "rayfit", at the level INFO. A fit that fails to
    converge is returned all the same. Jobs of several threads take turns.
    """
    options = _abi.sized(
        _abi.rf_job_options,
        result=None if out is None else _encode_path("out", out),
        resume=bool(resume),
        no_page=not report,
        memory=whole("memory", memory),
        force=bool(force),
    )
    if isinstance(job, Mapping):
        options.text = _encode_job(job)
        job = "the job"  # its name in messages
    path = _encode_path("the job", job)
    found = ctypes.c_void_p()
    with _lock, guarded() as guard:
        options.on_note = _abi.ON_NOTE(lambda _, line: guard.call(_log.info, os.fsdecode(line)))
        options.on_progress = _abi.ON_PROGRESS(lambda _, fraction: guard.call(on_progress, fraction))
        _context.current().call(library.rf_job_run, path, ctypes.byref(options), ctypes.byref(found))
        try:
            summary = json.loads(os.fsdecode(library.rf_report_json(found)))
            _log.info(os.fsdecode(library.rf_report_text(found)).rstrip())
        finally:
            library.rf_report_destroy(found)
        return Result(summary, _read_result(summary["result"], guard))


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
