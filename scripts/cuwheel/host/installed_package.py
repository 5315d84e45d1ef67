"""A package that is installed in the environment under test: its modules, its binaries and its CUDA libraries.

A library is "mapped" if a process has loaded it. A "finding" is a fault to report, and a "member" is a file's path
inside its wheel.

An `Installation` lists the environment's distributions in `releases`, and the distribution that installed each binary
in `owners`. A `Mapped` describes a loaded CUDA library. Its `package` is the distribution that installed it, or None
for a "global" library, such as one from the machine's CUDA toolkit.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports. Its
`listing` has its name, version, requirements and file names.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.catalog import libraries
from cuwheel.deps.installation import Installation
from cuwheel.host.disk import SitePackagesOnDisk
from cuwheel.host.python_environment import PythonEnvironment
from cuwheel.loader.simulation import LoadHints
from cuwheel.loader.site import File
from cuwheel.results import Finding, Mapped, Severity
from cuwheel.wheel.facts import WheelFacts

_VERSION_IN_FILE_NAME = re.compile(r"\.so\.(\d+\.[\d.]+)$")  # as in libcublas.so.12.8.4.1


@dataclass(frozen=True)
class ImportOptions:
    """The settings that control a real import of the package."""

    import_timeout: int  # seconds
    import_first: tuple[str, ...]  # modules that users import before the package
    preload: tuple[str, ...]  # patterns for libraries that are loaded before the import
    optional: tuple[str, ...]  # patterns for the binaries that need not load
    with_: tuple[str, ...] = ()  # requirements for its hosts: what users install beside it

    @property
    def hints(self) -> LoadHints:
        """Return these options as the model of the loader takes them."""
        hosts = tuple(canonicalize_name(Requirement(host).name) for host in self.with_)
        return LoadHints(self.import_first, self.preload, self.optional, hosts=hosts)

    def is_optional(self, member: str) -> bool:
        """Return whether the user has said that a binary, given by its path in the wheel, need not load."""
        return any(fnmatch.fnmatchcase(member, pattern) for pattern in self.optional)


@dataclass(frozen=True)
class InstalledPackage:
    """A distribution in the environment under test."""

    environment: PythonEnvironment
    installation: Installation  # all that the environment has
    name: str
    extras: tuple[str, ...]  # the extras that it was installed with
    options: ImportOptions

    @cached_property
    def facts(self) -> WheelFacts:
        """Return what was read from its files: its metadata, its binaries, and an outline of its Python code."""
        return self.installation.store.facts(self.installation.releases[self.name])

    @cached_property
    def site(self) -> SitePackagesOnDisk:
        """Return its own binaries as the model of the loader sees them, without those of its dependencies."""
        return SitePackagesOnDisk([self.facts], {self.name: str(self.installation.site_folder(self.name))})

    @property
    def files(self) -> list[File]:
        """Return its own binaries, with their paths on disk."""
        return self.site.own

    @cached_property
    def modules_imported_first(self) -> list[str]:
        """Return the modules that the package leaves for its users to import: the settings' and its hosts'."""
        installation = self.installation
        hosts = [installation.releases[name] for name in self.options.hints.hosts if name in installation.releases]
        modules = [module for host in hosts for module in installation.store.facts(host).main_modules]
        return [*self.options.import_first, *self.facts.script.without_imported(modules)]

    @cached_property
    def modules(self) -> list[str]:
        """Return the top-level modules that a user would import."""
        script = self.facts.script  # the outline of its Python code; `roots` are its top-level modules
        return [
            root for root in self.facts.main_modules if root not in script.extensions or self.is_extension_module(root)
        ]

    def is_extension_module(self, module: str) -> bool:
        """Return whether the binary with this module's name really is an extension module, and not a plain library."""
        binary = self.facts.binaries.get(self.facts.script.extensions[module])
        init_function = f"PyInit_{module.rpartition('.')[2]}"
        return binary is not None and binary.defines(init_function)

    def describe_libraries(self, paths: Iterable[str], reported_versions: Mapping[str, str]) -> list[Mapped]:
        """Return the CUDA libraries among the files that a process had mapped, sorted by path.

        Each has the version of the package that owns it. If no package owns it, `reported_versions` may have the
        version that the library gave when it was asked.
        """
        described = []
        for path in sorted(set(paths)):
            name = os.path.basename(path)
            if not (libraries.identify(name) or libraries.driver_library_of(name)):
                continue
            owner = self.installation.owners.get(path)
            version: str | None
            if owner:
                version = str(self.installation.releases[owner].version)
            else:
                version = _most_exact_version(name, reported_versions.get(path, ""))
            described.append(Mapped(name, path, owner, version))
        return described

    def global_library_findings(self, mapped: Iterable[Mapped], *, required: bool = True) -> Iterator[Finding]:
        """Yield a finding for each CUDA library that came from outside the environment's packages.

        `required` says that the package cannot work without loading them. It is then an error, and not just a warning,
        if such a library was loaded in place of a dependency's copy.
        """
        for loaded in mapped:
            library = libraries.identify(loaded.name)
            if loaded.package is not None or library is None:
                continue
            provider = self._providers.get((library.name, library.version))
            if provider:
                severity = Severity.ERROR if required else Severity.WARNING
                message = f"{loaded.path} was loaded, although {provider} provides that library."
                fix = "cuwheel patch"
            else:
                severity = Severity.WARNING
                # An environment that cuwheel did not make is the user's, who may have chosen that CUDA.
                if self._is_left_to_user(loaded.name) or not self.environment.is_new:
                    severity = Severity.NOTE
                message = (
                    f"{loaded.path} was loaded, and no dependency provides it. A machine without that CUDA will fail."
                )
                fix = "depend on NVIDIA's package for it"
            yield Finding("global-library", severity, None, loaded.name, message, fix)

    def _is_left_to_user(self, file_name: str) -> bool:
        """Return whether `cuwheel wrap` made this library optional, so that the user chooses where it comes from."""
        sonames: list[str] = []
        for wrapped in self.facts.wrapped:  # one record for each CUDA library that the wheel opens at run time
            if wrapped.optional:
                sonames += wrapped.sonames_by_major.values()
        return any(file_name.lower().startswith(soname.lower()) for soname in sonames)

    @cached_property
    def _providers(self) -> dict[tuple[str, int | None], str]:
        """Return the distribution, among this package and its dependencies, that has each CUDA library.

        The key is the library's name and its SONAME version.
        """
        requirements = self.installation.requirements(self.name, self.extras)
        names = {self.name, *(canonicalize_name(requirement.name) for _, requirement in requirements)}
        providers = {}
        for name in sorted(names & self.installation.releases.keys()):
            for member in self.installation.listing(name).libraries:
                library = libraries.identify(os.path.basename(member))
                if library and not libraries.is_renamed(member):  # a copy renamed by auditwheel serves only its wheel
                    providers[library.name, library.version] = name
        return providers


def _most_exact_version(file_name: str, reported_version: str) -> str | None:
    """Return the longer of a library's reported version and the version in its file name, or None without either."""
    match = _VERSION_IN_FILE_NAME.search(file_name)
    if match and len(match[1]) > len(reported_version):
        return match[1]
    return reported_version or None
