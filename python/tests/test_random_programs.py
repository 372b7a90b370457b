"""Seeded sequences of operations, views, writes, reads and drops on UMats, against the same on NumPy arrays."""

import numpy as np
import pytest

import pixfuse as pf
from support import same

STEPS = 40
TYPES = [np.uint8, np.uint8, np.int16, np.uint16, np.int32, np.float32]
MODES = {pf.BORDER_REPLICATE: "edge", pf.BORDER_REFLECT: "symmetric", pf.BORDER_WRAP: "wrap"}
MODES |= {pf.BORDER_REFLECT_101: "reflect", pf.BORDER_CONSTANT: "constant"}


def saturated(values, dtype):
    if np.dtype(dtype).kind == "f":
        return values.astype(dtype)
    return np.clip(np.rint(np.nan_to_num(values)), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def rows_axis(a):
    return int(a.ndim == 4)


def padded(a, down, across, border):
    return np.pad(a, [(0, 0)] * rows_axis(a) + [down, across, (0, 0)][: a.ndim], MODES[border])


def windows(a, size, border):
    wide = padded(a, *((side // 2, (side - 1) // 2) for side in size), border)
    return np.lib.stride_tricks.sliding_window_view(wide, size, axis=(rows_axis(a), rows_axis(a) + 1))


class Program:
    """Each variable is a UMat and its model. Views of either share their storage in the same way."""

    def __init__(self, draw, place):
        self.draw, self.place, self.log, self.variables = draw, place, [], []
        self.size = draw.pick([(5, 5), (9, 9), (17, 70), (66, 66), (130, 41), (72, 136), (1, 1), (1, 9), (7, 1)])
        self.batch = draw.pick([0, 0, 1, 3])

    def pick(self):
        return self.draw.pick(self.variables)

    def fresh(self, shape, dtype):
        array = self.draw.image(shape, dtype, -200, 200)
        lazy, model = self.place(array), array.copy()
        array[...] = 0
        return lazy, model

    def like(self, model):
        alike = [pair for pair in self.variables if (pair[1].shape, pair[1].dtype) == (model.shape, model.dtype)]
        return self.draw.pick(alike) if self.draw.chance(0.85) else self.fresh(model.shape, model.dtype)

    def new(self):
        channels = self.draw.pick([(), (), (2,), (3,), (4,)])
        shape = (self.batch, *self.size, *(channels or [1])) if self.batch else self.size + channels
        return self.fresh(shape, self.draw.pick(TYPES))

    def view(self):
        (u, a), d = self.pick(), self.draw
        if d.chance(0.2):
            first = d.whole(0, rows_axis(a)) if a.shape[0] * a.shape[1] < 30 else rows_axis(a)
            return u.swapaxes(first, first + 1), a.swapaxes(first, first + 1)

        def part(extent):
            start = d.whole(0, extent // 3)
            return d.pick([np.s_[:], np.s_[::-1], np.s_[start::2], np.s_[start : start + (extent + 1) // 2]])

        outer, last = a.shape[: 2 + rows_axis(a)], np.s_[-1:] if self.batch else -1
        key = (*map(part, outer), *(d.pick([np.s_[:], np.s_[::-1], last]) for _ in a.shape[len(outer) :]))
        return u[key], a[key]

    def saturating(self):
        u, a = self.pick()
        v, b = self.like(a)
        name, model = self.draw.pick([("add", np.add), ("subtract", np.subtract), ("max", np.fmax), ("min", np.fmin)])
        want = saturated(model(a.astype(np.float64), b), a.dtype)
        if self.draw.chance(0.6):
            return getattr(pf, name)(u, v), want
        (target, old), mask = self.like(a), self.draw.mask((*a.shape[:3], 1) if self.batch else a.shape[:2])
        is_masked = name in ("add", "subtract") and self.draw.chance()
        assert getattr(pf, name)(u, v, dst=target, **({"mask": mask} if is_masked else {})) is target
        chosen = mask.reshape(a.shape[: 2 + rows_axis(a)]) != 0 if is_masked else ...
        old[chosen] = want[chosen]
        return None

    def operator(self):
        u, a = self.pick()
        v, b = self.like(a)
        colour = np.arange(1, 1 + a.shape[-1]).astype(a.dtype)
        forms = [lambda x, y: x - y, lambda x, y: np.where(x > y, x, 3), lambda x, y: x + colour, lambda x, y: x.copy()]
        form = self.draw.pick(forms)
        return form(u, v), form(a, b)

    def convert(self):
        (u, a), dtype = self.pick(), self.draw.pick(TYPES)
        return pf.convertTo(u, dtype), saturated(a.astype(np.float64), dtype)

    def filter(self):
        (u, a), d = self.pick(), self.draw
        size, border = (d.pick([1, 2, 3, 13]), d.pick([1, 3, 4, 17])), d.pick(list(MODES))
        if a.dtype.itemsize <= 2 and d.chance():
            want = windows(a, size, border).sum((-2, -1), np.int32)
            return pf.boxFilter(u, pf.CV_32S, size[::-1], normalize=False, borderType=border), want
        got = pf.dilate(u, np.ones(size, np.uint8), borderType=border, borderValue=0)
        return got, windows(a, size, border).max((-2, -1))

    def rearrange(self):
        (u, a), d = self.pick(), self.draw
        if a.size > 40_000:
            return None
        if d.chance():
            v, b = self.like(a)
            join, axis = d.pick([(pf.vconcat, 0), (pf.hconcat, 1)])
            return join([u, v]), np.concatenate([a, b], rows_axis(a) + axis)
        down, across, border = (d.whole(0, 3), d.whole(0, 9)), (d.whole(0, 9), d.whole(0, 3)), d.pick(list(MODES))
        return pf.copyMakeBorder(u, *down, *across, border), padded(a, down, across, border)

    def write(self):
        u, a = self.pick()
        v, b = self.like(a)
        kind = self.draw.whole(0, 3)
        for x, y in ((u, v), (a, b.copy())):
            if kind == 0:
                x[...] = y
            elif kind == 1:
                x[1:] = y[:-1]
            elif kind == 2:
                x[y > 50] = 4
            else:
                x -= y

    def read(self):
        u, a = self.pick()
        kind = self.draw.whole(0, 2)
        if kind == 0:
            pf.finish(u, self.pick()[0])
        elif kind == 1:
            assert np.max(pf.norm(u, pf.NORM_INF)) == np.abs(a.astype(np.float64)).max(), self.log
        else:
            same(u.get(), a, self.log)

    def drop(self):
        if len(self.variables) > 1:
            del self.variables[self.draw.whole(0, len(self.variables) - 1)]

    def run(self):
        steps = [self.view] * 2 + [self.saturating, self.operator, self.convert, self.filter, self.rearrange]
        steps += [self.write] * 2 + [self.read, self.drop, self.drop]
        for step in [self.new, self.new, *(self.draw.pick(steps) for _ in range(STEPS))]:
            self.log.append(step.__name__)
            self.variables += filter(None, [step()])
        for u, a in self.variables[-3:] if self.place.compiles else self.variables:
            same(u.get(), a, self.log)


@pytest.mark.filterwarnings("ignore:overflow")
def test_random_programs(device, trials):
    for draw in trials(device):
        program = Program(draw, device)
        program.log.append(f"seed {draw.seed}")
        program.run()
