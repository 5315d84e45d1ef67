"""Build stand-ins for NVIDIA's libraries on Windows: tiny DLLs with the real names, links and version functions.

Each also has one function with a real name, such as `cufftCreate`: its entry function. This takes no arguments and
returns a number, the answer, by which a test tells which copy of the library it reached. The answer is by default the
CUDA major (12 for CUDA 12.x) times 100. standins.py has the C code.

`RELEASES_BY_LIBRARY` has the number in each library's file name, by CUDA major. `PIP_FOLDERS` has the folder below
`nvidia/` of each library whose folder is not named after it.
"""

from pathlib import Path

from tests.support import dlls, standins
from tests.support.standins import ENTRY_FUNCTIONS, PIP_FOLDERS, RELEASES_BY_LIBRARY, write_with_dependencies

DLLEXPORT_PREFIX = "__declspec(dllexport) "
_IRREGULAR_NAMES = {
    ("nvrtc", 11): "nvrtc64_112_0.dll",
    ("nvrtc", 12): "nvrtc64_120_0.dll",
    ("nvrtc", 13): "nvrtc64_130_0.dll",
    ("nvJitLink", 12): "nvJitLink_120_0.dll",
    ("nvJitLink", 13): "nvJitLink_130_0.dll",
}


def file_name(name, major):
    """Return a library's file name in a major."""
    regular_name = f"{name}64_{RELEASES_BY_LIBRARY[name][major].soname_version}.dll"
    return _IRREGULAR_NAMES.get((name, major), regular_name)


def pip_path(name, major):
    """Return where NVIDIA's package puts a library, below site-packages."""
    folder = "cu13/bin/x86_64" if major == 13 else f"{PIP_FOLDERS.get(name, name)}/bin"
    return f"nvidia/{folder}/{file_name(name, major)}"


def entry_imports(*names, major=12):
    """Return imports of each library's entry function, as `dlls.compile_dll` takes them."""
    return {file_name(name, major): [ENTRY_FUNCTIONS[name]] for name in names}


def compile_standin(name, major, code="", **options):
    """Return a stand-in's bytes, with more C `code` in it. The options are `answer`, `version` and `entry`.

    `version` is the version that the library reports, and `entry=False` leaves out the entry function.
    """
    imports = entry_imports(*standins.dependencies(name, major), major=major)
    source = standins.standin_source(name, major, export=DLLEXPORT_PREFIX, **options)
    return dlls.compile_dll(file_name(name, major), imports=imports, code=source + code)


def write_standin(folder, name, major, **options):
    """Write a stand-in and its dependencies into one folder, as a toolkit has them. Return its path."""
    return write_with_dependencies(
        lambda each: Path(folder, file_name(each, major)), compile_standin, name, major, **options
    )


def write_where_pip_would(site, name, major, **options):
    """Write a stand-in and its dependencies where NVIDIA's packages would. Return its path."""
    return write_with_dependencies(
        lambda each: Path(site, pip_path(each, major)), compile_standin, name, major, **options
    )


def caller_source(*names):
    """Return C code that exports `use_<name>` for each library, which calls its entry function."""
    return standins.caller_source(*names, export=DLLEXPORT_PREFIX)


def write_driver(folder, cuda_version):
    """Write a stand-in for the driver of a CUDA version such as 12060 into a folder, and return that folder."""
    code = standins.driver_source(cuda_version, export=DLLEXPORT_PREFIX)
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "nvcuda.dll").write_bytes(dlls.compile_dll("nvcuda.dll", code=code))
    return folder
