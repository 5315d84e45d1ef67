"""Test what `cuwheel wrap` decides and writes for a Windows wheel, and how `cuwheel check` treats the result.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. The CUDA runtime, cudart, is instead
copied into the wheel. The wrapper's `cuwheel_bind_all` opens every library at once, and returns 0 if nothing is
missing.

From the shared fixtures and helpers:
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. The report's `wrapping` has an
  entry for each wrapper.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `dlls.compile_dll` builds a DLL. Each function in its `defines`, by default `entry`, returns 1 plus the sum of the
  functions in its `imports` and `delays` (delay imports). `#7` is an import by ordinal.
- `compile_standin(name, major)` builds a tiny copy of one of NVIDIA's libraries. Its one working function returns the
  CUDA major times 100; `entry=False` leaves that function out.
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_DLLS` is Python code that prints the path of each loaded DLL.
- `entry_imports` gives the imports of the named libraries of CUDA 12. `write_where_pip_would` writes a stand-in where
  pip would.
- `hard_requirements_of` lists the requirements that belong to no extra.
- `uses` names the imports that a DLL's `code` calls. `caller_source` is C code that calls each named library's one
  working function, whose name is in `ENTRY_FUNCTIONS`.
- `offline` runs any command with only the wheels in the folder `links`, and `cuwheel` with the real package index.
"""

import shutil

import pytest

from tests.support import dlls
from tests.support.kit import read_member, unzip_wheels, uv_install
from tests.support.pe_files import imported_dlls, with_fake_signature
from tests.support.standin_dlls import (
    DLLEXPORT_PREFIX,
    caller_source,
    compile_standin,
    entry_imports,
    file_name,
    pip_path,
    write_where_pip_would,
)
from tests.support.standins import ENTRY_FUNCTIONS, libraries_of
from tests.support.wine import PRINT_LOADED_DLLS
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, cublas_package, hard_requirements_of, requirements_of

UV_FOR_WINDOWS = ("--python-platform", "x86_64-pc-windows-msvc")
ASKS_CUDART_VERSION = f"""
int cudaRuntimeGetVersion(int *);
{DLLEXPORT_PREFIX} int runtime_version(void) {{ int version = 0; cudaRuntimeGetVersion(&version); return version; }}
"""


def wheel_importing(folder, imports, requires=(), **options):
    """Build a Windows wheel whose extension module imports these functions, given by DLL."""
    return dlls.write_windows_wheel(folder, dlls.compile_pyd(imports), requires, **options)


def publish_cublas(links, major, version, **options):
    """Put a release of NVIDIA's cuBLAS package for Windows, made of stand-ins, into a folder of wheels."""
    files = {pip_path(name, major): compile_standin(name, major, **options) for name in ("cublasLt", "cublas")}
    dlls.wheel(links, cublas_package(major), version, files)


def test_a_major_that_lacks_an_imported_function_is_refused_as_on_linux(run_wrap, tmp_path):
    # The DLL is CUDA 11's cuSPARSE, spelt in capitals.
    built = wheel_importing(tmp_path, {"CUSPARSE64_11.DLL": ["cusparseScsrsv2_solve"]})

    ran = run_wrap(built, "--majors", "11,12")

    (finding,) = ran.findings("abi-mismatch")
    assert ran.code == 1
    assert finding["library"] == "cusparse64_11.dll"
    assert "cusparseScsrsv2_solve was removed in CUDA 12" in finding["message"]
    assert not (tmp_path / "out").exists()


def test_a_library_that_is_imported_by_ordinal_or_forwarded_to_stays_required(run_wrap, tmp_path):
    # cuFFT is imported by ordinal, and on.dll forwards to cuRAND. Only cuBLAS can be wrapped fully.
    imports = entry_imports("cublas", "curand") | {"cufft64_11.dll": ["#3"]}
    forwarder = dlls.compile_dll("on.dll", defines=["f=curand64_10.curandGetVersion"])
    requires = ["nvidia-cufft-cu12", "nvidia-curand-cu12", "nvidia-cublas-cu12"]
    built = wheel_importing(tmp_path, imports, requires, files={"demo/on.dll": forwarder})

    refused = run_wrap(built, "--majors", "12,13")
    wrapped = run_wrap(built)

    assert "imported by its ordinal" in refused.findings("abi-mismatch")[0]["message"]
    assert [name for name in wrapped.wheel["binaries"][0]["needs"] if "64_" in name] == ["cufft64_11.dll"]
    assert hard_requirements_of(wrapped.path) == ["nvidia-cufft-cu12", "nvidia-curand-cu12"]


