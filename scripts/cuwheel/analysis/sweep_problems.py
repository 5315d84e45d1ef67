"""Extract what a sweep records from the report of a build, a check or a smoke test (a real install and run).

A sweep is a scheduled check of wheels against the newest releases of their dependencies. It must tell a problem in the
wheel from an "outage": a failure of the network or the CI runner, which says nothing about the wheel.
"""

from cuwheel.config import FailOn
from cuwheel.errors import MachineError
from cuwheel.remote.uv import NO_SOLUTION
from cuwheel.results import Finding, Result, WheelResult
from cuwheel.results.matrix import Problem

NOT_INSTALLABLE = "not-installable"  # the key of the problem that a wheel's requirements cannot be met
_WITHOUT_NETWORK = "the network was disabled"  # uv's hint when a package is only missing from its cache


def list_problems(report: Result, fail_on: str) -> tuple[Problem, ...]:
    """Return what is broken. Problems with the same key (rule, binary and library) are listed once.

    `fail_on` is --fail-on, the mildest severity of a finding (a reported fault) that makes a command fail. Errors
    always count, even if it is `never`. Warnings count if it is `warning`.
    """
    level = FailOn.WARNING if fail_on == FailOn.WARNING else FailOn.ERROR
    problems = []
    for wheel in report.wheels:
        problems += [_to_problem(finding) for finding in wheel.findings if _fails_at(level, finding)]
    for reason in _list_interruptions(report):
        if _is_wheels_fault(reason):
            problems.append(Problem(NOT_INSTALLABLE, reason))
    last_of_each_key = {problem.key: problem for problem in problems}
    return tuple(last_of_each_key.values())


def find_outage(report: Result) -> str:
    """Return the failure of the network or the runner that cut the run short, or an empty string if none did.

    The exit code of MachineError says that the network or the runner failed, and not the wheel.
    """
    if report.exit_code != MachineError.exit_code:
        return ""
    for reason in _list_interruptions(report):
        if not _is_wheels_fault(reason):
            return reason
    return ""


def read_machine_versions(report: Result) -> dict[str, str]:
    """Return the versions of the CUDA toolkit and the driver, where the report has them."""
    versions = {}
    if report.toolkit and report.toolkit.version:
        versions["CUDA toolkit"] = report.toolkit.version
    if report.runner and report.runner.driver:
        versions["driver"] = report.runner.driver
    return versions


def _is_wheels_fault(reason: str) -> bool:
    """Return whether a run was stopped by requirements that cannot be met.

    uv's word for it can be taken, since the resolver has raised another error if an index failed to answer.
    """
    return NO_SOLUTION in reason and _WITHOUT_NETWORK not in " ".join(reason.split())


def _fails_at(level: FailOn, finding: Finding) -> bool:
    """Return whether a finding is at least as severe as `level`."""
    return WheelResult("", findings=[finding]).fails(level)


def _to_problem(finding: Finding) -> Problem:
    """Return a finding as a problem. The key leaves out the message, which may change while the problem lasts."""
    key_parts = [finding.rule, finding.binary, finding.library]
    # `chain` names the binaries from the wheel's own down to the library at fault, of which each loaded the next.
    lines = [finding.message, " -> ".join(finding.chain)]
    return Problem(key=" ".join(filter(None, key_parts)), message="\n".join(filter(None, lines)))


def _list_interruptions(report: Result) -> list[str]:
    """Return the error that stopped the run, and each reason why the check of a wheel is incomplete."""
    reasons = [report.error] if report.error else []
    for wheel in report.wheels:
        reasons += wheel.incomplete or ()
    return reasons
