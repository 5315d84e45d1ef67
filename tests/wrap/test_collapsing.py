"""Test `cuwheel wrap --collapse` and `--aliases`, which put forwarders in the place of builds for other CUDA versions.

A forwarder is a library with no code that leads to another build. `wrap` makes a build open CUDA's libraries at the
first call, so that it runs with several CUDA majors, such as 12 and 13.

From the shared fixtures and helpers:
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. `offline` runs any command so.
- A run's `found` lists its errors and warnings as `severity[rule]`. Exit code 2 means bad input.
- `compile_standin(name, major)` builds a tiny copy of one of NVIDIA's libraries, whose function returns the major times
  100. `write_where_pip_would` writes one where pip would put it.
- `fatbins.elf_with_fatbins` builds a library with device code for targets such as `sm_80`, as if by CUDA 12.6.
- `dlls.compile_dll` builds a DLL. Each function in its `defines` returns 1 plus the sum of the functions in its
  `imports`.
- `links` is a folder of wheels for --find-links. `wine` runs a Windows Python under Wine.
- `--aliases` adds a forwarder under the file name for each given CUDA release. In the report, `kept` says why each
  build stays. A forwarder's `lost_gpus` can no longer run it, and for its `jit_gpus` the driver must now compile PTX.
"""

import json

import pytest

from cuwheel.binary import forwarder_dll, stub
from tests.support import dlls, fatbins, standin_dlls
from tests.support.kit import (
    compile_library,
    library_versioned_by_soname,
    read_dynamic_entries,
    read_member,
    run_checked,
    run_python,
    unzip_wheels,
    write_wheel,
)
from tests.support.standins import ENTRY_FUNCTIONS, compile_standin, write_where_pip_would
from tests.support.wrapping import hard_requirements_of, publish_cublas

CUBLAS_FUNCTION = ENTRY_FUNCTIONS["cublas"]
PICKS_A_BUILD = """
import ctypes, os

def load(version):
    suffix = ".dll" if os.name == "nt" else ".so"
    return ctypes.CDLL(os.path.join(os.path.dirname(__file__), f"libx_cuda{version}{suffix}"))
"""


def build_for(major, *, exports=("run",), calls=(), links=(), **options):
    """Return a Linux library whose functions return 1 more than cuBLAS does."""
    return compile_library(
        defines=exports, calls=(CUBLAS_FUNCTION, *calls), links=(compile_standin("cublas", major), *links), **options
    )


def dll_for(major, *, exports=("run",)):
    """Return a DLL whose functions return 1 more than cuBLAS does."""
    return dlls.compile_dll("x.dll", defines=exports, imports={f"cublas64_{major}.dll": [CUBLAS_FUNCTION]})


def with_code_for(targets, *, compression=fatbins.LZ4_FLAG, soname="", **options):
    """Return a library that links no CUDA library, and has device code for these targets."""
    entries = [fatbins.fatbin_entry(target, compression=compression) for target in targets.split()]
    return fatbins.elf_with_fatbins(fatbins.fatbin(*entries), soname=soname, **options)


def wheel_of(folder, builds, *, suffix=".so", files=None, **options):
    """Write a wheel with a library for each CUDA version, such as 126, and a function `demo.load` that picks one."""
    members = {f"demo/libx_cuda{version}{suffix}": content for version, content in builds.items()}
    members = {"demo/__init__.py": PICKS_A_BUILD, **members, **(files or {})}
    if suffix == ".dll":
        return dlls.wheel(folder, "demo", files=members, **options)
    return write_wheel(folder, "demo", files=members, **options)


def forwards(ran):
    """Return the target of each forwarder in a report, both without their common parts."""

    def shorten(path):
        return path.removeprefix("demo/libx_cuda").removesuffix(".so").removesuffix(".dll")

    forwarders = ran.wheel.get("collapsing", {}).get("forwarders", [])
    return {shorten(entry["binary"]): shorten(entry["target"]) for entry in forwarders}


@pytest.fixture
def three_builds(tmp_path):
    """Return a wheel whose build for CUDA 11.8 can serve the users of its builds for 12.6 and 13.0."""
    return wheel_of(tmp_path, {118: build_for(11), 126: build_for(12), 130: build_for(13)})


