"""Fixtures that choose where the tests run.

PIXFUSE_TEST_DEVICES  a list such as `ndarray,cpu,opencl,cuda`; by default all that are present
PIXFUSE_TEST_SAMPLES  random trials of each function on the CPU, 120 by default; a device that compiles gets a fiftieth
PIXFUSE_TEST_SEED     another set of trials
CI=true               a missing OpenCL device or cv2 fails the run instead of skipping tests
"""

import functools
import os
import zlib

import pytest

import pixfuse
from support import IS_CI, Draw, Place

CHOSEN = os.environ.get("PIXFUSE_TEST_DEVICES")
PLACES = [name.strip() for name in (CHOSEN or "ndarray,cpu,opencl,cuda").split(",")]
SAMPLES = int(os.environ.get("PIXFUSE_TEST_SAMPLES", "120"))
SEED = int(os.environ.get("PIXFUSE_TEST_SEED", "0"))


@functools.cache
def is_present(name):
    return name in ("ndarray", "cpu") or any(found.startswith(name) for found in pixfuse.devices())


def require(name):
    if not is_present(name):
        is_needed = CHOSEN or (IS_CI and name == "opencl")
        (pytest.fail if is_needed else pytest.skip)(f"there is no {name} device")
    return Place(name)


@pytest.fixture(params=PLACES)
def place(request):
    """Plain arrays, and UMats on each device."""
    return require(request.param)


@pytest.fixture(params=[name for name in PLACES if name != "ndarray"])
def device(request):
    """UMats on each device."""
    return require(request.param)


@pytest.fixture
def cuda():
    return require("cuda") if "cuda" in PLACES else pytest.skip("cuda was not chosen")


@pytest.fixture(scope="session")
def cv2():
    return __import__("cv2") if IS_CI else pytest.importorskip("cv2")


@pytest.fixture
def trials(request):
    """`trials(place)` gives a seeded `Draw` for each trial: few where each one may compile a kernel."""

    def draws(place):
        count = max(1, SAMPLES // 50) if place.compiles else SAMPLES
        return [Draw([SEED, zlib.crc32(request.node.name.encode()), trial]) for trial in range(count)]

    return draws
