"""NPP, torch.compile and a plain copy, on the same CUDA card. Each call waits for the device."""

import ctypes
from typing import Any

import cupy
import torch
from timing import Work

NPP_BORDER_REPLICATE = 2


class _Pair(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("device", "processors", "threads_per_processor", "threads_per_block")),
        ("shared_bytes", ctypes.c_size_t),
        *((name, ctypes.c_int) for name in ("major", "minor", "flags", "reserved")),
    )


def copy(size: int) -> Work:
    """Reads and writes `size` bytes in all."""
    source, target = (torch.zeros(size // 2, dtype=torch.uint8, device="cuda") for _ in range(2))
    return lambda: (target.copy_(source), torch.cuda.synchronize())


def npp_bilateral(array: Any, radius: int, sigma_color: float, sigma_space: float) -> Work:
    """NPP's window is the whole square, so it has more taps than OpenCV's disc."""
    channels = 1 if array.ndim == 2 else array.shape[2]
    function = ctypes.CDLL("libnppif.so")[f"nppiFilterBilateralGaussBorder_8u_C{channels}R_Ctx"]
    card = cupy.cuda.runtime.getDeviceProperties(0)
    facts = "multiProcessorCount", "maxThreadsPerMultiProcessor", "maxThreadsPerBlock", "sharedMemPerBlock"
    context = _StreamContext(None, 0, *(card[name] for name in (*facts, "major", "minor")), 0, 0)
    source, target = cupy.asarray(array), cupy.empty(array.shape, array.dtype)
    size, step = _Pair(array.shape[1], array.shape[0]), array.strides[0]
    sigmas = ctypes.c_float(sigma_color**2), ctypes.c_float(sigma_space**2)

    def work() -> None:
        pointers = ctypes.c_void_p(source.data.ptr), ctypes.c_void_p(target.data.ptr)
        status = function(
            pointers[0],
            step,
            size,
            _Pair(0, 0),
            pointers[1],
            step,
            size,
            radius,
            1,
            *sigmas,
            NPP_BORDER_REPLICATE,
            context,
        )
        if status != 0:
            raise SystemExit(f"NPP failed with status {status}")
        cupy.cuda.runtime.deviceSynchronize()

    return work


def torch_noise(array: Any, sigma: float) -> Work:
    def noisy(x: Any) -> Any:
        return (x.float() + sigma * torch.randn(x.shape, device=x.device)).round().clamp(0, 255).to(torch.uint8)

    compiled, source = torch.compile(noisy), torch.from_numpy(array).cuda()
    return lambda: (compiled(source), torch.cuda.synchronize())
