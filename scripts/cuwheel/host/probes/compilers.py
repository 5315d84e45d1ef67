"""Try NVIDIA's run-time compilers, NVRTC and nvJitLink, on a kernel that stores 42. They work without a GPU too.

NVRTC compiles C++, and nvJitLink links PTX, NVIDIA's intermediate code. The output, or "image", is PTX or a "cubin": an
ELF file of machine code for one GPU architecture, such as `sm_80`.

A `Library` exposes a shared library's C functions, and raises if one fails. `output_of` calls a function that stores
its result through its first argument, and returns that result. An `Answer` pairs what was computed with what was
expected, for the caller to compare.
"""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Callable

from .cuda_api import Library, int_output_of, output_of
from .gpu import Answer, Gpu

_KERNEL_SOURCE = b'extern "C" __global__ void answer(int *out) { *out = 42; }'
_KERNEL_PTX = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry answer(.param .u64 out) {
    .reg .b64 address;
    ld.param.u64 address, [out];
    st.u32 [address], 42;
    ret;
}
"""
_ELF_MAGIC = b"\x7fELF"
_NVJITLINK_INPUT_PTX = 2


def nvrtc(library: Library, gpu: Gpu | None) -> Answer:
    """Compile the kernel from C++ and try it.

    It becomes machine code if NVRTC knows the GPU, since NVRTC's PTX may be too new for the driver. Otherwise it is
    PTX.
    """
    no_headers = (0, None, None)
    program = output_of(library.nvrtcCreateProgram, _KERNEL_SOURCE, b"answer.cu", *no_headers)
    supported_archs = (c_int * int_output_of(library.nvrtcGetNumSupportedArchs))()  # such as 75, oldest first
    library.nvrtcGetSupportedArchs(supported_archs)

    arch = f"sm_{supported_archs[-1]}"
    if gpu:
        arch = gpu.arch
    if int(arch[len("sm_") :]) in supported_archs:
        library.nvrtcCompileProgram(program, *_arch_option(arch))
        image = _read_image(library.nvrtcGetCUBINSize, library.nvrtcGetCUBIN, program)
    else:
        library.nvrtcCompileProgram(program, *_arch_option(f"compute_{supported_archs[0]}"))
        image = _read_image(library.nvrtcGetPTXSize, library.nvrtcGetPTX, program)
    return _try_image(image, gpu)


def nvjitlink(library: Library, gpu: Gpu | None) -> Answer:
    """Link the kernel's PTX into machine code."""

    def function(name: str) -> Any:
        if hasattr(library, "nvJitLinkCreate"):
            return getattr(library, f"nvJitLink{name}")
        return getattr(library, f"__nvJitLink{name}_12_0")  # before 12.3, it has only names with a version

    arch = "sm_80"  # without a GPU, any architecture will do
    if gpu:
        arch = gpu.arch
    linker = output_of(function("Create"), *_arch_option(arch))
    size_with_nul = c_size_t(len(_KERNEL_PTX) + 1)
    function("AddData")(linker, _NVJITLINK_INPUT_PTX, _KERNEL_PTX, size_with_nul, b"answer.ptx")
    function("Complete")(linker)
    image = _read_image(function("GetLinkedCubinSize"), function("GetLinkedCubin"), linker)
    return _try_image(image, gpu)


def _arch_option(arch: str) -> tuple[int, Any]:
    """Return the count and the array of options that choose an architecture, as both compilers take them."""
    options = (c_char_p * 1)(f"-arch={arch}".encode())
    return len(options), options


def _read_image(get_size: Callable[..., None], get_image: Callable[..., None], handle: c_void_p) -> Any:
    """Return a buffer with what a compiler has made."""
    size = c_size_t()
    get_size(handle, byref(size))
    image = ctypes.create_string_buffer(size.value)
    get_image(handle, image)
    return image


def _try_image(image: Any, gpu: Gpu | None) -> Answer:
    """Launch the kernel. Without a GPU, only see that the compiler made an ELF file."""
    if gpu:
        return Answer(actual=gpu.launch(image, b"answer"), expected=[42])
    return Answer(actual=list(image.raw[: len(_ELF_MAGIC)]), expected=list(_ELF_MAGIC))
