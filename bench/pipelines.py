"""Whole pipelines: under `fuse` against OpenCV on arrays, or on UMats against OpenCV's with the frames on the GPU."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from everyday import PIPELINES, frames
from inputs import Size, libraries
from timing import Row, against_best

import pixfuse

# A step that is one level off is amplified by sharpening, or tips a pixel over a threshold. The tests are stricter,
# step by step.
CLOSE_LEVELS = 4
MOST_SHARE_APART = 1e-3


def _assert_close(name: str, got: Any, want: Any) -> None:
    for ours, theirs in zip(*(each if isinstance(each, tuple) else [each] for each in (got, want)), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        # Model input is in deviations, of about 57 levels each.
        allowed = 1e-4 * abs(theirs) if theirs.ndim == 0 else CLOSE_LEVELS / (57 if theirs.dtype.kind == "f" else 1)
        if (
            ours.shape != theirs.shape
            or np.mean(~(abs(ours.astype(np.float32) - theirs) <= allowed)) > MOST_SHARE_APART
        ):
            raise SystemExit(f"{name}: the result differs from OpenCV's")


def rows(device: str, size: Size, seconds: float, only: str) -> list[Row]:
    (ours, theirs), arrays = libraries(device, size), frames(size)
    our_frames, their_frames = ([side.inputs.wrap(array) for array in arrays] for side in (ours, theirs))

    def row(pipeline: Callable[..., Any]) -> Row:
        name, run = pipeline.__name__, pixfuse.fuse(pipeline) if device == "cpu" else pipeline
        _assert_close(name, run(pixfuse, *our_frames), pipeline(cv2, *arrays))
        peer = {"OpenCV" if device == "cpu" else "UMat": theirs.work(lambda cv, _: pipeline(cv, *their_frames))}
        return against_best(name, ours.work(lambda cv, _: run(cv, *our_frames)), peer, seconds)

    return [row(pipeline) for pipeline in PIPELINES if any(part in pipeline.__name__ for part in only.split(","))]
