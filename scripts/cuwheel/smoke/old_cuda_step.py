"""The step `old-cuda` of `cuwheel smoke`: import the package as if an old CUDA toolkit were installed globally.

Many users have such a toolkit on their library search path. Its libraries must not shadow (be loaded instead of) the
libraries of the wheel's dependencies. If they do, that is reported as a finding of the rule `RULE`.

The "first import" is the one that `cuwheel smoke` has already made, without the old CUDA. A `RealImport` records an
import of the package in a child process, as opposed to the simulated import of `cuwheel check`. Its `package` is the
installed wheel, and its `libraries` are the CUDA libraries that it loaded. Each library's own `package` is the name of
the distribution that installed it. The `Runner` describes this machine's driver and GPUs. A finding is a fault of the
wheel, and its rule names the kind of fault.

A wheel's `facts` are what was read from it: its metadata, its binaries' links and symbols, and its Python imports.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cuwheel.analysis import release_search, torch_only
from cuwheel.catalog import libraries
from cuwheel.deps.resolver import Resolver
from cuwheel.errors import MachineError
from cuwheel.host.real_import import RealImport, run_import
from cuwheel.remote.http import ServerError
from cuwheel.results import Finding, Runner, Severity
from cuwheel.smoke import prediction
from cuwheel.smoke.outcome import StepOutcome, condense_install_error
from cuwheel.storage.files import rename
from cuwheel.util.text import list_first_few

RULE = "shadowable-library"
_FIX = "cuwheel patch"


class _GlobalCuda(NamedTuple):
    """The environment variables that make a folder of libraries the machine's CUDA, and a description of that."""

    variables: dict[str, str]
    description: str


def import_with_old_cuda(
    first_import: RealImport, runner: Runner, folder: Path, *, shadowing_is_reported: bool
) -> StepOutcome:
    """Run the step, with the oldest release of each NVIDIA package in use installed into `folder`.

    An import that fails is an error. An import that works but loads an old library is a warning, which is left out
    with `shadowing_is_reported`: the wheel has a finding of this rule already.
    """
    package = first_import.package
    try:
        pins = _oldest_pins(first_import)
        if not pins:
            return StepOutcome.skipped("no CUDA library that it uses itself is from a package with an older release")
        # `constrained=False` lifts the run's other pins, such as those of --with-cuda, which may exclude old releases.
        package.environment.install(pins, "--no-deps", constrained=False, folder=folder)
    except MachineError as error:  # the installer failed, which is no fault of the wheel
        # A server is down. `is_new` means that cuwheel made the environment.
        if isinstance(error, ServerError) and package.environment.is_new:  # an existing one may have no network
            raise
        return StepOutcome.skipped(f"no older CUDA can be had: {condense_install_error(error)}")

    root = folder.resolve()
    if sys.platform == "win32":
        global_cuda = _expose_on_windows(root, package.environment.variables)
    else:
        global_cuda = _expose_on_linux(root, package.environment.variables)
    old_cuda = f"{list_first_few(pins)} {global_cuda.description}"

    real_import = run_import(package, global_cuda.variables)
    # This gives a finding if the import failed, and compares the import with the simulation of `cuwheel check`.
    outcome = prediction.judge_import(
        real_import,
        runner,
        circumstances=f"With {old_cuda}",
        rule=RULE,
        fix=_FIX,
        extra_variables=global_cuda.variables,
    )
    outcome.reason = f"with {old_cuda}"
    old_names = [loaded.name for loaded in real_import.libraries if loaded.path.startswith(str(root))]
    if old_names and not outcome.findings and not shadowing_is_reported:
        message = (
            f"With {old_cuda}, it works, but with the old {list_first_few(old_names)} instead of its dependencies'."
        )
        outcome.findings.append(Finding(RULE, Severity.WARNING, None, old_names[0], message, _FIX))
    return outcome


def _oldest_pins(real_import: RealImport) -> list[str]:
    """Return a pin on the oldest release of each loaded NVIDIA package, unless only torch needs it."""
    installation = real_import.package.installation
    only_for_torch = torch_only.find_packages(real_import.package.facts, installation.releases)
    first_library_by_package: dict[str, str] = {}
    for loaded in real_import.libraries:
        # A component is a set of NVIDIA's libraries, such as cuBLAS. Any other package has none.
        if loaded.package and libraries.component_of(loaded.package) and loaded.package not in only_for_torch:
            first_library_by_package.setdefault(loaded.package, loaded.name)

    resolver = Resolver(installation.store, installation.target)
    pins = set()
    for name, library_name in first_library_by_package.items():
        oldest = release_search.find_oldest_with_library(library_name, installation.releases[name], resolver)
        if oldest:
            pins.add(f"{oldest.name}=={oldest.version}")
    return sorted(pins)


def _expose_on_linux(root: Path, variables: Mapping[str, str]) -> _GlobalCuda:
    """Put each folder below `root` that has a library first on LD_LIBRARY_PATH."""
    folders = sorted({str(path.parent) for path in root.rglob("lib*.so*")})
    if variables.get("LD_LIBRARY_PATH"):
        folders.append(variables["LD_LIBRARY_PATH"])
    return _GlobalCuda({"LD_LIBRARY_PATH": os.pathsep.join(folders)}, "on LD_LIBRARY_PATH")


def _expose_on_windows(root: Path, variables: Mapping[str, str]) -> _GlobalCuda:
    """Arrange the DLLs below `root`, and the variables, as NVIDIA's installer leaves them.

    Packages look in `bin` under CUDA_PATH, and from CUDA 13 on in `bin/x64`.
    """
    bin_folder = root / "bin"
    x64_folder = bin_folder / "x64"
    for dll in list(root.rglob("*.dll")):
        destination = bin_folder
        if "x86_64" in dll.relative_to(root).parts:  # the packages of CUDA 13 keep their DLLs in bin/x86_64
            destination = x64_folder
        destination.mkdir(parents=True, exist_ok=True)
        rename(dll, destination / dll.name)
    search_path = os.pathsep.join([str(bin_folder), str(x64_folder), variables["PATH"]])
    exposing = {"PATH": search_path, "CUDA_PATH": str(root), "CUDA_HOME": str(root)}
    return _GlobalCuda(exposing, "on PATH and at CUDA_PATH")
