"""Turns a function's syntax tree into its twin's.

    g(x)          route(g)(x)
    a * b         mul(a, b)                  and so for the other operators
    y = a * b     y = fresh(mul(a, b))       and then: if listeners: bind("y", y)
    a.name        attributes(a, "name").name
    a[i]          item(a, i)
    a[i] = v      item_target(a)[i] = v      and so for `a.name = v`
    for v in a    for v in each(a)           and so for `*a` and `u, v = a`
    try: ...      try: with catching: ...

The new names are those of `hooks`. That module is planted in the twin as a constant, so the twin
needs no global of its own. Every new node takes the place in the source of the one it stands for.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from typing import Any, TypeVar

from glassgrad.capture.twins.source import Definition

N = TypeVar("N", bound=ast.AST)

#: Stands for the hooks until the twin is compiled, since a syntax tree can hold only literals.
PLACEHOLDER = "<glassgrad's hooks>"

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip


def rewrite(definition: Definition) -> None:
    # The twin gets the live defaults. A lambda among these could be mistaken for the definition.
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    _Rewriter().visit(definition)


def _at(place: ast.AST, node: N) -> N:
    return ast.copy_location(node, place)


def _hook(name: str, place: Any) -> ast.expr:
    # It has no extent, because Python puts a method call on the line where the method's name ends.
    line, column = place.lineno, place.col_offset
    point = {"lineno": line, "end_lineno": line, "col_offset": column, "end_col_offset": column}
    return ast.Attribute(ast.Constant(PLACEHOLDER, **point), name, ast.Load(), **point)


def _call(name: str, place: ast.AST, *args: ast.expr) -> ast.expr:
    return _at(place, ast.Call(_hook(name, place), list(args), []))


def _is_literal(node: ast.AST | None) -> bool:
    if isinstance(node, (ast.UnaryOp, ast.BinOp, ast.Slice, ast.Tuple)):
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return all(map(_is_literal, parts))
    return isinstance(node, ast.Constant)


def _is_numpy(node: ast.expr) -> bool:
    """As in `np.exp`. Going by the name only saves time: the call is routed all the same."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id in ("np", "numpy", "math")


def _assigned(target: ast.expr) -> Iterator[ast.expr]:
    """The names, plain or dotted, that an assignment to `target` binds or writes into."""
    if isinstance(target, (ast.Tuple, ast.List)):
        for part in target.elts:
            yield from _assigned(part)
    elif isinstance(target, (ast.Starred, ast.Subscript)):
        yield from _assigned(target.value)
    else:
        root = target
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id.isidentifier():  # pytest's own names are not
            yield target


def _load(name: Any) -> ast.expr:
    if isinstance(name, ast.Name):
        return _at(name, ast.Name(name.id, ast.Load()))
    return _at(name, ast.Attribute(_load(name.value), name.attr, ast.Load()))


def _spelling(name: Any) -> str:
    return name.id if isinstance(name, ast.Name) else f"{_spelling(name.value)}.{name.attr}"


def _announce(targets: list[ast.expr], place: ast.AST) -> list[ast.stmt]:
    """A statement that reports what `targets` now hold, if anybody is listening."""
    reports: list[ast.stmt] = []
    for name in (name for target in targets for name in _assigned(target)):
        report = _call("bind", place, _at(place, ast.Constant(_spelling(name))), _load(name))
        reports.append(_at(place, ast.Expr(report)))
    return [_at(place, ast.If(_hook("listeners", place), reports, []))] if reports else []


def _kept(value: Any) -> Any:
    """A rewritten value that is about to be stored. It may be a new array, to be filled later."""
    if isinstance(value, ast.IfExp):
        value.body, value.orelse = _kept(value.body), _kept(value.orelse)
    return _call("fresh", value, value) if isinstance(value, ast.Call) else value


def _catching(body: list[ast.stmt], place: ast.stmt) -> list[ast.stmt]:
    return [_at(place, ast.With([ast.withitem(_hook("catching", place))], body))]