def test_every_name_loads_and_reaches_the_users_cublas_through_one_build(run_wrap, three_builds, tmp_path):
    ran = run_wrap(three_builds, "--collapse")

    site = unzip_wheels(tmp_path / "site", ran.path)
    write_where_pip_would(site, "cublas", 13)
    answers = run_python("import demo; print(*(demo.load(version).run() for version in (130, 126, 118)))", site)
    assert forwards(ran) == {"126": "118", "130": "118"}
    assert answers.stdout == "1301 1301 1301\n", answers.stderr
    assert read_dynamic_entries(site / "demo/libx_cuda130.so")["NEEDED"] == ["libx_cuda118.so"]
    assert len(list(site.glob("demo.libs/*"))) == 1  # no wrapper is made for a build that goes
    assert read_member(ran.path, "demo/__init__.py").decode() == PICKS_A_BUILD


def test_smoke_loads_the_build_through_a_forwarder(run_wrap, offline, links, three_builds):
    publish_cublas(links, 13, "13.1.0.3")

    smoked = offline("smoke", run_wrap(three_builds, "--collapse").path, "--extra", "cu13")

    assert smoked.step("smoke")["status"] == "passed"
    assert "libcublas.so.13" in [loaded["name"] for loaded in smoked.wheel["libraries"]]


def test_collapsing_again_changes_nothing(run_wrap, three_builds):
    first = run_wrap(three_builds, "--collapse", "--aliases", "12.9", folder="one")
    repeated = run_wrap(three_builds, "--collapse", "--aliases", "12.9", folder="two")
    collapsed_twice = run_wrap(first.path, "--collapse", "--aliases", "12.9", folder="three")

    assert first.path.read_bytes() == repeated.path.read_bytes() == collapsed_twice.path.read_bytes()
    assert collapsed_twice.step("wrap")["status"] == "skipped"


def test_a_wheel_that_is_wrapped_already_loses_the_wrappers_of_the_builds_that_go(run_wrap, three_builds, tmp_path):
    at_once = run_wrap(three_builds, "--collapse", folder="one").path
    in_two_steps = run_wrap(run_wrap(three_builds, folder="two").path, "--collapse", folder="three").path

    record = "demo-1.0.dist-info/cuwheel-wrap.json"
    assert json.loads(read_member(in_two_steps, record)) == json.loads(read_member(at_once, record))
    assert len(list(unzip_wheels(tmp_path / "site", in_two_steps).glob("demo.libs/*"))) == 1


def test_the_default_major_stays_when_its_build_goes(run_wrap, tmp_path):
    built = wheel_of(tmp_path, {126: build_for(12), 130: build_for(13)}, requires=["nvidia-cublas>=13"])

    ran = run_wrap(built, "--collapse", "--default-major", "build")

    assert forwards(ran) == {"130": "126"}
    assert hard_requirements_of(ran.path) == ["nvidia-cublas>=13"]


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("flags", "expected", "lost_gpus", "jit_gpus"),
    [
        ([], {"124": "121", "129": "128"}, set(), set()),
        (["--arch", "60,90"], {"124": "121", "128": "121", "129": "121"}, set(), {"sm_100", "sm_120"}),
        (["--arch", "70,120"], {"121": "128", "124": "128", "129": "128"}, {"sm_60"}, set()),
    ],
)
def test_the_fewest_builds_stay_that_serve_the_named_gpus(run_wrap, tmp_path, flags, expected, lost_gpus, jit_gpus):
    targets = {
        121: "sm_60 sm_70 sm_90 compute_90",
        124: "sm_60 sm_90 compute_90",
        128: "sm_70 sm_90 sm_100 sm_120 compute_120",
        129: "sm_90 sm_100 sm_120 compute_120",
    }
    built = wheel_of(tmp_path, {version: with_code_for(code) for version, code in targets.items()})

    ran = run_wrap(built, "--collapse", *flags)

    assert forwards(ran) == expected
    reports = ran.wheel["collapsing"]["forwarders"]
    compiled_for = {"sm_60", "sm_70", "sm_90", "sm_100", "sm_120"}  # the reports also name these GPUs' relatives
    assert {gpu for report in reports for gpu in report["lost_gpus"]} & compiled_for == lost_gpus
    assert {gpu for report in reports for gpu in report["jit_gpus"]} & compiled_for == jit_gpus


@pytest.mark.quick
def test_a_build_for_older_drivers_goes_only_if_they_are_not_promised(run_wrap, tmp_path):
    """Device code that is compressed with Zstandard needs driver 550."""
    newer = with_code_for("sm_80 sm_90", compression=fatbins.ZSTD_FLAG)
    built = wheel_of(tmp_path, {124: with_code_for("sm_80"), 128: newer})

    for_all = run_wrap(built, "--collapse", folder="one")
    from_550 = run_wrap(built, "--collapse", "--driver", "550", "--format", "text", folder="two")

    assert forwards(for_all) == {}
    assert for_all.path.read_bytes() == built.read_bytes()
    assert for_all.wheel["collapsing"]["kept"]["demo/libx_cuda124.so"] == "demo/libx_cuda128.so needs driver 550"
    assert "forwards to demo/libx_cuda128.so; some of its users now need driver 550" in " ".join(from_550.out.split())


