"""What a wrapper does in a real process: its trampolines, its search and its failures."""

import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.storage.cache import default_root
from tests.support.kit import EXTENSION, MAPS, dynamic, extension, library, package, python, sh, unpack, wheel
from tests.support.standins import ENTRY, caller, driver, pip_install, put, standin
from tests.support.tools import unavailable

CORE = "import ctypes, demo\ncore = ctypes.CDLL(demo._core.__file__)\n"
SUM = (
    "double cublasSum(long a, long b, long c, long d, long e, long f, long g, long h, long i, double j, double k,"
    " double l, double m, double n, double o, double p, double q, double r)"
)
SUMMING = f"{SUM} {{ return {' + '.join(f'{3**n} * {name}' for n, name in enumerate('abcdefghijklmnopqr'))}; }}"
SUM_USER = f"{SUM}; double sum(void) {{ return cublasSum({', '.join(map(str, range(1, 19)))}); }}"
TOTAL = float(sum(3**n * (n + 1) for n in range(18)))


@pytest.fixture(scope="module")
def wrapped(wrap_once):
    """Install a wheel whose extension was linked with these libraries of a major, and wrapped."""

    def install(site, *names, major=12):
        binary = extension(links=[standin(name, major) for name in names], code=caller(*names))
        return unpack(site, wrap_once(binary))

    return install


def answers(site, *names, before="", sites=(), **env):
    calls = ", ".join(f"core.use_{name}()" for name in names)
    done = python(f"{before}\n{CORE}print({calls})", site, *sites, **env)
    assert done.returncode == 0, done.stderr
    return [int(word) for word in done.stdout.split()], done.stderr


def test_a_library_is_opened_at_the_first_call_with_every_argument(wrap_once, tmp_path):
    site = unpack(tmp_path, wrap_once(extension(links=[standin("cublas", 13, code=SUMMING)], code=SUM_USER)))
    path = pip_install(site, "cublas", 13, code=SUMMING)
    assert not [name for name in dynamic(site / "demo" / EXTENSION)["NEEDED"] if "cublas" in name]
    assert "libcublas" not in python("import demo" + MAPS, site).stdout
    lines = python(f"{CORE}core.sum.restype = ctypes.c_double; print(core.sum(), core.sum()){MAPS}", site).stdout
    assert (lines.splitlines()[0], str(path) in lines) == (f"{TOTAL} {TOTAL}", True)


def test_aarch64_trampolines_keep_every_argument_under_qemu(cuwheel, tmp_path, monkeypatch):
    """With a real static cudart in the wrapper, and Debian's aarch64 glibc."""
    root = Path("/usr/aarch64-linux-gnu")
    if not shutil.which("qemu-aarch64") or not (root / "lib/ld-linux-aarch64.so.1").exists():
        unavailable("needs Debian's qemu-user and libc6-arm64-cross")
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(default_root() / "zig"))
    zig = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-O1", "-s")
    blas = standin("cublas", 12, code=SUMMING, compiler=zig)
    cudart = library("libcudart.so.12", defines=("cudaRuntimeGetVersion",), version="libcudart.so.12", compiler=zig)
    code = (
        SUM_USER + "int cudaRuntimeGetVersion(int *); int runtime(void) { int v; cudaRuntimeGetVersion(&v); return v; }"
    )
    user = library("libuser.so", links=(blas, cudart), code=code + caller("cublas"), compiler=zig)
    built = wheel(tmp_path, "demo", files={"demo/libuser.so": user}, tag="py3-none-manylinux_2_17_aarch64")
    site = unpack(tmp_path / "site", cuwheel("wrap", built, "-o", "out").path)
    Path("main.c").write_text(
        "#include <stdio.h>\ndouble sum(void); int use_cublas(void), runtime(void);\n"
        'int main(void) { printf("%d %d", use_cublas(), runtime() / 1000); if (use_cublas() > 1)'
        ' printf(" %.1f %.1f", sum(), sum()); }'
    )
    sh(*zig, "main.c", site / "demo/libuser.so", "-Wl,--allow-shlib-undefined", "-o", "main")
    run = ("qemu-aarch64", "-L", root, "-E", f"LD_LIBRARY_PATH={site}/demo", "./main")
    assert sh(*run) == "1 12"
    (site / "nvidia/cublas/lib").mkdir(parents=True)
    (site / "nvidia/cublas/lib/libcublas.so.12").write_bytes(blas)
    (site / "nvidia/cublas/lib/libcublasLt.so.12").write_bytes(standin("cublasLt", 12, compiler=zig))
    assert sh(*run) == f"1200 12 {TOTAL} {TOTAL}"


