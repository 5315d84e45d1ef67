"""Provide the fixtures for testing `cuwheel wrap`.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13.

NVIDIA's libraries are played by stand-ins, tiny libraries with the real names. Each has one function that returns a
number, its answer, which tells the copies apart. A wheel's function `use_<name>` calls that function, and
`caller_source` gives its C code.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. `wrap_with_cache` packs an extension module into a wheel, and wraps
  that.
- `ENTRY_FUNCTIONS` names each stand-in's one function, and `entry_imports` lists those functions by DLL.
- `dlls.compile_dll` and `dlls.compile_pyd` compile a DLL. `uses` is what its `code` imports, and `delays` is
  delay-loaded.
- `wine` runs a Windows Python under Wine. `zig_cache` is the folder where the compiler zig keeps its files between
  tests.
"""

import pytest

from cuwheel.config import Settings
from cuwheel.wrap import wrap
from tests.support import dlls
from tests.support.kit import unzip_wheels
from tests.support.standin_dlls import DLLEXPORT_PREFIX, caller_source, entry_imports
from tests.support.standins import CUDA_LIBRARY_NAMES, ENTRY_FUNCTIONS
from tests.support.wrapping import code_printing_answers, extension_calling, read_answers

_CALLS_EVERYTHING = f"""{caller_source(*CUDA_LIBRARY_NAMES)}
int cuInit(int);
{DLLEXPORT_PREFIX} int use_driver(void) {{ return cuInit(2); }}

/* Returns 77 if a first call leaves the thread's last error alone. */
unsigned GetLastError(void);
void SetLastError(unsigned);
{DLLEXPORT_PREFIX} int use_error(void) {{ SetLastError(77); use_cufft(); return GetLastError(); }}

/* Calls cuFFT in a new thread, and waits for that. */
void *CreateThread(void *, long long, void *, void *, int, void *);
int WaitForSingleObject(void *, int);
static int answer;
static int work(void) {{ return answer = use_cufft(); }}
{DLLEXPORT_PREFIX} int use_worker(void) {{ WaitForSingleObject(CreateThread(0, 0, work, 0, 0, 0), -1); return answer; }}
"""
# The reason 1 is DLL_PROCESS_ATTACH, which Windows passes while it loads the DLL.
_CALLS_FROM_DLLMAIN = f"""{caller_source("cublas")}
static int answer;
int DllMain(void *self, int reason) {{ if (reason == 1) answer = use_cublas(); return 1; }}
{DLLEXPORT_PREFIX} int answer_in_dllmain(void) {{ return answer; }}
"""


@pytest.fixture
def run_wrap(offline, tmp_path, zig_cache):
    """Return a function that runs `cuwheel wrap` offline, and writes into `out` unless another folder is named."""
    # Share the cache of zig, the compiler of the wrapper, which takes ten seconds to fill.
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)

    def run(wheel_path, *flags, folder="out"):
        return offline("wrap", wheel_path, "-o", folder, *flags)

    return run


@pytest.fixture(scope="session")
def install_wrapped(wrap_with_cache):
    """Return a function that installs a wrapped Linux wheel into a folder. It calls the named libraries of CUDA 12."""

    def install(site, *names):
        return unzip_wheels(site, wrap_with_cache(extension_calling(*names)))

    return install


@pytest.fixture(scope="session")
def wrap_for_windows(tmp_path_factory):
    """Return a function that packs an extension module into a Windows wheel, and returns the wrapped wheel."""

    def make(extension_module, **package_options):
        folder = tmp_path_factory.mktemp("wrapped")
        built = dlls.write_windows_wheel(folder, extension_module, **package_options)
        return wrap([str(built)], folder / "out", Settings(no_index=True)).wheels[0].path

    return make


@pytest.fixture(scope="session")
def windows_wheel_calling_all(wrap_for_windows):
    """Return a wrapped Windows wheel that is built for CUDA 12, and calls the driver and every library."""
    imports = entry_imports(*CUDA_LIBRARY_NAMES) | {
        "KERNEL32.dll": ["GetLastError", "SetLastError", "CreateThread", "WaitForSingleObject"],
        "nvcuda.dll": ["cuInit"],
    }
    return wrap_for_windows(dlls.compile_pyd(uses=imports, code=_CALLS_EVERYTHING))


@pytest.fixture(scope="session")
def windows_cublas_wheel(wrap_for_windows):
    """Return a wrapped Windows wheel with users of cuBLAS in three folders.

    The extension module and plugin.dll link cuBLAS. early.dll calls it from DllMain, and late.dll delay-loads it.
    """
    files = {
        "demo/deep/er/plugin.dll": dlls.compile_dll(
            "plugin.dll", uses=entry_imports("cublas"), code=caller_source("cublas")
        ),
        "demo/deep/er/early.dll": dlls.compile_dll(
            "early.dll", uses=entry_imports("cublas"), code=_CALLS_FROM_DLLMAIN, main=True
        ),
        "demo/late/late.dll": dlls.compile_dll("late.dll", delays={"CUBLAS64_12.DLL": [ENTRY_FUNCTIONS["cublas"]]}),
    }
    core = dlls.compile_pyd(uses=entry_imports("cublas", "cublasLt"), code=caller_source("cublas", "cublasLt"))
    return wrap_for_windows(core, files=files)


@pytest.fixture
def call_under_wine(wine):
    """Return a function that calls `use_<name>` for each name in a new process, and gives the answers and stderr.

    `site` and `more_sites` are folders of installed packages, and `before` is Python code that runs first.
    """

    def call(site, *names, before="", more_sites=(), dll_folders=(), **variables):
        for folder in dll_folders:
            before += f"\nimport os; os.add_dll_directory({wine.path(folder)!r})"
        return read_answers(
            wine.python(code_printing_answers(names, before), site, *more_sites, timeout=60, **variables)
        )

    return call
