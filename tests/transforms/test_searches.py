"""A search that only compares is refused. Other programs that branch on data are not."""

import bisect as in_a_list
import inspect
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import directional

import glassgrad as gg


def bisect(is_low, turns=50):
    low, high = 0.0, 4.0
    for _ in range(turns):
        middle = (low + high) / 2
        low, high = (middle, high) if is_low(middle) else (low, middle)
    return (low + high) / 2


def square_root(a):
    return a + bisect(lambda x: x * x < a)  # here


def a_short_one(a):
    return bisect(lambda x: x * x < a, 18)  # here


def far_past_convergence(a):
    return bisect(lambda x: x * x - a < 0, 200)  # here


def by_signs(a):
    return bisect(lambda x: np.sign(x * x - a) == -1)  # here


def by_copysign(a):
    return bisect(lambda x: math.copysign(1, x * x - a) < 0)  # here


def with_a_moving_bracket(a):
    low, high = 0.0, 1 + a
    while high - low > 1e-9:
        middle = (low + high) / 2
        if (low * low - a) * (middle * middle - a) <= 0:  # here
            high = middle
        else:
            low = middle
    return low


def many_at_once(a):
    low, high = np.zeros((3, 40)), np.full((3, 40), 9.0)
    for _ in range(40):
        middle = (low + high) / 2
        is_low = middle**3 < a * np.arange(1, 41)  # here
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return low.sum()


def golden_section(cost, low=0.0, high=4.0):
    while high - low > 1e-9:
        reach = 0.618034 * (high - low)
        if cost(high - reach) < cost(low + reach):  # golden
            high = low + reach
        else:
            low = high - reach
    return low


def place_of_a_minimum(a):
    return golden_section(lambda x: np.exp(x) - a * x)


def finer_and_finer_grids(a):
    low, high = 0.0, 4.0
    for _ in range(12):
        grid = np.linspace(low, high, 11)
        best = grid[np.argmin(np.abs(grid**2 - a))]  # here
        low, high = best - (high - low) / 10, best + (high - low) / 10
    return best


def by_a_pattern(a):
    x, step = 2.0, 1.0
    while step > 1e-6:
        best = min([x, x - step, x + step], key=lambda t: abs(t**3 - a))  # here
        x, step = best, step / 2 if best == x else step
    return x


def by_sorted_grids(a):
    low, high = 0.0, 4.0
    while high - low > 1e-9:
        grid = np.linspace(low, high, 11)
        at = np.searchsorted(grid**3 - a, 0)  # here
        low, high = grid[at - 1 : at + 1]
    return low


def by_what_is_not_a_number(a):
    with np.errstate(invalid="ignore"):
        return bisect(lambda x: np.isnan(np.sqrt(x**3 - a)))  # here


def in_an_object(a):
    class Bracket:
        def __init__(self):
            self.low, self.high = 0.0, 4.0

    ends = Bracket()
    while ends.high - ends.low > 1e-2:
        is_low = ((ends.low + ends.high) / 2) ** 3 < a  # here
        setattr(ends, "low" if is_low else "high", (ends.low + ends.high) / 2)
    return ends.low


SEARCHES = [
    by_a_pattern, by_sorted_grids, by_what_is_not_a_number, in_an_object,
    square_root, a_short_one, far_past_convergence, by_signs, by_copysign, with_a_moving_bracket,
    many_at_once, place_of_a_minimum, finer_and_finer_grids,
]  # fmt: skip


@pytest.mark.parametrize("a", [2.3, 4.0])
@pytest.mark.parametrize("f", SEARCHES)
def test_a_search_is_refused_on_its_line(f, a):
    with pytest.raises(gg.TraceError, match="Newton") as error:
        gg.grad(f)(a)
    mark = "# golden" if f is place_of_a_minimum else "# here"
    source = inspect.getsource(golden_section if f is place_of_a_minimum else f)
    assert next(line.strip() for line in source.splitlines() if mark in line) in str(error.value)


@pytest.mark.parametrize("f", [square_root, many_at_once])
def test_every_transformation_refuses_it(f):
    for derivative in (
        lambda a: gg.jvp(f, (a,), (1.0,)),
        lambda a: gg.grad(f)(np.float32(a)),
        lambda a: gg.vmap(gg.grad(f))(np.array([a, 3.0])),
        lambda a: gg.jit(lambda a, b: gg.grad(lambda a: b * f(a))(a))(a, 2.0),
        gg.grad(gg.jit(f)),
        gg.hessian(f),
    ):
        with pytest.raises(gg.TraceError, match="only compares"):
            derivative(2.3)
    for report in (gg.diagnose(f, 2.3), gg.check_grad(f, 2.3)):
        assert not report.ok and "# here" in report.findings[0].source


