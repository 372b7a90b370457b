"""The same random images for each library, as arrays or on a GPU."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

import pixfuse

Size = tuple[int, int]

GPU_L2_BYTES = 50 << 20
MOST_COPIES = 8
COLOUR = (10, 20, 30)


@lru_cache(maxsize=48)
def _array(name: str, size: Size) -> Any:
    """Named as type, channels and a letter that tells images apart: `u8x3`, `f32x1b`.

    Or `mask`, `table`, `colour`, `frame` for 4:2:0 video, `unit` for float colour, or `map_x` and `map_y` for a lens.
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
    if name == "colour":
        return np.full((*size, 3), COLOUR, np.uint8)
    kind, channels = name.split("x")
    shape = size if channels[0] == "1" else (*size, int(channels[0]))
    dtype = np.dtype(f"{kind[0]}{int(kind[1:]) // 8}")
    if dtype.kind == "f":
        return rng.random(shape, dtype=dtype) * 20 + 0.01
    return rng.integers(0, min(np.iinfo(dtype).max, 30000), shape, dtype=dtype, endpoint=True)


@dataclass(frozen=True)
class Form:
    """How the images of a case are changed. The default changes nothing."""

    kind: str | None = None  # the type and channels of every image, such as `u16x4`
    is_view: bool = False  # at an odd offset in a larger image
    is_sparse: bool = False  # the mask selects one patch, a hundredth of the image
    batch: int = 0


AS_WRITTEN = Form()


class Inputs:
    """Makes each image when it is first named."""

    def __init__(self, size: Size, wrap: Callable[[Any], Any], form: Form = AS_WRITTEN) -> None:
        self.size, self.wrap, self.form = size, wrap, form
        self.arrays: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        form, (rows, cols), kind = self.form, self.size, re.match(r"[uif]\d+x\d|unit", name)
        array = _array(form.kind + name[kind.end() :] if kind and form.kind else name, self.size)
        if name == "mask" and form.is_sparse:
            array = np.zeros_like(array)
            array[rows // 3 : rows // 3 + rows // 10, cols // 2 : cols // 2 + cols // 10] = 255
        if form.batch and (kind or name == "mask"):
            array = np.stack([np.atleast_3d(array)] * form.batch)
        self.arrays[name] = array
        if form.is_view and kind:
            parent = self.wrap(np.pad(array, [(1, 2), (1, 2), (0, 0)][: array.ndim]))
            image = cropped(parent, (1, 1, cols, rows))
        else:
            image = self.wrap(array.copy())
        setattr(self, name, image)
        return image


def cropped(image: Any, rectangle: tuple[int, int, int, int]) -> Any:
    x, y, width, height = rectangle
    return cv2.UMat(image, rectangle) if isinstance(image, cv2.UMat) else image[y : y + height, x : x + width]


@dataclass
class Library:
    """A module with cv2's names, its inputs, and how to wait for its results."""

    cv: Any
    inputs: Inputs
    wait: Callable[[Any], object]
    is_on_gpu: bool = False

    def work(self, call: Callable[[Any, Inputs], Any]) -> Callable[[], object]:
        """On a GPU, the calls take turns on copies of the inputs, so that none finds its own in the L2 cache."""
        cv, inputs, wait = self.cv, self.inputs, self.wait
        if not self.is_on_gpu:
            return lambda: wait(call(cv, inputs))
        copies = [Inputs(inputs.size, inputs.wrap, inputs.form)]
        wait(call(cv, copies[0]))
        read = sum(array.nbytes for array in copies[0].arrays.values())
        copies += [Inputs(inputs.size, inputs.wrap, inputs.form) for _ in range(copies_to_outgrow_l2(read) - 1)]
        for copy in copies[1:]:
            wait(call(cv, copy))
        turns = itertools.cycle(copies)
        return lambda: wait(call(cv, next(turns)))


def copies_to_outgrow_l2(size: int) -> int:
    return min(MOST_COPIES, -(-2 * GPU_L2_BYTES // size)) if size else 1


def _finish(result: Any) -> None:
    results = result if isinstance(result, tuple | list) else [result]
    pixfuse.finish(*(each for each in results if isinstance(each, pixfuse.UMat)))


def libraries(device: str, size: Size, form: Form = AS_WRITTEN) -> tuple[Library, Library]:
    """pixfuse and OpenCV: with arrays on the CPU, and with UMat on a GPU. OpenCV gets one item of a batch."""
    single = replace(form, batch=0)
    if device == "cpu":
        return Library(pixfuse, Inputs(size, np.asarray, form), id), Library(cv2, Inputs(size, np.asarray, single), id)
    if not cv2.ocl.haveOpenCL() or not cv2.ocl.useOpenCL():
        raise SystemExit("OpenCV finds no OpenCL device, so its UMat would run on the CPU")
    ours = Library(pixfuse, Inputs(size, lambda array: pixfuse.UMat(array, device=device), form), _finish, True)
    return ours, Library(cv2, Inputs(size, cv2.UMat, single), lambda _: cv2.ocl.finish(), True)


class DisagreementError(Exception):
    """A result is not that of the peer."""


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
    is_equal = got.shape == want.shape and np.array_equal(got, want, equal_nan=True)
    if not is_equal and (got.shape != want.shape or not np.abs(got.astype(np.float64) - want).max() <= allowed):
        raise DisagreementError(f"{name}: the result differs from OpenCV's")


def assert_near(name: str, got: Any, want: Any) -> None:
    """For peers that round, or treat edges, in their own way: on average within a fiftieth of the range."""
    got, want = (np.asarray(x.get() if hasattr(x, "get") else x).reshape(len(want), -1) for x in (got, want))
    step = max(1, len(want) // 200)
    got, want = (x[::step].astype(np.float64) for x in (got, want))
    if got.shape != want.shape or not np.abs(got - want).mean() / np.ptp(want) <= 0.02:
        raise DisagreementError(f"{name}: the result is far from OpenCV's")


def smooth_inputs() -> Inputs:
    """Small images without noise, on which a peer's own idea of a pixel's position changes little."""

    def smoothed(array: Any) -> Any:
        return cv2.resize(array[:6, :8], array.shape[1::-1])

    return Inputs((480, 640), smoothed)
