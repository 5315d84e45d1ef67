"""What the commands report of one wheel. The field names are those of the JSON output.

SASS is machine code for one GPU architecture. PTX is portable code that the driver compiles just in time (JIT).
A fatbin is the container in a binary that holds both. A CUDA major is a version such as 12, and a release is one such
as 12.6. A finding is a fault or risk in the wheel.

The option --against names an earlier wheel to compare with. A "wrapped" wheel opens CUDA's libraries at the first call,
through a small library that `cuwheel wrap` added.
"""

from dataclasses import dataclass, field

from cuwheel.config.choices import FailOn
from cuwheel.results.findings import Finding, Severity
from cuwheel.results.steps import Step

_FAILING_SEVERITIES: dict[str, tuple[Severity, ...]] = {
    FailOn.ERROR: (Severity.ERROR,),
    FailOn.WARNING: (Severity.ERROR, Severity.WARNING),
}


@dataclass(frozen=True)
class BinarySummary:
    """An ELF or PE file in the wheel."""

    path: str
    needs: tuple[str, ...]  # the libraries that it links
    sass: tuple[str, ...]  # the architectures that it has machine code for
    ptx: tuple[str, ...]  # the architectures that it has PTX for
    ptx_isa: tuple[str, ...]  # the versions of the PTX language that it uses
    search_path: tuple[str, ...]  # its RPATH or RUNPATH


@dataclass(frozen=True)
class Node:
    """A library in the dependency tree."""

    name: str
    origin: str  # the package that provides it, or "not found"
    how: str  # the way by which the loader finds it
    needs: "tuple[Node, ...]" = ()


@dataclass(frozen=True)
class TorchRange:
    """The minor releases of torch that have every symbol which a wheel's binaries import from it."""

    stable_abi: bool  # they import only the C functions that every later release keeps
    oldest: str | None  # the oldest that is known to have them, such as 2.9; None if none that was tried has
    newest: str | None  # the newest; None also on the stable ABI, which has no end
    fails: tuple[str, ...]  # those that are known to lack some
    older_untried: bool  # a release just before `oldest` might do too
    newer_untried: bool  # a release just after `newest` might


@dataclass(frozen=True)
class Requires:
    """What the binaries really need, as opposed to what the wheel declares."""

    built_with: str | None = None  # a CUDA release
    cuda: str | None = None  # the oldest release whose libraries will do
    runs_on_older_minor: bool | None = None  # it works with an older release of its major than `built_with`
    driver: int | None = None  # the oldest branch, such as 535
    gpus: tuple[str, ...] = ()  # the architectures that its kernels run on, with some driver
    packages: dict[str, str] = field(default_factory=dict)  # the lowest working version of each NVIDIA package
    majors: tuple[int, ...] = ()  # the CUDA majors that a wrapped wheel chooses among at run time
    torch: TorchRange | None = None  # None unless it is an extension of torch
    system: tuple[str, ...] = ()  # the newest symbol versions of glibc and the C++ runtime, such as GLIBCXX_3.4.30


@dataclass(frozen=True)
class GridRow:
    """Whether the wheel's kernels run on one GPU architecture, under each driver."""

    arch: str
    generation: str  # such as Hopper
    drivers: dict[str, str]  # by the driver's branch: native, JIT, fails or n/a


@dataclass(frozen=True)
class Edit:
    """A change that was made to a file of the wheel, in words."""

    file: str
    change: str
    reason: str


@dataclass(frozen=True)
class Mapped:
    """A CUDA library that a real process had loaded."""

    name: str
    path: str
    package: str | None  # None if it is not from an installed package
    version: str | None


@dataclass(frozen=True)
class KernelsLoaded:
    """How loading one binary's device code on one GPU went."""

    binary: str
    gpu: str
    fatbins: int  # how many loaded
    kernels: int | None  # how many kernels they hold; None if the driver cannot count them
    by_jit: int  # how many of the fatbins the driver had to compile
    failed: tuple[str, ...]  # the names of the first kernels that did not load
    left_out: dict[str, int]  # how many fatbins were not tried, by the reason
    seconds: float


@dataclass(frozen=True)
class Wrapping:
    """One wrapper, the small library that opens CUDA's libraries for the wheel, and the majors that it serves."""

    wrapper: str | None  # its path in the wheel
    built_for: int | None  # the CUDA major of the build
    majors: tuple[int, ...]
    binaries: tuple[str, ...]  # the binaries that call CUDA through it
    libraries: tuple[str, ...]  # the CUDA libraries that it stands in for
    cudart: str | None  # how the binaries get the CUDA runtime
    refused: dict[str, tuple[str, ...]]  # by major: why its ABI is not safe
    removed_enumerators: dict[str, tuple[str, ...]]  # by major: the enum values that it no longer has


