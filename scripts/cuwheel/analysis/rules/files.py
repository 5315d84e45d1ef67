"""Faults of a single file."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.messages import PATCH, chain, nearest_own
from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries, platforms
from cuwheel.importscan.script import IMPORT
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import ClearStack, Retag, UseSystemDriver
from cuwheel.wheel import tagging
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import machine_of

_PYTHON_DLL = re.compile(r"python(3\d+t?)\.dll", re.IGNORECASE)
_SUFFIXED = re.compile(r"(?P<stem>.*)\.(?P<suffix>(?:cpython-|cp\d|abi3[t-])[\w-]*)\.(?:so|pyd)")
_FIRST_WITH_MORE_SUFFIXES = 15  # .abi3t.so, and .abi3-x86_64-linux-gnu.so
_STACK = "With glibc 2.41 or later, {} does not load: it asks for an executable stack."


def corrupt_binary(subject: WheelContext) -> Iterator[Finding]:
    fix = "rebuild it, and check the tools that edit or strip it after linking"
    for member, binary in subject.wheel.binaries.items():
        if binary.defects:
            yield Finding(
                "corrupt-binary", Severity.ERROR, member, None, f"The file is damaged: {binary.defects[0]}.", fix
            )
        for library in sorted({need.library for need in binary.version_needs} - set(binary.needs)):
            if not library.startswith("ld-linux"):
                message = (
                    f"It requires symbol versions of {library}, which it no longer links, so ld.so aborts the process."
                )
                yield Finding("corrupt-binary", Severity.ERROR, member, library, message, fix)


def executable_stack(subject: WheelContext) -> Iterator[Finding]:
    for file in subject.alone.own:
        if file.binary.executable_stack and not file.binary.executable:
            fix = f"{PATCH}, or link with -Wl,-z,noexecstack"
            yield Finding(
                "executable-stack",
                Severity.ERROR,
                file.member,
                None,
                _STACK.format(file.name),
                fix,
                remedies=(ClearStack(file.member),),
            )


def executable_stack_in_dependency(study: EnvironmentContext) -> Iterator[Finding]:
    site = study.baseline.site
    for loaded in study.baseline.loaded:
        if loaded.file.binary.executable_stack and not site.is_own(loaded.file) and (own := nearest_own(loaded, site)):
            name, fix = loaded.file.name, f"require a version of {loaded.file.package} that does not"
            yield Finding(
                "executable-stack",
                Severity.ERROR,
                own.member,
                name,
                _STACK.format(name),
                fix,
                chain(loaded, "", None, site),
            )


def bundled_driver(subject: WheelContext) -> Iterator[Finding]:
    wrappers = {wrapped.wrapper for wrapped in subject.wheel.wrapped}
    for file in subject.alone.own:
        if file.member not in wrappers and (library := _driver_in(file)):
            message = (
                f"This is a copy or stub of the driver's {library}. It must match the user's kernel module exactly,"
                " so CUDA fails to start for nearly everyone."
            )
            remedies = (UseSystemDriver(file.member, library),)
            yield Finding("bundled-driver", Severity.ERROR, file.member, library, message, PATCH, remedies=remedies)


def _driver_in(file: File) -> str | None:
    named = (libraries.driver_named(name) for name in (file.name, file.binary.soname, file.binary.linked_as))
    driver = "nvcuda.dll" if file.binary.format == "pe" else "libcuda.so.1"
    return next(filter(None, named), None) or (driver if _has_driver_interface(file.binary) else None)


def _has_driver_interface(binary: Binary) -> bool:
    """A project's own forwarder has it too, but looks functions up at run time and knows no inner library."""
    forwards = any(not group.names.isdisjoint(("dlopen", "dlsym")) for group in binary.imports)
    inner = any(name.startswith("libnvidia-ptxjitcompiler") for name in binary.mentions)
    if binary.format == "pe":
        forwards = "nvcuda.dll" in map(str.lower, (*binary.mentions, *binary.all_needs))
    return binary.defines("cuInit") and (inner or not forwards)


