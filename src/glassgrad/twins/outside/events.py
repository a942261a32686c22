"""Calls that happen on every run: *effects*, such as `print`, and *asks*, such as a random draw.

Each is a node that calls back into Python. It takes a token and gives the next one, so events keep
their order, in loops and branches too. The token counts the events so far. A sweep may run a block
again, and an event that has had its turn then only repeats its answer.

An effect waits until the native code has succeeded. An ask happens at once, and if the code then
gives up, the generators that it drew from are put back.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core import probing, tree
from glassgrad.core.node import NO_PARAMS
from glassgrad.core.source import locate, user_frame
from glassgrad.core.values import NUMERIC, dtype_of, shape_of
from glassgrad.tracing import Tracer, current_tape, untraced
from glassgrad.tracing.tape import GIVEN, VARIES
from glassgrad.twins.blocks.places import Attribute
from glassgrad.twins.blocks.state import Staging, give_up
from glassgrad.twins.outside import generators
from glassgrad.twins.outside.checks import value_key
from glassgrad.twins.outside.packing import Build, Packer


class Run:
    """The events of one call."""

    def __init__(self) -> None:
        self.answers: list[Any] = []
        self.effects: list[tuple[Build, Sequence[Any]]] = []
        #: By a list's id, how many of the effects append to it.
        self.appended: Counter[int] = Counter()


class _Thread(threading.local):
    run: Run


thread = _Thread()


def performing(native: Callable[..., Any], drawn_from: Sequence[Any]) -> Callable[..., Any]:
    """Compiled code, whose last input is the first token, with its events."""
    first = np.int64(0)

    def call(*args: Any) -> Any:
        outer, thread.run = getattr(thread, "run", None), Run()
        run, states = thread.run, generators.states_of(drawn_from)
        try:
            results = native(*args, first)
        finally:
            thread.run = outer  # type: ignore[assignment]
        if type(results) is tuple:
            for build, leaves in run.effects:
                build(leaves, {})
        else:
            generators.restore(states)
        return results

    return call


class Events:
    def __init__(self, staging: Staging) -> None:
        self.staging, tape = staging, staging.tape
        self.token = self.first = Tracer(tape, tape.input(np.int64(0)), np.int64(0))
        self.are_any = False
        #: By id: the generators that are drawn from, each with its state before the trace.
        self.states: dict[int, tuple[Any, Any]] = {}
        #: By id: the generators that asks have made, each with the token after that ask.
        self.tokens: dict[int, Tracer] = {}
        self.print_options, self._surroundings = np.get_printoptions(), _surroundings()
        self.filters = list(warnings.filters)
        staging.note_made(self)

    def check_surroundings(self, name: str) -> None:
        """An effect that waits would miss what a `with` around it has set."""
        if _surroundings() != self._surroundings:
            cause = f"it calls `{name}` after it has changed how output is shown"
            give_up(cause, "Make that call outside the `with`.")

    @staticmethod
    def answers() -> list[Any]:
        return thread.run.answers

    def effect(self, g: Any, args: Any, kwargs: Any, is_shown: bool, appends: Any = None) -> Packer:
        packer = Packer(self.staging, is_shown)
        parts, caller = packer.pack((args, kwargs)), _as_the_users_line()

        def build(leaves: Sequence[Any], made: dict[int, Any]) -> Any:
            return caller(g, *parts(leaves, made))

        def happen(run: Run, leaves: Sequence[Any]) -> None:
            run.effects.append((build, leaves))
            run.appended[id(appends)] += 1

        self._record("effect", happen, packer.leaves)
        return packer

    def ask(self, g: Any, args: Any, kwargs: Any, drawn_from: Sequence[Any] = ()) -> Any:
        packer, tape = Packer(self.staging, is_shown=False), self.staging.tape
        parts = packer.pack((g, args, kwargs))
        for each in drawn_from:
            if id(each) not in self.states and id(each) not in self.tokens:
                self.states[id(each)] = each, generators.state_of(each)

        is_fixed = not packer.leaves and all(x is kwargs for x in packer.copied)
        fixed = parts((), {}) if is_fixed else None

        def answer(leaves: Sequence[Any]) -> Any:
            function, given, named = fixed or parts(leaves, {})
            if current_tape() is None:
                return function(*given, **named)
            with untraced():
                return function(*given, **named)

        def happen(run: Run, leaves: Sequence[Any]) -> Any:
            found = answer(leaves)
            if form and _form_of(found, is_sized) != form[0]:
                raise LookupError  # Python has acted on another answer
            return found

        form: list[Any] = []
        is_sized = not probing.thread.probe  # or else the answer's own node checks its shape
        name = getattr(g, "__name__", "a call")
        try:
            self._record("ask", happen, packer.leaves)
            if _is_sampling():
                states = generators.states_of(drawn_from)
                found = answer([x.value for x in packer.leaves])
                generators.restore(states)
            else:
                found = self.answers()[self.token.value - 1]
        except Exception:
            give_up(f"`{name}` fails on this call", "Make that call outside it.")
        form.append(_form_of(found, is_sized))
        if generators.is_generator(found):
            if _is_sampling():
                tape.need_real(self.token.node)  # type: ignore[arg-type]
                give_up("it makes a random number generator", "Make it before the loop.")
            self.tokens[id(found)] = self.token
            self.staging.note_made(found)
            return found
        leaves, structure = tree.flatten(found)
        if not _can_be_traced(leaves, structure):
            cause = f"`{name}` gives a new {type(found).__name__} on each call"
            give_up(cause, "Call it outside, and pass its numbers as arguments.")
        return tree.unflatten(structure, [self._answer(*each) for each in enumerate(leaves)])

    def _record(self, name: str, happen: Callable[..., Any], leaves: Sequence[Tracer]) -> None:
        self.staging.note_effect()
        self.are_any = True

        def compute(token: Any, *values: Any) -> Any:
            run, token = thread.run, int(token)
            if token == len(run.answers) and not _is_sampling():
                run.answers.append(happen(run, values))
            return np.int64(token + 1)

        token = self._node(name, compute, [self.token, *leaves])
        Attribute(self, "token").set(token, self.staging)

    def _answer(self, position: int, example: Any) -> Tracer:
        def compute(token: Any) -> Any:
            if _is_sampling():
                return example
            found = thread.run.answers[int(token) - 1]
            return found if tree.is_leaf(found) else tree.flatten(found)[0][position]

        return self._node("answer", compute, [self.token])

    def _node(self, name: str, compute: Callable[..., Any], inputs: Sequence[Any]) -> Tracer:
        tape, values = self.staging.tape, [x.value for x in inputs]
        op, out = ops.Opaque(name, compute, register=False), compute(*values)
        out = out.copy() if isinstance(out, np.ndarray) else out
        node = tape.record(op, tuple([x.node for x in inputs]), NO_PARAMS, values, out)
        if tape.has_guessed:
            tape.varying[node] = VARIES | GIVEN
        return Tracer(tape, node, out)


def _surroundings() -> tuple[Any, ...]:
    shows = getattr(warnings, "_showwarnmsg_impl", None), sys.stdout, sys.stderr
    return np.get_printoptions(), list(warnings.filters), shows


def length_now(items: list[Any]) -> int:
    return len(items) + thread.run.appended[id(items)]


def _is_sampling() -> bool:
    tape = current_tape()
    return tape is not None and bool(tape.speculation or tape.has_guessed)


def _form_of(answer: Any, is_sized: bool = True) -> Any:
    if type(answer) is float:
        return float
    if tree.is_leaf(answer):
        fits = type(answer) is not int or abs(answer) < 2**63
        return type(answer), is_sized and shape_of(answer), dtype_of(answer), fits
    if generators.is_generator(answer):
        return type(answer)
    leaves, structure = tree.flatten(answer)
    parts = [(path, x and value_key(x.value)) for path, x in tree.paths(structure)]
    return parts, list(map(_form_of, leaves))


def _can_be_traced(leaves: Sequence[Any], structure: tree.Structure) -> bool:
    statics = [x.value for _, x in tree.paths(structure) if x is not None]
    is_plain = all(isinstance(x, (str, bytes, bool, np.bool_, type(None))) for x in statics)
    return is_plain and all(
        dtype_of(x).kind in NUMERIC and (type(x) is np.ndarray or np.isscalar(x))
        and (type(x) is not int or abs(x) < 2**63)
        for x in leaves
    )  # fmt: skip


def _as_the_users_line() -> Callable[..., Any]:
    """A function that makes a call as if from the line that is running, which logs will name."""
    frame, code = user_frame(), _CALL
    if frame is None:
        return FunctionType(code, {})
    place = locate((frame.f_code, frame.f_lasti))
    assert place is not None
    names = {"co_filename": place.filename, "co_name": frame.f_code.co_name}
    return FunctionType(code.replace(co_firstlineno=place.lineno, **names), frame.f_globals)  # type: ignore[arg-type]


_CALL = (lambda g, args, kwargs: g(*args, **kwargs)).__code__
