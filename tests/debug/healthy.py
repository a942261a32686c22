"""Programs with no fault, many of which look as though they had one."""

import numpy as np
from scipy import special, stats

import glassgrad as gg

CASES = {}


def healthy(*args):
    def register(f):
        CASES[f.__name__] = f, args
        return f

    return register


rng = np.random.default_rng(1)
X, y, w = rng.normal(size=(40, 5)), rng.normal(size=40), rng.normal(size=5)
a, b = rng.normal(size=12), rng.normal(size=12)
CLASSES = rng.integers(3, size=40)
SIGNS = np.sign(X @ w)
GRID = np.linspace(0, 1, 201)
A = rng.normal(size=(5, 5))


# All pairs, on purpose


@healthy(a)
def pairwise_differences(x):
    return np.sum((x[:, None] - x) ** 2)


@healthy(a, b)
def pairs_of_two_sets(x, z):
    return np.mean(np.abs(x[:, None] - z)) + np.mean((x[:, np.newaxis] - z[None, :]) ** 2)


@healthy(b)
def pairs_with_a_captured_set(z):
    return np.mean((a[:, None] - z) ** 2) + np.sum(np.subtract.outer(a, z) ** 2)


@healthy(a, b)
def kernel_with_an_earlier_column(x, z):
    column = x.reshape(-1, 1)
    return np.mean(np.exp(-((column - z) ** 2)))


@healthy(a, b)
def pairs_with_data_made_a_column(z, data):
    column = data[:, None]
    return np.mean(np.abs(column - z)) + np.sum((data[:, None] - z) ** 2)


@healthy(w, X, y)
def pairs_of_predictions_and_targets(w, X, y):
    return np.mean(((X @ w)[:, None] - y[None, :]) ** 2 + (y[:, None] - (X @ w)[None, :]) ** 2)


@healthy(a, b[:, None])
def mixture_of_densities(centres, points):
    return np.sum(special.logsumexp(stats.norm.logpdf(points, centres), axis=1))


@healthy(a[:, None], b)
def kernel_of_a_given_column(column, z):
    return np.mean(np.exp(-((column - z) ** 2)))


@healthy(X[:12], X[12:24])
def distances_by_a_product(P, Q):
    squares = np.sum(P**2, axis=1, keepdims=True) + np.sum(Q**2, axis=1) - 2 * P @ Q.T
    return np.sum(np.sqrt(squares))


@healthy(a, b[:, None])
def kernel_density(centres, points):
    return -np.mean(np.log(np.mean(np.exp(-((points - centres) ** 2)), axis=1)))


@healthy((a, b), b[:, None], a)
def radial_basis(p, points, targets):
    return np.mean((np.exp(-((points - p[0]) ** 2)) @ p[1] - targets) ** 2)


@healthy(X[:6])
def norms_with_a_zero_diagonal(points):
    return np.sum(np.linalg.norm(points[:, None] - points, axis=-1))


@healthy(a)
def absolute_differences_with_a_zero_diagonal(x):
    return np.sum(np.abs(x[:, None] - x))


@healthy(X[:6])
def energy_with_a_guarded_diagonal(points):
    squares = np.sum((points[:, None] - points) ** 2, axis=-1)
    return np.sum(np.where(squares > 0, 1 / np.sqrt(squares), 0))


# Infinities and ties that do not matter


@healthy(np.array([0.0, 0.3, 0.7]) + np.array([-1, 0, 0]))
def guarded_logarithm(p):
    return np.sum(np.where(p > 0, p * np.log(p), 0)) + np.sum(p)


@healthy(A)
def causal_attention(scores):
    masked = np.where(np.tri(5, dtype=bool), scores, -np.inf)
    return np.sum(gg.nn.softmax(masked) @ w)


@healthy(np.zeros((5, 3)), X, CLASSES)
def softmax_from_zero_weights(W, X, classes):
    z = X @ W
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return -np.mean(np.log((e / e.sum(axis=1, keepdims=True))[np.arange(40), classes]))


@healthy(np.zeros(4))
def logsumexp_of_equals(z):
    return special.logsumexp(z) - z[0]


@healthy(np.array([1.0, -1, 0.5, 3]))
def huber_on_its_join(r):
    return np.sum(np.where(np.abs(r) <= 1, 0.5 * r**2, np.abs(r) - 0.5))


@healthy(w, X)
def pooling_of_units_that_are_off(w, X):
    return np.sum(np.maximum(X @ w, 0).reshape(20, 2).max(axis=1))


@healthy(w)
def compared_with_its_own_maximum(x):
    return np.sum(np.where(x == x.max(), 2 * x, x))


@healthy(np.zeros(3))
def smooth_at_zero(x):
    return np.sum(gg.nn.softplus(x) + gg.nn.gelu(x) + gg.nn.elu(x)) + np.linalg.norm(x) ** 2


@healthy(np.array([1.0, 1, 2, 5, 7]))
def equals_that_a_sort_treats_alike(x):
    return np.sum(np.sort(x)[:3]) + np.median(x)


@healthy(0.5, np.array([1.0, 2, 2, 2, 3]))
def median_of_repeated_data(shift, data):
    return np.median(data + shift) ** 2


