"""Times pixfuse beside its peers, checking each result first, and prints Markdown tables."""

import argparse
import os
from pathlib import Path

import cv2
import headline
import operations
import pipelines
import programs
from inputs import Size
from timing import report

import pixfuse

SUITES = "headline", "operations", "pipelines", "command"
PIPELINE_SIZES = (1080, 1920), (2160, 3840)


def _size(text: str) -> Size:
    width, height = text.split("x")
    return int(height), int(width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--device", default="cpu", help="cpu, opencl or cuda")
    parser.add_argument(
        "--size",
        type=_size,
        help="WIDTHxHEIGHT; by default 1920x1080 on the CPU, 7680x4320 on a GPU, and 1080p and 4K for pipelines",
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for pixfuse and its peers alike")
    parser.add_argument("--seconds", type=float, default=0.15, help="spent on each side of each case")
    parser.add_argument(
        "--only", default="", help="the operations and pipelines whose names hold one of these comma-separated texts"
    )
    parser.add_argument("--programs", type=Path, default=Path("target/release"), help="has pixfuse and examples/speed")
    options = parser.parse_args()
    suites, device, threads = options.suites or SUITES, options.device, options.threads
    if unknown := set(suites) - set(SUITES):
        parser.error(f"unknown suite: {', '.join(unknown)}")
    size = options.size or ((1080, 1920) if device == "cpu" else (4320, 7680))
    cv2.setNumThreads(threads)
    pixfuse.setNumThreads(threads)
    card = "" if device == "cpu" else f" ({cv2.ocl.Device.getDefault().name()})"

    def setting(size: Size) -> str:
        return f"{device}{card}, {size[1]}x{size[0]}, threads: {threads}, OpenCV {cv2.__version__}"

    if "headline" in suites:
        rows = headline.rows(device, size, options.seconds)
        report(f"Through Python: {setting(size)}", [*rows, headline.import_row()] if device == "cpu" else rows)
        report(
            f"Through Rust: {setting(size)}",
            programs.rust_rows(options.programs / "examples/speed", device, size, threads, rows),
        )
    if "operations" in suites:
        report(
            f"Single operations: {setting(size)}",
            operations.rows(device, size, options.seconds, options.only),
            worst_first=True,
        )
    if "pipelines" in suites:
        for each in [options.size] if options.size else PIPELINE_SIZES:
            rows = pipelines.rows(device, each, options.seconds, options.only)
            report(f"Pipelines: {setting(each)}", rows, worst_first=True)
    if "command" in suites and device == "cpu":
        report(f"The command line, threads: {threads}", programs.command_rows(options.programs / "pixfuse", threads))


if __name__ == "__main__":
    main()
