"""Test that `check` raises no error for what healthy published wheels do. Most tests also try a broken wheel.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `install_and_get_error` installs wheels and really imports `demo`. It returns the error, or "" if there is none.
- `fake_cublas` and `fake_nvrtc` build stand-ins for NVIDIA's libraries. `write_cublas_wheels` publishes one, at
  `RPATH_TO_CUBLAS`.
- `compile_library` and `library_versioned_by_soname` compile shared libraries, whose `links` are the libraries that
  they need.

NVRTC is NVIDIA's run-time compiler, which opens a second library, its "builtins". cuda-pathfinder is NVIDIA's Python
package for loading its libraries.

The fixture `cuwheel` runs a command line in this process.

Exit code 3 means that the machine or a server failed.
"""

import pytest

from tests.support import fatbins
from tests.support.kit import (
    compile_extension,
    compile_library,
    install_and_get_error,
    library_versioned_by_soname,
    write_demo_wheel,
    write_wheel,
)
from tests.support.samples import RPATH_TO_CUBLAS, fake_cublas, fake_nvrtc, write_cublas_wheels, write_demo_using_cublas


def module_that_links(name, library_name):
    return compile_library(links=(compile_library(library_name),), module=name)


@pytest.mark.parametrize(("own_files", "expected"), [({}, []), ({"space/real.py": ""}, ["error[file-collision]"])])
def test_the_init_file_of_a_shared_namespace_is_no_collision(offline, links, tmp_path, own_files, expected):
    write_wheel(links, "other", files={"space/__init__.py": "", "space/other/__init__.py": ""})
    files = {"space/__init__.py": "# a licence", "space/demo/__init__.py": "", **own_files}

    assert offline("check", write_wheel(tmp_path, "demo", files=files, requires=["other"])).found == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [("tests/__init__.py", []), ("demo/include/a.h", []), ("LICENSE", []), ("demo/a.bin", ["warning[file-collision]"])],
)
def test_a_file_that_is_never_run_is_no_error_when_it_collides(offline, links, tmp_path, path, expected):
    write_wheel(links, "other", files={path: "theirs"})

    assert (
        offline("check", write_demo_wheel(tmp_path, compile_extension(), ["other"], files={path: "ours"})).found
        == expected
    )


@pytest.mark.parametrize(("is_linked", "expected"), [(True, []), (False, ["error[missing-sublibrary]"])])
def test_nvrtc_takes_renamed_builtins_that_are_linked_with_it(offline, tmp_path, is_linked, expected):
    """The real NVRTC 12.6 compiles in the first case, and fails in the other."""
    compiler = fake_nvrtc("libnvrtc-0123abcd.so.12")
    builtins = compile_library("libnvrtc-builtins-4567abcd.so.12.4")
    files = {"demo/libnvrtc-0123abcd.so.12": compiler, "demo/libnvrtc-builtins-4567abcd.so.12.4": builtins}
    module = compile_extension(links=[compiler, builtins] if is_linked else [compiler], rpath="$ORIGIN")

    assert offline("check", write_demo_wheel(tmp_path, module, files=files)).found == expected


def test_a_computed_import_reaches_its_modules_and_leaves_the_others_optional(offline, tmp_path):
    init = "import importlib, sys\nimportlib.import_module(f'.v{sys.version_info[0]}', __package__)"
    files = {
        "demo/__init__.py": init,
        "demo/v3/__init__.py": "from . import _core",
        "demo/v3/_core.abi3.so": compile_extension(),
        "demo/_mpi.abi3.so": module_that_links("_mpi", "libmpi.so.40"),
    }
    path = write_wheel(tmp_path, "demo", files=files)

    assert install_and_get_error(tmp_path, path) == ""
    assert offline("check", path).found == ["warning[missing-library]"]


@pytest.mark.parametrize(("needed", "severity"), [("libmpi.so.40", "warning"), ("libcublas.so.12", "error")])
def test_a_plugin_may_lack_its_library_if_most_of_the_wheel_loads_and_that_is_not_cuda(
    offline, tmp_path, needed, severity
):
    files = {
        "demo/_more.abi3.so": compile_library(module="_more"),
        "demo/_plugin.abi3.so": module_that_links("_plugin", needed),
    }

    ran = offline("check", write_demo_wheel(tmp_path, compile_extension(), init="", files=files))

    assert ran.found == [f"{severity}[missing-library]"]


