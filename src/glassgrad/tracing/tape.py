"""The tape: every operation on traced values, in the order it ran.

Nested transformations share one tape. An inner `grad` runs its rules on tracers, so to the outer
one its backward sweep is just more operations. Each open differentiation owns one bit of
`Node.active`, which keeps their perturbations apart.
"""

from __future__ import annotations

import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from glassgrad import ops
from glassgrad.core import probing
from glassgrad.core.errors import TraceError, trace_error
from glassgrad.core.node import NO_PARAMS, RESULT, Graph, Node, Origin, Params, Primitive
from glassgrad.core.source import user_site
from glassgrad.core.values import INEXACT, WEAK, Array
from glassgrad.ops.growing import Grown
from glassgrad.ops.regions import result
from glassgrad.tracing import decisions, matches
from glassgrad.tracing.snapshots import snapshot
from glassgrad.tracing.successors import Successors, with_successors
from glassgrad.tracing.trails import Trail

#: About 4 GB of tape. A loop that never ends is refused here, before memory runs out.
MAX_OPERATIONS = 10_000_000
#: From here on Python's cycle collector, which finds nothing in a tape, would take half the time.
_LONG = 100
#: So it waits for this many new objects an operation. Garbage stays in proportion to the tape.
_PATIENCE = 16
_collector = threading.Lock()  # held by the one tape that has raised its threshold

#: An array with more entries than this costs more to copy than an operation costs to record.
LARGE = 4096

PYTHON_NUMBERS: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in WEAK}

#: What a value depends on: a loop's turn or the path taken; anything but constants; work on
#: a large array that was left out.
VARIES, GIVEN, SKIPPED = 1, 2, 4


class RealValuesNeeded(BaseException):
    """The trace has skipped a loop whose results Python turns out to need, and must start again."""


class Segment:
    """A stretch of the tape that can be run again, since values that enter it are saved.

    With `keep_values` every value inside it is saved too.
    """

    def __init__(self, tape: Tape, keep_values: bool = False) -> None:
        self.tape = tape
        self.keep_values = keep_values
        self.nodes: dict[Node, None] = {}  # an ordered set
        #: For each of those nodes that is in a checkpoint, a token for the outermost one.
        self.checkpoints: dict[Node, object] = {}

    def __enter__(self) -> Self:
        self.tape.segments.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.tape.segments.remove(self)

    def note(self, node: Node, values: Sequence[Array], out: Array) -> None:
        for source, value in zip(node.inputs, values, strict=True):
            if source not in self.nodes and source.op is not ops.constant:
                source.value = value
        self.nodes[node] = None
        if self.keep_values:
            node.value = out

    def note_write(self, x: Any) -> None:
        """The tracer x is about to be given a new node."""

    def note_differentiation(self, recording: Any) -> None:
        """A function inside this stretch has been traced for a derivative."""


class Shown(NamedTuple):
    """A value being differentiated that was made into text. See `twins/parsing.py`."""

    node: Any
    value: Array
    site: Any
    is_rounded: bool = False


