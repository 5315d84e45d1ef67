"""Test `cuwheel check`, and the fixes of `cuwheel patch`, on published Linux wheels whose faults are known.

The first run downloads about 15 GB. In a report, `sass` lists a binary's GPU machine code, and `ptx` its intermediate
code, whose version is `ptx_isa`. `--no-lowest` skips trying the oldest versions of the dependencies.

A rule is a kind of fault. A library is "shadowable" if an older copy on LD_LIBRARY_PATH is loaded in its place, and
"unreachable" if it is installed where the loader does not look. A "loose bound" allows too old a dependency.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- A run has an exit `code` and a `json` report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `run_python` runs code in a new process, with the given folders as its site-packages.
- `PRINT_LOADED_LIBRARIES` is Python code that prints the path of each loaded library.
- `read_dynamic_entries` returns an ELF file's NEEDED, RPATH and RUNPATH entries, as readelf reads them.
- The `cuobjdump` helpers list a file's GPU code, with NVIDIA's tool or with cuwheel's reader.
- `read_member` returns the bytes of one file in a wheel. `conda_program` installs a program from conda-forge.
"""

import os
import shutil
import sys
import zipfile

import pytest

from cuwheel import config
from cuwheel.deps.locate import locate_wheels
from cuwheel.deps.store import WheelStore
from tests.support import cuobjdump
from tests.support.kit import (
    PRINT_LOADED_LIBRARIES,
    read_dynamic_entries,
    read_member,
    run_checked,
    run_python,
    uv_install,
)
from tests.support.tools import conda_program

pytestmark = pytest.mark.slow
FOR_PYTHON_3_11 = ("--python-version", "3.11")
SYSTEM_LIBRARIES = ("libanl.so.1", "libresolv.so.2", "libutil.so.1", "libz.so.1", "libnsl.so.1", "libmvec.so.1")


@pytest.fixture
def check(cuwheel, tmp_path):
    """Return a function that checks a wheel with `pins` as constraints, and expects a verdict: exit code 0 or 1."""

    def run(requirement, *flags, pins=()):
        (tmp_path / "pins.txt").write_text("\n".join(pins))
        ran = cuwheel("check", requirement, "--constraint", "pins.txt", *FOR_PYTHON_3_11, *flags)
        assert ran.code in (0, 1), ran.err + ran.step("check")["reason"]
        return ran

    return run


@pytest.fixture
def install(tmp_path):
    """Yield a function that installs requirements into a new folder, and returns the folder. Clean up afterwards."""
    if sys.version_info[:2] != (3, 11):
        pytest.skip("these wheels are tested with Python 3.11")

    def run(folder_name, *requirements):
        return uv_install(tmp_path / folder_name, *requirements)

    yield run
    shutil.rmtree(tmp_path)


def errors_of(ran):
    """Return a check's errors, as `error[rule]`."""
    return [found for found in ran.found if found.startswith("error")]


def libraries_of(findings):
    """Return the libraries that some findings are about."""
    return {finding["library"] for finding in findings}


def fetch(requirement):
    """Download a wheel into the cache, and return its path."""
    store = WheelStore(config.load({}).package_source_options)
    return locate_wheels([requirement], store, python_version="3.11")[0].path