@pytest.mark.quick
@pytest.mark.parametrize("older", ["sm_90 sm_90a", "sm_90 compute_90"])
def test_a_fast_path_and_code_for_future_gpus_are_not_lost(run_wrap, tmp_path, older):
    every_known_gpu = "sm_80 sm_90 sm_100 sm_120"
    built = wheel_of(tmp_path, {124: with_code_for(older), 128: with_code_for(every_known_gpu)})

    assert forwards(run_wrap(built, "--collapse")) == {}


def other_library():
    """Return a library that is neither CUDA's nor the system's."""
    return compile_library("libother.so.1", defines=("other",))


@pytest.mark.parametrize(
    ("make_builds", "reason"),
    [
        (lambda: (build_for(12), build_for(13, exports=("run", "_fast"))), "does not export _fast"),
        (lambda: (build_for(12, links=(other_library(),)), build_for(13)), "also needs libother.so.1"),
        (
            lambda: (build_for(12, links=(other_library(),)), build_for(13, links=(other_library(),))),
            "links libother.so.1 as that is built for another CUDA major",
        ),
        (
            lambda: (build_for(12, links=(library_versioned_by_soname("libcudnn.so.9"),)), build_for(13)),
            "stays linked to lib",
        ),
        (
            lambda: (
                build_for(
                    12, calls=("cufftDestroy",), links=(library_versioned_by_soname("libcufft.so.11", "cufftDestroy"),)
                ),
                build_for(13),
            ),
            "calls cufftDestroy, which the user's CUDA may lack",
        ),
        (
            lambda: (build_for(12, code="int arc4random(); int f() { return arc4random(); }"), build_for(13)),
            "needs a newer glibc",
        ),
    ],
)
def test_a_build_stays_if_the_other_is_not_interchangeable_with_it(run_wrap, tmp_path, make_builds, reason):
    for_12, for_13 = make_builds()

    ran = run_wrap(wheel_of(tmp_path, {126: for_12, 130: for_13}), "--collapse")

    assert forwards(ran) == {}
    assert reason in ran.wheel["collapsing"]["kept"]["demo/libx_cuda130.so"]


@pytest.mark.quick
def test_builds_for_other_vendors_and_other_torches_are_left_alone(run_wrap, tmp_path):
    names = ["libx_cuda126", "libx_cpu", "libx_rocm64", "libx_rocm70", "torch28/liby_cu126", "torch29/liby_cu128"]
    built = write_wheel(tmp_path, "demo", files={f"demo/{name}.so": with_code_for("sm_90") for name in names})

    assert run_wrap(built, "--collapse").path.read_bytes() == built.read_bytes()


@pytest.mark.quick
def test_builds_that_load_together_with_others_of_their_cuda_stay(run_wrap, tmp_path):
    files = {}
    for version in (126, 128):
        helper = with_code_for("sm_90", soname=f"libhelper_cuda{version}.so", defines=("help",))
        files[f"demo/libhelper_cuda{version}.so"] = helper
        files[f"demo/libx_cuda{version}.so"] = with_code_for(
            "sm_90", calls=("help",), links=(helper,), runpath="$ORIGIN"
        )

    ran = run_wrap(write_wheel(tmp_path, "demo", files=files), "--collapse")

    assert forwards(ran) == {}
    assert all("loaded together" in reason for reason in ran.wheel["collapsing"]["kept"].values())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("names", "make_build", "reason"),
    [
        (["_a"], compile_library, "nothing shows how it depends on CUDA"),
        (["_a", "_b"], lambda: with_code_for("sm_90"), "shares its folder"),
    ],
)
def test_modules_that_may_reach_cuda_through_other_modules_stay(run_wrap, tmp_path, names, make_build, reason):
    """NVIDIA's cuda-core is laid out so. Its modules are compiled against the Python bindings of one major."""
    files = {f"demo/{folder}/{name}.so": make_build() for folder in ("cu12", "cu13") for name in names}

    ran = run_wrap(write_wheel(tmp_path, "demo", files=files), "--collapse")

    assert forwards(ran) == {}
    assert reason in ran.wheel["collapsing"]["kept"]["demo/cu12/_a.so"]


