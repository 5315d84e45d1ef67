"""Test how the wrapper passes calls on in a real Linux process, and what it returns when a library is absent.

The libraries are stand-ins, whose answer is by default their CUDA major times 100.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. A trampoline is the wrapper's stub for one
function, which jumps to the real function.

From the shared fixtures and helpers:
- `install_wrapped` installs a wrapped wheel that was built for CUDA 12. `call_libraries` calls the named libraries
  through it in a new process, and returns their answers and stderr.
- The wheel's function `use_<name>` calls the library of that name, and returns the library's answer.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_LIBRARIES` is Python code that prints the path of each loaded library.
- `wrap_with_cache` packs an extension module into a wheel, and wraps it. `write_where_pip_would` writes a stand-in
  where pip would.
- `FAILURE_STATUSES` has the error status of each of `CUDA_LIBRARY_NAMES`. That of cuBLAS is 1.
- `write_driver` writes a stand-in for the driver, whose cuInit returns 40 plus its argument.
- `cuwheel` runs a command line in this process.
"""

import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.storage.cache import default_cache_folder
from tests.support.kit import (
    EXTENSION_FILE,
    PRINT_LOADED_LIBRARIES,
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    read_dynamic_entries,
    run_checked,
    run_python,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)
from tests.support.standins import (
    CUDA_LIBRARY_NAMES,
    caller_source,
    compile_standin,
    write_driver,
    write_where_pip_would,
)
from tests.support.tools import skip_unless_in_ci
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, FAILURE_STATUSES, call_libraries, code_racing_threads

# A function with more integer and more floating-point arguments than there are registers for. Each has its own weight
# in the sum, so that no mix-up goes unseen.
SUM_PROTOTYPE = """
double cublasSum(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                 double j, double k, double l, double m, double n, double o, double p, double q, double r)
"""
WEIGHTED_TERMS = [f"{3**position} * {name}" for position, name in enumerate("abcdefghijklmnopqr")]
SUM_ARGUMENTS = range(1, 19)
SUM_DEFINITION = f"{SUM_PROTOTYPE} {{ return {' + '.join(WEIGHTED_TERMS)}; }}"
SUM_CALLER = f"{SUM_PROTOTYPE}; double sum(void) {{ return cublasSum({', '.join(map(str, SUM_ARGUMENTS))}); }}"
EXPECTED_SUM = float(sum(3**position * argument for position, argument in enumerate(SUM_ARGUMENTS)))

AARCH64_ROOT = Path("/usr/aarch64-linux-gnu")
AARCH64_COMPILER = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-O1", "-s")
ASKS_CUDART_VERSION = """
int cudaRuntimeGetVersion(int *);
int runtime_version(void) { int version; cudaRuntimeGetVersion(&version); return version; }
"""
AARCH64_PROGRAM = """
#include <stdio.h>
double sum(void);
int use_cublas(void);
int runtime_version(void);

int main(void) {
    printf("%d %d", use_cublas(), runtime_version() / 1000);
    if (use_cublas() > 1) printf(" %.1f %.1f", sum(), sum());
}
"""


def test_a_library_is_opened_at_the_first_call_with_every_argument(wrap_with_cache, tmp_path):
    binary = compile_extension(links=[compile_standin("cublas", 13, code=SUM_DEFINITION)], code=SUM_CALLER)
    site = unzip_wheels(tmp_path, wrap_with_cache(binary))
    cublas = write_where_pip_would(site, "cublas", 13, code=SUM_DEFINITION)

    imported = run_python("import demo" + PRINT_LOADED_LIBRARIES, site)
    call_twice = "core.sum.restype = ctypes.c_double; print(core.sum(), core.sum())"
    called = run_python(CODE_TO_LOAD_EXTENSION + call_twice + PRINT_LOADED_LIBRARIES, site)

    assert [name for name in read_dynamic_entries(site / "demo" / EXTENSION_FILE)["NEEDED"] if "cublas" in name] == []
    assert "libcublas" not in imported.stdout
    assert called.stdout.splitlines()[0] == f"{EXPECTED_SUM} {EXPECTED_SUM}"
    assert str(cublas) in called.stdout