def test_every_library_is_reached_in_each_major(wrapped, tmp_path):
    for major in (12, 13):
        site = wrapped(tmp_path / str(major), *ENTRY)
        for name in ENTRY:
            pip_install(site, name, major)
        assert answers(site, *ENTRY) == ([major * 100] * len(ENTRY), "")


def test_without_libraries_each_call_fails_with_its_own_status_and_there_is_one_message(wrapped, tmp_path):
    site = wrapped(tmp_path, *ENTRY)
    statuses, said = answers(site, *ENTRY, *ENTRY)
    assert statuses == [1, 1, 11, 6, 1, 1, 7, 203] * 2
    assert said.count("pip install") == 1
    assert "pip install 'nvidia-cublas<14,>=13' " in said
    assert f"{site}/nvidia/cublas/lib/libcublasLt.so.12: not there" in said


def test_functions_that_return_no_status_get_harmless_answers(wrap_once, tmp_path):
    declared = "const char *cublasGetStatusString(int); long cublasGetCudartVersion(void); double cublasDdot(double);"
    blas = library(
        "libcublas.so.12",
        defines=("cublasGetStatusString", "cublasGetCudartVersion", "cublasDdot"),
        version="libcublas.so.12",
    )
    code = (
        f"{declared} const char *text(void) {{ return cublasGetStatusString(1); }}"
        " int rest(void) { return cublasGetCudartVersion() + cublasDdot(5); }"
    )
    site = unpack(tmp_path, wrap_once(extension(links=[blas], code=code)))
    done = python(f"{CORE}core.text.restype = ctypes.c_char_p; print(core.text(), core.rest())", site)
    assert done.stdout == "b'the CUDA library could not be loaded' 0\n"


def test_the_order_of_the_places_goes_before_the_drivers_major(wrapped, tmp_path):
    site = wrapped(tmp_path / "site", "cublas")
    system = driver(tmp_path / "system", 13000)
    files = [
        put(tmp_path / "loaded", "cublas", 11, answer=0),
        pip_install(tmp_path / "other", "cublas", 12, answer=1),
        put(tmp_path / "conda/lib", "cublas", 11, answer=2),
        put(tmp_path / "home/lib64", "cublas", 12, answer=3),
        put(tmp_path / "path/lib", "cublas", 12, answer=4),
        put(system, "cublas", 13, answer=5),
    ]
    env = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": tmp_path / "home", "CUDA_PATH": tmp_path / "path"}
    before = f"import ctypes; ctypes.CDLL('{tmp_path}/loaded/libcublasLt.so.11')"
    for answer, file in enumerate(files):
        assert answers(site, "cublas", before=before, sites=[tmp_path / "other"], LD_LIBRARY_PATH=system, **env) == (
            [answer],
            "",
        )
        file.unlink()
        before = ""


@pytest.mark.parametrize(("cuda", "answer"), [(11080, 1100), (12020, 1200), (13000, 1300), (14000, 1300), (10020, 1)])
def test_the_drivers_major_is_preferred_and_never_exceeded(wrapped, tmp_path, cuda, answer):
    site = wrapped(tmp_path / "site", "cublas")
    for major in (11, 12, 13):
        pip_install(site, "cublas", major)
    got, said = answers(site, "cublas", LD_LIBRARY_PATH=driver(tmp_path / "driver", cuda))
    assert (got, "Upgrade the NVIDIA driver" in said) == ([answer], answer == 1)


def test_a_variable_overrides_the_choice_and_another_traces_it(wrapped, tmp_path):
    site = wrapped(tmp_path / "site", "cublas")
    paths = {major: pip_install(site, "cublas", major) for major in (12, 13)}
    put(tmp_path / "toolkit/lib64", "cublas", 11)
    got, trace = answers(site, "cublas", CUWHEEL_USE=12, CUWHEEL_TRACE=1)
    assert (got, f"cuwheel: {paths[12]}: loaded, version 12.8.4, for CUDA 12\n" in trace) == ([1200], True)
    assert answers(site, "cublas", CUWHEEL_USE=tmp_path / "toolkit") == ([1100], "")
    assert answers(site, "cublas", CUWHEEL_USE=f"12:{tmp_path}/toolkit:{site}") == ([1200], "")
    got, said = answers(site, "cublas", CUWHEEL_USE=14)
    assert (got, "Change or unset CUWHEEL_USE" in said) == ([1], True)


@pytest.mark.parametrize("name", ["curand", "cusparse"])
def test_a_soname_that_two_majors_share_does_not_mislead(wrapped, tmp_path, name):
    site = wrapped(tmp_path / "site", name)
    put(tmp_path / "conda/lib", name, 13)
    put(tmp_path / "home/lib64", name, 12)
    env = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": tmp_path / "home"}
    assert answers(site, name, **env)[0] == [1300]
    assert answers(site, name, LD_LIBRARY_PATH=driver(tmp_path / "driver", 12060), **env)[0] == [1200]


