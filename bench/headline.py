"""The five-step chain, the bilateral filter, noise and look-up, and the costs of being called from Python."""

import subprocess
import sys
from typing import Any

import cpu_peers
import cv2
from bandwidth import share_of_copy
from inputs import COLOUR, Inputs, Size, assert_agree, libraries
from timing import Row, Work, against_best

import pixfuse

SIZE_8K = 4320, 7680
NOISE_SIGMA = 255 * 5 / 64


def _four_steps(cv: Any, a: Any, b: Any, table: Any) -> Any:
    return cv.LUT(cv.convertScaleAbs(cv.absdiff(cv.addWeighted(a, 0.7, b, 0.3, 0), b), alpha=1.5, beta=3), table)


def _chain(a: Any, b: Any, table: Any, mask: Any) -> Any:
    return pixfuse.setTo(_four_steps(pixfuse, a, b, table), COLOUR, mask)


def rows(device: str, size: Size, seconds: float) -> list[Row]:
    on_gpu = device != "cpu"
    (ours, theirs), reference = libraries(device, size), libraries("cpu", size)[1]
    peer_name, pixels = "UMat" if on_gpu else "OpenCV", size[0] * size[1]
    if on_gpu:
        import gpu_peers
        import npp

    def row(
        name: str, call: Any, peer: Any, tolerance: float | None, others: dict[str, Work], least_bytes: int = 0
    ) -> Row:
        if tolerance is not None:
            assert_agree(name, call(pixfuse, ours.inputs), peer(cv2, reference.inputs), tolerance)
        found = against_best(name, ours.work(call), {peer_name: theirs.work(peer), **others}, seconds)
        if on_gpu and least_bytes:
            found.bandwidth = share_of_copy(ours.work(call), least_bytes, device, seconds)
        return found

    chain = _chain if on_gpu else pixfuse.fuse(_chain)

    def their_chain(cv: Any, x: Inputs) -> Any:
        # cv2 has no setTo, so it copies a constant image under the mask.
        return cv.copyTo(x.colour, x.mask, _four_steps(cv, x.u8x3, x.u8x3b, x.table))

    def their_noise(cv: Any, x: Inputs) -> Any:
        return cv.add(x.u8x3, cv.randn(x.i16x3, (0,) * 3, (NOISE_SIGMA,) * 3), dtype=cv.CV_8U)

    x = reference.inputs
    others = {"torch.compile": gpu_peers.chain(x.u8x3, x.u8x3b, x.table, x.mask, their_chain(cv2, x))} if on_gpu else {}
    found = [
        row(
            "five-step chain", lambda _, x: chain(x.u8x3, x.u8x3b, x.table, x.mask), their_chain, 0, others, 10 * pixels
        )
    ]
    for name, image in (("gray", "u8x1"), ("colour", "u8x3")):

        def bilateral(cv: Any, x: Inputs, image: str = image) -> Any:
            return cv.bilateralFilter(getattr(x, image), 9, 30, 3)

        others = npp.peer(f"bilateral d = 9, {name}", x, bilateral) if on_gpu else {}
        found.append(row(f"bilateral d = 9, {name}", bilateral, bilateral, 1, others))
    others = {"torch.compile": gpu_peers.noise(reference.inputs.u8x3, NOISE_SIGMA)} if on_gpu else {}
    found.append(row("Gaussian noise", lambda cv, x: cv.addNoise(x.u8x3, "Gaussian"), their_noise, None, others))

    def look_up(cv: Any, x: Inputs) -> Any:
        return cv.LUT(x.u8x1, x.table)

    found.append(row("LUT, gray", look_up, look_up, 0, {}, 2 * pixels))
    if on_gpu:
        frame = libraries("cpu", SIZE_8K)[1].inputs.u8x3
        assert_agree("upload and download", pixfuse.UMat(frame, device=device), frame, 0)
        their_trip = {peer_name: lambda: cv2.UMat(frame).get()}
        found.append(
            against_best(
                "upload and download, 8K", lambda: pixfuse.UMat(frame, device=device).get(), their_trip, seconds
            )
        )
        found.append(gpu_peers.crops_row(libraries("cpu", (1080, 1920))[1].inputs.u8x3, device, seconds))
    else:
        found.append(cpu_peers.halide_row(size, pixfuse.getNumThreads(), seconds))
    return found


def import_row() -> Row:
    def importing(module: str) -> Work:
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    return against_best("start Python and import", importing("pixfuse"), {"OpenCV": importing("cv2")}, 1.0)
