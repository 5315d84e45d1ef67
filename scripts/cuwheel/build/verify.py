"""Compare the wheel that a build made with what was asked of it.

A backend may quietly build for the CPU, reuse objects from another CUDA, or leave an architecture out.

Each difference is a finding, with a rule's name, a severity and a fix. Device code is code for the GPU. A binary holds
it in containers called fatbins, each with an image for each GPU architecture. A binary's `mentions` are the library
names among its strings, which it may open at run time.

A `Job` is all that went into one run of the backend. Its `toolkit` is None for a build without CUDA, and its `torch` is
None if cuwheel chose no torch for it.

A wheel's `listing` has its name, version, requirements and file names.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from cuwheel.analysis import cuda_majors, summary
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.findings import add_findings
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules import cpu_too_new, missing_arch
from cuwheel.binary.facts import Binary
from cuwheel.build import torch_abi
from cuwheel.build.job import Job
from cuwheel.catalog import libraries
from cuwheel.catalog.versions import major_minor, version_tuple
from cuwheel.config.project_sources import cuda_sources, cuda_switches
from cuwheel.results import Finding, Severity, WheelResult
from cuwheel.storage.cache import Cache
from cuwheel.util.text import list_first_few
from cuwheel.wheel import fact_reader
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target

_DEVICE_SOURCE_SUFFIXES = (".cu", ".cuh")
_DEVICE_CODE_SUFFIXES = (".ptx", ".cubin", ".fatbin", ".ltoir")
# The calls by which Python code compiles CUDA source text, in NVRTC's bindings, CuPy, PyCUDA and torch.
_COMPILES_TEXT = re.compile(rb"nvrtc\w*[(.]|\b(RawKernel|RawModule|SourceModule|load_inline)\(")
# Text that appears in any Python code which compiles CUDA source files from its own wheel.
_COMPILES_FILES = re.compile(rb"\.cu[\"']|\bcpp_extension\b|[\"']nvcc[\"']")


def verify_wheel(
    path: Path, job: Job, check_architectures: bool, cache: Cache, native_cpu_flag: str = ""
) -> WheelResult:
    """Return the findings on the wheel that a job's backend wrote. The result's path is only the file name.

    A missing GPU architecture is reported only with `check_architectures`. `native_cpu_flag` is a flag such as
    -march=native, if the build was seen to use one.
    """
    options = job.options
    archive = WheelArchive(path)
    with cache.scratch() as scratch:
        wheel = fact_reader.read(archive, scratch)
    findings: list[Finding] = []
    if job.toolkit:
        sources = cuda_sources(job.project)
        cuda_was_asked = bool(options.cuda or options.arch or options.torch)
        findings += _find_cpu_fallback(archive, wheel, job.project, sources, cuda_was_asked)
        if options.arch:
            findings += _find_no_device_code(archive, wheel, sources)
        findings += _find_wrong_cuda(wheel, job.toolkit.version)
    else:
        findings += _find_unwanted_cuda(wheel)
    if job.torch is None:
        findings += _find_unknown_torch(wheel)
    if native_cpu_flag:
        message = f"The build used {native_cpu_flag}, so on a CPU with fewer features than this one it dies of SIGILL."
        findings.append(cpu_too_new.RULE.make_finding(Severity.WARNING, message, cpu_too_new.FIX))
    if check_architectures:
        asked = CheckOptions(arch=job.architectures.asked, driver=options.driver)
        findings += missing_arch.check_wheel(WheelContext(wheel, asked, Target.from_options()))
    wheel_result = WheelResult(path.name, summary.describe_binaries(wheel))
    add_findings(findings, wheel_result, options.ignore)
    return wheel_result


def _find_cpu_fallback(
    archive: WheelArchive, wheel: WheelFacts, project: Path, sources: list[str], cuda_was_asked: bool
) -> Iterator[Finding]:
    """Report a wheel with no trace of CUDA, from a project that has these `.cu` files."""
    if not sources or any(map(_uses_cuda, wheel.binaries.values())) or _compiles_at_run_time(archive, wheel):
        return
    message = f"The project has {list_first_few(sources)}, and the wheel has no device code and links no CUDA library."
    fix = "switch CUDA on with --build-environment or --config-setting, or give --cpu-only; the build's log may say why"
    # These are the variables with CUDA or GPU in their names that the project's build scripts read.
    if switches := cuda_switches(project):
        fix = f"the build scripts read {list_first_few(switches, most=6)} from the environment; {fix}"
    severity = Severity.ERROR if cuda_was_asked else Severity.WARNING
    yield Finding("cpu-fallback", severity, None, None, message, fix)


def _find_no_device_code(archive: WheelArchive, wheel: WheelFacts, sources: list[str]) -> Iterator[Finding]:
    """Report a wheel that links CUDA and has none of the code that --arch asked for."""
    binaries = wheel.binaries.values()
    if not sources or not any(map(_uses_cuda, binaries)) or any(binary.fatbins for binary in binaries):
        return
    names = [name for binary in binaries for name in (*binary.all_needs, *binary.mentions)]
    if any("nvrtc" in name for name in names) or _compiles_at_run_time(archive, wheel):
        return
    message = f"--arch was given and the project has {list_first_few(sources)}, but the wheel has no device code."
    fix = "see in the build's log whether nvcc was called"
    yield Finding("cpu-fallback", Severity.WARNING, None, None, message, fix)


def _find_unwanted_cuda(wheel: WheelFacts) -> Iterator[Finding]:
    """Report each binary of a --cpu-only build that has device code or links CUDA."""
    for member, binary in wheel.binaries.items():
        if binary.images or _cuda_names(binary.all_needs):
            message = "--cpu-only was given, and this binary has device code or links CUDA."
            fix = "switch CUDA off with --build-environment or --config-setting"
            yield Finding("wrong-cuda", Severity.ERROR, member, None, message, fix)


def _find_wrong_cuda(wheel: WheelFacts, toolkit_version: str) -> Iterator[Finding]:
    """Report each binary that was built with another CUDA than the toolkit's.

    If other binaries were built with this toolkit, the project may ship that binary prebuilt, so it is only a warning.
    """
    release = major_minor(toolkit_version)
    evidence = {member: _describe_other_cuda(binary, release) for member, binary in wheel.binaries.items()}
    toolkit_made_any = any(_uses_cuda(binary) for member, binary in wheel.binaries.items() if not evidence[member])
    for member, binary in wheel.binaries.items():
        if not evidence[member]:
            continue
        may_be_prebuilt = toolkit_made_any and release not in _compiler_releases(binary)
        severity = Severity.WARNING if may_be_prebuilt else Severity.ERROR
        message = f"The toolkit is CUDA {release}, and this binary {evidence[member]}."
        fix = "remove what earlier builds left in the project, and any fixed path to a toolkit in its build files"
        yield Finding("wrong-cuda", severity, member, None, message, fix)


def _find_unknown_torch(wheel: WheelFacts) -> Iterator[Finding]:
    """Report a wheel that uses torch's C++ interface, from a build whose torch cuwheel did not choose."""
    if torch_abi.interface_used_by(wheel) is torch_abi.TorchInterface.CXX:
        message = "It works only with the minor release of torch that it was built against, and that one is not known."
        fix = "give --torch, so that the wheel can require it"
        yield Finding("unknown-torch", Severity.WARNING, None, None, message, fix)


