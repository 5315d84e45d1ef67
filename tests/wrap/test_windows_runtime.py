"""What a Windows wrapper does in a real process, under Wine."""

import re

import pytest

from cuwheel.binary import pe
from cuwheel.config import Settings
from cuwheel.results import Result
from cuwheel.wrap import wrap
from tests.support import dlls
from tests.support.kit import sh, unpack
from tests.support.standin_dlls import EXPORT, caller, driver, linking, pip_install, put
from tests.support.standins import ENTRY
from tests.support.wine import MODULES

CORE = "import ctypes, os, demo\ncore = ctypes.CDLL(demo._core.__file__)\n"
# The first four arguments go in integer or floating registers by their place, and the rest on the stack.
WHOLE = "double cublasWhole(long long a, long long b, long long c, long long d, double e, long long f)"
REAL = "double cublasReal(double a, double b, double c, double d, long long e, double f)"
SUMMING = "".join(f"{EXPORT}{one} {{ return a + 3*b + 9*c + 27*d + 81*e + 243*f; }}" for one in (WHOLE, REAL))
ODD = ("cublasWhole", "cublasReal")
HARMLESS = ("cublasGetStatusString", "cublasGetCudartVersion", "cublasDdot", "cublasCdotu", "cublasZdotu")
ODD_RESULTS = f"""
typedef struct {{ float x, y; }} two; typedef struct {{ double x, y; }} four;
const char *cublasGetStatusString(int); long long cublasGetCudartVersion(void); double cublasDdot(double);
two cublasCdotu(long long); four cublasZdotu(long long);
{EXPORT} const char *text(void) {{ return cublasGetStatusString(1); }}
{EXPORT} int use_rest(void) {{ return cublasGetCudartVersion() + cublasDdot(5) + cublasCdotu(7).y + cublasZdotu(7).y; }}
"""
EVERYTHING = f"""{caller(*ENTRY)}
int cuInit(int); unsigned GetLastError(void); void SetLastError(unsigned);
void *CreateThread(void *, long long, void *, void *, int, void *); int WaitForSingleObject(void *, int);
{EXPORT} int use_driver(void) {{ return cuInit(2); }}
{EXPORT} int use_error(void) {{ SetLastError(77); use_cufft(); return GetLastError(); }}
static int got; static int work(void) {{ return got = use_cufft(); }}
{EXPORT} int use_worker(void) {{ WaitForSingleObject(CreateThread(0, 0, work, 0, 0, 0), -1); return got; }}
"""
# The test kit's C has no unwind data, so the frame that a walk starts in is written out.
NOTING = f"""
{EXPORT} void *callers[60]; int note(void);
__asm__("note: .seh_proc note; sub $40, %rsp; .seh_stackalloc 40; .seh_endprologue; xor %ecx, %ecx; mov $60, %edx;"
        "lea callers(%rip), %r8; xor %r9, %r9; call RtlCaptureStackBackTrace; xor %eax, %eax; add $40, %rsp; ret;"
        ".seh_endproc");
{EXPORT} int cublasLtGetProperty(int which, int *out) {{ *out = which ? 1 : 13; return note(); }}
{EXPORT} int cublasLtCreate(void) {{ return 5; }}
"""
SYSTEM = {"KERNEL32.dll": ["GetLastError", "SetLastError", "CreateThread", "WaitForSingleObject"]}


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    """The wrapped wheel of a package with this extension module."""

    def make(binary, **options):
        folder, result = tmp_path_factory.mktemp("wrapped"), Result()
        wrap([str(dlls.package(folder, binary, **options))], folder / "out", Settings(no_index=True), result)
        return result.wheels[0].path

    return make


@pytest.fixture(scope="module")
def everything(wrapped):
    """It is built for CUDA 12, and calls the driver and every library."""
    uses = linking(*ENTRY) | SYSTEM | {"nvcuda.dll": ["cuInit"]}
    return wrapped(dlls.extension(uses=uses, code=EVERYTHING))


