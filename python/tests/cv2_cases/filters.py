"""Linear and rank filters."""

import numpy as np

import pixfuse as pf
from support import FLOATS

from .trial import BORDERS, Trial, case, one, size


@case("GaussianBlur")
def _(d, name):
    a = one(d, [np.uint8, np.uint16, np.int16, *FLOATS])
    sizes, sigma = d.pick([((3, 3), 0), ((5, 7), 0), ((9, 3), d.real(0.5, 3)), ((0, 0), d.real(0.5, 2))])
    tolerance = {"u": 0, "i": 1, "f": 1e-6 * size(a).max()}[a.dtype.kind]
    return Trial(a, sizes, sigma, borderType=d.pick(BORDERS), tolerance=tolerance)


@case("bilateralFilter")
def _(d, name):
    a = one(d, [np.uint8, np.float32], (1, 3), low=0, high=255)
    border, tolerance = d.pick([*BORDERS, pf.BORDER_WRAP]), 1 if a.dtype == np.uint8 else 2e-5 * 255
    return Trial(a, d.pick([0, 3, 5, 9]), d.real(20, 80), d.real(1, 3), borderType=border, tolerance=tolerance)
