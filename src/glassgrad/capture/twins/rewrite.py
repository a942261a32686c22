"""Turns a function's syntax tree into its twin's.

    g(x)          route(g)(x)
    a * b         mul(a, b)                  and so for the other operators
    y = a * b     y = fresh(mul(a, b))       and then: if listeners: bind("y", y)
    a.name        attributes(a).name
    a[i]          items(a)[i]
    for v in a    for v in each(a)

The new names are those of `hooks`. That module is planted in the twin as a constant, so the twin
needs no global of its own. Every new node takes the place in the source of the one it stands for.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, TypeVar

from glassgrad.capture.twins.source import Definition

N = TypeVar("N", bound=ast.AST)

#: Stands for the hooks until the twin is compiled, since a syntax tree can hold only literals.
PLACEHOLDER = "<glassgrad's hooks>"


def rewrite(definition: Definition) -> None:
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


class _Rewriter(ast.NodeTransformer):
    def _all(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block = ast.Module(statements, [])
        self.generic_visit(block)
        return block.body

    # Definitions. Annotations, patterns and the statements of a class body are left as they are.

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        node.body = self._all(node.body)
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.body = self.visit(node.body)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                self.visit(statement)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard = node.guard and self.visit(node.guard)
        node.body = self._all(node.body)
        return node

    # Assignments

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        reports = _announce(node.targets, node)
        self.generic_visit(node)
        return [node, *reports]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [node]
        return self.visit_Assign(_at(node, ast.Assign([node.target], node.value)))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        reports = _announce([node.target], node)
        self.generic_visit(node)
        return [node, *reports]

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        name = _at(node, ast.Constant(node.target.id))
        node.value = _call("bind", node, name, self.visit(node.value))
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        reports = _announce([node.target], node.target)
        self.generic_visit(node)
        node.body[:0] = reports
        return node

    # Expressions

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        self.generic_visit(node)
        if isinstance(function, ast.Attribute) and function.end_lineno != node.lineno:
            # A call in a chain of methods is on the line of its method's name.
            node.lineno = function.end_lineno or node.lineno
            node.col_offset = max((function.end_col_offset or 0) - len(function.attr), 0)
        node.func = _call("route", node, node.func)
        return node
