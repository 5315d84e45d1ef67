"""Small stand-ins for torch's wheels, with the names, links and metadata of the real ones.

Each minor has a C++ symbol of its own, so an extension really loads with that minor alone.
"""

import http.server

from tests.support.kit import LINUX, extension, library, nvidia, wheel

STABLE_SYMBOL = "aoti_torch_abi_version"
TO_TORCH = "$ORIGIN/../torch/lib"
_INIT = """
import ctypes, os, types
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libc10.so"), ctypes.RTLD_GLOBAL)
version = types.SimpleNamespace(cuda={cuda!r})
def compiled_with_cxx11_abi():
    return {cxx11_abi}
"""


def cxx_symbol(version):
    """`c10::vXY()` for torch X.Y."""
    name = "v" + "".join(version.split(".")[:2])
    return f"_ZN3c10{len(name)}{name}Ev"


def cudnn():
    return nvidia("libcudnn.so.9", "cudnnCreate")


def c10(version, with_cuda=True):
    """It finds cuDNN by DT_RUNPATH, so a copy on LD_LIBRARY_PATH can shadow that."""
    cuda = {"calls": ("cudnnCreate",), "links": (cudnn(),), "runpath": "$ORIGIN/../../nvidia/cudnn/lib"}
    return library("libc10.so", defines=(cxx_symbol(version), STABLE_SYMBOL), **(cuda if with_cuda else {}))


def publish(folder, version, cuda, cxx11_abi=True, tag=LINUX):
    """`cuda` is None for a CPU build."""
    files = {
        "torch/__init__.py": _INIT.format(cuda=cuda, cxx11_abi=cxx11_abi),
        "torch/lib/libc10.so": c10(version, bool(cuda)),
        "torch/lib/libhelper.so.1": library("libhelper.so.1", defines=("help",)),
    }
    requires = []
    if cuda:
        runtime = f"cuda-toolkit=={cuda}.2" if cuda >= "13" else f"nvidia-cuda-runtime-cu12=={cuda}.90"
        requires = [f'{line}; platform_system == "Linux"' for line in (runtime, "nvidia-cudnn-cu12>=9.1")]
    return wheel(folder, "torch", version, files, requires, tag=tag)


def publish_dependencies(folder):
    for name, version in (("cuda-toolkit", "13.0.2"), ("ninja", "1.0"), ("pip", "1.0")):
        wheel(folder, name, version, tag="py3-none-any")
    for cuda in ("12.6", "12.8"):
        wheel(folder, "nvidia-cuda-runtime-cu12", f"{cuda}.90")
    wheel(folder, "nvidia-cudnn-cu12", "9.0.0", {"nvidia/cudnn/lib/libcudnn.so.9": nvidia("libcudnn.so.9", "cudnnOld")})
    wheel(folder, "nvidia-cudnn-cu12", "9.1.0", {"nvidia/cudnn/lib/libcudnn.so.9": cudnn()})


def extension_of(version, stable=False):
    return extension(STABLE_SYMBOL if stable else cxx_symbol(version), links=[c10(version)])


def index_handler(folder):
    """Serves `folder/cu126/torch/` as PyTorch's index does: with 403 for whatever it lacks."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def log_message(self, *_):
            pass

        def send_error(self, code, *_):
            super().send_error(403 if code == 404 else code)

    return Handler
