"""No false alarms on the benchmark's workloads, on gg.nn's models, or on NIST's problems."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import glassgrad as gg

ROOT = Path(__file__).parents[2]
NIST = runpy.run_path(str(ROOT / "examples" / "nist.py"))


def workloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        from benchmarks import workloads
    return workloads.WORKLOADS


def small(problem):
    """The same program on fewer rows and steps."""
    rows = 8 if problem.program in ("attention", "convolution") else 200
    data = tuple(x[:rows] if len(x) > 256 or x.ndim > 2 else x for x in problem.data)
    options = {name: min(n, 200) for name, n in (problem.options or {}).items()}
    return problem._replace(data=data, options=options)


@pytest.mark.parametrize("name", workloads())
def test_a_workload_has_no_findings(name):
    problem = small(workloads()[name].problem())
    assert gg.diagnose(problem.loss(), problem.params, *problem.data).findings == []


@pytest.mark.parametrize("name", ["tiny", "curvefit", "scalar-loop", "heat", "mlp-small", "logreg"])
def test_a_workload_agrees_with_finite_differences(name):
    problem = small(workloads()[name].problem())
    assert gg.check_grad(problem.loss(), problem.params, *problem.data).findings == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "elu", "sigmoid", "tanh", "gelu"])
def test_a_network_has_no_findings(activation, dtype):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(32, 6)).astype(dtype), rng.integers(3, size=32)
    model = gg.nn.MLP([6, 16, 16, 16, 3], activation, dtype=dtype)

    def loss(model, x, labels):
        return gg.nn.cross_entropy(model(x), labels)

    assert gg.diagnose(loss, model, x, labels).findings == []
    assert gg.diagnose(loss, model, x[:1], labels[:1]).findings == []
    assert gg.check_grad(loss, model, x, labels).findings == []


def test_a_gated_recurrent_network_has_no_findings():
    x = np.random.default_rng(0).normal(size=(4, 60, 3))
    assert gg.diagnose(lambda gru: np.sum(gru(x)[:, -1] ** 2), gg.nn.GRU(3, 8)).findings == []


@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist_problems_pass_and_one_percent_in_one_entry_does_not(name):
    problem = NIST["load"](name)

    def loss(b):
        return np.sum(problem.residuals(b) ** 2)

    for b in (*problem.starts, problem.certified):
        assert gg.diagnose(loss, b).findings == []
        assert gg.check_grad(loss, b).findings == []
        assert gg.check_grad(loss, b.astype(np.float32)).findings == []
        assert gg.check_grad(problem.residuals, b).findings == []
    start = problem.starts[1]
    for at in range(len(start)):
        factors = np.where(np.arange(len(start)) == at, 1.01, 1)
        report = gg.check_grad(loss, start, grad=lambda b, by=factors: by * gg.grad(loss)(b))
        assert f"`b[{at}]`" in report.findings[0].message
