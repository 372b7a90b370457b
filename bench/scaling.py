"""How time grows with threads, and what the first result on a GPU costs."""

import functools
import os
import subprocess
import sys
import tempfile

import everyday
import operations
from inputs import Inputs, Size
from timing import Row, Work, against_best

import pixfuse

CASES = "add u8x3", "GaussianBlur 5x5 u8x3", "cvtColor BGR2Lab u8", "warpAffine cubic u8x3", "medianBlur 9 u8"
FIRST_RESULT = """
import sys, time, numpy as np, pixfuse as pf
a = pf.UMat(np.zeros((64, 64, 3), np.uint8), device=sys.argv[1])
pf.finish(pf.bitwise_not(a))
start = time.perf_counter()
pf.finish(eval(sys.argv[2]))
print(time.perf_counter() - start)
"""
KERNELS = {
    "four pointwise steps": "pf.convertScaleAbs(pf.absdiff(pf.addWeighted(a, 0.7, pf.flip(a, 0), 0.3, 0), a), alpha=2)",
    "GaussianBlur 5x5": "pf.GaussianBlur(a, (5, 5), 0)",
    "bilateral d = 9": "pf.bilateralFilter(a, 9, 30, 3)",
}


def thread_rows(sizes: list[Size], threads: int, seconds: float) -> list[Row]:
    """The peer is pixfuse itself, on one thread."""

    def row(name: str, work: Work) -> Row:
        def on(count: int) -> object:
            pixfuse.setNumThreads(count)
            return work()

        return against_best(name, lambda: on(threads), {"1 thread": lambda: on(1)}, seconds)

    def at(size: Size) -> list[Row]:
        x, frames = Inputs(size, lambda array: array), everyday.frames(size)
        works: dict[str, Work] = {name: functools.partial(operations.CASES[name].call, pixfuse, x) for name in CASES}
        works["bilateral d = 9"] = lambda: pixfuse.bilateralFilter(x.u8x3, 9, 30, 3)
        works["photo_finish"] = functools.partial(pixfuse.fuse(everyday.photo_finish), pixfuse, *frames)
        return [row(f"{name}, {size[1]}x{size[0]}", work) for name, work in works.items()]

    rows = [row for size in sizes for row in at(size)]
    pixfuse.setNumThreads(threads)
    return rows


def first_result_rows(device: str) -> list[Row]:
    """A kernel's first result in a new process: from the disk cache, beside compiling it."""

    def row(name: str) -> Row:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PIXFUSE_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1"}
            command = [sys.executable, "-c", FIRST_RESULT, device, KERNELS[name]]
            compiled, cached = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
        return Row(name, cached, {"compiling": compiled})

    return list(map(row, KERNELS))
