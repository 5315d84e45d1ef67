"""Test how `cuwheel check` matches the imports and exports of a Windows wheel's DLLs, and finds faults in one file.

An export is written as in a .def file: `f @7 NONAME` has only an ordinal, and `f=inner.g` forwards to `g` in inner.dll.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `dlls.compile_dll` builds a DLL. Each function in its `defines`, by default `entry`, returns 1 plus the sum of the
  functions in its `imports` and `delays` (delay imports). `#7` is an import by ordinal.
- `dlls.compile_pyd` builds an extension module, and `dlls.write_windows_wheel` puts it into the Windows wheel `demo`.
- `WineRun` installs wheels under Wine, and by default imports `demo` and calls its extension module. It tells whether
  that `works`, the first line that it `printed`, and the `origins` (folders) of a loaded DLL.
- `write_demo_using_cublas` writes the wheel `demo`, which runs the code `first` and then imports an extension module
  that calls `cublasNew`. The code `ADD_DLL_DIRECTORY` passes cuBLAS's folder to `os.add_dll_directory`.
- `wine` runs a Windows Python under Wine.
"""

from dataclasses import replace

import pytest

from cuwheel import config
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from tests.support import dlls
from tests.support.dll_samples import (
    ADD_DLL_DIRECTORY,
    CUBLAS_DLL_NAME,
    CUBLAS_FOLDER,
    WineRun,
    cublas,
    write_demo_using_cublas,
)

MISSING = ["error[missing-library]"]
MAYBE_MISSING = ["warning[missing-library]"]
FORWARDS_TO_ITSELF = ["f=outer.f"]
IMPORT_THEN_CALL = "import ctypes, demo; print('in', flush=True); ctypes.CDLL(demo._core.__file__).entry()"


@pytest.mark.parametrize(
    ("name", "expected"), [("nvcuda.dll", []), ("extra.dll", MAYBE_MISSING), (CUBLAS_DLL_NAME, MISSING)]
)
def test_a_missing_delay_loaded_dll_is_judged_by_its_name(offline, tmp_path, name, expected):
    """The driver, nvcuda.dll, is rightly delay-loaded. An unknown DLL may be optional. cuBLAS must be provided."""
    path = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd(delays={name: ["f"]}))

    assert offline("check", path).found == expected


@pytest.mark.parametrize(
    ("imported", "exports", "undefined"),
    [
        ("f", ["f"], None),
        ("f", ["F"], "f"),  # a function's name is case-sensitive, unlike a DLL's name
        ("#7", ["f @7 NONAME"], None),
        ("f", ["f @7 NONAME"], "f"),  # imported by name, but exported only by ordinal
        ("#6", ["e @5", "f @7"], "#6"),  # a gap between two ordinals
        ("f", ["f=inner.g"], None),
        ("f", ["f=INNER.#3"], None),  # forwarded to an ordinal
        ("f", ["f=inner.gone"], "gone"),  # forwarded to a function that does not exist
        ("f", FORWARDS_TO_ITSELF, "f"),
        ("f", ["f", "unused=nowhere.g"], None),  # a broken forwarder does no harm if nothing imports it
    ],
)
def test_a_missing_export_is_found_although_wine_fails_only_at_the_call(
    offline, wine, tmp_path, imported, exports, undefined
):
    """The extension module imports `imported` from outer.dll, which has `exports`. inner.dll has `g`, as ordinal 3."""
    files = {
        "demo/Outer.dll": dlls.compile_dll("outer.dll", defines=exports),
        "demo/inner.dll": dlls.compile_dll("i.dll", defines=["g @3"]),
    }
    path = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd({"OUTER.dll": [imported]}), files=files)

    ran = offline("check", path)

    assert ran.found == (["error[missing-symbol]"] if undefined else [])
    assert all(f"undefined symbol {undefined}." in finding["message"] for finding in ran.findings("missing-symbol"))
    if exports != FORWARDS_TO_ITSELF:  # Wine follows a cycle until its stack is full
        real = WineRun(wine, tmp_path, path, code=IMPORT_THEN_CALL)
        assert real.printed == "in"
        assert real.works == (not undefined)


def test_a_forwarder_needs_its_dll(offline, tmp_path):
    files = {"demo/outer.dll": dlls.compile_dll("outer.dll", defines=["f=nowhere.g"])}
    path = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd({"outer.dll": ["f"]}), files=files)

    (finding,) = offline("check", path).findings("missing-library")

    assert finding["binary"] == "demo/outer.dll"
    assert finding["library"] == "nowhere.dll"