@pytest.mark.quick
def test_a_build_that_opens_cublas_by_name_serves_only_that_major(run_wrap, tmp_path):
    opens = 'void *dlopen(const char *, int); void *f() {{ return dlopen("libcublas.so.{}", 1); }}'
    builds = {f"{major}0": with_code_for("sm_90", code=opens.format(major)) for major in (12, 13)}

    assert forwards(run_wrap(wheel_of(tmp_path, builds), "--collapse")) == {}


@pytest.mark.quick
def test_an_extension_module_in_a_folder_for_each_cuda_is_imported_through_its_forwarder(run_wrap, offline, tmp_path):
    core = with_code_for("sm_90", soname="_core.abi3.so", module="_core")
    files = {"demo/__init__.py": "", "demo/cu126/_core.abi3.so": core, "demo/cu128/_core.abi3.so": core}

    ran = run_wrap(write_wheel(tmp_path, "demo", files=files), "--collapse")

    imported = run_python("import demo.cu126._core, demo.cu128._core", unzip_wheels(tmp_path / "site", ran.path))
    assert forwards(ran) == {"demo/cu126/_core.abi3": "demo/cu128/_core.abi3"}
    assert imported.returncode == 0, imported.stderr
    assert offline("check", ran.path).found == []


@pytest.mark.quick
def test_check_judges_a_forwarder_by_its_target(run_wrap, offline, tmp_path):
    """Both builds need driver 550, and a newer glibc than the tag says."""
    build = with_code_for(
        "sm_90", compression=fatbins.ZSTD_FLAG, code="int arc4random(); int f() { return arc4random(); }"
    )
    built = wheel_of(tmp_path, {126: build, 128: build}, tag="py3-none-manylinux_2_17_x86_64")

    before = offline("check", built, "--driver", "535")
    collapsed = run_wrap(built, "--collapse")
    after = offline("check", collapsed.path, "--driver", "535")

    assert forwards(collapsed) == {"126": "128"}
    assert after.found == before.found == ["error[driver-floor]", "error[wrong-platform-tag]"]
    assert after.wheel["requires"] == before.wheel["requires"]
    # The grid says how the kernels run on each GPU under each driver.
    assert after.wheel["grid"] == before.wheel["grid"]


def test_repair_collapses_and_slims_and_patch_can_edit_a_forwarder(offline, tmp_path):
    built = wheel_of(tmp_path, {126: with_code_for("sm_80"), 128: with_code_for("sm_80 sm_90")})
    (tmp_path / "pyproject.toml").write_text('[tool.cuwheel]\ncollapse = true\nslim = true\ndriver = "550"\n')

    repaired = offline("repair", built, "--aliases", "cu130", "-o", "repaired")
    patched = offline("patch", repaired.path, "--set-rpath", "$ORIGIN:$ORIGIN/elsewhere", "-o", "patched")

    assert repaired.found == []
    assert forwards(repaired) == {"126": "128", "130": "128"}
    assert repaired.step("slim")["status"] == "passed"
    site = unzip_wheels(tmp_path / "site", patched.path)
    assert run_python("import demo; print(demo.load(126).entry(), demo.load(130).entry())", site).stdout == "1 1\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "aliases"),
    [
        ("libx_cuda128.so", ["libx_cuda1210.so", "libx_cuda130.so"]),
        ("libx-cu12.8.so.1", ["libx-cu12.10.so.1", "libx-cu13.0.so.1"]),
        ("libx_cuda12_8.so", ["libx_cuda12_10.so", "libx_cuda13_0.so"]),
        ("libx_cuda12x.so", ["libx_cuda13x.so"]),
    ],
)
def test_an_alias_is_spelt_as_the_build_is(run_wrap, tmp_path, name, aliases):
    built = write_wheel(tmp_path, "demo", files={f"demo/{name}": compile_library(name)})

    site = unzip_wheels(tmp_path / "site", run_wrap(built, "--aliases", "12.8,12.10,cu130").path)

    assert {path.name for path in (site / "demo").iterdir()} == {name, *aliases}
    for alias in aliases:
        assert run_python(f"import ctypes; print(ctypes.CDLL('{site}/demo/{alias}').entry())").stdout == "1\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("libx_cuda126.so", ["--aliases", "13"], "releases such as 12.6"),
        ("libx_cuda126.so", ["--aliases", "13.0", "--majors", "12"], "name 13 in --majors"),
        ("libx.so", ["--aliases", "13.0"], "has none"),
        ("libx_cuda126.so", ["--collapse", "--arch", "volta"], "not a GPU architecture"),
    ],
)
def test_what_cannot_work_is_refused(run_wrap, tmp_path, name, flags, message):
    ran = run_wrap(write_wheel(tmp_path, "demo", files={f"demo/{name}": build_for(12)}), *flags)

    assert ran.code == 2
    assert message in ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.quick
