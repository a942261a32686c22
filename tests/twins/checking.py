"""Checks a program against itself on plain NumPy: its value, and finite differences."""

import numpy as np
import pytest

import glassgrad as gg

POINTS = (np.array([0.7, 1.3, 0.4, 2.1]), np.array([1.6, 0.5, 1.9, 0.8]))


def differences(f, x, step=1e-6):
    return np.array([(f(x + d) - f(x - d)) / (2 * step) for d in step * np.eye(len(x))])


def check(f, compiled=False):
    """At two points, so that compiled code must follow its input and the branches it takes."""
    both = gg.jit(gg.value_and_grad(f)) if compiled else gg.value_and_grad(f)
    wanted = [(f(x.copy()), differences(f, x)) for x in POINTS]
    for x, (value, gradient) in zip(POINTS, wanted, strict=True):
        assert np.any(gradient), "a program whose gradient is zero shows nothing"
        found = both(x)
        np.testing.assert_allclose(found[0], value, rtol=1e-11)
        np.testing.assert_allclose(found[1], gradient, rtol=1e-6, atol=1e-7)


def checks_of(namespace):
    """A test of each `program_` function in a module, eager and compiled."""
    programs = {name[8:]: f for name, f in namespace.items() if name.startswith("program_")}

    @pytest.mark.parametrize("compiled", [False, True], ids=["eager", "jit"])
    @pytest.mark.parametrize("name", programs)
    def test(name, compiled):
        check(programs[name], compiled)

    return test