def wrong_platform_tag(subject: WheelContext) -> Iterator[Finding]:
    tags, binaries = subject.wheel.listing.platforms, subject.wheel.binaries
    machines = {binary.machine for binary in binaries.values()} - {"unknown"}
    retag = (Retag(tagging.true_tag(binaries.values(), *machines)),) if machines in ({"x86_64"}, {"aarch64"}) else ()
    promised = min(filter(None, map(platforms.promised_glibc, tags)), default=None)
    excess: dict[str, Finding | None] = {}
    for member, binary in binaries.items():
        other = next((tag for tag in tags if machine_of(tag) != binary.machine), None)
        # Windows runs a 32-bit program, though no 64-bit process can load a 32-bit DLL.
        exempt = binary.format == "pe" and (binary.defects or (binary.executable and binary.machine == "i686"))
        if other and binary.machine != "unknown" and not exempt:
            message = f"It is built for {binary.machine}, and the tag {other} has it installed on other machines."
            mendable = retag if other == "any" and binary.format == "elf" else ()
            fix = PATCH if mendable else "build for the tag's machine, or correct the tag"
            yield Finding("wrong-platform-tag", Severity.ERROR, member, None, message, fix, remedies=mendable)
        elif promised:
            excess[member] = next(_too_new(member, binary, max(promised, platforms.oldest_glibc()), retag), None)
    for group in variants.grouped(subject.alone.own):
        found = [finding for file in group if (finding := excess.get(file.member))]
        yield from (
            found
            if len(found) == len(group)
            else (replace(one, severity=Severity.WARNING, remedies=()) for one in found)
        )


def wrong_python(subject: WheelContext) -> Iterator[Finding]:
    """On Windows an extension module names the DLL of one Python, unless it keeps to the stable ABI."""
    abis = {tag.abi for tag in parse_name(subject.wheel.listing.filename).tags}
    for member, binary in subject.wheel.binaries.items() if "none" not in abis else ():
        for match in filter(None, map(_PYTHON_DLL.fullmatch, binary.needs)):
            if abis != {f"cp{match[1].lower()}"}:
                message = (
                    f"It needs {match[0]}, and the tag {'.'.join(sorted(abis))} has it installed for other Pythons."
                )
                fix = "link python3.lib for the stable ABI, or correct the tag"
                yield Finding("wrong-platform-tag", Severity.ERROR, member, match[0], message, fix)


def wrong_suffix(subject: WheelContext) -> Iterator[Finding]:
    """Under abi3, an extension module needs a file name that every Python of the tag looks for."""
    listing, script = subject.wheel.listing, subject.wheel.script
    tags = [tag.interpreter for tag in parse_name(listing.filename).tags if tag.abi == "abi3"]
    if not (minors := [int(tag[3:]) for tag in tags if re.fullmatch(r"cp3\d+", tag)]):
        return
    certain = (step for steps in script.modules.values() for step in steps if step.kind == IMPORT and step.certain)
    imported = {*script.roots, *(step.names[0] for step in certain)}
    copies = Counter(name["stem"] for name in map(_SUFFIXED.fullmatch, subject.wheel.binaries) if name)
    for module, member in script.extensions.items():
        name = _SUFFIXED.fullmatch(member)
        if not name or (name["suffix"].startswith("abi3") and min(minors) >= _FIRST_WITH_MORE_SUFFIXES):
            continue
        if not any(name["stem"] + suffix in listing.files for suffix in (".abi3.so", ".so", ".pyd", ".py")):
            message = f"The tag has it installed for Python 3.{min(minors)} and later, and not all look for that name."
            fix = f"end its name in {'.abi3.so' if member.endswith('.so') else '.pyd'} alone, or correct the tag"
            severity = Severity.ERROR if module in imported and copies[name["stem"]] == 1 else Severity.WARNING
            yield Finding("wrong-platform-tag", severity, member, None, message, fix)


def _too_new(member: str, binary: Binary, promised: tuple[int, ...], retag: tuple[Retag, ...]) -> Iterator[Finding]:
    """A newer C++ runtime is only a risk: conda and developer toolsets bring their own."""
    excess = [
        (version.startswith("GLIBC_"), level, version)
        for level, version in tagging.system_versions(binary)
        if level > promised
    ]
    if excess:
        glibc, _, version = max(excess)
        message = (
            f"The tag admits systems with glibc {promised[0]}.{promised[1]}, where it does not load:"
            f" {version} is not found."
        )
        fix = (
            f"build on an older system, or run {PATCH} to set the true tag"
            if glibc
            else "link the C++ runtime statically, or raise the tag"
        )
        yield Finding(
            "wrong-platform-tag",
            Severity.ERROR if glibc else Severity.WARNING,
            member,
            None,
            message,
            fix,
            remedies=retag if glibc else (),
        )
