#include "operations.h"

#include <cuda.h>
#include <cuda_runtime.h>
#include <cusparse.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <functional>
#include <stdexcept>

namespace {

// Success is 0 in all of these libraries.
#define CHECK(call) \
    if (int status = (call)) throw std::runtime_error(#call " failed with status " + std::to_string(status))

struct Finally {
    std::function<void()> clean_up;
    ~Finally() { clean_up(); }
};

template <typename T> struct Managed {
    T *data = nullptr;
    size_t bytes;
    explicit Managed(size_t count, const T *host = nullptr) : bytes(count * sizeof(T)) {
        CHECK(cudaMallocManaged(&data, bytes + 1));
        if (host) CHECK(cudaMemcpy(data, host, bytes, cudaMemcpyDefault));
    }
    ~Managed() { cudaFree(data); }
    void copy_to(T *host) const {
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaMemcpy(host, data, bytes, cudaMemcpyDefault));
    }
};

// Matrices are in CSR form: `starts` has the index of each row's first value.
__global__ void row_sums_kernel(const int *starts, const float *values, float *out, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; i++) sum += values[i];
    out[row] = sum;
}

const char *const MAP_KERNEL_SOURCE = R"(
__device__ float f(float);
extern "C" __global__ void map(float *values, long long count) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < count) values[i] = f(values[i]);
})";

std::string link_time_code(const std::string &source, int sm) {
    nvrtcProgram program;
    CHECK(nvrtcCreateProgram(&program, source.c_str(), "expression.cu", 0, nullptr, nullptr));
    Finally finally{[&] { nvrtcDestroyProgram(&program); }};
    const std::string target = "--gpu-architecture=compute_" + std::to_string(sm);
    const char *options[] = {target.c_str(), "-dlto", "--relocatable-device-code=true"};
    size_t size = 0;
    if (nvrtcCompileProgram(program, 3, options) != NVRTC_SUCCESS) {
        CHECK(nvrtcGetProgramLogSize(program, &size));
        std::string log(size, 0);
        CHECK(nvrtcGetProgramLog(program, log.data()));
        throw std::runtime_error(log);
    }
    CHECK(nvrtcGetLTOIRSize(program, &size));
    std::string code(size, 0);
    CHECK(nvrtcGetLTOIR(program, code.data()));
    return code;
}

}  // namespace

void matvec(const int *starts, const int *columns, const float *values, const float *x, float *out, int rows, int width) {
    const int count = starts[rows];
    const float one = 1, zero = 0;
    Managed<int> device_starts(rows + 1, starts), device_columns(count, columns);
    Managed<float> device_values(count, values), vector(width, x), product(rows);
    cusparseHandle_t handle = nullptr;
    cusparseSpMatDescr_t matrix = nullptr;
    cusparseDnVecDescr_t input = nullptr, output = nullptr;
    Finally finally{[&] {
        if (output) cusparseDestroyDnVec(output);
        if (input) cusparseDestroyDnVec(input);
        if (matrix) cusparseDestroySpMat(matrix);
        if (handle) cusparseDestroy(handle);
    }};
    CHECK(cusparseCreate(&handle));
    CHECK(cusparseCreateCsr(&matrix, rows, width, count, device_starts.data, device_columns.data, device_values.data,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&input, width, vector.data, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&output, rows, product.data, CUDA_R_32F));
    const auto untransposed = CUSPARSE_OPERATION_NON_TRANSPOSE;
    const auto method = CUSPARSE_SPMV_ALG_DEFAULT;
    size_t bytes = 0;
    CHECK(cusparseSpMV_bufferSize(handle, untransposed, &one, matrix, input, &zero, output, CUDA_R_32F, method,
                                  &bytes));
    Managed<char> buffer(bytes);
    CHECK(cusparseSpMV(handle, untransposed, &one, matrix, input, &zero, output, CUDA_R_32F, method, buffer.data));
    product.copy_to(out);
}

void row_sums(const int *starts, const float *values, float *out, int rows) {
    Managed<int> device_starts(rows + 1, starts);
    Managed<float> device_values(starts[rows], values), sums(rows);
    row_sums_kernel<<<(rows + 255) / 256, 256>>>(device_starts.data, device_values.data, sums.data, rows);
    CHECK(cudaGetLastError());
    sums.copy_to(out);
}

std::string machine_code(const std::string &expression, int sm) {
    std::string parts[] = {link_time_code(MAP_KERNEL_SOURCE, sm),
                           link_time_code("__device__ float f(float x) { return " + expression + "; }", sm)};
    const std::string target = "-arch=sm_" + std::to_string(sm);
    const char *options[] = {"-lto", target.c_str()};
    nvJitLinkHandle linker;
    CHECK(nvJitLinkCreate(&linker, 2, options));
    Finally finally{[&] { nvJitLinkDestroy(&linker); }};
    for (auto &part : parts) CHECK(nvJitLinkAddData(linker, NVJITLINK_INPUT_LTOIR, part.data(), part.size(), "part"));
    CHECK(nvJitLinkComplete(linker));
    size_t size = 0;
    CHECK(nvJitLinkGetLinkedCubinSize(linker, &size));
    std::string code(size, 0);
    CHECK(nvJitLinkGetLinkedCubin(linker, code.data()));
    return code;
}

void apply(const std::string &expression, float *values, long long count) {
    Managed<float> device_values(count, values);  // this also gives the thread a context, which the driver needs
    int device, major, minor;
    CHECK(cudaGetDevice(&device));
    CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
    CHECK(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
    CUmodule module;
    CUfunction kernel;
    CHECK(cuModuleLoadData(&module, machine_code(expression, major * 10 + minor).data()));
    Finally finally{[&] { cuModuleUnload(module); }};
    CHECK(cuModuleGetFunction(&kernel, module, "map"));
    void *arguments[] = {&device_values.data, &count};
    CHECK(cuLaunchKernel(kernel, unsigned((count + 255) / 256), 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr));
    device_values.copy_to(values);
}

std::array<int, 6> versions() {
    std::array<int, 6> parts{};
    unsigned major, minor;
    CHECK(cusparseGetProperty(MAJOR_VERSION, &parts[0]));
    CHECK(cusparseGetProperty(MINOR_VERSION, &parts[1]));
    CHECK(nvrtcVersion(&parts[2], &parts[3]));
    CHECK(nvJitLinkVersion(&major, &minor));
    parts[4] = major, parts[5] = minor;
    return parts;
}
