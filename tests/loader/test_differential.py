"""The model against glibc's own ld.so, and against Wine's loader."""

import collections
import shutil

import pytest

from tests.support import dll_graphs, graphs

WEAK_IMPORTS_THAT_ABORT = (260, 792, 934)  # too rare for the small sample to meet


@pytest.mark.parametrize("cases", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_the_same_files_and_the_same_failures(tmp_path, cases):
    builder, outcomes = graphs.Builder(tmp_path), collections.Counter()
    for seed in sorted({*range(cases), *WEAK_IMPORTS_THAT_ABORT}):
        outcomes.update(graphs.compare(seed, builder, root := tmp_path / "case" / "site"))
        shutil.rmtree(root)
    print(dict(outcomes))
    assert outcomes["loaded"] > cases / 2
    assert all(outcomes[kind] > cases / 100 for kind in ("not-found", "no-version", "no-symbol"))


@pytest.mark.parametrize("cases", [200, pytest.param(4000, marks=pytest.mark.slow)])
def test_the_same_dlls_and_the_same_failures_as_under_wine(wine, tmp_path, cases):
    outcomes = collections.Counter()
    with wine.private(tmp_path / "prefix") as private:
        for first in range(0, cases, 100):
            pool = dll_graphs.pool(first // 200, versions=5)
            outcomes.update(dll_graphs.compare(private, range(first, first + 100), pool, tmp_path / "cases"))
    print(dict(outcomes))
    assert outcomes["loaded"] > cases / 2
    assert all(outcomes[kind] > cases / 50 for kind in ("not-found", "unbound", "delay-failed"))
