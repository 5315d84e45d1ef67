"""Test which CUDA release and which components `cuwheel toolkit install` takes from NVIDIA's archives.

A component is one piece of a toolkit, such as nvcc or cuBLAS. An add-on, such as cuDNN, is released separately for each
CUDA major. A manifest is NVIDIA's JSON list of one release's archives.

From the shared fixtures and helpers:
- `run_toolkit` runs `cuwheel toolkit` with an empty cache. By default it installs from `mirror`, a folder in the layout
  of NVIDIA's download server (the source `redist`) that has a fake CUDA 12.6.3 with cuBLAS.
- `serve_mirror` serves that folder over HTTP, and returns the URL and a list that records each request.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `assert_clean_failure` expects an exit code, one error message, and no toolkit left in the cache.
- Exit code 3 means a fault of the machine, the network or a download.
- `publish_small_toolkit` adds a release of three archives: nvcc, cudart and cccl. `nvidia_manifests` is a folder of 43
  real manifests.
- Its `padding` is the content of libcudart, which in `mirror` is `CUDART_CONTENT`.
"""

import os

import pytest

from cuwheel.catalog import components
from cuwheel.toolkit.sources.pypi_wheels import PypiSource
from cuwheel.toolkit.sources.redist_manifest import parse_manifest
from tests.support import mirrors
from tests.support.small_toolkits import CUDART_CONTENT, assert_clean_failure, installed_root, requested_archives

# The names that NVIDIA's manifests, apt, conda and PyPI have for each component of a toolkit.
SPELLINGS_BY_COMPONENT = {
    "cublas": "cublas libcublas-dev cublas_dev cuBLAS libcublas cublas_12.6 libcublas-dev-12-6 nvidia-cublas-cu12",
    "cudart": "cudart-dev cuda_cudart nvidia-cuda-runtime cuda-cudart-static_linux-64 driver-dev",
    "cccl": "thrust cuda_cccl cccl libcudacxx cuda-cccl_linux-aarch64",
    "nvcc": "nvcc cuda-nvcc-impl cuda-nvcc-tools compiler",
    "nvml": "nvml_dev cuda_nvml_dev nvidia-nvml-dev",
    "cudnn": "cudnn libcudnn9-dev-cuda-12 libcudnn9-headers-cuda-12 cudnn9-cuda-12-6 nvidia-cudnn-cu13",
    "cusparselt": "libcusparse_lt cusparselt",
    "profiler": "cuda_profiler_api profiler",
    "cublas-static": "libcublas-static",
    "libraries": "libraries libraries-dev cuda-libraries cuda-libraries-dev cuda-libraries-devel-12-6",
    "toolkit": "cuda cuda-12-6 cuda-toolkit cuda-toolkit-12 cuda-toolkit-12-6",
    "nvidia-driver": "nvidia_driver nvidia-driver-580",
    "nsight-compute": "nsight_compute cuda-nsight-compute-12-6 nsight-compute-2024.3.2",
}


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(("name", "spellings"), SPELLINGS_BY_COMPONENT.items())
def test_every_spelling_names_one_component(name, spellings):
    assert {components.canonical_component(spelling) for spelling in spellings.split()} == {name}


@pytest.mark.quick
def test_all_of_nvidias_manifests_are_read(nvidia_manifests):
    paths = sorted(nvidia_manifests.glob("*/redistrib_*.json"))
    assert len(paths) == 43

    for path in paths:
        entries = parse_manifest(path.read_bytes(), path.name)

        assert len(entries) == path.read_text().count('"relative_path"'), path
        assert all(len(entry.sha256) == 64 and entry.size for entry in entries), path
        packages = {entry.package for entry in entries if entry.platform == "linux-x86_64"}
        names = {components.canonical_component(package) for package in packages}
        assert len(names) == len(packages), path
        product = path.parent.name
        if product == "cuda":
            assert names >= {"nvcc", "cudart", "cccl", "cublas"}
        else:
            assert product in names


