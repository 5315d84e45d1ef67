"""Test which copy of a CUDA library the wrapper chooses in a real Linux process.

The libraries are stand-ins. A call's answer tells which copy it reached: by default it is the copy's CUDA major times
100. A small number is the failure status that the wrapper gives when it finds no library.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. The variable CUWHEEL_USE names the major
or the folders to use.

From the shared fixtures and helpers:
- `install_wrapped` installs a wrapped wheel that was built for CUDA 12. `call_libraries` calls the named libraries
  through it in a new process, and returns their answers and stderr.
- `write_where_pip_would` writes a stand-in library where pip would put it, and `write_standin` writes one into any
  folder. Both also write the libraries that it needs: cuBLAS for cuSOLVER, and cuBLASLt for cuBLAS.
- `write_driver` writes a stand-in for the NVIDIA driver. Its version 12060 means CUDA 12.6.
- A stand-in's entry function, such as cufftCreate, gives its answer, and `entry=False` leaves that function out.
  `caller_source` returns C code that calls it from `use_NAME`.
- `CODE_TO_LOAD_EXTENSION` is Python code that opens the extension module with ctypes, as `core`. `wrap_with_cache`
  packs an extension module into a wheel and wraps that.
"""

import pytest

from tests.support.kit import compile_extension, unzip_wheels
from tests.support.standins import caller_source, compile_standin, write_driver, write_standin, write_where_pip_would
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, call_libraries

CUBLAS_FAILURE = 1
CUSOLVER_FAILURE = 1
NVJITLINK_FAILURE = 6
CUFFT_FAILURE = 7
CURAND_FAILURE = 203


def test_the_search_order_outranks_the_drivers_major(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path / "site", "cublas")
    system_folder = write_driver(tmp_path / "system", 13000)
    copies_in_order = [
        write_standin(tmp_path / "loaded", "cublas", 11, answer=0),  # loaded in the process already
        write_where_pip_would(tmp_path / "other", "cublas", 12, answer=1),  # pip's package, in another site-packages
        write_standin(tmp_path / "conda/lib", "cublas", 11, answer=2),  # CONDA_PREFIX
        write_standin(tmp_path / "home/lib64", "cublas", 12, answer=3),  # CUDA_HOME
        write_standin(tmp_path / "path/lib", "cublas", 12, answer=4),  # CUDA_PATH
        write_standin(system_folder, "cublas", 13, answer=5),  # LD_LIBRARY_PATH
    ]
    variables = {
        "CONDA_PREFIX": tmp_path / "conda",
        "CUDA_HOME": tmp_path / "home",
        "CUDA_PATH": tmp_path / "path",
        "LD_LIBRARY_PATH": system_folder,
    }
    preload = f"import ctypes; ctypes.CDLL('{tmp_path}/loaded/libcublasLt.so.11')"

    # Each round removes the copy that won, so that the next copy wins.
    for answer, copy in enumerate(copies_in_order):
        called = call_libraries(site, "cublas", before=preload, more_sites=[tmp_path / "other"], **variables)
        assert called == ([answer], "")
        copy.unlink()
        preload = ""


@pytest.mark.parametrize(
    ("driver_cuda", "answer"), [(11080, 1100), (12020, 1200), (13000, 1300), (14000, 1300), (10020, CUBLAS_FAILURE)]
)
def test_the_drivers_major_is_preferred_and_never_exceeded(install_wrapped, tmp_path, driver_cuda, answer):
    """CUDA 11, 12 and 13 are installed. A driver for CUDA 14 takes the newest, and a driver for 10.2 can run none."""
    site = install_wrapped(tmp_path / "site", "cublas")
    for major in (11, 12, 13):
        write_where_pip_would(site, "cublas", major)

    answers, stderr = call_libraries(site, "cublas", LD_LIBRARY_PATH=write_driver(tmp_path / "driver", driver_cuda))

    assert answers == [answer]
    assert ("Upgrade the NVIDIA driver" in stderr) == (answer == CUBLAS_FAILURE)


def test_cuwheel_use_overrides_the_choice_and_cuwheel_trace_explains_it(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path / "site", "cublas")
    cublas_12 = write_where_pip_would(site, "cublas", 12)
    write_where_pip_would(site, "cublas", 13)
    toolkit = tmp_path / "toolkit"
    write_standin(toolkit / "lib64", "cublas", 11)

    answers, trace = call_libraries(site, "cublas", CUWHEEL_USE=12, CUWHEEL_TRACE=1)
    assert answers == [1200]
    assert f"cuwheel: {cublas_12}: loaded, version 12.8.4, for CUDA 12\n" in trace

    assert call_libraries(site, "cublas", CUWHEEL_USE=toolkit) == ([1100], "")
    assert call_libraries(site, "cublas", CUWHEEL_USE=f"12:{toolkit}:{site}") == ([1200], "")

    answers, stderr = call_libraries(site, "cublas", CUWHEEL_USE=14)
    assert answers == [CUBLAS_FAILURE]
    assert "Change or unset CUWHEEL_USE" in stderr


@pytest.mark.parametrize("name", ["curand", "cusparse"])
def test_a_soname_that_two_majors_share_does_not_mislead(install_wrapped, tmp_path, name):
    """Each of these libraries has the same file name in CUDA 12 and 13, so the wrapper must ask for its version."""
    site = install_wrapped(tmp_path / "site", name)
    write_standin(tmp_path / "conda/lib", name, 13)
    write_standin(tmp_path / "home/lib64", name, 12)
    variables = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": tmp_path / "home"}
    old_driver = write_driver(tmp_path / "driver", 12060)

    without_driver, _ = call_libraries(site, name, **variables)
    with_old_driver, _ = call_libraries(site, name, LD_LIBRARY_PATH=old_driver, **variables)

    assert without_driver == [1300]
    assert with_old_driver == [1200]


