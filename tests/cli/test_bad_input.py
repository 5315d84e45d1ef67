"""Bad input of any kind ends a command with exit code 2 and one line that says what is wrong.

`check`, `wrap`, `patch` and `smoke` are the commands tested here that take a wheel. `ship` and `build` take a project.

From the shared fixtures and helpers:
- `offline` runs cuwheel with an empty cache and no package index. It finds only the wheels in the folder `links`.
- `assert_one_error` checks a run's exit code, and the message of its only error line. Exit code 2 means bad input.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `NAME` is a valid file name for a wheel.
"""

import zipfile

import pytest

from tests.support.errors import NAME, assert_one_error
from tests.support.kit import EXTENSION_FILE, compile_extension, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def write_zip(path, member):
    """Write an archive that has one member, and none of a wheel's metadata."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, "x")


def write_truncated_wheel(path):
    """Write the start of a wheel."""
    data = write_demo_wheel(path.parent, compile_extension()).read_bytes()
    path.write_bytes(data[:500])


def write_wheel_with_bad_crc(path):
    """Write a wheel whose extension module was changed after the archive's checksums were taken."""
    data = write_demo_wheel(path.parent, compile_extension(), method=zipfile.ZIP_STORED).read_bytes()
    path.write_bytes(data.replace(b"PyInit", b"pyinit"))


@pytest.mark.parametrize("command", ["check", "wrap", "patch", "smoke"])
@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        pytest.param(lambda path: None, "matches no file", id="absent"),
        pytest.param(lambda path: path.write_text("hello"), "no zip archive", id="text"),
        pytest.param(lambda path: path.touch(), "no zip archive", id="empty"),
        pytest.param(write_truncated_wheel, "cut short", id="truncated"),
        pytest.param(lambda path: write_zip(path, "a.py"), "METADATA", id="no metadata"),
        pytest.param(lambda path: write_zip(path, "../a.py"), "outside its folder", id="escaping"),
        pytest.param(write_wheel_with_bad_crc, f"demo/{EXTENSION_FILE} does not match its checksum", id="bad checksum"),
    ],
)
def test_a_file_that_is_not_a_valid_wheel_is_refused(offline, tmp_path, command, write_file, message):
    write_file(tmp_path / NAME)

    ran = offline(command, NAME)

    assert_one_error(ran, 2, message)
    assert not (tmp_path / "wheelhouse").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ship", "nowhere"], "nowhere does not exist"),
        (["build", "."], "no pyproject.toml or setup.py"),
        (["check", "notes.txt"], "notes.txt is not a wheel"),
        (["check", "links"], "holds no .whl file"),
        (["check", "x", "--arch", "hopper"], "not a GPU architecture"),
        (["check", "x", "--fail-on", "warnings"], "did you mean warning?"),
        (["check", "x", "--constraint", "absent.txt"], "cannot read absent.txt"),
        (["check", "x", "--platform", "macosx_11_0_arm64"], "not a platform that has CUDA wheels"),
        (["toolkit", "install", "thirteen"], "not a CUDA version"),
        (["toolkit", "install", "11.7"], "the oldest that can is 11.8"),
    ],
)
def test_bad_arguments(offline, tmp_path, arguments, message):
    (tmp_path / "notes.txt").touch()

    assert_one_error(offline(*arguments), 2, message)


@pytest.mark.parametrize(
    ("pyproject", "message"),
    [
        ("[tool.cuwheel", "not valid TOML"),
        ("[tool.cuwheel]\nfail_in = 'never'", "did you mean fail-on?"),
        ("[tool.cuwheel]\ncuda = 2026-01-01", "must be text"),
        ("[tool.cuwheel]\nfail-on = 'never'\nFAIL_ON = 'error'", "given twice"),
        ("[tool.cuwheel]\nno-lowest = 'perhaps'", "true or false"),
        ("[[tool.cuwheel.ignore]]\nrule = 'unsafe-rpath'", "needs a `rule` and a `reason`"),
        ("[[tool.cuwheel.ignore]]\nrule = 'unsafe-path'\nreason = 'x'", "did you mean unsafe-rpath?"),
    ],
)
def test_bad_settings(offline, tmp_path, pyproject, message):
    (tmp_path / "pyproject.toml").write_text(pyproject)

    assert_one_error(offline("check", write_wheel(tmp_path, "demo")), 2, message)
