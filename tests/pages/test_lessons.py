"""The examples that write pages and plots."""

import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def words(path):
    """The layout depends on the fonts that are installed. The text does not."""
    texts = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return sorted((text.text, text.get("fill", "")) for text in texts)


def test_the_figure_in_the_readme_is_current(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["delivery.py", str(tmp_path / "build")])
    example("delivery.py")["main"]()
    assert "20.5496" in (tmp_path / "build" / "delivery.html").read_text("utf-8")
    assert words(ROOT / "docs" / "delivery.svg") == words(tmp_path / "build" / "delivery.svg"), (
        "Run: python examples/delivery.py build && cp build/delivery.svg docs/"
    )


def test_forward_cost_is_quadratic_and_backward_linear(tmp_path):
    lesson = example("why_backward.py")
    small, large = comparisons = [lesson["compare"](width) for width in (4, 8)]
    sizes = [small.parameters, large.parameters]
    assert sizes == [32, 96]
    assert lesson["growth"](sizes, [small.forward, large.forward]) == pytest.approx(2, abs=0.15)
    assert lesson["growth"](sizes, [small.backward, large.backward]) == pytest.approx(1, abs=0.15)
    lesson["plot"](comparisons, tmp_path / "costs.svg")
    assert "forward mode: grows as" in (tmp_path / "costs.svg").read_text("utf-8")
