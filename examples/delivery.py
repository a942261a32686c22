"""Work through backpropagation in a small network that predicts a delivery time.

python examples/delivery.py          print the steps
python examples/delivery.py build    write the page and the circuit figure into that folder
"""

import argparse
from pathlib import Path

import numpy as np

import glassgrad as gg


def delivery(W1, b1, W2, b2, x, y):
    z1 = x @ W1 + b1
    a1 = gg.nn.relu(z1)
    y_hat = a1 @ W2 + b2
    L = (y_hat - y) ** 2
    return L


def explain():
    W1 = np.array([[0.5, 0.25], [-1, 0.5], [0.25, 0.25]])
    b1 = np.array([0.5, 0])
    W2 = np.array([[2.0], [-1]])
    x = np.array([4.0, 2, 6])
    return gg.explain(delivery, W1, b1, W2, 8.0, x, 20.0, wrt=["W1", "b1", "W2", "b2"], lr=0.001)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="where to write the page and figure")
    folder = parser.parse_args().folder
    explanation = explain()
    if folder is None:
        print(explanation)
        return
    folder.mkdir(parents=True, exist_ok=True)
    for path in (folder / "delivery.html", folder / "delivery.svg"):
        explanation.save(path)
        print("Wrote", path)


if __name__ == "__main__":
    main()