def test_a_future_version_is_refused_unless_it_is_of_the_builds_major(wrapped, tmp_path):
    pip_install(site := wrapped(tmp_path / "site", "curand"), "curand", 13, version="10.5.0")
    got, said = answers(site, "curand")
    assert (got, "version 10.5.0 is not one known to suit as CUDA 13's" in said) == ([203], True)


def test_a_family_stays_in_one_major(wrapped, tmp_path):
    """cuBLAS alone would be 13's, but cuSOLVER, which links it, is there only for 12."""
    site = wrapped(tmp_path / "site", "cublas", "cusolver", "cufft")
    pip_install(site, "cusolver", 12)
    for name in ("cublas", "cufft"):
        pip_install(site, name, 13)
    assert answers(site, "cublas", "cusolver", "cufft") == ([1200, 1200, 1300], "")


def test_an_absent_library_does_not_stop_the_rest_of_its_family(wrapped, tmp_path):
    pip_install(site := wrapped(tmp_path / "site", "cublas", "cusolver"), "cublas", 13)
    assert answers(site, "cusolver", "cublas")[0] == [1, 1300]
    pip_install(site, "cusolver", 12)
    (site / "nvidia/cusolver").rename(site / "later")
    late = f"{CORE}core.use_cublas(); import os; os.rename('{site}/later', '{site}/nvidia/cusolver')"
    got, said = answers(site, "cusolver", before=late)
    assert (got, "related libraries of CUDA 13 are in use" in said) == ([1], True)


def test_a_library_bound_to_another_majors_dependency_is_refused(wrapped, tmp_path):
    """CUDA 13's cuSPARSE is loaded, and has the name that CUDA 12's cuSOLVER asks for."""
    pip_install(site := wrapped(tmp_path / "site", "cusolver"), "cusolver", 12)
    sparse = put(tmp_path / "other", "cusparse", 13, runpath="$ORIGIN")
    got, said = answers(site, "cusolver", before=f"import ctypes; ctypes.CDLL('{sparse}')")
    assert (got, "it is bound to another lib" in said, "cannot open" in said) == ([1], True, False)


def test_cublas_and_cublaslt_come_from_one_folder(wrapped, tmp_path):
    site = wrapped(tmp_path / "site", "cublas", "cublasLt")
    pip_install(site, "cublasLt", 12, answer=7)
    put(tmp_path / "conda/lib", "cublas", 12, answer=8)
    assert answers(site, "cublasLt", "cublas", CONDA_PREFIX=tmp_path / "conda") == ([8, 8], "")


def test_a_library_that_lacks_a_function_is_passed_over_if_another_has_it(wrapped, tmp_path):
    pip_install(site := wrapped(tmp_path / "site", "cufft"), "cufft", 13, entry=False)
    got, said = answers(site, "cufft")
    assert (got, "has no cufftCreate" in said) == ([7], True)
    put(tmp_path / "conda/lib", "cufft", 12)
    assert answers(site, "cufft", CONDA_PREFIX=tmp_path / "conda") == ([1200], "")


def test_calls_are_never_split_between_a_global_copy_and_another(wrap_once, tmp_path):
    """The loader gives the global copy what it has. Its handles would mean nothing to a second copy."""
    newer = "int cufftDestroy(void) { return 0; }"
    code = caller("cufft") + "int cufftDestroy(void); int use_rest(void) { return cufftDestroy(); }"
    site = unpack(tmp_path / "site", wrap_once(extension(links=[standin("cufft", 12, code=newer)], code=code)))
    pip_install(site, "cufft", 13, code=newer)
    before = f"import ctypes; ctypes.CDLL('{put(tmp_path / 'old', 'cufft', 12)}', ctypes.RTLD_GLOBAL)"
    assert answers(site, "cufft", "rest")[0] == [1300, 0]
    assert answers(site, "cufft", "rest", before=before)[0] == [1200, 7]


def test_versioned_nvjitlink_imports_reach_any_release(wrap_once, tmp_path):
    versioned = "int __nvJitLinkCreate_12_2(void) { return 122; }"
    code = "int __nvJitLinkCreate_12_2(void); int use_it(void) { return __nvJitLinkCreate_12_2(); }"
    site = unpack(tmp_path, wrap_once(extension(links=[standin("nvJitLink", 12, code=versioned)], code=code)))
    old = pip_install(site, "nvJitLink", 12)
    old.write_bytes(library("libnvJitLink.so.12", code=versioned, version="libnvJitLink.so.12"))
    assert answers(site, "it") == ([122], "")
    pip_install(site, "nvJitLink", 13)
    assert answers(site, "it") == ([1300], "")


