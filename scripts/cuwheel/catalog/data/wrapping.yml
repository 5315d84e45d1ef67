# The libraries that the wrapper stands in for, and what their functions return when the library is absent.
# Source: cublas_api.h and cublasLt.h of CUDA 13.0.
cublas:
  # Programs cast one's handle to the other's, so both always come from one folder. Each needs those before it.
  libraries: [cublasLt, cublas]
  status: 1 # CUBLAS_STATUS_NOT_INITIALIZED
  returns_text: [cublasGetStatusName, cublasGetStatusString, cublasLtGetStatusName, cublasLtGetStatusString]
  returns_number: [cublasGetCudartVersion, cublasLtGetCudartVersion, cublasLtGetVersion]
