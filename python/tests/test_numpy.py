"""NumPy's operators and functions on UMats, against NumPy on arrays."""

import operator

import numpy as np
import pytest

import pixfuse as pf
from support import ALL_TYPES, counted, describe, get, noise, same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
BINARY = [getattr(operator, f"__{name}__") for name in [*OPERATORS, "lt", "le", "eq", "ne", "gt", "ge"]]
BINARY += [np.minimum, np.maximum, np.logical_and, np.logical_or, np.logical_xor]
UNARY = [operator.neg, operator.abs, operator.invert, np.sqrt, np.rint, np.floor, np.ceil, np.square, np.isnan]
UNARY += [np.logical_not, np.exp, np.log]
NUMBERS = [0, 1, 2, 3, -1, 100, 300, -70000, 2**40, 0.5, -2.5, 255.0, True, np.uint8(3), np.int64(-2), np.float32(1.5)]
A = noise((6, 8, 3))


def array(draw, shape):
    values = draw.image(shape, draw.pick(ALL_TYPES), *draw.pick([(), (-9, 9)]))
    if values.dtype.kind == "f":
        special = draw.rng.choice(np.array([0, -1, 2.5, -3, np.inf, -np.inf, np.nan], values.dtype), shape)
        return np.where(draw.rng.random(shape) < 0.2, special, values)
    return values


def other_operand(draw, shape):
    shapes = [shape, shape, shape[-1:], (*shape[:-1], 1), (2, *shape), (), (11,)]
    return draw.pick(NUMBERS) if draw.chance() else array(draw, draw.pick(shapes))


def check(function, operands, draw, device, ulps=0):
    """The result, or the error, is NumPy's. The first array is always a UMat, and the others may be."""
    note, placed = f"seed {draw.seed}: {function.__name__}{describe(operands)}", []
    for operand in operands:
        is_first = not any(isinstance(each, pf.UMat) for each in placed)
        is_placed = isinstance(operand, np.ndarray) and (is_first or draw.chance(0.7))
        placed.append(draw.view(operand, device) if is_placed else operand)
    try:
        want = function(*(each.copy() if isinstance(each, np.ndarray) else each for each in operands))
    except (TypeError, ValueError, OverflowError) as error:
        with pytest.raises(type(error)):
            function(*placed)
        return
    is_inexact = ulps and want.dtype.kind == "f"
    same(function(*placed), want, note, ulps * np.spacing(np.abs(want)) if is_inexact else 0)


def name_of(function):
    return function.__name__


@pytest.mark.parametrize("function", BINARY, ids=name_of)
def test_binary(function, device, trials):
    for draw in trials(device):
        a = array(draw, draw.shape())
        operands = [a, other_operand(draw, a.shape)][:: draw.pick([1, -1])]
        check(function, operands, draw, device, ulps=16 * (function is operator.pow))


@pytest.mark.parametrize("name", OPERATORS)
def test_in_place(name, device, trials):
    for draw in trials(device)[::3]:
        a = array(draw, draw.shape())
        check(getattr(operator, f"__i{name}__"), [a, other_operand(draw, a.shape)], draw, device, 16 * (name == "pow"))


@pytest.mark.parametrize("function", UNARY, ids=name_of)
def test_unary(function, device, trials):
    for draw in trials(device):
        check(function, [array(draw, draw.shape())], draw, device, ulps=6 * (function in (np.exp, np.log)))


@pytest.mark.parametrize("function", [np.where, np.clip], ids=name_of)
def test_ternary(function, device, trials):
    for draw in trials(device):
        a = array(draw, draw.shape())
        check(function, [a, other_operand(draw, a.shape), other_operand(draw, a.shape)], draw, device)


def test_astype(device, trials):
    for draw in trials(device):
        # A float outside an integer type's range has no defined value in NumPy.
        source, target = draw.pick(ALL_TYPES), draw.pick(ALL_TYPES)
        a = draw.image(draw.shape(), source, *((0, 127) if np.dtype(source).kind == "f" else ()))
        same(device(a).astype(target), a.astype(target), f"{a.dtype} to {target}")


def masked(x, mask, value):
    x[mask(x)] = value
    return x


LAZY = {
    "normalise": lambda x: ((x[..., ::-1].astype(np.float32) / 255 - np.float32([0.4, 0.5, 0.6])) * 2).transpose(
        2, 0, 1
    ),
    "kernel": lambda x: np.where(x > 99, np.rint(np.sqrt(x * 1.5)), np.abs(x - 7.0) ** 2).clip(0, 200).astype(np.uint8),
    "array first": lambda x: A + np.float32(2) * x,
    "one limit": lambda x: np.clip(x, None, 99) + np.clip(x, min=9) + np.round(x / 3),
    "out": lambda x: np.add(x, 200, out=x),
    "mask": lambda x: masked(x, lambda x: x > 99, 7),
    "mask of pixels": lambda x: masked(x, lambda x: x[..., 0] > 99, (1, 2, 3)),
    "mask of rows": lambda x: masked(x, lambda x: np.arange(6) > 2, 0),
    "axes": lambda x: np.squeeze(np.expand_dims(np.moveaxis(x, -1, 0), 0)).swapaxes(0, 1).T.reshape(1, 8, 3, 6),
    "flips": lambda x: np.flip(np.fliplr(np.flipud(np.copy(x))), -1),
}


@pytest.mark.parametrize("name", LAZY)
def test_stays_on_the_device(name, device):
    u = device(A)
    with counted() as cost:
        got = LAZY[name](u)
    assert isinstance(got, pf.UMat) and cost["downloads"] == 0
    same(got, LAZY[name](A.copy()))


def written(x, write):
    write(x)
    return x


THROUGH_NUMPY = {
    "functions": lambda x: np.concatenate([np.cumsum(x, 0), np.tanh(x), np.zeros_like(x)]),
    "methods": lambda x: x.mean(axis=2) + x.max() + x.reshape(-1, 3).sum() + np.add.reduce(x, axis=2),
    "matmul": lambda x: x @ np.eye(3),
    "fancy indices": lambda x: x[..., [2, 0]][x[..., 0] > 99],
    "table": lambda x: np.arange(256)[::-1][x],
    "other types": lambda x: x.astype(np.uint64) + (x + 1j),
    "iteration": lambda x: np.array([[list(pixel) for pixel in line] for line in x[:2, :2]]),
    "value for each": lambda x: masked(x, lambda x: x > 99, np.arange((A > 99).sum())),
    "copyto": lambda x: written(x, lambda x: np.copyto(x, 5, where=A > 99)),
    "out": lambda x: written(x, lambda x: np.cumsum(A, 0, out=x)),
    "at": lambda x: written(x, lambda x: np.add.at(x, [0, 0], 1)),
    "sort and fill": lambda x: written(x, lambda x: (x.sort(0), x[0].fill(3))),
    "array out": lambda x: np.add(x, 1, out=A.copy()),
}


@pytest.mark.parametrize("name", THROUGH_NUMPY)
def test_the_rest_of_numpy_works(name, device):
    same(get(THROUGH_NUMPY[name](device(A))), THROUGH_NUMPY[name](A.copy()))


def test_a_write_that_would_be_lost_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        pf.UMat(A, "cpu").ravel()[0] = 1


def test_truth():
    u = pf.UMat(A, "cpu")
    assert (u == u).all() and u[:1, :1, :1] == A[0, 0, 0]
    with pytest.raises(ValueError, match="ambiguous"):
        bool(u)
