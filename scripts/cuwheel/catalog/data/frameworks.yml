# Packages that wheels often use and leave undeclared, so that their users can choose a build. The key is the name on PyPI.
# Source: the file lists of those packages.
#
#   modules     what a wheel imports of it
#   libraries   patterns for what a wheel's binaries link of it
#   symbols     how the names begin that a binary may take from it without linking it
torch:
  modules: [torch]
  libraries: [libtorch.so, libtorch_*.so, libc10.so, libc10_cuda.so, torch.dll, torch_*.dll, c10.dll, c10_cuda.dll]
  symbols: [aoti_torch_, _ZN2at, _ZNK2at, _ZN3c10, _ZNK3c10, _ZN5torch, _ZNK5torch]
tensorflow: {modules: [tensorflow], libraries: [libtensorflow_framework.so.2, libtensorflow_cc.so.2]}
jax: {modules: [jax]}
jaxlib: {modules: [jaxlib]}
paddlepaddle: {modules: [paddle], libraries: [libpaddle.so, libphi.so, libphi_core.so]}
apache-tvm-ffi: {modules: [tvm_ffi], libraries: [libtvm_ffi.so, tvm_ffi.dll], symbols: [TVMFFI]}
numpy: {modules: [numpy]}
