"""Each case builds a function and some edits of what it captures. After every edit, the compiled
function must agree with the plain one."""

import argparse
import collections
import contextvars
import copy
import ctypes
import dataclasses
import decimal
import functools
import importlib
import logging
import operator
import os
import sys
import threading
import types
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.sparse.linalg
import sklearn.linear_model
import sklearn.tree

import glassgrad as gg

X = np.array([1.0, 2.0, 3.0])
CASES = []


def case(function):
    CASES.append(function)
    return function


def assign(owner, name, value):
    return lambda: setattr(owner, name, value)


def put(owner, key, value):
    return lambda: operator.setitem(owner, key, value)


def module_with(source):
    module = types.ModuleType("settings_of_a_user")
    exec("import numpy as np\n" + source, vars(module))
    return module


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Model:
    offset = 1.0

    def __init__(self, lam=2.0):
        self.lam = lam

    def loss(self, x):
        return self.penalty(x) + self.offset

    def penalty(self, x):
        return self.lam * x

    @property
    def twice(self):
        return 2 * self.lam

    @classmethod
    def shift(cls, x):
        return x + cls.offset

    def __call__(self, x):
        return sum(self.lam * x * k for k in (1, 2))

    def __rmul__(self, x):
        return x * self.lam

    __array_ufunc__ = None


@case
def a_global():
    m = module_with("lam = 2.0\ndef f(x): return lam * x")
    return m.f, [assign(m, "lam", value) for value in (3.0, 4, np.float32(0.1), X * 2)]


@case
def a_row_of_a_structured_array():
    table = np.ones(2, [("gain", float)])
    row = table[0]
    return lambda x: x * row["gain"], [put(table, "gain", 3.0)]


@case
def the_class_of_an_instance():
    thing = Box()
    return lambda x: x * (2 + isinstance(thing, Box)), [assign(thing, "__class__", Model)]


@case
def the_sign_of_zero():
    m = module_with("zero = 0.0\ndef f(x): return np.copysign(x, zero)")
    return m.f, [assign(m, "zero", -0.0)]


@case
def a_cell():
    lam = 2.0

    def edit():
        nonlocal lam
        lam += 1

    return lambda x: lam * x, [edit, edit]


@case
def a_flag_and_a_name():
    m = module_with(
        "on, mode = True, 'a'\ndef f(x): return x * (1 + on) * (3 if mode == 'a' else 5)"
    )
    return m.f, [assign(m, "on", False), assign(m, "mode", "b")]


@case
def a_helper_of_a_helper():
    m = module_with("k = 2\ndef h(x): return k * x\ndef g(x): return h(x)\ndef f(x): return g(x)")
    return m.f, [assign(m, "k", 3), assign(m, "h", np.sin), assign(m, "g", lambda x: -x)]


@case
def a_reloaded_function():
    def helper(x):
        return 2 * x

    return lambda x: helper(x), [assign(helper, "__code__", (lambda x: 3 * x).__code__)]


@case
def a_builtin_that_gets_shadowed():
    m = module_with("def f(x): return abs(x)")
    return m.f, [assign(m, "abs", np.negative)]


@case
def default_arguments():
    def f(x, options={"k": 2.0}, *, weights=np.ones(3)):  # noqa: B006, B008
        return x * options["k"] * weights

    return f, [put(f.__defaults__[0], "k", 3.0), put(f.__kwdefaults__["weights"], 0, 5.0)]


@case
def another_module():
    m = module_with("lam = 2.0")
    return lambda x: m.lam * x, [assign(m, "lam", 3.0)]


@case
def imports_inside_the_function():
    def f(x):
        import settings_of_a_user
        from settings_of_a_user import b

        return settings_of_a_user.a * x + b

    m = sys.modules["settings_of_a_user"] = module_with("a = b = 2.0")
    return f, [assign(m, "a", 3.0), assign(m, "b", 4.0)]


@case
def keys():
    cfg = {"opt": {"lr": [0.1, 0.2]}}
    edits = [
        put(cfg["opt"]["lr"], 1, 0.3),
        put(cfg["opt"], "lr", [1, 2]),
        put(cfg, "opt", {"lr": X}),
    ]
    return lambda x: cfg["opt"]["lr"][1] * x, edits


@case
def keys_that_are_computed_or_missing():
    cfg, name = {"a": 2.0}, "a"
    return lambda x: cfg[name] * x + cfg.get("b", 0), [put(cfg, "a", 3.0), put(cfg, "b", 1.0)]


