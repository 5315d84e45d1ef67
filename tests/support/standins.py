"""Build stand-ins for NVIDIA's libraries on Linux: tiny libraries with the real names, links and version functions.

Each also has one function with a real name, such as `cufftCreate`: its entry function. This takes no arguments and
returns a number, the answer, by which a test tells which copy of the library it reached. The answer is by default the
CUDA major (12 for CUDA 12.x) times 100.
"""

from pathlib import Path
from typing import NamedTuple

from tests.support.kit import compile_library


class Variant(NamedTuple):
    """A library as one CUDA major ships it."""

    soname_version: str  # the number in the file's name, which is not always the CUDA major
    version: str  # the library's version in a real release of that major


# library -> CUDA major -> variant
RELEASES_BY_LIBRARY = {
    "cublasLt": {11: Variant("11", "11.11.3"), 12: Variant("12", "12.8.4"), 13: Variant("13", "13.1.0")},
    "cublas": {11: Variant("11", "11.11.3"), 12: Variant("12", "12.8.4"), 13: Variant("13", "13.1.0")},
    "nvrtc": {11: Variant("11.2", "11.8.0"), 12: Variant("12", "12.6.0"), 13: Variant("13", "13.0.0")},
    "nvJitLink": {12: Variant("12", "12.6.0"), 13: Variant("13", "13.0.0")},
    "cusparse": {11: Variant("11", "11.7.5"), 12: Variant("12", "12.5.4"), 13: Variant("12", "12.6.3")},
    "cusolver": {11: Variant("11", "11.4.1"), 12: Variant("11", "11.7.1"), 13: Variant("12", "12.0.4")},
    "cufft": {11: Variant("10", "10.9.0"), 12: Variant("11", "11.3.0"), 13: Variant("12", "12.0.0")},
    "curand": {11: Variant("10", "10.3.0"), 12: Variant("10", "10.3.7"), 13: Variant("10", "10.4.0")},
}
CUDA_LIBRARY_NAMES = tuple(RELEASES_BY_LIBRARY)
ENTRY_FUNCTIONS = {
    "cublasLt": "cublasLtCreate",
    "cublas": "cublasCreate_v2",
    "nvrtc": "nvrtcCreateProgram",
    "nvJitLink": "nvJitLinkCreate",
    "cusparse": "cusparseCreate",
    "cusolver": "cusolverDnCreate",
    "cufft": "cufftCreate",
    "curand": "curandCreateGenerator",
}
# Before CUDA 13, each library is in a folder of `nvidia/` that has its name, except for these libraries.
PIP_FOLDERS = {"cublasLt": "cublas", "nvrtc": "cuda_nvrtc", "nvJitLink": "nvjitlink"}


def soname(name, major):
    """Return a library's file name in a major."""
    return f"lib{name}.so.{RELEASES_BY_LIBRARY[name][major].soname_version}"


def pip_path(name, major):
    """Return where NVIDIA's package puts a library, below site-packages."""
    folder = "cu13" if major == 13 else PIP_FOLDERS.get(name, name)
    return f"nvidia/{folder}/lib/{soname(name, major)}"


def libraries_of(major):
    """Return the libraries that a major has."""
    return [name for name in CUDA_LIBRARY_NAMES if major in RELEASES_BY_LIBRARY[name]]


def dependencies(name, major):
    """Return the libraries that a library links directly."""
    linked = {"cublas": ["cublasLt"], "cusolver": ["cublas"]}
    if major >= 12:
        linked |= {"cusparse": ["nvJitLink"], "cusolver": ["cusparse", "cublas"]}
    return linked.get(name, [])


def standin_source(name, major, answer=None, version=None, entry=True, export=""):
    """Return a stand-in's C code. By default its answer is the major times 100, and its version a real one.

    Without `entry` it lacks the entry function. `export` is a prefix for each function, which a DLL needs.
    """
    parts = (version or RELEASES_BY_LIBRARY[name][major].version).split(".")
    if name in ("nvrtc", "nvJitLink"):
        code = f"{export}int {name}Version(int *a, int *b) {{ *a = {parts[0]}; *b = {parts[1]}; return 0; }}"
    else:
        array = "(int[]){" + ",".join(parts) + "}"
        code = f"{export}int {name}GetProperty(int which, int *out) {{ *out = {array}[which]; return 0; }}"
    if answer is None:
        answer = major * 100
    if entry:
        code += f"{export} int {ENTRY_FUNCTIONS[name]}(void) {{ return {answer}; }}"
    return code


def compile_standin(name, major, answer=None, version=None, code="", entry=True, **build_options):
    """Return a stand-in's content, with any more C `code` in it.

    `version` is the version that it reports. Its ELF symbol version is always its SONAME, as in NVIDIA's libraries.
    """
    code += standin_source(name, major, answer, version, entry)
    links = tuple(compile_standin(dependency, major, **build_options) for dependency in dependencies(name, major))
    return compile_library(soname(name, major), links=links, version=soname(name, major), code=code, **build_options)


def write_with_dependencies(path_of, build, name, major, **options):
    """Write what `build` makes of a library to `path_of(name)`, and return that path.

    Its dependencies that are not there yet are written too, with the same answer.
    """
    for dependency in dependencies(name, major):
        if not path_of(dependency).exists():
            write_with_dependencies(path_of, build, dependency, major, answer=options.get("answer"))
    path = path_of(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build(name, major, **options))
    return path


def write_standin(folder, name, major, **options):
    """Write a stand-in and its dependencies into one folder, as a toolkit has them. Return its path."""
    return write_with_dependencies(
        lambda each: Path(folder, soname(each, major)), compile_standin, name, major, **options
    )


def write_where_pip_would(site, name, major, **options):
    """Write a stand-in and its dependencies where NVIDIA's packages would. Return its path."""
    return write_with_dependencies(
        lambda each: Path(site, pip_path(each, major)), compile_standin, name, major, **options
    )


def caller_source(*names, export=""):
    """Return C code that defines `use_<name>` for each library, which calls its entry function."""
    code = ""
    for name in names:
        function = ENTRY_FUNCTIONS[name]
        code += f"int {function}(void); {export}int use_{name}(void) {{ return {function}(); }}\n"
    return code


def driver_source(cuda_version, export=""):
    """Return the C code of a driver for a CUDA version such as 12060. Its cuInit returns 40 more than its argument."""
    return f"""
        {export}int cuDriverGetVersion(int *version) {{ *version = {cuda_version}; return 0; }}
        {export}int cuInit(int flags) {{ return 40 + flags; }}
    """


def write_driver(folder, cuda_version):
    """Write a stand-in for the driver into a folder, and return that folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "libcuda.so.1").write_bytes(compile_library("libcuda.so.1", code=driver_source(cuda_version)))
    return folder
