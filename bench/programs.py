"""The same work through the command line and through Rust."""

import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from inputs import Size
from timing import Row, Work, against_best

EDIT = "-bilateral-blur 9x9+30+3 -modulate 105,130 -gamma 1.1 -seed 7 -attenuate 0.5 +noise Gaussian"


def command_row(program: Path, size: Size, threads: int) -> Row:
    """Whole processes, from a JPEG of a test card with grain to a JPEG."""
    with tempfile.TemporaryDirectory() as folder:
        photo, results = f"{folder}/photo.jpg", {name: f"{folder}/{name}.jpg" for name in ("ours", "theirs")}
        subprocess.run(
            [program, "-size", f"{size[1]}x{size[0]}", "testcard:", "+noise", "Laplacian", photo], check=True
        )

        def edit(name: str, *command: str) -> Work:
            return lambda: subprocess.run([*command, photo, *EDIT.split(), results[name]], check=True)

        magick = edit("theirs", "magick", "-limit", "thread", str(threads))
        row = against_best(
            f"{size[1]}x{size[0]}", edit("ours", str(program), "--threads", str(threads)), {"magick": magick}, 0.2
        )
        ours, theirs = (np.mean(np.asarray(cv2.imread(path)), axis=(0, 1)) for path in results.values())
        if np.abs(ours - theirs).max() > 1:
            raise SystemExit("the command's result differs from magick's")
        return row


def rust_rows(program: Path, device: str, size: Size, threads: int, through_python: list[Row]) -> list[Row]:
    """The `speed` example's times, beside the peers' times for the same cases."""
    output = subprocess.run(
        [program, device, *map(str, (*size, threads))], check=True, capture_output=True, text=True
    ).stdout
    times = {name: float(seconds) for name, seconds in (line.split("\t") for line in output.splitlines())}
    return [Row(row.name, times[row.name], row.peer_name, row.peer) for row in through_python if row.name in times]
