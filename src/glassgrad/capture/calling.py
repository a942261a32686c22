"""Where a transformation hands over to the user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassgrad.capture.twins import route


def call_traced(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return route(f)(*args, **kwargs)
