"""A value in a kernel with Python's operators, so that a formula reads as a formula."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from glassgrad.compiler.emit.builder import Builder, Value, constant

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Lanes:
    """One lane or many, of floats, integers or truth values. Each operator emits an instruction."""

    builder: Builder
    value: Value
    has_fma: bool

    def wrap(self, value: Value) -> Lanes:
        return Lanes(self.builder, value, self.has_fma)

    def like(self, other: Lanes | float) -> Lanes:
        return other if isinstance(other, Lanes) else self.wrap(constant(self.value.type, other))

    def by_width(self, *, float32: T, float64: T) -> T:
        return float32 if self.value.type.bits == 32 else float64

    @property
    def fraction_bits(self) -> int:
        return self.by_width(float32=23, float64=52)

    @property
    def exponent_bias(self) -> int:
        return self.by_width(float32=127, float64=1023)

    @property
    def rounder(self) -> float:
        """Adding this rounds a float to a whole number, and leaves that in the sum's low bits.

        SSE2 has no instruction that rounds, and AVX2 none that converts doubles to 64 bits.
        """
        return 1.5 * 2.0**self.fraction_bits

    def _binary(self, opcode: str, other: Lanes | float) -> Lanes:
        opcode = "f" + opcode if self.value.type.is_float else opcode
        return self.wrap(self.builder.binary(opcode, self.value, self.like(other).value))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self._binary("add", other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self._binary("sub", other)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self._binary("mul", other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self._binary("div", other)

    def __rsub__(self, other: float) -> Lanes:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Lanes:
        return self.like(other) / self

    def __and__(self, other: Lanes | int) -> Lanes:
        return self._binary("and", other)

    def __or__(self, other: Lanes | int) -> Lanes:
        return self._binary("or", other)

    def __xor__(self, other: Lanes | int) -> Lanes:
        return self._binary("xor", other)

    def __invert__(self) -> Lanes:
        return self ^ 1

    def __lshift__(self, count: int) -> Lanes:
        return self._binary("shl", count)

    def __rshift__(self, count: int) -> Lanes:
        return self._binary("lshr", count)

    def __neg__(self) -> Lanes:
        return self.wrap(self.builder.instruction(self.value.type, f"fneg {self.value}"))

    def __abs__(self) -> Lanes:
        return self.intrinsic("fabs")

    def _compare(self, predicate: str, other: Lanes | float) -> Lanes:
        return self.wrap(self.builder.compare(predicate, self.value, self.like(other).value))

    def __lt__(self, other: Lanes | float) -> Lanes:
        return self._compare("olt" if self.value.type.is_float else "slt", other)

    def __gt__(self, other: Lanes | float) -> Lanes:
        return self._compare("ogt" if self.value.type.is_float else "sgt", other)

    def equals(self, other: Lanes | float) -> Lanes:
        return self._compare("oeq" if self.value.type.is_float else "eq", other)

    def intrinsic(self, name: str, *rest: Lanes | float) -> Lanes:
        operands = [self.like(other).value for other in rest]
        return self.wrap(self.builder.intrinsic(name, self.value, *operands))

    def convert(self, opcode: str, element: str) -> Lanes:
        return self.wrap(self.builder.convert(opcode, self.value, self.value.type.of(element)))

    def bits(self) -> Lanes:
        return self.convert("bitcast", self.by_width(float32="i32", float64="i64"))

    def as_float(self) -> Lanes:
        """The float with these bits."""
        return self.convert("bitcast", self.by_width(float32="float", float64="double"))

    def with_sign_of(self, other: Lanes) -> Lanes:
        return self.intrinsic("copysign", other)

    def at_most(self, limit: float) -> Lanes:
        """NaN stays NaN."""
        return where(self > limit, limit, self)

    def at_least(self, limit: float) -> Lanes:
        """NaN stays NaN."""
        return where(self < limit, limit, self)


def where(condition: Lanes, a: Lanes | float, b: Lanes) -> Lanes:
    return b.wrap(b.builder.select(condition.value, b.like(a).value, b.value))


def fma(a: Lanes, b: Lanes | float, c: Lanes | float) -> Lanes:
    """`a * b + c`, in one rounding on CPUs that can. The target decides, never the lane count."""
    return a.intrinsic("fma", b, c) if a.has_fma else a * b + c


def exact_product(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded product of two doubles, and what the rounding lost."""
    product = a * b
    if a.has_fma:
        return product, fma(a, b, -product)
    # Dekker's method: products of half-length numbers are exact.
    a_high, b_high = ((x.bits() & -(1 << 27)).as_float() for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def exact_sum(large: Lanes, small: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum, and what the rounding lost. `large` may also be zero."""
    total = large + small
    return total, small - (total - large)


def polynomial(x: Lanes, coefficients: Sequence[Lanes | float]) -> Lanes:
    """Estrin's scheme, constant term first: its depth is the logarithm of Horner's."""
    if len(coefficients) == 1:
        return x.like(coefficients[0])
    if len(coefficients) == 2:
        return fma(x, coefficients[1], coefficients[0])
    pairs = [polynomial(x, coefficients[i : i + 2]) for i in range(0, len(coefficients), 2)]
    return polynomial(x * x, pairs)


@functools.cache
def pieces(number: Fraction, *lengths: int) -> tuple[float, ...]:
    """Positive floats of so many bits each, which add up to `number` but for the bits left over.

    A short piece times a small whole number is exact (Cody and Waite).
    """
    result = []
    for length in lengths:
        unit = Fraction(1)
        while unit > number:
            unit /= 2
        while 2 * unit <= number:
            unit *= 2
        unit /= 2 ** (length - 1)
        result.append(float(number // unit * unit))
        number %= unit
    return tuple(result)
