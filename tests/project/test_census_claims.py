"""Test that the census confirms an error of `check` on the faulty wheel, and refuses it on that wheel's healthy twin.

The census is a benchmark that runs `cuwheel check` on published wheels, and verifies each error with real tools. A
healthy twin is the same wheel without the fault. `Claims.is_true` is the census's judgement of one error, from what
happens to the wheel in a `RealEnvironment`, a virtual environment in which it is installed.

`offline` runs cuwheel with no package index, and a run's `findings(rule)` are those of one rule. `write_demo_wheel`
puts an extension module into a wheel as `demo._core`. `compile_kernels` builds a library with the real CUDA `toolkit`.
"""

import importlib
import struct
from pathlib import Path

import pytest

from tests.support.kernels import compile_kernels
from tests.support.kit import compile_extension, compile_library, write_demo_wheel, write_wheel

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
E_MACHINE = 18  # offsets in an ELF file
E_PHENTSIZE = 54
EM_AARCH64 = 183
# An extension module that needs NumPy's table of functions from the named module, as with NumPy's import_array().
IMPORT_ARRAY = """
void *PyImport_ImportModule(const char *), *PyObject_GetAttrString(void *, const char *), *PyInit_plain(void);
void *PyInit__core(void) {{
    return PyObject_GetAttrString(PyImport_ImportModule("{module}"), "_ARRAY_API") ? PyInit_plain() : 0;
}}
"""
# As in NumPy 2, only the module under the new name has that table.
NUMPY_2_FILES = {
    "numpy/__init__.py": "",
    "numpy/core/_multiarray_umath.py": "",
    "numpy/_core/_multiarray_umath.py": "_ARRAY_API = 1",
}


@pytest.fixture
def judge(offline, links, tmp_path, monkeypatch):
    """Return a function that gives the census's judgements of a faulty wheel's error, on it and on its twin."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    census_claims = importlib.import_module("census_claims")

    def is_true(finding, wheel, folder):
        folder.mkdir()
        environment = census_claims.RealEnvironment(folder, wheel, modules=None)
        environment.install("--no-index", "--find-links", links, "--no-cache", wheel)
        return census_claims.Claims(environment, [str(wheel)], environment.try_everything()).is_true(finding)

    def judge_both(rule, faulty, healthy, *flags):
        [finding] = offline("check", faulty, *flags).findings(rule)
        return [is_true(finding, faulty, tmp_path / "first"), is_true(finding, healthy, tmp_path / "second")]

    return judge_both


def write_twins(folder, faulty, healthy, **options):
    """Return a wheel for each of two extension modules."""
    return write_demo_wheel(folder / "faulty", faulty, **options), write_demo_wheel(folder / "ok", healthy, **options)


def with_field(binary, offset, value):
    """Return a binary with a new value in a 16-bit field of its header."""
    return binary[:offset] + struct.pack("<H", value) + binary[offset + 2 :]


def test_the_loader_confirms_a_damaged_binary(judge, tmp_path):
    twins = write_twins(tmp_path, with_field(compile_extension(), E_PHENTSIZE, 57), compile_extension())

    assert judge("corrupt-binary", *twins) == [True, False]


def test_readelf_confirms_a_cpu_that_is_too_new(judge, tmp_path):
    twins = write_twins(tmp_path, compile_extension(flags=("-Wl,-z,x86-64-v3",)), compile_extension())

    assert judge("cpu-too-new", *twins) == [True, False]


def test_readelf_confirms_small_pages(judge, tmp_path):
    builds = [compile_extension(flags=(f"-Wl,-z,max-page-size={size}",)) for size in (4096, 65536)]
    twins = write_twins(tmp_path, *(with_field(build, E_MACHINE, EM_AARCH64) for build in builds))

    assert judge("small-pages", *twins) == [True, False]


def test_the_import_confirms_a_binary_for_another_cpu(judge, tmp_path):
    twins = write_twins(tmp_path, with_field(compile_extension(), E_MACHINE, EM_AARCH64), compile_extension())

    assert judge("wrong-platform-tag", *twins) == [True, False]


def test_uv_confirms_a_module_that_is_named_for_one_python(judge, tmp_path):
    def write(name):
        files = {"demo/__init__.py": "from . import _core", f"demo/{name}": compile_extension()}
        return write_wheel(tmp_path / name, "demo", files=files)

    twins = write("_core.cpython-312-x86_64-linux-gnu.so"), write("_core.abi3.so")

    assert judge("wrong-platform-tag", *twins) == [True, False]


def test_a_real_python_confirms_that_it_lacks_a_symbol(judge, tmp_path):
    builds = compile_extension("PyLong_AsInt"), compile_extension("PyLong_AsLong")
    twins = write_twins(tmp_path, *builds, tag="cp310-abi3-linux_x86_64")

    assert judge("not-abi3", *twins) == [True, False]


def test_cuobjdump_confirms_a_missing_architecture(judge, toolkit, tmp_path):
    twins = write_twins(tmp_path, compile_kernels(toolkit, "sm_80"), compile_kernels(toolkit, "compute_80"), init="")

    assert judge("missing-arch", *twins, "--arch", "sm_90") == [True, False]


def test_readelf_confirms_a_driver_that_is_too_old(judge, tmp_path):
    builds = [compile_extension(links=[compile_library(f"libcudart.so.{major}")]) for major in (13, 12)]

    assert judge("driver-floor", *write_twins(tmp_path, *builds), "--driver", "535") == [True, False]


def test_readelf_confirms_a_name_that_says_an_older_cuda(judge, tmp_path):
    builds = [compile_extension(links=[compile_library(f"libcudart.so.{major}")]) for major in (13, 12)]
    # Neither wheel has its runtime, so neither loads. That must not pass for a wrong name.
    twins = write_twins(tmp_path, *builds, name="demo-cu12")

    assert judge("mixed-cuda-majors", *twins) == [True, False]


@pytest.mark.parametrize("init", ["from . import _core", "", "import absent_framework"])
def test_the_import_confirms_a_binary_for_numpy_1(judge, links, tmp_path, init):
    write_wheel(links, "numpy", "2.1.0", files=NUMPY_2_FILES, tag="py3-none-any")
    modules = ("numpy.core._multiarray_umath", "numpy._core._multiarray_umath")
    builds = [compile_library(module="plain", code=IMPORT_ARRAY.format(module=module)) for module in modules]

    assert judge("numpy-abi", *write_twins(tmp_path, *builds, requires=["numpy"], init=init)) == [True, False]


@pytest.mark.parametrize("init", ["import demo.ops", "", "import demo.ops, absent_framework"])
def test_the_import_confirms_a_missing_module(judge, tmp_path, init):
    files = {"demo/__init__.py": init, "demo/ops.py": "import demo._core"}
    faulty = write_wheel(tmp_path / "faulty", "demo", files=files)
    healthy = write_demo_wheel(tmp_path / "ok", compile_extension(), files=files)

    assert judge("missing-module", faulty, healthy) == [True, False]


def test_readelf_confirms_an_executable_stack_in_a_dependency(judge, links, tmp_path):
    def write(version, stack):
        helper = compile_library("libhelper.so", flags=(f"-Wl,-z,{stack}",))
        write_wheel(links, "helper", version, files={"helper/libhelper.so": helper})
        binary = compile_extension(links=[helper], rpath="$ORIGIN/../helper")
        return write_demo_wheel(tmp_path / stack, binary, [f"helper=={version}"])

    assert judge("executable-stack", write("1.0", "execstack"), write("2.0", "noexecstack")) == [True, False]
