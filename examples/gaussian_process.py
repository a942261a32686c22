"""Choose a Gaussian process's kernel by maximising the marginal likelihood.

The data are simulated: the first input matters most, the second a little and the third not at all.
The model is ordinary NumPy and SciPy: only `main` mentions glassgrad.
"""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

import glassgrad as gg

NOISE = 0.1
START = np.zeros(5)  # logarithms of the amplitude, the noise and three length scales


def truth(X):
    return np.sin(3 * X[:, 0]) + 0.3 * X[:, 1] ** 2


rng = np.random.default_rng(0)
X_train, X_test = rng.uniform(-2, 2, (2, 100, 3))
y_train = truth(X_train) + NOISE * rng.normal(size=len(X_train))


class GaussianProcess:
    def __init__(self, theta):
        self.amplitude = math.exp(theta[0])
        self.noise = math.exp(theta[1])
        self.lengths = np.exp(theta[2:])

    def kernel(self, A, B):
        squares = np.zeros((len(A), len(B)))
        for d, length in enumerate(self.lengths):
            squares += np.subtract.outer(A[:, d], B[:, d]) ** 2 / length**2
        return self.amplitude**2 * np.exp(-0.5 * squares)

    def fit(self, X, y):
        K = self.kernel(X, X)
        K[np.diag_indices_from(K)] += self.noise**2
        self.factor = cho_factor(K, lower=True)
        self.X, self.y, self.weights = X, y, cho_solve(self.factor, y)
        return self

    @property
    def log_likelihood(self):
        half_log_det = np.log(np.diag(self.factor[0])).sum()
        constant = len(self.y) / 2 * math.log(2 * math.pi)
        return float(-0.5 * self.y.dot(self.weights) - half_log_det - constant)

    def predict(self, X):
        return self.kernel(X, self.X) @ self.weights


def loss(theta):
    return -GaussianProcess(theta).fit(X_train, y_train).log_likelihood


def error(theta):
    predicted = GaussianProcess(theta).fit(X_train, y_train).predict(X_test)
    return np.sqrt(np.mean((predicted - truth(X_test)) ** 2))


def main():
    fit = minimize(gg.jit(gg.value_and_grad(loss)), START, jac=True, bounds=[(-4, 5)] * 5)
    process = GaussianProcess(fit.x)
    print(f"loss {loss(START):.1f} -> {fit.fun:.1f} in {fit.nfev} evaluations")
    print(f"noise {process.noise:.3f} (true: {NOISE})")
    print("length scales", np.round(process.lengths, 2))
    print(f"error on new points {error(START):.3f} -> {error(fit.x):.3f}")
    return fit.x


if __name__ == "__main__":
    main()
