"""log and its relatives: x = 2ⁿ (1 + f) with 1 + f in [√½, √2), so log x = n ln 2 + log1p(f).

With s = f / (2 + f), log1p(f) = 2 atanh(s), whose series in s² is short.
"""

from __future__ import annotations

import math
from fractions import Fraction

from glassgrad.compiler.emit.elementary.constants import LN2, LN10, LOG_32, LOG_64, LONG_LOG_64
from glassgrad.compiler.emit.elementary.exponential import exp, exp_of_sum, ln2_pieces
from glassgrad.compiler.emit.elementary.lanes import (
    Lanes,
    exact_product,
    exact_sum,
    fma,
    pieces,
    polynomial,
    where,
)


def log(x: Lanes) -> Lanes:
    return _outside_domain(x, _assemble(*_split(x)))


def log2(x: Lanes) -> Lanes:
    n, f = _split(x)
    return _outside_domain(x, fma(f + _log1p_minus_f(f), float(1 / LN2), n))


def log10(x: Lanes) -> Lanes:
    # The small terms are added first, so that a power of ten gives a whole number.
    n, f = _split(x)
    high, low = pieces(LN2 / LN10, *x.by_width(float32=(15, 24), float64=(41, 53)))
    small = fma(f, float(1 / LN10), fma(_log1p_minus_f(f), float(1 / LN10), n * low))
    return _outside_domain(x, fma(n, high, small))


def log1p(x: Lanes) -> Lanes:
    # The rounded 1 + x gives only n. Then f = (1 + x) 2⁻ⁿ - 1 comes from x itself.
    exponent = _shifted_bits(x + 1) >> x.fraction_bits
    # 2⁻ⁿ can be subnormal, which a shift alone cannot make.
    scale = ((2 * x.exponent_bias + 2 - exponent) << x.fraction_bits).as_float() * 0.25
    result = _assemble(_unbiased(exponent), fma(x, scale, scale - 1))
    return _outside_domain(x + 1, result.with_sign_of(x))


def logaddexp(a: Lanes, b: Lanes) -> Lanes:
    # Equal infinities have no difference.
    gap = where(a.equals(b), 0, a - b)
    return where(a > b, a, b) + _log1p_of_fraction(exp(-abs(gap)))


def log_expit(x: Lanes) -> Lanes:
    return -(where(x < 0, -x, x.like(0)) + _log1p_of_fraction(exp(-abs(x))))


def arctanh(x: Lanes) -> Lanes:
    size = abs(x)
    return (log1p((size + size) / (1 - size)) * 0.5).with_sign_of(x)


def arcsinh(x: Lanes) -> Lanes:
    size = abs(x)
    square = size * size
    moderate = size + square / ((square + 1).intrinsic("sqrt") + 1)
    return _log1p_or_log_of_twice(moderate, size).with_sign_of(x)


def arccosh(x: Lanes) -> Lanes:
    t = where(x < 1, math.nan, x - 1)
    return _log1p_or_log_of_twice(t + fma(t, t, t + t).intrinsic("sqrt"), x)


def power(x: Lanes, y: Lanes) -> Lanes:
    """C's `pow`. exp multiplies the error of y log |x| by up to 700, so that needs more bits."""
    size = abs(x)
    if x.value.type.element == "float":
        wide = log(size.convert("fpext", "double")) * y.convert("fpext", "double")
        result = exp(wide).convert("fptrunc", "float")
    else:
        high, low = _long_log(size)
        product, lost = exact_product(y, _outside_domain(size, high))
        result = exp_of_sum(product, fma(y, low, lost))
    result = where(y.equals(0) | size.equals(1), 1, result)
    whole = _is_whole(y)
    result = where(whole & ~_is_whole(y * 0.5), result.with_sign_of(x), result)
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)


def _shifted_bits(x: Lanes) -> Lanes:
    """The bits of x, moved so that the exponent goes up at √2 and not at 2."""
    return x.bits() + (x.like(1).bits() - x.like(math.sqrt(0.5)).bits())


def _unbiased(exponent: Lanes) -> Lanes:
    """An exponent field, in the low bits of an integer, as the float that it stands for."""
    model = exponent.as_float()
    rounded = (exponent | model.like(model.rounder).bits()).as_float()
    return rounded - (model.rounder + model.exponent_bias)


def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    """n and f, for x positive and finite."""
    subnormal = x < 2.0 ** (1 - x.exponent_bias)
    bits = _shifted_bits(where(subnormal, x * 2.0**x.fraction_bits, x))
    fraction = (bits & (1 << x.fraction_bits) - 1) + x.like(math.sqrt(0.5)).bits()
    n = _unbiased(bits >> x.fraction_bits)
    return where(subnormal, n - x.fraction_bits, n), fraction.as_float() - 1


def _log1p_minus_f(f: Lanes) -> Lanes:
    s = f / (f + 2)
    square = s * s
    # 2s = f - s f, so the leading term f carries none of the division's rounding.
    return s * fma(square, polynomial(square, f.by_width(float32=LOG_32, float64=LOG_64)), -f)


def _assemble(n: Lanes, f: Lanes) -> Lanes:
    high, low = ln2_pieces(f)
    return fma(n, high, f + fma(n, low, _log1p_minus_f(f)))


def _outside_domain(x: Lanes, logarithm: Lanes) -> Lanes:
    """Mend the logarithm of x where x is not positive and finite."""
    special = where(x.equals(0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), logarithm, special)


def _log1p_of_fraction(x: Lanes) -> Lanes:
    """`log1p(x)` for x in [0, 1], where n is 0 or 1."""
    halved = x > math.sqrt(2) - 1
    f = where(halved, fma(x, 0.5, -0.5), x)
    return f + _log1p_minus_f(f) + where(halved, float(LN2), x.like(0))


def _log1p_or_log_of_twice(moderate: Lanes, x: Lanes) -> Lanes:
    """`log1p(moderate)`, but `log(2x)` for large x, where `moderate` may have overflowed."""
    large = x > 2.0**x.fraction_bits
    return log1p(where(large, x, moderate)) + where(large, float(LN2), x.like(0))


def _long_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """The logarithm of a double to about 65 bits, as a sum of two doubles."""
    n, f = _split(x)
    divisor, divisor_low = exact_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    back, back_low = exact_product(s, divisor)
    s_low = (f - back - fma(s, divisor_low, back_low)) * inverse

    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    thirds, thirds_low = pieces(Fraction(2, 3), 53, 53)
    term, low = exact_product(cube, f.like(thirds))
    low = fma(fma(square_low, s, cube_low), thirds, fma(cube, thirds_low, low))
    # 2 atanh(s) has the slope 2 (1 + s² + s⁴ + ...).
    low = fma(s_low + s_low, fma(square, square, square) + 1, low)
    low = fma(cube * square, polynomial(square, LONG_LOG_64), low)

    ln2_high, ln2_low = ln2_pieces(x)
    high, first_loss = exact_sum(n * ln2_high, s + s)
    high, second_loss = exact_sum(high, term)
    return exact_sum(high, fma(n, ln2_low, low) + (first_loss + second_loss))


def _is_whole(x: Lanes) -> Lanes:
    size, limit = abs(x), 2.0**x.fraction_bits
    return (size > limit) | (size + limit - limit).equals(size)
