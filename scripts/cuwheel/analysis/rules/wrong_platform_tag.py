"""The rule `wrong-platform-tag`: the wheel's tag lets it be installed where one of its binaries cannot be used.

That may be on another CPU architecture (a "machine"), on a system with too old a glibc, or for another Python.

A `WheelFacts` is what was read from a wheel: its `listing` of file names and requirements, and its `binaries`. A
`member` is a file's path in the wheel. A `Finding` is one reported fault. Its `auto_fixes`, stored as `remedies`, are
edits for `cuwheel patch`, and a `Retag` is the edit that changes the platform tag.

`variants` deals with the builds of one library for several CUDA or torch versions.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from cuwheel.analysis import python_symbols
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import platforms
from cuwheel.importscan import Script, StepKind
from cuwheel.importscan.sources import find_extension_modules
from cuwheel.loader import variants
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import Retag
from cuwheel.wheel import tagging
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import machine_of

_DLL_OF_ONE_PYTHON = re.compile(r"python(?P<version>3\d+t?)\.dll", re.IGNORECASE)
# The name of an extension module that not every Python looks for, such as `_core.cpython-312-x86_64-linux-gnu.so`.
_TAGGED_MODULE_FILE = re.compile(r"(?P<stem>.*)\.(?P<tag>(?:cpython-|cp\d|abi3[t-])[\w-]*)\.(?:so|pyd)")
_MINOR_IN_MODULE_FILE = re.compile(r"\.(?:cpython-|cp)3(\d+)")
_SUFFIXES_OF_EVERY_PYTHON = (".abi3.so", ".so", ".pyd", ".py")
_GLIBC_OF_RHEL_8 = (2, 28)
_GLIBC_OF_RHEL_9 = (2, 34)
_GLIBC_OF_DEBIAN_12 = (2, 36)
_FIRST_MINOR_WITH_MORE_ABI3_SUFFIXES = 15  # .abi3t.so, and .abi3-x86_64-linux-gnu.so


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Compare each binary with the tag's platform, and then with its Pythons."""
    yield from _check_platform(context)
    yield from _check_other_systems(context)
    yield from _check_python_dlls(context.wheel)
    yield from _check_abi3_module_names(context.wheel)
    yield from _check_modules_of_one_python(context)


def _check_platform(context: WheelContext) -> Iterator[Finding]:
    """Report the binaries for another architecture, and then those that need a newer system than the tag promises."""
    wheel = context.wheel
    retag = _retag_truthfully(wheel)
    promised_glibc = min(filter(None, map(platforms.promised_glibc, wheel.listing.platforms)), default=None)
    too_new_by_member: dict[str, Finding] = {}
    for member, binary in wheel.binaries.items():
        if wrong_tag := _find_tag_of_other_machine(binary, wheel.listing.platforms):
            yield _report_other_machine(member, wheel, wrong_tag, retag)
        elif promised_glibc:
            oldest_glibc = max(promised_glibc, platforms.oldest_glibc())  # older systems are not modelled
            if finding := _check_system_versions(member, binary, oldest_glibc, retag):
                too_new_by_member[member] = finding
        elif finding := _check_under_plain_linux_tag(member, wheel, retag):
            too_new_by_member[member] = finding

    for_other_vendors = variants.builds_for_other_vendors(context.site.own)  # no user of CUDA loads these
    # A forwarder is a library that offers nothing of its own, and only leads to another.
    for_cuda = [file for file in variants.without_forwarders(context.site.own) if file not in for_other_vendors]
    for group in variants.group_by_family(for_cuda):  # the builds of one library for several CUDA versions
        findings = [too_new_by_member[file.member] for file in group if file.member in too_new_by_member]
        if len(findings) == len(group):
            yield from findings
        else:  # another build of that library loads
            serious = [finding for finding in findings if finding.severity != Severity.NOTE]
            yield from (replace(finding, severity=Severity.WARNING, remedies=()) for finding in serious)


