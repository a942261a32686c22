import pytest

from glassgrad.compiler.emit.target import current_target


@pytest.fixture(params=["host", "avx2", "baseline"])
def cpu(request, monkeypatch):
    """Holds the compiler to each level of CPU that this machine can run."""
    monkeypatch.setenv("GLASSGRAD_CPU", request.param)
    try:
        return current_target()
    except ValueError:
        pytest.skip(f"this CPU cannot run {request.param} code")
