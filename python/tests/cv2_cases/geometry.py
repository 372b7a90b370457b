"""Resizing and warps."""

import numpy as np

from support import FLOATS

from .trial import Trial, case, one, size


@case("resize")
def _(d, name):
    a = one(d, [np.uint8, np.uint16, np.int16, *FLOATS], low=-255, high=255)
    tolerance = 1e-6 * size(a).max() if a.dtype.kind == "f" else 1
    # cv2 holds source positions in f32, so floats only meet their tolerance where those are exact.
    if a.dtype.kind == "f" or d.chance(0.3):
        return Trial(a, d.pick([None, (0, 0)]), fx=d.pick([0.8, 2, 4]), fy=d.pick([0.8, 1, 2]), tolerance=tolerance)
    return Trial(a, (d.whole(1, 90), d.whole(1, 40)), tolerance=tolerance)
