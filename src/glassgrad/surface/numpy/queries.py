"""Questions about arrays, whose answers have no derivative.

Any other function that gives only integers or truth values runs as it is (`tracing/foreign.py`).
These are here because they need no values at all, or because they compile to native code.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core import probing, tree
from glassgrad.core.dispatch import implements
from glassgrad.core.values import Array, is_complex
from glassgrad.surface.arguments import array, not_complex
from glassgrad.tracing import Tracer, concrete, is_traced, operand, value_of
from glassgrad.tracing.views import View


def _about_type(function: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree.map_leaves(value_of, (args, kwargs))
    return function(*args, **kwargs)


def _about_shape(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree.map_leaves(concrete, (args, kwargs))
    found = function(tree.map_leaves(value_of, a), *args, **kwargs)
    if (
        not probing.thread.probe
        or function is np.ndim
        or not any(map(is_traced, tree.flatten(a)[0]))
    ):
        return found
    shape = probing.lengths(np.shape(tree.map_leaves(value_of, a)))
    if function is not np.size:
        return shape if function is np.shape else probing.thread.probe.refuse(function.__name__)
    axis = (*args, *kwargs.values(), None)[0]
    return math.prod(shape) if axis is None else shape[axis]


_function: Any
for _function in (np.result_type, np.common_type, np.can_cast, np.iscomplexobj, np.isrealobj):
    implements(_function, aliases=True)(functools.partial(_about_type, _function))
for _function in (
    *(np.shape, np.ndim, np.size),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
):
    implements(_function, aliases=True)(functools.partial(_about_shape, _function))


@implements(np.shares_memory, np.may_share_memory, aliases=True)
def shares_memory(a: Any, b: Any) -> bool:
    """Handles alias by having one base, whatever memory their values happen to use."""
    bases = [x.base if isinstance(x, View) else x for x in (a, b)]
    if bases[0] is not bases[1] or not isinstance(bases[0], Tracer):
        return False
    numbers = np.arange(bases[0].size).reshape(bases[0].shape)
    first, second = [x.on_memory(numbers) if isinstance(x, View) else numbers for x in (a, b)]
    return bool(np.isin(first, second).any())


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    a, b = operand(a), operand(b)
    is_equal = a == b  # as they are given, so that a cache's test is noticed
    a, b = ops.stop_gradient(a), ops.stop_gradient(b)
    b = b if is_complex(b) else b * 1.0
    with np.errstate(invalid="ignore"):
        is_near = np.abs(a - b) <= operand(atol) + operand(rtol) * abs(b)
    result = is_near & np.isfinite(b) | is_equal
    return result | np.isnan(a) & np.isnan(b) if equal_nan else result


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Array:
    if a1 is None or a2 is None:
        return False
    a1, a2 = array(a1), array(a2)
    if a1.shape != a2.shape:
        return False
    return np.all((a1 == a2) | (a1 != a1) & (a2 != a2) if equal_nan else a1 == a2)


@implements(np.isposinf)
def isposinf(x: Any) -> Array:
    return not_complex(array(x)) == np.inf


@implements(np.isneginf)
def isneginf(x: Any) -> Array:
    return not_complex(array(x)) == -np.inf
