"""The tracer: what the user's code holds in place of an array or a number.

    Tracer (mutable handle) ── value: what NumPy would have here
              │
              └── node (immutable) ── op, inputs ── ... ── input nodes

A write gives the handle a new node, so everything downstream sees a pure graph. A handle with no
node holds no traced data yet: it is an ordinary array that traced values can be written into.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassgrad import ops
from glassgrad.core import probing
from glassgrad.core.errors import trace_error
from glassgrad.core.node import NO_PARAMS, Node, Params, Primitive, Traced
from glassgrad.core.ownership import is_sole_holder
from glassgrad.core.source import user_site
from glassgrad.core.values import NUMERIC, Array, dtype_of
from glassgrad.tracing import decisions
from glassgrad.tracing.tape import SKIPPED, Tape, current_tape

_probes = probing.probes


class Tracer(Traced):
    __slots__ = ("__weakref__", "born", "node", "tape", "value", "writes")
    __pandas_priority__ = 5000  # so that `series * tracer` comes here
    #: Counts the blocks of loops and branches that have been started. See `speculation`.
    era = 0

    def __init__(self, tape: Any, node: Node | None, value: Array) -> None:
        self.tape: Tape = tape  # None while there is no node
        self.node = node
        self.value = value
        self.writes = 0  # tells views when they are stale
        self.born = Tracer.era

    def current(self) -> Tracer:
        """A plain tracer with this one's node and value. Views override it."""
        return self

    def may_be_batched(self) -> bool:
        return self.tape is not None and bool(self.tape.segments)

    def overwrite(self, op: Any, args: Sequence[Array], params: Params) -> Array:
        base = args[0]
        if not (type(base) is Tracer and base.node and is_sole_holder(base)):
            return apply(op, args, params)
        return apply(op, args, params, op.overwrite if base.tape.may_overwrite(base.node) else None)

    if TYPE_CHECKING:  # `operators` and `methods` add these, and all else that an array has
        __getitem__: Any
        __setitem__: Any
        __eq__: Any
        __ne__: Any
        __le__: Any
        __ge__: Any
        __iter__: Any
        __index__: Any
        __int__: Any
        __float__: Any

        def __getattr__(self, name: str) -> Any: ...

    @property
    def shape(self) -> tuple[int, ...]:
        if _probes:
            return probing.read("shape", getattr(self.value, "shape", ()))
        return getattr(self.value, "shape", ())

    @property
    def ndim(self) -> int:
        return getattr(self.value, "ndim", 0)

    @property
    def size(self) -> int:
        if _probes:
            return math.prod(probing.read("size", np.shape(self.value)))
        return getattr(self.value, "size", 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.value)

    def __len__(self) -> int:
        if _probes:
            probing.read("len", (len(self.value),))
        return len(self.value)


def apply(
    op: Primitive,
    args: Sequence[Array],
    params: Params = NO_PARAMS,
    compute: Callable[..., Array] | None = None,
) -> Array:
    """Run a primitive on the real values, record it, and return a tracer for the result."""
    tape = None
    values: list[Array] = []
    inputs: list[Any] = []
    for arg in args:
        if type(arg) is not Tracer:
            if not isinstance(arg, Tracer):
                values.append(arg)
                inputs.append(None)
                continue
            arg = arg.current()
        node = arg.node
        if arg.tape is not tape and node is not None:
            if tape is None and arg.tape.depth:
                tape = arg.tape
            else:
                _stranger(arg, tape)
        values.append(arg.value)
        inputs.append(node)
    compute, is_skipped = compute or op.compute, False
    try:
        if tape is not None and tape.speculation:
            out = tape.speculation.compute(op, compute, values, params)
        elif tape is not None and tape.may_skip:
            out, is_skipped = tape.may_skip(tape, op, compute, inputs, values, params)
        else:
            out = compute(*values, **params) if params else compute(*values)
    except Exception:  # if the user's code catches it, what follows holds for these values only
        for node, value in zip(inputs, values, strict=True):
            if node is not None and tape is not None:
                tape.guard(node, value)
        if tape is not None and tape.differentiations and (site := user_site()):
            decisions.note_turn(tape, site)
        raise
    if tape is None:
        return handle(out)
    if None in inputs:
        for at, arg in enumerate(args):
            if inputs[at] is None:
                inputs[at] = tape.constant(arg) if arg is values[at] else node_of(arg, tape)
    node = tape.record(op, tuple(inputs), params, values, out)
    if is_skipped:
        tape.varying[node] = tape.origins(node) | SKIPPED
    return Tracer(tape, node, out)


def _stranger(tracer: Tracer, tape: Tape | None) -> None:
    """A tracer from some other trace acts as its value, unless it meets an open one."""
    tape = tape or current_tape()
    if tape is not None:
        source = tracer.node and tracer.node.location
        tape.refuse(
            trace_error(
                "This value was computed in another gradient or jit call"
                + (f", at {source}," if source else "")
                + " and its derivative cannot follow it here.",
                "Return it from that call (has_aux=True) and pass it in as an argument.",
            )
        )


def node_of(value: Array, tape: Tape) -> Node:
    """The node that stands for a tracer or a plain value on `tape`."""
    if not isinstance(value, Tracer):
        return tape.constant(value)
    if value.node is None:
        array = value.value
        return tape.constant(array, captured=not array.flags.writeable)
    if value.tape is not tape:
        _stranger(value, tape)
    return value.node


def traced(value: Array, tape: Tape) -> Tracer:
    """A new tracer on `tape` for any value, unaffected by later writes to the original."""
    node = node_of(value, tape)
    if is_traced(value):
        return Tracer(tape, node, value.value)
    if node.op is ops.broadcast:
        return Tracer(tape, node, np.broadcast_to(node.inputs[0].value, node.shape))
    return Tracer(tape, node, node.value)


def handle(value: Any) -> Any:
    """Inside a trace, make a new array one that traced values can be written into."""
    if type(value) is not np.ndarray or value.dtype.kind not in NUMERIC or not current_tape():
        return value
    made = Tracer(None, None, value if value.base is None else value.copy(order="K"))
    return probing.followed(made, value.shape) if _probes else made


def is_traced(value: Any) -> bool:
    """Whether this is a tracer that holds data of an open trace."""
    return isinstance(value, Tracer) and value.tape is not None and value.tape.depth > 0


def is_active(value: Any) -> bool:
    """Whether a derivative is flowing through this value."""
    return is_traced(value) and value.node.active != 0


def value_of(value: Any) -> Any:
    """What NumPy would have here. Acting on it is not recorded: see `conversions.concrete`."""
    return value.value if isinstance(value, Tracer) else value
