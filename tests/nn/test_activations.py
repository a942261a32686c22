import math

import numpy as np
import pytest

import glassgrad as gg

FORMULAS = {
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x: x if x > 0 else 0.01 * x,
    "elu": lambda x: x if x > 0 else math.exp(x) - 1,
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "tanh": math.tanh,
    "softplus": lambda x: math.log(1 + math.exp(x)),
    "silu": lambda x: x / (1 + math.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}
POINTS = [-3.0, -0.4, 0.7, 2.0]


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_slopes_follow_the_formula(name):
    f, formula = getattr(gg.nn, name), FORMULAS[name]
    np.testing.assert_allclose(f(POINTS), [formula(x) for x in POINTS])
    slopes = [(formula(x + 1e-6) - formula(x - 1e-6)) / 2e-6 for x in POINTS]
    np.testing.assert_allclose([gg.grad(f)(x) for x in POINTS], slopes, atol=1e-8)
    assert isinstance(f(2), np.float64)
    assert f(np.uint8(2)) == pytest.approx(formula(2))
    assert np.isnan(gg.nn.relu(np.nan))


@pytest.mark.parametrize("name", [*FORMULAS, "softmax", "log_softmax"])
def test_float32_stays_float32_and_finite_at_extremes(name):
    x = np.array([-1000, 0, 1000], np.float32)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        value, pullback = gg.vjp(getattr(gg.nn, name), x)
        (gradient,) = pullback(np.ones_like(x))
    assert value.dtype == gradient.dtype == getattr(gg.nn, name)(x).dtype == np.float32
    assert np.isfinite([value, gradient]).all()


def test_slopes_at_zero():
    names = ["relu", "leaky_relu", "elu", "softplus"]
    assert [gg.grad(getattr(gg.nn, name))(0.0) for name in names] == [0, 0.01, 1, 0.5]


def test_softmax_and_its_jacobian():
    p = np.array([1, 2, 5]) / 8
    np.testing.assert_allclose(gg.nn.softmax(np.log(p) + 700), p)
    np.testing.assert_allclose(gg.nn.log_softmax(np.log(p)[:, None], axis=0)[:, 0], np.log(p))
    np.testing.assert_allclose(gg.jacobian(gg.nn.softmax)(np.log(p)), np.diag(p) - np.outer(p, p))
