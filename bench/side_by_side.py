"""Runs rayfit and its peers on the same inputs, in turns, checks that they agree, and prints the book's tables."""

import argparse
import ctypes
import os
from collections.abc import Callable, Iterator

import rayfit


def keep_freed_memory() -> None:
    """A new page costs more in a virtual machine than the work on it, and PyTorch takes gigabytes of them a view."""
    trim_threshold, mmap_max = -1, -4  # as in glibc's malloc.h
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the races to run; all by default")
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    parser.add_argument("--alone", action="store_true", help="leave the peers out, to tune or to profile")
    asked = parser.parse_args()
    keep_freed_memory()
    # The peers read these as they load.
    os.environ["OMP_NUM_THREADS"] = os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(asked.threads)
    from races import cone, parallel, radiographs, scaling
    from races.race import Race, Timed, time_of

    makers: dict[str, Callable[[], Iterator[Race]]] = {
        "drr": radiographs.projection,
        "gradient": radiographs.gradient,
        "register": radiographs.registration,
        "astra": parallel.operators,
        "fdk": cone.fdk,
        "joseph": cone.operators,
        "sparse": parallel.sparse,
        "align": parallel.alignment,
    }
    if unknown := set(asked.names) - set(makers):
        parser.error(f"there is no race {min(unknown)}; there are {', '.join(makers)}")
    backend, threads = rayfit.configure("auto", asked.threads)
    print(f"Back end: {backend}. Threads: {threads}.\n")
    print("| work | peer | its s | rayfit, s | times as fast (target) | answers |\n" + "| --- " * 6 + "|")
    gains: dict[str, list[float]] = {}
    for name in asked.names or makers:
        for race in makers[name]():
            rayfit.configure(backend, threads)
            theirs: list[Timed] = []
            ours: list[Timed] = []
            for _ in range(race.rounds):
                ours.append(time_of(race.ours))
                theirs += [] if asked.alone else [time_of(race.theirs)]
                ours.append(time_of(race.ours))
            peer, own = (min((run.seconds for run in runs), default=float("nan")) for runs in (theirs, ours))
            answers = "" if asked.alone else race.compare(theirs[0].answer, ours[0].answer)
            cells = [race.work, race.peer, f"{peer:.3g}", f"{own:.3g}", f"{peer / own:.3g} ({race.target:g})", answers]
            print("|", " | ".join(cells), "|", flush=True)
            if race.work not in gains:
                gains[race.work] = scaling.ratios(race.ours, backend)
    print("\n| work | two threads | two processes | AVX2's time |\n" + "| --- " * 4 + "|")
    for work, figures in gains.items():
        print("|", work, "|", " | ".join(f"{figure:.2f}" for figure in figures), "|")


if __name__ == "__main__":
    main()
