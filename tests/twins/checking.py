"""Checks a program against itself on plain NumPy: its value, and finite differences."""

import numpy as np

import glassgrad as gg

POINTS = (np.array([0.7, 1.3, 0.4, 2.1]), np.array([1.6, 0.5, 1.9, 0.8]))


def collect(namespace):
    """The public functions of a module of programs, by name."""
    return {name: f for name, f in namespace.items() if name.startswith("program_") and callable(f)}


def differences(f, x, step=1e-6):
    return np.array([(f(x + d) - f(x - d)) / (2 * step) for d in step * np.eye(len(x))])


def check(f, compiled=False):
    """At two points, so that compiled code must follow its input and the branches it takes."""
    both = gg.jit(gg.value_and_grad(f)) if compiled else gg.value_and_grad(f)
    for x in POINTS:
        value, gradient = both(x)
        expected = differences(f, x)
        assert np.any(expected), "a program whose gradient is zero shows nothing"
        np.testing.assert_allclose(value, f(x.copy()), rtol=1e-12)
        np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7)