@case
def keywords_unpacked():
    cfg = {"k": 2.0}
    return lambda x: (lambda x, k: k * x)(x, **cfg), [put(cfg, "k", 3.0)]


@case
def other_containers():
    queue, chosen = collections.deque([1.0]), {1}
    layers, counts = collections.ChainMap({}, {"a": 1.0}), collections.Counter(a=1)
    edits = [
        lambda: queue.append(2.0),
        lambda: chosen.add(5),
        put(layers, "a", 2),
        put(counts, "a", 4),
    ]
    return lambda x: x * sum(queue) * sum(chosen) * layers["a"] * counts["a"], edits


@case
def a_long_list():
    boxes = [Box(k=1.0) for _ in range(300)]
    return lambda x: x * sum(box.k for box in boxes), [assign(boxes[-1], "k", 2.0), boxes.pop]


@case
def methods():
    class Mine(Model):
        pass

    model = Mine()
    return model.loss, [
        assign(model, "lam", 3.0),
        assign(Mine, "offset", 2.0),
        assign(model, "offset", 5.0),
        assign(Mine, "penalty", lambda self, x: -x),
        assign(model, "penalty", np.cos),
    ]


@case
def a_class_method():
    class Mine(Model):
        pass

    return lambda x: Mine.shift(x), [assign(Mine, "offset", 2.0)]


@case
def a_property():
    model = Model()
    return lambda x: model.twice * x, [assign(model, "lam", 3.0)]


@case
def a_callable_object():
    model = Model()
    return model, [assign(model, "lam", 3.0)]


@case
def an_operator():
    model = Model()
    return lambda x: x * model, [assign(model, "lam", 3.0)]


@case
def an_overridden_method():
    class Mine(Model):
        def penalty(self, x):
            return super().penalty(x) + 1

    model = Mine()
    return model.loss, [assign(model, "lam", 3.0)]


@case
def layers_in_a_loop():
    net = Box(layers=[Model(), Model()])

    def f(x):
        for layer in net.layers:
            x = layer.penalty(x)
        return x

    edits = [assign(net.layers[1], "lam", 3.0), lambda: net.layers.append(Model(5.0))]
    return f, [*edits, lambda: setattr(net.layers[2], "lam", 7.0)]


@case
def an_object_handed_to_a_helper():
    def helper(x, options):
        inner = options.inner
        return inner.k * x

    cfg = argparse.Namespace(inner=types.SimpleNamespace(k=2.0))
    return lambda x: helper(x, cfg), [assign(cfg.inner, "k", 3.0), assign(cfg, "inner", Box(k=4))]


@case
def a_choice_between_objects():
    a, b, first = Box(k=1.0), Box(k=2.0), True
    return lambda x: (a if first else b).k * x, [assign(a, "k", 3.0)]


@case
def an_object_made_inside():
    m = module_with(
        "k = 2.0\nclass Layer:\n def __init__(self): self.k = k\n"
        " def run(self, x): return self.k * x + c\nc = 0\ndef f(x): return Layer().run(x)"
    )
    return m.f, [assign(m, "k", 3.0), assign(m, "c", 1.0)]


@case
def reflection():
    box, names = Box(a=2.0), ["a", "b"]
    edits = [assign(box, "a", 3.0), assign(box, "b", 4.0)]
    return lambda x: x * sum(getattr(box, name, 0) for name in names), edits


@case
def the_instance_dictionary():
    box = Box(a=2.0)
    return lambda x: x * sum(vars(box).values()), [assign(box, "a", 3.0), assign(box, "b", 4.0)]


@case
def globals_by_name():
    m = module_with("k = 2.0\ndef f(x): return globals()['k'] * x")
    return m.f, [assign(m, "k", 3.0)]


@case
def a_module_by_name():
    m = sys.modules["settings_of_a_user"] = module_with("k = 2.0")
    return lambda x: sys.modules["settings_of_a_user"].k * x, [assign(m, "k", 3.0)]


@case
def an_attribute_that_is_missing_at_first():
    box = types.SimpleNamespace()
    return lambda x: x * getattr(box, "k", 1.0), [assign(box, "k", 2.0), lambda: delattr(box, "k")]


