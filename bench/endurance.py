"""Measures how time and memory grow with the pixels, and whether they stay flat over many frames. Linux only."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import everyday
import numpy as np

import pixfuse

SIZES = (2160, 3840), (6830, 12144)


def _mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _device_mib(device: str) -> str:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return subprocess.check_output(query, text=True).split()[0] if device == "cuda" else ""


def _finish(result: Any) -> None:
    results = result if isinstance(result, tuple) else [result]
    pixfuse.finish(*(each for each in results if isinstance(each, pixfuse.UMat)))


def grow(device: str, name: str, size: int) -> None:
    """One pipeline at one size. It has a process to itself, so that the peak is its own."""
    rows, cols = SIZES[size]
    arrays = [np.resize(frame, (rows, cols, 3)) for frame in everyday.frames((270, 480))]
    pipeline = getattr(everyday, name)
    run = pixfuse.fuse(pipeline) if device == "cpu" else pipeline
    frames = arrays if device == "cpu" else [pixfuse.UMat(array, device=device) for array in arrays]
    Path("/proc/self/clear_refs").write_text("5")
    before, times = _mib("VmRSS"), []
    for _ in range(4):
        start = time.perf_counter()
        _finish(run(pixfuse, *frames))
        times.append(time.perf_counter() - start)
    pixels = rows * cols
    extra = (_mib("VmHWM") - before) * 2**20 / pixels
    print(f"| {name} | {pixels / 1e6:.0f} | {min(times) / pixels * 1e9:.3f} | {extra:.2f} |", flush=True)


def run_long(device: str, frames: int) -> None:
    """Each frame has a size and parameters of its own."""
    rng, source = np.random.default_rng(0), everyday.frames((360, 640))[0]
    print("\n| frames | host MiB | device MiB | kernels |\n|--:|--:|--:|--:|")
    for frame in range(1, frames + 1):
        rows, cols, width, height = rng.integers(32, (360, 640, 500, 300)).tolist()
        x = pixfuse.resize(pixfuse.UMat(source[:rows, :cols], device=device), (width, height))
        x = pixfuse.copyMakeBorder(x, rows % 9 + 1, 0, 0, cols % 7 + 1, pixfuse.BORDER_REFLECT)
        x = pixfuse.LUT(pixfuse.GaussianBlur(x, (5, 5), rng.uniform(0.5, 2)), rng.integers(0, 256, 256, np.uint8))
        pixfuse.mean(pixfuse.convertScaleAbs(x, alpha=rng.random()))
        if frame % max(frames // 5, 1) == 0:
            compiles = pixfuse.counters()["compiles"]
            print(f"| {frame:,} | {_mib('VmRSS'):.0f} | {_device_mib(device)} | {compiles} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, opencl or cuda")
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--grow", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.grow:
        grow(options.device, options.grow[0], int(options.grow[1]))
        return
    print(
        "| pipeline | megapixels | ns a pixel | peak host bytes a pixel, beside the inputs |\n|---|--:|--:|--:|",
        flush=True,
    )
    for name in ("chroma_key", "photo_finish", "document"):
        for size in "01":
            subprocess.run([sys.executable, __file__, "--device", options.device, "--grow", name, size], check=True)
    run_long(options.device, options.frames)


if __name__ == "__main__":
    main()
