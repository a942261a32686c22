"""Measures `glassgrad train` as a whole process.

python -m benchmarks.train_command speed [HOUSING.csv]   against scikit-learn's MLP
python -m benchmarks.train_command accuracy FOLDER       default flags, seeds 0 to 2
python -m benchmarks.train_command memory                a million rows by 20 columns

The California housing table states no licence, so it is not in this repository.
"""

import argparse
import compileall
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import glassgrad

DIGITS = Path(__file__).resolve().parent.parent / "examples" / "data" / "tables" / "digits.csv"

# The same job: scikit-learn's default network, rate, batch and 200 epochs, on 70% of the rows.
# It neither validates after each epoch nor fits a baseline, as `train` does.
SAME_NETWORK = "--layers 100 --learning-rate 0.001 --batch-size 200 --epochs 200 --patience 0"
SCIKIT_LEARN = """
import json, pickle, sys, warnings
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

path, target, task = sys.argv[1:]
table = pd.read_csv(path)
y = table.pop(target).to_numpy()
x, x_test, y, y_test = train_test_split(
    pd.get_dummies(table, dtype=float), y, train_size=0.7, test_size=0.2, random_state=0
)
median, mean, scale = x.median(), x.mean(), x.std().replace(0, 1)
x, x_test = [((t.fillna(median) - mean) / scale).to_numpy() for t in (x, x_test)]
if task == "regression":
    y, y_test = [(t - y.mean()) / y.std() for t in (y, y_test)]
network = MLPRegressor if task == "regression" else MLPClassifier
warnings.simplefilter("ignore")
model = network(max_iter=200, n_iter_no_change=200, random_state=0).fit(x, y)
with open("model.pickle", "wb") as file:
    pickle.dump(model, file)
print(json.dumps({"test_score": model.score(x_test, y_test), "epochs": model.n_iter_}))
"""

CASES = [
    ("penguins", "species", "classification"),
    ("penguins", "body_mass_g", "regression"),
    ("winequality-white", "quality", "regression"),
    ("winequality-white", "quality", "classification"),
    ("concrete", "strength", "regression"),
    ("digits", "digit", "classification"),
    ("housing", "median_house_value", "regression"),
]


def run(*arguments):
    """A fresh Python process with an empty cache of compiled code: its results and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"GLASSGRAD_CACHE_DIR": folder},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(process.stderr)
    return json.loads(process.stdout) | {"seconds": seconds}


def train(path, target, *flags):
    return run("-m", "glassgrad", "train", path.resolve(), "--target", target, "--json", *flags)


def speed(housing, repeats):
    # pip has compiled scikit-learn's bytecode, but not that of an editable install.
    compileall.compile_dir(Path(glassgrad.__file__).parent, quiet=2)
    tables = [(DIGITS, "digit", "classification")]
    if housing:
        tables.append((housing, "median_house_value", "regression"))
    print("| Table | glassgrad | scikit-learn | Ratio (at most 0.5) | Test scores |")
    print("|---|---|---|---|---|")
    for path, target, task in tables:
        ours, theirs = [], []
        for _ in range(repeats):
            ours.append(train(path, target, *SAME_NETWORK.split()))
            theirs.append(run("-c", SCIKIT_LEARN, path.resolve(), target, task))
        assert ours[0]["epochs"] == theirs[0]["epochs"] == 200
        a, b = (statistics.median(each["seconds"] for each in runs) for runs in (ours, theirs))
        scores = f"{ours[0]['test_score']:.3f}, {theirs[0]['test_score']:.3f}"
        print(f"| {path.stem} | {a:.2f} s | {b:.2f} s | {a / b:.2f} | {scores} |", flush=True)


def accuracy(folder):
    print("| Table | Target | Measure | Mean | Lowest to highest | Linear baseline |")
    print("|---|---|---|---|---|---|")
    for name, target, task in CASES:
        if (path := folder / f"{name}.csv").exists():
            runs = [train(path, target, "--task", task, "--seed", seed) for seed in range(3)]
            scores = [each["test_score"] for each in runs]
            baseline = np.mean([each["baseline_score"] for each in runs])
            print(
                f"| {name} | `{target}` | {runs[0]['metric']} | {np.mean(scores):.3f} "
                f"| {min(scores):.3f} to {max(scores):.3f} | {baseline:.3f} |",
                flush=True,
            )


def memory(epochs):
    """Numbers at full precision, which is the longest text that a column of them can be."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "million.csv"
        with path.open("w") as file:
            print(*[f"x{n}" for n in range(19)], "y", sep=",", file=file)
            for _ in range(100):
                x = rng.normal(size=(10_000, 19))
                y = np.sin(x[:, 0] * x[:, 1]) + x[:, 2:].mean(axis=1)
                np.savetxt(file, np.column_stack([x, y]), "%.17g", ",")
        size, results = path.stat().st_size, train(path, "y", "--epochs", epochs)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(
        f"A file of {size / 1e6:.0f} MB: peak memory {peak / 1e9:.2f} GB (at most 1.5), "
        f"{results['seconds']:.0f} s for {results['epochs']} epochs, R² {results['test_score']:.3f}"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parsers = {f: commands.add_parser(f.__name__) for f in (speed, accuracy, memory)}
    for measure, command in parsers.items():
        command.set_defaults(measure=measure)
    parsers[speed].add_argument("housing", type=Path, nargs="?")
    parsers[speed].add_argument("--repeats", type=int, default=3)
    parsers[accuracy].add_argument("folder", type=Path)
    parsers[memory].add_argument("--epochs", type=int, default=3)
    options = vars(parser.parse_args())
    options.pop("measure")(**options)


if __name__ == "__main__":
    main()
