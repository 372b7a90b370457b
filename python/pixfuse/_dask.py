"""A fused function on Dask arrays: it is recorded once at the full shape, and each task computes one chunk of that."""

import bisect
import functools
import hashlib
import itertools
import uuid
from collections.abc import Callable, Iterator
from operator import getitem
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from . import _native
from ._native import UMat, _NotLocal, _Recipe, _Scope, error
from ._nested import map_nested

# A start and a stop on each axis.
Box = list[tuple[int, int]]
Chunks = tuple[tuple[int, ...], ...]


@functools.cache
def _build() -> str:
    return hashlib.sha256(Path(_native.__file__).read_bytes()).hexdigest()


@functools.lru_cache(maxsize=8)
def _open(message: bytes, build: str) -> _Recipe:
    if build != _build():
        raise error("this worker has another build of pixfuse than the client; install the same wheel on both")
    return _Recipe(message)


def _edges(chunks: Chunks) -> list[list[int]]:
    return [[0, *itertools.accumulate(sizes)] for sizes in chunks]


def _cut(part: Any, key: tuple[slice, ...]) -> Any:
    """A copy, so that a halo does not keep its whole chunk alive."""
    return np.array(part[key])


def _join(extents: list[int], places: list[tuple[slice, ...]], parts: Iterator[Any]) -> Any:
    whole = None
    for place in places:
        part = np.asarray(next(parts))
        if len(places) == 1:
            return part
        whole = np.empty(extents, part.dtype) if whole is None else whole
        whole[place] = part
    return whole


class _Chunk:
    """One task's work. It is a class so that Dask does not search its lists for keys."""

    def __init__(self, wanted: list[tuple[int, Box]], layout: list[tuple[list[int], list[tuple[slice, ...]]]]) -> None:
        self.wanted, self.layout = wanted, layout

    def __call__(self, recipe: tuple[bytes, str], *parts: Any) -> list[Any]:
        rest = iter(parts)
        return _open(*recipe).compute(self.wanted, [_join(extents, places, rest) for extents, places in self.layout])


class _Graph:
    """The tasks that compute a recipe's outputs from Dask arrays."""

    def __init__(self, name: str, message: bytes, inputs: list[da.Array]) -> None:
        self.name, self.recipe = f"{name}-{uuid.uuid4().hex}", _open(message, _build())
        self.inputs: list[Any] = inputs
        self.edges = [_edges(array.chunks) for array in inputs]
        self.recipe_key = f"recipe-{self.name}"
        self.tasks: dict[Any, Any] = {self.recipe_key: DataNode(self.recipe_key, (message, _build()))}

    def add(self, key: Any, function: Callable[..., Any], *args: Any) -> TaskRef:
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def parts(self, source: int, box: Box) -> Iterator[tuple[tuple[slice, ...], TaskRef]]:
        """What each chunk of an input gives to a box, and where in the box that goes."""

        def overlaps(edges: list[int], start: int, stop: int) -> Iterator[tuple[int, slice, slice]]:
            for chunk in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)):
                first, end = max(start, edges[chunk]), min(stop, edges[chunk + 1])
                within = slice(first - edges[chunk], end - edges[chunk])
                if first < end:
                    is_whole = (first, end) == (edges[chunk], edges[chunk + 1])
                    yield chunk, slice(None) if is_whole else within, slice(first - start, end - start)

        axes = [overlaps(edges, *bounds) for edges, bounds in zip(self.edges[source], box, strict=True)]
        for found in itertools.product(*axes):
            index, within, place = zip(*found, strict=True)
            part = TaskRef((self.inputs[source].name, *index))
            if any(each != slice(None) for each in within):
                part = self.add((f"halo-{self.name}", len(self.tasks)), _cut, part, within)
            yield place, part

    def compute(self, wanted: list[tuple[int, Box]]) -> TaskRef:
        layout, parts = [], list[TaskRef]()
        for source, box in self.recipe.needs(wanted):
            places, own = zip(*self.parts(source, box), strict=True)
            layout.append(([stop - start for start, stop in box], list(places)))
            parts += own
        return self.add((self.name, len(self.tasks)), _Chunk(wanted, layout), TaskRef(self.recipe_key), *parts)

    def chunks_of(self, output: UMat) -> Chunks:
        """Each axis is cut as the first of its length in the inputs is, if there is one."""
        unused = [sizes for array in self.inputs for sizes in array.chunks]

        def take(extent: int) -> Any:
            found = next((sizes for sizes in unused if sum(sizes) == extent), None)
            return "auto" if found is None else tuple(filter(None, unused.pop(unused.index(found))))

        chunks: Chunks = da.core.normalize_chunks(tuple(map(take, output.shape)), output.shape, dtype=output.dtype)
        return chunks

    def arrays(self, outputs: list[UMat]) -> list[da.Array]:
        chunks, names = list(map(self.chunks_of, outputs)), [f"{self.name}-{n}" for n in range(len(outputs))]
        # Chunks of several outputs that start at one place share a task, and so their work.
        together: dict[tuple[int, ...], list[tuple[Any, int, Box]]] = {}
        for number, edges in enumerate(map(_edges, chunks)):
            for index in itertools.product(*(range(len(axis) - 1) for axis in edges)):
                box = [(axis[chunk], axis[chunk + 1]) for axis, chunk in zip(edges, index, strict=True)]
                corner = (*(start for start, _ in box), 0, 0, 0, 0)[:4]
                together.setdefault(corner, []).append(((names[number], *index), number, box))
        for group in together.values():
            results = self.compute([(number, box) for _, number, box in group])
            for position, (key, _, _) in enumerate(group):
                self.add(key, getitem, results, position)

        def array(name: str, own: Chunks, output: UMat) -> da.Array:
            graph = HighLevelGraph.from_collections(name, self.tasks, dependencies=self.inputs)
            return da.Array(graph, name, own, meta=np.empty((0,) * output.ndim, output.dtype))

        return list(map(array, names, chunks, outputs))


def call(function: Callable[..., Any], device: str | None, args: Any, kwargs: dict[str, Any]) -> Any:
    inputs: dict[int, tuple[da.Array, UMat]] = {}
    outputs: dict[int, UMat] = {}

    def stand_in(value: Any) -> Any:
        if not isinstance(value, da.Array):
            return value
        if value.ndim == 0:
            raise _NotLocal("a Dask array with no axes cannot be an argument; compute it first")
        if np.isnan(value.shape).any():
            raise error("a Dask array's chunk sizes must be known; call its compute_chunk_sizes() first")
        return inputs.setdefault(id(value), (value, _Recipe.placeholder(value.shape, value.dtype, device)))[1]

    args, kwargs = map_nested(stand_in, (args, kwargs))
    # Fused functions that it calls become a part of it.
    with _Scope(None):
        result = function(*args, **kwargs)
    map_nested(lambda value: outputs.setdefault(id(value), value) if type(value) is UMat else value, result)
    arrays, placeholders = zip(*inputs.values(), strict=True)
    message = _Recipe.record(placeholders, list(outputs.values()))
    graph = _Graph(getattr(function, "__name__", "fuse"), message, list(arrays))
    made = dict(zip(outputs, graph.arrays(list(outputs.values())), strict=True))
    return map_nested(lambda value: made.get(id(value), value), result)
