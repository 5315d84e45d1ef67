"""Test that no wrong reply from an index, and no outdated or damaged copy in the cache, changes a verdict.

Exit code 1 means that the wheel has an error, and 3 that it could not be judged. `check` judges a wheel by its files,
and `smoke` really installs and imports it. A "listing" is a wheel's file names, as read by range requests.
`--no-lowest` and `--no-old-cuda` leave out the trials with the oldest dependencies, and beside an older CUDA.

From the shared fixtures and helpers:
- `only_loopback` hides this machine's indexes, and gives cuwheel an empty cache.
- `unreliable_index_of(links)` serves the folder `links` as an index, and `fault_on` says which requests go wrong.
- `publish_demo` writes the wheel `demo` and its dependencies, `bystander` and cuBLAS, into `links`. A cuBLAS without
  `cublasNew` breaks it.
- The fault `swapped` sends another file, `cut` half a reply, and `maintenance` a notice with the status 200.
- An index's `choose_other` picks that other file. Its switches say whether the pages give `hashes`, whether it serves
  `ranges`, and whether it sends `cache_headers`, which let a client keep a reply.
- `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.
"""

import os
import random
import zipfile
from functools import partial
from pathlib import Path

import pytest

from cuwheel.storage.locks import hold_lock
from tests.support import samples
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel
from tests.support.releases import publish_cublas, publish_demo
from tests.support.unreliable_index import fault_on, unreliable_index_of

pytestmark = pytest.mark.usefixtures("only_loopback")
PADDING = {"nvidia/padding": random.Random(0).randbytes(70_000)}  # more than one range request gives
slow = partial(pytest.param, marks=pytest.mark.slow)  # for the variants that add least
SMOKE = ("smoke", "--no-old-cuda", "--no-lowest")


@pytest.fixture
def start_index(serve):
    """Return a function that serves a folder, and returns the handler class with its `url`."""

    def start(folder):
        index = unreliable_index_of(folder)
        index.url = f"http://{serve(index)}/simple"
        return index

    return start


@pytest.fixture
def index(start_index, links, monkeypatch):
    """Make `links` the default index."""
    index = start_index(links)
    monkeypatch.setenv("CUWHEEL_INDEX_URL", index.url)
    return index


@pytest.mark.parametrize("command", [("check",), slow(SMOKE)], ids=["check", "smoke"])
@pytest.mark.parametrize("variable", ["CUWHEEL_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"])
def test_an_extra_index_may_answer_403_for_what_it_lacks(
    cuwheel, index, start_index, links, monkeypatch, variable, command
):
    demo = publish_demo(links)
    write_wheel("extra", "bystander", "2.0", {"bystander.py": ""})
    extra = start_index(Path("extra").absolute())
    extra.absent_status = 403
    monkeypatch.setenv(variable, extra.url)

    ran = cuwheel(*command, demo)

    assert ran.code == 0, ran.err
    assert any("bystander-2.0" in path for path, _ in extra.requests)


@pytest.mark.parametrize("variable", ["CUWHEEL_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"])
@pytest.mark.parametrize("fault", [slow(401), 403, slow("maintenance")])
def test_an_extra_index_that_is_down_is_not_passed_over(
    cuwheel, index, start_index, links, monkeypatch, variable, fault
):
    """Only the extra index has the release that breaks the wheel."""
    demo = publish_demo(links)
    publish_cublas("extra", "12.8.3.14", "cublasOld")
    extra = start_index(Path("extra").absolute())
    monkeypatch.setenv(variable, extra.url)
    assert cuwheel("check", demo, "--no-lowest").code == 1

    extra.choose_fault = fault_on("/", fault)
    assert cuwheel("check", demo, "--no-lowest").code == 3

    extra.choose_fault = fault_on("cublas-cu12/", fault, times=1, client="uv")
    assert cuwheel("check", demo, "--no-lowest").code == 1


def test_a_login_that_has_expired_never_lets_a_public_package_in(cuwheel, index, start_index, links, tmp_path):
    demo = publish_demo(links)
    private = start_index(tmp_path)
    private.choose_fault = fault_on("/", 403)

    ran = cuwheel(*SMOKE, demo, "--extra-index-url", private.url.replace("//", "//me:expired@"))

    assert ran.code == 3
    assert [path for path, _ in index.requests if path.endswith(".whl")] == []


@pytest.mark.parametrize("command", [("check",), slow(SMOKE)], ids=["check", "smoke"])
@pytest.mark.parametrize("other", ["bystander-1.0", slow("bystander-2.0"), slow("leaf-1.0")])
def test_another_wheels_metadata_does_not_steer_uv(cuwheel, index, links, command, other):
    """The newest `bystander` brings the cuBLAS that breaks the wheel, and uv is sent another wheel for it."""
    demo = publish_demo(links)
    publish_cublas(links, "12.6.4.1", "cublasOld")
    publish_cublas(links, "12.8.3.14", "cublasOld", "cublasNew")
    write_wheel(links, "leaf")
    write_wheel(links, "bystander", "2.0", requires=["absent"])
    write_wheel(links, "bystander", "3.0", requires=["nvidia-cublas-cu12==12.6.4.1"])
    index.cache_headers = True
    index.choose_fault = fault_on("bystander-3.0", "swapped", times=2, client="uv")  # its HEAD and its range request
    index.choose_other = staticmethod(lambda _: next(links.glob(f"{other}*")))

    ran = cuwheel(*command, demo, "--no-lowest")

    assert ran.code == 1, ran.err


def publish_padded_cublas(folder, **files):
    return write_wheel(folder, "nvidia-cublas-cu12", "12.6.0.22", PADDING | files, method=zipfile.ZIP_STORED)


