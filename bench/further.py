"""Five more pipelines, of the same form as those in `everyday.py` and with little else in common."""

from typing import Any

import numpy as np

POSTER = (np.arange(256) // 32 * 36).astype(np.uint8)
TILT = np.array([[1.1, 0.15, -60], [-0.15, 1.1, 40]])
JITTER = np.array([[0.9, 0.1, 0, 4], [0, 1.05, 0, -6], [0.05, 0, 1.1, 0]])


def thumbnail(cv: Any, a: Any, b: Any) -> Any:
    """A quarter of the size, sharpened."""
    small = cv.resize(a, None, fx=0.25, fy=0.25, interpolation=cv.INTER_AREA)
    return cv.addWeighted(small, 1.5, cv.GaussianBlur(small, (0, 0), 1), -0.5, 0)


def tone_map(cv: Any, a: Any, b: Any) -> Any:
    """Merges two exposures in floats, and compresses the highlights."""
    light = cv.addWeighted(a, 1 / 64, b, 1 / 255, 0, dtype=cv.CV_32F)
    return cv.convertScaleAbs(cv.divide(light, cv.add(light, (1.0, 1.0, 1.0, 0.0))), alpha=255)


def cartoon(cv: Any, a: Any, b: Any) -> Any:
    """Flat colours inside dark outlines."""
    edges = cv.convertScaleAbs(cv.Laplacian(cv.medianBlur(cv.cvtColor(a, cv.COLOR_BGR2GRAY), 5), cv.CV_16S, ksize=3))
    _, inside = cv.threshold(edges, 24, 255, cv.THRESH_BINARY_INV)
    flat = cv.LUT(cv.blur(a, (9, 9)), POSTER)
    return cv.bitwise_and(flat, cv.cvtColor(cv.erode(inside, None), cv.COLOR_GRAY2BGR))


def augment(cv: Any, a: Any, b: Any) -> Any:
    """A training sample: two frames mixed, tilted, mirrored and recoloured."""
    mixed = cv.warpAffine(cv.addWeighted(a, 0.8, b, 0.2, 0), TILT, (512, 512), borderMode=cv.BORDER_REFLECT_101)
    return cv.transform(cv.flip(mixed, 1), JITTER)


def similarity(cv: Any, a: Any, b: Any) -> Any:
    """The mean of SSIM's contrast and structure term over 7x7 windows."""
    x, y = (cv.multiply(cv.cvtColor(frame, cv.COLOR_BGR2GRAY), 1 / 255, dtype=cv.CV_32F) for frame in (a, b))
    mean_x, mean_y = cv.blur(x, (7, 7)), cv.blur(y, (7, 7))
    shared = cv.subtract(cv.blur(cv.multiply(x, y), (7, 7)), cv.multiply(mean_x, mean_y))
    squares = cv.blur(cv.add(cv.multiply(x, x), cv.multiply(y, y)), (7, 7))
    spread = cv.subtract(squares, cv.add(cv.multiply(mean_x, mean_x), cv.multiply(mean_y, mean_y)))
    return cv.mean(cv.divide(cv.add(shared, 4.5e-4), cv.add(spread, 9e-4), scale=2))[0]


PIPELINES = [thumbnail, tone_map, cartoon, augment, similarity]
