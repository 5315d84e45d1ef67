"""What NVIDIA's own tool finds in a binary."""

import importlib.metadata
import re
import subprocess

from cuwheel.binary import elf


def _program():
    return next(file.locate() for file in importlib.metadata.files("nvidia-cuda-cuobjdump") if file.name == "cuobjdump")


def listed(path, program=None):
    """Machine code as {"90a"} and PTX as {("80", "8.4")}. cuobjdump does not show `f` for machine code."""
    program = program or _program()
    done = subprocess.run([program, "--list-elf", path], capture_output=True, text=True, check=False)
    assert "Invalid ELF" not in done.stderr
    sass, ptx = set(re.findall(r"sm_(\d+a?)\.cubin", done.stdout)), set()
    with subprocess.Popen([program, "--dump-ptx", path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as dump:
        for line in dump.stdout:
            if line.startswith(b".version "):
                version = line.split()[1].decode()
            elif line.startswith(b".target "):
                ptx.add((line.split()[1].decode().removeprefix("sm_").rstrip(","), version))
    return sass, ptx


def parsed(path):
    """The same, from cuwheel's reader."""
    with open(path, "rb") as stream:
        images = [image for fatbin in elf.read(stream).fatbins for image in fatbin.images]
    return (
        {f"{image.sm}{image.suffix.strip('f')}" for image in images if image.kind == "sass"},
        {(f"{image.sm}{image.suffix}", image.isa) for image in images if image.kind == "ptx"},
    )
