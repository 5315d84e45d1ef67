"""The rules for Windows wheels. Wine's loader confirms each verdict, except where it is too forgiving."""

import importlib
from dataclasses import replace

import pytest

from cuwheel import config
from cuwheel.catalog import libraries, platforms
from cuwheel.catalog.tables import table
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from tests.support import dlls
from tests.support.dll_samples import (
    ADD,
    CUBLAS,
    CUBLAS_FOLDER,
    FOLDER,
    IMPORT,
    PROLOGUE,
    REQUIRES,
    Tried,
    cublas,
    cublas_wheels,
    nvrtc_wheel,
    old_cuda,
    uses_cublas,
)

UNREACHABLE, SHADOWED = ["error[unreachable-library]"], ["error[shadowable-library]"]
PREPEND = f"os.environ['PATH'] = {FOLDER} + os.pathsep + os.environ['PATH']\n"
APPEND = f"os.environ['PATH'] += ';' + {FOLDER}\n"
PRELOAD = f"ctypes.WinDLL(os.path.join({FOLDER}, 'CUBLAS64_12.DLL'))\n"
REACHES = {
    "add_dll_directory": ADD,
    "other letter case": "os.add_dll_directory(SITE + '\\\\NVIDIA\\\\cuBLAS\\\\Bin')",
    "glob": "for d in glob.glob(os.path.join(SITE, 'nvidia', '*', 'bin')): os.add_dll_directory(d)",
    "iterdir": "for d in pathlib.Path(SITE, 'nvidia').iterdir(): os.add_dll_directory(str(d / 'bin'))",
    "preload": PRELOAD,
    "preload of all": f"for f in glob.glob(os.path.join({FOLDER}, '*.dll')): ctypes.CDLL(f)",
    "with": f"with os.add_dll_directory({FOLDER}):\n    from . import _core",
    "PATH and winmode": f"{PREPEND}ctypes.CDLL('cublas64_12', winmode=0)",
    "PATH and kernel32": f"{PREPEND}ctypes.WinDLL('kernel32').LoadLibraryW('cublas64_12.dll')",
}
MISSES = {
    "nothing": "",
    "PATH alone": PREPEND,
    "closed again": f"with os.add_dll_directory({FOLDER}):\n    pass",
    "one folder short": "os.add_dll_directory(os.path.join(SITE, 'nvidia', 'cublas'))",
    "Linux only": f"if sys.platform == 'linux':\n    {ADD}",
    "only CUDA_PATH": "if 'CUDA_PATH' in os.environ: os.add_dll_directory(os.environ['CUDA_PATH'] + '/bin')",
}


@pytest.mark.parametrize("way", [*REACHES, *MISSES])
def test_what_leads_to_a_declared_dll(offline, wine, links, tmp_path, way):
    provider, path = cublas_wheels(links), uses_cublas(tmp_path, (REACHES | MISSES)[way])
    tried, ran = Tried(wine, tmp_path, path, provider), offline("check", path, "--no-lowest")
    if way in REACHES:
        assert [folder.lower() for folder in tried.origins(CUBLAS)] == [CUBLAS_FOLDER], tried.done.stderr
        assert ran.findings("unreachable-library") == []
    else:
        assert ("DLL load failed" in tried.done.stderr, ran.found) == (True, UNREACHABLE)


@pytest.mark.parametrize(("last", "found"), [("'bin'", UNREACHABLE), ("'bin', 'x86_64'", []), ("'bin', '*'", [])])
def test_cuda_13_lies_one_folder_deeper(offline, wine, links, tmp_path, last, found):
    library = dlls.dll("cudart64_13.dll", defines=["cudaMalloc"])
    provider = dlls.wheel(links, "nvidia-cuda-runtime", "13.0.48", {"nvidia/cu13/bin/x86_64/cudart64_13.dll": library})
    init = f"{PROLOGUE}for d in glob.glob(os.path.join(SITE, 'nvidia', '*', {last})): os.add_dll_directory(d)\n{IMPORT}"
    path = dlls.package(tmp_path, dlls.extension({"cudart64_13.dll": ["cudaMalloc"]}), ["nvidia-cuda-runtime"], init)
    assert (offline("check", path).found, Tried(wine, tmp_path, path, provider).works) == (found, not found)


@pytest.mark.parametrize(("first", "found"), [(ADD, UNREACHABLE), (PRELOAD, [])], ids=("added", "preloaded"))
def test_a_delay_import_ignores_add_dll_directory(offline, wine, links, tmp_path, first, found):
    provider, path = cublas_wheels(links), uses_cublas(tmp_path, first, delayed=True)
    ran = offline("check", path)
    assert (ran.found, Tried(wine, tmp_path, path, provider).works) == (found, not found)
    assert Tried(wine, tmp_path, path, provider, code="import demo").works
    assert all("first call" in finding["message"] for finding in ran.findings("unreachable-library"))