def test_aarch64_trampolines_keep_every_argument_under_qemu(cuwheel, tmp_path, monkeypatch):
    """The wrapper has a real static cudart in it, and runs with Debian's aarch64 glibc."""
    if not shutil.which("qemu-aarch64") or not (AARCH64_ROOT / "lib/ld-linux-aarch64.so.1").exists():
        skip_unless_in_ci("needs Debian's qemu-user and libc6-arm64-cross")
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(default_cache_folder() / "zig"))
    cublas = compile_standin("cublas", 12, code=SUM_DEFINITION, compiler=AARCH64_COMPILER)
    cudart = library_versioned_by_soname("libcudart.so.12", "cudaRuntimeGetVersion", compiler=AARCH64_COMPILER)
    code = SUM_CALLER + ASKS_CUDART_VERSION + caller_source("cublas")
    user = compile_library("libuser.so", links=(cublas, cudart), code=code, compiler=AARCH64_COMPILER)
    built = write_wheel(tmp_path, "demo", files={"demo/libuser.so": user}, tag="py3-none-manylinux_2_17_aarch64")

    site = unzip_wheels(tmp_path / "site", cuwheel("wrap", built, "-o", "out").path)
    Path("main.c").write_text(AARCH64_PROGRAM)
    run_checked(*AARCH64_COMPILER, "main.c", site / "demo/libuser.so", "-Wl,--allow-shlib-undefined", "-o", "main")
    run_program = ("qemu-aarch64", "-L", AARCH64_ROOT, "-E", f"LD_LIBRARY_PATH={site}/demo", "./main")

    assert run_checked(*run_program) == "1 12"  # the status for an absent cuBLAS, and the major of cudart

    pip_folder = site / "nvidia/cublas/lib"
    pip_folder.mkdir(parents=True)
    (pip_folder / "libcublas.so.12").write_bytes(cublas)
    (pip_folder / "libcublasLt.so.12").write_bytes(compile_standin("cublasLt", 12, compiler=AARCH64_COMPILER))

    assert run_checked(*run_program) == f"1200 12 {EXPECTED_SUM} {EXPECTED_SUM}"


@pytest.mark.parametrize("major", [12, 13])
def test_every_library_is_reached_in_each_major(install_wrapped, tmp_path, major):
    site = install_wrapped(tmp_path, *CUDA_LIBRARY_NAMES)
    for name in CUDA_LIBRARY_NAMES:
        write_where_pip_would(site, name, major)

    answers, stderr = call_libraries(site, *CUDA_LIBRARY_NAMES)

    assert answers == [major * 100] * len(CUDA_LIBRARY_NAMES)
    assert stderr == ""


def test_without_libraries_each_call_fails_with_its_own_status_and_there_is_one_message(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path, *CUDA_LIBRARY_NAMES)

    statuses, stderr = call_libraries(site, *CUDA_LIBRARY_NAMES, *CUDA_LIBRARY_NAMES)

    assert statuses == FAILURE_STATUSES * 2
    assert stderr.count("pip install") == 1
    assert "pip install 'nvidia-cublas<14,>=13' " in stderr
    assert f"{site}/nvidia/cublas/lib/libcublasLt.so.12: not there" in stderr


def test_functions_that_return_no_status_get_harmless_answers(wrap_with_cache, tmp_path):
    cublas = library_versioned_by_soname(
        "libcublas.so.12", "cublasGetStatusString", "cublasGetCudartVersion", "cublasDdot"
    )
    code = """
        const char *cublasGetStatusString(int);
        long cublasGetCudartVersion(void);
        double cublasDdot(double);
        const char *text(void) { return cublasGetStatusString(1); }
        int numbers(void) { return cublasGetCudartVersion() + cublasDdot(5); }
    """
    site = unzip_wheels(tmp_path, wrap_with_cache(compile_extension(links=[cublas], code=code)))

    called = run_python(
        f"{CODE_TO_LOAD_EXTENSION}core.text.restype = ctypes.c_char_p; print(core.text(), core.numbers())", site
    )

    assert called.stdout == "b'the CUDA library could not be loaded' 0\n"


def test_versioned_nvjitlink_imports_reach_any_release(wrap_with_cache, tmp_path):
    """Before 12.3, nvJitLink has only names with a version in them."""
    definition = "int __nvJitLinkCreate_12_2(void) { return 122; }"
    code = "int __nvJitLinkCreate_12_2(void); int use_versioned(void) { return __nvJitLinkCreate_12_2(); }"
    site = unzip_wheels(
        tmp_path,
        wrap_with_cache(compile_extension(links=[compile_standin("nvJitLink", 12, code=definition)], code=code)),
    )

    write_where_pip_would(site, "nvJitLink", 12).write_bytes(
        library_versioned_by_soname("libnvJitLink.so.12", code=definition)
    )
    assert call_libraries(site, "versioned") == ([122], "")

    write_where_pip_would(site, "nvJitLink", 13)
    assert call_libraries(site, "versioned") == ([1300], "")


