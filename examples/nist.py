"""Fit NIST's certified regression problems with SciPy and a compiled Jacobian.

python examples/nist.py           all 27 problems, from both of NIST's starting points
python examples/nist.py Gauss1    one problem in detail, with timings
"""

import argparse
import re
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from scipy.optimize import least_squares

import glassgrad as gg

DATA = Path(__file__).parent / "data" / "nist-strd"


def saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def two_peaks(b, x):
    peaks = sum(height * exp(-((x - at) ** 2) / width**2) for height, at, width in (b[2:5], b[5:]))
    return b[0] * exp(-b[1] * x) + peaks


def three_decays(b, x):
    return sum(size * exp(-rate * x) for size, rate in b.reshape(3, 2))


def rational(b, x):
    split = len(b) // 2 + 1
    above = sum(c * x**k for k, c in enumerate(b[:split]))
    return above / (1 + sum(c * x**k for k, c in enumerate(b[split:], 1)))


def three_cycles(b, x):
    y = b[0]
    for period, even, odd in ((12, b[1], b[2]), b[3:6], b[6:]):
        y = y + even * cos(2 * pi * x / period) + odd * sin(2 * pi * x / period)
    return y


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": three_cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": rational,
}


class Problem(NamedTuple):
    residuals: object
    starts: np.ndarray
    certified: np.ndarray


def load(name):
    lines = (DATA / f"{name}.dat").read_text().splitlines()
    table = np.loadtxt([line.split("=")[1] for line in lines if re.match(r"\s*b\d+ =", line)])
    y, *predictors = np.loadtxt(lines[60:], unpack=True)
    x, model = np.squeeze(predictors), MODELS[name]
    if name == "Nelson":  # its model is for log y
        y = np.log(y)

    def residuals(b):
        return model(b, x) - y

    return Problem(residuals, table[:, :2].T, table[:, 2])


def fit(problem, start, jacobian):
    with np.errstate(all="ignore"):  # a trial step may overflow; SciPy then takes a shorter one
        options = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
        return least_squares(problem.residuals, start, jacobian, **options).x


def correct_digits(fitted, certified):
    """NIST certifies 11 digits."""
    return -np.log10(np.maximum(np.abs(fitted / certified - 1), 1e-11))


def worst_digits(name):
    """The correct digits of the worst parameter, from each starting point."""
    problem = load(name)
    jacobian = gg.jit(gg.jacobian(problem.residuals))
    fits = [fit(problem, start, jacobian) for start in problem.starts]
    return [correct_digits(fitted, problem.certified).min() for fitted in fits]


def show_all():
    print("Correct digits in the worst parameter\n\nproblem    start 1  start 2")
    reached = 0
    for name in MODELS:
        first, second = worst_digits(name)
        reached += int(first >= 6) + int(second >= 6)
        print(f"{name:<10}{first:>8.1f}{second:>9.1f}")
    print(f"\n{reached} of {2 * len(MODELS)} fits reach 6 digits.")


def show_one(name):
    problem = load(name)
    eager = gg.jacobian(problem.residuals)
    compiled = gg.jit(eager)
    fitted = fit(problem, problem.starts[0], compiled)
    print(f"NIST {name}: {len(problem.residuals(fitted))} measurements, {len(fitted)} parameters\n")
    print(f"{'fitted':>22}{'certified':>19}{'digits':>8}")
    for k, (ours, theirs) in enumerate(zip(fitted, problem.certified, strict=True), 1):
        print(f"b{k} {ours:>19.10e}{theirs:>19.10e}{correct_digits(ours, theirs):>8.1f}")
    slow, quick = (
        min(timeit.repeat(lambda f=f: f(fitted), number=50, repeat=5)) / 50 * 1e6
        for f in (eager, compiled)
    )
    print(f"\nOne Jacobian: {slow:.0f} µs eager, {quick:.1f} µs compiled ({slow / quick:.0f}×).")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit NIST's certified regression problems.")
    parser.add_argument("problem", nargs="?", choices=MODELS)
    chosen = parser.parse_args().problem
    show_one(chosen) if chosen else show_all()
