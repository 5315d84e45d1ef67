// The operator torch.ops.rmsnorm.forward: each row of x, divided by its root mean square and scaled by weight.
#include <Python.h>

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

namespace {

constexpr int kThreads = 256;

// One block normalises one row.
__global__ void normalise(const float *x, const float *weight, float *y, int64_t width, float epsilon) {
    __shared__ float sums[kThreads];
    x += blockIdx.x * width;
    y += blockIdx.x * width;

    float sum = 0;
    for (int64_t i = threadIdx.x; i < width; i += kThreads) sum += x[i] * x[i];
    sums[threadIdx.x] = sum;
    __syncthreads();
    for (int half = kThreads / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
        __syncthreads();
    }

    const float scale = rsqrtf(sums[0] / width + epsilon);
    for (int64_t i = threadIdx.x; i < width; i += kThreads) y[i] = x[i] * scale * weight[i];
}

at::Tensor forward(const at::Tensor &input, const at::Tensor &weight, double epsilon) {
    TORCH_CHECK(input.scalar_type() == at::kFloat && weight.scalar_type() == at::kFloat, "both must be float32");
    TORCH_CHECK(input.device() == weight.device(), "both must be on one GPU");
    TORCH_CHECK(input.dim() > 0 && weight.dim() == 1 && weight.size(0) == input.size(-1),
                "weight must have one value for each column");
    const c10::cuda::CUDAGuard guard(input.device());
    const at::Tensor x = input.contiguous();
    const at::Tensor scale = weight.contiguous();
    at::Tensor y = at::empty_like(x);
    if (x.numel() == 0) return y;

    const int64_t width = x.size(-1);
    normalise<<<x.numel() / width, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<float>(), scale.data_ptr<float>(), y.data_ptr<float>(), width, epsilon);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return y;
}

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};

}  // namespace

TORCH_LIBRARY(rmsnorm, library) { library.def("forward(Tensor x, Tensor weight, float epsilon) -> Tensor"); }
TORCH_LIBRARY_IMPL(rmsnorm, CUDA, library) { library.impl("forward", forward); }

// The module is empty. Importing it registers the operator.
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
