"""Giving OpenCV arrays in place of lazy images, and carrying back what it does to them."""

import contextlib
from typing import Any

import numpy as np

from .._native import UMat, _Scope


class Arguments:
    """The lazy images of one call."""

    def __init__(self) -> None:
        # Each image and its array, with the bytes that the array had unless it is the image's own memory.
        self.lent: list[tuple[UMat, Any, bytes | None]] = []

    def to_array(self, value: Any) -> Any:
        if type(value) is not UMat:
            return value
        for umat, array, _ in self.lent:
            if umat is value:
                return array
        array = np.asarray(value)
        self.lent.append((value, array, None if value._shares_with_numpy else array.tobytes()))
        return array

    def write_back(self) -> None:
        """OpenCV does not say which arguments it writes, so they are compared."""
        for umat, array, before in self.lent:
            if before is not None and array.tobytes() != before:
                umat[...] = array

    def to_result(self, value: Any) -> Any:
        if type(value) is not np.ndarray or not self.lent:
            return value
        for umat, array, _ in self.lent:
            if array is value:
                return umat
        # As in cv2, UMats give UMats. In a fused function they only stand in for arrays.
        if not _Scope.is_open():
            with contextlib.suppress(NotImplementedError):
                return UMat(value, device=self.lent[0][0].device)
        return value
