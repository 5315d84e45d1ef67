"""The step `lowest` of `cuwheel smoke`: import the package with the lowest allowed versions of its dependencies.

The "first import" is the one that `cuwheel smoke` has already made, with the usual versions. A `RealImport` records an
import of the package in a child process, as opposed to the simulated import of `cuwheel check`. Its `package` is the
installed wheel, and its `libraries` are the CUDA libraries that it loaded. Each library's own `package` is the name of
the distribution that installed it.

An `Installation` lists what one environment has, as a `Release` (one version) of each distribution. A `Resolver` asks
the package index for other releases. The `Runner` describes this machine's driver and GPUs. A CUDA major is a version
such as 12.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cuwheel.analysis import torch_only
from cuwheel.catalog import libraries, releases
from cuwheel.deps.installation import Installation
from cuwheel.deps.resolver import Resolver, without_marker
from cuwheel.errors import MachineError
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.host.real_import import RealImport, run_import
from cuwheel.remote.http import ServerError
from cuwheel.results import Runner
from cuwheel.smoke import prediction
from cuwheel.smoke.outcome import ENVIRONMENT_IS_FIXED, StepOutcome, condense_install_error
from cuwheel.smoke.under_test import PackageUnderTest
from cuwheel.util.text import list_first_few

_LOWER_BOUND_OPERATORS = (">=", ">", "~=", "==")
_NOTHING_LOWER = "the lowest versions that can be had are the ones that were tested"


def import_at_lowest(under_test: PackageUnderTest, first_import: RealImport, runner: Runner) -> StepOutcome:
    """Run the step, in a new environment."""
    package = first_import.package
    if not package.environment.is_new:  # the user named an existing environment to test in
        return StepOutcome.skipped(ENVIRONMENT_IS_FIXED)
    try:
        # uv takes the lowest version only of what is named on its command line.
        to_minimise = [*_requirements_with_lower_bounds(package), *_loaded_nvidia_packages(first_import)]
        if not to_minimise:
            return StepOutcome.skipped("it declares no lowest version")
        if all(_is_installed_at_lowest(Requirement(text), package.installation) for text in to_minimise):
            return StepOutcome.skipped(_NOTHING_LOWER)
        environment = under_test.create_environment("lowest")
        # The wheel goes in alone first, so that uv's lasting cache gets no copy of a local build.
        under_test.install_wheel_alone(environment)
        wheel, *hosts = under_test.requirements(package.extras)  # the hosts are the packages of --with
        requirements = [wheel, *_pinned_as_installed(hosts, package.installation), *to_minimise]
        installation = environment.install(requirements, "--resolution=lowest-direct", "--no-build")
    except ServerError:
        raise
    except MachineError as error:  # the installer failed, which is no fault of the wheel
        return StepOutcome.skipped(f"the lowest versions cannot be installed: {condense_install_error(error)}")

    at_lowest = under_test.as_installed_in(environment, installation, package.extras)
    changed = _changed_releases(package.installation, at_lowest.installation)
    if not changed:
        return StepOutcome.skipped(_NOTHING_LOWER)
    versions = list_first_few(changed, 5)
    # If the import fails, this reports a finding (a fault of the wheel) under the given rule name.
    outcome = prediction.judge_import(
        run_import(at_lowest),
        runner,
        circumstances=f"With {versions}, which the requirements allow",
        rule="loose-bound",
        fix="raise the lower bounds of the requirements; cuwheel patch does that for NVIDIA's packages",
    )
    outcome.reason = f"with {versions}"
    return outcome


def _requirements_with_lower_bounds(package: InstalledPackage) -> list[str]:
    """Return the package's own requirements that have a lower bound.

    A requirement without one, such as plain `numpy`, is not lowered: a failure with its oldest wheel would mean little.
    """
    bounded = []
    for required_by, requirement in package.installation.requirements(package.name, package.extras):
        is_on_itself = canonicalize_name(requirement.name) == package.name
        if required_by == package.name and not is_on_itself and _has_lower_bound(requirement):
            bounded.append(without_marker(requirement))
    return bounded


def _is_installed_at_lowest(requirement: Requirement, installation: Installation) -> bool:
    """Return whether the index surely has no lower version than the installed one, which spares a new environment."""
    name = canonicalize_name(requirement.name)
    if name not in installation.releases or requirement.specifier.prereleases:
        return False
    resolver = Resolver(installation.store, installation.target)
    specifier = requirement.specifier
    for constraint in resolver.constraints:
        if canonicalize_name(constraint.name) == name:
            specifier &= constraint.specifier
    allowed = resolver.releases(name, specifier)
    return bool(allowed) and allowed[0].version == installation.releases[name].version


def _pinned_as_installed(requirements: list[str], installation: Installation) -> list[str]:
    """Return the requirements, each held to the version that is installed. The wheel sets no bound on these."""
    names = [canonicalize_name(Requirement(text).name) for text in requirements]
    pins = [f"{name}=={installation.releases[name].version}" for name in names if name in installation.releases]
    return [*requirements, *pins]


def _has_lower_bound(requirement: Requirement) -> bool:
    return any(clause.operator in _LOWER_BOUND_OPERATORS for clause in requirement.specifier)


def _loaded_nvidia_packages(real_import: RealImport) -> list[str]:
    """Return a requirement on each loaded NVIDIA package that allows its first release for the same CUDA major."""
    package = real_import.package
    installation = package.installation
    names = {loaded.package for loaded in real_import.libraries if loaded.package}
    # Leave out the wheel itself, and the NVIDIA packages that are installed only because torch needs them.
    names -= {package.name, *torch_only.find_packages(package.facts, installation.releases)}

    resolver = Resolver(installation.store, installation.target)
    requirements = []
    for name in sorted(names):
        # A component is a set of NVIDIA's libraries, such as cuBLAS. Any other package has none.
        if not libraries.component_of(name):
            continue
        installed_major = releases.package_major(name, str(installation.releases[name].version))
        for release in resolver.releases(name):  # the oldest first
            is_placeholder = release.version.major == 0  # NVIDIA reserves its names with empty 0.x releases
            if not is_placeholder and releases.package_major(name, str(release.version)) == installed_major:
                requirements.append(f"{name}>={release.version}")
                break
    return requirements


def _changed_releases(before: Installation, after: Installation) -> list[str]:
    """Return each release that `after` has and `before` does not, as its name and version."""
    return [
        str(release)
        for name, release in after.releases.items()
        if name not in before.releases or release.version != before.releases[name].version
    ]
