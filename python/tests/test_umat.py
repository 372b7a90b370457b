"""The lazy image: constructors, views, writes and devices."""

import copy
import pickle

import numpy as np
import pytest

import pixfuse as pf
from support import counted, full, noise, same

A = noise((6, 8, 3))


def test_attributes_start_no_work(device):
    u = pf.add(device(A), 1)
    with counted() as cost:
        assert (u.shape, u.dtype, u.ndim, u.size, len(u), u.nbytes) == (A.shape, A.dtype, 3, A.size, 6, A.size)
        assert u.device.startswith(device.name) and "pending" in repr(u) and np.shape(u) == A.shape
        assert "add" in pf.explain(u) and "add" in pf.kernelSources(u, "cuda")[0]
    assert cost["passes"] == 0


@pytest.mark.parametrize("region", [[(2, 1, 5, 3)], [(1, 4), (2, 7)], [[(1, 4), (2, 7)]]])
def test_regions_are_views(region, device):
    parent, want = device(A), A.copy()
    pf.setTo(pf.UMat(parent, *region), 9)
    want[1:4, 2:7] = 9
    same(parent, want)


def test_a_region_must_lie_inside():
    with pytest.raises(pf.error, match="inside"):
        pf.UMat(pf.UMat(A, "cpu"), (4, 0, 5, 3))


def test_blank_images(device):
    same(pf.UMat(3, 4, pf.CV_16SC2, (1, 2), device=device.name), full([1, 2], np.int16, (3, 4, 2)))
    same(pf.UMat((4, 3), pf.CV_8U, device=device.name), full(0, np.uint8, (3, 4)))


def test_arrays_out_are_copies(device):
    u = device(A)
    got, as_array = u.get(), np.asarray(u)
    got[:], as_array[:] = 0, 0
    same(u, A)
    same(np.asarray(u, np.float32), A.astype(np.float32))


def test_copies_are_independent(device):
    u = device(A)
    copies = [u.copy(), copy.copy(u), copy.deepcopy(u), pickle.loads(pickle.dumps(u)), pf.UMat(u, device="cpu")]
    u[...] = 0
    for each in copies:
        same(each, A)
    assert copies[3].device == u.device


def test_the_five_step_chain_is_one_pass(device):
    def chain(a, b, mask):
        x = pf.convertScaleAbs(pf.absdiff(pf.addWeighted(a, 0.7, b, 0.3, 0), b), alpha=1.5, beta=3)
        return pf.setTo(pf.LUT(x, noise((256,), 3)), (1, 2, 3), mask)

    arrays = noise((90, 120, 3)), noise((90, 120, 3), 1), noise((90, 120), 2) & 1
    umats = [device(array) for array in arrays]
    with counted() as cost:
        result = chain(*umats)
        pf.finish(result)
    assert (cost["passes"], cost["downloads"]) == (1, 0)
    assert "computed" in repr(result)
    same(result, chain(*arrays))


def test_fetching_each_step_does_not_redo_the_earlier_ones(device):
    total = step = device(A)
    for _ in range(20):
        total = pf.absdiff(total, step)
        assert pf.explain(total).count("absdiff") == 1
        total.get()


def test_a_reduction_stores_nothing_large(device):
    a, b = device(noise((90, 120))), device(noise((90, 120), 1))
    with counted() as cost:
        pf.norm(pf.absdiff(a, b))
    assert cost["stored_bytes"] < 100


def test_two_devices_do_not_mix(device):
    if device.name != "cpu":
        for mix in (pf.add, lambda a, b: a + b):
            with pytest.raises(pf.error, match="cpu"):
                mix(device(A), pf.UMat(A, "cpu"))


def test_choosing_the_device(device):
    before = pf.getDevice()
    try:
        pf.setDevice(device.name)
        assert pf.UMat(A).device == device(A).device
        assert pf.ocl.useOpenCL() == device.compiles
        with counted() as cost:
            pf.sumElems(pf.add(A, 1))
        assert cost["compiles"] == cost["uploads"] == cost["downloads"] == 0, "arrays stay on the CPU"
        pf.ocl.setUseOpenCL(False)
        assert pf.UMat(A).device == "cpu"
        pf.ocl.setUseOpenCL(True)
        assert not device.compiles or (pf.ocl.haveOpenCL() and pf.UMat(A).device == device(A).device)
        pf.ocl.finish()
    finally:
        pf.setDevice(before)


def test_threads():
    before = pf.getNumThreads()
    try:
        for asked, count in ((3, 3), (0, 1)):
            pf.setNumThreads(asked)
            assert pf.getNumThreads() == count
    finally:
        pf.setNumThreads(before)


def random_key(draw, shape):
    def along(extent):
        if draw.chance(0.25):
            return draw.whole(-extent, extent - 1)
        return slice(*(draw.pick([None, draw.whole(-9, 9)]) for _ in range(2)), draw.pick([None, 1, -1, 2, -3]))

    count = draw.whole(0, len(shape))
    key = [*map(along, shape[:count])] if draw.chance() else [..., *map(along, shape[len(shape) - count :])]
    if draw.chance(0.2):
        key.insert(draw.whole(0, len(key)), None)
    return tuple(key)


def test_indexing_and_assignment_match_numpy(device, trials):
    for draw in [*trials(device), *trials(device)[::-1]]:
        a = draw.image(draw.pick([(7,), (5, 6), (5, 6, 3), (2, 5, 6, 3)]), draw.pick([np.uint8, np.float32]))
        u, key = device(a), random_key(draw, a.shape)
        note = f"seed {draw.seed}: {a.shape}[{key}]"
        same(u[key], a[key], note)
        earlier, want_earlier = u * 1, a.copy()
        shape = a[key].shape
        value = draw.pick([7.9, draw.image(shape, np.int16), draw.image(shape[-1:], np.int16)])
        u[key] = a[key] = value
        same(u, a, note)
        same(earlier, want_earlier, note)


def test_overlapping_assignment(device):
    u, a = device(A), A.copy()
    for x in (u, a):
        x[1:] = x[:-1]
        x[:, 2:5] += x[:, 1:4]
        x[...] = x[..., ::-1]
    same(u, a)


@pytest.mark.parametrize("key", [6, (0, 0, 0, 0), (..., ...), 1.5])
def test_bad_indices_raise_as_in_numpy(key):
    with pytest.raises(IndexError):
        pf.UMat(A, "cpu")[key]


def test_a_number_feeds_a_reduction_of_several_channels(device):
    a = noise((2, 9, 9, 3))
    u = device(a)
    u[u > 50] = 4
    assert pf.norm(u, pf.NORM_L1) == np.where(a > 50, 4, a).sum((1, 2, 3)).tolist()
