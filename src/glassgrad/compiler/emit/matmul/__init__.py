"""Matrix products specialised to their shapes, with the elementwise work after them fused in.

`plan` cuts the result into blocks, and a block into tiles that fit the registers. `blocks` walks
them, `packing` copies operands into the order that tiles read, and `tiles` does the arithmetic.
"""

from glassgrad.compiler.emit.matmul.blocks import Finish, emit_product
from glassgrad.compiler.emit.matmul.product import Product, blas_loop, prefers_blas

__all__ = ["Finish", "Product", "blas_loop", "emit_product", "prefers_blas"]
