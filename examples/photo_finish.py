"""Denoises a photo, lifts its local contrast and its colour, and sharpens it.

python examples/photo_finish.py [photo] [--output finished.png] [--device cuda]
"""

import argparse
from typing import Any

import numpy as np

import pixfuse as cv2

LOCAL_CONTRAST = cv2.createCLAHE(clipLimit=2.0)


def finish(photo: Any) -> Any:
    lightness, a, b = cv2.split(cv2.cvtColor(cv2.bilateralFilter(photo, 7, 30, 3), cv2.COLOR_BGR2Lab))
    lifted = cv2.cvtColor(cv2.merge([LOCAL_CONTRAST.apply(lightness), a, b]), cv2.COLOR_Lab2BGR)
    vivid = cv2.modulate(lifted, saturation=120)
    return cv2.addWeighted(vivid, 1.6, cv2.GaussianBlur(vivid, (0, 0), 1.5), -0.6, 0)


def hazy_hills() -> Any:
    """A dull, grainy picture, for when there is no photo."""
    y, x = np.mgrid[:480, :720]
    ridge = np.clip((y - 140 - 40 * np.sin(x / 70) - 15 * np.sin(x / 23)) // 80 + 1, 0, 3).astype(int)
    colours = np.array([(165, 150, 135), (140, 135, 115), (115, 125, 100), (95, 115, 90)], np.uint8)
    return cv2.addNoise(colours[ridge], "Gaussian", attenuate=0.3, seed=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="by default, a generated landscape")
    parser.add_argument("--output", default="finished.png", help="gets the photo and the result side by side")
    parser.add_argument("--device", default="cpu", help="cpu, opencl or cuda")
    options = parser.parse_args()
    photo = cv2.imread(options.photo) if options.photo else hazy_hills()
    if photo is None:
        parser.error(f"cannot read {options.photo}")
    finished = cv2.fuse(finish, device=options.device)(photo)
    if not cv2.imwrite(options.output, cv2.hconcat([photo, finished])):
        parser.error(f"cannot write {options.output}")
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
