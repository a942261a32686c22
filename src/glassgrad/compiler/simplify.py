"""The first pass: the recorded graph becomes terms, without repeats and without dead code."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from glassgrad.compiler.emit import arithmetic
from glassgrad.compiler.folding import constant_values
from glassgrad.compiler.program import ArrayType, Callback
from glassgrad.compiler.steps import split_into_steps
from glassgrad.compiler.terms import GIVEN, DType, Term, Terms
from glassgrad.compiler.translate import (
    check_indices,
    index_nodes,
    rule_for,
    translate,
    translate_constant,
)
from glassgrad.compiler.windows import squeeze
from glassgrad.core.node import Graph, Node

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
    known = _Translations(terms, constant_values(graph))
    known.update(zip(graph.inputs, inputs, strict=True))
    nodes, unused_indexing = _needed(graph, known.folded)
    for step in split_into_steps(nodes):
        terms.step += 1
        for node in step:
            if node in unused_indexing:
                check_indices(terms, node, [known[index] for index in index_nodes(node)])
            else:
                known[node] = translate(terms, node, [known[operand] for operand in node.inputs])
    outputs = _own_memory(terms, [known[node] for node in graph.outputs])
    live = _live(terms.all, outputs)
    if terms.step >= 2 * LITERAL_STEPS:
        _turn_rare_numbers_into_data(live)
    return Simplified(inputs, live, outputs)


class _Translations(dict[Node, Term]):
    """The term of each node. Constants are translated when they are first met."""

    def __init__(self, terms: Terms, folded: dict[Node, Any]) -> None:
        self.terms = terms
        self.folded = folded
        self.by_identity: dict[tuple[int, DType], Term] = {}

    def __missing__(self, node: Node) -> Term:
        value = self.folded.get(node, node.value)
        key = (id(value), node.dtype)
        if key not in self.by_identity:
            self.by_identity[key] = translate_constant(self.terms, node, value)
        return self.by_identity[key]


def _needed(graph: Graph, folded: dict[Node, Any]) -> tuple[list[Node], set[Node]]:
    """The nodes that matter, and those among them that matter only for their bounds checks.

    Guards stay, and so do operations that we cannot see into, which may raise or change shape.
    """
    needed, nodes, unused_indexing = set(graph.outputs), [], set()
    for node in reversed(graph.nodes):
        if node in folded:
            continue
        if node in needed or rule_for(node.op) is None:
            needed.update(node.inputs)
            nodes.append(node)
        elif indices := index_nodes(node):
            needed.update(indices)
            nodes.append(node)
            unused_indexing.add(node)
    return nodes[::-1], unused_indexing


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
