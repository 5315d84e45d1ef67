"""Test that every command accepts valid wheels in the unusual forms that other tools give them.

`check` finds a wheel's faults, `patch` fixes them, and `smoke` installs and imports the wheel. `wrap` makes it open
CUDA's libraries at run time, and so needs the compiler zig. A variant label is an extra last part of a wheel's name.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run has an exit `code` and a JSON report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `standins.compile_standin` builds a tiny copy of one of NVIDIA's libraries. `repack` writes a zip again in another
  form.
- `zig_cache` is the folder where the compiler zig keeps its files between tests.
"""

import io
import zipfile

import pytest

from tests.support import standins
from tests.support.elf_files import without_section_headers
from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    compile_library,
    install_and_get_error,
    read_member,
    record_hash,
    write_demo_wheel,
    write_wheel,
)
from tests.support.zips import repack

CORE = f"demo/{EXTENSION_FILE}"
DATA_FILE = "demo/donn\u00e9es \u6570.txt"
# Where the byte with the UTF-8 flag is, from the signature of a local header and of a directory entry.
UTF8_FLAG_OFFSETS = {b"PK\3\4": 7, b"PK\1\2": 9}
UTF8_FLAG = 8


class Pipe(io.BytesIO):
    """A stream that cannot seek. zipfile then writes each member's sizes after it, in a data descriptor."""

    def seek(self, *_):
        raise OSError


def package_that_needs_cublas(folder, binary, **options):
    """Write a wheel with this extension module and a data file whose name is not ASCII."""
    return write_demo_wheel(folder, binary, ["nvidia-cublas-cu12"], files={DATA_FILE: "text"}, **options)


def clear_utf8_flags(path):
    """Leave the names in UTF-8 with nothing to say so, as older Info-ZIP writes them."""
    content = bytearray(path.read_bytes())
    for signature, flag_offset in UTF8_FLAG_OFFSETS.items():
        offset = content.find(signature)
        while offset >= 0:
            content[offset + flag_offset] &= ~UTF8_FLAG
            offset = content.find(signature, offset + 1)
    path.write_bytes(content)
    return path


def add_comment(path):
    """Give the zip a comment. The last two bytes of a zip without a comment are the field for its length."""
    path.write_bytes(path.read_bytes()[:-2] + b"\4\0note")
    return path


def rename(path, old, new):
    """Replace a part of the wheel's file name."""
    return path.rename(path.with_name(path.name.replace(old, new)))


def rebuild_with_local_version(path):
    """Write the same package with a version that has a local part."""
    return package_that_needs_cublas(path.parent, read_member(path, CORE), version="1.0+cu126.post")


def rebuild_without_section_headers(path):
    """Write the same package with its extension module stripped of section headers."""
    return package_that_needs_cublas(path.parent, without_section_headers(read_member(path, CORE)))


# Each takes a plain wheel's path, and returns the path of the wheel in that form.
FORMS = {
    "zip64": lambda path: repack(path, zip64=True),
    "stored": lambda path: repack(path, method=zipfile.ZIP_STORED),
    "data descriptors": lambda path: repack(path, stream=Pipe()),
    "zip64 data descriptors": lambda path: repack(path, stream=Pipe(), zip64=True),
    "backslashes": lambda path: repack(path, rename=lambda name: name.replace("/", "\\")),
    "leading dots": lambda path: repack(path, rename="./{}".format),
    "folder entries": lambda path: repack(path, first_members={"demo/": b""}),
    "unflagged UTF-8": clear_utf8_flags,
    "a comment": add_comment,
    "a build tag": lambda path: rename(path, "-py3", "-7b-py3"),
    "a variant label": lambda path: rename(path, ".whl", "-cu12.6.whl"),
    # `null` is the label of the variant that has no properties.
    "a build tag and a variant label": lambda path: rename(
        path, "-py3-none-linux_x86_64", "-1-py3-none-linux_x86_64-null"
    ),
    "a local version": rebuild_with_local_version,
    "no section headers": rebuild_without_section_headers,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_wheel_as_tools_make_it_is_flagged_fixed_wrapped_and_run(offline, links, tmp_path, zig_cache, form):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    cublas_files = {
        standins.pip_path("cublas", 12): standins.compile_standin("cublas", 12, runpath="$ORIGIN"),
        standins.pip_path("cublasLt", 12): standins.compile_standin("cublasLt", 12),
    }
    cublas = write_wheel(links, "nvidia-cublas-cu12", "12.8.4.1", cublas_files)
    binary = compile_extension("cublasCreate_v2", links=[standins.compile_standin("cublas", 12)])
    # The folder's name has spaces, and brackets that a glob would misread.
    path = FORMS[form](package_that_needs_cublas(tmp_path / "my wheels [1]", binary))

    assert offline("check", path).found == ["error[unreachable-library]"]

    patched = offline("patch", path, "-o", "out \u00e9")
    assert patched.code == 0, patched.err
    assert patched.path.name == path.name
    assert install_and_get_error(tmp_path, patched.path, cublas) == ""
    name, version, *_ = path.name.split("-")
    record = read_member(patched.path, f"{name}-{version}.dist-info/RECORD").decode()
    assert f"{DATA_FILE},{record_hash(b'text')},4" in record
    assert read_member(patched.path, DATA_FILE) == b"text"

    smoked = offline("smoke", patched.path, "--no-lowest", "--no-old-cuda")
    assert smoked.code == 0, smoked.err
    assert {loaded["package"] for loaded in smoked.wheel["libraries"]} == {"nvidia-cublas-cu12"}

    wrapped = offline("wrap", path, "-o", "wrapped")
    assert wrapped.code == 0, wrapped.err
    assert wrapped.path.name == path.name
    assert install_and_get_error(tmp_path, wrapped.path) == ""
    assert "libcublas.so.12" not in str(wrapped.wheel["binaries"][0]["needs"])


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_new_tag_keeps_the_build_tag_and_the_label(offline, tmp_path):
    needs_glibc_2_34 = compile_extension(code="int pthread_create(); void *f = pthread_create;")
    path = write_demo_wheel(tmp_path, needs_glibc_2_34, tag="py3-none-manylinux2014_x86_64")
    path = path.rename("demo-1.0-2-py3-none-manylinux2014_x86_64-cu12.whl")

    assert offline("patch", path).path.name == "demo-1.0-2-py3-none-manylinux_2_34_x86_64-cu12.whl"


def test_cycles_of_requirements_extras_libraries_and_imports_do_not_loop_forever(offline, links, tmp_path):
    write_wheel(links, "one", requires=["two[a]"])
    write_wheel(links, "two", requires=["one", "demo", 'two[a]; extra == "a"'], extras=["a"])
    liba = compile_library("liba.so", defines=("a",), links=(compile_library("libb.so"),), runpath="$ORIGIN")
    libb = compile_library("libb.so", links=(liba,), runpath="$ORIGIN")
    path = write_demo_wheel(
        tmp_path,
        compile_extension("a", links=[liba], runpath="$ORIGIN"),
        requires=["one", 'demo[y]; extra == "x"', 'demo[x]; extra == "y"'],
        init="from . import again, _core",
        files={"demo/liba.so": liba, "demo/libb.so": libb, "demo/again.py": "import demo"},
        extras=["x", "y"],
    )

    for command in ("check", "wrap", "patch", "smoke"):
        assert offline(command, path).code == 0, command
