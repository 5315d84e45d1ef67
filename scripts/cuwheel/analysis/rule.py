"""Define `Rule`, which each file in `analysis/rules/` declares.

A "finding" is a fault or a risk in a wheel. A rule is a kind of finding, which users can look up and silence by name.

A `WheelContext` gives a rule the wheel alone, and an `EnvironmentContext` adds its dependencies. A `LoadFailure` is a
load that fails in a simulation of the system's loader. A `SitePackagesModel` holds the installed binaries of that
simulation.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cuwheel.analysis import messages
from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.loader.simulation import LoadFailure
from cuwheel.loader.site import SitePackagesModel
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import AutoFix

WheelCheck = Callable[[WheelContext], Iterable[Finding]]
EnvironmentCheck = Callable[[EnvironmentContext], Iterable[Finding]]
FailureCheck = Callable[[EnvironmentContext, LoadFailure], Iterable[Finding]]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule's name, its section of the manual, and the functions with which `check` looks for it.

    Most rules have one such function. A rule that only other commands report has none.
    """

    name: str  # the name of its file, with hyphens for underscores
    summary: str  # one sentence, which SARIF reports show

    # Its section of docs/rules.md, as Markdown that may be indented. Run scripts/generate.py after a change.
    explanation: str  # what the wheel's user sees, and why
    severity: str  # when a finding is an error, a warning or a note
    fix: str  # what the wheel's maintainer can do

    # Looks at the wheel alone, so it runs even when the dependencies cannot be fetched.
    check_wheel: WheelCheck | None = None
    # Looks at the wheel with its dependencies, and again with each extra that changes what is loaded.
    check_environment: EnvironmentCheck | None = None
    # Runs whenever `check_environment` does, once for each load that fails with the newest dependencies.
    check_failure: FailureCheck | None = None
    # Looks at the wheel with its dependencies once, with only the extras that the user named.
    check_plain_install: EnvironmentCheck | None = None
    # Makes `check_environment` run for the extras that change nothing about loading, too.
    runs_for_every_extra: bool = False

    def make_finding(
        self,
        severity: Severity,
        message: str,
        fix: str,
        *,
        binary: str | None = None,
        library: str | None = None,
        chain: tuple[str, ...] = (),
        auto_fixes: Iterable[AutoFix] = (),
    ) -> Finding:
        """Return a finding of this rule.

        `binary` is the wheel's file that it is about, and `chain` leads from that to the `library` at fault. `fix`
        tells the maintainer what to do, and `auto_fixes` are the edits that `cuwheel patch` can make instead.
        """
        return Finding(self.name, severity, binary, library, message, fix, chain, remedies=tuple(auto_fixes))

    def report_failure(
        self,
        failure: LoadFailure,
        site: SitePackagesModel,
        message: str,
        fix: str,
        *,
        severity: Severity | None = None,
        auto_fixes: Iterable[AutoFix] = (),
    ) -> Finding:
        """Return a finding about a load that fails. By default it is an error, or a warning if the load is optional.

        The failure's `fault` is its cause. `member_to_blame` gives the wheel's file that led to it, and `fault_chain`
        names the binaries from that file down to the library at fault, of which each loaded the next.
        """
        if severity is None:
            severity = Severity.ERROR if failure.required else Severity.WARNING
        return self.make_finding(
            severity,
            messages.capitalise(message),
            fix,
            binary=messages.member_to_blame(failure, site),
            library=failure.fault.library or None,
            chain=messages.fault_chain(failure.fault, site),
            auto_fixes=auto_fixes,
        )
