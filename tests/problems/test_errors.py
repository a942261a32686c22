"""Bad input is refused with its cause and its place."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassgrad.core.errors import InputError
from glassgrad.problems import load

GIVEN = "x = 3; y = 2; u = [3, 4]; w = [1, 2, 3]; A = [[1, 2], [3, 5]]\n"


def refusal(text, *values):
    with pytest.raises(InputError) as caught:
        load(str(text), values)
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "marked", "advice"),
    [
        ("f = x + q", "q", "q is not defined"),
        ("f = 1 + xy", "xy", "write x*y"),
        ("f = xsin(y)", "xsin", "write x*sin(…)"),
        ("θ1 = 1; f = θ₁x", "θ₁x", "write θ₁*x"),
        ("f = ‖u‖₁", "₁", "sum(|x|)"),
        ("f = 1.000,5x", "1.000,5", "as 1000.5"),
        ("// the end", "// the end", "comment with #"),
        ("f = X", "X", "Did you mean x?"),
        ("f = sigmod(x)", "sigmod", "Did you mean sigmoid?"),
        ("f = sin x", "sin", "Write sin(x)"),
        ("f = sin²(x)", "sin", "sin(x)^2"),
        ("f = 0,5*x", "0,5", "as 0.5"),
        ("b = [0,5, 1,5]; f = x", "0,5", "decimal comma"),
        ("f = exp(0,5 x)", "0,5", "decimal comma"),
        ("f = 1 000 x", "1 000", "is missing"),
        ("f = 1/2x", "x", "above or below"),
        ("f = e^2x", "x", "in the exponent"),
        ("b = [1 -2, 3]; f = x", "1 -", "one entry or two"),
        ("b = (1, 2); f = x", ",", "[[1, 2], [3, 4]]"),
        ("b = [0,5; 1,5]; f = x", "0,5", "decimal comma"),
        ("b = [1 2; 3]; f = x", "[1 2; 3]", "one shape"),
        ("b = [[1, 2], [3]]; f = x", "[[1, 2], [3]]", "one shape"),
        ("f = sum(u + w)", "u + w", "a vector of 2 and a vector of 3"),
        ("f = sum(w @ A)", "w @ A", "inner sizes 3 and 2"),
        ("f = sum(A u)", "A u", "Write @"),
        ("f = sum([[1], [2]] - u)", "[[1], [2]] - u", "a 2×1 matrix and a vector of 2"),
        ("f = 2u", "f = 2u", "total = sum(f)"),
        ("f = u[2]", "u[2]", "Counting starts at 0"),
        ("f = sum(x, y)", "sum(x, y)", "sum([a, b])"),
        ("f = 1 + log(-x)", "log(-x)", "not a finite number"),
        ("f = (x + y", "(", "never closed"),
        ("f = x + y)", ")", "closes nothing"),
        ("f = x *", "*", "missing after *"),
        ("f = x*y = 6", "=", "second ="),
        ("x + y = 5", "x + y", "One name"),
        ("x = 4; f = x", "x = 4", "already has a value"),
        ("f = h; h = x", "h", "no value yet"),
        ("f = \\frac{x}{y}", "\\", "not LaTeX"),
        ('f = __import__("os")', '"', "no meaning"),
        ("f = 1e999x", "1e999", "too large"),
        ("重さ = 1; f = 重さ + 高さ", "高さ", "not defined"),
    ],
)
def test_message_marks_the_place(line, marked, advice):
    message, shown, marker = refusal(GIVEN + line).split("\n")
    assert message.startswith("the formula, line 2, column ")
    assert advice in message
    columns = "".join(c * (2 if c in "重高さ" else 1) for c in shown)
    under = columns[marker.index("^") : len(marker)]
    assert under == "".join(c * (2 if c in "重高さ" else 1) for c in marked)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("q=1", "has no q"),
        ("h=1", "computed on line 1"),
        ("x", "name=value"),
        ("x=0,5", "decimal comma"),
        ("x=y", "in numbers"),
    ],
)
def test_bad_argument(setting, advice):
    assert advice in refusal("x = 1; h = 2x; f = h", setting)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 1_000_001, "1,000,000 characters"),
        ("x = 1\n" + "h = x\n" * 2000, "2,000 assignments"),
        ("x = 1; f = x" + "+x" * 10_001, "10,000 operations"),
        ("x = 1; f = x" + "-x" * 400_000, "50,000 names and signs"),
        ("x = 1; f = " + "(" * 51 + "x" + ")" * 51, "limit of 50"),
        ("x = 1; f = " + "-" * 5000 + "x", "limit of 50"),
        ("x = 1; f = " + "x^" * 5000 + "x", "limit of 50"),
        ("x = 1; f = " + "|" * 5000 + "x", "limit of 50"),
        ("x" * 101 + " = 1", "100 characters"),
        ("x = [" + "1, " * 1001 + "]; f = sum(outer(x, x))", "1,000,000 entries"),
        ("x = [" + "1, " * 1000 + "]; A = outer(x, x); f = A" + "+A" * 10, "10,000,000 entries"),
        ("x = " + "[" * 9 + "1" + "]" * 9, "8 axes"),
    ],
    ids=lambda text: text[:24],
)
def test_limits(text, limit, tmp_path):
    (tmp_path / "big.txt").write_text(text)
    message = refusal(tmp_path / "big.txt")
    assert limit in message
    assert len(message) < 500


@pytest.mark.parametrize(
    ("content", "advice"),
    [(b"", "nothing to"), (b"x = 3", "nothing to"), ("x=1;f=x".encode("utf-16"), "UTF-8")],
)
def test_file_without_a_problem(content, advice, tmp_path):
    (tmp_path / "problem.txt").write_bytes(content)
    assert advice in refusal(tmp_path / "problem.txt")


PIECES = "x u A 2 0 .5 e T + - * / ^ @ · ² ᵀ √ | ‖ ( ) [ ] , : = ; sum( max( softmax( axis="


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), min_size=1, max_size=9))
def test_any_text_gives_a_number_or_a_message(pieces):
    try:
        problem = load(f"{GIVEN}f = x {''.join(pieces)}")
    except InputError as error:
        assert "line" in str(error)
    else:
        assert problem.run(problem.inputs).size == 1
