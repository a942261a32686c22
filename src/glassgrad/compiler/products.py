"""Rewrites that put a matrix product into the form in which it runs fastest."""

from __future__ import annotations

from glassgrad.compiler import windows
from glassgrad.compiler.algebra import elementwise
from glassgrad.compiler.terms import Term, Terms

#: A sum is split if it is this many times as long as the result's sides, and has this much work.
LONG_SUM, WORTH_SPLITTING = 16, 500_000
MOST_PIECES = 16
#: Shorter rows than this leave most of a vector idle.
FULL_ROW = 16


def product(terms: Terms, a: Term, b: Term) -> Term:
    """Two matrices, or two stacks of as many matrices."""
    a, b = _select_then_transpose(terms, a), _select_then_transpose(terms, b)
    (*stack, m, k), n = a.shape, b.shape[-1]
    pieces = 1 if stack else _pieces(m, n, k)
    if pieces == 1:
        whole = terms.make("product", (a, b), None, (*stack, m, n), a.dtype)
        terms.near_product.add(whole)
        return whole
    a = terms.reshape(a, (m, pieces, k // pieces))
    a = terms.view(a, windows.transposing(a.shape, (1, 0, 2)), (pieces, m, k // pieces))
    b = terms.reshape(b, (pieces, k // pieces, n))
    partial = terms.make("product", (a, b), None, (pieces, m, n), a.dtype)
    return terms.make("reduce", (partial,), ("add", (0,)), (m, n), a.dtype)


def _pieces(m: int, n: int, k: int) -> int:
    """A weight's gradient over many samples has too small a result to share among threads.

    So the samples are shared out instead, as they were in the kernels that made the operands.
    """
    if k < LONG_SUM * max(m, n) or m * n * k < WORTH_SPLITTING:
        return 1
    most = min(MOST_PIECES, k // max(m, n, 64))
    return next(count for count in range(most, 0, -1) if k % count == 0)


def _select_then_transpose(terms: Terms, x: Term) -> Term:
    """`where(mask, w.T, 0)`, the operand of a masked derivative, as `where(mask.T, w, 0).T`.

    A product reads a transpose for free, but storing one takes many times as long as a copy.
    """
    if x.op != "where" or (source := x.inputs[1]).op != "view":
        return x
    down, across = source.detail.in_memory(source.inputs[0].shape)[1][-2:]
    if down != 1 or across in (0, 1) or x.shape[-2] < min(FULL_ROW, x.shape[-1]):
        return x
    *stack, rows, columns = range(len(x.shape))
    swap = windows.transposing(x.shape, (*stack, columns, rows))
    shape = (*x.shape[:-2], x.shape[-1], x.shape[-2])
    inputs = [terms.view(each, swap, shape) if each.shape else each for each in x.inputs]
    return terms.view(elementwise(terms, "where", x.dtype, *inputs), swap, x.shape)
