"""What `wrap` decides and writes for Windows, and what `check` makes of it."""

import shutil

import pytest

from tests.patch.test_binaries_windows import imported, signed
from tests.support import dlls
from tests.support.kit import member, unpack, uv_install
from tests.support.standin_dlls import EXPORT, caller, file_name, linking, pip_install, pip_path, standin
from tests.support.standins import ENTRY
from tests.support.wine import MODULES
from tests.wrap.test_wrap import headers

CORE = "import ctypes, demo\ncore = ctypes.CDLL(demo._core.__file__)\n"
ON_WINDOWS = ("--python-platform", "x86_64-pc-windows-msvc")


@pytest.fixture
def wrap(offline):
    return lambda path, *flags, folder="out": offline("wrap", path, "-o", folder, *flags)


def using(folder, imports, requires=(), **options):
    return dlls.package(folder, dlls.extension(imports), requires, **options)


def test_the_verdict_is_that_of_linux(wrap, tmp_path):
    built = using(tmp_path, {"CUSPARSE64_11.DLL": ["cusparseScsrsv2_solve"]})
    ran = wrap(built, "--majors", "11,12")
    (finding,) = ran.findings("abi-mismatch")
    assert (ran.code, finding["library"], (tmp_path / "out").exists()) == (1, "cusparse64_11.dll", False)
    assert "cusparseScsrsv2_solve was removed in CUDA 12" in finding["message"]


def test_a_library_that_is_imported_by_ordinal_or_forwarded_to_stays_required(wrap, tmp_path):
    requires = ["nvidia-cufft-cu12", "nvidia-curand-cu12", "nvidia-cublas-cu12"]
    files = {"demo/on.dll": dlls.dll("on.dll", defines=["f=curand64_10.curandGetVersion"])}
    built = using(tmp_path, linking("cublas", "curand") | {"cufft64_11.dll": ["#3"]}, requires, files=files)
    assert "imported by its ordinal" in wrap(built, "--majors", "12,13").findings("abi-mismatch")[0]["message"]
    ran = wrap(built)
    assert [name for name in ran.wheel["binaries"][0]["needs"] if "64_" in name] == ["cufft64_11.dll"]
    assert [line for line in headers(ran.path, "Requires-Dist") if "extra" not in line] == requires[:2]


def test_what_the_wheel_ships_and_an_odd_nvrtc_stay_linked(wrap, tmp_path):
    imports = {"cufft64_11.dll": ["cufftCreate"], "nvrtc64_111_0.dll": ["nvrtcVersion"]}
    built = using(tmp_path, imports, files={"demo/CUFFT64_11.dll": standin("cufft", 12)})
    assert wrap(built).step("wrap")["status"] == "skipped"


def test_requirements_become_extras_unless_they_are_for_linux_or_python_loads_them(wrap, tmp_path):
    requires = ['nvidia-cublas-cu12>=12.4; sys_platform == "linux"', "nvidia-cufft-cu12", "nvidia-cuda-nvrtc-cu12"]
    init = "import ctypes\nctypes.CDLL('nvrtc64_120_0.dll')\nfrom . import _core\n"
    path = wrap(using(tmp_path, linking("cublas", "cufft", "nvrtc"), requires, init=init), "--majors", "12").path
    floors = {"cublas": "12.0.1.189", "cufft": "11.0.0.21", "cuda-nvrtc": "12.0.76"}
    extra = [f'nvidia-{name}-cu12>={floor}; extra == "cu12"' for name, floor in floors.items()]
    assert sorted(headers(path, "Requires-Dist")) == sorted([requires[0], requires[2], *extra])


def test_wrapping_is_reproducible_and_twice_changes_nothing(wrap, tmp_path):
    built = using(tmp_path, linking("cublas"))
    first, second = (wrap(built, folder=folder).path for folder in ("one", "two"))
    assert first.read_bytes() == second.read_bytes() == wrap(first, folder="three").path.read_bytes()


def test_a_signed_binary_and_another_machine_are_refused(wrap, tmp_path):
    built = dlls.package(tmp_path, signed(dlls.extension(linking("cublas"))))
    arm = dlls.package(tmp_path, dlls.extension(linking("cublas"), machine="aarch64"), tag="py3-none-win_arm64")
    for wheel, said in {built: "give --drop-signature", arm: "on Windows wrap handles only x86_64"}.items():
        ran = wrap(wheel)
        assert (ran.code, said in ran.err, (tmp_path / "out").exists()) == (2, True, False)
    assert "drop the signature" in [edit["change"] for edit in wrap(built, "--drop-signature").wheel["edits"]]


