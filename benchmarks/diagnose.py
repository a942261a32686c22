"""What `gg.diagnose` costs, in eager gradients of the same function.

python -m benchmarks.diagnose
"""

import gc
import sys
import timeit
import warnings
from functools import partial

import numpy as np

import glassgrad as gg
from benchmarks.workloads import WORKLOADS

TARGET = 5
NAMES = ["tiny", "scalar-loop", "heat", "rnn", "rosenbrock-1m", "gmm", "mlp-mnist", "attention"]


def fill(x):
    out = np.zeros(20_000)
    for i in range(2_000):
        out[i] = np.sin(x * i)
    return np.sum(out**2)


def cases():
    for name in NAMES:
        problem = WORKLOADS[name].problem()
        yield name, problem.loss(), (problem.params, *problem.data)
    yield "fill-loop", fill, (0.3,)
    # With a fault, the time includes tracing it to its cause.
    for name in ("scalar-loop", "rosenbrock-1m"):
        problem = WORKLOADS[name].problem()
        loss, spoilt = problem.loss(), problem.params.copy()
        spoilt[1] = np.nan
        yield f"{name}, NaN value", loss, (spoilt,)
        yield f"{name}, NaN gradient", lambda p, f=loss: np.sqrt(0 * f(p)), (problem.params,)
        yield f"{name}, zero gradient", lambda p, f=loss: np.round(f(p)), (problem.params,)
        least = loss(problem.params)
        yield f"{name}, minimum", lambda p, f=loss, c=least: (f(p) - c) ** 2, (problem.params,)


def seconds(*calls):
    """The best time of each. They take turns, so that a busy spell slows them alike."""
    rounds = [[timeit.timeit(call, gc.enable, number=1) for call in calls] for _ in range(5)]
    return np.min(rounds, axis=0)


def main():
    warnings.simplefilter("ignore", RuntimeWarning)
    print(f"{'workload':30}{'gradient':>12}{'diagnose':>12}{'ratio':>8}")
    ratios = []
    for name, f, args in cases():
        eager, diagnosis = seconds(partial(gg.grad(f), *args), partial(gg.diagnose, f, *args))
        ratios.append(diagnosis / eager)
        print(f"{name:30}{1e3 * eager:9.2f} ms{1e3 * diagnosis:9.2f} ms{ratios[-1]:8.1f}")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
