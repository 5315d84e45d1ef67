"""Help the tests of `cuwheel wrap`. Their wheels hold the package `demo`, with the extension module `_core`.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13.

A stand-in is a tiny copy of one of NVIDIA's libraries. Its entry function returns a number, the answer, which tells the
copies apart. The extension module's `use_<name>` calls the entry function of the library of that name.
"""

from tests.support import standins
from tests.support.kit import (
    compile_extension,
    library_versioned_by_soname,
    read_member,
    run_python,
    write_demo_wheel,
    write_wheel,
)

# Python code after which `core` is the extension module as a library, so that its C functions can be called.
CODE_TO_LOAD_EXTENSION = "import ctypes, os, demo\ncore = ctypes.CDLL(demo._core.__file__)\n"

# What each library's entry function returns when the library is absent, in the order of `standins.CUDA_LIBRARY_NAMES`:
# cuBLASLt, cuBLAS, NVRTC, nvJitLink, cuSPARSE, cuSOLVER, cuFFT and cuRAND.
FAILURE_STATUSES = [1, 1, 11, 6, 1, 1, 7, 203]


def wheel_calling(folder, soname, *functions, requires=(), **options):
    """Build a Linux wheel whose extension module imports these functions from a library."""
    binary = compile_extension(*functions, links=[library_versioned_by_soname(soname, *functions)])
    return write_demo_wheel(folder, binary, requires, **options)


def extension_calling(*names, major=12):
    """Return a Linux extension module that links these stand-ins, and has `use_<name>` to call each."""
    libraries = [standins.compile_standin(name, major) for name in names]
    return compile_extension(links=libraries, code=standins.caller_source(*names))


def publish_cublas(links, major, version, **options):
    """Put a release of NVIDIA's cuBLAS package for Linux, made of stand-ins, into the folder of wheels `links`."""
    files = {
        standins.pip_path(name, major): standins.compile_standin(name, major, **options)
        for name in ("cublasLt", "cublas")
    }
    write_wheel(links, cublas_package(major), version, files)


def cublas_package(major):
    """Return the name of NVIDIA's cuBLAS package in CUDA 12 or 13."""
    return {12: "nvidia-cublas-cu12", 13: "nvidia-cublas"}[major]


def metadata_values(wheel_path, field):
    """Return each value of a field of a wheel's METADATA."""
    lines = read_member(wheel_path, "demo-1.0.dist-info/METADATA").decode().splitlines()
    prefix = f"{field}: "
    return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]


def requirements_of(wheel_path):
    """Return a wheel's requirements."""
    return metadata_values(wheel_path, "Requires-Dist")


def hard_requirements_of(wheel_path):
    """Return those of a wheel's requirements that are under no extra."""
    return [line for line in requirements_of(wheel_path) if "extra" not in line]


def code_printing_answers(names, before=""):
    """Return Python code that runs `before`, and prints what the extension's `use_<name>` returns for each name."""
    calls = ", ".join(f"core.use_{name}()" for name in names)
    return f"{before}\n{CODE_TO_LOAD_EXTENSION}print({calls})"


def read_answers(finished):
    """Return the numbers that a process printed, and its stderr. It must have succeeded."""
    assert finished.returncode == 0, finished.stderr
    return [int(word) for word in finished.stdout.split()], finished.stderr


def call_libraries(site, *names, before="", more_sites=(), **variables):
    """Call `use_<name>` for each name in a new process on Linux. Return the answers, and what went to stderr."""
    return read_answers(run_python(code_printing_answers(names, before), site, *more_sites, **variables))


def code_racing_threads(threads_per_library):
    """Return Python code in which threads all make their first call at once, and which prints the set of answers.

    cuFFT and cuRAND are left out, because they may come from another CUDA major than the other libraries.
    """
    names = [name for name in standins.CUDA_LIBRARY_NAMES if name not in ("cufft", "curand")]
    return f"""{CODE_TO_LOAD_EXTENSION}
import threading
functions = [getattr(core, f"use_{{name}}") for name in {names * threads_per_library}]
barrier = threading.Barrier(len(functions))
answers = set()

def call(function):
    barrier.wait()
    answers.add(function())

threads = [threading.Thread(target=call, args=[function]) for function in functions]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(answers)
"""
