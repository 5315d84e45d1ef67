"""Settings, constraints and locks as people save and type them. test_plan.py does the same for the matrix file."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuwheel import config
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import numbers, parse_cuda, starts_with
from cuwheel.deps import toolkit_lock
from cuwheel.errors import InputError
from cuwheel.wheel.name import parse_name
from tests.support.errors import assert_one_error
from tests.support.kit import wheel

pytestmark = pytest.mark.portable
SAVED = {
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell's UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "capitals": lambda text: text.upper().encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def demo(links):
    for version in ("1.0", "2.0"):
        wheel(links, "needed", version, tag="py3-none-any")
    return wheel("dist", "demo", requires=["needed"], tag="py3-none-any")


@pytest.mark.parametrize("form", SAVED)
def test_settings_and_constraints(offline, demo, form):
    """uv looks into pyproject.toml too."""
    Path("pyproject.toml").write_bytes(SAVED[form]("[tool.cuwheel] # \u00e9\ncuda = 12.10\nfail-on = 'warning'\n"))
    Path("limits.txt").write_bytes(SAVED[form]("# \u00e9\nneeded < 2 # why\n"))
    assert (config.load({}).cuda, config.load({}).fail_on) == ("12.10", "warning")
    assert offline("check", demo, "-c", "limits.txt").wheel["dependencies"] == {"needed": "1.0"}
    assert offline("smoke", demo, "-c", "limits.txt", "--no-lowest").code == 0


@pytest.mark.parametrize("form", sorted(SAVED.keys() - {"capitals"}))
def test_a_lock(form):
    file = {
        "component": "nvcc",
        "package": "a",
        "version": "1",
        "source": "pypi",
        "file": "a.whl",
        "sha256": "ab" * 32,
        "size": 1,
    }
    text = json.dumps({"schema": 1, "platforms": {"linux-x86_64": {"version": "13.0", "files": [file]}}}, indent=1)
    Path("lock").write_bytes(SAVED[form](text))
    assert toolkit_lock.read(Path("lock"))["linux-x86_64"].artifacts[0].sha256 == "ab" * 32


def test_constraints_as_pip_reads_them(offline, demo):
    Path("more").mkdir()
    Path("limits.txt").write_text("--pre\n-c more/one.txt\n")
    Path("more/one.txt").write_text("needed\\\n==1.0 \\\n  --hash=sha256:00\nother>1; python_version < '3'\n")
    assert offline("check", demo, "-c", "limits.txt").wheel["dependencies"] == {"needed": "1.0"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"a==1\nb==1, c==2", "limits.txt, line 2: 'b==1, c==2' is not a constraint; write one on each line"),
        (b"a==1; b==2", "line 1: 'a==1; b==2' is not a constraint"),
        (b"-c limits.txt", "in a circle"),
        (b"-r gone.txt", "line 1: gone.txt is not a file"),
        (b"# caf\xe9", "is not UTF-8 text (byte 5); save it as UTF-8"),
    ],
)
def test_constraints_that_cannot_be_read(offline, demo, content, said):
    Path("limits.txt").write_bytes(content)
    assert_one_error(offline("check", demo, "-c", "limits.txt"), 2, said)


@pytest.mark.parametrize("separator", [",", ", ", ";", " ; ", " ", "\t", "\n", "\r\n", ",\n  "])
def test_a_list_with_any_separator(separator, monkeypatch):
    monkeypatch.setenv("CUWHEEL_ARCH", separator.join(["8.0", "90", ""]))
    settings = config.load(
        {"majors": [f"12{separator}13"], "pythons": separator.join(["/my python/bin", "3.11", "cp312"])}
    )
    assert (settings.arch, settings.majors) == (("8.0", "90"), ("12", "13"))
    assert settings.pythons == ("/my python/bin", "3.11", "cp312")


def test_numbers_in_a_list_mean_what_was_typed():
    Path("pyproject.toml").write_text("[tool.cuwheel]\narch = [8.0, 90, 10.0]\npythons = [3.10]\ndriver = 535.50")
    settings = config.load({})
    assert (settings.arch, settings.pythons, settings.driver) == (("8.0", "90", "10.0"), ("3.10",), "535.50")


@given(st.integers(3, 99), st.integers(0, 9), st.sampled_from(["", "a", "f"]), st.booleans(), st.data())
def test_every_spelling_of_an_architecture_is_the_same(major, minor, suffix, capitals, data):
    forms = (
        "{0}.{1}{2}",
        "{0}{1}{2}",
        "sm_{0}{1}{2}",
        "sm{0}{1}{2}",
        "compute_{0}{1}{2}",
        "{0}.{1}{2}+ptx",
        " {0}{1}{2}-real",
    )
    text = data.draw(st.sampled_from(forms)).format(major, minor, suffix)
    text = text.upper() if capitals else text
    assert (gpus.parse(text).sm, gpus.suffix(text)) == (major * 10 + minor, suffix)


@given(st.integers(12, 99), st.lists(st.integers(0, 120), max_size=2), st.sampled_from(["{}", "v{}", " V{} "]))
def test_a_cuda_version_keeps_its_numbers_and_matches_only_its_own(major, rest, form):
    parts = (major, *rest)
    version = parse_cuda(form.format(".".join(map(str, parts))))
    assert (numbers(version), starts_with(f"{version}.7", version)) == (parts, True)
    assert not starts_with(f"{version}1", version)


@given(st.text("0123456789._+-smvRcpx\u0663\u00b2 ", max_size=8))
def test_any_other_word_is_parsed_or_refused(text):
    for parse, sound in (
        (gpus.parse, lambda gpu: 30 <= gpu.sm < 1000),
        (releases.parse_driver, lambda branch: branch >= 400),
        (parse_cuda, lambda version: numbers(version)[0] >= 11),
    ):
        with contextlib.suppress(InputError):
            assert sound(parse(text))


@given(
    st.sampled_from(["1.0", "2!1rc1+cu126.a"]),
    st.sampled_from(["", "-1", "-20b"]),
    st.sampled_from(["", "-cu12", "-1.x"]),
)
def test_a_wheels_name_comes_apart_and_together(version, build, label):
    parts = parse_name(filename := f"my_pkg-{version}{build}-py2.py3-none-any{label}.whl")
    assert (parts.name, str(parts.version), parts.variant, len(parts.tags)) == ("my-pkg", version, label[1:], 2)
    assert (parts.for_platform("any"), parse_name(parts.without_variant).variant) == (filename, "")
