import numpy as np
import pytest
import scipy.linalg
from compiler.harness import compiled, program_of

import glassgrad as gg
from glassgrad.compiler.program import Callback

rng = np.random.default_rng(0)


def routines(a, b):
    solved = np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(a @ a.mT)
    slope = gg.grad(lambda a: np.sum(np.linalg.det(a)))(a)
    return *solved, slope, np.linalg.det(a), *np.linalg.slogdet(-a)


@pytest.mark.parametrize(
    ("stack", "size", "columns", "dtype"),
    [((), 3, 2, "f8"), ((2, 1, 3), 4, 1, "f8"), ((), 1, 1, "f8"), ((5,), 1, 3, "f4")],
)
def test_routines_run_without_python(stack, size, columns, dtype):
    a, b = (rng.normal(size=(*stack, size, n)).astype(dtype) for n in (size, columns))
    assert not any(isinstance(row.work, Callback) for row in program_of(routines, a, b).rows)
    for ours, numpys in zip(compiled(routines, a, b)(a, b), routines(a, b), strict=True):
        np.testing.assert_allclose(ours, numpys, rtol=1e-6, atol=1e-9, strict=True)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("size", [1, 5, 40])
def test_a_triangular_solver_reads_one_triangle(lower, size):
    def f(a, b):
        return scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False)

    a, b = rng.uniform(size=(size, size)) + 3 * np.eye(size), rng.normal(size=(size, 2))
    a[(np.triu if lower else np.tril)(a, 1 if lower else -1) != 0] = np.nan
    np.testing.assert_allclose(compiled(f, a, b)(a, b)[0], f(a, b), atol=1e-12)


@pytest.mark.parametrize("routine", [np.linalg.cholesky, np.linalg.inv, scipy.linalg.expm])
def test_an_error_reaches_the_users_handler(routine):
    def f(a):
        try:
            return np.sum(routine(a)) + np.sum(np.linalg.svd(a / a[0, 0])[1])
        except np.linalg.LinAlgError:
            return 1e10

    fast = gg.jit(f)
    assert fast(np.eye(2)) == pytest.approx(f(np.eye(2)))
    with np.errstate(all="ignore"):
        assert fast(np.zeros((2, 2))) == 1e10


def test_a_determinant_has_its_gradient_at_a_singular_matrix():
    slope = gg.jit(gg.grad(np.linalg.det))
    np.testing.assert_allclose(slope(np.array([[1.0, 2], [3, 4]])), [[4, -3], [-2, 1]])
    np.testing.assert_allclose(slope(np.array([[1.0, 2], [2, 4]])), [[4, -2], [-2, 1]])
