"""A result that was kept from an earlier call is refused. A test against a fixed value is not."""

import contextlib
import io
import math
import pickle
import sqlite3
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassgrad as gg
from glassgrad.transforms.rehearsing import rehearsed

SAME = {
    "array_equal": np.array_equal,
    "allclose": lambda a, b: np.allclose(a, b),
    "entries": lambda a, b: (a == b).all(),
    "none differ": lambda a, b: not np.any(b != a),
    "no difference": lambda a, b: not (a - b).any(),
    "largest difference": lambda a, b: np.abs(a - b).max() < 1e-12,
    "distance": lambda a, b: np.linalg.norm(b - a) == 0,
    "ratio": lambda a, b: np.abs((a + 1) / (b + 1) - 1).max() < 1e-12,
    "relative": lambda a, b: np.linalg.norm(a - b) <= 1e-12 * np.linalg.norm(a),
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
        with pytest.raises(gg.TraceError, match="work is skipped"):
            derivative(f)(x)


@pytest.mark.parametrize("is_same", SAME.values(), ids=SAME)
def test_a_result_kept_from_a_compiled_call(is_same):
    compiled = gg.jit(gg.grad(Calculator(is_same).energy))
    for x in np.arange(10.0).reshape(5, 2):
        assert_allclose(compiled(x), np.cos(x) + 2 * x)
    with pytest.raises(gg.TraceError, match="work is skipped"):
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
    with pytest.raises(gg.TraceError, match="work is skipped"):
        gg.grad(f)(2.0)


@pytest.mark.parametrize(
    "key_of", [str, repr, lambda x: (f"{x:.10g}", 1), lambda x: (round(x, 9), 1)]
)
def test_a_cache_keyed_by_text_or_a_rounded_number(key_of):
    def by_item(x):
        if (key := key_of(x)) not in cache:
            cache[key] = x**3
        return cache[key]

    cache = {}
    for f in (by_item, lambda x: cache.setdefault(key_of(x), x**3)):
        cache.clear()
        assert gg.grad(f)(0.5) == 0.75
        f(1.5)
        with pytest.raises(gg.TraceError, match="work is skipped"):
            gg.grad(f)(1.5)


def test_a_solver_that_starts_at_its_answer():
    def root(a):
        x = 1.0
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    assert_allclose(gg.grad(root)(4.0), 0.25)
    for derivative in (gg.grad(root), gg.jit(gg.grad(root))):
        with pytest.raises(gg.TraceError, match="at least one step"):
            derivative(1.0)


CENTRE, ZERO = np.array([1.0, 2]), 0.0


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: x[0] if x[0] == 1 else x[1], [1, 0]),
        (lambda x: x.sum() if np.array_equal(x, CENTRE) else x @ x, [1, 1]),
        (lambda x: ZERO * x[0] if (r := np.linalg.norm(x - CENTRE)) < 1e-9 else r, [0, 0]),
        (lambda x: ((x - CENTRE) ** 3).sum() + np.allclose(x, CENTRE) * ZERO, [0, 0]),
        (lambda x: x @ gg.stop_gradient(x) + np.allclose(x, CENTRE) * ZERO, [1, 2]),
        (lambda x: [f"x={x[0]}", x[1] * {"q1.0": 2}["q1.0"]][1], [0, 2]),
    ],
)
def test_a_branch_a_corner_or_a_stopped_gradient_is_no_loss(f, slope):
    assert gg.grad(f)(CENTRE).tolist() == slope


@pytest.mark.parametrize("transform", [gg.grad, lambda f: gg.jit(gg.grad(f))])
def test_looking_into_a_match_leaves_no_sign(transform, capsys):
    class Trainer:
        def __init__(self):
            self.rng, self.steps, self.seen, self.buffer = (
                np.random.default_rng(0),
                0,
                [],
                np.zeros(2),
            )

        def loss(self, w):
            self.steps += 1
            self.buffer += 1
            self.seen.append(float(w[0]))
            print("step")
            is_at_start = np.linalg.norm(w - CENTRE) < 1e-9
            return self.rng.normal() * (w @ w) + (ZERO if is_at_start else 0)

    trainer, rng = Trainer(), np.random.default_rng(0)
    gradient = transform(trainer.loss)
    for _ in range(3):
        assert_allclose(gradient(CENTRE), 2 * rng.normal() * CENTRE)
    assert (trainer.steps, trainer.seen, list(trainer.buffer)) == (3, [1, 1, 1], [3, 3])
    assert capsys.readouterr().out == "step\n" * 3


def test_what_cannot_be_undone_is_not_done():
    batches = iter([1.0, 2, 3])
    gradient = gg.grad(lambda w: next(batches) * w[0] + np.allclose(w, CENTRE) * ZERO)
    assert [gradient(CENTRE)[0] for _ in range(3)] == [1, 2, 3]


def test_a_stream_or_a_database_is_used_once():
    stream, table = (
        io.BytesIO(b"".join(map(pickle.dumps, (1, 2, 3, 4)))),
        sqlite3.connect(":memory:"),
    )
    table.execute("create table steps(a)")

    def reads(w):
        return w[0] * pickle.load(stream) + np.allclose(w, CENTRE) * ZERO

    def writes(w):
        table.execute("insert into steps values(1)")
        return w[0] + np.allclose(w, CENTRE) * ZERO

    with warnings.catch_warnings(action="ignore"), contextlib.closing(table):
        for count, transform in enumerate([gg.grad, gg.grad, lambda f: gg.jit(gg.grad(f))], 1):
            assert transform(reads)(CENTRE)[0] == count and transform(writes)(CENTRE)[0] == 1
            assert table.execute("select count(*) from steps").fetchone() == (count,)


def test_a_narrow_band_has_its_own_slope():
    rest = 300.0

    def friction(v):
        return (v - rest) / 1e-3 if abs(v - rest) < 1e-3 else np.sign(v - rest)

    assert gg.grad(friction)(rest) == gg.grad(friction)(300.0004) == 1000


def test_an_attribute_whose_descriptor_only_sets():
    class Watched:
        def __set__(self, owner, value):
            vars(owner)["items"] = value

    class Graph:
        items = Watched()

    def f(w):
        graph.items.pop()
        return w[0] * len(graph.items) + np.allclose(w, CENTRE) * ZERO

    graph = Graph()
    graph.items = [1] * 9
    assert [gg.grad(f)(CENTRE)[0] for _ in range(2)] == [8, 7]


def test_nothing_is_rehearsed_while_another_thread_runs():
    has_started, may_end = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (has_started.set(), may_end.wait()))
    thread.start(), has_started.wait()
    try:
        with pytest.raises(ValueError, match="another thread"):
            rehearsed(list, list, ())
    finally:
        may_end.set(), thread.join()
    assert rehearsed(list, list, ()) == []
