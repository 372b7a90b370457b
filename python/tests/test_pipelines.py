"""The benchmark's six pipelines: each step against cv2, and fused against unfused."""

import numpy as np
import pytest
from everyday import PIPELINES, frames

import pixfuse
from support import compare, counted, describe, get, near, same, with_arrays

FRAMES = frames((135, 240))
pytestmark = pytest.mark.parametrize("pipeline", PIPELINES)

# The steps that may differ from cv2 on these types, as in cv2_cases. All others are exact.
TOLERANCES = {
    "resize": 1,
    "bilateralFilter": 1,
    "normalize": 1,
    "magnitude": lambda want: 3 * np.spacing(want),
    # cv2 takes a part of these sums in float32.
    "mean": lambda want: 1e-6 * np.abs(want),
}

# Tables, windows and the results of reductions do cross, but all together they are smaller than any image.
GRAY_BYTES = FRAMES[0].size // 3


class Checked:
    """pixfuse, with each call repeated by cv2 on the same inputs."""

    def __init__(self, cv2):
        self.cv2, self.steps = cv2, 0

    def __getattr__(self, name):
        ours = getattr(pixfuse, name)

        def call(*args, **options):
            arrays, named = with_arrays(get, (args, options))
            if name == "multiply" and isinstance(arrays[1], tuple):
                # cv2 rounds the scalar of a float32 image first, but only from 5.1 on.
                arrays = arrays[0], tuple(np.float32(arrays[1]).tolist())
            got, want = ours(*args, **options), getattr(self.cv2, name)(*arrays, **named)
            tolerance = 1e-12 * np.abs(arrays[0]).sum() if name == "sumElems" else TOLERANCES.get(name, 0)
            compare(got, want, tolerance, None, f"step {self.steps}, {name}{describe(arrays)}:")
            self.steps += 1
            return got

        return call if callable(ours) else ours


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def step_by_step(pipeline, place, cv2):
    return listed(pipeline(Checked(cv2), *map(place, FRAMES)))


def assert_same_results(got, want):
    for ours, stepwise in zip(got, want, strict=True):
        if isinstance(stepwise, int | float):
            near(ours, stepwise, 1e-12 * abs(stepwise))
        else:
            same(ours, get(stepwise))


def test_each_step_agrees_with_cv2(pipeline, place, cv2):
    checked = Checked(cv2)
    first, *_ = listed(pipeline(checked, *map(place, FRAMES)))
    assert checked.steps >= 6 and np.ptp(get(first)) > 0


def test_umats_stay_on_their_device(pipeline, device, cv2):
    inputs = [device(frame) for frame in FRAMES]
    pixfuse.finish(*inputs)
    with counted() as cost:
        results = listed(pipeline(pixfuse, *inputs))
        pixfuse.finish(*(each for each in results if isinstance(each, pixfuse.UMat)))
    assert cost["transferred_bytes"] < GRAY_BYTES, cost
    assert_same_results(results, step_by_step(pipeline, device, cv2))


def test_fusing_changes_no_result_and_moves_only_inputs_and_results(pipeline, device, cv2):
    inputs, fused = [frame.copy() for frame in FRAMES], pixfuse.fuse(pipeline, device=device.name)
    with counted() as cost:
        results = listed(fused(pixfuse, *inputs))
    images = [each for each in results if not isinstance(each, int | float)]
    assert all(type(image) is np.ndarray for image in images)
    assert cost["transferred_bytes"] < sum(each.nbytes for each in images + inputs) + GRAY_BYTES, cost
    assert_same_results(results + inputs, step_by_step(pipeline, device, cv2) + list(FRAMES))
    with counted() as cost:
        fused(pixfuse, *inputs[::-1])
    assert cost["compiles"] == 0