@pytest.mark.parametrize(
    ("name", "vendored", "expected", "words_of_fix"),
    [
        ("api-ms-win-crt-heap-l1-1-0.dll", False, [], ""),  # part of Windows
        ("VCRUNTIME140_1.dll", False, [], ""),  # comes with Python
        ("Ws2_32.DLL", False, [], ""),  # part of Windows, in unusual letter case
        ("MSVCP140.dll", False, MAYBE_MISSING, "delvewheel"),  # the C++ runtime, which not every machine has
        ("MSVCP140.dll", True, [], ""),
        ("MSVCP140D.dll", False, MISSING, "release build"),  # a debug runtime, which only Visual Studio installs
        ("vcruntime140_1d.dll", False, MISSING, "release build"),  # a debug runtime too
        ("zlibwapi.dll", False, MISSING, "delvewheel"),  # a third party's DLL
        ("nvcuda.dll", False, ["warning[driver-link]"], "/DELAYLOAD:nvcuda.dll"),  # the NVIDIA driver
        ("cudart64_110.dll", False, MISSING, "nvidia-cuda-runtime-cu11"),  # CUDA 11's runtime
    ],
)
def test_only_the_dlls_of_windows_and_python_count_as_always_present(
    offline, tmp_path, name, vendored, expected, words_of_fix
):
    """With `vendored`, the wheel has a copy of the DLL."""
    files = {}
    if vendored:
        files[f"demo/{name.lower()}"] = dlls.compile_dll(name, defines=["f"])

    ran = offline("check", dlls.write_windows_wheel(tmp_path, dlls.compile_pyd({name: ["f"]}), files=files))

    assert ran.found == expected
    assert all(words_of_fix in finding["fix"] for finding in ran.wheel["findings"])


@pytest.mark.parametrize(
    ("dll_options", "tag", "expected"),
    [
        ({"machine": "i686"}, dlls.WINDOWS, ["error[wrong-platform-tag]"]),  # a 32-bit DLL in a 64-bit wheel
        # The tag promises every Python from 3.9 on, but the DLL needs Python 3.11.
        ({"imports": {"python311.dll": ["f"]}}, "cp39-abi3-win_amd64", ["error[wrong-platform-tag]"]),
        ({"imports": {"python311.dll": ["f"]}}, "cp311-cp311-win_amd64", []),
        ({"defines": ["cuInit"]}, dlls.WINDOWS, ["error[bundled-driver]"]),  # a copy of the driver
        ({"defines": ["cuInit=nvcuda.cuInit"]}, dlls.WINDOWS, []),  # only forwards to the real driver
    ],
)
def test_a_dlls_machine_python_version_and_driver_exports_are_checked(offline, tmp_path, dll_options, tag, expected):
    files = {"demo/x.dll": dlls.compile_dll("x.dll", **dll_options)}
    path = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd(), files=files, tag=tag)

    assert offline("check", path).found == expected


def test_files_collide_in_any_letter_case(offline, links, tmp_path):
    dlls.wheel(links, "other", files={"shared/X.dll": dlls.compile_dll("x.dll", defines=["g"])})
    path = dlls.write_windows_wheel(
        tmp_path, dlls.compile_pyd(), ["other"], files={"Shared/x.dll": dlls.compile_dll("x.dll")}
    )

    assert offline("check", path).found == ["error[file-collision]"]


@pytest.mark.parametrize("size", [0, 100, 1100])  # the DLL is empty, cut inside its headers, or cut after them
def test_a_damaged_dll_of_the_wheel_gets_one_error(offline, tmp_path, size):
    path = write_demo_using_cublas(tmp_path, requires=[], files={f"demo/{CUBLAS_DLL_NAME}": cublas()[:size]})

    (finding,) = offline("check", path).wheel["findings"]

    assert finding["rule"] == "corrupt-binary"
    assert finding["binary"] == f"demo/{CUBLAS_DLL_NAME}"


@pytest.mark.parametrize("size", [0, 100, 1100])  # the DLL is empty, cut inside its headers, or cut after them
def test_a_damaged_dll_of_a_dependency_is_an_error(offline, links, tmp_path, size):
    dlls.wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {f"{CUBLAS_FOLDER}/{CUBLAS_DLL_NAME}": cublas()[:size]})

    ran = offline("check", write_demo_using_cublas(tmp_path, ADD_DLL_DIRECTORY))

    assert ran.found == ["error[corrupt-binary]"]
    assert f"{CUBLAS_DLL_NAME} is damaged" in ran.out


def test_a_cache_entry_from_before_delay_imports_were_read_is_ignored(offline, tmp_path):
    """What cuwheel reads from a wheel, its facts, is cached. An older cuwheel left the delay imports out of them."""
    path = dlls.write_windows_wheel(tmp_path, dlls.compile_pyd(delays={CUBLAS_DLL_NAME: ["f"]}))
    release = Release.at(str(path))
    scratch_store = WheelStore(config.load({"cache_dir": str(tmp_path / "scratch")}).package_source_options)
    facts = scratch_store.facts(release)
    stale_binaries = {member: replace(binary, delayed=()) for member, binary in facts.binaries.items()}
    cache = config.load({"cache_dir": str(tmp_path / "cache")}).cache
    cache.put("facts-1", release.key, replace(facts, binaries=stale_binaries))  # where the older cuwheel put them

    assert offline("check", path).found == MISSING
