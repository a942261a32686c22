"""Adam for the peers that have no optimiser of their own."""

from benchmarks.workloads import LEARNING_RATE


def adam(xp, params, grads, means, squares, count):
    means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
    squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, grads, strict=True)]
    rate, correction = LEARNING_RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
    params = [
        p - rate * m / (xp.sqrt(v * correction) + 1e-8)
        for p, m, v in zip(params, means, squares, strict=True)
    ]
    return params, means, squares
