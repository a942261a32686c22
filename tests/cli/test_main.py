import subprocess
import sys
from importlib.metadata import version

import pytest

from glassgrad.core.files import write_file


def test_version_needs_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", "glassgrad", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"glassgrad {version('glassgrad')}\n"
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"llvmlite", "pandas", "matplotlib", "scipy", "pygraphviz"}


def test_unknown_option_is_bad_input(glassgrad):
    assert glassgrad("--nothing").status == 2


def test_write_file_replaces_content_and_keeps_links_and_mode(tmp_path):
    target, link = tmp_path / "page.txt", tmp_path / "link.txt"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    write_file(link, "∂L")
    assert target.read_bytes() == "∂L".encode()
    assert target.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(path, data):
        path.write_text("ha")
        raise OSError(28, "No space left on device")

    target = tmp_path / "page.txt"
    target.write_text("old")
    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    with pytest.raises(OSError, match=r"page\.txt"):
        write_file(target, "half")
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]
