"""The rule `cpu-too-new`: a binary needs instructions that many x86-64 CPUs lack, as after `-march=native`.

x86-64 has levels: v3 adds AVX2, and v4 adds AVX-512. A linker may note the level in the file. Without that note, only
AVX-512 in a file that never asks the CPU for its features is recognised.

The "baseline" is a simulated import with the newest dependencies, and its `site` holds the installed binaries. Those in
`site.own` are the wheel's, and a `member` is a path in the wheel.

A binary is "optional" if the package can be imported and used without it.

The "plain install" is the wheel and its dependencies, with only the extras that the user named.
"""

import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary
from cuwheel.catalog import libraries
from cuwheel.results import Finding, Severity

FIX = "compile with -march=x86-64-v2 and not -march=native, or choose the faster code at run time"
_FEATURE_OF_LEVEL = {3: "AVX2", 4: "AVX-512"}  # every machine with a supported GPU has level 2
# A build with such a word in its path is one of several, of which the package picks one.
_CPU_IN_PATH = re.compile(
    r"avx|amx|x86[-_]64[-_]v\d|haswell|skylake|skx|(cascade|cooper|ice|alder|cannon)lake|sapphire|_spr\b|zen\d|znver",
    re.IGNORECASE,
)
_ASKS_FOR_CPU_FEATURES = re.compile(
    r"cpu_?(info|id|flag|model|capabilit|feature|supports|has)|avx|DispatchStub", re.IGNORECASE
)


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each such binary of the wheel, unless its name says that it is a build for certain CPUs."""
    # Its `severity` is an error if the wheel is useless without a file, and otherwise a warning.
    importance = BinaryImportance(context.baseline)
    for file in context.baseline.site.own:
        binary = file.binary
        if _CPU_IN_PATH.search(file.member):
            continue
        if feature := _FEATURE_OF_LEVEL.get(binary.x86_level):
            message = (
                f"On a CPU without {feature}, it does not load or dies of SIGILL: it is built for"
                f" x86-64-v{binary.x86_level}."
            )
            yield RULE.make_finding(importance.severity(file), message, FIX, binary=file.member)
        elif binary.unguarded_avx512 and not _asks_another_library(binary):
            message = "On a CPU without AVX-512, it may die of SIGILL: it uses that without checking the CPU."
            # A library that auditwheel copied in is another project's, whose caller is likely to choose.
            is_built_here = importance.is_in_python_process(file) and not libraries.is_renamed(file.name)
            severity = Severity.WARNING if is_built_here else Severity.NOTE
            yield RULE.make_finding(severity, message, FIX, binary=file.member)


def _asks_another_library(binary: Binary) -> bool:
    """Return whether a binary imports a symbol whose name suggests that it tells the CPU's features."""
    # The imports come in groups, whose `text` has one name a line.
    return any(_ASKS_FOR_CPU_FEATURES.search(group.text) for group in binary.imports)


RULE = Rule(
    name="cpu-too-new",
    summary="A binary needs instructions that many CPUs lack.",
    explanation="""
        On a CPU without AVX2 or AVX-512, the binary does not load or dies with SIGILL. The usual cause is
        `-march=native`. A file with `avx512`, `haswell` or the like in its path is taken to be one of several builds,
        and is not reported. Nor is a DLL, or AVX2 that the file's ELF note does not declare.
    """,
    severity="""
        An error if the ELF note declares those instructions, or a warning in an [optional binary](#optional-binaries).
        It is also a warning if the log of `build` shows `-march=native`, or if a binary with up to 8 MB of code uses
        AVX-512 and never checks the CPU's features. That last case is a note in a library that auditwheel copied in, or
        that Python is not seen to load.
    """,
    fix="Compile with `-march=x86-64-v2`, or choose the faster code at run time.",
    check_plain_install=check_plain_install,
)
