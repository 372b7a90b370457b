"""`pixfuse.fuse`: the values of the undecorated function, in fewer passes."""

import collections
import pickle
import threading

import numpy as np
import pytest

import pixfuse as pf
from support import Place, counted, noise, same

A, B = noise((40, 50, 3)), noise((40, 50, 3), 1)
Pair = collections.namedtuple("Pair", "first second")


def mixed(a, b):
    x = pf.GaussianBlur(pf.addWeighted(a, 0.7, b, 0.3, 0), (3, 3), 0)
    return (x[..., ::-1].astype(np.float32) / 255).transpose(2, 0, 1)


def control_flow(a, b):
    for _ in range(3):
        a = pf.add(a, 30) if pf.mean(a)[0] < 170 else a // 2
    return a, pf.countNonZero(a[..., 0]), a.max(), a[3, 4, 0]


def writes_into_arguments(a, b):
    before = a + 1
    pf.absdiff(a, b, dst=a)
    a[5:9, ::2] += 3
    b[b > 200] = 0
    pf.flip(b, 1, b)
    return before, a + b


def writes_through_numpy(a, b):
    before, real = a + 1, np.asarray(a)
    real[0] = 1
    between = a + 1
    real[1] = 2
    b.reshape(-1)[::5] = 0
    return before, between, a + b


def writes_into_local_arrays(a, b):
    canvas, offset = np.zeros((50, 60, 3), np.uint8), np.ones_like(A)
    canvas[:40, :50] = a
    pf.add(a, b, dst=canvas[10:, 10:])
    result = a + offset
    offset += b
    return canvas, result, offset


