"""Times pixfuse beside its peers, checking each result first, and prints Markdown tables."""

import argparse
import os
from pathlib import Path

SUITES = "headline", "operations", "matrix", "pipelines", "scaling", "command"


def _size(text: str) -> tuple[int, int]:
    width, height = text.split("x")
    return int(height), int(width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--device", default="cpu", help="cpu, opencl or cuda")
    parser.add_argument("--size", type=_size, help="WIDTHxHEIGHT; by default each suite has its own")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for pixfuse and its peers alike")
    parser.add_argument("--avx2", action="store_true", help="holds pixfuse, OpenCV and IPP to AVX2")
    parser.add_argument("--seconds", type=float, default=0.1, help="spent on each side of each case")
    parser.add_argument("--only", default="", help="the cases whose names hold one of these comma-separated texts")
    parser.add_argument("--cells", type=int, default=330, help="the size of the sample of the matrix")
    parser.add_argument("--seed", type=int, default=0, help="of that sample")
    parser.add_argument("--programs", type=Path, default=Path("target/release"), help="has pixfuse and examples/speed")
    parser.add_argument("--chart", type=Path, help="an image file to draw the ratios into")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite: {', '.join(unknown)}")
    # The libraries read these when they are loaded.
    os.environ |= dict.fromkeys(("RAYON_NUM_THREADS", "VIPS_CONCURRENCY", "HL_NUM_THREADS"), str(options.threads))
    if options.avx2:
        os.environ |= {"PIXFUSE_SIMD": "avx2", "OPENCV_CPU_DISABLE": "AVX512-SKX", "OPENCV_IPP": "avx2"}
    import suites

    suites.run(options.suites or SUITES, options)


if __name__ == "__main__":
    main()
