"""Find the rules, which are the files of `analysis/rules/`, and put them in order.

A rule looks for one kind of fault in a wheel, with functions called "checks". A new rule need not be named here: a rule
that a list below leaves out comes after the others, in alphabetical order. Importing the rules is slow, so a rule is
imported only when more than its name is needed.

An "environment" is the wheel with its dependencies. The "plain install" is the one with only the extras that the user
named.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuwheel.analysis.rule import EnvironmentCheck, FailureCheck, Rule, WheelCheck

_PACKAGE = "cuwheel.analysis.rules"

# The order of docs/rules.md and of a SARIF report. The last group holds the rules that come from running a wheel.
_LISTED_FIRST = (
    "missing-library",
    "unreachable-library",
    "missing-symbol",
    "undeclared-dependency",
    "loose-bound",
    "over-pinned",
    "shadowable-library",
    "missing-sublibrary",
    "mixed-cuda-majors",
    "split-install",
    "file-collision",
    "metadata-differs",
    "bundled-driver",
    "driver-link",
    "unsafe-rpath",
    "needless-rpath",
    "executable-stack",
    "corrupt-binary",
    "wrong-platform-tag",
    "missing-arch",
    "ptx-too-new",
    "driver-floor",
    "cpu-fallback",
    "wrong-cuda",
    "unknown-torch",
    "abi-mismatch",
    "lost-support",
)
_LISTED_LAST = (
    "import-failed",
    "global-library",
    "bad-device-code",
    "kernels-left-out",
    "library-failed",
    "check-disagrees",
    "gpu-unused",
    "test-failed",
    "wrong-wheel",
)

# The order in which each kind of check runs. Findings of equal severity are reported in this order.
_WHEEL_CHECK_ORDER = (
    "corrupt-binary",
    "executable-stack",
    "bundled-driver",
    "wrong-platform-tag",
    "unsafe-rpath",
    "mixed-cuda-majors",
    "missing-arch",
    "ptx-too-new",
    "driver-floor",
    "metadata-differs",
)
_ENVIRONMENT_CHECK_ORDER = (
    "mixed-cuda-majors",
    "executable-stack",
    "file-collision",
    "shadowable-library",
    "loose-bound",
)
_PLAIN_INSTALL_CHECK_ORDER = ("split-install", "driver-link", "missing-library", "needless-rpath", "over-pinned")


@functools.cache
def list_names() -> tuple[str, ...]:
    """Return the name of every rule, in the manual's order, without importing any."""
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    names = {module.name.replace("_", "-") for module in modules}
    return (*_sort_names(names.difference(_LISTED_LAST), _LISTED_FIRST), *_LISTED_LAST)


def load_rule(name: str) -> Rule:
    """Import a rule's file, and return its declaration."""
    module = importlib.import_module(f"{_PACKAGE}.{name.replace('-', '_')}")
    rule: Rule = module.RULE
    return rule


def load_summaries() -> dict[str, str]:
    """Return each rule's summary by its name, in the manual's order."""
    return {name: load_rule(name).summary for name in list_names()}


def load_wheel_checks() -> list[WheelCheck]:
    """Return the functions that look at a wheel alone."""
    return [rule.check_wheel for rule in _load_rules(_WHEEL_CHECK_ORDER) if rule.check_wheel]


def load_failure_checks() -> list[FailureCheck]:
    """Return the functions that look at one failed load."""
    return [rule.check_failure for rule in _load_rules(_LISTED_FIRST) if rule.check_failure]


def load_environment_checks(only_for_every_extra: bool = False) -> list[EnvironmentCheck]:
    """Return the functions that look at a wheel with its dependencies, or only those that run for every extra."""
    rules = _load_rules(_ENVIRONMENT_CHECK_ORDER)
    if only_for_every_extra:
        rules = tuple(rule for rule in rules if rule.runs_for_every_extra)
    return [rule.check_environment for rule in rules if rule.check_environment]


def load_plain_install_checks() -> list[EnvironmentCheck]:
    """Return the functions that look at a wheel with its dependencies, and are not repeated for its extras."""
    return [rule.check_plain_install for rule in _load_rules(_PLAIN_INSTALL_CHECK_ORDER) if rule.check_plain_install]


@functools.cache
def _load_rules(first_names: tuple[str, ...]) -> tuple[Rule, ...]:
    return tuple(map(load_rule, _sort_names(list_names(), first_names)))


def _sort_names(names: Iterable[str], first_names: Sequence[str]) -> list[str]:
    """Return `first_names`, and then the other names in alphabetical order."""
    return [*first_names, *sorted(set(names).difference(first_names))]
