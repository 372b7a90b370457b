"""kornia-rs, libvips and Halide, for the cases that they have."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from inputs import Inputs, Size, assert_agree, assert_near, smooth_inputs
from timing import Row, Work, against_best

import pixfuse

_TURN = tuple(cv2.getRotationMatrix2D((320, 180), 10, 1.1).ravel())


def _scaled(x: Inputs, factor: float) -> Size:
    return round(x.size[0] * factor), round(x.size[1] * factor)


_KORNIA: dict[str, Callable[[Any, Inputs], Any]] = {
    "addWeighted u8x3": lambda k, x: k.add_weighted(x.u8x3, 0.7, x.u8x3b, 0.3, 0),
    "flip columns u8x3": lambda k, x: k.horizontal_flip(x.u8x3),
    "flip rows u8x3": lambda k, x: k.vertical_flip(x.u8x3),
    "cvtColor BGR2GRAY u8": lambda k, x: k.gray_from_rgb(x.u8x3),
    "cvtColor BGR2GRAY f32": lambda k, x: k.gray_from_rgb_f32(x.unit),
    "cvtColor GRAY2BGR u8": lambda k, x: k.rgb_from_gray(x.u8x1[..., None]),
    "cvtColor BGR2RGB u8": lambda k, x: k.bgr_from_rgb(x.u8x3),
    "cvtColor BGR2BGRA u8": lambda k, x: k.rgba_from_rgb(x.u8x3),
    "cvtColor BGRA2BGR u8": lambda k, x: k.rgb_from_rgba(x.u8x4),
    "cvtColor BGR2HSV f32": lambda k, x: k.hsv_from_rgb(x.unit),
    "cvtColor BGR2Lab f32": lambda k, x: k.lab_from_rgb(x.unit),
    "GaussianBlur 5x5 u8x3": lambda k, x: k.gaussian_blur(x.u8x3, (5, 5), (1.1, 1.1)),
    "blur 3x3 u8x3": lambda k, x: k.box_blur(x.u8x3, (3, 3)),
    "erode 3x3 u8x3": lambda k, x: k.erode(x.u8x3, "box", (3, 3)),
    "medianBlur 3 u8x3": lambda k, x: k.median_blur(x.u8x3, 3),
    "medianBlur 5 u8": lambda k, x: k.median_blur(x.u8x1[..., None], 5),
    "resize 0.4 u8x3": lambda k, x: k.resize(x.u8x3, _scaled(x, 0.4), "bilinear", antialias=False),
    "resize 1.5 u8x3": lambda k, x: k.resize(x.u8x3, _scaled(x, 1.5), "bilinear", antialias=False),
    "resize nearest 1.5 u8x3": lambda k, x: k.resize(x.u8x3, _scaled(x, 1.5), "nearest", antialias=False),
    "resize cubic 1.5 u8x3": lambda k, x: k.resize(x.u8x3, _scaled(x, 1.5), "bicubic", antialias=False),
    "warpAffine u8x3": lambda k, x: k.warp_affine(x.u8x3, _TURN, x.size, "bilinear"),
    "equalizeHist u8": lambda k, x: k.equalize_hist(x.u8x1[..., None]),
    "CLAHE u8": lambda k, x: k.clahe(x.u8x1[..., None], 2.0),
}


# Where kornia-rs takes RGB or has other units, what OpenCV gives for the same work.
_KORNIA_MEANS: dict[str, Callable[[Inputs], Any]] = {
    "cvtColor BGR2GRAY u8": lambda x: cv2.cvtColor(x.u8x3, cv2.COLOR_RGB2GRAY),
    "cvtColor BGR2GRAY f32": lambda x: cv2.cvtColor(x.unit, cv2.COLOR_RGB2GRAY),
    "cvtColor BGR2HSV f32": lambda x: cv2.cvtColor(x.unit, cv2.COLOR_RGB2HSV) * (255 / 360, 255, 1),
    "cvtColor BGR2Lab f32": lambda x: cv2.cvtColor(x.unit, cv2.COLOR_RGB2Lab),
}


def kornia(case: str, inputs: Inputs, with_opencv: Callable[[Any, Inputs], Any]) -> dict[str, Work]:
    from kornia_rs import imgproc

    if (call := _KORNIA.get(case)) is None:
        return {}
    means, smooth = _KORNIA_MEANS.get(case), smooth_inputs()
    assert_near(f"kornia-rs's {case}", call(imgproc, smooth), means(smooth) if means else with_opencv(cv2, smooth))
    return {"kornia-rs": lambda: call(imgproc, inputs)}


def _gray(image: Any) -> Any:
    return image.recomb([[0.114, 0.587, 0.299]])


def _motion(a: Any, b: Any) -> Any:
    first, second = (_gray(frame).cast("uchar").gaussblur(1.1, min_ampl=0.15) for frame in (a, b))
    mask = (first - second).abs() > 25
    return mask.erode([[255] * 3] * 3).dilate([[255] * 7] * 7)


def _thumbnail(a: Any, _: Any) -> Any:
    small = a.shrink(4, 4)
    return (small * 1.5 - small.gaussblur(1, min_ampl=0.01) * 0.5).cast("uchar")


def _tone_map(a: Any, b: Any) -> Any:
    light = a.linear(1 / 64, 0) + b.linear(1 / 255, 0)
    return (light / (light + 1)).linear(255, 0.5).cast("uchar")


_VIPS = {"motion": _motion, "thumbnail": _thumbnail, "tone_map": _tone_map}


def vips(pipeline: str, frames: tuple[Any, Any], want: Any) -> dict[str, Work]:
    if pipeline not in _VIPS:
        return {}
    import pyvips

    pyvips.cache_set_max(0)
    images = [pyvips.Image.new_from_memory(frame.data, frame.shape[1], frame.shape[0], 3, "uchar") for frame in frames]

    def work() -> Any:
        return _VIPS[pipeline](*images).write_to_memory()

    assert_near(f"libvips's {pipeline}", np.frombuffer(work(), np.uint8), want)
    return {"libvips": work}


def _eight_steps(a: Any, b: Any, least: Any, most: Any) -> Any:
    return least(most((a * 0.5 + b - 3) * a + 1, b), 90) * 0.25


def halide_row(size: Size, threads: int, seconds: float) -> Row:
    import halide as hl

    inputs = Inputs(size, np.asarray)
    (a, b), x, y, loop = (inputs.f32x1, inputs.f32x1b), hl.Var(), hl.Var(), hl.Func()
    sources = hl.Buffer(a), hl.Buffer(b)
    loop[x, y] = _eight_steps(sources[0][x, y], sources[1][x, y], hl.min, hl.max)
    loop.vectorize(x, 32)
    if threads > 1:
        loop.parallel(y, 16)
    compiled, result = loop.compile_to_callable([]), np.empty_like(a)
    fused, target = pixfuse.fuse(_eight_steps), hl.Buffer(result)
    compiled(target)
    assert_agree("Halide", fused(a, b, np.minimum, np.maximum), result, 0)
    peers = {"Halide": lambda: compiled(target), "NumPy": lambda: _eight_steps(a, b, np.minimum, np.maximum)}
    return against_best("eight cheap f32 steps", lambda: fused(a, b, np.minimum, np.maximum), peers, seconds)
