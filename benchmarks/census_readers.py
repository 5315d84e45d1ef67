"""Confirm the errors that this machine cannot make happen, by asking a reader other than cuwheel's.

They need another CPU, page size, Python, driver or GPU. Each function takes a `finding` of the JSON report and the
installed `path` of its binary, and returns whether the file is as the finding says. The readers are binutils, NVIDIA's
cuobjdump, and conda-forge's Pythons.
"""

import importlib.metadata
import re
import subprocess
from pathlib import Path

from cuwheel import config
from cuwheel.host import conda_prefixes

LARGE_PAGE = 65536
ZSTANDARD_MAGIC = bytes.fromhex("28b52ffd")
FIRST_DRIVER_WITH_ZSTANDARD = 550
# From NVIDIA's release notes: the driver that came with each CUDA, which is numbered as in cudaTypedefs.h.
DRIVER_OF_CUDA = {11000: 450, 12000: 525, 12010: 530, 12020: 535, 12030: 545, 12040: 550, 12050: 555, 12060: 560}
DRIVER_OF_CUDA |= {12080: 570, 12090: 575, 13000: 580}
DRIVER_TYPEDEFS = Path("/usr/local/cuda/include/cudaTypedefs.h")
# The libraries whose SONAME ends in CUDA's major.
NEED_WITH_CUDA_MAJOR = re.compile(r"\[lib(?:cudart|cublas|cublasLt|nvrtc|nvJitLink)(?:-\w+)?\.so\.(\d+)")


def read_with(tool, path):
    """Return what a tool, given with its flags, prints of a file."""
    return subprocess.run([*tool.split(), path], capture_output=True, text=True, check=False).stdout


def run_cuobjdump(*arguments):
    """Run NVIDIA's reader of device code."""
    files = importlib.metadata.files("nvidia-cuda-cuobjdump")
    program = next(file.locate() for file in files if file.name == "cuobjdump")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def has_damaged_device_code(path):
    """Return whether cuobjdump gives up on a file that has device code."""
    done = run_cuobjdump("--list-elf", path)
    return done.returncode != 0 and ".nv_fatbin" in read_with("readelf -SW", path)


def has_executable_stack(path):
    """Return whether a library asks for an executable stack, or says nothing about its stack."""
    segments = read_with("readelf -lW", path)
    stack = re.search(r"GNU_STACK.*", segments)
    return "LOAD" in segments and (stack is None or "RWE" in stack[0])


def find_linked_cuda_major(path):
    """Return the newest CUDA major whose libraries a binary links, or 0."""
    return max(map(int, NEED_WITH_CUDA_MAJOR.findall(read_with("readelf -dW", path))), default=0)


def confirm_cpu_too_new(finding, path):
    """Confirm that the binary's note asks for the level of x86-64 that the finding names."""
    level = re.search(r"x86-64-v[34]", finding["message"])
    return level is not None and re.search(f"x86 ISA needed:.*{level[0]}", read_with("readelf -nW", path)) is not None


def confirm_small_pages(_finding, path):
    """Confirm that the binary is for aarch64, and has a segment that is aligned to less than a large page."""
    headers = read_with("readelf -hlW", path)
    alignments = re.findall(r"^\s*LOAD .* (0x[0-9a-f]+)$", headers, re.MULTILINE)
    return "AArch64" in headers and any(int(alignment, 16) < LARGE_PAGE for alignment in alignments)


def confirm_not_abi3(finding, path):
    """Confirm that the binary imports a symbol of CPython that the first Python which the finding names lacks."""
    version = re.search(r"With Python (3\.\d+)", finding["message"])[1]
    imports = set(re.findall(r" U (_?Py\w+)", read_with("nm -Du", path)))
    # Install that Python from conda-forge into the cache, and keep it from being pruned meanwhile.
    with conda_prefixes.install_and_hold([f"python {version}.*"], config.load({}).package_source_options) as prefix:
        exports = set(read_with("nm -Dj --defined-only", prefix / "bin/python").split())
    return "Py_Initialize" in exports and bool(imports - exports)


def confirm_missing_arch(finding, path):
    """Confirm that the file has device code, and none that runs on the first GPU that the finding asks for."""
    gpu = int(re.search(r"compile for sm_(\d+)", finding["fix"])[1])
    listing = run_cuobjdump("-all", "--list-elf", "--list-ptx", path).stdout
    images = re.findall(r"sm_(\d+)([af]?)\.(cubin|ptx)", listing)
    return bool(images) and not any(runs_on(gpu, int(target), suffix, kind) for target, suffix, kind in images)


def runs_on(gpu, target, suffix, kind):
    """Return whether a `cubin` or `ptx` for a target such as 90 runs on a GPU of that numbering.

    The suffix `a` limits the code to exactly that architecture, and `f` to its family.
    """
    if suffix == "a":
        return gpu == target
    if kind == "ptx" and not suffix:
        return gpu >= target
    return gpu >= target and gpu // 10 == target // 10


def confirm_driver_floor(finding, path):
    """Confirm that the binary needs a newer driver than the one that the finding names."""
    message = finding["message"]
    driver = int(re.search(r"With driver (\d+)", message)[1])
    if "Zstandard" in message:
        return driver < FIRST_DRIVER_WITH_ZSTANDARD and ZSTANDARD_MAGIC in Path(path).read_bytes()
    function = re.search(r"undefined symbol (cu\w+?)(?:_v(\d))?\b", message)
    if function is None:
        return driver < DRIVER_OF_CUDA.get(find_linked_cuda_major(path) * 1000, 0)
    if f" U {function[0].split()[-1]}\n" not in read_with("nm -Du", path) or not DRIVER_TYPEDEFS.exists():
        return False
    # The header has a type for each version of a function, named after the CUDA that brought it.
    brought_by = sorted(set(map(int, re.findall(rf"\*PFN_{function[1]}_v(\d+)\)", DRIVER_TYPEDEFS.read_text()))))
    position = min(int(function[2] or 1), len(brought_by)) - 1
    return bool(brought_by) and driver < DRIVER_OF_CUDA.get(brought_by[position], 0)


CONFIRMERS = {
    "cpu-too-new": confirm_cpu_too_new,
    "driver-floor": confirm_driver_floor,
    "missing-arch": confirm_missing_arch,
    "not-abi3": confirm_not_abi3,
    "small-pages": confirm_small_pages,
}
