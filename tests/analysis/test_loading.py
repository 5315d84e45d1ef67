"""The rules about loading. Each fault has a healthy twin, and the real loader confirms both."""

import pytest

from tests.support import samples
from tests.support.kit import EXTENSION, extension, import_error, library, nvidia, package, python, unpack, wheel
from tests.support.samples import (
    TO_CUBLAS,
    cublas,
    cublas_wheels,
    cusparse_wheels,
    global_cuda,
    uses_cublas,
    uses_cusparse,
)

CORE = f"demo/{EXTENSION}"


def test_a_healthy_wheel_is_quiet(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=TO_CUBLAS)
    ran = offline("check", path)
    assert (ran.code, ran.found, import_error(tmp_path, path, provider)) == (0, [], "")
    assert ran.wheel["tree"][0]["needs"] == [
        {"name": "libcublas.so.12", "origin": "nvidia-cublas-cu12 12.6.0.22", "how": "RPATH", "needs": []}
    ]
    assert ran.wheel["requires"]["packages"] == {"nvidia-cublas-cu12": "12.0.1.189"}


def test_missing_library(offline, tmp_path):
    path = uses_cublas(tmp_path, requires=(), rpath=TO_CUBLAS)
    ran = offline("check", path)
    (finding,) = ran.findings("missing-library")
    assert (ran.code, finding["severity"], finding["binary"], finding["library"]) == (
        1,
        "error",
        CORE,
        "libcublas.so.12",
    )
    assert "nvidia-cublas-cu12" in finding["fix"]
    assert "libcublas.so.12: cannot open" in import_error(tmp_path, path)


@pytest.mark.parametrize(("name", "found"), [("libz.so.1", []), ("libgomp.so.1", ["error[missing-library]"])])
def test_only_the_manylinux_libraries_count_as_the_platform(offline, tmp_path, name, found):
    assert offline("check", package(tmp_path, extension(links=[library(name)]))).found == found


@pytest.mark.parametrize(
    "rpath", [None, "$ORIGIN/nvidia/cublas/lib", "$ORIGIN/../nvidia/cu13/lib", "$ORIGIN/absent/../../nvidia/cublas/lib"]
)
def test_unreachable_library(offline, links, tmp_path, rpath):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=rpath)
    assert offline("check", path).found == ["error[unreachable-library]"]
    assert "libcublas.so.12: cannot open" in import_error(tmp_path, path, provider)


@pytest.mark.parametrize(("tag", "found"), [("rpath", []), ("runpath", ["error[unreachable-library]"])])
def test_only_rpath_is_inherited(offline, links, tmp_path, tag, found):
    inner = library("libinner.so", defines=("inner",))
    outer = library("libouter.so", defines=("outer",), calls=("inner",), links=(inner,))
    provider = wheel(links, "libfoo", files={"libfoo/libouter.so": outer, "libfoo/libinner.so": inner})
    path = package(tmp_path, extension("outer", links=[outer], **{tag: "$ORIGIN/../libfoo"}), ["libfoo"])
    assert offline("check", path).found == found
    assert bool(import_error(tmp_path, path, provider)) == bool(found)


def test_data_folders_are_placed_as_an_installer_places_them(offline, tmp_path):
    helper = library("libhelper.so", defines=("help",))
    files = {"demo-1.0.data/platlib/demo/libs/libhelper.so": helper}
    assert (
        offline("check", package(tmp_path, extension("help", links=[helper], rpath="$ORIGIN/libs"), files=files)).found
        == []
    )
    files = {"demo-1.0.data/data/lib/libhelper.so": helper}
    assert (
        offline(
            "check", package(tmp_path, extension("help", links=[helper], rpath="$ORIGIN/../../.."), files=files)
        ).found
        == []
    )


@pytest.mark.parametrize(
    ("offered", "found"), [("_ZN4host1fERKSs", ["error[missing-symbol]"]), ("_ZN4host1fB5cxx11Ev", [])]
)
def test_missing_symbol_in_a_host_of_another_abi(offline, links, tmp_path, offered, found):
    built_against = library("libhost.so", defines=("_ZN4host1fB5cxx11Ev",))
    host = wheel(links, "host", files={"host/libhost.so": library("libhost.so", defines=(offered,))})
    path = package(tmp_path, extension("_ZN4host1fB5cxx11Ev", links=[built_against], rpath="$ORIGIN/../host"), ["host"])
    ran = offline("check", path)
    assert ran.found == found
    assert ("undefined symbol" in import_error(tmp_path, path, host)) == bool(found)
    assert all("CXX11_ABI" in finding["fix"] for finding in ran.findings("missing-symbol"))


