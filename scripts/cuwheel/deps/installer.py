"""Install packages with uv, and make sure that the environment then holds what the indexes offer now.

uv hard-links each file from its cache and never checks it. A file that was damaged there, or a wheel that has since
been replaced on an index with no hashes, would make a good wheel fail or a broken one pass. Such a package is removed
from uv's cache and installed anew.

RECORD is the file in which a wheel states the hash of each of its files. A `WheelListing` is a wheel's file names, with
their checksums, and its requirements. A `UvAudit` guards uv's choice of versions against requests that failed.
`UvOverrides` are the URLs and requirements that the audit then hands to uv. A `WheelStore` gives uv and the indexes,
and a copy is "unsound" if its files are not those of the wheel.
An `Installation` is the packages in the destination, and its `releases` has each of them by name.

A MachineError says that the network, the disk or uv failed. ServerError is the kind for a server that is down.
"""

import contextlib
import logging
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cuwheel.deps.installation import Installation
from cuwheel.deps.installed_files import find_damaged_packages
from cuwheel.deps.store import WheelStore
from cuwheel.deps.uv_audit import UvAudit, solution_matches_requirements
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.http import ServerError
from cuwheel.remote.uv import NO_SOLUTION, UnresolvableError, UvOutcome, UvOverrides
from cuwheel.util.build_output import first_error

log = logging.getLogger(__name__)
_INSTALLED = re.compile(r"^ [+~] (?P<package>[\w.-]+)", re.MULTILINE)  # uv's line for a package that it has installed
# uv's error for a package whose copy in the cache cannot be used.
_UNUSABLE_COPY = re.compile(r"Failed to (install: |read `)(?P<package>[\w.]+(-[a-zA-Z][\w.]*)*)")
_FAILED_REQUEST = re.compile(r"Failed to (fetch|unzip|download `|read `--find-links`)|Request failed|HTTP status")
# uv's error for an sdist whose build backend failed.
_FAILED_BUILD = re.compile(r"Failed to build `(?P<requirement>[^`]+)`.*The build backend returned", re.DOTALL)
_FAILURE = "the environment to test in could not be installed"
_QUOTED_OUTPUT = " " * 6  # uv indents each line that a backend printed by at least this much
_ERROR_LINES = 8


@dataclass
class Installer:
    """One call for packages to be installed, with all its attempts."""

    store: WheelStore
    destination: Sequence[str]  # uv's flags that name the Python, and any --target
    read_installation: Callable[[], Installation]  # returns what the destination holds now
    requirements: Sequence[str]
    flags: Sequence[str]
    constraints: Sequence[str]
    _installed: list[str] = field(default_factory=list)  # by the last attempt
    _installation: Installation | None = None  # what the destination held after the last attempt that succeeded
    _fetched_anew: set[str] = field(default_factory=set)

    def install(self) -> Installation:
        """Install the requirements, and return what the destination then holds.

        Raise ServerError if a server fails, and otherwise another MachineError.
        """
        audit = UvAudit(self.store, takes_lowest=any(flag.startswith("--resolution=lowest") for flag in self.flags))
        outcome = audit.run(lambda corrections: self._attempt(corrections, audit))
        if outcome.code == 0:
            assert self._installation is not None
            return self._installation
        lines = outcome.log.message.strip().splitlines()
        if outcome.is_unresolvable:
            first = next(number for number, line in enumerate(lines) if NO_SOLUTION in line)
            raise UnresolvableError("\n".join([f"{_FAILURE}:", *lines[first : first + _ERROR_LINES]]))
        if failed_build := _FAILED_BUILD.search(outcome.log.message):
            raise MachineError(_describe_failed_build(failed_build["requirement"], outcome.log.message))
        error_class = ServerError if _FAILED_REQUEST.search(outcome.log.message) else MachineError
        raise error_class("\n".join([f"{_FAILURE}:", *lines[-_ERROR_LINES:]]))

    def _attempt(self, corrections: UvOverrides, audit: UvAudit) -> UvOutcome:
        """Run uv until no package comes from an unsound copy in its cache."""
        files = {"--constraints": "\n".join(self.constraints)}
        while True:
            if self._installed:  # uv would keep them, as they meet the requirements
                self.store.uv.run("pip", "uninstall", *self.destination, *self._installed)
            arguments = (*self.destination, *self.flags, *self.requirements)
            outcome = self.store.uv.install(*arguments, files=files, corrections=corrections)
            self._installed = [canonicalize_name(name) for name in _INSTALLED.findall(outcome.log.message)]
            if outcome.code:
                unsound = _find_unusable(outcome) - self._fetched_anew
                if unsound:  # uv may have installed some packages before it failed, and they must be compared too
                    self.flags = (*self.flags, *(f"--reinstall-package={package}" for package in outcome.log.tried))
            else:
                installation = self.read_installation()
                self._installation = installation
                # `tried` has the file names that uv considered for each package. The last is the one that it took.
                wheels = {package: outcome.log.tried.get(package, [""])[-1] for package in self._installed}
                unsound = find_damaged_packages(installation, wheels, self._fetched_anew)
                if not unsound:
                    self._check_requirements(installation, audit)
            if not unsound:
                return outcome
            log.warning(
                "uv's cache has a damaged or outdated copy of %s, so it is fetched again", ", ".join(sorted(unsound))
            )
            cleaned = self.store.uv.run("cache", "clean", *sorted(unsound))
            if cleaned.code and "--no-cache" not in self.flags:  # another job's uv has kept it locked
                self.flags = (*self.flags, "--no-cache")
            self._fetched_anew |= unsound

    def _check_requirements(self, installation: Installation, audit: UvAudit) -> None:
        """Have the audit try again if uv went by other requirements than those of the wheels that it installed."""
        if "--no-deps" in self.flags or not self.store.asks_servers:
            return
        with contextlib.suppress(InputError, InvalidRequirement):
            wanted = installation.target.active_requirements(map(Requirement, self.requirements))
            # A wheel that is named by its URL may be installed already, and its requirements still count.
            names = {*self._installed, *(canonicalize_name(named.name) for named in wanted if named.url)}
            listings = {name: installation.listing(name) for name in names if name in installation.releases}
            there_before = installation.releases.keys() - listings.keys()
            # Ask whether the wheels' own requirements lead to the packages that uv installed.
            if not solution_matches_requirements(wanted, listings, installation.target, there_before):
                audit.state(listings.values())  # the next attempt is told these wheels' true requirements


def _describe_failed_build(requirement: str, message: str) -> str:
    """Return the error for a dependency that has only an sdist, from uv's `message` about its failed build."""
    backend_output = textwrap.dedent(
        "\n".join(line for line in message.splitlines() if line.startswith(_QUOTED_OUTPUT))
    )
    lines = [
        f"{_FAILURE}:",
        f"{requirement} has no wheel for this Python, and did not build with this machine's tools.",
    ]
    lines += [f"  {line}" for line in first_error(backend_output)]
    lines.append(f"fix: build its wheel, as with `cuwheel ship {requirement} -o deps`, and give --find-links deps")
    return "\n".join(lines)


def _find_unusable(outcome: UvOutcome) -> set[str]:
    """Return the packages that uv failed to install from its cache."""
    return {canonicalize_name(found["package"]) for found in _UNUSABLE_COPY.finditer(outcome.log.message)}
