"""The tracer: what the user's code holds in place of an array or a number.

    Tracer (mutable handle) ── value: what NumPy would have here
              │
              └── node (immutable) ── op, inputs ── ... ── input nodes

A write gives the handle a new node, so everything downstream sees a pure graph. A handle with no
node holds no traced data yet: it is an ordinary array that traced values can be written into.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassgrad import ops
from glassgrad.core.errors import trace_error
from glassgrad.core.node import NO_PARAMS, Node, Params
from glassgrad.core.ownership import is_sole_holder
from glassgrad.core.primitive import Array, Primitive, Traced, dtype_of
from glassgrad.tracing.tape import Tape, current_tape

_READY = frozenset({float, int, np.float64, np.float32})


def _binary(ufunc: np.ufunc, python: Callable[..., Any], reflected: bool = False) -> Any:
    """An operator. Python's own is quicker than the ufunc, and keeps Python numbers weak."""
    op = ops.UFUNCS[ufunc]
    can_outgrow = ufunc in (np.multiply, np.power, np.left_shift)

    def method(self: Tracer, other: Any) -> Any:
        if type(other) not in _READY and not isinstance(other, Tracer):
            other = operands.operator_operand(other)
            if other is NotImplemented:
                return other
        args = (other, self) if reflected else (self, other)
        result = apply(op, args, NO_PARAMS, python)
        if can_outgrow and type(getattr(result, "value", None)) is int:
            return conversions.bounded(ufunc, args, result)
        return result

    return method


def _arithmetic(ufunc: np.ufunc, python: Callable[..., Any]) -> tuple[Any, Any, Any]:
    """An operator in its plain, reflected and in-place forms."""
    plain = _binary(ufunc, python)

    def in_place(self: Tracer, other: Any) -> Any:
        if type(self) is not Tracer and views.added_in_place(self, ufunc, other):
            return self
        result = plain(self, other)
        if result is NotImplemented or not isinstance(self.value, np.ndarray):
            return result
        return views.store(self, result, ufunc.__name__)

    return plain, _binary(ufunc, python, reflected=True), in_place


def _as_numpy_would(ufunc: np.ufunc, python: Callable[..., Any]) -> tuple[Any, Any, Any]:
    """An operator that on two Python numbers could raise, or turn complex, instead of give NaN."""

    def compute(x: Any, y: Any) -> Any:
        try:
            out = python(x, y)
        except (ZeroDivisionError, OverflowError):
            return ufunc(x, y).item()
        return ufunc(x, y).item() if type(out) is complex else out

    return _arithmetic(ufunc, compute)


def _unary(ufunc: np.ufunc, python: Callable[..., Any]) -> Any:
    op = ops.UFUNCS[ufunc]
    return lambda self: apply(op, (self,), NO_PARAMS, python)


