"""Whatever happens to the disk cache, results are right."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.compiler.runtime import cache, linker


@pytest.fixture
def folder(tmp_path, monkeypatch):
    gg.jit(np.negative)(1.0)  # loads the code that all programs share
    monkeypatch.setenv("GLASSGRAD_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def compilations(folder, monkeypatch):
    modules, original = [], linker._compile
    monkeypatch.setattr(linker, "_compile", lambda *args: modules.append(args) or original(*args))
    return modules


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def check(factor=3):
    assert gg.jit(lambda x: factor * x + 1)(np.arange(3.0)).tolist() == [
        1,
        factor + 1,
        2 * factor + 1,
    ]


def test_a_program_is_compiled_once_for_each_cpu(compilations, cpu):
    check()
    check()
    assert len(compilations) == 1
    check(4)
    assert len(compilations) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:200] + b"\xff" * 9 + data[209:]],
)
def test_a_damaged_file_is_replaced(folder, compilations, damage):
    check()
    [file] = files(folder)
    file.write_bytes(damage(file.read_bytes()))
    check()
    check()
    assert len(compilations) == 2


def test_a_file_under_the_wrong_name_is_not_used(folder):
    check(3)
    check(4)
    first, second = files(folder)
    first.write_bytes(second.read_bytes())
    check(3)
    check(4)


@pytest.mark.parametrize("place", ["file/cache", ""])
def test_a_cache_that_is_unwritable_or_switched_off(folder, monkeypatch, place):
    (folder / "file").touch()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GLASSGRAD_CACHE_DIR", place)
    check()
    assert files(folder) == [folder / "file"]


def test_readers_never_see_half_a_file(folder):
    key, versions = cache.key_for("one"), [bytes([n]) * 200_000 for n in range(4)]

    def write_and_read(code):
        cache.write(key, code)
        return cache.read(key)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, versions * 20)) <= set(versions)
    assert len(files(folder)) == 1


def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "SIZE_LIMIT", 200_000)
    for number in range(600):
        cache.write(cache.key_for(str(number)), bytes(1000))
    assert 100_000 < sum(file.stat().st_size for file in files(folder)) <= 200_000
