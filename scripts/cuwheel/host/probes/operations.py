"""One small computation with a known answer for each of NVIDIA's libraries.

Each returns what it got, and what is right. The numbers that stand for enumerators are the same in CUDA 11, 12 and 13.
The process ends soon, so nothing is freed.
"""

from __future__ import annotations

import ctypes
import re
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Callable, Sequence, Tuple

from .driver import Failed, Library, enter, made

Answer = Tuple[Sequence[float], Sequence[float]]
ONE, ZERO = byref(c_float(1)), byref(c_float(0))
# Two matrices and their product, by columns.
LEFT, RIGHT, PRODUCT = [1, 3, 2, 4], [5, 7, 6, 8], [19, 43, 22, 50]
KERNEL = b'extern "C" __global__ void answer(int *out) { *out = 42; }'
PTX = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry answer(.param .u64 out) {
    .reg .b64 address;
    ld.param.u64 address, [out];
    st.u32 [address], 42;
    ret;
}
"""


class Gpu:
    def __init__(self, index: int, arch: str) -> None:
        self.cuda, self.arch = enter(index), arch

    def put(self, values: Sequence[float], kind: Any = c_float) -> c_void_p:
        host = (kind * len(values))(*values)
        pointer: c_void_p = made(self.cuda.cuMemAlloc_v2, c_size_t(ctypes.sizeof(host)))
        self.cuda.cuMemcpyHtoD_v2(pointer, host, c_size_t(ctypes.sizeof(host)))
        return pointer

    def get(self, pointer: c_void_p, count: int, kind: Any = c_float) -> list[float]:
        host = (kind * count)()
        self.cuda.cuCtxSynchronize()
        self.cuda.cuMemcpyDtoH_v2(host, pointer, c_size_t(ctypes.sizeof(host)))
        return list(host)

    def launch(self, image: Any) -> Answer:
        out = self.put([0], c_int)
        kernel = made(self.cuda.cuModuleGetFunction, made(self.cuda.cuModuleLoadData, image), b"answer")
        self.cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(ctypes.addressof(out)), None)
        return self.get(out, 1, c_int), [42]


def cudart(library: Library, gpu: Gpu) -> Answer:
    pointer = made(library.cudaMalloc, c_size_t(4))
    library.cudaMemset(pointer, 7, c_size_t(4))
    return gpu.get(pointer, 1, c_int), [0x07070707]


def cublas(library: Library, gpu: Gpu) -> Answer:
    out = gpu.put([0] * 4)
    library.cublasSgemm_v2(
        made(library.cublasCreate_v2), 0, 0, 2, 2, 2, ONE, gpu.put(LEFT), 2, gpu.put(RIGHT), 2, ZERO, out, 2
    )
    return gpu.get(out, 4), PRODUCT


def cublas_lt(library: Library, gpu: Gpu) -> Answer:
    out, handle = gpu.put([0] * 4), made(library.cublasLtCreate)
    how = made(library.cublasLtMatmulDescCreate, 68, 0)  # CUBLAS_COMPUTE_32F, CUDA_R_32F
    shape = made(library.cublasLtMatrixLayoutCreate, 0, c_uint64(2), c_uint64(2), c_int64(2))
    operands = (gpu.put(LEFT), shape, gpu.put(RIGHT), shape, ZERO, out, shape, out, shape)
    library.cublasLtMatmul(handle, how, ONE, *operands, None, None, c_size_t(0), None)
    return gpu.get(out, 4), PRODUCT


def cusparse(library: Library, gpu: Gpu) -> Answer:
    out, size, handle = gpu.put([0, 0]), c_size_t(), made(library.cusparseCreate)
    rows = (gpu.put([0, 2, 3], c_int), gpu.put([0, 2, 1], c_int), gpu.put([1, 2, 3]))
    matrix = made(library.cusparseCreateCsr, c_int64(2), c_int64(3), c_int64(3), *rows, 2, 2, 0, 0)  # 32-bit indices
    x, y = (made(library.cusparseCreateDnVec, c_int64(n), data, 0) for n, data in ((3, gpu.put([4, 5, 6])), (2, out)))
    library.cusparseSpMV_bufferSize(handle, 0, ONE, matrix, x, ZERO, y, 0, 0, byref(size))
    library.cusparseSpMV(handle, 0, ONE, matrix, x, ZERO, y, 0, 0, gpu.put([0] * (size.value // 4 + 1)))
    return gpu.get(out, 2), [16, 15]


def cufft(library: Library, gpu: Gpu) -> Answer:
    data = gpu.put([1, 0, 2, 0, 3, 0, 4, 0])
    library.cufftExecC2C(made(library.cufftPlan1d, 4, 0x29, 1, kind=c_int), data, data, -1)  # complex, forward
    return gpu.get(data, 8), [10, 0, -2, 2, -2, 0, -2, -2]


def curand(library: Library, gpu: Gpu) -> Answer:
    out = gpu.put([1] * 4, c_uint)
    library.curandGenerate(made(library.curandCreateGenerator, 201), out, c_size_t(4))  # Sobol's sequence
    return [value / 2**32 for value in gpu.get(out, 4, c_uint)], [0, 0.5, 0.75, 0.25]


def cusolver(library: Library, gpu: Gpu) -> Answer:
    """Cholesky's factor, in the lower triangle."""
    matrix, size, handle = gpu.put([4, 2, 2, 10]), c_int(), made(library.cusolverDnCreate)
    library.cusolverDnSpotrf_bufferSize(handle, 0, 2, matrix, 2, byref(size))
    library.cusolverDnSpotrf(handle, 0, 2, matrix, 2, gpu.put([0] * (size.value + 1)), size, gpu.put([0], c_int))
    factor = gpu.get(matrix, 4)
    return [factor[0], factor[1], factor[3]], [2, 1, 3]


