"""Test which copy of a CUDA library the wrapper chooses in a real Windows process, under Wine.

The libraries are stand-ins. A call's answer tells which copy it reached: by default it is the copy's CUDA major times
100. A test may give a copy another `answer`. With no library, the wrapper returns a failure status such as 7.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. The variable CUWHEEL_USE names the major
or the folders to use.

From the shared fixtures and helpers:
- `write_where_pip_would` writes a stand-in library where pip would put it, and `write_standin` writes one into any
  folder.
- `write_driver` writes a stand-in for the NVIDIA driver. Its version 12060 means CUDA 12.6.
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- `PRINT_LOADED_DLLS` is Python code that prints the path of each loaded DLL.
- `windows_wheel_calling_all` and `windows_cublas_wheel` are wrapped wheels that were built for CUDA 12.
- `call_under_wine` calls the named libraries through a wheel, and returns their answers and stderr. The name `driver`
  calls cuInit, for which the stand-in returns 42. `error` sets the thread's last error to 77, calls cuFFT and returns
  the last error. `use_worker` calls cuFFT in a new thread, and waits for it.
- `FAILURE_STATUSES` is what each of `CUDA_LIBRARY_NAMES` returns when it is absent. `CODE_TO_LOAD_EXTENSION` is Python
  code that opens the extension module with ctypes, as `core`. `code_racing_threads` returns code that prints the set of
  its threads' answers.
"""

import re

import pytest

from tests.support import dlls
from tests.support.kit import unzip_wheels
from tests.support.standin_dlls import write_driver, write_standin, write_where_pip_would
from tests.support.standins import CUDA_LIBRARY_NAMES
from tests.support.wine import PRINT_LOADED_DLLS
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, FAILURE_STATUSES, code_racing_threads

CUBLAS_FAILURE = 1
CUSOLVER_FAILURE = 1
DRIVER_FAILURE = 3
CUFFT_FAILURE = 7
LONG_PATH_PREFIX = "\\\\?\\"


@pytest.fixture
def site(windows_wheel_calling_all, tmp_path):
    """Return a site-packages with the wheel that calls every library."""
    return unzip_wheels(tmp_path / "site", windows_wheel_calling_all)


def test_every_library_is_reached_in_both_layouts_on_any_path_entry(
    wine, windows_wheel_calling_all, call_under_wine, tmp_path
):
    """The names have spaces and letters that no one code page holds, and one path is too long for the plain API."""
    site = unzip_wheels(tmp_path / "sité 包", windows_wheel_calling_all)
    long_name = "длинный" * 10
    nvidia_sites = {12: tmp_path / "Ωμέγα 😀", 13: tmp_path / long_name / long_name / long_name / long_name}

    for major, nvidia_site in nvidia_sites.items():
        installed = [write_where_pip_would(nvidia_site, name, major) for name in CUDA_LIBRARY_NAMES]

        answers, trace = call_under_wine(site, *CUDA_LIBRARY_NAMES, more_sites=[nvidia_site], CUWHEEL_TRACE=1)

        loaded = {path.removeprefix(LONG_PATH_PREFIX) for path in re.findall("cuwheel: (.*): loaded", trace)}
        assert answers == [major * 100] * len(CUDA_LIBRARY_NAMES)
        assert loaded == set(map(wine.path, installed))


def test_without_libraries_each_call_fails_with_its_own_status_and_there_is_one_message(
    wine, windows_wheel_calling_all, call_under_wine, tmp_path
):
    site = unzip_wheels(tmp_path / "sité", windows_wheel_calling_all)

    answers, stderr = call_under_wine(site, *CUDA_LIBRARY_NAMES, "driver", "error")

    callers_last_error = 77
    assert answers == [*FAILURE_STATUSES, DRIVER_FAILURE, callers_last_error]
    assert stderr.count("pip install") == 1
    assert stderr.count("the NVIDIA driver could not be loaded") == 1
    assert 'pip install "nvidia-cublas<14,>=13" ' in stderr
    assert wine.path(site / "nvidia/cublas/bin/cublasLt64_12.dll") + ": not there" in stderr


def test_the_search_order_outranks_the_drivers_major(wine, windows_cublas_wheel, call_under_wine, tmp_path):
    """The working folder is never searched, even if PATH names it."""
    site = unzip_wheels(tmp_path / "site", windows_cublas_wheel)
    added_folder = write_driver(tmp_path / "added", 13000)
    copies_in_order = [
        write_standin(tmp_path / "loaded", "cublas", 11, answer=10),  # loaded in the process already
        write_where_pip_would(site, "cublas", 11, answer=11),  # pip's package
        write_standin(tmp_path / "conda/Library/bin", "cublas", 11, answer=12),  # CONDA_PREFIX
        write_standin(tmp_path / "home/bin", "cublas", 12, answer=13),  # CUDA_HOME
        write_standin(tmp_path / "path/bin/x64", "cublas", 13, answer=14),  # CUDA_PATH
        write_standin(added_folder, "cublas", 12, answer=15),  # a folder given to os.add_dll_directory
        write_standin(tmp_path / "programs", "cublas", 13, answer=16),  # PATH
        write_standin(tmp_path, "cublas", 13, answer=17),  # the working folder
    ]
    expected_answers = [10, 11, 12, 13, 14, 15, 16, CUBLAS_FAILURE]
    variables = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": tmp_path / "home", "CUDA_PATH": tmp_path / "path"}
    extend_path = f"import os; os.environ['PATH'] += ';.;' + {wine.path(tmp_path / 'programs')!r}\n"
    preload = f"import ctypes; ctypes.CDLL({wine.path(tmp_path / 'loaded/cublasLt64_11.dll')!r})"

    # Each round removes the copy that won, so that the next copy wins.
    for expected, copy in zip(expected_answers, copies_in_order, strict=True):
        answers, _ = call_under_wine(
            site, "cublas", before=extend_path + preload, dll_folders=[added_folder], cwd=tmp_path, **variables
        )
        assert answers == [expected]
        copy.unlink()
        preload = ""


