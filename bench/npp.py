"""NVIDIA's NPP, for the cases that it has. Each call takes its output from CuPy's pool and waits for the device."""

import ctypes
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cupy
import cv2
import numpy as np
from inputs import Inputs, assert_near, copies_to_outgrow_l2, smooth_inputs
from timing import Work

REPLICATE, GREATER, MASK_3X3, MASK_5X5, NEAREST, LINEAR, CUBIC = 2, 4, 200, 201, 1, 2, 4


class _Pair(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class _Rect(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("x", "y", "width", "height"))


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("device", "processors", "threads_per_processor", "threads_per_block")),
        ("shared_bytes", ctypes.c_size_t),
        *((name, ctypes.c_int) for name in ("major", "minor", "flags", "reserved")),
    )


@dataclass
class _Function:
    """The form says what stands between the sources, the target and the `rest` of the arguments."""

    library: str
    name: str
    rest: tuple[Any, ...] = ()
    form: str = "plain"
    channels: int | None = None
    dtype: Any = None
    scale: float = 1
    means: Callable[..., Any] | None = None  # what OpenCV gives for the same work, where that is not the case's own


def _converted(code: int) -> Callable[[Any], Any]:
    return lambda image: cv2.cvtColor(image, code)


def _studio_ycbcr(image: Any) -> Any:
    return cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] * (219 / 255, 224 / 255, 224 / 255) + 16


_BILATERAL = 4, 1, ctypes.c_float(30**2), ctypes.c_float(3**2), REPLICATE
_TURN = (ctypes.c_double * 6)(1.0833, 0.191, -61.03, -0.191, 1.0833, 46.13)
_FUNCTIONS = {
    "add u8x3": _Function("al", "Add_8u_C3RSfs", (0,)),
    "add f32": _Function("al", "Add_32f_C1R"),
    "multiply u8x3": _Function("al", "Mul_8u_C3RSfs", (0,)),
    "divide f32": _Function("al", "Div_32f_C1R", means=lambda a, b: b / a),
    "absdiff u8x3": _Function("al", "AbsDiff_8u_C3R"),
    "bitwise_and u8x3": _Function("al", "And_8u_C3R"),
    "bitwise_not u8x4": _Function("al", "Not_8u_C4R"),
    "sqrt f32": _Function("al", "Sqrt_32f_C1R"),
    "exp f32": _Function("al", "Exp_32f_C1R"),
    "log f32": _Function("al", "Ln_32f_C1R"),
    "compare u8": _Function("tc", "Compare_8u_C1R", (GREATER,)),
    "convertTo u8 to f32": _Function("dei", "Convert_8u32f_C1R", dtype=np.float32, means=np.float32),
    "flip rows u8x3": _Function("g", "Mirror_8u_C3R", (0,)),
    "flip columns u8x3": _Function("g", "Mirror_8u_C3R", (1,)),
    "transpose u8": _Function("dei", "Transpose_8u_C1R", form="transposed"),
    "transpose u8x3": _Function("dei", "Transpose_8u_C3R", form="transposed"),
    "transpose f32": _Function("dei", "Transpose_32f_C1R", form="transposed"),
    "cvtColor BGR2RGB u8": _Function("dei", "SwapChannels_8u_C3R", ((ctypes.c_int * 3)(2, 1, 0),)),
    "cvtColor BGR2GRAY u8": _Function("cc", "RGBToGray_8u_C3C1R", channels=1, means=_converted(cv2.COLOR_RGB2GRAY)),
    "cvtColor BGR2GRAY f32": _Function("cc", "RGBToGray_32f_C3C1R", channels=1, means=_converted(cv2.COLOR_RGB2GRAY)),
    "cvtColor BGR2HSV u8": _Function("cc", "RGBToHSV_8u_C3R", means=_converted(cv2.COLOR_RGB2HSV_FULL)),
    "cvtColor HSV2BGR u8": _Function("cc", "HSVToRGB_8u_C3R", means=_converted(cv2.COLOR_HSV2RGB_FULL)),
    "cvtColor BGR2YCrCb u8": _Function("cc", "RGBToYCbCr_8u_C3R", means=_studio_ycbcr),
    "cvtColor BGR2Lab u8": _Function("cc", "BGRToLab_8u_C3R", means=_converted(cv2.COLOR_LBGR2Lab)),
    "GaussianBlur 5x5 u8x3": _Function("f", "FilterGaussBorder_8u_C3R", (MASK_5X5, REPLICATE), "bordered"),
    "blur 3x3 u8x3": _Function("f", "FilterBoxBorder_8u_C3R", (_Pair(3, 3), _Pair(1, 1), REPLICATE), "bordered"),
    "blur 31x31 u8": _Function("f", "FilterBoxBorder_8u_C1R", (_Pair(31, 31), _Pair(15, 15), REPLICATE), "bordered"),
    "Sobel u8 to i16": _Function(
        "f", "FilterSobelVertBorder_8u16s_C1R", (MASK_3X3, REPLICATE), "bordered", dtype=np.int16
    ),
    "erode 3x3 u8x3": _Function("m", "Erode3x3Border_8u_C3R", (REPLICATE,), "bordered"),
    "resize 0.4 u8x3": _Function("g", "Resize_8u_C3R", (LINEAR,), "resized", scale=0.4),
    "resize 1.5 u8x3": _Function("g", "Resize_8u_C3R", (LINEAR,), "resized", scale=1.5),
    "resize nearest 1.5 u8x3": _Function("g", "Resize_8u_C3R", (NEAREST,), "resized", scale=1.5),
    "resize cubic 1.5 u8x3": _Function("g", "Resize_8u_C3R", (CUBIC,), "resized", scale=1.5),
    "warpAffine u8x3": _Function("g", "WarpAffine_8u_C3R", (_TURN, LINEAR), "warped"),
    # Its window is the whole square, so it has more taps than OpenCV's disc.
    "bilateral d = 9, gray": _Function("f", "FilterBilateralGaussBorder_8u_C1R", _BILATERAL, "bordered"),
    "bilateral d = 9, colour": _Function("f", "FilterBilateralGaussBorder_8u_C3R", _BILATERAL, "bordered"),
}


