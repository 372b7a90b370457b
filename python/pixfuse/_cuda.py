"""Living with the other CUDA packages of a Python environment. Nothing here imports them or touches a GPU."""

import os
import sys
from typing import Any

from . import _native


def offer_site_packages() -> None:
    """Lets the search for NVRTC find the one that pip installs."""
    for folder in sys.path:
        if folder and os.path.isdir(os.path.join(folder, "nvidia")):
            _native._add_library_dir(folder)


class _Stream:
    """A stream's handle, which stays valid while this lives."""

    def __init__(self, handle: int, owner: Any) -> None:
        self.handle, self.owner = handle, owner

    def __index__(self) -> int:
        return self.handle


def current_streams(device: int) -> list[_Stream]:
    """The streams on which torch and CuPy would queue work now, apart from the default one."""
    streams = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        stream = torch.cuda.current_stream(device)
        streams.append(_Stream(stream.cuda_stream, stream))
    if cupy := sys.modules.get("cupy"):
        stream = cupy.cuda.get_current_stream(device)
        streams.append(_Stream(stream.ptr, stream))
    return [stream for stream in streams if stream.handle]