def test_the_driver_and_the_variables_steer_the_choice(wine, site, call_under_wine, tmp_path):
    write_where_pip_would(site, "cufft", 12)
    write_where_pip_would(site, "cufft", 13)
    write_standin(tmp_path / "toolkit/bin", "cufft", 12, answer=77)
    driver_12 = write_driver(tmp_path / "12", 12060)
    driver_11 = write_driver(tmp_path / "11", 11080)
    # The value names a major, a folder that does not exist, and site-packages.
    major_and_folders = f"12;{wine.path(tmp_path / 'none')};{wine.path(site)}"

    assert call_under_wine(site, "cufft", "driver", dll_folders=[driver_12]) == ([1200, 42], "")
    assert call_under_wine(site, "cufft", CUWHEEL_USE=tmp_path / "toolkit") == ([77], "")
    assert call_under_wine(site, "cufft", CUWHEEL_USE=major_and_folders) == ([1200], "")

    _, stderr = call_under_wine(site, "cufft", dll_folders=[driver_11])
    assert "Upgrade the NVIDIA driver" in stderr


def test_a_library_bound_to_another_majors_dependency_is_refused(wine, site, call_under_wine, tmp_path):
    """CUDA 13's cuSPARSE is loaded, and has the name that CUDA 12's cuSOLVER asks for."""
    write_where_pip_would(site, "cusolver", 12)
    assert call_under_wine(site, "cusolver") == ([1200], "")

    (site / "nvidia/cusparse/bin/cusparse64_12.dll").unlink()
    cusparse_13 = wine.path(write_standin(tmp_path / "other", "cusparse", 13))
    answers, stderr = call_under_wine(site, "cusolver", before=f"import ctypes; ctypes.CDLL({cusparse_13!r})")

    assert answers == [CUSOLVER_FAILURE]
    assert "it is bound to another cusparse64_12.dll" in stderr


def test_a_damaged_library_is_named_and_passed_over(wine, site, call_under_wine):
    damaged = write_where_pip_would(site, "cufft", 13)
    damaged.write_bytes(b"MZ")  # only the first two bytes of a DLL
    write_where_pip_would(site, "cufft", 12)

    answers, trace = call_under_wine(site, "cufft", CUWHEEL_TRACE=1)

    assert answers == [1200]
    assert f"{wine.path(damaged)}: error 193" in trace  # ERROR_BAD_EXE_FORMAT


def test_nvrtc_gets_its_builtins(wine, site):
    builtins = write_where_pip_would(site, "nvrtc", 12).with_name("nvrtc-builtins64_126.dll")
    builtins.write_bytes(dlls.compile_dll(builtins.name))

    modules = wine.python(f"{CODE_TO_LOAD_EXTENSION}core.use_nvrtc(){PRINT_LOADED_DLLS}", site).stdout.splitlines()

    assert wine.path(builtins) in modules


@pytest.mark.parametrize(
    ("dll_class", "in_main_thread", "workers_answer"),
    [("CDLL", True, 1300), ("CDLL", False, 1300), ("PyDLL", True, 1300), ("PyDLL", False, CUFFT_FAILURE)],
)
def test_sys_path_is_known_to_a_thread_that_python_waits_for(
    wine, site, tmp_path, dll_class, in_main_thread, workers_answer
):
    """PyDLL keeps the GIL during a call, so the wrapper must have read sys.path earlier.

    It has no chance to do so if the import happened outside the main thread.
    """
    write_where_pip_would(tmp_path / "other", "cufft", 13)
    script = f"""
import ctypes, threading

def run():
    import demo
    core = ctypes.{dll_class}(demo._core.__file__)
    print(core.use_worker(), core.use_cufft())

if {in_main_thread}:
    run()
else:
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
"""

    finished = wine.python(script, site, tmp_path / "other", timeout=60)

    assert finished.returncode == 0
    assert finished.stdout == f"{workers_answer} 1300\n"


def test_threads_that_race_to_the_first_calls_agree_on_one_major(wine, site):
    """Only CUDA 12 has cuSOLVER here, so a thread that considered only its own library would wrongly take 13."""
    for name in CUDA_LIBRARY_NAMES:
        write_where_pip_would(site, name, 12)
        if name != "cusolver":
            write_where_pip_would(site, name, 13)

    runs = [wine.python(code_racing_threads(threads_per_library=2), site, timeout=60) for _ in range(3)]

    assert {(run.stdout, run.stderr) for run in runs} == {("{1200}\n", "")}
