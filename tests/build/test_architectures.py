"""How the chosen GPU architectures reach a build: as variables, and through the shim that rewrites nvcc's arguments.

The shim is a script that a build calls in the place of nvcc. Its mode says which calls get the chosen architectures:
NATIVE covers calls that ask for the build machine's GPU, DEFAULT also calls that name no architecture, and FORCE all.
`sm_90` is machine code, and `compute_90` or `+PTX` is PTX, the code that a driver can compile for newer GPUs.

From the shared fixtures and helpers:
- `toolkit` is the root folder of a real CUDA 13.0 with cuBLAS.
"""

import pytest

from cuwheel.build import nvcc_shim
from cuwheel.build.architectures import Architectures
from cuwheel.build.nvcc_shim import ArchOverrideMode
from cuwheel.results import Toolkit

FOR_SM_90 = "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90"


def test_architectures_are_spelt_for_each_kind_of_build(toolkit):
    installed = Toolkit("13.0", str(toolkit), "pypi", components={})  # the versions of its parts do not matter here

    architectures = Architectures.of(["9.0a", "sm_80", "8.0+PTX", "86"], installed)

    assert architectures.variables == {"CUDAARCHS": "80;86-real;90a", "TORCH_CUDA_ARCH_LIST": "8.0+PTX;8.6;9.0a+PTX"}
    assert architectures.nvcc_flags[3:] == [f"-gencode=arch=compute_{sm},code=compute_{sm}" for sm in ("80", "90a")]


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("mode", "arguments", "rewritten"),
    [
        (ArchOverrideMode.NATIVE, "-c a.cu", "-c a.cu"),
        (ArchOverrideMode.NATIVE, "-arch native -c a.cu", f"-c a.cu {FOR_SM_90}"),
        (ArchOverrideMode.DEFAULT, "-c a.cu", f"-c a.cu {FOR_SM_90}"),
        (ArchOverrideMode.DEFAULT, "-arch=sm_80 a.cu", "-arch=sm_80 a.cu"),
        (ArchOverrideMode.DEFAULT, "-ptx a.cu", "-ptx a.cu"),  # -ptx takes only one architecture, so the call stays
        (ArchOverrideMode.DEFAULT, "-ptx -arch=native a.cu", "-ptx a.cu -arch=sm_90"),
        # FORCE replaces the call's architectures, however they are spelt.
        (
            ArchOverrideMode.FORCE,
            "--generate-code=arch=compute_80,code=[sm_80] -arch sm_75 -code sm_75 a.cu",
            f"a.cu {FOR_SM_90}",
        ),
        # This -arch is for the host compiler.
        (ArchOverrideMode.FORCE, "-Xcompiler -arch=x a.cu", f"-Xcompiler -arch=x a.cu {FOR_SM_90}"),
        # Code for link-time optimisation stays of that kind.
        (
            ArchOverrideMode.FORCE,
            "-gencode arch=compute_80,code=lto_80 a.cu",
            "a.cu -gencode=arch=compute_90,code=lto_90",
        ),
    ],
)
def test_the_shim_changes_only_architectures(mode, arguments, rewritten):
    assert nvcc_shim.rewrite_arguments(arguments.split(), mode, ["90"]) == rewritten.split()
