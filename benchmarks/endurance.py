"""One long run, in a process of its own. Prints its seconds and megabytes as JSON.

Usage: python -m benchmarks.endurance NAME
"""

import json
import sys
import time

import numpy as np

import glassgrad as gg
from benchmarks import programs
from benchmarks.memory import peak_megabytes
from benchmarks.workloads import WORKLOADS


def million_operations():
    gradient = gg.grad(programs.pendulum)
    return lambda: gradient(np.array([1.0, 0.0, 0.1]), steps=1_000_000 // 8)


def many_calls(transform):
    problem = WORKLOADS["curvefit"].problem()
    function = transform(gg.value_and_grad(problem.loss()))

    def run(calls=10_000):
        for _ in range(calls):
            function(problem.params, *problem.data)

    run(100)
    return run


RUNS = {
    "1,000,000 scalar operations, eager": million_operations,
    "10,000 calls, eager": lambda: many_calls(lambda f: f),
    "10,000 calls, compiled": lambda: many_calls(gg.jit),
}

if __name__ == "__main__":
    run = RUNS[sys.argv[1]]()
    before, start = peak_megabytes(), time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    # Linux only estimates the peak, which can therefore seem to fall.
    print(json.dumps({"seconds": seconds, "memory": max(0, peak_megabytes() - before)}))
