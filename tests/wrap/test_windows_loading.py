"""Test, under Wine, how a Windows wheel's binaries find their wrapper, and what it does while DLLs are loading.

cuBLAS is a stand-in, whose answer is by default its CUDA major times 100. The wrapper answers 1 if it finds none.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13.

From the shared fixtures and helpers:
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_DLLS` is Python code that prints the path of each loaded DLL.
- `windows_cublas_wheel` is a wrapped wheel with several users of cuBLAS. Its extension module and plugin.dll have
  `use_cublas`, which returns cuBLAS's answer. early.dll also calls that from DllMain. late.dll delay-loads cuBLAS, and
  its `entry` returns the answer plus 1.
- `wrap_for_windows` packs an extension module into a wheel, and wraps it. `write_where_pip_would` installs a stand-in.
"""

import re

import pytest

from tests.support import dlls
from tests.support.kit import unzip_wheels
from tests.support.standin_dlls import DLLEXPORT_PREFIX, caller_source, entry_imports, write_where_pip_would
from tests.support.wine import PRINT_LOADED_DLLS
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION

# `plugin_name` puts the name of the DLL among the strings of the binary, where cuwheel looks for it.
LOADS_PLUGIN = f"""
void *LoadLibraryW(void *);
{DLLEXPORT_PREFIX} const char *plugin_name(void) {{ return "plugin.dll"; }}
{DLLEXPORT_PREFIX} int load_from_c(void *path) {{ return !!LoadLibraryW(path); }}
"""
EXITS_WITH_ANSWER = """
int cublasCreate_v2(void);
void ExitProcess(int);
void DllMain(void) { ExitProcess(cublasCreate_v2()); }
"""
CHARACTERISTICS_HIGH_BYTE = 23  # from the PE signature
IMAGE_FILE_DLL_IN_HIGH_BYTE = 0x20


def test_nothing_is_loaded_under_the_loader_lock(wine, windows_cublas_wheel, tmp_path):
    """A call from DllMain fails and says why, unless the library is in the process. A later call works."""
    site = unzip_wheels(tmp_path, windows_cublas_wheel)
    cublas = write_where_pip_would(site, "cublas", 13)
    load_early = f"early = ctypes.CDLL({wine.path(site / 'demo/deep/er/early.dll')!r})"

    print_both = "print(early.answer_in_dllmain(), early.use_cublas())"
    not_preloaded = wine.python(f"import ctypes; {load_early}{PRINT_LOADED_DLLS}{print_both}", site)

    assert not_preloaded.stdout.splitlines()[-1] == "1 1300"
    assert "cublas64" not in not_preloaded.stdout
    assert "Move the call out of DllMain" in not_preloaded.stderr
    assert "pip install" not in not_preloaded.stderr

    preload = f"import ctypes; ctypes.CDLL({wine.path(cublas)!r})"
    preloaded = wine.python(f"{preload}; {load_early}; print(early.answer_in_dllmain())", site)

    assert preloaded.stdout == "1300\n"
    assert preloaded.stderr == ""


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("ctypes.CDLL(folder + r'\\plugin.dll').use_cublas()", 1300),
        # 8 is LOAD_WITH_ALTERED_SEARCH_PATH, and 0 is the old search, which includes PATH.
        ("ctypes.CDLL(folder + r'\\plugin.dll', winmode=8).use_cublas()", 1300),
        ("os.add_dll_directory(folder) and ctypes.CDLL('plugin.dll').use_cublas()", 1300),
        ("os.putenv('PATH', folder) or ctypes.CDLL('plugin.dll', winmode=0).use_cublas()", 1300),
        ("ctypes.CDLL(folder + r'\\..\\..\\late\\late.dll').entry()", 1301),
    ],
)
def test_a_dll_finds_the_wrapper_with_no_import_of_its_package(wine, windows_cublas_wheel, tmp_path, call, answer):
    """The wheel is not on sys.path, so the wrapper must find NVIDIA's packages relative to its own folder."""
    site = unzip_wheels(tmp_path / "site", windows_cublas_wheel)
    write_where_pip_would(site, "cublas", 13)
    folder = wine.path(site / "demo/deep/er")

    finished = wine.python(f"import ctypes, os; folder = {folder!r}; print({call})", tmp_path)

    assert finished.stdout == f"{answer}\n"
    assert finished.stderr == ""


@pytest.mark.parametrize("loaded_by", ["Python", "C"])
def test_a_wheel_that_loads_its_dll_with_no_flags_gets_the_wrapper_preloaded(
    wine, wrap_for_windows, tmp_path, loaded_by
):
    """Windows then searches PATH, and not the DLL's folder."""
    init = "import ctypes, os\nfrom . import _core\n"
    init += "path = os.path.join(os.path.dirname(__file__), 'bin', 'plugin.dll')\n"
    if loaded_by == "Python":
        core = dlls.compile_pyd()
        init += "ctypes.CDLL(path, winmode=int('0'))"  # computed, so that cuwheel cannot read the value
    else:
        # `uses` lists, by DLL, the functions that the C `code` calls.
        core = dlls.compile_pyd(uses={"KERNEL32.dll": ["LoadLibraryW"]}, code=LOADS_PLUGIN)
        init += "assert ctypes.CDLL(_core.__file__).load_from_c(path)"
    plugin = dlls.compile_dll("plugin.dll", uses=entry_imports("cublas"), code=caller_source("cublas"))
    site = unzip_wheels(tmp_path, wrap_for_windows(core, init=init, files={"demo/bin/plugin.dll": plugin}))
    write_where_pip_would(site, "cublas", 13)

    finished = wine.python("import demo; print(demo.ctypes.CDLL(demo.path).use_cublas())", site)

    assert finished.stdout == "1300\n"


def test_dlls_in_several_folders_share_one_wrapper(wine, windows_cublas_wheel, tmp_path):
    site = unzip_wheels(tmp_path, windows_cublas_wheel)
    plugin = wine.path(site / "demo/deep/er/plugin.dll")

    modules = wine.python(f"{CODE_TO_LOAD_EXTENSION}ctypes.CDLL({plugin!r}){PRINT_LOADED_DLLS}", site).stdout

    assert len(list(site.rglob("cuwheel_*.dll"))) == 3  # a copy in each folder that has a user of cuBLAS
    assert len(re.findall(r"cuwheel_\w+\.dll", modules)) == 1
    assert [path.name for path in site.rglob("*.py")] == ["__init__.py"]


def test_a_program_works_from_scripts_with_no_python(wine, wrap_for_windows, tmp_path):
    imports = entry_imports("cublas") | {"KERNEL32.dll": ["ExitProcess"]}
    program = bytearray(dlls.compile_dll("x.exe", uses=imports, code=EXITS_WITH_ANSWER, main=True))
    # Clearing the DLL flag makes this a program, which starts at DllMain.
    program[program.index(b"PE\0\0") + CHARACTERISTICS_HIGH_BYTE] &= ~IMAGE_FILE_DLL_IN_HIGH_BYTE
    unzip_wheels(tmp_path, wrap_for_windows(dlls.compile_pyd(), files={"demo-1.0.data/scripts/x.exe": bytes(program)}))
    scripts = (tmp_path / "demo-1.0.data/scripts").rename(tmp_path / "Scripts")  # as an installer does
    write_where_pip_would(tmp_path / "Lib/site-packages", "cublas", 13, answer=42)

    assert wine.run(scripts / "x.exe").returncode == 42
