"""The facts that come with cuwheel are what reading the published wheels gives, and spare their download.

A wheel's "facts" are all that cuwheel reads from it. A "release" is one wheel on an index, a `Resolver` lists those,
and a `WheelStore` downloads, reads and caches them. `make_index_handler` serves a folder as an index, and notes its
`downloads`.

Among the fixtures, `links` is a folder of wheels for --find-links. `no_pip_settings` hides the developer's package
index. `only_loopback` leaves cuwheel no package index but those that the test names. `serve` starts an HTTP server on
loopback.
"""

import json
import lzma
import shutil
import sys
from dataclasses import replace

import pytest
from packaging.specifiers import SpecifierSet

from cuwheel import config
from cuwheel.catalog import torch
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.util import serialize
from cuwheel.wheel.facts import FACTS_REVISION
from cuwheel.wheel.shipped_facts import ShippedFacts, with_sorted_exports
from cuwheel.wheel.target import Target
from tests.support.indexes import make_index_handler
from tests.support.kit import REPO_ROOT, run_checked, write_wheel

LINUX = "manylinux_2_39_x86_64"
WINDOWS = "win_amd64"
SHIPPED = ShippedFacts()
SMALL_SAMPLES = [
    ("nvidia-cuda-runtime-cu11", "11.8.89", LINUX),
    ("nvidia-cuda-runtime-cu12", "12.4.127", LINUX),
    ("nvidia-cuda-runtime", "13.0.96", WINDOWS),
    ("nvidia-nvjpeg-cu12", "12.0.0.28", LINUX),  # these two have device code
    ("nvidia-nvjpeg-cu12", "12.0.0.28", WINDOWS),
]
LARGE_SAMPLES = [
    ("nvidia-cublas-cu12", "12.4.5.8", LINUX),
    ("nvidia-cudnn-cu12", "9.1.0.70", WINDOWS),
    ("nvidia-nccl-cu12", "2.21.5", LINUX),
    ("torch", "2.9.1", LINUX),
]


def new_store(**settings):
    return WheelStore(config.load(settings).package_source_options)


def find_release(store, package, version, platform):
    resolver = Resolver(store, Target.from_options(platform, python="3.12"))
    [release] = resolver.releases(package, SpecifierSet(f"=={version}"))
    return release


@pytest.mark.usefixtures("no_pip_settings")
@pytest.mark.parametrize(
    ("package", "version", "platform"),
    [*SMALL_SAMPLES, *(pytest.param(*sample, marks=pytest.mark.slow) for sample in LARGE_SAMPLES)],
)
def test_shipped_facts_are_those_of_a_fresh_read(package, version, platform):
    """If this fails after a change to a reader, run `scripts/facts.py --again`."""
    store = new_store()
    release = find_release(store, package, version, platform)

    shipped = SHIPPED.read(release.filename, release.sha256)

    assert shipped.binaries
    assert serialize.dump(shipped) == serialize.dump(with_sorted_exports(store.read_facts_afresh(release)))


@pytest.fixture
def published_runtime(no_pip_settings):
    """Return the path of a real wheel whose facts are shipped."""
    store = new_store()
    return store.file(find_release(store, "nvidia-cuda-runtime-cu12", "12.4.127", LINUX))


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_only_a_wheel_with_an_unknown_hash_is_downloaded(published_runtime, only_loopback, serve, links, is_rebuilt):
    offered = links / published_runtime.name
    shutil.copy(published_runtime, offered)
    if is_rebuilt:
        write_wheel(links, "nvidia-cuda-runtime-cu12", "12.4.127", files={"rebuilt.py": ""}).replace(offered)
    index = make_index_handler(links)
    index.ranges = False
    store = new_store(index_url=f"http://{serve(index)}/simple")
    release = find_release(store, "nvidia-cuda-runtime-cu12", "12.4.127", LINUX)

    # A listing is the part of the facts that has the files' names and the metadata.
    listing = store.listing_or_download(release)

    assert index.downloads == ([offered.name] if is_rebuilt else [])
    assert ("rebuilt.py" in listing.files) == is_rebuilt
    assert bool(store.facts(release).binaries) != is_rebuilt


