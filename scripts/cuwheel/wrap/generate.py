"""Compile a wrapper, for any machine and an old glibc."""

import hashlib
import os
import re
import sys
from pathlib import Path

from cuwheel import process
from cuwheel.cache import Cache, digest
from cuwheel.errors import MachineError, StepError
from cuwheel.wrap.tables import Tables

MACHINES = ("x86_64", "aarch64")
_RUNTIME = Path(__file__).parent / "runtime"
_FLAGS = ("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-s", "-g0", "-ldl", "-Wl,-z,nodelete", "-Wl,-z,defs")


def generate(tables: Tables, glibc: int, cudart: bytes, cache: Cache) -> tuple[str, bytes]:
    """The wrapper's SONAME and content. The name is unique, as a process holds one library of each SONAME."""
    machine = tables.unit.machine
    fixed = [*sorted(_RUNTIME.glob("*.[ch]")), _RUNTIME / f"{machine}.S"]
    files = {path.name: path.read_text("utf-8") for path in fixed} | tables.files()
    soname = f"libcuwheel_{digest(files, glibc, hashlib.sha256(cudart).hexdigest())[:12]}.so"
    inputs = [name for name in files if name.endswith((".c", ".S"))]
    with cache.scratch() as folder:
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", newline="\n")
        if cudart:
            (folder / "libcudart_static.a").write_bytes(cudart)
            inputs += ["libcudart_static.a", "-lpthread", "-lrt"]
        link = (f"-Wl,-soname,{soname}", "-Wl,--version-script=versions.map", "-o", soname)
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache.root / "zig"), "ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}
        compiler = (sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-linux-gnu.2.{glibc}")
        command = [*compiler, *inputs, *_FLAGS, *link]
        outcome = process.run(command, env=os.environ | caches, cwd=folder)
        if "UnableToSpawnSelf" in outcome.output:  # zig 0.17 cannot start its linker with certain numbers of arguments
            outcome = process.run([*command, "-Wl,-u,cuwheel_bind_all"], env=os.environ | caches, cwd=folder)
        if absent := re.search(r"undefined symbol: (_*cuda\w+)", outcome.output):
            raise StepError(f"the wheel imports {absent[1]}, which CUDA {tables.unit.major}'s static cudart lacks")
        if outcome.code:
            raise MachineError(f"the wrapper could not be compiled:\n{outcome.tail()}")
        return soname, (folder / soname).read_bytes()
