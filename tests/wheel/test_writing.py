"""Test that the wheels that cuwheel writes are valid and reproducible, and that no partial wheel is ever left.

The tests use `cuwheel patch`, which writes a copy of a wheel with its faults fixed.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- Exit code 2 means bad input, and 3 means a fault of the machine, the network or a download.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `run_python` runs code in a new process, with the given folders as its site-packages.
- A run's `path` is the wheel that it wrote.
"""

import csv
import io
import os
import random
import re
import signal
import subprocess
import sys
import time
import zipfile

import pytest
from uv import find_uv_bin

from cuwheel.storage.cache import Cache
from cuwheel.wheel import fact_reader, rewrite, zipwriter
from cuwheel.wheel.archive import WheelArchive
from tests.support.kit import (
    EXTENSION_FILE,
    REPO_ROOT,
    compile_extension,
    record_hash,
    run_checked,
    run_python,
    write_demo_wheel,
)
from tests.support.tools import skip_unless_in_ci
from tests.support.zips import compressible_noise

MIB = 1 << 20
CANNOT_MOUNT = 99  # an exit code of the shell script in one test


def fixable_wheel(folder, code="", **options):
    """Write a wheel that patch must rewrite, since its extension module has a build machine's search path."""
    return write_demo_wheel(folder, compile_extension(code=code, runpath="/build/machine"), **options)


def assert_record_is_true(path):
    """Assert that RECORD is the last member, and lists every other in order with its true hash and size."""
    with zipfile.ZipFile(path) as archive:
        *names, record_name = archive.namelist()
        expected_rows = []
        for name in names:
            content = archive.read(name)
            expected_rows.append([name, record_hash(content), str(len(content))])
        expected_rows.append([record_name, "", ""])
        rows = list(csv.reader(io.StringIO(archive.read(record_name).decode())))
    assert rows == expected_rows


def compressed_bytes(path, name):
    """Return a member's bytes as they are stored in the zip."""
    return b"".join(WheelArchive(path).compressed_chunks(name))


def modes_and_dates(path):
    """Return each member's attributes and date."""
    return {name: (info.external_attr, info.date_time) for name, info in WheelArchive(path).members.items()}


def install_with_uv(path, site):
    """Install a wheel into the folder `site`."""
    run_checked(
        find_uv_bin(), "pip", "install", "--no-index", "--no-cache", "--python", sys.executable, "--target", site, path
    )


def patch_command(path, output, cache):
    """Return the command that runs patch in a process of its own. It needs `checkout_environment`."""
    return [sys.executable, "-m", "cuwheel", "patch", path, "-o", output, "--no-index", "--cache-dir", cache]


def checkout_environment():
    """Return an environment in which Python finds this checkout's cuwheel."""
    return os.environ | {"PYTHONPATH": str(REPO_ROOT / "scripts")}


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_the_output_is_valid_and_reproducible(offline, tmp_path, method):
    # The comma must be quoted in RECORD, which is a CSV file.
    files = {"demo/data, with é.bin": compressible_noise(100_000), "demo/empty": b""}
    original = fixable_wheel(tmp_path, files=files, method=method)

    first = offline("patch", original, "-o", "one").path
    second = offline("patch", original, "-o", "with space/two").path

    assert first.read_bytes() == second.read_bytes()
    assert_record_is_true(first)
    for untouched in ("demo/data, with é.bin", "demo/__init__.py"):
        assert compressed_bytes(first, untouched) == compressed_bytes(original, untouched)
    assert modes_and_dates(first) == modes_and_dates(original)


def test_installers_and_twine_accept_the_output(offline, tmp_path):
    path = offline("patch", fixable_wheel(tmp_path), "-o", "out").path

    run_checked(sys.executable, "-m", "twine", "check", "--strict", path)
    run_checked(sys.executable, "-m", "pip", "install", "--no-index", "--target", "by-pip", path)
    install_with_uv(path, "by-uv")

    for site in ("by-pip", "by-uv"):
        assert run_python("import demo", tmp_path / site).returncode == 0
        assert os.access(tmp_path / site / "demo" / EXTENSION_FILE, os.X_OK)


@pytest.mark.quick
def test_zip64_records_are_valid(offline, tmp_path, monkeypatch):
    """With the limits lowered, a small wheel takes every Zip64 path."""
    monkeypatch.setattr(zipwriter, "ZIP64_SIZE", 1000)
    monkeypatch.setattr(zipwriter, "ZIP64_COUNT", 3)

    path = offline("patch", fixable_wheel(tmp_path), "-o", "out").path

    zip64_end_signature = b"PK\6\6"
    assert zip64_end_signature in path.read_bytes()
    assert_record_is_true(path)


