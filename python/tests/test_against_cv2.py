"""The differential suite: random calls of every function, against the real cv2."""

import inspect
import re

import numpy as np
import pytest

import pixfuse
from cv2_cases import CASES
from cv2_cases.color import CONVERSIONS, conversion
from support import Place, compare, describe, noise, same, with_arrays

# What other files test, since cv2 lacks it or its values cannot be compared.
TESTED_ELSEWHERE = {"randn", "randu", "setRNGSeed", "imread", "imwrite", "imdecode", "imencode"}
TESTED_ELSEWHERE |= {"setNumThreads", "getNumThreads"}


def run_trial(name, trial, draw, place, cv2):
    call = trial.call or (lambda cv, *args, **options: getattr(cv, name)(*args, **options))

    def theirs():
        return call(cv2, *with_arrays(np.copy, trial.args), **with_arrays(np.copy, trial.options))

    want = theirs()
    if trial.takes_dst and draw.chance(0.3):
        trial.options["dst"] = draw.image(want.shape, want.dtype)
        want = theirs()
    args, options = with_arrays(lambda array: draw.view(array, place), (trial.args, trial.options))
    got = call(pixfuse, *args, **options)
    note = f"seed {draw.seed}: {name}{describe(trial.args)} {describe(trial.options)}:"
    assert options.get("dst", got) is got, note
    if isinstance(want, np.ndarray):
        # Kernels and matrices are always arrays.
        assert isinstance(got, pixfuse.UMat) == (place.is_lazy and not name.startswith("get")), note
    compare(got, want, trial.tolerance, trial.period, note)


@pytest.mark.parametrize("name", CASES)
def test_function(name, place, trials, cv2):
    for draw in trials(place):
        run_trial(name, CASES[name](draw), draw, place, cv2)


@pytest.mark.parametrize("code", CONVERSIONS, ids=CONVERSIONS.get)
def test_every_colour_conversion(code, trials, cv2):
    arrays = Place("ndarray")
    for draw in trials(arrays)[::6]:
        run_trial("cvtColor", conversion(draw, code), draw, arrays, cv2)


WRAPPED = {
    "GaussianBlur": ((7, 5), 0),
    "blur": ((31, 3),),
    "boxFilter": (-1, (3, 5)),
    "filter2D": (-1, np.float32([[0, -1, 2], [1, 0, 0], [0, 0, -1]])),
    "sepFilter2D": (pixfuse.CV_16S, np.float32([1, 2, 0, -1, 3]), np.float32([2, 1, -4])),
    "Sobel": (pixfuse.CV_16S, 1, 1),
    "Scharr": (pixfuse.CV_16S, 0, 1),
    "Laplacian": (pixfuse.CV_16S,),
    "erode": (np.ones((4, 9), np.uint8),),
    "dilate": (np.eye(5, dtype=np.uint8),),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapped_border_is_like_a_tiled_image(name, place, cv2):
    """cv2 refuses `BORDER_WRAP` in most filters."""
    a = noise((11, 19, 3))
    want = getattr(cv2, name)(np.tile(a, (3, 3, 1)), *WRAPPED[name])[11:22, 19:38]
    same(getattr(pixfuse, name)(place(a), *WRAPPED[name], borderType=pixfuse.BORDER_WRAP), want)


@pytest.mark.parametrize(
    "method", [pixfuse.INTER_NEAREST, pixfuse.INTER_LINEAR, pixfuse.INTER_CUBIC, pixfuse.INTER_LANCZOS4]
)
def test_a_transparent_border_shows_dst(method, place, cv2):
    # cv2's cubic warp takes one pixel of `dst` for a run of several, so there it has to be flat.
    a, backdrop = noise((11, 19, 3)), noise((30, 40, 3), 1) * (method != pixfuse.INTER_CUBIC) | 64
    m = np.array([[1, 0.125, -7 - 9 / 32], [-0.25, 1, -5 - 1 / 32]])
    options = {"flags": method | pixfuse.WARP_INVERSE_MAP, "borderMode": pixfuse.BORDER_TRANSPARENT}
    dst = place(backdrop.copy())
    assert pixfuse.warpAffine(place(a), m, (40, 30), dst, **options) is dst
    same(dst, cv2.warpAffine(a, m, (40, 30), backdrop, **options), tolerance=int(method != pixfuse.INTER_NEAREST))


@pytest.mark.parametrize("code", [pixfuse.COLOR_BGR2RGB, pixfuse.COLOR_BGR2BGRA, pixfuse.COLOR_BGRA2BGR])
def test_reordering_takes_a_gray_image(code, place, cv2):
    same(pixfuse.cvtColor(place(noise((5, 7))), code), cv2.cvtColor(noise((5, 7)), code))


def test_a_relative_map(place, cv2):
    a, offsets = noise((11, 19, 3)), noise((9, 23, 2), 1).astype(np.float32) / 32 - 4
    flags = pixfuse.INTER_LINEAR | pixfuse.WARP_RELATIVE_MAP
    same(pixfuse.remap(place(a), place(offsets), None, flags), cv2.remap(a, offsets, None, flags), tolerance=1)


def test_nearest_exact_by_factors(place, cv2):
    a, options = noise((17, 31)), {"fx": 0.25, "fy": 0.6, "interpolation": pixfuse.INTER_NEAREST_EXACT}
    same(pixfuse.resize(place(a), None, **options), cv2.resize(a, None, **options))


def test_a_window_wholly_outside_a_float_image(place, cv2):
    a, above = noise((5, 7)).astype(np.float32), np.uint8([[1], [0], [0]])
    same(pixfuse.erode(place(a), above), cv2.erode(a, above))
    same(pixfuse.dilate(place(a), above), cv2.dilate(a, above))


def shared_functions(cv2):
    return {name for name in pixfuse._native.__all__ if inspect.isbuiltin(getattr(cv2, name, None))}


def test_every_function_has_a_case(cv2):
    assert shared_functions(cv2) - TESTED_ELSEWHERE == set(CASES)


def test_parameters_have_the_names_and_order_of_cv2(cv2):
    for name in shared_functions(cv2):
        forms = re.findall(rf"^{name}\((.*)\) ->", getattr(cv2, name).__doc__, re.MULTILINE)
        ours = list(inspect.signature(getattr(pixfuse, name)).parameters)
        assert ours in [re.findall(r"\w+", form) for form in forms], name


def test_constants_have_the_values_of_cv2(cv2):
    constants = {name: value for name, value in vars(pixfuse).items() if isinstance(value, int)}
    assert len(constants) > 100
    assert constants == {name: getattr(cv2, name) for name in constants}
    assert pixfuse.CV_MAKETYPE(pixfuse.CV_32F, 6) == cv2.CV_MAKETYPE(cv2.CV_32F, 6)
