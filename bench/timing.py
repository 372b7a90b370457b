"""Times rivals in turn, so that they meet the same clocks and caches."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Work = Callable[[], object]

ROUNDS = 5
# Quick calls are timed in runs of at least this long, far above the clock's own cost.
SHORTEST_RUN_SECONDS = 200e-6


@dataclass
class Row:
    """One case, with the seconds that each side took."""

    name: str
    ours: float
    peers: dict[str, float]
    note: str = ""
    bandwidth: float | None = None  # the share of a plain copy's
    size: tuple[int, int] | None = None

    @property
    def best(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.best] / self.ours


def _run(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def median_seconds(rivals: Mapping[str, Work], seconds: float) -> dict[str, float]:
    """The median time of one call of each rival, over about `seconds` for each. The first calls only warm up."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    calls = {name: math.ceil(SHORTEST_RUN_SECONDS / min(_run(work, 1), _run(work, 1))) for name, work in rivals.items()}
    for _ in range(ROUNDS):
        for name, work in rivals.items():
            end = time.perf_counter() + seconds / ROUNDS
            samples[name].append(_run(work, calls[name]))
            while time.perf_counter() < end:
                samples[name].append(_run(work, calls[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def against_best(name: str, ours: Work, peers: Mapping[str, Work], seconds: float, note: str = "") -> Row:
    times = median_seconds({"pixfuse": ours, **peers}, seconds)
    return Row(name, times.pop("pixfuse"), times, note)
