"""`pixfuse.compat`. No other test imports it, so that nothing else can pass by way of OpenCV."""

import pickle

import numpy as np
import pytest

import pixfuse
import pixfuse.compat as compat
from support import counted, full, get, noise, run_python, same


@pytest.fixture(autouse=True)
def fresh_counts(cv2):
    compat.forwarded(reset=True)


def test_our_names_are_ours(place):
    a = noise((9, 11, 3))
    same(compat.flip(compat.add(place(a), 0), 0), a[::-1])
    assert (compat.UMat, compat.error, compat.fuse) == (pixfuse.UMat, pixfuse.error, pixfuse.fuse)
    assert compat.ocl.useOpenCL() == pixfuse.ocl.useOpenCL()
    assert compat.add.__doc__ == pixfuse.add.__doc__ and pickle.loads(pickle.dumps(compat.add)) is compat.add
    assert compat.forwarded() == {}


def test_other_names_are_opencvs(place, cv2):
    a = noise((30, 40))
    edges = compat.Canny(compat.bitwise_not(place(a)), 50, threshold2=150)
    assert isinstance(edges, pixfuse.UMat) == place.is_lazy
    same(edges, cv2.Canny(~a, 50, 150))
    contours, _ = compat.findContours(edges, compat.RETR_LIST, compat.CHAIN_APPROX_SIMPLE)
    want, _ = cv2.findContours(get(edges), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    assert [compat.contourArea(each) for each in contours] == [cv2.contourArea(each) for each in want]
    assert compat.forwarded(reset=True) == {"Canny": 1, "findContours": 1, "contourArea": len(want)}
    assert compat.forwarded() == {}
    assert {"Canny", "addNoise", "forwarded"} <= set(compat.__all__)
    assert not hasattr(compat, "noSuchName")


def test_a_call_that_we_lack_goes_to_opencv(place, cv2):
    a = noise((9, 11, 3))
    same(compat.cvtColor(place(a), compat.COLOR_BGR2Luv), cv2.cvtColor(a, cv2.COLOR_BGR2Luv))
    same(compat.flip(a.astype(np.uint64), 0), cv2.flip(a.astype(np.uint64), 0))
    assert compat.forwarded() == {"cvtColor": 1, "flip": 1}


def test_a_bad_call_does_not_go_to_opencv():
    with pytest.raises(compat.error, match="differ in rows"):
        compat.add(noise((5, 7)), noise((6, 7)))
    with pytest.raises(NotImplementedError, match="uint64"):
        compat.addNoise(full(0, np.uint64), "Gaussian")
    assert compat.forwarded() == {}


def test_opencvs_errors_are_caught_under_either_name(cv2):
    for kind in (compat.error, cv2.error):
        with pytest.raises(kind, match="Canny"):
            compat.Canny(full(0, np.float64), 1, 2)


def test_drawing_reaches_the_image_and_no_earlier_result(place, cv2):
    a = noise((20, 30, 3))
    canvas, want = place(a.copy()), a.copy()
    earlier, part = compat.bitwise_not(canvas), canvas[5:15, 10:]
    assert compat.rectangle(part, (1, 1), (8, 6), (0, 255, 0), -1) is part
    cv2.rectangle(want[5:15, 10:], (1, 1), (8, 6), (0, 255, 0), -1)
    same(canvas, want)
    same(earlier, ~a)


def test_what_opencv_only_reads_is_not_written_back(device):
    image = device(noise((300, 400)))
    pixfuse.finish(image)
    with counted() as cost:
        assert compat.boundingRect(image) == (0, 0, 400, 300)
    assert cost["uploads"] == 0


def test_a_fused_function_can_draw(device, cv2):
    def annotate(cv, frame):
        gray = cv.cvtColor(frame, cv.COLOR_BGR2GRAY)
        before = cv.bitwise_not(gray)
        cv.circle(gray, (9, 9), 5, 255, -1)
        cv.line(frame, (0, 0), (20, 12), (1, 2, 3))
        return before, cv.add(gray, gray), cv.bitwise_not(cv.Canny(gray, 50, 150))

    ours, theirs = noise((20, 30, 3)), noise((20, 30, 3))
    for got, want in zip(compat.fuse(annotate, device=device.name)(compat, ours), annotate(cv2, theirs), strict=True):
        assert type(got) is np.ndarray
        same(got, want)
    same(ours, theirs)


def test_objects_and_submodules_take_lazy_images(place, cv2):
    a = noise((24, 32, 3))
    ours, theirs = compat.createBackgroundSubtractorMOG2(), cv2.createBackgroundSubtractorMOG2()
    for frame in (a, a, ~a):
        same(ours.apply(place(frame)), theirs.apply(frame))
    same(compat.dnn.blobFromImage(place(a), 0.5), cv2.dnn.blobFromImage(a, 0.5))
    assert isinstance(ours, compat.BackgroundSubtractor) and not isinstance(ours, compat.VideoCapture)
    assert compat.ocl.haveAmdFft() == cv2.ocl.haveAmdFft()
    assert compat.forwarded()["BackgroundSubtractorMOG2.apply"] == 3
    assert {"dnn.blobFromImage", "ocl.haveAmdFft"} <= set(compat.forwarded())


def test_opencvs_classes_can_be_built_passed_and_extended(cv2):
    point = compat.KeyPoint(3, 4, 2)
    point.pt = (5, 6)
    assert compat.KeyPoint.convert([point]).tolist() == [[5, 6]]
    assert (compat.VideoCapture | None) == (cv2.VideoCapture | None)

    class Camera(compat.VideoCapture):
        pass

    assert issubclass(Camera, cv2.VideoCapture)


def test_video_is_written_from_lazy_images_and_read_back(place, tmp_path):
    path = str(tmp_path / "clip.avi")
    writer = compat.VideoWriter(path, compat.VideoWriter_fourcc(*"MJPG"), 10, (32, 16))
    writer.write(compat.add(place(full(90, np.uint8, (16, 32, 3))), 10))
    writer.release()
    is_read, frame = compat.VideoCapture(path).read()
    assert is_read and frame.shape == (16, 32, 3) and abs(frame.mean() - 100) < 3


def test_files_of_a_format_that_we_lack(tmp_path):
    a, path = noise((9, 11, 3)), str(tmp_path / "image.ras")
    assert compat.imwrite(path, a) and pixfuse.imread(path) is None
    same(compat.imread(path), a)
    assert compat.forwarded() == {"imwrite": 1, "imread": 1}


def test_without_opencv_our_names_work_and_others_say_what_is_missing():
    code = """
import sys, numpy
import pixfuse.compat as cv2
print(cv2.countNonZero(numpy.eye(5)), 'cv2' in sys.modules)
sys.modules['cv2'] = None
print(cv2.imread('missing.png'))
for call in (lambda: cv2.Canny, lambda: cv2.flip(numpy.eye(5, dtype='u8'), 0)):
    try:
        call()
    except (AttributeError, NotImplementedError) as error:
        print(error)
"""
    ours, unread, missing, refused = run_python(code).splitlines()
    assert (ours, unread) == ("5 False", "None") and "pip install opencv-python" in missing and "uint64" in refused
