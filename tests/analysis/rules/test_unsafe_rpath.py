"""Test the rule `unsafe-rpath`: an entry of a binary's RPATH or RUNPATH leads outside the installed packages.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
"""

import pytest

from tests.support.kit import compile_extension, write_demo_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(
    ("runpath", "danger"),
    [
        ("/usr/local/cuda/lib64", "absolute"),
        ("$ORIGIN::$ORIGIN/lib", "working directory"),  # an empty entry
        ("lib", "working directory"),  # a relative entry
        ("$ORIGIN/stubs", "stubs"),  # the toolkit's stub libraries, which are only for linking
        ("$ORIGIN/../..", "outside site-packages"),
    ],
)
def test_an_entry_that_leads_outside_is_a_warning(offline, tmp_path, runpath, danger):
    path = write_demo_wheel(tmp_path, compile_extension(runpath=runpath))

    (finding,) = offline("check", path).findings("unsafe-rpath")

    assert finding["severity"] == "warning"
    assert danger in finding["message"]


def test_entries_inside_site_packages_are_safe(offline, tmp_path):
    path = write_demo_wheel(tmp_path, compile_extension(runpath="$ORIGIN:${ORIGIN}/../demo.libs"))

    assert offline("check", path).findings("unsafe-rpath") == []


def test_a_folder_that_only_the_build_machine_has_is_a_note(offline, tmp_path):
    (finding,) = offline("check", write_demo_wheel(tmp_path, compile_extension(runpath="/project/build"))).findings(
        "unsafe-rpath"
    )

    assert finding["severity"] == "note"
