"""Whole pipelines: under `fuse` against OpenCV on arrays, or on UMats against OpenCV's with the frames on the GPU."""

import itertools
from collections.abc import Callable
from typing import Any

import cpu_peers
import cv2
import everyday
import further
import numpy as np
from inputs import DisagreementError, Size, copies_to_outgrow_l2, libraries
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
            raise DisagreementError(f"{name}: the result differs from OpenCV's")


def rows(device: str, size: Size, seconds: float, only: str) -> list[Row]:
    (ours, theirs), arrays = libraries(device, size), everyday.frames(size)
    copies = 1 if device == "cpu" else copies_to_outgrow_l2(arrays[0].nbytes)
    our_frames, their_frames = (
        itertools.cycle([[side.inputs.wrap(array) for array in arrays] for _ in range(copies)])
        for side in (ours, theirs)
    )

    def row(pipeline: Callable[..., Any]) -> Row:
        name, run = pipeline.__name__, pixfuse.fuse(pipeline) if device == "cpu" else pipeline
        want = pipeline(cv2, *arrays)
        _assert_close(name, run(pixfuse, *next(our_frames)), want)
        peers = {"OpenCV" if device == "cpu" else "UMat": theirs.work(lambda cv, _: pipeline(cv, *next(their_frames)))}
        if device == "cpu":
            peers |= cpu_peers.vips(name, arrays, want[0] if isinstance(want, tuple) else want)
        return against_best(name, ours.work(lambda cv, _: run(cv, *next(our_frames))), peers, seconds)

    pipelines = [*everyday.PIPELINES, *further.PIPELINES]
    return [row(pipeline) for pipeline in pipelines if any(part in pipeline.__name__ for part in only.split(","))]
