// Each function takes arrays in host memory, and throws std::runtime_error on failure.
#pragma once

#include <array>
#include <string>

// The matrix is in CSR form: `starts` has the index of each row's first value, and `columns` each value's column.
void matvec(const int *starts, const int *columns, const float *values, const float *x, float *out, int rows, int width);
void row_sums(const int *starts, const float *values, float *out, int rows);
// `expression` is CUDA C++ in a float `x`. The first returns its cubin for sm_<sm>; the second runs it on each value.
std::string machine_code(const std::string &expression, int sm);
void apply(const std::string &expression, float *values, long long count);
std::array<int, 6> versions();  // the major and minor of cuSPARSE, NVRTC and nvJitLink
