"""The rule `too-large`: a wheel exceeds `max-wheel-size`, or is near the limit of a place where it may be published.

It needs the wheel's file and where that came from, so `cuwheel check` calls it after the other rules. A label is the
local part of a version, such as `+cu128`. PyPI takes no wheel that has one.
"""

from collections.abc import Iterator

from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity, WheelSize
from cuwheel.util.sizes import format_size, parse_size

PYPI_LIMIT = 100 << 20  # for a project that has not asked for more
GITHUB_LIMIT = 2 << 30  # for a file of a release
_SHARE_OF_LIMIT_TO_WARN_AT = 0.9
# Nobody exceeds PyPI's limit this many times over by accident. Such a project has a higher one, or publishes elsewhere.
_FAR_OVER = 2


def judge_size(size: WheelSize, max_wheel_size: str, fits_its_index: bool, has_label: bool) -> Iterator[Finding]:
    """Report a wheel that is over the user's own limit, or that is still to be published and may be refused.

    With `fits_its_index`, an index is known to take a wheel of this size from this project.
    Any `max_wheel_size`, even `none`, stands in the place of PyPI's limit.
    """
    own_limit = parse_size(max_wheel_size, "--max-wheel-size") if max_wheel_size else None
    if own_limit is not None and size.bytes > own_limit:
        excess = format_size(size.bytes - own_limit)
        yield _report(size, Severity.ERROR, f"which is {excess} over max-wheel-size ({max_wheel_size})")
    elif fits_its_index:
        return
    elif size.bytes >= GITHUB_LIMIT * _SHARE_OF_LIMIT_TO_WARN_AT:
        yield _report(size, Severity.WARNING, "and a GitHub release refuses a file of 2 GiB (2.1 GB) or more")
    elif size.bytes >= PYPI_LIMIT * _SHARE_OF_LIMIT_TO_WARN_AT and not max_wheel_size and not has_label:
        severity = Severity.NOTE if size.bytes > PYPI_LIMIT * _FAR_OVER else Severity.WARNING
        problem = "and PyPI refuses a file over 100 MiB (104.9 MB) unless the project has a higher limit"
        yield _report(size, severity, problem, other_fix="; if it has a higher limit, set max-wheel-size to that")


def _report(size: WheelSize, severity: Severity, problem: str, other_fix: str = "") -> Finding:
    message = f"The wheel takes {format_size(size.bytes)}, {problem}."
    if size.binaries:
        largest = size.binaries[0]
        message += f" Its largest binary is {largest.path}, with {format_size(largest.bytes)}."
    fix = "make it smaller"
    # `architectures` has the bytes of GPU code for each, so it is empty for a wheel without such code.
    if size.architectures:
        fix = "build for fewer architectures, or run cuwheel slim"
    return RULE.make_finding(severity, message, fix + other_fix)


RULE = Rule(
    name="too-large",
    summary="The wheel is over max-wheel-size, or near PyPI's or GitHub's limit.",
    explanation="The wheel is larger than you allow, or PyPI or a GitHub release may refuse the upload.",
    severity="""
        An error above `max-wheel-size`. Otherwise it is a warning from 90% of PyPI's or GitHub's limit,
        [where that limit applies](slim.md#where-the-bytes-go).
    """,
    fix="""
        Build for fewer architectures, or [shrink the wheel](guides/shrink.md). If PyPI has raised your limit, set
        `max-wheel-size` to it.
    """,
)
