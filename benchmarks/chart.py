"""Every library's speed on every workload, relative to JAX's."""

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.peers import PEERS
from benchmarks.report import number
from benchmarks.workloads import WORKLOADS

_MARKS = {
    "glassgrad": {"marker": "o", "color": "#0b62c4", "s": 70, "zorder": 4},
    "casadi": {"marker": "D", "color": "#1b9e77", "s": 26},
    "torch.compile": {"marker": "^", "color": "#d95f02", "s": 36},
    "torch": {"marker": "v", "color": "#e6ab02", "s": 36},
    "autograd": {"marker": "s", "color": "#8c8c8c", "s": 26},
}


def draw(results, path):
    figure = Figure(figsize=(8.5, 5.6), layout="constrained")
    axes, names = figure.subplots(), list(WORKLOADS)

    def speed(name, peer):
        return results[name, "jax"]["call"] / results[name, peer]["call"]

    for peer, mark in _MARKS.items():
        rows = [row for row, name in enumerate(names) if (name, peer) in results]
        speeds = [speed(names[row], peer) for row in rows]
        axes.scatter(speeds, rows, label=PEERS[peer].title, **({"zorder": 3} | mark))
    targets = [(w.target, row) for row, w in enumerate(WORKLOADS.values()) if w.target]
    axes.scatter(*zip(*targets, strict=True), marker="|", color="black", s=170, label="target")
    beside = axes.get_yaxis_transform()
    for row, name in enumerate(names):
        label = f"{number(speed(name, 'glassgrad'))}×"
        axes.text(1.01, row, label, transform=beside, va="center", color="#0b62c4", weight="bold")

    axes.axvline(1, color="#444444", linewidth=1)
    axes.set(xscale="log", xlabel="speed relative to JAX (further right is faster)")
    axes.xaxis.set_major_formatter(lambda value, _: "JAX" if value == 1 else f"{value:g}×")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False, handletextpad=0.1)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "glassgrad"}):
        figure.savefig(path, metadata={"Date": None})
