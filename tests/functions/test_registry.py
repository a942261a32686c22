"""No composite goes unchecked."""

import importlib
import warnings
from pathlib import Path

from functions import harness

from glassgrad.capture import scipy_surface
from glassgrad.core.dispatch import FUNCTIONS, METHODS


def all_cases():
    for path in sorted(Path(__file__).parent.glob("test_*.py")):
        table = getattr(importlib.import_module(f"functions.{path.stem}"), "CASES", ())
        yield from (case for case in harness.as_cases(table) if case.expects == "result")


def test_every_composite_has_a_case_that_calls_it_directly(monkeypatch):
    for part in scipy_surface.PARTS:
        importlib.import_module(f"{scipy_surface.__name__}.{part}")
    unseen, running = {}, []

    def watched(function):
        def call(*args, **kwargs):
            if not running:
                unseen.pop(function, None)
            running.append(function)
            try:
                return function(*args, **kwargs)
            finally:
                running.pop()

        return call

    for table in (FUNCTIONS, METHODS):
        for key, found in list(table.items()):
            unseen[found.function] = getattr(key, "__name__", str(key))
            monkeypatch.setitem(table, key, found._replace(function=watched(found.function)))
    with warnings.catch_warnings(action="ignore"):
        for case in all_cases():
            harness.run_traced(lambda inputs, f=case.f: f(*inputs), case.inputs())
    assert sorted(unseen.values()) == []
