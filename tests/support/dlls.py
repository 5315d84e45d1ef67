"""Build small Windows DLLs, extension modules and wheels for real, with zig's clang and lld-link."""

import functools
import tempfile
from pathlib import Path

import ziglang

from tests.support import kit

WINDOWS = "py3-none-win_amd64"
EXTENSION = "_core.pyd"
ZIG = Path(ziglang.__file__).with_name("zig")
_MACHINES = {"x86_64": "x64", "aarch64": "arm64", "i686": "x86"}
_MODULE = """
__declspec(dllimport) void *PyModule_Create2(void *, int);
static struct {{ long long head[5]; const char *name, *doc; long long size; void *rest[5]; }}
    module = {{{{1}}, "{0}", 0, -1}};
__declspec(dllexport) void *PyInit_{0}(void) {{ return PyModule_Create2(&module, 3); }}
"""
# What Microsoft's delayimp.lib does: a LoadLibraryEx with no flags, and an exception if a DLL or a function is absent.
_DELAY_HELPER = """
extern char __ImageBase[];
__declspec(dllimport) void *LoadLibraryExA(const char *, void *, unsigned);
__declspec(dllimport) void *GetProcAddress(void *, const char *);
__declspec(dllimport) void RaiseException(unsigned, unsigned, unsigned, const void *);
void *__delayLoadHelper2(const unsigned *entry, void **slot) {
    long long thunk = ((long long *)(__ImageBase + entry[4]))[slot - (void **)(__ImageBase + entry[3])];
    void *library = LoadLibraryExA(__ImageBase + entry[1], 0, 0);
    if (!library) RaiseException(0xC06D007E, 0, 0, 0);
    void *function = GetProcAddress(library, thunk < 0 ? (char *)(thunk & 0xFFFF) : __ImageBase + thunk + 2);
    if (!function) RaiseException(0xC06D007F, 0, 0, 0);
    return *slot = function;
}
"""


def dll(name, *, defines=("entry",), imports=None, delays=None, uses=None, module=None, code="", flags=(), **more):
    """A DLL's bytes. Each function in `defines` returns 1 more than the sum of all in `imports` and `delays`.

    `defines` holds lines of a .def file: `f`, `f @7`, `f @7 NONAME`, or a forwarder such as `f=other.g`.
    `imports` and `delays` map a DLL's name to functions: `f`, or `#7` for an ordinal. That DLL need not exist.
    `uses` is the same for what `code` declares and calls itself, as in `{"kernel32.dll": ["LoadLibraryA"]}`.
    `module` makes it an extension module of that name. With `main`, `code` defines DllMain. `flags` go to the linker.
    There is no C runtime. `machine` is x86_64, aarch64 or i686.
    """
    tables = [tuple((key, tuple(names)) for key, names in (table or {}).items()) for table in (imports, delays, uses)]
    return _build(name, tuple(defines), *tables, module, code, tuple(flags), **more)


@functools.cache
def _build(name, defines, imports, delays, uses, module, code, flags, main=False, machine="x86_64"):
    if module:
        uses, code = (*uses, ("python3.dll", ("PyModule_Create2",))), _MODULE.format(module) + code
    if delays:
        uses = (*uses, ("KERNEL32.dll", ("LoadLibraryExA", "GetProcAddress", "RaiseException")))
        code = _DELAY_HELPER + code
    calls = [_symbol(library, function) for library, functions in (*imports, *delays) for function in functions]
    source = "".join(f"__declspec(dllimport) int {call}(void);\n" for call in calls)
    total = "1" + "".join(f" + {call}()" for call in calls)
    source += "".join(f"int {line.split()[0]}(void) {{ return {total}; }}\n" for line in defines if "=" not in line)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.c").write_text(f"int _fltused;\n{source}{code}")
        Path(folder, "exports.def").write_text(_definitions(name, defines))
        options = ("-target", f"{machine}-windows-msvc", "-O1", "-ffreestanding", "-mno-stack-arg-probe")
        kit.sh(ZIG, "clang", *options, "-c", "source.c", "-o", "source.obj", cwd=folder)
        command = [ZIG, "lld-link", "/dll", "/nodefaultlib", "/brepro", "/opt:noref", "/def:exports.def", "source.obj"]
        command += ["/entry:DllMain" if main else "/noentry", f"/out:{name}", *flags]
        for number, (library, functions) in enumerate((*imports, *delays, *uses)):
            Path(folder, f"link{number}.lib").write_bytes(import_library(library, functions, machine))
            command.append(f"link{number}.lib")
        kit.sh(*command, *(f"/delayload:{library}" for library, _ in delays), cwd=folder)
        return Path(folder, name).read_bytes()


@functools.cache
def import_library(name, functions, machine="x86_64"):
    lines = [f"{_symbol(name, f)} @{f[1:]} NONAME" if f.startswith("#") else f for f in functions]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.def").write_text(_definitions(name, lines))
        kit.sh(ZIG, "lld-link", "/lib", f"/machine:{_MACHINES[machine]}", "/def:in.def", "/out:out.lib", cwd=folder)
        return Path(folder, "out.lib").read_bytes()


def _symbol(library, function):
    return f"ordinal{function[1:]}_{library.encode().hex()}" if function.startswith("#") else function


def _definitions(name, lines):
    return "\n".join([f'LIBRARY "{name}"', "EXPORTS", *lines, ""])


def extension(imports=None, **options):
    return dll(EXTENSION, imports=imports, module="_core", **options)


def wheel(folder, name, version="1.0", files=None, requires=(), tag=WINDOWS, **options):
    return kit.wheel(folder, name, version, files, requires, tag, **options)


def package(folder, binary, requires=(), init="from . import _core\n", files=None, name="demo", **options):
    """A wheel whose import loads one extension module."""
    members = {"demo/__init__.py": init, f"demo/{EXTENSION}": binary, **(files or {})}
    return wheel(folder, name, files=members, requires=requires, **options)


def installed(site, *requirements):
    """Real wheels for Windows, from the index."""
    return kit.uv_install(site, "--python-platform=windows", "--python-version=3.11", *requirements)