def test_torch_2_5_1_breaks_with_an_old_nvjitlink_on_the_path_and_patch_fixes_it(check, cuwheel, install):
    ran = check("torch==2.5.1")

    (finding,) = ran.findings("shadowable-library")
    assert ran.code == 1
    assert errors_of(ran) == ["error[shadowable-library]"]
    assert finding["library"] == "libnvJitLink.so.12"
    extension_findings = [unsafe for unsafe in ran.findings("unsafe-rpath") if unsafe["binary"].startswith("torch/_C.")]
    assert any("11 outside site-packages" in unsafe["message"] for unsafe in extension_findings)

    old_cuda = install("old", "nvidia-nvjitlink-cu12==12.1.105") / "nvidia/nvjitlink/lib"
    before = run_python("import torch", install("before", ran.path), LD_LIBRARY_PATH=old_cuda)

    assert "__nvJitLinkComplete_12_4" in before.stderr

    patched = cuwheel("patch", ran.path, "-o", "out", *FOR_PYTHON_3_11)

    assert patched.code == 0
    assert check(patched.path).findings("shadowable-library") == []
    assert patched.path.stat().st_size < 1.01 * ran.path.stat().st_size

    site = install("after", patched.path)
    after = run_python(
        "import torch; print(torch.ones(3).sum())" + PRINT_LOADED_LIBRARIES, site, LD_LIBRARY_PATH=old_cuda
    )
    ldd = run_checked("ldd", site / "torch/lib/libtorch_cuda.so", env=os.environ | {"LD_LIBRARY_PATH": str(old_cuda)})

    assert after.stdout.startswith("tensor(3.)"), after.stderr
    assert f"{site}/nvidia/nvjitlink/lib/libnvJitLink.so.12" in after.stdout
    cuda_lines = [line for line in ldd.splitlines() if line.split()[0].startswith(("libcu", "libnv", "libnccl"))]
    assert len(cuda_lines) >= 10
    assert all(f"=> {site}/" in line for line in cuda_lines)
    tags = read_dynamic_entries(next(site.glob("torch/_C.*.so")))
    assert tags["RPATH"] + tags["RUNPATH"] == ["$ORIGIN:$ORIGIN/lib"]


def test_torch_2_14_1_preloads_the_right_copy(check):
    assert errors_of(check("torch==2.14.1", "--no-lowest")) == []


def test_astra_2_3_1_has_no_search_path_and_patch_fixes_it(check, cuwheel, install):
    ran = check("astra-toolbox==2.3.1")

    assert errors_of(ran) == ["error[unreachable-library]"]
    assert libraries_of(ran.findings("unreachable-library")) == {"libcudart.so.12", "libcufft.so.11"}
    assert "libcudart.so.12" in run_python("import astra", install("before", ran.path)).stderr

    site = install("after", cuwheel("patch", ran.path, "-o", "out").path)

    assert f"{site}/nvidia/cufft/lib/libcufft.so.11" in run_python("import astra" + PRINT_LOADED_LIBRARIES, site).stdout


def test_astra_2_5_0_is_healthy(check):
    ran = check("astra-toolbox==2.5.0")

    assert errors_of(ran) == []
    library = next(binary for binary in ran.wheel["binaries"] if binary["path"] == "astra/libastra.so.0")
    assert library["sass"] == [f"sm_{sm}" for sm in (50, 60, 70, 80, 90, 100, 120)]
    assert library["ptx"] == ["compute_120"]
    assert library["ptx_isa"] == ["8.8"]
    requires = ran.wheel["requires"]
    assert requires["built_with"] == "12.9"
    assert requires["cuda"] == "12.0"
    assert requires["runs_on_older_minor"] is True  # an older CUDA 12 than it was built with will do


@pytest.mark.parametrize("pins", [(), ("nvidia-cublas-cu12<=12.9.1.4",)])
def test_faiss_preloads_its_libraries_and_has_no_code_for_sm_90(check, pins):
    assert errors_of(check("faiss-gpu-cu12==1.14.1.post1", pins=pins)) == []
    assert errors_of(check("faiss-gpu-cu12==1.14.1.post1", "--arch", "sm_90", pins=pins)) == ["error[missing-arch]"]


def test_cupy_is_healthy_though_its_python_code_finds_its_libraries(check):
    """CuPy loads them with NVIDIA's package cuda-pathfinder. Its extra `ctk` installs the CUDA toolkit's packages."""
    ran = check("cupy-cuda12x[ctk]==14.3.0")

    assert errors_of(ran) == []
    assert libraries_of(ran.findings("missing-library")) == {"libnccl.so.2", "libcutensor.so.2", "libcutensorMg.so.2"}


def test_torchvision_is_healthy_because_torch_comes_first(check):
    ran = check("torchvision==0.20.1")

    assert errors_of(ran) == []
    assert [finding["binary"] for finding in ran.findings("unsafe-rpath")] == ["torchvision/_C.so"]


def test_cusparse_allows_too_old_an_nvjitlink_and_patch_bounds_it(check, cuwheel):
    ran = check("nvidia-cusparse-cu12==12.3.1.170")
    patched = cuwheel("patch", ran.path, "-o", "out")

    assert "nvidia-nvjitlink-cu12>=12.4.99" in ran.findings("loose-bound")[0]["fix"]
    metadata = read_member(patched.path, "nvidia_cusparse_cu12-12.3.1.170.dist-info/METADATA")
    assert b"Requires-Dist: nvidia-nvjitlink-cu12>=12.4.99\n" in metadata


