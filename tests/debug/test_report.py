import xml.etree.ElementTree as ElementTree

import numpy as np
from debug import faulty

import glassgrad as gg


def report_on(name):
    case = faulty.CASES[name]
    return gg.diagnose(case.f, *case.args)


def test_the_text_gives_the_place_the_code_the_cause_and_the_fix():
    report = report_on("log_of_a_negative")
    summary, _, place, code, cause, *rest = str(report).splitlines()
    assert summary == "Found 1 problem." and repr(report) == str(report)
    assert place.startswith("non-finite-value at ")
    assert place.endswith(f"faulty.py:{report.findings[0].lineno}")
    assert code == "    logs = np.log(x)  # here"
    assert cause.startswith("  `log(-3)` at index [1] gives nan.")
    assert any(line.startswith("  Fix: ") for line in rest)


def test_a_report_is_true_only_when_it_is_ok():
    assert gg.diagnose(np.sin, 1.0) and not report_on("halving")


def test_sizes_are_a_table_with_bars_and_in_a_notebook_a_plot():
    report = report_on("halving")
    rows = [line.split() for line in str(report).splitlines() if "█" in line]
    assert (rows[0][:2], rows[-1][:2]) == (["1", "1.8e-12"], ["40", "1.0e+00"])
    assert [len(row[2]) for row in rows] == sorted({len(row[2]) for row in rows})
    page = ElementTree.fromstring(report._repr_html_())
    points = page.find(".//{*}polyline").get("points").split()
    heights = [float(point.split(",")[1]) for point in points]
    assert len(heights) == 40 and heights == sorted(set(heights), reverse=True)


def test_the_users_text_stays_text_in_a_notebook():
    def f(p):
        return np.log(p["<b>&"])

    page = ElementTree.fromstring(gg.diagnose(f, {"<b>&": np.nan})._repr_html_())
    assert page.find(".//b") is None and "<b>&" in "".join(page.itertext())
