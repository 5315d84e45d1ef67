"""Explain a load that fails to a package's user, with the command that fixes it.

The "importer" is the binary that needs a library, and the "provider" is the copy of that library which was loaded.

The failures come from a simulation of the system's loader on this machine's files. A `Fault` is one reason why a load
fails. A CUDA "major" is 12 for CUDA 12.4.

The `RealImport` records an actual import in a child process. The `LoadSimulation` is the model's prediction, and its
`site` holds the installed binaries. Each is a `File`, whose `package` is the distribution that installed it, or is
empty for a file from outside the environment. A `LoadedBinary` is a `File` in the simulated process, and its
`found.how` says which search path led to it. The result is a `Finding`: a reported problem, whose `rule` names its
kind.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports. Its
`listing` has its name, version, requirements and file names.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.utils import canonicalize_name

from cuwheel.analysis import as_installed, auto_fixes, messages
from cuwheel.catalog import libraries, platforms, releases, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.deps.resolver import without_marker
from cuwheel.doctor import windows_fixes
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.host.real_import import RealImport
from cuwheel.loader.records import Fault, FaultKind, FoundBy, LoadedBinary
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import File
from cuwheel.results import Finding, Runner, Severity


class _Explanation(NamedTuple):
    """Why a load fails, and what to do about it."""

    rule: str
    cause: str  # a sentence that follows the loader's complaint
    fix: str


@dataclass
class FailureExplainer:
    """Explains the failures that the model of the loader foresees for one installed package."""

    package: InstalledPackage  # the one being diagnosed; any other `package` in this file is a distribution's name
    real_import: RealImport
    simulation: LoadSimulation
    runner: Runner  # this machine's driver and GPUs
    variables: Mapping[str, str]  # this machine's environment variables

    def explain(self, failure: LoadFailure) -> Finding:
        """Return the error to report for one of the simulation's failures."""
        fault = failure.fault
        # A sublibrary is a part that one of NVIDIA's libraries opens at run time, such as an engine of cuDNN.
        if fault.kind in (FaultKind.NOT_FOUND, FaultKind.NO_SUBLIBRARY):
            explanation = self._explain_absent_library(fault)
        elif fault.kind == FaultKind.DAMAGED:
            explanation = self._explain_damaged_file(fault)
        else:
            explanation = self._explain_absent_symbol(fault)
        symptom = messages.capitalise(messages.describe_failure(failure))
        # The names of the binaries that load one another, down to the library at fault.
        load_chain = messages.fault_chain(fault, self.simulation.site)
        return Finding(
            explanation.rule,
            Severity.ERROR,
            binary=messages.member_to_blame(failure, self.simulation.site),
            library=fault.library or None,
            message=f"{symptom}. {explanation.cause}",
            fix=explanation.fix,
            chain=load_chain,
        )

    def command_to_meet_requirements(self) -> str:
        """Return the command that installs the package's unmet requirements, or an empty string if all are met."""
        if unmet := self._list_unmet_requirements():
            return self._pip_install(*unmet)
        return ""

    def suggest_general_fix(self) -> str:
        """Return what to try when no library is to blame."""
        if command := self.command_to_meet_requirements():
            return command
        facts = self.package.facts  # what was read from its files
        # A wrapper is the library that `cuwheel wrap` adds to a wheel, which forwards calls to CUDA's libraries.
        majors = {int(major) for wrapped in facts.wrapped for major in wrapped.majors}  # those that it supports
        wrapper_lacks_functions = self.real_import.unbound_function_count > 0  # CUDA functions that it did not find
        if not (wrapper_lacks_functions and majors):
            return f"report this to the makers of {self.package.name}; the loader's rules do not explain it"
        # The wheel has an extra for each of those majors, so suggest the newest extra that the driver can run.
        if self.runner.cuda:  # the newest CUDA that the driver runs
            newest_for_driver = version_tuple(self.runner.cuda)[0]
            majors = {major for major in majors if major <= newest_for_driver}
        if not majors:
            return "upgrade the NVIDIA driver"
        return self._pip_install(
            f"{self.package.name}[{wrapping.extra_for_major(max(majors))}]=={facts.listing.version}"
        )

    def _explain_absent_library(self, fault: Fault) -> _Explanation:
        name = fault.library
        if libraries.is_driver_library(name):
            fix = "install the NVIDIA driver; in a container, pass --gpus all"
            return _Explanation("driver-link", "That is the NVIDIA driver's.", fix)
        if platforms.is_redistributable(name):
            cause = "That is a part of the Visual C++ runtime."
            return _Explanation("missing-library", cause, windows_fixes.INSTALL_REDISTRIBUTABLE)
        if copy := self._find_installed_copy(name):
            cause = f"{copy.package} has it, but nothing leads the loader there."
            return _Explanation("unreachable-library", cause, self._lead_loader_to(copy, fault))
        if owner := self._find_recorded_owner(name):
            cause = f"{owner} installed it, and it has been removed since."
            return _Explanation("missing-library", cause, self._pip_reinstall(owner))
        return self._explain_absent_package(fault)

    def _explain_absent_package(self, fault: Fault) -> _Explanation:
        """Explain a library that no installed package has, or ever had."""
        # NVIDIA's package for the library, with bounds on its version, or None if the library is not one of CUDA's.
        needed = auto_fixes.require_nvidia_package(fault, self.simulation.site)
        unmet = self._list_unmet_requirements(on_package=needed.package) if needed else []
        unmet = unmet or self._list_unmet_requirements()
        if unmet:
            cause = "A package that is required is absent, or of another version."
            return _Explanation("missing-library", cause, self._pip_install(*unmet))

        if needed:
            fix = self._pip_install(_format_requirement(needed.package, needed.lowest, needed.below))
        elif self.simulation.machine.windows:
            fix = f"install the program that has {fault.library}"
        else:
            fix = f"install the system's package for {fault.library}"
        return _Explanation("missing-library", "No installed package has it.", fix)

    def _explain_damaged_file(self, fault: Fault) -> _Explanation:
        assert fault.importer is not None
        file = fault.importer.file
        if file.package:
            return _Explanation("corrupt-binary", f"{file.package} installed it.", self._pip_reinstall(file.package))
        return _Explanation("corrupt-binary", "No package installed it.", f"remove or replace {file.path}")

    def _explain_absent_symbol(self, fault: Fault) -> _Explanation:
        if fault.provider is None:
            return _Explanation("missing-symbol", "No loaded library defines it.", self.suggest_general_fix())
        provider = fault.provider.file
        if provider.package:
            return self._explain_wrong_version(fault, provider)
        if platforms.is_redistributable(provider.name):
            cause = f"{provider.path} is of an older Visual C++ runtime."
            return _Explanation("missing-symbol", cause, windows_fixes.INSTALL_REDISTRIBUTABLE)
        if hidden := self._find_installed_copy(fault.library or provider.name):
            release = self.package.installation.releases[hidden.package]
            search_path = fault.provider.found.how
            cause = f"{provider.path}, found through {search_path}, is too old and hides the one of {release}."
            return _Explanation("shadowable-library", cause, self._unhide(hidden, hidden_by=fault.provider))
        return self._explain_wrong_version(fault, provider)

    def _explain_wrong_version(self, fault: Fault, provider: File) -> _Explanation:
        """Explain a provider that lacks a symbol, where no better copy is installed."""
        origin = provider.path
        if provider.package:
            origin = str(self.package.installation.releases[provider.package])
            if unmet := self._list_unmet_requirements(on_package=provider.package):
                cause = f"{origin} is installed, and is not the version that is required."
                # A bound is loose if a requirement lets in a version that does not work.
                return _Explanation("loose-bound", cause, self._pip_install(*unmet))

        if needed := auto_fixes.require_nvidia_package(fault, self.simulation.site):
            # A component is what one of NVIDIA's packages holds, such as cuBLAS. Any other package has none.
            is_from_nvidia = libraries.component_of(provider.package) is not None
            package = provider.package if is_from_nvidia else needed.package
            lowest = self._version_released_with(fault.importer, package)
            fix = self._pip_install("--upgrade", _format_requirement(package, lowest, needed.below))
            if not provider.package:
                fix += f", and take {provider.folder} off the search path"
            return _Explanation("loose-bound", f"{origin} is too old.", fix)

        packages = filter(None, (provider.package, self.package.name))
        cause = f"{origin} is not the version that it was built against."
        return _Explanation("missing-symbol", cause, self._pip_install("--upgrade", *packages))

    def _version_released_with(self, importer: LoadedBinary | None, package: str) -> str:
        """Return a package's version in the CUDA release that the importer is part of, or "" if it is not from CUDA."""
        if importer is None:
            return ""
        importers_package = importer.file.package
        version = self.package.installation.releases[importers_package].version if importers_package else ""
        cuda_release = releases.release_of(importers_package, str(version))
        if not cuda_release:
            return ""
        return releases.first_version(package, cuda_release)

    def _lead_loader_to(self, copy: File, fault: Fault) -> str:
        """Return the command that makes the loader find an installed library."""
        if not self.simulation.machine.windows:
            return _prepend_to_library_path(copy.folder)
        # Windows' older DLL search ignores add_dll_directory, and so does a library that opens its sublibrary.
        if fault.legacy_search or fault.kind == FaultKind.NO_SUBLIBRARY:
            return windows_fixes.load_before_import(copy.path)
        return windows_fixes.add_directory_before_import(copy.folder)

    def _unhide(self, hidden: File, hidden_by: LoadedBinary) -> str:
        """Return the command that makes a package's library win over a copy from outside."""
        if self.simulation.machine.windows:
            return windows_fixes.load_before_import(hidden.path)
        if hidden_by.file.name in self.variables.get("LD_PRELOAD", ""):
            return "unset LD_PRELOAD"
        if hidden_by.found.how != FoundBy.LD_LIBRARY_PATH:
            return _prepend_to_library_path(hidden.folder)

        # Prefer taking the other copy's folder off LD_LIBRARY_PATH, unless the import or the driver needs that folder.
        bad_folder = hidden_by.file.folder
        entries = self.variables.get("LD_LIBRARY_PATH", "").split(":")
        remaining_path = ":".join(entry for entry in entries if entry and os.path.realpath(entry) != bad_folder)
        if not self._imports_with_library_path(remaining_path) or _holds_driver(bad_folder):
            return _prepend_to_library_path(hidden.folder)
        if remaining_path:
            return f"export LD_LIBRARY_PATH={shlex.quote(remaining_path)}"
        return "unset LD_LIBRARY_PATH"

    def _imports_with_library_path(self, library_path: str) -> bool:
        """Return whether the simulated import works with this value of LD_LIBRARY_PATH."""
        simulation = as_installed.predict(
            self.package.installation,
            self.package.name,
            self.package.extras,
            env={"LD_LIBRARY_PATH": library_path},
            driver=self.simulation.machine.has_driver,
            hints=self.package.options.hints,  # the user's settings about what is loaded first, and what is optional
        )
        return not as_installed.import_failures(simulation)

    def _find_installed_copy(self, library: str) -> File | None:
        copies = self.simulation.site.files_named(os.path.basename(library))
        return copies[0] if copies else None

    def _find_recorded_owner(self, file_name: str) -> str | None:
        """Return the package whose RECORD lists a file of this name, whether or not the file is still there."""
        owners = self.package.installation.owners
        owners_by_name = {os.path.normcase(os.path.basename(path)): owner for path, owner in owners.items()}
        return owners_by_name.get(os.path.normcase(file_name))

    def _list_unmet_requirements(self, on_package: str = "") -> list[str]:
        """Return the unmet requirements on the package `on_package`, or on any package if that is empty."""
        unmet = []
        for _, requirement in self.package.installation.unmet(self.package.name, self.package.extras):
            if not on_package or canonicalize_name(requirement.name) == on_package:
                unmet.append(without_marker(requirement))
        return list(dict.fromkeys(unmet))

    def _pip_install(self, *arguments: str) -> str:
        """Return a `pip install` command for the environment, quoted for its shell."""
        words = [self.package.environment.python, "-m", "pip", "install", *arguments]
        if self.simulation.machine.windows:
            return windows_fixes.quote_command(words)
        return shlex.join(words)

    def _pip_reinstall(self, name: str) -> str:
        version = self.package.installation.releases[name].version
        return self._pip_install("--force-reinstall", "--no-deps", f"{name}=={version}")


def _format_requirement(package: str, lowest: str, below: str) -> str:
    """Return `package>=lowest,<below`, without a bound that is empty."""
    bounds = []
    if lowest:
        bounds.append(f">={lowest}")
    if below:
        bounds.append(f"<{below}")
    return package + ",".join(bounds)


def _prepend_to_library_path(folder: str) -> str:
    """Return the shell command that puts a folder first on LD_LIBRARY_PATH, whether or not that is set."""
    return f"export LD_LIBRARY_PATH={shlex.quote(folder)}" + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"


def _holds_driver(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in libraries.driver_libraries())
