"""A stand-in for Visual Studio, after the manuals of vswhere and of vcvarsall.bat. Its cl.exe is an empty file."""

import functools
import json
import tempfile
from pathlib import Path

from tests.support import dlls
from tests.support.kit import sh

# The toolsets of each version, the default one last. `p` marks a preview.
_STUDIOS = {"17.14": ["14.29.30133", "14.39.33519", "14.44.35207"], "18.0": ["14.50.35717"], "17.15p": ["14.45.100"]}
# It prints a file that lies beside it. Build Tools and previews are listed only if they are asked for.
_VSWHERE = r"""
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
# As the real one, it may report an error and still exit with 0, and it adds to what a prompt has set already.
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
def _vswhere():
    imports = {
        "msvcrt.dll": ("strstr", "strcat", "fopen", "exit", "fgetc", "putchar", "puts"),
        "kernel32.dll": ("GetCommandLineA", "GetModuleFileNameA"),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.c").write_text(_VSWHERE)
        for name, functions in imports.items():
            Path(folder, f"{name}.lib").write_bytes(dlls.import_library(name, functions))
        sh(
            dlls.ZIG,
            "clang",
            "-target",
            "x86_64-windows-msvc",
            "-ffreestanding",
            "-c",
            "a.c",
            "-o",
            "a.obj",
            cwd=folder,
        )
        flags = ("/entry:start", "/subsystem:console", "/nodefaultlib", "/out:a.exe")
        sh(dlls.ZIG, "lld-link", *flags, "a.obj", *(f"{name}.lib" for name in imports), cwd=folder)
        return Path(folder, "a.exe").read_bytes()


def install(folder, spell=str):
    """Returns the folder of vswhere.exe, which lies under `folder` as it does under Program Files (x86)."""
    listed = []
    for version, toolsets in _STUDIOS.items():
        root = folder / "Microsoft Visual Studio" / version / "BuildTools \u4e16"
        files = {"Kits/ucrt/stdio.h": "", "VC/Auxiliary/Build/vcvarsall.bat": _VCVARSALL}
        files["VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt"] = f"{toolsets[-1]}\n"
        files["VC/Tools/MSVC/14.49.1/left by an update"] = ""
        for name in ("bin/Hostx64/x64/cl.exe", "include/vcruntime.h"):
            files |= {f"VC/Tools/MSVC/{toolset}/{name}": "" for toolset in toolsets}
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, newline="\r\n")
        facts = {"installationVersion": f"{version.rstrip('p')}.0.1", "isPrerelease": version.endswith("p")}
        listed.append({"installationPath": spell(root), **facts})
    (installer := folder / "Microsoft Visual Studio" / "Installer").mkdir(parents=True)
    (installer / "vswhere.exe").write_bytes(_vswhere())
    (installer / "vswhere.exe.all").write_text(json.dumps(listed, indent=2, ensure_ascii=False), "utf-8")
    (installer / "vswhere.exe.ide").write_text("[]")
    return installer
