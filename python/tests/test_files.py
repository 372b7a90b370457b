"""Image files, against cv2's readers and writers."""

import struct

import numpy as np
import pytest

import pixfuse as pf
from support import noise, run_python, same

FLAGS = [pf.IMREAD_UNCHANGED, pf.IMREAD_GRAYSCALE, pf.IMREAD_COLOR, pf.IMREAD_COLOR_RGB, pf.IMREAD_ANYCOLOR]
FLAGS += [pf.IMREAD_ANYDEPTH, pf.IMREAD_ANYDEPTH | pf.IMREAD_COLOR]
LOSSLESS = [(".png", dtype, channels) for dtype in (np.uint8, np.uint16) for channels in (1, 3, 4)]
LOSSLESS += [(".tif", np.uint8, 3), (".tif", np.uint16, 1), (".tif", np.float32, 1), (".webp", np.uint8, 3)]
LOSSLESS += [(".bmp", np.uint8, 3), (".pgm", np.uint16, 1), (".ppm", np.uint8, 3)]
RAMP = np.dstack([*np.mgrid[:48, :64] * 3, np.full((48, 64), 200)]).astype(np.uint8)


def picture(dtype, channels):
    values = np.random.default_rng(0).random((9, 13, channels)).squeeze()
    return (values * (1 if dtype == np.float32 else np.iinfo(dtype).max)).astype(dtype)


@pytest.mark.parametrize(("extension", "dtype", "channels"), LOSSLESS)
def test_each_reads_what_the_other_wrote(extension, dtype, channels, cv2):
    image = picture(dtype, channels)
    for writer, reader in ((pf, cv2), (cv2, pf)):
        done, data = writer.imencode(extension, image)
        assert done is True and (data.dtype, data.ndim) == (np.uint8, 1)
        same(reader.imdecode(data, pf.IMREAD_UNCHANGED), image)


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize(("extension", "dtype", "channels"), LOSSLESS[:6])
def test_flags(flags, extension, dtype, channels, cv2):
    data = cv2.imencode(extension, picture(dtype, channels))[1]
    want = cv2.imdecode(data, flags)
    # libpng's gray has weights of 15 bits, which are 1 of 255 levels or 3 of 65,535 from ours.
    is_mixed = channels > 1 and want.ndim == 2
    same(pf.imdecode(data, flags), want, tolerance=is_mixed * (1 if want.dtype == np.uint8 else 3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(orientation, cv2):
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    plain = cv2.imencode(".jpg", RAMP)[1].tobytes()
    data = np.frombuffer(plain[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + plain[2:], np.uint8)
    for flags in (pf.IMREAD_COLOR, pf.IMREAD_UNCHANGED, pf.IMREAD_COLOR | pf.IMREAD_IGNORE_ORIENTATION):
        # JPEG decoders round differently.
        same(pf.imdecode(data, flags), cv2.imdecode(data, flags), tolerance=3)


def test_files(tmp_path, place):
    assert pf.imwrite(tmp_path / "ramp.PNG", place(RAMP)[::-1]) is True
    same(pf.imread(str(tmp_path / "ramp.PNG")), RAMP[::-1])


def test_parameters():
    sizes = [len(pf.imencode(".jpg", noise((64, 64, 3)), [pf.IMWRITE_JPEG_QUALITY, q])[1]) for q in (10, 95)]
    assert sizes[0] < sizes[1] == len(pf.imencode(".jpg", noise((64, 64, 3)))[1])


def test_other_types_saturate():
    same(pf.imdecode(pf.imencode(".png", RAMP * 2.0)[1].tobytes(), pf.IMREAD_COLOR), pf.add(RAMP, RAMP))


def test_failures(tmp_path):
    assert pf.imread(tmp_path / "missing.png") is None
    assert pf.imdecode(pf.imencode(".png", RAMP)[1][:60], pf.IMREAD_COLOR) is None
    assert pf.imwrite(tmp_path / "missing" / "a.png", RAMP) is False
    with pytest.raises(pf.error, match="xyz"):
        pf.imwrite(tmp_path / "a.xyz", RAMP)
    with pytest.raises(NotImplementedError, match="IMREAD_REDUCED"):
        pf.imread(tmp_path / "a.png", pf.IMREAD_REDUCED_COLOR_2)
    with pytest.raises(NotImplementedError, match="17"):
        pf.imencode(".png", RAMP, [pf.IMWRITE_PNG_STRATEGY, 1])
    assert not list(tmp_path.iterdir())


def test_the_limit_on_pixels_can_be_changed():
    code = """
import numpy as np, pixfuse as pf
try:
    print(pf.imdecode(pf.imencode(".png", np.zeros((10, 10), np.uint8))[1], 0).size)
except pf.error as error:
    print(error)
"""
    assert run_python(code, PIXFUSE_MAX_PIXELS="100") == "100"
    assert "limit of 99" in run_python(code, PIXFUSE_MAX_PIXELS="99")
