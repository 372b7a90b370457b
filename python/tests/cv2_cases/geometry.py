"""Resizing and warps."""

import numpy as np

import pixfuse as pf

from .trial import BORDERS, FILTERED, Trial, case, level_or, one, size

WARP_METHODS = [pf.INTER_NEAREST, pf.INTER_LINEAR, pf.INTER_LINEAR, pf.INTER_CUBIC, pf.INTER_AREA, pf.INTER_LANCZOS4]

# The magnitudes of the taps of a pixel add up to at most this, squared.
SUM_OF_TAPS = {pf.INTER_CUBIC: 1.375, pf.INTER_LANCZOS4: 1.72}


def of_taps(a, method):
    is_copied = method in (pf.INTER_NEAREST, pf.INTER_NEAREST_EXACT)
    return 0 if is_copied else level_or(1e-6 * size(a).max() * SUM_OF_TAPS.get(method, 1) ** 2)


@case("resize")
def _(d, name):
    a, method = one(d, FILTERED, low=-255, high=255), d.whole(0, 6)
    options = {"interpolation": method, "tolerance": of_taps(a, method)}
    if method == pf.INTER_NEAREST_EXACT:
        # With odd sides no centre falls between two pixels, where either may be taken.
        return Trial(a[: (len(a) - 1) | 1, : (a.shape[1] - 1) | 1], (d.whole(1, 90), d.whole(1, 40)), **options)
    # cv2 holds source positions in f32, so floats only meet their tolerance where those are exact.
    if a.dtype.kind == "f" or d.chance(0.3):
        factors = [0.5, 0.25] * (min(a.shape[:2]) > 4) + [0.8, 2, 4]
        return Trial(a, d.pick([None, (0, 0)]), fx=d.pick(factors), fy=d.pick([*factors, 1]), **options)
    return Trial(a, (d.whole(1, 90), d.whole(1, 40)), **options)


def warp_border(d):
    mode = d.pick([*BORDERS, pf.BORDER_WRAP])
    return {"borderMode": mode} | ({"borderValue": d.scalar(0, 200, whole=True)} if d.chance() else {})


def on_grid(positions, method):
    """Multiples of 1/32, to which cv2 rounds positions for some types and methods. For the nearest pixel, no ties."""
    return np.rint(positions * 32) / 32 + (method == pf.INTER_NEAREST) / 128


@case("warpAffine", "warpPerspective")
def _(d, name):
    dsize, is_affine = (d.whole(1, 90), d.whole(1, 40)), name == "warpAffine"
    m = np.eye(3) + d.image((3, 3), np.float64, -1, 1) * [[0.3, 0.3, 6], [0.3, 0.3, 6], [0, 0, 0]]
    if d.chance():
        a, method = one(d, FILTERED, low=-255, high=255), d.pick(WARP_METHODS)
        m[:2, :2], m[:2, 2] = on_grid(m[:2, :2], None), on_grid(m[:2, 2], method)
        flags, tolerance = method | pf.WARP_INVERSE_MAP, of_taps(np.append(a, 200), method)
        m *= 1 if is_affine else 2
    else:
        a, method = one(d, [np.uint8, np.uint16, np.float32], (1, 3, 4), low=0, high=255), d.pick(WARP_METHODS[1:4])
        m[2, :2] = 0 if is_affine else (d.real(-1e-3, 1e-3), d.real(-1e-3, 1e-3))
        # Each of the two positions, below 256, is a few f32 steps off, on a slope of up to 400 levels a pixel.
        flags, tolerance = method | d.pick([0, pf.WARP_INVERSE_MAP]), level_or(2 * 4 * 2.0**-16 * 400)
    border = warp_border(d)
    if method == pf.INTER_CUBIC and border["borderMode"] not in (pf.BORDER_CONSTANT, pf.BORDER_REPLICATE):
        # Here cv2 repeats the image only once on each side, so it has to be large.
        a = np.resize(a, (100, 150, *a.shape[2:]))
    return Trial(a, m[:2] if is_affine else m, dsize, flags=flags, **border, tolerance=tolerance)


@case("remap")
def _(d, name):
    a, method, shape = one(d, FILTERED, low=-255, high=255), d.pick(WARP_METHODS), d.shape([1])
    x, y = (on_grid(d.image(shape, np.float32, -9, side + 9), method) for side in a.shape[1::-1])
    fractions = np.uint16(y % 1 * 32) * 32 + np.uint16(x % 1 * 32)
    whole = np.int16(np.floor(np.dstack([x, y])))
    maps = d.pick([(x, y), (x, y), (np.dstack([x, y]), None), (whole, None if method == 0 else fractions)])
    return Trial(a, *maps, method, **warp_border(d), tolerance=of_taps(np.append(a, 200), method))


def of_largest(want):
    return 1e-9 * np.abs(want).max()


@case("getRotationMatrix2D")
def _(d, name):
    centre = d.real(-50, 900), d.real(-50, 900)
    return Trial(centre, d.real(-400, 400), d.real(0.1, 3), tolerance=of_largest, takes_dst=False)


@case("getAffineTransform", "getPerspectiveTransform")
def _(d, name):
    corners = np.array([(0, 0), (300, 0), (300, 200), (0, 200)])[: 3 if name == "getAffineTransform" else 4]
    # Whole numbers, since cv2 multiplies them in f32.
    source, target = (np.float32(corners + d.image(corners.shape, np.int8, -40, 40)) for _ in range(2))
    return Trial(source, target, tolerance=of_largest, takes_dst=False)
