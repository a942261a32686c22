import csv

import pytest

from glassgrad.tabular.dataset import Request, load_dataset


@pytest.fixture
def read(tmp_path):
    """A dataset from a file's text or bytes, or from a dict of columns, and what was said of it."""

    def load(content, target="y", **options):
        path, said = tmp_path / "table.csv", []
        if isinstance(content, dict):
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([content, *zip(*content.values(), strict=True)])
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(Request(path, target, **options), 0, said.append), "\n".join(said)

    return load
