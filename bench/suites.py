"""Runs the benchmark's suites in turn."""

import argparse
import itertools
from collections.abc import Sequence

import cv2
import headline
import matrix
import operations
import pipelines
import programs
import report
import scaling
from inputs import Size
from timing import Row

import pixfuse

PIPELINE_SIZES = [(1080, 1920), (2160, 3840)]


def run(suites: Sequence[str], options: argparse.Namespace) -> None:
    device, threads, seconds, only = options.device, options.threads, options.seconds, options.only
    size = options.size or ((1080, 1920) if device == "cpu" else (4320, 7680))
    cv2.setNumThreads(threads)
    pixfuse.setNumThreads(threads)
    card = "" if device == "cpu" else f" ({cv2.ocl.Device.getDefault().name()})"
    print(f"# {device}{card}, threads: {threads}, OpenCV {cv2.__version__}{', held to AVX2' * options.avx2}")
    charted: dict[str, list[Row]] = {}

    def show(
        title: str, rows: list[Row], at: Size | None = None, worst_first: bool = False, is_charted: bool = True
    ) -> None:
        title += f", {at[1]}x{at[0]}" if at else ""
        report.table(title, rows, worst_first, target=1.4 if options.avx2 else 2)
        charted.update({title: rows} if is_charted and rows else {})

    if "headline" in suites:
        rows = headline.rows(device, size, seconds)
        show("Headline cases", [*rows, headline.import_row()] if device == "cpu" else rows, size)
        through_rust = programs.rust_rows(options.programs / "examples/speed", device, size, threads, rows)
        show("Through Rust", through_rust, size, is_charted=False)
    if "pipelines" in suites:
        for each in [options.size] if options.size else PIPELINE_SIZES:
            show("Pipelines", pipelines.rows(device, each, seconds, only), each, worst_first=True)
    if "operations" in suites:
        show("Single operations", operations.rows(device, size, seconds, only), size, worst_first=True)
    if "matrix" in suites:
        sample = list(itertools.islice(matrix.cells(options.seed, only, options.size), options.cells))
        show("Sample of the matrix", matrix.rows(device, sample, seconds), worst_first=True)
    if "scaling" in suites and device != "cpu":
        show("First result", scaling.first_result_rows(device), is_charted=False)
    elif "scaling" in suites and threads > 1:
        rows = scaling.thread_rows([options.size] if options.size else [(240, 320), *PIPELINE_SIZES], threads, seconds)
        show("Threads", rows, is_charted=False)
    if "command" in suites and device == "cpu":
        show("The command line", programs.command_rows(options.programs / "pixfuse", threads))
    if options.chart:
        report.chart(charted, options.chart)
