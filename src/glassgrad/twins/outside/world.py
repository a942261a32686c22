"""One rehearsal: what it has read and changed outside, and how that is undone.

A place that the function both reads and assigns, or that is found to change between calls, is
*lifted*: the next trace finds a tracer in it, and compiled code takes its value as an input. So is
an array that is written to. The last event of a call stores the new values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.core import tree
from glassgrad.core.node import Node
from glassgrad.core.ownership import owner_of
from glassgrad.tracing import Tape, Tracer, traced
from glassgrad.tracing.matches import LOOSEST
from glassgrad.twins.blocks import records
from glassgrad.twins.blocks.places import UNBOUND, Place
from glassgrad.twins.blocks.state import Rehearse, Staging, Uncompilable, give_up
from glassgrad.twins.outside import events, generators
from glassgrad.twins.outside.checks import Check
from glassgrad.twins.outside.reads import Reads
from glassgrad.twins.outside.settings import Settings
from glassgrad.twins.outside.walking import Walk

_MOST_LEAVES = 1000


class Lessons:
    """What earlier traces and calls have shown about a function."""

    def __init__(self, tolerates: bool = True, is_wary: bool = False) -> None:
        #: By their keys or ids: the places, the arrays and the lists whose lengths vary.
        self.varying: dict[Hashable, Any] = {}
        #: Whether even a generator with a seed of its own must draw on each call.
        self.draws_in_loops = False
        #: Whether a first trace may still try to do without the values of large arrays.
        self.may_skip = True
        #: Changes that libraries have made to their own objects, in the hope that they are caches.
        self.tolerated: list[Check] = []
        self.tolerates = tolerates
        #: For a rehearsal that nobody has asked for. It calls only the libraries that it knows.
        self.is_wary = is_wary

    def learn(self, subject: Any) -> bool:
        """Whether it is news."""
        if isinstance(subject, Place):
            key, can_vary = subject.key, _holds_numbers(subject)
        else:
            key, can_vary = id(subject), type(subject) is list or _is_number(subject)
        is_news = can_vary and key not in self.varying
        if is_news:
            self.varying[key] = subject
        return is_news


def _holds_numbers(place: Place) -> bool:
    if (value := place.get()) is UNBOUND:
        return False
    leaves = tree.flatten(value)[0]
    return 0 < len(leaves) <= _MOST_LEAVES and all(map(_is_number, leaves))


def _is_number(x: Any) -> bool:
    return records.is_numbers(x) and not isinstance(x, Tracer)


class Lifted(NamedTuple):
    """Inputs of the compiled code that are not arguments."""

    get: Callable[[], Any]
    structure: tree.Structure
    leaves: list[Any]
    nodes: list[Node]
    tracers: list[Tracer]


class World:
    def __init__(self, staging: Staging, lessons: Lessons) -> None:
        self.staging, self.lessons = staging, lessons
        self.reads, self.events = Reads(staging.made), events.Events(staging)
        self.settings = Settings()
        self.lifted: list[Lifted] = []
        #: By the id of a lifted array: what the function gets in its place.
        self.handles: dict[int, Tracer] = {}
        #: By id: containers with changes that wait, each with whether those only append.
        self.pending: dict[int, bool] = {}
        self.has_written_file = self.has_learnt = self.has_walked_code = False
        #: Before and after each call of `np.seterr`.
        self.error_modes: list[Any] = []
        self._generators: dict[int, tuple[Any, Any]] = {}
        self._stores: dict[Hashable, tuple[Place, Any]] = {}
        self._undo: list[Callable[[], Any]] = []
        self._sources: dict[int, tuple[Any, Callable[[], Any]]] = {}
        #: By id: what must not change any more, each with its count of writes.
        self._shared: dict[int, tuple[Any, int]] = {}

    def __enter__(self) -> World:
        self._outer, events.thread.run = getattr(events.thread, "run", None), events.Run()
        varying = list(self.lessons.varying.values())
        for subject in varying:
            if isinstance(subject, np.ndarray):
                self._lift_array(subject)
        for subject in varying:
            if isinstance(subject, Place) and _holds_numbers(subject):
                self._lift_place(subject)
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        events.thread.run = self._outer  # type: ignore[assignment]
        self._undo_stores()
        generators.restore(list(self.events.states.values()))
        try:
            self._undo_unseen_changes(has_ended=kind is None)
        finally:  # A check that was made after a store has put that store back.
            self._undo_stores()

    def _undo_stores(self) -> None:
        for undo in reversed(self._undo):
            undo()

    @property
    def has_acted(self) -> bool:
        return bool(self.events.are_any or self._stores or self.lifted)

    # Reading

    def walk(self, *things: Any, follows: bool = False, names: Iterable[str] = ()) -> Walk:
        walk = Walk(self.reads, follows, names).over(*things)
        self.has_walked_code |= walk.has_code or walk.has_objects
        self.settings.roots += walk.classes
        self.settings.caches += walk.caches
        for each in filter(self.reads.is_outside, walk.generators):
            self._generators.setdefault(id(each), (each, generators.state_of(each)))
        return walk

    def look(self, x: Any) -> None:
        """Python is about to take x's items out."""
        if not self.reads.is_outside(x):
            return
        self.check_readable(x)
        if type(x) in (list, dict):
            self.reads.contents(x)
        elif type(x) is not tuple:
            found = self.walk(x, follows=records.has_own_items(x)).routines
            if found and found[0] is x:  # a pointer
                give_up(f"nothing shows whether `{self.reads.label(x)}` has changed", "Copy it.")

    def length(self, x: Any) -> Any:
        if type(x) is list and self.pending.get(id(x), id(x) in self.lessons.varying):
            return self.events.ask(events.length_now, (x,), {})
        self.check_readable(x)
        self.reads.length(x)
        return len(x)

    def check_readable(self, thing: Any) -> None:
        if id(thing) in self.pending:
            raise _read_after_change(self.reads.label(thing))

    # Lifting

    def source_of(self, x: Any) -> Callable[[], Any] | None:
        """If x stands for a real object that is lifted, a function that gives that object."""
        return self._sources.get(id(x), (None, None))[1]

    def _lift(self, get: Callable[[], Any]) -> Any:
        leaves, structure = tree.flatten(get())
        tape = self.staging.tape
        values = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves]
        nodes = list(map(tape.input, values))
        tracers = list(map(functools.partial(Tracer, tape), nodes, values))
        self.lifted.append(Lifted(get, structure, leaves, nodes, tracers))
        tape.kept.update(dict.fromkeys(nodes, functools.partial(_guard_against_match, tape)))
        for position, tracer in enumerate(tracers):
            tracer.born = 0
            if isinstance(leaves[position], np.ndarray):
                self._sources[id(tracer)] = tracer, functools.partial(_leaf, get, position)
        return tree.unflatten(structure, tracers)

    def _lift_array(self, array: np.ndarray) -> Tracer:
        return self.handles.setdefault(id(array), self._lift(lambda: array))

    def _lift_place(self, place: Place) -> None:
        real = place.get()
        if any(id(leaf) in self.handles for leaf in tree.flatten(real)[0]):
            return
        stand_in = self._lift(place.get)
        self._share(map(self.staging.note_made, _containers(stand_in)))
        self.reads.mark_tree(self.lifted[-1].structure)
        if not tree.is_leaf(real):
            self._sources[id(stand_in)] = stand_in, place.get
        self._take_over(place)
        place.put(stand_in)

    def _take_over(self, place: Place) -> None:
        self._undo.append(functools.partial(place.put, place.get()))
        self.reads.own.add(place.key)
        self.reads.walked.clear()
        self.reads.owners.add(id(place.owner))

    # Changing

    def before_store(self, place: Place) -> None:
        reads = self.reads
        self._check_not_shared(place.owner)
        if not reads.is_outside(place.owner) or place.key in self._stores:
            return
        self.check_readable(place.owner)
        self._check_no_lock()
        if self.staging.tape.speculation:  # On some paths, it keeps its value.
            reads.place(place, str(place).strip("`"))
        if (check := reads.checks.get(place.key)) and check.subject is not None:
            self.has_learnt |= self.lessons.learn(place)
        self._stores[place.key] = place, place.get()
        self._take_over(place)

    def before_change(self, thing: Any) -> None:
        """Before a change that could not be undone."""
        self._check_not_shared(thing)
        if self.writable(thing) is not thing:
            raise Rehearse
        if self.reads.is_outside(thing) and not isinstance(thing, np.ndarray):
            label = self.reads.label(thing)
            give_up(f"it changes `{label}` in a way that cannot wait", "Change it outside.")

    def writable(self, array: Any) -> Any:
        """What to write to in place of an array."""
        is_writable = isinstance(array, np.ndarray) and array.flags.writeable
        if not is_writable or not self.reads.is_outside(array):
            return array
        self.staging.note_effect()
        self._check_no_lock()
        [root, *others] = self.reads.arrays[id(owner_of(array))]
        if others or not self.lessons.learn(root):
            cause = f"it writes to `{self.reads.label(root)}`, which compiled code cannot take over"
            give_up(cause, "Pass the array as an argument, and return the new one.")
        self.has_learnt = True
        if array is not root:
            raise Rehearse
        return self._lift_array(root)

    def defer(self, method: Any, args: Any, kwargs: Any) -> None:
        """A change to a container, which the function had better not look at."""
        owner = method.__self__
        appends = type(owner) is list and method.__name__ == "append"
        if appends and ("len", id(owner)) in self.reads.checks:
            self.has_learnt |= self.lessons.learn(owner)
        if any(place.owner is owner for place, _ in self._stores.values()):
            self.before_change(owner)
        packer = self.events.effect(method, args, kwargs, False, owner if appends else None)
        self.pending[id(owner)] = appends and self.pending.get(id(owner), True)
        self._share(packer.copied)

    def _share(self, things: Iterable[Any]) -> None:
        self._shared.update({id(x): (x, getattr(x, "writes", 0)) for x in things})

    def _check_no_lock(self) -> None:
        """Compiled code reads at its start and stores at its end, and holds no lock in between."""
        if self.reads.has_lock:
            give_up("it changes what a lock may guard", "Take the lock outside it.")

    def _check_not_shared(self, thing: Any) -> None:
        if id(thing) in self._shared:
            what = "an array" if isinstance(thing, Tracer) else f"a {type(thing).__name__}"
            raise Uncompilable(f"it changes {what} that is also kept outside", "Change a copy.")

    # The end

    def finish(self) -> None:
        """Make the event that stores what the function has left behind."""
        if self.has_learnt:
            raise Rehearse
        if self.settings.ran:
            self._note_settings()
        if self.error_modes[:1] != self.error_modes[-1:]:
            raise Uncompilable("it leaves `np.seterr` changed", "Use `with np.errstate(...)`.")
        for thing, writes in self._shared.values():
            if isinstance(thing, Tracer) and thing.writes != writes:
                self._check_not_shared(thing)
        for key in self.pending:
            if check := self.reads.checks.get(("items", key)):
                raise _read_after_change(check.label)
        written = [x for each in self.lifted for x in each.tracers if x.writes]
        if any(self._has_another_name(self._sources[id(x)][1]()) for x in written):
            cause = "it writes to an array that it also reads under another name"
            raise Uncompilable(cause, "Pass the array as an argument, and return the new one.")
        places = [
            place
            for key, (place, before) in self._stores.items()
            if place.get() is not before or key not in self.reads.checks
        ]
        if written or places:
            arrays = [(x, traced(x, self.staging.tape)) for x in written]
            values = [place.get() for place in places]
            self.events.effect(functools.partial(_store, places), (arrays, values), {}, False)

    def _note_settings(self) -> None:
        found, users = self.settings.checks()
        for position, check in enumerate(found):
            self.reads.add(("settings", position), check)
        for each in users:
            self.reads.mark(each, self.reads.label(each))
        self.walk(*users)

    def _has_another_name(self, array: np.ndarray) -> bool:
        owner, checks = owner_of(array), self.reads.checks.values()
        known = [x for _, x in self.staging.tape.captured] + [check.subject for check in checks]
        known += [x for each in self.lifted for x in each.leaves]
        arrays = [x for x in known if isinstance(x, np.ndarray) and owner_of(x) is owner]
        return sum(np.shares_memory(x, array) for x in arrays) > 1

    def _undo_unseen_changes(self, has_ended: bool) -> None:
        """Code without hooks may have changed what it was given."""
        failing = [check for check in self.reads.checks.values() if not check.holds()]
        unasked = [x for key, x in self._generators.items() if key not in self.events.states]
        drawn, lessons = generators.changed(unasked), self.lessons
        are_caches = (
            all(check.is_in_library for check in failing) and not drawn and lessons.tolerates
        )
        if has_ended and failing and are_caches and not lessons.tolerated:
            lessons.tolerated = failing
            raise Rehearse
        earlier, lessons.tolerated = lessons.tolerated, []
        for check in (*failing, *earlier) if failing else ():
            is_another_threads = isinstance(check.subject, Place) and not self.has_walked_code
            if check.undo is not None and not is_another_threads:
                check.undo()
        generators.restore(drawn)
        if has_ended and (failing or drawn):
            arrays = [x.subject for x in failing if isinstance(x.subject, np.ndarray)]
            if len(arrays) == len(failing) and any(list(map(lessons.learn, arrays))):
                raise Rehearse
            label = failing[0].label if failing else self.reads.label(drawn[0][0])
            cause = f"code that it calls changes `{label}`"
            raise Uncompilable(cause, "Make that call outside it.")


