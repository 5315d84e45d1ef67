"""Building against torch, with stand-ins for its wheels and a loopback copy of its index. The slow tests use torch."""

import os
import sys
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from cuwheel.build import torch_abi
from cuwheel.build.torch_abi import Interface
from cuwheel.catalog import torch
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchFinder
from tests.support import torches
from tests.support.indexes import index_of
from tests.support.kit import ROOT, extension, library, member, package, python, sh, wheel
from tests.support.projects import recording, seen

IMPORT = "import torch\nfrom . import _core\n"


@pytest.fixture(autouse=True)
def published(links, tmp_path):
    """PyPI's builds are in `links`, and those of PyTorch's index in the folder that is returned."""
    torches.publish_dependencies(links)
    for version, cuda in {"2.9.0": "12.8", "2.9.1": "12.8", "2.11.0": "13.0", "2.12.0": "13.0"}.items():
        torches.publish(links, version, cuda)
    torches.publish(links, "2.11.0+cpu", None)
    for label, cuda in {"cu126": "12.6", "cu130": "13.0", "cpu": None}.items():
        torches.publish(tmp_path / "whl" / label / "torch", f"2.9.1+{label}", cuda, cxx11_abi=False)
    return tmp_path / "whl"


@pytest.fixture
def extension_project(tmp_path):
    def make(version, declares=(), stable=False, **options):
        folder = recording(tmp_path / "demo", **options)
        package(folder, torches.extension_of(version, stable), declares, init=IMPORT)
        return folder

    return make


@pytest.fixture
def online(cuwheel, offline_build, links, published, serve, tmp_path):
    """Run it with both indexes on loopback."""
    indexes = ["--index-url", f"http://{serve(index_of(links))}/simple"]
    indexes += ["--torch-index-url", f"http://{serve(torches.index_handler(published))}/"]
    return lambda *arguments: cuwheel(*arguments, *indexes, "--cache-dir", tmp_path / "cache")


def requirements(path):
    text = member(path, f"{'-'.join(path.name.split('-')[:2])}.dist-info/METADATA").decode()
    return [line.partition(" ")[2] for line in text.splitlines() if line.startswith("Requires-Dist")]


def test_the_wheel_is_built_checked_and_installed_with_one_torch(offline_build, extension_project, links):
    folder = extension_project("2.11", declares=["torch>=2.0"], requires=["torch==2.12.0"])
    ran = offline_build("ship", folder, "--torch", "2.11", "--label", "cu{cuda_nodot}torch{torch}abi{cxx11_abi}")
    assert (ran.code, ran.found) == (0, []), ran.out + ran.err
    assert (seen(folder)["packages"]["torch"], ran.wheel["dependencies"]["torch"]) == ("2.11.0", "2.11.0")
    assert (seen(folder)["env"]["FORCE_CUDA"], seen(folder)["env"]["TORCH_CUDA_ARCH_LIST"][:7]) == ("1", "7.5;8.0")
    assert ran.path.name.startswith("demo-1.0+cu130torch2.11abitrue-")
    assert ran.wheel["torch"] == {
        "version": "2.11.0",
        "cuda": "13.0",
        "cxx11_abi": True,
        "stable_abi": False,
        "requirement": "torch==2.11.*",
        "index": None,
    }
    assert requirements(ran.path) == ["torch==2.11.*"]
    sh(sys.executable, "-m", "pip", "install", "--no-index", "--find-links", links, "--target", "site", ran.path)
    assert python("import demo", Path("site").absolute()).returncode == 0


def test_an_undeclared_import_of_torch_gets_the_newest_that_the_project_allows(offline_build, extension_project):
    declared = "[project]\nname = 'demo'\nversion = '1.0'\ndependencies = ['torch<2.12']"
    folder = extension_project("2.11", settings=declared, files={"setup.py": "from torch.utils import cpp_extension"})
    ran = offline_build("build", folder)
    assert (ran.code, ran.step("torch")["reason"]) == (0, "torch 2.11.0 for CUDA 13.0"), ran.err
    assert requirements(ran.path) == ["torch==2.11.*"]


def test_a_guarded_import_brings_no_torch_and_its_use_is_then_a_warning(offline_build, extension_project):
    folder = extension_project("2.11", files={"setup.py": "try:\n    import torch\nexcept ImportError:\n    pass"})
    ran = offline_build("build", folder)
    assert (ran.code, ran.found, "torch" in seen(folder)["packages"]) == (0, ["warning[unknown-torch]"], False)


def test_the_stable_abi_gets_a_floor(offline_build, extension_project):
    ran = offline_build("build", extension_project("2.11", stable=True), "--torch", "2.11.0")
    assert (ran.wheel["torch"]["stable_abi"], requirements(ran.path)) == (True, ["torch>=2.11"])


