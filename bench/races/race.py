"""One piece of work, done by a peer and by rayfit."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


class Timed(NamedTuple):
    """A side that returns one has left its input and output off the clock."""

    seconds: float
    answer: Any


class Race(NamedTuple):
    work: str
    peer: str
    target: float
    theirs: Callable[[], Any]
    ours: Callable[[], Any]
    compare: Callable[[Any, Any], str]  #: takes the two answers, and ends the run if they are not the same work
    rounds: int = 2


def time_of(side: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    answer = side()
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - start, answer)


def gap(found: Array, truth: Array) -> float:
    return float(np.linalg.norm((found - truth).astype("f8")) / np.linalg.norm(truth.astype("f8")))


def require(holds: bool, verdict: str) -> str:
    if not holds:
        sys.exit(f"the answers do not agree: {verdict}")
    return verdict


def alike(limit: float, *names: str) -> Callable[[Any, Any], str]:
    """For answers that are tuples of arrays with these names."""

    def compare(theirs: Any, ours: Any) -> str:
        gaps = [gap(a, b) for a, b in zip(theirs, ours, strict=True)]
        parts = (f"{name} {100 * part:.2g}%" for name, part in zip(names, gaps, strict=True))
        return require(max(gaps) < limit, f"{', '.join(parts)} apart")

    return compare