def _check_other_systems(context: WheelContext) -> Iterator[Finding]:
    """Report a wheel that is installed on Linux, and has binaries for Windows or macOS and none for Linux."""
    wheel = context.wheel
    if context.target.windows or wheel.binaries:
        return
    for member in wheel.listing.files:
        if member in wheel.texts:  # a link or a line of text, which another rule reports
            continue
        if member.lower().endswith((".pyd", ".dll")):
            system = "Windows"
            true_tag = "win_amd64"
        elif member.endswith((".dylib", "-darwin.so")):
            system = "macOS"
            true_tag = "for macOS"
        elif member.endswith(".so") and _import_needs(member, wheel):
            system = "another system"
            true_tag = "for that system"
        else:
            continue
        message = f"It is a binary for {system}, and the tag {wheel.listing.platforms[0]} allows Linux."
        severity = Severity.ERROR if _import_needs(member, wheel) else Severity.WARNING
        yield RULE.make_finding(severity, message, fix=f"tag the wheel {true_tag}", binary=member)


def _import_needs(member: str, wheel: WheelFacts) -> bool:
    """Return whether importing the wheel is sure to open this file, or to import it."""
    filename = member.rpartition("/")[2]
    modules = tuple(find_extension_modules([member]))  # its name as a module, if it can have one
    # `script` is an outline of the wheel's Python code, and a step is one action in it. These are the steps that surely
    # run when users import the wheel's packages. An OPEN step loads a library by its path.
    for step in wheel.script.list_needed_steps(wheel.script.public_roots):
        if step.kind == StepKind.OPEN and filename in step.names:
            return True
        if step.kind == StepKind.IMPORT and step.names == modules:
            return True
    return False


def _retag_truthfully(wheel: WheelFacts) -> tuple[Retag, ...]:
    """Return the edit that gives a wheel its true Linux tag, or no edit unless all binaries share one architecture."""
    machines = {binary.machine for binary in wheel.binaries.values()} - {"unknown"}
    if machines not in ({"x86_64"}, {"aarch64"}):
        return ()
    return (Retag(tagging.true_tag(wheel.binaries.values(), machines.pop())),)


def _find_tag_of_other_machine(binary: Binary, platform_tags: list[str]) -> str | None:
    if binary.machine == "unknown":
        return None
    if binary.format == BinaryFormat.PE:
        # Windows runs a 32-bit program, though no 64-bit process can load a 32-bit DLL.
        is_32_bit_program = binary.executable and binary.machine == "i686"
        # `defects` lists the ways in which the file is damaged.
        if is_32_bit_program or binary.defects:
            return None
    return next((tag for tag in platform_tags if machine_of(tag) != binary.machine), None)


def _report_other_machine(member: str, wheel: WheelFacts, tag: str, retag: tuple[Retag, ...]) -> Finding:
    binary = wheel.binaries[member]
    message = f"It is built for {binary.machine}, and the tag {tag} allows other CPUs."
    if retag and tag == "any" and binary.format == BinaryFormat.ELF:
        return RULE.make_finding(Severity.ERROR, message, fix=PATCH_ADVICE, binary=member, auto_fixes=retag)
    if binary.format == BinaryFormat.ELF and _may_be_passed_over(member, wheel, tag):
        return RULE.make_finding(Severity.WARNING, message, "leave it out if it is never used", binary=member)
    fix = "build for the tag's CPU, or correct the tag"
    return RULE.make_finding(Severity.ERROR, message, fix, binary=member)


def _may_be_passed_over(member: str, wheel: WheelFacts, tag: str) -> bool:
    """Return whether the wheel has binaries for the tag's CPU too, and may do without this one for another CPU."""
    machine = wheel.binaries[member].machine
    others = {path: binary for path, binary in wheel.binaries.items() if binary.machine not in (machine, "unknown")}
    fitting = [path for path, binary in others.items() if tag == "any" or binary.machine == machine_of(tag)]
    if not fitting:
        return False
    name = _name_without_suffixes(member)
    if name in map(_name_without_suffixes, fitting):
        return True
    is_extension_module = wheel.binaries[member].defines(f"PyInit_{name}")
    return not (is_extension_module and _import_needs(member, wheel))


def _name_without_suffixes(member: str) -> str:
    return member.rpartition("/")[2].partition(".")[0]


