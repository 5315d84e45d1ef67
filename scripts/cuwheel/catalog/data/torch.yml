# torch's builds and libraries.
# Sources: PyTorch's release compatibility matrix; the file lists of its wheels on PyPI, from 2.5 to 2.14; and, for
# aarch64, the listing of PyTorch's index that Comfy-Forge/cuda-wheels took in August 2026. 2.14 is taken to be as 2.13.
#
# Each minor release. Where PyTorch's index can be asked, only `pypi` is used.
#   patches   how many versions it has: 2 for 2.9.0 and 2.9.1
#   cuda      the CUDA releases of its builds for Linux x86-64 and for Windows
#   aarch64   those of its builds for Linux on aarch64
#   pypi      that of its build on PyPI, for Linux x86-64
#   python    the Pythons that it has on every system
releases:
  "2.5":
    patches: 2
    cuda: ["11.8", "12.1", "12.4"]
    aarch64: ["12.4"]
    pypi: "12.4"
    python: ["3.9", "3.10", "3.11", "3.12"]
  "2.6":
    patches: 1
    cuda: ["11.8", "12.4", "12.6"]
    aarch64: ["12.6"]
    pypi: "12.4"
    python: ["3.9", "3.10", "3.11", "3.12", "3.13"]
  "2.7":
    patches: 2
    cuda: ["11.8", "12.6", "12.8"]
    aarch64: ["12.8"]
    pypi: "12.6"
    python: ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t"]
  "2.8":
    patches: 1
    cuda: ["12.6", "12.8", "12.9"]
    aarch64: ["12.9"]
    pypi: "12.8"
    python: ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t"]
  "2.9":
    patches: 2
    cuda: ["12.6", "12.8", "13.0"]
    aarch64: ["12.6", "12.8", "13.0"]
    pypi: "12.8"
    python: ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
  "2.10":
    patches: 1
    cuda: ["12.6", "12.8", "13.0"]
    aarch64: ["12.6", "12.8", "13.0"]
    pypi: "12.8"
    python: ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
  "2.11":
    patches: 1
    cuda: ["12.6", "12.8", "13.0"]
    aarch64: ["12.6", "12.8", "13.0"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
  "2.12":
    patches: 2
    cuda: ["12.6", "13.0", "13.2"]
    aarch64: ["12.6", "13.0", "13.2"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
  "2.13":
    patches: 1
    cuda: ["12.6", "13.0", "13.2"]
    aarch64: ["12.6", "13.0", "13.2"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
  "2.14":
    patches: 2
    cuda: ["12.6", "13.0", "13.2"]
    aarch64: ["12.6", "13.0", "13.2"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
# Its own libraries, without `lib` and the file's suffix.
libraries:
  - c10
  - c10_cuda
  - caffe2_nvrtc
  - shm
  - torch
  - torch_cpu
  - torch_cuda
  - torch_cuda_linalg
  - torch_global_deps
  - torch_nvshmem
  - torch_python
# The namespaces of its C++ interface, which changes with each minor release.
namespaces: [at, c10, c10d, caffe2, torch]
# Patterns for the functions of its stable ABI, by the release that brought them. Those that are not here came before
# 2.10, or after the last release here. Source: torch/csrc/stable/c/shim_function_versions.txt, for the CPU and CUDA.
stable_functions:
  "2.10": >-
    aoti_torch_aten_full aoti_torch_aten_subtract_Tensor aoti_torch_cuda__scaled_grouped_mm torch_c10_cuda_check_msg
    torch_c10_cuda_free_error_msg torch_call_dispatcher torch_cuda_stream_synchronize torch_delete_list
    torch_delete_string torch_get_const_data_ptr torch_get_cuda_stream_from_pool torch_get_current_cuda_blas_handle
    torch_get_mutable_data_ptr torch_get_num_threads torch_get_thread_idx torch_library_impl torch_list_get_item
    torch_list_push_back torch_list_set_item torch_list_size torch_new_list_reserve_size torch_new_string_handle
    torch_parallel_for torch_parse_device_string torch_set_current_cuda_stream torch_set_requires_grad
    torch_string_c_str torch_string_length
  "2.11": >-
    aoti_torch_*_nonzero_static aoti_torch_cuda__flash_attention_forward_quantized
    aoti_torch_cuda__scaled_dot_product_flash_attention_quantized aoti_torch_cuda_mm_dtype_out
    torch_dtype_float4_e2m1fn_x2 torch_dtype_float8_e8m0fnu torch_from_blob
  "2.12": >-
    aoti_torch_*__grouped_mm aoti_torch_*_rand*_like* aoti_torch_cuda__flash_attention_forward_no_dropout_inplace*
    aoti_torch_cuda__flash_attention_forward_v2 aoti_torch_dtype_float4_e2m1fn_x2 aoti_torch_dtype_float8_e8m0fnu
    torch_library_def_with_tags torch_tag_*
  "2.13": >-
    aoti_torch_*_grid_sampler_3d* torch_delete_generator torch_delete_stable_ivalue torch_exception_get_what*
    torch_generator_get_device torch_library_set_python_module torch_new_generator_handle torch_new_stable_ivalue
    torch_stream_native_handle
  "2.14": >-
    torch_has_storage torch_tensor_from_pyobject torch_tensor_to_pyobject
  "2.15": >-
    torch_device_from_pyobject torch_device_to_pyobject torch_dtype_from_pyobject torch_dtype_to_pyobject
    torch_is_tensor_pyobject
