"""Gives the tracer the rest of an array's behaviour: NumPy's functions, methods and conversions."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.node import Params, Primitive
from glassgrad.core.values import Array
from glassgrad.tracing import conversions, matches, operands, protocols, shortcuts
from glassgrad.tracing.tracer import Tracer, apply, is_traced


class _Methods(Tracer):
    """Never made. Its methods need the modules that need `Tracer`, so they are copied there."""

    def apply(self, op: Primitive, args: Sequence[Array], params: Params) -> Array:
        if len(args) == 1:
            return shortcuts.apply_to_one(op, self, params)
        return apply(op, args, params)

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> Any:
        return other // self, other % self

    # NumPy's functions and the array's methods

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        for x in args if len(types) > 1 else ():
            for part in x if type(x) in (list, tuple) else (x,):
                operands.check_plain_arithmetic(part)
        return protocols.call_function(function, list(map(operands.listed, args)), kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    # Leaving the trace

    def __bool__(self) -> bool:
        return bool(conversions.concrete(self if self.dtype.kind == "b" else self != 0))

    def __index__(self) -> int:
        conversions.check_not_made_float(self)
        operator.index(self.value)
        return operator.index(conversions.concrete(self))

    def __int__(self) -> int:
        return int(conversions.concrete(np.trunc(self) if self.dtype.kind == "f" else self))

    __trunc__ = __int__

    def __floor__(self) -> int:
        return int(np.floor(self))

    def __ceil__(self) -> int:
        return int(np.ceil(self))

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.rint(self)) if digits is None else conversions.rounded(self, digits)

    def __float__(self) -> float:
        return float(conversions.concrete(self, "a Python float"))

    def __complex__(self) -> complex:
        return complex(conversions.concrete(self, "a Python complex number"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(conversions.concrete(self, "a plain array"), dtype=dtype, copy=copy or None)

    def __hash__(self) -> int:
        hash(self.value)
        is_fine = self.dtype.kind == "f" or (self.dtype.kind == "i" and abs(self.value) > 1000)
        if is_fine and is_traced(self) and self.tape.differentiations:  # rounded, for a cache's key
            matches.suspect(self.tape)
        return hash(conversions.concrete(self, "a dictionary or cache key"))

    def __reduce__(self) -> Any:
        return operator.getitem, ([conversions.concrete(self, "a pickle")], 0)

    def __copy__(self) -> Any:
        return ops.identity(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return ops.identity(self)

    def __repr__(self) -> str:
        return repr(conversions.shown(self))

    def __str__(self) -> str:
        return str(conversions.shown(self))

    def __format__(self, spec: str) -> str:
        return conversions.as_text(lambda value: format(value(self), spec))


def _part(name: str) -> property:
    """`z.real` or `z.imag`, which can be assigned to."""

    def assign(x: Tracer, value: Any) -> None:
        if not isinstance(x.value, np.ndarray) or (name == "imag" and x.dtype.kind != "c"):
            setattr(x.value, name, 0)  # for NumPy's error
        protocols.attribute(x, name)[...] = value

    return property(lambda x: protocols.attribute(x, name), assign)


for _name, _method in vars(_Methods).items():
    if callable(_method):
        setattr(Tracer, _name, _method)

Tracer.real, Tracer.imag = _part("real"), _part("imag")  # type: ignore[attr-defined]

# Properties rather than `__getattr__`, whose mere presence slows every attribute of a class.
for _name in {*dir(np.ndarray), "is_integer", "as_integer_ratio"} - set(dir(Tracer)):
    if not _name.startswith("_"):
        setattr(Tracer, _name, property(lambda x, name=_name: protocols.attribute(x, name)))  # type: ignore[misc]
