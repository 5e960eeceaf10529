"""What more threads and wider registers gain, as medians of ratios within a turn: the machine's speed drifts."""

import os
import time
from collections.abc import Callable
from multiprocessing import get_context
from statistics import median
from typing import Any

import rayfit

from races.race import time_of

LEAST_TURNS, LEAST_SECONDS = 3, 20


def beside_a_copy(side: Callable[[], Any]) -> float:
    """The seconds for each run when two processes run at once. They share no data: this is what the machine allows."""
    ready, times = get_context("fork").Barrier(2), get_context("fork").SimpleQueue()
    child = os.fork()
    side()  # takes the page faults that follow a fork
    ready.wait()
    seconds = time_of(side).seconds
    if child == 0:
        times.put(seconds)
        os._exit(0)
    os.waitpid(child, 0)
    return float(1 / (1 / seconds + 1 / times.get()))


def ratios(side: Callable[[], Any], backend: str) -> list[float]:
    """The gains of two threads and of two processes and, if the back end is AVX-512, AVX2's time over its own."""

    def seconds(name: str, threads: int) -> float:
        rayfit.configure(name, threads)
        return time_of(side).seconds

    turns: list[list[float]] = []
    end = time.perf_counter() + LEAST_SECONDS
    while len(turns) < LEAST_TURNS or time.perf_counter() < end:
        narrow = [seconds("avx2", 1)] if backend == "avx512" else []
        two, one = seconds(backend, 2), seconds(backend, 1)
        turns.append([one / two, one / beside_a_copy(side), *(taken / one for taken in narrow)])
        side()  # takes the page faults that follow the copy's end
    return [median(column) for column in zip(*turns, strict=True)]
