"""Where a transformation hands over to the user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


def call_traced(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return f(*args, **kwargs)
