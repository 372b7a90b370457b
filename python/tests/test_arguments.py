"""What the dispatcher does for every function: scalars, layouts, `dst`, batches and errors."""

import sys
import threading

import numpy as np
import pytest

import pixfuse as pf
from support import counted, full, get, near, noise, same

COLOUR = full(10, np.uint8, (5, 7, 3))


@pytest.mark.parametrize(
    ("scalar", "pixel"),
    [
        (5, [15, 15, 15]),
        (np.float32(5), [15, 15, 15]),
        (np.uint8(5), [15, 15, 15]),
        (np.array(5), [15, 15, 15]),
        ((5,), [15, 10, 10]),
        ((1, 2), [11, 12, 10]),
        ([1, np.int64(2), 3.0], [11, 12, 13]),
        (np.array([1, 2, 3]), [11, 12, 13]),
        (np.array([[1], [2], [3]]), [11, 12, 13]),
        (np.array([[1.0, 2, 3, 4]]), [11, 12, 13]),
    ],
)
def test_forms_of_a_scalar(scalar, pixel, place):
    same(pf.add(place(COLOUR), scalar), full(pixel, np.uint8, COLOUR.shape))


def test_a_short_tuple_follows_its_function():
    same(pf.max(COLOUR, (50,)), full(50, np.uint8, COLOUR.shape))


def test_a_short_row_that_fits_is_an_image():
    same(pf.add(full(1, np.uint8, (5, 3)), np.uint8([[1, 2, 3]])), full([2, 3, 4], np.uint8, (5, 3)))


def test_an_empty_mask_is_none():
    same(pf.add(COLOUR, 1, mask=np.array([])), COLOUR + 1)


def test_reciprocal_by_keyword():
    same(pf.divide(scale=50, src2=COLOUR), full(5, np.uint8, COLOUR.shape))


def test_one_channel_loses_its_axis(place):
    assert pf.add(place(COLOUR[..., :1]), 1).shape == (5, 7)
    assert pf.add(place(np.arange(6)), 1).shape == (6,)
    assert pf.add(place(COLOUR[None, ..., :1]), 1).shape == (1, 5, 7, 1)


def test_read_only_broadcast_and_many_channels(place):
    a = np.broadcast_to(noise((1, 7, 9)), (5, 7, 9))
    same(pf.bitwise_not(place(a)), ~a)


def test_a_batch_is_one_pass(place):
    batch = noise((3, 9, 11, 3))
    placed = place(batch)
    with counted() as cost:
        got = get(pf.absdiff(pf.flip(placed, 0), 7) if place.is_lazy else pf.absdiff(placed[:, ::-1], 7))
    assert cost["passes"] == 1
    same(got, np.stack([pf.absdiff(item[::-1], 7) for item in batch]))
    same(pf.GaussianBlur(placed, (3, 3), 0), np.stack([pf.GaussianBlur(item, (3, 3), 0) for item in batch]))
    assert pf.sumElems(placed) == [pf.sumElems(item) for item in batch]
    assert pf.meanStdDev(placed)[0].shape == (3, 3, 1, 1)


def test_dot(place):
    a, b = noise((9, 11, 3)), noise((9, 11, 3), 1)
    assert pf.dot(place(a), place(b)) == (a.astype(int) * b).sum()


def test_set_to(place):
    a, mask = noise((5, 7, 3)), noise((5, 7), 1) > 99
    target = place(a.copy())
    assert pf.setTo(target, (1, 2.5, 300), place(mask)) is target
    same(target, np.where(mask[..., None], np.uint8([1, 2, 255]), a))
    pf.setTo(target[1:], 4)
    same(target[1:], full(4, np.uint8, (4, 7, 3)))


@pytest.mark.parametrize("dtype", [pf.CV_16F, pf.CV_16FC3, np.float16, "float16"])
def test_convert_to(dtype, place):
    a = noise((5, 7))
    same(pf.convertTo(place(a), dtype, 0.5, -3), (a * 0.5 - 3).astype(np.float16))


def test_histogram_accumulates(place):
    a = place(noise((9, 11)))
    counts = pf.calcHist([a], [0], None, [8], [0, 256])
    once = get(counts).copy()
    assert pf.calcHist([a], [0], None, [8], [0, 256], counts, True) is counts
    same(counts, 2 * once)


def test_dst_that_does_not_fit(device):
    small = full(1, np.uint8, (2, 2))
    same(pf.add(COLOUR, 1, dst=small), COLOUR + 1)
    same(small, full(1, np.uint8, (2, 2)))
    umat = pf.UMat(device=device.name)
    assert pf.add(COLOUR, 1, dst=umat) is umat
    same(umat, COLOUR + 1)


def test_array_dst_of_a_lazy_call_is_written_at_once(device):
    out = np.zeros_like(COLOUR)
    assert pf.add(device(COLOUR), 1, dst=out) is out
    same(out, COLOUR + 1)


def test_several_outputs_go_to_their_dsts(place):
    a, planes = noise((5, 7, 2)), [place(full(0, np.uint8)), place(full(0, np.uint8))]
    assert all(got is plane for got, plane in zip(pf.split(place(a), planes), planes, strict=True))
    same(planes[1], a[..., 1])


