"""The first pass: the recorded graph becomes terms, without repeats and without dead code."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.compiler import structure, windows
from glassgrad.compiler.algebra import cast, elementwise
from glassgrad.compiler.emit import arithmetic
from glassgrad.compiler.program import ArrayType, Callback
from glassgrad.compiler.steps import split_into_steps
from glassgrad.compiler.terms import BOOL, GIVEN, INDEX, DType, Term, Terms
from glassgrad.compiler.windows import squeeze
from glassgrad.core.node import Graph, Node, Shape

#: In a program with loops, a number that fewer steps use is data, such as the time `i * dt`.
#: Written into the code, it would make every step's kernel different.
LITERAL_STEPS = 8


class Simplified(NamedTuple):
    inputs: list[Term]
    terms: list[Term]
    outputs: list[Term]


def simplify(graph: Graph) -> Simplified:
    terms = Terms()
    inputs = [terms.unique("input", (), None, squeeze(n.shape), n.dtype) for n in graph.inputs]
    known = _Translations(terms)
    known.update(zip(graph.inputs, inputs, strict=True))
    for step in split_into_steps(_needed(graph)):
        terms.step += 1
        for node in step:
            known[node] = _translate(terms, node, [known[operand] for operand in node.inputs])
    outputs = _own_memory(terms, [known[node] for node in graph.outputs])
    live = _live(terms.all, outputs)
    if terms.step >= 2 * LITERAL_STEPS:
        _turn_rare_numbers_into_data(live)
    return Simplified(inputs, live, outputs)


class _Translations(dict[Node, Term]):
    """The term of each node. Constants are translated when they are first met."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.by_identity: dict[tuple[int, DType], Term] = {}

    def __missing__(self, node: Node) -> Term:
        key = (id(node.value), node.dtype)
        if key not in self.by_identity:
            self.by_identity[key] = self._constant(node)
        return self.by_identity[key]

    def _constant(self, node: Node) -> Term:
        if 0 in node.shape:
            return _nothing(self.terms, node)
        array = np.asarray(node.value, node.dtype)
        if node.dtype not in arithmetic.ELEMENTS:
            return self.terms.make("constant", (), array.tobytes(), squeeze(node.shape), node.dtype)
        return self.terms.constant(array) if node.shape else self.terms.number(array, node.dtype)


def _needed(graph: Graph) -> list[Node]:
    """Guards stay, and so do operations that we cannot see into: they may raise or change shape."""
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        name = node.op.name
        is_pure = name != "guard" and (name in _RULES or isinstance(node.op, ops.Elementwise))
        if node in needed or not is_pure:
            needed.update(node.inputs)
            nodes.append(node)
    return nodes[::-1]


def _live(terms: list[Term], outputs: list[Term]) -> list[Term]:
    needed, live = set(outputs), []
    for term in reversed(terms):
        if term in needed or term.op in ("check", "callback"):
            needed.update(term.inputs)
            live.append(term)
    return live[::-1]


def _own_memory(terms: Terms, results: list[Term]) -> list[Term]:
    """For each result, a different term that can be computed straight into its array."""
    outputs: dict[Term, None] = {}
    for result in results:
        term = result.before_reshaping()
        if term.size == 0:
            term = terms.unique("empty", (), None, term.shape, term.dtype)
        elif term in outputs or term.op in GIVEN or term.op in ("number", "view"):
            term = _copy(terms, term)
        outputs[term] = None
    return list(outputs)


def _copy(terms: Terms, term: Term) -> Term:
    if term.dtype in arithmetic.ELEMENTS:
        return terms.unique("copy", (term,), None, term.shape, term.dtype)
    array = ArrayType(term.shape, term.dtype)
    return terms.unique("callback", (term,), Callback(np.copy, (array,), array), *array)


def _turn_rare_numbers_into_data(terms: list[Term]) -> None:
    uses = {(x, term.step) for term in terms for x in term.inputs if x.op == "number"}
    for number, steps in Counter(number for number, _ in uses).items():
        if steps < LITERAL_STEPS:
            number.op, number.detail = "constant", number.detail.tobytes()


# One node at a time


def _translate(terms: Terms, node: Node, inputs: list[Term]) -> Term:
    name = node.op.name
    rule = _elementwise if isinstance(node.op, ops.Elementwise) else _RULES.get(name)
    if rule is None:
        return _callback(terms, node, inputs)
    if 0 in node.shape and name != "guard":
        return _nothing(terms, node)
    for typed in (node, *inputs):
        if typed.dtype not in arithmetic.ELEMENTS:
            return _callback(terms, node, inputs)
    return rule(terms, node, *inputs) or _callback(terms, node, inputs)


