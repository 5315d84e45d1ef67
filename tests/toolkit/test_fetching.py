"""Test downloading a CUDA toolkit when the server, the disk or the process fails, or several installs run at once.

From the shared fixtures and helpers:
- `run_toolkit` runs `cuwheel toolkit` with an empty cache. By default it installs from `mirror`, a folder in the layout
  of NVIDIA's download server (the source `redist`) that has a fake CUDA 12.6.3 with cuBLAS.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `assert_clean_failure` expects an exit code, one error message, and no toolkit left in the cache.
- Exit code 3 means a fault of the machine, the network or a download.
- The fake toolkit has three archives. The only large one is cudart's, which holds the 3 MiB of `CUDART_CONTENT`.
- `serve_mirror` serves the folder over HTTP, and returns the URL and a list of the requests. Its argument sees each
  request first, and returns true if it has answered. `drop_after` cuts an answer off after that many bytes.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support import mirrors
from tests.support.kit import REPO_ROOT
from tests.support.small_toolkits import (
    CUDART_CONTENT,
    PLATFORM_FLAGS,
    assert_clean_failure,
    installed_root,
    list_cached_toolkits,
    read_tree,
    requested_archives,
)


def only_for_cudart(intercept):
    """Return a function that intercepts the requests for cudart's archive, and lets the server answer all others."""
    return lambda request: "cuda_cudart-" in request.path and intercept(request)


def requested_ranges_of_cudart(requests):
    """Return the Range header, or None, of each request for cudart's archive."""
    return [byte_range for name, byte_range in requests if "cudart" in name]


def start_install(url, tmp_path, **popen_options):
    """Start an install from a mirror in another process, into the test's cache."""
    flags = ("--source", "redist", "--mirror", url, "--cache-dir", tmp_path / "cache", *PLATFORM_FLAGS)
    command = [sys.executable, "-m", "cuwheel", "toolkit", "install", "12.6", *flags]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}, **popen_options)


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_a_wrong_hash_is_never_installed(run_toolkit, serve_mirror, mirror, tmp_path):
    (archive,) = mirror.glob("cuda_cudart/*/*")
    archive.write_bytes(archive.read_bytes()[:-1] + b"x")
    url, _ = serve_mirror()

    for url_or_folder in (url, mirror):
        ran = run_toolkit("install", "12.6", mirror=url_or_folder)
        assert_clean_failure(ran, 3, f"{archive.name} has SHA-256", tmp_path)


def test_an_archive_that_a_folder_lacks_is_named(run_toolkit, mirror, tmp_path):
    next(mirror.glob("cuda_cccl/*/*")).unlink()

    ran = run_toolkit("install", "12.6")

    assert_clean_failure(ran, 3, "archive.tar.xz: No such file", tmp_path)


def test_a_dropped_connection_is_resumed(run_toolkit, serve_mirror):
    url, requests = serve_mirror(only_for_cudart(lambda request: request.send_file(drop_after=500_000)))

    root = installed_root(run_toolkit("install", "12.6", mirror=url))

    assert (root / "lib/libcudart.so.12").read_bytes() == CUDART_CONTENT
    resumptions = [f"bytes={500_000 * number}-" for number in range(1, 7)]  # the archive has about 3 MiB
    assert requested_ranges_of_cudart(requests) == [None, *resumptions]


def test_a_server_that_ignores_ranges_is_read_from_the_start(run_toolkit, serve_mirror, mirror):
    archive = next(mirror.glob("cuda_cudart/*/*")).read_bytes()
    drop_points = [2_000_000, None]  # for the first request and the second
    url, _ = serve_mirror(only_for_cudart(lambda request: request.answer(200, archive, drop_after=drop_points.pop(0))))

    root = installed_root(run_toolkit("install", "12.6", mirror=url))

    assert (root / "lib/libcudart.so").read_bytes() == CUDART_CONTENT


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"status": 404, "headers": {"Retry-After": 0}}, "the server answered 404"),
        ({"status": 429, "headers": {"Retry-After": 0}}, "the server answered 429"),
        ({"status": 200, "body": CUDART_CONTENT, "drop_after": 0}, "the connection was dropped"),
    ],
    ids=["not found", "busy", "dropped"],
)
def test_a_lasting_failure_is_one_clear_error(run_toolkit, serve_mirror, tmp_path, response, message):
    url, _ = serve_mirror(only_for_cudart(lambda request: request.answer(**response)))

    ran = run_toolkit("install", "12.6", mirror=url)

    assert_clean_failure(ran, 3, f"archive.tar.xz: {message}", tmp_path)


