import numpy as np
import pytest
import scipy.optimize
import scipy.special

from glassgrad.tabular.baseline import baseline_score

rng = np.random.default_rng(0)
A, B, NOISE = rng.normal(size=(3, 200))


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def test_regression_matches_ridge_in_closed_form(read):
    data, _ = read({"a": A, "b": A + B / 20, "y": 3 * A - B + NOISE})
    x, y = with_ones(data.training.x), data.training.y
    weights = np.linalg.solve(x.T @ x + np.diag([0, 1, 1]), x.T @ y)
    errors = with_ones(data.test.x) @ weights - data.test.y
    assert baseline_score(data) == pytest.approx(1 - np.mean(errors**2) / data.test.y.var(), 1e-3)


def test_classification_matches_scipy(read):
    data, _ = read({"a": A, "b": B, "y": np.digitize(A + B + NOISE, [-1, 1])})
    x, y = with_ones(data.training.x), data.training.y

    def objective(w):
        logs = scipy.special.log_softmax(x @ w.reshape(3, 3), axis=1)
        return w[3:] @ w[3:] / 2 - logs[np.arange(len(y)), y].sum()

    weights = scipy.optimize.minimize(objective, np.zeros(9)).x.reshape(3, 3)
    guesses = (with_ones(data.test.x) @ weights).argmax(axis=1)
    assert baseline_score(data) == np.mean(guesses == data.test.y)
