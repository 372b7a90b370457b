"""The rest of NumPy on a UMat: a few more functions that stay lazy, and all the others by computing the array first."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ._native import UMat, _NotLocal
from ._nested import map_nested

# Functions and methods that write into their first argument.
_WRITING_FUNCTIONS = {np.copyto, np.put, np.putmask, np.place, np.fill_diagonal, np.put_along_axis}
_WRITING_METHODS = {"put", "sort", "partition", "setfield"}


def _on_arrays(function: Callable[..., Any], args: Any, options: dict[str, Any], writes_first: bool = False) -> Any:
    """Calls a NumPy function with arrays in place of UMats, and carries what it writes back to them."""
    written: list[tuple[UMat, Any]] = []

    def to_read(value: Any) -> Any:
        if type(value) is not UMat:
            return value
        array = np.asarray(value)
        # The result may be a view of it, and a write through a view of a copy would be lost.
        if not value._shares_with_numpy:
            array.flags.writeable = False
        return array

    def to_write(value: Any) -> Any:
        if type(value) is UMat:
            written.append((value, np.asarray(value)))
            return written[-1][1]
        return value

    def changed(writes: bool, value: Any) -> Any:
        return map_nested(to_write if writes else to_read, value)

    try:
        args = [changed(writes_first and position == 0, value) for position, value in enumerate(args)]
        options = {
            name: changed(name == "out" or (writes_first and name == "dst"), value) for name, value in options.items()
        }
    except _NotLocal:
        name = getattr(getattr(function, "__self__", None), "__name__", "") if function.__name__ == "__call__" else ""
        raise _NotLocal(f"NumPy's {name or function.__name__} is not lazy, so it cannot run chunk by chunk") from None
    result = function(*args, **options)
    for umat, array in written:
        if not umat._shares_with_numpy:
            umat[...] = array
        result = umat if result is array else result
    return result


# Each of these gives None for a case that it leaves to NumPy.


def _where(condition: Any, *choices: Any) -> Any:
    return UMat._lazily("where", (condition, *choices), None)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if low is None or high is None:
        return UMat._lazily("maximum", (a, low), out) if high is None else UMat._lazily("minimum", (a, high), out)
    return UMat._lazily("clip", (a, low, high), out)


def _round(a: UMat, decimals: int = 0) -> Any:
    return np.rint(a) if decimals == 0 and a.dtype.kind == "f" else None


def _reshape(a: UMat, *shape: Any) -> Any:
    """Only adds and drops axes of extent 1."""
    extents = _blank(a).reshape(*shape).shape
    if len(extents) > 4 or [n for n in extents if n != 1] != [n for n in a.shape if n != 1]:
        return None
    squeezed = a[(*(0 if n == 1 else slice(None) for n in a.shape), ...)]
    return squeezed[(*(None if n == 1 else slice(None) for n in extents), ...)]


def _flip(a: UMat, axis: Any = None) -> Any:
    axes = range(a.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, a.ndim)
    return a[tuple(slice(None, None, -1 if position in axes else 1) for position in range(a.ndim))]


def _blank(a: UMat) -> Any:
    """An array of the same shape and type that takes no memory."""
    return np.broadcast_to(np.zeros((), a.dtype), a.shape)


def _by_shape(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args, **options: function(_blank(a), *args, **options)


def _reordering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Learns the order of the axes from an empty array whose extents are their numbers."""
    return lambda a, *args, **options: a.transpose(function(np.empty(range(a.ndim)), *args, **options).shape)


def _reshaping(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args, **options: _reshape(a, function(_blank(a), *args, **options).shape)


_LAZY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.copy: UMat.copy,
    np.astype: UMat.astype,
    np.flip: _flip,
    np.flipud: lambda m: m[::-1],
    np.fliplr: lambda m: m[:, ::-1],
    np.reshape: lambda a, shape: _reshape(a, shape),
    np.squeeze: _reshaping(np.squeeze),
    np.expand_dims: _reshaping(np.expand_dims),
    **{function: _reordering(function) for function in (np.transpose, np.moveaxis, np.swapaxes)},
    **{function: _by_shape(function) for function in (np.shape, np.ndim, np.size)},
}

_LAZY_METHODS: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "round": _round,
    "reshape": _reshape,
    "squeeze": _reshaping(np.squeeze),
    "swapaxes": _reordering(np.swapaxes),
}


def _try(lazy: Callable[..., Any] | None, args: Any, options: dict[str, Any]) -> Any:
    try:
        return lazy(*args, **options) if lazy else None
    except (TypeError, AttributeError, IndexError):
        # An option that only NumPy knows, or an error that it words better.
        return None


# The extension module calls what follows.


def function(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    result = _try(_LAZY_FUNCTIONS.get(function), args, options)
    return _on_arrays(function, args, options, function in _WRITING_FUNCTIONS) if result is None else result


def ufunc(ufunc: Any, method: str, inputs: Any, options: dict[str, Any] | None) -> Any:
    return _on_arrays(getattr(ufunc, method), inputs, options or {}, method == "at")


def operator(name: str, operands: Any, options: dict[str, Any]) -> Any:
    if any(getattr(type(operand), "__array_ufunc__", True) is None for operand in operands):
        return NotImplemented
    return _on_arrays(getattr(np, name), operands, options)


def _method(umat: UMat, name: str, /, *args: Any, **options: Any) -> Any:
    result = _try(_LAZY_METHODS.get(name), (umat, *args), options)
    if result is None:
        return _on_arrays(getattr(np.ndarray, name), (umat, *args), options, name in _WRITING_METHODS)
    return result


def attribute(umat: UMat, name: str) -> Any:
    if name == "T":
        return umat.transpose()
    if name in ("itemsize", "nbytes"):
        return getattr(_blank(umat), name)
    if name == "fill":
        return functools.partial(umat.__setitem__, ...)
    if name.startswith("_") or not hasattr(np.ndarray, name):
        raise AttributeError(f"'UMat' object has no attribute '{name}'")
    if callable(getattr(np.ndarray, name)):
        return functools.partial(_method, umat, name)
    return _on_arrays(getattr, (umat, name), {})


def get_item(umat: UMat, key: Any) -> Any:
    return _on_arrays(np.ndarray.__getitem__, (umat, key), {})


def set_item(umat: UMat, key: Any, value: Any) -> None:
    _on_arrays(np.ndarray.__setitem__, (umat, key, value), {}, writes_first=True)


def iterate(umat: UMat) -> Iterator[Any]:
    rows = len(umat)
    # One download serves all the numbers of a row.
    return iter(umat.get()) if umat.ndim == 1 else map(umat.__getitem__, range(rows))
