"""Measure a first `cuwheel check` of a published wheel, against installing that wheel with uv and importing it.

Both start with an empty cache, as on a fresh runner. Each is run once through a proxy that counts the bytes, and then
several times directly for its time. `first_check.py PACKAGE...` measures only those of the packages below. A cost's
`wall` is its seconds by the clock.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from caching import megabytes_through, serve
from measure import (
    CUWHEEL,
    install_and_import,
    measure_command,
    median_costs_in_turns,
    print_table_head,
    print_table_row,
)

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.registry_proxy import RegistryProxy, env_for_sole_index

# By package: the requirement to measure, and the module to import.
SUBJECTS = {"torch": ("torch==2.5.1", "torch"), "astra-toolbox": ("astra-toolbox==2.5.0", "astra")}
ROUNDS = 5


def check_with_empty_cache(requirement):
    """Return the cost of checking a requirement's wheel."""
    with tempfile.TemporaryDirectory() as cache:
        return measure_command(*CUWHEEL, "check", requirement, "--fail-on", "never", "--cache-dir", cache)


def install_with_empty_cache(requirement, module):
    """Return the cost of installing a requirement from the index that pip is set to, and importing a module."""
    with tempfile.TemporaryDirectory() as cache:
        uv_flags = ("--cache-dir", cache, "--default-index", os.environ["PIP_INDEX_URL"])
        return install_and_import([requirement, *uv_flags], module)


def compare(proxy, requirement, module):
    """Print a row for one requirement."""
    install = partial(install_with_empty_cache, requirement, module)
    check = partial(check_with_empty_cache, requirement)
    # The bytes come first, so that all timed runs find the files in any cache that is on the way to the index.
    install_megabytes = megabytes_through(proxy, install)
    check_megabytes = megabytes_through(proxy, check)
    install_cost, check_cost = median_costs_in_turns([install, check], ROUNDS)
    install_seconds = install_cost.wall
    check_seconds = check_cost.wall
    print_table_row(
        requirement,
        f"{install_seconds:.1f}, {check_seconds:.1f}",
        f"{check_seconds / install_seconds:.0%}",
        f"{install_megabytes:.0f}, {check_megabytes:.0f}",
        f"{check_megabytes / install_megabytes:.0%}",
    )


def main(packages):
    """Print the table."""
    proxy = RegistryProxy(serve)
    with tempfile.TemporaryDirectory() as empty_folder:
        # Only the index is asked: not pip's folders of wheels, NVIDIA's server or PyTorch's.
        os.environ.update(env_for_sole_index(proxy.index), PIP_INDEX_URL=proxy.index)
        os.environ.update(CUWHEEL_MIRROR=empty_folder, CUWHEEL_TORCH_INDEX_URL=empty_folder)
        print_table_head("wheel", "wall s, uv and check", "share of the time", "MB, uv and check", "share of the bytes")
        for package in packages or SUBJECTS:
            compare(proxy, *SUBJECTS[package])


if __name__ == "__main__":
    main(sys.argv[1:])