@pytest.fixture(scope="module")
def blas(wrapped):
    """Its DLLs lie in two folders, and one calls cuBLAS while it is being loaded."""
    early = (
        f"{caller('cublas')} static int got; {EXPORT} int early(void) {{ return got; }}"
        " int DllMain(void *self, int reason) { if (reason == 1) got = use_cublas(); return 1; }"
    )
    files = {
        "demo/deep/er/plugin.dll": dlls.dll("plugin.dll", uses=linking("cublas"), code=caller("cublas")),
        "demo/deep/er/early.dll": dlls.dll("early.dll", uses=linking("cublas"), code=early, main=True),
        "demo/late/late.dll": dlls.dll("late.dll", delays={"CUBLAS64_12.DLL": [ENTRY["cublas"]]}),
    }
    return wrapped(dlls.extension(uses=linking("cublas", "cublasLt"), code=caller("cublas", "cublasLt")), files=files)


@pytest.fixture
def answers(wine):
    def ask(site, *names, before="", sites=(), folders=(), **env):
        before += "".join(f"\nimport os; os.add_dll_directory({wine.path(one)!r})" for one in folders)
        calls = ", ".join(f"core.use_{name}()" for name in names)
        done = wine.python(f"{before}\n{CORE}print({calls})", site, *sites, timeout=60, **env)
        assert done.returncode == 0, done.stderr
        return [int(word) for word in done.stdout.split()], done.stderr

    return ask


def test_a_library_is_opened_at_the_first_call_with_every_argument(wine, wrapped, tmp_path):
    code = f"{WHOLE}; {REAL};" + "".join(f"{EXPORT} double {n[6:]}(void) {{ return {n}(1,2,3,4,5,6); }}" for n in ODD)
    site = unpack(tmp_path, wrapped(dlls.extension(uses={"cublas64_13.dll": ODD}, code=code)))
    path = pip_install(site, "cublas", 13, code=SUMMING)
    calls = "core.Whole.restype = core.Real.restype = ctypes.c_double; print(core.Whole(), core.Real(), core.Real())"
    before, after = wine.python(f"{CORE}{MODULES}{calls}{MODULES}", site).stdout.split("2005.0 2005.0 2005.0\n")
    assert ("cublas64" in before, wine.path(path) in after.splitlines()) == (False, True)


def test_every_library_is_reached_in_both_layouts_on_any_path_entry(wine, everything, answers, tmp_path):
    """The names have spaces and letters that no one code page holds, and one path is too long for the plain API."""
    site = unpack(tmp_path / "sité 包", everything)
    for major, other in {12: tmp_path / "Ωμέγα 😀", 13: tmp_path.joinpath(*["длинный" * 10] * 4)}.items():
        files = [pip_install(other, name, major) for name in ENTRY]
        got, trace = answers(site, *ENTRY, sites=[other], CUWHEEL_TRACE=1)
        loaded = {path.removeprefix("\\\\?\\") for path in re.findall("cuwheel: (.*): loaded", trace)}
        assert (got, loaded) == ([major * 100] * len(ENTRY), set(map(wine.path, files)))


def test_without_libraries_each_call_fails_with_its_own_status_and_there_is_one_message(
    wine, everything, answers, tmp_path
):
    site = unpack(tmp_path / "sité", everything)
    got, said = answers(site, *ENTRY, "driver", "error")
    assert got == [1, 1, 11, 6, 1, 1, 7, 203, 3, 77]
    assert (said.count("pip install"), said.count("the NVIDIA driver could not be loaded")) == (1, 1)
    assert 'pip install "nvidia-cublas<14,>=13" ' in said
    assert wine.path(site / "nvidia/cublas/bin/cublasLt64_12.dll") + ": not there" in said


def test_functions_that_return_no_status_get_harmless_answers(wine, wrapped, tmp_path):
    """Windows returns a small struct as an integer, and a larger one through a hidden argument."""
    site = unpack(tmp_path, wrapped(dlls.extension(uses={"cublas64_12.dll": HARMLESS}, code=ODD_RESULTS)))
    done = wine.python(f"{CORE}core.text.restype = ctypes.c_char_p; print(core.text(), core.use_rest())", site)
    assert done.stdout == "b'the CUDA library could not be loaded' 0\n"


