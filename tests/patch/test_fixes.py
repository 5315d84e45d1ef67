"""patch: from findings to edits. The real loader judges each result."""

import ast
import tempfile

import pytest

from cuwheel.wheel import preloader
from tests.support import samples
from tests.support.kit import (
    EXTENSION,
    MAPS,
    dynamic,
    extension,
    import_error,
    library,
    member,
    package,
    python,
    unpack,
    wheel,
)
from tests.support.samples import TO_CUBLAS, TO_CUSPARSE, TO_NVJITLINK, cublas, cublas_wheels, global_cuda, uses_cublas

CORE = f"demo/{EXTENSION}"


@pytest.fixture
def patch(offline, tmp_path):
    """Patch, and hold every result to: check agrees with what patch said was left, and a second patch is idle."""

    def run(path, *flags):
        before = path.read_bytes()
        ran = offline("patch", path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        again = offline("patch", ran.path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        assert path.read_bytes() == before
        assert (again.wheel["edits"], again.path.read_bytes()) == ([], ran.path.read_bytes())
        assert offline("check", ran.path).found == ran.found
        return ran

    return run


def tags(tmp_path, path, name=CORE):
    return dynamic(unpack(tempfile.mkdtemp(dir=tmp_path), path) + f"/{name}")


def requirements(path):
    name = "-".join(path.name.split("-")[:2])
    lines = member(path, f"{name}.dist-info/METADATA").decode().splitlines()
    return [line.removeprefix("Requires-Dist: ") for line in lines if line.startswith("Requires-Dist")]


def test_only_the_binary_that_needs_a_path_gets_one(patch, links, tmp_path):
    provider, bystander = cublas_wheels(links)["12.6.0.22"], library("libother.so")
    ran = patch(uses_cublas(tmp_path, runpath="/build/machine/lib", files={"demo/libother.so": bystander}))
    assert (ran.code, ran.found, import_error(tmp_path, ran.path, provider)) == (0, [], "")
    assert (tags(tmp_path, ran.path)["RPATH"], tags(tmp_path, ran.path)["RUNPATH"]) == ([TO_CUBLAS], [])
    assert b"/build/machine" not in member(ran.path, CORE)
    assert member(ran.path, "demo/libother.so") == bystander


def test_a_transitive_library_gets_a_direct_need(patch, links, tmp_path):
    made, old = samples.cusparse_wheels(links), global_cuda(tmp_path, libnvJitLink=samples.nvjitlink("12.1"))
    ran = patch(samples.uses_cusparse(tmp_path, ["nvidia-cusparse-cu12"]))
    site = unpack(tmp_path / "site", ran.path, made["cusparse"], made["12.6.85"])
    assert (
        f"{site}/nvidia/nvjitlink/lib/libnvJitLink.so.12"
        in python("import demo" + MAPS, site, LD_LIBRARY_PATH=old).stdout
    )
    assert tags(tmp_path, ran.path)["RPATH"] == [f"{TO_CUSPARSE}:{TO_NVJITLINK}"]
    assert requirements(ran.path) == ["nvidia-cusparse-cu12", 'nvidia-nvjitlink-cu12>=12.4.99; sys_platform == "linux"']


def test_a_path_that_dlopen_relies_on_stays(patch, links, tmp_path):
    cublas_wheels(links)
    opens = 'void *dlopen(const char *, int); void *later(void) { return dlopen("libcublas.so.12", 2); }'
    ran = patch(
        package(
            tmp_path,
            extension(code=opens, runpath=f"{TO_CUSPARSE}:{TO_CUBLAS}:$ORIGIN/plugins"),
            ["nvidia-cublas-cu12"],
        )
    )
    assert tags(tmp_path, ran.path)["RUNPATH"] == [f"{TO_CUBLAS}:$ORIGIN/plugins"]


def test_a_sublibrary_is_reached(patch, tmp_path):
    files = {
        "rtc/libnvrtc.so.12": samples.nvrtc(),
        "rtc/libnvrtc-builtins.so.12.4": library("libnvrtc-builtins.so.12.4"),
    }
    site = unpack(tmp_path / "site", patch(wheel(tmp_path, "rtc", files=files)).path)
    assert python(f"import ctypes; print(ctypes.CDLL('{site}/rtc/libnvrtc.so.12').compile())").stdout == "1\n"


def test_a_dependencys_sublibrary_is_reached_by_inheritance_or_by_the_preloader(patch, links, tmp_path):
    code = "import ctypes, demo; print(ctypes.CDLL('libnvrtc.so.12').compile())"
    for paths, flags in (({}, ()), ({"runpath": "$ORIGIN/elsewhere"}, ("--preloader",))):
        files = {"nvidia/cuda_nvrtc/lib/libnvrtc.so.12": samples.nvrtc(**paths)}
        files["nvidia/cuda_nvrtc/builtins/libnvrtc-builtins.so.12.4"] = library("libnvrtc-builtins.so.12.4")
        provider = wheel(links, "nvidia-cuda-nvrtc-cu12", "12.4.127", files)
        path = package(
            tmp_path,
            extension("compile", links=[samples.nvrtc()], rpath="$ORIGIN/../nvidia/cuda_nvrtc/lib"),
            ["nvidia-cuda-nvrtc-cu12"],
        )
        assert patch(path).code == len(flags)
        assert python(code, unpack(tempfile.mkdtemp(dir=tmp_path), patch(path, *flags).path, provider)).stdout == "1\n"


def test_the_stack_is_cleared(patch, tmp_path):
    ran = patch(package(tmp_path, extension(flags=("-Wl,-z,execstack",))))
    stack = python(
        "import demo; print([line for line in open('/proc/self/maps') if '[stack]' in line])",
        unpack(tmp_path / "site", ran.path),
    )
    assert (ran.found, " rw-p " in stack.stdout) == ([], True)


def test_a_bundled_driver_gives_way_to_the_systems(patch, tmp_path):
    copy = library("libcuda-0123abcd.so.1", defines=("cuInit",))
    ran = patch(
        package(
            tmp_path,
            extension("cuInit", links=[copy], rpath="$ORIGIN/../demo.libs"),
            files={"demo.libs/libcuda-0123abcd.so.1": copy},
        )
    )
    (system := tmp_path / "system").mkdir()
    (system / "libcuda.so.1").write_bytes(samples.driver())
    assert ran.found == ["warning[driver-link]"]
    assert (
        f"{system}/libcuda.so.1"
        in python("import demo" + MAPS, site := unpack(tmp_path / "site", ran.path), LD_LIBRARY_PATH=system).stdout
    )
    assert not list(site.rglob("libcuda*"))


def test_the_true_tag_is_set(patch, tmp_path):
    code = "int pthread_create(); int start(void) { return pthread_create(0, 0, 0, 0); }"
    ran = patch(package(tmp_path, extension(code=code), tag="py3-none-manylinux2014_x86_64"))
    assert ran.path.name == "demo-1.0-py3-none-manylinux_2_34_x86_64.whl"
    assert b"Tag: py3-none-manylinux_2_34_x86_64\n" in member(ran.path, "demo-1.0.dist-info/WHEEL")


def _built_with_12_6():
    """A fatbin whose only image says which nvcc made it."""
    image = b"Cuda compilation tools, release 12.6\0.text.k".ljust(64, b"\0")
    entry = (
        (2).to_bytes(4, "little")
        + (64).to_bytes(4, "little")
        + (64).to_bytes(8, "little")
        + bytes(12)
        + bytes([80])
        + bytes(35)
    )
    data = bytes.fromhex("50ed55ba01001000") + (128).to_bytes(8, "little") + entry + image
    return (
        '__attribute__((section(".nv_fatbin"), used, aligned(8))) const unsigned char fatbin[] ='
        f" {{{','.join(map(str, data))}}};"
    )


@pytest.mark.parametrize(
    ("declared", "flags", "expected"),
    [
        ([], (), ['nvidia-cublas-cu12>=12.6.0.22; sys_platform == "linux"']),
        ([], ("--bounds", "symbols"), ['nvidia-cublas-cu12>=12.4.2.65; sys_platform == "linux"']),
        (
            ["nvidia_cublas_cu12>=12,!=12.2.*; os_name == 'posix'"],
            (),
            ['nvidia_cublas_cu12!=12.2.*,>=12.6.0.22; os_name == "posix"'],
        ),
        (["nvidia-cublas-cu12<12.5"], (), ["nvidia-cublas-cu12<12.5,>=12.4.2.65"]),
        (["nvidia-cublas-cu12 (==12.6.0.22)"], ("--bounds", "symbols"), ["nvidia-cublas-cu12 (==12.6.0.22)"]),
        (["nvidia-cublas-cu12==12.6.0.22"], ("--bounds", "symbols", "--relax"), ["nvidia-cublas-cu12>=12.4.2.65"]),
    ],
)
def test_bounds(patch, links, tmp_path, declared, flags, expected):
    cublas_wheels(links)
    ran = patch(package(tmp_path, extension("cublasNew", links=[cublas()], code=_built_with_12_6()), declared), *flags)
    assert (ran.code, requirements(ran.path)) == (0, expected)
    assert member(ran.path, "demo-1.0.dist-info/METADATA").endswith(b"\n\nA fixture.\n")


def test_the_preloader_serves_split_site_packages(patch, offline, links, tmp_path):
    made = samples.cusparse_wheels(links)
    ran = patch(
        samples.uses_cusparse(tmp_path, init='"""Kept."""\nfrom __future__ import annotations\nfrom . import _core'),
        "--preloader",
    )
    sites = [unpack(tmp_path / str(n), path) for n, path in enumerate((ran.path, made["cusparse"], made["12.6.85"]))]
    assert python("import demo; print(demo.__doc__)", *sites).stdout == "Kept.\n"
    assert offline("check", ran.path).findings("split-install") == []


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"# a comment",
        b'"""Doc."""',
        b'\xef\xbb\xbf"""Doc."""\r\nx = 1\r\n',
        b"#!/usr/bin/python\n# coding: latin-1\nx = '\xe9'\n",
        b'"""Doc."""; x = 1\n',
        b"from __future__ import (\n    annotations,\n)\n@staticmethod\ndef f(): ...\n",
    ],
)
def test_the_preloader_is_the_first_statement_and_disturbs_nothing(text):
    before, after = ast.parse(text), ast.parse(preloader.hooked(text, "x.py"))
    at = next(n for n, node in enumerate(after.body) if "_cuwheel_preload" in ast.dump(node))
    assert all(isinstance(node, ast.Expr) or node.module == "__future__" for node in after.body[:at])
    assert ast.get_docstring(after) == ast.get_docstring(before)
    del after.body[at]
    assert ast.dump(after) == ast.dump(before)


def test_what_cannot_be_mended_stays_a_finding(patch, tmp_path):
    ran = patch(package(tmp_path, extension(links=[library("libnobody.so")], runpath="/opt/lib")))
    assert (ran.code, ran.found) == (1, ["error[missing-library]"])


def test_a_silenced_finding_is_not_mended(patch, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[[tool.cuwheel.ignore]]\nrule = "unsafe-rpath"\nreason = "site install"')
    assert patch(package(tmp_path, extension(runpath="/opt/lib"))).wheel["edits"] == []


def test_a_dry_run_gives_reasons_and_writes_nothing(offline, links, tmp_path):
    cublas_wheels(links)
    ran = offline("patch", uses_cublas(tmp_path), "-o", "out", "--dry-run", "--format", "text")
    assert f"{CORE}: set DT_RPATH to {TO_CUBLAS} (unreachable-library)" in ran.out
    assert not (tmp_path / "out").exists()


def test_nothing_is_written_without_the_dependencies(offline, tmp_path):
    assert offline("patch", uses_cublas(tmp_path, runpath="/opt"), "-o", "out").code == 3
    assert not (tmp_path / "out").exists()
