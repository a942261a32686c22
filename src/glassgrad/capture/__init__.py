"""The NumPy and SciPy surface, as composites of the primitives. Importing this registers them."""

from glassgrad.capture import arrays, elementwise, joining, products, reductions, shapes

__all__ = ["arrays", "elementwise", "joining", "products", "reductions", "shapes"]
