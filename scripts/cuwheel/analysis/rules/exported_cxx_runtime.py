"""The rule `exported-cxx-runtime`: a library links libstdc++ statically, and exports it.

libstdc++ numbers the facets of its locales in variables that are STB_GNU_UNIQUE, so a process has only one of each,
even among libraries that were opened apart. Two runtimes that share them look up the wrong facets.

`context.site.own` lists the wheel's binaries, each with its path in the wheel as `member`. A binary's
`unique_locale_ids` counts those variables among its exports.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity

_LOCALE_CLASSIC = "_ZNSt6locale7classicEv"  # std::locale::classic(), which only the runtime itself defines
_MESSAGE = (
    "It exports its own copy of libstdc++. Beside a library that uses the system's, as torch does,"
    " the streams of whichever loads second fail or crash."
)
_FIX = "link with -Wl,--exclude-libs,libstdc++.a, or with the shared libstdc++"


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each such library. A program, or libstdc++ itself, may export the runtime."""
    for file in context.site.own:
        binary = file.binary
        if not binary.unique_locale_ids or binary.executable or file.name.startswith("libstdc++"):
            continue
        if binary.defines(_LOCALE_CLASSIC):
            yield RULE.make_finding(Severity.WARNING, _MESSAGE, _FIX, binary=file.member)


RULE = Rule(
    name="exported-cxx-runtime",
    summary="A library exports its static libstdc++.",
    explanation="""
        C++ streams fail or crash when the wheel is used together with a library that links the system's libstdc++, such
        as torch. The wheel's library links libstdc++ statically and exports it. The two copies then share their locale
        ids, even without `RTLD_GLOBAL`, which breaks whichever loads second.
    """,
    severity="A warning.",
    fix="Link with `-Wl,--exclude-libs,libstdc++.a`, or with the shared libstdc++.",
    check_wheel=check_wheel,
)
