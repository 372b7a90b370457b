"""Six everyday cv2 pipelines, which the benchmark times and the tests check.

Each is `name(cv, a, b)`: `cv` is cv2 or pixfuse, and `a` and `b` are uint8 BGR frames of one size, which it only reads.
"""

from typing import Any

import numpy as np

_X = np.arange(256) / 255.0
BOX3 = np.ones((3, 3), np.uint8)
BOX15 = np.ones((15, 15), np.uint8)
DISC5 = np.array([[0, 0, 1, 0, 0], [1] * 5, [1] * 5, [1] * 5, [0, 0, 1, 0, 0]], np.uint8)
S_CURVE = np.rint(255 * (0.5 * _X**0.9 + 0.5 * _X * _X * (3 - 2 * _X))).astype(np.uint8)
INK_CURVE = np.rint(255 * np.clip((_X - 0.35) / 0.55, 0, 1) ** 1.5).astype(np.uint8)
MEAN = (123.675, 116.28, 103.53, 0.0)
INV_STD = (1 / 58.395, 1 / 57.12, 1 / 57.375, 0.0)


def motion(cv: Any, a: Any, b: Any) -> Any:
    """Security camera: mask of what moved between two frames, and its area."""
    ga = cv.GaussianBlur(cv.cvtColor(a, cv.COLOR_BGR2GRAY), (5, 5), 0)
    gb = cv.GaussianBlur(cv.cvtColor(b, cv.COLOR_BGR2GRAY), (5, 5), 0)
    _, mask = cv.threshold(cv.absdiff(ga, gb), 25, 255, cv.THRESH_BINARY)
    mask = cv.morphologyEx(mask, cv.MORPH_OPEN, BOX3)
    mask = cv.dilate(mask, None, iterations=2)
    return mask, cv.countNonZero(mask)


def chroma_key(cv: Any, a: Any, b: Any) -> Any:
    """Green screen: put a over b with a feathered matte and the green spill taken out."""
    key = cv.inRange(cv.cvtColor(a, cv.COLOR_BGR2HSV), (35, 60, 40), (85, 255, 255))
    key = cv.morphologyEx(key, cv.MORPH_CLOSE, DISC5)
    matte = cv.cvtColor(cv.GaussianBlur(key, (7, 7), 0), cv.COLOR_GRAY2BGR)
    blue, green, red = cv.split(a)
    front = cv.merge([blue, cv.min(green, cv.max(blue, red)), red])
    front = cv.multiply(front, cv.bitwise_not(matte), scale=1 / 255)
    return cv.add(front, cv.multiply(b, matte, scale=1 / 255))


def ml_preprocess(cv: Any, a: Any, b: Any) -> Any:
    """Detector input: letterbox a 16:9 frame to 640x640, RGB, normalise, three float32 planes."""
    x = cv.resize(a, (640, 360), interpolation=cv.INTER_LINEAR)
    x = cv.copyMakeBorder(x, 140, 140, 0, 0, cv.BORDER_CONSTANT, value=(114, 114, 114))
    x = cv.cvtColor(x, cv.COLOR_BGR2RGB)
    x = cv.multiply(cv.subtract(x, MEAN, dtype=cv.CV_32F), INV_STD)
    return tuple(cv.split(x))


def photo_finish(cv: Any, a: Any, b: Any) -> Any:
    """Photo: edge-keeping denoise, tone curve, 20% more saturation, unsharp mask."""
    x = cv.LUT(cv.bilateralFilter(a, 7, 30, 3), S_CURVE)
    gray = cv.cvtColor(cv.cvtColor(x, cv.COLOR_BGR2GRAY), cv.COLOR_GRAY2BGR)
    x = cv.addWeighted(x, 1.2, gray, -0.2, 0)
    return cv.addWeighted(x, 1.6, cv.GaussianBlur(x, (0, 0), 1.5), -0.6, 0)


def document(cv: Any, a: Any, b: Any) -> Any:
    """Phone scan: divide out uneven light, stretch, then Otsu. Returns gray and bilevel pages."""
    gray = cv.medianBlur(cv.cvtColor(a, cv.COLOR_BGR2GRAY), 3)
    paper = cv.blur(cv.dilate(gray, BOX15), (31, 31))
    flat = cv.normalize(cv.divide(gray, paper, scale=255), None, 0, 255, cv.NORM_MINMAX)
    page = cv.LUT(flat, INK_CURVE)
    _, bilevel = cv.threshold(page, 0, 255, cv.THRESH_BINARY | cv.THRESH_OTSU)
    return page, bilevel


def flow_stats(cv: Any, a: Any, b: Any) -> Any:
    """Gradient strength, and the five sums that give one global Lucas-Kanade shift from a to b."""
    ga, gb = cv.cvtColor(a, cv.COLOR_BGR2GRAY), cv.cvtColor(b, cv.COLOR_BGR2GRAY)
    ix = cv.Sobel(ga, cv.CV_32F, 1, 0, ksize=3, scale=1 / 8)
    iy = cv.Sobel(ga, cv.CV_32F, 0, 1, ksize=3, scale=1 / 8)
    it = cv.subtract(gb, ga, dtype=cv.CV_32F)
    mag = cv.magnitude(ix, iy)
    strong = cv.compare(mag, 4.0, cv.CMP_GT)
    pairs = (ix, ix), (ix, iy), (iy, iy), (ix, it), (iy, it)
    sums = [cv.sumElems(cv.multiply(p, q))[0] for p, q in pairs]
    return (cv.convertScaleAbs(mag, alpha=4), cv.mean(mag, mask=strong)[0], *sums)


PIPELINES = [motion, chroma_key, ml_preprocess, photo_finish, document, flow_stats]


def frames(size: tuple[int, int]) -> tuple[Any, Any]:
    """Two frames of the given rows and columns: uneven light, grain, a green screen, and a disc that moves."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[: size[0], : size[1]] / size[0]

    def frame(disc_at: float) -> Any:
        scene = np.dstack([150 + 70 * np.sin(9 * x), 110 + 60 * y, 140 + 90 * np.cos(40 * x * y)])
        scene[(y > 0.55) & (x < 0.9)] = 50, 190, 60
        scene[np.hypot(x - disc_at, y - 0.5) < 0.2] = 30, 40, 90
        return np.clip(scene + rng.normal(0, 4, scene.shape), 0, 255).astype(np.uint8)

    return frame(0.7), frame(0.8)
