"""Decides what really runs when a twin calls something."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, MethodType
from typing import Any

from glassgrad.capture.twins.making import twin_of

_LIBRARIES = {"glassgrad", "numpy", "scipy", "pandas", *sys.stdlib_module_names}


def route(g: Any) -> Any:
    if type(g) is FunctionType:
        package = str(g.__globals__.get("__name__")).partition(".")[0]
        return g if package in _LIBRARIES else twin_of(g)
    if type(g) is MethodType:
        return MethodType(route(g.__func__), g.__self__)
    if type(g) is functools.partial:
        return functools.partial(route(g.func), *g.args, **g.keywords)
    if callable(g) and type(call := type(g).__call__) is FunctionType:
        return MethodType(route(call), g)
    return g