def test_the_order_of_the_places_goes_before_the_drivers_major(wine, blas, answers, tmp_path):
    """The working folder is never among them, even if PATH names it."""
    site, system = unpack(tmp_path / "site", blas), driver(tmp_path / "added", 13000)
    files = [
        put(tmp_path / "loaded", "cublas", 11, answer=10),
        pip_install(site, "cublas", 11, answer=11),
        put(tmp_path / "conda/Library/bin", "cublas", 11, answer=12),
        put(tmp_path / "home/bin", "cublas", 12, answer=13),
        put(tmp_path / "path/bin/x64", "cublas", 13, answer=14),
        put(system, "cublas", 12, answer=15),
        put(tmp_path / "programs", "cublas", 13, answer=16),
        put(tmp_path, "cublas", 13, answer=17),
    ]
    env = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": tmp_path / "home", "CUDA_PATH": tmp_path / "path"}
    path = f"import os; os.environ['PATH'] += ';.;' + {wine.path(tmp_path / 'programs')!r}"
    before = f"{path}; import ctypes; ctypes.CDLL({wine.path(tmp_path / 'loaded/cublasLt64_11.dll')!r})"
    for answer, file in zip([*range(10, 17), 1], files, strict=True):
        assert answers(site, "cublas", before=before, folders=[system], cwd=tmp_path, **env)[0] == [answer]
        file.unlink()
        before = path


def test_the_driver_and_the_variables_steer_the_choice(wine, everything, answers, tmp_path):
    site = unpack(tmp_path / "site", everything)
    for major in (12, 13):
        pip_install(site, "cufft", major)
    put(tmp_path / "toolkit/bin", "cufft", 12, answer=7)
    assert answers(site, "cufft", "driver", folders=[driver(tmp_path / "12", 12060)]) == ([1200, 42], "")
    assert answers(site, "cufft", CUWHEEL_USE=tmp_path / "toolkit") == ([7], "")
    assert answers(site, "cufft", CUWHEEL_USE=f"12;{wine.path(tmp_path / 'none')};{wine.path(site)}") == ([1200], "")
    assert "Upgrade the NVIDIA driver" in answers(site, "cufft", folders=[driver(tmp_path / "11", 11080)])[1]


def test_a_library_bound_to_another_majors_dependency_is_refused(wine, everything, answers, tmp_path):
    """CUDA 13's cuSPARSE is loaded, and has the name that CUDA 12's cuSOLVER asks for."""
    pip_install(site := unpack(tmp_path / "site", everything), "cusolver", 12)
    assert answers(site, "cusolver") == ([1200], "")
    (site / "nvidia/cusparse/bin/cusparse64_12.dll").unlink()
    sparse = wine.path(put(tmp_path / "other", "cusparse", 13))
    got, said = answers(site, "cusolver", before=f"import ctypes; ctypes.CDLL({sparse!r})")
    assert (got, "it is bound to another cusparse64_12.dll" in said) == ([1], True)


def test_a_damaged_library_is_named_and_passed_over(wine, everything, answers, tmp_path):
    damaged = pip_install(site := unpack(tmp_path, everything), "cufft", 13)
    damaged.write_bytes(b"MZ")
    pip_install(site, "cufft", 12)
    got, trace = answers(site, "cufft", CUWHEEL_TRACE=1)
    assert (got, f"{wine.path(damaged)}: error 193" in trace) == ([1200], True)


def test_nvrtc_gets_its_builtins(wine, everything, tmp_path):
    builtins = pip_install(site := unpack(tmp_path, everything), "nvrtc", 12).with_name("nvrtc-builtins64_126.dll")
    builtins.write_bytes(dlls.dll(builtins.name))
    assert wine.path(builtins) in wine.python(f"{CORE}core.use_nvrtc(){MODULES}", site).stdout.splitlines()


@pytest.mark.parametrize("holder", ["PyDLL", "CDLL"])
@pytest.mark.parametrize("thread", [False, True])
def test_sys_path_is_known_to_a_thread_that_python_waits_for(wine, everything, tmp_path, holder, thread):
    """PyDLL keeps the GIL. Only an import outside the main thread then leaves no moment to read sys.path."""
    site = unpack(tmp_path / "site", everything)
    pip_install(tmp_path / "other", "cufft", 13)
    code = (
        "import ctypes, threading\ndef run():\n    import demo\n"
        f"    core = ctypes.{holder}(demo._core.__file__); print(core.use_worker(), core.use_cufft())\n"
    )
    code += "t = threading.Thread(target=run); t.start(); t.join()" if thread else "run()"
    done = wine.python(code, site, tmp_path / "other", timeout=60)
    assert (done.returncode, done.stdout) == (0, "7 1300\n" if thread and holder == "PyDLL" else "1300 1300\n")


