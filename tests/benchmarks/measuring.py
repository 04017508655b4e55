"""Each contender runs in a process of its own, so that its peak memory is its own."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from statistics import median
from time import perf_counter, process_time
from typing import Any

CPU_TIME = "UQ_BENCHMARK_CPU_TIME"  # a variable, so that the contenders' processes see it too


def clock() -> float:
    """Seconds by the wall clock, or of CPU time, which other work on the machine moves less."""
    if not os.environ.get(CPU_TIME):
        return perf_counter()
    return process_time() + os.times().children_user + os.times().children_system


@dataclass(frozen=True)
class Result:
    seconds: float
    answer: Any = None  # what was computed, for comparing contenders
    note: str = ""
    reached: bool = True  # False where the time is only a lower bound
    gigabytes: float = 0.0


@dataclass(frozen=True)
class Job:
    """A call of ours, beside the bare work that it cannot do without."""

    work: str
    call: Callable[[], Any]
    beside: str
    bare: Callable[[], Any]
    words: tuple[Any, ...] = ()  # the same call as a command
    repeats: int = 1


def timed(work: Callable[[], Any], repeats: int = 5) -> Result:
    """The median time after one warm-up, whose answer is kept."""
    answer, times = work(), []
    for _ in range(repeats):
        started = clock()
        work()
        times.append(clock() - started)
    return Result(median(times), answer)


def python(*words: Any) -> Result:
    """From a cold start."""
    started = clock()
    subprocess.run([sys.executable, *words], check=True, capture_output=True)
    return Result(clock() - started)


def command(*words: Any) -> Result:
    return python("-m", "uq_core", *words)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _with_memory(contender: Callable[..., Result], *arguments: Any) -> Result:
    return replace(contender(*arguments), gigabytes=peak_gigabytes())


def isolated(contender: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_memory, contender, *arguments).result()


def _once(prepare: Callable[..., Callable[[], Any]], *arguments: Any) -> Result:
    return Result(0, prepare(*arguments)())


def _in_turns(contenders: Any, repeats: int, *arguments: Any) -> Result:
    works = [prepare(*arguments) for prepare in contenders]
    for work in works:
        work()
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, own in zip(works, times, strict=True):
            started = clock()
            work()
            own.append(clock() - started)
    return Result(0, [median(own) for own in times])


def in_turns(contenders: Any, repeats: int, *arguments: Any) -> list[Result]:
    """Time short work in turns, so that a slow spell of the machine hits all alike.

    Each contender takes the arguments and returns its work. Memory is measured apart.
    """
    times = isolated(_in_turns, contenders, repeats, *arguments).answer
    alone = (isolated(_once, prepare, *arguments) for prepare in contenders)
    return [replace(result, seconds=time) for result, time in zip(alone, times, strict=True)]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def _cell(result: Result) -> str:
    time = duration(result.seconds)
    memory = f"{result.gigabytes:.1f} GB" if result.gigabytes else ""
    parts = [time if result.reached else f"over {time}", memory, result.note]
    return ", ".join(filter(None, parts))


HEADER = "| work | against | theirs | uq | their time / ours |\n|---|---|---|---|---|"


def show(work: str, peer: str, theirs: Result, ours: Result) -> None:
    ratio = f"{'' if theirs.reached else 'over '}{theirs.seconds / ours.seconds:.3g}"
    print(f"| {work} | {peer} | {_cell(theirs)} | {_cell(ours)} | {ratio} |", flush=True)
