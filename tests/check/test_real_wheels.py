"""Published wheels with known answers, fetched by name. The first run downloads about 15 GB."""

import os
import shutil
import sys
import zipfile

import pytest

from cuwheel import config
from cuwheel.deps.locate import locate
from cuwheel.deps.store import WheelStore
from tests.support import cuobjdump
from tests.support.kit import MAPS, dynamic, member, python, sh, uv_install
from tests.support.tools import conda_program

pytestmark = pytest.mark.slow
PYTHON = ("--python-version", "3.11")


@pytest.fixture
def check(cuwheel, tmp_path):
    def run(requirement, *flags, pins=()):
        (tmp_path / "pins.txt").write_text("\n".join(pins))
        ran = cuwheel("check", requirement, "--constraint", "pins.txt", *PYTHON, *flags)
        assert ran.code in (0, 1), ran.err + ran.step("check")["reason"]
        return ran

    return run


@pytest.fixture
def install(tmp_path):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("these wheels are tested with Python 3.11")

    def run(name, *requirements):
        return uv_install(tmp_path / name, *requirements)

    yield run
    shutil.rmtree(tmp_path)


def errors(ran):
    return [found for found in ran.found if found.startswith("error")]


def fetched(requirement):
    return locate([requirement], WheelStore(config.load({}).index_options), python_version="3.11")[0].path


def test_torch_2_5_1_is_shadowed_and_patch_cures_it(check, cuwheel, install):
    ran = check("torch==2.5.1")
    (finding,) = ran.findings("shadowable-library")
    assert (ran.code, errors(ran), finding["library"]) == (1, ["error[shadowable-library]"], "libnvJitLink.so.12")
    assert any(
        f["binary"].startswith("torch/_C.") and "11 outside site-packages" in f["message"]
        for f in ran.findings("unsafe-rpath")
    )

    old = install("old", "nvidia-nvjitlink-cu12==12.1.105") / "nvidia/nvjitlink/lib"
    assert "__nvJitLinkComplete_12_4" in python("import torch", install("before", ran.path), LD_LIBRARY_PATH=old).stderr

    patched = cuwheel("patch", ran.path, "-o", "out", *PYTHON)
    assert (patched.code, check(patched.path).findings("shadowable-library")) == (0, [])
    assert patched.path.stat().st_size < 1.01 * ran.path.stat().st_size
    site = install("after", patched.path)
    done = python("import torch; print(torch.ones(3).sum())" + MAPS, site, LD_LIBRARY_PATH=old)
    assert done.stdout.startswith("tensor(3.)"), done.stderr
    assert f"{site}/nvidia/nvjitlink/lib/libnvJitLink.so.12" in done.stdout
    linked = sh("ldd", site / "torch/lib/libtorch_cuda.so", env=os.environ | {"LD_LIBRARY_PATH": str(old)}).splitlines()
    cuda = [line for line in linked if line.split()[0].startswith(("libcu", "libnv", "libnccl"))]
    assert len(cuda) >= 10
    assert all(f"=> {site}/" in line for line in cuda)
    tags = dynamic(next(site.glob("torch/_C.*.so")))
    assert tags["RPATH"] + tags["RUNPATH"] == ["$ORIGIN:$ORIGIN/lib"]


def test_torch_2_14_1_preloads_the_right_copy(check):
    assert errors(check("torch==2.14.1", "--no-lowest")) == []


def test_astra_2_3_1_has_no_path_and_patch_cures_it(check, cuwheel, install):
    ran = check("astra-toolbox==2.3.1")
    assert (errors(ran), {f["library"] for f in ran.findings("unreachable-library")}) == (
        ["error[unreachable-library]"],
        {"libcudart.so.12", "libcufft.so.11"},
    )
    assert "libcudart.so.12" in python("import astra", install("before", ran.path)).stderr
    site = install("after", cuwheel("patch", ran.path, "-o", "out").path)
    assert f"{site}/nvidia/cufft/lib/libcufft.so.11" in python("import astra" + MAPS, site).stdout


def test_astra_2_5_0_is_healthy(check):
    ran = check("astra-toolbox==2.5.0")
    library = next(binary for binary in ran.wheel["binaries"] if binary["path"] == "astra/libastra.so.0")
    assert library["sass"] == [f"sm_{sm}" for sm in (50, 60, 70, 80, 90, 100, 120)]
    assert (errors(ran), library["ptx"], library["ptx_isa"]) == ([], ["compute_120"], ["8.8"])
    assert [ran.wheel["requires"][key] for key in ("built_with", "cuda", "runs_on_older_minor")] == [
        "12.9",
        "12.0",
        True,
    ]


