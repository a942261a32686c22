"""Whole programs from courses, papers and forums, in the styles that their authors use."""

import contextlib
import copy
import heapq
import io
import itertools
import json
import math
import random
from collections import defaultdict, deque, namedtuple

import numpy as np
import numpy.linalg as la
import pytest
from twins.checking import checks_of

pytestmark = pytest.mark.filterwarnings("error", "ignore:::glassgrad.tracing.operators")

T = np.linspace(0, 2.03, 6)
Y = np.sin(T) + 1
X = np.random.default_rng(1).normal(size=(6, 4))
Point = namedtuple("Point", "x y")


def program_epidemic(p):
    S, infected = [0.99], [0.01]
    for _ in range(5):
        new = p[0] * S[-1] * infected[-1]
        S.append(S[-1] - new)
        infected.append(infected[-1] + new - p[1] / 10 * infected[-1])
    return np.sum((np.array(infected) - Y) ** 2) + max(infected)


def program_black_scholes(p):
    def N(x):
        return (1 + math.erf(x / math.sqrt(2))) / 2

    S, K, t, sigma = p
    d1 = (math.log(S / K) + (0.05 + sigma**2 / 2) * t) / (sigma * t**0.5)
    return S * N(d1) - K * math.e ** (-0.05 * t) * N(d1 - sigma * np.sqrt(t))


def program_keplers_equation(p):
    M, e = p[0], p[1] / 3
    E, step = M, 1
    while abs(step) > 1e-13:
        step = (E - e * math.sin(E) - M) / (1 - e * math.cos(E))
        E -= step
        print(f"{E=:.6f} {step!r:>10}", "E = " + str(E))
    return E