def test_weak_symbols_and_those_of_the_system_are_not_missing(offline, tmp_path):
    code = (
        "extern int absent(void) __attribute__((weak)); double sin(double);"
        " double f(double x) { return absent ? absent() : sin(x); }"
    )
    path = package(tmp_path, extension(code=code, flags=("-nostdlib",)))
    assert (offline("check", path).found, import_error(tmp_path, path)) == ([], "")


def test_a_host_may_offer_a_symbol_without_being_linked(offline, links, tmp_path):
    init = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libhost.so'), ctypes.RTLD_{})"
    path = package(tmp_path, extension("offered"), ["host"], "import host\nfrom . import _core")
    for mode, found in (("GLOBAL", []), ("LOCAL", ["error[missing-symbol]"])):
        files = {"host/__init__.py": init.format(mode), "host/libhost.so": library("libhost.so", defines=("offered",))}
        host = wheel(links, "host", files=files)
        assert offline("check", path).found == found
        assert bool(import_error(tmp_path, path, host)) == bool(found)


def test_loose_bound_names_the_first_version_that_works(offline, links, tmp_path):
    providers = cublas_wheels(links)
    path = uses_cublas(tmp_path, "cublasNew", rpath=TO_CUBLAS)
    ran = offline("check", path)
    assert ran.found == ["error[loose-bound]"]
    assert "nvidia-cublas-cu12>=12.4.2.65" in ran.findings("loose-bound")[0]["fix"]
    assert ran.wheel["requires"]["cuda"] == "12.4"
    assert "undefined symbol: cublasNew" in import_error(tmp_path, path, providers["12.2.1.16"])
    assert import_error(tmp_path, path, providers["12.4.2.65"]) == ""
    assert (
        offline("check", uses_cublas(tmp_path, "cublasNew", ["nvidia-cublas-cu12>=12.4"], rpath=TO_CUBLAS)).found == []
    )


def test_loose_bound_between_two_dependencies(offline, links, tmp_path):
    cusparse_wheels(links)
    (finding,) = offline("check", uses_cusparse(tmp_path, ["nvidia-cusparse-cu12"])).findings("loose-bound")
    assert (finding["binary"], finding["library"]) == (CORE, "libnvJitLink.so.12")
    assert "nvidia-nvjitlink-cu12>=12.4.99" in finding["fix"]
    assert offline("check", uses_cusparse(tmp_path)).findings("loose-bound") == []


def test_constraints_narrow_what_is_allowed(offline, links, tmp_path):
    cublas_wheels(links)
    (tmp_path / "constraints.txt").write_text("# pinned\r\nNVIDIA_cublas-cu12==12.4.2.65\r\n", "utf-16")
    ran = offline("check", uses_cublas(tmp_path, "cublasNew", rpath=TO_CUBLAS), "--constraint", "constraints.txt")
    assert (ran.found, ran.wheel["dependencies"]) == ([], {"nvidia-cublas-cu12": "12.4.2.65"})


@pytest.mark.parametrize(("bound", "shut_out"), [("==12.4.2.65", "12.0.1.189"), ("<12.5", "12.6.0.22"), (">=12", None)])
def test_over_pinned(offline, links, tmp_path, bound, shut_out):
    cublas_wheels(links)
    notes = offline("check", uses_cublas(tmp_path, requires=[f"nvidia-cublas-cu12{bound}"], rpath=TO_CUBLAS)).findings(
        "over-pinned"
    )
    assert [(note["severity"], f"shuts out {shut_out}" in note["message"]) for note in notes] == [
        ("note", True)
    ] * bool(shut_out)


@pytest.mark.parametrize(("function", "severity"), [("cublasNew", "error"), ("cublasOld", "warning")])
def test_a_runpath_loses_to_a_global_cuda(offline, links, tmp_path, function, severity):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, function, ["nvidia-cublas-cu12>=12.4"], runpath=TO_CUBLAS)
    assert offline("check", path).found == [f"{severity}[shadowable-library]"]
    old = global_cuda(tmp_path, libcublas=cublas("cublasOld"))
    assert bool(import_error(tmp_path, path, provider, LD_LIBRARY_PATH=old)) == (severity == "error")


def test_a_dependency_with_a_runpath_ignores_the_wheels_rpath(offline, links, tmp_path):
    made, path = cusparse_wheels(links), uses_cusparse(tmp_path)
    (finding,) = offline("check", path).findings("shadowable-library")
    assert (finding["severity"], finding["binary"], finding["library"]) == ("error", CORE, "libnvJitLink.so.12")
    assert finding["chain"] == [
        EXTENSION,
        "libcusparse.so.12 (nvidia-cusparse-cu12)",
        "libnvJitLink.so.12 (LD_LIBRARY_PATH)",
    ]
    old = global_cuda(tmp_path, libnvJitLink=samples.nvjitlink("12.1"))
    assert "nvJitLink_12_4" in import_error(tmp_path, path, made["cusparse"], made["12.6.85"], LD_LIBRARY_PATH=old)


