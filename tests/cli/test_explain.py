import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROBLEMS = Path(__file__).parents[2] / "examples" / "problems"
DELIVERY, CIRCUIT = PROBLEMS / "delivery.txt", PROBLEMS / "circuit.txt"


@pytest.fixture
def solved(glassgrad):
    def run(*arguments):
        result = glassgrad("explain", *arguments, "--format", "json")
        assert (result.status, result.err) == (0, "")
        return json.loads(result.out)

    return run


def test_delivery_network(solved):
    answer = solved(DELIVERY, "--wrt", "W1,b1, W2", "--wrt", "b2", "--lr", "0.001")
    values, gradients = answer["values"], answer["gradients"]
    assert answer["output"] == "L"
    assert (values["z1"], values["a1"], values["L"]) == ([2, 3.5], [2, 3.5], [132.25])
    assert gradients["W1"] == [[-184, 92], [-92, 46], [-276, 138]]
    assert (gradients["W2"], gradients["b2"]) == ([[-46], [-80.5]], -23)
    assert gradients["a1"] == gradients["z1"] == gradients["b1"] == [-46, 23]
    assert set(answer["updated"]) == {"W1", "b1", "W2", "b2"}
    assert answer["updated"]["W1"][0][0] == pytest.approx(0.684, rel=1e-15)
    updated = [f"{name}={value}" for name, value in answer["updated"].items()]
    assert solved(DELIVERY, *updated)["values"]["L"] == [pytest.approx(20.54966198110225)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([CIRCUIT], {"x": -4, "y": -4, "z": 3, "h": -4}),
        (["x*z + y*z", "x=-2", "y=5", "z=−4"], {"x": -4, "y": -4, "z": 3}),
        (["f = max(x, y)", "x=3", "y=-2"], {"x": 1, "y": 0}),
        ([PROBLEMS / "nudge.txt"], {"v": 2, "u": 2, "a": 2, "b": 6, "c": 12}),
        ([PROBLEMS / "neuron.txt", "--wrt", "θ1 θ2"], {"θ₁": 0.5, "θ₂": -0.25}),
    ],
)
def test_lesson(solved, arguments, expected):
    gradients = solved(*arguments)["gradients"]
    assert {name: gradients[name] for name in expected} == expected


@pytest.mark.parametrize("copy", ["a", "sum(a)", "+a", "aᵀ"])
def test_a_copy_is_a_variable_of_its_own(solved, copy):
    answer = solved(f"a = 3; b = {copy}; h = a*b; f = h")
    assert answer["output"] == "f"
    assert answer["gradients"] == {"a": 6, "b": 3, "h": 1, "f": 1}


def test_nudges_and_comparison_follow_the_steps(glassgrad):
    options = ["--nudge", "b", "--compare-modes"]
    out = glassgrad("explain", "J = 2(a + b*c)", "a=4", "b=6", "c=3", *options).out
    assert out.index("∂J/∂c") < out.index("44.0012") < out.index("Why backward")
    assert "0.2501" in glassgrad("explain", DELIVERY, "--nudge", "W1[0, 1],z1[0]").out


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("HTML", b"<!DOCTYPE html>"), ("png", b"\x89PNG"), ("dot", b"digraph"), ("json", b"{")],
)
def test_suffix_chooses_the_format(glassgrad, tmp_path, suffix, start):
    path = tmp_path / f"out.{suffix}"
    assert glassgrad("explain", CIRCUIT, "-o", path) == (0, "", f"Wrote {path}\n")
    assert path.read_bytes().startswith(start)


def test_the_figure_of_a_nudge_is_its_plot(glassgrad):
    svg = ["explain", CIRCUIT, "--format", "svg"]
    assert "local gradients" in glassgrad(*svg).out
    assert "rise = 3" in glassgrad(*svg, "--nudge", "z").out
    assert (
        glassgrad(*svg, "--nudge", "x,z").status == glassgrad(*svg, "--compare-modes").status == 2
    )


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["f = xy", "x=1", "y=2"], "x*y.\n    f = xy\n        ^^"),
        (["x^2"], "such as x=1"),
        (["missing (1).txt"], "missing (1).txt: No such file"),
        ([PROBLEMS], "directory"),
        ([CIRCUIT, "--wrt", "X"], "Did you mean x?"),
        ([CIRCUIT, "--wrt", ","], "at least one name"),
        ([CIRCUIT, "--lr", "0.1"], "--lr needs --wrt"),
        ([CIRCUIT, "--wrt", "x,", "y"], "commas and no spaces"),
        ([""], "nothing to differentiate"),
        ([CIRCUIT, "--wrt", "x", "--lr", "nan"], "positive"),
        ([CIRCUIT, "--wrt", "x", "--lr", "0,1"], "--lr"),
        ([CIRCUIT, "--steps", "3"], "lr"),
        ([CIRCUIT, "--nudge", "q"], "no variable called q"),
        ([DELIVERY, "--nudge", "W1[5,5]"], "W1"),
        ([CIRCUIT, "--format", "json"], "does not match"),
    ],
)
def test_bad_input_leaves_the_old_file(glassgrad, tmp_path, arguments, advice):
    path = tmp_path / "out.html"
    path.write_text("old")
    result = glassgrad("explain", *arguments, "-o", path)
    assert (result.status, result.out) == (2, "")
    assert advice in result.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["out.docx", "nowhere/out.txt", "problem.txt"])
def test_bad_output_changes_nothing(glassgrad, tmp_path, name):
    problem = tmp_path / "problem.txt"
    problem.write_text("x = 1; f = 2x")
    assert glassgrad("explain", problem, "-o", tmp_path / name).status == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["x = 1; f = 2x"]


def test_a_redirected_page_is_utf8_and_comes_without_warnings():
    command = [sys.executable, "-m", "glassgrad", "explain", CIRCUIT, "--format", "html"]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=environment, check=True)
    assert "∂" in done.stdout.decode()
    assert done.stderr == b""
