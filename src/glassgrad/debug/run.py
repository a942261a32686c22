"""One call of the user's function, recorded with its values so that it can be examined."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.autodiff.backward import Watcher, backward
from glassgrad.capture.calling import call_traced
from glassgrad.core import tree
from glassgrad.core.node import Node
from glassgrad.core.primitive import Array, Masked, Primitive
from glassgrad.core.source import Location
from glassgrad.ops import masks
from glassgrad.tracing import Segment, Tape, Tracer, current_tape, is_traced, untraced
from glassgrad.transforms.boundary import Argnums, positions_of, trace
from glassgrad.transforms.gradients import unit_seed

_MOST_DECORATORS = 20  # in lines


class _Keeping(Segment):
    """Keeps every value, bar the versions of an array that is being filled in.

    Keeping those would copy the array at each write, and make a fill loop quadratic.
    """

    def note(self, node: Node, values: Sequence[Array], out: Array) -> None:
        self.nodes[node] = None
        kind = type(node.op)
        if kind is not ops.Write:
            node.value = out
        for at, source in enumerate(node.inputs):
            if source.value is None and not (
                at == 0 and kind in (ops.Read, ops.Write) and source in self.nodes
            ):
                source.value = values[at]


class Run:
    def __init__(self, f: Callable[..., Any], args: Sequence[Any], argnums: Argnums) -> None:
        positions = positions_of(argnums, len(args))
        names = argument_names(f, len(args))
        #: For the arguments' arrays, the Python that reaches each, such as params['W'].
        self.names: dict[Node, str] = {}
        #: Every operation in the order it ran, whether or not it has a derivative.
        self.nodes: list[Node] = []
        #: None if the result is not computed from any argument.
        self.output: Node | None = None

        def recorded(*given: Any) -> Any:
            tape = current_tape()
            assert tape is not None
            self.nodes = tape.nodes
            pairs = enumerate(zip(given, names, strict=True))
            given = tuple(x if at in positions else self._data(x, n, tape) for at, (x, n) in pairs)
            with _Keeping(tape, keep_values=True):
                result = call_traced(f, given, {})
                self.output = result.node if is_traced(result) else None
                return result

        with untraced():
            self.call = call = trace(recorded, args, {}, positions)
        self.recording, self.definition = call.recording, definition_of(f)
        self.seeds = unit_seed(call)
        self.result = float(np.ravel(call.value)[0])
        paths = [
            path
            for position, argument in zip(positions, call.arguments, strict=True)
            for path in tree.leaf_paths(argument.structure, names[position])
        ]
        self.names.update(zip(self.recording.inputs, paths, strict=True))
        pairs = zip(self.recording.inputs, call.inputs, strict=True)
        #: The inputs being differentiated. An array of truth values is not among them.
        self.parameters = [node for node, leaf in pairs if np.asarray(leaf).dtype != bool]

    def _data(self, argument: Any, name: str, tape: Tape) -> Any:
        """Data is traced too, since a NaN is as often born there as among the parameters."""
        leaves, structure = tree.flatten(argument)
        count = len(self.names)
        for at, path in enumerate(tree.leaf_paths(structure, name)):
            if isinstance(leaves[at], Tracer) and leaves[at].dtype.kind == "f":
                value = leaves[at].value
                leaves[at] = Tracer(tape, node := tape.input(value), value)
                self.names[node] = path
        return tree.unflatten(structure, leaves) if len(self.names) > count else argument

    def value(self, node: Node) -> np.ndarray:
        unsaved = []
        while node.value is None:
            unsaved.append(node)
            node = node.inputs[0]
        value = np.array(node.value) if unsaved else np.asarray(node.value)
        for write in reversed(unsaved):
            assert isinstance(write.op, ops.Write)
            write.op.change(value, *map(self.value, write.inputs[1:]), **write.params)
        return value

    def sweep(
        self, seeds: Iterable[tuple[Node, Masked]], watch: Watcher | None = None
    ) -> dict[Node, np.ndarray]:
        """Backpropagate, and give each input's gradient. `watch` does not see the writes."""
        with untraced():
            found = backward(self.recording, seeds, watch=watch, watch_writes=False)
        return {
            node: np.zeros(node.shape) if g is None else np.asarray(masks.dense(g))
            for node, g in zip(self.recording.inputs, found, strict=True)
        }

    def gradients(self, at: Container[Node] = ()) -> dict[Node, np.ndarray]:
        """The gradient of each input, and of those nodes in `at` that the sweep reaches."""
        seen = {}

        def watch(node: Node, arriving: Masked, sent: Any) -> None:
            if node in at:
                seen[node] = np.asarray(masks.dense(arriving))

        return self.sweep(self.seeds, watch if at else None) | seen

    def using(self, *names: str) -> Iterator[Node]:
        """The nodes of the primitives with these names."""
        return (node for name in names for node in self._by_name.get(name, ()))

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            found[node.op.name].append(node)
        return found

    @functools.cached_property
    def users(self) -> dict[Node, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for source in node.inputs:
                found[source].append(node)
        return found

    def ancestors(self, *ends: Node | None) -> set[Node]:
        """These nodes, and all that they were computed from."""
        found = {end for end in ends if end}
        for node in reversed(self.nodes):
            if node in found:
                found.update(node.inputs)
        return found

    @functools.cached_property
    def order(self) -> dict[Node, int]:
        return {node: at for at, node in enumerate(self.nodes)}

    def is_varied(self, node: Node) -> bool:
        """Whether a derivative flows into it from the parameters."""
        return node in self.recording.wanted


def moves_entries(op: Primitive) -> bool:
    """Whether the operation only rearranges numbers, and computes none."""
    return (
        type(op) in (ops.Read, ops.Write)
        or op is ops.concatenate
        or op in (ops.reshape, ops.transpose, ops.broadcast, ops.identity)
    )


def check_function(f: Any, name: str) -> None:
    if not callable(f):
        raise TypeError(
            f"gg.{name} needs a function, not {type(f).__name__}. "
            f"Write gg.{name}(f, x), not gg.{name}(f(x))."
        )


def argument_names(f: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:  # some built-ins have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "args")
    return [*names, *[f"{rest}[{at}]" for at in range(count - len(names))]][:count]


def definition_of(f: Callable[..., Any]) -> Location | None:
    """The line on which the user's function starts, under any wrappers."""
    f = inspect.unwrap(f)
    if isinstance(f, functools.partial):
        return definition_of(f.func)
    code = getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
    if code is None:
        return None
    lines = [Location(code.co_filename, code.co_firstlineno + n) for n in range(_MOST_DECORATORS)]
    if not lines[0].text.startswith("@"):
        return lines[0]
    return next((line for line in lines if line.text.startswith("def ")), lines[0])
