"""Each operation alone, against OpenCV."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import cpu_peers
import numpy as np
from bandwidth import share_of_copy
from inputs import AS_WRITTEN, Form, Inputs, Library, Size, assert_agree, cropped, libraries
from timing import Row, Work, against_best

import pixfuse

Call = Callable[[Any, Inputs], Any]
MIX = np.array([[0.5, 0.3, 0.1, 4], [0.1, 0.7, 0.2, 0], [0.3, 0.1, 0.5, 9]])
TAPS = np.array([1, 3, 6, 9, 7, 2, 1], np.float32) / 29
SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)
STREAK = (np.eye(7, dtype=np.float32) + 0.1) / 11.9
SQUARES = {side: np.ones((side, side), np.uint8) for side in (3, 15, 101)}
ELLIPSE = pixfuse.getStructuringElement(pixfuse.MORPH_ELLIPSE, (9, 9))
TURNS = np.stack([pixfuse.getRotationMatrix2D((320, 180), 10 + angle, 1.1) for angle in range(16)])
TURN = TURNS[0]
CORNERS = np.array([(0, 0), (1920, 0), (1920, 1080), (0, 1080)], np.float32)
MOVED = np.array([(90, 40), (1800, -30), (1990, 1100), (-20, 1000)], np.float32)
TILT = pixfuse.getPerspectiveTransform(CORNERS, MOVED)
CROP_SIZE = 224, 224
# Below 8K, the launch and the wait hide how well memory is used.
BANDWIDTH_FROM_PIXELS = 7680 * 4320


@dataclass
class Case:
    call: Call
    tolerance: float | None = 0  # None where the results are not meant to agree
    peer: Call | None = None  # where cv2 has no such function
    note: str = ""
    reads_all: bool = True  # whether it has to read the whole of each input, which its share of a copy assumes
    takes_any_type: bool = True  # whether the check holds for the other types of the matrix


MORE_EXACT = "more exact than OpenCV"


def _converting(image: str, conversion: str, tolerance: float = 0) -> Case:
    code = getattr(pixfuse, f"COLOR_{conversion}")
    return Case(lambda cv, x: cv.cvtColor(getattr(x, image), code), tolerance)


def _resizing(image: str, factor: float, method: str) -> Case:
    code, tolerance = getattr(pixfuse, f"INTER_{method}"), int(image.startswith("u") and "NEAREST" not in method)
    return Case(
        lambda cv, x: cv.resize(getattr(x, image), None, fx=factor, fy=factor, interpolation=code),
        tolerance,
        reads_all=factor >= 0.5 or method == "AREA",
    )


def _rectangles(size: Size) -> list[tuple[int, int, int, int]]:
    rows, cols = size
    return [(cols * n // 24, rows * n // 32, cols // 8 + n * cols // 128, rows // 3) for n in range(16)]


CASES: dict[str, Case] = {
    "add u8x3": Case(lambda cv, x: cv.add(x.u8x3, x.u8x3b)),
    "add f32": Case(lambda cv, x: cv.add(x.f32x1, x.f32x1b)),
    "add i32": Case(lambda cv, x: cv.add(x.i32x1, x.i32x1b)),
    "add scalar u8x3": Case(lambda cv, x: cv.add(x.u8x3, (1.0, 20.0, 3.0, 0.0))),
    "add masked u8x3": Case(lambda cv, x: cv.add(x.u8x3, x.u8x3b, mask=x.mask)),
    "subtract u8 to i16": Case(lambda cv, x: cv.subtract(x.u8x1, x.u8x1b, dtype=cv.CV_16S)),
    "subtract scalar u8x3 to f32": Case(lambda cv, x: cv.subtract(x.u8x3, (1.5, 2.5, 3.5, 0.0), dtype=cv.CV_32F)),
    "multiply u8x3": Case(lambda cv, x: cv.multiply(x.u8x3, x.u8x3b)),
    "multiply scaled u8x3": Case(lambda cv, x: cv.multiply(x.u8x3, x.u8x3b, scale=1 / 255), 1),
    "multiply scalar u16": Case(lambda cv, x: cv.multiply(x.u16x1, (0.3, 0.3, 0.3, 0.3)), 1),
    "multiply f64": Case(lambda cv, x: cv.multiply(x.f64x1, x.f64x1b)),
    "divide u8x3": Case(lambda cv, x: cv.divide(x.u8x3, x.u8x3b, scale=255), 1),
    "divide f32": Case(lambda cv, x: cv.divide(x.f32x1, x.f32x1b)),
    "reciprocal f32": Case(lambda cv, x: cv.divide(2.0, x.f32x1)),
    "absdiff u8x3": Case(lambda cv, x: cv.absdiff(x.u8x3, x.u8x3b)),
    "min i16": Case(lambda cv, x: cv.min(x.i16x1, x.i16x1b)),
    "max f32": Case(lambda cv, x: cv.max(x.f32x1, x.f32x1b)),
    "addWeighted u8x3": Case(lambda cv, x: cv.addWeighted(x.u8x3, 0.7, x.u8x3b, 0.3, 0), 1),
    "scaleAdd f32": Case(lambda cv, x: cv.scaleAdd(x.f32x1, 0.5, x.f32x1b)),
    "convertScaleAbs i16": Case(lambda cv, x: cv.convertScaleAbs(x.i16x1, alpha=0.01, beta=3), 1),
    "convertTo u8 to f32": Case(
        lambda cv, x: cv.convertTo(x.u8x1, cv.CV_32F, 0.5),
        peer=lambda cv, x: cv.multiply(x.u8x1, 0.5, dtype=cv.CV_32F),
        note="against multiply",
    ),
    "compare u8": Case(lambda cv, x: cv.compare(x.u8x1, x.u8x1b, cv.CMP_GT)),
    "compare scalar f32": Case(lambda cv, x: cv.compare(x.f32x1, (4.0,) * 4, cv.CMP_GT)),
    "inRange u8x3": Case(lambda cv, x: cv.inRange(x.u8x3, (35.0, 60.0, 40.0, 0.0), (185.0, 255.0, 255.0, 0.0))),
    "bitwise_and u8x3": Case(lambda cv, x: cv.bitwise_and(x.u8x3, x.u8x3b)),
    "bitwise_or u16": Case(lambda cv, x: cv.bitwise_or(x.u16x1, x.u16x1b)),
    "bitwise_xor masked u8": Case(lambda cv, x: cv.bitwise_xor(x.u8x1, x.u8x1b, mask=x.mask)),
    "bitwise_not u8x4": Case(lambda cv, x: cv.bitwise_not(x.u8x4)),
    "transform u8x3": Case(lambda cv, x: cv.transform(x.u8x3, MIX), 1),
    "transform f32x3": Case(lambda cv, x: cv.transform(x.f32x3, MIX)),
    "LUT u8x3": Case(lambda cv, x: cv.LUT(x.u8x3, x.table)),
    "pow 3 f32": Case(lambda cv, x: cv.pow(x.f32x1, 3), takes_any_type=False),
    "pow 2.2 f32": Case(lambda cv, x: cv.pow(x.f32x1, 2.2)),
    "sqrt f32": Case(lambda cv, x: cv.sqrt(x.f32x1)),
    "exp f32": Case(lambda cv, x: cv.exp(x.f32x1)),
    "exp f64": Case(lambda cv, x: cv.exp(x.f64x1)),
    "log f32": Case(lambda cv, x: cv.log(x.f32x1)),
    "log f64": Case(lambda cv, x: cv.log(x.f64x1)),
    "magnitude f32": Case(lambda cv, x: cv.magnitude(x.f32x1, x.f32x1b), note=MORE_EXACT),
    "phase f32": Case(lambda cv, x: cv.phase(x.f32x1, x.f32x1b), 5e-3, note=MORE_EXACT),
    "cartToPolar f32": Case(lambda cv, x: cv.cartToPolar(x.f32x1, x.f32x1b), 5e-3, note=MORE_EXACT),
    "polarToCart f32": Case(lambda cv, x: cv.polarToCart(x.f32x1, x.f32x1b)),
    "patchNaNs f32": Case(lambda cv, x: cv.patchNaNs(x.f32x1p, 0)),
    "randn f32": Case(lambda cv, x: cv.randn(x.f32x1r, 0, 1), None),
    "randu u8x3": Case(lambda cv, x: cv.randu(x.u8x3r, (0, 0, 0), (200, 200, 200)), None),
    "copyTo masked u8x3": Case(lambda cv, x: cv.copyTo(x.u8x3, x.mask, x.u8x3c)),
    "setTo masked u8x3": Case(
        lambda cv, x: cv.setTo(x.u8x3s, (1, 2, 3), x.mask),
        None,
        peer=lambda cv, x: cv.copyTo(x.u8x3, x.mask, x.u8x3s),
        note="against copyTo",
    ),
    "setIdentity f32": Case(lambda cv, x: cv.setIdentity(x.f32x1i)),
    "copyMakeBorder reflect u8x3": Case(lambda cv, x: cv.copyMakeBorder(x.u8x3, 8, 8, 8, 8, cv.BORDER_REFLECT_101)),
    "copyMakeBorder constant u8": Case(lambda cv, x: cv.copyMakeBorder(x.u8x1, 3, 3, 3, 3, cv.BORDER_CONSTANT)),
    "flip columns u8x3": Case(lambda cv, x: cv.flip(x.u8x3, 1)),
    "flip rows u8x3": Case(lambda cv, x: cv.flip(x.u8x3, 0)),
    "flip both f32": Case(lambda cv, x: cv.flip(x.f32x1, -1)),
    "rotate u8x3": Case(lambda cv, x: cv.rotate(x.u8x3, cv.ROTATE_90_CLOCKWISE)),
    "transpose u8": Case(lambda cv, x: cv.transpose(x.u8x1)),
    "transpose u8x3": Case(lambda cv, x: cv.transpose(x.u8x3)),
    "transpose f32": Case(lambda cv, x: cv.transpose(x.f32x1)),
    "split u8x3": Case(lambda cv, x: cv.split(x.u8x3)),
    "merge u8x3": Case(lambda cv, x: cv.merge([x.u8x1, x.u8x1b, x.u8x1c])),
    "mixChannels u8x4 to u8x3": Case(lambda cv, x: cv.mixChannels([x.u8x4], [x.u8x3m], [0, 2, 1, 1, 2, 0])),
    "extractChannel u8x3": Case(lambda cv, x: cv.extractChannel(x.u8x3, 1)),
    "insertChannel u8x3": Case(lambda cv, x: cv.insertChannel(x.u8x1, x.u8x3n, 1)),
    "hconcat u8x3": Case(lambda cv, x: cv.hconcat([x.u8x3, x.u8x3b])),
    "vconcat u8": Case(lambda cv, x: cv.vconcat([x.u8x1, x.u8x1b])),
    "repeat u8": Case(lambda cv, x: cv.repeat(x.u8x1, 2, 2)),
    "sumElems u8x3": Case(lambda cv, x: cv.sumElems(x.u8x3)),
    "sumElems f32": Case(lambda cv, x: cv.sumElems(x.f32x1)),
    "mean u8": Case(lambda cv, x: cv.mean(x.u8x1)),
    "mean masked u8x3": Case(lambda cv, x: cv.mean(x.u8x3, x.mask)),
    "meanStdDev u8x3": Case(lambda cv, x: cv.meanStdDev(x.u8x3)),
    "meanStdDev f32": Case(lambda cv, x: cv.meanStdDev(x.f32x1), note=MORE_EXACT),
    "norm INF f32": Case(lambda cv, x: cv.norm(x.f32x1, cv.NORM_INF), note=MORE_EXACT),
    "norm L1 u8x3 of two": Case(lambda cv, x: cv.norm(x.u8x3, x.u8x3b, cv.NORM_L1)),
    "norm L2 f32": Case(lambda cv, x: cv.norm(x.f32x1, cv.NORM_L2)),
    "norm HAMMING u8": Case(lambda cv, x: cv.norm(x.u8x1, cv.NORM_HAMMING)),
    "PSNR u8x3": Case(lambda cv, x: cv.PSNR(x.u8x3, x.u8x3b)),
    "dot f32": Case(
        lambda cv, x: cv.dot(x.f32x1, x.f32x1b),
        None,
        peer=lambda cv, x: cv.norm(x.f32x1, x.f32x1b, cv.NORM_L2SQR),
        note="against norm of two",
    ),
    "countNonZero u8": Case(lambda cv, x: cv.countNonZero(x.mask)),
    "minMaxLoc u8": Case(lambda cv, x: cv.minMaxLoc(x.u8x1)[:2]),
    "minMaxLoc f32": Case(lambda cv, x: cv.minMaxLoc(x.f32x1)[:2]),
    "reduce rows sum u8": Case(lambda cv, x: cv.reduce(x.u8x1, 0, cv.REDUCE_SUM, dtype=cv.CV_32S)),
    "reduce columns sum u8": Case(lambda cv, x: cv.reduce(x.u8x1, 1, cv.REDUCE_SUM, dtype=cv.CV_32S)),
    "reduce columns max f32": Case(lambda cv, x: cv.reduce(x.f32x1, 1, cv.REDUCE_MAX)),
    "normalize u8": Case(lambda cv, x: cv.normalize(x.u8x1, None, 10, 200, cv.NORM_MINMAX), 1),
    "normalize L2 f32": Case(lambda cv, x: cv.normalize(x.f32x1, None)),
    "mulSpectrums f32x2": Case(lambda cv, x: cv.mulSpectrums(x.f32x2, x.f32x2b, 0)),
    "mulSpectrums packed f32": Case(lambda cv, x: cv.mulSpectrums(x.f32x1, x.f32x1b, 0)),
    "dft f32x2": Case(lambda cv, x: cv.dft(x.f32x2), note="on the host"),
    "cvtColor BGR2GRAY u8": _converting("u8x3", "BGR2GRAY"),
    "cvtColor BGR2GRAY u16": _converting("u16x3", "BGR2GRAY"),
    "cvtColor BGR2GRAY f32": _converting("unit", "BGR2GRAY"),
    "cvtColor GRAY2BGR u8": _converting("u8x1", "GRAY2BGR"),
    "cvtColor BGR2RGB u8": _converting("u8x3", "BGR2RGB"),
    "cvtColor BGR2BGRA u8": _converting("u8x3", "BGR2BGRA"),
    "cvtColor BGRA2BGR u8": _converting("u8x4", "BGRA2BGR"),
    "cvtColor BGR2HSV u8": _converting("u8x3", "BGR2HSV"),
    "cvtColor BGR2HSV f32": _converting("unit", "BGR2HSV", 0.01),
    "cvtColor HSV2BGR u8": _converting("u8x3", "HSV2BGR", 1),
    "cvtColor BGR2HLS u8": _converting("u8x3", "BGR2HLS", 1),
    "cvtColor HLS2BGR u8": _converting("u8x3", "HLS2BGR", 1),
    "cvtColor BGR2YCrCb u8": _converting("u8x3", "BGR2YCrCb"),
    "cvtColor YCrCb2BGR u8": _converting("u8x3", "YCrCb2BGR"),
    "cvtColor BGR2YUV f32": _converting("unit", "BGR2YUV"),
    "cvtColor YUV2BGR u8": _converting("u8x3", "YUV2BGR"),
    "cvtColor BGR2Lab u8": _converting("u8x3", "BGR2Lab", 1),
    "cvtColor Lab2BGR u8": replace(_converting("u8x3", "Lab2BGR"), takes_any_type=False),
    "cvtColor BGR2Lab f32": _converting("unit", "BGR2Lab", 0.68),
    "cvtColor Lab2BGR f32": _converting("f32x3", "Lab2BGR", 1e-4),
    "cvtColor NV12 to BGR": _converting("frame", "YUV2BGR_NV12"),
    "cvtColor I420 to BGR": _converting("frame", "YUV2BGR_I420"),
    "threshold u8": Case(lambda cv, x: cv.threshold(x.u8x1, 100, 255, cv.THRESH_BINARY)),
    "threshold f32": Case(lambda cv, x: cv.threshold(x.f32x1, 9, 0, cv.THRESH_TOZERO)),
    "threshold Otsu u8": Case(lambda cv, x: cv.threshold(x.u8x1, 0, 255, cv.THRESH_OTSU)),
    "accumulateWeighted u8x3": Case(lambda cv, x: cv.accumulateWeighted(x.u8x3, x.f32x3a, 0.05)),
    "GaussianBlur 5x5 u8x3": Case(lambda cv, x: cv.GaussianBlur(x.u8x3, (5, 5), 0), 1),
    "GaussianBlur 9x9 f32": Case(lambda cv, x: cv.GaussianBlur(x.f32x1, (9, 9), 2)),
    "blur 3x3 u8x3": Case(lambda cv, x: cv.blur(x.u8x3, (3, 3))),
    "blur 31x31 u8": Case(lambda cv, x: cv.blur(x.u8x1, (31, 31))),
    "blur 101x101 u8": Case(lambda cv, x: cv.blur(x.u8x1, (101, 101)), 1),
    "boxFilter 15x15 f32": Case(lambda cv, x: cv.boxFilter(x.f32x1, -1, (15, 15))),
    "sepFilter2D 7x7 u8x3": Case(lambda cv, x: cv.sepFilter2D(x.u8x3, -1, TAPS, TAPS), 1),
    "sepFilter2D 7x7 f32": Case(lambda cv, x: cv.sepFilter2D(x.f32x1, -1, TAPS, TAPS)),
    "filter2D 3x3 u8x3": Case(lambda cv, x: cv.filter2D(x.u8x3, -1, SHARPEN), 1),
    "filter2D 7x7 f32": Case(lambda cv, x: cv.filter2D(x.f32x1, -1, STREAK)),
    "Sobel u8 to i16": Case(lambda cv, x: cv.Sobel(x.u8x1, cv.CV_16S, 1, 0)),
    "Sobel 5x5 f32": Case(lambda cv, x: cv.Sobel(x.f32x1, -1, 0, 1, ksize=5)),
    "Scharr u8 to f32": Case(lambda cv, x: cv.Scharr(x.u8x1, cv.CV_32F, 1, 0)),
    "Laplacian u8 to i16": Case(lambda cv, x: cv.Laplacian(x.u8x1, cv.CV_16S)),
    "Laplacian 5x5 f32": Case(lambda cv, x: cv.Laplacian(x.f32x1, -1, ksize=5)),
    "erode 3x3 u8x3": Case(lambda cv, x: cv.erode(x.u8x3, None)),
    "dilate 15x15 u8": Case(lambda cv, x: cv.dilate(x.u8x1, SQUARES[15])),
    "dilate 101x101 u8": Case(lambda cv, x: cv.dilate(x.u8x1, SQUARES[101])),
    "erode ellipse 9x9 f32": Case(lambda cv, x: cv.erode(x.f32x1, ELLIPSE)),
    "morphologyEx open ellipse 9x9 u8": Case(lambda cv, x: cv.morphologyEx(x.u8x1, cv.MORPH_OPEN, ELLIPSE)),
    "morphologyEx gradient 3x3 u8": Case(lambda cv, x: cv.morphologyEx(x.u8x1, cv.MORPH_GRADIENT, SQUARES[3])),
    "medianBlur 3 u8x3": Case(lambda cv, x: cv.medianBlur(x.u8x3, 3)),
    "medianBlur 5 u8": Case(lambda cv, x: cv.medianBlur(x.u8x1, 5)),
    "medianBlur 5 f32": Case(lambda cv, x: cv.medianBlur(x.f32x1, 5)),
    "medianBlur 9 u8": Case(lambda cv, x: cv.medianBlur(x.u8x1, 9)),
    "medianBlur 21 u8": Case(lambda cv, x: cv.medianBlur(x.u8x1, 21)),
    "getGaussianKernel": Case(lambda cv, x: cv.getGaussianKernel(15, 2.5)),
    "getStructuringElement": Case(lambda cv, x: cv.getStructuringElement(cv.MORPH_ELLIPSE, (15, 15))),
    "resize 0.4 u8x3": _resizing("u8x3", 0.4, "LINEAR"),
    "resize 1.5 u8x3": _resizing("u8x3", 1.5, "LINEAR"),
    "resize 0.5 f32": _resizing("f32x1", 0.5, "LINEAR"),
    "resize linear exact 0.4 u8x3": _resizing("u8x3", 0.4, "LINEAR_EXACT"),
    "resize nearest 1.5 u8x3": _resizing("u8x3", 1.5, "NEAREST"),
    "resize nearest exact 2 u8x3": _resizing("u8x3", 2, "NEAREST_EXACT"),
    "resize area 0.5 u8x3": _resizing("u8x3", 0.5, "AREA"),
    "resize area 0.3 u8x3": _resizing("u8x3", 0.3, "AREA"),
    "resize cubic 1.5 u8x3": _resizing("u8x3", 1.5, "CUBIC"),
    "resize Lanczos 0.8 u8x3": _resizing("u8x3", 0.8, "LANCZOS4"),
    "warpAffine u8x3": Case(lambda cv, x: cv.warpAffine(x.u8x3, TURN, x.size[::-1]), 1),
    "warpAffine f32": Case(lambda cv, x: cv.warpAffine(x.f32x1, TURN, x.size[::-1]), 0.05),
    "warpAffine cubic u8x3": Case(lambda cv, x: cv.warpAffine(x.u8x3, TURN, x.size[::-1], flags=cv.INTER_CUBIC), 1),
    "warpAffine 16 matrices u8x3": Case(
        lambda cv, x: cv.warpAffine(x.u8x3, TURNS, CROP_SIZE),
        1,
        peer=lambda cv, x: [cv.warpAffine(x.u8x3, matrix, CROP_SIZE) for matrix in TURNS],
        note="against a loop",
        reads_all=False,
        takes_any_type=False,
    ),
    "warpPerspective u8x3": Case(lambda cv, x: cv.warpPerspective(x.u8x3, TILT, x.size[::-1]), 1),
    "remap u8x3": Case(lambda cv, x: cv.remap(x.u8x3, x.map_x, x.map_y, cv.INTER_LINEAR), 1),
    "remap nearest u8": Case(lambda cv, x: cv.remap(x.u8x1, x.map_x, x.map_y, cv.INTER_NEAREST)),
    "cropResize 16 rectangles u8x3": Case(
        lambda cv, x: cv.cropResize(x.u8x3, _rectangles(x.size), CROP_SIZE),
        1,
        peer=lambda cv, x: [cv.resize(cropped(x.u8x3, each), CROP_SIZE) for each in _rectangles(x.size)],
        note="against a loop",
        reads_all=False,
        takes_any_type=False,
    ),
    "getRotationMatrix2D": Case(lambda cv, x: cv.getRotationMatrix2D((320, 180), 10, 1.1)),
    "getAffineTransform": Case(lambda cv, x: cv.getAffineTransform(CORNERS[:3], MOVED[:3])),
    "getPerspectiveTransform": Case(lambda cv, x: cv.getPerspectiveTransform(CORNERS, MOVED)),
    "calcHist u8": Case(lambda cv, x: cv.calcHist([x.u8x1], [0], None, [256], [0, 256])),
    "calcHist masked u8": Case(lambda cv, x: cv.calcHist([x.u8x1], [0], x.mask, [256], [0, 256])),
    "calcHist two axes u8x3": Case(lambda cv, x: cv.calcHist([x.u8x3], [0, 1], None, [30, 32], [0, 180, 0, 256])),
    "calcHist f32": Case(lambda cv, x: cv.calcHist([x.f32x1], [0], None, [100], [0, 20])),
    "equalizeHist u8": Case(lambda cv, x: cv.equalizeHist(x.u8x1)),
    "CLAHE u8": Case(lambda cv, x: cv.createCLAHE(2.0).apply(x.u8x1)),
    "CLAHE u16": Case(lambda cv, x: cv.createCLAHE(2.0).apply(x.u16x1)),
}


# On a UMat these only give a view, which takes no time. So one more step makes them store their pixels.
VIEWS = "flip", "rotate", "transpose", "split", "extractChannel"


# These do not have to read the image that they write into.
OVERWRITING = "rand", "setIdentity", "copyTo", "setTo", "mixChannels"


def _stored(call: Call) -> Call:
    def store(result: Any) -> Any:
        return tuple(map(store, result)) if isinstance(result, tuple) else pixfuse.max(result, result)

    return lambda cv, x: store(call(cv, x))


def _into(call: Call, library: Library) -> Call:
    """The same call with an earlier result as its `dst`, if it is of one function that gives one image."""
    names: list[str] = []

    class Spy:
        def __getattr__(self, name: str) -> Any:
            names.append(name)
            return getattr(library.cv, name)

    dst = call(Spy(), library.inputs)
    library.wait(dst)
    members = {name: getattr(library.cv, name) for name in names}
    (name,) = (name for name, member in members.items() if callable(member))
    bound = SimpleNamespace(**{**members, name: functools.partial(members[name], dst=dst)})
    return lambda _, x: call(bound, x)


def _bytes_of(result: Any) -> int:
    if isinstance(result, tuple | list):
        return sum(map(_bytes_of, result))
    return result.nbytes if isinstance(result, np.ndarray | pixfuse.UMat) else 0


def row(name: str, device: str, size: Size, seconds: float, form: Form = AS_WRITTEN, has_dst: bool = False) -> Row:
    """Checks one case, and times it beside every peer that has it."""
    case, (ours, theirs) = CASES[name], libraries(device, size, form)
    call, peer = _stored(case.call) if device != "cpu" and name.startswith(VIEWS) else case.call, case.peer or case.call
    got = call(pixfuse, ours.inputs)
    if case.tolerance is not None:
        # OpenCV's OpenCL sums wrap or round, so results are checked against its CPU path.
        reference = libraries("cpu", size, form)[1]
        want = peer(reference.cv, reference.inputs)
        is_retyped_integer = form.kind is not None and not form.kind.startswith("f")
        last = np.asarray(got)[-1].reshape(want.shape) if form.batch else got
        # Positions in float32 are a thousandth of a pixel off at 4K, which shows in 16 bits of noise.
        of_range = 1e-3 * np.max(want) if name.startswith("warp") and form.kind else 0
        assert_agree(name, last, want, max(case.tolerance, is_retyped_integer, of_range))
    if has_dst:
        call, peer = _into(case.call, ours), _into(peer, theirs)
        call = _stored(call) if device != "cpu" and name.startswith(VIEWS) else call
    once = theirs.work(peer)
    rivals = {
        "OpenCV" if device == "cpu" else "UMat": (lambda: [once() for _ in range(form.batch)]) if form.batch else once
    }
    if (form, has_dst) == (AS_WRITTEN, False):
        rivals |= cpu_peers.kornia(name, theirs.inputs, peer) if device == "cpu" else _npp(name, size, peer)
    work = ours.work(call)
    found = against_best(name, work, rivals, seconds, case.note)
    shows_bandwidth = pixfuse.getNumThreads() == 1 if device == "cpu" else size[0] * size[1] >= BANDWIDTH_FROM_PIXELS
    if shows_bandwidth and case.reads_all and not form.is_sparse and ours.inputs.arrays:
        moved = _bytes_of([[] if name.startswith(OVERWRITING) else got, *ours.inputs.arrays.values()])
        found.bandwidth = share_of_copy(work, moved, device, seconds / 2)
    return found


def _npp(name: str, size: Size, with_opencv: Call) -> dict[str, Work]:
    import npp

    return npp.peer(name, Inputs(size, np.asarray), with_opencv)


def rows(device: str, size: Size, seconds: float, only: str) -> list[Row]:
    return [row(name, device, size, seconds) for name in CASES if any(part in name for part in only.split(","))]
