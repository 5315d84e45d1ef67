"""Test the rule `metadata-differs`: two wheels of one release declare different requirements.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `write_wheel` writes a wheel into a folder. It is for Linux unless a `tag` is given.
"""

import pytest

from tests.support.kit import write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize("platform", ["win_amd64", "macosx_11_0_arm64"])
@pytest.mark.parametrize(("requires", "expected"), [([], ["warning[metadata-differs]"]), (["Lib_Foo >= 1"], [])])
def test_requirements_are_compared_whatever_their_spelling(offline, links, tmp_path, requires, expected, platform):
    write_wheel(links, "lib-foo", tag="py3-none-any")
    write_wheel(tmp_path / "dist", "demo", requires=["lib-foo>=1"])
    write_wheel(tmp_path / "dist", "demo", requires=requires, tag=f"py3-none-{platform}")

    assert offline("check", tmp_path / "dist").found == expected