def test_a_bundled_library_and_an_nvrtc_named_for_a_minor_release_are_not_wrapped(run_wrap, tmp_path):
    # The wheel has its own cuFFT, and this NVRTC belongs to CUDA 11.1 alone.
    imports = {"cufft64_11.dll": ["cufftCreate"], "nvrtc64_111_0.dll": ["nvrtcVersion"]}
    built = wheel_importing(tmp_path, imports, files={"demo/CUFFT64_11.dll": compile_standin("cufft", 12)})

    assert run_wrap(built).step("wrap")["status"] == "skipped"


def test_requirements_become_extras_unless_they_are_for_linux_or_python_loads_them(run_wrap, tmp_path):
    for_linux = 'nvidia-cublas-cu12>=12.4; sys_platform == "linux"'
    loaded_by_python = "nvidia-cuda-nvrtc-cu12"
    init = "import ctypes\nctypes.CDLL('nvrtc64_120_0.dll')\nfrom . import _core\n"
    requires = [for_linux, "nvidia-cufft-cu12", loaded_by_python]
    built = wheel_importing(tmp_path, entry_imports("cublas", "cufft", "nvrtc"), requires, init=init)

    wrapped = run_wrap(built, "--majors", "12").path

    in_extra = [
        'nvidia-cublas-cu12>=12.0.1.189; extra == "cu12"',
        'nvidia-cufft-cu12>=11.0.0.21; extra == "cu12"',
        'nvidia-cuda-nvrtc-cu12>=12.0.76; extra == "cu12"',
    ]
    assert sorted(requirements_of(wrapped)) == sorted([for_linux, loaded_by_python, *in_extra])


def test_wrapping_is_reproducible_and_wrapping_again_changes_nothing(run_wrap, tmp_path):
    built = wheel_importing(tmp_path, entry_imports("cublas"))

    first = run_wrap(built, folder="one").path
    second = run_wrap(built, folder="two").path
    wrapped_twice = run_wrap(first, folder="three").path

    assert first.read_bytes() == second.read_bytes() == wrapped_twice.read_bytes()


def test_a_signed_binary_is_refused_unless_its_signature_may_be_dropped(run_wrap, tmp_path):
    built = dlls.write_windows_wheel(tmp_path, with_fake_signature(dlls.compile_pyd(entry_imports("cublas"))))

    refused = run_wrap(built)

    assert refused.code == 2
    assert "give --drop-signature" in refused.err
    assert not (tmp_path / "out").exists()

    edits = run_wrap(built, "--drop-signature").wheel["edits"]

    assert "drop the signature" in [edit["change"] for edit in edits]


def test_a_wheel_for_arm_is_refused(run_wrap, tmp_path):
    built = dlls.write_windows_wheel(
        tmp_path, dlls.compile_pyd(entry_imports("cublas"), machine="aarch64"), tag="py3-none-win_arm64"
    )

    ran = run_wrap(built)

    assert ran.code == 2
    assert "on Windows wrap handles only x86_64" in ran.err
    assert not (tmp_path / "out").exists()


