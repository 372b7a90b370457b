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
    """A dull picture, for when there is no photo."""
    rng, (y, x) = np.random.default_rng(3), np.mgrid[:480, :720]
    scene = (176, 150, 128) + y[..., None] * np.array((-0.1, 0.06, 0.22))
    scene[np.hypot(x - 520, y - 95) < 34] = 176, 188, 196
    for layer in range(5):
        ridge = sum(30 / 1.9**octave * np.sin(x * 2.1**octave / 90 + 7 * rng.random()) for octave in range(6))
        depth = y - 150 - 62 * layer - ridge
        hill = np.array((150, 138, 128)) - layer * np.array((15, 7, 11)) + np.minimum(depth, 90)[..., None] * 0.16
        scene[depth > 0] = hill[depth > 0]
    return cv2.addNoise(scene.astype(np.uint8), "Gaussian", attenuate=0.08, seed=1)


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