@pytest.mark.parametrize("init", ["from . import _core", ""])
def test_an_optional_library_that_an_extra_installs_is_a_note(offline, links, tmp_path, init):
    write_cublas_wheels(links)
    files = {
        "demo/_blas.abi3.so": compile_library(
            calls=("cublasOld",), links=(fake_cublas(),), rpath=RPATH_TO_CUBLAS, module="_blas"
        )
    }
    path = write_demo_wheel(
        tmp_path, compile_extension(), ["nvidia-cublas-cu12; extra == 'blas'"], init, files, extras=["blas"]
    )

    [finding] = offline("check", path).findings("missing-library")

    assert finding["severity"] == "note"
    assert finding["message"].endswith("The extra blas installs it.")


def test_an_extra_for_development_is_followed_only_on_request(offline, links, tmp_path):
    write_wheel(links, "plugin", files={"demo/__init__.py": "# another package's"})
    path = write_demo_wheel(tmp_path, compile_extension(), ["plugin; extra == 'test-cu12'"], extras=["test-cu12"])

    ran = offline("check", path)

    assert ran.found == []
    assert {"name": "extra test-cu12", "status": "skipped"}.items() <= ran.wheel["scenarios"][-1].items()
    assert offline("check", path, "--extra", "test-cu12").found == ["error[file-collision]"]


def test_harmless_shadowing_inside_a_dependency_is_a_note(offline, links, tmp_path):
    """A CUDA on LD_LIBRARY_PATH would win over cuBLAS's own cuBLASLt, which is `shadowable-library`.

    No old release lacks a symbol, and only NVIDIA could change how cuBLAS finds it.
    """
    part = library_versioned_by_soname("libcublasLt.so.12", "cublasLtCreate")
    whole = library_versioned_by_soname(
        "libcublas.so.12", "cublasOld", calls=("cublasLtCreate",), links=(part,), runpath="$ORIGIN"
    )
    files = {"nvidia/cublas/lib/libcublas.so.12": whole, "nvidia/cublas/lib/libcublasLt.so.12": part}
    write_wheel(links, "nvidia-cublas-cu12", "12.4.2.65", files)

    ran = offline("check", write_demo_using_cublas(tmp_path, rpath=RPATH_TO_CUBLAS))

    assert [finding["severity"] for finding in ran.findings("shadowable-library")] == ["note"]


@pytest.mark.parametrize(
    ("init", "symptom"),
    [
        ("from . import _core", "The import fails"),
        ("import sys\nif len(sys.argv) > 9:\n    from . import _core", "the import may need it"),
    ],
)
def test_the_import_is_said_to_fail_only_if_it_does(offline, tmp_path, init, symptom):
    path = write_demo_wheel(tmp_path, compile_extension(links=[compile_library("libnobody.so")]), init=init)

    [finding] = offline("check", path).findings("missing-library")

    assert symptom in finding["message"]
    assert bool(install_and_get_error(tmp_path, path)) == (symptom == "The import fails")


def test_an_old_dependency_with_a_malformed_requirement_does_not_stop_the_check(offline, links, tmp_path):
    write_cublas_wheels(links)
    files = {"helper/__init__.py": ""}
    write_wheel(links, "helper", "1.0", files, requires=["nvidia-cublas-cu12 (>=12.*)"])
    write_wheel(links, "helper", "2.0", files, requires=["nvidia-cublas-cu12"])

    assert offline("check", write_demo_using_cublas(tmp_path, requires=["helper"], rpath=RPATH_TO_CUBLAS)).code == 0


@pytest.mark.parametrize("has_both", [True, False])
def test_a_free_threaded_wheel_gets_free_threaded_dependencies(offline, links, tmp_path, has_both):
    write_wheel(links, "helper", "1.0", tag="cp313-cp313t-linux_x86_64")
    if has_both:
        write_wheel(links, "helper", "1.0", tag="cp313-cp313-linux_x86_64")
    write_wheel(links, "helper", "2.0+cu12", tag="cp313-cp313-linux_x86_64")

    def dependencies(abi):
        path = write_demo_wheel(tmp_path, compile_extension(), ["helper"], tag=f"cp313-{abi}-linux_x86_64")
        return offline("check", path).wheel["dependencies"]

    assert dependencies("cp313t") == {"helper": "1.0"}
    assert dependencies("cp313") == {"helper": "2.0+cu12"}


