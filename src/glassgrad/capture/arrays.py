"""Making, copying, filling and asking about arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.capture.shapes import plain_shape, ravel
from glassgrad.core.dispatch import implements
from glassgrad.core.errors import complex_error
from glassgrad.core.primitive import Array
from glassgrad.tracing import (
    Tracer,
    apply,
    as_array,
    concrete,
    handle,
    indexing,
    is_traced,
    operand,
    python_number,
    value_of,
    views,
)


def _asks_only_about_type(function: Any) -> None:
    implements(function, aliases=True)(
        lambda *args, **kwargs: function(*map(value_of, args), **kwargs)
    )


for _function in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj):
    _asks_only_about_type(_function)


def _fills_like(function: Any, make: Any) -> None:
    @implements(function)
    def like(a: Array, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Array:
        shape = None if shape is None else plain_shape(shape)
        return handle(make(value_of(a), dtype, order, shape=shape))


_fills_like(np.zeros_like, np.zeros_like)
_fills_like(np.empty_like, np.zeros_like)
_fills_like(np.ones_like, np.ones_like)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Array:
    shape = None if shape is None else plain_shape(shape)
    filled = handle(np.zeros_like(value_of(a), dtype, order, shape=shape))
    filled[...] = fill_value
    return filled


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Array:
    a = as_array(a)
    if not isinstance(a, Tracer):
        return np.copy(a, order)
    return apply(ops.identity, (a,), compute=lambda value: np.copy(value, order))


@implements("copy")
def _copy_method(a: Array, order: str = "C") -> Array:
    return copy(a, order) if a.ndim else ops.identity(a)


@implements(np.astype, "astype", aliases=True)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind == "c" and is_traced(x):
        raise complex_error()
    if dtype.kind not in "fiub":
        return concrete(x, f"an array of {dtype}").astype(dtype)
    return ops.cast(x, dtype=dtype) if copy or dtype != x.dtype else x


@implements("item")
def _item(a: Array, *position: Any) -> Any:
    if len(position) == 1 and not isinstance(position[0], tuple):
        return python_number(ravel(a)[position[0]])
    return python_number(a[position[0] if len(position) == 1 else position] if position else a)


@implements("tolist")
def _tolist(a: Array) -> Any:
    return [_tolist(row) for row in a] if a.ndim else python_number(a)


@implements("fill", aliases=True)
def _fill(a: Array, value: Any) -> None:
    a[...] = value


@implements(np.copyto, aliases=True)
def copyto(dst: Array, src: Any, *, where: Any = True) -> None:
    src = operand(src)
    if type(value_of(src)) in (int, bool):
        src = ops.cast(src, dtype=dst.dtype)
    views.store(dst, src if where is True else np.where(where, src, dst), "copyto")


def _accumulates_at(ufunc: np.ufunc, sign: int) -> None:
    @implements((ufunc, "at"), aliases=True)
    def at(a: Array, indices: Any, b: Any) -> None:
        b = operand(b) if sign > 0 else -as_array(b)
        if isinstance(a, Tracer):
            indexing.write(a, indices, b, add=True)
        else:  # a plain array can take only an untraced result, which `store` checks
            total = handle(np.array(a))
            at(total, indices, b if sign > 0 else -b)
            views.store(a, total, f"{ufunc.__name__}.at")


_accumulates_at(np.add, 1)
_accumulates_at(np.subtract, -1)


class _Flat:
    """`a.flat`, which indexes a's entries in C order whatever its layout."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def _position(self, index: Any) -> tuple[Any, ...]:
        size = self.array.size
        flat = range(size)[index] if type(index) is int else np.arange(size)[index]
        return np.unravel_index(flat, self.array.shape)

    def __getitem__(self, index: Any) -> Array:
        return self.array[self._position(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[self._position(index)] = value

    def __len__(self) -> int:
        return int(self.array.size)

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))


implements("flat", aliases=True)(_Flat)
