"""OpenCV's results in one pass over memory, on any CPU or GPU: `import pixfuse as cv2`.

NumPy arrays are worked on at once, on the CPU. A `UMat` is a lazy image on any device, and `fuse` makes a function's
arrays lazy for the length of a call.
"""

from . import _cuda
from . import ocl as ocl
from ._color_codes import *  # noqa: F403
from ._constants import *  # noqa: F403
from ._fuse import fuse as fuse
from ._native import *  # noqa: F403
from ._native import __version__ as __version__

_cuda.offer_site_packages()
