"""What a benchmark row is, and how one is measured."""

import gc
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import clustrs
from clustrs._clustrs import runtime


@dataclass
class Contest:
    """Our call and the peers', on one input."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    # Gets our result and the first peer's, and raises if ours is wrong.
    check: Callable[[Any, Any], None]
    # Multiplies the peers' time, where a peer is only a yardstick or runs on part of the input.
    peer_scale: float = 1.0


@dataclass
class Row:
    name: str
    target: float
    # Builds the input, so that rows which are filtered out cost nothing.
    prepare: Callable[[], Contest]


@dataclass
class Measurement:
    seconds: float
    peak_bytes: float
    peer: str = "-"
    peer_seconds: float = float("nan")
    one_thread_seconds: float = float("nan")
    avx2_seconds: float = float("nan")


def measure(
    contest: Contest, repeats: int, patience: float, detail: bool, alone: bool
) -> Measurement:
    """Warm up, check the answer, then alternate ours and the fastest peers and take medians.

    A peer that takes `patience` seconds, or a call of ours that takes four times that, runs once.
    """
    gc.collect()
    start = time.perf_counter()
    result, peak = _with_peak_memory(contest.ours)
    first, warm_up = time.perf_counter() - start, {}
    calls = {"ours": contest.ours} if first < 4 * patience else {}
    if not alone:
        for index, (name, peer) in enumerate(contest.peers.items()):
            start = time.perf_counter()
            expected = peer()
            warm_up[name] = time.perf_counter() - start
            if index == 0:
                contest.check(result, expected)
            del expected
        fastest = min(warm_up.values())
        contenders = [name for name in warm_up if warm_up[name] < 2 * fastest + 0.5]
        if fastest < patience:
            calls |= {name: contest.peers[name] for name in contenders}
    del result
    rounds = [{name: _seconds(call) for name, call in calls.items()} for _ in range(repeats)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in calls}
    measured = Measurement(medians.pop("ours", first), peak)
    medians = medians or warm_up
    if medians:
        measured.peer = min(medians, key=medians.get)
        measured.peer_seconds = medians[measured.peer] * contest.peer_scale
    if detail:
        with clustrs.options(threads=1):
            measured.one_thread_seconds = _seconds(contest.ours)
        widest, *narrower = runtime.simd_levels()
        if "avx2" in narrower:
            runtime.set_simd("avx2")
            measured.avx2_seconds = _seconds(contest.ours)
            runtime.set_simd(widest)
    return measured


def _seconds(call: Callable[[], Any]) -> float:
    """The time of one call. Short calls are repeated for a tenth of a second."""
    _await_quiet()
    times: list[float] = []
    end = time.perf_counter() + 0.1
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)


def _await_quiet() -> None:
    """BLAS and OpenMP keep their threads spinning after a call, at the next caller's expense."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def _with_peak_memory(call: Callable[[], Any]) -> tuple[Any, float]:
    """The call's result, and how far it raised the resident set. Linux alone reports that."""
    process = Path("/proc/self")
    if not process.exists():
        return call(), float("nan")

    def high_water_mark() -> int:
        return int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) * 1024

    (process / "clear_refs").write_text("5")
    before = high_water_mark()
    return call(), high_water_mark() - before
