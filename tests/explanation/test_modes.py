import numpy as np
import pytest
from explanation.worked import assert_says, explained_delivery, neuron

import glassgrad as gg
from glassgrad import ops
from glassgrad.explanation import modes


def test_the_delivery_network_counted_by_hand():
    # x @ W1: 6, + b1: 4, relu: 2, a1 @ W2: 4, + b2: 2, - y: 1, the square: 1.
    c = explained_delivery().compare_modes()
    assert (c.parameters, c.sweeps, c.backward, c.forward) == (11, 11, 20, 220)
    assert_says(c, "forward 11 20 220 backward 1 20 20", "the same gradient", "11 times the work")


def test_most_of_a_neurons_gradient_is_local():
    assert_says(
        gg.explain(neuron, 2, -1, 0.5, 1).compare_modes(),
        "∂f/∂θ1 = ∂f/∂v × ∂v/∂u × ∂u/∂θ1 = ∂f/∂v × (v × (1 - v)) × t1",
        "quadratic",
        "∂f/∂v = Σ ∂f/∂w × ∂w/∂v",
        "linear",
        "credit",
    )


def test_forward_grows_with_the_square_and_backward_in_proportion():
    def counts(width):
        model = gg.nn.MLP([3, width, 1], seed=0)
        c = gg.explain(lambda m, x: m(x) ** 2, model, np.ones(3), wrt="m").compare_modes()
        assert c.sweeps == c.parameters
        return np.log([c.parameters, c.forward, c.backward])

    size, forward, backward = counts(32) - counts(8)
    assert (forward / size, backward / size) == pytest.approx((2, 1), abs=0.05)


def test_dead_code_is_not_counted():
    def f(x, y):
        _unused = np.sin(x) * y
        return x * y

    c = gg.explain(f, 1.0, 2.0).compare_modes()
    assert (c.forward, c.backward) == (4, 2)


def test_a_large_graph_says_how_many_sweeps_ran(monkeypatch):
    monkeypatch.setattr(modes, "_BUDGET", 0)
    c = explained_delivery().compare_modes()
    assert (c.sweeps, c.forward) == (3, 220)
    assert_says(c, "Only 3 of its sweeps were run")


def test_a_disagreement_is_reported(monkeypatch):
    monkeypatch.setattr(ops.UFUNCS[np.sin], "forward", lambda node, given, fetch: given[0])
    assert_says(gg.explain(np.sin, 1.0).compare_modes(), "Their gradients differ")
