"""The differential suite: random calls of every function, against the real cv2."""

import inspect
import re

import numpy as np
import pytest

import pixfuse
from cv2_cases import CASES
from cv2_cases.color import CONVERSIONS, conversion
from support import Place, describe, get, near, same

# What other files test, since cv2 lacks it or its values cannot be compared.
TESTED_ELSEWHERE = {"randn", "randu", "setRNGSeed", "imread", "imwrite", "imdecode", "imencode"}
TESTED_ELSEWHERE |= {"setNumThreads", "getNumThreads"}


def with_arrays(change, value):
    if isinstance(value, dict):
        return {name: with_arrays(change, item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(with_arrays(change, item) for item in value)
    return change(value) if isinstance(value, np.ndarray) else value


def compare(got, want, tolerance, period, note):
    if isinstance(want, tuple) and not all(isinstance(item, int | float) for item in want):
        assert isinstance(got, tuple) and len(got) == len(want), note
        for position, pair in enumerate(zip(got, want, strict=True)):
            compare(*pair, *(each[position] if isinstance(each, list) else each for each in (tolerance, period)), note)
        return
    got, tolerance = get(got), tolerance(np.asarray(want)) if callable(tolerance) else tolerance
    assert type(got) is type(want), note
    if period:
        assert got.dtype == want.dtype, note
        near((got.astype(np.float64) - want + period / 2) % period, np.full(want.shape, period / 2), tolerance, note)
    else:
        same(np.asarray(got), np.asarray(want), note, tolerance)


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
        assert isinstance(got, pixfuse.UMat) == place.is_lazy, note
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
