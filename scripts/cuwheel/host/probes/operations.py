"""Give each of NVIDIA's libraries that is loaded one small computation with a known answer: its "operation".

This runs in a child process, and reports through `emit`: `operating`, the path of the library being tried, and then
`operated`, {path: (status, reason)}, where the status is passed, failed or skipped.

A missing function means "skipped", and a call that fails means "failed". So some operations look up their main
function first, to be skipped before creating a handle can fail.

A `Library` exposes a shared library's C functions. It raises CudaError if one fails, and AttributeError if one is
missing. `output_of` calls a function that stores its result through its first argument, and returns that result.
`gpu.upload` copies numbers into a new array on the GPU, and `gpu.download` reads an array back. An `Answer` pairs what
was computed with what was expected.
"""

from __future__ import annotations

import ctypes
import re
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint, c_uint64
from typing import Any, Callable

from . import compilers
from .cuda_api import CudaError, Library, output_of
from .gpu import Answer, Gpu

# From NVIDIA's headers. The values are the same in CUDA 11, 12 and 13.
CUDA_R_32F = 0
CUBLAS_OP_N = 0
CUBLAS_COMPUTE_32F = 68
CUBLAS_FILL_MODE_LOWER = 0
CUDNN_DATA_FLOAT = 0
CUDNN_TENSOR_NCHW = 0
CUFFT_C2C = 0x29
CUFFT_FORWARD = -1
CURAND_RNG_QUASI_SOBOL32 = 201
CUSPARSE_INDEX_32I = 2
CUSPARSE_INDEX_BASE_ZERO = 0
CUSPARSE_OPERATION_NON_TRANSPOSE = 0
CUSPARSE_SPMV_ALG_DEFAULT = 0
NCCL_FLOAT32 = 7
NCCL_SUM = 0

# The scalars of `alpha * product + beta * result`.
_ALPHA = byref(c_float(1))
_BETA = byref(c_float(0))
# Two 2x2 matrices and their product, by columns.
_ORDER = 2
_LEFT = [1, 3, 2, 4]
_RIGHT = [5, 7, 6, 8]
_PRODUCT = [19, 43, 22, 50]
_DEFAULT_STREAM = None
_TOLERANCE = 1e-4


def cudart(library: Library, gpu: Gpu) -> Answer:
    """Allocate an int, and set each of its bytes."""
    size = c_size_t(ctypes.sizeof(c_int))
    result = output_of(library.cudaMalloc, size)
    library.cudaMemset(result, 0x07, size)
    return Answer(actual=gpu.download(result, 1, c_int), expected=[0x07070707])


def cublas(library: Library, gpu: Gpu) -> Answer:
    """Multiply two matrices."""
    result = gpu.upload([0, 0, 0, 0])
    multiply = library.cublasSgemm_v2
    handle = output_of(library.cublasCreate_v2)
    left = gpu.upload(_LEFT)
    right = gpu.upload(_RIGHT)
    dimensions = (_ORDER, _ORDER, _ORDER)  # m, n and k
    stride = _ORDER  # each matrix's leading dimension
    multiply(handle, CUBLAS_OP_N, CUBLAS_OP_N, *dimensions, _ALPHA, left, stride, right, stride, _BETA, result, stride)
    return Answer(actual=gpu.download(result, 4), expected=_PRODUCT)


def cublas_lt(library: Library, gpu: Gpu) -> Answer:
    """Multiply two matrices."""
    result = gpu.upload([0, 0, 0, 0])
    handle = output_of(library.cublasLtCreate)
    descriptor = output_of(library.cublasLtMatmulDescCreate, CUBLAS_COMPUTE_32F, CUDA_R_32F)
    rows = columns = c_uint64(_ORDER)
    stride = c_int64(_ORDER)
    layout = output_of(library.cublasLtMatrixLayoutCreate, CUDA_R_32F, rows, columns, stride)
    factors = (gpu.upload(_LEFT), layout, gpu.upload(_RIGHT), layout)
    in_place = (result, layout, result, layout)
    default_algorithm = None
    no_workspace = (None, c_size_t(0))
    library.cublasLtMatmul(
        handle, descriptor, _ALPHA, *factors, _BETA, *in_place, default_algorithm, *no_workspace, _DEFAULT_STREAM
    )
    return Answer(actual=gpu.download(result, 4), expected=_PRODUCT)


