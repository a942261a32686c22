"""`scipy.linalg`.

`overwrite_a` and its like only permit SciPy to spoil an input, and we never take that up.
"""

from glassgrad.capture.scipy_surface.linalg import (  # noqa: F401
    decompositions,
    matrices,
    systems,
)
