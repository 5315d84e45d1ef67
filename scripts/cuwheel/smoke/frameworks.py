"""Install the frameworks that a wheel needs and does not require, such as torch, for `smoke` to test it beside.

A `PackageUnderTest` says how to install the wheel, and an `InstalledPackage` is the wheel as installed in one
environment. A "host" is a package that users install beside it. `cuwheel smoke` installs a wheel and really imports it.
A package's `facts` are what was read from its files, and `hints` are the user's settings about what is loaded first.
"""

import logging
from typing import NamedTuple

from cuwheel.analysis import as_installed, undeclared
from cuwheel.analysis.rules import undeclared_dependency
from cuwheel.catalog.frameworks import Framework
from cuwheel.errors import MachineError
from cuwheel.host.installed_package import InstalledPackage
from cuwheel.results import Finding
from cuwheel.smoke.under_test import PackageUnderTest

log = logging.getLogger(__name__)


class WithFrameworks(NamedTuple):
    """A wheel that has been installed, with frameworks among its hosts."""

    under_test: PackageUnderTest
    package: InstalledPackage
    findings: list[Finding]  # one for each framework


def find_missing(package: InstalledPackage) -> list[Framework]:
    """Return the frameworks that a package cannot be imported or loaded without, if its environment is a new one."""
    if not package.environment.is_new:
        return []
    hints = package.options.hints
    # Simulate the import on a machine with NVIDIA's driver, and with no environment variables.
    simulation = as_installed.predict(
        package.installation, package.name, package.extras, env={}, driver=True, hints=hints
    )
    environment = as_installed.describe_environment(package.installation, package.name, package.extras, hints)
    return undeclared.find_frameworks(environment, simulation)


def install(
    frameworks: list[Framework], under_test: PackageUnderTest, package: InstalledPackage
) -> WithFrameworks | None:
    """Add frameworks to a package's environment. Return None if there are none, or they cannot be installed."""
    if not frameworks:
        return None
    hosts = [str(undeclared.choose_requirement(framework, package.facts)) for framework in frameworks]
    with_hosts = under_test.with_hosts(hosts)
    try:
        installation = package.environment.install(with_hosts.requirements(package.extras))
    except MachineError as error:  # the network or the installer failed
        log.warning("the wheel is tested without %s: %s", ", ".join(hosts), error)
        return None
    package = with_hosts.as_installed_in(package.environment, installation, package.extras)
    releases = package.installation.releases
    findings = [undeclared_dependency.report_framework(framework, releases) for framework in frameworks]
    return WithFrameworks(with_hosts, package, findings)