def cusparse(library: Library, gpu: Gpu) -> Answer:
    """Multiply the sparse matrix [[1, 0, 2], [0, 3, 0]] by a vector."""
    result = gpu.upload([0, 0])
    handle = output_of(library.cusparseCreate)
    rows = c_int64(2)
    columns = c_int64(3)
    nonzeros = c_int64(3)
    row_offsets = gpu.upload([0, 2, 3], c_int)
    column_indexes = gpu.upload([0, 2, 1], c_int)
    values = gpu.upload([1, 2, 3])
    types = (CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F)
    matrix = output_of(library.cusparseCreateCsr, rows, columns, nonzeros, row_offsets, column_indexes, values, *types)
    vector = output_of(library.cusparseCreateDnVec, columns, gpu.upload([4, 5, 6]), CUDA_R_32F)
    result_vector = output_of(library.cusparseCreateDnVec, rows, result, CUDA_R_32F)

    operands = (CUSPARSE_OPERATION_NON_TRANSPOSE, _ALPHA, matrix, vector, _BETA, result_vector)
    workspace_bytes = c_size_t()
    library.cusparseSpMV_bufferSize(handle, *operands, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, byref(workspace_bytes))
    workspace = gpu.upload([0] * (workspace_bytes.value // ctypes.sizeof(c_float) + 1))
    library.cusparseSpMV(handle, *operands, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, workspace)
    return Answer(actual=gpu.download(result, 2), expected=[16, 15])


def cufft(library: Library, gpu: Gpu) -> Answer:
    """Transform four complex numbers, in place."""
    data = gpu.upload([1, 0, 2, 0, 3, 0, 4, 0])  # pairs of real and imaginary parts
    length = 4
    batches = 1
    transform = library.cufftExecC2C
    plan = output_of(library.cufftPlan1d, length, CUFFT_C2C, batches, ctype=c_int)
    transform(plan, data, data, CUFFT_FORWARD)
    return Answer(actual=gpu.download(data, 8), expected=[10, 0, -2, 2, -2, 0, -2, -2])


def curand(library: Library, gpu: Gpu) -> Answer:
    """Generate the first four numbers of Sobol's sequence."""
    result = gpu.upload([1, 1, 1, 1], c_uint)
    generate = library.curandGenerate
    generator = output_of(library.curandCreateGenerator, CURAND_RNG_QUASI_SOBOL32)
    generate(generator, result, c_size_t(4))
    fractions = [value / 2**32 for value in gpu.download(result, 4, c_uint)]
    return Answer(actual=fractions, expected=[0, 0.5, 0.75, 0.25])


def cusolver(library: Library, gpu: Gpu) -> Answer:
    """Compute a matrix's Cholesky factor, which takes the place of its lower triangle."""
    matrix = gpu.upload([4, 2, 2, 10])
    handle = output_of(library.cusolverDnCreate)
    stride = _ORDER
    operands = (CUBLAS_FILL_MODE_LOWER, _ORDER, matrix, stride)
    workspace_length = c_int()
    library.cusolverDnSpotrf_bufferSize(handle, *operands, byref(workspace_length))
    workspace = gpu.upload([0] * (workspace_length.value + 1))
    failure_info = gpu.upload([0], c_int)
    library.cusolverDnSpotrf(handle, *operands, workspace, workspace_length, failure_info)
    top_left, bottom_left, _, bottom_right = gpu.download(matrix, 4)
    return Answer(actual=[top_left, bottom_left, bottom_right], expected=[2, 1, 3])


def cudnn(library: Library, gpu: Gpu) -> Answer:
    """Multiply a tensor by 3, in place."""
    data = gpu.upload([1, 2, 3, 4])
    descriptor = output_of(library.cudnnCreateTensorDescriptor)
    shape = (1, 1, 2, 2)
    library.cudnnSetTensor4dDescriptor(descriptor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, *shape)
    scale = library.cudnnScaleTensor
    handle = output_of(library.cudnnCreate)
    scale(handle, descriptor, data, byref(c_float(3)))
    return Answer(actual=gpu.download(data, 4), expected=[3, 6, 9, 12])


def nccl(library: Library, gpu: Gpu) -> Answer:
    """Sum an array over a communicator that has this GPU alone."""
    result = gpu.upload([0, 0])
    gpu_count = 1
    communicator = output_of(library.ncclCommInitAll, gpu_count, None)
    data = gpu.upload([5, 6])
    library.ncclAllReduce(data, result, c_size_t(2), NCCL_FLOAT32, NCCL_SUM, communicator, _DEFAULT_STREAM)
    sums = gpu.download(result, 2)
    library.ncclCommDestroy(communicator)
    return Answer(actual=sums, expected=[5, 6])


_COMPILERS = {"nvrtc": compilers.nvrtc, "nvJitLink": compilers.nvjitlink}  # these need no GPU
OPERATIONS: dict[str, Callable[[Library, Any], Answer]] = {
    "cudart": cudart,
    "cublas": cublas,
    "cublasLt": cublas_lt,
    "cusparse": cusparse,
    "cufft": cufft,
    "curand": curand,
    "cusolver": cusolver,
    "cudnn": cudnn,
    "nccl": nccl,
    **_COMPILERS,
}
LIBRARY_NAMES = tuple(OPERATIONS)


def run(emit: Callable[..., None], libraries: list[tuple[str, str]], gpu_found: dict[str, Any] | None) -> None:
    """Try each of the loaded `libraries`, given by name and path, that has an operation.

    `gpu_found` has the `index` and the `arch` of the GPU to use, or is None on a machine without one.
    """
    # libnvrtc-builtins is listed under the name `nvrtc` too, but it is only a helper, without NVRTC's functions.
    to_try = [(name, path) for name, path in libraries if name in OPERATIONS and "-builtins" not in path]
    gpu = None
    why_no_gpu = "it needs a GPU"
    if gpu_found and to_try:
        try:
            gpu = Gpu(gpu_found["index"], gpu_found["arch"])
        except (CudaError, AttributeError) as error:
            why_no_gpu = f"the GPU cannot be used: {error}"

    for name, path in to_try:
        emit(operating=path)
        outcome = ("skipped", why_no_gpu)
        if gpu or name in _COMPILERS:
            outcome = try_library(name, path, gpu)
        emit(operating=None, operated={path: outcome})


def try_library(name: str, path: str, gpu: Gpu | None) -> tuple[str, str]:
    """Run one loaded library's operation, and return its status and the reason for that."""
    try:
        actual, expected = OPERATIONS[name](Library(path, already_loaded=True), gpu)
    except CudaError as error:
        return "failed", str(error)
    except (AttributeError, OSError) as error:
        return "skipped", f"{_absent_name(error)} is absent"
    if not all(abs(value - wanted) < _TOLERANCE for value, wanted in zip(actual, expected)):
        return "failed", f"it computed {list(actual)} instead of {list(expected)}"
    if gpu is None:
        return "passed", "compiled, and not run"
    return "passed", ""


def _absent_name(error: Exception) -> str:
    """Return the name that ctypes could not find. Windows puts it in quotes, and Linux at the end of the message."""
    quoted = re.search(r"function '(\w+)' not found", str(error))
    if quoted:
        return quoted[1]
    return re.split(r"\s", str(error))[-1]
