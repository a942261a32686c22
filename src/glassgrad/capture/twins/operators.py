"""Python's operators in a twin. Each does what Python would, and also knows about:

- the user's own `__add__` and its kin, which run as twins;
- a sparse matrix times a traced array;
- `"%f" % t` and `[0.0] * n`, where a tracer stands for a Python number;
- a handle beside something that only a real array can meet, such as `1j` or a pandas column.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad.capture.twins import sparse
from glassgrad.capture.twins.authors import class_member, is_users, users_method
from glassgrad.capture.twins.handles import TRACERS, is_handle, values
from glassgrad.capture.twins.making import twin_of
from glassgrad.tracing import Tracer, is_traced

Binary = Callable[[Any, Any], Any]

_PLAIN = frozenset({float, int, bool, np.ndarray, np.float64, np.float32, np.int64, np.bool_})
_NUMERIC = _PLAIN | TRACERS
_SEQUENCES = (list, tuple, str, bytes)

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}

#: By the name of the special method, without its underscores.
OPERATORS: dict[str, Callable[..., Any]] = {}


def _binary(name: str, mirrored: str, in_place: bool = False) -> Binary:
    names = [f"__i{name}__"] * in_place + [f"__{name}__"]
    operate, reflected = getattr(operator, names[0]), f"__{mirrored}__"
    # Calling the tracer's methods directly pays for the detour through this function.
    on_left, on_right = getattr(Tracer, names[0]), getattr(Tracer, reflected)

    def hook(a: Any, b: Any) -> Any:
        left, right = type(a), type(b)
        if left in _PLAIN:
            if right in _PLAIN:
                return operate(a, b)
            if right in TRACERS and b.tape and not (in_place and left is np.ndarray):
                return on_right(b, a)
        elif left in TRACERS and a.tape and right in _NUMERIC:
            return on_left(a, b)
        if left not in _NUMERIC or right not in _NUMERIC:
            result = _special(name, a, b)
            if result is NotImplemented:
                result = _by_users_methods(a, b, names, reflected)
            if result is not NotImplemented:
                return result
        if not (is_traced(a) or is_traced(b)):
            a = a.value if is_handle(a) and not in_place else a
            b = b.value if is_handle(b) else b
        return operate(a, b)

    return hook


def _special(name: str, a: Any, b: Any) -> Any:
    if name == "mod" and isinstance(a, (str, bytes)):
        return a % values(b)
    if type(a) not in TRACERS and type(b) not in TRACERS:
        return NotImplemented
    tracer, other = (a, b) if type(a) in TRACERS else (b, a)
    if (
        name == "mul"
        and isinstance(other, _SEQUENCES)
        and isinstance(tracer.value, int | np.integer)
    ):
        return other * operator.index(tracer)
    if is_traced(tracer) and sparse.is_sparse(other):
        return sparse.operate(name, a, b)
    return NotImplemented


def _by_users_methods(a: Any, b: Any, names: list[str], reflected: str) -> Any:
    """Python's search for a method that accepts the operands, if the user wrote one of them."""
    left, right = type(a), type(b)
    attempts = [(class_member(left, name), a, b) for name in names]
    last = (class_member(right, reflected), b, a)
    if left in _SEQUENCES or not any(is_users(method) for method, _, _ in [*attempts, last]):
        return NotImplemented
    overrides = issubclass(right, left) and last[0] is not class_member(left, reflected)
    # A NumPy scalar would call the other's method itself, and so miss the twin.
    defers = isinstance(a, np.generic) and not hasattr(b, "__len__") and not hasattr(b, "__array__")
    attempts.insert(len(names) - 1 if overrides or defers else len(names), last)
    for method, x, y in attempts:
        if method is not None:
            bound = (twin_of(method) if is_users(method) else method).__get__(x, type(x))
            if (result := bound(y)) is not NotImplemented:
                return result
    return NotImplemented


def _unary(name: str) -> Callable[[Any], Any]:
    special = f"__{name}__"
    operate = getattr(operator, special)

    def hook(a: Any) -> Any:
        if type(a) in _NUMERIC:
            return operate(a)
        return (users_method(type(a), special) or operate)(a)

    return hook


for _name in _ARITHMETIC:
    OPERATORS[_name] = _binary(_name, f"r{_name}")
    OPERATORS[f"i{_name}"] = _binary(_name, f"r{_name}", in_place=True)
for _name, _mirrored in _MIRRORED.items():
    OPERATORS[_name] = _binary(_name, _mirrored)
for _name in ("neg", "pos", "invert", "abs"):
    OPERATORS[_name] = _unary(_name)
