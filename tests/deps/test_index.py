"""Fetching a wheel's dependencies from a package index on loopback, and keeping what was learnt in the cache.

`cuwheel check` downloads the dependencies that provide a library which the wheel links. It caches their *facts*, the
records of their files and binaries, and not the wheels. The error `loose-bound` means that the wheel allows a version
of a dependency that is too old for it. Exit code 1 means that the wheel has an error, 2 means bad input, and 3 means
that the check could not be completed.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `make_index_handler(links)` serves the folder `links` as an index. Its `downloads` lists the whole files that cuwheel
  asked for, `ranges` turns range requests on or off, and `faults` says how the next downloads fail.
- `samples.write_cublas_wheels` publishes four versions of a tiny cuBLAS, of which the older two lack `cublasNew`.
  `samples.write_demo_using_cublas` writes a wheel that calls a function of it.
- `serve` starts an HTTP server on loopback.
"""

import gzip
import io
import itertools
import os
import tarfile

import pytest

from tests.support import samples
from tests.support.indexes import make_index_handler
from tests.support.kit import compile_extension, compile_library, write_demo_wheel, write_wheel


@pytest.fixture
def index(serve, links, tmp_path, monkeypatch):
    """Make `links` the only package index, with an empty cache. Return the handler class, with `host` added to it."""
    handler = make_index_handler(links)
    handler.host = serve(handler)
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{handler.host}/simple")
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    return handler


@pytest.fixture
def demo(links, tmp_path):
    """Return a wheel that allows a cuBLAS that is too old for it, and also requires a package that it does not link."""
    samples.write_cublas_wheels(links)
    write_wheel(links, "bystander", files={"bystander/libunrelated.so": compile_library("libunrelated.so")})
    return samples.write_demo_using_cublas(
        tmp_path, "cublasNew", ["bystander", "nvidia-cublas-cu12"], rpath=samples.RPATH_TO_CUBLAS
    )


@pytest.mark.parametrize("ranges", [True, False])  # whether the server can send a part of a file
def test_only_linked_wheels_are_downloaded_once_and_none_is_kept(cuwheel, index, demo, tmp_path, ranges):
    index.ranges = ranges

    first = cuwheel("check", demo)
    second = cuwheel("check", demo)

    assert first.found == ["error[loose-bound]"]
    assert second.found == ["error[loose-bound]"]
    assert len(index.downloads) == len(set(index.downloads))
    assert {name.partition("-")[0] for name in index.downloads} == {"nvidia_cublas_cu12"}
    assert not list((tmp_path / "cache").rglob("*.whl"))


@pytest.mark.parametrize("ranges", [True, False])  # whether the server can send a part of a file
def test_a_filled_cache_works_without_the_index(cuwheel, index, demo, links, ranges):
    index.ranges = ranges
    demo.rename(links / demo.name)
    online = cuwheel("check", "demo==1.0")
    for file in links.iterdir():
        file.unlink()

    offline = cuwheel("check", "demo==1.0", "--no-index")

    assert offline.code == 1
    assert offline.wheel["findings"] == online.wheel["findings"]


def test_an_unavailable_dependency_makes_the_check_incomplete(cuwheel, index, tmp_path):
    ran = cuwheel("check", write_demo_wheel(tmp_path, compile_extension(runpath="/opt"), ["absent"]))

    assert ran.code == 3
    assert ran.json["ok"] is False
    assert ran.found == ["warning[unsafe-rpath]"]
    assert "incomplete" in ran.step("check")["reason"]
    assert "absent" in ran.wheel["incomplete"][0]


@pytest.mark.parametrize(
    ("faults", "code"),
    [
        # A number is an HTTP status, `dropped` a connection that breaks off, and `altered` a file with other bytes.
        ([429, "dropped", 503], 1),  # the check gets as far as its finding
        (["altered"], 3),  # a wrong hash
        ([404], 3),  # not worth another attempt
    ],
)
def test_a_download_is_retried_and_verified(cuwheel, index, demo, faults, code):
    index.faults = faults

    assert cuwheel("check", demo).code == code


def test_a_dropped_download_goes_on_where_it_stopped(cuwheel, index, demo):
    index.faults = ["dropped"] * 9  # more drops than a request has attempts

    ran = cuwheel("check", demo)

    assert ran.found == ["error[loose-bound]"]
    assert len(index.downloads) == len(set(index.downloads))


