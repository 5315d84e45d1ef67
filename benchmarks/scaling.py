"""check and patch on wheels with ten times the members, the binaries or the bytes."""

import multiprocessing
import random
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from measure import CUWHEEL, in_turns, unseen

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support import samples
from tests.support.kit import extension, library, package

SOURCE = "import os\n\n\ndef function(value):\n    return os.path.join(value, 'a')\n" * 30


def members(folder, scale):
    """Modules and headers in nested folders, as in torch."""
    files = {f"demo/p{n % 97}/q{n % 89}/m{n}.{('py', 'h', 'dat')[n % 3]}": SOURCE for n in range(10_000 * scale)}
    return package(folder, extension(runpath="/opt"), files=files)


def binaries(folder, scale):
    """Extension modules, half of them imported. Each needs a library of its own and cuBLAS, and needs an edit."""
    own = library("libown00000.so", defines=("own",))
    module = extension(
        "own", "cublasOld", links=[own, samples.cublas()], runpath="$ORIGIN:/opt/a/path/with/room/for/another/path"
    )
    files, count = {}, 100 * scale
    for n in range(count):
        files[f"demo/m{n}/_core.abi3.so"] = module.replace(b"own00000", b"own%05d" % n)
        files[f"demo/m{n}/libown{n:05}.so"] = own.replace(b"own00000", b"own%05d" % n)
    init = "".join(f"from .m{n} import _core\n" for n in range(0, count, 2))
    return package(folder, extension(), ["nvidia-cublas-cu12"], init, files)


def content(folder, scale):
    """One library that needs an edit, one data file and some large modules, all of which deflate to about half."""
    block = random.Random(0).randbytes(1 << 19).hex().encode()
    path = package(folder, extension())
    parts = {"libbig.so": (library("libbig.so", runpath="/opt"), 150), "weights.bin": (b"", 40)}
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, (head, megabytes) in parts.items():
            with archive.open(f"demo/{name}", "w", force_zip64=True) as file:
                file.writelines([head, *[block] * (megabytes * scale)])
        for number in range(10 * scale):
            archive.writestr(f"demo/table{number}.py", b"DATA = '%s'\n" % block)
    return path


print("| ten times the | command | CPU s | ratio | wall s | ratio | peak MB |\n|---|---|---|---|---|---|---|")
for name, make in {"members": members, "binaries": binaries, "bytes": content}.items():
    if sys.argv[1:] and name not in sys.argv:
        continue
    with tempfile.TemporaryDirectory() as scratch:
        samples.cublas_wheels(links := Path(scratch, "links"))
        flags = ("--no-index", "--find-links", links, "--cache-dir", Path(scratch, "cache"), "--fail-on", "never")
        with multiprocessing.get_context("fork").Pool(1) as pool:  # a child's peak memory starts from this process's
            wheels = pool.starmap(make, [(Path(scratch, str(scale)), scale) for scale in (1, 10)])
        for command in (("check",), ("patch", "-o", Path(scratch, "out"))):
            a, b = in_turns(5, *(partial(unseen, wheel, *CUWHEEL, *command, *flags) for wheel in wheels))
            times = (
                f"{a.cpu:.1f}, {b.cpu:.1f} | {b.cpu / a.cpu:.1f} | {a.wall:.1f}, {b.wall:.1f} | {b.wall / a.wall:.1f}"
            )
            print(f"| {name} | {command[0]} | {times} | {a.megabytes}, {b.megabytes} |", flush=True)
