"""Finds what moves in a stream of NV12 frames, against a background that adapts.

python examples/video_frames.py [--device cuda]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import pixfuse as cv2

WIDTH, HEIGHT = 640, 360
FRAMES, BOX = 8, 40
SPECK = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def camera() -> Iterator[Any]:
    """A noisy scene that a bright box enters on the second frame. As a decoder does, it reuses one buffer."""
    rng, frame = np.random.default_rng(0), np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
    for index in range(FRAMES):
        frame[:HEIGHT] = np.linspace(40, 120, WIDTH) + rng.normal(0, 4, (HEIGHT, WIDTH))
        if index > 0:
            frame[160 : 160 + BOX, 70 * index : 70 * index + BOX] = 200
        yield frame


class MotionDetector:
    def __init__(self) -> None:
        self.background: Any = None

    def step(self, nv12: Any) -> tuple[Any, int]:
        """The frame in BGR with what moves tinted red, and how many pixels that is."""
        frame = cv2.cvtColor(nv12, cv2.COLOR_YUV2BGR_NV12)
        gray = cv2.GaussianBlur(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (5, 5), 0)
        if self.background is None:
            # It outlives the call, so it stays on the device.
            self.background = gray.astype(np.float32)
        change = cv2.absdiff(gray, cv2.convertScaleAbs(self.background))
        _, moving = cv2.threshold(change, 50, 255, cv2.THRESH_BINARY)
        moving = cv2.morphologyEx(moving, cv2.MORPH_OPEN, SPECK)
        cv2.accumulateWeighted(gray, self.background, 0.05)
        cv2.add(frame, (0, 0, 120), dst=frame, mask=moving)
        return frame, cv2.countNonZero(moving)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, opencl or cuda")
    step = cv2.fuse(MotionDetector().step, device=parser.parse_args().device)
    for index, nv12 in enumerate(camera()):
        _, moving = step(nv12)
        print(f"frame {index}: {moving} pixels move")


if __name__ == "__main__":
    main()
