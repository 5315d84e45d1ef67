"""Build stand-ins for NVIDIA's Linux wheels, with their names, layout and search paths, and a few bytes of code.

A function that is named after a library returns that library's bytes. `library_versioned_by_soname(soname, *functions)`
compiles a library whose symbol version is its SONAME, as NVIDIA's is.

A parameter `links` is the folder of wheels that stands in for a package index, as for pip's --find-links. The keyword
`links=` of `compile_library` and `compile_extension` is something else: the libraries to link against.
"""

from cuwheel.catalog.versions import version_tuple
from tests.support.kit import (
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    write_demo_wheel,
    write_wheel,
)

# Search paths from the package `demo` to NVIDIA's libraries.
RPATH_TO_CUBLAS = "$ORIGIN/../nvidia/cublas/lib"
RPATH_TO_CUSPARSE = "$ORIGIN/../nvidia/cusparse/lib"
RPATH_TO_NVJITLINK = "$ORIGIN/../nvidia/nvjitlink/lib"

CUBLAS_MEMBER = "nvidia/cublas/lib/libcublas.so.12"
CUBLAS_VERSIONS = ("12.0.1.189", "12.2.1.16", "12.4.2.65", "12.6.0.22")
NVJITLINK_VERSIONS = ("12.0.76", "12.1.105", "12.3.101", "12.4.99", "12.6.85")
IMPORT_CORE = "from . import _core\n"
_OPEN_BUILTINS = """
void *dlopen(const char *, int);
int compile(void) { return !!dlopen("libnvrtc-builtins.so.12.4", 2); }
"""


def fake_cublas(*functions):
    """Return a cuBLAS with these functions, or by default with `cublasOld` and `cublasNew`."""
    functions = functions or ("cublasOld", "cublasNew")
    return library_versioned_by_soname("libcublas.so.12", *functions)


def write_cublas_wheels(links):
    """Write four releases of cuBLAS, and return their paths by version. `cublasNew` appears in 12.4."""
    paths = {}
    for version in CUBLAS_VERSIONS:
        content = fake_cublas() if version_tuple(version) >= (12, 4) else fake_cublas("cublasOld")
        paths[version] = write_wheel(links, "nvidia-cublas-cu12", version, {CUBLAS_MEMBER: content})
    return paths


def write_demo_using_cublas(
    folder, function="cublasOld", requires=("nvidia-cublas-cu12",), init=IMPORT_CORE, files=None, **paths
):
    """Write the wheel `demo`, whose extension module calls cuBLAS. `paths` is its `rpath` or its `runpath`."""
    return write_demo_wheel(folder, compile_extension(function, links=[fake_cublas()], **paths), requires, init, files)


def fake_nvjitlink(version):
    """Return an nvJitLink. As in the real one, each minor release adds functions that carry its number."""
    newest_minor = version_tuple(version)[1]
    functions = [f"nvJitLink_12_{minor}" for minor in range(newest_minor + 1)]
    return library_versioned_by_soname("libnvJitLink.so.12", *functions)


def cusparse():
    """Return a cuSPARSE that needs nvJitLink 12.4, and finds it through a RUNPATH of its own."""
    return compile_library(
        "libcusparse.so.12",
        defines=("cusparseCreate",),
        calls=("nvJitLink_12_4",),
        links=(fake_nvjitlink("12.4"),),
        version="libcusparse.so.12",
        runpath="$ORIGIN:$ORIGIN/../../nvjitlink/lib",
    )


def cusparse_wheels(links, needs="nvidia-nvjitlink-cu12"):
    """Write cuSPARSE, which requires `needs`, and each nvJitLink. Return the paths by version or "cusparse"."""
    cusparse_files = {"nvidia/cusparse/lib/libcusparse.so.12": cusparse()}
    paths = {"cusparse": write_wheel(links, "nvidia-cusparse-cu12", "12.3.1.170", cusparse_files, [needs])}
    for version in NVJITLINK_VERSIONS:
        nvjitlink_files = {"nvidia/nvjitlink/lib/libnvJitLink.so.12": fake_nvjitlink(version)}
        paths[version] = write_wheel(links, "nvidia-nvjitlink-cu12", version, nvjitlink_files)
    return paths


def uses_cusparse(folder, requires=("nvidia-cusparse-cu12", "nvidia-nvjitlink-cu12>=12.4.99"), init=IMPORT_CORE):
    """Write the wheel `demo`, whose extension module calls cuSPARSE and has an RPATH to it."""
    return write_demo_wheel(
        folder, compile_extension("cusparseCreate", links=[cusparse()], rpath=RPATH_TO_CUSPARSE), requires, init
    )


def global_cuda(tmp_path, **files):
    """Make a folder for LD_LIBRARY_PATH, and return it. Keywords map names without `.so.12` to contents."""
    folder = tmp_path / "global"
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.so.12").write_bytes(content)
    return folder


def fake_nvrtc(soname="libnvrtc.so.12", **paths):
    """Return an NVRTC whose function `compile` returns 1 if it can open its builtins library."""
    return compile_library(soname, version="libnvrtc.so.12", code=_OPEN_BUILTINS, **paths)


def driver():
    """Return a library with the name and the first functions of NVIDIA's driver."""
    return compile_library("libcuda.so.1", defines=("cuInit", "cuDriverGetVersion"))