def program_tridiagonal_solver(p):
    a, b, c, d = map(np.array, (-np.ones(3), 2 + p, -np.ones(3), [1.0, 2, 3, 4]))
    for i in range(1, 4):
        m = a[i - 1] / b[i - 1]
        b[i] -= m * c[i - 1]
        d[i] = d[i] - m * d[i - 1]
    x = b
    x[-1] = d[-1] / b[-1]
    for i in range(2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x.sum()


def program_gaussian_elimination(p):
    M = np.hstack((np.outer(p, T[:4]) + np.eye(4), np.ones((4, 1))))
    for i in range(4):
        pivot = i + np.argmax(abs(M[i:, i]))
        M[[i, pivot]] = M[[pivot, i]]
        M[i] /= M[i, i]
        for j in set(range(4)) - {i}:
            M[j] -= M[j, i] * M[i]
    return M[:, -1] @ p


def program_kalman_filter(p):
    x, P, total = np.zeros((2, 1)), np.eye(2), 0
    F, H, Q = np.array([[1, 0.1], [0, p[0]]]), np.array([[1, 0]]), np.diag([p[1], p[2]])
    for z in Y[:3]:
        x, P = F.dot(x), F @ P @ F.T + Q
        S, r = H @ P @ H.T + p[3], z - H @ x
        K = P @ H.T @ la.inv(S)
        x, P = x + K @ r, (np.identity(2) - K @ H) @ P
        total += np.log(la.det(S)) + r.T @ la.inv(S) @ r
    return total.item()


def program_wave_equation_with_rotating_buffers(p):
    u, u1 = np.zeros(6), np.sin(T)
    u2 = u1.copy()
    for _ in range(4):
        u[1:-1] = 2 * u1[1:-1] - u2[1:-1] + p[0] / 10 * (u1[2:] - 2 * u1[1:-1] + u1[:-2])
        u[0] = u[-1] = p[1]
        u2, u1, u = u1, u, u2
    return u1 @ u1


def program_particles_in_a_periodic_box(p):
    positions = np.concatenate((np.reshape(p, (2, 2)), [[0, 0]]))
    energy, forces = 0.0, np.zeros_like(positions)
    for i, j in itertools.combinations(range(3), 2):
        r = positions[i] - positions[j]
        r -= 5 * np.round(r / 5)
        if (d := la.norm(r)) < 2:
            energy += 4 * (d**-2 - d**-1)
            forces[i] += r / d
            forces[j] -= r / d
    return energy + forces[0, 0]


def program_hidden_markov_model(p):
    A = np.exp(p.reshape(2, 2))
    A /= A.sum(1, keepdims=True)
    alpha = np.full((4, 2), -np.inf)
    alpha[0] = np.log([0.5, 0.5])
    for t, j in itertools.product(range(1, 4), range(2)):
        alpha[t, j] = np.logaddexp.reduce(alpha[t - 1] + np.log(A[:, j])) + Y[t] * j
    return np.logaddexp(*alpha[-1])


def program_time_warping(p):
    D = np.ones((5, 5)) * float("inf")
    D[0, 0] = 0
    for i in range(1, 5):
        for j in range(1, 5):
            D[i, j] = (p[i - 1] - Y[j]) ** 2 + min(D[i - 1, j], D[i, j - 1], D[i - 1, j - 1])
    return D[-1, -1] ** 0.5


def program_softmax_classifier(p):
    labels, parameters = [0, 1, 1, 0, 1, 0], {"W" + str(1): p.reshape(2, 2)}
    scores = X[:, :2].dot(parameters["W1"])
    scores -= np.max(scores, axis=1, keepdims=True)
    probabilities = np.exp(scores)
    probabilities /= probabilities.sum(axis=1)[:, np.newaxis]
    margins = np.maximum(0, scores - scores[np.arange(6), labels].reshape(-1, 1) + 1)
    margins[np.arange(6), labels] = 0
    cost = np.squeeze(-np.log(probabilities[range(6), labels]).sum() / 6 + margins.sum())
    assert cost.shape == ()
    return cost


def program_value_function_iteration(p):
    grid, V = np.linspace(0.5, 2, 4), np.zeros(4)
    for _ in range(2):
        new = np.empty_like(V)
        for i, capital in enumerate(grid):
            consumption, values = p[0] * capital + 1 - grid, np.full(4, -1e10)
            feasible = consumption > 0
            values[feasible] = np.log(consumption[feasible]) + 0.9 * V[feasible]
            new[i] = values.max()
        V[:] = new
    return V.sum()


def program_bad_values_cleaned_up(p):
    with np.errstate(all="ignore"):
        logs, ratios = np.log(p - 0.6), p / np.arange(4)
    logs[np.isnan(logs)] = 0
    ratios[~np.isfinite(ratios)] = 0
    return logs @ ratios + np.divide(p, T[:4], out=np.zeros(4), where=T[:4] != 0).sum()


def program_arrays_that_grow(p):
    squares, rows = np.array([]), np.empty((0, 4))
    for v in p:
        squares = np.append(squares, v**2)
        rows = np.vstack([rows, p * v])
    return squares @ rows[1]


def program_lists_beside_arrays(p):
    A = [[p[0], p[1]], [p[2], p[3]]]
    square = [
        [sum(a * b for a, b in zip(r, c, strict=True)) for c in zip(*A, strict=True)] for r in A
    ]
    total = np.zeros(2)
    total += A[1]
    return np.trace(square) + la.det(np.eye(2) + A) + (T[:2] * A[0]) @ total + (A @ T[:2]).sum()


def program_parameters_in_dicts(p):
    def model(x, a, b, **others):
        return a * x**2 + b * others.get("e", 1)

    settings = {"k": 2.0, **dict(zip("abcd", p, strict=True))}
    settings.update(e=p[0] * 2)
    sums, vectors = defaultdict(float), defaultdict(lambda: np.zeros(2))
    for key, t in zip("aab", T[1:], strict=False):
        sums[key] += model(t, **settings)
        vectors[key][0] += settings["c"]
    return np.prod(list(sums.values())) + vectors["a"].sum() + sums[max(sums, key=sums.get)]


def program_other_containers(p):
    window, heap = deque([0.0] * 3, maxlen=3), []
    for i, v in enumerate(p):
        window.append(v)
        heapq.heappush(heap, (np.mean(window), i))
    cell = T.searchsorted(p[2])
    return heap[0][0] + np.array(Point(p[0], p[1])).prod() + np.exp(window).sum() + Y[cell] * p[3]


class Network:
    def __init__(self):
        self.layers = [{"W": np.ones((4, 1)), "b": np.zeros(1)}]

    def __call__(self, x):
        for layer in self.layers:
            x = np.tanh(x.dot(layer["W"]) + layer["b"])
        return x.ravel()

    def __repr__(self):
        return "Network(%.2f)" % self.layers[0]["W"][0, 0]  # noqa: UP031


NETWORK = Network()


def program_copy_of_a_model(p):
    network = copy.deepcopy(NETWORK)
    network.layers[0]["W"][:, 0] = p
    print([network])
    return np.mean((network(X) - Y) ** 2)


def program_parts_of_new_arrays(p):
    row, (values, vectors) = (X @ X.T)[0], la.eigh(X.T @ X)
    nodes, weights = np.polynomial.legendre.leggauss(3)
    row[0], values[0] = p[:2]
    nodes *= p[2]
    first, second = np.split(T * 2, 2)
    first += p[3]
    return first @ second + row @ row + np.sum(vectors**2 * values) + weights @ np.cos(nodes)


def program_polynomial_classes(p):
    series = np.polynomial.Chebyshev(p)
    return np.poly1d(p)(T).sum() + series(T).sum() + np.polynomial.Polynomial(p).deriv()(0.3)


def program_monte_carlo(p):
    rng, chosen = np.random.default_rng(3), p.copy()
    rng.shuffle(chosen)
    scaled = rng.exponential(p[0]) + rng.lognormal(p[1], p[2]) + rng.laplace(p[0], p[3])
    picked = rng.permutation(p)[0] * rng.choice(p) + chosen @ T[:4]
    correlated = rng.multivariate_normal(p[:2], [[2, 1], [1, 2]]).prod()
    return scaled + picked + correlated + random.Random(0).gauss(p[0], p[1])


def program_reports(p):
    loss = sum(v * v for v in np.nditer(p))
    print(json.dumps({"loss": float(loss), "p": p.tolist()}))
    np.savetxt(io.StringIO(), p)
    np.testing.assert_allclose(p.sum(), sum(p))
    return loss


def program_defaults_and_class_bodies(p):
    class Constants:
        rate = math.exp(p[0])

    scalers = [lambda x, k=math.sin(v): k * x for v in p]  # noqa: B008
    return Constants.rate * scalers[2](3)


# Each of these takes its `except` branch at just one of the two points.


def program_except_at_first(p):
    try:
        return math.log(p[0] - 1)
    except ValueError:
        return p[1]


def program_except_later(p):
    try:
        return math.sqrt(1 - p[0])
    except ValueError:
        return p[1]


def program_suppressed_later(p):
    root = p[1]
    with contextlib.suppress(ValueError):
        root = math.sqrt(1 - p[0])
    return root


def program_division_by_zero(p):
    try:
        return math.exp(-1 / float(np.floor(p[1]))) * p[0]
    except ZeroDivisionError:
        return p[2]


def program_cholesky_fails_at_first(p):
    try:
        return la.cholesky(np.diag(p - 0.45)).sum()
    except la.LinAlgError:
        return 100 * p[0]


def program_cholesky_fails_later(p):
    try:
        return la.cholesky(np.diag(p[[1, 3]] - 0.6)).sum()
    except la.LinAlgError:
        return 100 * p[0]


def program_index_out_of_range(p):
    try:
        return p[np.argmax(p) + 1]
    except IndexError:
        return p[0] ** 2


test_gradient = checks_of(globals())
