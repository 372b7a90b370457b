"""Arithmetic, math, layout, reductions and spectra."""

import numpy as np

import pixfuse as pf
from support import DEPTHS, FLOATS, SMALL, TUNED

from .trial import Trial, case, maybe_mask, of_terms, one, pair, relative, size, ulps


def broadcast(d, b):
    """One row, column or channel of `b`, unless cv2 would take that for a scalar."""
    part = d.pick([b[:1], b[:, :1], b[..., 0] if b.ndim == 3 else b])
    return part if part.size > 4 and part.shape[:2] != (1, 1) else b


# Arithmetic


@case("add", "subtract")
def _(d, name):
    (a, b), form = pair(d, [*TUNED, np.float16]), d.pick(["arrays", "scalar", "broadcast", "mixed", "channels"])
    if form == "scalar":
        operands = [a, d.scalar(whole=a.dtype in (np.int32, np.float16) or d.chance())]
        return Trial(*operands[:: d.pick([1, -1])], **maybe_mask(d, a.shape))
    if form == "broadcast":
        return Trial(a, broadcast(d, b))
    if form == "mixed":
        a = one(d, [*SMALL, np.float32])
        b = d.image(a.shape, d.pick(SMALL))
        # With an f32 operand cv2 works in f32 even for an f64 result.
        results = [*SMALL, np.float32] + [np.float64] * (a.dtype != np.float32)
        return Trial(a, b, dtype=DEPTHS[np.dtype(d.pick(results))])
    a, b = pair(d, channels=(5, 7)) if form == "channels" else (a, b)
    return Trial(a, b, **maybe_mask(d, a.shape))


@case("multiply", "divide")
def _(d, name):
    (a, b), form = pair(d), d.pick(["arrays", "scaled", "scalar", "dtype", "reciprocal"])
    if form == "scalar":
        return Trial(a, d.scalar(-3, 3), tolerance=ulps(2))
    if form == "dtype":
        return Trial(*pair(d, SMALL[:2]), dtype=d.pick([pf.CV_16S, pf.CV_32F]), tolerance=ulps(2))
    if form == "reciprocal" and name == "divide":
        return Trial(float(d.whole(-500, 500)), b, tolerance=ulps(1, integers=0))
    return Trial(a, b, scale=d.real(-2, 2) if form == "scaled" else 1)


@case("absdiff", "min", "max")
def _(d, name):
    a, b = pair(d)
    return Trial(a, d.pick([b, b, broadcast(d, b), d.scalar(0, 127, whole=True)]))


@case("addWeighted")
def _(d, name):
    (a, b), alpha, beta, gamma = pair(d), d.real(-2, 2), d.real(-2, 2), d.real(-50, 50)
    return Trial(a, alpha, b, beta, gamma, tolerance=of_terms(a.dtype, alpha * size(a), beta * size(b), gamma))


@case("scaleAdd")
def _(d, name):
    (a, b), alpha = pair(d), d.real(-2, 2)
    return Trial(a, alpha, b, tolerance=of_terms(a.dtype, alpha * size(a), b))


@case("convertScaleAbs")
def _(d, name):
    return Trial(one(d, low=-1000, high=1000), alpha=d.real(-2, 2), beta=d.real(-50, 50))


@case("compare")
def _(d, name):
    a, b = pair(d, low=-5, high=5) if d.chance() else pair(d)
    return Trial(a, d.pick([b, a.copy(), d.scalar(-5, 5, whole=True), d.scalar()]), d.whole(0, 5))


@case("inRange")
def _(d, name):
    a, b = pair(d, low=-100, high=100)
    if d.chance():
        return Trial(a, np.minimum(b, 20), np.maximum(b[::-1], 60))
    low, high = d.scalar(-90, 20, whole=True), d.scalar(30, 300, whole=True)
    if a.ndim == 3 and d.chance():
        low, high = np.array(low[: a.shape[2]]), np.array(high[: a.shape[2]])
    return Trial(a, low, high)


