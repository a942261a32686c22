"""The Voigt line shape, which is the real part of the Faddeeva function w(z), rescaled."""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import special

from glassgrad.core.primitive import Array
from glassgrad.ops.special.kind import Special

_ROOT_PI = math.sqrt(math.pi)


@np.errstate(all="ignore")
def _derivative(n: int, x: Array, sigma: Array, gamma: Array) -> Array:
    """The complex profile's nth derivative in x. A recurrence serves near the peak only."""
    u, width = np.asarray(x, float) + 1j * gamma, math.sqrt(2) * np.asarray(sigma, float)
    z = u / width
    before = special.wofz(z)
    near = 2j / _ROOT_PI - 2 * z * before
    for k in range(1, n):
        before, near = near, -2 * (z * near + k * before)
    term = far = 1j / np.pi * math.factorial(n) * (-1 / u) ** n / u
    for k in range(1, 25):
        term = term * (2 * k + n) * (2 * k + n - 1) / (4 * k) * (width / u) ** 2
        far = far + term
    return np.where(np.abs(u) > 8 * width, far, near / (_ROOT_PI * width ** (n + 1)))


@functools.cache
def _profile(n: int, part: str) -> Special:
    """One part of it. The heat and Cauchy-Riemann equations make each slope another such part."""
    other, sign = ("imag", -1) if part == "real" else ("real", 1)

    def compute(x: Array, sigma: Array, gamma: Array) -> Array:
        return getattr(_derivative(n, x, sigma, gamma), part).astype(x.dtype)[()]

    return Special(
        compute if n else special.voigt_profile,
        lambda x, y, z: _profile(n + 1, part)(x, y, z),
        lambda x, y, z: y * _profile(n + 2, part)(x, y, z),
        lambda x, y, z: sign * _profile(n + 1, other)(x, y, z),
        name=f"voigt{n}_{part}" if n else "",
    )


voigt_profile = _profile(0, "real")
