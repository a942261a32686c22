"""Finds, in a function's bytecode, the paths that it reads, such as `self.cfg["lr"]`."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple


class Step(NamedTuple):
    is_attribute: bool  # or else a constant key
    key: Any

    def __str__(self) -> str:
        return f".{self.key}" if self.is_attribute else f"[{self.key!r}]"


class Path(NamedTuple):
    #: "self" is the function's first parameter. "other" is any value that the code computed.
    #: "optional" is such a value too, where the attribute may be absent, as in `hasattr(x, "a")`.
    root: Literal["global", "cell", "self", "import", "other", "optional"]
    name: str
    steps: tuple[Step, ...]
    #: The code only assigns to part of the value, as in `self.calls += 1` or `seen[key] = x`.
    is_written: bool = False


class _Instruction(NamedTuple):
    name: str
    argument: Any
    is_jump_target: bool
    span: dis.Positions | None


_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME"}
_VARIABLES = {"LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
# Newer Pythons have several spellings of these.
_SPELLINGS = {
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}


@functools.lru_cache(maxsize=4096)
def paths_read(code: CodeType) -> tuple[Path, ...]:
    """The paths in `code` and in the lambdas, comprehensions and functions nested in it."""
    roots = dict.fromkeys(code.co_freevars, "cell")
    if code.co_argcount:
        roots[code.co_varnames[0]] = "self"
    return tuple(dict.fromkeys(_paths(code, roots)))


def _paths(code: CodeType, roots: dict[str, Any]) -> Iterator[Path]:
    instructions = list(_instructions(code))
    stores = [i for i in instructions if i.name.startswith("STORE_")]
    # In `calls += 1` the load has the same place in the source as the store.
    counters = {i.span for i in stores if i.span and i.span.col_offset is not None}
    assigned = {i.argument for i in stores if i.name in ("STORE_FAST", "STORE_DEREF")}
    position = 0
    while position < len(instructions):
        start = instructions[position]
        root = _root(start, code, roots)
        first = start.name in _ATTRIBUTES
        steps, end = _steps(instructions, position + 1)
        if first:
            steps = (Step(True, start.argument), *steps)
        is_counter = root in ("global", "cell") and not steps and start.span in counters
        is_counter |= first and instructions[position - 1].name == "COPY"  # `x.calls += 1`
        if root is None or is_counter:
            position += 1
            continue
        if start.argument in ("getattr", "hasattr") and (name := _literal_name(instructions, end)):
            yield Path("optional", "", (Step(True, name),))
            position += 1
            continue
        if root == "self" and start.argument in assigned:
            yield Path("other", "", steps)  # The name may stand for something else by now.
        yield Path(root, "" if first else start.argument, steps, _is_written(instructions, end))
        position = end
    yield from _implicit_paths(code, roots, instructions)
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _paths(nested, {n: roots[n] for n in nested.co_freevars if n in roots})


def _root(start: _Instruction, code: CodeType, roots: dict[str, Any]) -> Any:
    if start.name in _GLOBALS:
        return "global"
    if start.name in _ATTRIBUTES:
        return "other"
    if start.name in _VARIABLES:
        # This only hands the cell to a nested function, whose own reads are found later.
        is_closure = start.name == "LOAD_FAST" and start.argument in (
            code.co_cellvars + code.co_freevars
        )
        return None if is_closure else roots.get(start.argument)
    return None


def _implicit_paths(
    code: CodeType, roots: dict[str, Any], instructions: list[_Instruction]
) -> Iterator[Path]:
    """Reads that no load instruction shows."""
    if "super" in code.co_names and "self" in roots.values():
        yield Path("self", "self", ())
    if "globals" in code.co_names:
        yield from (Path("global", name, ()) for name in code.co_consts if isinstance(name, str))
    for instruction in instructions:
        if instruction.name == "IMPORT_NAME":
            yield Path("import", instruction.argument, ())
        elif instruction.name == "MATCH_CLASS":
            yield Path("global", "getattr", ())


def _steps(instructions: list[_Instruction], position: int) -> tuple[tuple[Step, ...], int]:
    """The steps that start at `position`, and the position after them."""
    steps = []
    while True:
        match _straight_run(instructions, position, 2):
            case [("LOAD_ATTR" | "LOAD_METHOD", name, *_), *_]:
                steps.append(Step(True, name))
                position += 1
            case [("LOAD_CONST", key, *_), ("BINARY_SUBSCR", *_)] if type(key) in (str, int):
                steps.append(Step(False, key))
                position += 2
            case _:
                return tuple(steps), position


def _literal_name(instructions: list[_Instruction], position: int) -> str | None:
    """The name in a call such as `getattr(self.cfg, "lr", 0)`, whose arguments start here."""
    if instructions[position].name not in _GLOBALS | _VARIABLES:
        return None
    _, position = _steps(instructions, position + 1)
    match _straight_run(instructions, position, 3):
        case [("LOAD_CONST", str(name), *_), ("PRECALL" | "CALL", *_), *_]:
            return name
        case [("LOAD_CONST", str(name), *_), ("LOAD_CONST", *_), ("PRECALL" | "CALL", *_)]:
            return name
    return None


def _is_written(instructions: list[_Instruction], position: int) -> bool:
    names = [instruction.name for instruction in _straight_run(instructions, position, 3)]
    match names:
        case ["STORE_ATTR" | "DELETE_ATTR", *_] | ["COPY", "LOAD_ATTR", *_]:
            return True
        case [key, *rest] if key == "LOAD_CONST" or key == "LOAD_FAST":
            return rest[:1] in (["STORE_SUBSCR"], ["DELETE_SUBSCR"]) or rest == ["COPY", "COPY"]
    return False


def _straight_run(instructions: list[_Instruction], start: int, most: int) -> list[_Instruction]:
    """Stops at a jump's target: in `(a if c else b).x`, the `.x` does not belong to `b` alone."""
    run = []
    for instruction in instructions[start : start + most]:
        if instruction.is_jump_target:
            break
        run.append(instruction)
    return run


def _instructions(code: CodeType) -> Iterator[_Instruction]:
    is_target = False
    for i in dis.get_instructions(code):
        is_target |= i.is_jump_target
        if i.opname == "EXTENDED_ARG":
            continue
        if i.opname in _PAIRS:
            first, second = _PAIRS[i.opname]
            yield _Instruction(first, i.argval[0], is_target, None)
            yield _Instruction(second, i.argval[1], False, None)
        else:
            name = "BINARY_SUBSCR" if i.argrepr == "[]" else _SPELLINGS.get(i.opname, i.opname)
            yield _Instruction(name, i.argval, is_target, i.positions)
        is_target = False
