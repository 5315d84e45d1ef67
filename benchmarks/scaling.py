"""Measure how `cuwheel check` and `cuwheel patch` scale to wheels with ten times the members, binaries or bytes.

`scaling.py members|binaries|bytes ...` measures only those.

`check` finds a wheel's faults, and `patch` fixes them. Each wheel here has a fault to fix: a RUNPATH into /opt.
`compile_library` and `compile_extension` compile small binaries, and `write_demo_wheel` puts them into the wheel
`demo`.
"""

import multiprocessing
import random
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from measure import CUWHEEL, measure_on_unseen_wheel, median_costs_in_turns, print_table_head, print_table_row

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support import samples
from tests.support.kit import compile_extension, compile_library, write_demo_wheel

SCALES = (1, 10)
ROUNDS = 5
MODULE_SOURCE = "import os\n\n\ndef function(value):\n    return os.path.join(value, 'a')\n" * 30


def make_wheel_of_members(folder, scale):
    """Make a wheel of modules, headers and data in nested folders, as in torch."""
    suffixes = ("py", "h", "dat")
    files = {}
    for number in range(10_000 * scale):
        suffix = suffixes[number % len(suffixes)]
        files[f"demo/p{number % 97}/q{number % 89}/m{number}.{suffix}"] = MODULE_SOURCE
    return write_demo_wheel(folder, compile_extension(runpath="/opt"), files=files)


def make_wheel_of_binaries(folder, scale):
    """Make a wheel of extension modules, half of them imported. Each needs its own library, cuBLAS, and an edit."""
    own_library = compile_library("libown00000.so", defines=("own",))
    module = compile_extension(
        "own",
        "cublasOld",
        links=[own_library, samples.fake_cublas()],
        runpath="$ORIGIN:/opt/a/path/with/room/for/another/path",
    )
    count = 100 * scale
    files = {}
    for number in range(count):
        name = f"own{number:05}"  # as long as the name that it replaces, so nothing need be compiled again
        files[f"demo/m{number}/_core.abi3.so"] = module.replace(b"own00000", name.encode())
        files[f"demo/m{number}/lib{name}.so"] = own_library.replace(b"own00000", name.encode())
    init = "".join(f"from .m{number} import _core\n" for number in range(0, count, 2))
    return write_demo_wheel(folder, compile_extension(), requires=["nvidia-cublas-cu12"], init=init, files=files)


def make_wheel_of_bytes(folder, scale):
    """Make a wheel with a library that needs an edit, a data file and large modules. All deflate to about half."""
    mebibyte = random.Random(0).randbytes(1 << 19).hex().encode()
    path = write_demo_wheel(folder, compile_extension())
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add_padded_member(name, start, mebibytes):
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(start)
                for _ in range(mebibytes):
                    member.write(mebibyte)

        add_padded_member("demo/libbig.so", compile_library("libbig.so", runpath="/opt"), mebibytes=150 * scale)
        add_padded_member("demo/weights.bin", b"", mebibytes=40 * scale)
        for number in range(10 * scale):
            archive.writestr(f"demo/table{number}.py", b"DATA = '%s'\n" % mebibyte)
    return path


WHEEL_MAKERS = {"members": make_wheel_of_members, "binaries": make_wheel_of_binaries, "bytes": make_wheel_of_bytes}


def measure_growth(name, scratch):
    """Print a row for check and one for patch, on a small and a large wheel of one kind."""
    links = scratch / "links"
    samples.write_cublas_wheels(links)
    flags = ("--no-index", "--find-links", links, "--cache-dir", scratch / "cache", "--fail-on", "never")
    # The wheels are made in another process, because a child's peak memory starts from this one's.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        wheels = pool.starmap(WHEEL_MAKERS[name], [(scratch / str(scale), scale) for scale in SCALES])

    for command in (("check",), ("patch", "-o", scratch / "out")):
        # "Unseen" means that the file is touched before each run, so that cuwheel's cache does not know it.
        measurements = [partial(measure_on_unseen_wheel, wheel, *CUWHEEL, *command, *flags) for wheel in wheels]
        small, large = median_costs_in_turns(measurements, ROUNDS)
        print_table_row(
            name,
            command[0],
            f"{small.cpu:.1f}, {large.cpu:.1f}",
            f"{large.cpu / small.cpu:.1f}",
            f"{small.wall:.1f}, {large.wall:.1f}",
            f"{large.wall / small.wall:.1f}",
            f"{small.megabytes}, {large.megabytes}",
        )


def main(requested_names):
    """Print the table for the requested kinds of wheel, or for all."""
    print_table_head("ten times the", "command", "CPU s", "ratio", "wall s", "ratio", "peak MB")
    for name in WHEEL_MAKERS:
        if not requested_names or name in requested_names:
            with tempfile.TemporaryDirectory() as scratch:
                measure_growth(name, Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])
