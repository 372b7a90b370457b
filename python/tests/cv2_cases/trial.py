"""What the cases are made of."""

import numpy as np

import pixfuse as pf
from support import FLOATS, TUNED

CASES = {}
FILTERED = [np.uint8, np.uint16, np.int16, *FLOATS]
BORDERS = [pf.BORDER_CONSTANT, pf.BORDER_REPLICATE, pf.BORDER_REFLECT, pf.BORDER_REFLECT_101]


class Trial:
    """Arguments, and a tolerance: a number, an array, a function of cv2's result, or a list with one for each result.

    `period` compares angles. `takes_dst` lets the runner add a `dst` of its own. `call(cv, *args, **options)` stands
    in for the function of the case's name, where cv2 needs another route to the same result.
    """

    def __init__(self, *args, tolerance=0, period=None, takes_dst=True, call=None, **options):
        self.args, self.options, self.call = args, options, call
        self.tolerance, self.period, self.takes_dst = tolerance, period, takes_dst


def case(*names):
    def register(function):
        CASES.update({name: (lambda d, name=name: function(d, name)) for name in names})

    return register


def ulps(count, integers=1):
    return lambda want: count * np.spacing(np.abs(want)) if want.dtype.kind == "f" else integers


def level_or(for_floats, integers=1):
    return lambda want: for_floats if want.dtype.kind == "f" else integers


def relative(factor):
    return lambda want: factor * np.abs(want)


def size(array):
    return np.abs(array.astype(np.float64))


def maybe_mask(d, shape):
    return {"mask": d.mask(shape[:2])} if d.chance(0.4) else {}


def pair(d, dtypes=TUNED, channels=(1, 2, 3, 4), **limits):
    shape, dtype = d.shape(channels), d.pick(dtypes)
    return d.image(shape, dtype, **limits), d.image(shape, dtype, **limits)


def one(d, dtypes=TUNED, channels=(1, 2, 3, 4), **limits):
    return d.image(d.shape(channels), d.pick(dtypes), **limits)


def of_terms(dtype, *terms):
    """On the last few floats of a large array, cv2 does not fuse its multiplications and additions."""
    return 2 * np.finfo(dtype).eps * sum(map(np.abs, terms)) if dtype.kind == "f" else 0