def _check_system_versions(
    member: str, binary: Binary, oldest_glibc: tuple[int, ...], retag: tuple[Retag, ...]
) -> Finding | None:
    """Report the newest symbol version that a binary needs, and that a system with `oldest_glibc` lacks."""
    too_new = [(glibc, version) for glibc, version in tagging.system_versions(binary) if glibc > oldest_glibc]
    if not too_new:
        return None
    of_glibc_itself = [(glibc, version) for glibc, version in too_new if version.startswith("GLIBC_")]
    _, version = max(of_glibc_itself or too_new)
    message = (
        f"The tag allows systems with glibc {oldest_glibc[0]}.{oldest_glibc[1]}, where it does not load:"
        f" {version} is not found."
    )
    if of_glibc_itself:
        fix = f"build on an older system, or run {PATCH_ADVICE} to correct the tag"
        return RULE.make_finding(Severity.ERROR, message, fix, binary=member, auto_fixes=retag)
    # A newer C++ runtime is only a risk: conda and developer toolsets bring their own.
    fix = "link with -static-libstdc++ -Wl,--exclude-libs,libstdc++.a, or raise the tag"
    return RULE.make_finding(Severity.WARNING, message, fix, binary=member)


def _check_under_plain_linux_tag(member: str, wheel: WheelFacts, retag: tuple[Retag, ...]) -> Finding | None:
    """Report a binary that needs a new system, in a wheel whose tag, such as `linux_x86_64`, installs on any."""
    if not all(tag.startswith("linux_") for tag in wheel.listing.platforms):
        return None
    has_own_runtime = any(other.endswith("/libstdc++.so.6") for other in wheel.binaries)
    needs = list(tagging.system_versions(wheel.binaries[member]))  # pairs of a glibc release and a symbol version
    of_glibc = [need for need in needs if need[1].startswith("GLIBC_") and need[0] > _GLIBC_OF_DEBIAN_12]
    of_cxx = [need for need in needs if need[1].startswith(("GLIBCXX_", "CXXABI_")) and not has_own_runtime]
    glibc, version = max((*of_glibc, *of_cxx), default=((), ""))
    if glibc <= _GLIBC_OF_RHEL_8:
        return None
    fix = "build in a manylinux image, or link with -static-libstdc++ -Wl,--exclude-libs,libstdc++.a"
    if of_glibc:
        fix = "build in a manylinux image"
    symptom = f"where it does not load: {version} is not found."
    if glibc <= _GLIBC_OF_RHEL_9:
        return RULE.make_finding(Severity.NOTE, f"The tag allows RHEL 8, {symptom}", fix, binary=member)
    message = f"The tag allows any Linux, such as RHEL 9, {symptom}"
    fix += f"; {PATCH_ADVICE} sets the tag that keeps it off such systems"
    return RULE.make_finding(Severity.WARNING, message, fix, binary=member, auto_fixes=retag)


def _check_python_dlls(wheel: WheelFacts) -> Iterator[Finding]:
    """Report each Windows binary that links the DLL of one Python version, when the tag admits others."""
    abis = {tag.abi for tag in parse_name(wheel.listing.filename).tags}
    if "none" in abis:  # such a tag promises no ABI to compare with
        return
    for member, binary in wheel.binaries.items():
        for dll in binary.needs:
            match = _DLL_OF_ONE_PYTHON.fullmatch(dll)
            if match and abis != {f"cp{match['version'].lower()}"}:
                message = f"It needs {dll}, and the tag {'.'.join(sorted(abis))} allows other Pythons."
                fix = "link python3.lib for the stable ABI, or correct the tag"
                yield RULE.make_finding(Severity.ERROR, message, fix, binary=member, library=dll)


def _check_abi3_module_names(wheel: WheelFacts) -> Iterator[Finding]:
    """Report each extension module of an abi3 wheel whose file name some Python of the tag does not look for."""
    oldest_minor = python_symbols.oldest_abi3_minor(wheel.listing.filename)
    if oldest_minor is None:
        return
    always_imported = _find_always_imported_modules(wheel.script)
    builds_by_stem = Counter(match["stem"] for match in map(_TAGGED_MODULE_FILE.fullmatch, wheel.binaries) if match)
    for module, member in wheel.script.extensions.items():
        match = _TAGGED_MODULE_FILE.fullmatch(member)
        if match is None:
            continue
        if match["tag"].startswith("abi3") and oldest_minor >= _FIRST_MINOR_WITH_MORE_ABI3_SUFFIXES:
            continue
        if any(match["stem"] + suffix in wheel.listing.files for suffix in _SUFFIXES_OF_EVERY_PYTHON):
            continue
        breaks_import = module in always_imported and builds_by_stem[match["stem"]] == 1
        severity = Severity.ERROR if breaks_import else Severity.WARNING
        right_suffix = ".abi3.so" if member.endswith(".so") else ".pyd"
        message = f"The tag allows Python 3.{oldest_minor} and later, and not all of them look for this file name."
        fix = f"end its name in {right_suffix} alone, or correct the tag"
        if _is_for_one_python(wheel.binaries.get(member)):
            message += " Renaming it would not help: it does not keep to the stable ABI."
            fix = "drop abi3 and tag the wheel for the Python that built it, or compile with Py_LIMITED_API"
        yield RULE.make_finding(severity, message, fix, binary=member)