@case
def views_of_a_dict():
    a, b = {"k": 1.0}, {"k": 1.0}
    proxy, values = types.MappingProxyType(a), b.values()
    return lambda x: x * proxy["k"] + sum(values), [put(a, "k", 2.0), put(b, "j", 3.0)]


@case
def an_object_that_changes_its_class():
    class Other(Model):
        offset = 5.0

    model = Model()
    return lambda x: x + model.offset, [assign(model, "__class__", Other)]


@case
def a_cache_that_is_cleared():
    box = Box(k=1.0)
    cached = functools.cache(lambda n: np.full(n, box.k))
    edits = [assign(box, "k", 2.0), cached.cache_clear, lambda: cached(1).fill(7)]
    return lambda x: x * cached(1), edits


@case
def a_function_that_is_registered_later():
    factor = functools.singledispatch(lambda key: 1.0)
    return lambda x: x * factor("a"), [lambda: factor.register(str, lambda key: 5.0)]


@case
def a_table_that_is_read_by_column_and_whole():
    table = pd.DataFrame({"a": [1.0, 2.0, 3.0], "g": list("xxy")})

    def f(x):
        return x * table.a.mean() + table.groupby("g").a.sum().iloc[0]

    return f, [put(table.loc, (1, "g"), "y")]


@case
def objects_that_a_library_copies_or_looks_into():
    boxes, settings = [types.SimpleNamespace(k=1.0)], {"a": [1.0]}

    def f(x):
        return x * sum(map(operator.attrgetter("k"), boxes)) + copy.deepcopy(settings)["a"][0]

    return f, [assign(boxes[0], "k", 4.0), put(settings["a"], 0, 2.0), assign(boxes[0], "k", 5.0)]


@case
def the_precision_of_decimals_and_a_loggers_level():
    log, context = logging.Logger("quiet", logging.ERROR), decimal.getcontext()

    def f(x):
        return x * float(decimal.Decimal(1) / 3) + log.getEffectiveLevel()

    return f, [assign(context, "prec", 2), assign(context, "prec", 28), lambda: log.setLevel(10)]


@case
def an_environment_variable():
    os.environ["GLASSGRAD_TEST_FACTOR"] = "2"
    edits = [
        put(os.environ, "GLASSGRAD_TEST_FACTOR", "3"),
        lambda: os.environ.pop("GLASSGRAD_TEST_FACTOR"),
    ]
    return lambda x: x * int(os.environ.get("GLASSGRAD_TEST_FACTOR", 1)), edits


@case
def a_match_statement():
    box = Box(k=2.0)

    def f(x):
        match box:
            case Box(k=k):
                return k * x

    return f, [assign(box, "k", 3.0)]


@case
def attributes_from_a_dictionary():
    class Attributes(dict):
        __getattr__ = dict.__getitem__

    cfg = Attributes(k=2.0)
    return lambda x: cfg.k * x, [put(cfg, "k", 3.0)]


@case
def attributes_passed_on():
    class Proxy:
        def __getattr__(self, name):
            return getattr(box, name)

    box, proxy = Box(k=2.0), Proxy()
    return lambda x: proxy.k * x, [assign(box, "k", 3.0)]


@case
def a_descriptor():
    class Parameter:
        def __get__(self, owner, kind):
            return owner.values["k"]

    class Owner(Box):
        k = Parameter()

    owner = Owner(values={"k": 2.0})
    return lambda x: owner.k * x, [put(owner.values, "k", 3.0)]


@case
def a_cached_property():
    class Owner(Box):
        @functools.cached_property
        def k(self):
            return 2 * self.a

    owner = Owner(a=1.0)
    return lambda x: owner.k * x, [assign(owner, "k", 3.0), lambda: delattr(owner, "k")]


@case
def dataclasses_with_slots_or_frozen():
    loose = dataclasses.make_dataclass("Loose", ["k"], slots=True)(2.0)
    frozen = dataclasses.make_dataclass("Frozen", ["inner"], frozen=True)([2.0])
    edits = [assign(loose, "k", 3.0), put(frozen.inner, 0, 4.0)]
    return lambda x: dataclasses.astuple(loose)[0] * frozen.inner[0] * x, edits


@case
def a_named_tuple():
    point = collections.namedtuple("Point", "a b")(np.ones(3), [1.0])
    return lambda x: point.a * x + point.b[0], [put(point.a, 0, 3.0), put(point.b, 0, 4.0)]


