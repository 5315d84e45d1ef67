"""A stand-in for installations of Visual Studio, which follows the manuals of vswhere and of vcvarsall.bat.

vswhere.exe lists the installations, and vcvarsall.bat sets the variables for one version of MSVC. The stand-ins for
both really run, on Windows or under Wine. Each compiler, cl.exe, is an empty file. MSBuild.exe only answers CMake's
question for the folder of its C++ files.
"""

import functools
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import dlls
from tests.support.kit import run_checked


class _Studio(NamedTuple):
    """One installation of Visual Studio's Build Tools."""

    version: str
    toolsets: list  # the versions of MSVC, the default one last
    is_preview: bool = False


_STUDIOS = [
    _Studio("17.14", ["14.29.30133", "14.39.33519", "14.44.35207"]),
    _Studio("18.0", ["14.50.35717"]),
    _Studio("17.15", ["14.45.100"], is_preview=True),
]
_IMPORTS = {
    "msvcrt.dll": ("strstr", "strcat", "fopen", "exit", "fgetc", "putchar", "puts"),
    "kernel32.dll": ("GetCommandLineA", "GetModuleFileNameA"),
}
_DECLARATIONS = """
char *GetCommandLineA(void), *strstr(const char *, const char *), *strcat(char *, const char *), path[1000];
void *fopen(const char *, const char *), exit(int);
int GetModuleFileNameA(void *, char *, int), fgetc(void *), putchar(int), puts(const char *);
static void print_file_beside(const char *suffix) {
    GetModuleFileNameA(0, path, 900);
    void *file = fopen(strcat(path, suffix), "rb");
    for (int c; file && (c = fgetc(file)) >= 0;) putchar(c);
    exit(file ? 0 : 87);
}
"""
# Prints vswhere.exe.all if Build Tools and previews are asked for, and otherwise vswhere.exe.ide, which lists nothing.
# If that file is missing, it exits with 87, Windows' code for an invalid parameter.
_VSWHERE_SOURCE = r"""
void start(void) {
    char *line = GetCommandLineA();
    int wants_all = strstr(line, "-products *") && strstr(line, "-prerelease");
    if (!strstr(line, "-format json") || (wants_all && !strstr(line, "-utf8"))) puts("Visual Studio Locator"), exit(0);
    print_file_beside(wants_all ? ".all" : ".ide");
}
"""
_MSBUILD_SOURCE = 'void start(void) { print_file_beside(".out"); }'
# Like the real script, this may report an error and still exit with 0. It adds to the variables that are set already.
_VCVARSALL = r"""@echo off
echo ** Visual Studio Developer Command Prompt
set "ROOT=%~dp0..\..\..\"
for %%i in ("%ROOT%.") do set "VSINSTALLDIR=%%~fi\"
set "ARGS=%*"
if not "%ARGS:~0,16%" == "x64 -vcvars_ver=" exit /b 1
if not defined VCToolsVersion set "VCToolsVersion=%ARGS:~16%"
set "VCToolsInstallDir=%VSINSTALLDIR%VC\Tools\MSVC\%VCToolsVersion%\"
if not exist "%VCToolsInstallDir%include" goto absent
set "PATH=%VCToolsInstallDir%bin\HostX64\x64;%PATH%"
set "INCLUDE=%VCToolsInstallDir%include;%VSINSTALLDIR%Kits\ucrt;%INCLUDE%"
set "LIB=%VCToolsInstallDir%lib\x64;%LIB%"
set VSCMD_VER=17.14.0
exit /b 0
:absent
echo [ERROR:vcvars.bat] Toolset directory for version '%VCToolsVersion%' was not found.
"""


@functools.cache
def _compile(source):
    """Return the bytes of a program."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.c").write_text(_DECLARATIONS + source)
        compile_flags = ("-target", "x86_64-windows-msvc", "-ffreestanding")
        run_checked(dlls.find_zig(), "clang", *compile_flags, "-c", "a.c", "-o", "a.obj", cwd=folder)

        import_libraries = []
        for dll_name, functions in _IMPORTS.items():
            Path(folder, f"{dll_name}.lib").write_bytes(dlls.import_library(dll_name, functions))
            import_libraries.append(f"{dll_name}.lib")
        link_flags = ("/entry:start", "/subsystem:console", "/nodefaultlib", "/out:a.exe")
        run_checked(dlls.find_zig(), "lld-link", *link_flags, "a.obj", *import_libraries, cwd=folder)
        return Path(folder, "a.exe").read_bytes()


def install(program_files, to_windows_path=str):
    """Install every version into a folder that stands for Program Files (x86), and return vswhere.exe's folder.

    A caller on Linux gives `to_windows_path`, so that vswhere prints paths that a program under Wine can open.
    """
    top = program_files / "Microsoft Visual Studio"
    listing = []
    for studio in _STUDIOS:
        root = top / studio.version / "BuildTools \u4e16"  # with a character that the usual code page lacks
        _write_studio(root, studio.toolsets)
        entry = {
            "installationPath": to_windows_path(root),
            "installationVersion": f"{studio.version}.0.1",
            "isPrerelease": studio.is_preview,
        }
        listing.append(entry)

    installer = top / "Installer"
    installer.mkdir(parents=True)
    (installer / "vswhere.exe").write_bytes(_compile(_VSWHERE_SOURCE))
    (installer / "vswhere.exe.all").write_text(json.dumps(listing, indent=2, ensure_ascii=False), "utf-8")
    (installer / "vswhere.exe.ide").write_text("[]")
    return installer


def add_ide(installer, to_windows_path):
    """Add Visual Studio 2022 Enterprise, with MSBuild, as on a hosted runner. Return its BuildCustomizations folder.

    It is the only one that CMake sees: where Visual Studio's COM server is absent, CMake asks vswhere for the IDEs.
    """
    root = installer.parent / "2022/Enterprise"
    _write_studio(root, ["14.44.35207"])
    # MSBuild's C++ files. Its BuildCustomizations folder is where CUDA's Visual Studio integration goes.
    targets = root / "MSBuild/Microsoft/VC/v170"
    (targets / "BuildCustomizations").mkdir(parents=True)
    msbuild = root / "MSBuild/Current/Bin/MSBuild.exe"
    msbuild.parent.mkdir(parents=True)
    msbuild.write_bytes(_compile(_MSBUILD_SOURCE))
    msbuild.with_name("MSBuild.exe.out").write_text(f"PostBuildEvent:\n  VCTargetsPath={to_windows_path(targets)}\n")

    entry = {"installationPath": to_windows_path(root), "installationVersion": "17.14.0.1"}
    for listing in (installer / "vswhere.exe.all", installer / "vswhere.exe.ide"):
        listing.write_text(json.dumps([*json.loads(listing.read_bytes()), entry]))
    return targets / "BuildCustomizations"


def _write_studio(root, toolsets):
    files = {
        "Kits/ucrt/stdio.h": "",
        "VC/Auxiliary/Build/vcvarsall.bat": _VCVARSALL,
        "VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt": f"{toolsets[-1]}\n",
        "VC/Tools/MSVC/14.49.1/left by an update": "",  # a version's folder with no compiler in it
    }
    for toolset in toolsets:
        files[f"VC/Tools/MSVC/{toolset}/bin/Hostx64/x64/cl.exe"] = ""
        files[f"VC/Tools/MSVC/{toolset}/include/vcruntime.h"] = ""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, newline="\r\n")
