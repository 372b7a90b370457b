"""Prints timings as Markdown, and draws them."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from timing import Row

# A ratio below this counts as a loss.
LOSS = 0.9
# Work at this share of a copy's bandwidth is bound by memory, and counts as meeting the target.
MEMORY_BOUND = 0.85


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 0}f}"


def _summary(label: str, ratios: Sequence[float]) -> str:
    losses = sum(ratio < LOSS for ratio in ratios)
    return (
        f"- {label}: geometric mean {statistics.geometric_mean(ratios):.2f} over {len(ratios)}, {losses} below {LOSS}"
    )


def table(title: str, rows: Sequence[Row], worst_first: bool = False, target: float = 2) -> None:
    print(f"\n## {title}\n\n| case | pixfuse, µs | best peer | its µs | ratio | |\n|---|--:|---|--:|--:|---|")
    for row in sorted(rows, key=lambda row: row.ratio) if worst_first else rows:
        notes = [f"{peer} {_microseconds(seconds)}" for peer, seconds in row.peers.items() if peer != row.best]
        notes += filter(None, [f"{row.bandwidth:.0%} of copy bandwidth" if row.bandwidth else "", row.note])
        times = f"{_microseconds(row.ours)} | {row.best} | {_microseconds(row.peers[row.best])}"
        print(f"| {row.name} | {times} | {row.ratio:.2f} | {'; '.join(notes)} |")
    if worst_first:
        print()
        for peer in dict.fromkeys(peer for row in rows for peer in row.peers):
            cases = [
                (row.peers[peer] / row.ours, (row.bandwidth or 0) >= MEMORY_BOUND) for row in rows if peer in row.peers
            ]
            print(_summary(f"Against {peer}", [ratio for ratio, _ in cases]))
            if bound := sum(is_bound for _, is_bound in cases):
                counted = [max(ratio, target * is_bound) for ratio, is_bound in cases]
                print(" ", _summary(f"with the {bound} that are bound by memory counted as {target} at least", counted))
        for size in sorted({row.size for row in rows if row.size}):
            print(_summary(f"At {size[1]}x{size[0]}", [row.ratio for row in rows if row.size == size]))


def chart(tables: Mapping[str, Sequence[Row]], path: Path) -> None:
    """One strip for each table, with a dot for each case at its ratio to the best peer."""
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(9, 1 + 0.5 * len(tables)), layout="constrained")
    for line, rows in enumerate(tables.values()):
        ratios = [row.ratio for row in rows]
        heights = [line + 0.5 * (index * 0.618 % 1 - 0.5) for index in range(len(rows))]
        axes.scatter(ratios, heights, s=12, c=["#c0392b" if ratio < LOSS else "#2471a3" for ratio in ratios], alpha=0.7)
        axes.vlines(statistics.geometric_mean(ratios), line - 0.35, line + 0.35, colors="black")
    axes.axvline(1, color="gray", linewidth=1, zorder=0)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed relative to the best peer. A dot is a case, and a bar the geometric mean.")
    axes.set_yticks(range(len(tables)), list(tables))
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)