@case
def partials_and_decorators():
    m = module_with("k = 2.0\ndef f(box, x, cfg): return k * box.k * cfg['k'] * x")
    box, cfg = Box(k=2.0), {"k": 2.0}
    f = functools.partial(np.errstate(all="ignore")(m.f), box, cfg=cfg)
    return f, [assign(m, "k", 3.0), assign(box, "k", 4.0), put(cfg, "k", 5.0)]


@case
def a_function_attribute():
    def f(x):
        return f.k * x

    f.k = 2.0
    return f, [assign(f, "k", 3.0)]


@case
def every_transformation():
    model = Model()
    inner = gg.jit(gg.vmap(gg.grad(gg.checkpoint(lambda x: model.loss(x**3)))))
    return gg.jacobian(inner), [assign(model, "lam", 3.0)]


@case
def an_attribute_that_may_be_absent():
    box = Box()
    return lambda x: x * getattr(box, "a", 1.0), [assign(box, "a", 3.0), assign(box, "a", 4.0)]


@case
def a_name_that_is_put_together():
    box, number = Box(w1=2.0), "1"
    return lambda x: x * getattr(box, "w" + number), [assign(box, "w1", 3.0)]


@case
def a_method_that_a_library_calls():
    class Mine(scipy.sparse.linalg.LinearOperator):
        def _matvec(self, v):
            return box.k * v

    box, operator = Box(k=2.0), Mine(float, (3, 3))
    return lambda x: x * (operator @ np.ones(3)), [assign(box, "k", 3.0)]


@case
def indirect_holders():
    box, variable, local = Box(k=2.0), contextvars.ContextVar("k"), threading.local()
    local.k, reference, vectorized = 2.0, weakref.ref(box), np.vectorize(lambda v: v * box.c)
    box.c = 1.0
    vectorized(X)
    edits = [assign(box, "k", 3.0), lambda: variable.set(2), assign(local, "k", 5.0)]

    def f(x):
        return x * reference().k * variable.get(1) * local.k * vectorized(np.ones(3))

    return f, [*edits, assign(box, "c", 7.0)]


@case
def an_array_edited_or_replaced():
    box = Box(a=np.ones(3))
    return lambda x: box.a * x, [put(box.a, 0, 2.0), put(box.a, 1, 3.0), assign(box, "a", -X)]


@case
def entries_and_statistics_of_an_array():
    a = np.ones(3)
    return lambda x: a[0] * x + a.sum() + (a * 2) * x, [put(a, 0, 2.0), put(a, 2, 3.0)]


@case
def an_array_used_both_ways():
    a = np.arange(3.0)
    return lambda x: a * x / a.std(), [put(a, 0, 5.0), put(a, 1, 7.0)]


@case
def a_large_array_refilled():
    a = np.ones((10_000, 3))
    return lambda x: (a.T @ a) @ x, [put(a, ..., 2.0), put(a, (slice(None), 1), 3.0)]


@case
def index_and_mask_arrays():
    index, mask = np.array([0, 1]), np.array([True, False, True])
    edits = [put(index, 0, -1), put(mask, 1, True), put(index, 1, 2), put(mask, 0, False)]
    return lambda x: x[index] + x[mask].sum(), edits


@case
def a_buffer_refilled_during_the_trace():
    buffer = np.zeros(3)

    def f(x):
        for k in (2.0, 3.0):
            buffer[:] = k
            x = x * buffer
        return x

    return f, [put(buffer, ..., 7.0), put(buffer, ..., 8.0)]


@case
def a_buffer_filled_once_in_each_call():
    buffer = np.full(3, 2.0)

    def f(x):
        buffer.fill(2.0)
        return x * buffer

    return f, [put(buffer, ..., 7.0), put(buffer, ..., 8.0)]


@case
def a_data_frame():
    frame = pd.DataFrame({"a": X, "b": X})
    edits = [put(frame, "a", -X), put(frame.loc, (0, "b"), 9.0)]
    return lambda x: frame["a"].to_numpy() * x + frame.b.values, edits


@case
def an_object_of_a_library():
    curve = scipy.interpolate.CubicSpline(X, X**2)
    return lambda x: curve(1.5) * x, [put(curve.c, ..., 1.0)]


@case
def one_entry_behind_a_product():
    a = np.ones((50_000, 3))
    return lambda x: (a.T @ a) @ x, [put(a, (1234, 0), 1001.0), put(a, (49_999, 2), 0.0)]


