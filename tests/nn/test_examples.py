import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def figure(name, pattern, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return float(re.search(pattern + r": ([\d.]+)", capsys.readouterr().out)[1])


def test_the_delivery_network_learns_all_but_the_noise(capsys):
    assert figure("train_delivery.py", "new orders", capsys) == pytest.approx(0.5, abs=0.15)


def test_the_convolutional_network_reads_digits(capsys):
    assert figure("digits_cnn.py", "unseen digits", capsys) > 0.97
