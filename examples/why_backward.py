"""Count the work of forward and backward mode on networks of growing width, and plot both.

python examples/why_backward.py build    writes build/why_backward.svg
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import glassgrad as gg

WIDTHS = (1, 2, 4, 8, 16, 32)


def network(W1, W2, w3, x, y):
    a1 = np.tanh(x @ W1)
    a2 = np.tanh(a1 @ W2)
    return (a2 @ w3 - y) ** 2


def compare(width):
    """Run both modes for the gradient of one network's weights."""
    random = np.random.default_rng(0)
    weights = [
        random.normal(size=shape) / width**0.5 for shape in [(3, width), (width,) * 2, width]
    ]
    explanation = gg.explain(network, *weights, random.normal(size=3), 1.0, wrt=["W1", "W2", "w3"])
    return explanation.compare_modes()


def growth(sizes, costs):
    """The power of the size that the cost grows with, over the last doubling of the width."""
    return np.log(costs[-1] / costs[-2]) / np.log(sizes[-1] / sizes[-2])


def plot(comparisons, path):
    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    sizes = [each.parameters for each in comparisons]
    for mode, colour in [("forward", "#1a5fb4"), ("backward", "#c4161c")]:
        costs = [getattr(each, mode) for each in comparisons]
        label = f"{mode} mode: grows as $n^{{{growth(sizes, costs):.1f}}}$"
        axes.loglog(sizes, costs, "o-", color=colour, label=label)
    axes.set(xlabel="parameters, $n$", ylabel="multiply-adds", title="The cost of one gradient")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default="build", help="where to write")
    path = parser.parse_args().folder / "why_backward.svg"
    comparisons = [compare(width) for width in WIDTHS]
    print(f"{'parameters':>10} {'forward':>12} {'backward':>10}")
    for each in comparisons:
        print(f"{each.parameters:>10,} {each.forward:>12,} {each.backward:>10,}")
    path.parent.mkdir(parents=True, exist_ok=True)
    plot(comparisons, path)
    print("Wrote", path)


if __name__ == "__main__":
    main()