@case
def a_large_array_that_is_read_only():
    a = np.ones((50_000, 3))
    older_view = a[0]
    a.setflags(write=False)

    def edit():
        a.setflags(write=True)
        a[1234, 0] = 1001.0
        a.setflags(write=False)

    return lambda x: (a.T @ a) @ x, [edit, put(older_view, 1, 7.0)]


@case
def one_entry_behind_a_routine_that_meets_a_traced_value():
    grid, heights = np.linspace(0, 4, 20_001), np.ones(20_001)
    edits = [put(heights, 5000, 7.0), put(grid, -1, 5.0)]
    return lambda x: np.interp(x, grid, heights) + np.average(grid, weights=heights), edits


@case
def a_few_entries_of_a_large_array():
    times = np.arange(100_000.0)
    return lambda x: x * (times[1] - times[0]) + times[2:5], [put(times, 1, 0.5), put(times, 3, 0)]


@case
def a_polynomial_and_an_interpolator():
    p, line = np.poly1d([1.0, 2]), scipy.interpolate.interp1d(X, X**2)
    grid = scipy.interpolate.RegularGridInterpolator((X,), X.copy())
    edits = [put(p, 1, 5.0), put(p.coeffs, 1, 0.0), put(line.y, 0, 3.0), put(grid.values, 1, 9.0)]
    return lambda x: p(x) + p(2.0) + line(1.5) + grid([2.5]), edits


@case
def sparse_matrices():
    a, b = scipy.sparse.lil_array(np.eye(3)), scipy.sparse.csc_array(np.eye(3))
    scipy.sparse.linalg.spsolve(b, X)  # which leaves notes in the matrix
    edits = [put(a, (0, 1), 4.0), put(a, (0, 0), 2.0), put(b.data, 1, 5.0)]
    return lambda x: a @ x + scipy.sparse.linalg.spsolve(b, x), edits


@case
def a_sparse_matrix_that_is_a_dict():
    a = scipy.sparse.dok_array(np.eye(3))
    return lambda x: a @ x + a.nnz, [put(a, (0, 1), 4.0)]


@case
def what_a_table_holds_besides_its_values():
    table = pd.DataFrame({"c": pd.Categorical(list("abc"))})
    table.attrs["dt"] = 0.1

    def f(x):
        return x[table.c.cat.codes.to_numpy()] * table.attrs["dt"] + len(table.index.name or "")

    reordered = table.c.cat.reorder_categories(list("cba"))
    edits = [put(table, "c", reordered), put(table.attrs, "dt", 0.2)]
    return f, [*edits, lambda: setattr(table.index, "name", "row")]


@case
def a_number_of_ctypes():
    number = ctypes.c_double(2)
    return lambda x: x * number.value, [assign(number, "value", 5)]


@case
def models_that_are_fitted_again():
    line = sklearn.linear_model.LinearRegression().fit(X[:, None], X)
    steps = sklearn.tree.DecisionTreeRegressor(random_state=0).fit(X[:, None], X)
    edits = [lambda: line.fit(X[:, None], -X), lambda: steps.fit(X[:, None], X**2)]
    return lambda x: x * line.predict(X[:, None]) * steps.predict(X[:, None]), edits


@case
def a_patched_function_of_a_library():
    fake = types.ModuleType("scipy.patched")
    fake.exp = np.exp
    return lambda x: fake.exp(x), [assign(fake, "exp", np.sin)]


@case
def replaced_defaults():
    def helper(x, k=2.0):
        return k * x

    return lambda x: helper(x), [assign(helper, "__defaults__", (3.0,))]


@case
def a_function_that_a_solver_calls():
    box = Box(k=2.0)
    return lambda x: x * scipy.integrate.quad(lambda t: box.k * t, 0, 1)[0], [assign(box, "k", 3.0)]


@case
def text_that_is_evaluated():
    m = module_with("k = 2.0")
    frame, box = pd.DataFrame({"a": X}), Box(k=1.5)

    def f(x):
        least = box.k  # noqa: F841
        return x * len(frame.query("a > @least")) * eval("m.k", {"m": m})

    return f, [assign(box, "k", 2.5), assign(m, "k", 3.0)]


