"""The programs in examples/, run as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pixfuse

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, device, *arguments):
    command = [sys.executable, EXAMPLES / name, "--device", device.name, *arguments]
    done = subprocess.run(command, env=os.environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_video_frames_finds_the_box(device):
    still, *moving = map(int, re.findall(r"(\d+) pixels", run("video_frames.py", device)))
    assert still == 0 and len(moving) == 7
    assert all(38**2 < count < 42**2 for count in moving)


def test_model_input_takes_one_pass_for_each_tensor(device):
    detector, _, classifier, _ = run("model_input.py", device).splitlines()
    assert (detector, classifier) == ("detector: float32 (3, 640, 640)", "classifier: float32 (3, 3, 224, 224)")


def test_photo_finish_raises_the_contrast(device, tmp_path):
    run("photo_finish.py", device, "--output", tmp_path / "out.png")
    both = pixfuse.imread(tmp_path / "out.png", pixfuse.IMREAD_GRAYSCALE)
    assert both.shape == (480, 2 * 720)
    assert pixfuse.GaussianBlur(both[:, 720:], (0, 0), 2).std() > pixfuse.GaussianBlur(both[:, :720], (0, 0), 2).std()
