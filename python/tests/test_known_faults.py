"""Faults that libraries of this kind have had, each with a value worked out by NumPy or by hand."""

import contextlib
import math
import os
import signal
import threading

import numpy as np
import pytest

import pixfuse as cv
from support import counted, full, get, near, noise, row, same


def roi(x, r0, r1, c0, c1):
    """A view of rows r0:r1 and columns c0:c1 that shares x's storage."""
    return x[r0:r1, c0:c1] if isinstance(x, np.ndarray) else cv.UMat(x, (r0, r1), (c0, c1))


def sat8(x):
    return np.clip(np.rint(np.asarray(x, np.float64)), 0, 255).astype(np.uint8)


def in_threads(count, work):
    """Run work(i) on `count` threads released together; re-raise the first failure."""
    gate, failures = threading.Barrier(count), []

    def body(i):
        try:
            gate.wait()
            work(i)
        except BaseException as e:
            failures.append(e)

    threads = [threading.Thread(target=body, args=(i,), daemon=True) for i in range(count)]
    for t in threads:
        t.start()
    for t in threads:
        t.join(300)
    assert not any(t.is_alive() for t in threads), "a thread hangs"
    if failures:
        raise failures[0]


def bilateral_by_definition(a, d, sigma_color, sigma_space):
    """One channel, float64, round window of radius d // 2, mirrored border (REFLECT_101)."""
    r, x = d // 2, a.astype(np.float64)
    padded, top, bottom = np.pad(x, r, "reflect"), 0.0, 0.0
    for i in range(-r, r + 1):
        for j in range(-r, r + 1):
            if i * i + j * j <= r * r:
                q = padded[r + i : r + i + x.shape[0], r + j : r + j + x.shape[1]]
                w = np.exp(-(i * i + j * j) / (2 * sigma_space**2) - (q - x) ** 2 / (2 * sigma_color**2))
                top, bottom = top + w * q, bottom + w
    return top / bottom


def blur121(a, mode):
    p = np.pad(a.astype(np.float64), 1, mode)
    h = p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    return (h[:-2] + 2 * h[1:-1] + h[2:]) / 16


# Lazy engines: order of reads and writes


def test_ndarray_changed_after_call(place):
    """Stale read: a recorded op still points at the caller's ndarray when that is reused."""
    for shape in ((5, 7), (512, 512)):  # zero-copy paths often start above some size
        wrapped, plain = full(10, np.uint8, shape), full(3, np.uint8, shape)
        out = cv.add(place(wrapped), plain)
        wrapped[:], plain[:] = 100, 50
        same(out, full(13, np.uint8, shape))


def test_source_overwritten_through_dst(place):
    """Write after read: dst= changes a source that an unread result still needs."""
    for read_source_first in (False, True):
        x = place(full(10, np.uint8))
        before = cv.add(x, x)
        cv.bitwise_not(x, dst=x)
        after = cv.subtract(x, before)
        if read_source_first:
            get(x)
        same(after, full(225, np.uint8))
        same(before, full(20, np.uint8))
        same(x, full(245, np.uint8))


def test_source_overwritten_through_overlapping_roi(place):
    """Write after read: the write comes through another view of the same storage."""
    a = noise((8, 12))
    x = place(a.copy())
    reader, writer = roi(x, 0, 5, 0, 7), roi(x, 3, 8, 5, 12)
    of_view, of_parent = cv.bitwise_not(reader), cv.bitwise_not(x)
    cv.add(place(full(1, np.uint8)), place(full(2, np.uint8)), dst=writer)
    now = a.copy()
    now[3:8, 5:12] = 3
    same(reader, now[:5, :7], "the older view sees the write:")
    same(x, now, "the parent sees the write:")
    same(of_view, 255 - a[:5, :7], "earlier result:")
    same(of_parent, 255 - a, "earlier result:")


