"""What cannot be traced raises, with the user's line and what to write instead."""

import contextlib
import functools
import inspect
import math
import pickle
from array import array
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate
from scipy.sparse import _sparsetools
from sklearn.linear_model import Lasso

import glassgrad as gg

BUFFER = np.zeros(2)
SERIES = pd.Series([1.0, 2.0, 4.0])


def buffer_that_a_library_holds(x):
    buffer = np.zeros(2)
    series = pd.Series(buffer, copy=False)
    buffer[0] = x
    return series.sum()  # here


def array_of_integers(x):
    counts = np.arange(2)
    counts[:] = x * np.ones(2)  # here
    return counts.sum()


def swallowed(x):
    try:
        y = array("d", [x])[0]  # here
    except Exception:
        y = 0.0
    return x + y


def suppressed(x):
    with contextlib.suppress(TypeError):
        np.frombuffer(bytearray(8))[0] = x  # here
    return x


def replaced_by_the_users_error(x):
    try:
        return pickle.loads(pickle.dumps(x))  # here
    except TypeError:
        raise RuntimeError("the model failed") from None


@functools.cache
def cached(x):
    return x * x


def as_a_cache_key(x):
    return cached(x)  # here


def filled_by_compiled_code(x):
    out = np.zeros(1)
    given = np.intc([0, 1]), np.intc([0]), np.ones(1), x * np.ones(1)
    _sparsetools.csr_matvec(1, 1, *given, out)  # here
    return out[0]


def pickled(x):
    return pickle.loads(pickle.dumps(x))  # here


def decimal(x):
    return float(Decimal.from_float(x.__float__()))  # here


def discrete_draw(x):
    return x * np.random.default_rng(0).poisson(x)  # here


def structured_array(x):
    particles = np.zeros(2, [("mass", float)])
    particles["mass"] = x  # here
    return particles["mass"].sum()


def shape_set_in_place(x):
    y = x * np.ones(4)
    part = y[1:]
    y.shape = 2, 2  # here
    return part.sum()


def moving_knots(x):
    return interpolate.interp1d([0, x], [1, 2])(0.1)  # here


def series_in_a_compiled_product(x):
    return math.prod([x, SERIES]).std()  # here


def running_total_by_group(x):
    return (x * SERIES).groupby([0, 0, 1]).cumsum().sum()  # here


def plain_series_written(x):
    series = SERIES.copy()
    series[0] = x  # here
    return series.sum()


ADVICE = {
    buffer_that_a_library_holds: "a copy of its own",
    array_of_integers: "dtype=float",
    swallowed: "gg.stop_gradient",
    suppressed: "into a copy",
    replaced_by_the_users_error: "gg.stop_gradient",
    as_a_cache_key: "cache key",
    filled_by_compiled_code: "gg.custom_vjp",
    pickled: "gg.stop_gradient",
    decimal: "gg.stop_gradient",
    discrete_draw: "rng.normal",
    structured_array: "dict of arrays",
    shape_set_in_place: "a.reshape",
    moving_knots: "np.interp",
    series_in_a_compiled_product: "plain operators",
    running_total_by_group: "to_numpy",
    plain_series_written: "Fill a NumPy array",
}


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize("f", ADVICE, ids=lambda f: f.__name__)
def test_the_error_has_the_line_and_the_fix(f, compiled):
    if compiled and f is array_of_integers:  # There the array is traced too, so it can round.
        assert gg.jit(gg.value_and_grad(f))(2.5) == (4, 0)
        return
    with pytest.raises(gg.TraceError) as raised:
        (gg.jit(gg.grad(f)) if compiled else gg.grad(f))(0.5)
    lines, first = inspect.getsourcelines(f)
    number, line = next((n, line) for n, line in enumerate(lines, first) if "# here" in line)
    assert f"{__file__}:{number}\n    {line.strip()}\n" in str(raised.value)
    assert ADVICE[f] in str(raised.value)
    assert not BUFFER.any()


def test_the_advice_works():
    def f(x):
        buffer = BUFFER.copy()
        buffer[0] = x
        return buffer.sum() * integrate.quad(np.exp, 0, gg.stop_gradient(x))[0]

    assert gg.grad(f)(1.0) == pytest.approx(np.e - 1)


def test_the_error_names_the_librarys_line_too():
    with pytest.raises(gg.TraceError, match=r"(?s)at .*test_refusals.*in .*sklearn.*custom_vjp"):
        gg.grad(lambda x: Lasso().fit(x * np.eye(2), SERIES[:2].to_numpy()).coef_.sum())(0.5)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: complex(str(x)).real,
        lambda x: float(f"{x:.8%}"[:-1]) / 100,
        lambda x: int(f"{x * 1e9:.0f}") / 1e9,
    ],
)
def test_a_number_that_comes_back_from_text_in_another_form(read):
    with pytest.raises(gg.TraceError, match="read from text"):
        gg.grad(lambda x: x * read(x))(1.23456789)
