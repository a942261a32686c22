"""Compiled code treats special values, long sums, indices and guards as NumPy does."""

import math

import numpy as np
import pytest
from compiler.harness import compiled, program_of

from glassgrad import ops
from glassgrad.compiler.program import Callback, InnerLoop

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan, 1e-20, 1e20, 1e-40]


def assert_same(actual, expected, rtol=0, signs=True):
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol and 2e-45)
    if signs:
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def check(f, *arrays, **tolerances):
    for actual, expected in zip(compiled(f, *arrays)(*arrays), f(*arrays), strict=True):
        assert_same(actual, np.asarray(expected), **tolerances)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_on_special_values(cpu, dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array(SPECIAL, dtype)] * 2))
    unary = [np.negative, np.abs, np.sqrt, np.square, np.reciprocal, np.sign, np.signbit]
    unary += [np.floor, np.ceil, np.trunc, np.rint, np.isnan, np.isinf, np.isfinite]
    binary = [np.add, np.subtract, np.multiply, np.divide, np.copysign, np.logical_and]
    binary += [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
    check(lambda x, y: [f(x) for f in unary] + [f(x, y) for f in binary], x, y)
    # NumPy's own choice between 0 and -0 depends on the CPU.
    extremes = [np.maximum, np.minimum, np.fmax, np.fmin]
    check(lambda x, y: [f(x, y) for f in extremes], x, y, signs=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rewrites_keep_special_values(dtype):
    def identities(x):
        with_zero = [x + 0.0, x + -0.0, x - 0.0, x - -0.0, 0.0 - x, x * 0, x - x]
        return [*with_zero, x * 1, x / 1, x / 4, x / 3, np.negative(-x), x + -x, 1 + -x]

    def powers(x):
        return [x**p for p in (0, 1, 2, 3, 4, 7, -1, -2, -3, 0.5, 1.5, -0.5, -1.5, 2.5)]

    x = np.array(SPECIAL, dtype)
    check(identities, x)
    check(powers, x, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_reduction_sees_a_special_value_wherever_it_is(cpu, special):
    def reductions(x):
        return [f(x, axis=axis) for f in (np.sum, np.max, np.min, np.argmax) for axis in (0, 1)]

    x = np.arange(37.0 * 37).reshape(37, 37) % 11 - 20
    x[np.arange(0, 37, 2), np.arange(0, 37, 2)] = special
    check(reductions, x)


def test_a_sum_of_negative_zeros_is_zero():
    x = np.full((3, 1, 3), -0.0)
    check(lambda x: [x.sum(), x.sum(axis=0), x.sum(axis=1), x.sum(axis=2)], x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_are_as_accurate_as_numpys(cpu, dtype):
    # Added one by one, 0.1 is wrong in the second digit of a float32 by the millionth term.
    n = 3_000_000
    for x in (np.full(n, 0.1, dtype), np.random.default_rng(0).uniform(size=n).astype(dtype)):
        exact = math.fsum(x[::3]) + math.fsum(x[1::3]) + math.fsum(x[2::3])
        rows = x.reshape(-1, 3)
        sums = compiled(lambda a: [a.sum(), a.sum(axis=0), a[:, :2].sum() + a[:, 2].sum()], rows)
        for total in sums(rows):
            assert abs(math.fsum(total.ravel()) - exact) < 4 * np.finfo(dtype).eps * exact


def test_threaded_sums_are_the_same_every_time():
    x = np.random.default_rng(0).normal(size=500_000)
    assert program_of(np.sum, x).rows[0].work.parts > 1
    run = compiled(np.sum, x)
    assert len({float(run(x)[0]) for _ in range(50)}) == 1


def add_at(x, i):
    y = x * 1
    y[i] += 1
    return y


@pytest.mark.parametrize("f", [lambda x, i: x[i], add_at])
@pytest.mark.parametrize("shape", [(5,), (5, 20), (1,)])
def test_an_index_out_of_range_abandons_the_call(cpu, f, shape):
    x, i = np.arange(math.prod(shape), dtype=float).reshape(shape), np.zeros(19, int)
    run = compiled(f, x, i)
    for position in (0, 18):
        for bad in (shape[0], -shape[0] - 1, 2**62, -(2**63)):
            assert run(x, np.where(np.arange(19) == position, bad, i)) is None
    np.testing.assert_array_equal(run(x, i - shape[0])[0], f(x, i - shape[0]))


def test_a_guard_abandons_the_call_before_numpy_can_raise():
    def f(a):
        return np.linalg.cholesky(a) if a[0, 0] > 0 else a

    run = compiled(f, np.eye(2))
    np.testing.assert_array_equal(run(4 * np.eye(2))[0], 2 * np.eye(2))
    assert run(-np.eye(2)) is None


def test_empty_arrays():
    def f(x, w):
        return [
            x * 2,
            x.sum(),
            x.prod(axis=0),
            x.T @ x,
            x @ w,
            np.concatenate([x, w]),
            (x > 0).all(),
        ]

    check(f, np.zeros((0, 3)), np.ones((3, 3)))


def test_integers_wrap_and_divide_as_in_numpy():
    def f(a, b):
        return [a * b, a // b, a % b, a < 300, np.abs(a), a.astype(np.uint16), a / 2, a**2, a.sum()]

    check(f, np.array([-128, 127, 5, -7], np.int8), np.array([-1, 2, 0, 3], np.int8))


def test_what_has_no_code_of_ours_still_runs():
    def f(x):
        return [np.cbrt(x) + 1, x.astype(np.float16)[::-1] * 3]

    x = np.arange(9.0)
    assert {InnerLoop, Callback} < {type(row.work) for row in program_of(f, x).rows}
    check(f, x)


def test_an_index_is_checked_even_if_its_result_is_not_used():
    run = compiled(lambda x, i: [x[i], x + 1][1], np.ones(3), np.array([0, 2]))
    assert run(np.ones(3), np.array([0, -3])) is not None
    assert run(np.ones(3), np.array([0, 3])) is None


def test_a_users_operation_may_have_the_name_of_one_of_ours():
    double = ops.Opaque("cumsum", lambda x: 2 * x, register=False)
    check(lambda x: [double(x)], np.arange(4.0))


def test_a_row_is_written_at_an_index_that_is_stored_once_for_each_column(cpu):
    def f(x, row):
        y = x * 1.5
        y[row] += np.sin(x[0])
        return y, np.sort(np.broadcast_to(row, x.shape[1:]))

    arrays = np.ones((3, 7)), np.array(1)
    for ours, numpys in zip(compiled(f, *arrays)(*arrays), f(*arrays), strict=True):
        np.testing.assert_allclose(ours, numpys)