def test_arrays_are_neither_copied_nor_kept():
    a = noise((300, 400, 3))
    references = sys.getrefcount(a)
    with counted() as cost:
        out = pf.add(a, a)
    assert (cost["passes"], cost["stored_bytes"], sys.getrefcount(a)) == (1, 0, references)
    assert type(out) is np.ndarray and out.flags.c_contiguous and out.flags.writeable


def test_large_work_releases_the_gil():
    a, go, ran = noise((600, 600, 3)), threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    # With so long an interval the other thread only runs if the GIL is given up.
    sys.setswitchinterval(1e4)
    try:
        thread.start()
        go.set()
        assert any(pf.bilateralFilter(a, 9, 30, 3) is not None and ran.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: pf.add(COLOUR, COLOUR[:4]), pf.error, "rows"),
        (lambda: pf.add(COLOUR, None), pf.error, "None"),
        (lambda: pf.flip(None, 0), pf.error, "None"),
        (lambda: pf.add(1, 2), pf.error, "image"),
        (lambda: pf.add(COLOUR, (1, 2, 3, 4, 5)), pf.error, "at most 4"),
        (lambda: pf.add(COLOUR, 1, dst=np.broadcast_to(COLOUR, COLOUR.shape)), pf.error, "read-only"),
        (lambda: pf.add(COLOUR, 1, mask=COLOUR[..., 0] / 2), pf.error, "mask"),
        (lambda: pf.copyMakeBorder(COLOUR, -1, 0, 0, 0, 0), pf.error, "top"),
        (lambda: pf.insertChannel(COLOUR, COLOUR.copy(), 0), pf.error, "one channel"),
        (lambda: pf.merge([]), pf.error, "nothing"),
        (lambda: pf.resize(COLOUR, None), pf.error, "resize"),
        (lambda: pf.addNoise(COLOUR, "pink"), pf.error, "pink"),
        (lambda: pf.UMat(COLOUR, device="tpu"), pf.error, "tpu"),
        (lambda: pf.setDevice("cuda:99"), pf.error, "CUDA"),
        (lambda: pf.flip("photo.jpg", 0), TypeError, "str"),
        (lambda: pf.add(COLOUR, "1"), TypeError, "str"),
        (lambda: pf.add(COLOUR, 1, dst="out"), TypeError, "str"),
        (lambda: pf.add(COLOUR.astype(np.uint64), 1), NotImplementedError, "uint64"),
        (lambda: pf.flip(COLOUR.astype(complex), 1), NotImplementedError, "complex128"),
        (lambda: pf.flip(COLOUR[None, None], 1), NotImplementedError, "5 axes"),
        (lambda: pf.add(COLOUR, 1, dtype=pf.CV_16BF), NotImplementedError, "CV_16BF"),
        (lambda: pf.GaussianBlur(COLOUR, (3, 3), 0, borderType=5), NotImplementedError, "BORDER_TRANSPARENT"),
        (lambda: pf.flip(np.broadcast_to(np.uint8(0), (2**22, 2**22 - 1, 1)), 0), MemoryError, "memory"),
        (lambda: pf.cvtColor(COLOUR, 50), NotImplementedError, "code 50"),
        (lambda: pf.cvtColor(COLOUR, -1), pf.error, "none of the COLOR_"),
        (lambda: pf.cvtColor(COLOUR, pf.COLOR_HSV2BGR, dstCn=2), pf.error, "dstCn"),
        (lambda: pf.threshold(COLOUR, 0, 1, pf.THRESH_OTSU | pf.THRESH_TRIANGLE), pf.error, "neither"),
        (lambda: pf.calcHist([COLOUR], [0, 1], None, [8], [0, 256]), pf.error, "histSize"),
        (lambda: pf.createCLAHE(2, (-1, 8)), pf.error, "tileGridSize"),
        (pf._native._panic, pf.error, "a bug in pixfuse"),
    ],
)
def test_errors_name_their_cause(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_random_fills(place):
    def fills():
        pf.setRNGSeed(7)
        normal, uniform = place(full(0, np.float32, (99, 101, 2))), place(full(0, np.uint8, (99, 101)))
        return get(pf.randn(normal, (5, -5), (1, 3))), get(pf.randu(uniform, 10, 20))

    normal, uniform = fills()
    near(normal.mean((0, 1)), [5, -5], 0.15)
    near(normal.std((0, 1)), [1, 3], [0.04, 0.12])
    assert set(uniform.ravel()) == set(range(10, 20))
    for first, again in zip((normal, uniform), fills(), strict=True):
        same(again, first)


def test_clahe_keeps_its_settings():
    clahe, a = pf.createCLAHE(), noise((20, 30))
    assert (clahe.getClipLimit(), clahe.getTilesGridSize()) == (40, (8, 8))
    clahe.setClipLimit(1.5)
    clahe.setTilesGridSize((3, 2))
    same(clahe.apply(a), pf.createCLAHE(clipLimit=1.5, tileGridSize=(3, 2)).apply(a))


def test_a_dry_run_only_gives_the_level(place):
    assert pf.threshold(place(np.uint8([[1, 2, 3, 90, 99]])), 0, 1, pf.THRESH_OTSU | pf.THRESH_DRYRUN) == (3, None)
