"""Where we differ from cv2 on purpose. The table in docs/python.md lists the same cases."""

import numpy as np
import pytest
from numpy import float32, float64, inf, int16, int32, int64, nan, uint8

import pixfuse as pf
from support import full, get, near, noise, row, same

BIG = 2**63 - 1


def wide(values, dtype):
    """Repeated, so that it is too long for a scalar and reaches the vector code."""
    return np.tile(row(values, dtype), (2, 23))


def case(name, function, *inputs, gives):
    return pytest.param(function, inputs, gives, id=name)


ELEMENTWISE = [
    case("NaN to integer", lambda a: pf.convertTo(a, uint8), ([nan, inf], float32), gives=([0, 255], uint8)),
    case("f32 past i32", lambda a: pf.convertTo(a, int32), ([2.0**31], float32), gives=([2**31 - 1], int32)),
    case("i64 add", lambda a: pf.add(a, a), ([BIG, -BIG, 1], int64), gives=([BIG, -BIG - 1, 2], int64)),
    case("i32 add", lambda a: pf.add(a, a), ([2**31 - 1], int32), gives=([2**31 - 1], int32)),
    case("i32 and a fraction", lambda a: pf.add(a, 0.25), ([2**24 + 1], int32), gives=([2**24 + 1], int32)),
    case("i32 and f32", pf.add, ([2**24 + 1], int32), ([0.25], float32), gives=([2**24 + 1], int32)),
    case("i64 multiply", pf.multiply, ([2**53 + 1], int64), ([3], int64), gives=([3 * 2**53 + 3], int64)),
    case("u8 and a half", lambda a: pf.add(a, 0.5), ([0, 1, 2], uint8), gives=([0, 2, 2], uint8)),
    case("absdiff past the type", lambda a: pf.absdiff(a, 300), ([100], uint8), gives=([200], uint8)),
    case("reciprocal of 0", lambda a: pf.divide(7.5, a), ([0, 3], uint8), gives=([0, 2], uint8)),
    case("pow overflow", lambda a: pf.pow(a, 3), ([2000, -2000], int16), gives=([32767, -32768], int16)),
    case("pow -1", lambda a: pf.pow(a, -1), ([2, -2, -1], int16), gives=([0, 0, -1], int16)),
    case("min with NaN", pf.min, ([nan, 1], float32), ([2, nan], float32), gives=([2, 1], float32)),
    case("max with NaN", pf.max, ([nan, 1], float32), ([2, nan], float32), gives=([2, 1], float32)),
    case("threshold on NaN", lambda a: pf.threshold(a, 0, 9, 1)[1], ([nan, 1], float32), gives=([9, 0], float32)),
    case("inRange on NaN", lambda a: pf.inRange(a, -inf, inf), ([nan, 1], float32), gives=([0, 255], uint8)),
    case("inRange fractions", lambda a: pf.inRange(a, 10.4, 20.6), ([10, 11, 21], uint8), gives=([0, 255, 0], uint8)),
]


@pytest.mark.parametrize(("function", "inputs", "gives"), ELEMENTWISE)
def test_elementwise(function, inputs, gives, place):
    same(function(*(place(wide(*each)) for each in inputs)), wide(*gives))


def test_one_number_is_for_every_channel(place):
    a = noise((5, 7, 3))
    same(pf.max(place(a), 99), np.maximum(a, 99))
    same(pf.bitwise_and(place(a), 15), a & 15)
    same(pf.inRange(place(a), 9, 240), ((a >= 9) & (a <= 240)).all(2) * uint8(255))
    same(pf.copyMakeBorder(place(a), 1, 0, 0, 0, pf.BORDER_CONSTANT, value=9)[0], full(9, uint8, (7, 3)))


@pytest.mark.parametrize(("dtype", "error"), [(float32, 1e-6), (float64, 4e-15)])
def test_polar_coordinates_are_accurate(dtype, error, place):
    x, y = wide([3, -1, 1e-20, 1], dtype), wide([4, -2, 1e-20, -1e-30], dtype)
    length, angle = map(get, pf.cartToPolar(place(x), place(y)))
    near(length, np.hypot(x, y, dtype=float), error * length)
    near(angle, wide([np.arctan2(4, 3), np.arctan2(-2, -1) + 2 * np.pi, np.pi / 4, 0], float), error)
    near(pf.polarToCart(place(length), place(angle))[0], x, 2 * error * length)
    assert get(pf.phase(place(x), place(y), angleInDegrees=True)).max() < 360


def test_searches_skip_nan(place):
    a = place(row([nan, 3, 1, 7, nan], float32))
    assert pf.minMaxLoc(a) == (1, 7, (2, 0), (3, 0))
    same(pf.reduce(a, 1, pf.REDUCE_MAX), row([7], float32))
    assert pf.minMaxLoc(place(full(nan, float32))) == (0, 0, (-1, -1), (-1, -1))


def test_norm_keeps_nan(place):
    assert np.isnan(pf.norm(place(row([1, nan, 3, 4, 5], float32)), pf.NORM_INF))


