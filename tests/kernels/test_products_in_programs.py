"""Products as the compiler's passes really use them."""

import numpy as np
import pytest
from compiler.harness import compiled

import glassgrad as gg


@pytest.mark.parametrize("stack", [(), (3,)])
def test_a_masked_row_hides_nan_in_a_transposed_operand(stack):
    def f(x, w, keep):
        return np.sum(np.where(keep > 0, x @ w, 0))

    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(*stack, 20, 30)), rng.normal(size=(*stack, 30, 40))
    keep = np.ones((20, 40))
    keep[3], keep[:, 5] = 0, 0
    expected = keep @ w.swapaxes(-1, -2), x.swapaxes(-1, -2) @ keep
    x[..., 3, :], w[..., 5] = np.nan, np.inf
    results = compiled(gg.grad(f, (0, 1)), x, w, keep)(x, w, keep)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-12)
