"""A loop over n entries allocates memory in proportion to n. A copy at each step would not."""

import sys
import tracemalloc

import numpy as np
import pytest

import glassgrad as gg


def fill(x):
    out = np.zeros(len(x))
    for i in range(0, len(x), STRIDE):
        out[i] = x[i] * x[i]
    return out.sum()


def recurrence(x):
    out = np.empty_like(x)
    out[0] = x[0]
    for i in range(STRIDE, len(x), STRIDE):
        out[i] = out[i - STRIDE] * x[i]
    return out[-STRIDE]


def rows(x):
    out = np.zeros((len(x) // STRIDE, STRIDE))
    for i in range(1, len(out)):
        out[i, :2] = np.sin(out[i - 1, :2]) + x[i]
    return out.sum()


def accumulate(x):
    out = np.ones(len(x)) * 2
    for i in range(0, len(x), STRIDE):
        out[i] += x[i]
        out[i : i + 2] *= x[i]
    return out.sum()


def through_views(x):
    out = np.zeros((2, len(x)))
    first, second = out
    for i in range(0, len(x), STRIDE):
        first[i] = x[i] * second[i - STRIDE]
        second[i] = first[i] + 1
    return out.sum()


def constant_buffer(x):
    weights, total = np.zeros(len(x)), 0.0
    for i in range(0, len(x), STRIDE):
        weights[i] = i
        total += weights[i] * x[i]
    return total


def attribute(x):
    box = type("Box", (), {})()
    box.out = np.zeros(len(x))
    for i in range(0, len(x), STRIDE):
        box.out[i] += float(x[i])
    return box.out.sum()


STEPS, STRIDE = 40, 1000  # so that the array dwarfs what one step records


def copies_made(f, x):
    """How often, between two calls of Python functions, memory for the whole array was taken."""
    count = before = 0

    def watch(*_):
        nonlocal count, before
        now, peak = tracemalloc.get_traced_memory()
        count, before = count + (peak - before >= x.nbytes / 8), now
        tracemalloc.reset_peak()

    tracemalloc.start()
    sys.setprofile(watch)
    try:
        f(x)
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return count


@pytest.mark.parametrize(
    "f", [fill, recurrence, rows, accumulate, through_views, constant_buffer, attribute]
)
def test_the_array_is_not_copied_at_each_step(f):
    x = np.ones(STEPS * STRIDE)
    gg.grad(f)(x)
    assert copies_made(gg.grad(f), x) < STEPS / 2


def test_copies_would_be_noticed():
    assert copies_made(lambda x: [np.copy(x)[0] for _ in range(STEPS)], np.ones(40_000)) >= STEPS
