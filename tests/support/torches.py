"""Small stand-ins for torch's wheels, with the names, links and metadata of the real ones.

Each minor version of torch, such as 2.9, exports a different C++ symbol. So an extension that was built against one
minor version really fails to load with another.

`compile_library` compiles a shared library that exports `defines`, imports `calls` and links `links`.
`library_versioned_by_soname` does so with NVIDIA's symbol versions, and `compile_extension` compiles an extension
module. Each returns the file's bytes.
"""

import http.server

from tests.support.indexes import make_index_handler
from tests.support.kit import (
    LINUX_WHEEL_TAG,
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    write_wheel,
)

STABLE_SYMBOL = "aoti_torch_abi_version"  # of the stable C ABI, which every version exports
TO_TORCH = "$ORIGIN/../torch/lib"  # the search path from a package's extension to torch's libraries
_INIT_PY = """
import ctypes, os, types
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libc10.so"), ctypes.RTLD_GLOBAL)
version = types.SimpleNamespace(cuda={cuda!r})
def compiled_with_cxx11_abi():
    return {cxx11_abi}
"""


def cxx_symbol(version):
    """Return the mangled name of `c10::vXY()`, which torch X.Y alone exports."""
    major, minor = version.split(".")[:2]
    name = f"v{major}{minor}"
    return f"_ZN3c10{len(name)}{name}Ev"


def cudnn():
    """Return a libcudnn.so.9 that has the function which `c10` calls."""
    return library_versioned_by_soname("libcudnn.so.9", "cudnnCreate")


def c10(version, with_cuda=True):
    """Return torch's libc10.so. With CUDA it finds cuDNN by DT_RUNPATH, which a copy on LD_LIBRARY_PATH can shadow."""
    exports = (cxx_symbol(version), STABLE_SYMBOL)
    if not with_cuda:
        return compile_library("libc10.so", defines=exports)
    to_cudnn = "$ORIGIN/../../nvidia/cudnn/lib"
    return compile_library("libc10.so", defines=exports, calls=("cudnnCreate",), links=(cudnn(),), runpath=to_cudnn)


def publish(folder, version, cuda, cxx11_abi=True, tag=LINUX_WHEEL_TAG, loads_cudnn=True):
    """Write a wheel of torch into a folder, and return its path. `cuda` is like "12.8", or None for a CPU build."""
    files = {
        "torch/__init__.py": _INIT_PY.format(cuda=cuda, cxx11_abi=cxx11_abi),
        "torch/lib/libc10.so": c10(version, with_cuda=bool(cuda) and loads_cudnn),
        "torch/lib/libhelper.so.1": compile_library("libhelper.so.1", defines=("help",)),
    }
    return write_wheel(folder, "torch", version, files, _cuda_requirements(cuda), tag=tag)


def _cuda_requirements(cuda):
    """Return the requirements by which torch's metadata shows its CUDA version."""
    if not cuda:
        return []
    if cuda.startswith("12."):
        runtime = f"nvidia-cuda-runtime-cu12=={cuda}.90"
    else:
        runtime = f"cuda-toolkit=={cuda}.2"
    return [f'{requirement}; platform_system == "Linux"' for requirement in (runtime, "nvidia-cudnn-cu12>=9.1")]


def publish_dependencies(folder):
    """Write the wheels that torch and a build against it require, and a cuDNN that is too old for torch."""
    for name, version in (("cuda-toolkit", "13.0.2"), ("ninja", "1.0"), ("pip", "1.0")):
        write_wheel(folder, name, version, tag="py3-none-any")
    for cuda in ("12.6", "12.8"):
        write_wheel(folder, "nvidia-cuda-runtime-cu12", f"{cuda}.90")
    write_wheel(
        folder,
        "nvidia-cudnn-cu12",
        "9.0.0",
        {"nvidia/cudnn/lib/libcudnn.so.9": library_versioned_by_soname("libcudnn.so.9", "cudnnOld")},
    )
    write_wheel(folder, "nvidia-cudnn-cu12", "9.1.0", {"nvidia/cudnn/lib/libcudnn.so.9": cudnn()})


def extension_of(version, stable=False):
    """Return an extension module built against this torch: against its C++ interface, or its stable ABI."""
    symbol = STABLE_SYMBOL if stable else cxx_symbol(version)
    return compile_extension(symbol, links=[c10(version)])


def index_handler(folder):
    """Return a handler class that serves `folder/cu126/torch/` as PyTorch's index does: with 403 for what it lacks."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def log_message(self, *_):
            pass

        def send_error(self, code, *_):
            if code == 404:
                code = 403
            super().send_error(code)

    return Handler


def publish_releases(links, pytorch_index):
    """Write several releases of torch: PyPI's builds into `links`, and those of PyTorch's index into `pytorch_index`.

    PyPI has 2.9.0 and 2.9.1 for CUDA 12.8, 2.11.0 and 2.12.0 for CUDA 13.0, and 2.11.0+cpu. PyTorch's index has 2.9.1
    for CUDA 12.6, for CUDA 13.0 and for the CPU, all with the old C++ ABI.
    """
    publish_dependencies(links)
    for version, cuda in {"2.9.0": "12.8", "2.9.1": "12.8", "2.11.0": "13.0", "2.12.0": "13.0"}.items():
        publish(links, version, cuda)
    publish(links, "2.11.0+cpu", cuda=None)
    for label, cuda in {"cu126": "12.6", "cu130": "13.0", "cpu": None}.items():
        publish(pytorch_index / label / "torch", f"2.9.1+{label}", cuda, cxx11_abi=False)


def serve_indexes(serve, links, pytorch_index):
    """Serve both folders of `publish_releases` on loopback, and return the flags that lead cuwheel to them.

    `serve` is the fixture that starts a server for a handler class, and returns its host and port.
    """
    package_index_url = f"http://{serve(make_index_handler(links))}/simple"
    pytorch_index_url = f"http://{serve(index_handler(pytorch_index))}/"
    return ["--index-url", package_index_url, "--torch-index-url", pytorch_index_url]