class Tracer(Traced):
    __slots__ = ("__weakref__", "node", "tape", "value", "writes")
    __pandas_priority__ = 5000  # so that `series * tracer` comes here

    def __init__(self, tape: Any, node: Node | None, value: Array) -> None:
        self.tape: Tape = tape  # None while there is no node
        self.node = node
        self.value = value
        self.writes = 0  # tells views when they are stale

    def current(self) -> Tracer:
        """A plain tracer with this one's node and value. Views override it."""
        return self

    def apply(self, op: Primitive, args: Sequence[Array], params: Params) -> Array:
        if type(op) is ops.Formula:
            return _apply_formula(op, args)
        return apply(op, args, params)

    def overwrite(self, op: Any, args: Sequence[Array], params: Params) -> Array:
        base = args[0]
        if not (type(base) is Tracer and base.node and is_sole_holder(base)):
            return apply(op, args, params)
        return apply(op, args, params, op.overwrite if base.tape.may_overwrite(base.node) else None)

    __add__, __radd__, __iadd__ = _arithmetic(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _as_numpy_would(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _as_numpy_would(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _as_numpy_would(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _as_numpy_would(np.power, operator.pow)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor, operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift, operator.rshift)
    __lt__, __le__ = _binary(np.less, operator.lt), _binary(np.less_equal, operator.le)
    __gt__, __ge__ = _binary(np.greater, operator.gt), _binary(np.greater_equal, operator.ge)
    __eq__, __ne__ = _binary(np.equal, operator.eq), _binary(np.not_equal, operator.ne)
    __neg__, __pos__ = _unary(np.negative, operator.neg), _unary(np.positive, operator.pos)
    __abs__, __invert__ = _unary(np.absolute, abs), _unary(np.invert, operator.invert)

    def __matmul__(self, other: Any) -> Any:
        return protocols.call_matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return protocols.call_matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        return views.store(self, self @ other, "matmul")

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    # NumPy's functions and the array's methods

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and method == "__call__" and not kwargs and ufunc in ops.UFUNCS:
            return apply(ops.UFUNCS[ufunc], args)
        return protocols.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return protocols.call_function(function, list(map(operands.listed, args)), kwargs)

    if TYPE_CHECKING:  # the other attributes of arrays are added below the class

        def __getattr__(self, name: str) -> Any: ...

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())

    @property
    def ndim(self) -> int:
        return getattr(self.value, "ndim", 0)

    @property
    def size(self) -> int:
        return getattr(self.value, "size", 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.value)

    # Indexing

    def __getitem__(self, index: Any) -> Any:
        return indexing.read(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.write(self, index, value)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    # Leaving the trace

    def __bool__(self) -> bool:
        return bool(conversions.concrete(self if self.dtype.kind == "b" else self != 0))

    def __index__(self) -> int:
        operator.index(self.value)
        return operator.index(conversions.concrete(self))

    def __int__(self) -> int:
        return int(conversions.concrete(np.trunc(self) if self.dtype.kind == "f" else self))

    __trunc__ = __int__

    def __floor__(self) -> int:
        return int(np.floor(self))

    def __ceil__(self) -> int:
        return int(np.ceil(self))

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.rint(self)) if digits is None else conversions.rounded(self, digits)

    def __float__(self) -> float:
        return float(conversions.concrete(self, "a Python float"))

    def __complex__(self) -> complex:
        return complex(conversions.concrete(self, "a complex number"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(conversions.concrete(self, "a plain array"), dtype=dtype, copy=copy or None)

    def __hash__(self) -> int:
        hash(self.value)
        return hash(conversions.concrete(self, "a dictionary or cache key"))

    def __reduce__(self) -> Any:
        return operator.getitem, ([conversions.concrete(self, "a pickle")], 0)

    def __copy__(self) -> Any:
        return ops.identity(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return ops.identity(self)

    def __repr__(self) -> str:
        return repr(self.value)

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)


# Properties rather than `__getattr__`, whose mere presence slows every attribute of a class.
for _name in {*dir(np.ndarray), "is_integer", "as_integer_ratio"} - set(dir(Tracer)):
    if not _name.startswith("_"):
        setattr(Tracer, _name, property(lambda x, name=_name: protocols.attribute(x, name)))  # type: ignore[misc]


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
    compute = compute or op.compute
    out = compute(*values, **params) if params else compute(*values)
    if tape is None:
        return handle(out)
    if None in inputs:
        for at, arg in enumerate(args):
            if inputs[at] is None:
                inputs[at] = tape.constant(arg) if arg is values[at] else node_of(arg, tape)
    return Tracer(tape, tape.record(op, tuple(inputs), params, values, out), out)


def _apply_formula(op: Primitive, args: Sequence[Array]) -> Array:
    tape = next((arg.tape for arg in args if is_traced(arg)), None)
    if tape is None or not tape.compiling:
        return apply(op, args)
    if not any(map(is_active, args)):
        return op.compute(*args)
    expansion = op.compute(*[ops.stop_gradient(arg) for arg in args])
    result = apply(op, args, compute=lambda *_: expansion.value)
    tape.expansions[result.node] = expansion.node
    return result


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
    if type(value) is not np.ndarray or value.dtype.kind not in "fiub" or not current_tape():
        return value
    return Tracer(None, None, value if value.base is None else value.copy(order="K"))


def is_traced(value: Any) -> bool:
    """Whether this is a tracer that holds data of an open trace."""
    return isinstance(value, Tracer) and value.tape is not None and value.tape.depth > 0


def is_active(value: Any) -> bool:
    """Whether a derivative is flowing through this value."""
    return is_traced(value) and value.node.active != 0


def value_of(value: Any) -> Any:
    """What NumPy would have here. Acting on it is not recorded: see `conversions.concrete`."""
    return value.value if isinstance(value, Tracer) else value


# These need the class above, and it needs them only when its methods run.
from glassgrad.tracing import conversions, indexing, operands, protocols, views  # noqa: E402
