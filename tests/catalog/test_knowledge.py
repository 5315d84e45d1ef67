"""What the rules rely on the catalog to know: GPUs, drivers, NVIDIA's packages, and the systems' own libraries."""

import importlib

import pytest

from cuwheel.catalog import gpus, libraries, platforms, releases
from cuwheel.catalog.tables import load_table
from cuwheel.errors import InputError
from tests.support.kit import sh


@pytest.mark.quick
@pytest.mark.parametrize(
    ("image", "runs_on", "fails_on"),
    [
        (("sass", 80, ""), [80, 86, 89], [75, 87, 90]),
        (("sass", 87, ""), [87], [86, 89]),
        (("sass", 90, "a"), [90], [100]),
        (("sass", 100, "f"), [100, 103], [110, 120]),
        (("ptx", 80, ""), [80, 87, 120], [75]),
        (("ptx", 100, "a"), [100], [103]),
        (("ptx", 120, "f"), [120, 121], [100]),
    ],
)
def test_which_code_runs_where(image, runs_on, fails_on):
    accepting = [sm for sm in (*runs_on, *fails_on) if gpus.gpu(sm).accepts(*image)]

    assert accepting == runs_on


@pytest.mark.quick
@pytest.mark.parametrize("text", ["8.0", "80", "sm_80", "SM80", "8.0+PTX", "compute_80", "80-real"])
def test_spellings_of_an_architecture(text):
    assert gpus.parse(text).sm == 80


@pytest.mark.quick
@pytest.mark.parametrize(
    ("parse", "text"),
    [(gpus.parse, "8"), (gpus.parse, "hopper"), (releases.parse_driver, "12.7"), (releases.parse_driver, "new")],
)
def test_what_is_no_architecture_or_driver(parse, text):
    with pytest.raises(InputError, match=text):
        parse(text)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("package", "version", "cuda_release"),
    [
        ("nvidia-cufft-cu12", "11.2.1.3", "12.4"),
        ("nvidia-cufft", "12.0.0.61", "13.0"),
        ("nvidia-cusparse", "12.7.9.17", "13.2"),
        ("nvidia-nvjitlink", "14.1.5", "14.1"),
        ("nvidia-nccl-cu12", "2.21.5", ""),
    ],
)
def test_the_release_of_a_package(package, version, cuda_release):
    assert releases.release_of(package, version) == cuda_release


def list_public_symbols(name):
    """Return the symbols that this machine's library of a name defines, without their versions."""
    path = sh("gcc", f"-print-file-name={name}").strip()
    symbols = set()
    for line in sh("nm", "-D", "--defined-only", path).splitlines():
        _, kind, versioned_symbol = line.split()
        is_name_of_a_version = kind == "A"
        if not is_name_of_a_version and "PRIVATE" not in versioned_symbol:
            symbols.add(versioned_symbol.partition("@")[0])
    return symbols


@pytest.mark.quick
@pytest.mark.parametrize("name", ["libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libatomic.so.1"])
def test_the_catalog_knows_what_the_system_defines(name):
    symbols = list_public_symbols(name)
    foreign_symbols = {"_ZN2at6TensorC1Ev", "cublasCreate_v2"}

    unknown = platforms.not_from_system(symbols, [name])

    assert len(unknown) <= len(symbols) // 12  # a newer system has a few more
    assert platforms.not_from_system(foreign_symbols, [name]) == foreign_symbols


def test_the_catalog_agrees_with_delvewheel_and_with_python(wine):
    known_to_delvewheel = importlib.import_module("delvewheel._dll_list").ignore_names_x64
    system_dlls = {name if "." in name else f"{name}.dll" for name in load_table("windows")["system"]}
    python_dlls = [path.name for path in wine.interpreter.parent.glob("python*.dll")]

    assert system_dlls - known_to_delvewheel == set()
    assert len(python_dlls) == 2
    assert all(map(platforms.is_system, python_dlls))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("file_name", "library_name", "majors"),
    [
        ("cudart64_110.dll", "cudart", {11}),
        ("CUBLASLT64_13.DLL", "cublasLt", {13}),
        ("cufft64_11.dll", "cufft", {12}),
        ("nvJitLink_120_0.dll", "nvJitLink", {12}),
        ("nvrtc64_120_0.alt.dll", "nvrtc", {12}),
        ("nvrtc-builtins64_135.dll", "nvrtc-builtins", {13}),
        ("cupti64_2025.2.1.dll", "cupti", set()),
        ("cudnn_ops64_9.dll", "cudnn_ops", set()),
        ("cusparseLt.dll", "cusparseLt", set()),
        (f"cudart64_12-{'0a' * 16}.dll", "cudart", {12}),
    ],
)
def test_nvidias_dlls_are_known_by_name(file_name, library_name, majors):
    library = libraries.identify(file_name)

    assert library.name == library_name
    assert library.majors == majors


@pytest.mark.quick
def test_a_dll_that_only_resembles_one_of_nvidias_is_unknown():
    assert libraries.identify("cublas.dll") is None
