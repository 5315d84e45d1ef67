"""Test `cuwheel repair` on a Linux wheel, where auditwheel copies in the libraries that no package provides.

`repair` copies the libraries that a built wheel needs into it, or *vendors* them, and then fixes, checks and imports
the wheel. With `--majors`, it also adds a *wrapper*, a small library that opens the libraries of those major versions
of CUDA at their first call.

From the shared fixtures and helpers:
- `offline` runs cuwheel with an empty cache and no package index. It finds only the wheels in the folder `links`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `compile_library` compiles a shared library, and `library_versioned_by_soname` a stand-in for one of NVIDIA's.
- `zig_cache` is the filled cache of zig, which compiles the wrapper.
- `offline_build` is `offline` with a CUDA toolkit in the cache. `publish_cublas` puts a tiny cuBLAS into `links`, the
  folder of wheels that they see, and `extension_calling` compiles an extension module that calls it.
"""

import zipfile

import pytest
from packaging.requirements import Requirement

from tests.support.kit import (
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    read_requires_dist,
    run_python,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)
from tests.support.wrapping import extension_calling, publish_cublas


def test_repair_vendors_other_libraries_and_never_cuda_or_the_driver(offline, tmp_path, zig_cache, monkeypatch):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    driver = compile_library("libcuda.so.1", defines=("cuInit",))
    cufft = library_versioned_by_soname("libcufft.so.11", "cufftCreate")
    helper = compile_library("libhelper.so.1", defines=("help",), calls=("cuInit",), links=(driver,))
    system = tmp_path / "system"
    system.mkdir()
    for name, content in {"libcuda.so.1": driver, "libcufft.so.11": cufft, "libhelper.so.1": helper}.items():
        (system / name).write_bytes(content)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system))
    built = write_demo_wheel(tmp_path, compile_extension("help", "cufftCreate", links=[helper, cufft]))

    ran = offline("repair", built, "--majors", "12,13")

    assert ran.code == 0, ran.out
    assert ran.path.name.endswith("-manylinux_2_17_x86_64.whl")
    site = unzip_wheels(tmp_path / "site", ran.path)
    wrapper, vendored = sorted(path.name for path in site.glob("demo.libs/*"))
    assert wrapper.startswith("libcuwheel")
    assert vendored.startswith("libhelper")
    assert run_python("import demo", site).returncode == 0


@pytest.mark.parametrize("init", ["from . import _core", ""], ids=["loaded at the import", "loaded later"])
def test_an_undeclared_cuda_library_is_required_without_an_extra(offline_build, links, tmp_path, init):
    publish_cublas(links, 13, "13.0.0.19")
    built = write_demo_wheel(tmp_path, extension_calling("cublas", major=13), init=init)

    ran = offline_build("repair", built)

    assert ran.code == 0, ran.out
    assert ran.findings("missing-library") == []
    without_extra = [requirement for requirement in read_requires_dist(ran.path) if "extra" not in requirement]
    assert [Requirement(requirement).name for requirement in without_extra] == ["nvidia-cublas"]


def test_a_library_of_the_wheel_that_a_binary_cannot_find_does_not_stop_the_vendoring(offline, tmp_path, monkeypatch):
    own = compile_library("libown.so.0", defines=("own",))
    helper = compile_library("libhelper.so.1", defines=("help",))
    (tmp_path / "libhelper.so.1").write_bytes(helper)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    built = write_demo_wheel(
        tmp_path, compile_extension("help", "own", links=[helper, own]), files={"demo/libown.so.0": own}
    )

    ran = offline("repair", built)

    assert ran.code == 0, ran.out
    assert run_python("import demo", unzip_wheels(tmp_path / "site", ran.path)).returncode == 0


@pytest.mark.parametrize(
    ("flags", "more_files", "level", "is_pure"),
    [
        (["--manylinux", "2_28"], {}, "2_28", "false"),
        ([], {}, "2_17", "false"),
        # With `false`, an installer could put this file and the rest of its package into two folders.
        (["--manylinux", "2_28"], {"demo-1.0.data/purelib/demo/more.py": ""}, "2_28", "true"),
    ],
)
def test_a_binary_in_a_pure_wheel_gets_the_tag_that_was_asked_for(offline, tmp_path, flags, more_files, level, is_pure):
    files = {"demo/__init__.py": "", "demo/liba.so": compile_library(), **more_files}
    built = write_wheel(tmp_path, "demo", files=files, tag="py3-none-any", pure=True)

    ran = offline("repair", built, *flags)

    assert ran.code == 0, ran.out
    tag = f"py3-none-manylinux_{level}_x86_64"
    assert ran.path.name == f"demo-1.0-{tag}.whl"
    with zipfile.ZipFile(ran.path) as archive:
        assert f"Root-Is-Purelib: {is_pure}\nTag: {tag}\n" in archive.read("demo-1.0.dist-info/WHEEL").decode()