def test_cudart_becomes_an_unchanged_private_copy(cuwheel, wine, tmp_path):
    """Another cudart of that name is loaded, and a DLL in another folder has a delay import of it."""
    code = (
        f"int cudaRuntimeGetVersion(int *); {EXPORT} int version(void) {{ int v = 0;"
        f" cudaRuntimeGetVersion(&v); return v; }}"
    )
    binary = dlls.extension(uses={"cudart64_12.dll": ["cudaRuntimeGetVersion"]}, code=code)
    files = {"demo/lib/late.dll": dlls.dll("late.dll", delays={"cudart64_12.dll": ["cudaGetLastError"]})}
    ran = cuwheel("wrap", dlls.package(tmp_path, binary, ["nvidia-cuda-runtime-cu12"], files=files), "-o", "out")
    site, version = unpack(tmp_path / "site", ran.path), ran.wheel["wrapping"][0]["cudart"].split()[1]
    (other := tmp_path / "cudart64_12.dll").write_bytes(dlls.dll(other.name, defines=["cudaRuntimeGetVersion"]))
    late = f"ctypes.CDLL({wine.path(site / 'demo/lib/late.dll')!r}).entry() > 0"
    code = f"import ctypes; ctypes.CDLL({wine.path(other)!r})\n{CORE}print(core.version() // 1000, {late}){MODULES}"
    lines = wine.python(code, site).stdout.splitlines()
    (copy,) = site.glob("demo/cudart64_12-*.dll")
    assert (lines[0], [line for line in lines if "cudart64" in line]) == (
        "12 True",
        [wine.path(other), wine.path(copy)],
    )
    real = uv_install(tmp_path / "real", f"nvidia-cuda-runtime-cu12=={version}", *ON_WINDOWS)
    assert copy.read_bytes() == (real / "nvidia/cuda_runtime/bin/cudart64_12.dll").read_bytes()
    assert b"NVIDIA" in member(ran.path, f"demo-1.0.dist-info/licenses/NVIDIA-cudart-{version}.txt")
    assert (headers(ran.path, "Requires-Dist"), cuwheel("check", ran.path).found) == (
        ['nvidia-cuda-runtime-cu12; extra == "cu12"'],
        [],
    )
    ran = cuwheel("wrap", using(tmp_path / "odd", {"cudart64_12.dll": ["cudaOfTheFuture"]}), "-o", "out")
    assert (ran.code, f"imports cudaOfTheFuture, which cudart {version} lacks" in ran.err) == (1, True)


def publish_cublas(links, major, version, **options):
    files = {pip_path(name, major): standin(name, major, **options) for name in ("cublasLt", "cublas")}
    dlls.wheel(links, "nvidia-cublas" + "-cu12" * (major == 12), version, files)


def test_check_understands_a_wrapped_wheel_and_patch_mends_its_bounds(wrap, offline, links, tmp_path):
    files = {"demo/lib/more.dll": dlls.dll("more.dll", imports=linking("cublas"))}
    path = wrap(using(tmp_path, linking("cublas"), files=files), "--majors", "12,13").path
    publish_cublas(links, 12, "12.8.4.1")
    publish_cublas(links, 13, "13.1.0.3")
    ran = offline("check", path)
    assert (ran.wheel["findings"], ran.wheel["requires"]["majors"]) == ([], [12, 13])
    publish_cublas(links, 13, "13.0.0.19", entry=False)
    found = offline("check", path).findings("loose-bound")
    assert {one["message"].partition(",")[0] for one in found} == {"[cu13] With nvidia-cublas 13.0.0.19"}
    patched = offline("patch", path, "-o", "patched").path
    assert 'nvidia-cublas<14,>=13.1.0.3; extra == "cu13"' in headers(patched, "Requires-Dist")


def test_check_knows_that_the_wrapper_loads_nvrtcs_builtins(wrap, offline, links, tmp_path):
    """NVRTC opens them with no flags, so would not find them in its own folder."""
    code = (
        f'void *LoadLibraryA(char *); {EXPORT} void *open(void) {{ return LoadLibraryA("nvrtc-builtins64_126.dll"); }}'
    )
    nvrtc = dlls.dll("nvrtc64_120_0.dll", defines=[ENTRY["nvrtc"]], uses={"KERNEL32.dll": ["LoadLibraryA"]}, code=code)
    files = {pip_path("nvrtc", 12): nvrtc, "nvidia/cuda_nvrtc/bin/nvrtc-builtins64_126.dll": dlls.dll("builtins.dll")}
    path = wrap(using(tmp_path, linking("nvrtc")), "--majors", "12", "--default-major", "12").path
    dlls.wheel(links, "nvidia-cuda-nvrtc-cu12", "12.6.85", files)
    assert offline("check", path).found == []
    del files["nvidia/cuda_nvrtc/bin/nvrtc-builtins64_126.dll"]
    dlls.wheel(links, "nvidia-cuda-nvrtc-cu12", "12.6.85", files)
    assert offline("check", path).found == ["error[missing-sublibrary]"]


