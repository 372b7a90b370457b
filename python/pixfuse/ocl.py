"""cv2's switches for OpenCL, which here speak for whichever GPU back end is in use."""

from . import _native

# The device to go back to when the GPU is switched on again.
_suspended: str | None = None


def haveOpenCL() -> bool:
    """Whether there is a GPU, or an OpenCL device has been chosen."""
    return _suspended is not None or useOpenCL() or _native._best_device() != "cpu"


def useOpenCL() -> bool:
    """Whether new UMats go to a CUDA or OpenCL device."""
    return _native.getDevice() != "cpu"


def setUseOpenCL(flag: bool) -> None:
    """Sends new UMats to the GPU, if there is one, or to the CPU. Existing ones stay where they are."""
    global _suspended
    if flag and not useOpenCL():
        _native.setDevice(_suspended)
    elif not flag and useOpenCL():
        _suspended = _native.getDevice()
        _native.setDevice("cpu")


def finish() -> None:
    """Waits for the work that is queued. It starts none: `pixfuse.finish(u)` also computes `u`."""
    _native.finish()
