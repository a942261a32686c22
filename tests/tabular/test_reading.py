import re

import numpy as np
import pytest

from glassgrad.core.errors import InputError

ROWS = [f"{1000 + 37.25 * n},{['red', 'green', 'sky blue'][n % 3]},{n * n / 8}" for n in range(24)]
HEADER = "size,colour,y"
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED_OTHERWISE = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "thousands": re.sub(r"(?m)^1([\d.]+)", r'"1,\1"', CLEAN),
    "european thousands": re.sub(r"(?m)^1", "1.", EUROPEAN),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Sizes, by colour\nExported 2024-05-01\n\n" + CLEAN,
    "title in a cell": '"A\ntitle";;\n;;\n' + EUROPEAN,
    "title like the target": "y,,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after each row": "\n".join([HEADER, *[row + "," for row in ROWS]]),
    "units": "\n".join([HEADER, "mm,,(kg)", *ROWS]),
    "repeated header": "\n".join([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "totals and a note": CLEAN + "Total,,540.5\n\nSource: our own\n",
    "letter case": CLEAN.replace("size,colour,y", "Size,COLOUR, Y").replace("red", "Red", 2),
}


@pytest.mark.parametrize("name", SAVED_OTHERWISE)
def test_another_way_of_saving_gives_the_same_data(read, name):
    clean, other = read(CLEAN)[0], read(SAVED_OTHERWISE[name])[0]
    for part in ("training", "validation", "test"):
        np.testing.assert_equal(getattr(other, part), getattr(clean, part))
    assert (other.encoder.features[0].low, other.encoder.width) == (1000, 4)


def test_what_was_skipped_is_said_and_rows_keep_their_numbers(read):
    said = read("Report\n\n" + CLEAN.replace("1074.5", "\noops") + "Total,,5\n")[1]
    assert "24 rows, 3 columns. Skipped 'Report' above the header, 1 blank row, 'Total'" in said
    assert "1 cell with no number, as in row 7: 'oops'" in said


def test_rows_lost_between_two_stray_quotation_marks_are_mentioned(read):
    said = read(CLEAN.replace(",red,", ',"red,', 2))[1]
    assert "21 rows, 3 columns. A quoted cell in row 2 holds 4 lines that look like rows" in said
    assert "quoted" not in read(CLEAN.replace("sky blue", '"sky,\nblue"'))[1]


def test_a_large_table_shows_progress_on_a_terminal(read, monkeypatch, capsys):
    monkeypatch.setattr("glassgrad.tabular.loading._CELLS_WORTH_A_BAR", 10)
    read(CLEAN)
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    read(CLEAN)
    assert re.search("(?s)reading rows.*reading columns 3/3", capsys.readouterr().err)


def test_a_mark_that_could_be_either_needs_the_option(read):
    # Only one cell in 2,000 has a mark, so a sample of the column is unlikely to hold it.
    text = "x;y\n" + "".join(f"{n % 900};{n}\n" for n in range(2000)).replace("\n7;7", "\n1.250;7")
    with pytest.raises(InputError, match=r"row 9: '1\.250' in 'x'.*--decimal comma"):
        read(text)
    for mark, value in ((",", 1250), (".", 1.25)):
        data = read(text, decimal_mark=mark)[0]
        feature, x = data.encoder.features[0], np.concatenate([part.x for part in data[3:]])
        assert np.abs(x * feature.scale + feature.mean - value).min() < 1e-3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (HEADER, "no rows below 'size'"),
        ("\n".join(ROWS), "Add a header row"),
        (CLEAN.replace(",", " "), "one column"),
        (CLEAN.replace(",y", ",yy"), "no column 'y'. Did you mean 'yy'"),
        (CLEAN.replace("colour", "y"), "Columns 2 and 3 .* both called 'y'"),
        (CLEAN.replace("colour", "size"), "both called 'size'"),
        (CLEAN.replace("1037.25", "1037,25"), "row 3 has more cells than the 3"),
        ("Title\n" + CLEAN.replace("1037.25", "1,037,25"), "row 4 has more cells"),
        (CLEAN.replace("1037.25", '"1037.25'), "row 3: a quotation mark"),
        (CLEAN.replace("red", "café").encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("\n".join([HEADER, *ROWS[:9]]), "9 rows .* at least 10"),
        ("y" + ",x" * 10_000, "more than 10,000 columns"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_an_unusable_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_row_too_long_is_noticed_wherever_a_block_starts(read, monkeypatch):
    monkeypatch.setattr("glassgrad.tabular.loading._CELLS_AT_ONCE", 16)
    monkeypatch.setattr("glassgrad.tabular.loading._FEWEST_ROWS_AT_ONCE", 1)
    for at in range(5):
        for extra in (",9", ",9,9"):
            rows = [row + extra * (n == at) for n, row in enumerate(ROWS)]
            with pytest.raises(InputError, match=f"row {at + 2} has more cells"):
                read("\n".join([HEADER, *rows]))