@case("bitwise_and", "bitwise_or", "bitwise_xor")
def _(d, name):
    a, b = pair(d)
    return Trial(a, d.scalar(whole=True) if d.chance(0.3) else b, **maybe_mask(d, a.shape))


@case("bitwise_not")
def _(d, name):
    a = one(d, [*TUNED, np.bool_])
    return Trial(a, **maybe_mask(d, a.shape))


@case("LUT")
def _(d, name):
    a = one(d, SMALL if d.chance(0.2) else SMALL[:2], (1, 2, 3, 4, 6))
    shape = d.pick([(1, 256**a.itemsize), (256**a.itemsize, 1)]) + d.pick([(), a.shape[2:]])
    return Trial(a, d.image(shape, d.pick(TUNED)))


# Math


@case("pow")
def _(d, name):
    if d.chance(0.3):
        return Trial(one(d, [*SMALL, np.int32], low=-30, high=30), d.whole(0, 3))
    if d.chance():
        return Trial(one(d, FLOATS), d.whole(-5, 5), tolerance=ulps(3))
    return Trial(one(d, [np.uint8, np.uint16, *FLOATS], low=1, high=200), d.pick([0.5, 0.45, 2.2]), tolerance=ulps(64))


@case("sqrt")
def _(d, name):
    return Trial(one(d, FLOATS, low=-10))


@case("exp", "log")
def _(d, name):
    a = one(d, FLOATS, low=-80 if name == "exp" else 0, high=80)
    return Trial(a, tolerance=ulps(4 if a.dtype == np.float32 else 6))


@case("magnitude")
def _(d, name):
    return Trial(*pair(d, FLOATS), tolerance=ulps(3), takes_dst=False)


@case("phase", "cartToPolar")
def _(d, name):
    degrees = d.chance()
    turn = 360 if degrees else 2 * np.pi
    angle = 2e-4 * turn / (2 * np.pi)
    tolerance, period = (angle, turn) if name == "phase" else ([relative(3e-7), angle], [None, turn])
    return Trial(*pair(d, FLOATS), angleInDegrees=degrees, tolerance=tolerance, period=period, takes_dst=False)


@case("polarToCart")
def _(d, name):
    degrees, lengths = d.chance(), one(d, FLOATS, low=0)
    angles = d.image(lengths.shape, lengths.dtype, 0, 360 if degrees else 6.28)
    lengths, tolerance = (None, 1e-6) if d.chance(0.2) else (lengths, 1e-6 * lengths)
    return Trial(lengths, angles, angleInDegrees=degrees, tolerance=tolerance, takes_dst=False)


@case("patchNaNs")
def _(d, name):
    a = one(d, FLOATS)
    return Trial(np.where(a > 100, np.nan, a), d.real(-5, 5), takes_dst=False)


@case("transform")
def _(d, name):
    a = one(d, [*SMALL, *FLOATS], low=-255, high=255)
    channels = a.shape[2] if a.ndim == 3 else 1
    m = d.image((d.whole(1, 4), channels + d.whole(0, 1)), np.float64, -1, 1)
    return Trial(a, m, tolerance=1e-6 * 255 * size(m).sum(1).max() if a.dtype.kind == "f" else 1)


# Layout


@case("copyTo")
def _(d, name):
    a = one(d)
    return Trial(a, d.pick([None, d.mask(a.shape[:2]), d.mask(a.shape)]))


@case("setIdentity")
def _(d, name):
    return Trial(one(d), *d.pick([[], [d.scalar()]]), takes_dst=False)


@case("copyMakeBorder")
def _(d, name):
    widths = [d.pick([0, 1, 3, 20]) for _ in range(4)]
    return Trial(one(d), *widths, d.whole(0, 4) | d.pick([0, pf.BORDER_ISOLATED]), value=d.scalar())


