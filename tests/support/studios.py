"""A stand-in for installations of Visual Studio, which follows the manuals of vswhere and of vcvarsall.bat.

vswhere.exe lists the installations, and vcvarsall.bat sets the variables for one version of MSVC. The stand-ins for
both really run, on Windows or under Wine. Each compiler, cl.exe, is an empty file.
"""

import functools
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import dlls
from tests.support.kit import sh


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
_VSWHERE_IMPORTS = {
    "msvcrt.dll": ("strstr", "strcat", "fopen", "exit", "fgetc", "putchar", "puts"),
    "kernel32.dll": ("GetCommandLineA", "GetModuleFileNameA"),
}
# Prints vswhere.exe.all if Build Tools and previews are asked for, and otherwise vswhere.exe.ide, which lists nothing.
# If that file is missing, it exits with 87, Windows' code for an invalid parameter.
_VSWHERE_SOURCE = r"""
char *GetCommandLineA(void), *strstr(const char *, const char *), *strcat(char *, const char *), path[1000];
void *fopen(const char *, const char *), exit(int);
int GetModuleFileNameA(void *, char *, int), fgetc(void *), putchar(int), puts(const char *);
void start(void) {
    char *line = GetCommandLineA();
    if (!strstr(line, "-format json") || !strstr(line, "-utf8")) puts("Visual Studio Locator"), exit(0);
    GetModuleFileNameA(0, path, 900);
    strcat(path, strstr(line, "-products *") && strstr(line, "-prerelease") ? ".all" : ".ide");
    void *file = fopen(path, "rb");
    for (int c; file && (c = fgetc(file)) >= 0;) putchar(c);
    exit(file ? 0 : 87);
}
"""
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
def _compile_vswhere():
    """Return the bytes of vswhere.exe."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.c").write_text(_VSWHERE_SOURCE)
        compile_flags = ("-target", "x86_64-windows-msvc", "-ffreestanding")
        sh(dlls.find_zig(), "clang", *compile_flags, "-c", "a.c", "-o", "a.obj", cwd=folder)

        import_libraries = []
        for dll_name, functions in _VSWHERE_IMPORTS.items():
            Path(folder, f"{dll_name}.lib").write_bytes(dlls.import_library(dll_name, functions))
            import_libraries.append(f"{dll_name}.lib")
        link_flags = ("/entry:start", "/subsystem:console", "/nodefaultlib", "/out:a.exe")
        sh(dlls.find_zig(), "lld-link", *link_flags, "a.obj", *import_libraries, cwd=folder)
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
    (installer / "vswhere.exe").write_bytes(_compile_vswhere())
    (installer / "vswhere.exe.all").write_text(json.dumps(listing, indent=2, ensure_ascii=False), "utf-8")
    (installer / "vswhere.exe.ide").write_text("[]")
    return installer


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
