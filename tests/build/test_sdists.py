"""Building a project that comes as an sdist: as a file, or as a requirement whose sdist is fetched from an index.

The report's step `source` names the sdist that was used. Exit code 2 means bad input.

`ship` builds a wheel, repairs it and tests it. A label is the local part of a version, as in `1.0+own`.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index. It finds only the wheels in the folder
  `links`.
- `demo_project` writes a project whose backend compiles nothing, and returns a ready wheel of `demo` 1.0.
- `serve` starts an HTTP server on loopback. `make_index_handler(links)` is a handler that serves the folder `links` as
  a package index.
- `assert_error` checks a run's exit code and its message.
"""

import io
import os
import shutil
import tarfile
from pathlib import Path

from tests.support.errors import assert_error
from tests.support.indexes import make_index_handler
from tests.support.kit import write_wheel
from tests.support.projects import demo_project


def pack_sdist(project, into, stem="demo-1.0"):
    """Pack a project's folder as `into/STEM.tar.gz`, and return that path."""
    return Path(shutil.make_archive(into / stem, "gztar", project.parent, project.name))


def write_tar(path, member):
    """Write a compressed archive that has one empty member."""
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(member), io.BytesIO())


def test_an_sdist_is_built_with_its_own_settings_into_the_callers_folder(offline_build, tmp_path):
    folder = demo_project(tmp_path / "demo", "[tool.cuwheel]\nlabel = 'own'\noutput = 'lost'")
    sdist = pack_sdist(folder, tmp_path)

    ran = offline_build("ship", sdist)

    assert ran.code == 0, ran.err
    assert ran.step("source")["reason"] == sdist.name
    assert ran.path.parent == Path("wheelhouse")
    assert ran.path.name.startswith("demo-1.0+own-")
    assert ran.path.is_file()


def test_a_requirements_newest_sdist_is_fetched(cuwheel, links, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    folder = demo_project(tmp_path / "demo")
    for version in ("1.0", "1.5", "2.0", "3.0rc1"):
        pack_sdist(folder, links, f"some_demo-{version}")
    index_url = f"http://{serve(make_index_handler(links))}/simple"

    def build(requirement):
        return cuwheel("build", requirement, "--index-url", index_url, "--cpu-only")

    assert build("Some.Demo<2").step("source")["reason"] == "some_demo-1.5.tar.gz"
    assert build("some-demo").step("source")["reason"] == "some_demo-2.0.tar.gz"
    assert_error(build("some-demo==9"), 2, "the newest are 1.0, 1.5, 2.0, 3.0rc1")
    assert_error(build("absent"), 2, "no index has its sdist")
    assert_error(build("some-demo[a]"), 2, "leave out [a]")
    assert_error(build("absent-1.0.tar.gz"), 2, "does not exist")
    assert_error(build("a/b"), 2, "does not exist")


def test_a_file_that_is_not_a_valid_sdist_is_refused(offline_build, tmp_path):
    sdist = pack_sdist(demo_project(tmp_path / "demo"), tmp_path)
    Path("cut.tar.gz").write_bytes(sdist.read_bytes()[:300])
    write_tar("escaping.tar.gz", member="../escaped")
    write_tar("empty.tar.gz", member="a/README")

    assert_error(offline_build("build", "cut.tar.gz"), 2, "cannot be unpacked")
    assert_error(offline_build("build", "escaping.tar.gz"), 2, "outside the destination")
    assert_error(offline_build("build", "empty.tar.gz"), 2, "no pyproject.toml or setup.py")
    assert_error(offline_build("build", write_wheel(tmp_path, "demo")), 2, "is not a project")
    assert list(tmp_path.rglob("escaped")) == []
