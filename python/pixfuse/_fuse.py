"""The `fuse` decorator."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from ._native import UMat, _Scope
from ._nested import map_items

Function = TypeVar("Function", bound=Callable[..., Any])


def _holds(kind: type, value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(_holds(kind, item) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, kind)


class _Arguments:
    """Lends one call's arrays, and turns lazy images back into arrays."""

    def __init__(self, scope: _Scope) -> None:
        self.scope = scope
        # Each array, and each container that holds one, with what the function gets in its place.
        self.lent: dict[int, tuple[Any, Any]] = {}
        self.originals: dict[int, Any] = {}

    def lend(self, value: Any) -> Any:
        if id(value) in self.lent:
            return self.lent[id(value)][1]
        stand_in = self.scope.lend(value) if type(value) is np.ndarray else map_items(self.lend, value)
        if stand_in is not value:
            self.lent[id(value)] = value, stand_in
            self.originals[id(stand_in)] = value
        return stand_in

    def give_back(self, value: Any) -> Any:
        if id(value) in self.originals:
            return self.originals[id(value)]
        return np.asarray(value) if type(value) is UMat else map_items(self.give_back, value)

    def end(self) -> None:
        """Repeats on the caller's lists and dicts what the function did to its copies of them."""
        for original, stand_in in self.lent.values():
            if isinstance(original, list):
                original[:] = map_items(self.give_back, stand_in)
            elif isinstance(original, dict):
                original.update(map_items(self.give_back, stand_in))
                for key in original.keys() - stand_in.keys():
                    del original[key]
        self.lent.clear()


class _Fused:
    """A fused function. It is a class because a closure could only be pickled under the name of what it wraps."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], device: str | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._device = device

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _Scope.is_open():
            # Called from a fused function, it becomes a part of that.
            return self.__wrapped__(*args, **kwargs)
        if "dask.array" in sys.modules and _holds(sys.modules["dask.array"].Array, (args, kwargs)):
            from . import _dask

            return _dask.call(self.__wrapped__, self._device, args, kwargs)
        arguments = _Arguments(_Scope(self._device))
        with arguments.scope:
            try:
                lend = arguments.lend
                result = self.__wrapped__(*map(lend, args), **map_items(lend, kwargs))
                arguments.scope.compute()
                return arguments.give_back(result)
            finally:
                # An argument that is still referred to when the scope ends has to be copied.
                result = None
                arguments.end()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (_Fused, (self.__wrapped__, self._device))

    def __repr__(self) -> str:
        return f"pixfuse.fuse({self.__wrapped__!r})"


@overload
def fuse(function: Function, /, *, device: str | None = None) -> Function: ...
@overload
def fuse(function: None = None, /, *, device: str | None = None) -> Callable[[Function], Function]: ...
def fuse(function: Callable[..., Any] | None = None, /, *, device: str | None = None) -> Any:
    """Runs a function's image work in as few passes as possible, on the CPU or on `device`.

    The function runs on every call, with its arrays borrowed as lazy images. All that it returns is computed together
    and comes back as NumPy arrays, also inside tuples, lists and dicts. The values are those of the undecorated
    function, writes into arguments included. Code that needs a real array gets one from `np.asarray`.

    Given Dask arrays, it is recorded once and returns Dask arrays. It may then use pointwise steps and local filters.
    """
    if function is None:
        return functools.partial(_Fused, device=device)
    if not callable(function):
        raise TypeError(f"fuse takes a function, not {function!r}; a device is given as fuse(device=...)")
    return _Fused(function, device)
