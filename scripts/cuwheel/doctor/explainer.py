"""Explain the model's faults to a package's user, each with the command that cures it."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from cuwheel.analysis import as_installed, messages
from cuwheel.analysis.rules.linking import nvidia_requirement
from cuwheel.catalog import libraries, platforms, releases, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.deps.resolver import unmarked
from cuwheel.doctor import windows
from cuwheel.host.loading import Loading, Package
from cuwheel.loader.process import DAMAGED, LIBRARY_PATH, NOT_FOUND
from cuwheel.loader.simulation import NO_SUBLIBRARY, LoadFailure, LoadSimulation
from cuwheel.loader.site import File
from cuwheel.loader.wrappers import NOT_INSTALLED
from cuwheel.results import Finding, Runner, Severity


@dataclass
class Cures:
    package: Package
    loading: Loading
    trial: LoadSimulation
    runner: Runner

    def findings(self) -> Iterator[Finding]:
        """Of faults that the real import did not meet, only those that show at a first call are kept."""
        failure = self.loading.failure
        outcomes = as_installed.import_faults(self.trial) if not self.loading.imported else []
        later = (one for one in self.trial.outcomes if one.required and one.fault.kind != NOT_INSTALLED)
        outcomes = outcomes or [one for one in later if failure or one.attempt.first_call]
        explained = {finding.fix: finding for finding in map(self._explain, reversed(outcomes))}
        yield from reversed(explained.values())
        if failure and not explained:
            yield Finding(
                "import-failed", Severity.ERROR, None, None, messages.sentence(failure).strip(), self._last_resort()
            )
        optional = {member: why for member, why in self.loading.not_loaded.items() if wrapping.DRIVER not in why}
        for member, why in optional.items() if not failure else ():  # the runner's line tells of an absent driver
            message = f"This optional part does not load: {why}"
            yield Finding("missing-library", Severity.NOTE, member, None, message, "nothing, unless you use that part")
        for one in self.package.from_outside(self.loading.mapped) if not failure else ():
            message = f"{one.message.partition(' A machine')[0]} That works here."
            yield Finding(
                one.rule, Severity.NOTE, None, one.library, message, "nothing, while that CUDA stays as it is"
            )

    def _pip(self, *arguments: str) -> str:
        join = windows.command if self.trial.machine.windows else shlex.join
        return join([self.package.sandbox.python, "-m", "pip", "install", *arguments])

    def _reinstall(self, name: str) -> str:
        return self._pip(
            "--force-reinstall", "--no-deps", f"{name}=={self.package.installation.releases[name].version}"
        )

    def _unmet(self, name: str = "") -> list[str]:
        """The requirements that are not met, on one package or on any."""
        unmet = self.package.installation.unmet(self.package.name, self.package.extras)
        return list(dict.fromkeys(unmarked(one) for _, one in unmet if name in ("", canonicalize_name(one.name))))

    def _last_resort(self) -> str:
        facts = self.package.facts
        majors = {int(major) for wrapped in facts.wrapped for major in wrapped.majors}
        usable = [major for major in majors if not self.runner.cuda or major <= numbers(self.runner.cuda)[0]]
        if unmet := self._unmet():
            return self._pip(*unmet)
        if self.loading.absent and majors:
            extra = wrapping.extra(max(usable or majors))
            return (
                self._pip(f"{self.package.name}[{extra}]=={facts.listing.version}")
                if usable
                else "upgrade the NVIDIA driver"
            )
        return f"report this to the makers of {self.package.name}; the loader's rules do not explain it"

    def _explain(self, outcome: LoadFailure) -> Finding:
        fault, site = outcome.fault, self.trial.site
        kinds = {NOT_FOUND: self._absent, NO_SUBLIBRARY: self._absent, DAMAGED: self._damaged}
        rule, cause, fix = kinds.get(fault.kind, self._lacking)(outcome)
        message = f"{messages.sentence(messages.failure(outcome))}. {cause}"
        return Finding(
            rule,
            Severity.ERROR,
            messages.blamed(outcome, site),
            fault.library or None,
            message,
            fix,
            messages.fault_chain(fault, site),
        )

    def _installed_copy(self, name: str) -> File | None:
        return next(iter(self.trial.site.named(os.path.basename(name))), None)

    def _absent(self, outcome: LoadFailure) -> tuple[str, str, str]:
        name, installation = outcome.fault.library, self.package.installation
        if libraries.is_driver(name):
            return (
                "driver-link",
                "That is the NVIDIA driver's.",
                "install the NVIDIA driver; in a container, pass --gpus all",
            )
        if platforms.is_redistributable(name):
            return "missing-library", "That is a part of the Visual C++ runtime.", windows.REDISTRIBUTABLE
        if copy := self._installed_copy(name):
            load = outcome.fault.legacy or outcome.fault.kind == NO_SUBLIBRARY
            fix = windows.reach(copy, load) if self.trial.machine.windows else _in_front(copy)
            return "unreachable-library", f"{copy.package} has it, but nothing leads the loader there.", fix
        owners = {os.path.normcase(os.path.basename(path)): one for path, one in installation.owners.items()}
        if owner := owners.get(os.path.normcase(name)):
            return "missing-library", f"{owner} installed it, and it has been removed since.", self._reinstall(owner)
        needed = nvidia_requirement(outcome, self.trial.site)
        if unmet := self._unmet(needed.package) or self._unmet() if needed else self._unmet():
            return "missing-library", "A package that is required is absent, or of another version.", self._pip(*unmet)
        if needed:
            bounds = ",".join(
                filter(None, (needed.lowest and f">={needed.lowest}", needed.below and f"<{needed.below}"))
            )
            return "missing-library", "No installed package has it.", self._pip(needed.package + bounds)
        source = "program that has" if self.trial.machine.windows else "system's package for"
        return "missing-library", "No installed package has it.", f"install the {source} {name}"

    def _damaged(self, outcome: LoadFailure) -> tuple[str, str, str]:
        assert outcome.fault.importer is not None
        file = outcome.fault.importer.file
        if file.package:
            return "corrupt-binary", f"{file.package} installed it.", self._reinstall(file.package)
        return "corrupt-binary", "No package installed it.", f"remove or replace {file.path}"

    def _lacking(self, outcome: LoadFailure) -> tuple[str, str, str]:
        fault, installation = outcome.fault, self.package.installation
        if fault.provider is None:
            return "missing-symbol", "No loaded library defines it.", self._last_resort()
        file, how = fault.provider.file, fault.provider.found.how
        if platforms.is_redistributable(file.name) and not file.package:
            return "missing-symbol", f"{file.path} is of an older Visual C++ runtime.", windows.REDISTRIBUTABLE
        copy = self._installed_copy(fault.library or file.name)
        if copy and not file.package:
            cause = (
                f"{file.path}, found through {how}, is too old and hides the one of"
                f" {installation.releases[copy.package]}."
            )
            return "shadowable-library", cause, self._unhide(copy, file, how)
        holder = str(installation.releases[file.package]) if file.package else file.path
        if unmet := self._unmet(file.package) if file.package else []:
            return "loose-bound", f"{holder} is installed, and is not the version that is required.", self._pip(*unmet)
        if needed := nvidia_requirement(outcome, self.trial.site):
            package = file.package if libraries.component_of(file.package) else needed.package
            bounds = ",".join(filter(None, (self._floor(package, outcome), needed.below and f"<{needed.below}")))
            cure = self._pip("--upgrade", package + bounds)
            return (
                "loose-bound",
                f"{holder} is too old.",
                cure if file.package else f"{cure}, and take {file.folder} off the search path",
            )
        fix = self._pip("--upgrade", *filter(None, (file.package, self.package.name)))
        return "missing-symbol", f"{holder} is not the version that it was built against.", fix

    def _unhide(self, copy: File, hiding: File, how: str) -> str:
        if self.trial.machine.windows:
            return windows.reach(copy, load=True)
        if hiding.name in os.environ.get("LD_PRELOAD", ""):
            return "unset LD_PRELOAD"
        if how != LIBRARY_PATH or not self._is_reached_without(hiding):
            return _in_front(copy)
        folders = os.environ.get(LIBRARY_PATH, "").split(":")
        rest = [one for one in folders if one and os.path.realpath(one) != hiding.folder]
        return f"export {LIBRARY_PATH}={shlex.quote(':'.join(rest))}" if rest else f"unset {LIBRARY_PATH}"

    def _floor(self, package: str, outcome: LoadFailure) -> str:
        """The release that the importer itself came with."""
        importer = outcome.fault.importer.file.package if outcome.fault.importer else ""
        version = self.package.installation.releases[importer].version if importer else ""
        first = (
            releases.first_version(package, release) if (release := releases.release_of(importer, str(version))) else ""
        )
        return f">={first}" if first else ""

    def _is_reached_without(self, hiding: File) -> bool:
        """Whether taking its folder off the path is enough, by the model."""
        kept = (one for one in os.environ.get(LIBRARY_PATH, "").split(":") if os.path.realpath(one) != hiding.folder)
        package, driver = self.package, self.trial.machine.driver
        trial = as_installed.predict(
            package.installation,
            package.name,
            package.extras,
            {LIBRARY_PATH: ":".join(kept)},
            driver,
            package.options.hints,
        )
        return not as_installed.import_faults(trial) and not any(
            os.path.exists(f"{hiding.folder}/{one}") for one in libraries.driver_libraries()
        )


def _in_front(copy: File) -> str:
    return f"export {LIBRARY_PATH}={shlex.quote(copy.folder)}${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}"
