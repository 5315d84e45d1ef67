"""The wheels that cuwheel writes: valid, reproducible, and whole or absent."""

import csv
import io
import os
import random
import signal
import subprocess
import sys
import time
import zipfile
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uv import find_uv_bin

from cuwheel.binary.edit import Difference
from cuwheel.wheel import rewrite, splice, zipwriter
from cuwheel.wheel.archive import Archive
from tests.support.kit import EXTENSION, ROOT, extension, package, python, record_hash, sh, wheel
from tests.support.tools import unavailable

NEEDS_PATCH = {"runpath": "/build/machine"}


def noise(size, seed=0):
    """Compressible, with matches that reach far back."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(2, 9)) for _ in range(3000)]
    return b"".join(rng.choices(words, k=size // 5))[:size]


def assert_valid(path):
    with zipfile.ZipFile(path) as archive:
        *names, record = archive.namelist()
        rows = list(csv.reader(io.StringIO(archive.read(record).decode())))
        assert rows == [[name, record_hash(data := archive.read(name)), str(len(data))] for name in names] + [
            [record, "", ""]
        ]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_the_output_is_valid_and_reproducible(offline, tmp_path, method):
    files = {"demo/data, with é.bin": noise(100_000), "demo/empty": b""}
    path = package(tmp_path, extension(**NEEDS_PATCH), files=files, method=method)
    first, second = (offline("patch", path, "-o", folder).path for folder in ("one", "with space/two"))
    assert first.read_bytes() == second.read_bytes()
    assert_valid(first)
    old, new = Archive(path), Archive(first)
    for name in ("demo/data, with é.bin", "demo/__init__.py"):
        assert b"".join(old.stored(name)) == b"".join(new.stored(name))
    assert {n: (i.external_attr, i.date_time) for n, i in new.members.items()} == {
        n: (i.external_attr, i.date_time) for n, i in old.members.items()
    }


def test_installers_and_twine_accept_it(offline, tmp_path):
    path = offline("patch", package(tmp_path, extension(**NEEDS_PATCH)), "-o", "out").path
    sh(sys.executable, "-m", "twine", "check", "--strict", path)
    sh(sys.executable, "-m", "pip", "install", "--no-index", "--target", "by-pip", path)
    sh(
        find_uv_bin(),
        "pip",
        "install",
        "--no-index",
        "--no-cache",
        "--python",
        sys.executable,
        "--target",
        "by-uv",
        path,
    )
    for site in ("by-pip", "by-uv"):
        assert python("import demo", tmp_path / site).returncode == 0
        assert os.access(tmp_path / site / "demo" / EXTENSION, os.X_OK)


def test_zip64_records(offline, tmp_path, monkeypatch):
    """With the limits lowered, a small wheel takes every Zip64 path."""
    monkeypatch.setattr(zipwriter, "LIMIT", 1000)
    monkeypatch.setattr(zipwriter, "COUNT_LIMIT", 3)
    path = offline("patch", package(tmp_path, extension(**NEEDS_PATCH)), "-o", "out").path
    assert b"PK\6\6" in path.read_bytes()
    assert_valid(path)


@pytest.mark.slow
def test_a_wheel_past_four_gibibytes(offline, tmp_path):
    path = package(tmp_path, extension(**NEEDS_PATCH), files={f"demo/many/{n}.txt": "" for n in range(66_000)})
    with zipfile.ZipFile(path, "a") as archive, archive.open("demo/big.txt", "w", force_zip64=True) as stream:
        stream.writelines(bytes(1 << 20) for _ in range(4100))
    out = offline("patch", path, "-o", "out").path
    path.unlink()
    sh(find_uv_bin(), "pip", "install", "--no-index", "--no-cache", "--python", sys.executable, "--target", "site", out)
    assert (tmp_path / "site/demo/big.txt").stat().st_size == 4100 << 20
    assert python("import demo", tmp_path / "site").returncode == 0
    sh("rm", "-r", "site", "out")


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    data = noise(2_000_000) + random.Random(1).randbytes(200_000) + noise(2_000_000, 2)
    return data, Archive(wheel(tmp_path_factory.mktemp("big"), "big", files={"big.bin": data}))


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 5000)), min_size=1, max_size=4))
def test_splicing_gives_the_edited_bytes(big, tmp_path_factory, edits):
    (data, archive), path = big, tmp_path_factory.mktemp("splice") / "member"
    boundaries, content = splice.extract(archive, "big.bin", path), bytearray(data)
    ranges = sorted((start := int(place * (len(data) - size)), start + size) for place, size in edits)
    for start, end in ranges:
        content[start:end] = bytes(byte ^ 0x55 for byte in data[start:end])
    path.write_bytes(content)
    packed = splice.pack(archive, "big.bin", path, boundaries, Difference(ranges))
    assert zlib.decompress(b"".join(rewrite._bytes(archive, "big.bin", packed)), -15) == content
    assert packed.crc == zlib.crc32(content)
    assert (
        len(edits) > 1
        or sum(len(piece) for piece in packed.pieces if isinstance(piece, range)) > packed.stored_size / 3
    )


def test_edits_a_few_blocks_apart(tmp_path):
    data, deflater, stream = bytearray(b"0123456789" * 60_000), zlib.compressobj(wbits=-15), b""
    for at in range(0, len(data), 20_000):
        stream += deflater.compress(data[at : at + 20_000]) + deflater.flush(zlib.Z_SYNC_FLUSH)
    with (tmp_path / "x.zip").open("wb") as file:
        info, writer, stream = zipfile.ZipInfo("x"), zipwriter.ZipWriter(file), stream + deflater.flush()
        info.compress_type, info.CRC, info.file_size, info.compress_size = 8, zlib.crc32(data), len(data), len(stream)
        writer.add("x", info, [stream])
        writer.close()
    archive, ranges = Archive(tmp_path / "x.zip"), [(at, at + 1) for at in range(5, len(data), 60_000)]
    boundaries = splice.extract(archive, "x", tmp_path / "x")
    for at, _ in ranges:
        data[at] = 0
    (tmp_path / "x").write_bytes(data)
    packed = splice.pack(archive, "x", tmp_path / "x", boundaries, Difference(ranges))
    assert zlib.decompress(b"".join(rewrite._bytes(archive, "x", packed)), -15) == data
    assert len(packed.pieces) > len(ranges)


def test_a_binary_that_grows_keeps_most_of_its_compressed_bytes(offline, tmp_path):
    (tmp_path / "ballast").write_bytes(noise(6_000_000))
    path = package(tmp_path, extension(code=f'__asm__(".section .rodata; .incbin \\"{tmp_path}/ballast\\"; .text");'))
    out = offline("patch", path, "-o", "out", "--set-rpath", "x" * 500).path
    old, new = (b"".join(Archive(one).stored(f"demo/{EXTENSION}")) for one in (path, out))
    assert old[len(old) // 2 :][:100_000] in new
    assert_valid(out)


def _command(path, tmp_path, output):
    return [
        sys.executable,
        "-m",
        "cuwheel",
        "patch",
        path,
        "-o",
        output,
        "--no-index",
        "--cache-dir",
        tmp_path / "cache",
    ]


def _env():
    return os.environ | {"PYTHONPATH": str(ROOT / "scripts")}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_while_writing_leaves_nothing(tmp_path, ending):
    path = package(
        tmp_path, extension(**NEEDS_PATCH), files={"demo/big.txt": bytes(200 << 20)}, method=zipfile.ZIP_STORED
    )
    child = subprocess.Popen(_command(path, tmp_path, tmp_path / "out"), env=_env(), stderr=subprocess.PIPE, text=True)
    while child.poll() is None and not (tmp_path / "out").exists():  # the folder is made as writing begins
        time.sleep(0.001)
    time.sleep(0.01)
    child.send_signal(ending)
    assert "Traceback" not in child.communicate()[1]
    assert (child.returncode, os.listdir(tmp_path / "out")) == (-9 if ending == signal.SIGKILL else 130, [])


@pytest.mark.parametrize("full", ["out", "cache"])
def test_a_full_disk_leaves_nothing(tmp_path, full):
    ballast = f'__attribute__((used)) static const char ballast[] = "{random.Random(0).randbytes(400_000).hex()}";'
    path = package(tmp_path, extension(code=ballast, **NEEDS_PATCH))
    script = (
        f'mkdir -p out cache && mount -t tmpfs -o size=200k tmpfs {full} || exit 99; "$@"; code=$?;'
        " ls -A out; exit $code"
    )
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "-", *_command(path, tmp_path, "out")],
        env=_env(),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == 99 or "unshare:" in done.stderr:
        unavailable(f"no small file system can be mounted: {done.stderr}")
    assert (done.returncode, "No space left on device" in done.stderr, "Traceback" in done.stderr) == (3, True, False)
    assert ".whl\n" not in done.stdout
    assert "partial" not in done.stdout


def test_the_input_is_never_overwritten(offline, tmp_path):
    path = package(tmp_path, extension(**NEEDS_PATCH))
    before = path.read_bytes()
    assert (offline("patch", path, "-o", tmp_path).code, path.read_bytes()) == (2, before)