@pytest.mark.parametrize("pins", [(), ("nvidia-cublas-cu12<=12.9.1.4",)])
def test_faiss_is_healthy_by_a_preload_and_lacks_hopper(check, pins):
    assert errors(check("faiss-gpu-cu12==1.14.1.post1", pins=pins)) == []
    assert errors(check("faiss-gpu-cu12==1.14.1.post1", "--arch", "sm_90", pins=pins)) == ["error[missing-arch]"]


def test_cupy_is_healthy_through_pathfinder(check):
    ran = check("cupy-cuda12x[ctk]==14.3.0")
    assert errors(ran) == []
    assert {f["library"] for f in ran.findings("missing-library")} == {
        "libnccl.so.2",
        "libcutensor.so.2",
        "libcutensorMg.so.2",
    }


def test_torchvision_is_healthy_because_torch_comes_first(check):
    ran = check("torchvision==0.20.1")
    assert (errors(ran), [f["binary"] for f in ran.findings("unsafe-rpath")]) == ([], ["torchvision/_C.so"])


def test_cusparse_allows_too_old_an_nvjitlink_and_patch_bounds_it(check, cuwheel):
    ran = check("nvidia-cusparse-cu12==12.3.1.170")
    assert "nvidia-nvjitlink-cu12>=12.4.99" in ran.findings("loose-bound")[0]["fix"]
    metadata = member(
        cuwheel("patch", ran.path, "-o", "out").path, "nvidia_cusparse_cu12-12.3.1.170.dist-info/METADATA"
    )
    assert b"Requires-Dist: nvidia-nvjitlink-cu12>=12.4.99\n" in metadata


@pytest.mark.parametrize(("version", "found"), [("13.0.48", ["error[missing-sublibrary]"]), ("13.5.79", [])])
def test_nvrtc_and_its_builtins(check, version, found):
    assert check(f"nvidia-cuda-nvrtc=={version}").found == found


def test_bitsandbytes_needs_a_torch_for_cuda_12(check):
    assert errors(check("bitsandbytes==0.45.5", pins=["torch<=2.14.1"])) == ["error[mixed-cuda-majors]"]
    assert errors(check("bitsandbytes==0.45.5", pins=["torch==2.5.1"])) == []


def test_bitsandbytes_for_arm_lacks_jetson_orin(check):
    ran = check(
        "bitsandbytes==0.46.1", "--platform", "manylinux_2_28_aarch64", "--arch", "sm_87", pins=["torch==2.5.1"]
    )
    assert [f["severity"] for f in ran.findings("missing-arch")] == ["error"]
    assert not any(binary["ptx"] or "sm_87" in binary["sass"] for binary in ran.wheel["binaries"])


@pytest.mark.parametrize(
    "flags",
    [
        ["--set-rpath", "$ORIGIN"],
        ["--set-runpath", "$ORIGIN/" + "long" * 500],
        ["--set-rpath", ""],
        [
            f"--add-needed=lib{name}"
            for name in ("anl.so.1", "resolv.so.2", "util.so.1", "z.so.1", "nsl.so.1", "mvec.so.1")
        ],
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
    (tmp_path / "lib.so").write_bytes(
        member(fetched("bitsandbytes==0.45.5"), "bitsandbytes/libbitsandbytes_cuda124.so")
    )
    ran = cuwheel("patch", "lib.so", "-o", "out", *flags)
    assert ran.wheel["edits"]
    for _ in ("as edited", "stripped"):
        done = python(
            f"import ctypes; ctypes.CDLL('{tmp_path}/out/lib.so').get_context",
            LD_LIBRARY_PATH=":".join(map(str, site.glob("nvidia/*/lib"))),
        )
        assert done.returncode == 0, done.stderr
        sh("strip", ran.path)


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
def test_device_code_equals_cuobjdumps(tmp_path, requirement):
    with_code, program = 0, conda_program("cuda-cuobjdump=12.9", "cuobjdump")  # 13 gives up on some cubins of 12.1
    with zipfile.ZipFile(fetched(requirement)) as archive:
        for name in archive.namelist():
            if (data := archive.read(name)).startswith(b"\x7fELF"):
                (path := tmp_path / "binary").write_bytes(data)
                images = cuobjdump.parsed(path)
                assert images == cuobjdump.listed(path, program), name
                with_code += any(images)
    assert with_code
