"""Text, Markdown, LaTeX, JSON and the notebook's display."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from explanation.worked import circuit, explained_delivery

import glassgrad as gg
from glassgrad.explanation.outputs import render, save

KEY = '$a_%&#{}\\^~|<b>`*" x'


def 损失(θ_1, вес, 数, p):
    é_ñ = θ_1 * вес  # 100% {odd} & $x$ \end{document} ~^ <b> `注释` 😀
    __a__ = abs(é_ñ) + 数**1e-9
    m = np.zeros((9, 9))
    m[0] = __a__ / p[KEY]
    return np.sum(gg.nn.relu(m) @ np.ones((9, 2))) + np.exp(1e3 * 数)


def awkward():
    with np.errstate(over="ignore"):
        return gg.explain(损失, 1.0, 2.0, 3.0, {KEY: 2.0})


def everything():
    e = explained_delivery(lr=0.001, steps=2)
    return [e, e.nudge("W1"), e.nudge("b2"), e.compare_modes()]


def test_text_is_what_is_printed(tmp_path):
    for part in everything():
        part.save(tmp_path / "steps.TXT")
        assert (tmp_path / "steps.TXT").read_text("utf-8") == f"{part}\n"


def test_json(tmp_path):
    explained_delivery(lr=0.001).save(tmp_path / "steps.json")
    record = json.loads((tmp_path / "steps.json").read_text("utf-8"))
    assert record["output"] == "L"
    assert record["values"]["z1"] == [2, 3.5]
    assert record["gradients"]["W2"] == [[-46], [-80.5]]
    assert list(record["updated"]) == ["W1", "b1", "W2", "b2"]
    assert record["updated"]["W1"][0][0] == pytest.approx(0.684, rel=1e-15)
    assert record["losses"] == pytest.approx([132.25, 20.54966198110225], rel=1e-14)
    assert record["steps"][0]["backward"] == [{"to": "W1", "rule": "x ⊗ ∂L/∂t1"}]


def test_json_of_several_parts():
    record = json.loads(render(everything(), "json"))
    assert [nudge["gradient"] for nudge in record["nudges"]] == [-276, -23]
    assert record["modes"]["forward"] == 220


def test_json_is_strict_where_numbers_are_not_finite():
    record = json.loads(render([awkward()], "json"), parse_constant=pytest.fail)
    assert record["values"][record["output"]] is None


def test_markdown():
    written = render([gg.explain(circuit, -2, 5, -4)], "md")
    assert "| $h$ | $x + y$ | $3$ | scalar |" in written
    assert r"$\frac{\partial f}{\partial z} = x + y$" in written
    assert "`h = x + y`" in written


def test_names_stay_text_in_markdown():
    outside_code = re.sub(r"`` .* ``|`[^`\n]*`$", "", render([awkward()], "md"), flags=re.M)
    bare = re.sub(r"\\.", "", outside_code)
    assert "<b>" not in bare
    assert all(line.count("$") % 2 == 0 for line in bare.splitlines())
    for table in re.findall(r"(?:^\|.*\n)+", bare, re.M):
        assert len({row.count("|") for row in table.splitlines()}) == 1


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex", "lualatex"])
def test_latex_compiles(engine, tmp_path):
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    save([*everything(), awkward()], tmp_path / "steps.tex")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "steps.tex"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=300, check=False)
    log = (tmp_path / "steps.log").read_text("utf-8", "replace")
    assert "Output written on steps.pdf" in log, log[-2000:]
    assert "Missing character" not in log
    assert "Overfull" not in log


def test_a_notebook_shows_formulas_and_the_circuit():
    formatters = pytest.importorskip("IPython.core.formatters")
    pytest.importorskip("pygraphviz")
    shown, _ = formatters.DisplayFormatter().format(gg.explain(circuit, -2, 5, -4))
    assert "∂f/∂z = x + y" in shown["text/plain"]
    assert r"\frac{\partial f}{\partial z}" in shown["text/markdown"]
    assert "![The circuit](data:image/svg+xml" in shown["text/markdown"]


def test_the_draw_extra_is_needed_only_for_drawing(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pygraphviz", "latex2mathml", "jinja2", "matplotlib"]))
import glassgrad as gg
e = gg.explain(lambda x: x * x, 3)
for part in (e, e.nudge("x"), e.compare_modes()):
    assert "data:" not in part._repr_markdown_()
    for suffix in ("txt", "md", "tex", "json"):
        part.save("steps." + suffix)
e.save("steps.svg")
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "[draw]" in done.stderr.splitlines()[-1]
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".md", ".tex", ".txt"]


def test_a_format_that_cannot_be_written_leaves_no_file(tmp_path):
    e, nudge, _, comparison = everything()
    cases = [
        (e, "a.docx", "which format"),
        (nudge, "a.dot", "plot"),
        (comparison, "a.png", "no figure"),
    ]
    for part, name, message in cases:
        with pytest.raises(ValueError, match=message):
            part.save(tmp_path / name)
    assert not list(tmp_path.iterdir())