def test_an_unknown_version_in_another_major_than_the_builds_is_refused(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path / "site", "curand")
    write_where_pip_would(site, "curand", 13, version="10.5.0")  # newer than any cuRAND that cuwheel knows

    answers, stderr = call_libraries(site, "curand")

    assert answers == [CURAND_FAILURE]
    assert "version 10.5.0 is not one known to suit as CUDA 13's" in stderr


def test_libraries_that_link_each_other_stay_in_one_major(install_wrapped, tmp_path):
    """cuSOLVER is installed only for CUDA 12 and links cuBLAS, so cuBLAS must be of 12 too. cuFFT is independent."""
    site = install_wrapped(tmp_path / "site", "cublas", "cusolver", "cufft")
    write_where_pip_would(site, "cusolver", 12)
    write_where_pip_would(site, "cublas", 13)
    write_where_pip_would(site, "cufft", 13)

    assert call_libraries(site, "cublas", "cusolver", "cufft") == ([1200, 1200, 1300], "")


def test_an_absent_library_does_not_stop_the_rest_of_its_group(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path / "site", "cublas", "cusolver")
    write_where_pip_would(site, "cublas", 13)

    answers, _ = call_libraries(site, "cusolver", "cublas")

    assert answers == [CUSOLVER_FAILURE, 1300]

    # A cuSOLVER of CUDA 12 that appears after that choice cannot be used.
    write_where_pip_would(site, "cusolver", 12)
    (site / "nvidia/cusolver").rename(site / "hidden")
    choose_then_reveal = (
        f"{CODE_TO_LOAD_EXTENSION}core.use_cublas(); os.rename('{site}/hidden', '{site}/nvidia/cusolver')"
    )

    answers, stderr = call_libraries(site, "cusolver", before=choose_then_reveal)

    assert answers == [CUSOLVER_FAILURE]
    assert "related libraries of CUDA 13 are in use" in stderr


def test_a_library_bound_to_another_majors_dependency_is_refused(install_wrapped, tmp_path):
    """CUDA 13's cuSPARSE is loaded, and has the name that CUDA 12's cuSOLVER asks for."""
    site = install_wrapped(tmp_path / "site", "cusolver")
    write_where_pip_would(site, "cusolver", 12)
    cusparse_13 = write_standin(tmp_path / "other", "cusparse", 13, runpath="$ORIGIN")

    answers, stderr = call_libraries(site, "cusolver", before=f"import ctypes; ctypes.CDLL('{cusparse_13}')")

    assert answers == [CUSOLVER_FAILURE]
    assert "it is bound to another lib" in stderr
    assert "cannot open" not in stderr


def test_cublas_and_cublaslt_come_from_one_folder(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path / "site", "cublas", "cublasLt")
    write_where_pip_would(site, "cublasLt", 12, answer=7)  # this earlier folder has no cuBLAS, so it is passed over
    write_standin(tmp_path / "conda/lib", "cublas", 12, answer=8)

    assert call_libraries(site, "cublasLt", "cublas", CONDA_PREFIX=tmp_path / "conda") == ([8, 8], "")


def test_a_library_that_lacks_a_function_is_passed_over_if_another_has_it(install_wrapped, tmp_path):
    site = install_wrapped(tmp_path / "site", "cufft")
    write_where_pip_would(site, "cufft", 13, entry=False)

    answers, stderr = call_libraries(site, "cufft")

    assert answers == [CUFFT_FAILURE]
    assert "has no cufftCreate" in stderr

    write_standin(tmp_path / "conda/lib", "cufft", 12)

    assert call_libraries(site, "cufft", CONDA_PREFIX=tmp_path / "conda") == ([1200], "")


def test_calls_are_never_split_between_a_global_copy_and_another(wrap_with_cache, tmp_path):
    """A copy loaded with RTLD_GLOBAL gets every call that it defines. Its handles would be invalid in another copy."""
    newer_function = "int cufftDestroy(void) { return 0; }"
    code = caller_source("cufft") + "int cufftDestroy(void); int use_newer(void) { return cufftDestroy(); }"
    binary = compile_extension(links=[compile_standin("cufft", 12, code=newer_function)], code=code)
    site = unzip_wheels(tmp_path / "site", wrap_with_cache(binary))
    write_where_pip_would(site, "cufft", 13, code=newer_function)
    old_cufft = write_standin(tmp_path / "old", "cufft", 12)
    load_globally = f"import ctypes; ctypes.CDLL('{old_cufft}', ctypes.RTLD_GLOBAL)"

    alone, _ = call_libraries(site, "cufft", "newer")
    beside_global_copy, _ = call_libraries(site, "cufft", "newer", before=load_globally)

    assert alone == [1300, 0]
    assert beside_global_copy == [1200, CUFFT_FAILURE]


@pytest.mark.parametrize("producer", ["nvrtc", "cusparse"])
def test_an_nvjitlink_older_than_a_library_whose_output_it_reads_is_never_taken(install_wrapped, tmp_path, producer):
    site = install_wrapped(tmp_path / "site", "nvJitLink", producer)
    write_where_pip_would(site, "nvJitLink", 12, version="12.4.0", answer=124)
    write_where_pip_would(site, producer, 12)  # of CUDA 12.6

    answers, stderr = call_libraries(site, "nvJitLink")

    assert answers == [NVJITLINK_FAILURE]
    assert "libnvJitLink.so.12 of CUDA 12.4 is older than" in stderr

    write_standin(tmp_path / "conda/lib", "nvJitLink", 12, version="12.8.0", answer=128)

    assert call_libraries(site, "nvJitLink", producer, CONDA_PREFIX=tmp_path / "conda") == ([128, 1200], "")