def test_random_fill_is_drawn_once(place):
    """Re-evaluation: lazy noise is drawn again at each use, or two draws are merged."""
    p, q = place(full(0, np.float32, (64, 64))), place(full(0, np.float32, (64, 64)))
    cv.randn(p, 0, 1)
    cv.randn(q, 0, 1)
    flipped, zero = cv.flip(p, 1), cv.subtract(p, p)
    same(zero, full(0, np.float32, (64, 64)))
    same(flipped, get(p)[:, ::-1])
    p, q = get(p).ravel(), get(q).ravel()
    assert abs(p.mean()) < 0.1 and abs(p.std() - 1) < 0.1, (p.mean(), p.std())  # over 6 sigma
    assert abs(np.corrcoef(p, q)[0, 1]) < 0.1, "two draws are correlated"


# Lazy engines: graph size


def test_accumulate_5000_steps(place):
    """Unbounded graph: a long loop overflows the stack or makes a kernel too big to compile."""
    step = np.arange(35, dtype=np.float32).reshape(5, 7)
    s, fresh, in_place = place(step), place(full(0, np.float32)), place(full(0, np.float32))
    for _ in range(5000):
        fresh = cv.add(fresh, s)
        cv.add(in_place, s, dst=in_place)
    same(fresh, step * 5000)  # whole numbers below 2**24, so exact
    same(in_place, step * 5000)


def test_diamond_doubles_40_times(place):
    """Exponential walk: a shared node is visited once per path (2**40 of them)."""
    a = np.arange(35, dtype=np.float32).reshape(5, 7)
    x = y = place(a)
    want = a
    for _ in range(40):
        x = cv.add(x, x)
        y = cv.add(cv.flip(y, 1), cv.flip(y, 0))  # the two arms read different pixels
        want = want[:, ::-1] + want[::-1]
    same(x, a * np.float32(2.0**40))
    same(y, want)


