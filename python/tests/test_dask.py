"""Fused functions on Dask arrays give the whole image's bytes under any chunking."""

import numpy as np
import pytest

import pixfuse as pf
from support import IS_CI, Draw, noise, same

da = __import__("dask.array").array if IS_CI else pytest.importorskip("dask.array")

CURVE = noise((1, 256), 5)
BORDERS = [pf.BORDER_CONSTANT, pf.BORDER_REPLICATE, pf.BORDER_REFLECT, pf.BORDER_WRAP, pf.BORDER_REFLECT_101]


def painted(a, b, border):
    x = a.copy()
    x[..., 0] = b[..., 2]
    x[5:20, 7:9] = (1, 2, 3)
    x[x > 200] = 7
    return x


FUNCTIONS = {
    "chained filters": lambda a, b, border: pf.Sobel(
        pf.GaussianBlur(pf.LUT(a, CURVE), (7, 5), 0, borderType=border), pf.CV_16S, 1, 0, borderType=border
    ),
    "long float box": lambda a, b, border: pf.blur(a / np.float32(7), (31, 17), borderType=border),
    "long box": lambda a, b, border: pf.boxFilter(a, -1, (13, 45), anchor=(2, 40), borderType=border),
    "ranks": lambda a, b, border: pf.morphologyEx(pf.medianBlur(a, 13), pf.MORPH_TOPHAT, np.ones((15, 3), np.uint8)),
    "bilateral": lambda a, b, border: pf.bilateralFilter(pf.absdiff(a, b), 7, 30, 3, borderType=border),
    "noise": lambda a, b, border: pf.blur(pf.addNoise(a, "Gaussian", seed=3), (3, 3), borderType=border),
    "several results": lambda a, b, border: {
        "gray": (gray := pf.cvtColor(a, pf.COLOR_BGR2GRAY)),
        "planes": pf.split(np.where((pf.dilate(gray, None) > 128)[..., None], a, b)),
    },
    "padding": lambda a, b, border: pf.copyMakeBorder(a, 3, 50, 70, 1, border, value=(1, 2, 3)),
    "views": lambda a, b, border: (pf.blur(a[::-1, 3::2], (3, 3)) - np.float32([1, 2, 3])).transpose(2, 0, 1),
    "a whole array beside it": lambda a, b, border: pf.add(pf.erode(a, None), noise(a.shape, 9)),
    "writes": painted,
}


def chunked(array, draw):
    def sizes(extent):
        cuts = sorted({0, extent, *(draw.whole(0, extent) for _ in range(draw.whole(0, 4)))})
        return tuple(np.diff(cuts).tolist())

    return da.from_array(array, chunks=tuple(map(sizes, array.shape)))


def leaves(result):
    items = result.values() if isinstance(result, dict) else result
    return [leaf for item in items for leaf in leaves(item)] if isinstance(result, dict | tuple) else [result]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("border", BORDERS)
def test_any_chunking_gives_the_same_bytes(name, border):
    a, b, draw = noise((43, 61, 3)), noise((43, 61, 3), 1), Draw([border, len(name)])
    got = leaves(pf.fuse(FUNCTIONS[name])(chunked(a, draw), chunked(b, draw), border))
    assert all(isinstance(each, da.Array) for each in got)
    for pair in zip(da.compute(*got, scheduler="sync"), leaves(FUNCTIONS[name](a, b, border)), strict=True):
        same(*pair)


def test_on_a_device(device):
    a, function = noise((2, 30, 41, 3)), lambda x: pf.addNoise(pf.GaussianBlur(x, (5, 5), 0), "Poisson", seed=1)
    same(pf.fuse(function, device=device.name)(da.from_array(a, chunks=(1, 15, 41, 3))).compute(), function(a))


def test_it_is_recorded_once_and_reads_only_the_halo():
    calls, read = [], []

    def source(block_id=None):
        read.append(block_id)
        return np.ones((100, 100), np.uint8)

    @pf.fuse
    def smooth(x):
        calls.append(x.shape)
        return pf.addNoise(pf.fuse(pf.blur)(x, (9, 9), borderType=pf.BORDER_WRAP), "Uniform")

    result = smooth(da.map_blocks(source, chunks=((100,) * 30,) * 2, meta=np.empty((0, 0), np.uint8)))
    assert calls == [(3000, 3000)] and not read
    first = result.blocks[0, 7].compute(scheduler="sync")
    assert sorted(read) == [(row, col) for row in (0, 1, 29) for col in (6, 7, 8)]
    same(result.blocks[0, 7].compute(), first)


REFUSED = {
    "resize": lambda x: pf.resize(x, (5, 5)),
    "warpAffine": lambda x: pf.warpAffine(x, np.eye(2, 3), (9, 9)),
    "sumElems": pf.sumElems,
    "normalize": lambda x: pf.normalize(x, None),
    "equalizeHist": pf.equalizeHist,
    "dft": lambda x: pf.dft(x.astype(np.float32)),
    "cumsum": np.cumsum,
    "tan": np.tan,
    "writing into an argument": lambda x: pf.setTo(x, 3),
}


@pytest.mark.parametrize("name", REFUSED)
def test_anything_else_is_refused_by_name(name):
    with pytest.raises(NotImplementedError, match=name):
        pf.fuse(REFUSED[name])(da.zeros((20, 20), chunks=7, dtype=np.uint8))


def test_a_worker_with_another_build_says_so():
    from pixfuse import _dask

    with pytest.raises(pf.error, match="another build"):
        _dask._open(b"", "0" * 64)


def test_a_cluster_takes_a_zarr_image_larger_than_its_memory(tmp_path):
    import zarr
    from distributed import Client, LocalCluster

    side, chunk, limit = 36_000, 3000, 500e6
    source = zarr.create_array(tmp_path / "in", shape=(side, side), chunks=(chunk, chunk), dtype=np.uint8, fill_value=9)
    corner = np.s_[: chunk + 200, : chunk + 200]
    source[corner] = noise((chunk + 200, chunk + 200))

    def edges(x):
        return pf.absdiff(x, pf.GaussianBlur(x, (9, 9), 0))

    assert source.nbytes > 2 * limit
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": limit, "local_directory": tmp_path}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster, Client(cluster):
        pf.fuse(edges)(da.from_zarr(source)).to_zarr(tmp_path / "out")
    result = zarr.open_array(tmp_path / "out")
    same(result[corner], edges(source[: chunk + 300, : chunk + 300])[corner])
    assert not result[-chunk - 5 :, -chunk - 5 :].any()