def peer(case: str, inputs: Inputs, with_opencv: Callable[[Any, Inputs], Any]) -> dict[str, Work]:
    if (known := _FUNCTIONS.get(case)) is None:
        return {}
    want = with_opencv(cv2, smooth := smooth_inputs())
    small = [getattr(smooth, name) for name in smooth.arrays]
    assert_near(f"NPP's {case}", _work(known, small)(), known.means(*small) if known.means else want)
    return {"NPP": _work(known, [getattr(inputs, name) for name in smooth.arrays])}


def _work(known: _Function, arrays: list[Any]) -> Work:
    function = ctypes.CDLL(f"libnppi{known.library}.so")[f"nppi{known.name}_Ctx"]
    card = cupy.cuda.runtime.getDeviceProperties(0)
    facts = "multiProcessorCount", "maxThreadsPerMultiProcessor", "maxThreadsPerBlock", "sharedMemPerBlock"
    context = _StreamContext(None, 0, *(card[name] for name in (*facts, "major", "minor")), 0, 0)
    rows, cols, channels = np.atleast_3d(arrays[0]).shape
    down, across = (
        (cols, rows) if known.form == "transposed" else (round(rows * known.scale), round(cols * known.scale))
    )
    shape, dtype = (down, across, known.channels or channels), np.dtype(known.dtype or arrays[0].dtype)
    size, whole, result = _Pair(cols, rows), _Rect(0, 0, cols, rows), _Rect(0, 0, across, down)
    forms: dict[str, tuple[list[Any], list[Any]]] = {
        "bordered": ([size, _Pair(0, 0)], [size]),
        "resized": ([size, whole], [_Pair(across, down), result]),
        "warped": ([whole], [result]),
    }
    between, after = forms.get(known.form, ([], [size]))
    copies = [list(map(cupy.asarray, arrays)) for _ in range(copies_to_outgrow_l2(sum(each.nbytes for each in arrays)))]

    def described(source: Any) -> list[Any]:
        return [ctypes.c_void_p(source.data.ptr), *[size] * (known.form == "warped"), source.strides[0]]

    turns = itertools.cycle(
        [(copy, [part for source in copy for part in described(source)] + between) for copy in copies]
    )
    rest = across * shape[2] * dtype.itemsize, *after, *known.rest, context

    def work() -> Any:
        target = cupy.empty(shape, dtype)
        if (status := function(*next(turns)[1], ctypes.c_void_p(target.data.ptr), *rest)) < 0:
            raise SystemExit(f"NPP's {known.name} failed with status {status}")
        cupy.cuda.runtime.deviceSynchronize()
        return target

    return work
