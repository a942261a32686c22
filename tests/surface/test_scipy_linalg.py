"""scipy.linalg against SciPy's values and finite differences."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import linalg as sl
from surface.harness import case, checks, fails, normal, refused, uniform
from surface.matrices import definite, regular

import glassgrad as gg

A, S, STACK = regular(3, 3), definite(3, 3), definite(2, 3, 3)
KINDS = ("sym", "pos", "diagonal", "tridiagonal", "upper triangular", "lower triangular")


def checking(f, **options):
    """SciPy looks for NaNs, so compiled code and vmap must too."""
    return case(f, guards=True, **options)


def large(rng):
    return rng.normal(size=(70, 70)) / 20 + np.eye(70)


def bands(rng):
    return rng.uniform(-1, 1, (4, 5)) + np.array([[0], [4], [0], [0]])


CASES = [
    checking(
        lambda a, u, s: (sl.solve(a, u), sl.solve(a[0], a, transposed=True), sl.solve(s, 2 * s)),
        a=STACK,
    ),
    checking(lambda a, u: [sl.solve(a, u, assume_a=kind) for kind in KINDS], a=S),
    checking(
        lambda a: (sl.solve(a, a, lower=True, assume_a="pos"), sl.inv(a, assume_a="pos")), a=S
    ),
    checking(
        lambda a: (sl.inv(a), sl.det(a), sl.cholesky(a), sl.cholesky(a[0], lower=True)), a=STACK
    ),
    checking(
        lambda a, u, m: (sl.solve_triangular(a, u), sl.solve_triangular(a, m, "T", True, True)), a=A
    ),
    case(lambda a, u: sl.solve_triangular(a, u, 1, check_finite=False), a=STACK),
    checking(
        lambda a, u: (
            np.triu(sl.cho_factor(a)[0]),  # SciPy leaves the other triangle undefined
            sl.cho_solve(sl.cho_factor(a), u),
            sl.cho_solve((a, True), a),
        ),
        a=S,
    ),
    checking(
        lambda q, u, m: (f := sl.lu_factor(q), sl.lu_solve(f, u), sl.lu_solve(f, m, 1)), tolerance=9
    ),
    checking(
        lambda a, v: (sl.solve_banded((2, 1), a, v), sl.solve_banded((1, 1), a[:3], a.T)), a=bands
    ),
    checking(
        lambda c, u: (
            sl.solve_toeplitz(c[0] + [2, 0, 0], u),
            sl.solve_toeplitz((c[0], c[:, 0]), u),
        ),
        c=A,
    ),
    checking(lambda a, b, m: sl.solve_sylvester(a, b, m), a=A, b=regular(4, 4)),
    checking(
        lambda a, q: (sl.solve_continuous_lyapunov(a, q), sl.solve_discrete_lyapunov(a / 9, q)), a=A
    ),
    checking(
        lambda a: (*sl.eigh(a), sl.eigh(a[0], lower=False, driver="ev"), sl.eigvalsh(a)),
        a=STACK,
        order=1,
    ),
    checking(
        lambda a, q: (
            sl.eigh(q, a),
            sl.eigh(q, subset_by_index=[0, 1]),
            sl.eigvalsh(q, a, lower=False),
        ),
        a=S,
    ),
    checking(
        lambda m: (
            sl.svd(m),
            sl.svdvals(m),
            sl.qr(m.T),
            sl.qr(m.T, mode="economic"),
            sl.qr(m, mode="r"),
        )
    ),
    # The types of the residues and the rank vary with SciPy's version.
    checking(
        lambda m, u, n: (
            sl.pinv(m),
            [[np.asarray(x) for x in sl.lstsq(*ab)] for ab in ((m, u), (m.T, n[0]), (m.T, n.T))],
        )
    ),
    checking(
        lambda m, v: (sl.norm(v), sl.norm(v, 1), sl.norm(m), sl.norm(m, 1), sl.norm(m, axis=0))
    ),
    case(lambda a, s: (sl.expm(a), sl.expm([[s]]), sl.expm(0 * a[0])), a=uniform(-1, 1, 2, 3, 3)),
    case(lambda a: (sl.sqrtm(a), sl.sqrtm(a[0])), a=regular(2, 3, 3)),
    checking(lambda a: sl.logm(a), a=regular(2, 2), float32=False, vmap=False),
    checking(
        lambda a: (sl.fractional_matrix_power(a @ a.T, 0.3), sl.fractional_matrix_power(a, -2)),
        a=regular(2, 2),
        float32=False,
        vmap=False,
    ),
    lambda u, v, m: (sl.toeplitz(u), sl.toeplitz(u, v), sl.toeplitz(m), sl.circulant(m)),
    lambda u, v, t, s: (
        sl.hankel(u),
        sl.hankel(v, u),
        sl.block_diag(t, u, s),
        sl.block_diag(u, [[1], [2]]),
    ),
    checking(lambda a: (sl.cho_solve((a, True), a[0]), sl.cho_solve((a, False), a)[0]), a=large),
    fails(lambda m, u: sl.solve(m, u)),
    fails(lambda q, holes: sl.solve(q, holes)),
    fails(lambda q, u: sl.solve(-q @ q.T, u, assume_a="pos")),
    fails(lambda q, u: sl.solve_triangular(0 * q, u)),
    fails(lambda q, v: sl.cho_solve((q, True), v)),
    fails(lambda q, v: sl.lu_solve(sl.lu_factor(q), v)),
    fails(lambda m: sl.solve_banded((1, 2), m, m[0])),
    fails(lambda m: sl.expm(m)),
    fails(lambda q: sl.eigh(q, subset_by_index=[1, 3])),
    refused(lambda q: sl.sqrtm(-q @ q.T)),
    refused(lambda q: sl.qr(q, pivoting=True)),
    refused(lambda a: sl.eigh(a, a, type=2), a=S),
    refused(lambda q: sl.schur(q)),
]
test_eager, test_compiled = checks(CASES)


def test_expm_against_scipys_frechet_derivative_at_any_scale():
    a, weights = normal(2, 4, 4)(np.random.default_rng(0))
    for size, weight in [(1, 1e12), (10, 1e-12), (1e-9, 1)]:
        ours = gg.vjp(sl.expm, size * a)[1](weight * weights)[0]
        assert_allclose(ours, weight * sl.expm_frechet(size * a.T, weights)[1], rtol=1e-10)


def test_the_root_of_a_singular_matrix_has_no_finite_slope():
    assert not np.isfinite(gg.grad(lambda a: sl.sqrtm(a).sum())(np.diag([1.0, 0]))).all()


def test_a_power_of_a_diagonal_matrix_has_slopes_off_the_diagonal():
    def f(t, last):
        return sl.fractional_matrix_power(np.array([[1, t], [t, last]]), 0.5)[0, 1]

    assert np.isclose(gg.grad(f)(0.0, 4.0), 1 / 3) and np.isclose(gg.grad(f)(0.0, 1.0), 1 / 2)
