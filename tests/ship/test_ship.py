"""The whole pipeline on examples/gemm, with NVIDIA's real compiler and cuBLAS."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from cuwheel.build import environment, project
from cuwheel.build.architectures import Architectures
from cuwheel.build.host_compiler import HostCompiler
from cuwheel.storage.cache import default_root
from tests.support.kit import MAPS, ROOT, dynamic, member, python, sh, unpack, uv_install
from tests.support.projects import plain_gemm

GEMM = ROOT / "examples/gemm"


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """Shipped as the README says, beside a decoy CUDA that breaks whatever uses it."""
    folder = tmp_path_factory.mktemp("ship with spaces")
    decoy = folder / "cuda"
    for name in (
        "bin/nvcc",
        "bin/ptxas",
        "include/cuda_runtime.h",
        "include/cublas_v2.h",
        "lib64/libcudart.so",
        "lib64/libcublas.so.13",
    ):
        (decoy / name).parent.mkdir(parents=True, exist_ok=True)
        (decoy / name).write_text("#!/bin/false\n#error the machine's CUDA was used\n")
        (decoy / name).chmod(0o755)
    env = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), str(decoy)) | {
        "CUDACXX": f"{decoy}/bin/nvcc",
        "CPATH": f"{decoy}/include",
    }
    env |= {
        "PATH": f"{decoy}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{decoy}/lib64",
        "LIBRARY_PATH": f"{decoy}/lib64",
    }
    return json.loads(
        sh(
            sys.executable,
            ROOT / "scripts/run.py",
            "ship",
            GEMM,
            "-o",
            folder / "out",
            "--format",
            "json",
            env=os.environ | env,
        )
    )


@pytest.fixture(scope="module")
def site(shipped, tmp_path_factory):
    """The wheel and NumPy, without cuBLAS."""
    folder = unpack(tmp_path_factory.mktemp("site"), shipped["wheels"][0]["path"])
    return uv_install(folder, "numpy")


def test_every_step_is_reported(shipped):
    statuses = {step["name"]: step["status"] for step in shipped["steps"]}
    on_gpu = {statuses.pop(name) for name in ("runner", "kernels", "libraries", "gpu-test")}
    anywhere = ("toolkit", "build", "wrap", "patch", "check", "smoke", "majors", "old-cuda", "lowest", "prediction")
    assert statuses == dict.fromkeys(anywhere, "passed")
    assert on_gpu == {"passed" if Path("/dev/nvidiactl").exists() else "skipped"}
    assert (shipped["toolkit"]["version"][:5], shipped["toolkit"]["source"], shipped["wheels"][0]["findings"]) == (
        "12.8.",
        "conda",
        [],
    )


def test_cublas_came_from_its_wheel(shipped):
    mapped = {
        one["name"]: one["package"] for one in shipped["wheels"][0]["libraries"] if one["name"].startswith("libcublas")
    }
    assert mapped == {
        "libcublas.so.12": "nvidia-cublas-cu12",
        "libcublasLt.so.12": "nvidia-cublas-cu12",
        "libcublas.so.13": "nvidia-cublas",
        "libcublasLt.so.13": "nvidia-cublas",
    }


def test_the_example_shows_the_headline(shipped):
    (wheel,) = shipped["wheels"]
    assert wheel["path"].endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    assert wheel["requires"]["majors"] == [12, 13]
    assert wheel["binaries"][0]["sass"] == ["sm_50", "sm_60", "sm_70", "sm_80", "sm_90", "sm_100", "sm_120"]
    assert os.listdir(Path(wheel["path"]).parent) == [Path(wheel["path"]).name]


def test_each_extra_has_a_lower_bound(shipped):
    text = member(shipped["wheels"][0]["path"], "gemm-0.1.0.dist-info/METADATA").decode()
    assert [line for line in text.splitlines() if "nvidia" in line] == [
        'Requires-Dist: nvidia-cublas-cu12>=12.8.3.14; extra == "cu12"',
        'Requires-Dist: nvidia-cublas<14,>=13; extra == "cu13"',
    ]


def test_the_extension_links_no_cuda_and_keeps_no_build_path(shipped, site):
    core = site / "gemm/_core.abi3.so"
    assert [
        line
        for line in sh("ldd", core).splitlines()
        if any(word in line.split()[0] for word in ("cuda", "cublas", "libnv"))
    ] == []
    assert dynamic(core)["RUNPATH"] + dynamic(core)["RPATH"] == ["$ORIGIN/../gemm.libs"]
    assert shipped["toolkit"]["root"].encode() not in core.read_bytes()
    assert "manylinux" in shipped["wheels"][0]["path"]


def test_it_imports_with_no_cuda_installed(site):
    mapped = python("import gemm" + MAPS, site)
    assert (
        mapped.returncode,
        [path for path in mapped.stdout.split() if "libcublas" in path or "libcudart" in path],
    ) == (0, [])


def test_the_wrapper_reaches_real_cublas(site, toolkit):
    lines = python("import gemm; print(gemm.cublas_version()[0])" + MAPS, site, CUDA_HOME=toolkit).stdout.splitlines()
    assert (lines[0], str(toolkit / "lib/libcublas.so.13") in lines) == ("13", True)


def test_the_toolkit_can_be_moved_and_links_the_driver(toolkit, tmp_path):
    moved = shutil.copytree(
        toolkit,
        tmp_path / "moved",
        symlinks=True,
        copy_function=os.link if toolkit.stat().st_dev == tmp_path.stat().st_dev else shutil.copy2,
    )
    (tmp_path / "main.cu").write_text(
        "#include <cuda.h>\n#include <cub/cub.cuh>\nint main() { CUdeviceptr p; return cuInit(0) + cuMemAlloc(&p, 1); }"
    )
    trace = sh(moved / "bin/nvcc", "main.cu", "-lcuda", "-Xlinker=--trace", "-arch=sm_90")
    assert [line for line in trace.splitlines() if "libcuda" in line and str(moved) not in line] == []
    assert "libcuda.so.1" in dynamic(tmp_path / "a.out")["NEEDED"]


def test_a_cached_toolkit_needs_no_index(cuwheel, toolkit):
    ran = cuwheel("toolkit", "install", "13.0", "--components", "cuBLAS", "--no-index")
    assert (ran.json["toolkit"]["root"], ran.json["toolkit"]["components"]["nvcc"][:5]) == (str(toolkit), "13.0.")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["13.99"], "there is no CUDA 13.99"), (["13.0", "--components", "cublass"], "did you mean cublas?")],
)
def test_a_toolkit_that_does_not_exist(cuwheel, arguments, said):
    ran = cuwheel("toolkit", "install", *arguments)
    assert (ran.code, said in ran.err) == (2, True)


def test_a_failed_build_shows_the_compilers_error(cuwheel, tmp_path):
    broken = plain_gemm(tmp_path / "broken")
    (broken / "src/module.cpp").write_text("int x = undeclared_name;")
    ran = cuwheel("ship", broken, "--arch", "90")
    assert (ran.code, ran.err.count("cuwheel: error:"), "undeclared_name" in ran.err) == (1, 1, True)
    assert [step["status"] for step in ran.json["steps"]] == ["passed", "failed", *["skipped"] * 11]
    assert not (tmp_path / "wheelhouse").exists()


def test_components_come_from_the_sources():
    assert project.required_components(GEMM) == ["cublas"]


def test_only_cuda_folders_leave_the_search_paths(tmp_path):
    for folder in ("cuda-12/lib64", "conda/lib"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "libcudart.so.12").touch()
    env = environment.for_cuda(
        tmp_path,
        tmp_path,
        Architectures(()),
        HostCompiler(""),
        {"LIBRARY_PATH": f"{tmp_path}/cuda-12/lib64:{tmp_path}/conda/lib"},
    )
    assert env["LIBRARY_PATH"] == f"{tmp_path}/lib64:{tmp_path}/lib64/stubs:{tmp_path}/conda/lib"


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_pip_installs_a_cuwheel_that_ships(shipped, tmp_path, origin):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".git", ".*_cache", ".venv", "wheelhouse")
    )
    if origin == "git":
        sh("git", "init", "-q", cwd=source)
        sh("git", "add", ".", cwd=source)
        sh("git", "-c", "user.name=tests", "-c", "user.email=tests@localhost", "commit", "-qm", "all", cwd=source)
        requirement = f"git+{source.as_uri()}"
    else:
        sh(
            find_uv_bin(),
            "build",
            "--python",
            sys.executable,
            "--cache-dir",
            default_root() / "uv",
            "-o",
            "dist",
            source,
        )  # by way of the sdist
        (requirement,) = tmp_path.glob("dist/*.whl")
    sh(sys.executable, "-m", "venv", "--without-pip", "env")
    sh(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env/bin/python",
        "install",
        "--no-compile",
        requirement,
        env=(env := {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}),
    )
    shutil.rmtree(source)
    done = subprocess.run(
        ["env/bin/cuwheel", "ship", plain_gemm("gemm"), "--arch", "90"],
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / done.stdout.splitlines()[-1]).is_file()
    shutil.rmtree("env")
