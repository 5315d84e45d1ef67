"""The wrapper, against a small stand-in for cuBLAS whose functions show what they were given."""

import pytest

from kit import EXTENSION, MAPS, dynamic, extension, library, package, python, sh, unpack, wheel

LT = library("libcublasLt.so.13", defines=("cublasLtCreate",), version="libcublasLt.so.13")
SUM = (
    "double cublasSum(long a, long b, long c, long d, long e, long f, long g, double h, double i,"
    " double j, double k, double l, double m, double n, double o, double p)"
)
USER = f"""
{SUM}; const char *cublasGetStatusString(int); int cublasCreate_v2(void), cublasLtCreate(void);
double sum(void) {{ return cublasSum({", ".join(str(n) for n in range(1, 17))}); }}
const char *text(void) {{ return cublasGetStatusString(1); }}
int create(void) {{ return cublasCreate_v2(); }}
int create_lt(void) {{ return cublasLtCreate(); }}
"""
CALL = (
    "import ctypes, demo\ncore = ctypes.CDLL(demo._core.__file__)\n"
    "core.sum.restype = ctypes.c_double\ncore.text.restype = ctypes.c_char_p\n"
)


def blas(answer=0):
    weighted = " + ".join(f"{10 ** (n // 4)} * {name}" for n, name in enumerate("abcdefghijklmnop"))
    code = (
        f'{SUM} {{ return {weighted}; }} const char *cublasGetStatusString(int s) {{ return "real";'
        f" }} int cublasCreate_v2(void) {{ return {answer}; }}"
    )
    return library("libcublas.so.13", links=(LT,), version="libcublas.so.13", code=code, runpath="$ORIGIN")


def install(folder, answer=0):
    folder.mkdir(parents=True)
    (folder / "libcublas.so.13").write_bytes(blas(answer))
    (folder / "libcublasLt.so.13").write_bytes(LT)
    return folder


@pytest.fixture(scope="module")
def zig_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("zig")


@pytest.fixture
def wrap(offline, tmp_path, zig_cache):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    return lambda path, folder="out", *flags: offline("wrap", path, "-o", folder, *flags)


@pytest.fixture
def original(tmp_path):
    return package(tmp_path, extension(links=[blas(), LT], code=USER), ["nvidia-cublas"])


@pytest.fixture
def site(wrap, original, tmp_path):
    return unpack(tmp_path / "site", wrap(original).path)


def test_cublas_is_opened_at_the_first_call_with_every_argument(site):
    folder = install(site / "nvidia/cu13/lib")
    assert not [name for name in dynamic(site / "demo" / EXTENSION)["NEEDED"] if "cublas" in name]
    assert "libcublas" not in python("import demo" + MAPS, site).stdout
    lines = python(
        CALL + "print(core.sum(), core.sum(), core.text(), core.create_lt())" + MAPS, site
    ).stdout.splitlines()
    total = float(sum(10 ** (n // 4) * (n + 1) for n in range(16)))
    assert lines[0] == f"{total} {total} b'real' 1"
    assert {f"{folder}/libcublas.so.13", f"{folder}/libcublasLt.so.13"} <= set(lines)


def test_without_cublas_a_call_fails_with_its_status_and_one_message(site):
    done = python(CALL + "print(core.create(), core.create(), core.text())", site)
    assert (done.returncode, done.stdout) == (0, "1 1 b'the CUDA library could not be loaded'\n")
    assert done.stderr.count("pip install 'nvidia-cublas==13.*'") == 1
    assert f"{site}/nvidia/cu13/lib: not there" in done.stderr


def test_the_order_of_the_search(site, tmp_path):
    places = {"loaded": "", "other": "nvidia/cu13/lib", "conda": "lib", "home": "lib64", "system": ""}
    folders = [install(tmp_path / name / rest, answer) for answer, (name, rest) in enumerate(places.items(), 10)]
    env = {"CONDA_PREFIX": tmp_path / "conda", "CUDA_HOME": tmp_path / "home", "LD_LIBRARY_PATH": tmp_path / "system"}
    first = f"import ctypes; ctypes.CDLL('{folders[0]}/libcublasLt.so.13')\n"
    for answer, folder in enumerate(folders, 10):
        assert python(first + CALL + "print(core.create())", site, tmp_path / "other", **env).stdout == f"{answer}\n"
        (folder / "libcublas.so.13").unlink()
        first = ""


def test_threads_may_race_to_the_first_call(site):
    install(site / "nvidia/cu13/lib", 7)
    code = (
        "from concurrent.futures import ThreadPoolExecutor as P\n"
        "print(set(P(16).map(lambda _: core.create(), range(200))))"
    )
    assert python(CALL + code, site).stdout == "{7}\n"


def test_the_wrapper_needs_only_an_old_glibc(site):
    (wrapper,) = site.glob("demo.libs/*")
    versions = {word for word in sh("readelf", "-VW", wrapper).split() if word.startswith("GLIBC_")}
    assert max(int(version.split(".")[1]) for version in versions) <= 17


def test_wrapping_is_reproducible_and_twice_changes_nothing(wrap, original):
    first, second = wrap(original, "one"), wrap(original, "two")
    again = wrap(first.path, "three")
    assert first.path.read_bytes() == second.path.read_bytes() == again.path.read_bytes()
    assert again.step("wrap")["status"] == "skipped"


def test_check_and_smoke_understand_a_wrapped_wheel(wrap, offline, original, links):
    path = wrap(original).path
    files = {"nvidia/cu13/lib/libcublasLt.so.13": LT, "nvidia/cu13/lib/libcublas.so.13": blas()}
    wheel(links, "nvidia-cublas", "13.1.0.3", files)
    assert offline("check", path).wheel["findings"] == []
    mapped = offline("smoke", path).wheel["libraries"]
    assert [(one["name"], one["package"], one["version"]) for one in mapped] == [
        (f"lib{n}.so.13", "nvidia-cublas", "13.1.0.3") for n in ("cublas", "cublasLt")
    ]
    wheel(
        links,
        "nvidia-cublas",
        "13.0.0.19",
        files | {"nvidia/cu13/lib/libcublas.so.13": library("libcublas.so.13", version="libcublas.so.13")},
    )
    assert offline("check", path).found == ["error[loose-bound]"]


def test_other_majors_are_refused(wrap, original, tmp_path):
    assert (wrap(original, "out", "--majors", "12,13").code, (tmp_path / "out").exists()) == (2, False)


def test_a_symbol_that_is_no_c_name_never_reaches_the_compiler(wrap, tmp_path):
    binary = extension(links=[blas(), LT], code=USER).replace(b"cublasSum", b'cublas"\\x')
    ran = wrap(package(tmp_path, binary))
    assert (ran.code, "no C function" in ran.err) == (1, True)
