"""Test how `cuwheel wrap` turns a Linux wheel's requirements on NVIDIA's packages into an extra for each CUDA major.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. A hard requirement is one that belongs to
no extra. --default-major names the major whose packages stay hard requirements, and `build` means that of the build.
`cuwheel repair` runs `wrap` as one of its steps.

From the shared fixtures and helpers:
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. The report's `wrapping` has an
  entry for each wrapper.
- `wheel_calling` writes the wheel `demo`, whose extension module imports the given functions from one library.
- A run's `path` is the wheel that it wrote.
- `offline` runs any command with no package index. It finds only the wheels in the folder `links`, where
  `publish_cublas` puts a tiny cuBLAS of the given CUDA major and version.
"""

import pytest

from tests.support.wrapping import metadata_values, publish_cublas, requirements_of, wheel_calling


@pytest.mark.parametrize(
    ("flags", "hard_requirements"),
    [
        ([], []),
        (["--default-major", "build"], ['nvidia-cublas-cu12>=12.4; os_name == "posix"']),
        (["--default-major", "cu13"], ['nvidia-cublas<14,>=13; os_name == "posix"']),
    ],
)
def test_wrapped_requirements_become_extras(run_wrap, tmp_path, flags, hard_requirements):
    unrelated = ["numpy", "nvidia-cudnn-cu12", 'pytest; extra == "test"']
    requires = [*unrelated, 'nvidia-cublas-cu12>=12.4; os_name == "posix"']
    built = wheel_calling(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=requires, extras=["test"])

    wrapped = run_wrap(built, "--majors", "12,13", *flags).path

    in_extras = [
        'nvidia-cublas-cu12>=12.4; os_name == "posix" and extra == "cu12"',
        'nvidia-cublas<14,>=13; os_name == "posix" and extra == "cu13"',
    ]
    assert sorted(requirements_of(wrapped)) == sorted([*unrelated, *hard_requirements, *in_extras])
    assert metadata_values(wrapped, "Provides-Extra") == ["test", "cu12", "cu13"]


@pytest.mark.usefixtures("run_wrap")  # for its cache
@pytest.mark.parametrize(
    ("flags", "majors", "stays_hard"),
    [([], [12, 13], True), (["--majors", "12"], [12], True), (["--majors", "12,13"], [12, 13], False)],
)
def test_repair_keeps_requirements_hard_unless_several_majors_are_requested(
    offline, links, tmp_path, flags, majors, stays_hard
):
    publish_cublas(links, 12, "12.8.4.1")
    built = wheel_calling(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"])

    ran = offline("repair", built, *flags)

    assert ran.code == 0
    assert ran.wheel["wrapping"][0]["majors"] == majors
    assert ("nvidia-cublas-cu12" in requirements_of(ran.path)) == stays_hard


def test_only_the_wrapped_extras_of_cuda_toolkit_become_optional(run_wrap, tmp_path):
    built = wheel_calling(tmp_path, "libcufft.so.11", "cufftCreate", requires=["cuda-toolkit[cufft,npp]==12.*"])

    wrapped = run_wrap(built, "--majors", "12").path

    assert requirements_of(wrapped) == ["cuda-toolkit[npp]==12.*", 'cuda-toolkit[cufft]==12.*; extra == "cu12"']


def test_an_extra_asks_for_a_release_that_has_every_import(run_wrap, tmp_path):
    built = wheel_calling(tmp_path, "libcublas.so.13", "cublasSgemmGroupedBatched")  # early releases of CUDA 12 lack it

    wrapped = run_wrap(built).path

    assert 'nvidia-cublas-cu12>=12.9.3.13; extra == "cu12"' in requirements_of(wrapped)


def test_a_package_that_python_code_loads_stays_required(run_wrap, tmp_path):
    init = "import ctypes\nctypes.CDLL('libcublas.so.12')\nfrom . import _core\n"
    built = wheel_calling(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"], init=init)

    wrapped = run_wrap(built).path

    assert "nvidia-cublas-cu12" in requirements_of(wrapped)
