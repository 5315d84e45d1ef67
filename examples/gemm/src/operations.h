// Each function takes row-major arrays in host memory, and throws std::runtime_error on failure.
#pragma once

// The first matrix is m by k, the second k by n, and `out` m by n.
void matmul(const float *a, const float *b, float *out, int m, int k, int n);
void linear(const float *x, const float *weight, const float *bias, float *out, int m, int k, int n);
void leaky_relu(const float *x, float *out, long long count, float slope);
int cublas_property(int which);  // a part of cuBLAS's version: 0 for the major, 1 the minor and 2 the patch
