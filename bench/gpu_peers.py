"""torch and a plain copy, on the same CUDA card. Each call waits for the device."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from inputs import COLOUR, assert_agree, assert_near, copies_to_outgrow_l2
from timing import Row, Work, against_best

import pixfuse

CROPS, CROP_SIDE = 256, 224
MEAN, INVERSE_DEVIATION = np.array([124, 116, 104], np.float32), 1 / np.array([58, 57, 57], np.float32)


def _on_copies(function: Callable[..., Any], *arrays: Any) -> Work:
    count = copies_to_outgrow_l2(sum(array.nbytes for array in arrays))
    turns = itertools.cycle([[torch.from_numpy(array).cuda() for array in arrays] for _ in range(count)])
    return lambda: (function(*next(turns)), torch.cuda.synchronize())


def noise(array: Any, sigma: float) -> Work:
    def noisy(x: Any) -> Any:
        return (x.float() + sigma * torch.randn(x.shape, device=x.device)).round().clamp(0, 255).to(torch.uint8)

    compiled, gray = torch.compile(noisy), torch.full(array.shape, 128, dtype=torch.uint8, device="cuda")
    assert_agree("torch's noise", compiled(gray).float().std().item(), sigma, 0.01 * sigma)
    return _on_copies(compiled, array)


def chain(a: Any, b: Any, table: Any, mask: Any, want: Any) -> Work:
    def steps(a: Any, b: Any, table: Any, mask: Any, colour: Any) -> Any:
        x = (a * 0.7 + b * 0.3).round().clamp(0, 255)
        x = ((x - b).abs() * 1.5 + 3).round().clamp(0, 255)
        return torch.where(mask[..., None] != 0, colour, table[0][x.int()])

    compiled, arrays = torch.compile(steps), (a, b, table, mask, np.array(COLOUR, np.uint8))
    # Where it rounds a half the other way, the table gives an unrelated byte.
    assert_near("torch's chain", compiled(*(torch.from_numpy(each).cuda() for each in arrays)).cpu().numpy(), want)
    return _on_copies(compiled, *arrays)


def crops_row(frame: Any, device: str, seconds: float) -> Row:
    """Rectangles of one frame to one normalised batch of planes. Both sides get them from the host on every call."""
    rng, (rows, cols) = np.random.default_rng(0), frame.shape[:2]
    sizes = rng.integers(64, 400, (CROPS, 2))
    rects = np.hstack([rng.integers(0, (cols, rows) - sizes), sizes])
    image, tensor = pixfuse.UMat(frame, device=device), torch.from_numpy(frame).cuda()
    mean, scale = (torch.from_numpy(each).cuda()[:, None, None] for each in (MEAN, INVERSE_DEVIATION))

    def ours() -> Any:
        crops = pixfuse.cropResize(image, rects, (CROP_SIDE, CROP_SIDE))
        batch = ((crops - MEAN) * INVERSE_DEVIATION).transpose(0, 3, 1, 2)
        pixfuse.finish(batch := batch.copy())
        return batch

    def sampled(source: Any, boxes: Any) -> Any:
        steps = (torch.arange(CROP_SIDE, device="cuda") + 0.5) / CROP_SIDE
        first, extent = boxes[:, :2, None].float(), boxes[:, 2:, None].float()
        at = (first + (steps * extent).clamp(min=0.5).minimum(extent - 0.5)) * 2
        grid = torch.stack(torch.broadcast_tensors(at[:, 0, None, :] / cols, at[:, 1, :, None] / rows), -1) - 1
        planes = source.permute(2, 0, 1)[None].float().expand(CROPS, -1, -1, -1)
        return (torch.nn.functional.grid_sample(planes, grid, align_corners=False) - mean) * scale

    def theirs(function: Callable[..., Any]) -> Work:
        return lambda: (function(tensor, torch.from_numpy(rects).cuda()), torch.cuda.synchronize())

    ours()
    before = pixfuse.counters()["passes"]
    batch = ours()
    launches = pixfuse.counters()["passes"] - before
    assert_agree("crops", batch, sampled(tensor, torch.from_numpy(rects).cuda()).cpu().numpy(), 1.2 / 57)
    peers = {"torch": theirs(sampled), "torch.compile": theirs(torch.compile(sampled))}
    return against_best(f"{CROPS} crops to a normalised batch", ours, peers, seconds, f"launches: {launches}")