def test_cudart_becomes_an_unchanged_private_copy(cuwheel, wine, tmp_path):
    """Another cudart64_12.dll is loaded first, and a DLL in another folder has a delay import of cudart."""
    binary = dlls.compile_pyd(uses={"cudart64_12.dll": ["cudaRuntimeGetVersion"]}, code=ASKS_CUDART_VERSION)
    files = {"demo/lib/late.dll": dlls.compile_dll("late.dll", delays={"cudart64_12.dll": ["cudaGetLastError"]})}
    rival = tmp_path / "cudart64_12.dll"
    rival.write_bytes(dlls.compile_dll(rival.name, defines=["cudaRuntimeGetVersion"]))

    ran = cuwheel(
        "wrap", dlls.write_windows_wheel(tmp_path, binary, ["nvidia-cuda-runtime-cu12"], files=files), "-o", "out"
    )
    site = unzip_wheels(tmp_path / "site", ran.path)
    script = f"""
import ctypes
ctypes.CDLL({wine.path(rival)!r})
{CODE_TO_LOAD_EXTENSION}
print(core.runtime_version() // 1000, ctypes.CDLL({wine.path(site / "demo/lib/late.dll")!r}).entry() > 0)
{PRINT_LOADED_DLLS}"""
    printed, *modules = wine.python(script, site).stdout.splitlines()

    (copy,) = site.glob("demo/cudart64_12-*.dll")
    assert printed == "12 True"  # the major of the private cudart, and that the delay import worked
    assert [path for path in modules if "cudart64" in path] == [wine.path(rival), wine.path(copy)]
    version = ran.wheel["wrapping"][0]["cudart"].split()[1]
    nvidia_site = uv_install(tmp_path / "real", f"nvidia-cuda-runtime-cu12=={version}", *UV_FOR_WINDOWS)
    assert copy.read_bytes() == (nvidia_site / "nvidia/cuda_runtime/bin/cudart64_12.dll").read_bytes()
    assert b"NVIDIA" in read_member(ran.path, f"demo-1.0.dist-info/licenses/NVIDIA-cudart-{version}.txt")
    assert requirements_of(ran.path) == ['nvidia-cuda-runtime-cu12; extra == "cu12"']
    assert cuwheel("check", ran.path).found == []

    refused = cuwheel("wrap", wheel_importing(tmp_path / "odd", {"cudart64_12.dll": ["cudaOfTheFuture"]}), "-o", "out")

    assert refused.code == 1
    assert f"imports cudaOfTheFuture, which cudart {version} lacks" in refused.err


def test_check_understands_a_wrapped_wheel_and_patch_fixes_its_bounds(run_wrap, offline, links, tmp_path):
    files = {"demo/lib/more.dll": dlls.compile_dll("more.dll", imports=entry_imports("cublas"))}
    wrapped = run_wrap(wheel_importing(tmp_path, entry_imports("cublas"), files=files), "--majors", "12,13").path
    publish_cublas(links, 12, "12.8.4.1")
    publish_cublas(links, 13, "13.1.0.3")

    checked = offline("check", wrapped).wheel

    assert checked["findings"] == []
    assert checked["requires"]["majors"] == [12, 13]

    publish_cublas(links, 13, "13.0.0.19", entry=False)  # an older release that lacks the wheel's function
    findings = offline("check", wrapped).findings("loose-bound")
    patched = offline("patch", wrapped, "-o", "patched").path

    assert {finding["message"].partition(",")[0] for finding in findings} == {"[cu13] With nvidia-cublas 13.0.0.19"}
    assert 'nvidia-cublas<14,>=13.1.0.3; extra == "cu13"' in requirements_of(patched)


def test_check_knows_that_the_wrapper_loads_nvrtcs_builtins(run_wrap, offline, links, tmp_path):
    """NVRTC opens its builtins DLL with no flags, so Windows would not look for it in NVRTC's folder."""
    opens_builtins = f"""
        void *LoadLibraryA(char *);
        {DLLEXPORT_PREFIX} void *open(void) {{ return LoadLibraryA("nvrtc-builtins64_126.dll"); }}
    """
    nvrtc = dlls.compile_dll(
        "nvrtc64_120_0.dll",
        defines=[ENTRY_FUNCTIONS["nvrtc"]],
        uses={"KERNEL32.dll": ["LoadLibraryA"]},
        code=opens_builtins,
    )
    nvrtc_alone = {pip_path("nvrtc", 12): nvrtc}
    builtins = {"nvidia/cuda_nvrtc/bin/nvrtc-builtins64_126.dll": dlls.compile_dll("builtins.dll")}
    wrapped = run_wrap(
        wheel_importing(tmp_path, entry_imports("nvrtc")), "--majors", "12", "--default-major", "12"
    ).path

    dlls.wheel(links, "nvidia-cuda-nvrtc-cu12", "12.6.85", nvrtc_alone | builtins)
    assert offline("check", wrapped).found == []

    dlls.wheel(links, "nvidia-cuda-nvrtc-cu12", "12.6.85", nvrtc_alone)
    assert offline("check", wrapped).found == ["error[missing-sublibrary]"]


@pytest.mark.slow
def test_cuwheel_wraps_on_windows_too(wine, tmp_path):
    ran = wine.cuwheel("wrap", wheel_importing(tmp_path, entry_imports("cublas")), "-o", tmp_path / "out")

    assert ran.code == 0, ran.err
    site = unzip_wheels(tmp_path / "site", ran.path)
    write_where_pip_would(site, "cublas", 13)
    # The answer is 1 plus the 1300 of cuBLAS 13.
    assert wine.python(f"{CODE_TO_LOAD_EXTENSION}print(core.entry())", site).stdout == "1301\n"


