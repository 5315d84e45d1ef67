"""Test builds against torch, with small stand-ins for torch's wheels and for PyTorch's package index.

An extension that uses torch's C++ interface loads only with the minor version of torch, such as 2.11, that it was built
against. An extension that uses only the stable ABI also loads with later versions. `ship` builds a wheel, repairs it,
checks it and imports it. `repair` does the same for a wheel that is already built.

From the shared fixtures and helpers:
- `torches.publish_releases` writes tiny wheels of torch. The folder `links` plays PyPI, with 2.9.0 and 2.9.1 for CUDA
  12.8, 2.11.0 and 2.12.0 for CUDA 13.0, and 2.11.0+cpu. PyTorch's index has 2.9.1 as +cu126, +cu130 and +cpu, with the
  old C++ ABI.
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index. It finds only the wheels in the folder
  `links`.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- `recording_project` writes a project whose backend compiles nothing. The backend runs build.sh if there is one, and
  returns a wheel that the test put into the project's folder.
- `read_recording` returns the variables and the packages that this backend saw.
- `torches.c10` is torch's library libc10.so, and `torches.cxx_symbol` a function that only one version of it exports.
- `no_mirror` is the empty folder that replaces PyTorch's index by default.
- `assert_error` checks a run's exit code and its message.
- Exit code 1 means that the build or the wheel failed, 2 means bad input, and 3 means that the machine or the network
  lacks something.
- `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.
"""

import sys
from pathlib import Path

import pytest

from tests.support import torches
from tests.support.errors import assert_error
from tests.support.kit import (
    compile_extension,
    compile_library,
    read_requires_dist,
    run_checked,
    run_python,
    write_demo_wheel,
    write_wheel,
)
from tests.support.projects import read_recording, recording_project


@pytest.fixture(autouse=True)
def pytorch_index(links, tmp_path):
    """Publish PyPI's builds of torch in `links`, and those of PyTorch's index in the folder that is returned."""
    folder = tmp_path / "whl"
    torches.publish_releases(links, folder)
    return folder


@pytest.fixture
def extension_project(tmp_path):
    """Return a function that writes a `recording_project`, whose wheel has an extension for one version of torch.

    `declares` are the requirements of the wheel. Other keywords go to `recording_project`.
    """

    def write(torch_version, declares=(), stable=False, **options):
        folder = recording_project(tmp_path / "demo", **options)
        binary = torches.extension_of(torch_version, stable=stable)
        write_demo_wheel(folder, binary, declares, init="import torch\nfrom . import _core\n")
        return folder

    return write


@pytest.fixture
def online(cuwheel, offline_build, links, pytorch_index, serve, tmp_path):
    """Return a function like `offline_build`, with the same cache, that uses PyPI and PyTorch's index on loopback."""
    index_flags = torches.serve_indexes(serve, links, pytorch_index)
    return lambda *arguments: cuwheel(*arguments, *index_flags, "--cache-dir", tmp_path / "cache")


def test_the_wheel_is_built_checked_and_installed_with_one_torch(offline_build, extension_project, links):
    folder = extension_project("2.11", declares=["torch>=2.0"], requires=["torch==2.12.0"])

    ran = offline_build("ship", folder, "--torch", "2.11", "--label", "cu{cuda_nodot}torch{torch}abi{cxx11_abi}")

    assert ran.code == 0, ran.out + ran.err
    assert ran.found == []
    recorded = read_recording(folder)
    assert recorded["packages"]["torch"] == "2.11.0"
    assert recorded["env"]["FORCE_CUDA"] == "1"
    assert recorded["env"]["TORCH_CUDA_ARCH_LIST"].startswith("7.5;8.0")
    assert ran.wheel["dependencies"]["torch"] == "2.11.0"
    assert ran.path.name.startswith("demo-1.0+cu130torch2.11abitrue-")
    assert ran.wheel["torch"] == {
        "version": "2.11.0",
        "cuda": "13.0",
        "cxx11_abi": True,
        "stable_abi": False,
        "requirement": "torch==2.11.*",
        "index": None,
    }
    assert read_requires_dist(ran.path) == ["torch==2.11.*"]

    run_checked(
        sys.executable, "-m", "pip", "install", "--no-index", "--find-links", links, "--target", "site", ran.path
    )
    assert run_python("import demo", Path("site").absolute()).returncode == 0


def test_an_undeclared_import_of_torch_gets_the_newest_that_the_project_allows(offline_build, extension_project):
    metadata = "[project]\nname = 'demo'\nversion = '1.0'\ndependencies = ['torch<2.12']"
    folder = extension_project("2.11", settings=metadata, files={"setup.py": "from torch.utils import cpp_extension"})

    ran = offline_build("build", folder)

    assert ran.code == 0, ran.err
    assert ran.step("torch")["reason"] == "torch 2.11.0 for CUDA 13.0"
    assert read_requires_dist(ran.path) == ["torch==2.11.*"]


def test_a_guarded_import_brings_no_torch_and_its_use_is_then_a_warning(offline_build, extension_project):
    folder = extension_project("2.11", files={"setup.py": "try:\n    import torch\nexcept ImportError:\n    pass"})

    ran = offline_build("build", folder)

    assert ran.code == 0
    assert ran.found == ["warning[unknown-torch]"]
    assert "torch" not in read_recording(folder)["packages"]


