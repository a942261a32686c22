"""Mathematics as people type it, against values worked out with NumPy or by hand."""

import math
from pathlib import Path

import numpy as np
import pytest
from oracles import numerical_jacobian

import glassgrad as gg
from glassgrad.problems import load
from glassgrad.problems.operations import FUNCTIONS

PROBLEMS = Path(__file__).parents[2] / "examples" / "problems"
GIVEN = "x = 3; y = 2; u = [3, 4]; v = [1, 2]; A = [[1, 2], [3, 5]]; "


def value(text, *settings):
    problem = load(str(text), settings)
    return np.asarray(problem.run(problem.inputs)).item()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("2x + 3y", 12),
        ("x y", 6),
        ("(x+y)x", 15),
        ("(x+y)(x-y)", 5),
        ("x(y+1)", 9),
        ("x×y − x·y + x÷y", 1.5),
        ("x**y + x^y", 18),
        ("-x^2", -9),
        ("x^y^2", 81),
        ("x^-1", 1 / 3),
        ("3x^2y", 54),
        ("x²y³ + y⁻¹", 72.5),
        ("x - y - 1", 0),
        ("x / y / 2", 0.75),
        ("½(x-y)²", 0.5),
        ("1/2 (x+y)^2", 12.5),
        ("1e-3x + 1_000 + .5", 1000.503),
        ("e^x", math.exp(3)),
        ("1/(1+e^{-x})", 1 / (1 + math.exp(-3))),
        ("σ(x)", 1 / (1 + math.exp(-3))),
        ("2π x", 6 * math.pi),
        ("√(x+1) + |y-x|", 3),
        ("||y-x|-4|", 3),
        ("‖u‖ + ||u||²", 30),
        ("2sin(x)cos(y)", 2 * math.sin(3) * math.cos(2)),
        ("ReLU(-x) + ln(y) + log₂(y)", math.log(2) + 1),
        ("np.exp(x) + np.linalg.norm(u)", math.exp(3) + 5),
        ("max(0,x) + max(u) + min(x, y, 1)", 8),
        ("sum(u*v) + mean(u) + ∑(v)", 17.5),
        ("softmax([x, y])[0]", 1 / (1 + math.exp(-1))),
        ("sum(A, axis=0)[1] + A[1, 0] + sum(A[:, 0]) + u[-1]", 18),
        ("u·v + u@v + dot(u, v)", 33),
        ("uᵀv", 11),
        ("uᵀA v", 67),
        ("(u vᵀ)[0, 1]", 6),
        ("(A.T @ v)[0] + (A^T v)[1]", 19),
        ("mse(u, v)", 4),
        ("𝑥*𝑦", 6),
        ("-[x log(y) + (1-x) log(x)]", 2 * math.log(3) - 3 * math.log(2)),
        ("[x + y]^2 - 2[x-y]", 23),
        ("sum(2[1 -2]) + sum(-[x + y, 1]) + sum(-[-1 2])", -9),
        ("‖u‖₂² + ||u||_2", 30),
    ],
)
def test_formula(formula, expected):
    assert value(f"{GIVEN}f = {formula}") == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = 4, b = 6\nf = a*b", 24),
        ("a = 4;; b = 6;\n\n f(a, b) := a +  # so far\n b;", 10),
        ("a = 4\na^2", 16),
        ("x = 1; h = x + 1; h = h^2; f = h + x", 5),
        ("θ₁ = 2; θ_2 = 3; f = θ1 * θ₂", 6),
        ("w⁽¹⁾ = 2; ŷ = 3; 重さ = 4; вес = 5; f = w⁽¹⁾ ŷ 重さ вес", 120),
        ("W = [1 2; 3 4]; v = [5;\n 6;]; f = ([W[1, 0], 1; 0, 0] @ v)[0, 0]", 21),
        ("e = 2; x = 3; f = e^x", 8),
        ("W = [[ 1.  -2. ]\n [ 0.5  4. ]]\nf = W[0, 1]", -2),
        ("W = np.array([\n  [1, 2],  # first\n  [3, 4],\n])\nf = W[1, 0]", 3),
    ],
)
def test_layout(text, expected):
    assert value(text) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("delivery", 132.25), ("circuit", -12), ("nudge", 44), ("neuron", 0.5)]
)
def test_a_file_saved_on_windows_reads_the_same(name, expected, tmp_path):
    saved = tmp_path / "problem.txt"
    text = (PROBLEMS / f"{name}.txt").read_text("utf-8")
    saved.write_bytes(text.replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    assert value(PROBLEMS / f"{name}.txt") == value(saved) == expected


def test_arguments_supply_and_override_inputs():
    assert value("J = 2(a + b*c)", "a=4", "b=6", "c=3") == 44
    assert value(PROBLEMS / "nudge.txt", "b=1/2") == 11
    assert value(PROBLEMS / "neuron.txt", "θ1=0", "t2=0") == 0.5
    assert value(PROBLEMS / "neuron.txt", "theta1=0", "theta_2=0") == 0.5
    assert value("sum(x)", "x=[4,2,6]") == 12


def test_a_long_sum_needs_no_recursion():
    assert value("x = 2; f = " + " + ".join(["x"] * 3000)) == 6000


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_every_function_can_be_differentiated(name):
    arguments = ", ".join(["x", "0.35 + x/9", "0.5 + x/9"][: FUNCTIONS[name].fewest])
    problem = load(f"x = [0.3, 0.4, 0.7]; f = sum({name}({arguments})^2)")

    def f(x):
        return problem.run({"x": x})

    x = problem.inputs["x"]
    np.testing.assert_allclose(gg.grad(f)(x), numerical_jacobian(f, x), rtol=1e-5, atol=1e-8)
