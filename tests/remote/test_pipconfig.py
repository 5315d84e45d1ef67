"""Reading pip's configuration, on Linux and on Windows."""

import sys

import pytest

from cuwheel.remote import pipconfig

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux


def test_pips_settings_may_be_in_the_systems_code_page(tmp_path, monkeypatch):
    encoding = "mbcs" if sys.platform == "win32" else "utf-8"  # mbcs is Windows' current code page
    (tmp_path / "pip.ini").write_text("[global]\ncache-dir = caf\xe9", encoding)
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.ini")

    assert pipconfig.read()["cache-dir"] == "caf\xe9"