@pytest.mark.parametrize(("version", "expected"), [("13.0.48", ["error[missing-sublibrary]"]), ("13.5.79", [])])
def test_only_the_older_nvrtc_cannot_find_its_builtins(check, version, expected):
    """The builtins are libnvrtc-builtins.so, a "sublibrary": NVRTC opens it by name at run time."""
    assert check(f"nvidia-cuda-nvrtc=={version}").found == expected


def test_bitsandbytes_needs_a_torch_for_cuda_12(check):
    assert errors_of(check("bitsandbytes==0.45.5", pins=["torch<=2.14.1"])) == ["error[mixed-cuda-majors]"]
    assert errors_of(check("bitsandbytes==0.45.5", pins=["torch==2.5.1"])) == []


def test_bitsandbytes_for_arm_lacks_jetson_orin(check):
    for_jetson_orin = ("--platform", "manylinux_2_28_aarch64", "--arch", "sm_87")

    ran = check("bitsandbytes==0.46.1", *for_jetson_orin, pins=["torch==2.5.1"])

    assert [finding["severity"] for finding in ran.findings("missing-arch")] == ["error"]
    assert not any("sm_87" in binary["sass"] for binary in ran.wheel["binaries"])
    # Its only PTX is that of its relocatable code, and is for later GPUs.
    assert {target for binary in ran.wheel["binaries"] for target in binary["ptx"]} == {"compute_90", "compute_120"}


@pytest.mark.parametrize(
    "flags",
    [
        ["--set-rpath", "$ORIGIN"],
        ["--set-runpath", "$ORIGIN/" + "long" * 500],
        ["--set-rpath", ""],
        [f"--add-needed={name}" for name in SYSTEM_LIBRARIES],
        ["--replace-needed", "libcusparse.so.12", "libcusparse-under-a-longer-name.so.12"],
        ["--remove-needed", "libcublasLt.so.12"],
    ],
    ids=lambda flags: flags[0],
)
def test_each_edit_on_bitsandbytes_survives_strip(cuwheel, install, tmp_path, flags):
    site = install(
        "site",
        "nvidia-cublas-cu12==12.4.5.8",
        "nvidia-cusparse-cu12==12.3.1.170",
        "nvidia-cuda-runtime-cu12==12.4.127",
        "nvidia-nvjitlink-cu12==12.4.127",
    )
    (site / "nvidia/cusparse/lib/libcusparse-under-a-longer-name.so.12").symlink_to("libcusparse.so.12")
    library_path = ":".join(map(str, site.glob("nvidia/*/lib")))
    original = read_member(fetch("bitsandbytes==0.45.5"), "bitsandbytes/libbitsandbytes_cuda124.so")
    (tmp_path / "lib.so").write_bytes(original)
    load_edited = f"import ctypes; ctypes.CDLL('{tmp_path}/out/lib.so').get_context"

    ran = cuwheel("patch", "lib.so", "-o", "out", *flags)

    assert ran.wheel["edits"]
    for stage in ("as edited", "stripped"):
        done = run_python(load_edited, LD_LIBRARY_PATH=library_path)
        assert done.returncode == 0, f"{stage}: {done.stderr}"
        run_checked("strip", ran.path)


@pytest.mark.parametrize(
    "requirement",
    [
        "astra-toolbox==2.5.0",
        "faiss-gpu-cu12==1.14.1.post1",
        "torchvision==0.20.1",
        "bitsandbytes==0.45.5",
        "cupy-cuda12x==14.3.0",
    ],
)
def test_cuwheel_finds_the_same_gpu_code_as_cuobjdump(tmp_path, requirement):
    program = conda_program("cuda-cuobjdump=12.9", "cuobjdump")  # CUDA 13's cannot read some code of CUDA 12.1
    path = tmp_path / "binary"
    binaries_with_device_code = []

    with zipfile.ZipFile(fetch(requirement)) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if not content.startswith(b"\x7fELF"):
                continue
            path.write_bytes(content)
            images = cuobjdump.list_with_cuwheel(path)
            assert images == cuobjdump.list_with_cuobjdump(path, program), name
            if any(images):
                binaries_with_device_code.append(name)

    assert binaries_with_device_code
