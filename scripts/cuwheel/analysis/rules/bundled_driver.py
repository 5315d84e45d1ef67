"""The rule `bundled-driver`: the wheel holds a copy of the NVIDIA driver's library, or the toolkit's stub of it.

`context.site.own` lists the wheel's binaries. Each has its path in the wheel as `member`, and what was read from it as
`binary`. A `Finding` is one reported fault. Its `fix` is advice in words, and its `auto_fixes` are edits that `cuwheel
patch` can make.

A wheel is "wrapped" if `cuwheel wrap` has made it open CUDA's libraries at their first call.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import libraries
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import UseSystemDriver


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each copy of the driver among the wheel's binaries.

    A wrapper, the forwarding library that `cuwheel wrap` adds, exports the driver's functions too, and is skipped.
    """
    wrapper_members = {wrapped.wrapper for wrapped in context.wheel.wrapped}
    for file in context.site.own:
        if file.member in wrapper_members:
            continue
        if driver_name := _identify_driver_library(file):
            message = (
                f"This is a copy or stub of the driver's {driver_name}. It must match the user's kernel module exactly,"
                " so CUDA fails to start for nearly everyone."
            )
            yield RULE.make_finding(
                Severity.ERROR,
                message,
                fix=PATCH_ADVICE,
                binary=file.member,
                library=driver_name,
                auto_fixes=[UseSystemDriver(file.member, driver_name)],
            )


def _identify_driver_library(file: File) -> str | None:
    """Return the name of the driver's library that a file is a copy of, judging by its names or else its exports."""
    # `linked_as` is the name that a DLL records for itself, which survives a renaming of the file.
    for name in (file.name, file.binary.soname, file.binary.linked_as):
        if driver_name := libraries.driver_library_of(name):
            return driver_name
    if not _implements_driver(file.binary):
        return None
    if file.binary.format == BinaryFormat.PE:
        return "nvcuda.dll"
    return "libcuda.so.1"


def _implements_driver(binary: Binary) -> bool:
    """Return whether a binary has the driver's functions, and is not a project's own forwarder to them."""
    # The real driver also calls dlopen, as a forwarder does. Only the real driver names the PTX compiler's library.
    # `mentions` are the library names among a binary's strings.
    names_ptx_compiler = any(name.startswith("libnvidia-ptxjitcompiler") for name in binary.mentions)
    if _may_forward_to_driver(binary) and not names_ptx_compiler:
        return False
    return binary.defines("cuInit")  # this comes last, as it searches all exports


def _may_forward_to_driver(binary: Binary) -> bool:
    if binary.format == BinaryFormat.PE:
        return any(name.lower() == "nvcuda.dll" for name in (*binary.mentions, *binary.all_needs))
    return any("dlopen" in imports.names or "dlsym" in imports.names for imports in binary.imports)


RULE = Rule(
    name="bundled-driver",
    summary="The driver library or its stub is in the wheel.",
    explanation="""
        CUDA fails to start for nearly every user, because the wheel contains the driver's library or the toolkit's stub
        of it, perhaps renamed. That library must match the user's kernel module exactly.
    """,
    severity="An error.",
    fix="""
        Pass `--exclude libcuda.so.1` to auditwheel. `cuwheel patch` removes the copy, and links the system's driver
        instead.
    """,
    check_wheel=check_wheel,
)