def test_each_binary_is_judged_by_what_it_takes_from_the_old_cuda(offline, links, tmp_path):
    cublas_wheels(links)
    files = {
        f"demo/lib{n}.so": library(calls=(f"cublas{n}",), links=(cublas(),), runpath=TO_CUBLAS) for n in ("Old", "New")
    }
    ran = offline("check", wheel(tmp_path, "demo", files=files, requires=["nvidia-cublas-cu12>=12.4"]))
    found = {finding["binary"]: finding["severity"] for finding in ran.findings("shadowable-library")}
    assert found == {"demo/libNew.so": "error", "demo/libOld.so": "warning"}


def test_a_preload_by_bare_name_finds_the_global_cuda_first(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    init = "import ctypes\ntry: ctypes.CDLL('libcublas.so.12')\nexcept OSError: pass\nfrom . import _core"
    path = uses_cublas(tmp_path, "cublasNew", ["nvidia-cublas-cu12>=12.4"], init, rpath=TO_CUBLAS)
    old = global_cuda(tmp_path, libcublas=cublas("cublasOld"))
    assert offline("check", path).found == ["error[shadowable-library]"]
    assert "cublasNew" in import_error(tmp_path, path, provider, LD_LIBRARY_PATH=old)
    patched = offline("patch", path, "--preloader")
    assert (patched.found, import_error(tmp_path, patched.path, provider, LD_LIBRARY_PATH=old)) == ([], "")


def test_a_copy_loaded_earlier_wins(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    init = "import ctypes, pathlib\nctypes.CDLL(str(pathlib.Path(__file__).parent / 'libcublas-0123abcd.so.12'))"
    host = wheel(links, "host", files={"host/__init__.py": init, "host/libcublas-0123abcd.so.12": cublas("cublasOld")})
    requires = ["host", "nvidia-cublas-cu12>=12.4"]
    for first, found in (("import host\n", ["error[shadowable-library]"]), ("", [])):
        path = uses_cublas(tmp_path, "cublasNew", requires, first + "from . import _core", rpath=TO_CUBLAS)
        assert offline("check", path).found == found
        assert bool(import_error(tmp_path, path, provider, host)) == bool(found)


@pytest.mark.parametrize(
    ("name", "rpath"), [("libnvrtc.so.12", None), ("libnvrtc-0123abcd.so.12", None), ("libnvrtc.so.12", "$ORIGIN")]
)
def test_missing_sublibrary(offline, tmp_path, name, rpath):
    files = {
        f"rtc/{name}": samples.nvrtc(name, rpath=rpath),
        "rtc/libnvrtc-builtins.so.12.4": library("libnvrtc-builtins.so.12.4"),
    }
    path = wheel(tmp_path, "rtc", files=files)
    assert offline("check", path).found == ([] if rpath else ["error[missing-sublibrary]"])
    site = unpack(tmp_path / "site", path)
    assert python(f"import ctypes; print(ctypes.CDLL('{site}/rtc/{name}').compile())").stdout == f"{int(bool(rpath))}\n"


def _framework(links, version, major):
    soname, name = f"libcudart.so.{major}", "nvidia-cuda-runtime" + "-cu12" * (major == 12)
    folder = "nvidia/cuda_runtime/lib" if major == 12 else "nvidia/cu13/lib"
    wheel(links, name, f"{major}.0.1", {f"{folder}/{soname}": nvidia(soname, "cudaFree")})
    init = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), '../{folder}/{soname}'))"
    wheel(links, "framework", version, {"framework/__init__.py": init}, [name])


@pytest.mark.parametrize(
    ("major", "bound", "found"),
    [(12, "", ["error[mixed-cuda-majors]"]), (12, "<2", []), (13, "", ["error[mixed-cuda-majors]"]), (13, ">=2", [])],
)
def test_an_unbounded_framework_changes_major(offline, links, tmp_path, major, bound, found):
    _framework(links, "1.0", 12)
    _framework(links, "2.0", 13)
    binary = extension("cudaFree", links=[nvidia(f"libcudart.so.{major}", "cudaFree")])
    assert (
        offline(
            "check", package(tmp_path, binary, [f"framework{bound}"], "import framework\nfrom . import _core")
        ).found
        == found
    )


