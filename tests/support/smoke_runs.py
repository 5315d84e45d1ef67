"""Help the tests of `cuwheel smoke`, which installs a wheel and tries it in a series of named steps."""


def step_statuses(ran):
    """Return the status of each step of a run, by the step's name."""
    return {step["name"]: step["status"] for step in ran.json["steps"]}


def cublas_gemm_source(last_statement):
    """Return the C code of a cuBLAS that multiplies two 2x2 matrices into `c`, and then runs a statement."""
    return f"""
int cublasCreate_v2(void **handle) {{ return 0; }}
int cublasSgemm_v2(void *handle, int transa, int transb, int m, int n, int k, float *alpha, float *a, int lda,
                   float *b, int ldb, float *beta, float *c, int ldc) {{
    for (int i = 0; i < 4; i++) {{
        int row = i % 2;
        int column = i / 2;
        c[i] = a[row] * b[2 * column] + a[row + 2] * b[2 * column + 1];
    }}
    {last_statement}
}}
"""