def _nothing(terms: Terms, node: Node) -> Term:
    return terms.unique("empty", (), None, squeeze(node.shape), node.dtype)


def _callback(terms: Terms, node: Node, inputs: list[Term]) -> Term:
    compute, params = node.op.compute, node.params
    weak = [operand.weak for operand in node.inputs]

    def function(*arrays: np.ndarray) -> Any:
        values = (a.item() if is_weak else a for a, is_weak in zip(arrays, weak, strict=True))
        return compute(*values, **params)

    arguments = tuple(ArrayType(operand.shape, operand.dtype) for operand in node.inputs)
    call = Callback(function, arguments, ArrayType(node.shape, node.dtype))
    if node.op.name == "guard":
        return _callback_guard(terms, node, inputs[0])
    return terms.unique("callback", tuple(inputs), call, squeeze(node.shape), node.dtype)


def _callback_guard(terms: Terms, node: Node, x: Term) -> Term:
    expected = node.params["expected"]

    def differs(array: np.ndarray) -> np.ndarray:
        return np.asarray(not np.array_equal(array, expected, equal_nan=True))

    call = Callback(differs, (ArrayType(node.inputs[0].shape, x.dtype),), ArrayType((), BOOL))
    return terms.make("check", (terms.unique("callback", (x,), call, (), BOOL),), None, (), BOOL)


def _elementwise(terms: Terms, node: Node, *inputs: Term) -> Term | None:
    name, dtypes = _operation(node)
    if dtypes is None:
        return None
    operands = []
    for operand, term, dtype in zip(node.inputs, inputs, dtypes, strict=True):
        term = cast(terms, term, dtype)
        operands.append(terms.broadcast(term, operand.shape, node.shape) if term.shape else term)
    if name == "identity":
        return operands[0]
    if name == "where" or arithmetic.can_emit(name, dtypes):
        return elementwise(terms, name, node.dtype, *operands)
    if name == "power" and (power := operands[1].as_number()) is not None and 0 <= power <= 8:
        return elementwise(terms, name, node.dtype, *operands)
    ufunc = node.op.ufunc
    types = ufunc and _loop_types(ufunc, dtypes, node.dtype)
    # NumPy's loop reports a negative power of an integer by raising.
    if not types or name == "power":
        return None
    return terms.make("ufunc", tuple(operands), (ufunc, types), squeeze(node.shape), node.dtype)


