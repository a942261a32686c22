"""From a recorded graph to a program: simplify, inline, fuse, plan memory, emit."""

from __future__ import annotations

from glassgrad.compiler.emit.emitter import Emitter
from glassgrad.compiler.emit.target import Target
from glassgrad.compiler.fuse import Group, fuse
from glassgrad.compiler.inline import Inlining
from glassgrad.compiler.memory import Memory, protect_bases
from glassgrad.compiler.nests import lower
from glassgrad.compiler.program import Address, ArrayType, Program, Row
from glassgrad.compiler.simplify import simplify
from glassgrad.compiler.terms import FOREIGN, Term
from glassgrad.core.node import Graph


def compile_graph(graph: Graph, target: Target) -> Program:
    inputs, terms, outputs = simplify(graph)
    inlining = Inlining(terms, outputs)
    groups = protect_bases(fuse(terms, inlining), outputs, inlining.stored)
    memory, emitter = Memory(inputs, outputs, groups), Emitter(target)
    rows: list[Row] = []
    for group in groups:
        if group.members[0].op in FOREIGN:
            rows.append(_foreign_row(group.members[0], memory))
        else:
            rows += _own_rows(group, inlining.stored, memory, emitter)
        memory.finish(group)
    return Program(
        [ArrayType(node.shape, node.dtype) for node in graph.inputs],
        [ArrayType(node.shape, node.dtype) for node in graph.outputs],
        bytes(memory.constants),
        memory.scratch,
        rows,
    )


def _foreign_row(term: Term, memory: Memory) -> Row:
    *inputs, (buffer, start) = [memory.address(x.owner) for x in (*term.inputs, term)]
    # Several results lie side by side, along a last axis.
    count = term.detail.ufunc.nout if term.op == "ufunc" else 1
    results = [Address(buffer, start + n * term.dtype.itemsize) for n in range(count)]
    return Row(term.detail, (*inputs, *results))


def _own_rows(group: Group, stored: set[Term], memory: Memory, emitter: Emitter) -> list[Row]:
    nest, operands = lower(group, stored, memory.is_needed)
    launches, extras = emitter.code(nest)
    addresses = []
    for term, offset in operands:
        address = memory.address(term)
        addresses.append(Address(address.buffer, address.offset + offset) if offset else address)
    for extra in extras:
        addresses.append(
            memory.add_constant(extra) if isinstance(extra, bytes) else memory.temporary(extra)
        )
    return [Row(work, tuple([addresses[i] for i in picks])) for work, picks in launches]
