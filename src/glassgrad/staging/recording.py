"""Traces one call for the compiler."""

from __future__ import annotations

import contextlib
import sys
import sysconfig
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glassgrad.autodiff.regions.carrying import MasksNeeded
from glassgrad.core import tree
from glassgrad.core.inert import Hidden
from glassgrad.core.node import Graph, Node
from glassgrad.staging.hidden import add_hidden_inputs, reversal
from glassgrad.staging.native import Compiler
from glassgrad.staging.signature import (
    Call,
    is_fortran,
    is_plain_table,
    private_copy,
    table_support,
)
from glassgrad.tracing import Tape, Tracer, node_of, operand, value_of
from glassgrad.tracing.handles import unwrapped
from glassgrad.tracing.skipping import run_or_skip
from glassgrad.twins.blocks.state import Staging, Uncompilable, Unrolled
from glassgrad.twins.calling import call_traced
from glassgrad.twins.control import tracing as control
from glassgrad.twins.outside.checks import Check, same_error_state
from glassgrad.twins.outside.walking import refuse_hidden_results
from glassgrad.twins.outside.world import Lessons, Lifted
from glassgrad.twins.protocols import is_subclass

#: Compiling needs several times the memory of the tape itself.
MAX_OPERATIONS = 3_000_000
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


class Recording(NamedTuple):
    #: Its inputs are the arguments, what is `lifted`, what is `hidden`, and any token for events.
    graph: Graph
    lifted: list[Lifted]
    hidden: list[np.ndarray]
    #: The generators that its events draw from, or None if it has no events.
    drawn_from: list[Any] | None
    checks: list[Check]
    structure: tree.Structure
    #: The result's leaves as they were in this call.
    values: list[Any]
    #: Which of them are outputs of the graph. The others are numbers that never change.
    is_output: list[bool]
    #: It holds the kernels that the trace's loops needed already.
    compiler: Compiler
    has_long_loops: bool
    #: Its `values` are only samples.
    is_guess: bool
    has_skipped: bool
    may_search: bool
    has_matches: bool
    #: Why statements ran in Python that could not be regions, and where those statements are.
    refusals: list[tuple[Any, Any]]
    #: If the result has pandas objects, this builds them, given the rest and the call's tables.
    finish: Callable[..., Any] | None

    def result(self, call: Call) -> Any:
        """As it was in the trace."""
        result = tree.unflatten(self.structure, map(owned, self.values))
        return self.finish(result, *getattr(call.tables, "tables", ())) if self.finish else result


def owned(leaf: Any) -> Any:
    return (
        np.array(leaf, order="C", subok=is_subclass(leaf)) if isinstance(leaf, np.ndarray) else leaf
    )


def record(
    f: Callable[..., Any], call: Call, is_first: bool, lessons: Lessons, probe: Any = None
) -> Recording:
    """A first trace takes short cuts, which the compiled code checks."""
    if IS_FREE_THREADED:
        cause = "this Python is free-threaded, and the native code relies on the GIL"
        raise Uncompilable(cause, "Use the ordinary build.")
    from glassgrad.compiler.runtime import cpython  # which loads LLVM

    if not cpython.knows_layouts():
        cause = "this Python and NumPy lay out their objects in an unknown way"
        raise Uncompilable(cause, "Use 64-bit CPython with NumPy 2.")
    if call.tables is None:
        return _record(f, call, is_first, lessons, probe)
    from glassgrad.surface.pandas import hidden

    disclosure = call.tables.disclosure
    while probe:
        with contextlib.suppress(hidden.Disclosed):
            return _record(f, call, is_first, lessons, probe)
        if disclosure.traced != hidden.NUMBERS:
            probe.refuse("pandas")
    while disclosure.traced != hidden.NONE:
        known = disclosure.traced, len(disclosure.parts)
        recording = None
        with contextlib.suppress(hidden.Disclosed, Uncompilable, Exception):
            recording = _record(f, call, is_first, lessons)
        if known == (disclosure.traced, len(disclosure.parts)):
            if recording and _is_as_pandas_has_it(f, call, recording):
                return recording
            disclosure.traced += 1
    return _record(f, call, is_first, lessons)


def _is_as_pandas_has_it(f: Callable[..., Any], call: Call, recording: Recording) -> bool:
    """pandas treats a traced column as one of its extensions, at times unlike a plain one."""
    if recording.drawn_from is not None or recording.is_guess or recording.has_long_loops:
        return True
    args, kwargs = tree.unflatten(call.structure, map(private_copy, call.leaves))
    return table_support().are_alike(recording.result(call), f(*args, **kwargs))


