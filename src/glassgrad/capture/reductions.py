"""Sums, products, extremes and means, whole or running."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from glassgrad import ops
from glassgrad.capture.arguments import along
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array, float_dtype_of
from glassgrad.tracing import as_array, concrete, operand


def axes_of(a: Array, axis: Any) -> tuple[int, ...]:
    if axis is None or (a.ndim == 0 and axis in (0, -1)):
        return tuple(range(a.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, a.ndim)))


def _typed(a: Any, dtype: Any) -> Array:
    return as_array(a) if dtype is None else ops.cast_to(as_array(a), np.dtype(dtype))


def _reduce(
    op: Any, join: np.ufunc, a: Array, axis: Any, keep: bool, initial: Any, where: Any
) -> Array:
    axes = axes_of(a, axis)
    if where is not True:
        neutral = initial if join.identity is None else join.identity
        if neutral is None:
            raise ValueError(f"to use a where mask with {op.name} one has to specify 'initial'")
        a = np.where(where, a, ops.cast_to(operand(neutral), a.dtype))
    if initial is None:
        return op(a, axes=axes, keepdims=bool(keep))
    if a.size == 0 and join.identity is None:
        shape = np.sum(np.broadcast_to(0, a.shape), axes, keepdims=keep).shape
        return ops.broadcast_to(ops.cast_to(operand(initial), a.dtype), shape)
    result = op(a, axes=axes, keepdims=bool(keep))
    return join(result, ops.cast_to(operand(initial), result.dtype))


def _accumulating(function: Any, op: Any, join: np.ufunc) -> Any:
    @implements(function)
    def reduce(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        result = _reduce(op, join, _typed(a, dtype), axis, keepdims, initial, where)
        return result if dtype is None else _typed(result, dtype)

    implements((join, "reduce"))(lambda array, axis=0, **options: reduce(array, axis, **options))
    return reduce


def _selecting(functions: tuple[Any, ...], op: Any, join: np.ufunc) -> None:
    @implements(*functions)
    def reduce(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Array:
        return _reduce(op, join, as_array(a), axis, keepdims, initial, where)

    implements((join, "reduce"))(lambda array, axis=0, **options: reduce(array, axis, **options))


sum = _accumulating(np.sum, ops.sum, np.add)
_accumulating(np.prod, ops.prod, np.multiply)
_selecting((np.max, np.amax), ops.max, np.maximum)
_selecting((np.min, np.amin), ops.min, np.minimum)
_selecting((np.any,), ops.any, np.logical_or)
_selecting((np.all,), ops.all, np.logical_and)


def _locating(function: Any, op: Any) -> None:
    @implements(function)
    def locate(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        if axis is not None and a.ndim:
            return op(a, axes=(normalize_axis_index(axis, a.ndim),), keepdims=keepdims)
        position = op(ops.reshape_to(a, (a.size,)), axes=(0,), keepdims=False)
        return ops.reshape_to(position, (1,) * a.ndim) if keepdims else position


_locating(np.argmax, ops.argmax)
_locating(np.argmin, ops.argmin)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum(a != 0, axis, keepdims=keepdims)


def _count(a: Array, axis: Any, keepdims: bool, where: Any) -> Array:
    if where is True:
        return math.prod(a.shape[at] for at in axes_of(a, axis))
    return sum(ops.broadcast_to(as_array(where), a.shape), axis, a.dtype, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Array:
    a = as_array(a)
    a = _typed(a, dtype or float_dtype_of(a))
    return sum(a, axis, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Array:
    a = as_array(a)
    a = _typed(a, dtype or float_dtype_of(a))
    squares = np.square(a - mean(a, axis, keepdims=True, where=where))
    count = _count(a, axis, keepdims, where) - concrete(ddof)
    count = max(count, 0) if where is True else np.maximum(count, 0)
    return sum(squares, axis, keepdims=keepdims, where=where) / count


def root_with_flat_corner(squares: Array) -> Array:
    """The square root of a sum of squares. Like `abs`, it has slope 0 at 0."""
    return np.sqrt(np.where(squares == 0, 0, squares))


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Array:
    return root_with_flat_corner(np.var(a, axis, dtype, **options))


def _along_one_axis(a: Any, axis: int | None, dtype: Any) -> tuple[Array, int]:
    a = _typed(a, dtype)
    if axis is None or a.ndim == 0:
        return ops.reshape_to(a, (a.size,)), 0
    return a, normalize_axis_index(axis, a.ndim)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = _along_one_axis(a, axis, dtype)
    return _typed(ops.cumsum(a, axis=axis), dtype)


def running(join: Any, a: Array, axis: int) -> Array:
    """`join.accumulate` by doubling: log n whole-array steps, and no division to fail at a zero."""
    reach = 1
    while reach < a.shape[axis]:
        later = join(a[along(axis, slice(-reach))], a[along(axis, slice(reach, None))])
        a = ops.concatenate(a[along(axis, slice(reach))], later, axis=axis)
        reach *= 2
    return a


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    a, axis = _along_one_axis(a, axis, dtype)
    return running(np.multiply, _typed(a, dtype or np.cumprod(a.dtype.type(1)).dtype), axis)


implements((np.add, "accumulate"))(lambda array, axis=0, dtype=None: cumsum(array, axis, dtype))
implements((np.multiply, "accumulate"))(
    lambda array, axis=0, dtype=None: cumprod(array, axis, dtype)
)
