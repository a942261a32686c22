"""Special functions and their derivatives. Import this on first use, as SciPy is slow to load.

The four that Python's `math` also has work without SciPy.
"""

from glassgrad.ops.special.common import erf, erfc, gamma, gammaln

__all__ = ["erf", "erfc", "gamma", "gammaln"]
