"""Makes a function's twin, once for each piece of code and only when it is first called."""

from __future__ import annotations

import sys
import weakref
from types import CodeType, FunctionType
from typing import Any

from glassgrad.capture.twins.rewrite import rewrite
from glassgrad.capture.twins.source import compile_like, find_source, nested_codes
from glassgrad.capture.twins.syntax import PLACEHOLDER

# Both go by id, since hashing a code object takes as long as a traced operation.
twin_codes: dict[int, CodeType | None] = {}  # None for code that runs as it is
_is_twin: dict[int, bool] = {}


def twin_of(function: FunctionType) -> FunctionType:
    """The twin, which shares the real globals and cells; or the function, if it has none."""
    code = function.__code__
    try:
        twin_code = twin_codes[id(code)]
    except KeyError:
        twin_code = _remember(twin_codes, code, _twin_code(code, function.__globals__))
    if twin_code is None:
        return function
    defaults, cells = function.__defaults__, function.__closure__
    twin = FunctionType(twin_code, function.__globals__, None, defaults, cells)
    if function.__kwdefaults__:
        twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def needs_no_twin(code: CodeType) -> None:
    _remember(twin_codes, code, None)


def is_twin(code: CodeType) -> bool:
    return id(code) in _is_twin


def _remember(table: dict[int, Any], code: CodeType, value: Any) -> Any:
    table[id(code)] = value
    weakref.finalize(code, table.pop, id(code), None)
    return value


def _twin_code(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    if is_twin(code):  # it was defined inside a twin
        return None
    try:
        source = find_source(code, namespace)
        if source is None:
            return None
        rewrite(source.definition)
        twin = _with_hooks(next(compile_like(code, source)))
    except RecursionError:  # a machine-written formula, thousands of terms long
        return None
    for inner in nested_codes(twin):
        _remember(_is_twin, inner, True)
    return twin


def _with_hooks(code: CodeType) -> CodeType:
    def planted(constant: Any) -> Any:
        if type(constant) is str and constant == PLACEHOLDER:
            return sys.modules["glassgrad.capture.twins.hooks"]
        return _with_hooks(constant) if isinstance(constant, CodeType) else constant

    return code.replace(co_consts=tuple(map(planted, code.co_consts)))
