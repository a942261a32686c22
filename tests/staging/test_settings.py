"""What a library or a compiled routine keeps to itself is followed too."""

import calendar
import copy
import ctypes.util
import logging
import os
import threading
import warnings
from unittest import mock

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.constants
import scipy.linalg.blas
import scipy.special
import scipy.stats
import sklearn
import sklearn.linear_model
import sklearn.metrics
import sklearn.model_selection
import sklearn.preprocessing

import glassgrad as gg

X = np.array([1.0, 2.0, 3.0])
HOLES = np.array([[1.0], [np.nan]])
LINE = sklearn.linear_model.LinearRegression().fit(X[:, None], 2 * X)


def checked(x):
    try:
        return x * len(sklearn.utils.check_array(HOLES))
    except ValueError:
        return -x


def scaled(x):
    result = sklearn.preprocessing.StandardScaler().fit_transform(X[:, None])
    return x * (1 + isinstance(result, pd.DataFrame))


CASES = {
    "an option": (scaled, lambda: sklearn.config_context(transform_output="pandas")),
    "an option that stops an error": (checked, lambda: sklearn.config_context(assume_finite=True)),
    "an option that is asked for": (
        lambda x: x * pd.get_option("display.precision"),
        lambda: pd.option_context("display.precision", 3),
    ),
    "an option as an attribute": (
        lambda x: x * pd.options.display.precision,
        lambda: pd.option_context("display.precision", 3),
    ),
    "an option behind text": (
        lambda x: x * len(pd.Series([1 / 3]).to_string()),
        lambda: pd.option_context("display.precision", 3),
    ),
    "an option behind an operator": (
        lambda x: x * float(mpmath.mpf(1) / 3),
        lambda: mpmath.workdps(2),
    ),
    "a table of constants": (
        lambda x: x * scipy.constants.value("electron mass") * 1e30,
        lambda: mock.patch.dict(scipy.constants.physical_constants, {"electron mass": (1, "", 0)}),
    ),
    "a method": (
        lambda x: x * LINE.predict(X[:, None]),
        lambda: mock.patch.object(type(LINE), "predict", lambda self, x: 5.0),
    ),
    "a method that it calls": (
        lambda x: x * LINE.predict(X[:, None]),
        lambda: mock.patch.object(type(LINE), "_decision_function", lambda self, x: 5.0),
    ),
    "a helper under traced values": (
        lambda x: sklearn.metrics.pairwise.linear_kernel(x[:, None]),
        lambda: mock.patch("sklearn.metrics.pairwise.safe_sparse_dot", lambda a, b, **_: -a @ b),
    ),
    "NumPy's options": (
        lambda x: x * np.get_printoptions()["precision"],
        lambda: np.printoptions(precision=2),
    ),
    "Python's own": (
        lambda x: x * calendar.monthcalendar(2020, 1)[1][0],
        lambda: mock.patch.object(calendar.c, "_firstweekday", 3),
    ),
}


@pytest.mark.parametrize(("f", "change"), CASES.values(), ids=CASES)
def test_a_changed_setting_is_followed(f, change, never_recompile, python_runs):
    compiled, before = gg.jit(f), f(X)
    for _ in range(3):
        np.testing.assert_allclose(compiled(X), before)
    assert python_runs == ["trace"]
    with change():
        assert not np.array_equal(f(X), before)
        np.testing.assert_allclose(compiled(X), f(X))
    np.testing.assert_allclose(compiled(X), before)


def test_a_setting_that_is_changed_and_put_back_stays_compiled(python_runs):
    def f(x):
        with sklearn.config_context(assume_finite=True):
            return checked(x)

    compiled = gg.jit(f)
    assert [compiled(1.0) for _ in range(3)] == [2, 2, 2] and python_runs == ["trace"]


@pytest.mark.filterwarnings("ignore:gg.jit")
def test_a_setting_that_the_function_changes():
    def f(x):
        precision = pd.get_option("display.precision")
        pd.set_option("display.precision", precision + 1)
        return x * precision

    with pd.option_context("display.precision", 3):
        assert list(map(gg.jit(f), [1.0] * 5)) == [3, 4, 5, 6, 7]


def test_an_entry_in_the_cache_of_a_librarys_object(never_recompile, python_runs):
    class Results:
        __module__ = "scipy.stats"
        errors = property(lambda self: self._cache["errors"])

    results = Results()
    results._cache = {"errors": np.ones(3)}
    compiled = gg.jit(lambda x: x * results.errors.sum())
    assert compiled(1.0) == 3
    results._cache["other"] = 1
    assert compiled(1.0) == 3 and python_runs == ["trace"]
    results._cache["errors"][0] = 5
    assert compiled(1.0) == 7


def test_an_attribute_that_a_librarys_wrapper_passes_on():
    class Wrapper:
        __module__ = "scipy.stats"

        def __getattribute__(self, name):
            return getattr(object.__getattribute__(self, "held"), name)

    wrapper = Wrapper()
    wrapper.held = held = sklearn.linear_model.LinearRegression().fit(X[:, None], X)
    compiled = gg.jit(lambda x: x * wrapper.coef_.sum())
    assert compiled(1.0) == pytest.approx(1)
    held.fit(X[:, None], 3 * X)
    assert compiled(1.0) == pytest.approx(3)


