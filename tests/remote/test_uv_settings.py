"""Test that uv's files and variables say where packages come from, and nothing about which versions users get.

From the shared fixtures and helpers:
- `only_loopback` hides this machine's indexes, and gives cuwheel an empty cache.
- `publish_demo` writes the wheel `demo` and its dependencies into the folder `links`. A later cuBLAS without
  `cublasNew` breaks it.
- `check` judges a wheel by its files, `smoke` really imports it, and `sweep` is the scheduled form of `check`. Exit
  code 1 means that the wheel has an error, and a run's `found` lists those as `severity[rule]`.
- `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.
- Exit code 2 means that the input is bad.
"""

import os
import sys
from pathlib import Path

import pytest

from cuwheel.config import load
from cuwheel.remote.uv import Uv
from tests.support import mirrors
from tests.support.indexes import make_index_handler
from tests.support.kit import write_wheel
from tests.support.releases import publish_cublas, publish_demo

pytestmark = pytest.mark.usefixtures("only_loopback")
OLD_CUBLAS = "nvidia-cublas-cu12==12.6.0.22"
RESTRICTIONS = f"""
constraint-dependencies = ["{OLD_CUBLAS}"]
override-dependencies = ["{OLD_CUBLAS}"]
resolution = "lowest"
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def sources(**flags):
    """Return where cuwheel would get packages from: its `indexes`, and its `links` as for --find-links."""
    return Uv(load(flags).package_source_options).sources


@pytest.fixture
def broken_demo(links):
    demo = publish_demo(links)
    publish_cublas(links, "12.8.3.14", "cublasOld")
    return demo


@pytest.mark.parametrize(
    ("command", "file"),
    [("check", "pyproject.toml"), ("smoke", "pyproject.toml"), ("sweep", "uv.toml"), ("check", "config/uv/uv.toml")],
)
def test_a_files_index_counts_and_its_restrictions_do_not(cuwheel, serve, links, broken_demo, command, file):
    table = "[tool.uv]" if file == "pyproject.toml" else ""
    restrictions = "exclude-newer = 2001-01-01T00:00:00Z" if file.startswith("config") else RESTRICTIONS
    write(file, f'{table}\nindex-url = "http://{serve(make_index_handler(links))}/simple"\n{restrictions}')

    ran = cuwheel(command, broken_demo)

    assert ran.code == 1
    assert ran.found == ["error[import-failed]" if command == "smoke" else "error[missing-symbol]"]


@pytest.mark.parametrize("command", ["check", "smoke"])
def test_variables_that_restrict_versions_do_not_count(cuwheel, links, broken_demo, monkeypatch, command):
    write("pins.txt", OLD_CUBLAS)
    monkeypatch.setenv("UV_FIND_LINKS", str(links))
    monkeypatch.setenv("UV_OVERRIDE", "pins.txt")
    monkeypatch.setenv("UV_RESOLUTION", "lowest")

    assert cuwheel(command, broken_demo, "--no-index").code == 1


def test_a_project_that_requires_another_uv_can_still_install_a_toolkit(cuwheel, serve, tmp_path):
    write("pyproject.toml", '[tool.uv]\nrequired-version = "==0.1.0"')
    # The mirror has a fake toolkit, in the layout of NVIDIA's download server, which is the source `redist`.
    mirror = serve(mirrors.make_handler(mirrors.publish_small_toolkit(tmp_path / "mirror"), []))

    assert cuwheel("toolkit", "install", "12.6", "--source", "redist", "--mirror", f"http://{mirror}").code == 0


def test_a_build_keeps_the_projects_own_constraints(links, tmp_path):
    for version in ("1.0", "2.0"):
        write_wheel(links, "backend", version, {"backend.py": ""})
    write("pyproject.toml", '[tool.uv]\nrequired-version = "==0.1.0"\nconstraint-dependencies = ["backend<2"]')
    uv = Uv(load({"no_index": True, "find_links": [str(links)]}).package_source_options)
    uv.create_environment(tmp_path / "env", sys.executable)

    finished = uv.run_for_build("pip", "install", "--python", "env", "backend", env=os.environ, on_line=print)

    assert "+ backend==1.0" in finished.output


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_sources_are_gathered_in_uvs_order(tmp_path, monkeypatch):
    write(
        "pyproject.toml",
        """[tool.uv]
        find-links = ["wheels"]
        index-strategy = "unsafe-best-match"
        index = [
          {name = "a", url = "http://127.0.0.1/shadowed"},
          {url = "http://127.0.0.1/default", default = true},
          {url = "http://127.0.0.1/project"},
          {name = "b", url = "http://127.0.0.1/explicit", explicit = true},
        ]
        """,
    )
    write("config/uv/uv.toml", 'index-url = "http://127.0.0.1/unused"\n[pip]\nextra-index-url = ["local"]')
    monkeypatch.setenv("UV_INDEX", "a=http://127.0.0.1/variable")
    (tmp_path / "src").mkdir()
    monkeypatch.chdir("src")

    found = sources()

    assert [url.rpartition("/")[2] for url in found.indexes] == ["variable", "project", "local", "default"]
    assert found.indexes[2] == (tmp_path / "config/uv/local").as_uri()
    assert found.links == ((tmp_path / "wheels").as_uri(),)
    # With `first_wins`, a package would come only from the first index that has it.
    assert not found.first_wins


@pytest.mark.quick
@pytest.mark.parametrize(("excluded", "expected"), [("", "root"), ("member", "own")])
def test_a_member_of_a_workspace_takes_the_roots_index(monkeypatch, excluded, expected):
    workspace = f'workspace = {{members = ["packages/*"], exclude = ["packages/{excluded}"]}}'
    write("pyproject.toml", f'[tool.uv]\nindex-url = "http://127.0.0.1/root"\n{workspace}')
    write("packages/member/pyproject.toml", '[tool.uv]\nindex-url = "http://127.0.0.1/own"')
    monkeypatch.chdir("packages/member")

    assert sources().indexes == (f"http://127.0.0.1/{expected}",)


@pytest.mark.quick
@pytest.mark.parametrize("text", ["index = 1", "[[index]]", "find-links = 'one'", "index ="])
def test_a_bad_file_is_one_error_that_names_it(cuwheel, links, text):
    write("uv.toml", text)

    ran = cuwheel("check", write_wheel(links, "demo"), "--no-index")

    assert ran.code == 2
    assert "uv.toml" in ran.json["error"]


@pytest.mark.parametrize("command", ["check", "smoke"])
def test_a_folder_for_find_links_may_have_any_name(cuwheel, tmp_path, command):
    folder = tmp_path / "a,b #c %41 \xe9"
    demo = publish_demo(folder)

    assert cuwheel(command, demo, "--no-index", "--find-links", folder).code == 0