def test_a_build_for_another_cuda_leaves_nothing_behind_for_the_one_that_is_picked(offline, links, tmp_path):
    """Both builds have a libengine.so. If CUDA 11's stayed loaded after it failed, CUDA 12's build would get it."""
    write_cublas_wheels(links)
    init = "import importlib\nimportlib.import_module(f'.cu{pick_major()}._core', __package__)"
    files = {"demo/__init__.py": init}
    for major in (11, 12):
        engine = compile_library(
            "libengine.so",
            links=(library_versioned_by_soname(f"libcublas.so.{major}"),),
            rpath="$ORIGIN/../../nvidia/cublas/lib",
        )
        files[f"demo/cu{major}/libengine.so"] = engine
        files[f"demo/cu{major}/_core.abi3.so"] = compile_extension(links=[engine], rpath="$ORIGIN")

    assert offline("check", write_wheel(tmp_path, "demo", files=files, requires=["nvidia-cublas-cu12"])).found == []


@pytest.mark.parametrize(
    ("is_caught", "expected"), [(False, ["error[missing-library]"]), (True, ["warning[missing-library]"])]
)
def test_a_library_that_pathfinder_cannot_find_is_an_error_unless_the_code_catches_that(
    offline, links, tmp_path, is_caught, expected
):
    write_wheel(links, "cuda-pathfinder", files={"cuda/pathfinder/__init__.py": ""})
    load = "pathfinder.load_nvidia_dynamic_lib('nvrtc')"
    if is_caught:
        load = f"try:\n    {load}\nexcept pathfinder.DynamicLibNotFoundError:\n    pass"
    path = write_demo_wheel(
        tmp_path, compile_extension(), ["cuda-pathfinder"], init=f"from cuda import pathfinder\n{load}"
    )

    assert offline("check", path).found == expected


@pytest.mark.parametrize(("has_cuda_backend", "expected"), [(True, []), (False, ["error[missing-library]"])])
def test_a_backend_for_another_vendors_gpus_need_not_load_beside_one_for_cuda(
    offline, links, tmp_path, has_cuda_backend, expected
):
    write_cublas_wheels(links)
    module = (
        compile_extension("cublasOld", links=[fake_cublas()], rpath=RPATH_TO_CUBLAS)
        if has_cuda_backend
        else compile_extension()
    )
    files = {"demo/_amd.abi3.so": module_that_links("_amd", "libamdhip64.so.7")}

    assert (
        offline("check", write_demo_wheel(tmp_path, module, ["nvidia-cublas-cu12"], init="", files=files)).found
        == expected
    )


def test_pathfinder_finds_an_installed_library_that_no_binary_links(offline, links, tmp_path):
    write_cublas_wheels(links)
    write_wheel(links, "cuda-pathfinder", files={"cuda/pathfinder/__init__.py": ""})
    init = "from cuda import pathfinder\npathfinder.load_nvidia_dynamic_lib('cublas')"
    path = write_demo_wheel(tmp_path, compile_extension(), ["cuda-pathfinder", "nvidia-cublas-cu12"], init=init)

    assert offline("check", path).found == []


def test_a_dependency_that_picks_its_backend_inside_a_subscript_loads_it(offline, links, tmp_path):
    engine = compile_library("libengine.so", defines=("run",))
    load = "import ctypes\nctypes.CDLL(__path__[0] + '/libengine.so')"
    write_wheel(links, "backend", files={"backend/__init__.py": load, "backend/libengine.so": engine})
    pick = "import sys\ndef pick():\n    import backend\n    return 'backend'\nsys.modules[pick()]"
    write_wheel(links, "front", files={"front/__init__.py": pick}, requires=["backend"])
    path = write_demo_wheel(
        tmp_path, compile_extension("run", links=[engine]), ["front"], init="import front\nfrom . import _core"
    )

    assert offline("check", path).found == []


def test_another_folders_answer_is_not_taken_for_this_ones(cuwheel, links, tmp_path):
    write_wheel(links, "helper")
    (tmp_path / "empty").mkdir()
    check = (
        "check",
        write_demo_wheel(tmp_path, compile_extension(), ["helper"]),
        "--no-index",
        "--cache-dir",
        tmp_path / "cache",
    )

    assert cuwheel(*check, "--find-links", links).code == 0
    assert cuwheel(*check, "--find-links", tmp_path / "empty").code == 3


def test_plugins_beside_a_cuda_library_that_loads_are_optional_and_no_modules(offline, tmp_path):
    plugins = {
        f"demo/lib/via_{name}.so": compile_library(links=(compile_library(f"lib{name}.so.1"),))
        for name in ("mpi", "pmix")
    }

    ran = offline("check", write_wheel(tmp_path, "demo", files={"demo/lib/libcublas.so.12": fake_cublas(), **plugins}))

    assert ran.found == ["warning[missing-library]"]