@case("flip", "rotate")
def _(d, name):
    return Trial(one(d), d.whole(-1, 1) if name == "flip" else d.whole(0, 2))


@case("transpose")
def _(d, name):
    return Trial(one(d))


@case("split")
def _(d, name):
    return Trial(one(d, channels=(1, 2, 3, 4, 6)), takes_dst=False)


@case("merge", "hconcat", "vconcat")
def _(d, name):
    axis, dtype, shape = {"vconcat": 0, "hconcat": 1, "merge": 2}[name], d.pick(TUNED), (*d.shape([1]), d.whole(1, 4))
    shapes = [(*shape[:axis], d.pick([1, 1, 2, 5]), *shape[axis + 1 :]) for _ in range(d.whole(1, 4))]
    return Trial([d.image(shape, dtype) for shape in shapes])


@case("mixChannels")
def _(d, name):
    shape, dtype = d.shape([1]), d.pick(TUNED)
    sources, targets = ([d.image((*shape, channels), dtype) for channels in counts] for counts in ([3, 2], [2, 4]))
    pairs = [(d.whole(-1, 4), int(to)) for to in d.rng.permutation(6)[: d.whole(1, 6)]]
    return Trial(sources, targets, [channel for both in pairs for channel in both], takes_dst=False)


@case("extractChannel", "insertChannel")
def _(d, name):
    a = one(d, channels=(2, 3, 4, 6))
    channel = d.whole(0, a.shape[2] - 1)
    if name == "extractChannel":
        return Trial(a, channel)
    return Trial(d.image(a.shape[:2], a.dtype), a, channel, takes_dst=False)


@case("repeat")
def _(d, name):
    return Trial(one(d), d.whole(1, 3), d.whole(1, 3))


# Reductions


def coarse(a):
    """cv2 takes some sums and differences of f32 in f32. On multiples of 1/8 those are exact."""
    return np.rint(a * 8) / 8 if a.dtype == np.float32 else a


@case("sumElems", "mean")
def _(d, name):
    a = one(d) if name == "sumElems" else coarse(one(d))
    if name == "sumElems":
        return Trial(a, tolerance=1e-12 * size(a).sum() * (a.dtype.kind == "f"), takes_dst=False)
    return Trial(a, **maybe_mask(d, a.shape), tolerance=1e-12 * size(a).mean(), takes_dst=False)


@case("meanStdDev")
def _(d, name):
    a = one(d)
    # One selected pixel has a deviation of 0, where cv2's cancellation leaves more than any relative tolerance.
    mask = {"mask": d.image(a.shape[:2], np.uint8, 0, 3)} if d.chance() else {}
    return Trial(a, **mask, tolerance=relative(1e-9), takes_dst=False)


def wide_under(mask, a):
    """Under a mask, cv2's norms add up some float32 terms in float32."""
    return a.astype(np.float64) if mask and a.dtype == np.float32 else a


@case("norm")
def _(d, name):
    a, b = map(coarse, pair(d))
    # cv2's sum of squares wraps where two int16 neighbours are both -32768, and at the least int32.
    a, b = (np.maximum(x, -np.iinfo(x.dtype).max) if x.dtype in (np.int16, np.int32) else x for x in (a, b))
    kinds = [pf.NORM_INF, pf.NORM_L1, pf.NORM_L2, pf.NORM_L2SQR]
    kind = d.pick(kinds + [pf.NORM_HAMMING, pf.NORM_HAMMING2] * (a.dtype == np.uint8 and a.ndim == 2))
    # In a Hamming norm cv2 takes the mask's bits one by one.
    mask = [np.uint8(each != 0) * 255 if kind not in kinds else each for each in maybe_mask(d, a.shape).values()]
    a, b = (wide_under(mask, x) for x in (a, b))
    args = d.pick([(a,), (a, b), (a, kind, *mask), (a, b, kind, *mask), (a, b, d.pick(kinds) | pf.NORM_RELATIVE)])
    return Trial(*args, tolerance=relative(1e-9), takes_dst=False)


