"""The same random images for each library, as arrays or on a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

import pixfuse

Size = tuple[int, int]


@cache
def _array(name: str, size: Size) -> Any:
    """Named as type, channels and a letter that tells images apart: `u8x3`, `f32x1b`.

    Or `mask`, `table`, `frame` for 4:2:0 video, `unit` for float colour, or `map_x` and `map_y` for a lens.
    """
    rng = np.random.default_rng(list(name.encode()))
    if name == "table":
        return rng.permutation(256).astype(np.uint8).reshape(1, 256)
    if name == "mask":
        return rng.integers(0, 2, size, dtype=np.uint8)
    if name == "frame":
        return rng.integers(0, 256, (size[0] // 2 * 3, size[1] // 2 * 2), dtype=np.uint8)
    if name == "unit":
        return rng.random((*size, 3), dtype=np.float32)
    if name in ("map_x", "map_y"):
        centre = np.reshape(size, (2, 1, 1)) / 2
        offsets = np.indices(size) - centre
        bent = centre + offsets * (1 - 0.05 * ((offsets / centre) ** 2).sum(0))
        return bent[int(name == "map_x")].astype(np.float32)
    kind, channels = name.split("x")
    shape = size if channels[0] == "1" else (*size, int(channels[0]))
    dtype = np.dtype(f"{kind[0]}{int(kind[1:]) // 8}")
    if dtype.kind == "f":
        return rng.random(shape, dtype=dtype) * 20 + 0.01
    return rng.integers(0, min(np.iinfo(dtype).max, 30000), shape, dtype=dtype, endpoint=True)


class Inputs:
    """Makes each image when it is first named."""

    def __init__(self, size: Size, wrap: Callable[[Any], Any]) -> None:
        self.size, self.wrap = size, wrap

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, self.wrap(_array(name, self.size).copy()))
        return getattr(self, name)


@dataclass
class Library:
    """A module with cv2's names, its inputs, and how to wait for its results."""

    cv: Any
    inputs: Inputs
    wait: Callable[[Any], object]

    def work(self, call: Callable[[Any, Inputs], Any]) -> Callable[[], object]:
        cv, inputs, wait = self.cv, self.inputs, self.wait
        return lambda: wait(call(cv, inputs))


def _finish(result: Any) -> None:
    results = result if isinstance(result, tuple | list) else [result]
    pixfuse.finish(*(each for each in results if isinstance(each, pixfuse.UMat)))


def libraries(device: str, size: Size) -> tuple[Library, Library]:
    """pixfuse and OpenCV: with arrays on the CPU, and with UMat on a GPU."""
    if device == "cpu":
        return Library(pixfuse, Inputs(size, np.asarray), id), Library(cv2, Inputs(size, np.asarray), id)
    if not cv2.ocl.haveOpenCL() or not cv2.ocl.useOpenCL():
        raise SystemExit("OpenCV finds no OpenCL device, so its UMat would run on the CPU")
    ours = Library(pixfuse, Inputs(size, lambda array: pixfuse.UMat(array, device=device)), _finish)
    return ours, Library(cv2, Inputs(size, cv2.UMat), lambda _: cv2.ocl.finish())


def assert_agree(name: str, got: Any, want: Any, tolerance: float) -> None:
    """Within `tolerance`, plus 1e-5 of the largest value for floats."""
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_agree(name, *pair, tolerance)
        return
    got, want = (np.asarray(x.get() if hasattr(x, "get") else x) for x in (got, want))
    step = max(1, len(want) // 200) if want.ndim else 1
    got, want = (np.atleast_1d(x)[::step] for x in (got, want))
    allowed = tolerance + (1e-5 * np.abs(want).max() if want.dtype.kind == "f" else 0)
    if got.shape != want.shape or np.abs(got.astype(np.float64) - want).max() > allowed:
        raise SystemExit(f"{name}: the result differs from OpenCV's")
