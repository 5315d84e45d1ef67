"""Tell a user who has the wrong wheel of a package which one of its index to install.

An `Offer` is a wheel of the index, with the systems, Pythons and torches that it is for. A `Machine` is what is known
of the user's. An `Installation` lists what a Python environment has, and the `Runner` describes the driver and GPUs.
An offer's `needs.cuda` is the CUDA that it uses, if any. NO_CUDA is the word `cpu`, which stands for a CPU-only torch.

A wheel's `listing` has its name, version, requirements and file names.
"""

import re
import shlex
from dataclasses import replace

from packaging.version import Version

from cuwheel.catalog import torch
from cuwheel.catalog.versions import major_minor
from cuwheel.deps.installation import Installation
from cuwheel.deps.torch_builds import cuda_of_wheel
from cuwheel.doctor import windows_fixes
from cuwheel.doctor.discovery import FoundPackages
from cuwheel.host.gpu_health import driver_branch
from cuwheel.listed.choice import NO_CUDA, Machine, choose_wheel, find_mismatch, list_install_arguments
from cuwheel.listed.fetching import FoundIndex
from cuwheel.listed.manifest import ListedWheel
from cuwheel.listed.offers import Offer, name_system, rank_wheel_offers
from cuwheel.results import Finding, Runner, Severity


def judge_wheel(
    name: str, index: FoundIndex, packages: FoundPackages, runner: Runner, *, fails: bool
) -> Finding | None:
    """Return a finding if an installed package is not the wheel for this machine. `fails` is whether it has errors."""
    wheels = [wheel for wheel in index.wheels if wheel.name.name == name]
    offers = rank_wheel_offers(wheels)
    machine = _describe_machine(packages, runner, uses_torch=any(offer.torches is not None for offer in offers))
    best, problem = choose_wheel(offers, machine)
    version = packages.installation.releases[name].version
    fault = _find_fault(version, wheels, offers, machine, best)
    if not fault and fails and not any(wheel.name.version == version for wheel in wheels):
        fault = "is not one of the index's wheels"
    if not fault:
        return None

    message = f"The installed {name} {version} {fault}."
    if best is None:
        message += f" {problem}"
        fix = f"see what there is at {index.url}index.html"
    else:
        message += f" The wheel for this machine is {best.filename}."
        with_cuda = [offer for offer in offers if offer.needs.cuda]
        if with_cuda and not best.needs.cuda and machine.cuda != NO_CUDA:
            message += f" It does not use the GPU. {choose_wheel(with_cuda, machine).problem}"
        arguments = list_install_arguments(best, machine, index_url=index.url)
        words = [packages.environment.python, "-m", "pip", "install", *arguments]
        fix = windows_fixes.quote_command(words) if packages.installation.target.windows else shlex.join(words)
    severity = Severity.ERROR if fails else Severity.WARNING
    return Finding("wrong-wheel", severity, binary=None, library=None, message=message, fix=fix)


def _find_fault(
    version: Version, wheels: list[ListedWheel], offers: list[Offer], machine: Machine, best: Offer | None
) -> str:
    """Return what the index holds against the installed version, as a predicate, or an empty string."""
    candidates = [
        offer
        for offer in offers
        if Version(offer.version) == version and machine.system in offer.systems and machine.python in offer.pythons
    ]
    if not candidates:
        reasons = [wheel.yanked for wheel in wheels if wheel.name.version == version and wheel.yanked is not None]
        if not reasons:
            return ""
        return f"was yanked: {reasons[0].rstrip('.')}" if reasons[0] else "was yanked"
    mismatches = [find_mismatch(offer, machine) for offer in candidates]
    if all(mismatches):
        return f"is not for {mismatches[0]}"
    if machine.gpus and best and best.needs.cuda and not any(offer.needs.cuda for offer in candidates):
        return "does not use the GPU"
    return ""


def _describe_machine(packages: FoundPackages, runner: Runner, *, uses_torch: bool) -> Machine:
    """Describe this machine. Its torch and that torch's CUDA matter only to a package that uses torch."""
    installation = packages.installation
    glibc = re.search(r"glibc 2\.(\d+)", packages.environment.system)
    machine = Machine(
        system=name_system(installation.target),
        python=installation.target.python_name,
        # The minor version, such as 28 for glibc 2.28, or 0 if it is not known.
        glibc=int(glibc[1]) if glibc else 0,
        gpus=tuple(dict.fromkeys(gpu.arch for gpu in runner.gpus if gpu.arch)),
        # The first number of the driver's version, such as 535, or 0 if it is not known.
        driver=int(driver_branch(runner) or 0),
    )
    if not uses_torch or torch.PACKAGE not in installation.releases:
        return machine
    version = installation.releases[torch.PACKAGE].version
    return replace(machine, torch=major_minor(version.public), has_torch=True, cuda=_find_cuda_of_torch(installation))


def _find_cuda_of_torch(installation: Installation) -> str:
    """Return the CUDA of the installed torch, NO_CUDA, or an empty string if nothing shows it, as for conda's."""
    release = installation.releases[torch.PACKAGE]
    if cuda := cuda_of_wheel(installation.store, release, installation.target):
        return cuda
    has_cuda_library = any("torch_cuda." in member for member in installation.listing(torch.PACKAGE).libraries)
    is_cpu_build = (release.version.local or "").startswith(NO_CUDA)
    if is_cpu_build or (installation.target.windows and not has_cuda_library):  # PyPI's torch for Windows has no CUDA
        return NO_CUDA
    return ""