def _guard_against_match(tape: Tape, test: Node, values: Any, at: int | None) -> None:
    """Only an eager call can tell whether a match is that of a cache. See `tracing/matches.py`."""
    pairs = zip(test.inputs, values, strict=True)
    left, right = [*[ops.stop_gradient(Tracer(tape, *each)) for each in pairs], 0][:2]
    small, bound = (right, left) if at else (left, right)
    differs: Any = (
        left != right if at is None else (abs(small) > abs(bound)) | (abs(bound) > LOOSEST)
    )
    tape.guard(np.any(differs).node, np.True_, is_assumed=True)  # type: ignore[attr-defined]


def _read_after_change(label: str) -> Uncompilable:
    return Uncompilable(f"it reads `{label}` as well as adding to it", "Keep it in a variable.")


def _store(places: list[Place], writes: Any, values: Any) -> None:
    for array, value in writes:
        array[...] = value
    for place, value in zip(places, values, strict=True):
        place.put(value)


def _leaf(get: Callable[[], Any], position: int) -> Any:
    return tree.flatten(get())[0][position]


def _containers(x: Any) -> Iterator[Any]:
    if any(isinstance(leaf, Tracer) for leaf in tree.flatten(x)[0]) and not tree.is_leaf(x):
        yield x
        for part in x.values() if isinstance(x, dict) else records.parts_of(x):
            yield from _containers(part)
