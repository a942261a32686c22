"""A call from a twin into code without hooks, and what that means for later calls.

print, logging, appending to a list from outside    an effect, which happens after each run
a draw, the clock, a file                           an ask, which each run makes again
anything else                                       its result holds while all that it could
                                                    reach stays the same
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import io
import itertools
import json
import logging
import operator
import os
import pprint
import random
import sys
import time
import warnings
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType, GeneratorType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from glassgrad.core.authors import PYTHON, TOOLS, is_users, module_of, package_of
from glassgrad.surface.optional import is_table
from glassgrad.surface.python.callables import Call, ids, name_of
from glassgrad.tracing import Tracer, current_tape, is_active, is_traced, traced
from glassgrad.tracing.handles import any_tracer
from glassgrad.twins import parsing
from glassgrad.twins.blocks import purity, records
from glassgrad.twins.blocks.places import Item
from glassgrad.twins.blocks.records import is_numbers
from glassgrad.twins.blocks.state import Rehearse, give_up
from glassgrad.twins.calls.draws import shuffle
from glassgrad.twins.calls.routing import MAKE_TEXT
from glassgrad.twins.outside import generators, kinds, routines
from glassgrad.twins.outside.checks import LARGE, Check
from glassgrad.twins.outside.packing import Packer
from glassgrad.twins.outside.reads import CONTAINERS, FIXED
from glassgrad.twins.outside.settings import has_settings
from glassgrad.twins.outside.text import Text
from glassgrad.twins.outside.walking import Walk
from glassgrad.twins.outside.watching import Watch, system_call
from glassgrad.twins.outside.world import World

_ASKS_LEVEL = {"isEnabledFor", "getEffectiveLevel", "hasHandlers"}
#: Methods of containers that give nothing back.
_WAITS = purity.CHANGES - {"pop", "popleft", "popitem", "setdefault"}
_CANNOT_WAIT = ids(np.set_printoptions, contextlib.redirect_stdout, os.putenv)
_DESCRIBES = ids(str, repr, ascii, format, json.dumps, pprint.pformat, *MAKE_TEXT)
_READS_NOTHING = ids(
    isinstance, issubclass, type, id, callable, slice, functools.partial, SimpleNamespace, np.shape,
    np.ndim, np.size, np.isscalar, np.iterable, np.zeros_like, np.ones_like, np.empty_like,
    np.result_type, dataclasses.is_dataclass, dataclasses.fields, np.errstate,
)  # fmt: skip
_MOVES_ITEMS = ids(
    list, tuple, dict, zip, enumerate, reversed, iter, next, map, filter, itertools.chain,
    itertools.product, itertools.pairwise, itertools.islice, itertools.combinations,
)  # fmt: skip
_GIVES_OUTSIDE = ids(logging.getLogger, importlib.import_module, __import__)
#: These run the functions that they are given as twins.
_FOLLOWS = ids(sum, min, max, any, all, abs, float, functools.reduce, dataclasses.replace)
_MAKERS = {"default_rng", "RandomState", "Random"}
_FILES = {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "tofile", "dump"}
_VIEWS = frozenset(
    "reshape ravel transpose view squeeze swapaxes moveaxis asarray asanyarray ascontiguousarray "  # noqa: SIM905
    "atleast_1d atleast_2d expand_dims broadcast_to flip diagonal sliding_window_view".split()
)


def call(g: Any, run: Call, args: Any, kwargs: Any, world: World) -> Any:
    """`run(*args, **kwargs)` is how g is called while tracing."""
    owner, name, staging = getattr(g, "__self__", None), name_of(g), world.staging
    if name in kinds.LOGS and module_of(g) == "logging" and _is_disabled(g, name, args, world):
        return None
    if name in _ASKS_LEVEL and module_of(g) == "logging" and not any_tracer(args) and not kwargs:
        label, answer = f"the level of the logger {g.__self__.name!r}", g(*args)
        world.reads.add((g, args), Check(label, "{0}(*{1}) == {2}", (g, args, answer)))
        return answer
    if kinds.is_effect(g, owner, name, args, kwargs, world):
        if not (g is warnings.warn and kinds.ignores_warnings()):
            world.events.check_surroundings(name)
            if name == "exception" or kwargs.get("exc_info") is True:
                kwargs = kwargs | {"exc_info": sys.exception() or True}
            world.events.effect(g, args, kwargs, is_shown=True)
        return None
    if hasattr(g, "cache_info") and world.reads.is_outside(g) and not (kwargs or any_tracer(args)):
        answer = reading(g, run, args, kwargs, world)
        world.reads.again(name, g, args, answer)
        return answer
    if is_table(owner) and (kwargs.get("inplace") or name in ("insert", "pop", "update")):
        staging.note_change(owner)
    if isinstance(owner, CONTAINERS) and package_of(g) == PYTHON and not kinds.is_overridden(g):
        return _on_container(g, run, args, kwargs, world)
    is_text_method = type(owner) is str or getattr(g, "__objclass__", None) is str
    if id(g) in _DESCRIBES or is_text_method:
        args = tuple([list(x) if isinstance(x, Iterator) else x for x in args])
        if (text := described(g, args, kwargs, world)) is not None:
            return text
    cannot_wait = id(g) in _CANNOT_WAIT or (g is np.seterr and staging.tape.speculation)
    if routines.has_hidden_state(g):
        give_up(f"it calls `{name}`, whose state cannot be seen", routines.FIX)
    if g is np.get_printoptions:
        _note_print_options(world)
    elif kinds.asks_about_the_process(g, name, args, kwargs):
        world.reads.add((g, ()), Check(f"{name}()", "{0}() == {1}", (g, answer := g())))
        if (again := g()) is answer:  # or else f gets one of its own, which it may change
            world.reads.mark(answer, name)
        return again
    if (
        cannot_wait
        or (g is iter and len(args) == 2)
        or kinds.changes_settings(g, name)
        or kinds.reports_progress(g, kwargs)
        or (package_of(g) in TOOLS and package_of(g) != "_pytest")
    ):
        give_up(f"it calls `{name}`", "Make that call outside it.")
    if g is np.seterr:
        world.error_modes += [before := run(*args, **kwargs), np.geterr()]
        return before
    if generators.is_generator(owner):
        return _draw(g, run, args, kwargs, world)
    is_unseeded = all(x is None for x in (*args, *kwargs.values()))
    if name in _MAKERS and (
        is_unseeded or world.lessons.draws_in_loops or any_tracer((args, kwargs), is_traced)
    ):
        return _ask(g, args, kwargs, world, None)
    if module_of(g) == "datetime":
        world.reads.again("the time zone", getattr, (time, "tzname"), time.tzname)
    if kinds.tells_the_time(g, name, args):
        return _ask(g, args, kwargs, world, world.walk(args, kwargs))
    if g is print:  # into a file of the function's own
        staging.note_change(kwargs["file"])
        return run(*args, **kwargs)
    if system_call(g)[0]:
        Watch().note(g)
        return _ask(g, args, kwargs, world, world.walk(g, args, kwargs))
    if staging.tape.speculation:
        purity.check_call(g, args, kwargs, staging)
    for array in purity.written_by(g, args, kwargs):
        staging.note_change(array)
    if (g is isinstance or g is type) and args:
        world.reads.kind(args[0])
    if id(g) in _READS_NOTHING or kinds.only_holds(g):
        return run(*args, **kwargs)
    if id(g) in _MOVES_ITEMS:
        for x in args:
            if not callable(x):
                world.look(x)
        return run(*args, **kwargs)
    result = reading(g, run, args, kwargs, world)
    if id(g) in _GIVES_OUTSIDE or name == "get_bit_generator":
        world.reads.mark(result, name)
    return result


def computed(get: Call, owner: Any, key: Any, world: World) -> Any:
    """An attribute or an item of a library's object, which may come from its settings."""
    world.settings.roots.append(type(owner))
    with (watch := Watch()):
        value = get(owner, key)
    if watch.has_read_environment:
        _note_environment(world)
    if watch.has_asked:
        give_up(f"`{world.reads.label(owner)}` reads a file or the clock", "Read it outside.")
    return value


