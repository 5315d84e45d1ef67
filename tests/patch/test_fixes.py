"""Test how `cuwheel patch` edits a Linux wheel to fix the faults that `cuwheel check` finds in it.

The real loader judges the results. A provider is a wheel that holds a needed library. A sublibrary is one that another
library opens at run time, as NVRTC opens its builtins. The preloader is a generated module that loads libraries by
their full paths. A bound is a version limit in a requirement.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run has an exit `code` and a JSON report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- Exit code 1 means that the wheel failed, 2 means bad input, and 3 means a fault of the machine or the network.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `PRINT_LOADED_LIBRARIES` is Python code that prints the path of each loaded library.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- `cusparse_wheels` publishes a tiny cuSPARSE that needs nvJitLink 12.4, and nvJitLink 12.0.76 to 12.6.85.
  `uses_cusparse` writes a wheel that calls that cuSPARSE.
- `global_cuda` makes a folder for LD_LIBRARY_PATH, which plays a CUDA that is installed on the user's machine.
- `samples.fake_nvrtc` builds an NVRTC whose function `compile` returns 1 if it can open its builtins.
- `unzip_wheels` unzips wheels into a folder that plays site-packages, and `run_python` runs code in a new process that
  imports from such folders. `read_member` returns the bytes of one file in a wheel.
"""

import tempfile

import pytest

from tests.support import samples
from tests.support.elf_files import IMAGE_KIND_CUBIN, make_fatbin_for, source_that_embeds
from tests.support.kit import (
    EXTENSION_FILE,
    PRINT_LOADED_LIBRARIES,
    compile_extension,
    compile_library,
    install_and_get_error,
    read_dynamic_entries,
    read_member,
    run_python,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)
from tests.support.samples import (
    RPATH_TO_CUBLAS,
    RPATH_TO_CUSPARSE,
    RPATH_TO_NVJITLINK,
    fake_cublas,
    global_cuda,
    write_cublas_wheels,
    write_demo_using_cublas,
)

CORE = f"demo/{EXTENSION_FILE}"


