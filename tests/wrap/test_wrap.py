"""What `wrap` decides and writes: the verdict, cudart, the metadata and the record."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from cuwheel.catalog import abi
from tests.support.kit import (
    EXTENSION,
    MAPS,
    dynamic,
    extension,
    library,
    member,
    nvidia,
    package,
    python,
    unpack,
    uv_install,
    wheel,
)
from tests.support.standins import ENTRY, caller, driver, pip_install, pip_path, standin

CORE = "import ctypes, demo\ncore = ctypes.CDLL(demo._core.__file__)\n"
VERSION = "int cudaRuntimeGetVersion(int *); int runtime(void) { int v = 0; cudaRuntimeGetVersion(&v); return v; }"


@pytest.fixture
def wrap(offline, tmp_path, zig_cache):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    return lambda path, *flags, folder="out": offline("wrap", path, "-o", folder, *flags)


def using(folder, soname, *functions, requires=(), **options):
    return package(folder, extension(*functions, links=[nvidia(soname, *functions)]), requires, **options)


def headers(path, name):
    lines = member(path, "demo-1.0.dist-info/METADATA").decode().splitlines()
    return [line.partition(": ")[2] for line in lines if line.startswith(f"{name}: ")]


@pytest.mark.parametrize(
    ("soname", "function", "majors", "refused", "said"),
    [
        ("libcusparse.so.11", "cusparseScsrsv2_solve", "11,12", 12, "cusparseScsrsv2_solve was removed in CUDA 12"),
        ("libcublas.so.12", "cublasSgemm_v2_64", "11,12", 11, "cublasSgemm_v2_64 does not exist in CUDA 11"),
        ("libnvrtc.so.12", "nvrtcGetNVVM", "12,13", 13, "nvrtcGetNVVM was removed in CUDA 13"),
        ("libnvJitLink.so.12", "__nvJitLinkCreate_12_6", "11,12", 11, "CUDA 11 has no nvJitLink"),
        ("libcublas.so.12", "cublasSecret", "12,13", 13, "cublasSecret is not in cuwheel's catalog of CUDA 12"),
        ("libcublas.so.13", "cublasCreate_v2", "13,14", 14, "catalog does not have cublas of CUDA 14"),
        ("libcublas.so.14", "cublasCreate_v2", "13,14", 13, "catalog does not have cublas of CUDA 14"),
        (
            "libcublasLt.so.11",
            "cublasLtMatmulPreferenceInit_internal",
            "11,12",
            12,
            "takes cublasLtMatmulPreferenceOpaque_t, which is `size 80 align 8 {0:u64[10]}` in cublasLt 11.11.3.6 and",
        ),
    ],
)
def test_an_unsafe_major_is_refused_by_name_and_left_out_by_default(
    wrap, tmp_path, soname, function, majors, refused, said
):
    built = using(tmp_path, soname, function)
    ran = wrap(built, "--majors", majors)
    (finding,) = ran.findings("abi-mismatch")
    assert (ran.code, finding["binary"], finding["library"]) == (1, f"demo/{EXTENSION}", soname)
    assert (said in finding["message"], (tmp_path / "out").exists()) == (True, False)
    (report,) = wrap(built).wheel["wrapping"]
    assert (refused in report["majors"], report["built_for"] in report["majors"]) == (False, True)


def test_one_unsafe_wheel_stops_all_from_being_written(wrap, tmp_path):
    using(tmp_path / "in", "libcusparse.so.11", "cusparseCreate", name="fine")
    using(tmp_path / "in", "libcusparse.so.11", "cusparseScsrsv2_solve", name="unsafe")
    assert (wrap(tmp_path / "in", "--majors", "11,12").code, (tmp_path / "out").exists()) == (1, False)


def test_removed_enumerators_are_listed(wrap, tmp_path):
    built = using(tmp_path, "libcusparse.so.11", "cusparseCreate", "cusparseSpMV")
    (report,) = wrap(built, "--majors", "11,12").wheel["wrapping"]
    removed = ["CUSPARSE_COOMV_ALG", "CUSPARSE_CSRMV_ALG1", "CUSPARSE_CSRMV_ALG2", "CUSPARSE_MV_ALG_DEFAULT"]
    assert (report["majors"], report["removed_enumerators"]) == ([11, 12], {"12": removed})
    assert "CUSPARSE_CSRMV_ALG2" in wrap(built, "--format", "text").out


def test_prototypes_structs_and_enum_values_each_decide_the_verdict():
    """NVIDIA has changed no prototype of these libraries yet, so this catalog is made up."""
    releases = {"a": {"major": 1, "version": "1.0"}, "b": {"major": 2, "version": "2.0"}}
    functions = {
        "wider": {"i32(i32)": "a", "i32(i64)": "b"},
        "nested": {"i32(outer*)": "ab"},
        "renumbered": {"i32(mode)": "ab"},
        "same": {"i32(handle*)": "ab"},
    }
    structs = {"outer": {"{0:inner*}": "ab"}, "inner": {"{0:i32}": "a", "{0:f32}": "b"}}
    catalog = abi.Abi("x", releases, functions, structs, {"mode.FAST": {"0": "a", "1": "b"}})
    assert [catalog.difference(name, 1, 2) for name in functions] == [
        "wider is `i32(i32)` in x 1.0 and `i32(i64)` in x 2.0",
        "nested takes inner, which is `{0:i32}` in x 1.0 and `{0:f32}` in x 2.0",
        "renumbered takes FAST, which is `0` in x 1.0 and `1` in x 2.0",
        "",
    ]


def test_a_library_whose_variable_is_imported_stays_linked(wrap, tmp_path):
    fft = standin("cufft", 12, code="int cufftTable = 5;")
    code = caller("cufft", "cublas") + "extern int cufftTable; int table(void) { return cufftTable; }"
    built = package(tmp_path, extension(links=[fft, standin("cublas", 12)], code=code), ["nvidia-cufft-cu12"])
    assert "cufftTable is a variable" in wrap(built, "--majors", "12,13").findings("abi-mismatch")[0]["message"]
    ran = wrap(built)
    assert ("libcufft.so.11" in ran.wheel["binaries"][0]["needs"], ran.wheel["wrapping"][0]["majors"]) == (True, [12])
    assert "nvidia-cufft-cu12" in headers(ran.path, "Requires-Dist")


@pytest.mark.parametrize(("requires", "major"), [([], None), (["nvidia-cusparse"], 13), (["nvidia-cusparse-cu12"], 12)])
def test_requirements_tell_the_major_where_the_soname_does_not(wrap, tmp_path, requires, major):
    ran = wrap(using(tmp_path, "libcusparse.so.12", "cusparseCreate", requires=requires))
    assert ran.wheel["wrapping"][0]["built_for"] == major


@pytest.mark.parametrize(
    ("flags", "hard"),
    [
        ([], []),
        (["--default-major", "build"], ['nvidia-cublas-cu12>=12.4; os_name == "posix"']),
        (["--default-major", "cu13"], ['nvidia-cublas<14,>=13; os_name == "posix"']),
    ],
)
def test_wrapped_requirements_become_extras(wrap, tmp_path, flags, hard):
    others = ["numpy", "nvidia-cudnn-cu12", 'pytest; extra == "test"']
    requires = [*others, 'nvidia-cublas-cu12>=12.4; os_name == "posix"']
    built = using(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=requires, extras=["test"])
    path = wrap(built, "--majors", "12,13", *flags).path
    assert sorted(headers(path, "Requires-Dist")) == sorted(
        [
            *others,
            *hard,
            'nvidia-cublas-cu12>=12.4; os_name == "posix" and extra == "cu12"',
            'nvidia-cublas<14,>=13; os_name == "posix" and extra == "cu13"',
        ]
    )
    assert headers(path, "Provides-Extra") == ["test", "cu12", "cu13"]


@pytest.mark.parametrize(
    ("flags", "majors", "hard"),
    [([], [12, 13], True), (["--majors", "12"], [12], True), (["--majors", "12,13"], [12, 13], False)],
)
def test_the_pipeline_keeps_requirements_hard_unless_told_to_span(wrap, offline, links, tmp_path, flags, majors, hard):
    publish_cublas(links, 12, "12.8.4.1")
    ran = offline(
        "repair", using(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"]), *flags
    )
    assert (ran.code, ran.wheel["wrapping"][0]["majors"]) == (0, majors)
    assert ("nvidia-cublas-cu12" in headers(ran.path, "Requires-Dist")) == hard


def test_only_the_wrapped_parts_of_the_toolkit_package_move(wrap, tmp_path):
    built = using(tmp_path, "libcufft.so.11", "cufftCreate", requires=["cuda-toolkit[cufft,npp]==12.*"])
    assert headers(wrap(built, "--majors", "12").path, "Requires-Dist") == [
        "cuda-toolkit[npp]==12.*",
        'cuda-toolkit[cufft]==12.*; extra == "cu12"',
    ]


def test_an_extra_asks_for_a_release_that_has_every_import(wrap, tmp_path):
    built = using(tmp_path, "libcublas.so.13", "cublasSgemmGroupedBatched")
    assert 'nvidia-cublas-cu12>=12.9.3.13; extra == "cu12"' in headers(wrap(built).path, "Requires-Dist")


@pytest.mark.parametrize(
    ("soname", "function", "requires"),
    [
        ("libcublas.so.10", "cublasCreate_v2", []),
        ("libcublas.so.14", "cublasCreate_v2", ['nvidia-cublas<15,>=14; extra == "cu14"']),
    ],
)
def test_a_major_outside_the_catalog_is_wrapped_for_itself(wrap, tmp_path, soname, function, requires):
    ran = wrap(using(tmp_path, soname, function))
    site, folder = unpack(tmp_path / "site", ran.path), tmp_path / "cuda"
    folder.mkdir()
    (folder / soname).write_bytes(nvidia(soname, function))
    assert python(f"{CORE}print(core.entry()){MAPS}", site, CUWHEEL_USE=folder).stdout.count(str(folder / soname)) == 1
    assert headers(ran.path, "Requires-Dist") == requires


def test_an_nvrtc_with_the_soname_of_one_release_stays_linked(wrap, tmp_path):
    assert wrap(using(tmp_path, "libnvrtc.so.11.1", "nvrtcVersion")).step("wrap")["status"] == "skipped"


def test_a_package_that_python_code_loads_stays_required(wrap, tmp_path):
    init = "import ctypes\nctypes.CDLL('libcublas.so.12')\nfrom . import _core\n"
    built = using(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"], init=init)
    assert "nvidia-cublas-cu12" in headers(wrap(built).path, "Requires-Dist")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--majors", "twelve"], "not a CUDA major"),
        (["--majors", "12", "--default-major", "13"], "would run with 12"),
        (["--wrap-only", "*.dll"], "no binary that matches"),
    ],
)
def test_bad_flags(wrap, tmp_path, flags, said):
    ran = wrap(using(tmp_path, "libcublas.so.12", "cublasCreate_v2"), *flags)
    assert (ran.code, said in ran.err, (tmp_path / "out").exists()) == (2, True, False)


def test_a_symbol_that_is_no_c_name_never_reaches_the_compiler(wrap, tmp_path):
    binary = extension("cublasSum", links=[nvidia("libcublas.so.13", "cublasSum")])
    ran = wrap(package(tmp_path, binary.replace(b"cublasSum", b'cublas"\\x')))
    assert (ran.code, "no C function" in ran.err) == (1, True)


def test_wrapping_is_reproducible_and_twice_changes_nothing(wrap, tmp_path):
    built = using(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"])
    first, second = (wrap(built, "--majors", "12,13", folder=folder) for folder in ("one", "two"))
    again = wrap(first.path, "--majors", "12,13", folder="three")
    assert first.path.read_bytes() == second.path.read_bytes() == again.path.read_bytes()
    assert again.step("wrap")["status"] == "skipped"
    assert "wrapped already" in wrap(first.path, "--majors", "11,12").err


def test_a_binary_that_relies_on_anothers_link_still_works(wrap, tmp_path):
    inner = library("libinner.so", calls=("cublasCreate_v2",), links=(standin("cublas", 12),))
    binary = extension(links=[inner], code=caller("cublasLt"), runpath="$ORIGIN")
    site = unpack(tmp_path / "site", wrap(package(tmp_path, binary, files={"demo/libinner.so": inner})).path)
    pip_install(site, "cublas", 13)
    assert python(CORE + "print(core.use_cublasLt())", site).stdout == "1300\n"


def sharing_cudart(folder, soname):
    """The extension reads the error that a call in another binary left in the runtime."""
    cudart = nvidia(soname, "cudaRuntimeGetVersion", "cudaGetLastError", "cudaFree")
    inner = library("libinner.so", links=(cudart,), code="int cudaFree(void *); int fail(void) { return cudaFree(0); }")
    code = (
        f"{VERSION} int fail(void), cudaGetLastError(void); int shared(void) {{ return fail() == cudaGetLastError(); }}"
    )
    binary = extension(links=[inner, cudart], code=code, runpath="$ORIGIN")
    major = soname.split(".")[2]
    requirement = "nvidia-cuda-runtime" + f"-cu{major}" * (major != "13")
    return package(folder, binary, [requirement], files={"demo/libinner.so": inner})


@pytest.mark.parametrize(
    ("soname", "said"),
    [("libcudart.so.11.0", "copied"), ("libcudart.so.12", "linked into"), ("libcudart.so.13", "linked into")],
)
def test_cudart_stays_private_and_of_the_builds_major(cuwheel, tmp_path, soname, said):
    ran = cuwheel("wrap", sharing_cudart(tmp_path, soname), "-o", "out")
    site, major = unpack(tmp_path / "site", ran.path), int(soname.split(".")[2])
    other = tmp_path / "other.so"
    other.write_bytes(
        library(code="int cudaRuntimeGetVersion(int *v) { return *v = 99000; }", version="libcudart.so.99")
    )
    lines = python(
        f"import ctypes; ctypes.CDLL('{other}', ctypes.RTLD_GLOBAL)\n{CORE}print(core.runtime(), core.shared()){MAPS}",
        site,
    ).stdout.splitlines()
    version, shared = map(int, lines[0].split())
    assert [path for path in lines if "libcudart" in path and not path.startswith(f"{site}/demo.libs/")] == []
    assert (version // 1000 or 11, shared, said in ran.wheel["wrapping"][0]["cudart"]) == (major, 1, True)
    (licence,) = site.glob("demo-1.0.dist-info/licenses/NVIDIA-cudart-*.txt")
    assert b"NVIDIA" in licence.read_bytes()
    assert [line for line in headers(ran.path, "Requires-Dist") if "extra" not in line] == []
    assert cuwheel("check", ran.path).found == []


def test_a_global_cudart_that_takes_only_some_calls_is_reported(cuwheel, tmp_path):
    site = unpack(tmp_path / "site", cuwheel("wrap", sharing_cudart(tmp_path, "libcudart.so.12"), "-o", "out").path)
    (tmp_path / "old.so").write_bytes(nvidia("libcudart.so.12", "cudaFree", "cudaGetLastError"))
    done = python(f"import ctypes; ctypes.CDLL('{tmp_path}/old.so', ctypes.RTLD_GLOBAL); import demo", site)
    assert (done.returncode, "it has no cudaRuntimeGetVersion" in done.stderr) == (0, True)


def test_with_no_cudart_to_be_had_it_stays_linked_and_required(wrap, tmp_path):
    ran = wrap(sharing_cudart(tmp_path, "libcudart.so.12"))
    assert "stays linked" in ran.wheel["wrapping"][0]["cudart"]
    assert headers(ran.path, "Requires-Dist") == ["nvidia-cuda-runtime-cu12"]


def test_a_selection_cannot_split_binaries_that_share_cudart(wrap, tmp_path):
    ran = wrap(sharing_cudart(tmp_path, "libcudart.so.12"), "--wrap-only", "libinner.so")
    assert (ran.code, "select both or neither" in ran.err) == (2, True)


def test_builds_for_each_cuda_keep_their_names_and_the_redundant_are_reported(wrap, tmp_path):
    def build(major, *functions):
        return library(defines=functions, calls=("cublasCreate_v2",), links=(standin("cublas", major),))

    files = {
        "demo/libx_cuda118.so": build(11, "run", "legacy"),
        "demo/libx_cuda126.so": build(12, "run", "fast"),
        "demo/libx_cuda130.so": build(13, "run", "fast"),
    }
    built = wheel(tmp_path, "demo", files=files, requires=["nvidia-cublas-cu11"])
    ran = wrap(built, "--majors", "12,13")
    assert [report["majors"] for report in ran.wheel["wrapping"]] == [[11, 12, 13], [12, 13], [12, 13]]
    assert ran.wheel["redundant"] == [{"binary": "demo/libx_cuda130.so", "replaced_by": "demo/libx_cuda126.so"}]
    one = wrap(built, "--wrap-only", "*_cuda126.so", folder="one").path
    changed = [name for name, content in files.items() if member(one, name) != content]
    assert (changed, "nvidia-cublas-cu11" in headers(one, "Requires-Dist")) == (["demo/libx_cuda126.so"], True)


def publish_cublas(links, major, version, **options):
    files = {pip_path(name, major): standin(name, major, **options) for name in ("cublasLt", "cublas")}
    wheel(links, "nvidia-cublas" + "-cu12" * (major == 12), version, files)


def test_check_and_smoke_understand_a_wrapped_wheel(wrap, offline, links, tmp_path):
    path = wrap(
        package(tmp_path, extension(links=[standin("cublas", 12)], code=caller("cublas"))), "--majors", "12,13"
    ).path
    publish_cublas(links, 12, "12.8.4.1")
    publish_cublas(links, 13, "13.1.0.3")
    ran = offline("check", path)
    assert (ran.wheel["findings"], ran.wheel["requires"]["majors"]) == ([], [12, 13])
    mapped = offline("smoke", path, "--extra", "cu12").wheel["libraries"]
    assert [(one["name"], one["package"]) for one in mapped] == [
        (f"lib{name}.so.12", "nvidia-cublas-cu12") for name in ("cublas", "cublasLt")
    ]
    assert offline("smoke", path).step("smoke")["status"] == "passed"
    publish_cublas(links, 13, "13.0.0.19", entry=False)
    (finding,) = offline("check", path).findings("loose-bound")
    assert finding["message"].startswith("[cu13] With nvidia-cublas 13.0.0.19")
    patched = offline("patch", path, "-o", "patched").path
    assert 'nvidia-cublas<14,>=13.1.0.3; extra == "cu13"' in headers(patched, "Requires-Dist")


def test_a_record_without_majors_still_opens(wrap, offline, links, tmp_path):
    """The first format had only these four fields, and went with hard requirements."""
    path = wrap(using(tmp_path, "libcublas.so.13", "cublasCreate_v2"), "--majors", "13").path
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}
    (entry,) = json.loads(member(path, "demo-1.0.dist-info/cuwheel-wrap.json"))["libraries"]
    old = {"schema": 1, "libraries": [{key: entry[key] for key in ("wrapper", "library", "symbols", "importers")}]}
    files["demo-1.0.dist-info/cuwheel-wrap.json"] = json.dumps(old)
    publish_cublas(links, 13, "13.1.0.3")
    assert offline("check", wheel(tmp_path / "a", "demo", files=files)).found == ["error[missing-library]"]
    assert offline("check", wheel(tmp_path / "b", "demo", files=files, requires=["nvidia-cublas"])).found == []


def test_one_binary_reaches_real_cublas_11_12_and_13(wrap, tmp_path):
    code = "int cublasGetProperty(int, int *); int major(void) { int v = 0; cublasGetProperty(0, &v); return v; }"
    binary = extension(links=[standin("cublas", 12)], code=code)
    site = unpack(tmp_path / "site", wrap(package(tmp_path, binary), "--majors", "11,12,13").path)
    assert not [name for name in dynamic(site / "demo" / EXTENSION)["NEEDED"] if "cublas" in name]
    for major, pin in {11: "-cu11==11.11.3.6", 12: "-cu12==12.6.4.1", 13: "==13.1.0.3"}.items():
        real = uv_install(tmp_path / str(major), f"nvidia-cublas{pin}")
        lines = python(f"{CORE}print(core.major()){MAPS}", site, real).stdout.splitlines()
        assert (lines[0], [path for path in lines if "libcublas." in path]) == (
            str(major),
            [str(real / pip_path("cublas", major))],
        )


@pytest.mark.slow
@pytest.mark.parametrize("major", [11, 12, 13])
def test_each_real_library_is_known_by_its_own_version(wrap, tmp_path, major):
    """With every major installed, so that those which share a SONAME must be told apart."""
    names = [name for name in ENTRY if major > 11 or name != "nvJitLink"]
    binary = extension(links=[standin(name, 12) for name in names], code=caller(*names))
    site = unpack(tmp_path / "site", wrap(package(tmp_path, binary)).path)
    packages = [f"nvidia-{name}" for name in ("cusolver", "cusparse", "cufft", "curand", "cuda-nvrtc")]
    real = {
        number: uv_install(tmp_path / f"real/{number}", *(name + suffix for name in packages))
        for number, suffix in {11: "-cu11", 12: "-cu12", 13: ""}.items()
    }
    bind = f"import ctypes, demo; print(ctypes.CDLL('{next(site.glob('demo.libs/*'))}').cuwheel_bind_all()){MAPS}"
    lines = python(
        bind, site, *real.values(), LD_LIBRARY_PATH=driver(tmp_path / "driver", major * 1000)
    ).stdout.splitlines()
    mapped = {path for path in lines if "/real/" in path and "builtins" not in path}
    assert (lines[0], mapped) == ("0", {str(real[major] / pip_path(name, major)) for name in names})
    shutil.rmtree(tmp_path / "real")


@pytest.mark.slow
@pytest.mark.parametrize(("version", "machine"), [("0.50.2", "x86_64"), ("0.46.1", "aarch64")])
def test_bitsandbytes_is_wrapped_whole_and_patch_mends_the_rest(cuwheel, version, machine):
    ran = cuwheel("wrap", f"bitsandbytes=={version}", "--platform", f"manylinux_2_28_{machine}", "-o", "out")
    needs = {name for binary in ran.wheel["binaries"] for name in binary["needs"]}
    assert [name for name in needs if name.startswith(("libcublas", "libcusparse", "libcudart."))] == []
    assert all(13 in report["majors"] for report in ran.wheel["wrapping"])
    Path("pins.txt").write_text("torch==2.11.0")
    left = cuwheel("patch", ran.path, "--constraint", "pins.txt", "-o", "patched").wheel["findings"]
    assert [one for one in left if one["binary"] or one["severity"] == "error"] == []  # an extra may clash with torch