@dataclass(frozen=True)
class Redundant:
    """A binary that the wheel can drop, since another binary now serves its CUDA major too."""

    binary: str
    replaced_by: str


@dataclass(frozen=True)
class Forwarder:
    """A library with no code that leads to a build, and what that costs the users of the build which it replaced."""

    binary: str
    target: str
    lost_gpus: tuple[str, ...] = ()  # those on which it no longer runs
    jit_gpus: tuple[str, ...] = ()  # those that had machine code, and for which the driver must now compile PTX
    driver: int | None = None  # the driver from which all its other users are still served; None if that is no newer


@dataclass(frozen=True)
class Collapsing:
    """What `wrap` did to a wheel's builds of one library for several CUDA versions."""

    forwarders: tuple[Forwarder, ...]
    kept: dict[str, str]  # by path: why each build that stays is needed


@dataclass(frozen=True)
class BinarySize:
    """The room that one binary takes."""

    path: str
    bytes: int  # in the wheel, compressed
    installed_bytes: int
    architectures: dict[str, int]  # the installed bytes of its device code, by target, such as sm_90 or compute_90


@dataclass(frozen=True)
class WheelSize:
    """Where a wheel's bytes go."""

    bytes: int
    installed_bytes: int
    binaries: tuple[BinarySize, ...]  # the largest first
    architectures: dict[str, int]  # of all binaries together
    old_bytes: int | None = None  # of the wheel of --against


@dataclass(frozen=True)
class Slimming:
    """What `slim`, which makes device code smaller, did to a wheel, and what that costs its users."""

    bytes_before: int
    bytes_after: int
    driver: int | None  # the oldest driver that reads the new compression; None if no binary needs a newer one now
    lost_gpus: tuple[str, ...]  # those on which some binary no longer runs
    jit_gpus: tuple[str, ...]  # those that had machine code, and for which the driver must now compile PTX
    possible_saving: int  # about how many more bytes a newer `--driver` would save
    left_alone: tuple[str, ...]  # the binaries and fatbins that were not touched, each with its reason


@dataclass(frozen=True)
class CombinedPart:
    """One of the wheels that `combine` joined."""

    path: str
    sha256: str


@dataclass(frozen=True)
class Torch:
    """The torch that a wheel was built against."""

    version: str
    cuda: str | None
    cxx11_abi: bool | None  # None if it is not known, as for a wheel that was built elsewhere
    stable_abi: bool  # the wheel uses only the C interface that later releases keep
    requirement: str  # what the wheel was made to require
    index: str | None  # where users get this build, if not from the package index


@dataclass
class WheelResult:
    """All that is reported of one wheel. A field that no step has filled in is None, and is left out of the JSON."""

    path: str
    binaries: list[BinarySummary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    silenced: list[Finding] = field(default_factory=list)  # findings that the setting `ignore` matches
    incomplete: list[str] | None = None  # why the check could not be finished
    scenarios: list[Step] | None = None  # the kinds of installation that check tried
    dependencies: dict[str, str] | None = None  # the newest version of each dependency
    tree: list[Node] | None = None  # which binary loads which library
    requires: Requires | None = None
    grid: list[GridRow] | None = None  # how its kernels run on each GPU under each driver
    lost: list[str] | None = None  # the support that is gone since the wheel of --against
    edits: list[Edit] | None = None
    libraries: list[Mapped] | None = None  # the CUDA libraries that a real import or a test loaded
    kernels: list[KernelsLoaded] | None = None
    operations: list[Step] | None = None  # the outcome of a test call into each CUDA library
    wrapping: list[Wrapping] | None = None
    redundant: list[Redundant] | None = None
    cell: str | None = None  # in the merged report of a matrix, the id of the job that it is from
    torch: Torch | None = None
    slimming: Slimming | None = None
    size: WheelSize | None = None
    sha256: str | None = None  # of a file that `smoke` tested; it ties the report to those very bytes
    collapsing: Collapsing | None = None
    combined_from: list[CombinedPart] | None = None

    def fails(self, level: str) -> bool:
        """Return whether a finding is grave enough for this value of the setting `fail-on`."""
        failing = _FAILING_SEVERITIES.get(level, ())
        return any(finding.severity in failing for finding in self.findings)
