"""`repair` on a Linux wheel: auditwheel copies in what no package provides, and the rest of the pipeline follows."""

from tests.support.kit import extension, library, nvidia, package, python, unpack


def test_repair_vendors_other_libraries_and_never_cuda_or_the_driver(offline, tmp_path, zig_cache, monkeypatch):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/zig").symlink_to(zig_cache)
    driver = library("libcuda.so.1", defines=("cuInit",))
    cufft = nvidia("libcufft.so.11", "cufftCreate")
    helper = library("libhelper.so.1", defines=("help",), calls=("cuInit",), links=(driver,))
    system = tmp_path / "system"
    system.mkdir()
    for name, content in {"libcuda.so.1": driver, "libcufft.so.11": cufft, "libhelper.so.1": helper}.items():
        (system / name).write_bytes(content)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system))
    built = package(tmp_path, extension("help", "cufftCreate", links=[helper, cufft]))

    ran = offline("repair", built, "--majors", "12,13")

    assert ran.code == 0, ran.out
    assert ran.path.name.endswith("-manylinux_2_17_x86_64.whl")
    site = unpack(tmp_path / "site", ran.path)
    wrapper, vendored = sorted(path.name for path in site.glob("demo.libs/*"))
    assert wrapper.startswith("libcuwheel")
    assert vendored.startswith("libhelper")
    assert python("import demo", site).returncode == 0