@pytest.mark.parametrize(("variable", "is_error"), [("HOST_LIBRARIES", False), ("LD_PRELOAD", True)])
@pytest.mark.parametrize("environ", ["os.environ", "variables"])
def test_paths_that_python_hands_to_compiled_code_are_taken_as_loaded(
    offline, links, tmp_path, variable, is_error, environ
):
    write_cublas_wheels(links)
    init = (
        "import os\n"
        "from os import environ as variables\n"
        "NAMES = {'blas': 'libcublas.so.{major}', 'fft': 'libcufft.so.11'}\n"
        f"{environ}['{variable}'] = os.path.join(find_folder(), NAMES[pick()].format(major=12))\n"
        "from . import _core\n"
    )
    path = write_demo_wheel(tmp_path, compile_extension(links=[fake_cublas()]), ["nvidia-cublas-cu12"], init=init)

    assert ("error[unreachable-library]" in offline("check", path).found) == is_error


@pytest.mark.parametrize(("newest_calls", "is_error"), [((), False), (("gone",), True)])
def test_of_the_builds_for_several_torch_releases_one_must_load(offline, tmp_path, newest_calls, is_error):
    init = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), pick(), 'libops.so'))\n"
    files = {
        "demo/__init__.py": init,
        "demo/torch-2.9/libops.so": compile_library("libops.so", calls=("gone",)),
        "demo/torch-2.10/libops.so": compile_library("libops.so", calls=newest_calls),
    }

    assert ("error[missing-symbol]" in offline("check", write_wheel(tmp_path, "demo", files=files)).found) == is_error


@pytest.mark.parametrize("is_loaded_by_import", [True, False])
def test_a_plugin_may_rely_on_what_its_dependency_loads(offline, links, tmp_path, is_loaded_by_import):
    core = compile_library("libcore.so")
    load = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore.so'))\n"
    host = write_wheel(
        links, "host", files={"host/__init__.py": load if is_loaded_by_import else "", "host/libcore.so": core}
    )
    files = {"demo/__init__.py": "", "demo/libplugin.so": compile_library(links=(core,))}
    plugin = write_wheel(tmp_path, "demo", files=files, requires=["host"])
    as_host_does = "import ctypes, host, demo; ctypes.CDLL(demo.__path__[0] + '/libplugin.so')"

    assert ("error[unreachable-library]" in offline("check", plugin).found) != is_loaded_by_import
    assert bool(install_and_get_error(tmp_path, plugin, host, code=as_host_does)) != is_loaded_by_import


@pytest.mark.parametrize(("module", "is_error"), [("_ops", False), ("ops", True)])
def test_a_lone_private_extension_is_imported_by_a_package_that_prepares_for_it(
    offline, links, tmp_path, module, is_error
):
    core = compile_library("libcore.so")
    load = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore.so'))\n"
    host = write_wheel(links, "host", files={"host/__init__.py": load, "host/libcore.so": core})
    files = {f"demo/{module}.abi3.so": compile_library(links=(core,), module=module)}
    path = write_wheel(tmp_path, "demo", files=files, requires=["host"])

    assert ("error[unreachable-library]" in offline("check", path).found) == is_error
    assert install_and_get_error(tmp_path, path, host, code=f"import host, demo.{module}") == ""


def test_what_that_dependency_loads_in_turn_is_read_too(offline, links, tmp_path):
    core = compile_library("libcore.so")
    deep = compile_library("libdeep.so")
    write_wheel(links, "deep", files={"deep/libdeep.so": deep})
    host_files = {
        "host/__init__.py": "from . import _core",
        "host/_core.abi3.so": compile_extension(links=(core, deep), rpath="$ORIGIN:$ORIGIN/../deep"),
        "host/libcore.so": core,
    }
    write_wheel(links, "host", files=host_files, requires=["deep"])
    files = {"demo/__init__.py": "", "demo/libplugin.so": compile_library(links=(core,))}

    assert offline("check", write_wheel(tmp_path, "demo", files=files, requires=["host"])).found == []


@pytest.mark.parametrize(
    ("mode", "is_lazy"), [("ctypes.RTLD_LOCAL", False), ("os.RTLD_LAZY", True), ("ctypes.RTLD_LOCAL | 0x1", True)]
)
def test_a_function_that_is_bound_lazily_does_not_stop_the_import(offline, tmp_path, mode, is_lazy):
    init = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore.so'), mode={mode})"
    binary = compile_library(calls=("absent",), flags=("-Wl,-z,lazy",))
    path = write_wheel(tmp_path, "demo", files={"demo/__init__.py": init, "demo/libcore.so": binary})

    assert offline("check", path).found == ["warning[missing-symbol]" if is_lazy else "error[missing-symbol]"]
    assert bool(install_and_get_error(tmp_path, path)) != is_lazy


