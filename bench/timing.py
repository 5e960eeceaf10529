"""Times calls that take turns, so that the machine's noise falls on all of them."""

import time
from collections.abc import Callable


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best(*calls: Callable[[], object], rounds: int = 3) -> list[float]:
    return list(map(min, zip(*([seconds(call) for call in calls] for _ in range(rounds)), strict=True)))