@pytest.mark.parametrize(
    ("interface", "declared", "wanted"),
    [
        (Interface.CXX, ["torch>=2.10.0", "numpy"], ["torch==2.11.*", "numpy"]),
        (Interface.CXX, ["Torch==2.11.1"], ["Torch==2.11.*,==2.11.1"]),
        (Interface.CXX, ["torch<2.8"], ["torch==2.11.*"]),
        (Interface.CXX, ['torch; extra == "a"'], ['torch==2.11.*; extra == "a"', "torch==2.11.*"]),
        (Interface.STABLE, ["torch>=2.4,<3,!=2.12.0"], ["torch!=2.12.0,<3,>=2.11"]),
    ],
)
def test_the_authors_stricter_limits_stay(interface, declared, wanted):
    assert torch_abi.with_requirement(declared, interface, "2.11.1") == wanted


@pytest.mark.parametrize(
    ("symbol", "is_torchs"),
    [
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", True),
        ("_ZTIN3c105ErrorE", True),
        ("_Z16THPVariable_WrapRKN2at10TensorBaseE", True),
        ("?torchCheckFail@detail@c10@@YAXPEBD0I0@Z", True),
        ("aoti_torch_get_data_ptr", False),
        ("_ZNSt6vectorIiSaIiEE2atEm", False),
        ("_ZN5other5torchEv", False),
    ],
)
def test_torchs_cxx_symbols_are_told_from_others(symbol, is_torchs):
    assert torch.is_cxx_symbol(symbol) == is_torchs


def test_another_cuda_comes_from_pytorchs_index_for_every_step(online, extension_project):
    folder = extension_project("2.9")
    ran = online("ship", folder, "--torch", "2.9", "--cuda", "13", "--build-environment", "ABI={cxx11_abi}")
    assert (ran.code, ran.json["toolkit"]["version"][:4]) == (0, "13.0"), ran.out + ran.err
    assert (seen(folder)["packages"]["torch"], seen(folder)["env"]["ABI"]) == ("2.9.1+cu130", "FALSE")
    assert (ran.wheel["dependencies"]["torch"], ran.wheel["torch"]["index"][-6:]) == ("2.9.1+cu130", "/cu130")
    assert online("check", ran.path).wheel["dependencies"]["torch"] == "2.9.1"
    assert online("check", ran.path, "--torch", "2.9", "--cuda", "13.0").wheel["dependencies"]["torch"] == "2.9.1+cu130"
    torches.publish(Path("whl/cu126/torch"), "2.9.2+cu126", "12.6").write_bytes(b"")
    assert online("smoke", ran.path, "--torch", "2.9.1", "--cuda", "12.6").step("smoke")["status"] == "passed"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (
            ["--torch", "2.9", "--cuda", "12.4"],
            "It has builds for CUDA 12.6, 12.8, 13.0. CUDA 12.4 has builds of torch 2.5",
        ),
        (["--torch", "2.10"], "it has 2.9, 2.11, 2.12"),
        (["--torch", "2.11", "--majors", "12"], "--majors leaves that out"),
    ],
)
def test_a_pair_that_does_not_exist_is_refused_at_once(online, extension_project, flags, said):
    ran = online("ship", extension_project("2.9"), *flags)
    assert (ran.code, said in ran.err, "toolkit" in ran.json) == (2, True, False), ran.err


def test_without_pytorchs_index_the_table_says_what_exists(offline_build, extension_project):
    flags = (extension_project("2.9"), "--torch", "2.9", "--torch-index-url", "http://127.0.0.1:1")
    ran = offline_build("build", *flags, "--cuda", "12.4")
    assert (ran.code, "It has builds for CUDA 12.6, 12.8, 13.0." in ran.err) == (2, True)
    ran = offline_build("build", *flags, "--cuda", "12.6")
    assert (ran.code, "--torch-index-url, or take the package index's build with --cuda 12.8" in ran.err) == (3, True)


def test_a_mirror_with_no_torch_is_not_taken_for_proof(offline_build, extension_project, no_mirror):
    ran = offline_build("build", extension_project("2.11"), "--torch", "2.11", "--cuda", "12.8")
    assert (ran.code, f"{no_mirror} has no build of torch 2.11 at all" in ran.err) == (3, True)