class _Temporaries:
    """Variables that no program can spell, which last for one statement."""

    def __init__(self, place: ast.stmt) -> None:
        self.place = place
        self.assignments: list[ast.stmt] = []
        self.names: list[str] = []

    def hold(self, value: ast.expr) -> ast.Name:
        name = f".{self.place.lineno}.{len(self.names)}"
        target = _at(value, ast.Name(name, ast.Store()))
        self.names.append(name)
        self.assignments.append(_at(self.place, ast.Assign([target], value)))
        return _at(value, ast.Name(name, ast.Load()))

    def deletion(self) -> list[ast.stmt]:
        names: list[ast.expr] = [_at(self.place, ast.Name(name, ast.Del())) for name in self.names]
        return [_at(self.place, ast.Delete(names))] if names else []


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.outer_variables: set[str] = set()  # declared global or nonlocal

    def _all(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block = ast.Module(statements, [])
        self.generic_visit(block)
        return block.body

    # Definitions. Annotations and decorators are left as they are.

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self.visit(node.args)
        node.body = _Rewriter()._all(node.body)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                self.visit(statement)
            elif isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
                statement.value = self.visit(statement.value)
        return node

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        self.outer_variables.update(node.names)
        return node

    visit_Nonlocal = visit_Global

    # Assignments

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        reports = _announce(node.targets, node)
        for name in (name for target in node.targets for name in _assigned(target)):
            if isinstance(name, ast.Name) and name.id in self.outer_variables:
                nothing = ast.arguments([], [], None, [], [], None, [])
                reader = _at(node, ast.Lambda(nothing, _load(name)))
                reports.append(_at(node, ast.Expr(_call("note_variable", node, reader))))
        self.generic_visit(node)
        node.value = _kept(node.value)
        unpacks = all(isinstance(target, (ast.Tuple, ast.List)) for target in node.targets)
        if unpacks and not isinstance(node.value, ast.Tuple):
            node.value = _call("each", node.value, node.value)
        return [node, *reports]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [node]
        return self.visit_Assign(_at(node, ast.Assign([node.target], node.value)))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        reports, target = _announce([node.target], node), node.target
        temporaries = _Temporaries(node)  # `a[i] += v` evaluates a and i once
        if not isinstance(target, ast.Name):
            target.value = temporaries.hold(self.visit(target.value))
        if isinstance(target, ast.Subscript):
            target.slice = temporaries.hold(self.visit(target.slice))
        current = copy.copy(target)
        current.ctx = ast.Load()
        name = f"i{_OPERATORS[type(node.op)]}"
        result = _call(name, node, self.visit(current), self.visit(node.value))
        store = _at(node, ast.Assign([self.visit(target)], _kept(result)))
        return [*temporaries.assignments, store, *temporaries.deletion(), *reports]

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        name = _at(node, ast.Constant(node.target.id))
        node.value = _call("bind", node, name, _kept(self.visit(node.value)))
        return node

    # Control flow

    def visit_For(self, node: ast.For) -> ast.AST:
        reports = _announce([node.target], node.target)
        self.generic_visit(node)
        node.iter = _call("each", node.iter, node.iter)
        node.body[:0] = reports
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _call("each", node.iter, node.iter)
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        if node.handlers:
            node.body = _catching(node.body, node)
        return node

    def visit_With(self, node: ast.With) -> ast.AST:
        catches = any("suppress(" in ast.unparse(item.context_expr) for item in node.items)
        self.generic_visit(node)
        if catches:
            node.body = _catching(node.body, node)
        return node

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        temporaries = _Temporaries(node)  # a pattern names its class, and cannot compute it
        node.subject = self.visit(node.subject)
        for case in node.cases:
            for pattern in ast.walk(case.pattern):
                if isinstance(pattern, ast.MatchClass):
                    pattern.cls = temporaries.hold(_call("pattern_class", pattern, pattern.cls))
            case.guard = case.guard and self.visit(case.guard)
            case.body = self._all(case.body)
        return [*temporaries.assignments, node]

    # Expressions

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        self.generic_visit(node)
        if isinstance(function, ast.Attribute) and function.end_lineno != node.lineno:
            # A call in a chain of methods is on the line of its method's name.
            node.lineno = function.end_lineno or node.lineno
            node.col_offset = max((function.end_col_offset or 0) - len(function.attr), 0)
        if not _is_numpy(function):
            node.args = list(map(_kept, node.args))
            for keyword in node.keywords:
                keyword.value = _kept(keyword.value)
        node.func = _call("route", node, node.func)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if _is_literal(node):
            return node
        return _call(_OPERATORS[type(node.op)], node, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if _is_literal(node) or isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _call(_OPERATORS[type(node.op)], node, self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.ops[0]))
        if name is None or len(node.ops) > 1:
            return node
        return _call(name, node, node.left, node.comparators[0])

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if _is_numpy(node) and isinstance(node.ctx, ast.Load):
            return node
        node.value = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            node.value = _call("attributes", node, node.value, _at(node, ast.Constant(node.attr)))
        elif isinstance(node.ctx, ast.Store):
            node.value = _call("attribute_target", node, node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _call("item", node, node.value, node.slice)
        if isinstance(node.ctx, ast.Store):
            node.value = _call("item_target", node, node.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _call("each", node, node.value)
        return node

    def visit_List(self, node: ast.List | ast.Tuple) -> ast.AST:
        self.generic_visit(node)
        node.elts = list(map(_kept, node.elts))
        return node

    visit_Tuple = visit_List

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        node.values = list(map(_kept, node.values))
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        node.elt = _kept(node.elt)
        return node

    visit_GeneratorExp = visit_ListComp

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        self.generic_visit(node)
        node.value = _kept(node.value)
        return node
