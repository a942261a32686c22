import math

import pytest

from glassgrad.transforms.jitting import policy


@pytest.fixture
def never_recompile(monkeypatch):
    monkeypatch.setattr(policy, "PATIENCE", math.inf)


@pytest.fixture
def always_recompile(monkeypatch):
    monkeypatch.setattr(policy, "PATIENCE", 0.0)


@pytest.fixture(params=["never_recompile", "always_recompile"])
def either_policy(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def python_runs(monkeypatch):
    """Notes "trace" or "eager" each time that a compiled function's Python runs."""
    runs = []

    def note(name, function):
        return lambda *args: runs.append(name) or function(*args)

    monkeypatch.setattr(policy, "record", note("trace", policy.record))
    monkeypatch.setattr(policy, "eagerly", note("eager", policy.eagerly))
    return runs
