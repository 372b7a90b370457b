"""The functions from ImageMagick and ArrayFire. The library's own tests check their values in depth."""

import numpy as np
import pytest

import pixfuse as pf
from support import full, get, near, noise, same

ORANGE_BGR = full([50, 100, 200], np.uint8, (5, 7, 3))


@pytest.mark.parametrize(("method", "gray"), [("Rec709Luma", 118), ("rec601luma", 124), ("LIGHTNESS", 125)])
def test_grayscale(method, gray, place):
    same(pf.grayscale(place(ORANGE_BGR), method), full(gray, np.uint8))


def test_channel_order_and_defaults():
    same(pf.grayscale(ORANGE_BGR), pf.grayscale(ORANGE_BGR[..., ::-1], order="rgb"))
    same(pf.modulate(ORANGE_BGR), ORANGE_BGR)


def test_modulate_takes_red_to_green(place):
    red = place(full([0, 0, 255, 9], np.uint8, (5, 7, 4)))
    same(pf.modulate(red, hue=500 / 3), full([0, 255, 0, 9], np.uint8, (5, 7, 4)))


@pytest.mark.parametrize("kind", ["uniform", "Gaussian", "MULTIPLICATIVE", "Impulse", "Laplacian", "Poisson", "Random"])
def test_a_seed_gives_the_same_noise_everywhere(kind, place):
    a = noise((20, 30, 4))
    got = get(pf.addNoise(place(a), kind, 0.8, seed=5))
    same(got, pf.addNoise(a, kind, 0.8, seed=5))
    same(got[..., 3], a[..., 3])
    assert (got != pf.addNoise(a, kind, 0.8, seed=6)).any()


def test_noise_strength_and_channels():
    a = full(0.5, np.float32, (300, 300, 3))
    near(pf.addNoise(a, "Gaussian", attenuate=0.5, channels=[1]).std((0, 1)), [0, 0.039, 0], 0.001)
    assert (pf.addNoise(a, "Gaussian") != pf.addNoise(a, "Gaussian")).any()


def test_arrayfire_bilateral(place):
    a = noise((9, 11, 2))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, [(3, 3), (3, 3), (0, 0)], "edge"), (7, 7), (0, 1))
    squares = np.arange(-3, 4) ** 2
    differences = windows.astype(float) - a[..., None, None]
    weights = np.exp(-(squares + squares[:, None]) / (2 * 2.25**2) - differences**2 / (2 * 25.5**2))
    want = (weights * windows).sum((3, 4)) / weights.sum((3, 4))
    same(pf.bilateral(place(a), 2.25, 25.5), want.astype(np.float32), tolerance=2e-5 * 255)
