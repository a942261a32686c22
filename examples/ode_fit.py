"""Fit the Lotka-Volterra equations to yearly counts of hares and lynxes.

The counts are simulated. The model is ordinary NumPy: only `main` mentions glassgrad.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import glassgrad as gg

NAMES = ["birth", "predation", "death", "growth", "hares at 0", "lynxes at 0"]
TRUTH = np.array([0.55, 0.028, 0.80, 0.024, 33.0, 6.0])
START = np.log([0.7, 0.04, 0.7, 0.03, 30.0, 5.0])  # logarithms keep all six positive
YEARS = np.arange(16)


def rates(t, y, birth, predation, death, growth):
    hares, lynxes = y
    d_hares = birth * hares - predation * hares * lynxes
    d_lynxes = growth * hares * lynxes - death * lynxes
    return np.array([d_hares, d_lynxes])


def runge_kutta(f, y0, times, args, substeps=3):
    ys = np.zeros((len(times), len(y0)))
    ys[0] = y0
    for i in range(1, len(times)):
        t, y = times[i - 1], ys[i - 1].copy()
        h = (times[i] - t) / substeps
        for _ in range(substeps):
            k1 = f(t, y, *args)
            k2 = f(t + h / 2, y + h / 2 * k1, *args)
            k3 = f(t + h / 2, y + h / 2 * k2, *args)
            k4 = f(t + h, y + h * k3, *args)
            y += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            t += h
        ys[i] = y
    return ys


def simulated_counts(noise=0.05):
    exact = solve_ivp(rates, YEARS[[0, -1]], TRUTH[4:], t_eval=YEARS, args=TRUTH[:4], rtol=1e-9)
    return exact.y.T * np.random.default_rng(0).lognormal(0, noise, (len(YEARS), 2))


COUNTS = simulated_counts()


def loss(log_parameters):
    *constants, hares, lynxes = np.exp(log_parameters)
    populations = runge_kutta(rates, [hares, lynxes], YEARS, constants)
    return np.mean(np.log(populations / COUNTS) ** 2)


def main():
    bounds = [(x - 1, x + 1) for x in START]
    fit = minimize(gg.jit(gg.value_and_grad(loss)), START, jac=True, bounds=bounds)
    print(f"loss {loss(START):.4f} -> {fit.fun:.4f} in {fit.nfev} evaluations")
    print(f"{'':12}{'fitted':>8}{'true':>8}")
    for name, fitted, true in zip(NAMES, np.exp(fit.x), TRUTH, strict=True):
        print(f"{name:12}{fitted:8.3f}{true:8.3f}")
    return np.exp(fit.x)


if __name__ == "__main__":
    main()