_ON_BOOLS = {
    **dict.fromkeys(("add", "maximum", "fmax", "bitwise_or"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "bitwise_and"), "logical_and"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_operations: dict[tuple[Any, ...], tuple[str, tuple[DType, ...] | None]] = {}


def _operation(node: Node) -> tuple[str, tuple[DType, ...] | None]:
    """What to emit, and the dtypes to cast the operands to. None if only Python can do it."""
    key = (node.op, node.dtype, *[(operand.dtype, operand.weak) for operand in node.inputs])
    if key not in _operations:
        _operations[key] = _find_operation(node)
    return _operations[key]


def _find_operation(node: Node) -> tuple[str, tuple[DType, ...] | None]:
    name, count = node.op.name, len(node.inputs)
    if name in ("cast", "identity", "stop_gradient", "positive", "conjugate"):
        return "identity", (node.dtype,)
    if name == "where":
        return name, (BOOL, node.dtype, node.dtype)
    if name.startswith("logical_"):
        return name, (BOOL,) * count
    dtypes = tuple(ops.operand_dtypes(node))
    if node.dtype == BOOL and dtypes[0].kind in "iu" and any(x.weak for x in node.inputs):
        # A Python integer is compared by its value, even with a type too narrow for it.
        return name, None if np.dtype(np.uint64) in dtypes else (INDEX,) * count
    if any(dtype not in arithmetic.ELEMENTS for dtype in dtypes):
        return name, None
    return (_ON_BOOLS.get(name, name) if dtypes[0] == BOOL else name), dtypes


@functools.cache
def _loop_types(ufunc: np.ufunc, operands: tuple[DType, ...], result: DType) -> str | None:
    types = "".join(dtype.char for dtype in operands) + "->" + result.char
    return types if types in ufunc.types else None


def _reduction(combine: str, on_bools: str, start: int) -> Callable[..., Term]:
    def rule(terms: Terms, node: Node, x: Term) -> Term:
        if x.size == 0:
            return terms.number(start, node.dtype, squeeze(node.shape))
        axes = windows.squeeze_axes(node.params["axes"], node.inputs[0].shape)
        op = on_bools if node.dtype == BOOL else combine
        return structure.reduce(terms, op, cast(terms, x, node.dtype), axes)

    return rule


def _position(combine: str) -> Callable[..., Term]:
    def rule(terms: Terms, node: Node, x: Term) -> Term:
        axes = windows.squeeze_axes(node.params["axes"], node.inputs[0].shape)
        numbers = cast(terms, x, INDEX) if x.dtype == BOOL else x
        return structure.first_extreme(terms, combine, numbers, axes)

    return rule


def _broadcast(terms: Terms, node: Node, x: Term) -> Term:
    return terms.broadcast(x, node.inputs[0].shape, node.shape)


def _reshape(terms: Terms, node: Node, x: Term) -> Term:
    return terms.reshape(x, squeeze(node.shape))


def _transpose(terms: Terms, node: Node, x: Term) -> Term:
    window = windows.transposing(node.inputs[0].shape, node.params["axes"])
    return terms.view(x, window, squeeze(node.shape))


def _slice(terms: Terms, node: Node, x: Term) -> Term:
    window = windows.slicing(node.inputs[0].shape, node.params["index"], node.shape)
    return structure.read(terms, x, window, squeeze(node.shape))


def _update(terms: Terms, node: Node, base: Term, value: Term) -> Term:
    box = windows.slicing(node.shape, node.params["index"], node.inputs[1].shape)
    return structure.write(terms, base, value, box, node.params["add"])


def _indices(
    terms: Terms, nodes: tuple[Node, ...], indices: tuple[Term, ...], shape: Shape, trailing: int
) -> tuple[Term, ...]:
    """Each index array, spread over the shape of the elements that they pick together."""
    return tuple(
        terms.broadcast(cast(terms, index, INDEX), node.shape + (1,) * trailing, shape)
        for node, index in zip(nodes, indices, strict=True)
    )


def _gather(terms: Terms, node: Node, x: Term, *indices: Term) -> Term:
    source, count = node.inputs[0].shape, len(indices)
    indices = _indices(terms, node.inputs[1:], indices, node.shape, len(source) - count)
    return terms.make("gather", (x, *indices), source[:count], squeeze(node.shape), node.dtype)


def _scatter(terms: Terms, node: Node, base: Term, value: Term, *indices: Term) -> Term:
    if value.size == 0:
        return base
    picked, count = node.inputs[1].shape, len(indices)
    indices = _indices(terms, node.inputs[2:], indices, picked, len(node.shape) - count)
    detail = (node.shape[:count], node.params["add"])
    return terms.make("scatter", (base, value, *indices), detail, base.shape, base.dtype)


def _concatenate(terms: Terms, node: Node, *pieces: Term) -> Term:
    shaped = [(piece, operand.shape) for piece, operand in zip(pieces, node.inputs, strict=True)]
    return structure.concatenate(terms, shaped, node.params["axis"] % len(node.shape), node.shape)


def _matmul(terms: Terms, node: Node, a: Term, b: Term) -> Term:
    return structure.matmul(terms, a, node.inputs[0].shape, b, node.inputs[1].shape)


def _cumsum(terms: Terms, node: Node, x: Term) -> Term:
    x = cast(terms, x, node.dtype)
    axes = windows.squeeze_axes([node.params["axis"] % len(node.shape)], node.shape)
    return terms.make("scan", (x,), axes[0], x.shape, x.dtype) if axes else x


def _guard(terms: Terms, node: Node, x: Term) -> Term:
    if x.size == 0:
        return x
    values = np.broadcast_to(np.asarray(node.params["expected"], x.dtype), node.inputs[0].shape)
    expected = terms.constant(values)
    failed = elementwise(terms, "not_equal", BOOL, x, expected)
    if x.dtype.kind == "f" and np.isnan(values).any():
        numbers = [elementwise(terms, "equal", BOOL, term, term) for term in (x, expected)]
        either = elementwise(terms, "logical_or", BOOL, *numbers)
        failed = elementwise(terms, "logical_and", BOOL, failed, either)
    terms.make("check", (failed,), None, failed.shape, BOOL)
    return x


_RULES: dict[str, Callable[..., Term | None]] = {
    "sum": _reduction("add", "logical_or", 0),
    "prod": _reduction("multiply", "logical_and", 1),
    "max": _reduction("maximum", "logical_or", 0),
    "min": _reduction("minimum", "logical_and", 1),
    "any": _reduction("maximum", "logical_or", 0),
    "all": _reduction("minimum", "logical_and", 1),
    "argmax": _position("maximum"),
    "argmin": _position("minimum"),
    "broadcast": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "update": _update,
    "gather": _gather,
    "scatter": _scatter,
    "concatenate": _concatenate,
    "matmul": _matmul,
    "cumsum": _cumsum,
    "guard": _guard,
}