def test_threads_that_race_to_the_first_calls_agree_on_one_major(wine, everything, tmp_path):
    site = unpack(tmp_path, everything)
    for name in ENTRY:
        pip_install(site, name, 12)
        pip_install(site, name, 13) if name != "cusolver" else None
    code = (
        f"import threading\nnames = {[name for name in ENTRY if name not in ('cufft', 'curand')] * 2}\n"
        "gate, got = threading.Barrier(len(names)), set()\n"
        "def call(function): gate.wait(); got.add(function())\n"
        "threads = [threading.Thread(target=call, args=[getattr(core, f'use_{name}')]) for name in names]\n"
        "[t.start() for t in threads]; [t.join() for t in threads]; print(got)"
    )
    runs = (wine.python(CORE + code, site, timeout=60) for _ in range(3))
    assert {(done.stdout, done.stderr) for done in runs} == {("{1200}\n", "")}


def test_nothing_is_loaded_under_the_loader_lock(wine, blas, tmp_path):
    """A call from DllMain fails and says why, unless the library is in the process. A later one works."""
    path = pip_install(site := unpack(tmp_path, blas), "cublas", 13)
    load = f"early = ctypes.CDLL({wine.path(site / 'demo/deep/er/early.dll')!r})"
    done = wine.python(f"import ctypes; {load}{MODULES}print(early.early(), early.use_cublas())", site)
    assert (done.stdout.splitlines()[-1], "cublas64" in done.stdout) == ("1 1300", False)
    assert ("Move the call out of DllMain" in done.stderr, "pip install" in done.stderr) == (True, False)
    done = wine.python(f"import ctypes; ctypes.CDLL({wine.path(path)!r}); {load}; print(early.early())", site)
    assert (done.stdout, done.stderr) == ("1300\n", "")


@pytest.mark.parametrize(
    ("load", "answer"),
    [
        ("ctypes.CDLL(deep + r'\\plugin.dll').use_cublas()", 1300),
        ("ctypes.CDLL(deep + r'\\plugin.dll', winmode=8).use_cublas()", 1300),
        ("os.add_dll_directory(deep) and ctypes.CDLL('plugin.dll').use_cublas()", 1300),
        ("os.putenv('PATH', deep) or ctypes.CDLL('plugin.dll', winmode=0).use_cublas()", 1300),
        ("ctypes.CDLL(deep + r'\\..\\..\\late\\late.dll').entry()", 1301),
    ],
)
def test_a_dll_finds_the_wrapper_with_no_import_of_its_package(wine, blas, tmp_path, load, answer):
    """The wheel is not on sys.path, so the wrapper must also find NVIDIA's packages from its own place."""
    pip_install(site := unpack(tmp_path / "site", blas), "cublas", 13)
    done = wine.python(f"import ctypes, os; deep = {wine.path(site / 'demo/deep/er')!r}; print({load})", tmp_path)
    assert (done.stdout, done.stderr) == (f"{answer}\n", "")


@pytest.mark.parametrize(
    "how", ["ctypes.CDLL(path, winmode=int('0'))", "assert ctypes.CDLL(_core.__file__).by_c(path)"]
)
def test_a_wheel_that_loads_its_dll_with_no_flags_gets_the_wrapper_preloaded(wine, wrapped, tmp_path, how):
    """Windows then searches PATH, and not the DLL's folder."""
    opens = f'void *LoadLibraryW(void *); {EXPORT} const char *name(void) {{ return "plugin.dll"; }}'
    opens += f"{EXPORT} int by_c(void *path) {{ return !!LoadLibraryW(path); }}"
    core = dlls.extension(uses={"KERNEL32.dll": ["LoadLibraryW"]}, code=opens) if "_core" in how else dlls.extension()
    init = (
        "import ctypes, os\nfrom . import _core\npath = os.path.join(os.path.dirname(__file__), 'bin', 'plugin.dll')\n"
    )
    files = {"demo/bin/plugin.dll": dlls.dll("plugin.dll", uses=linking("cublas"), code=caller("cublas"))}
    site = unpack(tmp_path, wrapped(core, init=f"{init}{how}", files=files))
    pip_install(site, "cublas", 13)
    assert wine.python("import demo; print(demo.ctypes.CDLL(demo.path).use_cublas())", site).stdout == "1300\n"


