"""Build small stand-ins for NVIDIA's Windows packages and a package that uses them. Run wheels under Wine.

`dlls.compile_dll` builds a DLL and `dlls.compile_pyd` an extension module, whose function `entry` calls each of its
imports. `uses` lists, by DLL, the functions that its C `code` calls.
"""

import tempfile
from pathlib import Path

from tests.support import dlls
from tests.support.kit import unzip_wheels
from tests.support.wine import PRINT_LOADED_DLLS

CUBLAS_DLL_NAME = "cublas64_12.dll"
CUBLAS_FOLDER = "nvidia/cublas/bin"
# The correct requirement for the wheel that `write_demo_using_cublas` writes.
CUBLAS_REQUIREMENTS = ["nvidia-cublas-cu12>=12.4"]

# Pieces of Python code for that package's __init__.py.
PROLOGUE = "import ctypes, glob, os, pathlib, sys\nSITE = os.path.dirname(os.path.dirname(__file__))\n"
FOLDER = "os.path.join(SITE, 'nvidia', 'cublas', 'bin')"  # an expression for cuBLAS's folder
ADD_DLL_DIRECTORY = f"os.add_dll_directory({FOLDER})\n"  # makes Windows search that folder
IMPORT_CORE = "from . import _core\n"

# Code that imports the package, calls its extension module and prints the answer.
CALL = "import ctypes, demo; print(ctypes.CDLL(demo._core.__file__).entry())"

_SITE_NAME = "the site"  # the name of site-packages; the space tests the handling of paths
_OPEN_DLL_TEMPLATE = """
__declspec(dllimport) void *LoadLibraryA(const char *);
__declspec(dllexport) int compile(void) {{ return LoadLibraryA("{0}") != 0; }}
"""


def cublas(new=True):
    """Return a cuBLAS DLL that has `cublasOld` and, if it is `new`, `cublasNew`."""
    functions = ["cublasOld"]
    if new:
        functions.append("cublasNew")
    return dlls.compile_dll(CUBLAS_DLL_NAME, defines=functions)


def write_cublas_wheels(links):
    """Write cuBLAS 12.0 and 12.4 into the folder `links`. Return the path of 12.4, which brings `cublasNew`."""
    dlls.wheel(links, "nvidia-cublas-cu12", "12.0.1.189", {f"{CUBLAS_FOLDER}/{CUBLAS_DLL_NAME}": cublas(new=False)})
    return dlls.wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {f"{CUBLAS_FOLDER}/{CUBLAS_DLL_NAME}": cublas()})


def write_demo_using_cublas(folder, first="", requires=CUBLAS_REQUIREMENTS, delayed=False, **options):
    """Write a wheel whose package runs the code `first`, and then imports an extension module that calls `cublasNew`.

    With `delayed`, that call is a delay import. Return the wheel's path.
    """
    imports = {CUBLAS_DLL_NAME: ["cublasNew"]}
    binary = dlls.compile_pyd(delays=imports) if delayed else dlls.compile_pyd(imports)
    options.setdefault("init", f"{PROLOGUE}{first}\n{IMPORT_CORE}")
    return dlls.write_windows_wheel(folder, binary, requires, **options)


def nvrtc_wheel(links, minor=4):
    """Write NVRTC 12.`minor` into the folder `links`, and return its path.

    Like the real NVRTC, it opens its builtins DLL with no flags, under a name that changes with each release. Its
    function `compile` returns 1 if that works.
    """
    builtins_name = f"nvrtc-builtins64_12{minor}.dll"
    nvrtc = dlls.compile_dll(
        "nvrtc64_120_0.dll",
        defines=["nvrtcVersion"],
        code=_OPEN_DLL_TEMPLATE.format(builtins_name),
        uses={"KERNEL32.dll": ["LoadLibraryA"]},
    )
    files = {
        "nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll": nvrtc,
        f"nvidia/cuda_nvrtc/bin/{builtins_name}": dlls.compile_dll(builtins_name),
    }
    return dlls.wheel(links, "nvidia-cuda-nvrtc-cu12", f"12.{minor}.99", files)


def old_cuda(folder):
    """Make a CUDA toolkit in `folder` that has only the cuBLAS of 12.0, and return its root."""
    root = folder / "cuda"
    (root / "bin").mkdir(parents=True, exist_ok=True)
    (root / "bin" / CUBLAS_DLL_NAME).write_bytes(cublas(new=False))
    return root


class WineRun:
    """The outcome of running Python code under Wine, with some wheels installed.

    With `split`, each wheel is in a separate site-packages. Other keywords are environment variables.
    """

    def __init__(self, wine, tmp_path, *wheels, code=CALL, split=False, **env):
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        sites = []
        for number, path in enumerate(wheels):
            parent = f"[{number}]" if split else "all"
            sites.append(unzip_wheels(root / parent / _SITE_NAME, path))
        self.done = wine.python(f"{code}\n{PRINT_LOADED_DLLS}", *sites, **env)
        self.works = self.done.returncode == 0
        self.printed = self.done.stdout.partition("\n")[0]  # the first line

    def origins(self, name):
        """Return the folder of each loaded DLL of this name, relative to site-packages if it is in one."""
        folders = []
        for line in self.done.stdout.splitlines():
            folder, _, filename = line.replace("\\", "/").rpartition("/")
            if filename.lower() == name.lower():
                folders.append(folder.rpartition(f"/{_SITE_NAME}/")[2])
        return folders
