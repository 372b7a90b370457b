"""Absurd sizes, lack of memory, interrupts, forks and the edges of memory."""

import ctypes
import itertools
import mmap
import sys

import numpy as np
import pytest

import pixfuse as pf
from cv2_cases import CASES
from support import counted, noise, run_python, same, with_arrays

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits, signals and page protection")
BIG = 2**31 - 1
ABSURD = {
    "GaussianBlur size": lambda x: pf.GaussianBlur(x, (BIG, BIG), 0),
    "GaussianBlur sigma": lambda x: pf.GaussianBlur(x, (0, 0), 1e18),
    "blur": lambda x: pf.blur(x, (BIG, BIG)),
    "medianBlur": lambda x: pf.medianBlur(x, BIG),
    "bilateralFilter size": lambda x: pf.bilateralFilter(x, BIG, 3, 3),
    "bilateralFilter sigma": lambda x: pf.bilateralFilter(x, 0, 3, 1e18),
    "bilateral": lambda x: pf.bilateral(x, 1e9, 3),
    "Sobel": lambda x: pf.Sobel(x, -1, 1, 0, ksize=BIG),
    "dilate": lambda x: pf.dilate(x, np.eye(3, dtype=np.uint8), iterations=BIG),
    "erode with a border": lambda x: pf.erode(x, None, iterations=BIG, borderType=pf.BORDER_REFLECT),
    "resize": lambda x: pf.resize(x, (BIG, BIG)),
    "resize by factors": lambda x: pf.resize(x, None, fx=1e30, fy=1),
    "cropResize": lambda x: pf.cropResize(x, [(0, 0, 1, 1)], (BIG, BIG)),
    "warpAffine": lambda x: pf.warpAffine(x, np.eye(2, 3), (BIG, BIG)),
    "copyMakeBorder": lambda x: pf.copyMakeBorder(x, 2**29, 2**29, 2**29, 2**29, pf.BORDER_WRAP),
    "copyMakeBorder one way": lambda x: pf.copyMakeBorder(x, 0, 0, 0, 2**30, pf.BORDER_WRAP),
    "repeat": lambda x: pf.repeat(x, 2**26, 2**26),
    "repeat one way": lambda x: pf.repeat(x, 2**27, 1),
    "calcHist": lambda x: pf.calcHist([x], [0, 0, 0], None, [2**20] * 3, [0, 256] * 3),
    "createCLAHE": lambda x: pf.createCLAHE(2, (2**20, 2**20)).apply(x),
    "getGaussianKernel": lambda x: pf.getGaussianKernel(BIG, 1),
    "getStructuringElement": lambda x: pf.getStructuringElement(pf.MORPH_ELLIPSE, (BIG, BIG)),
}


@pytest.mark.parametrize("name", ABSURD)
def test_absurd_sizes_are_refused_before_any_work(name, place):
    x = place(noise((8, 8)))
    with counted() as cost, pytest.raises(pf.error):
        ABSURD[name](x)
    assert cost["passes"] == cost["stored_bytes"] == 0


@on_linux
def test_the_library_works_after_running_out_of_host_memory():
    code = """
import resource, numpy as np, pixfuse as pf
a = np.ones((3000, 3000), np.uint8)
pf.blur(a, (3, 3))
pooled = [pf.repeat(a, 3, n) for n in (3, 4, 5)]
resource.setrlimit(resource.RLIMIT_AS, (int(open("/proc/self/statm").read().split()[0]) * 4096 + (64 << 20),) * 2)
del pooled
for work in lambda: pf.repeat(a, 20, 20), lambda: pf.finish(pf.repeat(pf.UMat(a, device="cpu"), 20, 20)):
    try:
        work()
    except MemoryError:
        print("refused")
print(pf.countNonZero(pf.repeat(a, 5, 5)))
"""
    assert run_python(code).split() == ["refused", "refused", "225000000"]


def test_a_device_works_after_running_out_of_memory(device):
    u = device(noise((1000, 1000)))
    with pytest.raises(MemoryError):
        pf.finish(pf.repeat(u, 4000, 4000))
    same(pf.add(u, 0).get(), noise((1000, 1000)))


@on_linux
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("wrap", ["np.asarray", "lambda a: pf.UMat(a, device='cpu')"])
def test_ctrl_c_stops_a_long_call(threads, wrap):
    """The filter would take hours."""
    code = f"""
import os, signal, threading, numpy as np, pixfuse as pf
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(60)
pf.setNumThreads({threads})
a = ({wrap})(np.zeros((8000, 8000), np.float32))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    pf.bilateralFilter(a[:, 1:], 601, 30, 99, dst=a[:, :-1])
except KeyboardInterrupt:
    print(pf.countNonZero(pf.add(a[:2, :3], 1)))
"""
    assert run_python(code) == "6"


