"""Random inputs, and comparisons whose failures say where and why."""

import contextlib
import os
import subprocess
import sys

import numpy as np

import pixfuse

IS_CI = os.environ.get("CI") == "true"

SMALL = [np.uint8, np.int8, np.uint16, np.int16]
FLOATS = [np.float32, np.float64]
TUNED = [*SMALL, np.int32, *FLOATS]
ALL_TYPES = [*TUNED, np.bool_, np.uint32, np.int64, np.float16]
DEPTHS = {np.dtype(dtype): code for code, dtype in enumerate([*TUNED, np.float16])}


class Place:
    """Plain arrays, or UMats on one device. Calling it puts an array there."""

    def __init__(self, name):
        self.name = name
        self.is_lazy = name != "ndarray"
        self.compiles = name not in ("ndarray", "cpu")

    def __call__(self, array):
        return pixfuse.UMat(array, device=self.name) if self.is_lazy else array


def get(value):
    return value.get() if isinstance(value, pixfuse.UMat) else value


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(np.uint8)


def row(values, dtype):
    return np.array([values], dtype)


def full(value, dtype, shape=(5, 7)):
    return np.full(shape, value, dtype)


def near(got, want, tolerance=0, note=""):
    """Values within `tolerance`, which may be an array. NaN matches NaN, and infinities match exactly."""
    got, want = np.asarray(get(got)), np.asarray(want)
    assert got.shape == want.shape, f"{note} got shape {got.shape}, want {want.shape}"
    with np.errstate(all="ignore"):
        good = (got == want) | ((got != got) & (want != want))
        if np.any(tolerance):
            good |= np.abs(got.astype(np.float64) - want) <= tolerance
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        raise AssertionError(f"{note} {np.sum(~good)} of {good.size} differ; at {at} got {got[at]}, want {want[at]}")


def same(got, want, note="", tolerance=0):
    """As `near`, and of the same type."""
    assert got.dtype == want.dtype, f"{note} got {got.dtype}, want {want.dtype}"
    near(got, want, tolerance, note)


def with_arrays(change, value):
    if isinstance(value, dict):
        return {name: with_arrays(change, item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(with_arrays(change, item) for item in value)
    return change(value) if isinstance(value, np.ndarray | pixfuse.UMat) else value


def compare(got, want, tolerance, period, note):
    if isinstance(want, tuple) and not all(isinstance(item, int | float) for item in want):
        assert isinstance(got, tuple) and len(got) == len(want), note
        for position, pair in enumerate(zip(got, want, strict=True)):
            compare(*pair, *(each[position] if isinstance(each, list) else each for each in (tolerance, period)), note)
        return
    got, tolerance = get(got), tolerance(np.asarray(want)) if callable(tolerance) else tolerance
    assert type(got) is type(want), note
    if period:
        assert got.dtype == want.dtype, note
        near((got.astype(np.float64) - want + period / 2) % period, np.full(want.shape, period / 2), tolerance, note)
    else:
        same(np.asarray(got), np.asarray(want), note, tolerance)


def describe(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, dict):
        return ", ".join(f"{name}={describe(item)}" for name, item in value.items())
    return f"({', '.join(map(describe, value))})" if isinstance(value, tuple | list) else repr(value)


@contextlib.contextmanager
def counted():
    """Gives a dict that, after the block, holds what the block cost."""
    before, cost = pixfuse.counters(), {}
    yield cost
    cost.update({name: count - before[name] for name, count in pixfuse.counters().items()})


def run_python(code, **environment):
    """The output of a fresh interpreter. `os.environ` predates the changes that some OpenCL drivers make."""
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


class Draw:
    """The random choices of one trial."""

    def __init__(self, seed):
        self.seed, self.rng = seed, np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def whole(self, low, high):
        """From `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def real(self, low, high):
        return float(self.rng.uniform(low, high))

    def shape(self, channels=(1, 2, 3, 4)):
        """Awkward sizes: single rows and columns, around vector widths, and now and then enough for threads.

        Sides of 2 to 4 are left out, since cv2 takes some such arrays for scalars.
        """
        sizes = [(1, 67), (33, 1), (5, 7), (9, 16), (6, 65), (17, 31), (8, 129)]
        size = (211, 307) if self.chance(0.04) else self.pick(sizes)
        count = self.pick(channels)
        return size if count == 1 else (*size, count)

    def image(self, shape, dtype, low=None, high=None):
        """By default integers span their type, its limits included, and floats are of moderate size."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return self.rng.random(shape) < 0.5
        if dtype.kind == "f":
            return self.rng.uniform(-300 if low is None else low, 300 if high is None else high, shape).astype(dtype)
        limits = np.iinfo(dtype)
        low = limits.min if low is None else max(low, limits.min)
        high = limits.max if high is None else min(high, limits.max)
        values = self.rng.integers(low, high, shape, dtype, endpoint=True)
        special = np.array([low, high, *(min(max(value, low), high) for value in (0, 1, 2, -1))], dtype)
        return np.where(self.rng.random(shape) < 0.2, self.rng.choice(special, shape), values)

    def mask(self, shape):
        values = self.image(shape, self.pick([np.uint8, np.uint8, np.int8, np.bool_]))
        return values * (self.rng.random(shape) < self.pick([0.1, 0.6]))

    def scalar(self, low=-300, high=300, whole=False):
        """Four floats, the one form that cv2 reads alike in every function."""
        return tuple(float(self.whole(low, high)) if whole else self.real(low, high) for _ in range(4))

    def view(self, array, place):
        """The same values at `place`, often as a view into something larger."""
        kind = self.pick(["dense", "dense", "cropped", "reversed", "stepped", "transposed"])
        if kind == "dense" or array.ndim < 2:
            return place(array.copy())
        if kind == "transposed":
            return place(array.T.copy()).T
        rows, cols = array.shape[:2]
        key = {
            "cropped": np.s_[1 : rows + 1, 3 : cols + 3],
            "reversed": np.s_[rows - 1 :: -1, cols - 1 :: -1],
            "stepped": np.s_[: 2 * rows : 2, 1 : 2 * cols + 1 : 2],
        }[kind]
        parent = np.ones((2 * rows + 1, 2 * cols + 3, *array.shape[2:]), array.dtype)
        parent[key] = array
        return place(parent)[key]