@case
def the_ways_that_python_looks_inside():
    pairs, flags, arrays = [((1.0, np.ones(2)), 2.0)], [], [np.ones(3), np.ones(3)]
    names = {"a": np.ones(3)}

    def f(x):
        for (a, (b, c)), d in pairs:
            x = x * a + b * c * d
        x = x + (2 if flags else 3) + sum(reversed(arrays)) + sum(names.values()) - arrays[0]
        return x + [*arrays][1] * {**names}["a"] + -arrays[0] + (2 in arrays[1]) + len(f"{flags}")

    edits = [put(pairs[0][0][1], 0, 4.0), lambda: flags.append(1), put(arrays[1], 0, 2.0)]
    return f, [*edits, put(names["a"], 1, 5.0), put(arrays[0], 2, 8.0), put(flags, 0, 100)]


@case
def what_a_compiled_loop_reads():
    rates, rows = [1.0] * 40, [(1.0, np.ones(3)) for _ in range(40)]
    first, second, data = Box(k=1.0), Box(k=2.0), np.ones((40, 3))

    def f(x):
        for i in range(40):
            box = first if x[0] > i else second
            x = np.tanh(x) * rates[i] + rows[i][1] * box.k + data[i] + data[i, :i].sum()
        return x

    edits = [put(rates, 39, 2.0), put(rows[39][1], 1, 3.0), assign(second, "k", 4.0)]
    return f, [*edits, put(data, (39, 0), 5.0)]


@pytest.mark.filterwarnings("ignore:gg.jit")
@pytest.mark.parametrize("build", CASES)
def test_results_follow_every_edit(build, either_policy, python_runs):
    f, edits = build()
    compiled = gg.jit(f)
    for _ in range(3):
        np.testing.assert_allclose(compiled(X), f(X))
    python_runs.clear()
    compiled(X)
    assert python_runs == [], "checks that always fail would make this test pointless"
    for edit in edits:
        edit()
        for _ in range(2):
            np.testing.assert_allclose(compiled(X), f(X))


def test_objects_and_classes_among_the_arguments(never_recompile):
    @dataclasses.dataclass
    class Layer:
        w: float

        def run(self, x):
            return self.w * x * box.k

    box, model = Box(k=2.0), Model()
    compiled = gg.jit(lambda x, layer, model: model.loss(layer.run(x)))
    assert compiled(1.0, Layer(3.0), model) == 13
    box.k = 3.0
    assert compiled(1.0, Layer(3.0), model) == 19
    model.lam = 1.0
    assert compiled(1.0, Layer(3.0), model) == 10


def test_an_installed_package(tmp_path, monkeypatch, never_recompile):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "physics_of_a_user.py").write_text(
        "g = 9.8\ndef a(x): return g * x\ndef b(x): return a(x)\ndef c(x): return b(x)"
    )
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    physics = importlib.import_module("physics_of_a_user")
    own, used = gg.jit(physics.c), gg.jit(lambda x: physics.b(x))
    assert own(1.0) == used(1.0) == 9.8
    physics.g = 1.6
    assert own(1.0) == used(1.0) == 1.6


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[2],
        lambda a: a[:, 1],
        lambda a: a[::-1, None, 1::2],
        lambda a: a[1, 2, ...],
        lambda a: a.ravel("K")[3:20],
        lambda a: a.diagonal(),
        lambda a: np.broadcast_to(a[0], (2, 6)),
        lambda a: np.lib.stride_tricks.sliding_window_view(a[0], 3),
    ],
)
def test_views_of_a_refilled_array_stay_compiled(view, order, never_recompile, python_runs):
    a = np.array(np.arange(24.0).reshape(4, 6), order=order)
    compiled = gg.jit(lambda x: x * view(a))
    for step in range(5):
        a += step
        np.testing.assert_array_equal(compiled(2.0), 2 * view(a))
    assert python_runs == ["trace"]


def test_one_entry_of_a_large_array_is_followed(never_recompile):
    data = np.zeros((10_000, 3))
    compiled = gg.jit(gg.grad(lambda w: np.sum(data @ w)))
    assert compiled(X).tolist() == [0, 0, 0]
    data[4321, 1] = 5.0
    assert compiled(X).tolist() == [0, 5, 0]


def test_what_the_function_does_not_read_may_change(never_recompile, python_runs):
    class Trainer(Model):
        def step(self, x, log):
            nonlocal calls
            calls += 1
            self.calls += 1
            self.counts["step"] += 1
            self.history.append(1)
            return self.loss(x.copy()) * getattr(self, "k", 1) * self.cfg["lr"]

    calls, trainer = 0, Trainer()
    vars(trainer).update(calls=0, counts={"step": 0}, history=[], cfg={"lr": 1.0}, log=0)
    compiled = gg.jit(trainer.step)
    for epoch in range(3):
        trainer.epoch = trainer.cfg["epoch"] = trainer.log = epoch
        trainer.lam = float("2.0")
        trainer.history.append(compiled(X, None))
    assert python_runs == ["trace"]
    assert calls == trainer.calls == 3


