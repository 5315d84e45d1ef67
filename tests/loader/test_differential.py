"""Compare cuwheel's simulations of the Linux and Windows loaders with the real ld.so and with Wine.

A case is a random graph of libraries, which a seed decides. Each `compare` asserts that the simulation and the real
loader agree on its cases, and returns the outcome of each load. The tests then assert that every outcome was common
enough for the comparison to mean something.

The fixture `wine` runs a Windows Python under Wine.
"""

import collections
import shutil

import pytest

from tests.support import dll_graphs, graph_cases, graphs

SEEDS_WHERE_A_WEAK_IMPORT_ABORTS = (260, 792, 934)  # too rare for the small sample to meet
CASES_PER_WINE_PROCESS = 100
CASES_PER_POOL_OF_DLLS = 200


@pytest.mark.parametrize("case_count", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_the_linux_simulation_agrees_with_ld_so(tmp_path, case_count):
    linker = graph_cases.Linker(tmp_path)
    root = tmp_path / "case" / "site"
    outcomes = collections.Counter()

    for seed in sorted({*range(case_count), *SEEDS_WHERE_A_WEAK_IMPORT_ABORTS}):
        outcomes.update(graphs.compare(seed, linker, root))
        shutil.rmtree(root)

    print(*(f"{outcome}: {count}" for outcome, count in outcomes.items()), sep=", ")
    assert outcomes["loaded"] > case_count / 2
    for failure in ("not-found", "no-version", "no-symbol"):
        assert outcomes[failure] > case_count / 100


@pytest.mark.parametrize("case_count", [200, pytest.param(4000, marks=pytest.mark.slow)])
def test_the_windows_simulation_agrees_with_wine(wine, tmp_path, case_count):
    outcomes = collections.Counter()

    # This is a copy of Wine's Windows installation, which the cases may change.
    with wine.private(tmp_path / "prefix") as private_wine:
        for first_seed in range(0, case_count, CASES_PER_WINE_PROCESS):
            seeds = range(first_seed, first_seed + CASES_PER_WINE_PROCESS)
            # The pool has five different DLLs under each name, from which the cases pick.
            pool = dll_graphs.build_pool(first_seed // CASES_PER_POOL_OF_DLLS, versions=5)
            outcomes.update(dll_graphs.compare(private_wine, seeds, pool, tmp_path / "cases"))

    print(*(f"{outcome}: {count}" for outcome, count in outcomes.items()), sep=", ")
    assert outcomes["loaded"] > case_count / 2
    # "unbound" is a missing export, and "delay-failed" a delay import that cannot be bound.
    for failure in ("not-found", "unbound", "delay-failed"):
        assert outcomes[failure] > case_count / 50