@pytest.mark.slow
@pytest.mark.parametrize(("major", "package_suffix"), [(11, "-cu11"), (12, "-cu12"), (13, "")])
def test_each_real_library_is_known_by_its_name_and_version(run_wrap, wine, tmp_path, major, package_suffix):
    names = libraries_of(major)
    binary = dlls.compile_pyd(uses=entry_imports(*names), code=caller_source(*names))
    site = unzip_wheels(tmp_path / "site", run_wrap(dlls.write_windows_wheel(tmp_path, binary)).path)
    wrapper = next(site.glob("demo/cuwheel_*"))
    packages = [f"nvidia-{name}{package_suffix}" for name in ("cusolver", "cusparse", "cufft", "curand", "cuda-nvrtc")]
    nvidia_site = uv_install(tmp_path / "real", *packages, *UV_FOR_WINDOWS)
    expected_modules = {wine.path(nvidia_site / pip_path(name, major)) for name in names}
    expected_modules.add(wine.path(next(nvidia_site.rglob("nvrtc-builtins*"))))
    script = f"""{CODE_TO_LOAD_EXTENSION}
print(ctypes.CDLL({wrapper.name!r}).cuwheel_bind_all())
nvrtc = ctypes.CDLL({file_name("nvrtc", major)!r})
program = ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {{}}", b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 0, None))
{PRINT_LOADED_DLLS}"""

    finished = wine.python(script, site, nvidia_site, CUWHEEL_TRACE=1)
    shutil.rmtree(nvidia_site)  # gigabytes

    # Both the binding and the compilation succeeded.
    assert finished.stdout.split()[:2] == ["0", "0"], finished.stderr
    assert {path for path in finished.stdout.splitlines() if "\\real\\" in path} == expected_modules, finished.stderr


@pytest.mark.slow
def test_bitsandbytes_loads_with_no_cublas_and_reaches_real_cublas_12_and_13(cuwheel, wine, tmp_path):
    """`get_context` calls cublasCreate, which fails with no GPU. Another call shows that real cuBLAS is reached."""
    ran = cuwheel("wrap", "bitsandbytes==0.50.2", "--platform", "win_amd64", "--majors", "12,13", "-o", "out")

    dll = unzip_wheels(tmp_path / "site", ran.path) / "bitsandbytes/libbitsandbytes_cuda128.dll"
    (wrapper,) = {name for name in imported_dlls(dll) if name.startswith("cuwheel_")}
    assert [name for name in imported_dlls(dll) if "cublas" in name.lower()] == []

    # A layout is made through the wrapper, and its rows, columns and stride are read back from the library itself.
    script = f"""
import ctypes
from ctypes import byref, c_int64
ctypes.CDLL({wine.path(dll)!r}).get_context()
layout = ctypes.c_void_p()
print(ctypes.CDLL({wrapper!r}).cublasLtMatrixLayoutCreate(byref(layout), 0, c_int64(3), c_int64(5), c_int64(7)))
for name in ("cublasLt64_12.dll", "cublasLt64_13.dll"):
    if ctypes.windll.kernel32.GetModuleHandleW(name):
        get_attribute = ctypes.CDLL(name).cublasLtMatrixLayoutGetAttribute
        value = c_int64()
        print([get_attribute(layout, which, byref(value), c_int64(8), None) or value.value for which in (2, 3, 4)])
{PRINT_LOADED_DLLS}"""
    without_cublas = wine.python(script, tmp_path)

    assert without_cublas.stdout.split()[0] == "1"  # CUBLAS_STATUS_NOT_INITIALIZED
    assert "cublas" not in without_cublas.stdout
    assert "pip install" in without_cublas.stderr

    for major, pin in {12: "nvidia-cublas-cu12==12.9.2.10", 13: "nvidia-cublas==13.11.0.59"}.items():
        nvidia_site = uv_install(tmp_path / str(major), pin, "--no-deps", *UV_FOR_WINDOWS)
        finished = wine.python(script, nvidia_site)

        lines = finished.stdout.splitlines()
        expected_modules = [wine.path(nvidia_site / pip_path(name, major)) for name in ("cublasLt", "cublas")]
        assert lines[:2] == ["0", "[3, 5, 7]"], finished.stderr  # success, and the layout's three numbers
        assert [line for line in lines if "64_" in line and "cublas" in line] == expected_modules