@pytest.mark.parametrize("partner", ["nvrtc", "cusparse"])
def test_an_nvjitlink_older_than_its_partner_is_never_taken(wrapped, tmp_path, partner):
    site = wrapped(tmp_path / "site", "nvJitLink", partner)
    pip_install(site, "nvJitLink", 12, version="12.4.0", answer=124)
    pip_install(site, partner, 12)  # of CUDA 12.6
    got, said = answers(site, "nvJitLink")
    assert (got, "libnvJitLink.so.12 of CUDA 12.4 is older than" in said) == ([6], True)
    put(tmp_path / "conda/lib", "nvJitLink", 12, version="12.8.0", answer=128)
    assert answers(site, "nvJitLink", partner, CONDA_PREFIX=tmp_path / "conda") == ([128, 1200], "")


def test_the_driver_is_opened_at_the_first_call_too(wrap_once, tmp_path):
    code = (
        "int cuInit(int), cuGetErrorString(int, const char **); int use_init(void) { return cuInit(2); }"
        " int use_text(void) { const char *text = 0; cuGetErrorString(3, &text); return text != 0; }"
    )
    stub = library("libcuda.so.1", defines=("cuInit", "cuGetErrorString"))
    site = unpack(tmp_path / "site", wrap_once(extension(links=[stub], code=code)))
    got, said = answers(site, "init", "text", "init")
    assert (got, said.count("the NVIDIA driver could not be loaded")) == ([3, 1, 3], 1)
    assert answers(site, "init", LD_LIBRARY_PATH=driver(tmp_path / "driver", 13000)) == ([42], "")


def test_threads_that_race_to_the_first_calls_agree_on_one_major(wrapped, tmp_path):
    site = wrapped(tmp_path / "site", *ENTRY)
    for name in ENTRY:
        pip_install(site, name, 12)
        pip_install(site, name, 13) if name != "cusolver" else None
    code = (
        f"import threading\nnames = {[name for name in ENTRY if name not in ('cufft', 'curand')] * 4}\n"
        "gate, got = threading.Barrier(len(names)), set()\n"
        "def call(function): gate.wait(); got.add(function())\n"
        "threads = [threading.Thread(target=call, args=[getattr(core, f'use_{name}')]) for name in names]\n"
        "[t.start() for t in threads]; [t.join() for t in threads]; print(got)"
    )
    assert {(done.stdout, done.stderr) for done in (python(CORE + code, site) for _ in range(20))} == {("{1200}\n", "")}


def test_a_constructor_may_call_while_another_thread_searches(wrap_once, tmp_path):
    """The constructor runs under the loader's lock, for which the searching thread waits."""
    blas = standin("cublas", 12)
    starts = "int usleep(int), got; __attribute__((constructor)) void s(void) { usleep(200000); got = use_cublas(); }"
    late = library("liblate.so", links=(blas,), code=caller("cublas") + starts)
    opens = "void *dlopen(const char *, int); int open_late(char *path) { return dlopen(path, 2) != 0; }"
    binary = extension(links=[blas], code=caller("cublas") + opens)
    pip_install(site := unpack(tmp_path, wrap_once(binary, files={"demo/liblate.so": late})), "cublas", 13)
    code = (
        f"import signal, threading, time; signal.alarm(20); path = b'{site}/demo/liblate.so'; use = core.use_cublas\n"
        "thread = threading.Thread(target=core.open_late, args=[path]); thread.start(); time.sleep(0.05)\n"
        "print(use()); thread.join(); print(ctypes.c_int.in_dll(ctypes.CDLL(path.decode()), 'got').value)"
    )
    assert python(CORE + code, site).stdout == "1300\n1300\n"


@pytest.mark.parametrize("level", [12, 17])
def test_the_wrapper_needs_no_newer_glibc_than_the_tag(cuwheel, tmp_path, level):
    cudart = library("libcudart.so.12", defines=("cudaFree",), version="libcudart.so.12")
    binary = extension("cudaFree", "cufftCreate", links=[cudart, standin("cufft", 12)])
    built = package(tmp_path, binary, tag=f"py3-none-manylinux_2_{level}_x86_64")
    (wrapper,) = unpack(tmp_path / "site", cuwheel("wrap", built, "-o", "out").path).glob("demo.libs/*")
    versions = {word for word in sh("readelf", "-VW", wrapper).split() if word.startswith("GLIBC_")}
    assert max(int(version.split(".")[1]) for version in versions) <= level
