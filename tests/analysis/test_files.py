"""The rules about single files, tags and metadata."""

import struct
import sys

import pytest

from cuwheel.catalog import platforms
from tests.support import samples
from tests.support.kit import extension, import_error, library, nvidia, package, sh, wheel

ZIG = (sys.executable, "-m", "ziglang", "cc", "-target")
NEW_GLIBC = "int pthread_create(); int start(void) { return pthread_create(0, 0, 0, 0); }"  # GLIBC_2.34


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("/usr/local/cuda/lib64", "absolute"),
        ("$ORIGIN::$ORIGIN/lib", "working directory"),
        ("lib", "working directory"),
        ("$ORIGIN/stubs", "stubs"),
        ("$ORIGIN/../..", "outside site-packages"),
        ("$ORIGIN:${ORIGIN}/../demo.libs", None),
    ],
)
def test_unsafe_rpath(offline, tmp_path, entry, said):
    found = offline("check", package(tmp_path, extension(runpath=entry))).findings("unsafe-rpath")
    assert [(finding["severity"], said in finding["message"]) for finding in found] == [("warning", True)] * bool(said)


def test_needless_rpath(offline, links, tmp_path):
    samples.cublas_wheels(links)
    opens = 'void *dlopen(const char *, int); void *later(void) { return dlopen("libcublas.so.12", 2); }'

    def notes(binary):
        return len(offline("check", package(tmp_path, binary, ["nvidia-cublas-cu12"])).findings("needless-rpath"))

    assert notes(extension(rpath=samples.TO_CUBLAS)) == 1
    assert notes(extension(rpath=samples.TO_CUBLAS, code=opens)) == 0
    assert notes(extension("cublasOld", links=[samples.cublas()], rpath=samples.TO_CUBLAS)) == 0


@pytest.mark.parametrize(("flag", "found"), [("execstack", ["error[executable-stack]"]), ("noexecstack", [])])
def test_executable_stack(offline, tmp_path, flag, found):
    assert offline("check", package(tmp_path, extension(flags=(f"-Wl,-z,{flag}",)))).found == found


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-0123abcd.so.1", "libinnocent.so"])
def test_bundled_driver(offline, tmp_path, name):
    copy = library(name, defines=("cuInit", "cuDriverGetVersion"))
    ran = offline("check", package(tmp_path, extension(), files={f"demo.libs/{name}": copy}))
    assert [(f["severity"], f["binary"]) for f in ran.findings("bundled-driver")] == [("error", f"demo.libs/{name}")]


def test_a_forwarder_to_the_driver_is_no_driver(offline, tmp_path):
    code = "void *dlopen(const char *, int); char name[99]; int cuInit(void) { return !dlopen(name, 2); }"
    assert offline("check", package(tmp_path, extension(code=code))).found == []


def test_a_misaligned_segment_is_corrupt(offline, tmp_path):
    data = bytearray(extension())
    struct.pack_into("<Q", data, 64 + 56 + 8, struct.unpack_from("<Q", data, 64 + 56 + 8)[0] + 8)
    path = package(tmp_path, bytes(data))
    assert offline("check", path).found == ["error[corrupt-binary]"]
    assert "aligned" in import_error(tmp_path, path)


def test_a_wrong_size_of_segment_entries_is_corrupt(offline, tmp_path):
    """Fuzzing found that the verifier of edits fails on it."""
    path = package(tmp_path, extension()[:54] + b"\x39" + extension()[55:])
    assert (offline("check", path).found, "phentsize" in import_error(tmp_path, path)) == (
        ["error[corrupt-binary]"],
        True,
    )


def test_a_version_requirement_without_its_library_is_corrupt(offline, tmp_path):
    data = extension("cublasOld", links=[samples.cublas()])
    (tmp_path / "x.so").write_bytes(data)
    at = int(sh("readelf", "-dW", tmp_path / "x.so").split("offset ")[1].split()[0], 16)
    path = package(tmp_path, data[:at] + struct.pack("<q", 21) + data[at + 8 :])  # the DT_NEEDED becomes DT_DEBUG
    assert offline("check", path).found == ["error[corrupt-binary]"]
    assert import_error(tmp_path, path)


@pytest.mark.parametrize("size", [10, 70, 700, 9000])
def test_a_truncated_binary_is_corrupt(offline, tmp_path, size):
    assert offline("check", package(tmp_path, extension()[:size])).found == ["error[corrupt-binary]"]


def test_a_binary_needs_no_section_headers(offline, tmp_path):
    data = extension("cublasOld", links=[samples.cublas()])
    ran = offline("check", package(tmp_path, data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:]))
    assert ran.findings("missing-library")[0]["library"] == "libcublas.so.12"