@on_linux
def test_forks_while_other_threads_work():
    code = """
import os, signal, threading, warnings, numpy as np, pixfuse as pf
warnings.simplefilter("ignore")
a, done = np.full((600, 600), 100, np.uint8), False
work = pf.fuse(lambda x: pf.addNoise(pf.blur(x, (5, 5)), "Gaussian", attenuate=2))
def busy():
    while not done:
        work(a)
threads = [threading.Thread(target=busy) for _ in range(3)]
[thread.start() for thread in threads]
pf.setRNGSeed(1)
for _ in range(30):
    if not (child := os.fork()):
        signal.alarm(30)
        os.write(1, work(a)[0, :16].tobytes().hex().encode() + b" ")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
done = True
"""
    assert len(set(run_python(code).split())) == 30


def guarded(array, at_end):
    """A copy whose first or last byte touches a page that cannot be read."""
    pages = -(-array.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = (pages + 1) * mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@on_linux
@pytest.mark.parametrize("name", CASES)
def test_no_function_touches_memory_beside_its_arrays(name, trials):
    class Arrays:
        compiles = False

    for draw in trials(Arrays)[::3]:
        trial = CASES[name](draw)
        call = trial.call or (lambda cv, *args, **options: getattr(cv, name)(*args, **options))
        want = call(pf, *with_arrays(np.copy, trial.args), **with_arrays(np.copy, trial.options))
        if trial.takes_dst:
            trial.options["dst"] = np.zeros_like(want)

        def place(array, draw=draw):
            turn = draw.pick([np.asarray, np.asarray, np.flip, np.transpose])
            return turn(guarded(turn(array), draw.chance()))

        args, options = with_arrays(place, (trial.args, trial.options))
        got = call(pf, *args, **options)
        if isinstance(want, np.ndarray):
            same(got, want, f"seed {draw.seed}")


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("colour", [False, True])
def test_an_update_under_a_sparse_mask(channels, colour):
    """Strips where the mask is all zero are skipped."""
    a, b, mask = noise((300, 411, channels)), noise((300, 411, channels), 1), np.zeros((300, 411), np.uint8)
    mask[0, 0] = mask[100:120, 200:260] = mask[-1, -1] = 1
    want = np.where(mask[..., None], np.uint8([1, 2, 3][:channels]) if colour else b, a)
    pf.setTo(a, (1, 2, 3, 0), mask) if colour else pf.copyTo(b, mask, a)
    same(a, want)


@on_linux
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("width", [1, 22, 65, 2100])
def test_reordered_channels_stay_inside_their_rows(dtype, width):
    for channels, at_end, step in itertools.product([1, 2, 3, 4], [False, True], [1, -1, 2]):
        a = guarded(noise((2100 // width + 1, width * abs(step), channels)).astype(dtype), at_end)
        views = [a[:, ::step], a[::-1, ::step, ::-1], a[::-1, ::step, :1]]
        for view in views:
            dst = guarded(np.zeros_like(view, order="C"), at_end)
            same(pf.copyTo(view, None, dst), view)
        if channels in (1, 3):
            want = np.dstack([np.broadcast_to(views[1], (*views[1].shape[:2], 3)), views[2] * 0])
            want[..., 3] = 1 if dtype == np.float32 else np.iinfo(dtype).max
            same(pf.cvtColor(views[1], pf.COLOR_BGR2BGRA, guarded(np.zeros_like(want), at_end)), want)


LARGE = {
    "copy": lambda cv, a, **out: cv.flip(a, 0, **out),
    "one step": lambda cv, a, **out: cv.add(a, (1, 2, 3, 0), **out),
    "planes": lambda cv, a, **out: cv.cvtColor(a, cv.COLOR_BGR2YCrCb, **out),
    "filter": lambda cv, a, **out: cv.blur(a, (9, 9), **out),
    "columns": lambda cv, a, **out: cv.copyMakeBorder(a, 1, 2, 3, 4, cv.BORDER_REFLECT, **out),
    "mirror": lambda cv, a, **out: cv.flip(a, 1, **out),
    "turn": lambda cv, a, **out: cv.transpose(a, **out),
    "split": lambda cv, a, **out: cv.split(a)[1],
}


@pytest.mark.parametrize("name", LARGE)
def test_results_too_large_for_the_caches(name, cv2):
    """They are written in whole cache lines, whatever their rows' alignment."""
    a = noise((1801, 2477, 3))
    want = LARGE[name](cv2, a)
    parent = np.full((want.shape[0], want.shape[1] + 7, 3), 99, np.uint8)
    same(LARGE[name](pf, a), want)
    same(LARGE[name](pf, a, dst=parent[:, 5:-2]), want)
    assert (parent[:, :5] == 99).all() and (parent[:, -2:] == 99).all()