def test_an_sdist_is_never_built(cuwheel, index, links, tmp_path):
    sign_of_a_build = tmp_path / "built"
    setup_py = f"open({str(sign_of_a_build)!r}, 'w')".encode()
    entry = tarfile.TarInfo("source-1.0/setup.py")
    entry.size = len(setup_py)
    with tarfile.open(links / "source-1.0.tar.gz", "w:gz") as archive:
        archive.addfile(entry, io.BytesIO(setup_py))

    needs_no_library = cuwheel("check", write_demo_wheel(tmp_path, compile_extension(), ["source"]))
    needs_a_library = cuwheel(
        "check", write_demo_wheel(tmp_path, compile_extension(links=[compile_library("libsource.so")]), ["source"])
    )

    cuwheel(
        "check",
        write_demo_wheel(tmp_path, compile_extension(), [f"source @ http://{index.host}/files/source-1.0.tar.gz"]),
    )

    assert needs_no_library.code == 0
    assert needs_a_library.code == 3
    assert not sign_of_a_build.exists()


@pytest.mark.parametrize("given_in", ["pip.conf", "uv.toml", "flag"])
def test_credentials_work_and_stay_out_of_output_and_cache(cuwheel, index, demo, tmp_path, monkeypatch, given_in):
    index.login = b"user:s3cret"
    url = f"http://user:s3cret@{index.host}/simple"
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    flags = ["--verbose"]
    if given_in == "pip.conf":
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url}")
    elif given_in == "uv.toml":
        (tmp_path / "uv.toml").write_text(f'index-url = "{url}"')
    else:
        flags += ["--index-url", url]

    resolved = cuwheel("check", demo, *flags)
    unresolved = cuwheel("check", write_demo_wheel(tmp_path / "x", compile_extension(), ["absent"]), *flags)

    assert resolved.found == ["error[loose-bound]"]
    assert unresolved.code == 3
    assert "s3cret" not in resolved.out + resolved.err + unresolved.out + unresolved.err
    for entry in (tmp_path / "cache").rglob("*.json.gz"):
        assert b"s3cret" not in gzip.decompress(entry.read_bytes())


def test_a_damaged_cache_entry_is_made_again(cuwheel, index, demo, tmp_path):
    before = cuwheel("check", demo)
    # An entry is cut short, holds JSON of the wrong shape, or is empty.
    damages = itertools.cycle([lambda data: data[:20], lambda _: gzip.compress(b"[]"), lambda _: b""])
    for entry in (tmp_path / "cache").rglob("*.json.gz"):
        damage = next(damages)
        entry.write_bytes(damage(entry.read_bytes()))

    after = cuwheel("check", demo)

    assert after.wheel["findings"] == before.wheel["findings"]


def test_a_requirement_is_fetched_for_the_platform_asked_for(cuwheel, index, links):
    for tag in ("cp310-cp310-manylinux_2_28_aarch64", "cp312-cp312-manylinux_2_28_aarch64", "cp312-cp312-win_amd64"):
        write_wheel(links, "demo", tag=tag)

    ran = cuwheel("check", "demo", "--platform", "manylinux_2_28_aarch64", "--python-version", "3.12")

    assert ran.path.name == "demo-1.0-cp312-cp312-manylinux_2_28_aarch64.whl"
    assert cuwheel("check", "demo==2").code == 2


def test_a_check_that_used_an_index_on_the_disk_runs_again_with_no_index(cuwheel, index, tmp_path):
    project_folder = tmp_path / "simple/helper"
    project_folder.mkdir(parents=True)
    wheel = write_wheel(project_folder, "helper")
    (project_folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    (tmp_path / "empty").mkdir()
    sources = ("--extra-index-url", tmp_path / "simple", "--find-links", tmp_path / "empty")
    check = ("check", write_demo_wheel(tmp_path, compile_extension(), ["helper"]), *sources)

    online = cuwheel(*check)
    offline = cuwheel(*check, "--no-index")

    assert offline.code == 0
    assert offline.wheel["dependencies"] == online.wheel["dependencies"] == {"helper": "1.0"}


def test_a_wheel_that_was_not_looked_for_is_not_said_not_to_exist(cuwheel, index, links):
    write_wheel(links, "helper")

    ran = cuwheel("check", "helper", "--no-index")

    assert ran.code == 2
    assert "no index was asked" in ran.err
