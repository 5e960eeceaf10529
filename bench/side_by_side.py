"""Runs rayfit and its peers on the same inputs, in turns, checks that they agree, and prints the book's table."""

import argparse
import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import suppress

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
    from races import cone, parallel, radiographs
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
    settings = {"own": ("auto", asked.threads), "twice": ("auto", 2 * asked.threads)}
    with suppress(rayfit.Error):
        settings = {"own": rayfit.configure("avx512", asked.threads), "twice": ("avx512", 2 * asked.threads)}
        settings["avx2"] = "avx2", asked.threads

    def ours(race: Race, setting: tuple[str, int]) -> Timed:
        rayfit.configure(*setting)
        return time_of(race.ours)

    print(f"Back end and threads: {rayfit.configure(*settings['own'])}\n")
    print("| work | peer | its s | rayfit, s | times as fast (target) | twice the threads | AVX2's time | answers |")
    print("| --- " * 8 + "|")
    for name in asked.names or makers:
        for race in makers[name]():
            runs: dict[str, list[Timed]] = {key: [] for key in ("peer", *settings)}
            for turn in range(race.rounds * 2):
                runs["peer"] += [time_of(race.theirs)] if turn % 2 and not asked.alone else []
                for key, setting in settings.items():
                    runs[key].append(ours(race, setting))
            best = {key: min((run.seconds for run in taken), default=float("nan")) for key, taken in runs.items()}
            answers = "" if asked.alone else race.compare(runs["peer"][0].answer, runs["own"][0].answer)
            cells = [race.work, race.peer, f"{best['peer']:.3g}", f"{best['own']:.3g}"]
            cells += [f"{best['peer'] / best['own']:.3g} ({race.target:g})", f"{best['own'] / best['twice']:.2f}"]
            cells += [f"{best['avx2'] / best['own']:.2f}" if "avx2" in best else "", answers]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
