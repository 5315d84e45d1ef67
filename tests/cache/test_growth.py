"""Test that testing one build of a wheel after another does not fill the cache with them.

From the shared fixtures and helpers:
- `offline` runs cuwheel with the empty cache `cache`, and no packages but the wheels in the folder `links`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`.
- The command `smoke` installs and imports a wheel. Its step `lowest` does so again with the oldest dependencies.
"""

import sys
from pathlib import Path

import pytest

from tests.support.kit import compile_extension, run_checked, run_python, write_demo_wheel, write_wheel


def rebuild(number):
    """Write the wheel `demo` anew, with a file that holds its build's number."""
    return write_demo_wheel("dist", compile_extension(), ["helper>=1"], files={"demo/build.py": f"NUMBER = {number}"})


@pytest.fixture(autouse=True)
def _publish_helper(links):
    for version in ("1.0", "2.0"):
        write_wheel(links, "helper", version, {"helper.py": ""})


def test_the_cache_keeps_a_wheels_dependencies_and_no_copy_of_the_wheel(offline):
    ran = offline("smoke", rebuild(1))

    assert (ran.code, ran.step("lowest")["reason"]) == (0, "with helper 1.0")
    assert list(Path("cache").rglob("build.py")) == []
    assert len(list(Path("cache").rglob("helper.py"))) == 2


def test_an_existing_environment_gets_each_new_build_and_keeps_it_after_the_run(offline, monkeypatch):
    monkeypatch.setenv("UV_LINK_MODE", "symlink")
    run_checked(sys.executable, "-m", "venv", "--without-pip", "environment")

    for number in (1, 2):
        assert offline("smoke", rebuild(number), "--python", "environment").code == 0

    imported = run_python("import helper, demo.build; print(demo.build.NUMBER)", interpreter="environment/bin/python")
    assert imported.stdout == "2\n"
    assert list(Path("cache").rglob("build.py")) == []
