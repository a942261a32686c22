"""The models are committed files of format version 1. They must load for ever: never remake them.

Each came from `glassgrad train penguins.csv --layers 4 --lr 0.02` with its name as the target.
"""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors

from glassgrad import nn

MODELS = Path(__file__).parent / "models"
SPECIES, MASS = MODELS / "species.v1.safetensors", MODELS / "body_mass_g.v1.safetensors"

NEW = """\
species,island,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g,sex,year
Adelie,Torgersen,39.1,18.7,181,3750,male,2007
Gentoo,Biscoe,46.1,13.2,211,4500,female,2007
Chinstrap,Dream,50.2,,198,3775,NA,2009
"""


@pytest.fixture
def predict(glassgrad, tmp_path):
    def run(text, *flags, model=SPECIES):
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
        return glassgrad("predict", model, tmp_path / "new.csv", *flags)

    return run


def frame(text):
    return pd.read_csv(io.StringIO(text))


def by_the_documented_format(path, table):
    with safetensors.safe_open(path, "np") as file:
        details = json.loads(file.metadata()["glassgrad"])
        names = [f"model.layers[{n}].{part}" for n in (0, 1) for part in ("weight", "bias")]
        w1, b1, w2, b2 = map(file.get_tensor, names)
    numbers, marks = [], []
    for feature in details["features"]:
        column = table[feature["name"]]
        if feature["kind"] == "numbers":
            numbers.append((column.fillna(feature["median"]) - feature["mean"]) / feature["scale"])
        marks += [column == value for value in feature.get("values", [])]
        marks += [column.isna()] * feature["has_gaps"]
    assert details["format_version"] == 1
    return np.maximum(np.column_stack(numbers + marks) @ w1 + b1, 0) @ w2 + b2, details["task"]


def test_a_version_1_classifier(predict):
    answers = frame(predict(NEW).out)
    assert answers.pop("prediction").tolist() == ["Adelie", "Gentoo", "Chinstrap"]
    assert list(answers) == [f"probability_{x}" for x in ("Adelie", "Chinstrap", "Gentoo")]
    powers = np.exp(by_the_documented_format(SPECIES, frame(NEW))[0])
    np.testing.assert_allclose(answers, powers / powers.sum(axis=1, keepdims=True), atol=1e-6)


def test_a_version_1_regression(predict, tmp_path):
    assert predict(NEW, "-o", tmp_path / "out.csv", model=MASS)[:2] == (0, "")
    answers = pd.read_csv(tmp_path / "out.csv")["prediction"]
    outputs, task = by_the_documented_format(MASS, frame(NEW))
    np.testing.assert_allclose(answers, task["mean"] + task["scale"] * outputs[:, 0], rtol=1e-6)
    np.testing.assert_allclose(answers, [3750, 4500, 3775], rtol=0.1)


@pytest.mark.parametrize(
    "text",
    [
        frame(NEW).iloc[:, :0:-1].assign(note="a, b").to_csv(),
        frame(NEW).rename(columns=lambda name: name.replace("_", " ").title()).to_csv(index=False),
        "\ufeffNew birds\n\n" + frame(NEW).to_csv(sep=";", decimal=",", na_rep="?") + ";;;\n",
        NEW.upper(),
    ],
)
def test_columns_are_matched_by_name_however_the_file_was_saved(predict, text):
    assert predict(text).out == predict(NEW).out


