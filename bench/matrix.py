"""A seeded sample of the operations in other types, channel counts, sizes and layouts."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import operations
from inputs import Form, Size, libraries
from timing import Row

SIZES = (64, 64), (480, 640), (1080, 1920), (2160, 3840), (751, 1003)
BATCH = 8
MOST_BATCH_PIXELS = 1 << 20


@dataclass(frozen=True)
class Cell:
    case: str
    size: Size
    form: Form
    has_dst: bool

    def __str__(self) -> str:
        form, name = self.form, self.case
        if form.kind:
            name = re.sub(r" [uif]\d+(x\d)?\b", "", name, count=1) + f" {form.kind}"
        traits = {"view": form.is_view, "dst": self.has_dst, "sparse": form.is_sparse, "batch": form.batch}
        return ", ".join([name, f"{self.size[1]}x{self.size[0]}", *(trait for trait in traits if traits[trait])])


def _fitted(cell: Cell) -> Cell | None:
    """The cell with only the traits that cv2 takes for its case, or None if it refuses the type."""
    # On integers, OpenCV 5.0 writes past the end of its result.
    if cell.case.startswith(("sqrt", "exp", "log")) and not (cell.form.kind or "f").startswith("f"):
        return None
    case, trial = operations.CASES[cell.case], libraries("cpu", SIZES[0], cell.form)[1]
    try:
        result = (case.peer or case.call)(cv2, trial.inputs)
    except cv2.error:
        return None
    if not trial.inputs.arrays:
        return None
    is_plain = isinstance(result, np.ndarray) and result.size > 256 and not case.peer and case.tolerance is not None
    is_plain = is_plain and not any(result is getattr(trial.inputs, name) for name in trial.inputs.arrays)
    takes_dst = is_plain and not cell.case.startswith(
        ("CLAHE", "calcHist", "mulSpectrums", "magnitude", "phase", "normalize")
    )
    takes_batch = takes_dst and cell.size[0] * cell.size[1] <= MOST_BATCH_PIXELS and "frame" not in trial.inputs.arrays
    form = replace(
        cell.form,
        is_sparse=cell.form.is_sparse and "mask" in trial.inputs.arrays,
        batch=cell.form.batch * (takes_batch and not cell.form.is_view),
    )
    return replace(cell, form=form, has_dst=cell.has_dst and takes_dst)


def cells(seed: int, only: str, size: Size | None) -> Iterator[Cell]:
    """Goes round the cases, so that each counts alike."""
    rng = random.Random(seed)
    names = [name for name in operations.CASES if any(part in name for part in only.split(","))]
    while True:
        for name in rng.sample(names, len(names)):
            for _ in range(8):
                kind = f"{rng.choice(['u8', 'u16', 'f32'])}x{rng.choice([1, 3, 4])}"
                is_retyped = rng.random() < 0.7 and operations.CASES[name].takes_any_type
                form = Form(
                    kind if is_retyped else None, rng.random() < 0.3, rng.random() < 0.5, BATCH * (rng.random() < 0.3)
                )
                if cell := _fitted(Cell(name, size or rng.choice(SIZES), form, rng.random() < 0.5)):
                    yield cell
                    break


def rows(device: str, sample: list[Cell], seconds: float) -> list[Row]:
    return [
        replace(
            operations.row(cell.case, device, cell.size, seconds, cell.form, cell.has_dst),
            name=str(cell),
            size=cell.size,
        )
        for cell in sorted(sample, key=lambda cell: cell.size)
    ]
