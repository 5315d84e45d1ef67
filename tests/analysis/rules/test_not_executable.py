"""Test the rule `not-executable`: a program in the wheel lacks the permission to run.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `write_wheel` writes a wheel. The command `patch` writes a mended copy of one, at the run's `path`.
"""

import sys
import zipfile

import pytest

from tests.support.kit import run_checked, run_python, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
RUNS_TOOL = "import os, subprocess\nsubprocess.run([os.path.join(os.path.dirname(__file__), 'tool')], check=True)\n"


def compile_tool(tmp_path, *flags):
    run_checked("gcc", "-xc", "-", *flags, "-o", "tool", input="int main(void) { return 0; }")
    return (tmp_path / "tool").read_bytes()


def without_run_bits(path, folder):
    """Copy a wheel into a new folder, with the mode 644 for every member."""
    folder.mkdir()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(folder / path.name, "w") as copy:
        for info in source.infolist():
            content = source.read(info)
            info.external_attr = 0o100644 << 16
            copy.writestr(info, content)
    return folder / path.name


def run_installed(path, target_folder):
    """Install with uv, which heeds the modes as unzipping does not, and import. Return what Python complains of."""
    run_checked(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--no-index",
        "--no-cache",
        "--python",
        sys.executable,
        "--target",
        target_folder,
        path,
    )
    return run_python("import demo", target_folder).stderr


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_a_program_that_the_code_runs_is_an_error_that_patch_fixes(offline, tmp_path, flags):
    files = {"demo/__init__.py": RUNS_TOOL, "demo/tool": compile_tool(tmp_path, *flags)}
    healthy = write_wheel(tmp_path / "healthy", "demo", files=files)
    faulty = without_run_bits(healthy, tmp_path / "faulty")

    patched = offline("patch", faulty, "-o", "out")

    assert "PermissionError" in run_installed(faulty, tmp_path / "before")
    assert offline("check", faulty).found == ["error[not-executable]"]
    assert offline("check", healthy).found == []
    assert patched.found == []
    assert run_installed(patched.path, tmp_path / "after") == ""


@pytest.mark.parametrize(
    ("code", "found"), [("", ["warning[not-executable]"]), (f"import os; os.chmod('tool', 0o755)\n{RUNS_TOOL}", [])]
)
def test_it_is_no_error_if_the_code_never_names_it_or_sets_its_mode(offline, tmp_path, code, found):
    built = write_wheel(
        tmp_path / "dist", "demo", files={"demo/__init__.py": code, "demo/tool": compile_tool(tmp_path)}
    )

    assert offline("check", without_run_bits(built, tmp_path / "faulty")).found == found