def test_which_build_is_chosen(offline, links, published, tmp_path):
    store = WheelStore(
        Settings(no_index=True, find_links=(str(links),), cache_dir=str(tmp_path / "cache")).index_options
    )

    def chosen(how, allowed, *cuda, platform=""):
        build = getattr(TorchFinder(store, str(published), ["3.12"], platform), how)(SpecifierSet(allowed), *cuda)
        return build.version, build.cuda

    assert chosen("for_cuda", "", "") == ("2.12.0", "13.0")
    assert chosen("for_cuda", "==2.9.*", "") == chosen("for_cuda", "==2.9.*", "12") == ("2.9.1", "12.8")
    assert chosen("for_cuda", "==2.9.*", "12.6.3") == ("2.9.1+cu126", "12.6")
    assert chosen("for_cuda_major", "", "12.6") == ("2.9.1", "12.8")
    assert chosen("for_cpu", "==2.11.*") == ("2.11.0+cpu", "")
    assert chosen("for_cpu", "==2.9.*") == ("2.9.1+cpu", "")
    torches.publish(links, "2.9.1", None, tag="py3-none-win_amd64")
    torches.publish(published / "cu128/torch", "2.9.1+cu128", "12.8", tag="py3-none-win_amd64")
    assert chosen("for_cuda", "", "", platform="win_amd64") == ("2.9.1+cu128", "12.8")


def test_torchs_libraries_are_never_vendored(offline_build, tmp_path, monkeypatch):
    helper = library("libhelper.so.1", defines=("help",))
    (system := tmp_path / "libtorch").mkdir()
    (system / "libc10.so").write_bytes(torches.c10("2.11"))
    (system / "libhelper.so.1").write_bytes(helper)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system))
    path = package(tmp_path, extension(torches.cxx_symbol("2.11"), "help", links=[torches.c10("2.11"), helper]))
    ran = offline_build("repair", path, "--torch", "2.11")
    assert (ran.code, [one["path"] for one in ran.wheel["binaries"]]) == (0, ["demo/_core.abi3.so"]), ran.out
    assert requirements(ran.path) == ["torch==2.11.*"]


def test_patch_leaves_torchs_own_libraries_alone_and_tries_no_older_torch(online, links, tmp_path):
    """The extension is imported before torch, so all of torch's libraries are loaded through it."""
    path = package(tmp_path, torches.extension_of("2.12"), ["torch"])
    ran = online("patch", path)
    (binary,) = ran.wheel["binaries"]
    assert (ran.code, binary["search_path"], requirements(ran.path)) == (0, [torches.TO_TORCH], ["torch"])
    assert "libcudnn.so.9" not in binary["needs"]
    assert len(os.listdir(tmp_path / "cache/facts-1")) == 3  # of the wheel, and of the newest torch and cuDNN
    assert online("check", ran.path, "--no-lowest").found == []
    assert online("check", ran.path).found == ["error[loose-bound]"]


def test_without_isolation_the_pythons_own_torch_must_be_the_one(offline_build, extension_project, links):
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    sh(sys.executable, "-m", "pip", "--python", "env", "install", "--no-index", "-f", links, "torch==2.12.0")
    flags = (extension_project("2.12"), "--python", "env/bin/python", "--no-build-isolation")
    ran = offline_build("build", *flags, "--torch", "2.11")
    assert (ran.code, "which is 2.12.0, and --torch is 2.11" in ran.err) == (2, True)
    assert requirements(offline_build("build", *flags, "--torch", "latest").path) == ["torch==2.12.*"]


def test_before_build_may_not_replace_the_chosen_torch(offline_build, extension_project):
    command = 'cd "$VIRTUAL_ENV"/lib/*/site-packages; mv torch-2.11.0.dist-info torch-2.12.0.dist-info'
    ran = offline_build("build", extension_project("2.11"), "--torch", "2.11", "--before-build", command)
    assert (ran.code, "replaced torch 2.11.0 by 2.12.0" in ran.err) == (2, True)


def test_a_wheel_that_does_not_link_torch_keeps_its_requirements(offline_build, tmp_path):
    wheel(folder := recording(tmp_path / "demo"), "demo", requires=["torch>=2"])
    ran = offline_build("build", folder, "--torch", "2.11")
    assert (ran.code, requirements(ran.path), "torch" in ran.wheel) == (0, ["torch>=2"], False)


@pytest.mark.slow
def test_the_example_ships_and_pip_brings_a_torch_that_imports_it(cuwheel, tmp_path):
    ran = cuwheel("ship", ROOT / "examples/rmsnorm")
    assert (ran.code, ran.found, requirements(ran.path)[:2]) == (0, [], ["numpy", "torch==2.11.*"]), ran.out
    sh(sys.executable, "-m", "venv", "env")
    sh("env/bin/python", "-m", "pip", "install", "--no-compile", ran.path)
    assert python("import rmsnorm", interpreter="env/bin/python").returncode == 0
