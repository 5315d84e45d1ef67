"""Test that settings, constraints and toolkit locks are read in whatever form an editor saves them.

A toolkit lock is the JSON file that pins the downloads of a CUDA toolkit. tests/plan tests the same for the matrix
file.

From the shared fixtures and helpers:
- `offline` runs cuwheel with an empty cache and no package index. It finds only the wheels in the folder `links`.
- A run's `wheel["dependencies"]` has the version that was chosen for each dependency.
- `assert_one_error` checks a run's exit code, and the message of its only error line. Exit code 2 means bad input.
"""

import json
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.deps import toolkit_lock
from tests.support.errors import assert_one_error
from tests.support.kit import write_wheel

pytestmark = pytest.mark.portable  # `portable` tests run on Windows as well as on Linux

# Each turns a text into the bytes of a file that was saved, or typed, in that form.
ENCODERS = {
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
    """Return a wheel that requires `needed`, of which 1.0 and 2.0 are published."""
    for version in ("1.0", "2.0"):
        write_wheel(links, "needed", version, tag="py3-none-any")
    return write_wheel("dist", "demo", requires=["needed"], tag="py3-none-any")


@pytest.mark.parametrize("form", ENCODERS)
def test_settings_and_constraints(offline, demo, form):
    """`check` and `smoke` are run too, because they call uv, which also reads pyproject.toml.

    `smoke` installs and imports a wheel, and `--no-lowest` leaves out its trial with the oldest dependencies.
    """
    encode = ENCODERS[form]
    Path("pyproject.toml").write_bytes(encode("[tool.cuwheel] # \u00e9\ncuda = 12.10\nfail-on = 'warning'\n"))
    Path("limits.txt").write_bytes(encode("# \u00e9\nneeded < 2 # why\n"))

    settings = config.load({})

    assert settings.cuda == "12.10"
    assert settings.fail_on == "warning"
    assert offline("check", demo, "-c", "limits.txt").wheel["dependencies"] == {"needed": "1.0"}
    assert offline("smoke", demo, "-c", "limits.txt", "--no-lowest").code == 0


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize("form", sorted(ENCODERS.keys() - {"capitals"}))  # JSON's keys are case-sensitive
def test_a_toolkit_lock(form):
    file = {
        "component": "nvcc",  # the part of the toolkit that the file holds
        "package": "a",
        "version": "1",
        "source": "pypi",
        "file": "a.whl",
        "sha256": "ab" * 32,
        "size": 1,
    }
    text = json.dumps({"schema": 1, "platforms": {"linux-x86_64": {"version": "13.0", "files": [file]}}}, indent=1)
    Path("lock").write_bytes(ENCODERS[form](text))

    lock = toolkit_lock.read(Path("lock"))

    assert lock["linux-x86_64"].artifacts[0].sha256 == "ab" * 32


@pytest.mark.quick
def test_constraints_as_pip_reads_them(offline, demo):
    Path("more").mkdir()
    Path("limits.txt").write_text("--pre\n-c more/one.txt\n")
    Path("more/one.txt").write_text("needed\\\n==1.0 \\\n  --hash=sha256:00\nother>1; python_version < '3'\n")

    assert offline("check", demo, "-c", "limits.txt").wheel["dependencies"] == {"needed": "1.0"}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a==1\nb==1, c==2", "limits.txt, line 2: 'b==1, c==2' is not a constraint; write one on each line"),
        (b"a==1; b==2", "line 1: 'a==1; b==2' is not a constraint"),  # `;` starts a marker
        (b"-c limits.txt", "in a circle"),  # the file includes itself
        (b"-r gone.txt", "line 1: gone.txt is not a file"),
        (b"# caf\xe9", "is not UTF-8 text (byte 5); save it as UTF-8"),  # Latin-1
    ],
)
def test_constraints_that_cannot_be_read(offline, demo, content, message):
    Path("limits.txt").write_bytes(content)

    assert_one_error(offline("check", demo, "-c", "limits.txt"), 2, message)
