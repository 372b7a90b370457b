"""Prepares a frame for a detector, and the detector's boxes for a classifier.

python examples/model_input.py [photo] [--device cuda]
"""

import argparse
from typing import Any

import numpy as np

import pixfuse as cv2

SIDE = 640
MEAN = 123.675, 116.28, 103.53
PER_DEVIATION = 1 / 58.395, 1 / 57.12, 1 / 57.375


def normalised(bgr: Any) -> Any:
    """Float RGB with the channels before the rows, for one image or a batch."""
    centred = cv2.subtract(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), MEAN, dtype=cv2.CV_32F)
    return np.moveaxis(cv2.multiply(centred, PER_DEVIATION), -1, -3).copy()


def letterboxed(frame: Any) -> Any:
    """The frame scaled to fit a square, and centred on gray."""
    scale = SIDE / max(frame.shape[:2])
    rows, cols = (max(1, round(side * scale)) for side in frame.shape[:2])
    top, left = (SIDE - rows) // 2, (SIDE - cols) // 2
    small = cv2.resize(frame, (cols, rows))
    return cv2.copyMakeBorder(small, top, SIDE - rows - top, left, SIDE - cols - left, cv2.BORDER_CONSTANT, value=114)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="by default, a frame of noise")
    parser.add_argument("--device", default="cpu", help="cpu, opencl or cuda")
    options = parser.parse_args()
    noise = np.random.default_rng(0).integers(0, 256, (720, 1280, 3), np.uint8)
    pixels = cv2.imread(options.photo) if options.photo else noise
    if pixels is None:
        parser.error(f"cannot read {options.photo}")
    frame = cv2.UMat(pixels, device=options.device)

    rows, cols = frame.shape[:2]
    boxes = [(0, 0, cols // 2, rows // 2), (cols // 4, rows // 4, cols // 2, rows // 2), (0, 0, cols, rows)]
    tensors = {
        "detector": normalised(letterboxed(frame)),
        "classifier": normalised(cv2.cropResize(frame, boxes, (224, 224))),
    }
    for name, tensor in tensors.items():
        print(f"{name}: {tensor.dtype} {tensor.shape}\n{cv2.explain(tensor).rstrip()}")
        # `torch.from_dlpack(tensor)` would take it from here with no copy.
        cv2.finish(tensor)


if __name__ == "__main__":
    main()