def test_a_column_of_zeros_and_ones_takes_words(glassgrad, predict, tmp_path):
    rows = [f"{n % 2},{n % 3 == 0},{n}" for n in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,y", *rows]))
    glassgrad("train", tmp_path / "t.csv", "--target", "y", "--layers", 0, "-o", tmp_path / "m")
    out = predict("a,b\n1,True\nYES,1\nfalse,no\n0,False", model=tmp_path / "m").out.split()
    assert out[1] == out[2] != out[3] == out[4]


def test_one_column_may_have_decimal_commas(glassgrad, predict, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n},{n}\n" for n in range(20)))
    glassgrad("train", tmp_path / "t.csv", "--target", "y", "--layers", 0, "-o", tmp_path / "m")
    commas, points = (predict(f"x\n1{mark}5\n2{mark}250", model=tmp_path / "m") for mark in ",.")
    assert commas[:2] == points[:2]
    assert len(commas.out.split()) == 3
    first, second = points.out.split()[1:]
    gapped = predict("x\n1.5\n\n2.250\n\n", model=tmp_path / "m")
    assert gapped.out.split()[1:] == [first, '""', second]


@pytest.mark.parametrize("model", [SPECIES, MASS])
def test_rows_with_no_data_keep_their_places_and_empty_lines_are_not_rows(predict, model):
    header, a, b, c = NEW.splitlines()
    blank, a = "," * 7, a.replace("Torgersen", '"Torgersen\n"')
    text = "\n".join(["Birds", "", header, blank, a, "", blank, b, header, " ", c, blank, ""])
    _, out, err = predict(text, model=model)
    answers = frame(out)
    assert answers.isna().all(axis=1).tolist() == [True, False, True, False, True, False]
    assert answers.dropna().reset_index(drop=True).equals(frame(predict(NEW, model=model).out))
    assert "empty for 3 rows with no data, such as row 4" in err


def test_a_last_row_in_a_category_called_average_is_no_total(glassgrad, predict, tmp_path):
    rows = [f"{['good', 'average'][n % 2]},{n % 7},{n}" for n in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["state,x,y", *rows]))
    glassgrad("train", tmp_path / "t.csv", "--target", "y", "--layers", 0, "-o", tmp_path / "m")
    out = predict("state,x\ngood,1\nAverage,2\nTotal,3", model=tmp_path / "m").out
    assert len(frame(out)) == 2


def test_a_row_gets_the_same_answer_alone(predict):
    header, *rows = NEW.splitlines()
    alone = [predict(f"{header}\n{row}").out.splitlines()[1] for row in rows]
    assert alone == predict(NEW).out.splitlines()[1:]


@pytest.mark.parametrize(
    ("old", "new", "remark"),
    [
        ("Dream", "Anvers", "1 row with a category not seen in training"),
        ("46.1", "broken", "taken as missing: 1 cell with no number, as in row 3: 'broken'"),
        ("46.1", "461", "far outside the training range"),
        ("46.1", "1e300", "far outside the training range"),
        ("4500", '"4,500"', "'4,500' read as 4500"),
    ],
)
def test_a_doubtful_cell_gets_an_answer_and_a_remark(predict, old, new, remark):
    status, out, err = predict(NEW.replace(old, new))
    assert (status, frame(out).notna().all().all(), len(frame(out))) == (0, True, 3)
    assert remark in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NEW.replace("island", "iland"), "no column 'island'. Did you mean 'iland'?"),
        (frame(NEW).drop(columns=["sex", "year"]).to_csv(), "no column 'sex', 'year'"),
        (frame(NEW).assign(year="last").to_csv(), "needs numbers in 'year'"),
        (NEW.splitlines()[0], "is empty"),
    ],
)
def test_an_unusable_table_writes_nothing(predict, tmp_path, text, message):
    status, _, err = predict(text, "-o", tmp_path / "out.csv")
    assert (status, message in err) == (2, True)
    assert not (tmp_path / "out.csv").exists()


def test_an_unusable_model_is_refused(predict, tmp_path):
    (tmp_path / "cut").write_bytes(SPECIES.read_bytes()[:-4])
    nn.save(nn.MLP([2, 1]), tmp_path / "bare")
    cases = {"cut": "damaged", "bare": "gg.nn.load", "new.csv": "not a model", "none": "No such"}
    for name, message in cases.items():
        status, _, err = predict(NEW, model=tmp_path / name)
        assert (status, message in err) == (2, True)
