"""Linear and rank filters."""

import numpy as np

import pixfuse as pf
from support import DEPTHS, FLOATS

from .trial import BORDERS, FILTERED, Trial, case, level_or, one, relative, size


def border(d):
    return d.pick(BORDERS) | d.pick([0, 0, pf.BORDER_ISOLATED])


def anchor(d, width, height):
    return {"anchor": (d.whole(-1, width - 1), d.whole(-1, height - 1))} if d.chance(0.4) else {}


def ddepth(d, a):
    """One of the types that cv2 can filter this one into."""
    wider = [np.int16] * (a.dtype == np.uint8) + [np.float32] * (a.dtype.kind != "f") + [np.float64] * (a.itemsize < 4)
    return d.pick([-1, *(DEPTHS[np.dtype(dtype)] for dtype in wider)])


def of_taps(a, taps, delta=0, integers=1):
    return level_or(1e-6 * (size(a).max() * taps + abs(delta)), integers)


@case("GaussianBlur")
def _(d, name):
    a = one(d, FILTERED)
    sizes, sigma = d.pick([((3, 3), 0), ((5, 7), 0), ((9, 3), d.real(0.5, 3)), ((0, 0), d.real(0.5, 2))])
    return Trial(a, sizes, sigma, borderType=border(d), tolerance=of_taps(a, 1, integers=int(a.dtype.kind == "i")))


@case("getGaussianKernel")
def _(d, name):
    ktype = d.pick([[], [pf.CV_32F], [pf.CV_64F]])
    tolerance = relative(2e-7 if ktype == [pf.CV_32F] else 1e-13)
    return Trial(d.whole(0, 15) * 2 + 1, d.pick([0, -1, d.real(1.5, 9)]), *ktype, tolerance=tolerance, takes_dst=False)


@case("blur", "boxFilter")
def _(d, name):
    a = one(d, FILTERED) if d.chance(0.9) else one(d, [np.int32], low=-(10**5), high=10**5)
    width, height = (d.pick([1, 2, 3, 3, 4, 5, 7, 15, 31, 70]) for _ in range(2))
    options = {"borderType": d.pick(BORDERS), **anchor(d, width, height)}
    if a.dtype == np.uint8 and width * height == 2:
        # cv2's mean of two bytes can wrap from 256 to 0.
        a = np.minimum(a, 253)
    is_exact = a.dtype == np.uint8 and width * height % 2 == 1 and width * height < 2500
    if name == "blur":
        return Trial(a, (width, height), **options, tolerance=of_taps(a, 1, integers=int(not is_exact)))
    depth, normalize = -1 if a.dtype == np.int32 else ddepth(d, a), d.chance()
    tolerance = of_taps(a, 1) if normalize else of_taps(a, width * height, integers=0)
    return Trial(a, depth, (width, height), normalize=normalize, **options, tolerance=tolerance)


def taps(d, shape):
    """Fractions that add up to about 1, or small whole numbers."""
    if d.chance(0.3):
        return d.image(shape, np.int8, -3, 3).astype(np.float32)
    return d.image(shape, d.pick(FLOATS), -1, 3) / int(np.prod(shape))


@case("filter2D")
def _(d, name):
    # From 11x11 on, cv2 goes through a Fourier transform.
    a, kernel, delta = one(d, FILTERED), taps(d, (d.whole(1, 7), d.whole(1, 7))), d.pick([0, d.real(-20, 20)])
    options = {"delta": delta, "borderType": border(d), **anchor(d, *kernel.shape[::-1])}
    return Trial(a, ddepth(d, a), kernel, **options, tolerance=of_taps(a, size(kernel).sum(), delta))


@case("sepFilter2D")
def _(d, name):
    a, delta = one(d, FILTERED), d.pick([0, d.real(-20, 20)])
    across, down = (taps(d, d.pick([(n, 1), (1, n)])).astype(np.float32) for n in (d.whole(1, 11), d.whole(1, 11)))
    options = {"delta": delta, "borderType": border(d), **anchor(d, across.size, down.size)}
    tolerance = of_taps(a, size(across).sum() * size(down).sum(), delta)
    return Trial(a, ddepth(d, a), across, down, **options, tolerance=tolerance)


