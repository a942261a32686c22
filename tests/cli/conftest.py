from typing import NamedTuple

import pytest

from glassgrad.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def glassgrad(capsys):
    """Run the command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run
