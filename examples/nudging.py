"""Confirm each derivative by nudging its variable, and following the change to the output.

python examples/nudging.py build    prints the tables, and writes build/nudging.svg
"""

import argparse
from pathlib import Path

import glassgrad as gg


def cost(a, b, c):
    u = b * c
    v = a + u
    J = 2 * v
    return J


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default="build", help="where to write")
    path = parser.parse_args().folder / "nudging.svg"
    explanation = gg.explain(cost, 4.0, 6.0, 3.0)
    for name in ("v", "u", "a", "b", "c"):  # in the order of the backward pass
        print(explanation.nudge(name), end="\n\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    explanation.nudge("b").save(path)
    print("Wrote", path)


if __name__ == "__main__":
    main()