# Gradients that are rightly zero


@healthy(np.ones(4))
def at_the_minimum(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@healthy(w, X, X @ w)
def exact_fit(w, X, y):
    r = X @ w - y
    return r @ r + np.sum(r * r) + np.sum((X @ w - y) * (X @ w - y))


@healthy(np.zeros(2))
def on_a_summit(x):
    return np.sum(np.cos(x))


@healthy(X, np.array([3, 3, 8]))
def embedding(table, rows):
    return np.sum(table[rows] ** 2)


@healthy({"w": w, "mask": w > 0, "name": "model"})
def parameters_with_a_mask(p):
    return np.sum(p["w"] ** 2 * p["mask"]) + np.sum(p["w"])


@healthy(w)
def straight_through(x):
    return np.sum((x + gg.stop_gradient(np.round(x) - x) - 0.3) ** 2)


# Flat on purpose


@healthy(3 * w, X, SIGNS)
def hinge_mostly_satisfied(w, X, signs):
    return np.mean(np.maximum(0, 1 - signs * (X @ w)))


@healthy(6 * w, X, SIGNS > 0)
def confident_logistic_regression(w, X, labels):
    p = np.clip(1 / (1 + np.exp(-(X @ w))), 1e-9, 1 - 1e-9)
    return -np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p))


@healthy(8 * w, X, SIGNS > 0)
def confident_and_right(w, X, labels):
    return np.mean((gg.nn.sigmoid(X @ w) - labels) ** 2)


@healthy(np.array([0.4, 0.01]), GRID)
def smooth_step(p, t):
    return np.mean((np.tanh((t - p[0]) / p[1]) - t) ** 2)


@healthy(10 * A, X)
def swish_written_out(W, X):
    z = X @ W
    return np.mean(z * (1 / (1 + np.exp(-z)))) + np.mean(z / (1 + np.exp(-z)))


# Loops that are meant to forget


@healthy(2.0)
def newton(c):
    x = c
    for _ in range(30):
        x = 0.5 * (x + c / x)
    return x


@healthy(A / 5, w)
def fixed_point(W, u):
    h = np.zeros(5)
    for _ in range(80):
        h = np.tanh(W @ h + u)
    return np.sum(h**2)


@healthy(A @ A.T)
def power_iteration(M):
    v = np.ones(5)
    for _ in range(100):
        v = M @ v
        v = v / np.linalg.norm(v)
    return v @ M @ v


@healthy(0.5, rng.normal(size=200))
def moving_average(rate, signal):
    mean = 0.0
    for value in signal:
        mean = (1 - rate) * mean + rate * value
    return mean


@healthy(np.array([0.5, 0.1]))
def epidemic_that_dies_out(p):
    well, ill, total = 0.99, 0.01, 0.0
    for _ in range(200):
        well, ill = well - p[0] * well * ill, ill + p[0] * well * ill - p[1] * ill
        total = total + ill**2
    return total


@healthy(0.15)
def decay_measured_at_each_step(rate):
    x, total = 1.0, 0.0
    for _ in range(100):
        x = x - rate * x
        total = total + x**2
    return total


@healthy(0.7)
def taylor_series(x):
    total, term = 1.0, 1.0
    for k in range(1, 30):
        term = term * x / k
        total = total + term
    return total


@healthy(rng.uniform(0.1, 0.3, 40))
def log_of_a_long_product(p):
    likelihood = 1.0
    for each in p:
        likelihood = likelihood * each
    return np.log(likelihood)


@healthy([rng.normal(size=(16, 16)) / 16 for _ in range(30)], rng.normal(size=(32, 16)))
def residual_network(weights, h):
    for W in weights:
        h = h + np.tanh(h @ W)
    return np.mean(h**2)


@healthy([rng.normal(size=(32, 32)) / 4 for _ in range(20)], rng.normal(size=(64, 32)))
def deep_network_started_well(weights, h):
    for W in weights:
        h = np.maximum(h @ W, 0)
    return np.mean(h**2)


@healthy(rng.normal(size=(13, 32)) / 4, rng.normal(size=(80, 5)))
def long_short_term_memory(W, xs):
    h = c = np.zeros(8)
    for x in xs:
        i, f, o, g = (np.concatenate([h, x]) @ W).reshape(4, 8)
        c = gg.nn.sigmoid(f) * c + gg.nn.sigmoid(i) * np.tanh(g)
        h = gg.nn.sigmoid(o) * np.tanh(c)
    return np.sum(h**2)


# Other transformations inside


@healthy(w, GRID[::20])
def with_an_inner_gradient(p, t):
    slope = gg.vmap(gg.grad(lambda s: np.sum(p * np.tanh(s + p))))(t)
    return np.mean((slope - t) ** 2)


@healthy(A / 3, X)
def with_a_checkpoint_and_jit(W, X):
    layer = gg.checkpoint(lambda h: np.tanh(h @ W))
    return gg.jit(lambda h: np.sum(h**2))(layer(layer(X)))


@healthy(w, X)
def writes_to_its_arguments(w, X):
    X[0] = w
    X *= 2
    w[1] += 1
    return np.sum((X @ w) ** 2)
