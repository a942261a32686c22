"""Gates and circuits: gradients multiply along a path, and add where paths branch.

python examples/gates.py build    writes a page for each circuit into that folder
"""

import argparse
from pathlib import Path

import numpy as np

import glassgrad as gg


def product(x, y):
    f = x * y
    return f


def total(x, y):
    f = x + y
    return f


def larger(x, y):
    f = np.maximum(x, y)
    return f


def chain(x, y, z):
    h = x + y
    f = h * z
    return f


def branch(x, y, z):
    f = x * z + y * z
    return f


CIRCUITS = {
    product: (3, -2),
    total: (3, -2),
    larger: (3, -2),
    chain: (-2, 5, -4),
    branch: (-2, 5, -4),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default="build", help="where to write")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for circuit, point in CIRCUITS.items():
        e = gg.explain(circuit, *point)
        gradients = ", ".join(f"d{name} = {e.gradients[name]:g}" for name in "xyz"[: len(point)])
        print(f"{circuit.__name__}{point} = {e.values['f']:g}: {gradients}")
        e.save(folder / f"{circuit.__name__}.html")
    print("Wrote their pages into", folder)


if __name__ == "__main__":
    main()
