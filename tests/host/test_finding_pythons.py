"""Where an installed Python of a given version is looked for on Windows."""

import pytest

from cuwheel.catalog.versions import PythonVersion
from cuwheel.host import pythons
from tests.support.projects import write_project


@pytest.mark.on_windows  # runs only in a Windows Python, real or under Wine
def test_a_python_is_found_in_a_runners_tool_cache(tmp_path, monkeypatch):
    write_project(tmp_path, {"Python/3.9.13/x64/python.exe": ""})
    monkeypatch.setenv("RUNNER_TOOL_CACHE", str(tmp_path))

    assert str(tmp_path / "Python/3.9.13/x64/python.exe") in pythons._list_candidates(PythonVersion(9))  # 3.9