@pytest.mark.parametrize("fault", ["swapped", slow("cut"), slow("maintenance"), 403])
def test_one_wrong_reply_to_a_range_request_changes_nothing(cuwheel, index, links, fault):
    demo = publish_demo(links)
    publish_padded_cublas(links, **{samples.CUBLAS_MEMBER: samples.fake_cublas()})
    without_library = publish_padded_cublas("other").absolute()
    index.choose_other = staticmethod(lambda _: without_library)
    index.choose_fault = fault_on("/files/nvidia", fault, times=1, client="cuwheel")

    assert cuwheel("check", demo).code == (3 if fault == 403 else 0)
    assert cuwheel("check", demo).code == 0


def test_a_server_that_cuts_every_range_short_is_asked_for_whole_files(cuwheel, index, links):
    demo = publish_demo(links)
    publish_padded_cublas(links, **{samples.CUBLAS_MEMBER: samples.fake_cublas()})

    def cut_ranges(request):
        return "cut" if request.headers["Range"] and request.headers["User-Agent"] == "cuwheel" else None

    index.choose_fault = staticmethod(cut_ranges)

    ran = cuwheel("check", demo)

    assert ran.code == 0, ran.err


def test_a_listing_counts_as_known_only_when_two_runs_agree(cuwheel, index, links):
    demo = publish_demo(links)
    publish_padded_cublas(links, **{samples.CUBLAS_MEMBER: samples.fake_cublas()})
    write_wheel(links, "bystander", files=PADDING | {"bystander.py": ""})
    without_library = publish_padded_cublas("other").absolute()
    index.choose_other = staticmethod(lambda _: without_library)
    index.choose_fault = fault_on("/files/nvidia", "swapped", client="cuwheel")
    cuwheel("check", demo)
    index.choose_fault = fault_on("/", None)

    assert cuwheel("check", demo).code == 0

    index.choose_fault = fault_on("/files/", 403, client="cuwheel")
    assert cuwheel("check", demo).code == 0


@pytest.mark.parametrize(
    ("command", "source", "ranges"),
    [
        (("check",), "index", True),
        slow(("check",), "page", False),
        slow(SMOKE, "index", False),
        (SMOKE, "page", True),
        slow(SMOKE, "index with hashes", True),
    ],
)
def test_a_dependency_that_is_replaced_is_judged_as_it_is_now(cuwheel, start_index, links, command, source, ranges):
    demo = publish_demo(links)
    index = start_index(links)
    index.hashes = source == "index with hashes"
    index.cache_headers = True
    index.ranges = ranges
    flags = ("--index-url", index.url)
    if source == "page":
        flags = ("--no-index", "--find-links", index.url.replace("/simple", "/tree/"))
    assert cuwheel(*command, demo, *flags).code == 0

    # The same version, with `cublasNew` misspelt so that the new file is about as large as the old.
    publish_cublas(links, "12.6.0.22", "cublasOld", "cublasNeo")

    assert cuwheel(*command, demo, *flags).code == 1


@pytest.mark.parametrize(("ranges", "cache_headers"), [(True, False), (False, True), (False, False)])
def test_a_named_wheel_that_is_replaced_is_downloaded_again(cuwheel, index, links, ranges, cache_headers):
    index.hashes = False
    index.ranges = ranges
    index.cache_headers = cache_headers
    write_demo_wheel(links, compile_extension())
    assert cuwheel("check", "demo").code == 0
    assert cuwheel("check", "demo").code == 0
    assert len(index.downloads) == (1 if ranges or cache_headers else 2)

    write_demo_wheel(links, compile_extension("undefined"))

    assert cuwheel("check", "demo").code == 1
    assert cuwheel("check", "demo", "--no-index").code == 1


def flip_bytes(path):
    path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("libcublas.so.12", flip_bytes),
        slow("libcublas.so.12", Path.unlink),
        slow("libcublas.so.12", lambda path: os.truncate(path, 100)),
        slow("RECORD", lambda path: os.truncate(path, 0)),
        slow("METADATA", Path.unlink),
        slow("*", flip_bytes),
    ],
)
def test_a_damaged_file_in_uvs_cache_is_fetched_again(cuwheel, index, links, pattern, damage):
    demo = publish_demo(links)
    index.cache_headers = True
    assert cuwheel(*SMOKE, demo).code == 0
    damaged = [path for path in Path("cache/uv").rglob(pattern) if path.is_file()]
    assert damaged
    for path in damaged:
        damage(path)

    ran = cuwheel(*SMOKE, demo)

    assert ran.code == 0, ran.err


@pytest.mark.slow
def test_a_damaged_cache_that_another_uv_holds_is_left_out(cuwheel, index, links, monkeypatch):
    demo = publish_demo(links)
    assert cuwheel(*SMOKE, demo).code == 0
    (library,) = Path("cache/uv").rglob("libcublas.so.12")
    flip_bytes(library)
    monkeypatch.setenv("UV_LOCK_TIMEOUT", "1")

    with hold_lock(Path("cache/uv/.lock"), shared=True):
        assert cuwheel(*SMOKE, demo).code == 0


@pytest.mark.slow
def test_a_wheel_whose_record_is_wrong_is_fetched_again_only_once(cuwheel, index, links):
    demo = publish_demo(links)
    bystander = next(links.glob("bystander*"))
    with zipfile.ZipFile(bystander) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(bystander, "w") as archive:
        for name, content in (members | {"bystander.py": b"edited = True"}).items():
            archive.writestr(name, content)

    first = cuwheel(*SMOKE, demo)
    second = cuwheel(*SMOKE, demo)

    assert (first.code, second.code) == (0, 0)
    assert "fetched again" in first.err
    assert "fetched again" not in second.err
