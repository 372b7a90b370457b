"""The same work through the command line and through Rust."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from inputs import Size
from timing import Row

EDIT = "-bilateral-blur 9x9+30+3 -modulate 105,130 -gamma 1.1 -seed 7 -attenuate 0.5 +noise Gaussian"
SHRINK = "-resize 25% -sharpen 0x1"
QUALITY = 92
FOLDER_FILES = 200
SECONDS_FOR_EACH_PROGRAM = 2.0

# A child starts with its parent's peak memory, so a small interpreter stands between the benchmark and the command.
METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp("sh", ["sh", "-c", sys.argv[1]], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


@dataclass
class Case:
    """One edit of `files` equal pictures, each a test card with grain."""

    options: str
    size: str
    files: int = 1
    extension: str = "jpg"

    def __str__(self) -> str:
        return f"{self.files} x {self.size} {self.extension}: {self.options}"


CASES = [
    *(Case(options, "6000x4000") for options in (SHRINK, EDIT)),
    *(Case(options, "768x512", FOLDER_FILES) for options in (SHRINK, EDIT)),
    Case(SHRINK, "64x64", extension="png"),
]


def _commands(program: Path, case: Case, threads: int) -> dict[str, str]:
    """Shell lines that read the folder `in` and write the folder `out`."""
    name, options = f"0.{case.extension}", f"{case.options} -quality {QUALITY}"
    ours, theirs = f"--threads {threads} {options}", f"-limit thread {threads} {options}"
    if case.files == 1:
        tails = f"in/{name} {ours} out/{name}", f"in/{name} {theirs} out/{name}"
    else:
        tails = f"mogrify -path out {ours} in/*", f"mogrify -path out {theirs} in/*"
    commands = {"pixfuse": f"{shlex.quote(str(program))} {tails[0]}", "magick": f"magick {tails[1]}"}
    if case.options == SHRINK and case.extension == "jpg" and shutil.which("vips"):
        # vips takes one file and one operation a process, so on a folder its threads are processes.
        processes = min(threads, case.files)
        steps = f"vips resize in/$0 out/$0.v 0.25 && vips sharpen out/$0.v out/$0[Q={QUALITY}] --sigma 1"
        commands["vips"] = f"ls in | VIPS_CONCURRENCY={threads // processes} xargs -n 1 -P {processes} sh -c '{steps}'"
    return commands


def _measure(command: str, folder: Path) -> tuple[float, int]:
    """The median seconds of the command, and the peak memory of its largest process in KiB."""
    times: list[float] = []
    while sum(times) < SECONDS_FOR_EACH_PROGRAM:
        seconds, peak = subprocess.check_output([sys.executable, "-S", "-c", METER, command], cwd=folder).split()
        times.append(float(seconds))
    return statistics.median(times), int(peak)


def _case_rows(program: Path, case: Case, threads: int, folder: Path) -> list[Row]:
    first, result = (folder / side / f"0.{case.extension}" for side in ("in", "out"))
    for side in (first.parent, result.parent):
        side.mkdir()
    subprocess.run(
        [program, "-size", case.size, "testcard:", "-attenuate", "0.3", "+noise", "Laplacian", first], check=True
    )
    for index in range(1, case.files):
        os.link(first, first.with_stem(str(index)))
    measured, means = {}, {}
    for name, command in _commands(program, case, threads).items():
        measured[name] = _measure(command, folder)
        means[name] = np.mean(np.asarray(cv2.imread(str(result))), axis=(0, 1))
        result.unlink()
        if np.abs(means[name] - means["pixfuse"]).max() > 1:
            raise SystemExit(f"{case}: the result differs from that of {name}")
    ours, our_peak = measured.pop("pixfuse")
    return [
        Row(str(case), ours, {name: seconds}, f"peak memory {our_peak >> 10} MiB against {peak >> 10}")
        for name, (seconds, peak) in measured.items()
    ]


def command_rows(program: Path, threads: int) -> list[Row]:
    """Whole processes, beside `magick`, and beside `vips` if it is installed (Debian: libvips-tools)."""
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows += _case_rows(program.resolve(), case, threads, Path(folder))
    return rows


def rust_rows(program: Path, device: str, size: Size, threads: int, through_python: list[Row]) -> list[Row]:
    """The `speed` example's times, beside the peers' times for the same cases."""
    output = subprocess.run(
        [program, device, *map(str, (*size, threads))], check=True, capture_output=True, text=True
    ).stdout
    times = {name: float(seconds) for name, seconds in (line.split("\t") for line in output.splitlines())}
    return [Row(row.name, times[row.name], row.peers) for row in through_python if row.name in times]