@case("Sobel", "Scharr", "Laplacian")
def _(d, name):
    a, side = one(d, FILTERED), -1 if name == "Scharr" else d.pick([1, 3, 3, 5, 7] + [-1] * (name == "Sobel"))
    scale, delta = (d.real(-1, 1), d.real(-20, 20)) if d.chance(0.4) else (1, d.pick([0, 7]))
    if a.dtype == np.int16 and (scale, delta) != (1, 0):
        # cv2 saturates some of these sums before it scales them.
        a //= 128
    if name == "Laplacian":
        orders = []
    elif side == -1:
        orders = d.pick([(1, 0), (0, 1)])
    else:
        orders = d.pick([(1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1)] + [(3, 1), (0, 4)] * (side > 3))
    options = {"scale": scale, "delta": delta, "borderType": border(d)} | ({} if name == "Scharr" else {"ksize": side})
    most_taps = 32 if side == -1 else 4 ** (max(side, 3) - 1)
    tolerance = of_taps(a, most_taps * abs(scale), delta, integers=int(scale != 1 or a.dtype != np.uint8))
    return Trial(a, ddepth(d, a), *orders, **options, tolerance=tolerance)


@case("getStructuringElement")
def _(d, name):
    width, height = d.whole(1, 17), d.whole(1, 17)
    return Trial(d.whole(0, 3), (width, height), **anchor(d, width, height), takes_dst=False)


@case("erode", "dilate", "morphologyEx")
def _(d, name):
    a, op = one(d, FILTERED), [d.whole(0, 7)] * (name == "morphologyEx")
    shape = tuple(d.pick([1, 2, 3, 3, 5, 8, 15, 33]) for _ in range(2))
    ragged = d.image([min(side, 7) for side in shape], np.uint8, 0, 2)
    ragged[-1, 0] = 1
    kernel = d.pick([None, np.ones(shape, np.uint8), ragged, pf.getStructuringElement(d.whole(1, 2), shape[::-1])])
    if op == [pf.MORPH_HITMISS]:
        a, kernel = one(d, [np.uint8], [1], low=0, high=1) * 255, d.image((3, d.whole(1, 3)), np.int32, -1, 1)
    options = {"iterations": d.pick([0, 1, 1, 1, 2, 3]), **({} if kernel is None else anchor(d, *kernel.shape[::-1]))}
    options |= d.pick([{}, {"borderType": border(d)}, {"borderValue": d.scalar(0, 200, whole=True)}])
    if a.dtype.kind == "f" and kernel is not None:
        # Windows that lie wholly outside the image have a test of their own.
        x, y = options.get("anchor", (-1, -1))
        kernel[len(kernel) // 2 if y < 0 else y, kernel.shape[1] // 2 if x < 0 else x] = 1
    # A size in place of the element is a common slip, which cv2 reads as a column of two cells.
    return Trial(a, *op, (3, 3)) if d.chance(0.05) and op != [pf.MORPH_HITMISS] else Trial(a, *op, kernel, **options)


@case("medianBlur")
def _(d, name):
    side = d.pick([1, 3, 3, 5, 5, 7, 9, 21])
    return Trial(one(d, FILTERED[:4]) if side <= 5 else one(d, [np.uint8], (1, 3, 4)), side)


@case("bilateralFilter")
def _(d, name):
    a = one(d, [np.uint8, np.float32], (1, 3), low=0, high=255)
    mode, tolerance = d.pick([*BORDERS, pf.BORDER_WRAP]), 1 if a.dtype == np.uint8 else 2e-5 * 255
    return Trial(a, d.pick([0, 3, 5, 9]), d.real(20, 80), d.real(1, 3), borderType=mode, tolerance=tolerance)
