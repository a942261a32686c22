"""SciPy's sparse matrices, as constants that multiply traced arrays."""

from __future__ import annotations

import sys
from typing import Any, NoReturn

import numpy as np

from glassgrad import ops
from glassgrad.capture.twins.handles import refuse
from glassgrad.core.errors import trace_error
from glassgrad.core.primitive import Array
from glassgrad.tracing import Tracer, as_array, handle, operand
from glassgrad.tracing.protocols import in_group


def is_sparse(x: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(x))


def refuse_entries() -> NoReturn:
    refuse(
        trace_error(
            "A sparse matrix cannot hold traced values: it can only multiply them, as in `A @ x`.",
            "Scale the product, as in `k * (A @ x)`, or use a dense matrix.",
        )
    )


def operate(name: str, a: Any, b: Any) -> Array:
    """An operator between a sparse matrix and a traced array, in either order."""
    matrix, x = (b, a) if isinstance(a, Tracer) else (a, b)
    is_matrix_class = sys.modules["scipy.sparse"].isspmatrix(matrix)  # whose `*` means `@`
    if x.ndim == 0 or not (name == "matmul" or (name == "mul" and is_matrix_class)):
        refuse_entries()
    return in_group("sparse matmul", _product, (a, b), {})


def _product(a: Any, b: Any) -> Array:
    if not is_sparse(a):
        return np.transpose(_product(b.T, np.transpose(a)))
    x = as_array(b)
    if a.ndim == 1:
        return _product(a.reshape(1, -1), x)[0]
    if x.ndim > 2 or x.shape[0] != a.shape[1]:
        raise ValueError(f"matmul: the shapes {a.shape} and {x.shape} do not fit.")
    entries = a.tocoo()
    terms = operand(entries.data).reshape(-1, *[1] * (x.ndim - 1)) * ops.gather(x, entries.col)
    total = handle(np.zeros((a.shape[0], *x.shape[1:]), terms.dtype))
    return ops.scatter(total, terms, entries.row, add=True)