@case("PSNR")
def _(d, name):
    a, b = map(coarse, pair(d))
    return Trial(a, d.pick([b, b, a]), *d.pick([[], [1000.0]]), tolerance=relative(1e-9), takes_dst=False)


@case("countNonZero")
def _(d, name):
    a = one(d, channels=[1])
    return Trial(a * (d.rng.random(a.shape) < 0.5), takes_dst=False)


@case("minMaxLoc")
def _(d, name):
    a = one(d, channels=[1], **d.pick([{}, {"low": -3, "high": 3}]))
    return Trial(a, **maybe_mask(d, a.shape), takes_dst=False)


@case("reduce")
def _(d, name):
    a, dim, kind = one(d, low=-100, high=100), d.whole(0, 1), d.whole(0, 4)
    if kind in (pf.REDUCE_MAX, pf.REDUCE_MIN):
        return Trial(a, dim, kind)
    dtype = d.pick([np.int32] * (a.itemsize == 1) + [np.float32] * (a.dtype not in (np.int32, np.float64)) + [float])
    terms = size(a) ** (2 if kind == pf.REDUCE_SUM2 else 1)
    bound = 0 if dtype is np.int32 else a.shape[dim] * np.finfo(dtype).eps * terms.sum(dim, keepdims=True)
    return Trial(a, dim, kind, dtype=DEPTHS[np.dtype(dtype)], tolerance=bound)


@case("normalize")
def _(d, name):
    a, kind = one(d, channels=[1], low=-200, high=200), d.pick([pf.NORM_MINMAX, pf.NORM_INF, pf.NORM_L1, pf.NORM_L2])
    dtype, alpha, beta = np.dtype(d.pick([np.uint8, np.int16, *FLOATS])), d.real(100, 255), d.real(0, 50)
    # As convertTo with a scale. No |scale * x| or |shift| here is above 500.
    tolerance = 2 * np.finfo(dtype).eps * 1000 if dtype.kind == "f" else 1
    mask = {"mask": d.image(a.shape, np.uint8, 0, 9)} if d.chance(0.3) else {}
    a = wide_under(mask, coarse(a))
    return Trial(a, None, alpha, beta, kind, DEPTHS[dtype], **mask, tolerance=tolerance, takes_dst=False)


# Spectra


def of_largest(want):
    return np.abs(want).max() * (1e-6 if want.dtype == np.float32 else 1e-14)


@case("dft", "idft")
def _(d, name):
    # On larger primes cv2's own error takes up the tolerance.
    a = one(d, FLOATS, (1, 2))[:97, :129]
    flags = d.pick([0, pf.DFT_SCALE]) | (d.pick([0, pf.DFT_ROWS]) if a.shape[1] > 1 else 0)
    if name == "dft" and a.ndim == 2:
        flags |= d.pick([0, pf.DFT_COMPLEX_OUTPUT])
    if name == "idft" and a.ndim == 3 and d.chance():
        spectrum = np.fft.fftn(a[..., 0].astype(np.float64), axes=[1] if flags & pf.DFT_ROWS else [0, 1])
        a, flags = np.dstack([spectrum.real, spectrum.imag]).astype(a.dtype), flags | pf.DFT_REAL_OUTPUT
    return Trial(a, flags=flags, tolerance=of_largest)


@case("mulSpectrums")
def _(d, name):
    a, b = pair(d, FLOATS, (1, 2))
    return Trial(a, b, d.pick([0, pf.DFT_ROWS]), conjB=d.chance(), tolerance=of_largest, takes_dst=False)


@case("getOptimalDFTSize")
def _(d, name):
    # From 14 million on, cv2's table lacks some sizes.
    return Trial(d.whole(-1, d.pick([10, 5000, 10**7])), takes_dst=False)