def cudnn(library: Library, gpu: Gpu) -> Answer:
    data, shape = gpu.put([1, 2, 3, 4]), made(library.cudnnCreateTensorDescriptor)
    library.cudnnSetTensor4dDescriptor(shape, 0, 0, 1, 1, 2, 2)
    library.cudnnScaleTensor(made(library.cudnnCreate), shape, data, byref(c_float(3)))
    return gpu.get(data, 4), [3, 6, 9, 12]


def nccl(library: Library, gpu: Gpu) -> Answer:
    out, alone = gpu.put([0, 0]), made(library.ncclCommInitAll, 1, None)
    library.ncclAllReduce(gpu.put([5, 6]), out, c_size_t(2), 7, 0, alone, None)  # the sum of floats
    answer = gpu.get(out, 2)
    library.ncclCommDestroy(alone)
    return answer, [5, 6]


def nvrtc(library: Library, gpu: Gpu | None) -> Answer:
    """Machine code if it knows the GPU, since its PTX may be too new for the driver."""
    program, count = made(library.nvrtcCreateProgram, KERNEL, b"answer.cu", 0, None, None), c_int()
    library.nvrtcGetNumSupportedArchs(byref(count))
    known = (c_int * count.value)()
    library.nvrtcGetSupportedArchs(known)
    arch = gpu.arch if gpu else f"sm_{known[-1]}"
    native = int(arch[3:]) in known
    library.nvrtcCompileProgram(
        program, 1, (c_char_p * 1)(f"-arch={arch if native else f'compute_{known[0]}'}".encode())
    )
    kind = "CUBIN" if native else "PTX"
    return _run_image(getattr(library, f"nvrtcGet{kind}Size"), getattr(library, f"nvrtcGet{kind}"), program, gpu)


def nvjitlink(library: Library, gpu: Gpu | None) -> Answer:
    def function(name: str) -> Callable[..., None]:
        """Before 12.3 it has only versioned names."""
        return library.__getattr__(
            f"nvJitLink{name}" if hasattr(library, "nvJitLinkCreate") else f"__nvJitLink{name}_12_0"
        )

    linker = made(function("Create"), 1, (c_char_p * 1)(f"-arch={gpu.arch if gpu else 'sm_80'}".encode()))
    function("AddData")(linker, 2, PTX, c_size_t(len(PTX) + 1), b"answer.ptx")  # NVJITLINK_INPUT_PTX
    function("Complete")(linker)
    return _run_image(function("GetLinkedCubinSize"), function("GetLinkedCubin"), linker, gpu)


def _run_image(get_size: Callable[..., None], get: Callable[..., None], handle: c_void_p, gpu: Gpu | None) -> Answer:
    """Without a GPU, the answer is that it made an ELF file."""
    size = c_size_t()
    get_size(handle, byref(size))
    image = ctypes.create_string_buffer(size.value)
    get(handle, image)
    return gpu.launch(image) if gpu else (list(image.raw[:4]), list(b"\x7fELF"))


_ON_GPU = {one.__name__: one for one in (cudart, cublas, cusparse, cufft, curand, cusolver, cudnn, nccl)}
_ON_GPU["cublasLt"] = cublas_lt
_ANYWHERE = {"nvrtc": nvrtc, "nvJitLink": nvjitlink}
NAMES = (*_ON_GPU, *_ANYWHERE)


def run(emit: Callable[..., None], libraries: list[tuple[str, str]], gpu: dict[str, Any] | None) -> None:
    """`libraries` holds the name and path of everything that is mapped."""
    device, reason = None, "it needs a GPU"
    chosen = [(name, path) for name, path in libraries if name in NAMES and "-builtins" not in path]
    if gpu and chosen:
        try:
            device = Gpu(gpu["index"], gpu["arch"])
        except (Failed, AttributeError) as error:
            reason = f"the GPU cannot be used: {error}"
    for name, path in chosen:
        emit(operating=path)
        operation: Any = _ANYWHERE.get(name) or (device and _ON_GPU[name])
        emit(operating=None, operated={path: _try(operation, path, device) if operation else ("skipped", reason)})


def _try(operation: Callable[[Library, Gpu | None], Answer], path: str, gpu: Gpu | None) -> tuple[str, str]:
    try:
        got, right = operation(Library(path, loaded=True), gpu)
    except Failed as error:
        return "failed", str(error)
    except (AttributeError, OSError) as error:
        named = re.search(r"function '(\w+)' not found|(\S*)$", str(error))  # as Windows and Linux put it
        return "skipped", f"{named and (named[1] or named[2])} is absent"
    if all(abs(one - other) < 1e-4 for one, other in zip(got, right)):
        return "passed", "" if gpu else "compiled, and not run"
    return "failed", f"it computed {list(got)} instead of {list(right)}"
