"""Stand-ins for NVIDIA's Windows packages, and what Wine makes of a set of wheels."""

import tempfile
from pathlib import Path

from tests.support import dlls
from tests.support.kit import unpack
from tests.support.wine import MODULES

CUBLAS, CUBLAS_FOLDER = "cublas64_12.dll", "nvidia/cublas/bin"
REQUIRES = ["nvidia-cublas-cu12>=12.4"]
IMPORT = "from . import _core\n"
PROLOGUE = "import ctypes, glob, os, pathlib, sys\nSITE = os.path.dirname(os.path.dirname(__file__))\n"
FOLDER = "os.path.join(SITE, 'nvidia', 'cublas', 'bin')"
ADD = f"os.add_dll_directory({FOLDER})\n"
CALL = "import ctypes, demo; print(ctypes.CDLL(demo._core.__file__).entry())"
_OPENER = """
__declspec(dllimport) void *LoadLibraryA(const char *);
__declspec(dllexport) int compile(void) {{ return LoadLibraryA("{0}") != 0; }}
"""


def cublas(new=True):
    return dlls.dll(CUBLAS, defines=["cublasOld", *["cublasNew"] * new])


def cublas_wheels(links):
    """12.4 brings cublasNew. Returns the wheel that has it."""
    dlls.wheel(links, "nvidia-cublas-cu12", "12.0.1.189", {f"{CUBLAS_FOLDER}/{CUBLAS}": cublas(new=False)})
    return dlls.wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {f"{CUBLAS_FOLDER}/{CUBLAS}": cublas()})


def uses_cublas(folder, first="", requires=REQUIRES, delayed=False, **options):
    """A package that runs `first` and then imports its extension module."""
    table = {CUBLAS: ["cublasNew"]}
    binary = dlls.extension(delays=table) if delayed else dlls.extension(table)
    return dlls.package(folder, binary, requires, **{"init": f"{PROLOGUE}{first}\n{IMPORT}", **options})


def nvrtc_wheel(links, minor=4):
    """As the real one does, it opens its builtins with no flags, under a name that changes with each release."""
    builtins = f"nvrtc-builtins64_12{minor}.dll"
    uses = {"KERNEL32.dll": ["LoadLibraryA"]}
    nvrtc = dlls.dll("nvrtc64_120_0.dll", defines=["nvrtcVersion"], code=_OPENER.format(builtins), uses=uses)
    files = {"nvrtc64_120_0.dll": nvrtc, builtins: dlls.dll(builtins)}
    files = {f"nvidia/cuda_nvrtc/bin/{name}": content for name, content in files.items()}
    return dlls.wheel(links, "nvidia-cuda-nvrtc-cu12", f"12.{minor}.99", files)


def old_cuda(folder):
    """A toolkit's root, with the cuBLAS of 12.0."""
    (folder / "cuda" / "bin").mkdir(parents=True, exist_ok=True)
    (folder / "cuda" / "bin" / CUBLAS).write_bytes(cublas(new=False))
    return folder / "cuda"


class Tried:
    """Code that ran under Wine with these wheels installed, together or each in a folder of its own."""

    def __init__(self, wine, tmp_path, *wheels, code=CALL, split=False, **env):
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        sites = [
            unpack(root / (f"[{number}]" if split else "all") / "the site", path) for number, path in enumerate(wheels)
        ]
        self.done = wine.python(f"{code}\n{MODULES}", *sites, **env)
        self.works = self.done.returncode == 0
        self.printed = self.done.stdout.partition("\n")[0]

    def origins(self, name):
        """The folder of each loaded DLL of this name, from site-packages if it is installed."""
        paths = (line.replace("\\", "/").rpartition("/") for line in self.done.stdout.splitlines())
        return [folder.rpartition("/the site/")[2] for folder, _, last in paths if last.lower() == name.lower()]
