import math

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.core import tree

rng = np.random.default_rng(0)


def shaken(layer):
    """With biases that are not zero."""
    return tree.map_leaves(lambda x: x + rng.normal(size=x.shape).astype(x.dtype) / 4, layer)


def test_mlp_is_linear_layers_with_activations_between():
    model, x = shaken(nn.MLP([3, 4, 2], "tanh")), rng.normal(size=(5, 3))
    a, b = model.layers
    np.testing.assert_allclose(model(x), np.tanh(x @ a.weight + a.bias) @ b.weight + b.bias)
    np.testing.assert_allclose(model(x[0].tolist()), model(x)[0])


def test_the_seed_decides_the_weights():
    a, b, c = (nn.MLP([4, 4, 4], seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(a.layers[1].weight, b.layers[1].weight)
    assert not np.array_equal(a.layers[0].weight, c.layers[0].weight)
    assert not np.array_equal(a.layers[0].weight, a.layers[1].weight)


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 1)])
def test_convolution_matches_its_definition(stride, padding):
    layer = shaken(nn.Conv2D(2, 3, 3, stride=stride, padding=padding))
    x = rng.normal(size=(2, 5, 6, 2))
    padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.einsum("nhwcij,ijco->nhwo", windows[:, ::stride, ::stride], layer.weight)
    np.testing.assert_allclose(layer(x), expected + layer.bias)
    np.testing.assert_allclose(layer(x[0]), layer(x)[0])


def test_pooling():
    x = np.arange(15).reshape(3, 5, 1)
    assert nn.max_pool(x)[..., 0].tolist() == [[6, 8]]
    assert nn.avg_pool(x)[..., 0].tolist() == [[3, 5]]
    assert nn.max_pool(x, 3, stride=1)[..., 0].tolist() == [[12, 13, 14]]
    ties = gg.grad(lambda x: nn.max_pool(x).sum())(np.ones((2, 2, 1)))
    assert ties.ravel().tolist() == [0.25] * 4


def test_gru_matches_its_equations():
    gru, x, h = shaken(nn.GRU(3, 2)), rng.normal(size=(4, 3)), np.array([0.3, -0.2])
    states = gru(x, h)
    for row, state in zip(x, states, strict=True):
        xr, xz, xn = np.split(row @ gru.input_weight + gru.input_bias, 3)
        hr, hz, hn = np.split(h @ gru.state_weight + gru.state_bias, 3)
        r, z = 1 / (1 + np.exp(-xr - hr)), 1 / (1 + np.exp(-xz - hz))
        h = (1 - z) * np.tanh(xn + r * hn) + z * h
        np.testing.assert_allclose(state, h)
    np.testing.assert_allclose(gru(np.stack([x, -x]))[1], gru(-x))


LAYERS = {
    "mlp": (lambda dtype: nn.MLP([3, 4, 2], "gelu", dtype=dtype), (5, 3), np.square),
    "conv": (lambda dtype: nn.Conv2D(2, 2, 3, padding=1, dtype=dtype), (2, 4, 4, 2), nn.max_pool),
    "strided": (lambda dtype: nn.Conv2D(1, 2, 2, stride=2, dtype=dtype), (4, 5, 1), nn.avg_pool),
    "gru": (lambda dtype: nn.GRU(3, 2, dtype=dtype), (2, 3, 3), np.square),
}


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_match_finite_differences_eager_and_compiled(name):
    make, shape, after = LAYERS[name]

    def f(pair):
        return np.sum(np.sin(after(pair[0](pair[1]))))

    pair = shaken((make(float), np.zeros(shape)))
    direction = shaken(tree.map_leaves(np.zeros_like, pair))
    low, high = (
        f(tree.map_leaves(lambda x, d, h=h: x + h * d, pair, direction)) for h in (-1e-6, 1e-6)
    )
    for gradient in (gg.grad(f), gg.jit(gg.grad(f))):
        slope = sum(tree.flatten(tree.map_leaves(np.vdot, gradient(pair), direction))[0])
        assert slope == pytest.approx((high - low) / 2e-6, rel=1e-6)
    assert after(make(np.float32)(pair[1])).dtype == np.float32


def test_dropout_keeps_the_mean_and_can_be_switched_off():
    x, noise = np.ones(4, np.float32), np.array([0.1, 0.3, 0.6, 0.9])
    dropped = nn.dropout(x, noise, 0.25)
    assert dropped.dtype == np.float32
    assert dropped == pytest.approx([0, 4 / 3, 4 / 3, 4 / 3])
    assert nn.dropout(x, None).tolist() == [1, 1, 1, 1]


def test_losses_by_hand():
    assert nn.mean_squared_error([[1.0], [4.0]], [2, 1]) == 5  # not all four pairs
    assert nn.mean_absolute_error([1.0, 4.0], [[2], [1]]) == 2
    logits = np.log([[1, 3], [4, 1]])
    expected = -(math.log(3 / 4) + math.log(4 / 5)) / 2
    for labels in ([1, 0], [1.0, 0.0], [[1], [0]], [[0, 1], [1, 0]], [True, False]):
        assert nn.cross_entropy(logits, labels) == pytest.approx(expected)
    assert nn.binary_cross_entropy(np.log([3, 1 / 4]), [1, 0]) == pytest.approx(expected)


def test_losses_are_stable_at_extremes():
    value, gradient = gg.value_and_grad(nn.cross_entropy)(np.float32([[1e4, -1e4, -np.inf]]), [1])
    assert (value, value.dtype, gradient.tolist()) == (2e4, np.float32, [[1, -1, 0]])
    assert nn.cross_entropy([0, 0, -np.inf], [0.5, 0.5, 0]) == pytest.approx(math.log(2))
    value, gradient = gg.value_and_grad(nn.binary_cross_entropy)(np.array([-1e4, 0]), [1, 1])
    assert (value, gradient.tolist()) == (pytest.approx((1e4 + math.log(2)) / 2), [-0.5, -0.25])


def test_a_bad_label_is_refused_by_compiled_code_too():
    loss = gg.jit(nn.cross_entropy)
    assert loss(np.zeros((2, 3)), np.array([0, 2])) == pytest.approx(math.log(3))
    for labels in ([0, 3], [-1, 0], [0.5, 1]):
        with pytest.raises(ValueError, match="from 0 to 2"):
            loss(np.zeros((2, 3)), np.array(labels))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MLP([3]), "inputs to outputs"),
        (lambda: nn.MLP([3, 0]), "whole number"),
        (lambda: nn.MLP([3, 1], "rellu"), "no activation"),
        (lambda: nn.MLP([1, 2])(np.ones(5)), r"x\[..., None\]"),
        (lambda: nn.Conv2D(1, 2, 3)(np.ones((4, 1, 8, 8))), "height, width, 1"),
        (lambda: nn.max_pool(np.ones((1, 4, 2))), "does not fit"),
        (lambda: nn.dropout(np.ones(3), 0.5), "noise of x's shape"),
        (lambda: nn.mean_squared_error(np.ones((4, 2)), np.ones(2)), "must match"),
        (lambda: nn.cross_entropy(np.ones((4, 1)), np.zeros(4)), "binary_cross_entropy"),
        (lambda: nn.binary_cross_entropy([1.0], [-1]), "from 0 to 1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