def _note_print_options(world: World) -> None:
    options = np.get_printoptions, world.events.print_options
    world.reads.add("printing", Check("np.printoptions", "{0}() == {1}", options))


def _note_environment(world: World) -> None:
    world.reads.mark(os.environ, "os.environ")
    world.walk(os.environ)


def _is_disabled(g: Any, name: str, args: Any, world: World) -> bool:
    """Whether a logger would drop this message, which each call then checks instead."""
    logger = getattr(g, "__self__", logging.root)
    level = args[0] if name == "log" and args else kinds.LOGS[name]
    if type(level) is not int or logger.isEnabledFor(level):
        return False
    if logger is logging.root and type(g) is FunctionType and not logger.handlers:
        if world.staging.tape.speculation:
            return False
        logging.basicConfig()  # as `logging.debug` would
    label = f"the level of the logger {logger.name!r}"
    world.reads.add((id(logger), level), Check(label, "not {0}({1})", (logger.isEnabledFor, level)))
    return True


def _on_container(g: Any, run: Call, args: Any, kwargs: Any, world: World) -> Any:
    owner, name = g.__self__, g.__name__
    is_outside = world.reads.is_outside(owner)
    if is_outside and name in _WAITS:
        args = tuple([list(x) if isinstance(x, Iterator) else x for x in args])
        world.defer(g, args, kwargs)
        return None
    if is_outside and name == "setdefault" and type(args[0]) is not Tracer:
        key = args[0].now() if type(args[0]) is Text else args[0]
        world.reads.item(owner, key)
        if key not in owner:
            Item(owner, key).note(world.staging)
        return run(key, *args[1:])
    if name in purity.CHANGES:
        world.staging.note_change(owner)
    if name in ("get", "__getitem__") and is_outside and isinstance(args[0], Hashable):
        world.check_readable(owner)
        world.reads.item(owner, args[0])
    elif name in ("index", "count", "sort", "remove"):
        world.walk(owner, args)
    else:
        for x in (owner, *args) if name in ("extend", "update") else (owner,):
            world.look(x)
    return run(*args, **kwargs)