@pytest.fixture
def patch(offline, tmp_path):
    """Return a function that runs patch, and asserts what must hold of every run.

    The input is untouched, a second patch changes nothing, and check agrees with what patch said was left.
    """

    def run(path, *flags):
        before = path.read_bytes()
        ran = offline("patch", path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        again = offline("patch", ran.path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        assert path.read_bytes() == before
        assert again.wheel["edits"] == []
        assert again.path.read_bytes() == ran.path.read_bytes()
        assert offline("check", ran.path).found == ran.found
        return ran

    return run


def dynamic_tags(tmp_path, path):
    """Return DT_NEEDED, DT_RPATH and DT_RUNPATH of a wheel's extension module, as readelf shows them."""
    site = unzip_wheels(tempfile.mkdtemp(dir=tmp_path), path)
    return read_dynamic_entries(f"{site}/{CORE}")


def declared_requirements(path):
    """Return the values of the demo wheel's Requires-Dist lines."""
    lines = read_member(path, "demo-1.0.dist-info/METADATA").decode().splitlines()
    return [line.removeprefix("Requires-Dist: ") for line in lines if line.startswith("Requires-Dist")]


def source_built_with_cuda_12_6():
    """Return C code that embeds fake GPU code: one kernel, and the version string of nvcc 12.6."""
    image = b"Cuda compilation tools, release 12.6\0.text.k".ljust(64, b"\0")
    return source_that_embeds(make_fatbin_for(IMAGE_KIND_CUBIN, image, sm=80))


def test_only_the_binary_that_needs_a_path_gets_one(patch, links, tmp_path):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    bystander = compile_library("libother.so")

    ran = patch(write_demo_using_cublas(tmp_path, runpath="/build/machine/lib", files={"demo/libother.so": bystander}))

    assert ran.code == 0
    assert ran.found == []
    assert install_and_get_error(tmp_path, ran.path, provider) == ""
    tags = dynamic_tags(tmp_path, ran.path)
    assert tags["RPATH"] == [RPATH_TO_CUBLAS]
    assert tags["RUNPATH"] == []
    assert b"/build/machine" not in read_member(ran.path, CORE)
    assert read_member(ran.path, "demo/libother.so") == bystander


def test_an_indirect_library_is_linked_directly_so_that_an_old_copy_cannot_win(patch, links, tmp_path):
    providers = samples.cusparse_wheels(links)
    old_cuda = global_cuda(tmp_path, libnvJitLink=samples.fake_nvjitlink("12.1"))

    ran = patch(samples.uses_cusparse(tmp_path, ["nvidia-cusparse-cu12"]))

    site = unzip_wheels(tmp_path / "site", ran.path, providers["cusparse"], providers["12.6.85"])
    loaded = run_python("import demo" + PRINT_LOADED_LIBRARIES, site, LD_LIBRARY_PATH=old_cuda).stdout
    assert f"{site}/nvidia/nvjitlink/lib/libnvJitLink.so.12" in loaded
    assert dynamic_tags(tmp_path, ran.path)["RPATH"] == [f"{RPATH_TO_CUSPARSE}:{RPATH_TO_NVJITLINK}"]
    assert declared_requirements(ran.path) == [
        "nvidia-cusparse-cu12",
        'nvidia-nvjitlink-cu12>=12.4.99; sys_platform == "linux"',
    ]


def test_a_path_that_dlopen_relies_on_stays(patch, links, tmp_path):
    write_cublas_wheels(links)
    opens_cublas = 'void *dlopen(const char *, int); void *later(void) { return dlopen("libcublas.so.12", 2); }'
    # A binary that calls dlopen may also compute a name, so it may use any of these.
    binary = compile_extension(code=opens_cublas, runpath=f"{RPATH_TO_CUSPARSE}:{RPATH_TO_CUBLAS}:$ORIGIN/plugins")

    ran = patch(write_demo_wheel(tmp_path, binary, ["nvidia-cublas-cu12"]))

    assert dynamic_tags(tmp_path, ran.path)["RUNPATH"] == [f"{RPATH_TO_CUSPARSE}:{RPATH_TO_CUBLAS}:$ORIGIN/plugins"]


def test_a_sublibrary_is_reached(patch, tmp_path):
    files = {
        "rtc/libnvrtc.so.12": samples.fake_nvrtc(),
        "rtc/libnvrtc-builtins.so.12.4": compile_library("libnvrtc-builtins.so.12.4"),
    }

    ran = patch(write_wheel(tmp_path, "rtc", files=files))

    site = unzip_wheels(tmp_path / "site", ran.path)
    assert run_python(f"import ctypes; print(ctypes.CDLL('{site}/rtc/libnvrtc.so.12').compile())").stdout == "1\n"


@pytest.mark.parametrize(
    ("nvrtc_runpath", "flags", "exit_code_without_flags"),
    [(None, (), 0), ("$ORIGIN/elsewhere", ("--preloader",), 1)],
    ids=["by inheritance", "by the preloader"],
)
def test_a_dependencys_sublibrary_is_reached(patch, links, tmp_path, nvrtc_runpath, flags, exit_code_without_flags):
    """NVRTC inherits the extension module's DT_RPATH, unless it has a DT_RUNPATH of its own."""
    files = {
        "nvidia/cuda_nvrtc/lib/libnvrtc.so.12": samples.fake_nvrtc(runpath=nvrtc_runpath),
        "nvidia/cuda_nvrtc/builtins/libnvrtc-builtins.so.12.4": compile_library("libnvrtc-builtins.so.12.4"),
    }
    provider = write_wheel(links, "nvidia-cuda-nvrtc-cu12", "12.4.127", files)
    binary = compile_extension("compile", links=[samples.fake_nvrtc()], rpath="$ORIGIN/../nvidia/cuda_nvrtc/lib")
    path = write_demo_wheel(tmp_path, binary, ["nvidia-cuda-nvrtc-cu12"])

    assert patch(path).code == exit_code_without_flags

    site = unzip_wheels(tmp_path / "site", patch(path, *flags).path, provider)
    assert run_python("import ctypes, demo; print(ctypes.CDLL('libnvrtc.so.12').compile())", site).stdout == "1\n"


def test_an_executable_stack_is_cleared(patch, tmp_path):
    ran = patch(write_demo_wheel(tmp_path, compile_extension(flags=("-Wl,-z,execstack",))))

    print_stack_mapping = "import demo; print([line for line in open('/proc/self/maps') if '[stack]' in line])"
    assert ran.found == []
    # The stack is readable and writable, but not executable.
    assert " rw-p " in run_python(print_stack_mapping, unzip_wheels(tmp_path / "site", ran.path)).stdout


def test_a_bundled_driver_is_replaced_by_the_system_driver(patch, tmp_path):
    bundled_driver = compile_library("libcuda-0123abcd.so.1", defines=("cuInit",))  # named as auditwheel names a copy
    binary = compile_extension("cuInit", links=[bundled_driver], rpath="$ORIGIN/../demo.libs")
    system = tmp_path / "system"
    system.mkdir()
    (system / "libcuda.so.1").write_bytes(samples.driver())

    ran = patch(write_demo_wheel(tmp_path, binary, files={"demo.libs/libcuda-0123abcd.so.1": bundled_driver}))

    site = unzip_wheels(tmp_path / "site", ran.path)
    assert ran.found == ["warning[driver-link]"]
    assert (
        f"{system}/libcuda.so.1"
        in run_python("import demo" + PRINT_LOADED_LIBRARIES, site, LD_LIBRARY_PATH=system).stdout
    )
    assert not list(site.rglob("libcuda*"))


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_the_manylinux_tag_is_corrected(patch, tmp_path):
    # glibc 2.34 gave pthread_create a new symbol version, which the linker picks.
    needs_glibc_2_34 = "int pthread_create(); int start(void) { return pthread_create(0, 0, 0, 0); }"

    ran = patch(
        write_demo_wheel(tmp_path, compile_extension(code=needs_glibc_2_34), tag="py3-none-manylinux2014_x86_64")
    )

    assert ran.path.name == "demo-1.0-py3-none-manylinux_2_34_x86_64.whl"
    assert b"Tag: py3-none-manylinux_2_34_x86_64\n" in read_member(ran.path, "demo-1.0.dist-info/WHEEL")


@pytest.mark.parametrize(
    ("declared", "flags", "expected"),
    [
        # The requirement is missing, and is added.
        ([], (), ['nvidia-cublas-cu12>=12.6.0.22; sys_platform == "linux"']),
        ([], ("--bounds", "symbols"), ['nvidia-cublas-cu12>=12.4.2.65; sys_platform == "linux"']),
        (
            ["nvidia_cublas_cu12>=12,!=12.2.*; os_name == 'posix'"],  # the spelling, exclusion and marker are kept
            (),
            ['nvidia_cublas_cu12!=12.2.*,>=12.6.0.22; os_name == "posix"'],
        ),
        # The author's upper bound excludes 12.6, so the first version with the function is used.
        (["nvidia-cublas-cu12<12.5"], (), ["nvidia-cublas-cu12<12.5,>=12.4.2.65"]),
        # An exact pin stays as it is written, unless --relax is given.
        (["nvidia-cublas-cu12 (==12.6.0.22)"], ("--bounds", "symbols"), ["nvidia-cublas-cu12 (==12.6.0.22)"]),
        (["nvidia-cublas-cu12==12.6.0.22"], ("--bounds", "symbols", "--relax"), ["nvidia-cublas-cu12>=12.4.2.65"]),
    ],
)
def test_the_requirement_on_cublas_gets_a_lower_bound(patch, links, tmp_path, declared, flags, expected):
    """The wheel is built with CUDA 12.6, and calls a function that cuBLAS has had since 12.4.

    The lower bound is by default the version of the build. With `--bounds symbols` it is the first with that function.
    """
    write_cublas_wheels(links)
    binary = compile_extension("cublasNew", links=[fake_cublas()], code=source_built_with_cuda_12_6())

    ran = patch(write_demo_wheel(tmp_path, binary, declared), *flags)

    assert ran.code == 0
    assert declared_requirements(ran.path) == expected
    assert read_member(ran.path, "demo-1.0.dist-info/METADATA").endswith(b"\n\nA fixture.\n")  # the description is kept


def test_the_preloader_finds_dependencies_in_other_site_packages(patch, offline, links, tmp_path):
    providers = samples.cusparse_wheels(links)
    init = '"""Kept."""\nfrom __future__ import annotations\nfrom . import _core'

    ran = patch(samples.uses_cusparse(tmp_path, init=init), "--preloader")

    wheels = (ran.path, providers["cusparse"], providers["12.6.85"])
    sites = [unzip_wheels(tmp_path / str(number), path) for number, path in enumerate(wheels)]
    assert run_python("import demo; print(demo.__doc__)", *sites).stdout == "Kept.\n"
    assert offline("check", ran.path).findings("split-install") == []


@pytest.mark.quick
def test_what_cannot_be_fixed_stays_a_finding(patch, tmp_path):
    ran = patch(
        write_demo_wheel(tmp_path, compile_extension(links=[compile_library("libnobody.so")], runpath="/opt/lib"))
    )

    assert ran.code == 1
    assert ran.found == ["error[missing-library]", "warning[unsafe-rpath]"]  # users may have the library there


@pytest.mark.quick
def test_a_silenced_finding_is_not_fixed(patch, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[[tool.cuwheel.ignore]]\nrule = "unsafe-rpath"\nreason = "site install"')

    ran = patch(write_demo_wheel(tmp_path, compile_extension(runpath="/opt/lib")))

    assert ran.wheel["edits"] == []


@pytest.mark.quick
def test_a_dry_run_gives_reasons_and_writes_nothing(offline, links, tmp_path):
    write_cublas_wheels(links)

    ran = offline("patch", write_demo_using_cublas(tmp_path), "-o", "out", "--dry-run", "--format", "text")

    assert f"{CORE}: set DT_RPATH to {RPATH_TO_CUBLAS} (unreachable-library)" in ran.out
    assert not (tmp_path / "out").exists()


@pytest.mark.quick
def test_nothing_is_written_without_the_dependencies(offline, tmp_path):
    ran = offline("patch", write_demo_using_cublas(tmp_path, runpath="/opt"), "-o", "out")  # no cuBLAS is published

    assert ran.code == 3
    assert not (tmp_path / "out").exists()
