"""`config.load`: which source of a setting wins, and how lists and numbers are read."""

from pathlib import Path

import pytest

from cuwheel import config

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def test_flags_beat_variables_beat_the_file(tmp_path, monkeypatch):
    pyproject = '[tool.cuwheel]\narch = [80]\ndriver = 535\ncuda = "13.1"\nconstraint = "a b.txt"'
    (tmp_path / "pyproject.toml").write_text(pyproject, "utf-8-sig")
    monkeypatch.setenv("CUWHEEL_DRIVER", "550")
    monkeypatch.setenv("CUWHEEL_ARCH", "8.6")

    settings = config.load({"arch": ["sm_90; 100", "120"], "driver": None}, tmp_path)

    assert settings.arch == ("sm_90", "100", "120")
    assert settings.driver == "550"
    assert settings.cuda == "13.1"
    assert settings.constraint == (str(tmp_path / "a b.txt"),)


@pytest.mark.portable  # runs on Windows as well as on Linux
@pytest.mark.parametrize("separator", [",", ", ", ";", " ; ", " ", "\t", "\n", "\r\n", ",\n  "])
def test_a_list_with_any_separator(separator, monkeypatch):
    monkeypatch.setenv("CUWHEEL_ARCH", separator.join(["8.0", "90", ""]))
    # The space inside the path must not split it.
    flags = {"majors": [f"12{separator}13"], "pythons": separator.join(["/my python/bin", "3.11", "cp312"])}

    settings = config.load(flags)

    assert settings.arch == ("8.0", "90")
    assert settings.majors == ("12", "13")
    assert settings.pythons == ("/my python/bin", "3.11", "cp312")


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_numbers_in_a_list_mean_what_was_typed():
    # Read as TOML floats, 3.10 and 535.50 would lose their last zero.
    Path("pyproject.toml").write_text("[tool.cuwheel]\narch = [8.0, 90, 10.0]\npythons = [3.10]\ndriver = 535.50")

    settings = config.load({})

    assert settings.arch == ("8.0", "90", "10.0")
    assert settings.pythons == ("3.10",)
    assert settings.driver == "535.50"
