"""Test that `cuwheel patch` keeps each search path that something may use. A real call shows that it still works.

`patch` writes a mended copy of a wheel, and drops the useless entries of each search path (RPATH or RUNPATH). The
"catalog" is cuwheel's table of NVIDIA's libraries and their packages.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `path` is the wheel that it wrote, and `findings(rule)` lists the faults that it reported under one rule.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `install_and_get_error` installs wheels and runs some code. It returns the error, or "" if there is none.
- `read_dynamic_entries` returns an ELF file's NEEDED, RPATH and RUNPATH entries. `RPATH_TO_CUBLAS` is a search path to
  cuBLAS's package.
"""

import pytest

from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    compile_library,
    install_and_get_error,
    read_dynamic_entries,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)
from tests.support.samples import RPATH_TO_CUBLAS, fake_cublas, write_cublas_wheels

# The arguments of `compile_library` for a library that the catalog does not know.
CODEC = {"soname": "libcodec.so.1", "defines": ("decode",)}
TO_CODEC = "$ORIGIN/../nvidia/codec/lib"
DLOPEN = "void *dlopen(const char *, int);\n"
OPENS_BY_NAME = DLOPEN + 'int opens(const char *unused) { return !!dlopen("libcodec.so.1", 2); }'
OPENS_ANY_NAME = DLOPEN + "int opens(const char *name) { return !!dlopen(name, 2); }"
OPENS_BOTH = OPENS_ANY_NAME + 'void *math(void) { return dlopen("libm.so.6", 2); }'
CALL = "import ctypes, demo; assert ctypes.CDLL(demo._core.__file__).opens(b'libcodec.so.1')"


def search_path(ran, tmp_path):
    return read_dynamic_entries(unzip_wheels(tmp_path / "patched", ran.path) / "demo" / EXTENSION_FILE)["RUNPATH"]


@pytest.mark.parametrize("code", [OPENS_BY_NAME, OPENS_ANY_NAME])
@pytest.mark.parametrize("requirement", ["codec", "codec; extra == 'all'"])
def test_a_path_for_dlopen_into_a_package_that_the_catalog_lacks_stays(offline, links, tmp_path, code, requirement):
    codec = write_wheel(links, "codec", files={"nvidia/codec/lib/libcodec.so.1": compile_library(**CODEC)})
    path = write_demo_wheel(
        tmp_path, compile_extension(code=code, runpath=f"{TO_CODEC}:/build/stubs"), [requirement], extras=["all"]
    )

    ran = offline("patch", path, "-o", tmp_path / "out")

    assert search_path(ran, tmp_path) == [TO_CODEC]
    assert install_and_get_error(tmp_path, ran.path, codec, code=CALL) == ""


def test_a_path_for_a_library_that_only_an_extra_brings_stays(offline, links, tmp_path):
    codec = write_wheel(links, "codec", files={"nvidia/codec/lib/libcodec.so.1": compile_library(**CODEC)})
    module = compile_extension("decode", links=[compile_library(**CODEC)], runpath=TO_CODEC)

    ran = offline(
        "patch", write_demo_wheel(tmp_path, module, ["codec; extra == 'all'"], extras=["all"]), "-o", tmp_path / "out"
    )

    assert install_and_get_error(tmp_path, ran.path, codec) == ""


@pytest.mark.parametrize("code", [OPENS_BY_NAME, OPENS_ANY_NAME, OPENS_BOTH])
def test_an_absolute_path_that_dlopen_may_use_stays_with_a_warning(offline, tmp_path, code):
    system = tmp_path / "system"
    system.mkdir()
    (system / "libcodec.so.1").write_bytes(compile_library(**CODEC))

    ran = offline(
        "patch", write_demo_wheel(tmp_path, compile_extension(code=code, runpath=str(system))), "-o", tmp_path / "out"
    )

    assert install_and_get_error(tmp_path, ran.path, code=CALL) == ""
    [finding] = ran.findings("unsafe-rpath")
    assert finding["severity"] == "warning"
    assert "cuwheel patch keeps" in finding["message"]


@pytest.mark.parametrize(("marker", "stays"), [("", False), ("; extra == 'blas'", True)])
def test_a_system_cuda_stays_on_the_path_for_users_without_the_extra(offline, links, tmp_path, marker, stays):
    write_cublas_wheels(links)
    module = compile_extension("cublasOld", links=[fake_cublas()], rpath=f"{RPATH_TO_CUBLAS}:/usr/local/cuda/lib64")
    path = write_demo_wheel(tmp_path, module, [f"nvidia-cublas-cu12{marker}"], extras=["blas"])

    ran = offline("patch", path, "--extra", "blas", "-o", tmp_path / "out")

    [entries] = read_dynamic_entries(unzip_wheels(tmp_path / "patched", ran.path) / "demo" / EXTENSION_FILE)["RPATH"]
    assert ("/usr/local/cuda/lib64" in entries) == stays


def test_an_rpath_that_a_dependencys_dlopen_inherits_stays(offline, links, tmp_path):
    (tmp_path / "libcodec.so.1").write_bytes(compile_library(**CODEC))
    opener = compile_library("libopener.so", code=OPENS_ANY_NAME)
    dependency = write_wheel(links, "opener", files={"opener/libopener.so": opener})
    module = compile_extension(links=[opener], rpath=f"$ORIGIN/../opener:{tmp_path}")

    ran = offline("patch", write_demo_wheel(tmp_path, module, ["opener"]), "-o", tmp_path / "out")

    assert install_and_get_error(tmp_path, ran.path, dependency, code=CALL) == ""
