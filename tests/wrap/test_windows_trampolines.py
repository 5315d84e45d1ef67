"""Test, under Wine, that the wrapper keeps to the Windows calling convention and to the rules for stack unwinding.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. A trampoline is the wrapper's stub for one
function, which jumps to the real function.

From the shared fixtures and helpers:
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_DLLS` is Python code that prints the path of each loaded DLL.
- `wrap_for_windows` packs an extension module into a wheel, and wraps it. `windows_wheel_calling_all` is such a wheel
  that calls the driver and each of `CUDA_LIBRARY_NAMES`, and `windows_cublas_wheel` one that calls cuBLAS and cuBLASLt.
- `write_where_pip_would` writes a tiny stand-in for one of NVIDIA's libraries where pip would put it.
"""

import re

from cuwheel.binary import pe
from tests.support import dlls
from tests.support.kit import run_checked, unzip_wheels
from tests.support.standin_dlls import DLLEXPORT_PREFIX, write_where_pip_would
from tests.support.standins import CUDA_LIBRARY_NAMES
from tests.support.wine import PRINT_LOADED_DLLS
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION

# The first four arguments go in integer or floating-point registers by their place, and the rest on the stack.
SUM_OF_INTEGERS = "double cublasIntegers(long long a, long long b, long long c, long long d, double e, long long f)"
SUM_OF_REALS = "double cublasReals(double a, double b, double c, double d, long long e, double f)"
SUM_DEFINITIONS = f"""
{DLLEXPORT_PREFIX} {SUM_OF_INTEGERS} {{ return a + 3*b + 9*c + 27*d + 81*e + 243*f; }}
{DLLEXPORT_PREFIX} {SUM_OF_REALS} {{ return a + 3*b + 9*c + 27*d + 81*e + 243*f; }}
"""
SUM_CALLERS = f"""
{SUM_OF_INTEGERS};
{SUM_OF_REALS};
{DLLEXPORT_PREFIX} double integers(void) {{ return cublasIntegers(1, 2, 3, 4, 5, 6); }}
{DLLEXPORT_PREFIX} double reals(void) {{ return cublasReals(1, 2, 3, 4, 5, 6); }}
"""

# These return a string, an integer, a double, a small struct and a large struct, and not an error status.
WITHOUT_STATUS = ("cublasGetStatusString", "cublasGetCudartVersion", "cublasDdot", "cublasCdotu", "cublasZdotu")
CALLS_THOSE_WITHOUT_STATUS = f"""
typedef struct {{ float x, y; }} float2;
typedef struct {{ double x, y; }} double2;
const char *cublasGetStatusString(int);
long long cublasGetCudartVersion(void);
double cublasDdot(double);
float2 cublasCdotu(long long);
double2 cublasZdotu(long long);
{DLLEXPORT_PREFIX} const char *text(void) {{ return cublasGetStatusString(1); }}
{DLLEXPORT_PREFIX} int numbers(void) {{
    return cublasGetCudartVersion() + cublasDdot(5) + cublasCdotu(7).y + cublasZdotu(7).y;
}}
"""

# A cuBLASLt that records its callers when it is asked for its version. The tests' C has no unwind data, so the frame
# that the walk starts in is written in assembly.
RECORDS_CALLERS = f"""
{DLLEXPORT_PREFIX} void *callers[60];
int record_callers(void);
__asm__("record_callers: .seh_proc record_callers; sub $40, %rsp; .seh_stackalloc 40; .seh_endprologue;"
        "xor %ecx, %ecx; mov $60, %edx; lea callers(%rip), %r8; xor %r9, %r9; call RtlCaptureStackBackTrace;"
        "xor %eax, %eax; add $40, %rsp; ret; .seh_endproc");
{DLLEXPORT_PREFIX} int cublasLtGetProperty(int which, int *out) {{ *out = which ? 1 : 13; return record_callers(); }}
{DLLEXPORT_PREFIX} int cublasLtCreate(void) {{ return 5; }}
"""

# Patterns for objdump's output.
FUNCTION_TABLE_ROW = re.compile(r"^ [0-9a-f]{16}:\t(?P<start>\w{16}) (?P<end>\w{16}) \w{16}$", re.MULTILINE)
INSTRUCTION = re.compile(r"^ +(?P<address>\w+):\t[^\t]+\t(?P<text>.+)$", re.MULTILINE)
MOVES_STACK = re.compile(r"call|push|sub .*,%rsp")


