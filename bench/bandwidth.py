"""How near work comes to the speed of a plain copy that moves as many bytes."""

import itertools

import numpy as np
from inputs import copies_to_outgrow_l2
from timing import Work, median_seconds

PAGE = 4096


def _host_copy(size: int) -> Work:
    blocks = np.ones(size + PAGE, np.uint8), np.ones(size + PAGE, np.uint8)
    target, source = (block[-block.ctypes.data % PAGE :][:size] for block in blocks)
    return lambda: np.copyto(target, source)


def _device_copy(size: int) -> Work:
    import torch

    count = copies_to_outgrow_l2(size)
    turns = itertools.cycle([torch.zeros(size, dtype=torch.uint8, device="cuda") for _ in range(count)])
    target = torch.empty(size, dtype=torch.uint8, device="cuda")
    return lambda: (target.copy_(next(turns)), torch.cuda.synchronize())


def share_of_copy(work: Work, size: int, device: str, seconds: float) -> float:
    """For work that must read and write `size` bytes in all. On the CPU the copy has one thread."""
    copy = _host_copy(size // 2) if device == "cpu" else _device_copy(size // 2)
    times = median_seconds({"ours": work, "copy": copy}, seconds)
    return times["copy"] / times["ours"]
