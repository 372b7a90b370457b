"""Colour spaces, thresholds and running averages."""

import numpy as np

import pixfuse as pf
from support import FLOATS

from .trial import Trial, case, of_terms, one, size

CONVERSIONS = {code: name[6:] for name, code in sorted(vars(pf).items(), reverse=True) if name.startswith("COLOR_")}

# In float32. cv2 interpolates Lab in a coarse table, which is farthest off in dark colours, and goes back by splines.
FLOAT_TOLERANCES = {
    "2HSV": (0.01, 1e-5, 1e-6),
    "2HLS": (0.01, 1e-6, 1e-5),
    "2LAB": (0.22, 0.68, 0.53),
    "LAB2": 1e-4,
}


def conversion(d, code):
    """A trial of one code, in a type that it takes."""
    name = CONVERSIONS[code].upper()
    if pf.COLOR_YUV2RGB_NV12 <= code <= pf.COLOR_YUV2GRAY_420:
        return Trial(d.image((3 * d.pick([1, 2, 5, 16]), 2 * d.pick([1, 3, 32, 65])), np.uint8), code)
    has_hue, source = "HSV" in name or "HLS" in name, name.split("2")[0]
    dtype = np.dtype(d.pick([np.uint8, np.float32] + [np.uint16] * (not has_hue and "LAB" not in name)))
    is_rgb = "RGB" in source or "BGR" in source
    a = d.image(d.shape([1] if source == "GRAY" else [3, 4] if is_rgb else [3]), dtype, *[0, 1] * (dtype.kind == "f"))
    options = {"dstCn": 4} if not is_rgb and d.chance(0.2) else {}
    if dtype.kind == "f":
        a *= {"HSV": (360, 1, 1), "HLS": (360, 1, 1), "LAB": (100, 200, 200)}.get(source, 1)
        a -= (0, 100, 100) if source == "LAB" else 0
        tolerance = next((bound for part, bound in FLOAT_TOLERANCES.items() if part in name), 1e-6)
        return Trial(a, code, **options, tolerance=np.array(tolerance))
    if source == "HSV" and "FULL" in name:
        # cv2 takes a turn of 255 here, so it is given the same hues in degrees.
        return Trial(a, code, **options, tolerance=1, call=from_full_hsv)
    # cv2 cuts bytes from HSV, and works out HLS and the tables of Lab in floats of its own.
    return Trial(a, code, **options, tolerance=int(source in ("HSV", "HLS") or "2HLS" in name or "2LAB" in name))


def from_full_hsv(cv, src, code, dst=None, **options):
    if cv is pf:
        return cv.cvtColor(src, code, dst, **options)
    return np.uint8(np.rint(255 * cv.cvtColor(np.float32(src * (360 / 256, 1 / 255, 1 / 255)), code, **options)))


@case("cvtColor")
def _(d, name):
    return conversion(d, d.pick(list(CONVERSIONS)))


@case("threshold")
def _(d, name):
    kind, method = d.whole(0, 4), d.pick([0, 0, pf.THRESH_OTSU, pf.THRESH_TRIANGLE])
    if method:
        a = one(
            d, [np.uint8] + [np.uint16] * (method == pf.THRESH_OTSU), [1], low=d.whole(0, 99), high=d.whole(99, 400)
        )
        return Trial(a, 0, d.real(0, 300), kind | method, takes_dst=False)
    a = one(d, [np.uint8, np.uint16, np.int16, *FLOATS], **d.pick([{}, {"low": -300, "high": 300}]))
    return Trial(a, d.pick([d.real(-300, 300), d.whole(-1, 256)]), d.real(-50, 300), kind, takes_dst=False)


@case("accumulateWeighted")
def _(d, name):
    a = one(d, [np.uint8, np.uint16, *FLOATS])
    average = d.image(a.shape, np.float64 if a.dtype == np.float64 else d.pick(FLOATS))
    mask = {"mask": d.image(a.shape[:2], np.uint8, 0, 2)} if d.chance(0.4) else {}
    return Trial(a, average, d.real(0, 1), **mask, tolerance=of_terms(average.dtype, size(a), average), takes_dst=False)