@pytest.mark.parametrize(
    ("name", "found"),
    [("nvcuda.dll", []), ("extra.dll", ["warning[missing-library]"]), (CUBLAS, ["error[missing-library]"])],
)
def test_a_delayed_dll_that_nobody_has(offline, tmp_path, name, found):
    assert offline("check", dlls.package(tmp_path, dlls.extension(delays={name: ["f"]}))).found == found


@pytest.mark.parametrize(
    ("wanted", "defines", "lacks"),
    [
        ("f", ["f"], None),
        ("f", ["F"], "f"),
        ("#7", ["f @7 NONAME"], None),
        ("f", ["f @7 NONAME"], "f"),
        ("#6", ["e @5", "f @7"], "#6"),
        ("f", ["f=inner.g"], None),
        ("f", ["f=INNER.#3"], None),
        ("f", ["f=inner.gone"], "gone"),
        ("f", ["f=outer.f"], "f"),
        ("f", ["f", "unused=nowhere.g"], None),
    ],
)
def test_a_missing_export_is_found_although_wine_forgives_it(offline, wine, tmp_path, wanted, defines, lacks):
    files = {
        "demo/Outer.dll": dlls.dll("outer.dll", defines=defines),
        "demo/inner.dll": dlls.dll("i.dll", defines=["g @3"]),
    }
    path = dlls.package(tmp_path, dlls.extension({"OUTER.dll": [wanted]}), files=files)
    ran = offline("check", path)
    assert ran.found == (["error[missing-symbol]"] if lacks else [])
    assert all(f"undefined symbol {lacks}." in finding["message"] for finding in ran.findings("missing-symbol"))
    if defines != ["f=outer.f"]:  # Wine follows a circle until its stack is full
        tried = Tried(
            wine,
            tmp_path,
            path,
            code="import ctypes, demo; print('in', flush=True); ctypes.CDLL(demo._core.__file__).entry()",
        )
        assert (tried.printed, tried.works) == ("in", not lacks)


def test_a_forwarder_needs_its_dll(offline, tmp_path):
    files = {"demo/outer.dll": dlls.dll("outer.dll", defines=["f=nowhere.g"])}
    ran = offline("check", dlls.package(tmp_path, dlls.extension({"outer.dll": ["f"]}), files=files))
    assert [(one["binary"], one["library"]) for one in ran.findings("missing-library")] == [
        ("demo/outer.dll", "nowhere.dll")
    ]


@pytest.mark.parametrize("delayed", [False, True])
def test_a_loose_bound(offline, links, tmp_path, delayed):
    cublas_wheels(links)
    ran = offline("check", uses_cublas(tmp_path, PRELOAD, ["nvidia-cublas-cu12"], delayed))
    assert (ran.found, ran.wheel["requires"]["cuda"]) == (["error[loose-bound]"], "12.4")
    assert "nvidia-cublas-cu12>=12.4.2.65" in ran.findings("loose-bound")[0]["fix"]


@pytest.mark.parametrize(
    ("first", "delayed", "found"),
    [
        (ADD, False, []),
        (f"{ADD}if root := os.getenv('CUDA_PATH'): os.add_dll_directory(os.path.join(root, 'bin'))", False, SHADOWED),
        (
            f"{ADD}for d in filter(os.path.isdir, os.environ['PATH'].split(';')): os.add_dll_directory(d)",
            False,
            SHADOWED,
        ),
        (APPEND, True, SHADOWED),
        (APPEND + PRELOAD, True, []),
    ],
    ids=("added", "CUDA_PATH added too", "PATH added too", "appended", "preloaded"),
)
def test_an_old_cuda_on_path(offline, wine, links, tmp_path, first, delayed, found):
    provider, path, old = cublas_wheels(links), uses_cublas(tmp_path, first, delayed=delayed), old_cuda(tmp_path)
    ran, tried = offline("check", path), Tried(wine, tmp_path, path, provider, WINEPATH=old / "bin", CUDA_PATH=old)
    assert (ran.found, tried.origins(CUBLAS)) == (found, [] if found else [CUBLAS_FOLDER])
    assert Tried(wine, tmp_path, path, provider).origins(CUBLAS) == [CUBLAS_FOLDER]
    for finding in ran.findings("shadowable-library"):
        assert finding["message"].startswith("With CUDA 12.0 on PATH")
        assert finding["chain"][-1] == f"{CUBLAS} (PATH)"