def test_f32_is_reduced_in_f64(place):
    a = np.random.default_rng(0).uniform(0, 300, (17, 31)).astype(float32)
    near(pf.mean(place(a))[0], a.mean(dtype=float64), 1e-12 * 300)


def test_sums_do_not_wrap(place):
    squares = pf.reduce(place(full(255, uint8, (1, 40000))), 1, pf.REDUCE_SUM2, dtype=pf.CV_32S)
    same(squares, row([2**31 - 1], int32))
    assert pf.norm(place(full(-32768, int16)), pf.NORM_L2SQR) == 35 * 2**30
    assert pf.norm(place(full(BIG, int64)), place(full(-BIG, int64)), pf.NORM_INF) == 2.0**64


def test_bilateral_is_not_upset_by_an_outlier(place):
    a = noise((20, 30)).astype(float32)
    spiked = a.copy()
    spiked[0, 0] = 1e6
    clean, got = (get(pf.bilateralFilter(place(each), 5, 30, 2)) for each in (a, spiked))
    near(got[5:, 5:], clean[5:, 5:], 2e-5 * 255)


def test_hsv_goes_back_to_the_nearest_colour(place):
    # Red is 201, blue 201 * (1 - 100 / 255) = 122.18, and green lies a third of the way between them, at 148.45.
    same(pf.cvtColor(place(uint8([[[10, 100, 201], [11, 100, 202]]])), pf.COLOR_HSV2RGB)[0, 0], uint8([201, 148, 122]))
    same(pf.cvtColor(place(uint8([[[0, 2, 100]]])), pf.COLOR_HSV2RGB), uint8([[[100, 99, 99]]]))
    same(pf.cvtColor(place(uint8([[[0, 1, 100]]])), pf.COLOR_HSV2RGB), uint8([[[100, 100, 100]]]))


def test_full_hsv_has_one_scale(place):
    cyan = uint8([[[0, 255, 255]]])
    hsv = pf.cvtColor(place(cyan), pf.COLOR_RGB2HSV_FULL)
    same(hsv, uint8([[[128, 255, 255]]]))
    same(pf.cvtColor(hsv, pf.COLOR_HSV2RGB_FULL), cyan)


def test_float_lab_follows_the_formula(place):
    grays = np.linspace(0.1, 1, 37, dtype=float32)[None, :, None].repeat(3, 2)
    lightness = 116 * ((grays[..., :1].astype(float) + 0.055) / 1.055) ** 0.8 - 16
    near(pf.cvtColor(place(grays), pf.COLOR_RGB2Lab), lightness * (1, 0, 0), 2e-4)


def test_histograms_of_three_axes_accumulate(place):
    arguments = [place(noise((5, 7, 3)))], [0, 1, 2], None, [2, 3, 4], [0, 256] * 3
    assert get(pf.calcHist(*arguments, hist=place(full(1, float32, (2, 3, 4))), accumulate=True)).sum() == 35 + 24


def test_scharr_saturates_once(place):
    same(pf.Scharr(place(row([0, 0, 8000, 0, 0], int16)), -1, 1, 0, scale=0.25), row([0, 32000, 0, -32000, 0], int16))


def test_an_even_gaussian_kernel_samples_the_bell():
    bell = np.exp(-0.5 * np.array([[-1.5], [-0.5], [0.5], [1.5]]) ** 2)
    near(pf.getGaussianKernel(4, 1), bell / bell.sum(), 1e-15)


def test_warps_keep_fine_positions_and_far_borders(place):
    ramp = np.tile(np.arange(8, dtype=float32)[:, None] * 128, (5, 1, 2))
    same(pf.warpAffine(place(ramp), [[1, 0, -1 / 128], [0, 1, 0]], (7, 5)), ramp[:, :7] + 1)
    tiled = pf.warpAffine(place(ramp), np.eye(2, 3), (40, 5), flags=pf.INTER_CUBIC, borderMode=pf.BORDER_WRAP)
    same(tiled, np.tile(ramp, (1, 5, 1)))


def test_a_cubic_warp_keeps_a_transparent_background(place):
    background = noise((9, 40))
    got = pf.warpAffine(
        place(noise((5, 5), 1)), np.eye(2, 3), (40, 9), place(background.copy()), pf.INTER_CUBIC, pf.BORDER_TRANSPARENT
    )
    same(got[:, 8:], background[:, 8:])


def test_a_view_is_the_whole_image(place):
    a = noise((12, 14))
    same(pf.GaussianBlur(place(a)[2:9, 3:11], (5, 5), 0), pf.GaussianBlur(a[2:9, 3:11].copy(), (5, 5), 0))


def test_int64_stays_int64(place):
    same(pf.add(place(full(1, int64)), 1), full(2, int64))


def test_empty_images_give_empty_results(place):
    same(pf.add(place(full(0, uint8, (0, 7))), 1), full(0, uint8, (0, 7)))
