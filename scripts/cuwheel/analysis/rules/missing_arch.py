"""The rule `missing-arch`: the wheel has no code that can run on a GPU which --arch requests.

Device code comes in "fatbins". Each holds "images" of the same kernels for several targets: machine code for one
architecture, or PTX, which the driver compiles for that architecture or a later one. If the wheel has builds of a
library for several CUDA versions (its "variants"), only one build must serve the GPU.

Files of device code count too. `context.binaries_and_needed_kernel_files` lists them and the wheel's binaries. Each has
its path in the wheel as `member`, and what was read from it as `binary`. A `Finding` is one reported fault.
"""

from collections.abc import Iterator

from cuwheel.analysis import coverage
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.coverage import DRIVER_NEWER_THAN_ALL, GpuSupport
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Fatbin
from cuwheel.catalog.gpus import Gpu
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each library that fails on a requested GPU, however new the driver is."""
    required = context.binaries_and_needed_kernel_files
    # A group is the loose cubin, PTX and fatbin files of one kernel, and its `file` stands for them all. It is not
    # `certain` if the wheel may serve a GPU without them, as by compiling its kernels at run time.
    maybe_unused = [group.file for group in context.kernel_files if not group.certain]
    for builds in coverage.group_files_with_kernels((*required, *maybe_unused)):
        unserved_gpus = [
            gpu
            for gpu in context.requested_gpus
            if coverage.judge_variants(builds, gpu, DRIVER_NEWER_THAN_ALL) == GpuSupport.FAILS
        ]
        if unserved_gpus:  # it fails in every build of the library, so any one of them can be named
            yield _report(builds[-1], unserved_gpus, Severity.WARNING if builds[-1] in maybe_unused else Severity.ERROR)


def _report(file: File, unserved_gpus: list[Gpu], severity: Severity) -> Finding:
    # This leaves out the fast paths for certain GPUs, which need not run on the others.
    fatbins = coverage.general_fatbins(file.binary)
    failing_fatbin = next(fatbin for fatbin in fatbins if not _has_image_for(fatbin, unserved_gpus[0]))
    targets = ", ".join(dict.fromkeys(image.name for image in failing_fatbin.images))

    message = f"On {coverage.name_gpus(unserved_gpus)}, a launch fails: no kernel image is available."
    if len(coverage.fatbins_with_kernels(file.binary)) == 1:
        message += f" It has only {targets}."
    else:
        message += f" Some of its kernels have only {targets}."
    fix = (
        f"compile for {', '.join(gpu.arch for gpu in unserved_gpus)}, or include PTX for an older target;"
        " if the build names its own list, --force-arch overrules that"
    )
    return RULE.make_finding(severity, message, fix, binary=file.member)


def _has_image_for(fatbin: Fatbin, gpu: Gpu) -> bool:
    return any(gpu.accepts(image.kind, image.sm, image.suffix) for image in fatbin.images)


RULE = Rule(
    name="missing-arch",
    summary="A requested GPU has no usable code.",
    explanation="""
        Launching a kernel fails with "no kernel image is available" on a GPU that `--arch` names. At least one fatbin
        has neither machine code nor PTX for that GPU.

        | code for | runs on compute capability |
        |---|---|
        | `sm_80` | 8.0 and later 8.x. A Jetson (7.2, 8.7, 11.0) shares machine code with no other GPU. |
        | `compute_80` | 8.0 and every later one, once the driver has compiled it |
        | `sm_90a`, `compute_90a` | 9.0 only |
        | `sm_100f`, `compute_100f` | 10.0 and later 10.x |

        Two kinds of fatbin are assumed to be fast paths that are chosen at run time, and need not run on other GPUs.
        One has only `a` or `f` targets, in a binary that also has general code. The other is a series of three or more,
        for one architecture each, beside a fatbin that covers them all. If your binary chooses in another way, silence
        the finding.

        The PTX of relocatable code counts. So do fatbin, cubin and PTX files outside test folders. Files that differ
        only in their target or suffix are taken as alternatives, and so are cubins for one GPU each.
    """,
    severity="""
        An error. For kernels in separate files it is a warning if the wheel may do without them: it has sources to
        compile, uses NVRTC, or has general kernels beside files that are named for their GPUs.
    """,
    fix="""
        Compile for that GPU, or include PTX for an older one. `--force-arch` overrides
        [a list in your build files](ship.md#architectures).
    """,
    check_wheel=check_wheel,
)
