"""Test `cuwheel toolkit lock`, which records the exact files of a CUDA toolkit, and installing from such a lock.

From the shared fixtures and helpers:
- `run_toolkit` runs `cuwheel toolkit` with an empty cache. By default it installs from `mirror`, a folder in the layout
  of NVIDIA's download server (the source `redist`) that has a fake CUDA 12.6.3 with cuBLAS.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `assert_clean_failure` expects an exit code, one error message, and no toolkit left in the cache.
- Exit code 2 means bad input.
- `nvidia_manifests` is a folder of NVIDIA's real lists of archives. `read_tree` returns the content of a whole folder.
- `serve_mirror` serves a small copy of NVIDIA's download site on loopback.
- A component is one piece of a toolkit, such as nvcc or cuBLAS.
"""

import json

import pytest

from tests.support import mirrors
from tests.support.small_toolkits import assert_clean_failure, installed_root, read_tree

LOCK = "cuwheel-toolkit.lock"


def test_real_manifests_lock_only_what_is_needed_for_each_platform(run_toolkit, nvidia_manifests, tmp_path):
    flags = ("--components", "cusparse,cudnn", "--platform", "linux_x86_64,linux_aarch64,win_amd64")
    packages_by_version = {
        "11.8": "cuda_cccl cuda_cudart cuda_nvcc cudnn libcusparse",
        "13": "cuda_cccl cuda_crt cuda_cudart cuda_nvcc cudnn libcusparse libnvjitlink libnvvm",
    }
    nvidias_platform_names = {"linux-x86_64": "linux-x86_64", "linux-aarch64": "linux-sbsa"}

    for version, expected_packages in packages_by_version.items():
        ran = run_toolkit("lock", version, *flags, mirror=nvidia_manifests / "cuda")

        assert ran.code == 0, ran.err
        platforms = json.loads((tmp_path / LOCK).read_text())["platforms"]
        for platform, nvidias_name in nvidias_platform_names.items():
            files = platforms[platform]["files"]
            assert [file["package"] for file in files] == expected_packages.split()
            assert all(f"/{nvidias_name}/" in file["file"] for file in files)
            cudnn = next(file for file in files if file["package"] == "cudnn")
            assert f"_cuda{version[:2]}-" in cudnn["file"]
        assert all(file["file"].endswith(".zip") for file in platforms["windows-x86_64"]["files"])


def test_a_lock_gives_an_identical_toolkit_after_the_mirror_has_changed(run_toolkit, serve_mirror, mirror, tmp_path):
    url, _ = serve_mirror()
    unlocked = installed_root(run_toolkit("install", "12", "--components", "cublas", mirror=url))
    assert run_toolkit("lock", "12", "--components", "cublas", mirror=url).json["lock"] == LOCK
    lock_text = (tmp_path / LOCK).read_text()
    assert "://" not in lock_text
    assert str(tmp_path) not in lock_text

    mirrors.publish_small_toolkit(mirror, "12.9.0")
    (mirror / "redistrib_12.6.3.json").unlink()
    from_lock = installed_root(run_toolkit("install", "--lock", LOCK, cache="other"))
    assert read_tree(from_lock) == read_tree(unlocked)

    assert "locks CUDA 12.6.3" in run_toolkit("install", "--lock", LOCK, "13").err
    assert "does not have cufft" in run_toolkit("install", "--lock", LOCK, "--components", "cufft").err

    mirrors.publish_small_toolkit(mirror, padding=b"changed")
    assert "has SHA-256" in run_toolkit("install", "--lock", LOCK, cache="third").err


@pytest.mark.parametrize(
    "text", ["", "[]", '{"schema": 1, "platforms": {"linux-x86_64": {"version": "../x", "files": []}}}']
)
def test_a_file_that_is_not_a_lock_is_neither_used_nor_overwritten(run_toolkit, mirror, tmp_path, text):
    (tmp_path / "x.lock").write_text(text)

    for command in ("install", "lock"):
        ran = run_toolkit(command, "12.6", "--lock", "x.lock")
        assert_clean_failure(ran, 2, "x.lock is not a lock", tmp_path)

    assert (tmp_path / "x.lock").read_text() == text


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [
        ("sha256", "abc", "must be 64 hexadecimal digits"),
        ("source", "apt", "must be one of pypi, conda, redist, local"),
        ("file", "../nvcc.tar.xz", "must be a relative path"),
        ("size", "large", "must be a whole number"),
        ("version", None, "is missing"),
    ],
)
def test_a_refused_lock_names_the_field(run_toolkit, mirror, tmp_path, field, value, complaint):
    run_toolkit("lock", "12.6", "--lock", "x.lock")
    lock = json.loads((tmp_path / "x.lock").read_text())
    ((platform, toolkit),) = lock["platforms"].items()
    del toolkit["files"][1][field]
    if value:
        toolkit["files"][1][field] = value
    (tmp_path / "x.lock").write_text(json.dumps(lock))

    ran = run_toolkit("install", "--lock", "x.lock")

    assert_clean_failure(ran, 2, f"platforms.{platform}.files[1].{field} {complaint}", tmp_path)