@pytest.mark.parametrize("suffix", [".so", ".dll"])
def test_a_forwarder_that_is_written_wrongly_is_caught(run_wrap, tmp_path, monkeypatch, suffix):
    write_elf = stub.forwarder
    write_dll = forwarder_dll.library
    monkeypatch.setattr(stub, "forwarder", lambda needed, machine: write_elf("libelse.so", machine=machine))
    monkeypatch.setattr(forwarder_dll, "library", lambda name, **given: write_dll(name, **given | {"exports": ["a"]}))
    build = fatbins.dll_with_fatbins(fatbins.fatbin("sm_90")) if suffix == ".dll" else with_code_for("sm_90")

    ran = run_wrap(wheel_of(tmp_path, {126: build, 128: build}, suffix=suffix), "--collapse")

    assert "does not lead to" in ran.err
    assert not (tmp_path / "out").exists()


def test_binutils_find_no_fault_in_a_forwarder_for_arm(tmp_path):
    (tmp_path / "forwarder.so").write_bytes(stub.forwarder("libx.so", machine="aarch64"))

    listing = run_checked("readelf", "--all", "--lint", tmp_path / "forwarder.so")

    assert "AArch64" in listing
    assert read_dynamic_entries(tmp_path / "forwarder.so") == {
        "NEEDED": ["libx.so"],
        "RPATH": ["$ORIGIN"],
        "RUNPATH": [],
    }


@pytest.mark.parametrize("kept", ["126", "12.6"])
def test_on_windows_every_name_loads_and_reaches_the_users_cublas(run_wrap, wine, tmp_path, kept):
    """Windows takes the part of a forwarded export before its last dot for the DLL's name."""
    exports = ("run", "Run", "_run", "run_too")
    built = wheel_of(tmp_path, {kept: dll_for(12, exports=exports), 130: dll_for(13)}, suffix=".dll")

    ran = run_wrap(built, "--collapse")

    site = unzip_wheels(tmp_path / "site", ran.path)
    standin_dlls.write_where_pip_would(site, "cublas", 13)
    finished = wine.python(f"import demo; print(*(demo.load(130)[name]() for name in {exports}))", site)
    assert forwards(ran) == {"130": kept}
    assert finished.stdout.split() == ["1301"] * len(exports), finished.stderr
    assert run_wrap(ran.path, "--collapse", folder="again").path.read_bytes() == ran.path.read_bytes()


def test_on_windows_a_build_stays_if_its_forwarder_would_not_find_the_target(run_wrap, tmp_path):
    build = fatbins.dll_with_fatbins(fatbins.fatbin("sm_90"))
    in_two_folders = dlls.wheel(tmp_path / "a", "demo", files={"demo/cu126/x.dll": build, "demo/cu128/x.dll": build})
    no_search = {"demo/__init__.py": PICKS_A_BUILD.replace('{suffix}"))', '{suffix}"), winmode=0)')}
    with_flags = wheel_of(tmp_path / "b", {126: build, 128: build}, suffix=".dll", files=no_search)

    for built in (in_two_folders, with_flags):
        ran = run_wrap(built, "--collapse")

        assert ran.path.read_bytes() == built.read_bytes()
        assert all("Windows would not" in reason for reason in ran.wheel["collapsing"]["kept"].values())


@pytest.mark.slow
def test_on_windows_smoke_loads_the_build_through_a_forwarder(run_wrap, wine, links, tmp_path):
    built = wheel_of(tmp_path, {126: dll_for(12), 130: dll_for(13)}, suffix=".dll")
    cublas = {
        standin_dlls.pip_path(name, 13): standin_dlls.compile_standin(name, 13) for name in ("cublasLt", "cublas")
    }
    dlls.wheel(links, "nvidia-cublas", "13.1.0.3", cublas)
    collapsed = wine.path(run_wrap(built, "--collapse").path.absolute())

    smoked = wine.cuwheel("smoke", collapsed, "--extra", "cu13", "--no-index", "--find-links", wine.path(links))

    assert smoked.step("smoke")["status"] == "passed", smoked.out
    assert "cublas64_13.dll" in [loaded["name"] for loaded in smoked.wheel["libraries"]]


def test_it_says_when_there_was_nothing_to_collapse(run_wrap, tmp_path):
    ran = run_wrap(wheel_of(tmp_path, {126: build_for(12)}), "--collapse")

    assert ran.step("wrap")["reason"].endswith("; no build is redundant, so nothing was collapsed")
