"""Train the delivery network from random weights: three features, two ReLU units, one output.

The loop is written out, to show that it is only forward, loss, backward and update. The orders are
synthetic, so the rule that the network has to find is known.

python examples/train_delivery.py
"""

import numpy as np

import glassgrad as gg


def orders(count, rng):
    """Kilometres, items and traffic, and the minutes they take. Traffic matters only when heavy."""
    x = rng.uniform([1, 1, 0], [10, 6, 10], (count, 3))
    minutes = 6 + 2 * x[:, 0] + x[:, 1] + 4 * np.maximum(x[:, 2] - 5, 0)
    return x, minutes + rng.normal(0, 0.5, count)


def predict(params, x):
    z1 = (x - 5) @ params["W1"] + params["b1"]  # centred, so that no unit starts out always off
    a1 = gg.nn.relu(z1)
    return a1 @ params["W2"] + params["b2"]


def loss(params, x, y):
    return np.mean((predict(params, x) - y) ** 2)


optimizer = gg.optim.Adam(0.03)


@gg.jit
def step(params, state, x, y):
    value, grads = gg.value_and_grad(loss)(params, x, y)
    params, state = optimizer.step(params, grads, state)
    return params, state, value


def main():
    rng = np.random.default_rng(0)
    training, test = orders(400, rng), orders(100, rng)
    params = {"W1": rng.normal(0, 0.5, (3, 2)), "b1": np.ones(2), "W2": rng.random(2), "b2": 0.0}
    state = optimizer.init(params)
    for count in range(5001):
        params, state, value = step(params, state, *training)
        if count in (0, 10, 100, 1000, 5000):
            print(f"step {count:4}   loss {value:7.2f}")
    print(f"Error on new orders: {np.sqrt(loss(params, *test)):.2f} minutes (the noise is 0.5)")
    print(
        f"4 km, 2 items, traffic 6: {predict(params, np.array([4, 2, 6])):.1f} minutes (truly 20)"
    )


if __name__ == "__main__":
    main()