def described(g: Any, args: Any, kwargs: Any, world: World) -> Any:
    """The text that g makes, if it depends on traced values."""
    if all(isinstance(x, FIXED) and not isinstance(x, Tracer) for x in (*args, *kwargs.values())):
        return None
    packer = Packer(world.staging, is_shown=True)
    parts = packer.pack((args, kwargs))
    if not packer.leaves:  # so the text is a constant, made by today's options
        _note_print_options(world)
        return None
    world.walk(packer.outside)
    if np.get_printoptions() != world.events.print_options:
        give_up("it makes text under `np.printoptions`", "Set those outside it.")

    def build(leaves: Any, made: Any) -> Any:
        given, named = parts(leaves, made)
        return g(*given, **named)

    text = Text(build, packer.leaves)
    return text if type(build([x.value for x in packer.leaves], {})) is str else text.now()


# Reading


def reading(g: Any, run: Call, args: Any, kwargs: Any, world: World, follows: bool = False) -> Any:
    """A call whose result should depend only on what it can reach."""
    package, owner, inputs = package_of(g), getattr(g, "__self__", None), list[Tracer]()
    follows = follows or id(g) in _FOLLOWS or kinds.is_transformation(g)

    def as_input(x: Any) -> Any:
        if id(x) in world.handles:
            return world.handles[id(x)]
        if not (is_mixed and x.nbytes > LARGE and is_numbers(x) and world.reads.is_outside(x)):
            return x
        inputs.append(traced(x, world.staging.tape))
        return inputs[-1]

    is_mixed = kinds.is_transformation(g) or any_tracer((args, kwargs), is_traced)
    if is_mixed or world.handles:
        args, kwargs = _with_arrays((args, kwargs), as_input)
    if type(owner) is np.ndarray and (stand_in := as_input(owner)) is not owner:
        g, run, owner = np.dot, getattr(stand_in, g.__name__), None
    args = tuple([_walked(x, world) if _is_own_iterator(x, world) else x for x in args])
    is_numpys = package == "numpy" and not module_of(g).startswith("numpy.random")
    if is_numpys and name_of(g) in _FILES and not (args and isinstance(args[0], io.StringIO)):
        if name_of(g) in ("tofile", "dump"):
            give_up("it writes a file", "Do that outside it, or with `np.save`.")
        return _ask(g, args, kwargs, world, world.walk(args, kwargs))
    if is_numpys and name_of(g) in _VIEWS:
        result = run(*args, **kwargs)
        if not (isinstance(result, np.ndarray) and world.reads.is_outside(result)):
            world.walk(owner, args, kwargs)
        return result
    walk = world.walk(g, args, kwargs, follows=follows)
    if isinstance(owner, (io.StringIO, io.BytesIO)) and world.reads.is_outside(owner):
        give_up(f"it reads from `{world.reads.label(owner)}`", "Do that outside it.")
    is_pythons = purity.is_pure_python(g)
    if not is_pythons and any(x is y for x in (*args, *kwargs.values()) for y in walk.streams):
        give_up(f"`{name_of(g)}` reads or writes an open file", "Do that outside it.")
    is_pure = is_numpys or package == "glassgrad" or is_pythons
    if walk.routines and not (follows or is_pythons):
        if not hasattr(g, "defvjp"):
            label = world.reads.label(walk.routines[0])
            give_up(f"it may call `{label}`, whose state cannot be seen", routines.FIX)
        if not is_mixed:
            return _ask(g, args, kwargs, world, walk)
    if package != "glassgrad" and any(map(has_settings, [*walk.classes, *map(type, args)])):
        is_pure, follows = False, follows and id(g) not in _FOLLOWS
    is_pure &= not (id(g) in _DESCRIBES and any(map(is_table, args)))
    if follows or (is_pure and not walk.has_code and not walk.generators):
        result = run(*args, **kwargs)
    else:
        result = watched_call(g, run, args, kwargs, world, walk)
    if any(x.writes for x in inputs):
        give_up("a library writes to an array from outside it", "Give the library a copy.")
    return result