def test_dlls_in_several_folders_share_one_wrapper(wine, blas, tmp_path):
    site = unpack(tmp_path, blas)
    done = wine.python(f"{CORE}ctypes.CDLL({wine.path(site / 'demo/deep/er/plugin.dll')!r}){MODULES}", site)
    assert (len(list(site.rglob("cuwheel_*.dll"))), len(re.findall(r"cuwheel_\w+\.dll", done.stdout))) == (3, 1)
    assert [path.name for path in site.rglob("*.py")] == ["__init__.py"]


def test_a_program_works_from_scripts_with_no_python(wine, wrapped, tmp_path):
    code = "int cublasCreate_v2(void); void ExitProcess(int); void DllMain(void) { ExitProcess(cublasCreate_v2()); }"
    program = bytearray(
        dlls.dll("x.exe", uses=linking("cublas") | {"KERNEL32.dll": ["ExitProcess"]}, code=code, main=True)
    )
    program[program.index(b"PE\0\0") + 23] &= ~0x20  # no DLL
    unpack(tmp_path, wrapped(dlls.extension(), files={"demo-1.0.data/scripts/x.exe": bytes(program)}))
    scripts = (tmp_path / "demo-1.0.data/scripts").rename(tmp_path / "Scripts")
    pip_install(tmp_path / "Lib/site-packages", "cublas", 13, answer=42)
    assert wine.run(scripts / "x.exe").returncode == 42


def test_all_code_that_moves_the_stack_has_unwind_data(everything, tmp_path):
    """Wine forgives its absence, so this goes by binutils' reading of the tables and of the code."""
    (wrapper,) = unpack(tmp_path, everything).glob("demo/cuwheel_*.dll")
    tables, code = (sh("objdump", flag, wrapper) for flag in ("-p", "-d"))
    rows = re.findall(r"(?m)^ [0-9a-f]{16}:\t(\w{16}) (\w{16}) \w{16}$", tables)
    covered = [range(int(start, 16), int(end, 16)) for start, end in rows]
    lines = [(int(at, 16), text) for at, text in re.findall(r"(?m)^ +(\w+):\t[^\t]+\t(.+)$", code)]
    moving = [at for at, text in lines if re.match(r"call|push|sub .*,%rsp", text)]
    base = int(re.search(r"ImageBase\s+(\w+)", tables)[1], 16)
    exported = [base + int(at, 16) for at in re.findall(r"(\w+) Export RVA", tables)]
    assert (len(exported), len(moving) > 100) == (len(ENTRY) + 2, True)
    assert [hex(at) for at in (*moving, *exported) if not any(at in one for one in covered)] == []


def test_microsofts_c_library_has_what_the_wrapper_imports(wine, everything, tmp_path):
    """Wine uses its own, and forgives a missing export. Windows Python comes with the real one."""
    (wrapper,) = unpack(tmp_path, everything).glob("demo/cuwheel_*.dll")
    with wrapper.open("rb") as mine, wine.interpreter.with_name("ucrtbase.dll").open("rb") as theirs:
        imports, (exports,) = {one.library: one.names for one in pe.read(mine).imports}, pe.read(theirs).exports
    assert (sorted(imports), imports["ucrtbase.dll"] - exports.names) == (
        ["KERNEL32.dll", "ntdll.dll", "ucrtbase.dll"],
        set(),
    )


def test_the_stack_can_be_walked_from_inside_the_first_call(wine, blas, tmp_path):
    """A library notes its callers when the search asks for its version. A wrong frame size would lose Python's."""
    path = pip_install(site := unpack(tmp_path, blas), "cublas", 13).with_name("cublasLt64_13.dll")
    uses = {"ntdll.dll": ["RtlCaptureStackBackTrace"]}
    path.write_bytes(dlls.dll(path.name, uses=uses, code=NOTING))
    walk = f"""{CORE}assert core.use_cublasLt() == 5
module, name, kernel = ctypes.c_void_p(), ctypes.create_unicode_buffer(999), ctypes.windll.kernel32
for at in filter(None, (ctypes.c_void_p * 60).in_dll(ctypes.CDLL({path.name!r}), "callers")):
    assert kernel.GetModuleHandleExW(6, ctypes.c_void_p(at), ctypes.byref(module))
    kernel.GetModuleFileNameW(module, name, 999)
    print(os.path.basename(name.value)[:6])
"""
    done = wine.python(walk, site)
    modules = list(dict.fromkeys(done.stdout.split()))
    assert (modules[:2], "python" in modules) == (["cublas", "cuwhee"], True), done.stderr
