"""A command notices what is damaged in its cache and makes it again, and clears what a killed job left there.

The cache holds CUDA toolkits, downloaded wheels, and *records*: compressed JSON files, such as those in facts-1, which
say what is in a wheel. A toolkit's cuwheel-toolkit.json describes it, and its cuwheel-inventory.json lists its files.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `offline` runs cuwheel with an empty cache and no package index. It finds only the wheels in the folder `links`.
- `mirrors.publish_small_toolkit` writes a tiny CUDA 12.6 in the layout of NVIDIA's download server, which is the source
  `redist`.
- `serve` starts an HTTP server on loopback. `make_index_handler(links)` is a handler that serves the folder `links` as
  a package index.
- `publish_demo` writes the wheel `demo` and its dependencies into `links`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `no_pip_settings` hides the developer's own index. `standins.compile_standin` compiles a small fake of a CUDA library.
"""

import gzip
import os
import time
from pathlib import Path

import pytest

from tests.support import mirrors, standins
from tests.support.indexes import make_index_handler
from tests.support.kit import compile_extension, write_demo_wheel
from tests.support.releases import publish_demo

SECONDS_A_DAY = 86400


def cut_short(path):
    """Drop the second half of a file."""
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2])


def empty(path):
    """Drop all of a file's content."""
    path.write_bytes(b"")


each_damage = pytest.mark.parametrize("damage", [cut_short, empty, Path.unlink])


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWHEEL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def install_toolkit(cuwheel, tmp_path):
    """Return a function that runs `toolkit install` with a small mirror of NVIDIA's archives."""
    mirror = mirrors.publish_small_toolkit(tmp_path / "mirror")
    return lambda: cuwheel("toolkit", "install", "12.6", "--source", "redist", "--mirror", mirror)


@pytest.mark.quick  # fast, and needs no download, Wine or act
@each_damage
@pytest.mark.parametrize("name", ["bin/nvcc", "cuwheel-toolkit.json", "cuwheel-inventory.json"])
def test_a_damaged_toolkit_is_made_again(install_toolkit, name, damage):
    root = Path(install_toolkit().json["toolkit"]["root"])
    nvcc = (root / "bin/nvcc").read_bytes()
    damage(root / name)

    ran = install_toolkit()

    assert ran.json["toolkit"]["root"] == str(root)
    assert (root / "bin/nvcc").read_bytes() == nvcc
    assert "from the cache" in install_toolkit().step("toolkit")["reason"]


@pytest.mark.quick
def test_a_header_that_the_user_patched_is_left(install_toolkit):
    header = Path(install_toolkit().json["toolkit"]["root"], "include/cuda_runtime.h")
    header.write_text("// mine")

    ran = install_toolkit()

    assert ran.code == 0
    assert header.read_text() == "// mine"


@each_damage
@pytest.mark.usefixtures("no_pip_settings")
def test_a_damaged_download_or_record_is_made_again(cuwheel, serve, links, damage):
    demo = publish_demo(links)
    index_url = f"http://{serve(make_index_handler(links))}/simple"
    assert cuwheel("patch", "demo", "--index-url", index_url).code == 0
    for path in (*Path("cache").glob("wheels/*/*.whl"), *Path("cache").glob("*/*.json.gz")):
        damage(path)

    ran = cuwheel("patch", "demo", "--index-url", index_url, "-o", "again")

    assert ran.code == 0
    assert ran.path.read_bytes() == Path("wheelhouse", demo.name).read_bytes()


@pytest.mark.slow
def test_a_damaged_file_in_zigs_cache_is_made_again(offline):
    """zig compiles the library that `wrap` adds. It takes ten seconds to fill its cache, and does so twice here."""
    binary = compile_extension("cublasCreate_v2", links=[standins.compile_standin("cublas", 12)])
    built = write_demo_wheel("dist", binary)
    before = offline("wrap", built, "--majors", "12").path.read_bytes()
    for stub in Path("cache/zig").rglob("libc.so.6"):
        cut_short(stub)

    ran = offline("wrap", built, "--majors", "12", "-o", "again")

    assert ran.code == 0
    assert ran.path.read_bytes() == before


@pytest.mark.quick
def test_a_record_of_the_wrong_shape_is_made_again(offline, tmp_path):
    wheel = write_demo_wheel(tmp_path, compile_extension(runpath="/opt"))
    before = offline("check", wheel)
    (record,) = Path("cache/facts-1").iterdir()
    facts = gzip.decompress(record.read_bytes())
    record.write_bytes(gzip.compress(facts.replace(b'["/opt"]', b"[7]")))  # a number in the place of a path

    after = offline("check", wheel)

    assert before.wheel["findings"] != []
    assert after.wheel["findings"] == before.wheel["findings"]


@pytest.mark.quick
def test_what_a_killed_job_left_is_cleared_in_time(offline, tmp_path):
    for name, age_in_days in (("old", 7), ("running", 1)):
        scratch = Path("cache/tmp", name)
        (scratch / "files").mkdir(parents=True)
        last_used = time.time() - age_in_days * SECONDS_A_DAY
        os.utime(scratch, (last_used, last_used))

    offline("check", write_demo_wheel(tmp_path, compile_extension()))

    assert os.listdir("cache/tmp") == ["running"]
