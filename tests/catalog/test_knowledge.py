"""Test the catalog, cuwheel's tables of GPUs, drivers, NVIDIA's packages and the operating systems' own libraries.

A GPU is given by its compute capability, such as 80 for sm_80. A CUDA major is 12 for CUDA 12.4.

From the shared fixtures and helpers:
- `run_checked` runs a program and returns its output. `wine.interpreter` is a real Windows python.exe.
"""

import importlib

import pytest

from cuwheel.catalog import gpus, libraries, platforms, releases
from cuwheel.catalog.tables import load_table
from cuwheel.errors import InputError
from tests.support.kit import run_checked


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("image", "runs_on", "fails_on"),
    [
        (("sass", 80, ""), [80, 86, 89], [75, 87, 90]),
        (("sass", 87, ""), [87], [86, 89]),
        (("sass", 90, "a"), [90], [100]),
        (("sass", 100, "f"), [100, 103, 107], [101, 110, 120]),
        (("sass", 101, ""), [101], [103, 110]),
        (("ptx", 80, ""), [80, 87, 120], [75]),
        (("ptx", 100, "a"), [100], [103]),
        (("ptx", 120, "f"), [120, 121], [100]),
    ],
)
def test_a_gpu_accepts_only_compatible_code(image, runs_on, fails_on):
    """An image is GPU code for one target: its kind, its compute capability and its suffix.

    `sass` is machine code, and `ptx` is compiled by the driver. The suffix `a` means that architecture alone, and `f`
    means its family. sm_87, Jetson Orin, shares no machine code with the other sm_8x GPUs.
    """
    accepting = [sm for sm in (*runs_on, *fails_on) if gpus.gpu(sm).accepts(*image)]

    assert accepting == runs_on


@pytest.mark.quick
@pytest.mark.parametrize("text", ["8.0", "80", "sm_80", "SM80", "8.0+PTX", "compute_80", "80-real"])
def test_every_spelling_of_an_architecture_is_parsed(text):
    assert gpus.parse(text).sm == 80


@pytest.mark.quick
@pytest.mark.parametrize(
    ("parse", "text"),
    [(gpus.parse, "8"), (gpus.parse, "hopper"), (releases.parse_driver, "12.7"), (releases.parse_driver, "new")],
)
def test_an_invalid_architecture_or_driver_is_refused(parse, text):
    with pytest.raises(InputError, match=text):
        parse(text)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("package", "version", "cuda_release"),
    [
        ("nvidia-cufft-cu12", "11.2.1.3", "12.4"),  # a library's version need not resemble CUDA's
        ("nvidia-cufft", "12.0.0.61", "13.0"),
        ("nvidia-cusparse", "12.7.9.17", "13.2"),
        ("nvidia-nvjitlink", "14.1.5", "14.1"),  # unknown to the catalog, but nvJitLink is numbered like CUDA
        ("nvidia-nccl-cu12", "2.21.5", ""),  # NCCL is not part of a CUDA release
    ],
)
def test_a_package_version_is_mapped_to_its_cuda_release(package, version, cuda_release):
    assert releases.release_of(package, version) == cuda_release


def list_public_symbols(name):
    """Return the symbols that the system library with this file name defines, without their versions."""
    path = run_checked("gcc", f"-print-file-name={name}").strip()
    symbols = set()
    for line in run_checked("nm", "-D", "--defined-only", path).splitlines():
        _, kind, versioned_symbol = line.split()
        is_name_of_a_version = kind == "A"
        if not is_name_of_a_version and "PRIVATE" not in versioned_symbol:
            symbols.add(versioned_symbol.partition("@")[0])
    return symbols


@pytest.mark.quick
@pytest.mark.parametrize("name", ["libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libatomic.so.1"])
def test_the_catalog_knows_the_symbols_of_the_system_libraries(name):
    symbols = list_public_symbols(name)
    foreign_symbols = {"_ZN2at6TensorC1Ev", "cublasCreate_v2"}

    unknown = platforms.not_from_system(symbols, [name])

    # This system may be newer than the catalog, so up to a twelfth of its symbols may be unknown.
    assert len(unknown) <= len(symbols) // 12
    assert platforms.not_from_system(foreign_symbols, [name]) == foreign_symbols


def test_the_windows_system_dlls_agree_with_delvewheel_and_include_pythons(wine):
    known_to_delvewheel = importlib.import_module("delvewheel._dll_list").ignore_names_x64
    system_dlls = {name if "." in name else f"{name}.dll" for name in load_table("windows")["system"]}
    python_dlls = [path.name for path in wine.interpreter.parent.glob("python*.dll")]

    assert system_dlls - known_to_delvewheel == set()
    assert len(python_dlls) == 2  # python3.dll and python3XY.dll
    assert all(map(platforms.is_system, python_dlls))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("file_name", "library_name", "majors"),
    [
        ("cudart64_110.dll", "cudart", {11}),
        ("CUBLASLT64_13.DLL", "cublasLt", {13}),
        ("cufft64_11.dll", "cufft", {12}),
        ("nvJitLink_120_0.dll", "nvJitLink", {12}),
        ("nvrtc64_120_0.alt.dll", "nvrtc", {12}),  # NVIDIA's alternative build of NVRTC
        ("nvrtc-builtins64_135.dll", "nvrtc-builtins", {13}),
        ("cupti64_2025.2.1.dll", "cupti", set()),
        ("cudnn_ops64_9.dll", "cudnn_ops", set()),
        ("cusparseLt.dll", "cusparseLt", set()),
        (f"cudart64_12-{'0a' * 16}.dll", "cudart", {12}),  # with the hash that delvewheel appends
    ],
)
def test_nvidias_dlls_are_known_by_name(file_name, library_name, majors):
    """`majors` are the CUDA majors that have a DLL of this name. The set is empty if the name does not tell."""
    library = libraries.identify(file_name)

    assert library.name == library_name
    assert library.majors == majors


@pytest.mark.quick
def test_a_dll_that_only_resembles_one_of_nvidias_is_unknown():
    assert libraries.identify("cublas.dll") is None
