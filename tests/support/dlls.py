"""Build small Windows DLLs, extension modules and wheels for real, with zig's clang and lld-link.

A function that is imported by ordinal is written as `#7`.
"""

import functools
import tempfile
from pathlib import Path

from tests.support import kit

WINDOWS = "py3-none-win_amd64"  # a wheel's tag, unless a test gives another
EXTENSION = "_core.pyd"
_LINKER_MACHINES = {"x86_64": "x64", "aarch64": "arm64", "i686": "x86"}
# The least that Python needs of an extension module, without its headers. The struct is a PyModuleDef, and 3 is the
# version of the stable ABI.
_MODULE_TEMPLATE = """
__declspec(dllimport) void *PyModule_Create2(void *, int);
static struct {{ long long head[5]; const char *name, *doc; long long size; void *rest[5]; }}
    module = {{{{1}}, "{0}", 0, -1}};
__declspec(dllexport) void *PyInit_{0}(void) {{ return PyModule_Create2(&module, 3); }}
"""
# What Microsoft's delayimp.lib does: a LoadLibraryEx with no flags, and an exception if a DLL or a function is absent.
# entry[1] locates the DLL's name, entry[3] the table of bound addresses, and entry[4] the table of function names. A
# negative thunk holds an ordinal. The two exception codes are Microsoft's, for an absent DLL and an absent function.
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


def find_zig():
    """Return the zig program. It is imported only now, since the GPU tests load this module on machines without it."""
    import ziglang

    return Path(ziglang.__file__).with_name("zig")


def compile_dll(
    name,
    *,
    defines=("entry",),
    imports=None,
    delays=None,
    uses=None,
    module=None,
    code="",
    flags=(),
    main=False,
    machine="x86_64",
):
    """Return a DLL's bytes. Each function in `defines` returns 1 more than the sum of all in `imports` and `delays`.

    `defines` holds lines of a .def file: `f`, `f @7`, `f @7 NONAME`, or a forwarder such as `f=other.g`.
    `imports` and `delays` map a DLL's name to functions: `f`, or `#7` for an ordinal. That DLL need not exist.
    `code` is more C source. `uses` maps DLLs to the functions it calls, as in `{"kernel32.dll": ["LoadLibraryA"]}`.
    `module` makes it an extension module of that name. With `main`, `code` defines DllMain. `flags` go to the linker.
    There is no C runtime. `machine` is x86_64, aarch64 or i686.
    """
    delay_imports = _as_pairs(delays)
    called_imports = (*_as_pairs(imports), *delay_imports)
    all_imports = [*called_imports, *_as_pairs(uses)]
    if module:
        code = _MODULE_TEMPLATE.format(module) + code
        all_imports.append(("python3.dll", ("PyModule_Create2",)))
    if delay_imports:
        code = _DELAY_HELPER + code
        all_imports.append(("KERNEL32.dll", ("LoadLibraryExA", "GetProcAddress", "RaiseException")))
    # Floating-point code refers to `_fltused`, which the C runtime would define.
    source = "int _fltused;\n" + _define_functions(defines, called_imports) + code
    entry_flag = "/entry:DllMain" if main else "/noentry"
    linker_flags = (entry_flag, f"/out:{name}", *flags, *(f"/delayload:{library}" for library, _ in delay_imports))
    return _compile_and_link(name, source, tuple(defines), tuple(all_imports), linker_flags, machine)


@functools.cache
def import_library(name, functions, machine="x86_64"):
    """Return the bytes of the .lib file that lld-link makes for a tuple of a DLL's functions."""
    exports = []
    for function in functions:
        if function.startswith("#"):
            exports.append(f"{_c_name(name, function)} @{function.removeprefix('#')} NONAME")
        else:
            exports.append(function)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.def").write_text(_def_file(name, exports))
        machine_flag = f"/machine:{_LINKER_MACHINES[machine]}"
        kit.run_checked(find_zig(), "lld-link", "/lib", machine_flag, "/def:in.def", "/out:out.lib", cwd=folder)
        return Path(folder, "out.lib").read_bytes()


def compile_pyd(imports=None, **options):
    """Return the bytes of the extension module `_core`. The options are those of `compile_dll`."""
    return compile_dll(EXTENSION, imports=imports, module="_core", **options)


def wheel(folder, name, version="1.0", files=None, requires=(), tag=WINDOWS, **options):
    """Write a wheel for Windows into a folder, and return its path."""
    return kit.write_wheel(folder, name, version, files, requires, tag, **options)


def write_windows_wheel(folder, binary, requires=(), init="from . import _core\n", files=None, name="demo", **options):
    """Write a wheel whose `import demo` loads the extension module `binary`, and return its path."""
    members = {"demo/__init__.py": init, f"demo/{EXTENSION}": binary, **(files or {})}
    return wheel(folder, name, files=members, requires=requires, **options)


def installed(site, *requirements):
    """Install real wheels for Windows from the index into the folder `site`, and return the folder."""
    return kit.uv_install(site, "--python-platform=windows", "--python-version=3.11", *requirements)


def _as_pairs(functions_by_dll):
    """Return a mapping of DLLs to functions as nested tuples, which can be a cache's key."""
    if not functions_by_dll:
        return ()
    return tuple((library, tuple(functions)) for library, functions in functions_by_dll.items())


def _define_functions(exports, called_imports):
    """Return C code that defines each export, but for the forwarders, as 1 plus a call of each import."""
    callees = []
    for library, functions in called_imports:
        callees += [_c_name(library, function) for function in functions]
    lines = [f"__declspec(dllimport) int {callee}(void);\n" for callee in callees]
    total = "1" + "".join(f" + {callee}()" for callee in callees)
    for export in exports:
        if "=" not in export:
            lines.append(f"int {export.split()[0]}(void) {{ return {total}; }}\n")
    return "".join(lines)


@functools.cache
def _compile_and_link(name, source, exports, imports, linker_flags, machine):
    """Return the bytes of the DLL that is built from this C code."""
    compiler_flags = ("-target", f"{machine}-windows-msvc", "-O1", "-ffreestanding", "-mno-stack-arg-probe")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.c").write_text(source)
        kit.run_checked(find_zig(), "clang", *compiler_flags, "-c", "source.c", "-o", "source.obj", cwd=folder)

        Path(folder, "exports.def").write_text(_def_file(name, exports))
        command = [
            find_zig(),
            "lld-link",
            "/dll",
            "/nodefaultlib",
            "/brepro",  # writes no timestamp, so that a build is reproducible
            "/opt:noref",  # keeps code and imports that nothing refers to
            "/def:exports.def",
            "source.obj",
        ]
        command += linker_flags
        for number, (library, functions) in enumerate(imports):
            Path(folder, f"link{number}.lib").write_bytes(import_library(library, functions, machine))
            command.append(f"link{number}.lib")
        kit.run_checked(*command, cwd=folder)
        return Path(folder, name).read_bytes()


def _c_name(library, function):
    """Return the name by which C code calls an import. An ordinal's name includes its DLL, to be unique."""
    if function.startswith("#"):
        return f"ordinal{function.removeprefix('#')}_{library.encode().hex()}"
    return function


def _def_file(name, exports):
    """Return the text of a module-definition file."""
    return "\n".join([f'LIBRARY "{name}"', "EXPORTS", *exports, ""])