def test_an_old_cuda_in_system32_beats_path_and_loses_to_add_dll_directory(offline, wine, links, tmp_path):
    provider = cublas_wheels(links)
    by_path, added = uses_cublas(tmp_path / "path", PREPEND, delayed=True), uses_cublas(tmp_path / "added", ADD)
    (finding,) = offline("check", by_path).findings("shadowable-library")
    assert (finding["severity"], finding["message"].partition(",")[0]) == ("error", "With CUDA 12.0 in System32")
    assert offline("check", added).found == []
    with wine.private(tmp_path / "prefix") as private:
        assert Tried(private, tmp_path, by_path, provider).origins(CUBLAS) == [CUBLAS_FOLDER]
        (private.system32 / CUBLAS).write_bytes(cublas(new=False))
        assert not Tried(private, tmp_path, by_path, provider).works
        assert Tried(private, tmp_path, added, provider).origins(CUBLAS) == [CUBLAS_FOLDER]


def test_a_copy_that_another_package_loaded_first_wins(offline, wine, links, tmp_path):
    init = "import ctypes, os; ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'lib', 'cublas64_12.dll'))"
    framework = dlls.wheel(
        links, "framework", files={"framework/__init__.py": init, f"framework/lib/{CUBLAS}": cublas(False)}
    )
    provider, path = cublas_wheels(links), uses_cublas(tmp_path, f"import framework\n{ADD}", [*REQUIRES, "framework"])
    assert offline("check", path).found == SHADOWED
    assert Tried(wine, tmp_path, path, provider, framework, code="import demo").origins(CUBLAS) == ["framework/lib"]


def test_added_folders_are_searched_in_no_set_order(offline, links, tmp_path):
    cublas_wheels(links)
    other = dlls.dll(CUBLAS, defines=["cublasNew", "cublasNewer"])
    first = f"{ADD}os.add_dll_directory(os.path.join(SITE, 'demo.libs'))"
    ran = offline("check", uses_cublas(tmp_path, first, files={f"demo.libs/{CUBLAS}": other}))
    assert (ran.found, "no set order" in ran.out) == (["warning[shadowable-library]"], True)


@pytest.mark.parametrize(("more", "found"), [("", ["error[missing-sublibrary]"]), ("*builtins*.dll", [])])
def test_nvrtc_does_not_find_its_builtins_beside_itself(offline, wine, links, tmp_path, more, found):
    init = f"{PROLOGUE}BIN = os.path.join(SITE, 'nvidia', 'cuda_nvrtc', 'bin')\nos.add_dll_directory(BIN)\n"
    init += f"for f in glob.glob(os.path.join(BIN, {more!r})): ctypes.CDLL(f)\n" * bool(more) + IMPORT
    binary = dlls.extension({"nvrtc64_120_0.dll": ["nvrtcVersion"]})
    provider, path = nvrtc_wheel(links), dlls.package(tmp_path, binary, ["nvidia-cuda-nvrtc-cu12"], init)
    tried = Tried(
        wine, tmp_path, path, provider, code="import ctypes, demo; print(ctypes.CDLL('nvrtc64_120_0').compile())"
    )
    assert (offline("check", path).found, tried.printed) == (found, "0" if found else "1")


def test_a_pure_dependency_is_read_as_windows_runs_it(offline, links, tmp_path):
    cublas_wheels(links)
    files = {"helper/__init__.py": f"{PROLOGUE}if sys.platform == 'win32':\n    {ADD}"}
    dlls.wheel(links, "helper", files=files, requires=REQUIRES, tag="py3-none-any")
    assert offline("check", uses_cublas(tmp_path, "import helper", ["helper"])).found == []


@pytest.mark.parametrize(
    ("name", "vendored", "found", "fix"),
    [
        ("api-ms-win-crt-heap-l1-1-0.dll", False, [], ""),
        ("VCRUNTIME140_1.dll", False, [], ""),
        ("Ws2_32.DLL", False, [], ""),
        ("MSVCP140.dll", False, ["warning[missing-library]"], "delvewheel"),
        ("MSVCP140.dll", True, [], ""),
        ("MSVCP140D.dll", False, ["error[missing-library]"], "release build"),
        ("vcruntime140_1d.dll", False, ["error[missing-library]"], "release build"),
        ("zlibwapi.dll", False, ["error[missing-library]"], "delvewheel"),
        ("nvcuda.dll", False, ["warning[driver-link]"], "/DELAYLOAD:nvcuda.dll"),
        ("cudart64_110.dll", False, ["error[missing-library]"], "nvidia-cuda-runtime-cu11"),
    ],
)
def test_what_the_system_provides(offline, tmp_path, name, vendored, found, fix):
    files = {f"demo/{name.lower()}": dlls.dll(name, defines=["f"])} if vendored else {}
    ran = offline("check", dlls.package(tmp_path, dlls.extension({name: ["f"]}), files=files))
    assert (ran.found, all(fix in finding["fix"] for finding in ran.wheel["findings"])) == (found, True)