def by_products(a, turns):
    low, high = 0, 4
    for _ in range(turns):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if (low**2 - a) * (middle**2 - a) <= 0 else (middle, high)
    return a * a + low


def by_steps(a, turns):
    x, step = np.full(3, 2.0), 1.0
    for _ in range(turns):
        x, step = x - step * np.sign(x * x - a), step / 2
    return x.sum()


def by_recursion(a, turns, low=0.0, high=4.0):
    middle = (low + high) / 2
    if not turns:
        return middle
    return by_recursion(a, turns - 1, *((middle, high) if middle**2 < a else (low, middle)))


def by_thirds(a, turns):
    low, high = 0.0, 4.0
    for _ in range(turns * 12 // 7):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, right) if (left - a) ** 2 < (right - a) ** 2 else (left, high)
    return low


@pytest.mark.parametrize("turns", [8, 10, 12])
@pytest.mark.parametrize(
    "f",
    [lambda a, n: bisect(lambda x: x * x < a, n), by_products, by_steps, by_recursion, by_thirds],
)
def test_a_coarse_search_is_refused_too(f, turns):
    for a in (1.0, 2.0, 2.25, *np.random.default_rng(turns).uniform(1, 3.5, 8)):
        with pytest.raises(gg.TraceError, match="only compares"):
            gg.grad(f)(a, turns)
    with pytest.raises(gg.TraceError, match="only compares"):
        gg.jit(gg.grad(lambda a: f(a, turns)))(2.0)


@pytest.mark.parametrize("is_root", [lambda r: r == 0, lambda r: abs(r) < 1e-9, lambda r: not r])
@pytest.mark.parametrize("a", [4.0, 1.0, 2.25])
def test_a_search_that_lands_on_the_root_and_stops(is_root, a):
    def f(a):
        low, high = 0.0, 4.0
        for _ in range(40):
            middle = (low + high) / 2
            if is_root(middle**2 - a):
                break
            low, high = (middle, high) if middle**2 < a else (low, middle)
        return middle

    def inverse(a, low=0.0, high=2.0):
        while abs(a * (middle := (low + high) / 2) - 1) > 1e-9:
            low, high = (middle, high) if a * middle < 1 else (low, middle)
        return middle

    for derivative in (gg.grad(f), gg.jit(gg.grad(f)), gg.grad(inverse)):
        with pytest.raises(gg.TraceError, match="only compares"):
            derivative(a)


@pytest.mark.parametrize("turns", [5, 7, 10])
def test_a_coarse_search_that_ends_with_newton_steps_is_not_refused(turns):
    for a in np.random.default_rng(turns).uniform(1, 9, 10):
        assert_allclose(gg.grad(polished)(a, 2, turns), 0.5 / a**0.5, rtol=1e-3)


def polished(a, steps=1, turns=50):
    x = bisect(lambda x: x * x < a, turns)
    for _ in range(steps):
        x = (x + a / x) / 2
    return x


def test_a_search_whose_derivative_is_right_is_not_refused():
    def least_cost(a):
        x = golden_section(lambda x: np.exp(x) - a * x)
        return np.exp(x) - a * x

    for derivative in (gg.grad, lambda f: gg.jit(gg.grad(f))):
        assert_allclose(derivative(polished)(2.25), 1 / 3)
        assert_allclose(derivative(least_cost)(2.3), -np.log(2.3), rtol=1e-6)
    assert_allclose(gg.grad(lambda a: a * bisect(lambda x: x * x < gg.stop_gradient(a)))(2.25), 1.5)


def test_a_second_derivative_needs_a_second_newton_step():
    assert_allclose(gg.hessian(polished)(4.0, 2), -1 / 32)
    with pytest.raises(gg.TraceError, match="two for a second"):
        gg.hessian(polished)(4.0, 1)


def newton(a):
    x = 40.0
    while abs(x * x - a) > 1e-13:
        x = x - (x * x - a) / (2 * x)
    return x


def fixed_point(a):
    x = 0.0
    for _ in range(80):
        new = np.cos(x) / a
        x = new if new > x else (x + new) / 2
    return x


def descent_with_a_line_search(a):
    x, best = np.array([3.0, -2]), np.inf

    def cost(x):
        return np.sum(np.array([1, 3]) * (x - a) ** 2)

    for _ in range(25):
        slope, step = 2 * np.array([1, 3]) * (x - a), 0.7
        while cost(x - step * slope) > cost(x) - 0.3 * step * slope @ slope and step > 1e-9:
            step /= 2
        x = x - step * slope
        best = cost(x) if cost(x) < best else best
    return x.sum() + best


def adaptive_steps(a):
    t, y, h = 0.0, 1.0, 2.0
    while t < 1:
        whole, halves = y * (1 - a * h), y * (1 - a * h / 2) ** 2
        if abs(whole - halves) > 1e-4:
            h /= 2
        else:
            t, y = t + h, halves
    return y


def thermostat(a):
    heat, bill = 0.0, 0.0
    for _ in range(400):
        power = 5.0 if heat < a else 0.0
        heat, bill = heat + 0.0137 * (power - heat), bill + a * power
    return bill


def counter(a):
    count, x = 0, a
    while x > 1e-9:
        count, x = count + 1, x / 2
    return count * a


def friction(a):
    x, v = a, 0.3
    for _ in range(200):
        v = v - 0.5 * x - (0.5 if v > 0 else 0.7) * v
        x = np.clip(x + 0.5 * v, -2, 2)
    return x + a


def table_lookup(a):
    table, low, high = np.linspace(0, 4, 500), 0, 499
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if table[middle] < a else (low, middle)
    return a * low


def noisy_table(a):
    knots, heights = np.linspace(0, 4, 513), np.sin(np.arange(513.0) ** 2)
    at = in_a_list.bisect(knots, a)
    return heights[at] + (heights[at] - heights[at - 1]) * (a - knots[at]) * 128


def long_line_search(a):
    x, step = 3.0, 40.0
    slope = np.sinh(x / 9 - a) / 9 + 4 * x**3 / 50

    def cost(x):
        return np.cosh(x / 9 - a) + x**4 / 50

    while cost(x - step * slope) > cost(x) - 0.3 * step * slope**2:
        step /= 2
    return x - step * slope


@pytest.mark.parametrize(
    "f",
    [
        noisy_table, long_line_search, newton, fixed_point, descent_with_a_line_search,
        adaptive_steps, thermostat, counter, friction, table_lookup,
    ],
)  # fmt: skip
def test_other_branches_are_not_refused(f):
    calls = []
    slope = gg.grad(lambda a: calls.append(a) or f(a))(2.3)
    assert len(calls) == 1
    assert_allclose(slope, directional(f, 2.3, 1, 1e-6), rtol=1e-5)


def test_thresholds_and_decays_are_no_searches():
    def tiers(a):
        return sum(a for limit in 0.5 ** np.arange(6) if limit > a)

    def bounces(e):
        height, time = 1.0, 0.0
        while height > 0.01:
            height, time = height * e, time + height**0.5
        return time

    assert [gg.grad(tiers)(a) for a in (0.17, 0.2, 0.23)] == [3, 3, 3]
    for e in (0.77, 0.78, 0.79):
        assert_allclose(gg.grad(bounces)(e), directional(bounces, e, 1, 1e-6), rtol=1e-5)


def test_a_polished_search_may_draw_and_keep_a_log():
    rng, same, log = np.random.default_rng(0), np.random.default_rng(0), []

    def f(a):
        log.append(1)
        return polished(a, 2, 7) * rng.normal()

    for _ in range(5):
        assert_allclose(gg.grad(f)(2.3), same.normal() / 2 / 2.3**0.5, rtol=1e-4)
    assert len(log) == 5


def test_a_search_that_is_steered_by_an_error():
    def is_indefinite(x, a):
        try:
            np.linalg.cholesky(np.eye(2) * (x * x - a))
        except np.linalg.LinAlgError:
            return True
        return False

    with pytest.raises(gg.TraceError, match="only compares"):
        gg.grad(lambda a: bisect(lambda x: is_indefinite(x, a), 30))(2.3)


def test_a_lookup_that_reads_its_table_is_no_search():
    def lookup(a):
        table, low, high = np.linspace(0, 4, 1025), 0, 1024
        while high - low > 1:
            entry = table[middle := (low + high) // 2]
            low, high = (middle, high) if entry < a else (low, middle)
        return a * low

    for a in np.random.default_rng(0).uniform(0.5, 3.5, 20):
        assert gg.grad(lookup)(a) == np.floor(a * 256)