def test_a_busy_server_is_asked_again_after_its_retry_after(run_toolkit, serve_mirror):
    request_times = []

    def be_busy_once(request):
        request_times.append(time.monotonic())
        if len(request_times) > 1:
            return False
        return request.answer(429, headers={"Retry-After": 1})

    url, _ = serve_mirror(only_for_cudart(be_busy_once))

    installed_root(run_toolkit("install", "12.6", mirror=url))

    assert request_times[1] - request_times[0] >= 1


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_several_installs_at_once_fetch_each_file_once(serve_mirror, tmp_path):
    # The delay makes the installs overlap.
    url, requests = serve_mirror(only_for_cudart(lambda request: time.sleep(0.5)))
    count = 3 if sys.platform == "win32" else 8  # a Python starts slowly under Wine

    installs = [start_install(url, tmp_path, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    outputs = [install.communicate()[0] for install in installs]

    assert [install.returncode for install in installs] == [0] * count
    (root,) = {output.splitlines()[-1] for output in outputs}
    assert Path(root, "lib/libcudart.so").read_bytes() == CUDART_CONTENT
    assert len(requested_archives(requests)) == 3  # nvcc, cudart and CCCL


@pytest.mark.portable  # runs on Windows as well as on Linux
def test_a_killed_install_leaves_no_toolkit_and_the_next_carries_on(run_toolkit, serve_mirror, tmp_path):
    bytes_before_stall = 2 << 20
    killed = threading.Event()

    def stall_until_killed(request):
        if killed.is_set():
            return False
        request.send_file(drop_after=bytes_before_stall)
        return killed.wait(60)

    def has_stalled():
        return any(path.stat().st_size >= bytes_before_stall for path in tmp_path.glob("cache/*/*/*.download"))

    url, requests = serve_mirror(only_for_cudart(stall_until_killed))
    install = start_install(url, tmp_path)
    while install.poll() is None and not has_stalled():
        time.sleep(0.02)
    install.kill()
    install.wait()
    killed.set()
    assert list_cached_toolkits(tmp_path) == []

    resumed = installed_root(run_toolkit("install", "12.6", mirror=url))

    assert requested_ranges_of_cudart(requests) == [None, f"bytes={bytes_before_stall}-"]
    undisturbed = installed_root(run_toolkit("install", "12.6", cache="other"))
    assert read_tree(resumed) == read_tree(undisturbed)


def test_half_unpacked_leftovers_of_a_killed_install_are_not_used(run_toolkit, tmp_path, mirror):
    undisturbed = installed_root(run_toolkit("install", "12.6", cache="other"))
    part_hashes = json.loads((undisturbed / "cuwheel-toolkit.json").read_text())["parts"]
    # Plant the leftovers of a killed install: for the whole toolkit, and for each of its parts (its archives).
    partial = tmp_path / "cache/toolkits/partial"
    for name in (f"x86_64-{undisturbed.name}", *part_hashes):
        (partial / name).mkdir(parents=True)
        (partial / name / "half").touch()
        (partial / f"{name}.download").write_text("not its start")

    root = installed_root(run_toolkit("install", "12.6"))

    assert read_tree(root) == read_tree(undisturbed)


def test_free_space_is_checked_first(run_toolkit, serve_mirror, tmp_path, monkeypatch):
    url, requests = serve_mirror()
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=5_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)

    ran = run_toolkit("install", "12.6", mirror=url)

    assert_clean_failure(ran, 3, "needs about 13 MB", tmp_path)
    assert requested_archives(requests) == []


def test_a_huge_file_is_unpacked_whole_and_in_order(run_toolkit, tmp_path):
    """Such a file is decompressed on another thread than the one that writes it."""
    content = b"".join(bytes([number]) * 1_000_000 for number in range(70))
    mirrors.publish_small_toolkit(tmp_path / "mirror", padding=content)

    root = installed_root(run_toolkit("install", "12.6"))

    is_same = (root / "lib/libcudart.so.12.6.1").read_bytes() == content  # pytest would take minutes to compare them
    assert is_same