def _check_modules_of_one_python(context: WheelContext) -> Iterator[Finding]:
    """Report each extension module that has no build for some Python of a tag such as `py3-none` or `cp312`."""
    wheel = context.wheel
    if python_symbols.oldest_abi3_minor(wheel.listing.filename) is not None:
        return
    imported = {*wheel.script.roots, *(step.names[0] for step in wheel.script.steps if step.kind == StepKind.IMPORT)}
    for module, member in wheel.script.extensions.items():
        match = _TAGGED_MODULE_FILE.fullmatch(member)
        if match is None or module not in imported:  # any Python can open a library by its path
            continue
        if any(match["stem"] + suffix in wheel.listing.files for suffix in _SUFFIXES_OF_EVERY_PYTHON):
            continue
        builds = [other for other in wheel.listing.libraries if other.startswith(f"{match['stem']}.")]
        built_for = {int(minor) for build in builds for minor in _MINOR_IN_MODULE_FILE.findall(build)}
        admitted = python_symbols.list_admitted_minors(wheel.listing)
        unserved = [f"3.{minor}" for minor in admitted if minor not in built_for]
        if built_for and unserved:
            message = f"The tag allows Python {', '.join(unserved)}, for which the wheel has no build of this module."
            breaks_import = context.target.python in unserved and _import_needs(member, wheel)
            severity = Severity.ERROR if breaks_import else Severity.WARNING
            yield RULE.make_finding(severity, message, "tag the wheel for the Python that built it", binary=member)


def _is_for_one_python(binary: Binary | None) -> bool:
    if binary is None:
        return False
    return bool(python_symbols.list_unstable_imports(binary)) or any(map(_DLL_OF_ONE_PYTHON.fullmatch, binary.needs))


def _find_always_imported_modules(script: Script) -> set[str]:
    """Return the top-level modules, and the modules that the wheel's code imports unconditionally outside `try`."""
    modules = set(script.roots)
    for steps in script.modules.values():
        modules.update(step.names[0] for step in steps if step.kind == StepKind.IMPORT and step.certain)
    return modules


RULE = Rule(
    name="wrong-platform-tag",
    summary="The tag allows a system, a CPU or a Python on which a binary does not load.",
    explanation="""
        The wheel's tag lets pip install it where a binary cannot load: on another CPU, an older Linux or another
        Python. The import then fails, for example with "GLIBC_2.34 not found". A tag older than glibc 2.17 counts as
        2.17, since CUDA 11 and later run on nothing older.
    """,
    severity="""
        It depends on what the tag gets wrong.

        | the wheel has | severity |
        |---|---|
        | A binary for another CPU, or for a newer glibc than the tag states | error |
        | Linux binaries for several CPUs, unless the import needs a module that is only for another CPU | warning |
        | A binary that needs a newer C++ runtime than the tag states | warning |
        | A tag with no glibc version, such as `linux_x86_64`, and a binary that needs a newer C++ runtime than RHEL 9's or a newer glibc than Debian 12's | warning |
        | Such a tag, and a binary that needs a newer C++ runtime than RHEL 8's | note |
        | A binary for Windows or macOS that the import needs, and no Linux binary, with a tag that Linux installs | error |
        | Any other binary for those systems in such a wheel | warning |
        | A link to one Python's DLL, such as `python311.dll`, with `abi3` or another Python's tag | error |
        | A tag such as `py3-none`, and a module that is named for only some of its Pythons | error if the import needs the module and the Python being checked lacks it, else warning |
        | `abi3`, and a module whose name some of its Pythons do not look for: `.cpython-312-x86_64-linux-gnu.so`, or before `cp315` the `.abi3t.so` that CMake picks with Python 3.15 | error if the import needs the module and the wheel has no other build of it, else warning |
    """,  # noqa: E501 (a row of a table cannot be broken)
    fix="""
        Build on an older system or with `--manylinux`, or let `cuwheel patch` raise the tag to the glibc that the wheel
        needs. Rename a module that keeps to the stable ABI, and otherwise drop `abi3` from the tag.
    """,
    check_wheel=check_wheel,
)
