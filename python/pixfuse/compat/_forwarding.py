"""Finding names in pixfuse or OpenCV, and passing calls on to OpenCV."""

import collections
import contextlib
import functools
import importlib
import importlib.util
import inspect
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._native import error
from .._nested import map_nested
from ._arguments import Arguments

# These give None for a format that we lack, since cv2's do not raise.
_READERS = {"imread", "imdecode"}

_calls: collections.Counter[str] = collections.Counter()
_calls_lock = threading.Lock()


def forwarded(reset: bool = False) -> dict[str, int]:
    """How many times each function or method has been passed on to OpenCV. `reset` starts the counts again."""
    with _calls_lock:
        counts = dict(_calls)
        if reset:
            _calls.clear()
    return counts


def _in_opencv(path: str) -> Any:
    """What OpenCV has under a dotted name. Raises `AttributeError` if it has nothing, or is not installed."""
    try:
        opencv = importlib.import_module("cv2")
    except ImportError as cause:
        advice = "pip install opencv-python"
        raise AttributeError(f"pixfuse has no {path}, and OpenCV cannot be imported to supply it: {advice}") from cause
    return functools.reduce(getattr, filter(None, path.split(".")), opencv)


@functools.cache
def _error_of_both() -> type[Exception]:
    """So that `except cv2.error` catches a failure whichever of the two modules `cv2` is."""
    return type("error", (error, _in_opencv("error")), {"__module__": "pixfuse.compat"})


def _forward(path: str, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    with _calls_lock:
        _calls[path] += 1
    arguments = Arguments()

    def to_opencv(value: Any) -> Any:
        return value._target if type(value) is _Foreign else arguments.to_array(value)

    args, options = map_nested(to_opencv, (args, options))
    try:
        result = function(*args, **options)
    except _in_opencv("error") as cause:
        raise _error_of_both()(*cause.args) from None
    arguments.write_back()
    if type(result).__module__.partition(".")[0] == "cv2":
        return _Foreign(type(result).__name__, result)
    return map_nested(arguments.to_result, result)


class _Foreign:
    """One of OpenCV's functions, classes, modules or objects, whose calls take lazy images."""

    _path: str
    _target: Any

    def __init__(self, path: str, target: Any) -> None:
        vars(self).update(_path=path, _target=target, __doc__=target.__doc__)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return _forward(self._path, self._target, args, options)

    def __getattr__(self, name: str) -> Any:
        return _wrapped(f"{self._path}.{name}", getattr(self._target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Foreign, (self._path, self._target)

    # What follows lets a class be used in `isinstance`, in annotations and as a base.

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value._target if type(value) is _Foreign else value, self._target)

    def __or__(self, other: Any) -> Any:
        return self._target | other

    def __ror__(self, other: Any) -> Any:
        return other | self._target

    def __mro_entries__(self, _bases: Any) -> tuple[type]:
        return (self._target,)


def _wrapped(path: str, value: Any) -> Any:
    is_active = inspect.isroutine(value) or isinstance(value, type | ModuleType)
    return _Foreign(path, value) if is_active and not path.endswith("__") else value


def _with_fallback(path: str, ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(ours)
    def call(*args: Any, **options: Any) -> Any:
        try:
            result = ours(*args, **options)
            if result is not None or path not in _READERS or not importlib.util.find_spec("cv2"):
                return result
        except NotImplementedError as refusal:
            try:
                _in_opencv(path)
            except AttributeError:
                raise refusal from None
        return _forward(path, _in_opencv(path), args, options)

    # Where `pickle` will find it.
    call.__module__, call.__qualname__ = "pixfuse.compat", path
    return call


class _Submodule:
    """One of our modules that OpenCV has too, such as `ocl`."""

    def __init__(self, ours: ModuleType, prefix: str) -> None:
        self._ours, self._prefix = ours, prefix

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = member(self._ours, self._prefix, name)
        return vars(self)[name]

    def __dir__(self) -> list[str]:
        return names(self._ours, self._prefix)


def member(ours: ModuleType, prefix: str, name: str) -> Any:
    """What `name` stands for in one of our modules, whose own dotted name in OpenCV is `prefix`."""
    if name.startswith("_"):
        return getattr(ours, name)
    if not hasattr(ours, name):
        return _wrapped(prefix + name, _in_opencv(prefix + name))
    value = getattr(ours, name)
    if isinstance(value, ModuleType):
        return _Submodule(value, f"{prefix}{name}.")
    return _with_fallback(prefix + name, value) if inspect.isbuiltin(value) else value


def names(ours: ModuleType, prefix: str) -> list[str]:
    """The public names of one of our modules and of its counterpart, if OpenCV is installed."""
    found = set(dir(ours)) - {"compat"}
    with contextlib.suppress(AttributeError):
        found.update(dir(_in_opencv(prefix)))
    return sorted(name for name in found if not name.startswith("_"))
