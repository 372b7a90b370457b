"""Batches whose items have parameters of their own: matrices, rectangles, levels and tables."""

import numpy as np
import pytest

import pixfuse as pf
from support import counted, get, noise, same

FRAME = noise((40, 60, 3))
RECTS = [(0, 0, 60, 40), (5, 7, 9, 30), (59, 39, 1, 1), (20, 10, 32, 24)]
AFFINE = np.stack([pf.getRotationMatrix2D((30, 20), angle, 1 + angle / 100) for angle in (0, 17, -40, 95)])
STACKS = {"warpAffine": AFFINE, "warpPerspective": np.concatenate([AFFINE, np.tile([1e-3, -2e-3, 1], (4, 1, 1))], 1)}


def in_one_pass(call, source):
    pf.finish(source)
    with counted() as cost:
        result = call(source)
        pf.finish(result)
    assert cost["passes"] == 1 and cost["downloads"] == 0, cost
    return get(result)


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_of_matrices(name, place, cv2):
    stack, batch = STACKS[name], noise((4, 40, 60, 3))
    for source, items in ((FRAME, [FRAME] * 4), (batch, batch)):
        got = in_one_pass(lambda x: getattr(pf, name)(x, stack, (33, 21), borderValue=(1, 2, 3)), place(source))
        want = [getattr(cv2, name)(*pair, (33, 21), borderValue=(1, 2, 3)) for pair in zip(items, stack, strict=True)]
        same(got, np.stack(want), tolerance=1)
    assert getattr(pf, name)(place(FRAME[..., 0]), stack[:1], (33, 21)).shape == (1, 21, 33, 1)


@pytest.mark.parametrize("method", [pf.INTER_NEAREST, pf.INTER_LINEAR, pf.INTER_CUBIC, pf.INTER_AREA])
def test_rectangles(method, place, cv2):
    got = in_one_pass(lambda x: pf.cropResize(x, RECTS, (16, 12), interpolation=method), place(FRAME))
    want = [cv2.resize(FRAME[y : y + h, x : x + w], (16, 12), interpolation=method) for x, y, w, h in RECTS]
    same(got, np.stack(want), tolerance=int(method != pf.INTER_NEAREST))


@pytest.mark.parametrize("size", [(7, 5), (70, 53)])
def test_many_rectangles_give_the_same_bytes_on_every_device(size, place):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, (61, 41), (40, 2))
    rects = np.hstack([rng.integers(0, (61, 41) - sizes), sizes])
    same(in_one_pass(lambda x: pf.cropResize(x, rects, size), place(FRAME)), pf.cropResize(FRAME, rects, size))


def test_a_batch_gives_the_results_of_its_items(place):
    batch = noise((3, 12, 20, 1)) // np.uint8([1, 2, 5]).reshape(3, 1, 1, 1)
    functions = [
        pf.equalizeHist,
        pf.createCLAHE(2, (3, 2)).apply,
        lambda x: pf.threshold(x, 0, 255, pf.THRESH_OTSU)[1],
        lambda x: pf.cvtColor(x, pf.COLOR_YUV2BGR_I420),
        lambda x: pf.calcHist([x], [0, 0], None, [4, 5], [0, 256, 0, 100]),
    ]
    for function in functions:
        same(get(function(place(batch))).squeeze(), np.stack([function(item) for item in batch]))
    levels, _ = pf.threshold(place(batch), 0, 255, pf.THRESH_OTSU)
    assert levels == [pf.threshold(item, 0, 255, pf.THRESH_OTSU)[0] for item in batch]


def test_no_rectangles_give_an_empty_batch(place):
    assert get(pf.cropResize(place(FRAME), [], (16, 12))).shape == (0, 12, 16, 3)


def test_new_parameters_compile_nothing(device):
    def both(shift):
        pf.finish(
            pf.warpAffine(frame, AFFINE + shift, (33, 21)), pf.cropResize(frame, [(shift, 2, 30, 20)] * 4, (16, 12))
        )

    frame = device(FRAME)
    both(1)
    with counted() as cost:
        both(2)
    assert cost["compiles"] == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pf.cropResize(FRAME, [(50, 0, 20, 5)], (8, 8)), "leaves"),
        (lambda: pf.cropResize(FRAME, [(-1, 0, 20, 5)], (8, 8)), "from 0 up"),
        (lambda: pf.cropResize(FRAME, [(0.5, 0, 20, 5)], (8, 8)), "whole pixels"),
        (lambda: pf.cropResize(FRAME, [(0, 0, 20)], (8, 8)), "shape"),
        (lambda: pf.warpAffine(FRAME, np.eye(3), (8, 8)), "2x3"),
        (lambda: pf.warpAffine(noise((3, 9, 9, 1)), AFFINE, (8, 8)), "batch size"),
    ],
)
def test_bad_parameters_are_named(call, words):
    with pytest.raises(pf.error, match=words):
        call()
