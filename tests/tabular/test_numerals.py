import numpy as np
import pytest

from glassgrad.tabular.cells import TEXT
from glassgrad.tabular.numerals import survey, to_numbers


def numbers(texts):
    found = survey(texts)
    values, strays = to_numbers(np.array(texts, TEXT), found.mark or ".", found.unit)
    return values.tolist(), strays.tolist()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.5", "-2e3", "+.5", "7."], [1.5, -2000, 0.5, 7]),
        (["1,5", "-2,5E-1", "1,234"], [1.5, -0.25, 1.234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "0,125"], [1234.5, 1234, 0.125]),
        (["1 234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000]),
        (["1.5", "2.5", "3,5"], [1.5, 2.5, 3.5]),
        (["$1,200.50", "-$3", "$-4", "($5)", "6"], [1200.5, -3, -4, -5, 6]),
        (["12,5 €", "3-", "−4"], [12.5, -3, -4]),
        (["40%", "2.5 %"], [40, 2.5]),
        (["7 kg", "8kg"], [7, 8]),
    ],
)
def test_numbers_as_people_write_them(texts, values):
    assert numbers(texts) == (values, [])


@pytest.mark.parametrize("text", ["1_0", "inf", "1e999", "1.2.3", "1,23,4", "<5", "2nd", "#DIV/0!"])
def test_other_text_is_pointed_out_and_gaps_are_not(text):
    values, strays = numbers(["1", "2", text, "", "NA"])
    np.testing.assert_equal(values, [1, 2, np.nan, np.nan, np.nan])
    assert strays == [2]


def test_a_stray_is_found_in_any_block():
    cells = np.arange(40_000).astype(TEXT)
    cells[[5, 39_000]] = "?", "oops"
    values, strays = to_numbers(cells, ".", "")
    assert strays.tolist() == [39_000]
    assert np.nansum(values) == sum(range(40_000)) - 39_005