@pytest.mark.parametrize(("names", "is_error"), [("['absent', 'helper']", False), ("['absent']", True)])
def test_each_module_of_a_list_may_be_imported(offline, links, tmp_path, names, is_error):
    cublas = write_cublas_wheels(links)["12.6.0.22"]
    loader = compile_extension("cublasOld", links=[fake_cublas()], rpath=RPATH_TO_CUBLAS)
    helper_files = {"helper/__init__.py": "", "helper/_core.abi3.so": loader}
    helper = write_wheel(links, "helper", files=helper_files, requires=["nvidia-cublas-cu12"])
    init = (
        f"import contextlib, importlib\nfor name in {names}:\n"
        "    with contextlib.suppress(ImportError): importlib.import_module(f'{name}._core')\n"
        "from . import _core"
    )
    path = write_demo_using_cublas(tmp_path, requires=["helper"], init=init)

    assert ("error[unreachable-library]" in offline("check", path).found) == is_error
    assert bool(install_and_get_error(tmp_path, path, helper, cublas)) == is_error


@pytest.mark.parametrize(("rpath", "severity"), [(RPATH_TO_CUBLAS, "warning"), (None, "error")])
def test_a_private_module_may_be_imported_after_another_that_loads_its_library(
    offline, links, tmp_path, rpath, severity
):
    write_cublas_wheels(links)
    files = {
        "ops/_first.abi3.so": compile_library(links=(fake_cublas(),), module="_first", rpath=rpath),
        "ops/_second.abi3.so": compile_library(links=(fake_cublas(),), module="_second"),
    }
    path = write_wheel(tmp_path, "demo", files=files, requires=["nvidia-cublas-cu12"])

    assert set(offline("check", path).found) == {f"{severity}[unreachable-library]"}


@pytest.mark.parametrize(("condition", "severity"), [("len(sys.argv) > 9", "warning"), ("True", "error")])
def test_a_plugin_that_the_import_may_skip_may_lack_its_library(offline, tmp_path, condition, severity):
    files = {
        "demo/_more.abi3.so": compile_library(module="_more"),
        "demo/_mpi.abi3.so": module_that_links("_mpi", "libmpi.so.40"),
    }
    init = f"import sys\nfrom . import _core, _more\nif {condition}: from . import _mpi"
    path = write_demo_wheel(tmp_path, compile_extension(), init=init, files=files)

    assert offline("check", path).found == [f"{severity}[missing-library]"]
    assert bool(install_and_get_error(tmp_path, path)) == (severity == "error")


@pytest.mark.parametrize(("modules", "severity"), [(["_core", "_mpi"], "warning"), (["_mpi"], "error")])
def test_a_hidden_failure_is_no_error_if_the_import_loads_another_module(offline, tmp_path, modules, severity):
    init = "".join(f"try: from . import {module}\nexcept ImportError: pass\n" for module in modules)
    files = {"demo/_mpi.abi3.so": module_that_links("_mpi", "libmpi.so.40")}
    path = write_demo_wheel(tmp_path, compile_extension(), init=init, files=files)

    assert offline("check", path).found == [f"{severity}[missing-library]"]


@pytest.mark.parametrize(("opened", "severity"), [("libcudart.so.12", "warning"), ("libcuda.so.1", "error")])
def test_a_dependency_may_open_the_runtime_for_its_kernels(offline, links, tmp_path, opened, severity):
    """A binary that opens the driver instead has a static runtime, which no other binary can use."""
    runtime = library_versioned_by_soname("libcudart.so.12", "cudaFree")
    opener = f'void *dlopen(const char *, int); __attribute__((constructor)) void f() {{ dlopen("{opened}", 2); }}'
    # A fatbin is a container of GPU code, and `elf_with_fatbins` compiles a library that holds it.
    kernels = fatbins.fatbin(fatbins.fatbin_entry("sm_80"))
    host_files = {
        "host/__init__.py": "from . import _ops",
        "host/_ops.abi3.so": fatbins.elf_with_fatbins(kernels, code=opener, module="_ops", runpath="$ORIGIN/lib"),
        "host/lib/libcudart.so.12": runtime,
    }
    host = write_wheel(links, "host", files=host_files)
    path = write_demo_wheel(tmp_path, compile_extension(links=[runtime]), ["host"], "import host, demo._core")

    [finding] = offline("check", path).findings("unreachable-library")

    assert finding["severity"] == severity
    assert finding["message"].startswith("The import fails") == (severity == "error")
    assert bool(install_and_get_error(tmp_path, path, host)) == (severity == "error")
