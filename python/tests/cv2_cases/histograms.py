"""Histograms, and equalising by them."""

import numpy as np

from .trial import Trial, case, one


@case("calcHist")
def _(d, name):
    a = one(d, [np.uint8, np.uint16, np.float32], low=-10, high=300)
    images = [a] + [d.image((*a.shape[:2], 2), a.dtype, -10, 300)] * d.chance(0.3)
    channels = sum(image.size // (a.shape[0] * a.shape[1]) for image in images)
    choices = [(256, [0, 256]), (16, [0, 256]), (10, [20, 180]), (180, [0, 180]), (30, [0, 180]), (7, [-3.3, 99.9])]
    axes = [d.pick(choices[count > 2 :]) for count in [d.pick([1, 1, 2, 2, 3])] for _ in range(count)]
    mask = d.image(a.shape[:2], np.uint8, 0, 2) if d.chance(0.4) else None
    bins, ranges = [count for count, _ in axes], [end for _, ends in axes for end in ends]
    # cv2 drops the earlier counts of three axes.
    adds = len(axes) < 3 and d.chance(0.2)
    earlier = {"hist": d.image(bins, np.int32, 0, 9).astype(np.float32), "accumulate": True} if adds else {}
    return Trial(images, [d.whole(0, channels - 1) for _ in axes], mask, bins, ranges, **earlier, takes_dst=False)


@case("equalizeHist")
def _(d, name):
    low = d.whole(0, 200)
    return Trial(one(d, [np.uint8], [1], low=low, high=low + d.pick([0, 1, 30, 255])))


@case("createCLAHE")
def _(d, name):
    a = one(d, [np.uint8] * 3 + [np.uint16], [1], **d.pick([{}, {"low": 90, "high": 120}]))
    settings = d.pick([(), (d.pick([0, 0.5, 2, 3.7, 40]), (d.whole(1, 9), d.whole(1, 4)))])
    return Trial(a, call=lambda cv, *args, **options: cv.createCLAHE(*settings).apply(*args, **options))
