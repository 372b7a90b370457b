"""DLPack in both directions, with NumPy, and with torch and CuPy where they are installed."""

import contextlib
import gc
import weakref

import numpy as np
import pytest

import pixfuse as pf
from support import ALL_TYPES, counted, noise, same

A = noise((40, 50, 3))


class NumPy:
    device, library = "cpu", np
    put = staticmethod(np.copy)
    get = staticmethod(np.copy)


class Torch:
    def __init__(self, device):
        self.device, self.library = device, pytest.importorskip("torch")

    def put(self, array):
        return self.library.tensor(array, device=self.device)

    def get(self, tensor):
        return tensor.cpu().numpy().copy()

    def new_stream(self):
        return self.library.cuda.stream(self.library.cuda.Stream())


class CuPy:
    device = "cuda"

    def __init__(self):
        self.library = pytest.importorskip("cupy")
        self.put, self.get = self.library.asarray, self.library.asnumpy

    def new_stream(self):
        return self.library.cuda.Stream(non_blocking=True)


def peer_named(request):
    if request.param in ("numpy", "torch-cpu"):
        return NumPy() if request.param == "numpy" else Torch("cpu")
    request.getfixturevalue("cuda")
    return CuPy() if request.param == "cupy" else Torch("cuda")


peer = pytest.fixture(peer_named, params=["numpy", "torch-cpu", "torch-cuda", "cupy"], name="peer")
gpu_peer = pytest.fixture(peer_named, params=["torch-cuda", "cupy"], name="gpu_peer")


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_round_trip_copies_nothing(dtype, peer):
    theirs = peer.put(A.astype(dtype))[2:, ::2]
    with counted() as cost:
        ours = pf.from_dlpack(theirs)
        back = peer.library.from_dlpack(ours)
    assert not any(cost.values()) and ours.device.startswith(peer.device)
    same(ours, A.astype(dtype)[2:, ::2])
    same(peer.get(back), A.astype(dtype)[2:, ::2])


@pytest.mark.parametrize("owner", ["theirs", "ours"])
def test_writes_reach_the_other_side_and_no_earlier_result(owner, peer):
    if owner == "theirs":
        ours = pf.from_dlpack(theirs := peer.put(A))
        first = ours + 0
    else:
        ours = pf.UMat(A, peer.device)
        first = ours + 0
        theirs = peer.library.from_dlpack(ours)
    earlier = [first, ours + 0, ours.copy(), pf.flip(ours, 0)[::-1]]
    theirs[:] = 5
    same(ours, np.full_like(A, 5))
    pf.add(ours, 1, dst=ours)
    ours[0] += 1
    assert (peer.get(theirs)[:2, 0, 0] == [7, 6]).all()
    for result in earlier:
        same(result, A)


def test_exported_memory_outlives_the_umat(peer):
    theirs = peer.library.from_dlpack(pf.UMat(A, peer.device) + 1)
    pf.finish(*(pf.UMat(A, peer.device) * 0 for _ in range(4)))
    same(peer.get(theirs), A + 1)


def test_a_reversed_view_is_copied(peer):
    same(peer.get(peer.library.from_dlpack(pf.UMat(A, peer.device)[..., ::-1])), A[..., ::-1])


def test_work_fuses_again_once_the_other_side_lets_go():
    ours = pf.UMat(A, "cpu")
    np.from_dlpack(ours)
    assert "pending" in repr(ours + 1)


def test_the_owner_is_released():
    theirs = A.copy()
    alive, ours = weakref.ref(theirs), pf.from_dlpack(theirs)
    unused_capsule = ours.__dlpack__()
    del theirs, ours
    assert alive() is not None
    del unused_capsule
    gc.collect()
    assert alive() is None


def test_read_only_stays_so():
    ours = pf.from_dlpack(np.broadcast_to(A, A.shape))
    with pytest.raises(pf.error, match="read-only"):
        pf.add(ours, 1, dst=ours)
    assert not np.from_dlpack(ours).flags.writeable


def test_the_old_protocol():
    class Old:
        def __init__(self, array):
            self.__dlpack_device__ = array.__dlpack_device__
            self.__dlpack__ = lambda stream=None: array.__dlpack__()

    same(pf.from_dlpack(Old(A)), A)
    same(pf.from_dlpack(Old(pf.UMat(A, "cpu"))), A)


def test_copies_on_request(device):
    ours = device(A)
    np.from_dlpack(ours, device="cpu", copy=True)[:] = 0
    same(ours, A)
    same(np.from_dlpack(ours, device="cpu"), A)
    if device.name.startswith("opencl"):
        with pytest.raises(BufferError):
            ours.__dlpack__()


@pytest.mark.parametrize("own_stream", [False, True])
def test_streams_are_ordered(own_stream, gpu_peer):
    """Each side queues far more work than it can finish before the other goes on."""
    zeros, rounds = np.zeros((8192, 8192), np.float32), 50

    def keep_busy(x):
        for _ in range(rounds):
            x += 1
            if isinstance(x, pf.UMat):
                x.__dlpack__(stream=-1)  # queues the work without waiting for it

    def value(x):
        low, high = pf.minMaxLoc(x)[:2] if isinstance(x, pf.UMat) else (float(x.min()), float(x.max()))
        assert low == high
        return low

    with gpu_peer.new_stream() if own_stream else contextlib.nullcontext():
        # The first time round, waiting for compiles could hide a race.
        for _ in range(2):
            theirs = gpu_peer.put(zeros)
            keep_busy(theirs)
            ours = pf.from_dlpack(theirs)
            keep_busy(theirs)
            backlog = pf.UMat(8192, 8192, pf.CV_32F, device="cuda")
            keep_busy(backlog)
            keep_busy(backlog)
            earlier = ours + 0
            theirs += 1000
            keep_busy(ours)
            assert value(theirs) == 3 * rounds + 1000
            assert value(earlier) == 2 * rounds

            keep_busy(backlog)
            theirs = gpu_peer.library.from_dlpack(backlog)
            keep_busy(theirs)
            total = theirs + 0
            del theirs
            backlog[...] = 0
            assert value(total) == 4 * rounds
