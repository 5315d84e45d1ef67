"""Run nvcc with the architectures that cuwheel was asked for.

A build calls this in the place of nvcc, as `python nvcc_shim.py NVCC MODE ARCHITECTURES ARGUMENTS...`.
It runs outside cuwheel's environment, so it imports only the standard library.
"""

import enum
import os
import subprocess
import sys


class ArchOverrideMode(str, enum.Enum):
    """Which calls of nvcc get cuwheel's architectures. Each mode also covers the calls of the modes above it."""

    NATIVE = "native"  # calls that ask for the build machine's GPU
    DEFAULT = "default"  # calls that name no architecture
    FORCE = "force"  # all


# As in compiler_shim/protocol.py, this names a program that runs a compiler through the compiler cache.
_COMPILER_SHIM_VARIABLE = "CUWHEEL_COMPILER_SHIM"
_ARCHITECTURE_OPTIONS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code")
# The word after one of these is another program's option, even if it looks like one of nvcc's.
_FORWARDING_OPTIONS = ("-Xcompiler", "-Xlinker", "-Xptxas", "-Xnvlink", "-Xfatbin", "-Xcicc", "-Xcudafe")
# With these options nvcc writes one file of device code, or only preprocesses, and so takes only one architecture.
_IMAGE_OPTIONS = {"-ptx", "--ptx", "-cubin", "--cubin", "-optix-ir", "--optix-ir", "-ltoir", "--ltoir"}
_PREPROCESS_OPTIONS = {
    "-E",
    "--preprocess",
    "-M",
    "--generate-dependencies",
    "-MM",
    "--generate-nonsystem-dependencies",
}
_SINGLE_ARCHITECTURE_OPTIONS = _IMAGE_OPTIONS | _PREPROCESS_OPTIONS
_WITH_PTX = "+PTX"


def gencode_flags(architectures: list[str]) -> list[str]:
    """Return nvcc's flags for machine code for each architecture, and PTX for the last and any such as `80+PTX`.

    PTX is intermediate code, which the driver can compile for newer GPUs.
    """
    machine_code = [_gencode(name, "sm") for name in architectures]
    ptx = [_gencode(name, "compute") for name in architectures if name.endswith(_WITH_PTX) or name == architectures[-1]]
    return machine_code + ptx


def _gencode(architecture: str, code_kind: str) -> str:
    name = architecture.removesuffix(_WITH_PTX)
    return f"-gencode=arch=compute_{name},code={code_kind}_{name}"


def rewrite_arguments(arguments: list[str], mode: ArchOverrideMode, architectures: list[str]) -> list[str]:
    """Return nvcc's arguments with the architectures put in, if the mode covers this call.

    A call that takes only one architecture is left alone in every mode, except that `native` becomes the first of them.
    """
    others, named = _split_off_architectures(arguments)
    is_native = "native" in named
    if _SINGLE_ARCHITECTURE_OPTIONS.intersection(others):
        if is_native:
            return [*others, f"-arch=sm_{architectures[0].removesuffix(_WITH_PTX)}"]
        return arguments
    is_covered = is_native or mode is ArchOverrideMode.FORCE or (mode is ArchOverrideMode.DEFAULT and not named)
    if not is_covered:
        return arguments
    if any("lto_" in value for value in named):  # objects for link-time optimisation must stay so
        return [*others, *(_gencode(name, "lto") for name in architectures)]
    return [*others, *gencode_flags(architectures)]


def _split_off_architectures(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the arguments that do not name architectures, and the values of the options that do."""
    others = []
    named = []
    remaining = iter(arguments)
    for argument in remaining:
        option, equals, value = argument.partition("=")
        if argument in _FORWARDING_OPTIONS:
            others += [argument, next(remaining, "")]
        elif option not in _ARCHITECTURE_OPTIONS:
            others.append(argument)
        elif equals:
            named.append(value)
        else:
            named.append(next(remaining, ""))
    return others, named


def main() -> None:
    """Run the real nvcc in the place of this process."""
    nvcc, mode, architectures, *arguments = sys.argv[1:]
    command = [nvcc, *rewrite_arguments(arguments, ArchOverrideMode(mode), architectures.split(","))]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    if compiler_shim := os.environ.get(_COMPILER_SHIM_VARIABLE):
        command.insert(0, compiler_shim)
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
