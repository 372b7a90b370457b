"""All of pixfuse, with an installed OpenCV for the rest: `import pixfuse.compat as cv2`.

A name that pixfuse lacks is OpenCV's, and so is a call that pixfuse refuses with `NotImplementedError`. OpenCV is
imported when it is first needed. `forwarded()` tells which calls went to it.
"""

from typing import Any

import pixfuse as _pixfuse

from . import _forwarding
from ._forwarding import forwarded as forwarded


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [each for each in __dir__() if not each.startswith("_")]
    globals()[name] = _forwarding.member(_pixfuse, "", name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_forwarding.names(_pixfuse, "")})