def _with_arrays(x: Any, change: Callable[[Any], Any], depth: int = 4) -> Any:
    if type(x) is np.ndarray:
        return change(x)
    if not depth or not (type(x) in (tuple, list, dict) or dataclasses.is_dataclass(x)):
        return x
    if (found := records.taken_apart(x, 1000)) is None:
        return x
    new = [_with_arrays(part, change, depth - 1) for part in found[1]]
    if all(map(operator.is_, new, found[1])):
        return x
    records.note_parts(x)
    return found[0].build(new)


def _is_own_iterator(x: Any, world: World) -> bool:
    if not isinstance(x, Iterator) or isinstance(x, (np.flatiter, np.nditer)):
        return False
    return not hasattr(x, "read") and not world.reads.is_outside(x)


def _walked(items: Iterator[Any], world: World) -> Iterator[Any]:
    for item in items:
        if not isinstance(item, FIXED):
            world.walk(item, follows=True)
        yield item


def watched_call(g: Any, run: Call, args: Any, kwargs: Any, world: World, walk: Walk) -> Any:
    is_known = package_of(g) in ("numpy", "scipy", "glassgrad") or purity.is_pure_python(g)
    is_known |= package_of(g) == PYTHON and type(g) is FunctionType and not walk.has_objects
    if world.lessons.is_wary and not (is_known or is_users(g) or hasattr(g, "cache_info")):
        give_up(f"`{name_of(g)}` may change what cannot be put back", "")
    states = generators.states_of([*walk.generators, *generators.global_ones()])
    watch = Watch(module_of(g) if package_of(g) == PYTHON else "", states)
    if type(g) in (FunctionType, MethodType):
        world.settings.roots.append(getattr(g, "__func__", g))
    try:
        with watch:
            result = run(*args, **kwargs)
    except BaseException as error:
        generators.restore(drawn := generators.changed(states))
        if isinstance(error, Exception) and (drawn or watch.has_asked):
            give_up(f"`{name_of(g)}` fails on this call", "Make that call outside it.")
        raise
    finally:
        if watch.has_read_environment:
            _note_environment(world)
    if watch.has_warned:
        world.reads.add(
            "filters",
            Check("warnings.filters", "{0}.filters == {1}", (warnings, world.events.filters)),
        )
    drawn, own = generators.changed(states), [x for x in walk.generators if _is_own(x, world)]
    is_constant = all(any(x is each for x in own) for each, _ in drawn) and not watch.has_asked
    if is_constant and not (drawn and world.staging.tape.speculation):
        is_new = generators.is_generator(result) and all(result is not x for x in walk.generators)
        if is_new and len(own) < len(walk.generators):
            give_up(f"`{name_of(g)}` makes a generator from another", "Make it outside.")
        return _watched_steps(g, result, world, walk) if type(result) is GeneratorType else result
    generators.restore(drawn)
    return _ask(g, args, kwargs, world, walk, [each for each, _ in drawn])