@pytest.mark.parametrize(
    ("platform", "wrong"),
    [
        ("manylinux2014_x86_64", True),
        ("manylinux_2_28_x86_64", True),
        ("manylinux_2_34_x86_64", False),
        ("manylinux_2_34_aarch64", True),
        ("any", True),
    ],
)
def test_wrong_platform_tag(offline, tmp_path, platform, wrong):
    ran = offline("check", package(tmp_path, extension(code=NEW_GLIBC), tag=f"py3-none-{platform}"))
    assert ran.found == ["error[wrong-platform-tag]"] * wrong


@pytest.mark.parametrize(
    ("names", "init", "tag", "severities"),
    [
        ("abi3.so", "from . import _core", "cp310-abi3", []),
        ("abi3t.so", "from . import _core", "cp310-abi3", ["error"]),
        ("abi3-x86_64-linux-gnu.so", "from . import _core", "cp310-abi3", ["error"]),
        ("abi3t.so", "from . import _core", "cp315-abi3", []),
        ("cpython-399-x86_64-linux-gnu.so", "from . import _core", "cp310-abi3", ["error"]),
        ("cpython-399-x86_64-linux-gnu.so", "try:\n from . import _core\nexcept: pass", "cp310-abi3", ["warning"]),
        ("cpython-399-x86_64-linux-gnu.so abi3.so", "from . import _core", "cp310-abi3", []),
        ("cpython-399-x86_64-linux-gnu.so py", "from . import _core", "cp310-abi3", []),
    ],
)
def test_an_abi3_module_has_a_name_that_the_oldest_python_looks_for(offline, tmp_path, names, init, tag, severities):
    files = {f"demo/_core.{name}": "" if name == "py" else extension() for name in names.split()}
    path = wheel(tmp_path, "demo", files={"demo/__init__.py": init, **files}, tag=f"{tag}-linux_x86_64")
    assert offline("check", path).found == [f"{severity}[wrong-platform-tag]" for severity in severities]
    if sys.version_info < (3, 15) and tag == "cp310-abi3":
        assert bool(import_error(tmp_path, path)) == (severities == ["error"])


@pytest.mark.parametrize(("rpath", "found"), [(samples.TO_CUBLAS, []), (None, ["error[unreachable-library]"])])
def test_aarch64_from_any_host(offline, links, tmp_path, rpath, found):
    options, tag = {"compiler": (*ZIG, "aarch64-linux-gnu.2.17", "-nostdlib", "-O1")}, "py3-none-manylinux2014_aarch64"
    arm = nvidia("libcublas.so.12", "cublasOld", **options)
    wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {"nvidia/cublas/lib/libcublas.so.12": arm}, tag=tag)
    samples.cublas_wheels(links)  # for x86-64, and newer
    ran = offline(
        "check",
        package(tmp_path, extension("cublasOld", links=[arm], rpath=rpath, **options), ["nvidia-cublas-cu12"], tag=tag),
    )
    assert (ran.found, ran.wheel["dependencies"]) == (found, {"nvidia-cublas-cu12": "12.4.2.65"})


@pytest.mark.parametrize(("second", "found"), [("ncclNew", ["error[file-collision]"]), ("ncclOld", [])])
def test_file_collision(offline, links, tmp_path, second, found):
    for name, function in (("nvidia-nccl-cu12", "ncclOld"), ("nvidia-nccl-cu13", second)):
        wheel(
            links,
            name,
            files={
                "nvidia/__init__.py": "",
                "nvidia/nccl/lib/libnccl.so.2": library("libnccl.so.2", defines=(function,)),
            },
        )
    assert offline("check", package(tmp_path, extension(), ["nvidia-nccl-cu12", "nvidia-nccl-cu13"])).found == found


@pytest.mark.parametrize("platform", ["win_amd64", "macosx_11_0_arm64"])
@pytest.mark.parametrize(("other", "found"), [([], ["warning[metadata-differs]"]), (["Lib_Foo >= 1"], [])])
def test_metadata_differs(offline, links, tmp_path, other, found, platform):
    wheel(links, "lib-foo", tag="py3-none-any")
    wheel(tmp_path / "dist", "demo", requires=["lib-foo>=1"])
    wheel(tmp_path / "dist", "demo", requires=other, tag=f"py3-none-{platform}")
    assert offline("check", tmp_path / "dist").found == found


@pytest.mark.parametrize("name", ["libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libatomic.so.1"])
def test_the_catalog_knows_what_the_system_defines(name):
    path = sh("gcc", f"-print-file-name={name}").strip()
    rows = [line.split() for line in sh("nm", "-D", "--defined-only", path).splitlines()]
    symbols = {row[2].partition("@")[0] for row in rows if row[1] != "A" and "PRIVATE" not in row[2]}
    assert len(platforms.not_from_system(symbols, [name])) <= len(symbols) // 12  # a newer system has a few more
    assert platforms.not_from_system(["_ZN2at6TensorC1Ev", "cublasCreate_v2"], [name]) == {
        "_ZN2at6TensorC1Ev",
        "cublasCreate_v2",
    }
