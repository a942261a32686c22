"""One call of the user's function, recorded with its values so that it can be examined."""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.autodiff.derivatives import backward
from glassgrad.autodiff.recording import Recording
from glassgrad.autodiff.sweep import Watcher
from glassgrad.core import tree
from glassgrad.core.errors import TraceError
from glassgrad.core.node import Node, Primitive
from glassgrad.core.source import Location
from glassgrad.core.values import INEXACT, NUMERIC, Array, Masked
from glassgrad.ops import masks
from glassgrad.tracing import Segment, Tape, Tracer, current_tape, is_traced, untraced
from glassgrad.transforms.argnums import Argnums, positions_of
from glassgrad.transforms.boundary import trace
from glassgrad.transforms.gradients import unit_seed
from glassgrad.twins.calling import call_traced

_MOST_DECORATORS = 20  # in lines
_CHEAP = frozenset({"add", "subtract", "multiply", "divide", "negative", "square", "power"})
_LARGE = 16_384  # entries


class _Keeping(Segment):
    """Keeps the values, bar two kinds that `Run.value` can make again when they are asked for.

    To keep each version of an array that is being filled in would make the loop quadratic. To
    keep every large temporary would cost more in fresh memory than the arithmetic does.
    """

    def __init__(self, tape: Tape, differentiations: list[Recording]) -> None:
        super().__init__(tape, keep_values=True)
        self._differentiations = differentiations

    def note_differentiation(self, recording: Recording) -> None:
        self._differentiations.append(recording)

    def note(self, node: Node, values: Sequence[Array], out: Array) -> None:
        self.nodes[node] = None
        op = node.op
        if type(op) is not ops.Write and not (
            node.shape and op.name in _CHEAP and out.size > _LARGE
        ):
            node.value = out
        for source in node.inputs:
            if source.value is None:
                self._keep_inputs(node, values)
                break

    def _keep_inputs(self, node: Node, values: Sequence[Array]) -> None:
        is_indexed = type(node.op) in (ops.Read, ops.Write)
        for at, (source, value) in enumerate(zip(node.inputs, values, strict=True)):
            is_read_whole = type(source.op) is ops.Write and (at or not is_indexed)
            if source.value is None and (is_read_whole or source not in self.nodes):
                source.value = value


class Run:
    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        argnums: Argnums,
        traces_data: bool = False,
    ) -> None:
        positions = positions_of(f, argnums, len(args))
        names = argument_names(f, len(args))
        #: What it takes to make the call again.
        self.request = f, args, argnums
        self._data = {name: args[at] for at, name in enumerate(names) if at not in positions}
        #: For each input, the Python that reaches each, such as params['W'].
        self.names: dict[Node, str] = {}
        #: Every operation in the order it ran, whether or not it has a derivative.
        self.nodes: list[Node] = []
        #: Those that f itself makes, in the order in which they end.
        self.differentiations: list[Recording] = []
        #: None if the result is not computed from any argument.
        self.output: Node | None = None

        def recorded(*given: Any) -> Any:
            tape = current_tape()
            assert tape is not None
            self.nodes = tape.nodes
            if traces_data:
                given = tuple(
                    self._traced(x, name, tape) if name in self._data else x
                    for x, name in zip(given, names, strict=True)
                )
            with _Keeping(tape, self.differentiations):
                result = call_traced(f, given, {})
                self.output = result.node if is_traced(result) else None
                return result

        with untraced():
            self.call = call = trace(recorded, args, {}, positions, refuses_losses=False)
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

    def _traced(self, argument: Any, name: str, tape: Tape) -> Any:
        leaves, structure = tree.flatten(argument)
        count = len(self.names)
        for at, path in enumerate(tree.leaf_paths(structure, name)):
            if isinstance(leaves[at], Tracer) and leaves[at].dtype.kind in INEXACT:
                value = leaves[at].value
                leaves[at] = Tracer(tape, node := tape.input(value), value)
                self.names[node] = path
        return tree.unflatten(structure, leaves) if len(self.names) > count else argument

    def name_of(self, node: Node) -> str | None:
        """The argument that a node is. Data is not traced, so it is known by its values."""
        if node.op is ops.slice_ and not node.shape and node.inputs[0] in self.names:
            return f"{self.names[node.inputs[0]]}{list(node.params['index'])}"
        if node.op is not ops.constant or node.weak:
            return self.names.get(node)
        same = (path for path, x in self.data if np.array_equal(x, node.value, equal_nan=True))
        return next(same, None)

    @functools.cached_property
    def data(self) -> list[tuple[str, np.ndarray]]:
        """The arrays among the arguments that are not differentiated, with their paths."""
        found = []
        for name, argument in self._data.items():
            leaves, structure = tree.flatten(argument)
            pairs = zip(tree.leaf_paths(structure, name), leaves, strict=True)
            found += [
                (path, x) for path, x in pairs if type(x) is np.ndarray and x.dtype.kind in NUMERIC
            ]
        return found

    def into_the_data(self) -> Run:
        """A run that also records what is done to the data alone, if a NaN may be born there."""
        constants = (x for node in self.nodes for x in node.inputs if x.op is ops.constant)
        unnamed = (x for x in constants if not x.weak and not np.isfinite(x.value).all())
        if not self.data or (self.output and all(map(self.name_of, unnamed))):
            return self
        try:
            again = Run(*self.request, traces_data=True)
        except TraceError:  # plain data can go where traced data cannot
            return self
        return self if np.isfinite(again.result) else again

    def value(self, node: Node) -> np.ndarray:
        waiting = [node]
        while node.value is None:
            writes, base = [], waiting[-1]
            while type(base.op) is ops.Write and base.value is None:
                writes.append(base)
                base = base.inputs[0]
            needed = [base, *[x for w in writes for x in w.inputs[1:]]] if writes else base.inputs
            if waiting[-1].value is not None:
                waiting.pop()
            elif missing := [source for source in needed if source.value is None]:
                waiting += missing
            elif writes:
                array = np.array(base.value)
                for write in reversed(writes):
                    write.op.overwrite(array, *[x.value for x in write.inputs[1:]], **write.params)  # type: ignore[attr-defined]
                waiting.pop().value = array
            else:
                waiting.pop().value = base.op(*[x.value for x in needed], **base.params)
        return np.asarray(node.value)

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

    def gradients(
        self, at: Container[Node] = (), seeds: Iterable[tuple[Node, Masked]] | None = None
    ) -> dict[Node, np.ndarray]:
        """The gradient of each input, and of those nodes in `at` that the sweep reaches."""
        seen = {}

        def watch(node: Node, arriving: Masked, sent: Any) -> None:
            if node in at:
                seen[node] = np.asarray(masks.dense(arriving))

        return self.sweep(seeds or self.seeds, watch if at else None) | seen

    def slopes(self, node: Node, at: int) -> Masked:
        """An elementwise node's local derivative for one input, with the mask of its gate."""
        assert isinstance(node.op, ops.Elementwise)
        partial, ones = node.op.partials[at], np.ones(node.shape, node.dtype)[()]
        assert partial is not None
        return partial.scale(node, (ones, None), self.recording.fetch)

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
    others = ops.concatenate, ops.reshape, ops.transpose, ops.broadcast, ops.identity
    return type(op) in (ops.Read, ops.Write) or op in others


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
