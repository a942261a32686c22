import math

import numpy as np
import pytest
from explanation.worked import assert_says, explained_delivery, nudged

import glassgrad as gg


def test_the_lessons_table():
    assert_says(
        gg.explain(nudged, 4, 6, 3).nudge("b"),
        "b u v J ΔJ / Δb",
        "6 18 22 44 6.0001 18.0003 22.0003 44.0006 6 6.0002 18.0006 22.0006 44.0012 6",
        "∂J/∂b = 6. They agree.",
    )


def test_an_intermediate():
    nudge = gg.explain(nudged, 4, 6, 3).nudge("u", step=-0.5)
    assert_says(nudge, "u v J ΔJ / Δu", "17.5 21.5 43 2")
    assert nudge.output_at(0) == 8


@pytest.mark.parametrize("how", [("W1", (0, 1)), ("W1", [-3, -1]), ("W1[0, 1]",), ("W1[0][1]",)])
def test_an_entry(how):
    nudge = explained_delivery().nudge(*how)
    assert (nudge.label, nudge.slope) == ("W1[0,1]", 92)
    assert nudge.ratios[0] == pytest.approx(92 + 16e-4)
    assert_says(nudge, "z1[1]", "3.5004", "the curve's bend")


def test_the_default_entry_has_the_largest_gradient():
    assert explained_delivery().nudge("W1").label == "W1[2,0]"


def test_an_input_that_was_not_differentiated():
    assert explained_delivery().nudge("y").slope == 23


def test_float32_does_not_drown_the_nudge():
    e = gg.explain(lambda x: np.sum(x * 3), np.array([1000, 1], np.float32))
    assert e.nudge("x", 0).ratios == pytest.approx([3, 3])


def test_a_nudge_across_a_branch_or_a_corner_says_so():
    def f(x):
        y = 2 * x
        return y * y if y > 2 else -y

    e = gg.explain(f, 1.0)
    assert_says(e.nudge("x"), "another branch")
    assert e.nudge("x").output_at(2) == 16
    assert math.isnan(e.nudge("y").output_at(4))
    assert_says(gg.explain(gg.nn.relu, 0.0).nudge("x"), "They differ", "corner")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("w1",), "Did you mean W1"),
        (("W1", (3, 0)), r"from W1\[0,0\] to W1\[2,1\]"),
        (("W1", 0), "has no entry"),
        (("b2", 0), "takes no index"),
        (("b2", None, 0), "other than 0"),
        (("b2", None, 1e-30), "larger step"),
        ((3,), "in quotes"),
    ],
)
def test_bad_nudges(args, message):
    with pytest.raises(ValueError, match=message):
        explained_delivery().nudge(*args)


def test_an_index_cannot_be_nudged():
    with pytest.raises(ValueError, match="count or an index"):
        gg.explain(lambda x, i: np.sum(x[i]), np.ones(3), np.array([1, 2])).nudge("i")
