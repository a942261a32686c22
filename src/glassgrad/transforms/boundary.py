"""What happens to values on their way into a traced function, and on their way out."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glassgrad import ops
from glassgrad.autodiff.recording import Recording
from glassgrad.core import probing, tree
from glassgrad.core.errors import trace_error
from glassgrad.core.heap import keep_freed_memory
from glassgrad.core.node import Node
from glassgrad.core.ownership import read_only
from glassgrad.core.values import (
    INEXACT,
    NUMERIC,
    WEAK,
    Array,
    Masked,
    dtype_of,
    float_dtype_of,
    is_complex,
    shape_of,
)
from glassgrad.ops import masks
from glassgrad.tracing import Tracer, concrete, detached, is_traced, node_of, operand, value_of
from glassgrad.transforms import matches, searches
from glassgrad.transforms.repeats import Loss, Repeats
from glassgrad.twins.calling import call_traced

F = TypeVar("F", bound=Callable[..., Any])

_USUAL_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_STRUCTURE = (str, bytes, bool, np.bool_, type(None), np.dtype, enum.Enum, slice, range)


def named_after(f: Callable[..., Any], transformation: str) -> Callable[[F], F]:
    """Give a transformed function f's signature and a name such as `grad(f)`."""
    if not callable(f):
        raise TypeError(
            f"gg.{transformation} needs a function, not {type(f).__name__}. "
            f"Write gg.{transformation}(f)(x), not gg.{transformation}(f(x))."
        )

    def rename(function: F) -> F:
        function = getattr(function, "func", function)  # of another transformation
        functools.update_wrapper(function, f, assigned=("__doc__", "__module__"), updated=())
        name = f"{transformation}({getattr(f, '__name__', type(f).__name__)})"
        function.__name__ = function.__qualname__ = name
        return function

    return rename


def protected(argument: Any) -> Any:
    """An argument that is not differentiated, such that writes to its arrays stay in the trace."""
    if type(argument) is np.ndarray and argument.dtype in _USUAL_FLOATS:
        return Tracer(None, None, read_only(argument))
    if tree.is_leaf(argument):
        return _protected_leaf(argument)
    leaves, structure = tree.flatten(argument)
    handles = [_protected_leaf(leaf) for leaf in leaves]
    unchanged = all(map(operator.is_, leaves, handles))
    return argument if unchanged else tree.unflatten(structure, handles)


def _protected_leaf(leaf: Any) -> Any:
    if is_traced(leaf):
        return detached(leaf)
    if isinstance(leaf, Tracer):
        leaf = concrete(leaf)
    if type(leaf) in (np.ndarray, np.memmap) and leaf.dtype.kind in NUMERIC:
        return Tracer(None, None, read_only(operand(leaf)))
    return leaf


def differentiable(leaf: Any) -> Array:
    """A leaf as a private floating-point value."""
    if type(leaf) is np.ndarray and leaf.dtype in _USUAL_FLOATS:
        return leaf
    leaf = operand(leaf if is_traced(leaf) else concrete(leaf))
    if dtype_of(leaf).kind not in INEXACT:
        return leaf * 1.0 if type(value_of(leaf)) is int else ops.cast(leaf, dtype=np.dtype(float))
    return leaf


class Argument(NamedTuple):
    """One differentiated argument."""

    structure: tree.Structure
    leaves: list[Any]


class Trace(NamedTuple):
    """One recorded call of a function."""

    recording: Recording
    #: The differentiated arguments. Their leaves line up with `recording.inputs`.
    arguments: list[Argument]
    output_structure: tree.Structure
    #: The leaves of the result, as the caller should get them.
    outputs: list[Array]
    #: For each, its node, or None if it does not depend on the inputs.
    output_nodes: list[Node | None]
    aux: Any

    @property
    def value(self) -> Any:
        return tree.unflatten(self.output_structure, self.outputs)

    @property
    def inputs(self) -> list[Any]:
        return [leaf for argument in self.arguments for leaf in argument.leaves]

    def per_argument(self, items: Iterable[Any]) -> tuple[Any, ...]:
        """One item for each input, arranged as the arguments were."""
        remaining = iter(items)
        return tuple([tree.unflatten(argument.structure, remaining) for argument in self.arguments])


def trace(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
    has_aux: bool = False,
    refuses_losses: bool = True,
) -> Trace:
    """Call f, recording how its result depends on the arguments at `positions`."""
    keep_freed_memory()
    recording, arguments, values, aux = Recording(), [], [], None
    for position in positions:
        leaves, structure = tree.flatten(args[position])
        if structure is not None:
            check_differentiable(structure, f"Argument {position}", bool(leaves))
        arguments.append(Argument(structure, leaves))
        values.append(list(map(differentiable, leaves)))
    with recording:
        given = [None if at in positions else protected(arg) for at, arg in enumerate(args)]
        for position, (structure, leaves), floats in zip(positions, arguments, values, strict=True):
            tracers = map(functools.partial(_input, recording), leaves, floats)
            given[position] = tree.unflatten(structure, tracers)
        kwargs = kwargs and {name: protected(arg) for name, arg in kwargs.items()}
        result = call_traced(f, given, kwargs)
        if has_aux:
            result, aux = split_aux(result)
        leaves, output_structure = tree.flatten(result)
        if output_structure is not None:
            check_outputs(output_structure)
        results = [_result(operand(leaf), recording) for leaf in leaves]
    outputs = [exported(output) for output, _ in results]
    output_nodes = [node if node in recording.wanted else None for _, node in results]
    if has_aux:
        aux = tree.map_leaves(lambda x: exported(x) if isinstance(x, Tracer) else x, aux)
    call = Trace(recording, arguments, output_structure, outputs, output_nodes, aux)
    tape = recording.tape
    if (tape.has_turns or recording.regions or tape.matches) and refuses_losses:
        _refuse_losses(Repeats(call, trace, f, args, kwargs, positions, has_aux))
    return call


