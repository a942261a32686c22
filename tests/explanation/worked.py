"""The four lessons as Python functions, and a way to search what is printed."""

import numpy as np

import glassgrad as gg


def delivery(x, y, W1, b1, W2, b2):
    z1 = x @ W1 + b1
    a1 = gg.nn.relu(z1)
    y_hat = a1 @ W2 + b2
    L = (y_hat - y) ** 2
    return L


def explained_delivery(y=20, b1=(0.5, 0), **options):
    W1 = np.array([[0.5, 0.25], [-1, 0.5], [0.25, 0.25]])
    inputs = np.array([4, 2, 6]), y, W1, np.array(b1), np.array([[2], [-1]]), 8
    return gg.explain(delivery, *inputs, wrt=["W1", "b1", "W2", "b2"], **options)


def circuit(x, y, z):
    h = x + y
    f = h * z
    return f


def nudged(a, b, c):
    u = b * c
    v = a + u
    J = 2 * v
    return J


def neuron(t1, t2, θ1, θ2):
    u = θ1 * t1 + θ2 * t2
    v = gg.nn.sigmoid(u)
    return v


def assert_says(part, *phrases):
    """The phrases are printed in this order, however the lines are broken and padded."""
    rest = " ".join(str(part).split())
    for phrase in phrases:
        assert phrase in rest, f"{phrase!r} is missing or out of order in\n{part}"
        rest = rest.partition(phrase)[2]