class Tape:
    """Use as `with open_tape() as tape`. It closes when the outermost transformation ends."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.depth = 0  # open transformations
        self.differentiations = 0
        #: For each of those, the tests that were made on its values.
        self.decisions: list[decisions.Decisions] = []
        self.trails: dict[Hashable, Trail] = {}
        self.has_turns = False  # enough of one test for a search
        self.matches: matches.Matches = {}
        #: Set by `jit`: for each input that is read from outside, what guards against a match.
        self.kept: dict[Node, Callable[..., None]] = {}
        self.segments: list[Segment] = []
        self.limit_to(MAX_OPERATIONS)
        #: What the cycle collector's threshold was, if this tape has raised it.
        self._threshold = 0
        #: While set, new nodes take this origin instead of the user's current line.
        self.origin: Origin = None
        #: Set by `jit`: the tape will be compiled.
        self.compiling = False
        #: While compiling, each constant node with the plain array it is a snapshot of.
        self.captured: list[tuple[Node, np.ndarray]] = []
        #: The block of a loop or a branch that is being recorded.
        self.speculation: Any = None
        #: By a handle's id: those that a write to it would lose. See `partners`.
        self.partners: dict[int, Any] = {}
        self.has_lost_arrays = False
        #: Set by `jit`: runs a region's node on these values, as native code.
        self.run_natively: Callable[[Node, Sequence[Array]], list[Array]] | None = None
        self.has_long_loops = False
        #: Among its inputs, or the results of its operations.
        self.has_complex_values = False
        #: Whether only an eager call can tell that no derivative misses a search. See `searches`.
        self.may_search = False
        #: Whether a loop's results may be samples, and whether some are. See `regions`.
        self.may_guess = self.has_guessed = False
        #: Set by `jit` if work on large arrays may be left out too. See `skipping`.
        self.may_skip: Callable[..., tuple[Array, bool]] | None = None
        self.has_skipped = False
        #: Whether a sweep through a loop may do without masks, and whether one has. See `carrying`.
        self.may_drop_masks = self.has_dropped_masks = False
        #: For a region, a later one that gives the same results and more, and can take its place.
        self.successors: Successors = {}
        #: What `origins` has found so far.
        self.varying: dict[Node, int] = {}
        #: By the id of plain memory, what stands for it; and what ends that. See `adoption`.
        self.adopted: dict[int, Any] = {}
        self.releases: list[Callable[[], None]] = []
        self.texts: list[Shown] = []
        #: Large views that were taken, but whose steps may not have been recorded yet.
        self.waiting: list[weakref.ref[Any]] = []
        self.refusal: TraceError | None = None

    def __enter__(self) -> Tape:
        self.depth += 1
        thread.tape = self
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.depth -= 1
        if not self.depth:
            thread.tape = None
            self.nodes, self.captured, self.successors, self.varying = [], [], {}, {}
            self.adopted = {}
            if self._threshold:
                gc.set_threshold(self._threshold)
                self._threshold = 0
                _collector.release()
        # NumPy hides a refusal behind its own error, and the user's code may have swallowed it.
        refusal, self.refusal = self.refusal, None
        if refusal and refusal is not error and isinstance(error, Exception | None):
            raise refusal from None

    @property
    def replays(self) -> bool:
        """Whether these operations may run again on other values, so that guards matter."""
        return self.compiling or bool(self.segments)

    @property
    def shows_work(self) -> bool:
        """Whether every value is kept, for an explanation or a diagnosis."""
        return bool(self.segments) and any(segment.keep_values for segment in self.segments)

    def record(
        self,
        op: Primitive,
        inputs: tuple[Node, ...],
        params: Params,
        values: Sequence[Array],
        out: Array,
    ) -> Node:
        """Note that `op` gave `out`."""
        origin = self.origin or user_site(2)
        dtype = PYTHON_NUMBERS.get(type(out))
        if dtype is None:
            dtype = out.dtype
            node = Node(op, inputs, params, out.shape, dtype, origin)
        else:
            node = Node(op, inputs, params, (), dtype, origin, True)
        self.keep(node, values, out)
        return node

    def keep(self, node: Node, values: Sequence[Array], out: Array) -> None:
        """Append a node, and save whichever values its derivative will read."""
        op, inputs, kind = node.op, node.inputs, node.dtype.kind
        if kind == "c":
            op = node.op = op.on_complex or op
            self.has_complex_values = True
        if kind in INEXACT and self.differentiations:
            position = 0
            for source in inputs:
                if source.active and (needs := op.needs(position, len(inputs))) is not None:
                    node.active |= source.active
                    for at in needs:
                        if at == RESULT:
                            node.value = out
                        elif inputs[at].op is not ops.constant:
                            inputs[at].value = values[at]
                position += 1  # noqa: SIM113 (this loop is the hottest there is)
        if self.decisions and not node.active:
            decisions.note(self, node, values)
        for segment in self.segments:
            segment.note(node, values, out)
        self.nodes.append(node)
        if len(self.nodes) > self.milestone:
            self.pass_milestone()

    def input(self, value: Array) -> Node:
        """A node for an argument of the outermost transformation."""
        node = _source(ops.input, value)
        self.has_complex_values |= node.dtype.kind == "c"
        return node

    def constant(self, value: Array, captured: bool = True) -> Node:
        """A node for a plain value. If it is `captured`, someone else may own its memory."""
        if not isinstance(value, np.ndarray):
            if type(value) is Grown:
                return self._constant_rows(value)
            node = _source(ops.constant, value)
            node.value = value
            return node
        if 0 in value.strides and value.size > 1:  # a broadcast: keep just one copy of each entry
            part = value[tuple([slice(None if stride else 1) for stride in value.strides])]
            if part.size < value.size:
                inputs, params = (self.constant(part, captured),), {"shape": value.shape}
                return self.record(ops.broadcast, inputs, params, (part,), value)
        copy = snapshot(value)
        node = _source(ops.constant, copy)
        node.value = copy
        if captured and self.compiling:
            self.captured.append((node, value))
        return node

    def _constant_rows(self, value: Grown) -> Node:
        """A growing array that only constants have been written to."""
        before = ops.broadcast.compute(value.dtype.type(0), value.shape)
        node = self.constant(before)
        rows = value.rows()
        is_needed: Any = rows.any(axis=tuple(range(1, rows.ndim)))
        is_needed[-1:] = True
        for at in np.flatnonzero(is_needed).tolist():
            row = rows[at]
            inputs = node, self.constant(row), self.constant(at)
            after = Grown.of(before).written(row, at, False)
            node = self.record(ops.scatter, inputs, {"add": False}, (before, row, at), after)
            node.value = before = after
        return node

    def origins(self, node: Node) -> int:
        """What a node depends on, as `VARIES`, `GIVEN` and `SKIPPED`."""
        known, pending = self.varying, [node]
        while pending:
            last = pending[-1]
            if last in known or last.op is result:
                known.setdefault(pending.pop(), VARIES | GIVEN)
            elif unknown := [x for x in last.inputs if x not in known]:
                pending += unknown
            else:
                known[pending.pop()] = GIVEN * (last.op is ops.input)
                for source in last.inputs:
                    known[last] |= known[source]
        return known[node]

    def is_guess(self, node: Node) -> bool:
        return self.has_guessed and bool(self.origins(node) & (VARIES | SKIPPED))

    def need_real(self, node: Node) -> None:
        if self.is_guess(node):
            raise RealValuesNeeded

    def guard(self, node: Node, value: Array, is_assumed: bool = False) -> None:
        """Python is about to act on `value`: a replay is valid only if it finds the same."""
        if probing.thread.probe:
            probing.thread.probe.check_guard(node, value)
        if self.speculation:
            if self.has_skipped and not is_assumed and self.origins(node) & SKIPPED:
                raise RealValuesNeeded
            self.speculation.check_guard(node)
        elif self.has_guessed and not is_assumed:
            self.need_real(node)
        if self.replays:
            self.record(ops.guard, (node,), {"expected": value}, (value,), np.True_)

    def may_overwrite(self, node: Node) -> bool:
        return not self.segments or all(node in segment.nodes for segment in self.segments)

    def refuse(self, error: TraceError) -> NoReturn:
        self.refusal = self.refusal or error
        raise error

    def graph(self, inputs: list[Node], outputs: list[Node]) -> Graph:
        """The finished trace, for the compiler. Call it before the tape closes."""
        return Graph(inputs, with_successors(self.nodes, self.successors), outputs)

    def limit_to(self, limit: int) -> None:
        self.limit, self.milestone = limit, min(limit, _LONG)

    def pass_milestone(self) -> None:
        """The tape has doubled in length, or become too long."""
        if len(self.nodes) > self.limit:
            self.refuse(
                trace_error(
                    f"The function ran more than {self.limit:,} operations, which is the limit.",
                    "Check that its loops end, or make each operation work on a whole array.",
                )
            )
        self.milestone = min(self.limit, 2 * len(self.nodes))
        if not self._threshold and (usual := gc.get_threshold()[0]) and _collector.acquire(False):
            self._threshold = usual
        if self._threshold:
            gc.set_threshold(max(self._threshold, _PATIENCE * len(self.nodes)))


def _source(op: Primitive, value: Array) -> Node:
    kind = type(value)
    if kind not in PYTHON_NUMBERS:
        return Node(op, (), NO_PARAMS, value.shape, value.dtype)
    if kind is int and value.bit_length() > 63 and value != -(2**63):
        kind = float
    return Node(op, (), NO_PARAMS, (), PYTHON_NUMBERS[kind], None, True)


class _Thread(threading.local):
    tape: Tape | None = None
    #: Set while `jit` or `vmap` traces. Their twins are *staged*: see `twins/control`.
    staging: Any = None


thread = _Thread()


def current_tape() -> Tape | None:
    return thread.tape


def open_tape() -> Tape:
    """This thread's open tape, or a new one."""
    return thread.tape or Tape()


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Run code on plain values as though no trace were open."""
    before, thread.tape, thread.staging = (thread.tape, thread.staging), None, None
    try:
        yield
    finally:
        thread.tape, thread.staging = before
