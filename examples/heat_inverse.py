"""Find a flaw in a rod, from how heat spreads along it.

One end is heated, and thermometers record the temperature. The unknown is the diffusivity of every
cell. The readings are simulated. The solver is ordinary NumPy: only `main` mentions glassgrad.
"""

import math

import numpy as np
from scipy.optimize import minimize

import glassgrad as gg

CELLS = 24
X = (np.arange(CELLS) + 0.5) / CELLS
TRUTH = 1 - 0.6 * np.exp(-(((X - 0.4) / 0.12) ** 2))
START = np.zeros(CELLS)  # the logarithm of the diffusivity: a sound rod
SENSORS = slice(2, None, 2)


class Rod:
    """u_t = (k u_x)_x by explicit finite differences, with the far end insulated."""

    def __init__(self, diffusivity):
        self.k = diffusivity
        self.dx = 1 / len(diffusivity)
        self.u = np.zeros(len(diffusivity) + 1)
        self.time = 0.0

    def step(self, dt):
        self.time += dt
        self.u[0] = 1 - math.exp(-self.time / 0.01)
        flux = -self.k * np.diff(self.u) / self.dx
        self.u[1:-1] -= dt / self.dx * (flux[1:] - flux[:-1])
        self.u[-1] += 2 * dt / self.dx * flux[-1]


def record(diffusivity, steps=300, dt=5e-4, every=10):
    rod = Rod(diffusivity)
    readings = []
    for n in range(1, steps + 1):
        rod.step(dt)
        if n % every == 0:
            readings.append(rod.u[SENSORS].copy())
    return np.array(readings)


NOISE = 1e-3
MEASURED = np.random.default_rng(0).normal(record(TRUTH), NOISE)


def loss(log_diffusivity):
    misfit = (record(np.exp(log_diffusivity)) - MEASURED) / NOISE
    roughness = np.diff(log_diffusivity, 2)
    return np.mean(misfit**2) + 2 * np.sum(roughness**2)


def main():
    stable = [(-2, 0.5)] * CELLS  # explicit steps need k dt / dx² <= 1/2
    fit = minimize(gg.jit(gg.value_and_grad(loss)), START, jac=True, bounds=stable)
    found = np.exp(fit.x)
    print(f"loss {loss(START):.1f} -> {fit.fun:.2f} in {fit.nfev} evaluations")
    print("    x  found  true")
    for x, k, true in zip(X[::2], found[::2], TRUTH[::2], strict=True):
        print(f"{x:5.2f}{k:7.2f}{true:6.2f}  {'#' * round(30 * k)}")
    return found


if __name__ == "__main__":
    main()
