"""Times rivals in turn, so that they meet the same clocks and caches, and prints their ratios."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Work = Callable[[], object]

ROUNDS = 5
# Quick calls are timed in runs of at least this long, far above the clock's own cost.
SHORTEST_RUN_SECONDS = 200e-6


@dataclass
class Row:
    name: str
    ours: float
    peer_name: str
    peer: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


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
    best = min(peers, key=times.__getitem__)
    others = [f"{peer} {times[peer] * 1e6:,.0f}" for peer in peers if peer != best]
    return Row(name, times["pixfuse"], best, times[best], "; ".join(filter(None, [*others, note])))


def report(title: str, rows: Sequence[Row], worst_first: bool = False) -> None:
    print(f"\n## {title}\n\n| case | pixfuse, µs | best peer | its µs | ratio | |\n|---|--:|---|--:|--:|---|")
    for row in sorted(rows, key=lambda row: row.ratio) if worst_first else rows:
        ours, peer = (f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 0}f}" for seconds in (row.ours, row.peer))
        print(f"| {row.name} | {ours} | {row.peer_name} | {peer} | {row.ratio:.2f} | {row.note} |")
    if worst_first and rows:
        print(f"\nGeometric mean of {len(rows)}: {statistics.geometric_mean(row.ratio for row in rows):.2f}")
