// The binary that wrapper.py measures twice: linked directly with cuBLAS, and after `cuwheel wrap` has made it call
// cuBLAS through a small library, the wrapper.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <chrono>

// Returns the time that `work` takes, divided by the `count` of things that it does.
template <typename Work> static double nanoseconds(long count, Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count;
}

// Returns the mean nanoseconds of cuBLAS's cheapest function, in which the wrapper's jump is the largest share.
extern "C" double call(long count) {
    return nanoseconds(count, [&] {
        for (long i = 0; i < count; i++) cublasGetCudartVersion();
    });
}

// Returns the mean nanoseconds of a product of two n by n matrices, or a negative number without a GPU.
extern "C" double gemm(int n, long count) {
    static cublasHandle_t handle;
    static float *data;
    const size_t most = 4096 * 4096;  // floats in each of the three matrices
    const float one = 1, zero = 0;
    if (!data && (cudaMalloc(&data, 3 * most * sizeof *data) || cudaMemset(data, 0, 3 * most * sizeof *data))) return -1;
    if (!handle && cublasCreate(&handle)) return -1;
    int failed = 0;
    const double each = nanoseconds(count, [&] {
        for (long i = 0; i < count; i++)
            failed |= cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, data, n, data + most, n, &zero,
                                  data + 2 * most, n);
        failed |= cudaDeviceSynchronize();
    });
    return failed ? -1 : each;
}