def test_one_usable_variant_is_enough(offline, links, tmp_path):
    _framework(links, "1.0", 12)
    init = (
        "import ctypes, os, framework\n"
        "ctypes.CDLL(os.path.join(os.path.dirname(__file__), f'libops_cuda{framework.v}.so'))"
    )

    def check(*majors):
        files = {
            f"demo/libops_cuda{m}0.so": library(calls=("cudaFree",), links=(nvidia(f"libcudart.so.{m}", "cudaFree"),))
            for m in majors
        }
        return offline(
            "check", wheel(tmp_path, "demo", files={"demo/__init__.py": init, **files}, requires=["framework"])
        ).found

    assert check(11, 12, 13) == []
    assert check(11, 13) == ["error[mixed-cuda-majors]"]


@pytest.mark.parametrize(
    ("name", "version", "found"), [("demo-cu13", "1", True), ("demo", "1+cu118", True), ("demo-cuda12x", "1", False)]
)
def test_the_label_must_match(offline, links, tmp_path, name, version, found):
    cublas_wheels(links)
    path = package(
        tmp_path,
        extension("cublasOld", links=[cublas()], rpath=TO_CUBLAS),
        ["nvidia-cublas-cu12"],
        name=name,
        version=version,
    )
    assert offline("check", path).found == ["error[mixed-cuda-majors]"] * found


def test_split_install(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=TO_CUBLAS)
    assert [note["severity"] for note in offline("check", path).findings("split-install")] == ["note"]
    assert python("import demo", unpack(tmp_path / "one", path), unpack(tmp_path / "two", provider)).returncode


def test_driver_link(offline, tmp_path):
    linked = library(calls=("cuInit",), links=(samples.driver(),))
    assert offline("check", package(tmp_path, extension("cuInit", links=[samples.driver()]))).found == [
        "warning[driver-link]"
    ]
    assert offline("check", package(tmp_path, extension(), files={"demo/libopened_later.so": linked})).found == []


def test_a_module_that_the_import_never_needs_is_optional(offline, tmp_path):
    files = {"demo/_extra.abi3.so": library(links=(library("libnccl.so.2"),), module="_extra")}
    path = package(tmp_path, extension(), files=files)
    ran = offline("check", path)
    assert (ran.code, ran.found) == (0, ["warning[missing-library]"])
    assert offline("check", path, "--fail-on", "warning").code == 1
    assert offline("check", package(tmp_path, extension(), init="", files=files)).found == ["error[missing-library]"]


def test_each_extra_is_tried(offline, links, tmp_path):
    cublas_wheels(links)
    files = {"demo/_blas.abi3.so": library(calls=("cublasNew",), links=(cublas(),), module="_blas", rpath=TO_CUBLAS)}
    requires = ["nvidia-cublas-cu12; extra == 'blas'", "no-such-package; extra == 'dev'"]
    path = package(tmp_path, extension(), requires, files=files, extras=["blas", "dev"])
    ran = offline("check", path)
    assert ran.findings("loose-bound")[0]["message"].startswith("[blas]")
    assert {step["name"]: step["status"] for step in ran.wheel["scenarios"]}["extra dev"] == "skipped"
    assert offline("check", path, "--extra", "blas").found == ["error[loose-bound]"]
    assert "did you mean blas?" in offline("check", path, "--extra", "blass").err


def test_settings_state_what_cannot_be_read(offline, links, tmp_path):
    cublas_wheels(links)
    path = uses_cublas(tmp_path)
    assert offline("check", path).code == 1
    (tmp_path / "pyproject.toml").write_text('[tool.cuwheel]\npreload = ["libcublas.so.12"]')
    assert offline("check", path).found == []
    (tmp_path / "pyproject.toml").write_text('[tool.cuwheel]\noptional = ["demo/_core*"]')
    assert offline("check", path).found == ["warning[unreachable-library]"]


def test_a_dependency_cycle_ends(offline, links, tmp_path):
    wheel(links, "a", requires=["b"])
    wheel(links, "b", requires=["a", "demo"])
    assert offline("check", package(tmp_path, extension(), ["a"])).wheel["dependencies"] == {"a": "1.0", "b": "1.0"}


@pytest.mark.parametrize(("sibling", "found"), [("cuda128", []), ("plain", ["error[missing-library]"])])
def test_a_build_for_another_vendor_beside_one_for_cuda_need_not_load(offline, tmp_path, sibling, found):
    rocm = library(calls=("hipblasCreate",), links=(library("libhipblas.so.3", defines=("hipblasCreate",)),))
    files = {"demo/__init__.py": "", "demo/libx_rocm72.so": rocm, f"demo/libx_{sibling}.so": library()}
    assert offline("check", wheel(tmp_path, "demo", files=files)).found == found