def test_the_driver_is_opened_at_the_first_call_too(wrap_with_cache, tmp_path):
    code = """
        int cuInit(int);
        int cuGetErrorString(int, const char **);
        int use_init(void) { return cuInit(2); }
        int use_text(void) { const char *text = 0; cuGetErrorString(3, &text); return text != 0; }
    """
    stub = compile_library("libcuda.so.1", defines=("cuInit", "cuGetErrorString"))
    site = unzip_wheels(tmp_path / "site", wrap_with_cache(compile_extension(links=[stub], code=code)))

    answers, stderr = call_libraries(site, "init", "text", "init")
    with_driver = call_libraries(site, "init", LD_LIBRARY_PATH=write_driver(tmp_path / "driver", 13000))

    assert answers == [3, 1, 3]  # 3 is CUDA_ERROR_NOT_INITIALIZED, and 1 says that there is an error text
    assert stderr.count("the NVIDIA driver could not be loaded") == 1
    assert with_driver == ([42], "")


def test_threads_that_race_to_the_first_calls_agree_on_one_major(install_wrapped, tmp_path):
    """Only CUDA 12 has cuSOLVER here, so a thread that considered only its own library would wrongly take 13."""
    site = install_wrapped(tmp_path / "site", *CUDA_LIBRARY_NAMES)
    for name in CUDA_LIBRARY_NAMES:
        write_where_pip_would(site, name, 12)
        if name != "cusolver":
            write_where_pip_would(site, name, 13)

    runs = [run_python(code_racing_threads(threads_per_library=4), site) for _ in range(20)]

    assert {(run.stdout, run.stderr) for run in runs} == {("{1200}\n", "")}


def test_a_constructor_may_call_while_another_thread_searches(wrap_with_cache, tmp_path):
    """The constructor runs under the loader's lock, for which the searching thread waits."""
    cublas = compile_standin("cublas", 12)
    slow_constructor = """
        int usleep(int);
        int answer;
        __attribute__((constructor)) void on_load(void) { usleep(200000); answer = use_cublas(); }
    """
    late = compile_library("liblate.so", links=(cublas,), code=caller_source("cublas") + slow_constructor)
    # The flag 2 is RTLD_NOW.
    opener = "void *dlopen(const char *, int); int open_late(char *path) { return dlopen(path, 2) != 0; }"
    binary = compile_extension(links=[cublas], code=caller_source("cublas") + opener)
    site = unzip_wheels(tmp_path, wrap_with_cache(binary, files={"demo/liblate.so": late}))
    write_where_pip_would(site, "cublas", 13)
    script = f"""{CODE_TO_LOAD_EXTENSION}
import signal, threading, time
signal.alarm(20)  # ends a deadlock
path = "{site}/demo/liblate.so"
use_cublas = core.use_cublas  # looking it up takes the loader's lock too
thread = threading.Thread(target=core.open_late, args=[path.encode()])
thread.start()
time.sleep(0.05)
print(use_cublas())
thread.join()
print(ctypes.c_int.in_dll(ctypes.CDLL(path), "answer").value)
"""

    assert run_python(script, site).stdout == "1300\n1300\n"


@pytest.mark.parametrize("glibc_minor", [12, 17])  # manylinux2010 and manylinux2014
def test_the_wrapper_needs_no_newer_glibc_than_the_tag(cuwheel, tmp_path, glibc_minor):
    binary = compile_extension(
        "cudaFree",
        "cufftCreate",
        links=[library_versioned_by_soname("libcudart.so.12", "cudaFree"), compile_standin("cufft", 12)],
    )
    built = write_demo_wheel(tmp_path, binary, tag=f"py3-none-manylinux_2_{glibc_minor}_x86_64")

    site = unzip_wheels(tmp_path / "site", cuwheel("wrap", built, "-o", "out").path)

    (wrapper,) = site.glob("demo.libs/*")
    versions = {word for word in run_checked("readelf", "-VW", wrapper).split() if word.startswith("GLIBC_")}
    assert max(int(version.split(".")[1]) for version in versions) <= glibc_minor