@pytest.mark.slow
def test_cuwheel_wraps_on_windows_too(wine, tmp_path):
    ran = wine.cuwheel("wrap", using(tmp_path, linking("cublas")), "-o", tmp_path / "out")
    assert ran.code == 0, ran.err
    pip_install(site := unpack(tmp_path / "site", ran.path), "cublas", 13)
    assert wine.python(f"{CORE}print(core.entry())", site).stdout == "1301\n"


@pytest.mark.slow
@pytest.mark.parametrize("major", [11, 12, 13])
def test_each_real_library_is_known_by_its_name_and_version(wrap, wine, tmp_path, major):
    names = [name for name in ENTRY if major > 11 or name != "nvJitLink"]
    binary = dlls.extension(uses=linking(*names), code=caller(*names))
    site = unpack(tmp_path / "site", wrap(dlls.package(tmp_path, binary)).path)
    suffix = f"-cu{major}" * (major < 13)
    packages = (f"nvidia-{name}{suffix}" for name in ("cusolver", "cusparse", "cufft", "curand", "cuda-nvrtc"))
    real = uv_install(tmp_path / "real", *packages, *ON_WINDOWS)
    bind = f"print(ctypes.CDLL({next(site.glob('demo/cuwheel_*')).name!r}).cuwheel_bind_all())"
    compiles = (
        f"\nnvrtc, program = ctypes.CDLL({file_name('nvrtc', major)!r}), ctypes.c_void_p()\n"
        "nvrtc.nvrtcCreateProgram(ctypes.byref(program), b'__global__ void k() {}', b'k.cu', 0, None, None)\n"
        "print(nvrtc.nvrtcCompileProgram(program, 0, None))"
    )
    done = wine.python(CORE + bind + compiles + MODULES, site, real, CUWHEEL_TRACE=1)
    mapped = {path for path in done.stdout.splitlines() if "\\real\\" in path}
    builtins = wine.path(next(real.rglob("nvrtc-builtins*")))
    expected = {builtins, *(wine.path(real / pip_path(name, major)) for name in names)}
    shutil.rmtree(real)
    assert (done.stdout.split()[:2], mapped) == (["0", "0"], expected), done.stderr


@pytest.mark.slow
def test_bitsandbytes_loads_with_no_cublas_and_reaches_real_cublas_12_and_13(cuwheel, wine, tmp_path):
    """`get_context` calls cublasCreate, which fails with no GPU. A call that needs none shows that it is cuBLAS's."""
    ran = cuwheel("wrap", "bitsandbytes==0.50.2", "--platform", "win_amd64", "--majors", "12,13", "-o", "out")
    dll = unpack(tmp_path / "site", ran.path) / "bitsandbytes/libbitsandbytes_cuda128.dll"
    (wrapper,) = {name for name in imported(dll) if name.startswith("cuwheel_")}
    assert [name for name in imported(dll) if "cublas" in name.lower()] == []
    code = (
        f"import ctypes; ctypes.CDLL({wine.path(dll)!r}).get_context(); wrapper = ctypes.CDLL({wrapper!r})\n"
        "layout, big = ctypes.c_void_p(), ctypes.c_int64\n"
        "print(wrapper.cublasLtMatrixLayoutCreate(ctypes.byref(layout), 0, big(3), big(5), big(7)))\n"
        "for name in ('cublasLt64_12.dll', 'cublasLt64_13.dll'):\n"
        "    if ctypes.windll.kernel32.GetModuleHandleW(name):\n"
        "        ask, value = ctypes.CDLL(name).cublasLtMatrixLayoutGetAttribute, big()\n"
        "        print([ask(layout, n, ctypes.byref(value), big(8), None) or value.value for n in (2, 3, 4)])"
    )
    done = wine.python(code + MODULES, tmp_path)
    assert (done.stdout.split()[0], "cublas" in done.stdout, "pip install" in done.stderr) == ("1", False, True)
    for major, pin in {12: "-cu12==12.9.2.10", 13: "==13.11.0.59"}.items():
        real = uv_install(tmp_path / str(major), f"nvidia-cublas{pin}", "--no-deps", *ON_WINDOWS)
        done = wine.python(code + MODULES, real)
        lines, files = done.stdout.splitlines(), [real / pip_path(name, major) for name in ("cublasLt", "cublas")]
        assert lines[:2] == ["0", "[3, 5, 7]"], done.stderr
        assert [line for line in lines if "64_" in line and "cublas" in line] == list(map(wine.path, files))
