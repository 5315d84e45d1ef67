"""List the device code in an ELF file twice, for comparing: with NVIDIA's cuobjdump, and with cuwheel's own reader.

Both give two sets. Machine code is listed by architecture, as in `{"90a"}`. PTX, the intermediate code that the
driver compiles, is listed by architecture and version, as in `{("80", "8.4")}`. cuobjdump does not show the suffix `f`
of machine code, so both lists leave it out.
"""

import importlib.metadata
import re
import subprocess
import tempfile
from pathlib import Path

from cuwheel.binary import elf
from cuwheel.binary.facts import ImageKind

_CUBIN_ARCHITECTURE = re.compile(r"sm_(\d+a?)\.cubin")


def list_with_cuobjdump(path, program=None):
    """Return the machine code and the PTX that cuobjdump finds. The default `program` is the tests' pip package."""
    program = program or _find_cuobjdump()
    return _list_machine_code(path, program), _list_ptx(path, program)


def list_with_cuwheel(path):
    """Return the machine code and the PTX that cuwheel finds."""
    with open(path, "rb") as stream:
        fatbins = elf.read(stream).fatbins
    machine_code = set()
    ptx = set()
    for fatbin in fatbins:
        for image in fatbin.images:
            if image.kind == ImageKind.SASS:  # NVIDIA's name for machine code
                machine_code.add(f"{image.sm}{image.suffix.strip('f')}")
            else:
                ptx.add((f"{image.sm}{image.suffix}", image.isa))
    return machine_code, ptx


def extract_images(path):
    """Return the set of the contents of all machine code and PTX that cuobjdump extracts from a file."""
    with tempfile.TemporaryDirectory() as folder:
        for flag in ("--extract-elf", "--extract-ptx"):
            command = [_find_cuobjdump(), "-all", flag, "all", path]  # the relocatable ones too
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return {file.read_bytes() for file in Path(folder).iterdir()}


def _find_cuobjdump():
    files = importlib.metadata.files("nvidia-cuda-cuobjdump")
    return next(file.locate() for file in files if file.name == "cuobjdump")


def _list_machine_code(path, program):
    done = subprocess.run([program, "--list-elf", path], capture_output=True, text=True, check=False)
    assert "Invalid ELF" not in done.stderr
    return set(_CUBIN_ARCHITECTURE.findall(done.stdout))


def _list_ptx(path, program):
    """Read the two directives that open each PTX file. The dump is streamed, since it may take gigabytes."""
    ptx = set()
    command = [program, "-all", "--dump-ptx", path]  # that of relocatable code too, which the driver can link
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as dump:
        for line in dump.stdout:
            if line.startswith(b".version "):
                version = line.split()[1].decode()
            elif line.startswith(b".target "):
                architecture = line.split()[1].decode().removeprefix("sm_").rstrip(",")
                ptx.add((architecture, version))
    return ptx
