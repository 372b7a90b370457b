"""The package as a whole: what importing it does, and its stubs and docstrings."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pixfuse
from support import IS_CI, run_python


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_arrays_need_neither_cv2_nor_a_gpu():
    code = """
import re, sys, numpy, pixfuse
pixfuse.fuse(pixfuse.sumElems)(pixfuse.add(numpy.ones((9, 9)), 1))
print('cv2' in sys.modules, re.findall('libcuda|libOpenCL|libnvrtc', open('/proc/self/maps').read()))
"""
    assert run_python(code, PIXFUSE_DEVICE="opencl") == "False []"


def test_the_environment_chooses_the_device(device):
    code = "import pixfuse; print(pixfuse.UMat().device)"
    assert run_python(code, PIXFUSE_DEVICE=device.name).startswith(device.name)


def test_a_device_without_f64(device):
    code = """
import numpy, pixfuse
u = pixfuse.UMat(numpy.eye(5))
print(pixfuse.flip(u, 0).get()[0, 4])
try:
    pixfuse.add(u, u).get()
except NotImplementedError as error:
    print(error)
"""
    if device.compiles:
        moved, refusal = run_python(code, PIXFUSE_DEVICE=device.name, PIXFUSE_NO_F64="1").splitlines()
        assert moved == "1.0" and "f64" in refusal


def test_everything_has_a_docstring():
    assert [name for name in pixfuse._native.__all__ if not getattr(pixfuse, name).__doc__] == []


def test_the_stubs_match_the_module(tmp_path):
    if not IS_CI:
        pytest.importorskip("mypy")
    # The stub needs no `__all__`, and PyO3 makes `__getattr__` a part of `__getattribute__`.
    # `compat` has no stub, since its names depend on the OpenCV that is installed, and `_dask` is plain Python.
    allowed = "_native.__all__", "_native.UMat.__getattr__", "compat.*", "_dask.*"
    (tmp_path / "allowed").write_text("".join(f"pixfuse.{name}\n" for name in allowed))
    command = [sys.executable, "-m", "mypy.stubtest", "pixfuse", "--concise", "--allowlist", "allowed"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    stub = Path(pixfuse.__file__).with_name("_native.pyi").read_text()
    assert [name for name in pixfuse._native.__all__ if not re.search(rf"^(def|class) {name}\b", stub, re.M)] == []
