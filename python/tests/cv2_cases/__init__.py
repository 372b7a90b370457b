"""A random call of each function that cv2 has, with the tolerance of its result.

A case takes a `Draw` and gives a `Trial`. Inputs on which we differ on purpose are left out; see test_differences.py.
The tolerances are bounds on cv2's own error, or on the freedom that its definition leaves. Never widen one.
"""

from . import color, core, filters, geometry, histograms  # noqa: F401
from .trial import CASES as CASES