def test_there_is_no_limit_to_what_is_followed():
    rows = [[1.0] for _ in range(30_000)]
    compiled = gg.jit(lambda x: x * np.sum(rows))
    with warnings.catch_warnings(action="ignore"):
        assert compiled(1.0) == compiled(1.0) == 30_000
        rows[-1][0] = 2.0
        assert compiled(1.0) == 30_001


def test_what_keeps_changing_becomes_an_input(always_recompile, python_runs):
    settings, batch = {"rate": 0.0}, np.ones((5, 2))
    compiled = gg.jit(lambda x: x * settings["rate"] * batch.std())
    for step in range(9):
        settings["rate"], batch[0, 0] = step / 2, step
        assert compiled(2.0) == pytest.approx(step * batch.std())
    assert python_runs == ["trace", "trace"]


def test_the_rest_of_the_process_is_left_alone(request, never_recompile, python_runs):
    log, name = logging.getLogger("fit"), "k"
    settings = Box(k=2.0, log=log, session=request.session, np=np, system=sys, frame=pd.DataFrame())

    def f(x):
        assert x.ndim == 1 and not hasattr(x[0], "__len__")
        log.debug("%s in %s", x.shape, request.node.name)
        return x * getattr(settings, name)

    compiled = gg.jit(f)
    assert compiled(X)[0] == compiled(X)[0] == 2
    assert python_runs == ["trace"]
    settings.k = 3.0
    assert compiled(X)[0] == 3


def test_only_the_columns_that_are_read_are_compared(never_recompile, python_runs):
    frame = pd.DataFrame({"a": X, "b": X, "fitted": X})
    compiled = gg.jit(lambda x: x * frame["a"].to_numpy() + frame.b.to_numpy())
    for _ in range(3):
        frame["fitted"] = compiled(2.0)
    assert python_runs == ["trace"]


def test_settings_deep_in_the_objects_of_a_package(tmp_path, monkeypatch, never_recompile):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "configuring.py").write_text(
        "class Leaf:\n def __init__(self, held): self._held = held\n"
        "class Config:\n def __init__(self, **items):\n"
        "  self._items = {name: Leaf(item) for name, item in items.items()}\n"
        " def __getattr__(self, name): return self._items[name]._held\n"
        " def set(self, name, value): self._items[name]._held = value"
    )
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    make = importlib.import_module("configuring").Config
    cfg = make(model=make(k=2.0))
    compiled = gg.jit(lambda x: cfg.model.k * x)
    assert compiled(1.0) == 2
    cfg.model.set("k", 3.0)
    assert compiled(1.0) == 3


def test_the_text_of_a_constant_follows_the_print_options():
    compiled = gg.jit(lambda x: x * len(str(np.array([1 / 3]))))
    assert compiled(1) == len("[0.33333333]")
    with np.printoptions(precision=2):
        assert compiled(1) == len("[0.33]")


def test_tracing_leaves_a_sparse_matrix_and_a_dict_as_they_were():
    a, totals = scipy.sparse.dok_array(np.eye(3)), {"first": 1.0}

    def f(x):
        totals[len(totals)] = x.sum()
        return a @ x + sum(totals.values())

    with warnings.catch_warnings(action="ignore"):
        assert gg.jit(f)(X).tolist() == [8, 9, 10]
    assert a.nnz == 3 and totals == {"first": 1, 1: 6}


def test_categories_and_attrs_of_a_table_that_is_an_argument(never_recompile):
    table = pd.DataFrame({"c": pd.Categorical(list("abc")), "a": X})
    compiled = gg.jit(lambda t: t.a.to_numpy()[t.c.cat.codes.to_numpy()] * t.attrs.get("k", 1))
    assert compiled(table).tolist() == [1, 2, 3]
    table.attrs["k"] = 2
    assert compiled(table).tolist() == [2, 4, 6]
    table.attrs.clear()
    table["c"] = table.c.cat.reorder_categories(list("cba"))
    assert compiled(table).tolist() == [3, 2, 1]
