"""Compiled kernels are reused only while they are whole, and their sources are as they were."""

import importlib
import sys
from pathlib import Path

import numba
import pytest

SOURCES = {
    "far": "from layers.native.compiler import formula\n@formula\ndef triple(x):\n    return 3 * x\n",
    "near": (
        "from far import triple\nfrom layers.native.compiler import kernel\n"
        "@kernel\ndef inner(x):\n    return triple(x) + 1\n"
    ),
    "sizes": "OFFSET = 10\nFACTOR = 100\n",
    "outer": (
        "import sizes\nfrom near import inner\nfrom sizes import OFFSET\nfrom layers.native.compiler import kernel\n"
        "@kernel\ndef compute(x):\n    return inner(x) + OFFSET + sizes.FACTOR\n"
    ),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import the kernel as a new process would."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def forget():
        for name in SOURCES:
            sys.modules.pop(name, None)

    def load_anew():
        forget()
        return importlib.import_module("outer").compute

    yield load_anew
    forget()


def edit(name, old, new):
    path = Path(f"{name}.py")
    path.write_text(path.read_text().replace(old, new))


def test_an_unchanged_kernel_is_loaded_for_each_of_its_signatures(load):
    first, second = load(), load()
    assert [first(2), first(0.5), second(0.5), second(2)] == [117, 112.5, 112.5, 117]
    assert (second.stats.cache_hits.total(), second.stats.cache_misses.total()) == (2, 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "value"),
    [
        ("far", "3 *", "4 *", 119),
        ("near", "+ 1", "+ 2", 118),
        ("sizes", "T = 10", "T = 20", 127),
        ("sizes", "R = 100", "R = 200", 217),
    ],
)
def test_a_change_to_anything_that_a_kernel_holds_takes_effect(load, name, old, new, value):
    assert load()(2) == 117
    edit(name, old, new)
    assert load()(2) == value


def test_a_process_that_began_before_an_edit_leaves_nothing_stale(load):
    earlier = load()
    edit("far", "3 *", "4 *")
    assert (earlier(2), load()(2)) == (117, 119)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2] + bytes(256) + content[len(content) // 2 + 256 :],
        lambda content: content[:-99],
        lambda content: b"",
    ],
    ids=["zeroed", "cut", "empty"],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(load, damage):
    load()(2)
    for path in Path("cache").rglob("*.nbc"):
        path.write_bytes(damage(path.read_bytes()))
    second, third = load(), load()
    assert (second(2), third(2)) == (117, 117)
    assert (second.stats.cache_hits.total(), third.stats.cache_hits.total()) == (0, 1)


def test_an_entry_that_cannot_be_written_costs_only_time(load):
    load()(2)
    for path in list(Path("cache").rglob("*.nbc")):
        path.unlink()
        path.mkdir()
    again = load()
    assert (again(2), again.stats.cache_hits.total()) == (117, 0)


def test_without_any_folder_for_the_cache_a_kernel_still_runs(load, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert load()(2) == 117
    assert not list(Path().rglob("*.nbc"))