def _record(
    f: Callable[..., Any], call: Call, is_first: bool, lessons: Lessons, probe: Any = None
) -> Recording:
    errors = same_error_state()

    def attempt(staging: Staging) -> Recording:
        tape, world, compiler = staging.tape, staging.world, Compiler()
        tape.may_drop_masks = is_first
        if tape.may_guess and lessons.may_skip and call.tables is None and not probe:
            tape.may_skip = run_or_skip
        with probe.watching(tape) if probe else contextlib.nullcontext():
            inputs, result = _run(f, call, staging, compiler)
        leaves, structure = tree.flatten(result)
        refuse_hidden_results(structure, call.structure, "later calls could not fill in")
        leaves = list(map(_plain, leaves))
        is_output = [isinstance(leaf, (Tracer, np.ndarray)) for leaf in leaves]
        outputs = [node_of(x, tape) for x, is_out in zip(leaves, is_output, strict=True) if is_out]
        world.finish()
        control.check_nothing_is_lost(tape, outputs)
        graph = tape.graph([*inputs, *[x for each in world.lifted for x in each.nodes]], outputs)
        hidden = add_hidden_inputs(graph, tape.captured, world.reads.arrays)
        drawn_from = [each for each, _ in world.events.states.values()]
        graph.inputs += [world.events.first.node] * world.events.are_any
        return Recording(
            graph, world.lifted, hidden, drawn_from if world.events.are_any else None,
            [errors, *world.reads.checks.values()], structure, list(map(value_of, leaves)),
            is_output, compiler, tape.has_long_loops, tape.has_guessed, tape.has_skipped,
            tape.may_search, bool(tape.matches), list(staging.refusals.values()),
            table_support().built if _has_tables(structure) else None,
        )  # fmt: skip

    with contextlib.suppress(MasksNeeded):
        return control.staged(attempt, is_first, lessons)
    return _record(f, call, False, lessons, probe)


def refusals(f: Callable[..., Any], call: Call) -> tuple[list[tuple[Any, Any]], list[Node], bool]:
    """What a trace would leave to Python, its nodes, and whether it has unrolled any loop.

    It stops at the first long loop that it refuses.
    """

    if call.tables:
        from glassgrad.surface.pandas.hidden import NONE

        call.tables.disclosure.traced = NONE

    def attempt(staging: Staging) -> tuple[Any, bool]:
        tape, staging.is_inquiry = staging.tape, True
        with contextlib.suppress(Unrolled):
            leaves = tree.flatten(_run(f, call, staging, Compiler())[1])[0]
            staging.world.finish()
            nodes = [x.node for x in leaves if isinstance(x, Tracer) and x.node]
            control.check_nothing_is_lost(tape, nodes)
        found = list(staging.refusals.values()), list(tape.nodes), staging.has_unrolled
        return found, tape.has_guessed and not staging.refusals

    # Only a loop that really runs shows which of its arms are left to Python.
    found = control.staged(attempt, True, lessons := Lessons())
    return found[0] if not found[1] else control.staged(attempt, False, lessons)[0]


def _run(
    f: Callable[..., Any], call: Call, staging: Staging, compiler: Compiler
) -> tuple[list[Node], Any]:
    tape, reads = staging.tape, staging.world.reads
    tape.compiling, tape.run_natively = True, compiler.run
    tape.limit_to(min(tape.limit, MAX_OPERATIONS))
    reads.mark(f, "self" if hasattr(f, "__self__") else getattr(f, "__name__", "f"))
    pairs = [_input(tape, leaf) for leaf in call.leaves]
    tracers, structure = [tracer for _, tracer in pairs], call.structure
    if call.tables:
        staging.disclosure = call.tables.disclosure
        columns = tracers[len(tracers) - len(call.tables.arrays) :]
        stand_ins = iter(call.tables.stand_ins(iter(columns), reads.mark))
        reads.mark_tree(
            tree.with_statics(structure, lambda x: None if is_plain_table(x) else x.value)
        )
        structure = tree.with_statics(
            structure, lambda x: next(stand_ins) if is_plain_table(x) else x.value
        )
    else:
        reads.mark_tree(structure)
    args, kwargs = tree.unflatten(structure, tracers)

    def taken_apart(part: tree.Static) -> Any:
        if isinstance(part.value, Hidden):
            part.value.reveal()
        is_new = is_plain_table(part) and (call.tables or not reads.is_outside(part.value))
        return table_support().unbuilt(part.value) if is_new else unwrapped(part.value)

    def finish(result: Any) -> Any:
        if "pandas" not in sys.modules:
            return result
        leaves, structure = tree.flatten(result)
        return tree.unflatten(tree.with_statics(structure, taken_apart), leaves)

    result = call_traced(f, args, kwargs, finish)
    if call.tables:
        call.tables.check_unchanged()
    return [node for node, _ in pairs], result


def _has_tables(structure: tree.Structure) -> bool:
    if "pandas" not in sys.modules or not isinstance(structure, tree.Branch):
        return False
    return structure.type is table_support().Unbuilt or any(map(_has_tables, structure.children))


def _plain(leaf: Any) -> Any:
    if is_subclass(leaf):
        cause = f"it takes or returns a {type(leaf).__name__}"
        raise Uncompilable(cause, "Pass and return plain arrays, and make that inside it.")
    return operand(leaf)


def _input(tape: Tape, leaf: Any) -> tuple[Node, Tracer]:
    value = _plain(leaf)
    if not is_fortran(leaf):
        node = tape.input(value)
        return node, Tracer(tape, node, value)
    # Its transpose is in C order, so native code can read it without a copy.
    node, (op, params, _) = tape.input(value.T), reversal(value.shape)
    return node, Tracer(tape, tape.record(op, (node,), params, (value.T,), value), value)
