"""The special functions that `math` has too. SciPy's are quicker, where it is installed."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad.ops.elementwise import Elementwise
from glassgrad.ops.special.kind import Special
from glassgrad.ops.special.polygamma import polygamma

TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)

_scipy = importlib.util.find_spec("scipy") and importlib.import_module("scipy.special")


def _either(name: str, of_a_number: Callable[[float], float], slope: Any) -> Special:
    each = np.vectorize(of_a_number, otypes=[float])
    return Special(getattr(_scipy, name) if _scipy else lambda x: each(x)[()], slope, name=name)


digamma: Elementwise = polygamma(0)
if _scipy:
    digamma = Special(_scipy.digamma, lambda x: polygamma(1)(x), name="digamma")

erf = _either("erf", math.erf, lambda x: TWO_OVER_ROOT_PI * np.exp(-x * x))
erfc = _either("erfc", math.erfc, lambda x: -TWO_OVER_ROOT_PI * np.exp(-x * x))
gamma = _either("gamma", math.gamma, lambda x, out: out * digamma(x))
gammaln = _either("gammaln", math.lgamma, lambda x: digamma(x))
