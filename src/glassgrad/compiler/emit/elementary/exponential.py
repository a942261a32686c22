"""exp and its relatives: x = n ln 2 + r with |r| ≤ ln(2) / 2, so exp(x) = 2ⁿ (1 + expm1(r))."""

from __future__ import annotations

from glassgrad.compiler.emit.elementary.constants import EXP_32, EXP_64, LN2
from glassgrad.compiler.emit.elementary.lanes import Lanes, fma, pieces, polynomial, where

# The first piece is short enough for its product with any exponent to be exact.
_LN2_32, _LN2_64 = pieces(LN2, 15, 24), pieces(LN2, 41, 53)


def ln2_pieces(model: Lanes) -> tuple[float, ...]:
    return model.by_width(float32=_LN2_32, float64=_LN2_64)


def exp(x: Lanes) -> Lanes:
    return _exp_times_power_of_two(_clamp(x), 0)


def exp2(x: Lanes) -> Lanes:
    limit = x.by_width(float32=160, float64=1100)
    x = x.at_most(limit).at_least(-limit)
    rounder = x.rounder + 2 * x.exponent_bias
    rounded = x + rounder
    r = (x - (rounded - rounder)) * float(LN2)
    return _scale(_small_expm1(r) + 1, rounded)


def exp_of_sum(high: Lanes, low: Lanes) -> Lanes:
    """`exp(high + low)`, where `low` is a rounding error. A representable result is exact."""
    low = where(abs(high) > _limit(high), 0, low)
    high = _clamp(high)
    rounded, n = _count_doublings(high, 2 * high.exponent_bias)
    ln2_high, ln2_low = ln2_pieces(high)
    r_high, r_low = fma(n, -ln2_high, high), fma(n, -ln2_low, low)
    r = r_high + r_low
    return _scale(r_high + fma(r * r, _series(r), r_low) + 1, rounded)


def expm1(x: Lanes) -> Lanes:
    return where(_is_tiny(x), x, _quarter_expm1(x.at_least(-40)) * 4)


def expit(x: Lanes) -> Lanes:
    return 1 / (exp(-x) + 1)


def tanh(x: Lanes) -> Lanes:
    # Past 20 the quotient is 1, and nothing overflows before that.
    size = abs(x).at_most(20)
    rounded, r = _reduce(size + size, x.exponent_bias)
    power = (rounded.bits() << x.fraction_bits).as_float()
    t = fma(_small_expm1(r), power, power - 1)
    return (t / (t + 2)).with_sign_of(x)


def sinh(x: Lanes) -> Lanes:
    # With t = expm1(|x|), sinh |x| = (t + t / (t + 1)) / 2, which cancels nowhere.
    quarter = _quarter_expm1(abs(x))
    size = fma(quarter / (quarter + 0.25), 0.5, quarter + quarter)
    return where(_is_tiny(x), x, size.with_sign_of(x))


def cosh(x: Lanes) -> Lanes:
    half = _exp_times_power_of_two(abs(x).at_most(_limit(x)), -1)
    return half + 0.25 / half


def _limit(model: Lanes) -> float:
    """Beyond this, exp is infinite or zero."""
    return model.by_width(float32=105, float64=750)


def _clamp(x: Lanes) -> Lanes:
    return x.at_most(_limit(x)).at_least(-_limit(x))


def _is_tiny(x: Lanes) -> Lanes:
    return abs(x) < 2.0 ** -(x.fraction_bits + 2)


def _count_doublings(x: Lanes, offset: int) -> tuple[Lanes, Lanes]:
    """A float with n + offset in its low bits, and n."""
    rounder = x.rounder + offset
    rounded = fma(x, float(1 / LN2), rounder)
    return rounded, rounded - rounder


def _reduce(x: Lanes, offset: int) -> tuple[Lanes, Lanes]:
    """A float with n + offset in its low bits, and r."""
    rounded, n = _count_doublings(x, offset)
    high, low = ln2_pieces(x)
    return rounded, fma(n, -low, fma(n, -high, x))


def _series(r: Lanes) -> Lanes:
    return polynomial(r, r.by_width(float32=EXP_32, float64=EXP_64))


def _small_expm1(r: Lanes) -> Lanes:
    return fma(r * r, _series(r), r)


def _scale(x: Lanes, rounded: Lanes) -> Lanes:
    """x 2ⁿ, where the low bits of `rounded` hold n plus twice the exponent bias.

    2ⁿ itself may be no float, so it is applied in two halves. The second product overflows,
    underflows or rounds to a subnormal number just as the true result does.
    """
    both = rounded.bits()
    first = both >> 1
    for exponent in (first, both - first):
        x = x * (exponent << x.fraction_bits).as_float()
    return x


def _exp_times_power_of_two(x: Lanes, exponent: int) -> Lanes:
    rounded, r = _reduce(x, 2 * x.exponent_bias + exponent)
    return _scale(_small_expm1(r) + 1, rounded)


def _quarter_expm1(x: Lanes) -> Lanes:
    """`expm1(x) / 4` for x ≥ -40. The quarter is still finite where sinh overflows."""
    x = x.at_most(x.by_width(float32=89.5, float64=710.5))
    rounded, r = _reduce(x, x.exponent_bias - 2)
    power = (rounded.bits() << x.fraction_bits).as_float()
    return fma(_small_expm1(r), power, power - 0.25)
