"""A formula means the same after tidying, and when its text is read back as Python."""

import random
import re

import numpy as np
import pytest

from glassgrad.explanation.maths import algebra, latex, numbers
from glassgrad.explanation.maths import expression as ex
from glassgrad.explanation.maths.notation import text
from glassgrad.explanation.maths.stacking import stacked

VALUES = {"x": 1.3, "y": -0.7, "v": np.array([0.4, -2.1])}


def random_formula(rng, depth):
    if not depth:
        name = rng.choice([*VALUES, ""])
        return ex.name(name, VALUES[name]) if name else ex.literal(rng.choice([1, 2, -3, 0.5]))
    a, b = random_formula(rng, depth - 1), random_formula(rng, rng.randrange(depth))
    total = ex.summed(a, (0,), ()) if a.shape else ex.Expr("sin", (a,))
    power = a ** ex.literal(rng.choice([2, 3, -1]))
    return rng.choice([a + b, a - b, b - a, a * b, b * a, a / b, b / a, -a, power, total])


def read_back(written):
    code = written.translate(str.maketrans({"×": "*", "⊙": "*", "²": "**2", "³": "**3", "^": "**"}))
    code = re.sub(r"(\d) ([(a-z])", r"\1 * \2", code)
    return eval(code, {"sin": np.sin, "sum": np.sum, "ones": np.ones, **VALUES})


def test_random_formulas():
    rng, checked = random.Random(0), 0
    for _ in range(400):
        formula = random_formula(rng, 4)
        if not all(np.all(np.abs(ex.evaluate(part)) < 1e4) for part in ex.walk(formula)):
            continue
        checked += 1
        for written in (text(formula), text(algebra.tidy(formula))):
            message = f"{text(formula)} as {written}"
            np.testing.assert_allclose(
                read_back(written), ex.evaluate(formula), 1e-4, 1e-4, err_msg=message
            )
    assert checked > 300


def test_shares_of_a_total_sum_to_one():
    v = ex.name("v", VALUES["v"])
    assert algebra.tidy(ex.summed(v / ex.summed(v, (0,), ()), (0,), ())) == ex.ONE


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("W1", "W_{1}"),
        ("y_hat", r"\hat{y}"),
        ("θ₁", r"{\theta}_{1}"),
        ("theta_2", r"{\theta}_{2}"),
        ("h#2", r"h\#2"),
        ("learning_rate", r"\mathit{learning\_rate}"),
    ],
)
def test_names_in_latex(name, written):
    assert latex.Latex().write(ex.name(name)) == written


def test_numbers():
    values = [-0.0, 1 / 3, 1.5e-7, 123456789.0, np.nan, -np.inf]
    assert list(map(numbers.number, values)) == [
        "0",
        "0.333333",
        "1.5e-7",
        "1.23457e8",
        "NaN",
        "-inf",
    ]


def test_stacked_matrices():
    product = ex.literal(2) * ex.literal(np.array([[1, -20], [300, 4]]))
    assert stacked(product) == ["2 × ⎡  1  -20⎤", "    ⎣300    4⎦"]


def test_dividing_by_a_matrix_does_not_look_like_its_inverse():
    write = latex.Latex().write
    assert write(ex.ONE / ex.literal(2)) == r"\frac{1}{2}"
    assert write(ex.ONE / ex.literal(np.eye(2))).startswith(r"1 / \begin{bmatrix}")