def test_stream_of_frames_keeps_memory_flat(place):
    """Leak by laziness: an unread running maximum keeps every 4 MiB frame alive (Linux only)."""
    if not os.path.exists("/proc/self/statm"):
        return

    def resident_mib():
        with open("/proc/self/statm") as f:
            return int(f.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    shape = (2048, 2048)
    best = cv.max(place(full(0, np.uint8, shape)), place(full(0, np.uint8, shape)))
    get(best)
    start, grown = resident_mib(), 0.0
    for i in range(1, 97):  # 384 MiB in all; an eager loop needs about 12
        best = cv.max(best, place(full(i, np.uint8, shape)))
        grown = max(grown, resident_mib() - start)
    same(best, full(96, np.uint8, shape))
    assert grown < 300, f"grew by {grown:.0f} MiB"


def test_many_distinct_scalars(place):
    """Kernel cache: scalars baked into source give a compile per value, or lose digits."""
    a = row([1, 2, 4, 8, -16], np.float64)
    x = place(a)
    get(cv.multiply(x, 0.3))  # the one compile that is allowed
    with counted() as cost:
        for i in range(500):
            k = 1 + (i + 1) * 2.0**-40  # all equal as float32, and when printed to 9 digits
            same(cv.multiply(x, k), a * k, f"scalar {k!r}:")
    assert cost["compiles"] == 0


# Lazy engines: fusion keeps the meaning


def test_fusion_keeps_saturation(place):
    """Fusion changes values: an 8-bit intermediate is no longer clamped."""
    a = np.arange(256, dtype=np.uint8).reshape(8, 32)
    x = place(a)
    same(cv.subtract(cv.add(x, 100), 100), np.minimum(a, 155))
    same(cv.add(cv.subtract(x, 100), 100), np.maximum(a, 100))
    assert cv.sumElems(cv.add(x, x))[0] == np.minimum(2 * a.astype(int), 255).sum()


def test_fusion_keeps_float_steps(place):
    """Fusion changes values: separate float ops are contracted, reordered or simplified."""
    k = np.float32(1 + 2.0**-12)
    x = place(full(k, np.float32))
    same(cv.subtract(cv.multiply(x, x), place(full(k * k, np.float32))), full(0, np.float32), "fused a*b-c:")
    big = place(full(2.0**25, np.float32))
    same(cv.subtract(cv.add(place(full(1, np.float32)), big), big), full(0, np.float32), "(1+big)-big:")
    odd = place(row([np.inf, np.nan, 1, 2, 3], np.float32))
    same(cv.subtract(odd, odd), row([np.nan, np.nan, 0, 0, 0], np.float32), "x-x:")
    same(cv.multiply(odd, 0.0), row([np.nan, np.nan, 0, 0, 0], np.float32), "x*0:")


def test_border_belongs_to_the_intermediate(place):
    """Fusion changes borders: padding goes on the first input and then through the ops."""
    a = noise((9, 11)).astype(np.float32)
    padded = cv.copyMakeBorder(cv.add(place(a), 100), 1, 2, 3, 1, cv.BORDER_CONSTANT, value=7)
    same(padded, np.pad(a + 100, ((1, 2), (3, 1)), constant_values=7))
    x = cv.add(place(a), 100)
    for _ in range(2):
        x = cv.GaussianBlur(x, (3, 3), 0, borderType=cv.BORDER_CONSTANT)
    near(x, blur121(blur121(a + 100, "constant"), "constant"), tolerance=1e-3)


def test_gray_threshold_resize_chain(place):
    """Fusion changes values: a threshold sees the unrounded gray instead of the 8-bit one."""
    bgr = np.tile(np.uint8([[100, 100, 101], [100, 101, 100]]), (4, 3, 1))  # gray 100.299, 100.587
    _, binary = cv.threshold(cv.cvtColor(place(bgr), cv.COLOR_BGR2GRAY), 100, 255, cv.THRESH_BINARY)
    same(cv.resize(binary, (12, 8), interpolation=cv.INTER_NEAREST), np.tile(np.uint8([0, 0, 255, 255]), (8, 3)))


def test_bad_call_raises_at_once_and_harms_nothing(place):
    """Late error: a size mismatch shows only at get(), or spoils other pending work."""
    x = place(full(10, np.uint8))
    pending = cv.add(x, x)
    for extra in ({}, {"dst": x}):
        try:
            cv.add(pending, place(full(1, np.uint8, (6, 9))), **extra)
        except cv.error:
            continue
        raise AssertionError("5x7 + 6x9 was accepted")
    same(cv.add(pending, x), full(30, np.uint8))


# Threads and fork


def test_threads_share_one_pending_result(place):
    """Race: a result made on one thread is used, unfinished, by several others."""
    a = noise((256, 256)).astype(np.float32)
    x = place(a)
    for _ in range(4):
        shared = x
        for _ in range(30):
            shared = cv.add(shared, x)
        in_threads(4, lambda i, shared=shared: same(cv.add(shared, i), a * 31 + i, f"thread {i}:"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child(place):
    """Fork: the child waits on a pool or device it did not inherit (a clear error is accepted)."""
    if not hasattr(os, "fork"):
        return
    a = noise((600, 600, 3))

    def work(wrapper):  # big enough to wake a thread pool
        same(cv.cvtColor(cv.bitwise_not(wrapper(a)), cv.COLOR_BGR2RGB), 255 - a[..., ::-1])

    work(np.asarray)
    work(place)
    pid = os.fork()
    if pid == 0:
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)  # the child ends itself if it hangs
            work(np.asarray)  # NumPy in, NumPy out must simply work: data loaders rely on it
            with contextlib.suppress(cv.error):
                work(place)
            code = 0
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code != -signal.SIGALRM, "the child hung"
    assert code == 0, f"the child ended with {code}"
    work(place)


# Reductions


def test_sum_past_32_bits(place):
    """Narrow accumulator: integer sums wrap at 32 bits."""
    for value, dtype, shape in (
        (40000, np.uint16, (480, 640)),
        (2**31 - 1, np.int32, (5, 7)),
        (255, np.uint8, (4200, 4200)),
    ):
        got, want = cv.sumElems(place(full(value, dtype, shape)))[0], value * shape[0] * shape[1]
        assert got == want, f"{np.dtype(dtype)}{shape} of {value}: got {got:.0f}, want {want}"


def test_stddev_on_a_large_offset(place):
    """Cancellation: E[x^2] - E[x]^2 loses a small spread around a large mean."""
    mean, dev = cv.meanStdDev(place(np.tile(row([1e9, 1e9 + 2], np.float64), (8, 8))))
    near(mean, [[1e9 + 1]], 1e-3)
    near(dev, [[1.0]], tolerance=1e-3, note="stddev:")


def test_minmaxloc_of_a_flat_image(place):
    """Sentinel clash: pixels equal to the search's start value are never found."""
    for value, dtype in ((255, np.uint8), (0, np.uint8), (np.inf, np.float32)):
        result = low, high, *places = cv.minMaxLoc(place(full(value, dtype)))
        assert low == high == value and all(0 <= x < 7 and 0 <= y < 5 for x, y in places), f"all {value}: got {result}"


def test_nan_in_search_and_compare(place):
    """NaN: minMaxLoc may skip it, return it or refuse, but not invent a value; compare is IEEE."""
    for column in (0, 17, 66):  # first lane, middle, scalar tail
        a = row(range(1, 68), np.float32)
        a[0, column] = np.nan
        low, high, at_low, at_high = cv.minMaxLoc(place(a))
        for got, at, want in ((low, at_low, np.nanmin(a)), (high, at_high, np.nanmax(a))):
            assert math.isnan(got) or (got == want and a[at[1], at[0]] == want), (column, got, at, want)
        same(cv.compare(place(a), place(a), cv.CMP_NE), sat8(255 * np.isnan(a)))
        same(cv.inRange(place(a), 0, 100), sat8(255 * ~np.isnan(a)))


# Saturation, scalars, precision


def test_multiply_uint16_saturates(place):
    """Narrow intermediate: a 16-bit product overflows before it is clamped."""
    a = np.resize(np.uint16([60000, 200, 65535, 300, 46341]), (3, 67))
    same(cv.multiply(place(a), place(a)), np.minimum(a.astype(np.int64) ** 2, 65535).astype(np.uint16))


def test_int32_overflow_has_one_rule(place):
    """Paths disagree: int32 overflow may clamp or wrap, but the same way for ndarray and UMat."""
    a, b = full(2**31 - 1, np.int32, (3, 67)), full(5, np.int32, (3, 67))
    plain = cv.add(a, b)
    assert set(plain.ravel().tolist()) in ({2**31 - 1}, {-(2**31) + 4}), np.unique(plain)
    same(cv.add(place(a), place(b)), plain, "against the ndarray path:")


def test_wide_types_keep_their_digits(place):
    """Narrow intermediate: int32 or float64 data passes through float32."""
    d = row([1 + 2.0**-40, 2, 3, 4, 5], np.float64)
    near(cv.scaleAdd(place(d), 0.1, place(d)), d * 0.1 + d, 1e-14 * d)
    i = row([2**24 + 1, 2**30 + 1, -(2**24) - 1, 0, 5], np.int32)
    same(cv.addWeighted(place(i), 1, place(i * 0), 1, 0), i, "addWeighted:")


def test_divide_by_zero(place):
    """Special values: integer x / 0 must be 0 (as documented) whatever the types; floats are IEEE."""
    zero = place(full(0, np.uint8, (3, 67)))
    same(cv.divide(place(full(7, np.uint8, (3, 67))), zero), full(0, np.uint8, (3, 67)))
    same(cv.divide(place(full(7, np.int8, (3, 67))), zero, dtype=cv.CV_8S), full(0, np.int8, (3, 67)))
    same(
        cv.divide(place(row([1, -1, 0, 6, 0], np.float32)), place(row([0, 0, 0, 2, 2], np.float32))),
        row([np.inf, -np.inf, np.nan, 3, 0], np.float32),
    )


def test_absdiff_with_scalar_outside_the_type(place):
    """Scalar cast too early: it is clamped to the pixel type before the subtraction."""
    a = row([100, 200, 255, 0, 45], np.uint8)
    same(cv.absdiff(place(a), 300), sat8(abs(a - 300.0)))
    same(cv.absdiff(place(a), -10), sat8(abs(a + 10.0)))


def test_inrange_with_fractional_bounds(place):
    """Scalar cast too early: rounded bounds let in pixels that lie outside them."""
    a = row([9, 10, 11, 20, 21, 22], np.uint8)
    same(cv.compare(place(a), 10.6, cv.CMP_GT), sat8(255 * (a > 10.6)))
    same(cv.inRange(place(a), 10.4, 20.6), row([0, 0, 255, 255, 0, 0], np.uint8), "inRange:")


def test_tiny_arrays_are_not_scalars(place):
    """Operand guessing: an array of up to four elements is mistaken for a Scalar."""
    got = get(cv.add(place(np.uint8([250])), place(np.uint8([10]))))
    same(got.ravel(), np.uint8([255]), "[250] + [10]:")
    same(cv.add(place(np.uint8([[1], [2], [3], [4]])), 10), np.uint8([[11], [12], [13], [14]]))


def test_magnitude_at_extreme_scales(place):
    """Narrow intermediate: the squares overflow or vanish though the answer fits float32."""
    scale = row([1, 1e-3, 1e3, 1e20, 1e-30], np.float32)
    near(cv.magnitude(place(3 * scale), place(4 * scale)), 5.0 * scale, 5e-5 * scale)


# Views, layout, index width


def test_odd_offsets_stay_inside_the_view(place):
    """Alignment: 4-at-a-time LUT, masked write or reduction strays on an odd offset or width."""
    a, mask = noise((9, 23)), noise((9, 23), 1) & 2  # any non-zero mask byte counts
    table = np.random.default_rng(2).permutation(256).astype(np.uint8).reshape(1, 256)
    for start, to, width in ((0, 0, 16), (1, 2, 16), (4, 3, 16), (3, 1, 5), (22, 22, 1)):
        src, part = roi(place(a), 1, 8, start, start + width), a[1:8, start : start + width]
        canvas, want = place(full(9, np.uint8, a.shape)), full(9, np.uint8, a.shape)
        out, inside = roi(canvas, 2, 9, to, to + width), want[2:9, to : to + width]
        cv.LUT(src, place(table), dst=out)
        inside[:] = table[0][part]
        same(canvas, want, f"LUT {start, to, width}:")
        cv.copyTo(src, roi(place(mask), 0, 7, 0, width), out)
        np.copyto(inside, part, where=mask[:7, :width] != 0)
        same(canvas, want, f"masked copy {start, to, width}:")
        assert cv.sumElems(src)[0] == part.sum()


def test_any_numpy_layout(place):
    """Layout: reversed, strided, Fortran, broadcast or misaligned input is read as if dense."""
    a = noise((6, 10)).astype(np.float32)
    misaligned = np.frombuffer(b"\0" + a.tobytes(), np.float32, offset=1).reshape(a.shape)
    for view in (a[::-1], a[:, ::-1], a[::2, ::2], a.T, np.broadcast_to(a[0], a.shape)):
        same(cv.add(place(view), place(view)), view + view, f"strides {view.strides}:")
    for view in (misaligned, a.astype(">f4")):
        same(cv.add(place(view), place(view)), a + a)


def test_masked_op_into_a_new_array(place):
    """Uninitialised memory: pixels outside the mask show what a recycled buffer held."""
    x, mask = place(full(77, np.uint8, (16, 16))), np.eye(16, dtype=np.uint8)
    for op, value in ((cv.add, 154), (cv.bitwise_and, 77)):
        dirty = [cv.bitwise_not(x) for _ in range(8)]
        for d in dirty:
            get(d)
        del dirty, d
        same(op(x, x, mask=place(mask)), mask * np.uint8(value))


def test_border_wider_than_the_image(place):
    """Border indexing: one fold is not enough for wide borders, and width 1 can loop forever."""
    modes = {
        cv.BORDER_REPLICATE: "edge",
        cv.BORDER_REFLECT: "symmetric",
        cv.BORDER_REFLECT_101: "reflect",
        cv.BORDER_WRAP: "wrap",
    }
    for a in (noise((2, 3)), noise((1, 1))):
        for border, mode in modes.items():
            same(cv.copyMakeBorder(place(a), 7, 5, 8, 9, border), np.pad(a, ((7, 5), (8, 9)), mode), mode)
    a = noise((6, 8))
    view = roi(place(a), 2, 4, 3, 6)
    same(cv.copyMakeBorder(view, 1, 1, 1, 1, cv.BORDER_REPLICATE | cv.BORDER_ISOLATED), np.pad(a[2:4, 3:6], 1, "edge"))


def test_index_past_24_bits(place):
    """Index width: mad24 or a float32 index fails beyond 2**24 pixels."""
    n = 2**24 + 37
    a = np.ones((1, n), np.uint8)
    a[0, n - 2], a[0, 2**24 + 1] = 9, 0
    x = place(a)
    assert cv.minMaxLoc(x) == (0, 9, (2**24 + 1, 0), (n - 2, 0)), cv.minMaxLoc(x)
    assert cv.countNonZero(x) == n - 1, cv.countNonZero(x)
    assert np.array_equal(get(cv.flip(x, 1)), a[:, ::-1])


# Output overlaps input


def test_flip_and_transpose_in_place(place):
    """In-place race: pixels are overwritten before their mirror image is read."""
    a = noise((37, 37))
    for code, want in ((0, a[::-1]), (1, a[:, ::-1]), (-1, a[::-1, ::-1])):
        x = place(a.copy())
        cv.flip(x, code, dst=x)
        same(x, want, f"flip {code}:")
    x = place(a.copy())
    cv.transpose(x, dst=x)
    same(x, a.T, "transpose:")


def test_dst_is_src_shifted_by_a_row(place):
    """Partial overlap: the op reads rows it has just written."""
    a = noise((6, 37))
    x = place(a.copy())
    cv.bitwise_not(roi(x, 0, 5, 0, 37), dst=roi(x, 1, 6, 0, 37))
    same(x, np.vstack([a[:1], 255 - a[:5]]))


def test_polar_and_filters_in_place(place):
    """In-place: a second output or a neighbourhood op reads clobbered input."""
    x, y = place(row([3, 0, -5, 8, 1], np.float32)), place(row([4, 2, 12, -6, 1], np.float32))
    angle = np.arctan2([[4, 2, 12, -6, 1]], [[3, 0, -5, 8, 1]]) % (2 * np.pi)
    cv.cartToPolar(x, y, x, y)
    near(x, [[5, 2, 13, 10, 2**0.5]], 1e-5)
    near(y, angle, tolerance=math.radians(0.3))
    a = noise((40, 48))
    x = place(a.copy())
    cv.GaussianBlur(x, (3, 3), 0, dst=x)
    near(x, blur121(a, "reflect"), tolerance=1)
    x = place(a.copy())
    cv.bilateralFilter(x, 5, 40, 2, dst=x)
    near(x, bilateral_by_definition(a, 5, 40, 2), tolerance=1)


# Bilateral filter


def test_bilateral_rounds_to_nearest(place):
    """Rounding bias: truncating the weighted mean darkens the image at every pass."""
    a = noise((40, 48))
    want, got = bilateral_by_definition(a, 5, 40, 2), get(cv.bilateralFilter(place(a), 5, 40, 2))
    near(got, want, tolerance=1.01)
    bias = (got - want).mean()
    assert abs(bias) < 0.1, f"mean error {bias:+.3f} grey levels"


def test_bilateral_window_bigger_than_image_or_tile(place):
    """Tile limits: a wide window outgrows the image, a 16x16 work-group or local memory."""
    for shape, d in (((2, 3), 9), ((1, 9), 5), ((19, 35), 41)):
        a = noise(shape).astype(np.float32)
        near(
            cv.bilateralFilter(place(a), d, 40, 12),
            bilateral_by_definition(a, d, 40, 12),
            tolerance=0.05,
            note=f"d={d}:",
        )
