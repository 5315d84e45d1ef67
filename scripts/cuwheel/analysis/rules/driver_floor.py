"""The rule `driver-floor`: a binary needs a newer NVIDIA driver than the wheel promises to work with.

A driver is given as its branch, such as 580, and a binary's "floor" is the oldest branch that runs it. The promise is
--driver or, by default, the oldest driver for the binary's CUDA major version. If the wheel has builds of a library for
several CUDA versions, only the build with the lowest floor counts.

`context.site.own` lists the wheel's binaries. Each has its path in the wheel as `member`, and what was read from it as
`binary`. A `Finding` is one reported fault.

`variants` deals with the builds of one library for several CUDA or torch versions.
"""

from collections.abc import Iterator

from cuwheel.analysis import coverage, cuda_majors
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import releases
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.util.text import list_first_few


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each library that needs too new a driver: as an error with --driver, and otherwise mostly as a note."""
    severity = Severity.ERROR if context.promised_driver else Severity.NOTE
    cuda_files = [file for file in context.site.own if coverage.oldest_driver(file.binary)]
    # A family is the builds of one library for several CUDA versions.
    for builds in variants.group_by_family(cuda_files):
        file = min(builds, key=lambda build: coverage.oldest_driver(build.binary))
        needed_driver = coverage.oldest_driver(file.binary)
        oldest_of_major = coverage.oldest_driver_of_major(file.binary)
        promised_driver = context.promised_driver or oldest_of_major
        if needed_driver <= promised_driver:
            continue

        functions = coverage.find_new_driver_functions(file.binary)  # imported function -> its floor
        # A function of the driver sets the floor. `promised_driver` is 0 here if the binary shows no CUDA major.
        if needed_driver > oldest_of_major and needed_driver in functions.values():
            expected_driver = promised_driver or _oldest_driver_of_wheel(context)
            if needed_driver > expected_driver:
                yield _report_functions(file, functions, expected_driver, is_promised=bool(context.promised_driver))
            continue
        if needed_driver == oldest_of_major:
            reason = f"it is built with CUDA {cuda_majors.major_of(file.binary)}"
            fix = "build with an older CUDA"
        else:  # only compression raises the floor above that of the CUDA major version
            reason = "its device code is compressed with Zstandard"
            fix = "compile with --compress-mode=speed"
        message = (
            f"With driver {promised_driver}, CUDA fails to start: {reason},"
            f" which needs {releases.describe_driver(needed_driver)}."
        )
        yield RULE.make_finding(
            severity, message, fix=f"{fix}, or raise --driver to {needed_driver}", binary=file.member
        )


def _oldest_driver_of_wheel(context: WheelContext) -> int:
    """Return the oldest driver for the CUDA major that the wheel is likely to be for, or 0 if nothing shows one."""
    majors = cuda_majors.majors_likeliest_first(context.wheel, context.options.cuda)
    return releases.major_floor(majors[0]) if majors else 0


def _report_functions(file: File, floors: dict[str, int], driver: int, is_promised: bool) -> Finding:
    """Report the driver's functions that are too new. `driver` is 0 if nothing shows which driver users expect."""
    needed_driver = max(floors.values())
    too_new = [name for name, floor in floors.items() if floor > driver]
    too_new.sort(key=floors.__getitem__, reverse=True)
    severity = Severity.NOTE
    if is_promised:
        severity = Severity.ERROR
    elif driver:
        severity = Severity.WARNING
    which = f"driver {driver}" if driver else "an older driver"
    message = (
        f"With {which}, it does not load: undefined symbol {list_first_few(too_new)}."
        f" It needs {releases.describe_driver(needed_driver)}."
    )
    fix = f"get them with cuGetProcAddress and handle their absence, or raise --driver to {needed_driver}"
    return RULE.make_finding(severity, message, fix, binary=file.member)


RULE = Rule(
    name="driver-floor",
    summary="A binary needs a newer driver than the wheel is meant to support.",
    explanation="""
        CUDA fails to start with an old driver. Device code needs driver 450 for CUDA 11, 525 for CUDA 12 and 580 for
        CUDA 13, and 550 if it is compressed with Zstandard. A binary that links the driver also needs one that has each
        function it imports, such as 555 for `cuCtxCreate_v4`, and otherwise fails with "undefined symbol".
    """,
    severity="""
        An error if the binary needs a newer driver than `--driver`. Without that flag, needing more than the oldest
        driver of the CUDA major is a warning for an imported function, and a note for compression.
    """,
    fix="""
        Get new functions with `cuGetProcAddress`, compile with `--compress-mode=speed`, build with an older CUDA, or
        raise `--driver`.
    """,
    check_wheel=check_wheel,
)