def small_arrays(a, b):
    return pf.inRange(a, b[0, 0] // 4, np.array([250, 240, 230])), pf.transform(a, b[0, :3] / 500)


def several_planes(a, b):
    return *pf.split(pf.max(a, b)), a[2:5], np.dstack([a, b])


@pytest.mark.parametrize(
    "function",
    [
        mixed,
        control_flow,
        writes_into_arguments,
        writes_through_numpy,
        writes_into_local_arrays,
        small_arrays,
        several_planes,
    ],
)
def test_values_are_those_of_the_plain_function(function, device):
    plain, fused = [A.copy(), B.copy()], [A.copy(), B.copy()]
    want, got = function(*plain), pf.fuse(device=device.name)(function)(*fused)
    want, got = ([*each] if isinstance(each, tuple) else [each] for each in (want, got))
    for ours, theirs in zip(got + fused, want + plain, strict=True):
        assert type(ours) is type(theirs)
        same(np.asarray(ours), np.asarray(theirs))


def test_on_the_cpu_even_the_last_bits_are_numpys():
    def function(a):
        x = a / 255
        np.asarray(x)[0] = 0.5
        return np.exp(x) + x**2.2

    same(pf.fuse(function)(A), function(A))


def test_results_share_a_pass_and_nothing_is_copied():
    @pf.fuse
    def function(a, b):
        difference = pf.absdiff(a, b)
        return pf.add(difference, 1), difference * 2

    with counted() as cost:
        function(A, B)
    assert (cost["passes"], cost["stored_bytes"]) == (1, 2 * A.size)


def test_containers_in_and_out(device):
    @pf.fuse(device=device.name)
    def function(frames, *, named):
        assert all(type(each) is pf.UMat for each in (*frames, named["b"]))
        frames.append(frames[0] + 1)
        return {"list": [frames[0], "text"], "pair": Pair(named["b"] + 1, None)}

    frames = [A]
    result = function(frames, named={"b": B})
    assert result["list"][0] is A and frames[0] is A and result["list"][1] == "text"
    assert type(result["pair"].first) is type(frames[1]) is np.ndarray
    same(frames[1], A + 1)


def test_overlapping_arguments(device):
    def function(whole, part):
        before = whole + 0
        part[...] = 7
        return before, whole + 0

    a = A.copy()
    before, after = pf.fuse(function, device=device.name)(a, a[3:9])
    same(before, A)
    same(after, a)
    assert (a[3:9] == 7).all()


def test_a_write_to_the_array_behind_an_argument():
    a = A.copy()

    @pf.fuse
    def function(x):
        before = x + 0
        pf.bitwise_not(a, dst=a)
        return before

    same(function(a), A)


@pytest.mark.parametrize("fails", [False, True])
def test_an_image_that_outlives_the_call_is_settled(fails, device):
    kept = []

    @pf.fuse(device=device.name)
    def function(frame):
        kept.extend([frame, frame[2:], pf.add(frame, 1)])
        if fails:
            raise KeyError

    frame = A.copy()
    try:
        function(frame)
    except KeyError:
        assert fails
    frame[:] = 0
    for got, want in zip(kept, [A, A[2:], pf.add(A, 1)], strict=True):
        same(got, want)


class Background:
    average = None

    @pf.fuse
    def update(self, frame):
        self.average = frame.copy() if self.average is None else pf.addWeighted(self.average, 0.9, frame, 0.1, 0)
        return pf.absdiff(frame, self.average)


def test_state_is_computed_with_the_results():
    fused, plain, frame = Background(), Background(), A.copy()
    for step in range(5):
        frame[:] = noise(A.shape, step)
        with counted() as cost:
            got = fused.update(frame)
        assert step == 0 or cost["passes"] == 1
        same(got, Background.update.__wrapped__(plain, frame))


@pf.fuse
def brighter(a):
    """Adds one."""
    return pf.add(a, 1)


def test_pickling():
    assert pickle.loads(pickle.dumps(brighter)) is brighter
    assert (brighter.__name__, brighter.__doc__) == ("brighter", "Adds one.")
    same(pickle.loads(pickle.dumps(pf.fuse(mixed, device="cpu")))(A, B), mixed(A, B))
    same(pickle.loads(pickle.dumps(Background().update))(A), A * 0)


def test_nested_functions_fuse_together():
    with counted() as cost:
        got = pf.fuse(lambda a: brighter(brighter(a)))(A)
    assert cost["passes"] == 1
    same(got, pf.add(A, 2))


def test_read_only_and_unusual_arguments():
    frozen = np.broadcast_to(A, A.shape)
    same(brighter(frozen), pf.add(A, 1))
    with pytest.raises(ValueError, match="read-only"):
        pf.fuse(lambda a: a.fill(0))(frozen)
    same(pf.fuse(lambda a: a * 2)(A * 1j), A * 2j)


def test_threads_have_scopes_of_their_own():
    gate, results = threading.Barrier(4), {}

    @pf.fuse
    def function(a, step):
        result = a + step
        gate.wait(300)
        return result

    threads = [threading.Thread(target=lambda n=n: results.update({n: function(A, n)})) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for step in range(4):
        same(results[step], A + step)


def test_chains_of_float_steps_give_the_values_of_single_steps(trials):
    """The CPU runs these in registers, with either operand as the running value."""
    binary = [np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum]
    binary += [pf.add, pf.subtract, pf.absdiff, pf.min, pf.max, pf.multiply, pf.divide]
    unary = [np.negative, np.abs, np.rint, pf.sqrt, lambda x: pf.convertTo(x, pf.CV_32F, 0.3, 2)]
    unary += [lambda x: pf.addWeighted(x, 0.3, x * 2, -2, 1)]
    for draw in trials(Place("cpu")):
        shape = draw.pick([(1, 4099), (17, 300), (9, 171, 3)])
        images = [draw.image(shape, np.float32) for _ in range(3)]
        images[0].flat[::7] = np.nan
        steps = [(draw.pick(binary + unary), draw.whole(0, 3), draw.pick([1, -1])) for _ in range(draw.whole(2, 9))]

        def chain(*images, steps=steps):
            x = images[0]
            for function, other, order in steps:
                x = function(x) if function in unary else function(*(x, (*images, 2.5)[other])[::order])
            return x

        with np.errstate(all="ignore"):
            same(pf.fuse(chain)(*images), chain(*images), f"seed {draw.seed}")
