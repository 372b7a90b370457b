"""Images of over 2³¹ pixels and over 4 GiB. They need 16 GiB of memory, so they only run with PIXFUSE_TEST_HUGE=1."""

import os

import numpy as np
import pytest

import pixfuse as pf
from support import get, noise, same

pytestmark = pytest.mark.skipif(os.environ.get("PIXFUSE_TEST_HUGE") != "1", reason="PIXFUSE_TEST_HUGE is not 1")

SIDE, PATCH = 47_000, 200
PIXELS = SIDE * SIDE
END = np.s_[-PATCH // 2 :, -PATCH // 2 :]


def huge(place, *channels):
    """Flat, but for noise in the last corner; and that corner."""
    array, corner = np.full((SIDE, SIDE, *channels), 7, np.uint8), noise((PATCH, PATCH, *channels)) % 200 + 1
    array[-PATCH:, -PATCH:] = corner
    return place(array), corner


def stored(result):
    pf.finish(*[result] * isinstance(result, pf.UMat))
    return result


LOCAL = {
    "add": lambda x: pf.add(x, x),
    "LUT": lambda x: pf.LUT(x, noise((1, 256))),
    "GaussianBlur": lambda x: pf.GaussianBlur(x, (5, 5), 0),
    "blur": lambda x: pf.blur(x, (15, 15)),
    "transpose": lambda x: pf.add(pf.transpose(x), 1),
    "copyMakeBorder": lambda x: pf.copyMakeBorder(x, 1, 2, 3, 4, pf.BORDER_REFLECT),
    "resize": lambda x: pf.resize(x, None, fx=0.5, fy=0.5),
    "warpAffine": lambda x: pf.warpAffine(x, np.array([[1, 0, 2.5], [0, 1, 3]]), x.shape[1::-1]),
}


def test_local_work_reaches_the_end_of_4_gib(place):
    image, corner = huge(place, 2)
    for name, function in LOCAL.items():
        same(get(stored(function(image))[END]), function(corner)[END], name)


def test_reductions_count_past_2_to_the_31(place):
    image, corner = huge(place)
    image[-1, -2], corner[-1, -2] = 255, 255
    assert pf.countNonZero(image) == PIXELS
    assert pf.sumElems(image)[0] == 7 * (PIXELS - PATCH * PATCH) + int(corner.sum())
    assert pf.minMaxLoc(image)[1::2] == (255, (SIDE - 2, SIDE - 1))
    sevens = PIXELS - np.count_nonzero(corner != 7)
    assert get(pf.calcHist([image], [0], None, [256], [0, 256])).ravel()[7] == np.float32(sevens)
    assert get(pf.reduce(image, 0, pf.REDUCE_SUM, dtype=pf.CV_32S))[0, 0] == 7 * SIDE
    same(get(pf.equalizeHist(image)[END]), np.where(corner < 7, 0, 255).astype(np.uint8)[END])
    assert 7 < pf.threshold(image, 0, 255, pf.THRESH_OTSU)[0] < 200


def test_noise_does_not_repeat(place):
    result = stored(pf.addNoise(huge(place)[0], "Random", seed=1))
    wrapped = divmod(2**31, SIDE)
    first, later = get(result[0, :999]), get(result[wrapped[0], wrapped[1] : wrapped[1] + 999])
    assert np.mean(first == later) < 0.05 and 110 < get(result[-1, -999:]).mean() < 145
