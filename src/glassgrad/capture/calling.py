"""Where a transformation hands over to the user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassgrad.capture.twins import handles, route


def call_traced(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call f's twin. Afterwards the user's own objects hold real arrays, not handles."""
    is_outermost = handles.start_lending()
    try:
        return route(f)(*args, **kwargs)
    finally:
        if is_outermost:
            handles.take_back()
