"""Find what a wheel needs and does not require: modules that its import stops without, and frameworks that it links.

A framework is a package such as torch, which many wheels leave for their users to install. A `script` is an outline of
a wheel's Python code, whose `roots` are the modules that users import. An `Environment` is the wheel with its resolved
dependencies, and a `WheelListing` has the file names of one of them.

`environment.root` is the wheel itself, and `WheelFacts` is what was read from it. A `LoadSimulation` is a simulated
import, whose `site` holds the installed binaries. A `LoadFailure` is a load that fails in it, and is `required` if the
wheel cannot work without that load.
"""

from packaging.requirements import Requirement

from cuwheel.analysis import cuda_majors, torch_range
from cuwheel.catalog import frameworks, torch
from cuwheel.catalog.frameworks import Framework
from cuwheel.catalog.versions import version_tuple
from cuwheel.deps.environment import Environment
from cuwheel.importscan.script import StepKind
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import SitePackagesModel
from cuwheel.wheel.facts import WheelFacts


def find_absent_modules(environment: Environment) -> dict[str, str]:
    """Return each top-level module that importing the wheel needs and no package has, with the root that needs it.

    Nothing is returned if the files of some dependency are not known.
    """
    # `skipped` names the dependencies that have no wheel.
    if environment.skipped or environment.listings.keys() != environment.releases.keys():
        return {}
    listings = [environment.root.listing, *environment.listings.values()]
    present: set[str] = set()
    for listing in listings:
        present |= listing.top_level
        if listing.has_pth_file:  # it may put any of its folders on sys.path
            folders = [folder.partition("vendor/")[0] for folder in listing.folders]  # but not its private copies
            present.update(name for folder in folders for name in folder.split("/"))
    # The wheel's code may put any of its own folders on sys.path too.
    # What is named after a framework, such as `demo/torch.py`, is the wheel's code for it and no copy of it.
    adapters = {module for framework in frameworks.known_frameworks() for module in framework.modules}
    present |= environment.root.listing.path_stems - adapters

    script = environment.root.script
    absent: dict[str, str] = {}
    # These are the roots, less any lone Python file that is taken for a script beside a package.
    for root in environment.root.main_modules:
        # A step is one action of the code, such as an import. The needed ones surely run, and their failure is not
        # caught.
        for step in script.list_needed_steps([root]):
            if step.kind != StepKind.IMPORT:
                continue
            top_level = step.names[0].partition(".")[0]
            if top_level not in present:
                absent.setdefault(top_level, root)
    return absent


def find_frameworks(environment: Environment, simulation: LoadSimulation) -> list[Framework]:
    """Return the frameworks that are not installed, and without which the wheel cannot be imported or loaded."""
    absent_modules = find_absent_modules(environment)
    linked = [find_absent_framework(failure, simulation.site) for failure in simulation.failures if failure.required]
    needed = []
    for framework in frameworks.known_frameworks():
        is_installed = framework.package in (environment.root.listing.name, *environment.releases)
        is_imported = any(module in absent_modules for module in framework.modules)
        if not is_installed and (is_imported or framework in linked):
            needed.append(framework)
    return needed


def find_absent_framework(failure: LoadFailure, site: SitePackagesModel) -> Framework | None:
    """Return the framework for lack of which a load fails, or None if it has another cause."""
    fault = failure.fault
    if fault.kind == FaultKind.NOT_FOUND and not site.files_named(fault.library):
        framework = frameworks.find_provider(fault.library, symbols=())
    elif fault.kind == FaultKind.NO_SYMBOL:
        framework = frameworks.find_provider("", fault.symbols)
    else:
        return None
    if framework is None or framework.package in site.wheels:
        return None
    return framework


def choose_requirement(framework: Framework, wheel: WheelFacts) -> Requirement:
    """Return the releases that a user of the wheel would choose from.

    For torch, those are for the wheel's CUDA, and end with the newest that is known to have the wheel's symbols.
    """
    if framework.package != torch.PACKAGE:
        return Requirement(framework.package)
    minors = list(torch.known_releases())  # the oldest first
    usable = minors[: _count_torches_for_cuda_of(wheel)]
    newest_usable = torch_range.find_newest_known_to_work(wheel, usable) or usable[-1]
    if newest_usable == minors[-1]:
        return Requirement(framework.package)
    return Requirement(f"{framework.package}<{minors[minors.index(newest_usable) + 1]}")


def _count_torches_for_cuda_of(wheel: WheelFacts) -> int:
    """Return how many of torch's releases came before one for a later CUDA major. The oldest always counts."""
    majors = cuda_majors.majors_likeliest_first(wheel)
    releases = list(torch.known_releases().values())
    for position, release in enumerate(releases):
        # `pypi` is the CUDA of that torch's build on PyPI.
        if majors and position and version_tuple(release.pypi)[0] > max(majors):
            return position
    return len(releases)