def test_the_catalog_agrees_with_delvewheel_and_with_python(wine):
    theirs = importlib.import_module("delvewheel._dll_list").ignore_names_x64
    assert {name if "." in name else f"{name}.dll" for name in table("windows")["system"]} - theirs == set()
    pythons = [path.name for path in wine.interpreter.parent.glob("python*.dll")]
    assert (len(pythons), all(map(platforms.is_system, pythons))) == (2, True)


@pytest.mark.parametrize(
    ("name", "library", "majors"),
    [
        ("cudart64_110.dll", "cudart", {11}),
        ("CUBLASLT64_13.DLL", "cublasLt", {13}),
        ("cufft64_11.dll", "cufft", {12}),
        ("nvJitLink_120_0.dll", "nvJitLink", {12}),
        ("nvrtc64_120_0.alt.dll", "nvrtc", {12}),
        ("nvrtc-builtins64_135.dll", "nvrtc-builtins", {13}),
        ("cupti64_2025.2.1.dll", "cupti", set()),
        ("cudnn_ops64_9.dll", "cudnn_ops", set()),
        ("cusparseLt.dll", "cusparseLt", set()),
        (f"cudart64_12-{'0a' * 16}.dll", "cudart", {12}),
    ],
)
def test_nvidias_dlls_are_known_by_name(name, library, majors):
    assert (libraries.identify(name).name, libraries.identify(name).majors) == (library, majors)
    assert libraries.identify("cublas.dll") is None


@pytest.mark.parametrize(
    ("files", "tag", "found"),
    [
        ({"demo/x.dll": {"machine": "i686"}}, dlls.WINDOWS, ["error[wrong-platform-tag]"]),
        ({"demo/x.dll": {"imports": {"python311.dll": ["f"]}}}, "cp39-abi3-win_amd64", ["error[wrong-platform-tag]"]),
        ({"demo/x.dll": {"imports": {"python311.dll": ["f"]}}}, "cp311-cp311-win_amd64", []),
        ({"demo/x.dll": {"defines": ["cuInit"]}}, dlls.WINDOWS, ["error[bundled-driver]"]),
        ({"demo/x.dll": {"defines": ["cuInit=nvcuda.cuInit"]}}, dlls.WINDOWS, []),
    ],
)
def test_faults_of_one_file(offline, tmp_path, files, tag, found):
    files = {member: dlls.dll("x.dll", **options) for member, options in files.items()}
    assert offline("check", dlls.package(tmp_path, dlls.extension(), files=files, tag=tag)).found == found


def test_files_collide_in_any_letter_case(offline, links, tmp_path):
    dlls.wheel(links, "other", files={"shared/X.dll": dlls.dll("x.dll", defines=["g"])})
    path = dlls.package(tmp_path, dlls.extension(), ["other"], files={"Shared/x.dll": dlls.dll("x.dll")})
    assert offline("check", path).found == ["error[file-collision]"]


@pytest.mark.parametrize("keep", [0, 100, 1100])
def test_a_damaged_dll_gets_one_error(offline, links, tmp_path, keep):
    cut = cublas()[:keep]
    (finding,) = offline("check", uses_cublas(tmp_path, requires=[], files={f"demo/{CUBLAS}": cut})).wheel["findings"]
    assert (finding["rule"], finding["binary"]) == ("corrupt-binary", f"demo/{CUBLAS}")
    dlls.wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {f"{CUBLAS_FOLDER}/{CUBLAS}": cut})
    ran = offline("check", uses_cublas(tmp_path / "other", ADD))
    assert (ran.found, f"{CUBLAS} is damaged" in ran.out) == (["error[corrupt-binary]"], True)


def test_facts_from_before_delay_imports_were_read_are_not_trusted(offline, tmp_path):
    path = dlls.package(tmp_path, dlls.extension(delays={CUBLAS: ["f"]}))
    release = Release.at(str(path))
    facts = WheelStore(config.load({"cache_dir": str(tmp_path / "scratch")}).index_options).facts(release)
    stale = replace(facts, binaries={name: replace(binary, delayed=()) for name, binary in facts.binaries.items()})
    config.load({"cache_dir": str(tmp_path / "cache")}).cache.put("facts-1", release.key, stale)
    assert offline("check", path).found == ["error[missing-library]"]


def test_a_delay_import_between_dlls_that_python_never_opens_is_a_warning(offline, tmp_path):
    files = {"demo/a.dll": dlls.dll("a.dll", delays={"b.dll": ["f"]}), "demo/b.dll": dlls.dll("b.dll", defines=["f"])}
    assert offline("check", dlls.wheel(tmp_path, "demo", files=files)).found == ["warning[unreachable-library]"]
    opens = "import ctypes, os; ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'a.dll'))"
    assert (
        offline("check", dlls.wheel(tmp_path / "b", "demo", files=files | {"demo/__init__.py": opens})).found
        == UNREACHABLE
    )
