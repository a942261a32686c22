"""A result that was kept from an earlier call is refused. A test against a fixed value is not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassgrad as gg

SAME = {
    "array_equal": np.array_equal,
    "allclose": lambda a, b: np.allclose(a, b),
    "entries": lambda a, b: (a == b).all(),
    "none differ": lambda a, b: not np.any(b != a),
    "no difference": lambda a, b: not (a - b).any(),
    "largest difference": lambda a, b: np.abs(a - b).max() < 1e-12,
    "distance": lambda a, b: np.linalg.norm(b - a) == 0,
    "tuples": lambda a, b: tuple(a) == tuple(b),
    "one by one": lambda a, b: all(math.isclose(x, y) for x, y in zip(a, b, strict=True)),
}


class Calculator:
    def __init__(self, is_same):
        self.is_same, self.last = is_same, None

    def energy(self, x):
        if self.last is None or not self.is_same(x, self.last):
            self.last, self.result = x.copy(), np.sin(x).sum()
        return self.result + x @ x


@pytest.mark.filterwarnings("ignore:gg.jit")
@pytest.mark.parametrize("x", [np.zeros(2), np.array([1.0, 2])])
@pytest.mark.parametrize("is_same", SAME.values(), ids=SAME)
def test_a_result_kept_from_a_plain_call(is_same, x):
    for derivative in (gg.grad, gg.hessian, lambda f: gg.jit(gg.grad(f))):
        f = Calculator(is_same).energy
        f(x)
        with pytest.raises(gg.TraceError, match="in an earlier call"):
            derivative(f)(x)


@pytest.mark.parametrize("is_same", SAME.values(), ids=SAME)
def test_a_result_kept_from_a_compiled_call(is_same):
    compiled = gg.jit(gg.grad(Calculator(is_same).energy))
    for x in np.arange(10.0).reshape(5, 2):
        assert_allclose(compiled(x), np.cos(x) + 2 * x)
    with pytest.raises(gg.TraceError, match="in an earlier call"):
        compiled(x)


def test_a_setter_that_skips_its_work():
    class Spring:
        def __init__(self):
            self.k, self.rate = 4.0, 2.0

        def set(self, k):
            if k != self.k:  # here
                self.k, self.rate = k, k**0.5
            return self.rate

    assert gg.grad(Spring().set)(9.0) == 1 / 6
    with pytest.raises(gg.TraceError, match="# here"):
        gg.grad(Spring().set)(4.0)
    assert "# here" in gg.diagnose(Spring().set, 4.0).findings[0].source


def test_a_cache_of_many_results():
    seen = []

    def f(x):
        for key, result in seen:
            if x == key:
                return result
        seen.append((x, x**3))
        return x**3

    f(2.0), f(3.0)
    with pytest.raises(gg.TraceError, match="in an earlier call"):
        gg.grad(f)(2.0)


@pytest.mark.parametrize("key_of", [str, repr, lambda x: (f"{x:.10g}", 1)])
def test_a_cache_keyed_by_text(key_of):
    def by_item(x):
        if (key := key_of(x)) not in cache:
            cache[key] = x**3
        return cache[key]

    cache = {}
    for f in (by_item, lambda x: cache.setdefault(key_of(x), x**3)):
        cache.clear()
        assert gg.grad(f)(0.5) == 0.75
        f(1.5)
        with pytest.raises(gg.TraceError, match="looked up by text"):
            gg.grad(f)(1.5)


def test_a_literal_and_an_identity_cost_no_second_call():
    calls, identity = [], np.eye(2)

    def f(a):
        calls.append(1)
        turn = np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]])
        assert np.allclose(turn @ turn.T, identity) and np.isclose(a, 0) and abs(a - 0.0) < 1e-9
        return turn[1, 0] if a == 0 else a

    assert gg.grad(f)(0.0) == 1 and len(calls) == 1


def test_a_fixed_value_is_looked_into_once():
    calls, centre = [], np.array([1.0, 2])

    def f(x):
        calls.append(1)
        return x.sum() if np.array_equal(x, centre) else x @ x

    assert gg.grad(f)(centre).tolist() == [1, 1]
    calls.clear()
    assert gg.grad(f)(centre).tolist() == [1, 1] and len(calls) == 1


def test_what_is_kept_may_have_no_bearing():
    class Counter:
        last, count = 3.0, 0

        def f(self, x):
            if x != self.last:
                self.last, self.count = float(x), self.count + 1
            return x * x

    assert gg.grad(Counter().f)(3.0) == 6