def _watched_steps(g: Any, items: Iterator[Any], world: World, walk: Walk) -> Iterator[Any]:
    """A library's generator function does its work only as its items are taken."""
    own = [x for x in walk.generators if _is_own(x, world)]
    while current_tape() is world.staging.tape:
        states = generators.states_of([*walk.generators, *generators.global_ones()])
        with (watch := Watch(states=states)):
            step = list(itertools.islice(items, 1))
        drawn = [x for x in generators.changed(states) if not any(x[0] is y for y in own)]
        if drawn or watch.has_asked:
            generators.restore(drawn)
            cause = f"the items of `{name_of(g)}` come from a generator, a file or the clock"
            give_up(cause, "Take them outside it, and pass them as arguments.")
        if not step:
            return
        yield step.pop()
    yield from items


# Asking


def _is_own(generator: Any, world: World) -> bool:
    """Whether the function has made it, with a seed that is the same on every call."""
    is_global = any(generator is each for each in generators.global_ones())
    is_global |= isinstance(generator, random.SystemRandom)
    return not (
        is_global or world.reads.is_outside(generator) or id(generator) in world.events.tokens
    )


def _draw(g: Any, run: Call, args: Any, kwargs: Any, world: World) -> Any:
    owner = g.__self__
    if _is_own(owner, world) and not world.staging.is_old(owner):
        world.staging.note_change(owner)
        world.walk(args, kwargs)
        return run(*args, **kwargs)
    if g.__name__ == "shuffle" and args and isinstance(args[0], (Tracer, np.ndarray)):
        return shuffle(g, world.writable(args[0]), *args[1:], **kwargs)
    if g.__name__ in ("spawn", "shuffle") or "out" in kwargs:
        give_up(f"`{g.__name__}` changes what it is given", "Use a draw that gives a new array.")
    if any_tracer((args, kwargs), is_active) and package_of(g) == "numpy":
        return run(*args, **kwargs)  # which scales a standard draw
    return _ask(g, args, kwargs, world, None, [owner])


def _ask(g: Any, args: Any, kwargs: Any, world: World, walk: Any, drawn: Any = ()) -> Any:
    if is_own := any(_is_own(each, world) for each in drawn):
        world.staging.note_effect()
        if not world.lessons.draws_in_loops:
            world.lessons.draws_in_loops = True
            raise Rehearse
    is_used_up = walk and walk.streams
    is_late = world.has_written_file and not drawn and module_of(g) != "time"
    if is_used_up or is_late or is_own or any_tracer((args, kwargs), is_active) or is_users(g):
        cause = (
            f"`{name_of(g)}` reads a file, the clock or a generator in a way that cannot be redone"
        )
        give_up(cause, "Make that call outside it, and pass the result as an argument.")
    return parsing.watched(g, lambda *_: world.events.ask(g, args, kwargs, drawn))(*args)
