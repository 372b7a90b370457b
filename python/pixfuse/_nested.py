"""Walking tuples, lists and dicts."""

import copy
import operator
from collections.abc import Callable
from typing import Any


def map_items(change: Callable[[Any], Any], value: Any) -> Any:
    """A container with `change` applied to its items. If that changes nothing, or it is no container, `value`."""
    if not isinstance(value, tuple | list | dict):
        return value
    old = list(value.values()) if isinstance(value, dict) else value
    new = [change(item) for item in old]
    if all(map(operator.is_, old, new)):
        return value
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update(zip(value, new, strict=True))
        return changed
    # Named tuples take their fields one by one.
    return getattr(type(value), "_make", type(value))(new)


def map_nested(change: Callable[[Any], Any], value: Any) -> Any:
    """As `map_items`, to any depth. `change` sees the containers too."""
    return change(map_items(lambda item: map_nested(change, item), value))
