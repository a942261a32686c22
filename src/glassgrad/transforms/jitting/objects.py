"""Questions about Python objects that can be answered without running the user's code."""

from __future__ import annotations

import contextvars
import functools
import keyword
import os
import sys
import threading
import types
import weakref
from collections.abc import Mapping
from typing import Any

from glassgrad.transforms.jitting.authors import Author, author_of

#: Stands for a value that is absent, or that only running code would tell.
UNKNOWN: Any = object()

_PLAIN_MEMBERS = (types.FunctionType, staticmethod, classmethod, types.MemberDescriptorType)


class Inert:
    """Marks bookkeeping of ours that no result depends on, so the search does not enter it."""

    __slots__ = ()


def cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNKNOWN


def imported_modules(namespace: dict[str, Any], name: str) -> tuple[types.ModuleType, ...]:
    """The modules that an `import` inside a function may mean."""
    relative = f"{namespace.get('__package__')}.{name}".rstrip(".")
    candidates = (name, name.partition(".")[0], relative)
    return tuple(sys.modules[module] for module in candidates if module in sys.modules)


def wrapped_values(value: Any) -> tuple[Any, ...]:
    """What one of Python's own wrappers holds. Empty for anything else."""
    if isinstance(value, (functools.partial, functools.partialmethod)):
        return value.func, value.args, *value.keywords.values()
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, (types.BuiltinMethodType, types.MethodWrapperType)):
        return (None if isinstance(value.__self__, types.ModuleType) else value.__self__,)
    if isinstance(value, functools._lru_cache_wrapper):
        return (value.__wrapped__,)
    if value is os.environ:
        return (vars(value)["_data"],)  # Reading it as a mapping would decode every entry.
    if isinstance(value, weakref.ref):
        return (value(),)
    if isinstance(value, contextvars.ContextVar):
        return (value.get(None),)
    return ()


def classes_of(owner: Any) -> tuple[type, ...]:
    return owner.__mro__ if isinstance(owner, type) else type(owner).__mro__


def class_member(owner: Any, name: str) -> Any:
    return next((vars(each)[name] for each in classes_of(owner) if name in vars(each)), UNKNOWN)


def stored_names(owner: Any) -> Any:
    """The instance's dictionary, without asking its `__getattr__` for one."""
    return vars(owner) if type(owner).__dictoffset__ or isinstance(owner, threading.local) else ()


def is_spelled_plainly(name: str) -> bool:
    """Whether `x.name` is valid Python that reads exactly this name."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def is_plain_member(member: Any) -> bool:
    """Whether looking it up runs none of the user's code, and gives the same each time."""
    if member is UNKNOWN:
        return False
    is_descriptor = hasattr(type(member), "__get__")
    return not is_descriptor or isinstance(member, _PLAIN_MEMBERS) or is_field(member)


def is_field(member: Any) -> bool:
    """Whether this is how a named tuple reaches one of its items."""
    return type(member).__name__ == "_tuplegetter"


def is_frozen(owner: Any) -> bool:
    settings = getattr(type(owner), "__dataclass_params__", None)
    return settings is not None and settings.frozen


def is_mapping(value: Any) -> bool:
    """A dict, or one of Python's own stand-ins for one, whose items are cheap to read."""
    return isinstance(value, dict) or (
        isinstance(value, Mapping) and author_of(type(value).__getitem__)[0] is Author.PYTHON
    )


def is_namespace(value: Any) -> bool:
    return isinstance(value, types.SimpleNamespace) or type(value).__name__ == "Namespace"


def is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.DataFrame, pandas.Series))


def has_column(value: Any, name: Any) -> bool:
    return is_table(value) and value.ndim == 2 and name in value.columns
