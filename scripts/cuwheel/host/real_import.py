"""Import an installed package in a real process, and say how that went and which CUDA libraries it loaded ("mapped").

The process runs a "probe", the script probes/imports.py, whose report has a value for each thing that happened. After
the import, the probe also loads the package's other extension modules and CUDA binaries, as a user may.

A "wrapper" is a library that `cuwheel wrap` adds to a wheel, which finds CUDA's functions at run time. A "member" is a
file's path inside its wheel, a "finding" is a fault to report, and a CUDA "major" is 12 for CUDA 12.4.

The import is called real to tell it from the simulated import of `cuwheel check`. A `File` is one of the package's
installed binaries. A `Mapped` is a loaded CUDA library, with its path and the distribution that installed it.
`package.facts.wrapped` has a record for each CUDA library that a wrapper stands in for.

`variants` deals with the builds of one library for several CUDA or torch versions.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

from cuwheel.analysis import cuda_majors
from cuwheel.catalog import libraries, releases, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.host.later_loads import describe_later_loads
from cuwheel.host.probing import ProbeReport
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import Finding, GpuFound, Mapped, Runner, Severity
from cuwheel.util.text import count_with_noun

_LIBRARY_NAME = re.compile(r"lib[\w+-]+\.so[\d.]*\d|[\w-]+\.dll")


@dataclass(frozen=True)
class RealImport:
    """What happened when a package was imported in a real process."""

    package: InstalledPackage
    # These keys of `report.values` are used here:
    #   importing, imported, error   the last module that was begun; that all imports worked; or else the exception
    #   mapped, mapped_later         the paths of the loaded libraries after the import, and after the other binaries
    #   loading, operating           the binary being loaded, or the library being tested; still set only after a crash
    #   not_loaded                   the reason for each of the other binaries that failed to load
    #   reached                      the modules that were imported to load those binaries, as keys
    #   absent                       how many functions the wrappers could not find
    #   versions                     the version that each CUDA library reports, by its path
    report: ProbeReport

    @property
    def succeeded(self) -> bool:
        """Return whether the import statements worked. `failure` also covers what came after them."""
        return "imported" in self.report.values

    @property
    def unbound_function_count(self) -> int:
        """Return the number of CUDA functions that the package's wrappers could not find."""
        return int(self.report.values.get("absent", 0))

    @cached_property
    def libraries_at_import(self) -> list[Mapped]:
        """Return the CUDA libraries that the import itself mapped."""
        return self._describe(self.report.values.get("mapped", []))

    @cached_property
    def libraries(self) -> list[Mapped]:
        """Return all the CUDA libraries that were mapped in the end, including by binaries loaded after the import."""
        reported = self.report.values
        return self._describe(reported.get("mapped_later") or reported.get("mapped", []))

    def _describe(self, paths: list[str]) -> list[Mapped]:
        return self.package.describe_libraries(paths, self.report.values.get("versions", {}))

    @cached_property
    def binaries_at_import(self) -> list[File]:
        """Return the package's own binaries that the import loaded."""
        mapped_paths = set(self.report.values.get("mapped", ()))
        return [file for file in self.package.files if os.path.realpath(file.path) in mapped_paths]

    @property
    def later_modules(self) -> list[str]:
        """Return the modules that were imported after the top-level ones, to reach the other binaries."""
        return list(self.report.values.get("reached", {}))

    @property
    def not_loaded(self) -> dict[str, str]:
        """Return the binaries that could not be loaded after the import, each with the reason."""
        reasons = dict(self.report.values.get("not_loaded", {}))
        crashed_in = self.report.values.get("loading")
        if crashed_in:
            reasons[crashed_in] = self.report.describe_exit()
        return reasons

    def is_required(self, member: str) -> bool:
        """Return whether a binary that is loaded after the import must load.

        If the import loads none of the package's binaries, the package is useless without the later ones, unless this
        one may be meant to fail.
        """
        if self.binaries_at_import or self.package.options.is_optional(member):
            return False
        return not self._may_be_optional_plugin(self.not_loaded.get(member, ""))

    def _may_be_optional_plugin(self, error: str) -> bool:
        """Return whether a load's error is one that `cuwheel check` would put down to an optional plugin."""
        mapped_paths = set(self.report.values.get("mapped_later", ()))
        working = [file for file in self.package.files if os.path.realpath(file.path) in mapped_paths]
        if any(f" {file.name}: cannot open" in error for file in working if not file.is_extension_module):
            return True  # the code that loads it may load that library first
        named = filter(None, map(libraries.identify, _LIBRARY_NAME.findall(error)))
        # A component is a set of NVIDIA's libraries. An add-on, such as cuDNN or NCCL, is no part of CUDA itself.
        lacks_cuda = any(not library.component.addon for library in named)
        # If most of the binaries load, this one may be a plugin for a library that only some users have.
        return len(working) > len(self.not_loaded) and not lacks_cuda

    @property
    def failure(self) -> str:
        """Return why the package cannot be used, or an empty string if it can."""
        reported = self.report.values
        if not self.succeeded:
            error = reported.get("error") or self.report.describe_exit()
            return f"importing {reported.get('importing', 'it')} fails: {error}"
        for member, reason in self.not_loaded.items():
            if self.is_required(member):
                return f"{member} does not load: {reason}"
        if self.unbound_function_count:
            functions = count_with_noun(self.unbound_function_count, "wrapped function")
            return f"{functions} cannot be bound.\n{self.report.process.tail()}"
        # A crash in an optional binary, or in a CUDA library's test computation, is blamed on that and not on the
        # package.
        crash_has_culprit = reported.get("loading") or reported.get("operating")
        if self.report.process.code and not crash_has_culprit:
            return f"after the import, {self.report.describe_exit()}"
        return ""

    def global_library_findings(self) -> Iterator[Finding]:
        """Yield a finding for each CUDA library that came from outside the environment's packages.

        It can be an error only if the package requires the library: if the import loaded it, if a wrapper stands in
        for it, or if the import loaded none of the package's binaries. Otherwise only a binary that the probe loaded
        afterwards took it, and the package may well set up the search path before it loads that binary itself.
        """
        wrapped_libraries: set[libraries.Library | None] = set()
        for wrapped in self.package.facts.wrapped:
            wrapped_libraries.update(map(libraries.identify, wrapped.sonames_by_major.values()))
        for loaded in self.libraries:
            required = (
                loaded in self.libraries_at_import
                or not self.binaries_at_import
                or libraries.identify(loaded.name) in wrapped_libraries
            )
            yield from self.package.global_library_findings([loaded], required=required)

    def driver_floor_findings(self, runner: Runner) -> Iterator[Finding]:
        """Yield a finding for each binary that is built with a newer CUDA major than the runner's driver runs.

        `runner` is this machine. If a library has builds for several CUDA versions, the build that the import loaded
        must suit the driver. If the import loaded none, any one build is enough.
        """
        if not runner.gpus or not runner.cuda:
            return
        driver_major = version_tuple(runner.cuda)[0]  # `runner.cuda` is the newest CUDA that the driver runs
        # A "forwarder" is a library with no code that only leads to another build, so that build is judged instead.
        files_with_code = variants.without_forwarders(self.package.files)
        for builds in variants.group_by_family(files_with_code):  # a family is the builds of one library
            in_use = [file for file in builds if file in self.binaries_at_import] or builds
            built_major = min(cuda_majors.major_of(file.binary) or 0 for file in in_use)
            if built_major <= driver_major:
                continue
            message = f"It is built with CUDA {built_major}, and the runner's driver runs only CUDA {runner.cuda}."
            oldest_driver = releases.major_floor(built_major)
            needed_driver = releases.describe_driver(oldest_driver)
            fix = f"build with CUDA {driver_major}, or test with {needed_driver}"
            yield Finding("driver-floor", Severity.ERROR, in_use[0].member, None, message, fix)


def run_import(
    package: InstalledPackage,
    extra_variables: Mapping[str, str] | None = None,
    *,
    try_libraries: bool = False,
    gpu: GpuFound | None = None,
) -> RealImport:
    """Import a package in a new process of its environment.

    With `try_libraries`, each CUDA library that it maps is then given a small computation, on `gpu` if there is one.
    """
    wrapper_members = {wrapped.wrapper for wrapped in package.facts.wrapped}
    wrappers = [file for file in package.files if file.member in wrapper_members]
    report = package.environment.probes.run(
        "imports",
        package.options.import_timeout,
        extra_variables,
        modules=[*package.modules_imported_first, *package.modules],
        wrappers=[os.path.realpath(file.path) for file in wrappers],
        later=list(describe_later_loads(package, wrappers)),
        # For each CUDA library, the function that returns its version.
        asked_by={name: library.asked_by for name, library in wrapping.wrappable_libraries().items()},
        gpu=asdict(gpu) if gpu else None,
        operate=try_libraries,
    )
    return RealImport(package, report)
