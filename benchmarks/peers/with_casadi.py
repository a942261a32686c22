"""CasADi: scalar expressions compiled through C, and called through its buffer interface."""

import casadi
import numpy as np

from benchmarks import programs


def tiny(params, x, y):
    W1, b1, W2, b2 = params
    return casadi.sumsqr(W2 @ casadi.fmax(W1 @ x + b1, 0) + b2 - y)


def curvefit(p, x, y):
    return casadi.sumsqr(programs.curve(p, x) - y)


def pendulum(p, *, steps):
    """Unrolled, which runs over twice as fast as CasADi's `fold`."""
    theta, omega, damping = casadi.vertsplit(p)
    for _ in range(steps):
        theta, omega = programs.swing(theta, omega, damping)
    return theta**2 + omega**2


def gradient(problem):
    vars(programs).update(np=casadi, tiny=tiny, curvefit=curvefit, pendulum=pendulum)
    is_list = isinstance(problem.params, list)
    params = problem.params if is_list else [problem.params]
    arrays = [np.array(array, order="F") for array in (*params, *problem.data)]
    symbols = [casadi.SX.sym(f"x{i}", *array.shape) for i, array in enumerate(arrays)]
    unknowns, known = symbols[: len(params)], symbols[len(params) :]
    value = problem.loss()(unknowns if is_list else unknowns[0], *known)
    outputs = [value, *(casadi.densify(casadi.gradient(value, p)) for p in unknowns)]
    # Even -O1 takes many seconds over the unrolled loop.
    flags = {"flags": ["-O1" if problem.options else "-O2", "-march=native"]}
    options = {"jit": True, "compiler": "shell", "jit_options": flags, "cse": True}
    function = casadi.Function("f", symbols, outputs, options)

    results = [np.empty(1), *(np.empty(p.shape, order="F") for p in params)]
    buffer, evaluate = function.buffer()
    for i, array in enumerate(arrays):
        buffer.set_arg(i, memoryview(array.ravel("K")))
    for i, array in enumerate(results):
        buffer.set_res(i, memoryview(array.ravel("K")))

    def call(_alive=(function, buffer)):
        # Like every peer, it takes the caller's parameters and returns new arrays.
        for array, param in zip(arrays, params, strict=False):
            array[...] = param
        evaluate()
        return [result.copy() for result in results]

    return call