def test_a_library_is_opened_at_the_first_call_with_every_argument(wine, wrap_for_windows, tmp_path):
    binary = dlls.compile_pyd(uses={"cublas64_13.dll": ["cublasIntegers", "cublasReals"]}, code=SUM_CALLERS)
    site = unzip_wheels(tmp_path, wrap_for_windows(binary))
    cublas = write_where_pip_would(site, "cublas", 13, code=SUM_DEFINITIONS)
    calls = "core.integers.restype = core.reals.restype = ctypes.c_double\n"
    calls += "print(core.integers(), core.reals(), core.reals())"

    output = wine.python(f"{CODE_TO_LOAD_EXTENSION}{PRINT_LOADED_DLLS}{calls}{PRINT_LOADED_DLLS}", site).stdout

    modules_before, modules_after = output.split("2005.0 2005.0 2005.0\n")  # the weighted sum of 1 to 6
    assert "cublas64" not in modules_before
    assert wine.path(cublas) in modules_after.splitlines()


def test_functions_that_return_no_status_get_harmless_answers(wine, wrap_for_windows, tmp_path):
    """Windows returns a small struct as an integer, and a larger one through a hidden argument."""
    binary = dlls.compile_pyd(uses={"cublas64_12.dll": WITHOUT_STATUS}, code=CALLS_THOSE_WITHOUT_STATUS)
    site = unzip_wheels(tmp_path, wrap_for_windows(binary))

    called = wine.python(
        f"{CODE_TO_LOAD_EXTENSION}core.text.restype = ctypes.c_char_p; print(core.text(), core.numbers())", site
    )

    assert called.stdout == "b'the CUDA library could not be loaded' 0\n"


def test_all_code_that_moves_the_stack_has_unwind_data(windows_wheel_calling_all, tmp_path):
    """Wine tolerates missing unwind data, so this test reads the tables and the code with objdump."""
    (wrapper,) = unzip_wheels(tmp_path, windows_wheel_calling_all).glob("demo/cuwheel_*.dll")
    tables = run_checked("objdump", "-p", wrapper)
    disassembly = run_checked("objdump", "-d", wrapper)

    covered = [range(int(start, 16), int(end, 16)) for start, end in FUNCTION_TABLE_ROW.findall(tables)]
    moving_stack = [int(address, 16) for address, text in INSTRUCTION.findall(disassembly) if MOVES_STACK.match(text)]
    image_base = int(re.search(r"ImageBase\s+(\w+)", tables)[1], 16)
    exports = [image_base + int(offset, 16) for offset in re.findall(r"(\w+) Export RVA", tables)]

    assert len(exports) == len(CUDA_LIBRARY_NAMES) + len(["cuInit", "cuwheel_bind_all"])
    assert len(moving_stack) > 100  # shows that the patterns still match objdump's output
    for address in (*moving_stack, *exports):
        assert any(address in function for function in covered), hex(address)


def test_microsofts_c_library_has_what_the_wrapper_imports(wine, windows_wheel_calling_all, tmp_path):
    """Wine has its own ucrtbase.dll, and tolerates a missing export. Windows Python comes with Microsoft's."""
    (wrapper,) = unzip_wheels(tmp_path, windows_wheel_calling_all).glob("demo/cuwheel_*.dll")
    with wrapper.open("rb") as stream:
        imports = {group.library: group.names for group in pe.read(stream).imports}
    with wine.interpreter.with_name("ucrtbase.dll").open("rb") as stream:
        (exports,) = pe.read(stream).exports

    assert sorted(imports) == ["KERNEL32.dll", "ntdll.dll", "ucrtbase.dll"]
    assert imports["ucrtbase.dll"] - exports.names == set()


def test_the_stack_can_be_walked_from_inside_the_first_call(wine, windows_cublas_wheel, tmp_path):
    """With a wrong frame size in the wrapper's unwind data, the walk would not get as far as Python."""
    site = unzip_wheels(tmp_path, windows_cublas_wheel)
    cublas_lt = write_where_pip_would(site, "cublas", 13).with_name("cublasLt64_13.dll")
    imports = {"ntdll.dll": ["RtlCaptureStackBackTrace"]}
    cublas_lt.write_bytes(dlls.compile_dll(cublas_lt.name, uses=imports, code=RECORDS_CALLERS))
    print_each_callers_module = f"""{CODE_TO_LOAD_EXTENSION}
assert core.use_cublasLt() == 5
callers = (ctypes.c_void_p * 60).in_dll(ctypes.CDLL({cublas_lt.name!r}), "callers")
kernel32 = ctypes.windll.kernel32
FROM_ADDRESS_UNCOUNTED = 6
module = ctypes.c_void_p()
path = ctypes.create_unicode_buffer(999)
for address in filter(None, callers):
    assert kernel32.GetModuleHandleExW(FROM_ADDRESS_UNCOUNTED, ctypes.c_void_p(address), ctypes.byref(module))
    kernel32.GetModuleFileNameW(module, path, len(path))
    print(os.path.basename(path.value)[:6])
"""

    finished = wine.python(print_each_callers_module, site)

    # The script prints the first six letters of each module's name, starting with the innermost frame.
    name_starts = list(dict.fromkeys(finished.stdout.split()))
    assert name_starts[:2] == ["cublas", "cuwhee"], finished.stderr
    assert "python" in name_starts, finished.stderr
