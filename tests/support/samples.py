"""Stand-ins for NVIDIA's wheels, with their names, layout and search paths, and a few bytes of code."""

from tests.support.kit import extension, library, nvidia, package, wheel

TO_CUBLAS = "$ORIGIN/../nvidia/cublas/lib"
TO_CUSPARSE = "$ORIGIN/../nvidia/cusparse/lib"
TO_NVJITLINK = "$ORIGIN/../nvidia/nvjitlink/lib"
NVJITLINK_VERSIONS = ("12.0.76", "12.1.105", "12.3.101", "12.4.99", "12.6.85")


def cublas(*functions):
    return nvidia("libcublas.so.12", *(functions or ("cublasOld", "cublasNew")))


def cublas_wheels(links):
    """`cublasNew` appears in 12.4."""
    made = {}
    for version in ("12.0.1.189", "12.2.1.16", "12.4.2.65", "12.6.0.22"):
        content = cublas() if version >= "12.4" else cublas("cublasOld")
        made[version] = wheel(links, "nvidia-cublas-cu12", version, {"nvidia/cublas/lib/libcublas.so.12": content})
    return made


def uses_cublas(
    folder, function="cublasOld", requires=("nvidia-cublas-cu12",), init="from . import _core\n", files=None, **paths
):
    return package(folder, extension(function, links=[cublas()], **paths), requires, init, files)


def nvjitlink(version):
    """As in the real one, each release adds functions that carry its number."""
    return nvidia("libnvJitLink.so.12", *(f"nvJitLink_12_{minor}" for minor in range(int(version.split(".")[1]) + 1)))


def cusparse():
    return library(
        "libcusparse.so.12",
        defines=("cusparseCreate",),
        calls=("nvJitLink_12_4",),
        links=(nvjitlink("12.4"),),
        version="libcusparse.so.12",
        runpath="$ORIGIN:$ORIGIN/../../nvjitlink/lib",
    )


def cusparse_wheels(links, needs="nvidia-nvjitlink-cu12"):
    """cuSPARSE, which needs nvJitLink 12.4 through a RUNPATH of its own, and each nvJitLink by version."""
    files = {"nvidia/cusparse/lib/libcusparse.so.12": cusparse()}
    made = {"cusparse": wheel(links, "nvidia-cusparse-cu12", "12.3.1.170", files, [needs])}
    for version in NVJITLINK_VERSIONS:
        files = {"nvidia/nvjitlink/lib/libnvJitLink.so.12": nvjitlink(version)}
        made[version] = wheel(links, "nvidia-nvjitlink-cu12", version, files)
    return made


def uses_cusparse(
    folder, requires=("nvidia-cusparse-cu12", "nvidia-nvjitlink-cu12>=12.4.99"), init="from . import _core\n"
):
    return package(folder, extension("cusparseCreate", links=[cusparse()], rpath=TO_CUSPARSE), requires, init)


def global_cuda(tmp_path, **files):
    """A folder for LD_LIBRARY_PATH. Keywords are library names without `.so.12`."""
    folder = tmp_path / "global"
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.so.12").write_bytes(content)
    return folder


def nvrtc(soname="libnvrtc.so.12", **paths):
    """`compile` returns 1 if it can open its builtins."""
    code = 'void *dlopen(const char *, int); int compile(void) { return !!dlopen("libnvrtc-builtins.so.12.4", 2); }'
    return library(soname, version="libnvrtc.so.12", code=code, **paths)


def driver():
    return library("libcuda.so.1", defines=("cuInit", "cuDriverGetVersion"))