@pytest.mark.filterwarnings("ignore:gg.jit")
def test_a_ufunc_of_a_python_function():
    factors = [1.0]
    scale = np.frompyfunc(lambda v: v * factors[0], 1, 1)
    compiled = gg.jit(lambda x: x * scale(2.0))
    assert compiled(1.0) == 2
    factors[0] = 4.0
    assert compiled(1.0) == 8


def test_the_errors_of_special_functions():
    compiled = gg.jit(lambda x: scipy.special.gammaln(x))
    assert compiled(0.0) == np.inf
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        compiled(0.0)


def test_a_filter_that_makes_a_librarys_warning_an_error():
    compiled = gg.jit(lambda x: x * scipy.stats.pearsonr(np.ones(3), X)[0])
    with warnings.catch_warnings(action="ignore"):
        assert np.isnan(compiled(1.0))
    with warnings.catch_warnings(action="error"), pytest.raises(scipy.stats.ConstantInputWarning):
        compiled(1.0)


def test_copying_another_object_of_the_class_is_no_change(python_runs):
    compiled = gg.jit(lambda x: x * sklearn.preprocessing.Binarizer().transform(X[None]))
    compiled(1.0), copy.copy(sklearn.preprocessing.Binarizer()), compiled(1.0)
    assert python_runs == ["trace"]


def folds():
    return lambda x: x * next(sklearn.model_selection.KFold(3, shuffle=True).split(range(99)))[1][9]


def spawned():
    seeds = np.random.SeedSequence(0)
    return lambda x: x * np.random.default_rng(seeds.spawn(1)[0]).random()


def design():
    rng = np.random.default_rng(0)
    return lambda x: x * scipy.stats.qmc.LatinHypercube(1, rng=rng).random(1)[0, 0]


def sequence():
    engine = scipy.stats.qmc.Sobol(1, rng=0)
    return lambda x: x * engine.random(1)[0, 0]


def raw_bits():
    bits = np.random.PCG64(0)
    return lambda x: x * (bits.random_raw() % 1000)


@pytest.mark.filterwarnings("ignore:gg.jit")
@pytest.mark.parametrize("build", [folds, spawned, design, sequence, raw_bits])
def test_a_librarys_draws_are_those_of_the_plain_calls(build):
    def stream(calls):
        np.random.seed(0)
        return list(calls(build()))

    wanted = stream(lambda f: map(f, np.ones(8)))
    assert stream(lambda f: map(gg.jit(f), np.ones(8))) == wanted
    assert stream(lambda f: gg.vmap(f)(np.ones(8))) == wanted


@pytest.mark.filterwarnings("ignore:gg.jit")
def test_an_unseeded_bit_generator_and_a_folder(tmp_path):
    drawn = gg.jit(lambda x: x * np.random.Generator(np.random.PCG64()).random())
    assert len({drawn(1.0) for _ in range(4)}) == 4
    counted = gg.jit(lambda x: x * len(list(tmp_path.glob("*"))))
    for count in (1, 2, 3):
        (tmp_path / str(count)).touch()
        assert counted(1) == count


@pytest.mark.filterwarnings("ignore:gg.jit")
def test_a_setter_of_pythons_happens_on_every_call():
    log = logging.Logger("quiet")
    compiled = gg.jit(lambda x: log.setLevel(40) or x)
    for _ in range(3):
        log.setLevel(10)
        assert compiled(1.0) == 1 and log.level == 40


def test_the_thread_and_the_process():
    compiled = gg.jit(lambda x: x * len(threading.current_thread().name) + os.getpid())
    results = [compiled(1) - os.getpid()]
    thread = threading.Thread(target=lambda: results.append(compiled(1) - os.getpid()), name="ab")
    thread.start(), thread.join()
    assert results == [len(threading.current_thread().name), 2]


@pytest.fixture
def libc():
    return ctypes.CDLL(ctypes.util.find_library("c") or "ucrtbase")


@pytest.mark.parametrize("has_source", [True, False])
def test_a_compiled_routine_with_state_runs_once_in_each_call(libc, has_source):
    f = (lambda x: x * libc.rand()) if has_source else eval("lambda x: x * c.rand()", {"c": libc})
    libc.srand(1)
    wanted = [f(1.0) for _ in range(5)]
    libc.srand(1)
    with pytest.warns(RuntimeWarning, match="whose state cannot be seen"):
        assert list(map(gg.jit(f), [1.0] * 5)) == wanted


def test_one_in_a_custom_vjp_function_is_called_again(libc, python_runs):
    setting = ctypes.create_string_buffer(b"12")
    address, atoi = ctypes.addressof(setting), libc.atoi
    lookup = gg.custom_vjp(lambda k: k * atoi(ctypes.c_void_p(address)))
    compiled = gg.jit(lambda x: x * lookup(2.0))
    assert compiled(1.0) == 24
    setting.value = b"50"
    assert compiled(1.0) == 100 and python_runs == ["trace"]


def test_scipys_own_routines_and_inherited_ones_stay_compiled(python_runs):
    class Options(dict):
        pass

    options = Options.fromkeys("k", 2.0)
    compiled = gg.jit(lambda x: x * scipy.linalg.blas.ddot(X, X) * options.get("k"))
    assert compiled(1.0) == compiled(1.0) == 28 and python_runs == ["trace"]
