"""HIPS autograd, which cannot assign to a slice."""

from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np

from benchmarks import programs
from benchmarks.peers.adam import adam


def heat(params, wanted, *, steps):
    u, alpha = params
    for _ in range(steps):
        inside = u[1:-1]
        u = anp.concatenate([u[:1], inside + alpha * (u[2:] - 2 * inside + u[:-2]), u[-1:]])
    return anp.sum((u - wanted) ** 2)


def value_and_grad(problem):
    vars(programs).update(np=anp, heat=heat)
    return autograd.value_and_grad(problem.loss())


def gradient(problem):
    return partial(value_and_grad(problem), problem.params, *problem.data)


def training(problem):
    function, params, count = value_and_grad(problem), problem.params, 0
    means = squares = [np.zeros_like(p) for p in params]

    def step():
        nonlocal params, means, squares, count
        loss, grads = function(params, *problem.data)
        count += 1
        params, means, squares = adam(np, params, grads, means, squares, count)
        return loss, means

    return step
