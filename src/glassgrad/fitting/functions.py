"""The user's function and its derivatives, as compiled functions of the free parameters.

The data and the fixed values are arguments of the compiled code, so the next fit of the same
model needs no compiling. If the model does something to them that cannot be traced, they are made
constants instead.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from glassgrad.core.errors import TraceError
from glassgrad.core.values import NUMERIC, Array, is_complex
from glassgrad.fitting.parameters import Parameters
from glassgrad.staging.jit import jit
from glassgrad.surface.optional import is_table
from glassgrad.transforms.boundary import check_outputs, split_aux
from glassgrad.transforms.gradients import hvp, value_and_grad
from glassgrad.transforms.jacobians import hessian, jacobian
from glassgrad.transforms.layout import flatten, joined
from glassgrad.twins.calling import call_any
from glassgrad.twins.outside.checks import value_key

#: The compiled code of this many models is kept, with whatever their closures hold.
_MOST_KEPT = 8
_MOST_NUDGES = 200
_ADAPTERS = ("glassgrad.fitting.curves", "glassgrad.fitting.propagation")
_DATA = object()  # in place of an argument that the compiled code is given

#: The result as a vector, from the free entries of each leaf, and the data.
Flat = Callable[[list[Array], tuple[Any, ...]], Array]


class Function:
    """`f(parameters, *args, **kwargs)`. A result that is a tree counts as one vector."""

    def __init__(
        self,
        f: Callable[..., Any],
        parameters: Parameters,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        has_aux: bool = False,
        name: str | None = None,
    ) -> None:
        if not callable(f):
            raise TypeError(f"A fit needs a function, not a {type(f).__name__}.")
        self.parameters, self.is_plain = parameters, False
        self._f, self._has_aux, self._name = f, has_aux, name or getattr(f, "__name__", "f")
        self._given, self._keywords = (*args, *(kwargs or {}).values()), tuple(kwargs or ())
        data = [_direct(x) for x in self._given if _is_data(x)]
        self._data: tuple[Any, ...] = (parameters.values, *data)
        self._constants = (_DATA, *[_DATA if _is_data(x) else x for x in self._given])
        self._compiled = _programs(self._key())
        self._is_first = True

    def call(self, x: np.ndarray) -> Any:
        """As the user would."""
        return _call(self._f, self.parameters.tree(x), self._given, self._keywords)

    def values(self, x: np.ndarray) -> np.ndarray:
        if not self.is_plain:
            try:
                return self._run("values", x)
            except TraceError:  # which only matters to a method that needs derivatives
                self.is_plain = True
        return _vector(self.call(x), self._has_aux)

    def value_and_gradient(self, x: np.ndarray) -> tuple[Any, np.ndarray]:
        value, gradient = self._run("value_and_gradient", x)
        if self._is_first or not np.isfinite(gradient).all():
            gradient = self._mended(gradient[None], x)[0] if np.isfinite(value) else gradient
        return value, gradient

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Exact, and so perhaps not finite."""
        return self._run("columns", x).T

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The Jacobian, as an optimiser needs it."""
        found = self.jacobian(x)
        return self._mended(found, x) if self._is_first or not np.isfinite(found.sum()) else found

    def sparse_jacobian(self, x: np.ndarray) -> Any:
        return self._run("sparse", x)

    def hessian(self, x: np.ndarray, weights: Any = 1.0) -> np.ndarray:
        """Of the weighted sum of the results."""
        return self._run("hessian", x, weights)

    def hessian_times(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self._run("hessian_times", x, np.asarray(v, float))

    def _mended(self, slopes: np.ndarray, x: np.ndarray) -> np.ndarray:
        """An optimiser cannot leave `sqrt(0)` by its infinite slope, nor a start at `abs(0)` by
        its slope of 0. A small step to one side, which is all that SciPy has, shows the way."""
        is_wrong = ~np.isfinite(slopes)
        if self._is_first:
            is_wrong |= ~slopes.any(axis=0)
        self._is_first, columns = False, np.flatnonzero(is_wrong.any(axis=0))
        if 0 < len(columns) <= _MOST_NUDGES:
            here, high = self.values(x), self.parameters.bounds[1]
            for at in columns:
                step, moved = 1.5e-8 * (abs(x[at]) or 1.0), x.copy()
                moved[at] += step if x[at] + step <= high[at] else -step
                with np.errstate(all="ignore"):
                    nudged = (self.values(moved) - here) / (moved[at] - x[at])
                np.copyto(slopes[:, at], nudged, where=is_wrong[:, at] & np.isfinite(nudged))
        return slopes

    def _run(self, kind: str, x: np.ndarray, *more: Any) -> Any:
        if kind not in self._compiled:
            program = _KINDS[kind](self._flat(), self._splitter())
            program.__name__ = self._name
            self._compiled[kind] = jit(program)
        try:
            return self._compiled[kind](np.asarray(x, float), *more, self._data)
        except TraceError as error:
            if not self._data:
                error.add_note('To fit by finite differences instead, pass jac="2-point".')
                raise
        self._constants, self._data, self._compiled = (self.parameters.values, *self._given), (), {}
        return self._run(kind, x, *more)

    def _key(self) -> Hashable:
        p = self.parameters
        form = p.layout.structure, p.dtypes(), p.is_free.tobytes(), self._keywords, self._has_aux
        return value_key((self._f, self._constants, form)), p.layout.key()

    def _splitter(self) -> Callable[[Array], list[Array]]:
        counts = [int(mask.sum()) for mask in self.parameters.layout.split(self.parameters.is_free)]
        ends = list(itertools.accumulate(counts, initial=0))
        return lambda x: [x[low:high] for low, high in itertools.pairwise(ends) if low < high]

    def _flat(self) -> Flat:
        # `jit` follows what a closure holds, but not the attributes of our own objects.
        f, constants, keywords, has_aux = self._f, self._constants, self._keywords, self._has_aux
        layout, dtypes = self.parameters.layout, self.parameters.dtypes()
        masks = tuple(layout.split(self.parameters.is_free.copy()))

        def flat(free: list[Array], data: tuple[Any, ...]) -> Array:
            passed, moving = iter(data), iter(free)
            held, *given = [next(passed) if x is _DATA else x for x in constants]
            pieces = []
            for mask, fixed, dtype in zip(masks, layout.split(held), dtypes, strict=True):
                if not mask.any():
                    pieces.append(fixed.astype(dtype))
                elif mask.all():
                    pieces.append(next(moving).copy())
                else:
                    pieces.append(np.where(mask, next(moving)[np.cumsum(mask) - 1], fixed))
            return _vector(_call(f, layout.build(pieces), given, keywords), has_aux)

        flat.only_hands_on = True  # type: ignore[attr-defined]
        return flat


def _is_data(x: Any) -> bool:
    is_array = type(x) is np.ndarray and x.dtype.kind in NUMERIC
    return is_array or type(x) in (float, np.float64) or is_table(x)


def _direct(x: Any) -> Any:
    """Compiled code would copy a strided array on each call."""
    return np.ascontiguousarray(x) if type(x) is np.ndarray and not x.flags.forc else x


@functools.lru_cache(maxsize=_MOST_KEPT)
def _programs(key: Hashable) -> dict[str, Callable[..., Any]]:
    """Where the fits of one model keep its compiled code, by kind."""
    return {}


def _call(f: Callable[..., Any], first: Any, given: Sequence[Any], keywords: Sequence[str]) -> Any:
    count = len(given) - len(keywords)
    args, kwargs = (first, *given[:count]), dict(zip(keywords, given[count:], strict=True))
    is_ours = getattr(f, "__module__", None) in _ADAPTERS
    return f(*args, **kwargs) if is_ours else call_any(f, args, kwargs)


def _vector(result: Any, has_aux: bool) -> Array:
    leaves, structure = flatten(split_aux(result)[0] if has_aux else result)
    check_outputs(structure)
    vector = joined(leaves)
    vector = np.concatenate([vector.real, vector.imag]) if is_complex(vector) else vector
    return vector.astype(float, copy=False)


def one_number(vector: Array) -> Array:
    if vector.size != 1:
        raise ValueError(
            f"The function to minimise must return one real number, but it returned {vector.size}. "
            "For residuals, use gg.least_squares. If it returns (value, gradient), pass jac=True, "
            "and if (value, extras), has_aux=True."
        )
    return vector[0]


# What is compiled. Each takes the free parameters first and the data last.

Split = Callable[[Array], list[Array]]


def _values(flat: Flat, split: Split) -> Callable[..., Any]:
    return lambda x, data: flat(split(x), data)


def _value_and_gradient(flat: Flat, split: Split) -> Callable[..., Any]:
    return value_and_grad(lambda x, data: one_number(flat(split(x), data)))


def _columns(flat: Flat, split: Split) -> Callable[..., Any]:
    """Each leaf has sweeps of its own, which skip the terms that it has no part in."""
    return lambda x, data: np.concatenate([block.T for block in jacobian(flat)(split(x), data)])


def _sparse(flat: Flat, split: Split) -> Callable[..., Any]:
    return jacobian(_values(flat, split), sparse=True)


def _hessian(flat: Flat, split: Split) -> Callable[..., Any]:
    return hessian(lambda x, weights, data: np.sum(weights * flat(split(x), data)))


def _hessian_times(flat: Flat, split: Split) -> Callable[..., Any]:
    return hvp(lambda x, data: one_number(flat(split(x), data)))


_KINDS = {
    make.__name__[1:]: make
    for make in (_values, _value_and_gradient, _columns, _sparse, _hessian, _hessian_times)
}


def remembering(f: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], Any]:
    """SciPy often asks about the same point twice running. It may write to what it is given."""
    last: list[Any] = [None, None]

    def remembered(x: np.ndarray) -> Any:
        if (key := x.tobytes()) != last[0]:
            last[:] = key, f(x)
        return last[1]

    return remembered
