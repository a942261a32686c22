"""Tells what kind of call into a library a twin is making. `calls` acts on that."""

from __future__ import annotations

import dis
import inspect
import io
import itertools
import json
import logging
import pickle
import pprint
import warnings
from types import FunctionType, ModuleType
from typing import Any

from glassgrad.core.authors import LIBRARIES, PYTHON, is_users, module_of, package_of
from glassgrad.core.dispatch import solver_for
from glassgrad.core.transformed import Transformed
from glassgrad.surface.python.callables import ids, name_of
from glassgrad.twins.blocks.state import give_up
from glassgrad.twins.calls import routing
from glassgrad.twins.outside.watching import NOW, system_call
from glassgrad.twins.outside.world import World

#: Each with its level, which `log` takes as an argument.
LOGS = {x: getattr(logging, x.replace("exception", "error").upper(), None) for x in routing.LOGS}
_HAVE_SETTINGS = {"logging", "sys", "decimal", "_decimal", "gc", "atexit", "locale", "calendar"}
_SWITCHES = {"disable", "enable", "register", "basicConfig"}
_WRITES = {"write", "writelines", "flush", "writerow", "writerows"}


_SHOWS = ids(warnings.warn, pprint.pprint, pprint.pp)


_SAVES = ids(*routing.SAVE)


_DUMPS = ids(json.dump, pickle.dump)


def ignores_warnings() -> bool:
    filters: Any = warnings.filters
    return filters[:1] == [("ignore", None, Warning, None, 0)]


def tells_the_time(g: Any, name: str, args: Any) -> bool:
    """Compiled libraries read the clock where no profile hook sees it."""
    if package_of(g) not in ("numpy", "pandas"):
        return False
    return name in NOW or any(type(x) is str and x in NOW for x in args[:1])


def asks_about_the_process(g: Any, name: str, args: Any, kwargs: Any) -> bool:
    """Such as `os.getpid()` and `threading.current_thread()`."""
    is_function = type(g) is FunctionType or isinstance(getattr(g, "__self__", 0), ModuleType)
    is_question = is_function and name.startswith(("get", "current_")) and not (args or kwargs)
    is_known = package_of(g) == PYTHON and module_of(g) not in ("getpass", "time")
    return is_question and is_known and not system_call(g)[0]


def changes_settings(g: Any, name: str) -> bool:
    """Such as `sklearn.set_config`. One that gives something back is made for a `with`."""
    if name in ("cache_clear", "seterrcall"):
        return True
    if package_of(g) == PYTHON:
        is_setter = name.startswith(("set", "add", "remove")) or name in _SWITCHES
        return is_setter and module_of(g) in _HAVE_SETTINGS
    is_setter = type(g) is FunctionType and name.startswith(("set_", "reset_", "seterr"))
    if not is_setter or package_of(g) not in LIBRARIES - {"numpy", "glassgrad"}:
        return False
    steps = list(dis.get_instructions(function := inspect.unwrap(g)))
    given = [x for x, y in itertools.pairwise(steps) if y.opname == "RETURN_VALUE"]
    gives_nothing = all(x.opname == "LOAD_CONST" for x in given)
    return name == "seterr" or (gives_nothing and not inspect.isgeneratorfunction(function))


def is_overridden(g: Any) -> bool:
    return type(getattr(g, "__func__", None)) is FunctionType and type(g.__self__) is not dict


def only_holds(g: Any) -> bool:
    """A class whose instances just keep what they are given."""
    return isinstance(g, type) and issubclass(g, (tuple, BaseException)) and g is not tuple


def is_effect(g: Any, owner: Any, name: str, args: Any, kwargs: Any, world: World) -> bool:
    if id(g) in _SHOWS or (name in LOGS and module_of(g) == "logging"):
        return True
    if g is print:
        return kwargs.get("file") is None or world.reads.is_outside(kwargs["file"])
    if id(g) in _SAVES:
        is_effect = not isinstance(args[0] if args else None, io.IOBase)
    elif name in _WRITES or id(g) in _DUMPS:
        stream = args[1] if id(g) in _DUMPS and len(args) > 1 else owner
        is_stream = isinstance(stream, io.IOBase) or hasattr(stream, "writerow")
        is_effect = (is_stream or hasattr(stream, "isatty")) and world.reads.is_outside(stream)
    else:
        return False
    world.has_written_file |= is_effect
    if is_effect and isinstance(owner, io.IOBase):  # The function may catch what a write raises.
        if owner.closed:
            give_up("it writes to a closed file", "")
        world.reads.again(world.reads.label(owner), getattr, (owner, "closed"), False)
    return is_effect


def reports_progress(g: Any, kwargs: Any) -> bool:
    """Whether one of SciPy's solvers will print. In a root finder, `disp` means to raise."""
    if package_of(g) != "scipy" or not solver_for(g):
        return False
    does_by_default = name_of(g) in ("fmin", "fmin_powell", "fmin_bfgs", "fmin_cg", "fmin_ncg")
    asked = name_of(g).startswith("fmin") and kwargs.get("disp", does_by_default)
    return bool(asked or kwargs.get("verbose") or (kwargs.get("options") or {}).get("disp"))


def is_transformation(g: Any) -> bool:
    """Ours or a library's. It will call the user's function as a twin."""
    if type(g) is not FunctionType or is_users(g):
        return False
    if solver := solver_for(g):
        return not getattr(solver, "draws", False)
    module = g.__globals__["__name__"]
    module = g.__module__ if module == Transformed.__module__ else module
    if module.startswith("glassgrad"):
        part = module.partition(".")[2].partition(".")[0]
        is_ours = part in ("transforms", "staging", "fitting", "tree")
        is_ours |= module == "glassgrad.nn.modes"
        return is_ours and not module.endswith("custom_vjp")
    return routing.leads_to_user(g)