@pytest.fixture
def runtime_index(published_runtime, only_loopback, serve, links, monkeypatch):
    """Make an index with the published wheel cuwheel's only one, and return its handler."""
    shutil.copy(published_runtime, links)
    index = make_index_handler(links)
    monkeypatch.setenv("CUWHEEL_INDEX_URL", f"http://{serve(index)}/simple")
    return index


def test_a_wheel_that_is_checked_during_its_download_is_there_at_the_end(cuwheel, published_runtime, runtime_index):
    ran = cuwheel("check", "nvidia-cuda-runtime-cu12", "--fail-on", "never")

    assert runtime_index.downloads == [published_runtime.name]
    assert ran.path.read_bytes() == published_runtime.read_bytes()
    assert ran.wheel["size"]["bytes"] == published_runtime.stat().st_size


def test_shipped_facts_do_not_hide_a_download_with_the_wrong_hash(cuwheel, runtime_index):
    runtime_index.faults = ["altered"] * 5

    ran = cuwheel("check", "nvidia-cuda-runtime-cu12", "--fail-on", "never")

    assert ran.code == 3
    assert "has SHA-256" in ran.err


def test_no_wheel_is_downloaded_if_a_later_one_does_not_exist(cuwheel, runtime_index):
    ran = cuwheel("check", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime-cu12==1.0")

    assert ran.code == 2
    assert runtime_index.downloads == []


def test_wheels_of_one_version_share_a_file_and_need_their_own_name(published_runtime, tmp_path):
    store = new_store()
    first = store.facts(find_release(store, "nvidia-cuda-runtime-cu12", "12.4.127", LINUX))
    second = store.facts(find_release(store, "nvidia-cuda-runtime-cu12", "12.4.127", WINDOWS))
    shipped = ShippedFacts(tmp_path / "shipped")

    shipped.add(replace(first, binaries={}), sha256="1")
    shipped.add(second, sha256="2")
    shipped.add(first, sha256="1")

    assert len(list(shipped.folder.iterdir())) == 1
    assert shipped.read(first.listing.filename, sha256="1") == with_sorted_exports(first)
    assert shipped.read(second.listing.filename, sha256="2") == with_sorted_exports(second)
    assert shipped.read(first.listing.filename, sha256="2") is None
    assert shipped.read(first.listing.filename, sha256="") is None


def test_every_shipped_record_is_of_this_revision():
    for path in SHIPPED.folder.glob("nvidia-*"):
        hashes, *records = map(json.loads, lzma.decompress(path.read_bytes()).splitlines())
        assert [record["revision"] for record in records] == [FACTS_REVISION] * len(hashes), path.name


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_each_torch_of_the_catalog_is_covered_and_all_stays_small():
    for minor in torch.known_releases():
        assert (SHIPPED.folder / f"torch-{minor}.jsonl.xz").exists()
    assert sum(path.stat().st_size for path in SHIPPED.folder.iterdir()) < 20e6


@pytest.mark.slow
def test_the_script_writes_what_is_shipped_and_then_has_nothing_to_add(tmp_path):
    folder = tmp_path / "shipped"
    command = [sys.executable, REPO_ROOT / "scripts/facts.py", "--only", "nvidia-nvtx-cu11", "--folder", folder]

    added = run_checked(*command)

    assert "nvidia_nvtx_cu11-11.8.86" in added
    for path in folder.iterdir():
        shipped_lines = lzma.decompress((SHIPPED.folder / path.name).read_bytes()).splitlines()
        assert set(lzma.decompress(path.read_bytes()).splitlines()[1:]) <= set(shipped_lines)
    assert run_checked(*command) == ""