def _uses_cuda(binary: Binary) -> bool:
    """Return whether a binary has device code, or links or opens CUDA's libraries or the driver."""
    return bool(binary.fatbins or _cuda_names((*binary.all_needs, *binary.mentions)))


def _cuda_names(names: tuple[str, ...]) -> list[str]:
    """Return those of the file names that are CUDA's or the driver's libraries."""
    return [name for name in names if libraries.identify(name) or libraries.driver_library_of(name)]


def _compiles_at_run_time(archive: WheelArchive, wheel: WheelFacts) -> bool:
    """Return whether the wheel ships its kernels as files or as text, so that no binary need hold them."""
    members = list(wheel.listing.files)
    if any(member.endswith(_DEVICE_CODE_SUFFIXES) for member in members):
        return True
    if not wheel.binaries and any(member.endswith(".cu") for member in members):
        return True
    has_sources = any(member.endswith(_DEVICE_SOURCE_SUFFIXES) for member in members)
    for member in members:
        if member.endswith(".py"):
            code = archive.read(member)
            if _COMPILES_TEXT.search(code) or (has_sources and _COMPILES_FILES.search(code)):
                return True
    return False


def _compiler_releases(binary: Binary) -> set[str]:
    """Return the CUDA releases that compiled a binary's device code."""
    return {fatbin.built_with for fatbin in binary.fatbins if fatbin.built_with}


def _describe_other_cuda(binary: Binary, release: str) -> str:
    """Return how a binary shows another CUDA than `release`, or an empty string.

    A static library may bring device code from another minor of the same major. Such code is tolerated if the binary
    also has code from `release`.
    """
    major = version_tuple(release)[0]
    linked = cuda_majors.linked_majors(binary)
    if linked and major not in linked:
        return f"links the libraries of CUDA {' or '.join(map(str, sorted(linked)))}"
    compilers = _compiler_releases(binary)
    if release in compilers:
        compilers = {other for other in compilers if version_tuple(other)[0] != major}
    if compilers:
        return f"has device code from CUDA {', '.join(sorted(compilers, key=version_tuple))}"
    return ""