@pytest.mark.slow
def test_a_wheel_past_four_gibibytes_can_be_patched_and_installed(offline, tmp_path):
    # More than 65,535 members and more than 4 GiB each need Zip64.
    original = fixable_wheel(tmp_path, files={f"demo/many/{number}.txt": "" for number in range(66_000)})
    with zipfile.ZipFile(original, "a") as archive, archive.open("demo/big.txt", "w", force_zip64=True) as stream:
        stream.writelines(bytes(MIB) for _ in range(4100))

    patched = offline("patch", original, "-o", "out").path

    original.unlink()
    install_with_uv(patched, "site")
    assert (tmp_path / "site/demo/big.txt").stat().st_size == 4100 * MIB
    assert run_python("import demo", tmp_path / "site").returncode == 0
    run_checked("rm", "-r", "site", "out")


def test_a_binary_that_grows_keeps_most_of_its_compressed_bytes(offline, tmp_path):
    (tmp_path / "ballast").write_bytes(compressible_noise(6_000_000))
    include_ballast = f'__asm__(".section .rodata; .incbin \\"{tmp_path}/ballast\\"; .text");'
    original = write_demo_wheel(tmp_path, compile_extension(code=include_ballast))

    patched = offline("patch", original, "-o", "out", "--set-rpath", "x" * 500).path  # too long to fit in place

    old_bytes = compressed_bytes(original, f"demo/{EXTENSION_FILE}")
    middle = len(old_bytes) // 2
    assert old_bytes[middle : middle + 100_000] in compressed_bytes(patched, f"demo/{EXTENSION_FILE}")
    assert_record_is_true(patched)


@pytest.mark.parametrize(("signal_number", "exit_status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_a_kill_while_writing_leaves_nothing(tmp_path, signal_number, exit_status):
    """cuwheel handles SIGTERM as it handles Ctrl-C, and exits with 130."""
    path = fixable_wheel(tmp_path, files={"demo/big.txt": bytes(200 * MIB)}, method=zipfile.ZIP_STORED)
    output = tmp_path / "out"
    command = patch_command(path, output, tmp_path / "cache")
    child = subprocess.Popen(command, env=checkout_environment(), stderr=subprocess.PIPE, text=True)
    while child.poll() is None and not output.exists():  # the folder is made as writing begins
        time.sleep(0.001)
    time.sleep(0.01)

    child.send_signal(signal_number)

    _, errors = child.communicate()
    assert "Traceback" not in errors
    assert child.returncode == exit_status
    assert os.listdir(output) == []


@pytest.mark.parametrize("full_folder", ["out", "cache"])
def test_a_full_disk_leaves_nothing(tmp_path, full_folder):
    ballast = f'__attribute__((used)) static const char ballast[] = "{random.Random(0).randbytes(400_000).hex()}";'
    path = fixable_wheel(tmp_path, code=ballast)
    run_on_small_disk_and_list_output = f"""
        mkdir -p out cache && mount -t tmpfs -o size=200k tmpfs {full_folder} || exit {CANNOT_MOUNT}
        "$@"
        code=$?
        ls -A out
        exit $code
    """
    command = ["unshare", "-rm", "sh", "-c", run_on_small_disk_and_list_output, "-"]
    command += patch_command(path, "out", tmp_path / "cache")

    done = subprocess.run(command, env=checkout_environment(), capture_output=True, text=True, check=False)

    if done.returncode == CANNOT_MOUNT or "unshare:" in done.stderr:
        skip_unless_in_ci(f"no small file system can be mounted: {done.stderr}")
    assert done.returncode == 3
    assert re.search(rf"error: \S*\b{full_folder}\b\S*: No space left on device", done.stderr), done.stderr
    assert "Traceback" not in done.stderr
    assert ".whl\n" not in done.stdout
    assert "partial" not in done.stdout


@pytest.mark.quick
def test_the_input_is_never_overwritten(offline, tmp_path):
    path = fixable_wheel(tmp_path)
    before = path.read_bytes()

    ran = offline("patch", path, "-o", tmp_path)

    assert ran.code == 2
    assert path.read_bytes() == before


@pytest.mark.quick
def test_a_folder_is_renamed_even_if_nothing_else_changes(tmp_path):
    archive = WheelArchive(write_demo_wheel(tmp_path, compile_extension()))
    change = rewrite.Rewrite(archive.path.name, renamed={"demo": "other"})

    # `fact_reader.read` returns what cuwheel knows of a wheel: its files, its metadata and its binaries.
    path = rewrite.write(
        archive, fact_reader.read(archive, tmp_path), change, tmp_path / "out", Cache(tmp_path / "cache")
    )

    assert "other/__init__.py" in WheelArchive(path).members
    assert_record_is_true(path)