def _refuse_losses(again: Repeats) -> None:
    """A test passes no derivative on, yet may be all that ties the result to the arguments."""
    recording, tape = again.recording, again.recording.tape
    if tape.compiling or tape.speculation:  # The eager call will judge.
        tape.may_search |= searches.has_signs(recording)
    elif loss := lost(again):
        raise trace_error(loss.problem, loss.fix, loss.site)


def lost(again: Repeats) -> Loss | None:
    return searches.lost(again) or matches.lost(again)


def _input(recording: Recording, leaf: Any, value: Array) -> Any:
    is_as_given = value is leaf
    if is_traced(leaf) and leaf.tape is not recording.tape:
        problem = "A gradient was taken inside code that glassgrad cannot follow."
        leaf.tape.refuse(trace_error(problem, "Call that code directly, or use gg.custom_vjp."))
    if isinstance(value, np.ndarray) and not recording.was_nested:
        value = np.array(value)  # the caller's array could change before a rule reads it
    tracer = recording.input(value)
    # A mask among the parameters stays a mask, and its gradient is zero.
    return tracer if is_as_given or dtype_of(leaf).kind != "b" else _protected_leaf(leaf)


def _result(output: Array, recording: Recording) -> tuple[Array, Node | None]:
    node = node_of(output, recording.tape) if getattr(output, "node", None) else None
    return detached(output), node


def check_differentiable(structure: tree.Structure, what: str, has_leaves: bool) -> None:
    if isinstance(structure, tree.Branch) and not any(structure.children):
        return
    for path, static in tree.paths(structure):
        if static is None or static.is_declared:
            continue
        value = static.value
        if (has_leaves or path) and (isinstance(value, _STRUCTURE) or callable(value)):
            continue
        raise TypeError(
            f"{what}{path} is a {type(value).__name__}, which cannot be "
            "differentiated. Use arrays and numbers, alone or in tuples, lists, dicts and "
            "dataclasses (np.asarray converts a pandas object), or choose another with argnums."
        )


def check_outputs(structure: tree.Structure) -> None:
    for path, static in tree.paths(structure):
        if static is None or static.is_declared:
            continue
        if not path or not (isinstance(static.value, _STRUCTURE) or callable(static.value)):
            hint = " Is a `return` missing?" if static.value is None else ""
            raise TypeError(
                f"The function's result{path} is a {type(static.value).__name__}. It must be "
                f"arrays and numbers, alone or in tuples, lists, dicts and dataclasses.{hint}"
            )


def split_aux(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError("With has_aux=True the function must return a pair: (value, extras).")
    return result[0], result[1]


def exported(value: Array) -> Array:
    """A result that the caller owns: a plain array or scalar, unless an outer trace is open."""
    if is_traced(value):
        is_weak = type(value.value) in WEAK
        return ops.cast(value, dtype=value.dtype) if is_weak else detached(value)
    value = value_of(value)
    if isinstance(value, np.ndarray):
        return np.array(value, order="C" if 0 in value.strides else "K")
    return dtype_of(value).type(value) if type(value) in WEAK else value


def derivative_like(
    derivative: Masked | None, model: Array, taken: set[int] | None = None
) -> Array:
    """A derivative in the form of the value it belongs to.

    `taken` holds the ids of arrays that someone else has. With it, a new array is not copied.
    """
    if derivative is None:
        value = probing.followed(np.zeros(shape_of(model), float_dtype_of(model)), shape_of(model))
    else:
        value = masks.dense(derivative)
    if not value.shape:
        is_array = isinstance(value_of(model), np.ndarray)
        return exported(ops.reshape(value, shape=()) if is_array else value[()])
    if taken is None or type(value) is not np.ndarray or id(value) in taken:
        return exported(value)
    taken.add(id(value))
    return value if value.base is None and value.flags.writeable else exported(value)


def seed_like(seed: Any, model: Array, what: str) -> Masked:
    """A tangent or cotangent that the user gave for `model`."""
    if seed is None:
        raise TypeError(f"The {what} for a value is None. Give zeros of that value's shape.")
    seed = operand(seed if is_traced(seed) else concrete(seed))
    if shape_of(seed) != shape_of(model):
        raise ValueError(
            f"The {what} has shape {shape_of(seed)}, but its value has shape {shape_of(model)}."
        )
    if is_complex(seed) and not is_complex(model):
        raise TypeError(
            f"The {what} is complex, but its value is real. Give a real {what}, or make the value "
            "complex by adding 0j."
        )
    dtype = float_dtype_of(model)
    return read_only(ops.cast(seed, dtype=dtype)), None