def test_a_wheel_on_the_stable_abi_gets_only_a_lower_bound_on_torch(offline_build, extension_project):
    ran = offline_build("build", extension_project("2.11", stable=True), "--torch", "2.11.0")

    assert ran.wheel["torch"]["stable_abi"] is True
    assert read_requires_dist(ran.path) == ["torch>=2.11"]


def test_another_cuda_comes_from_pytorchs_index_for_every_step(online, extension_project, pytorch_index):
    folder = extension_project("2.9")

    ran = online("ship", folder, "--torch", "2.9", "--cuda", "13", "--build-environment", "ABI={cxx11_abi}")

    assert ran.code == 0, ran.out + ran.err
    assert ran.json["toolkit"]["version"].startswith("13.0")
    recorded = read_recording(folder)
    assert recorded["packages"]["torch"] == "2.9.1+cu130"
    assert recorded["env"]["ABI"] == "FALSE"
    assert ran.wheel["dependencies"]["torch"] == "2.9.1+cu130"
    assert ran.wheel["torch"]["index"].endswith("/cu130")

    assert online("check", ran.path).wheel["dependencies"]["torch"] == "2.9.1"
    assert online("check", ran.path, "--torch", "2.9", "--cuda", "13.0").wheel["dependencies"]["torch"] == "2.9.1+cu130"

    # A newer release that cannot be installed shows that smoke installs exactly the version that is named.
    newer = torches.publish(pytorch_index / "cu126/torch", "2.9.2+cu126", "12.6")
    newer.write_bytes(b"")
    assert online("smoke", ran.path, "--torch", "2.9.1", "--cuda", "12.6").step("smoke")["status"] == "passed"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--torch", "2.9", "--cuda", "12.4"],
            "It has builds for CUDA 12.6, 12.8, 13.0. CUDA 12.4 has builds of torch 2.5",
        ),
        (["--torch", "2.10"], "it has 2.9, 2.11, 2.12"),
        (["--torch", "2.11", "--majors", "12"], "--majors leaves that out"),
    ],
)
def test_a_torch_and_cuda_pair_that_does_not_exist_is_refused_at_once(online, extension_project, flags, message):
    ran = online("ship", extension_project("2.9"), *flags)

    assert_error(ran, 2, message)
    assert "toolkit" not in ran.json


def test_without_pytorchs_index_a_built_in_table_says_which_builds_exist(offline_build, extension_project):
    build = ("build", extension_project("2.9"), "--torch", "2.9", "--torch-index-url", "http://127.0.0.1:1")

    never_built = offline_build(*build, "--cuda", "12.4")
    out_of_reach = offline_build(*build, "--cuda", "12.6")

    assert_error(never_built, 2, "It has builds for CUDA 12.6, 12.8, 13.0.")
    assert_error(out_of_reach, 3, "--torch-index-url, or take the package index's build with --cuda 12.8")


def test_an_empty_mirror_does_not_prove_that_a_torch_build_does_not_exist(offline_build, extension_project, no_mirror):
    ran = offline_build("build", extension_project("2.11"), "--torch", "2.11", "--cuda", "12.8")

    assert_error(ran, 3, f"{no_mirror} has no build of torch 2.11 at all")


def test_torchs_libraries_are_never_vendored(offline_build, tmp_path, monkeypatch):
    """Neither library is copied into the wheel. Both belong to torch, though the name libhelper does not show it."""
    libraries = {
        "libc10.so": torches.c10("2.11"),
        "libhelper.so.1": compile_library("libhelper.so.1", defines=("help",)),
    }
    libtorch = tmp_path / "libtorch"
    libtorch.mkdir()
    for name, content in libraries.items():
        (libtorch / name).write_bytes(content)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libtorch))
    built = write_demo_wheel(tmp_path, compile_extension(torches.cxx_symbol("2.11"), "help", links=libraries.values()))

    ran = offline_build("repair", built, "--torch", "2.11")

    assert ran.code == 0, ran.out
    assert [binary["path"] for binary in ran.wheel["binaries"]] == ["demo/_core.abi3.so"]
    assert read_requires_dist(ran.path) == ["torch==2.11.*"]


def test_without_isolation_the_installed_torch_must_match_the_flag(offline_build, extension_project, links):
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    run_checked(sys.executable, "-m", "pip", "--python", "env", "install", "--no-index", "-f", links, "torch==2.12.0")
    build = ("build", extension_project("2.12"), "--python", "env/bin/python", "--no-build-isolation")

    assert_error(offline_build(*build, "--torch", "2.11"), 2, "which is 2.12.0, and --torch is 2.11")
    assert read_requires_dist(offline_build(*build, "--torch", "latest").path) == ["torch==2.12.*"]


def test_before_build_may_not_replace_the_chosen_torch(offline_build, extension_project):
    replace_torch = 'cd "$VIRTUAL_ENV"/lib/*/site-packages; mv torch-2.11.0.dist-info torch-2.12.0.dist-info'

    ran = offline_build("build", extension_project("2.11"), "--torch", "2.11", "--before-build", replace_torch)

    assert_error(ran, 2, "replaced torch 2.11.0 by 2.12.0")


def test_a_wheel_that_does_not_link_torch_keeps_its_requirements(offline_build, tmp_path):
    folder = recording_project(tmp_path / "demo")
    write_wheel(folder, "demo", requires=["torch>=2"])

    ran = offline_build("build", folder, "--torch", "2.11")

    assert ran.code == 0
    assert read_requires_dist(ran.path) == ["torch>=2"]
    assert "torch" not in ran.wheel