def test_versions_are_matched_by_their_leading_numbers(run_toolkit, mirror):
    # 11.7 is too old to install, 12.10 must sort after 12.9, and 14.0 is unknown to cuwheel.
    for release in ("11.7.1", "12.10.0", "12.9.1", "14.0.0"):
        mirrors.publish_small_toolkit(mirror, release)
    # The archives of 12.6.1 have the same names as those of 12.6.3, so they must have the same content.
    mirrors.publish_small_toolkit(mirror, "12.6.1", padding=CUDART_CONTENT)

    for asked, expected in {"12.6": "12.6.3", "12.6.1": "12.6.1", "12": "12.10.0", "latest": "14.0.0"}.items():
        root = installed_root(run_toolkit("install", asked))
        assert root.name.partition("-")[0] == expected

    available = run_toolkit("list", "12").json["available"]
    is_installed = [(release["version"], bool(release["installed"])) for release in available]
    assert is_installed == [("12.10.0", True), ("12.9.1", False), ("12.6.3", True), ("12.6.1", True)]
    assert "it has 12.6.1, 12.6.3" in run_toolkit("install", "12.6.2").err


def test_only_what_is_asked_for_is_fetched_and_nothing_twice(run_toolkit, serve_mirror):
    url, requests = serve_mirror()

    compiler_only = installed_root(run_toolkit("install", "12.6", mirror=url))
    assert len(requested_archives(requests)) == 3  # nvcc, cudart and CCCL
    assert not (compiler_only / "lib/libcublas.so").exists()

    requests.clear()
    with_cublas = installed_root(run_toolkit("install", "12.6", "--components", "libcublas-static", mirror=url))
    assert [name.partition("-")[0] for name in requested_archives(requests)] == ["libcublas"]
    assert os.readlink(with_cublas / "lib64") == "lib"
    assert os.readlink(with_cublas / "lib/libcublas.so") == "libcublas.so.12"

    requests.clear()
    assert installed_root(run_toolkit("install", "12.6", "--components", "cublas", mirror=url)) == with_cublas
    assert requests == []


def test_no_python_needs_to_be_on_the_path(run_toolkit, serve_mirror, monkeypatch):
    url, _ = serve_mirror()
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)

    ran = run_toolkit("install", "12.6", mirror=url)

    assert installed_root(ran).is_dir()


def test_manifests_are_requested_by_name_if_the_server_lists_no_folders(run_toolkit, serve_mirror):
    url, _ = serve_mirror(lists_folders=False)

    ran = run_toolkit("install", "12.6", mirror=url)

    assert ran.json["toolkit"]["version"] == "12.6.3"


def test_an_add_on_matches_the_cuda_major_of_the_toolkit(run_toolkit, mirror):
    for version, cuda_major in (("9.8.0", 12), ("9.14.0", 12), ("9.14.0", 13), ("9.20.0", 13)):
        packages = {"cudnn": (f"{version}.1", {"include/cudnn.h": f"{version} {cuda_major}"})}
        mirrors.publish(mirror / "cudnn", version, packages, variant=f"cuda{cuda_major}")

    newest = installed_root(run_toolkit("install", "12.6", "--components", "cudnn"))
    pinned = installed_root(run_toolkit("install", "12.6", "--components", "cudnn=9.8"))

    assert (newest / "include/cudnn.h").read_text() == "9.14.0 12"
    assert (pinned / "include/cudnn.h").read_text() == "9.8.0 12"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "<html>", "is not a manifest"),  # as a proxy's error page
        (lambda text: text.replace('"cuda_nvcc/', '"../'), "leads outside the mirror"),
        (lambda text: text.replace("sha256", "md5"), "gives no SHA-256"),
    ],
)
def test_a_bad_manifest_is_refused(run_toolkit, mirror, tmp_path, damage, message):
    path = mirror / "redistrib_12.6.3.json"
    path.write_text(damage(path.read_text()))

    ran = run_toolkit("install", "12.6")

    assert_clean_failure(ran, 3, message, tmp_path)


def test_pypi_is_not_asked_for_a_compiler_that_it_never_had(run_toolkit, mirror, monkeypatch):
    # `make_offer` is how a source is asked which CUDA release it can provide.
    monkeypatch.setattr(PypiSource, "make_offer", lambda *_: pytest.fail("it was asked"))

    assert installed_root(run_toolkit("install", "12.6", source="pypi,redist")).name.startswith("12.6.3")
